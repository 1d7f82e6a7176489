"""The benchmark networks: their names, and where their files are kept."""

import os
from pathlib import Path

SEVEN = (
    "resnet18",
    "resnet50",
    "mobilenetv2",
    "efficientnet_b0",
    "vit_b16",
    "minilm_l6",
    "bert_base",
)

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "ferrule"
DEFAULT_FOLDER = CACHE / "models"

"""The benchmark networks: their names, their FLOPs, and where their files are kept."""

import os
from pathlib import Path

# GFLOPs of a run's convolutions and MatMuls, counting two for each multiply-add.
GFLOP = {
    "resnet18": 3.63,
    "resnet50": 8.18,
    "mobilenetv2": 0.60,
    "efficientnet_b0": 0.77,
    "vit_b16": 35.1,
    "minilm_l6": 2.87,
    "bert_base": 22.4,
}
SEVEN = tuple(GFLOP)

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "ferrule"
DEFAULT_FOLDER = CACHE / "models"
TEXT_FOLDER = DEFAULT_FOLDER / "text"

# One of timm's architectures from each of six more families.
TIMM = (
    "convnext_tiny",
    "swin_tiny_patch4_window7_224",
    "densenet121",
    "regnety_008",
    "mobilenetv3_large_100",
    "mobilevit_s",
)

TREES = ("lightgbm", "random_forest")
TREE_FEATURES = 40


def any_batch_path(name: str, folder: Path) -> Path:
    """A file's path, or that of a network exported with a free size named "batch"."""
    return Path(name) if name.endswith(".onnx") else folder / f"{name}.any_batch.onnx"

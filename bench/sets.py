"""The sets of workloads: the seven networks, a broader set of networks, and tree ensembles."""

import argparse
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from networks import SEVEN, TIMM, TREE_FEATURES, TREES
from numpy.typing import NDArray
from workloads import Workload, make_inputs, make_workload, model_path

THIRD_PARTY = Path(__file__).resolve().parents[2] / "shared/models"
THIRD_PARTY_FLOAT_MODELS = (
    "yolox_nano",
    "ultraface_rfb320",
    "silero_vad",
    "nnsplit_bilstm",
    "magika_v3_3",
    "ppocr_cls",
    "ppocr_det_v3",
    "squeezenet_fp16",
)


def third_party(name: str) -> Workload:
    """A model of the test data, on the inputs that its manifest describes."""
    manifest = THIRD_PARTY / "manifest.json"
    if not manifest.is_file():
        raise SystemExit(f"{name} is part of the test data, and there is no {manifest}")
    (model,) = (each for each in json.loads(manifest.read_text()) if each["name"] == name)

    def make(entry: dict[str, Any]) -> NDArray[Any]:
        if "file" in entry:
            return np.asarray(np.load(THIRD_PARTY / entry["file"]))
        if "value" in entry:
            return np.full(entry["shape"], entry["value"], entry["dtype"])
        low, high = entry["uniform"]
        numbers = np.random.default_rng(0).uniform(low, high, entry["shape"])
        return np.asarray(numbers).astype(np.dtype(str(entry["dtype"])))

    inputs = {entry["name"]: make(entry) for entry in model["inputs"]}
    return Workload(name, THIRD_PARTY / model["file"], [inputs])


def minilm(name: str, lengths: list[int]) -> Workload:
    from huggingface_hub import hf_hub_download

    path = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    names = ("input_ids", "attention_mask", "token_type_ids")
    return Workload(name, path, [make_inputs(path, dict.fromkeys(names, (1, n))) for n in lengths])


def decoding(name: str, folder: Path) -> Workload:
    """128 decoding steps of one token each, with a KV cache that starts empty."""
    cached = tuple(f"past.{layer}.{part}" for layer in range(6) for part in ("key", "value"))
    calls = [
        {
            "tokens": np.array([[100 + 37 * step]]),
            "mask": np.ones((1, step + 1), np.int64),
            "positions": np.array([[step]]),
        }
        for step in range(128)
    ]
    calls[0] |= dict.fromkeys(cached, np.zeros((1, 12, 0, 64), np.float32))
    return Workload(name, model_path("distilgpt2.torchscript", folder), calls, cached)


def trees(name: str, folder: Path) -> Workload:
    """10,000 rows in one call, or 1,000 calls of a row each."""
    path = model_path(name.removesuffix("_1000_calls"), folder)
    x = make_inputs(path, {"X": (10_000, TREE_FEATURES)})["X"]
    batches = np.split(x[:1000], 1000) if name.endswith("_calls") else [x]
    return Workload(name, path, [{"X": batch} for batch in batches])


def chosen_workloads(arguments: argparse.Namespace) -> list[Workload]:
    special: dict[str, Callable[[str], Workload]] = {
        **dict.fromkeys(THIRD_PARTY_FLOAT_MODELS, third_party),
        "minilm_16_tokens": partial(minilm, lengths=[16]),
        "minilm_512_tokens": partial(minilm, lengths=[512]),
        # There are more lengths than the plan cache holds, so every call needs a new plan.
        "minilm_80_lengths": partial(minilm, lengths=[16 + 37 * i % 80 for i in range(80)]),
        "distilgpt2_128_steps": partial(decoding, folder=arguments.folder),
    }
    sets = {"seven": [*SEVEN], "wide": [*TIMM, "resnet50_batch8", *special]}
    for word, suffix in (("trees", ""), ("tree_rows", "_1000_calls"), ("tree_maps", "_zipmap")):
        sets[word] = [name + suffix for name in TREES]
        special |= dict.fromkeys(sets[word], partial(trees, folder=arguments.folder))
    for word in {"sweep", "unseen"}.intersection(arguments.models):
        sets[word] = sorted(map(str, (arguments.folder / word).glob("*.onnx")))
        if not sets[word]:
            raise SystemExit(f"there is nothing in {arguments.folder / word}: run export_sweep.py")
    special["iris_mlp_pytorch"] = third_party
    return [
        special[name](name)
        if name in special
        else make_workload(model_path(name, arguments.folder), arguments.shapes)
        for word in arguments.models
        for name in sets.get(word, [word])
    ]

"""The options of preprocessing and of decoding."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from ferrule import _core
from ferrule._sources import path_text

PREPROCESSING = ("fit", "size", "order", "scale", "mean", "deviation", "pad", "crop_fraction")
DECODING = (
    "decoder",
    "labels",
    "encoding",
    "score",
    "iou",
    "across_classes",
    "max_detections",
    "fractions",
    "background",
)


def make_recipe(
    preset: str | None, options: Mapping[str, Any], known: tuple[str, ...]
) -> _core.Recipe:
    """The preset's settings, overridden by the given options."""
    recipe = _core.recipe(preset)
    encoding = options.get("encoding") or ""
    if not isinstance(encoding, str):
        raise TypeError(f"the option encoding cannot be {encoding!r}")
    for name, value in options.items():
        if name not in known:
            raise TypeError(f"there is no option {name!r}; the options are {', '.join(known)}")
        if value is None or name == "encoding":
            continue
        try:
            _set(recipe, name, value, encoding)
        except (TypeError, ValueError):
            raise TypeError(f"the option {name} cannot be {value!r}") from None
    return recipe


def _set(recipe: _core.Recipe, name: str, value: Any, encoding: str) -> None:
    if name == "size":
        recipe.preprocessing.width, recipe.preprocessing.height = np.broadcast_to(value, 2).tolist()
        return
    if name in ("mean", "deviation"):
        value = np.broadcast_to(value, 3).tolist()
    elif name == "labels":
        is_path = isinstance(value, str | os.PathLike)
        value = _core.read_labels(path_text(value), encoding) if is_path else list(value)
    setattr(recipe.preprocessing if name in PREPROCESSING else recipe.decoding, name, value)

"""Descriptions of engines. The extension module fills in their fields by position."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np


@dataclass(frozen=True)
class ValueInfo:
    """An input or output of a model."""

    name: str
    dtype: np.dtype[Any] | None
    """A tensor's element type (`object` for strings) or a map's key type; None if not known."""
    shape: tuple[int | str | None, ...] | None
    """A free size is its name, or None if it has none. The shape is None if no rank is known."""
    kind: Literal["tensor", "sequence", "map", "unknown"]
    optional: bool
    """Whether the value may be None. Such an input may be left out."""
    item: "ValueInfo | None"
    """A sequence's items or a map's values."""


@dataclass(frozen=True)
class Measurement:
    """What a precision below "fp32" cost and gained, on the samples that it was built with."""

    error: float
    """The relative L2 error against float32, for the worst output of the worst sample."""
    max_error: float | None
    samples: int
    held_out_samples: int
    """How many of the samples had no part in calibration."""
    seconds: float
    """The fastest of several runs on the first sample."""
    float32_seconds: float
    narrow_share: float
    """The share of a run's multiply-adds that is in the lower precision, from 0 to 1."""
    target: str
    """Where this was measured."""


@dataclass(frozen=True)
class Report:
    """What a build made. `print(report)` shows it as `ferrule build` does."""

    inputs: tuple[ValueInfo, ...]
    outputs: tuple[ValueInfo, ...]
    target: str
    """Such as "cpu avx2"."""
    precision: str
    """The one in effect: "fp32" where the device lacks the one that was asked for."""
    layers_before: int
    layers_after: int
    """The nodes left after folding and fusing."""
    weight_bytes: int
    workspace_bytes: int | None
    """The peak memory of a run's intermediate tensors; None if an input's size is left free."""
    workspace_shapes: dict[str, tuple[int, ...]]
    """The input shapes that `workspace_bytes` is for."""
    workspace_grows: bool
    """Whether some sizes depend on data, so that a run takes more than `workspace_bytes`."""
    build_seconds: float
    measurement: Measurement | None
    """None unless the engine was built with samples."""
    wide_layers: dict[str, str]
    """The layers kept in float32, with why: "error", "speed", "range", "unseen" or "model"."""
    _text: str = field(repr=False)

    def __str__(self) -> str:
        return self._text


@dataclass(frozen=True)
class Metadata:
    """What a model says about itself."""

    graph_name: str
    producer_name: str
    producer_version: str
    opsets: dict[str, int]
    """The version of each operator domain; the default one has an empty name."""
    properties: dict[str, str]
    """The model's own keys and values, such as class names."""
    domain: str = ""
    """The model's namespace, such as "org.example"."""
    version: int = 0
    """Its author's number for this version of the model."""
    description: str = ""
    graph_description: str = ""

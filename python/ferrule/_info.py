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
class Report:
    """What a build made. `print(report)` shows it as `ferrule build` does."""

    inputs: tuple[ValueInfo, ...]
    outputs: tuple[ValueInfo, ...]
    target: str
    """Such as "cpu avx2"."""
    precision: str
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

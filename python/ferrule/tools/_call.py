"""The keywords that the tools share, as the extension module takes them."""

import os
from collections.abc import Callable, Mapping
from threading import Event
from typing import Any

from ferrule import _core
from ferrule._engine import Shapes
from ferrule._errors import Error
from ferrule._sources import PathLike, path_text

Inputs = Mapping[str, Any]
OnNotice = Callable[[str], object]


def model_path(model: PathLike) -> str:
    if not isinstance(model, str | os.PathLike):
        raise TypeError(f"this tool takes a path, not {type(model).__name__}. Save the model first")
    return path_text(model)


def tool_call(
    notice: OnNotice | None = None,
    inputs: Inputs | None = None,
    shapes: Shapes | None = None,
    *,
    tolerance: float | None = None,
    threads: int = 0,
    device: str | None = None,
    cancel: Event | None = None,
) -> _core.ToolCall:
    if inputs is not None and not hasattr(inputs, "keys"):
        raise TypeError(
            f"give the inputs by name, as in {{'x': array}}, not {type(inputs).__name__}"
        )
    if shapes is not None and not hasattr(shapes, "keys"):
        raise TypeError(f"give the shapes by name, as in {{'x': (1, 3)}}, not {shapes!r}")
    if threads < 0:
        raise Error(f"threads is {threads}, but must be 1 or more, or 0 for one for each core")
    if tolerance is not None and not tolerance >= 0:
        raise Error(f"tolerance is {tolerance}, but must be 0 or more")
    return _core.ToolCall(
        dict(inputs or {}), dict(shapes or {}), tolerance, threads, device or "", notice, cancel
    )

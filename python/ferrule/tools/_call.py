"""The keywords that the tools share, as the extension module takes them."""

from collections.abc import Callable, Mapping
from threading import Event
from typing import Any

from ferrule import _core
from ferrule._engine import Shapes
from ferrule._errors import Error

Inputs = Mapping[str, Any]
OnNotice = Callable[[str], object]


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
    if tolerance is not None and not tolerance >= 0:
        raise Error(f"tolerance is {tolerance}, but must be 0 or more")
    return _core.ToolCall(
        dict(inputs or {}), dict(shapes or {}), tolerance, threads, device or "", notice, cancel
    )

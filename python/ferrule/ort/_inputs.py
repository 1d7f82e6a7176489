"""Takes inputs in the types and shapes that ONNX Runtime allows and an engine does not."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from ferrule._engine import Engine
from ferrule._errors import Error, quoted
from ferrule._info import ValueInfo
from ferrule.ort import _errors
from ferrule.ort._gpu import GpuArray
from ferrule.ort._value import OrtValue

_MISSING = re.compile(r"inputs? .* (is|are) missing\. Give", re.DOTALL)


class Inputs:
    """The inputs of one session."""

    def __init__(self, engine: Engine, fixed_sizes: Mapping[str, int]) -> None:
        self.by_name = {value.name: value for value in engine.inputs + engine.inputs_with_defaults}
        self._required = [value.name for value in engine.inputs if not value.optional]
        self._fixed_sizes = fixed_sizes
        self._takes_arrays_as_given = not fixed_sizes and not any(
            value.shape == () or value.dtype == object for value in self.by_name.values()
        )

    def are_ready(self, feed: Mapping[str, Any]) -> bool:
        """Whether the engine can take them as they are, and so gives outputs on the host."""
        if not self._takes_arrays_as_given or type(feed) is not dict:
            return False
        for value in feed.values():  # noqa: SIM110 (a generator would slow small models down)
            if type(value) is not np.ndarray:
                return False
        return True

    def convert(self, feed: Mapping[str, Any]) -> dict[str, Any]:
        if not hasattr(feed, "keys"):
            example = ", ".join(f"{name!r}: ..." for name in self._required)
            raise TypeError(f"give the inputs by name: {{{example}}}")
        converted = {}
        for name, value in dict(feed).items():
            if value is None and name not in self.by_name:
                continue
            if isinstance(value, OrtValue):
                value = value._content
            if name in self.by_name:
                try:
                    value = _convert(value, self.by_name[name])
                except (ValueError, TypeError, OverflowError) as error:
                    raise Error(f'input "{name}": {error}') from None
                self._check_fixed_sizes(value, self.by_name[name])
            converted[name] = value
        return converted

    def explain(self, error: Error, feed: Mapping[str, Any]) -> Exception:
        """What ONNX Runtime raises where a run fails like this."""
        # Where an input is unknown, a missing one is most likely the same input misspelt.
        is_misspelt = any(name not in self.by_name for name in feed)
        if is_misspelt and (missing := quoted(name for name in self._required if name not in feed)):
            return ValueError(
                f"the inputs lack {missing}, and have {quoted(feed)}. Give each a value."
            )
        if _MISSING.match(str(error)) and any(name not in feed for name in self._required):
            return ValueError(str(error))
        return _errors.translate(error)

    def _check_fixed_sizes(self, value: Any, info: ValueInfo) -> None:
        for axis, (size, name) in enumerate(
            zip(getattr(value, "shape", ()), info.shape or (), strict=False)
        ):
            if isinstance(name, str) and self._fixed_sizes.get(name, size) != size:
                raise Error(
                    f'input "{info.name}" has {size} on axis {axis}, but the options fix '
                    f'"{name}" at {self._fixed_sizes[name]}. Resize it, or change the options.'
                )


def _convert(value: Any, info: ValueInfo) -> Any:
    if info.kind == "map" and value is not None:
        return _as_map(value)
    if info.kind != "tensor" or info.dtype is None:
        return value
    if isinstance(value, list):
        # Unlike an array, a list is cast whatever it holds.
        value = np.array(value, info.dtype)
    if isinstance(value, np.ndarray):
        if value.dtype == info.dtype == object:
            value = _as_strings(value)
        if info.shape == () and value.size == 1:
            value = value.reshape(())
    elif isinstance(value, GpuArray) and info.shape == () and set(value.shape) == {1}:
        value = GpuArray(value.address, value.dtype, (), value.gpu_id, value.owner)
    return value


def _as_map(value: Any) -> dict[Any, Any]:
    if not isinstance(value, dict):
        raise TypeError(f"it is a map, so give one dict for each run, not {type(value).__name__}")
    # Python's own numbers take the input's types, where NumPy's would keep theirs.
    return {_as_builtin(key): _as_builtin(item) for key, item in value.items()}


def _as_builtin(item: Any) -> Any:
    return item.item() if isinstance(item, np.generic) else item


def _as_strings(array: Any) -> Any:
    """Columns of tables mix strings with numbers, None and NaN, which stand for their text."""
    if set(map(type, array.flat)) <= {str, bytes}:
        return array
    texts = [item if isinstance(item, str | bytes) else str(item) for item in array.flat]
    return np.array(texts, object).reshape(array.shape)

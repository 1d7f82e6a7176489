"""Custom operators written in Python."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ferrule import _core


class TensorType(NamedTuple):
    """A tensor's element type and shape."""

    dtype: DTypeLike
    shape: tuple[int, ...]


def register_operator(
    domain: str,
    name: str,
    *,
    shape_rule: Callable[..., TensorType | Sequence[TensorType]],
    kernel: Callable[..., Any],
) -> None:
    """Makes an operator known to every later `build` and `load` in this process.

    It replaces any custom operator registered under the same domain and name; a built-in one
    cannot be replaced. An engine stores only the name and attributes, so register before loading.

    Both functions get the node's inputs by position (None where omitted) and its attributes by
    keyword. What they raise becomes a `ferrule.Error` that names the node.

    Args:
        domain: The domain of the model's nodes, such as "com.example".
        name: Their `op_type`.
        shape_rule: Shape inference. Takes a `TensorType` for each input and returns one, or a list
            with one for each output. It must be deterministic.
        kernel: Takes an array for each input and returns one, or a list or tuple with one for each
            output, of exactly the types and shapes that the rule gave. It never runs at build.
    """
    if not (callable(shape_rule) and callable(kernel)):
        raise TypeError("shape_rule and kernel must be functions")

    def run_rule(inputs: list[Any], attributes: dict[str, Any]) -> list[Any]:
        types = [None if dtype is None else TensorType(dtype, shape) for dtype, shape in inputs]
        result = shape_rule(*types, **attributes)
        outputs = [result] if isinstance(result, TensorType) else result
        if not isinstance(outputs, Sequence) or not all(isinstance(o, TensorType) for o in outputs):
            raise TypeError(
                f"it must return a ferrule.TensorType or a list of them, not {result!r}"
            )
        return [(np.dtype(dtype), tuple(shape)) for dtype, shape in outputs]

    def run_kernel(inputs: list[Any], attributes: dict[str, Any]) -> list[Any]:
        result = kernel(*inputs, **attributes)
        if result is None:
            raise TypeError("it must return its outputs, not None")
        return list(result) if isinstance(result, list | tuple) else [result]

    _core.register_operator(domain, name, run_rule, run_kernel)

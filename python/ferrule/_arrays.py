"""Inputs that are not NumPy arrays yet."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray


def as_array(value: object, dtype: np.dtype[Any] | None) -> NDArray[Any]:
    """Python's own numbers, texts and nested lists take `dtype`, unless that changes their meaning.

    Whatever has an element type already, such as a PyTorch tensor or a list of arrays, keeps it.
    """
    first = value
    for _ in range(64):  # NumPy's largest rank; a list may contain itself.
        if isinstance(first, list | tuple) and first:
            first = first[0]
    if isinstance(first, str | bytes):
        return np.array(value, dtype=object)  # NumPy's own strings would drop trailing NULs.
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        return np.from_dlpack(value)
    natural = np.asarray(value)
    if dtype is None or type(first) not in (bool, int, float, complex, list, tuple):
        return natural
    if natural.size == 0:
        return natural.astype(dtype)
    if dtype.kind == "O" or natural.dtype.kind not in "biufc":
        return natural
    converted: NDArray[Any] = np.array(value, dtype=dtype)
    if ("int" in dtype.name or dtype.kind == "b") and not np.array_equal(converted, natural):
        raise ValueError(f"it holds numbers that {dtype} cannot hold")
    return converted


def export_from_gpu(tensor: Any, gpu_id: int) -> object:
    """A DLPack capsule. The GPU's default stream is made to wait for the tensor's pending work."""
    with _as_current_device(tensor, gpu_id):
        return tensor.__dlpack__(stream=1)


def _as_current_device(tensor: Any, gpu_id: int) -> AbstractContextManager[Any]:
    """Makes the tensor's GPU current, since frameworks synchronise streams only on that device.

    PyTorch refuses to export a tensor from another device. The switch must go through the
    framework, because PyTorch tracks its current device separately from CUDA.
    """
    torch = sys.modules.get("torch")
    if isinstance(tensor, getattr(torch, "Tensor", ())):
        scope = sys.modules["torch"].cuda.device(gpu_id)
    else:
        scope = getattr(tensor, "device", None)  # A CuPy device is a context manager.
    return scope if isinstance(scope, AbstractContextManager) else nullcontext()

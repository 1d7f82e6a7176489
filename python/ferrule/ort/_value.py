"""OrtValue: an input or output, in the host's memory or a GPU's."""

import ctypes
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ferrule import _core
from ferrule.ort import _gpu
from ferrule.ort._descriptions import element_name
from ferrule.ort._gpu import GpuArray, Tensor

ElementType = DTypeLike | int
"""A NumPy type, or the number that onnx.TensorProto gives it."""

# ONNX Runtime keeps several of these in a byte, where Ferrule and ml_dtypes give each its own.
_PACKED = ("int4", "uint4", "int2", "uint2", "float4", "float6")


class OrtValue:
    """A tensor, a sequence, a map, or nothing. The static methods and runs make them."""

    def __init__(self, content: Any, type_name: str = "") -> None:
        self._content = content
        self._type_name = type_name

    @staticmethod
    def ortvalue_from_numpy(
        numpy_obj: NDArray[Any], device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        """On the CPU, it shares the array's memory if that is dense and in row-major order."""
        return OrtValue(move(_dense(numpy_obj), gpu_id_of(device_type, device_id)))

    @staticmethod
    def ortvalue_from_numpy_with_onnx_type(
        data: NDArray[Any], /, onnx_element_type: int
    ) -> "OrtValue":
        """Takes the array's bits as elements of another type of the same size."""
        array, dtype = _dense(data), dtype_of(onnx_element_type)
        if dtype.itemsize != array.itemsize or dtype.name.startswith(_PACKED):
            raise RuntimeError(
                f"the bits of {array.dtype} cannot be taken as {dtype}. Pass an array of {dtype} "
                "to ortvalue_from_numpy."
            )
        return OrtValue(array.view(dtype))

    @staticmethod
    def ortvalue_from_shape_and_type(
        shape: Sequence[int],
        element_type: ElementType,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> "OrtValue":
        """A tensor of zeros."""
        zeros = np.zeros(_sizes(shape), dtype_of(element_type))
        return OrtValue(move(zeros, gpu_id_of(device_type, device_id)))

    @staticmethod
    def from_dlpack(data: Any, /) -> "OrtValue":
        """Shares the memory of another library's tensor."""
        on_gpu = _gpu.from_dlpack(data)
        return OrtValue(_dense(np.from_dlpack(data)) if on_gpu is None else on_gpu)

    def has_value(self) -> bool:
        return self._content is not None

    def is_tensor(self) -> bool:
        return isinstance(self._content, np.ndarray | GpuArray)

    def is_tensor_sequence(self) -> bool:
        return self.has_value() and self.data_type().startswith("seq(tensor")

    def is_sparse_tensor(self) -> bool:
        return False

    def data_type(self) -> str:
        """Such as "tensor(float)"."""
        if self.is_tensor():
            return f"tensor({element_name(self._content.dtype)})"
        return self._type_name

    def element_type(self) -> int:
        """The number that onnx.TensorProto gives it."""
        return _core.onnx_type_of_dtype(self._tensor().dtype)

    def shape(self) -> list[int]:
        return list(self._tensor().shape)

    def tensor_size_in_bytes(self) -> int:
        return self._tensor().nbytes

    def data_ptr(self) -> int:
        return _gpu.memory_of(self._tensor())[0]

    def device_name(self) -> str:
        return "cuda" if isinstance(self._content, GpuArray) else "cpu"

    def numpy(self) -> NDArray[Any]:
        """An array over the same memory, or a copy of what is on a GPU."""
        array: NDArray[Any] = move(self._tensor(), None)
        return array.view()

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        """Copies as many elements of the same type into this tensor's memory."""
        to = self._tensor()
        source = data._tensor() if isinstance(data, OrtValue) else _dense(data)
        if (source.dtype, source.nbytes) != (to.dtype, to.nbytes):
            raise RuntimeError(
                f"the value holds {math.prod(to.shape)} elements of {to.dtype}, but is given "
                f"{math.prod(source.shape)} of {source.dtype}. Give it the same, or make a new one."
            )
        _gpu.copy(to, source)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        array = self.numpy()
        return array.astype(array.dtype if dtype is None else dtype, copy=bool(copy))

    def __dlpack__(self, **options: Any) -> Any:
        return self._tensor().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._tensor().__dlpack_device__()

    def _tensor(self) -> Tensor:
        if not self.is_tensor():
            found = f"a {self._type_name}" if self.has_value() else "empty"
            raise RuntimeError(f"the value is {found}, not a tensor. Check is_tensor() first.")
        tensor: Tensor = self._content
        return tensor


def gpu_id_of(device_type: str, device_id: int) -> int | None:
    """The number of the GPU, or None for the CPU."""
    if device_type not in ("cpu", "cuda", "gpu"):
        raise RuntimeError(f'Ferrule has no device {device_type!r}. Use "cpu" or "cuda".')
    return None if device_type == "cpu" else operator.index(device_id or 0)


def dtype_of(element_type: ElementType) -> np.dtype[Any]:
    if not isinstance(element_type, int):
        element_type = _core.onnx_type_of_dtype(np.dtype(element_type))
    return _core.dtype_of_onnx_type(element_type)


def move(content: Any, gpu_id: int | None) -> Any:
    """A tensor on that GPU, or on the host, copied if it is elsewhere. Other values stay."""
    if isinstance(content, GpuArray) and content.gpu_id != gpu_id:
        content = _gpu.download(content)
    if isinstance(content, np.ndarray) and gpu_id is not None:
        content = _gpu.upload(content, gpu_id)
    return content


def adopt(result: Any) -> Any:
    """An engine's output as an OrtValue holds it."""
    if result is None or isinstance(result, np.ndarray | list | dict):
        return result
    return _gpu.from_dlpack(result)


def at_address(
    address: int, element_type: ElementType, shape: Sequence[int], gpu_id: int | None
) -> Tensor:
    """A tensor over memory that the caller keeps alive."""
    address, dtype, sizes = operator.index(address), dtype_of(element_type), _sizes(shape)
    if dtype.kind == "O" or dtype.name.startswith(_PACKED):
        raise RuntimeError(
            f"a tensor of {element_name(dtype)} cannot be given by address. Bind an array."
        )
    size = math.prod(sizes) * dtype.itemsize
    if address <= 0 < size:
        raise RuntimeError(f"the address is {address}. Give that of the tensor's first element.")
    if gpu_id is not None:
        return GpuArray(address, dtype, sizes, gpu_id)
    if size == 0:
        return np.empty(sizes, dtype)
    memory = (ctypes.c_byte * size).from_address(address)
    return np.frombuffer(memoryview(memory), dtype).reshape(sizes)


def _sizes(shape: Sequence[int]) -> tuple[int, ...]:
    if not all(hasattr(size, "__index__") and size >= 0 for size in shape):
        raise RuntimeError(f"the shape is {shape!r}. Give each axis a size of 0 or more.")
    return tuple(map(operator.index, shape))


def _dense(array: NDArray[Any]) -> NDArray[Any]:
    if not isinstance(array, np.ndarray):
        raise RuntimeError(f"a NumPy array is needed, not {type(array).__name__}. Use np.asarray.")
    return np.require(array, dtype_of(array.dtype), ["C", "A", "E"])

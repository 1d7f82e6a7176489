"""Tensors in a GPU's memory.

Only engines reach a GPU, so one that passes bytes through unchanged does the allocating and
copying here.
"""

import math
import subprocess
import tempfile
import threading
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ferrule import _core, _nvidia
from ferrule._engine import build
from ferrule._errors import Error

if TYPE_CHECKING:
    from ferrule._core import _Memory

_BYTE = np.dtype(np.uint8)
DLPACK_CUDA = 2


@dataclass(frozen=True, eq=False)
class GpuArray:
    """Dense and in row-major order. Engines take it through DLPack."""

    address: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    gpu_id: int
    owner: object = None

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def __dlpack__(self, **options: Any) -> Any:
        return _core.gpu_memory_to_dlpack(memory_of(self), self.owner).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_CUDA, self.gpu_id


Tensor = NDArray[Any] | GpuArray


def memory_of(tensor: Tensor) -> "_Memory":
    if isinstance(tensor, GpuArray):
        return tensor.address, tensor.dtype, tensor.shape, tensor.gpu_id
    return tensor.ctypes.data, tensor.dtype, tensor.shape, None


def from_dlpack(tensor: object) -> GpuArray | None:
    """None unless it is on a GPU."""
    found = _core.gpu_memory_from_dlpack(tensor)
    if found is None:
        return None
    (address, dtype, shape, gpu_id), owner = found
    assert gpu_id is not None
    return GpuArray(address, dtype, shape, gpu_id, owner)


@cache
def is_usable() -> bool:
    """Asks another process: starting CUDA here would take a GPU's memory, and break later forks."""
    with tempfile.NamedTemporaryFile(suffix=".onnx") as model:
        model.write(_identity_model())
        model.flush()
        command = str(Path(_core.__file__).with_name("ferrule"))
        arguments = ["run", model.name, "--random", "--device", "cuda", "--threads", "1"]
        environment = _nvidia.environment_for_command()
        done = subprocess.run([command, *arguments], capture_output=True, env=environment)
        return done.returncode == 0


def why_none_works() -> str:
    """Why no GPU works; empty if one does. Unlike `is_usable`, it starts CUDA in this process."""
    try:
        _Mover(0)
    except Error as error:
        return str(error)
    return ""


def upload(array: NDArray[Any], gpu_id: int) -> GpuArray:
    if array.dtype.kind in "OSTU":
        raise Error('strings cannot be in a GPU\'s memory. Leave them on the device "cpu"')
    moved = _mover(gpu_id).upload(_bytes_of(array))
    return GpuArray(moved.address, array.dtype, array.shape, gpu_id, moved.owner)


def download(tensor: GpuArray) -> NDArray[Any]:
    array = np.empty(tensor.shape, tensor.dtype)
    copy(array, tensor)
    return array


def copy(to: Tensor, source: Tensor) -> None:
    """Copies between tensors of one type and size, on the host or a GPU. `to` is dense."""
    if isinstance(to, GpuArray):
        if isinstance(source, GpuArray) and source.gpu_id != to.gpu_id:
            source = download(source)
        _mover(to.gpu_id).copy(_bytes_of(to), _bytes_of(source))
    elif isinstance(source, GpuArray):
        _mover(source.gpu_id).copy(_bytes_of(to), _bytes_of(source))
    else:
        to[...] = source.reshape(to.shape)


def overlap(a: Tensor, b: Tensor) -> bool:
    """The host and the GPUs share one space of addresses."""
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return bool(np.may_share_memory(a, b))
    first, second = memory_of(a)[0], memory_of(b)[0]
    return max(first, second) < min(first + a.nbytes, second + b.nbytes)


def _bytes_of(tensor: Tensor) -> Tensor:
    if isinstance(tensor, GpuArray):
        return GpuArray(tensor.address, _BYTE, (tensor.nbytes,), tensor.gpu_id, tensor.owner)
    return tensor.ravel().view(_BYTE)


class _Mover:
    def __init__(self, gpu_id: int) -> None:
        # The notice would say that it has no step for the GPU.
        self._engine = build(
            _identity_model(), threads=1, device=f"cuda:{gpu_id}", on_notice=lambda _: None
        )
        self._context = _core.Context(self._engine._native)
        self._lock = threading.Lock()
        # With any input on the GPU, even an empty one, an engine leaves its outputs there.
        self._anchor = GpuArray(0, _BYTE, (0,), gpu_id)

    def upload(self, source: Tensor) -> GpuArray:
        moved = from_dlpack(self._engine.run({"from": source, "anchor": self._anchor})["to"])
        assert moved is not None
        return moved

    def copy(self, to: Tensor, source: Tensor) -> None:
        if overlap(to, source):
            source = self.upload(source)
        with self._lock:
            self._context.run(
                {"from": source, "anchor": self._anchor}, {"to": memory_of(to)}, None, ["to"]
            )


@cache
def _mover(gpu_id: int) -> _Mover:
    return _Mover(gpu_id)


def _identity_model() -> bytes:
    """`(uint8[?] from, uint8[?] anchor) => (to) { to = Identity(from) }`, without needing onnx."""

    def field(number: int, content: int | bytes) -> bytes:
        # Every number and length here is below 128, and so takes one byte.
        if isinstance(content, int):
            return bytes([number << 3, content])
        return bytes([number << 3 | 2, len(content)]) + content

    element_type, one_free_axis = field(1, _core.onnx_type_of_dtype(_BYTE)), field(2, field(1, b""))
    vector = field(2, field(1, element_type + one_free_axis))
    node = field(1, field(1, b"from") + field(2, b"to") + field(4, b"Identity"))
    inputs = b"".join(field(11, field(1, name) + vector) for name in (b"from", b"anchor"))
    output = field(12, field(1, b"to"))
    ir_version, opset = field(1, 8), field(8, field(2, 17))
    return ir_version + field(7, node + inputs + output) + opset

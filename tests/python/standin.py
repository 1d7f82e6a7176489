"""The GPU that tests use, and DLPack tensors in its memory.

It is the stand-in, unless FERRULE_CUDA_LIBRARY names the real plug-in, as in scripts/gpu-check.
"""

import ctypes
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from locations import BUILD

STANDIN = BUILD / "tests/libferrule_cuda_standin.so"
GPU_PLUGIN = Path(os.environ.get("FERRULE_CUDA_LIBRARY") or STANDIN)
IS_ON_STANDIN = GPU_PLUGIN.name == STANDIN.name
# What exports the functions of CUDA's runtime.
RUNTIME = str(GPU_PLUGIN) if IS_ON_STANDIN else "libcudart.so.13"
CUDA = 2
COPY_ANY_WAY = 4
# The tolerance for a whole network, as a fraction of its largest output.
TOLERANCES = {"fp32": 1e-4, "tf32": 1e-2, "fp16": 1e-2, "bf16": 8e-2}


@pytest.fixture(autouse=True)
def _on_the_standin(monkeypatch):
    if not GPU_PLUGIN.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the build found no CUDA toolkit")
    monkeypatch.setenv("FERRULE_CUDA_LIBRARY", str(GPU_PLUGIN))


needs_standin = pytest.mark.skipif(not IS_ON_STANDIN, reason="only the stand-in can show this")


def steps_off_the_gpu(engine, folder):
    """The operators that `inspect` does not place on the GPU."""
    engine.save(folder / "saved.engine")
    command = [BUILD / "bin/ferrule", "inspect", folder / "saved.engine", "--json"]
    steps = json.loads(subprocess.check_output(command))["steps"]
    assert steps
    return [step["operator"] for step in steps if step["device"] != "cuda"]


class _Header(ctypes.Structure):
    """The start of a DLTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
    )


def _header(capsule):
    get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return _Header.from_address(
        get(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    )


def _copy(to, source, size):
    runtime = ctypes.CDLL(RUNTIME)
    addresses = map(ctypes.c_void_p, (to, source))
    runtime.cudaMemcpyAsync(*addresses, ctypes.c_size_t(size), COPY_ANY_WAY, None)
    return runtime


class OnGpu:
    """A copy of an array, which like a framework's is still queued on the default stream."""

    def __init__(self, array):
        self.like, self.address = array, ctypes.c_void_p()
        ctypes.CDLL(RUNTIME).cudaMalloc(ctypes.byref(self.address), ctypes.c_size_t(array.nbytes))
        _copy(self.address.value, array.ctypes.data, array.nbytes)

    def __dlpack_device__(self):
        return CUDA, 0

    def __dlpack__(self, *, stream):
        assert stream == 1  # Without it, PyTorch would not wait for its other streams.
        capsule = self.like.__dlpack__()
        header = _header(capsule)
        header.data, header.device[0] = self.address, CUDA
        return capsule


def from_gpu(tensor):
    assert tensor.__dlpack_device__() == (CUDA, 0)
    capsule = tensor.__dlpack__(stream=1)
    header = _header(capsule)
    kind = {0: "i", 1: "u", 2: "f", 6: "b"}[header.code]
    array = np.empty(header.shape[: header.rank], f"{kind}{header.bits // 8}")
    _copy(array.ctypes.data, header.data, array.nbytes).cudaStreamSynchronize(None)
    return array

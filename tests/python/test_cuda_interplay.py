"""The CUDA back end beside other packages: frameworks' tensors, and NVIDIA's wheels."""

import contextlib
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from locations import BUILD
from standin import STANDIN, OnGpu, _on_the_standin, from_gpu, needs_standin  # noqa: F401
from support import assert_close, parse, run_python

import ferrule
from ferrule import ort

pytestmark = needs_standin
PLUGIN = BUILD / "lib/libferrule_cuda.so"
NEGATE = parse("g (float[4] x) => (y) { y = Neg(x) }")


@pytest.mark.parametrize("framework", ["torch", "cupy"])
def test_a_tensor_is_exported_while_its_device_is_the_frameworks_current_one(
    framework, monkeypatch
):
    current = [1]

    @contextlib.contextmanager
    def device(number):
        current.append(number)
        yield
        current.pop()

    class Tensor(OnGpu):
        @property
        def device(self):
            # PyTorch's is a scope too, but only sets where new tensors go.
            return device(0) if framework == "cupy" else contextlib.nullcontext()

        def __dlpack__(self, *, stream):
            if current[-1] != 0:
                raise BufferError("the tensor is not on the current device")
            return super().__dlpack__(stream=stream)

    if framework == "torch":
        module = SimpleNamespace(Tensor=Tensor, cuda=SimpleNamespace(device=device))
        monkeypatch.setitem(sys.modules, "torch", module)
    x = np.arange(4, dtype=np.float32)
    assert_close(from_gpu(ferrule.build(NEGATE, device="cuda").run({"x": Tensor(x)})["y"]), -x)
    assert_close(ort.OrtValue.from_dlpack(Tensor(x)).numpy(), x)
    assert current == [1]


def needed_by_the_plugin(name):
    listing = subprocess.check_output(["ldd", PLUGIN], text=True)
    return Path(re.search(rf"{re.escape(name)}\S* => (\S+)", listing)[1])


def renamed(source, target):
    """A copy in which cuDNN has a name that no system has."""
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(source.read_bytes().replace(b"libcudnn.so.9", b"libcudnn.so.0"))
    return target


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder of packages with the only cuDNN that the plug-in can use."""
    monkeypatch.setenv("FERRULE_CUDA_LIBRARY", str(renamed(PLUGIN, tmp_path / "plugin.so")))
    renamed(needed_by_the_plugin("libcudnn.so"), tmp_path / "site/nvidia/cudnn/lib/libcudnn.so.0")
    return tmp_path / "site"


# Hiding the GPUs stops each run just after the plug-in has loaded, on any machine.
LOADED = "NVIDIA driver"
START = """
        import sys
        import ferrule
        from ferrule import _nvidia, ort
        _nvidia.CUDNN = "libcudnn.so.0"
        def attempt(open_engine):
            try:
                open_engine()
            except ferrule.Error as error:
                print(error)
"""


@pytest.mark.parametrize("call", ["build(sys.argv[2], device='cuda')", "load(sys.argv[3])"])
def test_libraries_are_found_in_nvidias_wheels(call, site, tmp_path):
    onnx.save(NEGATE, model := tmp_path / "model.onnx")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FERRULE_CUDA_LIBRARY", str(STANDIN))
        ferrule.build(model, device="cuda").save(engine := tmp_path / "model.engine")
    code = f"""{START}
        attempt(lambda: ferrule.{call})
        sys.path.append(sys.argv[1])
        attempt(lambda: ferrule.{call})
    """
    before, after = run_python(code, site, model, engine, CUDA_VISIBLE_DEVICES="").splitlines()
    assert "libcudnn.so.0" in before
    assert LOADED in after


def test_the_command_finds_nvidias_wheels(site, tmp_path):
    onnx.save(NEGATE, model := tmp_path / "model.onnx")
    code = """
        import os, sys
        from ferrule.__main__ import main
        sys.path.append(sys.argv[1])
        sys.argv[1:] = ["run", sys.argv[2], "--random", "--device", "cuda"]
        os.dup2(1, 2)
        if os.fork() == 0:
            main()
        os.wait()
    """
    assert LOADED in run_python(code, site, model, CUDA_VISIBLE_DEVICES="")


@pytest.mark.parametrize("place", ["wheels", "folder"])
def test_preload_dlls_loads_what_sessions_then_use(place, site, tmp_path):
    onnx.save(NEGATE, model := tmp_path / "model.onnx")
    code = f"""{START}
        def copies():
            return len({{line.split()[-1] for line in open("/proc/self/maps") if "cudnn" in line}})
        wheels = {place == "wheels"}
        sys.path += [sys.argv[1]] * wheels
        directory = None if wheels else sys.argv[1] + "/nvidia/cudnn/lib"
        ort.preload_dlls(cuda=False, cudnn=False, directory=directory)
        assert copies() == 0
        ort.preload_dlls(cuda=False, directory=directory)
        assert copies() == 1
        # One that is loaded already, as by PyTorch, is the one to use.
        ort.preload_dlls(cuda=False, directory=sys.argv[3])
        assert copies() == 1
        attempt(lambda: ferrule.build(sys.argv[2], device="cuda"))
    """
    other = shutil.copytree(site / "nvidia/cudnn/lib", tmp_path / "other")
    assert LOADED in run_python(code, site, model, other, CUDA_VISIBLE_DEVICES="")
    with pytest.raises(RuntimeError, match="no folder"):
        ort.preload_dlls(directory=str(tmp_path / "absent"))


def test_nvrtc_is_loaded_from_beside_cublas(tmp_path):
    onnx.save(NEGATE, model := tmp_path / "model.onnx")
    # The stand-in is its own cuBLASLt. Any library serves as the others.
    plugin = shutil.copy(STANDIN, tmp_path)
    names = ["libnvrtc.so.13", "libnvrtc-builtins.so.13.0"]
    for name in names:
        shutil.copy(needed_by_the_plugin("libgcc_s.so"), tmp_path / name)
    code = """
        import sys, ferrule
        ferrule.build(sys.argv[1], device="cuda")
        print(open("/proc/self/maps").read())
    """
    maps = run_python(code, model, FERRULE_CUDA_LIBRARY=plugin)
    assert [name for name in names if str(tmp_path / name) in maps] == names

"""What the WebGPU back end says when its library, its adapter or its device is missing."""

import ctypes
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
from locations import lacking
from support import parse
from webgpu import _needs_an_adapter  # noqa: F401

RUN = "run model.onnx --random --device webgpu"


@pytest.fixture(autouse=True)
def _model(ferrule_command):
    onnx.save(parse("g (float[4] x) => (y) { y = Neg(x) }"), "model.onnx")


def compile_library(source, name):
    compiler = shutil.which("cc") or lacking("there is no C compiler")
    subprocess.run([compiler, "-shared", "-fPIC", source, "-o", name], check=True)
    return str(Path(name).resolve())


def test_a_missing_or_wrong_library_is_named(ferrule_command, monkeypatch):
    Path("old.c").write_text("unsigned wgpuGetVersion(void) { return 27 << 24; }")
    for library, cause in (
        ("/nowhere/libwgpu_native.so", "wgpu-native 29, which cannot be loaded (/nowhere/"),
        ("libm.so.6", "libm.so.6 is not wgpu-native"),
        (compile_library("old.c", "old.so"), "old.so is version 27 of wgpu-native"),
    ):
        monkeypatch.setenv("FERRULE_WGPU_LIBRARY", library)
        message = ferrule_command.error(RUN, 1)
        assert cause in message
        assert 'pip install ".[webgpu]"' in message


def test_a_missing_adapter_is_an_error_that_lists_the_others(ferrule_command, monkeypatch):
    message = ferrule_command.error(f"{RUN}:99", 1)
    assert re.search("WebGPU has no adapter 99.*webgpu:0 is .* on Vulkan", message)
    for name in ("VK_ICD_FILENAMES", "VK_DRIVER_FILES"):
        monkeypatch.setenv(name, "/nowhere.json")
    assert "WebGPU finds no adapter" in ferrule_command.error(RUN, 1)


def test_only_a_software_adapter_gets_a_notice(ferrule_command):
    done = ferrule_command.call("build model.onnx -o model.engine --device webgpu")
    is_software = "llvmpipe" in done.stdout
    for each in (done, ferrule_command.call("run model.engine --random")):
        assert each.stderr.count("is software that runs on the CPU") == is_software


LOSE_THE_DEVICE = """
import os, sys, ferrule
def load():
    return ferrule.build("model.onnx", device="webgpu", on_notice=id)
feeds = {"x": [1, 2, 3, 4]}
engine = load()
os.environ["FAILING_VULKAN_CALL"] = sys.argv[1]
for _ in range(2):
    try:
        engine.run(feeds)
    except ferrule.Error as error:
        print(error.kind, error)
del os.environ["FAILING_VULKAN_CALL"]
engine = load()
print(engine.run(feeds)["y"])
def pages_after(runs):
    for _ in range(runs):
        engine.run(feeds)
    return int(open("/proc/self/statm").read().split()[1])
before = pages_after(300)
print((pages_after(3000) - before) * os.sysconf("SC_PAGE_SIZE") // 3000)
"""


@pytest.mark.parametrize("call", ["vkQueueSubmit", "vkWaitSemaphores"])
def test_a_lost_device_is_an_error_and_the_next_engine_opens_it_again(call, tmp_path):
    ctypes.CDLL("libvulkan.so.1")
    loader = re.search(r"/\S*libvulkan\.so\S*", Path("/proc/self/maps").read_text())[0]
    compile_library(Path(__file__).with_name("failing_vulkan.c"), "libvulkan.so.1")
    folders = f"{tmp_path}:{os.environ.get('LD_LIBRARY_PATH', '')}"
    printed = subprocess.check_output(
        [sys.executable, "-c", LOSE_THE_DEVICE, call],
        env=os.environ | {"LD_LIBRARY_PATH": folders, "REAL_VULKAN_LOADER": loader},
        text=True,
    )
    first, second, result, bytes_kept_by_a_run = printed.splitlines()
    assert int(bytes_kept_by_a_run) < 100
    for message in (first, second):
        assert re.match("device .*the WebGPU device has been lost.*Load the engine again", message)
    assert result == "[-1. -2. -3. -4.]"


FORK = """
import os, ferrule
def load():
    return ferrule.build("model.onnx", device="webgpu", on_notice=id)
feeds = {"x": [1, 2, 3, 4]}
engine = load()
engine.run(feeds)
if os.fork() == 0:
    for action in (lambda: engine.run(feeds), load):
        try:
            action()
        except ferrule.Error as error:
            print(error.kind, error, flush=True)
    del engine
    os._exit(0)
os.wait()
print(engine.run(feeds)["y"])
"""


def test_the_child_of_a_fork_gets_an_error():
    printed = subprocess.check_output([sys.executable, "-c", FORK], text=True, timeout=120)
    first, second, result = printed.splitlines()
    for message in (first, second):
        assert re.match("device .*child of a fork.*spawn", message)
    assert result == "[-1. -2. -3. -4.]"

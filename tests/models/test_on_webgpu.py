"""The benchmark networks, YOLOX and a video on WebGPU. With -rP it prints the manual's figures."""

import ctypes
import itertools
import os
import subprocess
from pathlib import Path

import pytest
from comparison import SEVEN, exported, floats
from locations import BUILD, SHARED
from shared_cases import references
from support import assert_close, run_engine
from test_networks import text
from webgpu import assert_detects_as_the_cpu_does, steps_of

import ferrule

pytestmark = pytest.mark.filterwarnings("ignore::ferrule.Notice")


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    """Counts wgpu-native's submissions and dispatches. The process must not have loaded it yet."""
    library = tmp_path_factory.mktemp("counting") / "counting.so"
    source, real = Path(__file__).with_name("counting_wgpu.c"), BUILD / "lib/libwgpu_native.so"
    flags = ["-shared", "-fPIC", f'-DREAL="{real}"', "-Wl,--no-as-needed"]
    subprocess.run(["cc", *flags, source, real, "-o", library], check=True)
    os.environ["FERRULE_WGPU_LIBRARY"] = str(library)
    return (ctypes.c_int * 2).in_dll(ctypes.CDLL(library), "calls")


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("fp16", 1e-2)])
@pytest.mark.parametrize("name", [*SEVEN, "yolox_nano"])
def test_runs_wholly_on_the_gpu(name, precision, tolerance, calls, tmp_path):
    path = exported(name) if name in SEVEN else SHARED / f"models/{name}.onnx"
    engine = ferrule.build(path, device="webgpu", precision=precision)
    try:
        steps = steps_of(engine, tmp_path)
    finally:
        (tmp_path / "saved.engine").unlink()
    assert {step["device"] for step in steps} == {"webgpu"}
    feeds = {"image": floats(1, 3, 224, 224)} if engine.inputs[0].name == "image" else text(1, 128)
    if name not in SEVEN:
        ((feeds, _),) = references(name)
    # Only the products of squeeze-and-excitation may follow a GEMM as an elementwise step.
    for before, step in itertools.pairwise(steps):
        if before["operator"] in ("Conv", "Linear") and step["kernel"] == "elementwise":
            assert step["operator"] == "Mul", step
    run_engine(engine, feeds)  # The first run uploads tables.
    calls[:] = 0, 0
    actual, expected = run_engine(engine, feeds), run_engine(ferrule.build(path), feeds)
    error = max(abs(a - e).max() / abs(e).max() for a, e in zip(actual, expected, strict=True))
    print(f"{name}, {precision}: {calls[1]} dispatches, error {error:.1e}")
    assert calls[0] == 1
    assert_close(actual, expected, tolerance)


def test_detect_gives_the_cpus_boxes_on_all_the_media():
    names = [path.name for path in (SHARED / "media").glob("*.*") if path.suffix != ".json"]
    boxes = [assert_detects_as_the_cpu_does(BUILD / "bin/ferrule", SHARED, name) for name in names]
    print(dict(zip(names, boxes, strict=True)))
    assert boxes
    assert all(boxes)

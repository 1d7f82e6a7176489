"""The CUDA back end, on the stand-in for a GPU."""

import gc
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
import shared_cases
import test_onnx_suite
import tiny_decoders
from gpu_suites import SHARDS, check_node_tests, check_random_graphs
from locations import BUILD
from onnx import helper
from small_networks import FAMILIES
from standin import (
    IS_ON_STANDIN,
    TOLERANCES,
    OnGpu,
    _on_the_standin,  # noqa: F401
    from_gpu,
    needs_standin,
    steps_off_the_gpu,
)
from support import assert_close, interpret, make_model, parse, reloaded, run_engine, run_ort

import ferrule

PLUGIN = BUILD / "lib/libferrule_cuda.so"
# Their expected values round each step of a softmax to float16, where Ferrule keeps float32.
ROUND_THEIR_SOFTMAX = ["test_attention_4d_causal_fp16", "test_attention_4d_causal_fp16_expanded"]
pytestmark = pytest.mark.filterwarnings("ignore::ferrule.Notice")


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("family", FAMILIES)
def test_a_small_network_runs_wholly_on_the_gpu(family, precision, tmp_path):
    model, feeds = FAMILIES[family]()
    notices = []
    engine = ferrule.build(model, device="cuda", precision=precision, on_notice=notices.append)
    assert not notices
    assert not steps_off_the_gpu(engine, tmp_path)
    for each in (engine, engine, reloaded(engine, tmp_path)):
        assert_close(run_engine(each, feeds), run_ort(model, feeds), TOLERANCES[precision])


def test_yolox_runs_wholly_on_the_gpu(shared, tmp_path):
    engine = ferrule.build(shared / "models/yolox_nano.onnx", device="cuda", precision="fp16")
    assert not steps_off_the_gpu(engine, tmp_path)
    ((feeds, expected),) = shared_cases.references("yolox_nano")
    assert_close(run_engine(engine, feeds), expected, 3 * TOLERANCES["fp16"])


@pytest.mark.parametrize("name", ["silero_vad", "nnsplit_bilstm", "mnist_cntk", "ppocr_cls"])
def test_a_model_that_is_shared_with_the_cpu(name, shared):
    engine = ferrule.build(shared / f"models/{name}.onnx", device="cuda")
    for feeds, expected in shared_cases.references(name):
        assert_close(run_engine(engine, feeds), expected, TOLERANCES["fp32"])


@pytest.mark.parametrize("shard", range(SHARDS))
def test_onnx_node_tests(shard):
    check_node_tests("cuda", shard)


@pytest.mark.parametrize("name", ROUND_THEIR_SOFTMAX)
def test_a_softmax_in_float32_is_nearer_the_truth_than_the_suites_in_float16(name):
    case = test_onnx_suite.CASES[name]
    ((inputs, (suites,)),) = case.data_sets
    (ours,) = ferrule.backend.prepare(case.model, "CUDA").run(inputs)
    q, k, v = (x.astype(np.float64) for x in inputs)
    weights = np.tril(np.exp(q @ k.swapaxes(2, 3) / np.sqrt(q.shape[3])))
    truth = weights / weights.sum(3, keepdims=True) @ v
    assert np.linalg.norm(ours - truth) < np.linalg.norm(suites - truth)
    np.testing.assert_allclose(ours, truth, case.rtol, case.atol)


@pytest.mark.parametrize("shard", range(SHARDS))
def test_random_graphs(shard, request):
    first, count = request.config.getoption("seed"), request.config.getoption("graphs") // 4
    check_random_graphs("cuda", shard, first, count)


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("layer", ["Conv", "Gemm"])
def test_a_relu_after_a_library_call_passes_nan_on(layer, precision):
    shape, kernel = ((1, 8, 5, 5), (3, 3)) if layer == "Conv" else ((4, 8), ())
    weights = {"w": np.ones((8, 8, *kernel), np.float32), "b": np.ones(8, np.float32)}
    feeds = {"x": np.ones(shape, np.float32)}
    feeds["x"].flat[0] = np.nan
    nodes = [
        helper.make_node(layer, ["x", "w", "b"], ["p"]),
        helper.make_node("Relu", ["p"], ["y"]),
    ]
    model = make_model(nodes, feeds, ["y"], weights)
    engine = ferrule.build(model, device="cuda", precision=precision)
    assert_close(run_engine(engine, feeds), interpret(model, feeds))


def test_dlpack_goes_in_and_comes_out():
    model, feeds = FAMILIES["bert"]()
    engine = ferrule.build(model, device="cuda", precision="fp16")
    others = {**feeds, "tokens": feeds["tokens"] // 2}
    expected = [run_engine(engine, each)[0] for each in (feeds, others)]
    # One input on the GPU is enough, and each result outlives later runs and the engine.
    results = [
        run_engine(engine, {**each, "tokens": OnGpu(each["tokens"])})[0] for each in (feeds, others)
    ]
    del engine
    gc.collect()
    assert_close([from_gpu(each) for each in results], expected, 0)


def test_an_output_on_the_gpu_feeds_another_run():
    engine = ferrule.build(parse("g (float[2, 3] x) => (y) { y = Add(x, x) }"), device="cuda")
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    assert_close(from_gpu(engine.run({"x": engine.run({"x": OnGpu(x)})["y"]})["y"]), 4 * x)


def test_a_tensor_on_the_gpu_that_cannot_be_used_is_named():
    model = parse("g (float[2, 3] x) => (y) { y = Neg(x) }")
    for device, x, cause in (
        ("cuda", np.zeros((3, 2), np.float32).T, "not contiguous"),
        ("cuda", np.zeros((2, 3), np.float16), "float16"),
        ("cpu", np.zeros((2, 3), np.float32), "the engine is for the CPU"),
    ):
        with pytest.raises(ferrule.Error, match=f'"x".*{cause}'):
            ferrule.build(model, device=device).run({"x": OnGpu(x)})


def ferrule_command(*arguments, **environment):
    command = [BUILD / "bin/ferrule", *arguments]
    return subprocess.run(
        command, capture_output=True, text=True, check=False, env=os.environ | environment
    )


@needs_standin
def test_the_commands_take_a_device(tmp_path):
    model = parse("g (float[N, 4] x) => (y) { t = Tanh(x) y = Atan(t) }")
    onnx.save(model, path := tmp_path / "model.onnx")
    engine = tmp_path / "model.engine"
    options = [
        "--device",
        "cuda:1",
        "--precision",
        "fp16",
        "--max-batch",
        "8",
        "--workspace",
        "16M",
    ]
    assert "second stand-in" in ferrule_command("build", path, "-o", engine, *options).stdout
    steps = ferrule_command("inspect", engine).stdout
    assert "cuda elementwise" in steps
    assert "on the GPU (cuda): 1; on the CPU: 1" in steps
    profile = json.loads(
        ferrule_command("bench", engine, "--iterations", "3", "--profile", "--json").stdout
    )
    assert [(step["device"], step["ms"] > 0) for step in profile["steps"]] == [
        ("cuda", True),
        ("cpu", True),
    ]

    missing = ferrule_command("run", engine, "--random", FERRULE_STANDIN_FAULT="no_driver")
    assert (missing.returncode, missing.stdout) == (1, "")
    assert "no NVIDIA driver" in missing.stderr
    moved = ferrule_command(
        "run", engine, "--random", "--device", "cpu", FERRULE_STANDIN_FAULT="no_driver"
    )
    assert moved.returncode == 0


def test_the_real_plugin_is_found_and_says_what_it_lacks(tmp_path, monkeypatch):
    monkeypatch.delenv("FERRULE_CUDA_LIBRARY")
    model = parse("g (float[4] x) => (y) { y = Neg(x) }")
    onnx.save(model, path := tmp_path / "model.onnx")
    done = ferrule_command("run", path, "--random", "--device", "cuda")
    if Path("/dev/nvidiactl").exists():
        assert done.returncode == 0, done.stderr
    else:
        assert "no NVIDIA driver" in done.stderr
        with pytest.raises(ferrule.Error, match="no NVIDIA driver") as caught:
            ferrule.build(model, device="cuda")
        assert caught.value.kind == "device"
        assert not ferrule.backend.supports_device("CUDA")

    altered = tmp_path / "plugin.so"
    altered.write_bytes(PLUGIN.read_bytes().replace(b"libcudnn.so.9", b"libcudnn.so.0"))
    done = ferrule_command(
        "run", path, "--random", "--device", "cuda", FERRULE_CUDA_LIBRARY=str(altered)
    )
    assert "a library that the CUDA plug-in needs cannot be loaded (libcudnn.so.0" in done.stderr


def test_the_example_runs(tmp_path):
    model, feeds = FAMILIES["resnet"]()
    onnx.save(model, tmp_path / "model.onnx")

    example = BUILD / ("tests/enqueue_on_standin" if IS_ON_STANDIN else "examples/enqueue")
    printed = subprocess.check_output([example, "model.onnx", "engine"], cwd=tmp_path, text=True)

    image = (np.arange(feeds["image"].size, dtype=np.float32) % 7 / 7).reshape(feeds["image"].shape)
    (expected,) = run_ort(model, {"image": image})
    host, device = printed.splitlines()[-2:]
    assert device == host.replace("host", "device")
    assert float(host.split()[-1]) == pytest.approx(expected.max(), rel=TOLERANCES["fp16"])


@pytest.mark.parametrize("kind", ["group_query", "concat", "merged"])
def test_a_decoder_generates(kind, tmp_path):
    model = ferrule.text.load(tiny_decoders.write_folder(tmp_path, kind), device="cuda")
    tiny_decoders.assert_continues_a_batch(model)

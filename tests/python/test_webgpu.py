"""The WebGPU back end through wgpu-native, on whichever adapter the machine has."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
import test_isolation
import tiny_decoders
from gpu_suites import SHARDS, check_node_tests, check_random_graphs
from locations import SHARED
from paddlejs_cases import read_cases
from shared_cases import CORNERS, MODELS, REPORTS, check_corner, check_model, check_report
from small_networks import FAMILIES, Network
from standin import TOLERANCES
from support import assert_close, interpret, parse, reloaded, run_engine, run_ort
from webgpu import _needs_an_adapter, assert_detects_as_the_cpu_does, steps_of  # noqa: F401

import ferrule
from ferrule.stream import Preprocessor

pytestmark = pytest.mark.filterwarnings("ignore::ferrule.Notice")


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_small_network_runs_wholly_on_the_gpu(family, precision, tmp_path):
    model, feeds = FAMILIES[family]()
    engine = ferrule.build(model, device="webgpu", precision=precision)
    assert {step["device"] for step in steps_of(engine, tmp_path)} == {"webgpu"}
    for each in (engine, engine, engine, reloaded(engine, tmp_path)):
        assert_close(run_engine(each, feeds), run_ort(model, feeds), TOLERANCES[precision])


@pytest.mark.parametrize("name", CORNERS)
def test_corner(name, shared):
    check_corner(name, ferrule.build(shared / "corners" / name / "model.onnx", device="webgpu"))


@pytest.mark.parametrize("name", REPORTS)
def test_report(name, shared):
    check_report(name, ferrule.build(shared / "reports" / name / "model.onnx", device="webgpu"))


@pytest.mark.parametrize("name", MODELS)
def test_model(name, shared):
    check_model(name, ferrule.build(shared / "models" / MODELS[name]["file"], device="webgpu"))


@pytest.mark.parametrize(
    "case", [case for case in read_cases(SHARED) if case.is_usable], ids=lambda case: case.name
)
def test_paddlejs_file(case):
    engine = ferrule.build(case.path, device="webgpu")
    case.check(engine.run(case.feeds()))
    if not case.feeds():
        case.check(
            engine.run(
                case.held_inputs({each.name: each.shape for each in engine.inputs_with_defaults})
            )
        )


@pytest.mark.parametrize("shard", range(SHARDS))
def test_onnx_node_tests(shard):
    check_node_tests("webgpu", shard)


@pytest.mark.parametrize("shard", range(SHARDS))
def test_random_graphs(shard, request):
    first, count = request.config.getoption("seed"), request.config.getoption("graphs") // 10
    check_random_graphs("webgpu", shard, first, count)


@pytest.mark.parametrize("case", test_isolation.CASES)
def test_a_planted_value_changes_only_what_reads_it(case):
    shape, channels, _, _ = test_isolation.CASES[case]
    numbers = np.random.default_rng(0)
    x = numbers.uniform(-2, 2, shape).astype(np.float32)
    model = test_isolation.model_of(case, x)
    engine = ferrule.build(model, device="webgpu")
    (clean,) = run_engine(engine, {"x": x})
    for value in test_isolation.PLANTED:
        place = [int(numbers.integers(size)) for size in shape]
        place[channels] = slice(None)
        planted = x.copy()
        planted[tuple(place)] = np.nan
        reads = np.isnan(interpret(model, {"x": planted})[0])
        planted[tuple(place)] = value
        (y,) = run_engine(engine, {"x": planted})
        np.testing.assert_array_equal(y[~reads], clean[~reads], f"{value} at {place}")
        assert not np.isnan(value) or np.isnan(y[reads]).all()


def test_tuning_is_saved_and_changes_no_more_than_rounding(tmp_path):
    n = Network(x=np.random.default_rng(0).uniform(-1, 1, (3, 40)).astype(np.float32))
    model, feeds = n.finish(n.dense("x", 40, 24))
    engine = ferrule.build(model, device="webgpu", tune=60)
    assert b"tuned_tile" in engine.to_bytes()
    assert b"tuned_tile" not in ferrule.build(model, device="webgpu").to_bytes()
    assert_close(run_engine(engine, feeds), run_ort(model, feeds))
    assert_close(run_engine(reloaded(engine, tmp_path), feeds), run_engine(engine, feeds), 0)


def test_threads_share_an_engine():
    model, feeds = FAMILIES["bert"]()
    engine = ferrule.build(model, device="webgpu")
    variants = [{**feeds, "tokens": feeds["tokens"] // (1 + i % 4)} for i in range(24)]
    expected = [run_engine(engine, each) for each in variants[:4]]
    with ThreadPoolExecutor(4) as pool:
        for i, actual in enumerate(pool.map(lambda each: run_engine(engine, each), variants)):
            assert_close(actual, expected[i % 4], 0)


def test_frames_stay_on_the_gpu_and_each_keep_their_pixels():
    model = parse("g (float[1, 3, 40, 56] x) => (y) { y = Neg(x) }")
    gpu, cpu = ferrule.build(model, device="webgpu"), ferrule.build(model)
    on_gpu, on_cpu = (Preprocessor(engine, preset="imagenet") for engine in (gpu, cpu))
    frames = np.random.default_rng(0).integers(0, 256, (3, 540, 640), np.uint8)
    inputs = [on_gpu(frame, "nv12") for frame in frames]
    for frame, x in zip(frames, inputs, strict=True):
        assert x.shape == (1, 3, 40, 56)
        assert_close(gpu.run({"x": x})["y"], -on_cpu(frame, "nv12"), 1e-6)
    with pytest.raises(TypeError, match="only an engine can read"):
        np.asarray(inputs[0])
    with pytest.raises(ferrule.Error, match=r'"x".*the engine is for the CPU'):
        cpu.run({"x": inputs[0]})


def test_detect_gives_the_cpus_boxes(shared, cli):
    assert assert_detects_as_the_cpu_does(cli, shared, "highway.jpg") > 0


def test_inspect_and_profiles_show_where_each_step_runs(ferrule_command):
    onnx.save(parse("g (float[2, 4] x) => (y) { t = Tanh(x) y = Atan(t) }"), "model.onnx")
    steps = ferrule_command.text("inspect model.onnx --device webgpu")
    assert "webgpu elementwise" in steps
    assert "on the GPU (webgpu): 1; on the CPU: 1" in steps
    profile = ferrule_command.json("bench model.onnx --device webgpu:0 --iterations 3 --profile")
    assert [(step["device"], step["ms"] > 0) for step in profile["steps"]] == [
        ("webgpu", True),
        ("cpu", True),
    ]


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_dump_shows_values_that_are_stored_in_16_bits(precision, ferrule_command):
    n = Network(x=np.zeros((64, 32), np.float32))
    model, _ = n.finish(n.dense(n("Relu", n.dense("x", 32, 512)), 512, 8))
    onnx.save(model, "model.onnx")
    ferrule_command.text(f"build model.onnx -o gpu.engine --device webgpu --precision {precision}")
    for name in ("model.onnx", "gpu.engine"):
        ferrule_command.text(f"dump {name} --random -o {name}.dump")
    found = [np.load(path) for path in Path("gpu.engine.dump").glob("*.npy")]
    (hidden,) = [x for x in found if x.shape == (64, 512)]
    wanted = [np.load(path) for path in Path("model.onnx.dump").glob("*.npy")]
    (relu,) = [x for x in wanted if x.shape == (64, 512) and x.min() == 0]
    assert_close(hidden, relu, TOLERANCES[precision])


@pytest.mark.parametrize(
    ("shape", "node"),
    [
        ((1, 6_000_000), "Softmax(x)"),
        ((1, 4_900_000), "Softmax(x)"),
        ((1, 20_000_000), "ArgMax<axis = 1>(x)"),
        ((1, 1, 300, 300), "MaxPool<kernel_shape = [300, 300]>(x)"),
        ((1, 1, 240, 240), "MaxPool<kernel_shape = [240, 240]>(x)"),
    ],
)
def test_a_threads_long_loop_runs_to_its_end(shape, node):
    model = parse(f"g (float{list(shape)} x) => (y) {{ y = {node} }}")
    x = np.zeros(shape, np.float32)
    x.flat[-1] = 9
    actual = run_engine(ferrule.build(model, device="webgpu"), {"x": x})
    assert_close(actual, interpret(model, {"x": x}))


def test_the_self_check_reports_progress_and_can_be_ended():
    def progress(stage, done, total):
        if stage == "checking" and 0 < done < total:
            raise KeyboardInterrupt

    model = parse("g (float[2, 4] x) => (y) { t = Tanh(x) y = Softmax(t) }")
    with pytest.raises(KeyboardInterrupt):
        ferrule.build(model, device="webgpu", on_progress=progress)


@pytest.mark.parametrize("kind", ["group_query", "concat", "merged"])
def test_a_decoder_generates(kind, tmp_path):
    model = ferrule.text.load(tiny_decoders.write_folder(tmp_path, kind), device="webgpu")
    tiny_decoders.assert_continues_a_batch(model)

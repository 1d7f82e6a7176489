"""The `ferrule` command, as a user runs it."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from support import assert_close, instruction_sets, make_model, parse

import ferrule

# CumSum has no fast kernel.
DENSE = parse("""
    dense (float[batch, 3] x) => (float[batch, 2] y)
    <float[3, 2] w = {1, 2, 3, 4, 5, 6}, float[2] b = {-10, 1}, int64 axis = {1}> {
        product = MatMul(x, w)
        sum = Add(product, b)
        positive = Relu(sum)
        y = CumSum(positive, axis)
    }""")
PAIR = parse("pair (float[n, 3] a, float[n, 3] b) => (d) { d = Sub(a, b) }")
X = np.array([[1, 0, 1], [0, 2, 2]], np.float32)
Y = np.array([[0, 9], [6, 27]], np.float32)


@pytest.fixture
def command(ferrule_command):
    """The command, in a folder that holds dense.onnx, pair.onnx and x.npy."""
    onnx.save(DENSE, "dense.onnx")
    onnx.save(PAIR, "pair.onnx")
    np.save("x.npy", X)
    return ferrule_command


def only_output(result):
    (output,) = result["outputs"]
    return np.array(output["values"], output["type"]).reshape(output["shape"])


def test_gives_help_and_its_version(command):
    assert command.text("--version") == f"ferrule {ferrule.__version__}\n"
    for name in ("inspect", "build", "run", "bench"):
        assert name in command.text("--help")
        assert "MODEL" in command.text(f"{name} --help")


@pytest.mark.parametrize(
    ("line", "text"),
    [
        ("", "name a command"),
        ("launch dense.onnx", "launch"),
        ("run", "MODEL"),
        ("run dense.onnx", "--random"),
        ("run dense.onnx --randm", "--randm"),
        ("run dense.onnx --random --threads 0", "--threads"),
        ("run dense.onnx --random --shapes x:2*3", "image:1x3x224x224"),
        ("run dense.onnx --random --shapes x:1x3,x:2x3", "two shapes"),
        ("run dense.onnx --input x.npy --shapes x:2x3", "needs --random"),
        ("build dense.onnx", "--output"),
        ("build dense.onnx -o ./dense.onnx", "replace the model"),
        ("build dense.onnx -o e --workspace lots", "512M"),
        ("build dense.onnx -o e --max-batch 0", "--max-batch"),
        ("bench dense.onnx --iterations 1 --duration 1", "excludes"),
    ],
)
def test_wrong_usage_exits_with_2(command, line, text):
    assert text in command.error(line, 2)


@pytest.mark.parametrize(
    ("line", "text"),
    [
        ("inspect absent.onnx", '"absent.onnx": there is no such file'),
        ("inspect x.npy", "x.npy is not an ONNX model: it is a NumPy array"),
        ("inspect dense.onnx --shapes x:2x4", "batch x 3"),
        ("build dense.onnx -o absent/e", "folder does not exist"),
        ("build dense.onnx -o e --precision fp7", '"fp7" is not available'),
        ("build dense.onnx -o e --shapes z:1x3", 'no input named "z"'),
        ("build dense.onnx -o e --max-batch 100 --workspace 16", "needs a workspace of"),
        ("run dense.onnx --input absent.npy", "absent.npy"),
        ("run dense.onnx --input pair.onnx", "not a NumPy"),
        ("run dense.onnx --input z=x.npy", 'no input named "z"'),
        ("run dense.onnx --input x.npy --input x.npy", "given twice"),
        ("run dense.onnx --input x.npy --output-dir x.npy/out", "cannot make the folder"),
        ("run pair.onnx --input x.npy", "--input a=x.npy"),
        ("run pair.onnx --input a=x.npy", '"b" (float32[n x 3]) is missing'),
        ("run pair.onnx --random --shapes a:2x3,b:5x3", "random, as a:2x3,b:5x3"),
        ("bench dense.onnx --iterations 1 --trace absent/t.json", "absent/t.json"),
    ],
)
def test_a_failure_exits_with_1_and_leaves_no_file(command, line, text):
    before = set(Path().iterdir())
    assert text in command.error(line, 1)
    assert set(Path().iterdir()) == before


@pytest.mark.parametrize("line", ["bench pair.onnx", "run pair.onnx --random"])
def test_inputs_from_one_file_are_not_called_random(command, line):
    np.savez("odd.npz", a=X, b=np.ones((5, 3), np.float32))
    assert "were random" not in command.error(f"{line} --input odd.npz", 1)


def test_inspects_a_model(command):
    found = command.json("inspect dense.onnx --shapes x:5x3")
    assert found["kind"] == "model"
    assert found["inputs"] == [{"name": "x", "type": "float32", "shape": [{"name": "batch"}, 3]}]
    assert found["operators"] == {"MatMul": 1, "Add": 1, "Relu": 1, "CumSum": 1}
    assert (found["layers"], found["weight_bytes"], found["flops"]) == (4, 40, 2 * 5 * 3 * 2)
    assert "x: float32[batch x 3]" in command.text("inspect dense.onnx")


def test_inspects_a_model_that_it_cannot_build(command):
    graph = "g (float[2] x) => (y) { t = com.acme.Fold(x) y = com.acme.Spindle(t) }"
    onnx.save(parse(graph, domains=["com.acme"]), "odd.onnx")
    found = command.json("inspect odd.onnx")
    assert found["unsupported_operators"] == {"com.acme::Fold": 1, "com.acme::Spindle": 1}
    assert found["flops"] is None
    assert "Fold (1 node), com.acme::Spindle" in command.error("build odd.onnx -o e", 1)


def test_builds_an_engine_that_keeps_its_limits(command):
    limits = "--min-shapes x:2x3 --opt-shapes x:4x3 --max-shapes x:8x3 --workspace 1M"
    report = command.json(f"build dense.onnx -o e {limits}")
    assert report["inputs"][0]["shape"] == [{"name": "batch", "min": 2, "max": 8}, 3]
    assert report["layers_after"] < report["layers_before"] == 4
    assert report["workspace_shapes"] == {"x": [8, 3]}
    Path("dense.onnx").unlink()

    found = command.json("inspect e")
    assert found["kind"] == "engine"
    assert report.items() <= found.items()
    assert (found["shapes"], found["flops"]) == ({"x": [4, 3]}, 2 * 4 * 3 * 2)
    assert [step["kernel"] == "reference" for step in found["steps"]] == [False, True]
    assert "reference*" in command.text("inspect e")

    assert_close(only_output(command.json("run e --input x.npy")), Y, 0)
    assert_close(ferrule.load("e").run({"x": X})["y"], Y, 0)
    np.save("many.npy", np.zeros((9, 3), np.float32))
    assert "was built for batch (2..8) x 3" in command.error("run e --input many.npy", 1)
    assert "batch (at most 9) x 3" in command.text("build e -o e --max-batch 9")
    assert only_output(command.json("run e --input many.npy")).shape == (9, 2)


def test_a_notice_goes_to_standard_error(command, monkeypatch):
    monkeypatch.setenv("FERRULE_ISA", instruction_sets()[-1])
    command.call("build dense.onnx -o e")
    monkeypatch.setenv("FERRULE_ISA", "baseline")
    done = command.call("run e --input x.npy --json")
    assert done.stderr.count("notice: e was built for") == (len(instruction_sets()) > 1)
    assert_close(only_output(json.loads(done.stdout)), Y, 0)


@pytest.mark.parametrize(
    "inputs",
    [
        "a=x.npy b=other.npy",
        "b.npy a=x.npy",
        "both.npz",
        "packed.npz",
        "a=both.npz b=both.npz",
        "first.pb b=unnamed.pb",
    ],
)
def test_reads_inputs_from_files(command, inputs):
    b = np.asfortranarray(X[::-1] * 3)
    np.save("b.npy", b)
    np.save("other.npy", b.astype(">f4"))
    np.savez("both.npz", b=b, a=X)
    np.savez_compressed("packed.npz", a=X, b=b)
    onnx.save_tensor(numpy_helper.from_array(X, "a"), "first.pb")
    onnx.save_tensor(numpy_helper.from_array(b), "unnamed.pb")
    flags = " ".join(f"--input {text}" for text in inputs.split())
    assert_close(only_output(command.json(f"run {flags} pair.onnx --threads 2")), X - b, 0)


def test_prints_outputs_for_people(command):
    assert command.text("run dense.onnx --input x.npy") == "y: float32[2x2]\n  0 9 6 27\n"
    np.save("many.npy", np.tile(X, (3, 1)))
    assert "min 0, mean 10.5, max 27 at 3" in command.text("run dense.onnx --input many.npy")


def test_says_when_it_cuts_complex_numbers_short(command):
    node = helper.make_node("Identity", ["z"], ["y"])
    onnx.save(make_model([node], {}, ["y"], {"z": np.arange(6, dtype=np.complex64)}), "z.onnx")
    assert command.text("run z.onnx").endswith(" 3 0 4 0 ...\n")


def test_generates_the_same_random_inputs_each_time(command):
    line = "run pair.onnx --random --shapes a:4x3"
    first = only_output(command.json(line))
    assert first.shape == (4, 3)
    assert len(np.unique(first)) == first.size
    assert_close(only_output(command.json(line)), first, 0)
    assert only_output(command.json("run pair.onnx --random --input a=x.npy")).shape == X.shape


@pytest.mark.parametrize(
    ("declared", "shape"),
    [
        ("N, 3, H, W", [1, 3, 224, 224]),
        ("?, ?, ?, 3", [1, 224, 224, 3]),
        ("batch, length", [1, 128]),
        ("batch, samples", [1, 16000]),
        ("1, ?, 8", [1, 128, 8]),
        ("2, ?, 8", [2, 1, 8]),
    ],
)
def test_guesses_free_sizes(command, declared, shape):
    onnx.save(parse(f"g (float[{declared}] x) => (y) {{ y = Neg(x) }}"), "free.onnx")
    assert command.json("inspect free.onnx")["shapes"] == {"x": shape}


def test_writes_outputs_inside_the_folder_whatever_their_names(command):
    names = ["y", "Y", "../../up", "/root:0"]
    nodes = [helper.make_node("Sum", ["x"] * (i + 1), [name]) for i, name in enumerate(names)]
    onnx.save(make_model(nodes, {"x": X}, names), "names.onnx")
    outputs = command.json("run names.onnx --input x.npy --output-dir out/run")["outputs"]
    assert [output["name"] for output in outputs] == names
    assert {Path(output["file"]) for output in outputs} == set(Path("out/run").iterdir())
    assert outputs[0]["file"] == "out/run/y.npy"
    for i, output in enumerate(outputs):
        assert_close(np.load(output["file"]), (i + 1) * X, 0)


def test_a_sequence_that_is_written_can_be_read(command):
    onnx.save(parse("g (float[2, 3] x) => (s) { s = SequenceConstruct(x, x) }"), "make.onnx")
    graph = "g (seq(float[2, 3]) s) => (y) { y = ConcatFromSequence<axis = 0>(s) }"
    onnx.save(parse(graph), "join.onnx")
    assert "s: sequence of 2" in command.text("run make.onnx --input x.npy --output-dir .")
    assert_close(only_output(command.json("run join.onnx --input s.pb")), np.tile(X, (2, 1)), 0)


def test_benches(command):
    found = command.json("bench dense.onnx --iterations 20 --threads 2 --shapes x:64x3")
    assert (found["runs"], found["threads"], found["shapes"]) == (20, 2, {"x": [64, 3]})
    latency = [found["latency_ms"][name] for name in ("min", "median", "p90", "p99", "max")]
    assert latency == sorted(latency)
    assert found["runs_per_second"] == pytest.approx(1000 / found["latency_ms"]["mean"])
    assert found["first_result_ms"] == pytest.approx(found["load_ms"] + found["first_run_ms"])
    assert 0 < found["workspace_bytes"] < found["peak_resident_bytes"]
    assert "steps" not in found
    assert "x:2x3" in command.text("bench dense.onnx --input x.npy --duration 0")


def test_benches_a_model_whose_sizes_depend_on_data(command):
    onnx.save(parse("g (float[2, 3] x) => (y) { t = NonZero(x) y = Neg(t) }"), "nonzero.onnx")
    steps = command.json("bench nonzero.onnx --input x.npy --iterations 3 --profile")["steps"]
    assert [step["operator"] for step in steps] == ["NonZero", "Neg"]


def test_a_profile_marks_reference_kernels_and_gives_shares_of_the_peak(command):
    line = "bench dense.onnx --iterations 3 --shapes x:64x3 --profile"
    found = command.json(line)
    gemm, reference = found["steps"]
    assert gemm["kernel"] != "reference"
    assert gemm["flops"] == 2 * 64 * 3 * 2
    reached = gemm["flops"] / (gemm["ms"] / 1000)
    assert gemm["share_of_peak"] == pytest.approx(reached / found["peak_flops_per_second"])
    assert (reference["operator"], reference["kernel"]) == ("CumSum", "reference")
    assert reference["share_of_peak"] is None

    text = command.text(line)
    assert "% peak" in text
    assert "* The step has no fast kernel" in text
    marked = [row for row in text.splitlines() if "reference*" in row]
    assert ["CumSum" in row for row in marked] == [True, True]  # The step, and the summary.


def test_a_trace_has_an_event_for_each_step(command):
    command.call("bench dense.onnx --iterations 1 --trace trace.json")
    first, second = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert (first["ph"], first["ts"]) == ("X", 0)
    assert (second["name"], second["cat"]) == ("CumSum", "reference")
    assert second["ts"] >= first["dur"]

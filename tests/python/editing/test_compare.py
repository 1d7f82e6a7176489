"""`ferrule dump` and `ferrule compare`."""

import itertools
import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper
from support import assert_close, make_model, parse, run_ort

from ferrule.graph import OnnxGraph

LAYERS = 4


@pytest.fixture
def models(ferrule_command):
    """good.onnx, and bad.onnx with one wrong weight in its third convolution."""
    numbers = np.random.default_rng(0)
    nodes, weights = [], {}
    for n in range(LAYERS):
        weights[f"w{n}"] = numbers.normal(0, 0.1, (16, 16, 3, 3)).astype(np.float32)
        nodes += [
            helper.make_node("Conv", [f"x{n}", f"w{n}"], [f"c{n}"], f"conv{n}", pads=[1] * 4),
            helper.make_node("Relu", [f"c{n}"], [f"x{n + 1}"], f"relu{n}"),
        ]
    inputs = {"x0": np.ones((1, 16, 10, 16), np.float32)}
    onnx.save(make_model(nodes, inputs, [f"x{LAYERS}"], weights), "good.onnx")
    weights["w2"][3, 5, 1, 1] += 0.2
    onnx.save(make_model(nodes, inputs, [f"x{LAYERS}"], weights), "bad.onnx")
    for name in ("good", "bad"):
        ferrule_command.call(f"build {name}.onnx -o {name}.engine")


def comparison(ferrule_command, line, status):
    return json.loads(ferrule_command.call(f"compare {line} --json", status).stdout)


def index_of(folder):
    return json.loads(Path(folder, "index.json").read_text())["tensors"]


def test_a_planted_weight_is_found(models, ferrule_command):
    text = ferrule_command.call("compare good.onnx bad.onnx", 3).stdout
    assert 'The first to diverge is "c2", from node "conv2" (Conv)' in text
    assert 'the weight "w2" of node "conv2" (Conv) differs by 0.2' in text
    report = comparison(ferrule_command, "good.onnx bad.onnx", 3)
    assert [row["differs"] for row in report["tensors"]] == [False] * 4 + [True] * 4
    assert comparison(ferrule_command, "good.onnx bad.onnx --tolerance 0.9", 0)["first"] is None
    assert len(comparison(ferrule_command, "good.onnx bad.onnx --outputs-only", 3)["tensors"]) == 1


@pytest.mark.parametrize("expected", ["good.onnx", "good.engine"])
def test_an_engine_is_compared_as_it_is_fused(expected, models, ferrule_command):
    report = comparison(ferrule_command, f"{expected} bad.engine", 3)
    assert [row["tensor"] for row in report["tensors"]] == ["x1", "x2", "x3", "x4"]
    assert [node["name"] for node in report["first"]["suspects"]] == ["conv2", "relu2"]
    assert '"w2"' in report["first"]["clues"][0]


@pytest.mark.parametrize("model", ["bad.onnx", "bad.engine"])
def test_an_engine_agrees_with_its_reference_run(model, models, ferrule_command):
    report = comparison(ferrule_command, model, 0)
    assert len(report["tensors"]) == LAYERS
    assert 0 < max(row["relative_error"] for row in report["tensors"]) < 1e-4
    assert comparison(ferrule_command, f"{model} --tolerance 0", 3)["first"]["tensor"] == "x1"


def test_halves_are_followed_through_an_engine_that_computes_in_fp32(shared, ferrule_command):
    report = comparison(ferrule_command, shared / "models/squeezenet_fp16.onnx", 0)
    assert len(report["tensors"]) == 39


def test_the_smallest_subgraph_shows_the_difference(models, ferrule_command):
    ferrule_command.call("compare good.onnx bad.onnx -o part.onnx", 3)
    onnx.checker.check_model("part.onnx", full_check=True)
    assert [node.name for node in onnx.load("part.onnx").graph.node] == ["conv2"]
    tensors = np.load("part.npz")
    good = OnnxGraph("good.onnx").extract(["x2"], ["c2"])
    assert_close(good.run([tensors["x2"]]), [tensors["c2"]], 1e-4)
    assert comparison(ferrule_command, "part.onnx part.npz", 3)["first"]["node"]["name"] == "conv2"
    assert "would replace" in ferrule_command.error("compare good.onnx bad.onnx -o bad.onnx", 2)


def test_a_model_and_a_dump(models, ferrule_command):
    x = np.random.default_rng(1).normal(size=(1, 16, 10, 16)).astype(np.float32)
    np.save("x.npy", x)
    ferrule_command.call("dump good.onnx --input x.npy -o dump")
    index = index_of("dump")
    assert len(index) == 2 * LAYERS + 1
    assert (index[1]["name"], index[1]["node"], index[1]["operator"]) == ("c0", "conv0", "Conv")
    assert_close(np.load("dump/" + index[-1]["file"]), run_ort("good.onnx", {"x0": x})[0], 1e-4)
    assert comparison(ferrule_command, "good.engine dump", 0)["first"] is None
    for line in ("bad.onnx dump", "dump bad.onnx"):
        assert comparison(ferrule_command, line, 3)["first"]["node"]["name"] == "conv2"

    Path("dump/index.json").write_text("{")
    assert "index.json" in ferrule_command.error("compare good.onnx dump", 1)
    assert "a dump" in ferrule_command.error("compare dump", 2)


def test_names_never_become_paths(ferrule_command):
    names = ["x", "../../out", "/etc/a", "A", "a", "index.json", "n" * 400, "é/\n", "."]
    nodes = [helper.make_node("Neg", [a], [b]) for a, b in itertools.pairwise(names)]
    onnx.save(make_model(nodes, {"x": np.ones(2, np.float32)}, ["."]), "model.onnx")
    ferrule_command.call("dump model.onnx --output-dir deep/er/dump")
    index = index_of("deep/er/dump")
    assert [entry["name"] for entry in index] == names
    files = {str(path) for path in Path().rglob("*.npy")}
    assert files == {f"deep/er/dump/{entry['file']}" for entry in index}
    assert len({file.lower() for file in files}) == len(names)
    assert len(comparison(ferrule_command, "model.onnx deep/er/dump", 0)["tensors"]) == len(nodes)


def test_a_run_that_fails_leaves_what_came_before(ferrule_command):
    body = "<int64 far = {9}> { a = Neg(x) y = Gather(a, far) }"
    onnx.save(parse(f"g (float[N] x) => (y) {body}"), "model.onnx")
    assert "Gather" in ferrule_command.error("dump model.onnx --shapes x:3 -o dump", 1)
    assert [entry["name"] for entry in index_of("dump")] == ["x", "a"]


@pytest.mark.parametrize(
    ("other", "words"),
    [
        ("y = Sqrt(a)", "nan"),
        ("y = Transpose(a)", "it is 3x2, not 2x3"),
        ("z = Abs(a)", "differs by"),
    ],
)
def test_kinds_of_difference(other, words, ferrule_command):
    for name, last in (("one", "y = Identity(a)"), ("other", other)):
        onnx.save(
            parse(f"g (float[2, 3] x) => ({last[0]}) {{ a = Neg(x) {last} }}"), f"{name}.onnx"
        )
    assert words in ferrule_command.call("compare one.onnx other.onnx", 3).stdout


def test_files_that_are_read_are_not_written_over(ferrule_command, tmp_path):
    model = parse("g (float[2] x) => (float[2] y) { y = Add(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(2, np.float32), "w"))
    onnx.save(model, "m.onnx", save_as_external_data=True, location="w.data", size_threshold=0)
    np.savez("case.npz", x=np.ones(2, np.float32))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for line in (
        "compare m.onnx --input x=case.npz -o case.onnx",
        "simplify m.onnx -o w.data",
        "extract m.onnx --outputs y -o ./w.data",
        "build m.onnx -o w.data",
        "inspect m.onnx --html w.data",
        "bench m.onnx --trace m.onnx",
    ):
        assert "would replace" in ferrule_command.error(line, 2)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_other_outputs_sizes_and_chance(ferrule_command):
    graphs = {
        "two": "(float[2] x) => (y, z) { y = Sign(x) z = Neg(x) }",
        "free": "(float[N] x) => (y) { y = Sign(x) }",
        "whole": "(float[N] x) => (y) { s = Sign(x) y = Cast <to = 7> (s) }",
        "random": "(float[N] x) => (y) { y = RandomNormalLike(x) }",
    }
    for name, graph in graphs.items():
        onnx.save(parse(f"g {graph}"), name)
    assert ferrule_command.json("compare two free")["unmatched_outputs"] == ["z"]
    assert "int64, not float32" in ferrule_command.call("compare free whole", 3).stdout
    assert ferrule_command.json("compare random random")["first"] is None

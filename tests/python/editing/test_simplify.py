"""What `ferrule simplify` does, and the near misses that it must leave."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from support import assert_close, make_model, parse, run_ort

import ferrule
from ferrule.graph import OnnxGraph

NORM = """m = ReduceMean<axes = [-1]>(x) d = Sub(x, m) s = Mul(d, d) v = ReduceMean<axes = [-1]>(s)
    e = Add(v, tiny) r = Sqrt(e) y = Div(d, r)"""
SLICES = "a = Slice(x, i1, i3, i1) y = Slice(a, i0, i1, {})"
TAIL = "s = Shape(x) n = Gather(s, i0) t = Concat<axis = 0>(n, {}) y = Reshape(x, t)"
SQUARE = "f = Flatten(x) s = Gemm<transB = 1>(f, f)"
STATE = """z = Transpose<perm = [1, 0, 2]>(x)
    s = Shape(z) n = Gather(s, i1) t = Concat<axis = 0>(i1, n, i2)"""
RNN = "y = RNN<hidden_size = 2>(z, rw, rr, , , h)"
CONSTANTS = {
    "tiny": np.float32(1e-5),
    "yes": np.array(True),
    "zero": np.float32(0),
    "w": np.arange(24, dtype=np.float32).reshape(6, 4),
    "b": np.arange(4, dtype=np.float32),
    "tall": np.ones((3, 1, 4), np.float32),
    "rows": np.array([-1, 6]),
    "rw": np.linspace(-1, 1, 12, dtype=np.float32).reshape(1, 2, 6),
    "rr": np.full((1, 2, 2), 0.5, np.float32),
    "taps": np.arange(24, dtype=np.float32).reshape(4, 3, 2),
    "three": np.arange(3, dtype=np.float32).reshape(3, 1),
    "six": np.arange(6, dtype=np.float32).reshape(6, 1),
    "copied": np.array([0, -1]),
    "big": np.array([1000, 4, 6]),
    **{f"i{n}": np.array([n]) for n in (0, 1, 2, 3, 24)},
}


def model_of(body, opset):
    model = parse(f"g (float[N, 4, 6] x) => (y) {{ {body} }}", opset)
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in CONSTANTS.items())
    return onnx.shape_inference.infer_shapes(model, data_prop=True)


@pytest.mark.parametrize(
    ("body", "opset", "left"),
    [
        (NORM, 17, "LayerNormalization"),
        (NORM, 16, "ReduceMean Sub Mul ReduceMean Add Sqrt Div"),
        ("s = Sigmoid(x) y = Mul(x, s)", 21, "Sigmoid Mul"),
        (TAIL.format("i24"), 14, "Reshape"),
        ("a = Relu(x) c = Relu(x) y = Add(a, c)", 13, "Relu Add"),
        ("a = Elu<alpha = 2.0>(x) c = Elu(x) y = Add(a, c)", 13, "Elu Elu Add"),
        ("a = Dropout(x) y = Neg(a)", 13, "Neg"),
        ("a = Dropout(x, zero, yes) y = Neg(a)", 13, "Dropout Neg"),
        (SLICES.format("i2"), 13, "Slice"),
        (SLICES.format("i1"), 13, "Slice Slice"),
        ("a = Concat<axis = 2>(x, x) y = Concat<axis = -1>(x, a)", 13, "Concat"),
        ("a = Concat<axis = 1>(x, x) y = Concat<axis = 2>(a, a)", 13, "Concat Concat"),
        ("a = Unsqueeze<axes = [1, 4]>(x) y = Unsqueeze<axes = [0, -2]>(a)", 11, "Reshape"),
        (f"{SQUARE} a = Unsqueeze(s, i1) y = Unsqueeze(a, i0)", 13, "Flatten Gemm Unsqueeze"),
        (f"{STATE} h = ConstantOfShape(t) {RNN}", 14, "Transpose RNN"),
        (f"{STATE} h = Expand(tiny, t) {RNN}", 14, "Transpose Shape Gather Concat Expand RNN"),
        ("c = ConvTranspose(x, taps) y = Mul(c, three)", 13, "ConvTranspose"),
        ("c = ConvTranspose<group = 2>(x, taps) y = Mul(c, six)", 13, "ConvTranspose Mul"),
        ("a = ReduceSum<keepdims = 0>(x, i1) y = Unsqueeze(a, i1)", 13, "ReduceSum"),
        ("a = ReduceSum<keepdims = 0>(x, i1) y = Unsqueeze(a, i2)", 13, "ReduceSum Unsqueeze"),
        ("a = Flatten(x) r = Reshape(a, rows) p = MatMul(r, w) y = Add(b, p)", 13, "Reshape Gemm"),
        ("r = Reshape(x, rows) p = MatMul(r, w) y = Add(tall, p)", 13, "Reshape MatMul Add"),
        ("p = MatMul(x, w) y = Add(p, b)", 13, "MatMul Add"),
        ("a = Flatten<axis = 2>(x) y = Reshape(a, copied)", 13, "Flatten"),
        ("t = Transpose(w) s = ReduceSum(x, i0) y = Add(s, t)", 13, "ReduceSum Add"),
        (
            "c = ConstantOfShape(big) s = ReduceSum(x, i0) y = Add(s, c)",
            13,
            "ConstantOfShape ReduceSum Add",
        ),
    ],
)
def test_what_is_left(body, opset, left):
    model = model_of(body, opset)
    result = onnx.load_from_string(OnnxGraph(model).simplify().to_bytes())
    assert " ".join(node.op_type for node in result.graph.node) == left
    onnx.checker.check_model(result, full_check=True)
    assert result.graph.input == model.graph.input
    for batch in (1, 3):
        feeds = {"x": np.random.default_rng(0).normal(size=(batch, 4, 6)).astype(np.float32)}
        assert_close(run_ort(result, feeds), run_ort(model, feeds))


@pytest.mark.parametrize(
    ("nodes", "dtype"),
    [
        # Tied weights.
        (
            [("Transpose", ["w"], "t"), ("MatMul", ["x", "t"], "a"), ("MatMul", ["a", "w"], "y")],
            "f",
        ),
        ([("Identity", ["w"], "t"), ("MatMul", ["x", "t"], "a"), ("MatMul", ["a", "w"], "y")], "f"),
        ([("DequantizeLinear", ["w", "scale"], "t"), ("MatMul", ["x", "t"], "y")], "b"),
        ([("CastLike", ["w", "x"], "t"), ("MatMul", ["x", "t"], "y")], "e"),
    ],
)
def test_no_weight_is_stored_twice_or_in_a_larger_type(nodes, dtype):
    weights = {"w": np.random.default_rng(0).integers(0, 9, (200, 200)).astype(dtype)}
    weights["scale"] = np.float32(0.5)
    nodes = [helper.make_node(op_type, inputs, [output]) for op_type, inputs, output in nodes]
    nodes.append(helper.make_node("Identity", ["y"], ["z"]))
    model = make_model(nodes, {"x": np.ones((1, 200), np.float32)}, ["z"], weights)
    graph = OnnxGraph(model).simplify()
    assert len(graph.to_bytes()) <= model.ByteSize()
    assert not graph.get_nodes("Identity")


def test_functions_are_inlined_under_distinct_names():
    model = parse(
        """g (float[3] x) => (float[3] y) { a = my.Twice(x) y = my.Twice(a) }
        <domain: "my", opset_import: ["" : 21]> Twice (p) => (q) { [sum] q = Add(p, p) }""",
        domains=["my"],
    )
    result = onnx.load_from_string(OnnxGraph(model).simplify().to_bytes())
    assert not result.functions
    assert_close(run_ort(result, {"x": np.ones(3, np.float32)}), [np.full(3, 4, np.float32)])


def test_unknown_operators_stay_and_the_lack_of_a_check_is_told(ferrule_command):
    body = "a = Identity(x) p = my.Thing(a) q = my.Thing(a) y = Add(p, q)"
    model = parse(f"g (float[3] x) => (float[3] y) {{ {body} }}", domains=["my"])
    onnx.save(model, "model.onnx")
    assert "could not be checked" in ferrule_command.call("simplify model.onnx -o a.onnx").stderr
    assert [node.op_type for node in onnx.load("a.onnx").graph.node] == ["Thing", "Thing", "Add"]
    with pytest.warns(ferrule.Notice, match="without a check"):
        OnnxGraph(model).simplify()


def test_random_operators_are_neither_merged_nor_taken_for_a_difference():
    body = "a = RandomNormalLike(x) b = RandomNormalLike(x) c = Add(a, b) y = Identity(c)"
    graph = OnnxGraph(parse(f"g (float[3] x) => (float[3] y) {{ {body} }}")).simplify()
    assert [node.op_type for node in graph.get_nodes()] == [*["RandomNormalLike"] * 2, "Add"]


def test_nothing_is_written_where_the_results_differ(ferrule_command):
    # Folding the factor into the weights changes the rounding, and the remainder magnifies that.
    numbers = np.random.default_rng(0)
    weights = {
        "w": numbers.normal(size=(4, 8, 1, 1)),
        "big": np.array(1e9 / 3),
        "one": np.array(99),
    }
    model = make_model(
        [
            helper.make_node("Conv", ["x", "w"], ["a"]),
            helper.make_node("Mul", ["a", "big"], ["b"]),
            helper.make_node("Mod", ["b", "one"], ["y"], fmod=1),
        ],
        {"x": np.ones((1, 8, 5, 5), np.float32)},
        ["y"],
        {name: array.astype(np.float32) for name, array in weights.items()},
    )
    onnx.save(model, "model.onnx")
    assert 'output "y" differs' in ferrule_command.error("simplify model.onnx -o new.onnx", 3)
    assert not Path("new.onnx").exists()
    ferrule_command.call("simplify model.onnx -o new.onnx --tolerance 3")

    graph = OnnxGraph(model)
    with pytest.raises(ferrule.Error, match=r'output "y" differs.*--tolerance'):
        graph.simplify()
    assert len(graph.get_nodes()) == 3


def test_defaults_are_fixed_only_when_asked(ferrule_command):
    body = "<float[2] w = {1, 2}> { n = Neg(w) y = Add(x, n) }"
    onnx.save(parse(f"g (float[2] x, float[2] w) => (float[2] y) {body}"), "model.onnx")
    assert "--fix-defaults" in ferrule_command.call("simplify model.onnx -o a.onnx").stderr
    ones = np.ones(2, np.float32)
    assert run_ort("a.onnx", {"x": ones, "w": ones})[0].tolist() == [0, 0]
    assert ferrule_command.json("simplify model.onnx -o a.onnx --fix-defaults")["nodes_after"] == 1


def test_shapes_are_fixed_only_when_asked(ferrule_command):
    onnx.save(model_of("s = Shape(x) n = Cast<to = 1>(s) y = ReduceSum(n)", 13), "model.onnx")
    assert (
        ferrule_command.json("simplify model.onnx -o a.onnx --shapes x:5x4x6")["nodes_after"] == 3
    )
    report = ferrule_command.json("simplify model.onnx -o a.onnx --fix-shapes x:5x4x6")
    assert report["nodes_after"] == 1
    assert report["checked_shapes"][0] == {"x": [5, 4, 6]}
    assert run_ort("a.onnx", {"x": np.ones((5, 4, 6), np.float32)})[0].item() == 15
    assert "5x5x6" in ferrule_command.error("simplify model.onnx -o a.onnx --fix-shapes x:5x5x6", 1)

"""Constants that may have been computed from the old size, and `keep` for those that were not."""

import re

import numpy as np
import onnx
import pytest
from support import assert_close, parse, run_ort

import ferrule
from ferrule.graph import OnnxGraph

TOKENS = (1, 16, 16)
PICTURE = (1, 3, 16, 12)
END = 2**63 - 1


def model_of(shape, body):
    """In a body, #[1, 2] is a constant list of integers, #3 an integer and #0.5 a float."""
    constants = []

    def declare(match):
        kind = "ints" if "[" in match[1] else "float" if "." in match[1] else "int"
        constants.append(f"c{len(constants)} = Constant<value_{kind} = {match[1]}>()")
        return f"c{len(constants) - 1}"

    body = re.sub(r"#(\[.*?\]|[-\d.]+)", declare, body)
    return parse(f"g (float{list(shape)} x) => (y) {{ {' '.join(constants)} {body} }}", 18)


def assert_follows(graph, shape, axis, body):
    larger = [3 * size if i == axis else size for i, size in enumerate(shape)]
    feeds = {"x": np.random.default_rng(0).random(larger, np.float32)}
    (expected,) = run_ort(model_of(larger, body), feeds)
    assert_close(run_ort(onnx.load_from_string(graph.to_bytes()), feeds)[0], expected)
    assert_close(graph.run(feeds)["y"], expected)


SUM = "s = ReduceSum(x, #[1]) "
KEYS = "k = Transpose<perm = [0, 2, 1]>(x) "
ATTENTION = KEYS + "q = MatMul(x, k) d = Div(q, #4.0) p = Softmax(d) a = MatMul(p, x) "
GELU = "d = Div(x, #1.4142135) e = Erf(d) f = Add(e, #1.0) g = Mul(x, f) y = Mul(g, #0.5)"
BRANCHES = """t = Cast<to = 9>(#1) y = If(t) <
    then_branch = a () => (float[1, ?, 16] u) { u = Slice(x, #[0], #[8], #[1]) },
    else_branch = b () => (float[1, ?, 16] v) { v = Relu(x) }>"""
LOOP = """t = Cast<to = 9>(#1) z = Gather<axis = 1>(x, #0) y = Loop(#16, t, z) <
    body = b (int64 i, bool c, float[1, 16] h) => (bool d, float[1, 16] n) {
        d = Identity(c) r = Gather<axis = 1>(x, i) n = Add(h, r) }>"""
ONE_POSITION = "p = Constant<value = float[1, 1, 2] {1, 2}>() y = Add(x, p)"


def resized(*sizes, into="y"):
    return f'{into} = Resize<mode = "linear">(x, "", "", #{list(sizes)}) '


@pytest.mark.parametrize(
    ("shape", "axis", "body"),
    [
        (TOKENS, 1, "y = Slice(x, #[0], #[8], #[1])"),
        (TOKENS, 1, f"y = Slice(x, #[8], #[{END}], #[1])"),
        (TOKENS, 1, "y = Slice(x, #[0], #[4], #[1])"),
        ((1, 4, 2), 1, "y = Slice(x, #[0], #[1], #[1])"),
        (TOKENS, 1, f"y = Slice(x, #[-8], #[{END}], #[1])"),
        (TOKENS, 1, "y = Slice(x, #[0], #[-4], #[1])"),
        (TOKENS, 1, f"y = Slice(x, #[0], #[{END}], #[1], #[4])"),
        (TOKENS, 1, "y = Gather<axis = 1>(x, #8)"),
        (TOKENS, 1, "y = GatherND(x, #[0, 8])"),
        (TOKENS, 1, "y, i = TopK<axis = 1>(x, #[8])"),
        (TOKENS, 1, "y = Trilu(x, #8)"),
        (TOKENS, 1, "y = Pad(x, #[0, 0, 0, 0, 4, 0])"),
        (TOKENS, 1, "m = ReduceMean(x, #[1]) y = Expand(m, #[1, 16, 16])"),
        (TOKENS, 1, "y = Reshape(x, #[1, 2, -1])"),
        (TOKENS, 1, BRANCHES),
        (TOKENS, 1, LOOP),
        ((1, 1, 2), 1, ONE_POSITION),
        (TOKENS, 1, SUM + "y = Div(s, #4.0)"),
        (TOKENS, 1, SUM + "y = Mul(#0.0625, s)"),
        (TOKENS, 1, SUM + "y = Div(s, #15.0)"),
        (TOKENS, 1, SUM + "r = Relu(s) y = Div(r, #14.0)"),
        (TOKENS, 1, ATTENTION + "s = ReduceSum(a, #[1]) y = Div(s, #4.0)"),
        (TOKENS, 1, KEYS + "g = MatMul(k, x) y = Div(g, #16.0)"),
        ((16, 3), 0, "y = Gemm<transA = 1, alpha = 0.0625>(x, x)"),
        ((16, 3), 0, "d = Div(x, #16.0) y = ReduceSum(d, #[0])"),
        (TOKENS, 1, "y = Div(x, #4.0)"),
        (TOKENS, 1, "m = ReduceMean(x, #[1]) y = Mul(m, #1.0666667)"),
        (TOKENS, 1, "s = ReduceLogSumExp(x, #[1]) y = Sub(s, #2.7725887)"),
        (PICTURE, 2, "s = ReduceSum(x, #[2, 3]) y = Div(s, #192.0)"),
        (PICTURE, 3, "y = Div(x, #192.0)"),
        (PICTURE, 2, "y = AveragePool<kernel_shape = [4, 4], strides = [4, 4]>(x)"),
        (PICTURE, 2, resized(1, 3, 8, 6)),
        (PICTURE, 2, resized(1, 3, 12, 9)),
        (PICTURE, 2, resized(1, 3, 32, 24, into="r") + "y = GlobalMaxPool(r)"),
    ],
)
def test_a_suspect_is_refused_until_it_is_kept(shape, axis, body):
    graph = OnnxGraph(model_of(shape, body))
    before = graph.to_bytes()
    with pytest.raises(ferrule.Error, match=r'makes "(\w)".*axis dynamic.*keep=\["\1"\]') as raised:
        graph.free_dimension("x", axis, "size")
    assert graph.to_bytes() == before
    graph.free_dimension("x", axis, "size", keep=re.findall(r'keep=\["(\w)"', str(raised.value)))
    assert_follows(graph, shape, axis, body)


DENSE = "f = Flatten(r) w = ConstantOfShape<value = float[1] {1}>(#[144, 2]) y = Gemm(f, w)"


@pytest.mark.parametrize(
    ("shape", "axis", "body"),
    [
        (TOKENS, 1, ATTENTION + "y = Gather<axis = 1>(a, #0)"),
        (TOKENS, 1, KEYS + "a = Mul(x, #0.5) b = Mul(k, #0.5) y = MatMul(a, b)"),
        ((1, 2, 8), 1, GELU),
        ((1, 4, 8), 1, GELU),
        ((1, 6, 8), 1, "a = Add(x, #3.0) c = Clip(a, #0.0, #6.0) y = Div(c, #6.0)"),
        ((1, 256, 2), 1, "y = Div(x, #255.0)"),
        ((8, 4, 2), 0, "y = Mul(x, #8.0)"),
        (TOKENS, 1, "y = Mul(x, #0.3)"),
        (TOKENS, 1, SUM + "z = Size(x) n = Cast<to = 1>(z) m = Div(s, n) y = Mul(m, #0.3)"),
        (TOKENS, 1, f"y = Slice(x, #[1], #[{END}], #[1], #[2])"),
        (TOKENS, 1, "y = Pad(x, #[0, 2, 0, 0, 2, 0])"),
        (TOKENS, 1, "y = Reshape(x, #[1, 2, -1, 16])"),
        ((1, 1, 2), 0, ONE_POSITION),
        (PICTURE, 2, resized(1, 3, 8, 8)),
        (PICTURE, 2, resized(1, 3, 14, 11)),
        (PICTURE, 2, resized(1, 3, 8, 6, into="r") + DENSE),
    ],
)
def test_a_constant_that_the_graph_explains_is_accepted(shape, axis, body):
    graph = OnnxGraph(model_of(shape, body))
    graph.free_dimension("x", axis, "size")
    assert_follows(graph, shape, axis, body)


def test_a_reshape_into_halves_or_windows_is_not_guessed_at():
    graph = OnnxGraph(model_of(TOKENS, "y = Reshape(x, #[1, 2, 8, 16])"))
    for keep in ([], ["y"]):
        with pytest.raises(ferrule.Error, match=r"Reshape.*edit that node"):
            graph.free_dimension("x", 1, keep=keep)


def test_every_suspect_is_listed_and_keep_clears_only_those_that_it_names():
    body = "h = Slice(x, #[0], #[8], #[1]) y = Div(h, #16.0)"
    graph = OnnxGraph(model_of(TOKENS, body))
    graph["h"].name = "half"
    with pytest.raises(ferrule.Error, match=r'keep=\["half", "y"\]'):
        graph.free_dimension("x", 1)
    with pytest.raises(ferrule.Error, match=r'Div.*keep=\["y"\]'):
        graph.free_dimension("x", 1, keep=["half"])
    graph.free_dimension("x", 1, keep=["half", *graph.get_nodes("Div")])
    assert_follows(graph, TOKENS, 1, body)


def test_a_node_in_a_function_is_kept_by_the_name_in_the_error():
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 18, "local": 1]>
        g (float[1, 16] x) => (float[1, 16] y) { y = local.Scale(x) }
        <domain: "local", opset_import: ["": 18]>
        Scale (a) => (b) { n = Constant<value_float = 16.0>() d = Div(a, n) b = Relu(d) }""")
    graph = OnnxGraph(model)
    with pytest.raises(ferrule.Error, match=r'keep=\["Scale/Div"\]'):
        graph.free_dimension("x", 1)
    graph.free_dimension("x", 1, keep=["Scale/Div"])
    assert_close(graph.run([np.ones((1, 3), np.float32)])[0], np.full((1, 3), 1 / 16, np.float32))


def test_keep_takes_only_a_list_of_operators():
    graph = OnnxGraph(model_of(TOKENS, "y = Relu(x)"))
    for name in ("missing", "x", ""):
        with pytest.raises(ferrule.Error, match=f'keep has "{name}"'):
            graph.free_dimension("x", 1, keep=[name])
    with pytest.raises(TypeError, match="list of nodes"):
        graph.free_dimension("x", 1, keep="y")

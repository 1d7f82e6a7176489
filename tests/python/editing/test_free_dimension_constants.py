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
    """In a body, #[1, 2] and #[0.5, 1.0] are constant lists, #3 is an integer and #0.5 a float."""
    constants = []

    def declare(match):
        kind = ("float" if "." in match[1] else "int") + ("s" if "[" in match[1] else "")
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

ZEROS = "z = ConstantOfShape(#[1, 16, 3]) "
THREE_FEATURES = (1, 16, 3)
SCATTERED = "m = ReduceMax(x, #[1]) i = Cast<to = 7>(m) y = ScatterElements<axis = 1>(z, i, m)"

ARGMAX = "a = ArgMax<axis = 1>(x) "
# Four numbers for each picture, from layers whose shapes no longer have the picture's size.
BOXES = """w = ConstantOfShape<value = float[1] {0.1}>(#[4, 3, 3, 3])
    a = Conv<strides = [3, 3]>(x, w) v = ConstantOfShape<value = float[1] {0.1}>(#[4, 4, 1, 1])
    c = Conv(a, v) p = GlobalMaxPool(c) b = Flatten(p) """


def recurrent(op, gates, length):
    return f"""w = ConstantOfShape<value = float[1] {{0.1}}>(#[1, {2 * gates}, 3])
        r = ConstantOfShape<value = float[1] {{0.1}}>(#[1, {2 * gates}, 2])
        n = Cast<to = 6>(#[{length}]) y = {op}<hidden_size = 2>(x, w, r, "", n)"""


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
        (TOKENS, 1, "y = Div(x, #48.0)"),
        ((1, 5, 2), 1, "y = Mul(x, #0.06666667)"),
        (TOKENS, 1, "c = CumSum(x, #-2) y = Div(c, #14.0)"),
        (THREE_FEATURES, 1, ZEROS + "y = Concat<axis = 1>(x, z)"),
        (THREE_FEATURES, 1, ZEROS + "m = ReduceMax(x, #[1]) y = Concat<axis = -2>(z, m)"),
        (THREE_FEATURES, 1, ZEROS + "m = ReduceMean(x, #[1]) y = Add(m, z)"),
        (THREE_FEATURES, 1, ZEROS + SCATTERED),
        (THREE_FEATURES, 1, "y = ConstantOfShape(#[1, 16])"),
        (THREE_FEATURES, 1, ARGMAX + "r = Range(#0, #16, #1) u = Unsqueeze(r, #[1]) y = Max(u, a)"),
        (TOKENS, 1, "m = ReduceMean(x, #[1]) y = Mul(m, #1.0666667)"),
        (TOKENS, 1, "s = ReduceLogSumExp(x, #[1]) y = Sub(s, #2.7725887)"),
        (PICTURE, 2, "s = ReduceSum(x, #[2, 3]) y = Div(s, #192.0)"),
        (PICTURE, 3, "y = Div(x, #192.0)"),
        (PICTURE, 2, "y = AveragePool<kernel_shape = [4, 4], strides = [4, 4]>(x)"),
        ((1, 3, 2, 2), 2, "y = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(x)"),
        ((16, 1, 3), 0, recurrent("LSTM", 4, 16)),
        ((16, 1, 3), 0, recurrent("GRU", 3, 16)),
        ((1, 1, 3), 0, recurrent("RNN", 1, 1)),
        ((16, 1, 3), 0, "y = ReverseSequence(x, #[16])"),
        ((1, 16, 1), 1, "y = DFT(x, #16)"),
        (TOKENS, 1, ARGMAX + "y = OneHot(a, #16, #[0.0, 1.0])"),
        (TOKENS, 1, ARGMAX + "f = Cast<to = 1>(a) y = Mul(f, #0.13333333)"),
        (TOKENS, 1, ARGMAX + "y = Min(a, #15)"),
        (PICTURE, 2, BOXES + "y = Mul(b, #[12.0, 16.0, 12.0, 16.0])"),
        (PICTURE, 3, BOXES + "s = Unsqueeze(#[12.0, 16.0, 12.0, 16.0], #[0]) y = Div(b, s)"),
        (PICTURE, 2, BOXES + "y = Clip(b, #0.0, #15.0)"),
        (PICTURE, 2, "y = Div(x, #7.5)"),
        (PICTURE, 2, "y = Mul(x, #0.125)"),
        (PICTURE, 2, 'p = GlobalAveragePool(x) y = Resize(p, "", #[1.0, 1.0, 16.0, 12.0])'),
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
        (TOKENS, 1, "y = Mul(x, #-10000.0)"),
        (TOKENS, 1, "c = CumSum(x, #2) y = Div(c, #14.0)"),
        (TOKENS, 1, "z = ConstantOfShape(#[1, 1, 16]) y = Concat<axis = 1>(z, x)"),
        (TOKENS, 1, "m = ReduceMean(x, #[1]) z = ConstantOfShape(#[16]) y = Add(m, z)"),
        (THREE_FEATURES, 1, "s = Shape(x) z = ConstantOfShape(s) y = Concat<axis = 1>(x, z)"),
        (TOKENS, 1, SUM + "z = Size(x) n = Cast<to = 1>(z) m = Div(s, n) y = Mul(m, #0.3)"),
        (TOKENS, 1, f"y = Slice(x, #[1], #[{END}], #[1], #[2])"),
        (TOKENS, 1, "y = Pad(x, #[0, 2, 0, 0, 2, 0])"),
        (TOKENS, 1, "y = Reshape(x, #[1, 2, -1, 16])"),
        ((1, 1, 2), 0, ONE_POSITION),
        ((2, 3, 16, 12), 0, BOXES + "y = Mul(b, #[2.0, 2.0, 0.5, 0.5])"),
        ((2, 5), 0, ARGMAX + "y = OneHot(a, #2, #[0.0, 1.0])"),
        ((1, 3, 2, 2), 2, 'y = Resize(x, "", #[1.0, 1.0, 2.0, 2.0])'),
        ((1, 3, 7, 7), 2, "y = Clip(x, #0.0, #6.0)"),
        ((1, 256, 2), 1, "a = Sub(x, #127.5) y = Div(a, #127.5)"),
        (PICTURE, 2, BOXES + "s = Shape(x) f = Cast<to = 1>(s) y = Mul(b, f)"),
        (PICTURE, 2, resized(1, 3, 8, 8)),
        (PICTURE, 2, resized(1, 3, 14, 11)),
        (PICTURE, 2, resized(1, 3, 8, 6, into="r") + DENSE),
    ],
)
def test_a_constant_that_the_graph_explains_is_accepted(shape, axis, body):
    graph = OnnxGraph(model_of(shape, body))
    graph.free_dimension("x", axis, "size")
    assert_follows(graph, shape, axis, body)


def test_a_limit_in_an_attribute_is_suspect():
    graph = OnnxGraph(parse("g (float[1, 16] x) => (y) { y = Clip<max = 15.0>(x) }", 10))
    with pytest.raises(ferrule.Error, match=r'Clip.*keep=\["y"\]'):
        graph.free_dimension("x", 1)


def channel_shuffle(n, h, w):
    return f"""a = Reshape(x, #[{n}, 2, 4, {h}, {w}]) t = Transpose<perm = [0, 2, 1, 3, 4]>(a)
        y = Reshape(t, #[{n}, 8, {h}, {w}])"""


def pixel_shuffle(n, h, w):
    return f"""a = Reshape(x, #[{n}, 2, 2, 2, {h}, {w}]) t = Transpose<perm = [0, 1, 4, 2, 5, 3]>(a)
        y = Reshape(t, #[{n}, 2, {2 * h}, {2 * w}])"""


def group_norm(n, h, w):
    return f"""a = Reshape(x, #[0, 2, -1]) b = InstanceNormalization(a, #[1.0, 0.7], #[0.0, 0.3])
        y = Reshape(b, #[{n}, 8, {h}, {w}])"""


def rows_from_tokens(n, h, w):
    return f"a = Reshape(x, #[{n}, 8, {h * w}]) y = Reshape(a, #[{n * 8 * h}, {w}])"


def shuffle_after_stride(n, h, w):
    pool = "p = MaxPool<kernel_shape = [1, 1], strides = [2, 2]>(x) "
    return pool + channel_shuffle(n, (h + 1) // 2, (w + 1) // 2).replace("(x,", "(p,")


@pytest.mark.parametrize(
    "body", [channel_shuffle, pixel_shuffle, group_norm, rows_from_tokens, shuffle_after_stride]
)
@pytest.mark.parametrize("axes", [(2, 3), (3, 2), (0, 3, 2), (3, 2, 0)])
@pytest.mark.parametrize("width", [12, 20])
def test_several_sizes_pass_through_one_reshape(body, axes, width):
    graph = OnnxGraph(model_of((1, 8, 12, width), body(1, 12, width)))
    for axis in axes:
        graph.free_dimension("x", axis, f"size{axis}")
    for n, h, w in [(1, 12, width), (3 if 0 in axes else 1, 7, 9)]:
        feeds = {"x": np.random.default_rng(0).random((n, 8, h, w), np.float32)}
        (expected,) = run_ort(model_of((n, 8, h, w), body(n, h, w)), feeds)
        assert_close(run_ort(onnx.load_from_string(graph.to_bytes()), feeds)[0], expected)
        assert_close(graph.run(feeds)["y"], expected)


UPSAMPLED = """w = ConstantOfShape<value = float[1] {1}>(#[3, 3, 3, 3])
    y = ConvTranspose<strides = [2, 2], output_shape = [32, 24]>(x, w)"""


@pytest.mark.parametrize(
    ("axis", "body"),
    [
        (3, "y = Reshape(x, #[1, -1, 8, 24])"),
        (2, "y = Reshape(x, #[1, 96, -1])"),
        (0, resized(1, 3, 8, 8)),
        (2, UPSAMPLED),
    ],
)
def test_keep_is_not_offered_for_a_node_that_is_plainly_wrong(axis, body):
    graph = OnnxGraph(model_of(PICTURE, body))
    with pytest.raises(ferrule.Error, match=r'makes "y".*edit that node first$'):
        graph.free_dimension("x", axis)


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


def test_keep_is_not_offered_for_a_batch_that_would_land_in_a_later_axis():
    graph = OnnxGraph(model_of(PICTURE, "f = Reshape(x, #[-1]) y = Reshape(f, #[3, -1, 12])"))
    with pytest.raises(ferrule.Error, match=r'makes "y".*edit that node first$'):
        graph.free_dimension("x", 0)

"""Numbers that an exporter worked out from the old size, and ordinary ones that look like them."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support import assert_close, parse, run_ort

import ferrule
from ferrule.graph import OnnxGraph

TOKENS = (1, 10, 8)
PICTURE = (1, 3, 16, 16)
END = 2**63 - 1
CONSTANTS = {
    "w": np.linspace(-1, 1, 32, dtype=np.float32).reshape(8, 4),
    "prompt": np.ones((1, 30, 8), np.float32),
}
POOLED = "p = GlobalAveragePool(r) y = Flatten(p)"


def ints(name, *values):
    return f"{name} = Constant<value_ints = {list(values)}>() "


def through_rows(*target):
    rows = ints("rows", -1, 8) + "a = Reshape(x, rows) b = MatMul(a, w) "
    return rows + ints("back", *target) + "y = Reshape(b, back)"


def sliced(start, end, axis=1, source="x"):
    return ints("s", start) + ints("e", end) + ints("a", axis) + f"y = Slice({source}, s, e, a)"


def picked(index, axis=1):
    return f"i = Constant<value_int = {index}>() y = Gather<axis = {axis}>(x, i)"


def from_sequence(index):
    parts = "s = SplitToSequence<axis = 1>(x) "
    return parts + f"i = Constant<value_int = {index}>() y = SequenceAt(s, i)"


def pooled(op, window):
    return f"y = {op}<kernel_shape = [{window}, {window}], strides = [{window}, {window}]>(x)"


def summed(divisor):
    total = ints("a", 1) + "s = ReduceSum(x, a) "
    return total + f"n = Constant<value_float = {divisor}.0>() y = Div(s, n)"


def resized(*sizes):
    return ints("s", *sizes) + 'r = Resize<mode = "linear">(x, "", "", s) '


def model_of(shape, body):
    model = parse(f"g (float[{', '.join(map(str, shape))}] x) => (y) {{ {body} }}", 18)
    model.graph.initializer.extend(
        numpy_helper.from_array(value, name)
        for name, value in CONSTANTS.items()
        if any(name in node.input for node in model.graph.node)
    )
    return model


@pytest.mark.parametrize(
    ("shape", "axis", "body", "node"),
    [
        (TOKENS, 1, ints("t", 20, -1) + "y = Reshape(x, t)", "Reshape"),
        ((1, 1, 8), 1, through_rows(1, 1, -1), "Reshape"),
        (TOKENS, 1, summed(10), "Div"),
        (TOKENS, 1, summed(8), "Div"),
        (TOKENS, 1, sliced(0, 3), "Slice"),
        (TOKENS, 1, sliced(-3, END), "Slice"),
        (TOKENS, 1, sliced(0, 9), "Slice"),
        (TOKENS, 1, sliced(7, END), "Slice"),
        (TOKENS, 0, sliced(0, 1, 0), "Slice"),
        (TOKENS, 1, "c = Concat<axis = 1>(x, prompt) " + sliced(10, END, 1, "c"), "Slice"),
        (PICTURE, 2, sliced(2, 14, -2), "Slice"),
        (TOKENS, 1, picked(9), "Gather"),
        (PICTURE, 0, picked(0, 0), "Gather"),
        (TOKENS, 1, from_sequence(9), "SequenceAt"),
        ((1, 3, 8), 1, "a, b, c = Split<axis = 1, num_outputs = 3>(x) y = Sum(a, b, c)", "Split"),
        (PICTURE, 2, pooled("AveragePool", 8), "AveragePool"),
        (PICTURE, 3, pooled("MaxPool", 16), "MaxPool"),
        (PICTURE, 2, resized(*PICTURE) + "y = Relu(r)", "Resize"),
        (PICTURE, 2, resized(*PICTURE) + ints("t", 1, 3, -1) + "y = Reshape(r, t)", "Resize"),
        (PICTURE, 0, resized(*PICTURE) + POOLED, "Resize"),
    ],
)
def test_a_number_that_fits_only_the_old_size_is_refused(shape, axis, body, node):
    graph = OnnxGraph(model_of(shape, body))
    with pytest.raises(ferrule.Error, match=f'axis {axis} of "x" is left at .*{node}'):
        graph.free_dimension("x", axis, "size")


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("inferred", [0, 1, 2, None])
@pytest.mark.parametrize("sizes", [(1, 10), (3, 10), (10, 1), (4, 4)])
def test_batch_and_length_are_split_as_they_were_merged(sizes, inferred, axis):
    target = [-1 if i == inferred else size for i, size in enumerate((*sizes, 4))]
    graph = OnnxGraph(model_of((*sizes, 8), through_rows(*target)))
    graph.free_dimension("x", axis, "size")
    shape = [7 if i == axis else size for i, size in enumerate((*sizes, 8))]
    x = np.random.default_rng(0).random(shape, np.float32)
    assert_close(graph.run([x])[0], x @ CONSTANTS["w"])


def test_a_length_is_split_from_a_batch_that_is_free_already():
    graph = OnnxGraph(model_of(("N", 10, 8), through_rows(-1, 10, 4)))
    graph.free_dimension("x", 1, "size")
    x = np.random.default_rng(0).random((3, 7, 8), np.float32)
    assert_close(graph.run([x])[0], x @ CONSTANTS["w"])


COMPUTED_END = (
    ints("one", 1)
    + ints("zero", 0)
    + "n = Shape<start = 1, end = 2>(x) e = Sub(n, one) y = Slice(x, zero, e, one)"
)


@pytest.mark.parametrize(
    ("shape", "axis", "body"),
    [
        (TOKENS, 1, through_rows(1, -1, 4)),
        (TOKENS, 0, through_rows(-1, 10, 4)),
        (TOKENS, 0, through_rows(-1, 1, 4)),
        ((3, 10, 8), 1, through_rows(3, -1, 4)),
        ((3, 10, 8), 0, through_rows(-1, 10, 4)),
        ((1, 1, 8), 0, through_rows(-1, 1, 4)),
        (TOKENS, 0, summed(10)),
        (TOKENS, 1, sliced(0, 1)),
        (TOKENS, 1, sliced(1, END)),
        (TOKENS, 1, sliced(0, -1)),
        (TOKENS, 1, sliced(-1, END)),
        (TOKENS, 1, sliced(0, 16)),
        (TOKENS, 0, sliced(0, 9)),
        (TOKENS, 1, COMPUTED_END),
        (TOKENS, 1, "c = Concat<axis = 1>(prompt, x) " + sliced(30, END, 1, "c")),
        (TOKENS, 1, picked(0)),
        (TOKENS, 1, picked(-1)),
        (TOKENS, 1, picked(7, 2)),
        (TOKENS, 1, from_sequence(0)),
        (TOKENS, 1, "a, b = Split<axis = 1, num_outputs = 2>(x) y = Mul(a, b)"),
        (PICTURE, 2, pooled("AveragePool", 2)),
        ((1, 3, 4, 4), 2, pooled("MaxPool", 2)),
        (PICTURE, 0, pooled("AveragePool", 8)),
        (PICTURE, 2, resized(*PICTURE) + POOLED),
        (PICTURE, 2, resized(1, 3, 14, 14) + "y = Relu(r)"),
    ],
)
def test_an_ordinary_number_does_what_it_would_in_a_model_of_the_new_size(shape, axis, body):
    graph = OnnxGraph(model_of(shape, body))
    graph.free_dimension("x", axis, "size")
    larger = [3 * size if i == axis else size for i, size in enumerate(shape)]
    feeds = {"x": np.random.default_rng(0).random(larger, np.float32)}
    (expected,) = run_ort(model_of(larger, body), feeds)
    assert_close(run_ort(onnx.load_from_string(graph.to_bytes()), feeds)[0], expected)
    assert_close(graph.run(feeds)["y"], expected)

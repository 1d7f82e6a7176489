"""A freed size works at other values, or is refused."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support import assert_close, parse, run_ort

import ferrule
from ferrule.graph import OnnxGraph

PICTURE = "float[1, 2, 4, 4] x"
TOKENS = "float[1, 4, 2] x"
# As SegFormer turns a picture into tokens and back.
THROUGH_TOKENS = "t = Reshape(x, flat) s = Softmax(t) y = Reshape(s, square)"
CONSTANTS = {
    "positions": np.arange(8, dtype=np.float32).reshape(1, 4, 2),
    "flat": np.array([1, 2, -1]),
    "square": np.array([1, 2, 4, 4]),
    "doubled": np.array([1, 2, 8, 8]),
    "scales": np.float32([1, 1, 2, 2]),
    **{f"i{n}": np.array([n]) for n in (0, 1, 2, 4)},
}


def model_of(inputs, body):
    model = parse(f"g ({inputs}) => (y) {{ {body} }}")
    used = {name for node in model.graph.node for name in node.input} & CONSTANTS.keys()
    model.graph.initializer.extend(numpy_helper.from_array(CONSTANTS[k], k) for k in sorted(used))
    return model


def result(graph, **shapes):
    numbers = np.random.default_rng(0)
    feeds = {name: numbers.random(shape, np.float32) for name, shape in shapes.items()}
    (y,) = run_ort(onnx.load_from_string(graph.to_bytes()), feeds)
    assert_close(graph.run(feeds)["y"], y)
    return y


@pytest.mark.parametrize(
    ("inputs", "body", "axis", "node"),
    [
        (TOKENS, "y = Add(x, positions)", 1, "Add"),
        (TOKENS, "y = Concat<axis = 1>(positions, x)", 0, "Concat"),
        (TOKENS, "y = Slice(x, i0, i4, i1)", 1, "Slice"),
        (PICTURE, 'r = Resize(x, "", "", doubled) y = Relu(r)', 2, "Resize"),
        (
            PICTURE,
            'r = Resize(x, "", "", doubled) y = ArgMax<axis = 1, keepdims = 0>(r)',
            3,
            "Resize",
        ),
        (PICTURE, 'y = Resize(x, "", "", doubled)', 0, "Resize"),
        ("float[N, 4, 2] x, float[N, 4, 2] z", "a = Add(x, z) y = Mul(a, positions)", 1, "Mul"),
    ],
)
def test_a_node_that_keeps_the_old_size_is_named(inputs, body, axis, node):
    graph = OnnxGraph(model_of(inputs, body))
    before = graph.to_bytes()
    with pytest.raises(ferrule.Error, match=f'axis {axis} of "x" is left at .*{node}'):
        graph.free_dimension("x", axis, "size")
    assert graph.to_bytes() == before


@pytest.mark.parametrize(
    ("body", "shape"),
    [
        (THROUGH_TOKENS, (1, 2, 6, 4)),
        ('y = Resize(x, "", scales)', (1, 2, 12, 8)),
        ("y = GlobalAveragePool(x)", (1, 2, 1, 1)),
        ("y = Gather<axis = 2>(x, i0)", (1, 2, 1, 4)),
        ('r = Resize(x, "", "", square) p = GlobalMaxPool(r) y = Flatten(p)', (1, 2)),
    ],
)
def test_a_height_that_the_model_follows_is_freed(body, shape):
    graph = OnnxGraph(model_of(PICTURE, body))
    graph.free_dimension("x", 2, "height")
    assert result(graph, x=(1, 2, 6, 4)).shape == shape


def test_a_width_passes_through_tokens():
    graph = OnnxGraph(model_of(PICTURE, THROUGH_TOKENS))
    graph.free_dimension("x", 3, "width")
    assert result(graph, x=(1, 2, 4, 8)).shape == (1, 2, 4, 8)


def test_a_height_and_a_width_pass_through_tokens():
    graph = OnnxGraph(model_of(PICTURE, THROUGH_TOKENS))
    graph.free_dimension("x", 2, "height")
    graph.free_dimension("x", 3, "width")
    assert result(graph, x=(1, 2, 6, 10)).shape == (1, 2, 6, 10)


def test_an_error_tells_what_another_free_size_was_tried_at():
    graph = OnnxGraph(model_of("float[N, 4, 2] x", "y = Add(x, positions)"))
    with pytest.raises(ferrule.Error, match=r'1x8x2.*tried with the free axis 0 of "x" at 1'):
        graph.free_dimension("x", 1, "length")


def test_a_size_may_be_the_largest_that_a_model_takes():
    body = "n = Shape<start = 1, end = 2>(x) p = Slice(positions, i0, n, i1) y = Add(x, p)"
    graph = OnnxGraph(model_of(TOKENS, body))
    graph.free_dimension("x", 1, "length")
    assert result(graph, x=(1, 3, 2)).shape == (1, 3, 2)


def test_inputs_that_must_be_equally_long_are_freed_together():
    inputs = f"{TOKENS}, float[1, 4, 1] mask, float[1, 4, 2] memory"
    graph = OnnxGraph(model_of(inputs, "a = Mul(x, mask) y = Concat<axis = 1>(a, memory)"))
    graph.free_dimension("x", 1, "length")
    assert graph.describe("mask").shape == (1, "length", 1)
    assert graph.describe("memory").shape == (1, 4, 2)
    graph.free_dimension("mask", 1, "length")
    assert result(graph, x=(1, 7, 2), mask=(1, 7, 1), memory=(1, 4, 2)).shape == (1, 11, 2)


def test_a_batch_of_one_is_freed_in_the_inputs_that_are_broadcast_along_it():
    inputs = f"{TOKENS}, float[1, 4, 1] mask, float[1] gain, float[1, 3] other"
    body = """a = Mul(x, mask) b = Mul(a, gain) s = ReduceMax<keepdims = 0>(other) y = Add(b, s)"""
    graph = OnnxGraph(model_of(inputs, body))
    graph.free_dimension("x", 0, "N")
    shapes = [graph.describe(name).shape for name in ("mask", "gain", "other")]
    assert shapes == [("N", 4, 1), (1,), (1, 3)]
    for rows in (1, 3):
        y = result(graph, x=(3, 4, 2), mask=(rows, 4, 1), gain=(1,), other=(1, 3))
        assert y.shape == (3, 4, 2)


def indexed_mask(indices):
    """As mask[arange(B)[:, None], arange(T)] is exported, with indices that are computed."""
    model = parse("""g (float[1, 100] x, float[1, 100] mask) => (y) {
        rows = Flatten<axis = 2>(mask) i = Add(columns, first) g = Gather(rows, i)
        s = Shape(i) m = Reshape(g, s) y = Mul(x, m)
    }""")
    constants = {"columns": indices.reshape(1, 100), "first": np.zeros((1, 1), np.int64)}
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in constants.items())
    return OnnxGraph(model)


@pytest.mark.parametrize("first", ["x", "mask"])
def test_each_row_reads_its_own_mask_through_a_table_of_indices(first):
    graph = indexed_mask(np.arange(100))
    graph.free_dimension(first, 0, "N")
    x, mask = np.random.default_rng(0).random((2, 3, 100), np.float32)
    assert_close(graph.run([x, mask])[0], x * mask)
    assert_close(graph.run([x, mask[:1]])[0], x * mask[:1])


def test_a_mask_that_would_be_read_from_its_first_row_alone_stays_fixed():
    graph = indexed_mask(np.arange(100)[::-1])
    graph.free_dimension("x", 0, "N")
    assert graph.describe("mask").shape == (1, 100)
    with pytest.raises(ferrule.Error, match="Gather"):
        graph.free_dimension("mask", 0, "N")

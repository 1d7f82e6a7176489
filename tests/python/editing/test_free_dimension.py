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


def test_a_second_free_size_is_checked_too():
    graph = OnnxGraph(model_of(PICTURE, THROUGH_TOKENS))
    graph.free_dimension("x", 2, "height")
    with pytest.raises(ferrule.Error, match="Reshape"):
        graph.free_dimension("x", 3, "width")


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

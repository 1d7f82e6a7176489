"""What becomes of attributes where a pattern is replaced by a formula."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support import assert_close, parse, run_ort

import ferrule
from ferrule.graph import OnnxGraph

NUMBERS = np.random.default_rng(0)
FEEDS = {"x": NUMBERS.normal(size=(1, 2, 6, 6)).astype(np.float32)}
WEIGHTS = {name: NUMBERS.normal(size=(2, 2, 3, 3)).astype(np.float32) for name in "wv"}
PADDED = "Conv<pads = [1, 1, 1, 1]>"
TWO = f"a = {PADDED}(x, w) y = Conv<strides = [2, 2]>(a, v)"


def model_of(body):
    model = parse(f"g (float[1, 2, 6, 6] x) => (y) {{ {body} }}")
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in WEIGHTS.items())
    return model


@pytest.mark.parametrize(
    ("body", "pattern", "replacement", "result"),
    [
        (f"a = {PADDED}(x, w) y = Relu(a)", "Relu(Conv(x,w))", "Relu(Conv(x,w))", None),
        (TWO, "Conv(Conv(x, w), v)", "Conv(Conv(x, w), v)", None),
        (TWO, "Conv(a=Conv(x, w), v)", "Conv(a, v)", None),
        ("y, z = Split<axis = 2, num_outputs = 2>(x)", "Split(x)", "Split(x)", None),
        (
            f"a = {PADDED}(x, w) y = Neg(a)",
            "Neg(Conv(x, w))",
            "Conv(Abs(x), w)",
            f"a = Abs(x) y = {PADDED}(a, w)",
        ),
        (
            TWO,
            "second=Conv(first=Conv(x, w), v)",
            "first=Conv(second=Conv(x, w), v)",
            f"a = Conv<strides = [2, 2]>(x, w) y = {PADDED}(a, v)",
        ),
        ("y = Softmax<axis = 1>(x)", "s=Softmax(x)", "s=Hardmax(x)", "y = Hardmax<axis = 1>(x)"),
    ],
)
def test_attributes_are_carried_over(body, pattern, replacement, result):
    graph = OnnxGraph(model_of(body))
    assert graph.replace_pattern(pattern, replacement) == 1
    edited = onnx.load_from_string(graph.to_bytes())
    assert_close(run_ort(edited, FEEDS), run_ort(model_of(result or body), FEEDS))


@pytest.mark.parametrize(
    ("body", "pattern", "replacement", "message"),
    [
        (TWO, "Conv(Conv(x, w), v)", "Conv(Conv(x, v), w)", '"y" or of .*"a", which differ'),
        ("a = Softmax(x) y = Softmax<axis = 1>(a)", "Softmax(x)", "Hardmax(x)", r'"y" \(axis\)'),
        (TWO, "Conv(Conv(x, w), v)", "Conv(x, w)", r"drop .*\(strides\)"),
        (TWO, "Conv(x, w)", "x=Conv(x, w)", "name of an operator"),
    ],
)
def test_attributes_are_never_guessed_or_dropped(body, pattern, replacement, message):
    graph = OnnxGraph(model_of(body))
    before = graph.to_bytes()
    with pytest.raises(ferrule.Error, match=message):
        graph.replace_pattern(pattern, replacement)
    assert graph.to_bytes() == before

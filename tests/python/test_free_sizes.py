"""Models in which the build cannot work out a rank, a type or a size that only a run gives."""

import numpy as np
import pytest
from onnx import numpy_helper
from support import assert_close, interpret, parse, run_engine, run_ort

import ferrule


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


@pytest.mark.parametrize(
    ("declared", "node", "shapes"),
    [
        ("[b, h, s, d] q, float[c, g, t, e] k", "Attention(q, k, k)", [(2, 6, 3, 8), (2, 2, 5, 8)]),
        (
            "[b, s, w] q, float[c, t, v] k",
            "Attention<q_num_heads = 4, kv_num_heads = 2>(q, k, k)",
            [(2, 3, 32), (2, 5, 16)],
        ),
    ],
)
def test_attention_with_free_heads_is_decomposed_at_build(declared, node, shapes):
    model = parse(f"g (float{declared}) => (y) {{ y = {node} }}", opset=23)
    feeds = {"q": normal(*shapes[0]), "k": normal(*shapes[1])}
    engine = ferrule.build(model)
    assert engine.report.layers_after > 1
    assert_close(run_engine(engine, feeds), run_ort(model, feeds))


def test_an_fp16_matmul_of_a_value_of_unknown_type():
    model = parse("g (float16[] q) => (y) { a = Attention(q, q, q) y = MatMul(a, w) }", opset=23)
    model.graph.initializer.append(numpy_helper.from_array(normal(8, 8).astype(np.float16), "w"))
    feeds = {"q": normal(1, 2, 3, 8).astype(np.float16)}
    assert_close(run_engine(ferrule.build(model), feeds), interpret(model, feeds), 2e-3)


def test_an_empty_batch_cancels_beside_a_free_size():
    model = parse("g (float[n, 3, 64] x, int64[4] s) => (y) { y = Reshape<allowzero = 1>(x, s) }")
    feeds = {"x": normal(0, 3, 64), "s": np.array([0, 3, -1, 16])}
    assert ferrule.build(model).run(feeds)["y"].shape == (0, 3, 4, 16)


def test_an_error_names_the_models_value_and_says_if_the_channels_are_last():
    model = parse(
        "g (float[1, 4, h, w] x, float[1, 4, 5, 5] r) => (y) { c = Conv(x, k) y = Add(c, r) }"
    )
    model.graph.initializer.append(numpy_helper.from_array(normal(4, 4, 1, 1), "k"))
    with pytest.raises(ferrule.Error, match=r'makes "[sy]", which runs in NHWC'):
        ferrule.build(model).run({"x": normal(1, 4, 6, 6), "r": normal(1, 4, 5, 5)})

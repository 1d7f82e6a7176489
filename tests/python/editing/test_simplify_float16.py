"""Simplifying does not round what an engine would keep in float32."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from support import parse

from ferrule.graph import OnnxGraph


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize(
    ("body", "left"),
    [
        ("c = Mul(tiny, tiny) p = Mul(h, c) r = Sqrt(p)", "Mul Mul Sqrt"),
        ("c = Div(hundred, three) p = Mul(h, c) r = Sin(p)", "Div Mul Sin"),
        ("c = Mul(three, three) r = Mul(h, c)", "Mul"),
        ("n = Neg(tiny) c = Div(n, hundred) r = Div(h, c)", "Div Div"),
        ("t = Transpose(w) r = MatMul(h, t)", "MatMul"),
        ("s = Constant<value_ints = [3, 2]>() t = Reshape(w, s) r = MatMul(h, t)", "MatMul"),
        ("f = Constant<value_float = 0.1>() c = CastLike(f, three) r = Mul(h, c)", "Mul"),
    ],
)
def test_only_exact_results_are_folded(dtype, body, left):
    code = getattr(TensorProto, dtype.upper())
    model = parse(
        f"g (float[1, 3] x) => (y) {{ h = Cast<to = {code}>(x) {body} y = Cast<to = 1>(r) }}", 22
    )
    model.graph.initializer.extend(
        [
            helper.make_tensor("tiny", code, [], [1e-4]),
            helper.make_tensor("three", code, [], [3]),
            helper.make_tensor("hundred", code, [], [100]),
            helper.make_tensor("w", code, [2, 3], [0.1, 0.2, 0.3, 0.4, 0.5, 0.6]),
        ]
    )
    graph = OnnxGraph(model)
    feeds = {"x": np.float32([[3, 7, 11]])}
    before = graph.run(feeds)["y"]
    graph.simplify()
    nodes = onnx.load_from_string(graph.to_bytes()).graph.node
    assert [node.op_type for node in nodes if node.op_type != "Cast"] == left.split()
    np.testing.assert_array_equal(graph.run(feeds)["y"], before)

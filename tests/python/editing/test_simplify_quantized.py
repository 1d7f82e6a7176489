"""The check of `ferrule simplify` on models that round."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper
from support import make_model, run_ort

from ferrule.graph import OnnxGraph


def quantized(nodes, tensor, scale="scale"):
    nodes.append(helper.make_node("QuantizeLinear", [tensor, scale, "zero"], [f"{tensor}_q"]))
    nodes.append(
        helper.make_node("DequantizeLinear", [f"{tensor}_q", scale, "zero"], [f"{tensor}_"])
    )
    return f"{tensor}_"


def convolutions(form):
    numbers = np.random.default_rng(0)
    weights = {"scale": np.float32(0.02), "zero": np.uint8(128), "factor": np.float32(1.1)}
    weights |= {"unit": np.float32(0.001), "none": np.int8(0)}
    nodes = []
    last = quantized(nodes, "x")
    for layer in range(4):
        w, y = f"w{layer}", f"y{layer}"
        weights[w] = numbers.integers(-127, 128, (16, 16, 3, 3), np.int8)
        if form == "operators":
            operands = [f"{last}q", "scale", "zero", w, "unit", "none", "scale", "zero"]
            nodes.append(helper.make_node("QLinearConv", operands, [f"{y}_q"], pads=[1] * 4))
            last = f"{y}_"
            continue
        if form == "qdq":
            nodes.append(helper.make_node("DequantizeLinear", [w, "unit"], [f"{w}_"]))
            nodes.append(helper.make_node("Conv", [last, f"{w}_"], [y], pads=[1] * 4))
        else:  # The factor is folded into the weights, so the sums really do round differently.
            weights[w] = weights[w] * np.float32(0.001)
            nodes.append(helper.make_node("Conv", [last, w], [f"{y}_c"], pads=[1] * 4))
            nodes.append(helper.make_node("Mul", [f"{y}_c", "factor"], [y]))
        last = quantized(nodes, y)
    x = numbers.random((1, 16, 96, 96), np.float32)
    return make_model(nodes, {"x": x}, [nodes[-1].output[0]], weights), x


@pytest.mark.parametrize("form", ["qdq", "operators", "float weights"])
def test_a_tie_that_falls_the_other_way_is_no_difference(ferrule_command, form):
    model, x = convolutions(form)
    onnx.save(model, "model.onnx")
    assert ferrule_command.json("simplify model.onnx -o new.onnx")["error"] < 1e-4
    (old,), (new,) = run_ort(model, {"x": x}), run_ort("new.onnx", {"x": x})
    assert np.mean(old == new) > 0.99


def test_the_reported_chain_is_written(ferrule_command, shared):
    path = shared / "reports/simplify_qdq_false_alarm/model.onnx"
    assert ferrule_command.json(f"simplify {path} -o new.onnx")["error"] < 1e-4
    operators = [node.op_type for node in onnx.load(path).graph.node]
    assert [node.op_type for node in onnx.load("new.onnx").graph.node] == operators
    assert [node.op_type for node in OnnxGraph(path).simplify().get_nodes()] == operators


def test_a_real_difference_before_a_quantizer_is_found(ferrule_command):
    # Folding the factor into the weights changes the rounding, and the remainder magnifies that.
    weights = {"w": np.random.default_rng(0).normal(size=(4, 8, 1, 1)).astype(np.float32)}
    weights |= {"big": np.float32(1e9 / 3), "most": np.float32(99)}
    weights |= {"scale": np.float32(1), "zero": np.uint8(128)}
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["a"]),
        helper.make_node("Mul", ["a", "big"], ["b"]),
        helper.make_node("Mod", ["b", "most"], ["c"], fmod=1),
    ]
    output = quantized(nodes, "c")
    x = np.ones((1, 8, 5, 5), np.float32)
    onnx.save(make_model(nodes, {"x": x}, [output], weights), "model.onnx")
    assert '"c_q" differs' in ferrule_command.error("simplify model.onnx -o new.onnx", 3)
    assert not Path("new.onnx").exists()

"""A quantized model's weights never become float32 all at once."""

import subprocess
import sys

import numpy as np
import pytest
from onnx import helper
from support import make_model

import ferrule

WIDTH = 512

# A fresh process, because the peak of this one cannot be reset.
MEASURE = """
import re, sys
import ferrule

def kilobytes(key):
    return int(re.search(key + r":\\s+(\\d+)", open("/proc/self/status").read())[1])

before = kilobytes("VmRSS")
ferrule.build(sys.argv[1], threads=1).save(sys.argv[2])
print((kilobytes("VmHWM") - before) * 1024)
"""


def quantized_network(is_dynamic):
    """An embedding table and a chain of MatMuls, as ONNX Runtime's quantizers write them."""
    numbers = np.random.default_rng(0)
    constants = {
        "table": numbers.integers(0, 256, (40_000, WIDTH), np.uint8),
        "scale": np.array(0.01, np.float32),
        "zero": np.array(128, np.uint8),
        "scales": numbers.uniform(1e-4, 1e-3, WIDTH).astype(np.float32),
    }
    nodes = []

    def add(op_type, *inputs, count=1):
        outputs = [f"{op_type}{len(nodes)}.{i}" for i in range(count)]
        nodes.append(helper.make_node(op_type, inputs, outputs))
        return outputs[0] if count == 1 else outputs

    x = add("Gather", add("DequantizeLinear", "table", "scale", "zero"), "ids")
    for weights in (f"weights{i}" for i in range(64)):
        constants[weights] = numbers.integers(-127, 128, (WIDTH, WIDTH), np.int8)
        if is_dynamic:
            values, scale, zero = add("DynamicQuantizeLinear", x, count=3)
            sums = add("Cast", add("MatMulInteger", values, weights, zero))
            nodes[-1].attribute.append(helper.make_attribute("to", 1))
            x = add("Mul", sums, add("Mul", scale, "scales"))
        else:
            x = add("DequantizeLinear", add("QuantizeLinear", x, "scale", "zero"), "scale", "zero")
            x = add("MatMul", x, add("DequantizeLinear", weights, "scales"))
    return make_model(nodes, {"ids": np.arange(4)}, [x], constants)


def one_large_layer():
    """A dynamically quantized MatMul with asymmetric weights, like a language model's head."""
    constants = {
        "weights": np.random.default_rng(0).integers(0, 256, (WIDTH, 40_000), np.uint8),
        "weight_zero": np.array(117, np.uint8),
        "weight_scale": np.array(0.01, np.float32),
    }
    nodes = [
        helper.make_node("DynamicQuantizeLinear", ["x"], ["values", "scale", "zero"]),
        helper.make_node("MatMulInteger", ["values", "weights", "zero", "weight_zero"], ["sums"]),
        helper.make_node("Cast", ["sums"], ["floats"], to=1),
        helper.make_node("Mul", ["scale", "weight_scale"], ["scales"]),
        helper.make_node("Mul", ["floats", "scales"], ["y"]),
    ]
    return make_model(nodes, {"x": np.ones((2, WIDTH), np.float32)}, ["y"], constants)


def convolutions(layers=8):
    """3x3 layers, which suit Winograd's algorithm."""
    numbers = np.random.default_rng(0)
    constants = {"scale": np.array(0.01, np.float32), "zero": np.array(128, np.uint8)}
    constants["weight_zero"] = np.array(0, np.int8)
    nodes = []
    for i in range(layers):
        constants[f"weights{i}"] = numbers.integers(-127, 128, (WIDTH, WIDTH, 3, 3), np.int8)
        inputs = [f"x{i}", "scale", "zero", f"weights{i}", "scale", "weight_zero", "scale", "zero"]
        nodes.append(helper.make_node("QLinearConv", inputs, [f"x{i + 1}"], pads=[1] * 4))
    image = np.ones((1, WIDTH, 16, 16), np.uint8)
    return make_model(nodes, {"x0": image}, [f"x{layers}"], constants)


MODELS = {
    "static": lambda: quantized_network(is_dynamic=False),
    "dynamic": lambda: quantized_network(is_dynamic=True),
    "one layer": one_large_layer,
    "convolutions": convolutions,
}


def test_a_workspace_limit_that_the_build_accepts_holds_for_other_batches_and_threads():
    model = convolutions(layers=1)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    content = model.SerializeToString()
    needed = ferrule.build(content, threads=1, max_batch=7).report.workspace_bytes
    saved = ferrule.build(content, threads=1, max_batch=7, workspace=needed).to_bytes()
    x = np.random.default_rng(1).integers(127, 130, (7, WIDTH, 16, 16), np.uint8)
    expected = ferrule.load(saved, threads=1).run({"x0": x})["x1"]
    engine = ferrule.load(saved, threads=5)
    for batch in range(1, 8):
        np.testing.assert_array_equal(engine.run({"x0": x[:batch]})["x1"], expected[:batch])


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize("name", MODELS)
def test_building_an_int8_model_peaks_within_three_times_its_size(tmp_path, name):
    path = tmp_path / "model.onnx"
    path.write_bytes(MODELS[name]().SerializeToString())
    line = [sys.executable, "-c", MEASURE, path, tmp_path / "model.engine"]
    peak = int(subprocess.run(line, check=True, capture_output=True, text=True).stdout)
    assert path.stat().st_size <= peak <= 3 * path.stat().st_size

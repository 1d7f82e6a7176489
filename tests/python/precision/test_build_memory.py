"""A quantized model's weights never become float32 all at once."""

import subprocess
import sys

import numpy as np
import pytest
from onnx import helper
from support import make_model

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


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize("is_dynamic", [False, True])
def test_building_an_int8_model_peaks_within_three_times_its_size(tmp_path, is_dynamic):
    path = tmp_path / "model.onnx"
    path.write_bytes(quantized_network(is_dynamic).SerializeToString())
    line = [sys.executable, "-c", MEASURE, path, tmp_path / "model.engine"]
    peak = int(subprocess.run(line, check=True, capture_output=True, text=True).stdout)
    assert path.stat().st_size <= peak <= 3 * path.stat().st_size

"""The corner cases and third-party models beside the checkout, and what each must give."""

import functools
import json

import numpy as np
import onnx
from locations import SHARED
from onnx import numpy_helper
from onnx_cases import read_data_sets
from support import assert_close, run_engine, run_ort

CORNERS = sorted(path.parent.name for path in SHARED.glob("corners/*/model.onnx"))
REPORTS = sorted(path.parent.name for path in SHARED.glob("reports/*/model.onnx"))
REPORT_TOLERANCES = {"fp16_l2_norm_overflow": 3e-3}
MANIFEST = SHARED / "models/manifest.json"
MODELS = {m["name"]: m for m in json.loads(MANIFEST.read_text())} if MANIFEST.exists() else {}


def _results(folder, engine):
    """The engine's outputs for each data set of a folder, and those that are expected."""
    graph = onnx.load(folder / "model.onnx", load_external_data=False).graph
    data_sets = sorted(folder.glob("test_data_set_*"))
    assert data_sets
    for data, (_, expected) in zip(data_sets, read_data_sets(folder, graph), strict=True):
        tensors = map(onnx.load_tensor, data.glob("input_*.pb"))
        yield run_engine(engine, {t.name: numpy_helper.to_array(t) for t in tensors}), expected


def check_report(name, engine):
    for actual, expected in _results(SHARED / "reports" / name, engine):
        assert_close(actual, expected, REPORT_TOLERANCES.get(name, 1e-4))


def check_corner(name, engine):
    for actual, expected in _results(SHARED / "corners" / name, engine):
        for a, e in zip(actual, expected, strict=True):
            assert (a.dtype, a.shape) == (e.dtype, e.shape)
            if e.dtype.kind == "f":
                np.testing.assert_allclose(a, e, rtol=1e-4, atol=1e-5)
            else:
                np.testing.assert_array_equal(a, e)


def make_input(description, numbers):
    if "file" in description:
        return np.load(SHARED / "models" / description["file"])
    shape, dtype = description["shape"], description["dtype"]
    if "value" in description:
        return np.full(shape, description["value"], dtype)
    return numbers.uniform(*description["uniform"], shape).astype(dtype)


@functools.cache
def references(name):
    """Sets of inputs, each with ONNX Runtime's outputs."""
    numbers = np.random.default_rng(0)
    feeds = [{each["name"]: make_input(each, numbers) for each in MODELS[name]["inputs"]}]
    if "sr" in feeds[0]:  # The other sampling rate takes the other branch.
        feeds.append({**feeds[0], "sr": np.array(8000), "input": feeds[0]["input"][:, :288].copy()})
    return [(each, run_ort(SHARED / "models" / MODELS[name]["file"], each)) for each in feeds]


def quantization_step(graph):
    """The scale by which the first output is dequantized; None if it is not."""
    producers = {name: node for node in graph.node for name in node.output}
    node = producers[graph.output[0].name]
    while node.op_type in ("Squeeze", "Transpose"):
        node = producers[node.input[0]]
    if node.op_type != "DequantizeLinear":
        return None
    (scale,) = (tensor for tensor in graph.initializer if tensor.name == node.input[1])
    return numpy_helper.to_array(scale).item()


def check_model(name, engine):
    step = quantization_step(onnx.load(SHARED / "models" / MODELS[name]["file"]).graph)
    for feeds, expected in references(name):
        tolerance = 1e-2 if expected[0].dtype == np.float16 else 1e-4
        if step:  # The margin allows for rounding when each side multiplies by the scale.
            tolerance = 1.001 * step / np.abs(expected[0]).max()
        assert_close(run_engine(engine, feeds), expected, tolerance)

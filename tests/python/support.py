"""Small models, oracles and comparisons for tests."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import locations  # noqa: F401

# isort: split
import _ferrule_interpreter
import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import ferrule

# The newest IR version that ONNX Runtime reads. A test that needs a newer one passes its own.
IR_VERSION = 10
ML = "ai.onnx.ml"


def parse(graph, opset=21, domains=()):
    """A model from a graph in ONNX's text syntax: `g (float[N] x) => (y) { y = Relu(x) }`."""
    imports = ", ".join([f'"" : {opset}', *(f'"{domain}" : 1' for domain in domains)])
    return onnx.parser.parse_model(f"<ir_version: {IR_VERSION}, opset_import: [{imports}]> {graph}")


def make_model(
    nodes, inputs, outputs, initializers=None, opset=21, ir_version=IR_VERSION, ml_opset=4
):
    """A model with untyped outputs. `inputs` and `initializers` map names to arrays."""
    graph = helper.make_graph(
        nodes,
        "test",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in inputs.items()
        ],
        [onnx.ValueInfoProto(name=name) for name in outputs],
        [numpy_helper.from_array(x, name) for name, x in (initializers or {}).items()],
    )
    domains = sorted({node.domain for node in nodes} - {""})
    versions = {"": opset, **dict.fromkeys(domains, 1)}
    if ML in versions:
        versions[ML] = ml_opset
    opsets = [helper.make_opsetid(*each) for each in versions.items()]
    return helper.make_model(graph, opset_imports=opsets, ir_version=ir_version)


def _source(model):
    return model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)


def interpret(model, feeds):
    """The outputs, as a list, of the reference interpreter on a ModelProto or a path."""
    return _ferrule_interpreter.interpret(_source(model), feeds)


def run_engine(engine, feeds):
    """The outputs as a list, in which an output that the model lists twice appears twice."""
    results = engine.run(feeds)
    return [results[output.name] for output in engine.outputs]


def ort_session(model):
    """ONNX Runtime on one thread and without its optimiser, which has faults of its own."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(_source(model), options, ["CPUExecutionProvider"])


def run_ort(model, feeds):
    return ort_session(model).run(None, feeds)


def assert_close(actual, expected, tolerance=1e-5, what="output"):
    """Equal types and shapes, and floats within `tolerance` of the largest finite expected value.

    NaNs and infinities must be in the same places. Lists and dicts are compared item by item.
    """
    if isinstance(expected, list | tuple):
        assert isinstance(actual, list | tuple), f"{what} is not a sequence"
        assert len(actual) == len(expected), f"{what} has {len(actual)} items, not {len(expected)}"
        for index, (a, e) in enumerate(zip(actual, expected, strict=True)):
            assert_close(a, e, tolerance, f"{what}[{index}]")
    elif isinstance(expected, dict):
        assert list(actual) == list(expected), f"{what} has other keys"
        assert_close(np.array([*actual.values()]), np.array([*expected.values()]), tolerance, what)
    elif not isinstance(expected, np.ndarray):
        assert actual == expected, f"{what} is {actual}, not {expected}"
    else:
        found, wanted = (actual.dtype, actual.shape), (expected.dtype, expected.shape)
        assert found == wanted, f"{what} is {found}, not {wanted}"
        if "float" in expected.dtype.name:
            actual, expected = actual.astype(np.float64), expected.astype(np.float64)
            largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
            np.testing.assert_allclose(actual, expected, 0, tolerance * largest, err_msg=what)
        else:
            np.testing.assert_array_equal(actual, expected, err_msg=what)


def run_python(code, *arguments, **environment):
    """Runs code in a new interpreter, which must end well, and returns what it printed."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)],
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=900,
        check=False,
    )
    assert done.returncode == 0, f"exit status {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def instruction_sets():
    """The values of FERRULE_ISA that this machine supports, from the baseline up."""
    flags = set(Path("/proc/cpuinfo").read_text().split())
    needs = {
        "baseline": set(),
        "avx2": {"avx2", "fma", "f16c", "bmi2"},
        "avx512": {"avx512f", "avx512vl", "avx512dq", "avx512bw"},
    }
    needs["paired"] = needs["avx512"]
    return [name for name, needed in needs.items() if needed <= flags]


def reloaded(engine, folder):
    """The engine after saving and loading it. The file's cache must be usable."""
    path = Path(folder) / "saved.engine"
    engine.save(path)
    notices = []
    loaded = ferrule.load(path, on_notice=notices.append)
    # Only a software adapter for WebGPU gives a notice at every load.
    notices = [text for text in notices if "is software" not in text]
    assert not notices, notices
    return loaded

"""ferrule.backend, and ferrule.ort beside ONNX Runtime."""

import unittest

import numpy as np
import onnx.backend.test
import onnxruntime
import pytest
from onnx import helper
from support import assert_close, parse

import ferrule
import ferrule.backend
import ferrule.ort

MODEL = parse("""
    g (float[batch, ?, 2] x, float[1] b, string label, seq(int64[2]) items,
       optional(double[1]) maybe)
    => (float[batch, ?, 2] y, string name, seq(int64[2]) same, bool has) <float[1] b = {1}> {
        y = Add(x, b)
        name = Identity(label)
        same = Identity(items)
        has = OptionalHasElement(maybe)
    }""").SerializeToString()
X = np.ones((1, 3, 2), np.float32)
FEEDS = {"x": X, "label": np.array("é", object), "items": [np.arange(2)]}


@pytest.fixture(scope="module")
def sessions():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return [
        module.InferenceSession(MODEL, options, providers=["CPUExecutionProvider"])
        for module in (ferrule.ort, onnxruntime)
    ]


@pytest.mark.parametrize("method", ["get_inputs", "get_outputs"])
def test_a_session_describes_itself_as_onnx_runtime_does(sessions, method):
    ours, theirs = ([(v.name, v.type, v.shape) for v in getattr(s, method)()] for s in sessions)
    assert ours == theirs


@pytest.mark.parametrize("names", [None, [], ["has", "y"], ["y", "y"]])
@pytest.mark.parametrize(
    "more", [{}, {"maybe": np.ones(1), "b": X[0, 0, :1] * 5}, {"x": X.tolist()}]
)
def test_a_session_runs_as_onnx_runtime_does(sessions, names, more):
    ours, theirs = (session.run(names, FEEDS | more) for session in sessions)
    assert type(ours) is list
    assert_close(ours, theirs, 0)


def test_a_session_fails_where_onnx_runtime_does(sessions):
    for session in sessions:
        with pytest.raises(ValueError, match="label"):
            session.run(None, {"x": X, "items": []})
        with pytest.raises(Exception, match="nonesuch"):
            session.run(["nonesuch"], FEEDS)
        with pytest.raises(Exception, match="nonesuch"):
            session.run(None, FEEDS | {"nonesuch": X})


def test_the_backend_takes_inputs_and_gives_outputs_in_each_form():
    model = parse("g (float[N, 3, 2] x) => (y, z) { y = Neg(x) z = Add(x, x) }")
    prepared = ferrule.backend.prepare(model, "CPU", threads=1)
    for inputs in (X, [X], {"x": X}):
        outputs = prepared.run(inputs)
        assert_close([outputs[0], outputs["z"]], [-X, 2 * X], 0)
    assert_close(ferrule.backend.run_model(model, [X]), [-X, 2 * X], 0)
    with pytest.raises(ferrule.Error, match="2 inputs"):
        prepared.run([X, X])
    assert not ferrule.backend.supports_device("TPU")
    with pytest.raises(ferrule.Error, match='no device "tpu"'):
        ferrule.backend.prepare(model, "TPU")


def test_the_backend_runs_one_node():
    clip = helper.make_node("Clip", ["x", "", "most"], ["y"])
    assert_close(ferrule.backend.run_node(clip, [X, np.float32(0.5)]), [X / 2], 0)
    softmax = helper.make_node("Softmax", ["x"], ["y"])
    assert_close(ferrule.backend.run_node(softmax, [X], opset_version=11), [X / 6])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_onnxs_own_runner_drives_the_backend():
    runner = onnx.backend.test.BackendTest(ferrule.backend, __name__)
    tests = runner.tests
    names = ["test_relu_cpu", "test_sequence_insert_at_back_cpu", "test_sign_model_cpu"]
    result = unittest.TestResult()
    unittest.TestSuite(map(tests, names)).run(result)
    assert (result.testsRun, result.errors, result.failures, result.skipped) == (3, [], [], [])

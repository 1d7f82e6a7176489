"""ferrule.backend."""

import unittest

import numpy as np
import onnx.backend.test
import pytest
from onnx import helper
from support import assert_close, parse

import ferrule
import ferrule.backend

X = np.ones((1, 3, 2), np.float32)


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

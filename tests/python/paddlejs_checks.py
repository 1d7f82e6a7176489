"""Holds a Paddle.js model to its expected values, or to its refusal."""

import numpy as np
import onnx
import onnxruntime
import pytest
from paddlejs_writer import write

import ferrule
from ferrule.graph import OnnxGraph


def check_model(folder, content, x, **expected):
    """Runs the model natively, and converted for ONNX Runtime. `x` is the input, or all by name."""
    feeds = x if isinstance(x, dict) else {"x": x}
    path = write(content, folder)
    converted = OnnxGraph(path).to_bytes()
    onnx.checker.check_model(converted, full_check=True)
    native = ferrule.build(path).run(feeds)
    np.testing.assert_equal(list(native), list(expected))
    foreign = onnxruntime.InferenceSession(converted).run(list(expected), feeds)
    for (name, values), other in zip(expected.items(), foreign, strict=True):
        for actual in (native[name], other):
            np.testing.assert_allclose(actual, np.float32(values), 1e-4, 1e-5, strict=True)


def refusal_of(folder, content):
    with pytest.raises(ferrule.Error) as caught:
        ferrule.build(write(content, folder))
    return str(caught.value)

"""For tests that run on ferrule.ort and on ONNX Runtime alike."""

import importlib

import numpy as np
import pytest
from support import parse

SUM = parse("""
    g (float[N, 2] x, float[1] b) => (float[N, 2] y, float[N, 2] z) <float[1] b = {1}> {
        y = Add(x, b)
        z = Neg(x)
    }""")
X = np.arange(6, dtype=np.float32).reshape(3, 2)


@pytest.fixture(params=["ferrule.ort", "onnxruntime"])
def ort(request):
    return importlib.import_module(request.param)


def errors(ort):
    return importlib.import_module(f"{ort.__name__}.capi.onnxruntime_pybind11_state")


def open_session(ort, model, options=None, **keywords):
    options = options or ort.SessionOptions()
    options.log_severity_level = 4
    return ort.InferenceSession(model.SerializeToString(), options, **keywords)

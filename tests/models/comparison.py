"""Compares a model's engines with ONNX Runtime."""

import os
import sys
import tempfile
from unittest import mock

import numpy as np
import onnx
from locations import ROOT
from onnx import numpy_helper
from support import assert_close, instruction_sets, reloaded, run_engine

import ferrule

sys.path.append(str(ROOT / "bench"))
from networks import CACHE, DEFAULT_FOLDER, SEVEN

__all__ = ["CACHE", "SEVEN", "check", "exported", "floats", "in_float64", "integers"]


def exported(name):
    path = DEFAULT_FOLDER / f"{name}.onnx"
    script = "bench" if name in SEVEN else "tests/models"
    assert path.exists(), f"{path} is missing: run {script}/export_models.py"
    return path


def floats(*shape, low=-2, high=2):
    return np.random.default_rng(shape).uniform(low, high, shape).astype(np.float32)


def integers(*shape, low=0, high):
    return np.random.default_rng(shape).integers(low, high, shape)


def check(path, runs, tolerance=1e-4):
    """Checks pairs of inputs and expected outputs, under each instruction set.

    The engine built from the ONNX file runs every pair. The saved engine runs only the first.
    """
    for isa in instruction_sets():
        with mock.patch.dict(os.environ, FERRULE_ISA=isa), tempfile.TemporaryDirectory() as folder:
            engine = ferrule.build(path)
            assert engine.report.target.split()[:2] == ["cpu", isa]
            for index, (feeds, expected) in enumerate(runs):
                assert_close(run_engine(engine, feeds), expected, tolerance, f"{isa}, run {index}")
            feeds, expected = runs[0]
            actual = run_engine(reloaded(engine, folder), feeds)
            assert_close(actual, expected, tolerance, f"{isa}, saved")


def in_float64(model):
    """Changes every float32 type and tensor to float64, in a model that has no subgraphs."""
    float32, float64 = onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE
    graph = model.graph
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    for tensor in [*graph.initializer, *(attribute.t for attribute in attributes)]:
        if tensor.data_type == float32:
            values = numpy_helper.to_array(tensor).astype(np.float64)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    for attribute in attributes:
        if attribute.name in ("to", "dtype") and attribute.i == float32:
            attribute.i = float64
    for value in [*graph.input, *graph.output, *graph.value_info]:
        if value.type.tensor_type.elem_type == float32:
            value.type.tensor_type.elem_type = float64
    return model

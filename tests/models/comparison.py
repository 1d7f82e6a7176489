"""Compares a model's engines with ONNX Runtime."""

import os
import sys
import tempfile
from unittest import mock

import numpy as np
from locations import ROOT
from support import assert_close, instruction_sets, reloaded, run_engine

import ferrule

sys.path.append(str(ROOT / "bench"))
from networks import CACHE, DEFAULT_FOLDER, SEVEN

__all__ = ["CACHE", "SEVEN", "check", "exported", "floats", "integers"]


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

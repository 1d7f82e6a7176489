"""The WebGPU back end through wgpu-native, on whichever adapter the machine has."""

import json
import os
import subprocess
import threading
from collections import Counter

import numpy as np
import onnx
import pytest
import test_onnx_suite
from differential import checker
from differential.generator import generate
from locations import BUILD
from onnx_cases import run_case
from shared_cases import CORNERS, MODELS, REPORTS, check_corner, check_model, check_report
from small_networks import FAMILIES
from standin import TOLERANCES
from support import assert_close, interpret, parse, reloaded, run_engine, run_ort
from webgpu import _needs_an_adapter, steps_of  # noqa: F401

import ferrule

# Long tests are cut into so many, for processes to share.
SHARDS = 16
pytestmark = pytest.mark.filterwarnings("ignore::ferrule.Notice")


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_small_network_runs_wholly_on_the_gpu(family, precision, tmp_path):
    model, feeds = FAMILIES[family]()
    engine = ferrule.build(model, device="webgpu", precision=precision)
    assert {step["device"] for step in steps_of(engine, tmp_path)} == {"webgpu"}
    for each in (engine, engine, engine, reloaded(engine, tmp_path)):
        assert_close(run_engine(each, feeds), run_ort(model, feeds), TOLERANCES[precision])


@pytest.mark.parametrize("name", CORNERS)
def test_corner(name, shared):
    check_corner(name, ferrule.build(shared / "corners" / name / "model.onnx", device="webgpu"))


@pytest.mark.parametrize("name", REPORTS)
def test_report(name, shared):
    check_report(name, ferrule.build(shared / "reports" / name / "model.onnx", device="webgpu"))


@pytest.mark.parametrize("name", MODELS)
def test_model(name, shared):
    check_model(name, ferrule.build(shared / "models" / MODELS[name]["file"], device="webgpu"))


@pytest.mark.parametrize("shard", range(SHARDS))
def test_onnx_node_tests(shard):
    failures = {}
    names = sorted(test_onnx_suite.CASES.keys() - test_onnx_suite.FAILING.keys())
    for name in names[shard::SHARDS]:
        try:
            run_case(test_onnx_suite.CASES[name], "WEBGPU")
        except Exception as error:
            failures[name] = str(error)
    assert not failures, "\n".join(f"{name}: {text:.600}" for name, text in failures.items())


@pytest.mark.parametrize("shard", range(SHARDS))
def test_random_graphs(shard, request):
    first, count = request.config.getoption("seed"), request.config.getoption("graphs") // 10
    for case in map(generate, range(first + shard, first + count, SHARDS)):
        shapes = {name: x.shape for name, x in case.feeds[0].items()}
        engine = ferrule.build(
            case.served_model, device="webgpu", precision="fp32", opt_shapes=shapes
        )
        for feeds in case.feeds * 2:
            who = f"with --seed {case.seed}, the GPU"
            expected = interpret(case.model, feeds)
            actual = run_engine(engine, case.served(feeds))
            checker.compare_engine(case, feeds, actual, expected, who, Counter())

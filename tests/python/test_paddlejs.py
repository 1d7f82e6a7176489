"""Reading Paddle.js models: the published files, and every command on them."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from locations import SHARED
from paddlejs_cases import read_cases

import ferrule

CASES = {case.name: case for case in read_cases(SHARED)}
USABLE = [name for name, case in CASES.items() if case.is_usable]
REFUSALS = {
    "unit-v1/model.test.conv2d_transpose.json": "invalid JSON at line 68",
    "unit-v1/model.test.softmax.json": '"softmax_0.tmp_1", which "vars" does not declare',
    "unit-v2/pack_out.json": 'operator "pack_out" is not supported',
}


@pytest.fixture
def cases(shared):
    return CASES


def test_every_entry_is_run_or_refused(cases):
    assert USABLE
    assert set(cases) == set(USABLE) | set(REFUSALS)


@pytest.mark.parametrize("name", USABLE)
def test_a_file_gives_its_values_built_and_loaded(cases, name, tmp_path):
    case = cases[name]
    engine = ferrule.build(case.path)
    case.check(engine.run(case.feeds()))
    engine.save(tmp_path / "model.engine")
    case.check(ferrule.load(tmp_path / "model.engine").run(case.feeds()))


@pytest.mark.parametrize("name", USABLE)
def test_a_converted_file_gives_its_values_in_onnxruntime(cases, name, ferrule_command):
    case = cases[name]
    Path("source").symlink_to(case.path.parent)
    ferrule_command.call(f"convert source/{case.path.name} -o model.onnx")
    onnx.checker.check_model("model.onnx", full_check=True)
    session = onnxruntime.InferenceSession("model.onnx")
    names = [output.name for output in session.get_outputs()]
    case.check(dict(zip(names, session.run(None, case.feeds()), strict=True)))


@pytest.mark.parametrize("name", REFUSALS)
def test_an_unusable_file_is_refused_with_the_cause(cases, name):
    with pytest.raises(ferrule.Error, match=REFUSALS[name]) as caught:
        ferrule.build(cases[name].path)
    assert name in str(caught.value)

"""The corner cases, and engine files that move between Linux and Windows."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from locations import ROOT
from shared_cases import CORNERS, check_corner, references
from support import assert_close, instruction_sets

import ferrule

RELEASED = ROOT / "tests/python/compatibility/format1"


def pytest_generate_tests(metafunc):
    if "isa" in metafunc.fixturenames:
        sets = instruction_sets()
        metafunc.parametrize("isa", sets[-1:] if metafunc.config.getoption("quick") else sets)


def run_on_windows(command, model, feeds, *options, **variables):
    """The outputs by name. An engine's cache must be usable, or there would be a notice."""
    np.savez("inputs.npz", **feeds)
    inputs = ["--input", "inputs.npz"] if feeds else []
    result = command.run(
        "run", model, *inputs, "--output-dir", "out", "--json", *options, **variables
    )
    assert result.stderr == b""
    outputs = json.loads(result.stdout)["outputs"]
    return {each["name"]: np.load(each["file"].replace("\\", "/")) for each in outputs}


def test_the_corner_cases_are_there(shared):
    assert CORNERS


@pytest.mark.parametrize("name", CORNERS)
def test_corner(name, isa, shared, command):
    model = shared / "corners" / name / "model.onnx"

    def run(feeds):
        outputs = run_on_windows(command, model, feeds, FERRULE_ISA=isa)
        return {k: v.astype(object) if v.dtype.kind == "U" else v for k, v in outputs.items()}

    outputs = onnx.load(model, load_external_data=False).graph.output
    check_corner(name, SimpleNamespace(run=run, outputs=outputs))


@pytest.mark.parametrize("name", ["yolox_nano", "quant_tdnn", "xgboost_classifier"])
def test_an_engine_moves_both_ways_with_its_cache(name, isa, shared, command, monkeypatch):
    monkeypatch.setenv("FERRULE_ISA", isa)
    model = shared / f"models/{name}.onnx"
    feeds = references(name)[0][0]
    on_linux = ferrule.build(model)
    on_linux.save("linux.engine")
    expected = on_linux.run(feeds)
    command("build", model, "-o", "windows.engine")

    notices = []
    from_windows = ferrule.load("windows.engine", on_notice=notices.append)
    assert (notices, from_windows.report.target) == ([], on_linux.report.target)
    from_linux = run_on_windows(command, "linux.engine", feeds, "--threads", "2")
    for outputs in (from_linux, from_windows.run(feeds)):
        assert_close([outputs[key] for key in expected], list(expected.values()), 1e-5)


def test_an_engine_of_the_first_release_runs(command):
    values = np.load(RELEASED / "values.npz")
    np.save("image.npy", values["image"])
    command("run", RELEASED / "fp32.engine", "--input", "image.npy", "--output-dir", ".")
    assert_close(np.load(Path("scores.npy")), values["float32"], 1e-5)

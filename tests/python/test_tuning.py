"""Tuning may pick any algorithm, so these check only what must hold whichever it picks."""

import math
import subprocess

import numpy as np
import onnx
import pytest
from onnx import helper
from support import assert_close, interpret, make_model, reloaded, run_engine

import ferrule

WINOGRAD_TOLERANCE = 5e-5
NUMBERS = np.random.default_rng(0)
FEEDS = {"x": NUMBERS.uniform(-1, 1, (1, 32, 14, 15)).astype(np.float32)}


def convolutions():
    """Three layers that share their weights, two of them of one size."""
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["a"], pads=[1] * 4),
        helper.make_node("Conv", ["a", "w"], ["b"], pads=[1] * 4),
        helper.make_node("Conv", ["b", "w"], ["y"]),
    ]
    weights = NUMBERS.uniform(-0.1, 0.1, (32, 32, 3, 3)).astype(np.float32)
    return make_model(nodes, FEEDS, ["y"], {"w": weights})


def check(engine, model):
    (y,) = run_engine(engine, FEEDS)
    assert_close(y, interpret(model, FEEDS)[0], WINOGRAD_TOLERANCE)
    return y


def stages_of(source, **options):
    stages = set()
    ferrule.build(source, on_progress=lambda stage, *_: stages.add(stage), **options)
    return stages


@pytest.mark.parametrize("seconds", [1e-9, 0.05])
def test_a_tuned_engine_gives_the_same_bits_again_and_after_saving(seconds, tmp_path):
    model = convolutions()
    engine = ferrule.build(model, tune=seconds, threads=2)
    first = check(engine, model)
    for again in (engine, reloaded(engine, tmp_path)):
        assert np.array_equal(run_engine(again, FEEDS)[0], first)


def test_tunes_only_when_asked_even_from_an_engine_file():
    model = convolutions()
    saved = ferrule.build(model, tune=0.01).to_bytes()
    for source in (model, saved):
        assert "tuning" not in stages_of(source)
        assert "tuning" in stages_of(source, tune=0.01)


def test_free_sizes_need_usual_shapes():
    model = convolutions()
    model.graph.input[0].type.tensor_type.shape.dim[2].dim_param = "height"
    notices = []
    usual = {"x": (1, 32, 20, 15)}
    check(ferrule.build(model, tune=0.01, opt_shapes=usual, on_notice=notices.append), model)
    assert not notices
    check(ferrule.build(model, tune=0.01, on_notice=notices.append), model)
    assert ["not tuned" in notice for notice in notices] == [True]


@pytest.mark.parametrize("seconds", [-1, math.nan])
def test_refuses_what_is_not_a_duration(seconds):
    with pytest.raises(ferrule.Error, match="number of seconds"):
        ferrule.build(convolutions(), tune=seconds)


def test_the_command_tunes(cli, tmp_path):
    model = convolutions()
    onnx.save(model, tmp_path / "model.onnx")
    line = [cli, "build", tmp_path / "model.onnx", "-o", tmp_path / "tuned.engine", "--tune"]
    subprocess.run([*line, "0.01"], capture_output=True, check=True)
    check(ferrule.load(tmp_path / "tuned.engine"), model)
    refused = subprocess.run([*line, "-1"], capture_output=True, text=True, check=False)
    assert refused.returncode == 2
    assert "--tune" in refused.stderr

"""The forms that samples may take, and what is wrong with bad ones."""

import re

import numpy as np
import pytest
from precision_support import build
from support import parse

import ferrule


def model(batch):
    return parse(f"""g (float[{batch}, 2] x, float[{batch}, 2] z, float gain) => (y)
        <float[2, 2] m = {{1, 0.3, 0.77, 2}}> {{
      s = Add(x, z)
      p = MatMul(s, m)
      y = Mul(p, gain)
    }}""")


def sample(*shape, **changes):
    x = np.random.default_rng(0).standard_normal(shape).astype(np.float32)
    return {"x": x, "z": x, "gain": np.array(2, np.float32)} | changes


def spoilt(value):
    x = np.ones((6, 2), np.float32)
    x[4, 1] = value
    return x


@pytest.mark.parametrize(
    ("batch", "calibrate", "count"),
    [
        (1, sample(1, 2), 1),
        (1, sample(6, 2), 6),
        (1, sample(6, 1, 2), 6),
        (1, [sample(6, 2), sample(1, 2)], 7),
        (1, iter([sample(1, 2)] * 3), 3),
        (1, sample(6, 2, gain=np.ones(6, np.float32)), 6),
        (2, sample(6, 2), 3),
        ("batch", [sample(6, 2), sample(2, 2)], 8),
        ("batch", sample(3, 5, 2), 3),
        ("time", sample(6, 2), 6),
        ("time", [sample(6, 2), sample(2, 2)], 2),
    ],
)
def test_batches_are_split(batch, calibrate, count):
    engine, _ = build(model(batch), precision="int8", calibrate=calibrate)
    assert engine.report.measurement.samples == count


@pytest.mark.parametrize(
    ("calibrate", "text"),
    [
        ([], "calibrate is empty"),
        ({}, "calibrate[0]: it is empty"),
        (sample(0, 2), 'calibrate[0]: input "x" is empty: its shape is 0x2'),
        ([sample(1, 2), sample(1, 3)], 'calibrate[1]: input "x" is 1x3, but the model expects 1x2'),
        (sample(6, 2, x=spoilt(np.nan)), 'sample 4 of its 6: input "x" is not finite'),
        (sample(6, 2, z=spoilt(-np.inf)), 'input "z" is not finite: its element 1 is -inf'),
        (sample(3, 2, z=spoilt(0)), 'input "x" holds 3 samples, but input "z" holds 6'),
        (sample(1, 2, x=np.ones((1, 2))), "float64"),
        (sample(1, 2, gian=np.ones(1)), 'no input named "gian"'),
        ({"x": np.ones((1, 2), np.float32)}, '"z"'),
    ],
)
def test_bad_samples_are_named(calibrate, text):
    with pytest.raises(ferrule.Error, match=re.escape(text)) as caught:
        build(model(1), precision="int8", calibrate=calibrate)
    assert caught.value.kind == "invalid_argument"


@pytest.mark.parametrize("calibrate", ["data.npz", np.ones((4, 2)), [np.ones((1, 2))]])
def test_samples_are_given_by_name(calibrate):
    with pytest.raises(TypeError, match="calibrate takes inputs by name"):
        build(model(1), precision="int8", calibrate=calibrate)


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"calibrate": None, "max_error": 0.1}, "needs samples"),
        ({"precision": "fp32"}, 'need a precision below "fp32"'),
        ({"calibrate": sample(1, 2), "max_error": 0.1}, "there is only one"),
        *(({"max_error": each}, "must be a number above 0") for each in (0, -1, np.nan, np.inf)),
    ],
)
def test_bad_options_are_refused(options, text):
    with pytest.raises(ferrule.Error, match=text):
        build(model(1), **{"precision": "int8", "calibrate": sample(6, 2)} | options)


def test_a_sample_that_the_model_fails_on_is_named():
    lookup = parse("""g (int64[1] i) => (y) <float[2, 1] t = {1, 2}, float[1, 1] m = {3}> {
      e = Gather(t, i)
      y = MatMul(e, m)
    }""")
    with pytest.raises(ferrule.Error, match="on calibration sample 2"):
        build(lookup, precision="int8", calibrate={"i": np.int64([0, 1, 7])})

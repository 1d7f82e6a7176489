"""The phase of a transform, as PyTorch's exporters write it."""

import numpy as np
import pytest
from support import parse

import ferrule

GRAPH = """g (float[1, 16, 1] signal, float[1, 9] other) => (phase)
    <int64 zero = {{0}}, int64 one = {{1}}, float none = {{0}}, float pi = {{3.1415927}},
     float three = {{3}}> {{
    spectrum = DFT<onesided = 1>(signal, , one)
    x = Gather<axis = 2>(spectrum, zero)
    y = Gather<axis = 2>(spectrum, one)
    slope = Div({dividend}, x)
    angle = Atan(slope)
    above = {compare}({tested}, none)
    more = Add(angle, {turn})
    less = Sub(angle, {turn})
    left = Where(above, more, less)
    is_left = Less(x, none)
    phase = Where(is_left, left, angle)
}}"""
AS_EXPORTED = {"dividend": "y", "tested": "y", "compare": "Greater", "turn": "pi"}
SIGNAL = np.random.default_rng(0).normal(-1, 0.3, (1, 16, 1)).astype(np.float32)


def phase(**changes):
    engine = ferrule.build(parse(GRAPH.format(**AS_EXPORTED | changes)))
    return engine.run({"signal": SIGNAL, "other": np.zeros((1, 9), np.float32)})["phase"][0]


def test_the_phase_is_atan2s():
    expected = np.angle(np.fft.rfft(SIGNAL.ravel().astype(np.float64)))
    assert expected[0] == np.pi
    np.testing.assert_allclose(phase(), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("changes", "first"),
    [
        ({"dividend": "other", "tested": "other"}, -np.pi),
        ({"dividend": "other"}, -np.pi),
        ({"compare": "Less"}, -np.pi),
        ({"turn": "three"}, -3),
    ],
)
def test_any_other_formula_is_computed_as_written(changes, first):
    assert phase(**changes)[0] == pytest.approx(first)

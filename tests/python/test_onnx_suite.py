"""The node tests and simple models of the installed onnx package."""

import warnings

import pytest
from onnx.backend.test.loader import load_model_tests
from onnx_cases import REASONS, failing_tests, run_case

import ferrule

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # Making the expected values overflows on purpose.
    CASES = {case.name: case for kind in ("node", "simple") for case in load_model_tests(kind=kind)}
FAILING = failing_tests()

# How a test that is listed for each reason must fail.
SYMPTOMS = {
    "training": (ferrule.Error, "preview.training"),
    "preview": (ferrule.Error, "ai.onnx.preview"),
    "image": (ferrule.Error, "JPEG"),
    "random": (AssertionError, "Mismatched elements"),
}


@pytest.mark.parametrize("name", sorted(CASES.keys() - FAILING.keys()))
def test_passes(name):
    run_case(CASES[name])


@pytest.mark.parametrize("name", FAILING)
def test_fails_for_the_listed_reason(name):
    case, reason = CASES[name], FAILING[name]
    assert reason in REASONS
    if reason == "random":
        operators = {node.op_type for node in case.model.graph.node}
        assert operators & {"Bernoulli", "Dropout", "RandomUniformLike"}
    error, text = SYMPTOMS[reason]
    with pytest.raises(error, match=text):
        run_case(case)

"""The error budget on the stand-in for a GPU."""

import pytest
from onnx import numpy_helper
from precision_support import build, chain, like, load, rows, worst_error
from small_networks import FAMILIES
from standin import IS_ON_STANDIN, _on_the_standin  # noqa: F401

import ferrule


def test_the_layers_around_an_overflow_of_fp16_are_kept_in_fp32():
    # The weights fit, as do the results for small inputs.
    model, samples = chain({"fc3": 1e3, "fc4": 1e-3}), rows(4, scale=300)
    engine, notices = build(model, device="cuda", precision="fp16", calibrate=samples)
    assert engine.report.measurement.error == float("inf")
    assert "an output is not finite" in notices[0]
    assert load(engine.to_bytes())[0].report.measurement.error == float("inf")

    engine, _ = build(model, device="cuda", precision="fp16", calibrate=samples, max_error=0.005)
    assert engine.report.wide_layers == {"fc3": "error", "fc4": "error"}
    assert engine.report.measurement.narrow_share > 0.7
    for device in ("cuda", "cuda:1", "cpu") if IS_ON_STANDIN else ("cuda", "cpu"):
        loaded, _ = load(engine.to_bytes(), device=device)
        assert (loaded.report.precision, len(loaded.report.wide_layers)) == ("fp16", 2)
        assert worst_error(loaded, model, rows(4, seed=2, scale=300)) <= 0.005


def test_attention_whose_operands_overflow_is_kept_in_fp32():
    model, feeds = FAMILIES["bert"]()
    matmuls = [node for node in model.graph.node if node.op_type == "MatMul"]
    weights = {each.name: each for each in model.graph.initializer}
    values, mixing, output = matmuls[3:6]
    for node, factor in ((values, 6e4), (output, 1 / 6e4)):
        old = weights[node.input[1]]
        old.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(old) * factor, old.name))
    samples = like(feeds, 2)
    engine, _ = build(model, device="cuda", precision="fp16", calibrate=samples, max_error=0.01)
    assert set(engine.report.wide_layers) == {n.output[0] for n in (values, mixing, output)}
    assert worst_error(engine, model, samples) <= 0.01


@pytest.mark.parametrize("precision", ["tf32", "bf16"])
def test_a_tighter_budget_is_met_with_some_convolutions_in_fp32(precision):
    model, feeds = FAMILIES["resnet"]()
    options = {"device": "cuda", "precision": precision, "calibrate": [feeds]}
    budget = build(model, **options)[0].report.measurement.error * 0.7
    engine, _ = build(model, **options, max_error=budget)
    assert 0 < engine.report.measurement.narrow_share < 1
    assert worst_error(engine, model, [feeds]) <= budget * 1.01


def test_fp32_and_fp16_layers_may_share_weights():
    model = chain({"fc1": 1e3, "fc3": 1e-3}, count=5)
    model.graph.node[4].input[1] = "fc0.w"
    samples = rows(2, scale=300)
    engine, _ = build(model, device="cuda", precision="fp16", calibrate=samples, max_error=0.005)
    assert list(engine.report.wide_layers) == ["fc1", "fc2", "fc3"]


def test_int8_is_for_the_cpu():
    with pytest.raises(ferrule.Error, match='"int8" is not available on the device "cuda"'):
        build(chain(), device="cuda", precision="int8")
    engine, notices = load(build(chain(), precision="int8")[0].to_bytes(), device="cuda")
    assert "built for int8 on the CPU, and runs in fp32 on a GPU" in notices[0]
    assert worst_error(engine, chain(), rows(1)) < 1e-5

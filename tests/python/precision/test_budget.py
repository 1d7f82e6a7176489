"""The error budget on the CPU."""

import re

import numpy as np
import pytest
from onnx import helper
from precision_support import WIDTH, build, chain, like, rows, worst_error
from small_networks import FAMILIES, Network
from support import make_model

import ferrule


def with_outliers():
    """Convolutions, of which "victim" reads a channel a thousand times as large as the others."""
    n = Network(image=np.random.default_rng(1).uniform(-2, 2, (1, 16, 6, 6)).astype(np.float32))
    x = "image"
    gains = np.float32([1000] + [1] * 15)
    for layer in range(8):
        weights = np.linalg.qr(n.weights(16, 16))[0].astype(np.float32)
        weights = weights * gains[:, None] if layer == 3 else weights
        weights = weights / gains if layer == 4 else weights
        x = n("Conv", x, weights[:, :, None, None])
        n.nodes[-1].name = "victim" if layer == 4 else f"conv{layer}"
        x = n("LeakyRelu", x, alpha=0.7)
    return n.finish(x)


def test_the_layer_that_reads_outliers_is_kept_in_fp32():
    model, feeds = with_outliers()
    samples, fresh = like(feeds, 16), like(feeds, 8, seed=2)
    assert worst_error(build(model, precision="int8", calibrate=samples)[0], model, fresh) > 0.3
    engine, _ = build(model, precision="int8", calibrate=samples, max_error=0.06)
    report = engine.report
    assert report.wide_layers == {"victim": "error"}
    assert report.measurement.error <= report.measurement.max_error == 0.06
    assert report.measurement.narrow_share > 0.8
    assert worst_error(engine, model, fresh) <= 0.06
    assert re.search(r"kept in fp32 +\(error\) victim\n", str(report))


def uneven(large, small):
    """Factors for a layer's columns. A layer that undoes them needs both ends in every filter."""
    return np.resize([large, small], WIDTH)


def test_layers_beyond_the_range_of_fp16_are_kept_in_fp32():
    gains = uneven(1e8, 1e-4)
    model = chain({"fc3": gains, "fc4": 1 / gains[:, None]})
    engine, notices = build(model, precision="fp16")
    assert engine.report.wide_layers == {"fc3": "range"}
    assert 'beyond the range of fp16, so it keeps "fc3" in fp32' in notices[0]
    assert 0.02 < worst_error(engine, model, rows(8, seed=2)) < 1

    engine, _ = build(model, precision="fp16", calibrate=rows(8), max_error=0.002)
    assert engine.report.wide_layers == {"fc3": "range", "fc4": "error"}
    assert engine.report.measurement.narrow_share > 0.7
    assert worst_error(engine, model, rows(8, seed=2)) <= 0.002


def test_a_factor_that_is_folded_into_weights_counts_for_their_range():
    model = chain(count=1)
    model.graph.node[1].CopyFrom(helper.make_node("Mul", ["fc0.y", "gain"], ["fc0.z"]))
    model.graph.initializer.append(helper.make_tensor("gain", 1, [], [1e6]))
    engine, _ = build(model, precision="fp16")
    assert engine.report.wide_layers == {"fc0": "range"}
    assert worst_error(engine, model, rows(1)) < 1e-6


def test_the_culprit_is_found_among_more_layers_than_are_tried_alone():
    gains = uneven(1e4, 1e-8)
    model = chain({"fc76": gains, "fc77": 1e-4 / gains[:, None], "fc78": 1e4}, count=120)
    stages = []
    engine, _ = build(
        model,
        precision="fp16",
        calibrate=rows(2),
        max_error=0.01,
        on_progress=lambda stage, *_: stages.append(stage),
    )
    assert [name for name, why in engine.report.wide_layers.items() if why == "error"] == ["fc77"]
    assert 0 < stages.count("finding sensitive layers") < 100


@pytest.mark.parametrize("family", FAMILIES)
def test_a_tighter_budget_is_met_with_some_layers_reduced(family):
    model, feeds = FAMILIES[family]()
    samples = like(feeds, 12)
    loose = build(model, precision="int8", calibrate=samples)[0].report.measurement
    engine, _ = build(model, precision="int8", calibrate=samples, max_error=loose.error / 2)
    assert engine.report.wide_layers
    assert engine.report.measurement.narrow_share < loose.narrow_share
    assert worst_error(engine, model, samples) <= loose.error / 2


def test_a_budget_that_holds_anyway_keeps_nothing_in_fp32():
    assert not build(chain(), precision="int8", calibrate=rows(8), max_error=1)[
        0
    ].report.wide_layers


def test_a_budget_that_cannot_be_met_gives_the_best_that_can():
    with pytest.raises(ferrule.Error, match="at most 1e-06 cannot be had in int8") as caught:
        build(chain(), precision="int8", calibrate=rows(8), max_error=1e-6)
    best, name = re.search(r'the best is (\S+), with only "(\w+)"', str(caught.value)).groups()
    engine, _ = build(chain(), precision="int8", calibrate=rows(8), max_error=float(best) * 1.01)
    assert {f"fc{i}" for i in range(10)} - set(engine.report.wide_layers) == {name}


def test_without_the_instructions_bf16_is_float32_and_says_so(monkeypatch):
    monkeypatch.setenv("FERRULE_ISA", "baseline")
    engine, notices = build(chain(), precision="bf16", calibrate=rows(2), max_error=0.01)
    assert "runs in fp32" in notices[0]
    assert "AVX-512 BF16" in notices[0]
    report = engine.report
    assert (report.precision, report.measurement.error) == ("fp32", 0)
    # Another machine must not reduce the precision of what was never measured.
    assert list(report.wide_layers.values()) == ["speed"] * 10


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_a_recurrent_layer_stays_in_float32(precision):
    n = np.random.default_rng(0)
    weights = {"w": n.standard_normal((1, 64, 64)), "r": n.standard_normal((1, 64, 16))}
    weights = {name: (w / 8).astype(np.float32) for name, w in weights.items()}
    samples = [{"x": sample["x"][:, None]} for sample in rows(4)]
    node = helper.make_node("LSTM", ["x", "w", "r"], ["y"], hidden_size=16)
    model = make_model([node], samples[0], ["y"], weights)
    engine, _ = build(model, precision=precision, calibrate=samples, max_error=1e-6)
    assert worst_error(engine, model, samples) == 0

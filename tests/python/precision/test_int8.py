"""Calibration for int8."""

import numpy as np
import pytest
from onnx import helper, numpy_helper
from precision_support import WIDTH, build, chain, like, rows, worst_error
from small_networks import FAMILIES
from support import make_model, parse

import ferrule


@pytest.mark.parametrize("family", FAMILIES)
def test_a_small_network_agrees_with_float32_as_its_report_says(family):
    model, feeds = FAMILIES[family]()
    samples = like(feeds, 16)
    engine, notices = build(model, precision="int8", calibrate=samples)
    report = engine.report
    measured = report.measurement
    assert (notices, report.precision, report.wide_layers) == ([], "int8", {})
    assert (measured.samples, measured.held_out_samples, measured.max_error) == (16, 4, None)
    assert measured.target == report.target
    assert measured.narrow_share > 0.5
    assert min(measured.seconds, measured.float32_seconds) > 0
    assert measured.error == pytest.approx(worst_error(engine, model, samples), rel=1e-3)
    assert 1e-4 < worst_error(engine, model, like(feeds, 8, seed=2)) < 0.05
    assert f"{measured.error:.3g} against fp32" in str(report)


def test_nothing_is_lowered_or_measured_unless_asked():
    report = build(chain())[0].report
    assert (report.precision, report.measurement, report.wide_layers) == ("fp32", None, {})


def test_only_convolutions_need_samples():
    model, feeds = FAMILIES["bert"]()
    engine, _ = build(model, precision="int8")
    assert engine.report.measurement is None
    assert 1e-4 < worst_error(engine, model, [feeds]) < 0.05
    with pytest.raises(ferrule.Error, match="needs typical inputs for a model with convolutions"):
        build(FAMILIES["resnet"]()[0], precision="int8")


def test_outlying_channels_go_into_the_weights():
    gains = np.where(np.arange(WIDTH) % 32 == 0, 1000, 1)
    model = chain({"fc1": gains, "fc2": 1 / gains[:, None]}, count=4)
    assert worst_error(build(model, precision="int8")[0], model, rows(8, seed=2)) > 0.3
    engine, _ = build(model, precision="int8", calibrate=rows(16))
    assert worst_error(engine, model, rows(8, seed=2)) < 0.04


def test_the_bias_makes_up_for_weights_that_round_one_way():
    weights = np.full((WIDTH, 8), 0.4, np.float32)
    weights[0] = 127
    samples = [{"x": np.abs(sample["x"]) + 4} for sample in rows(16)]
    constants = {"w": weights, "b": np.zeros(8, np.float32)}
    model = make_model(
        [helper.make_node("Gemm", ["x", "w", "b"], ["y"])], samples[0], "y", constants
    )
    assert worst_error(build(model, precision="int8")[0], model, samples) > 0.1
    assert build(model, precision="int8", calibrate=samples)[0].report.measurement.error < 0.02


def test_a_model_of_halves_is_quantized_too():
    weights = numpy_helper.to_array(chain().graph.initializer[0]).astype(np.float16)
    samples = [{"x": sample["x"].astype(np.float16)} for sample in rows(8)]
    node = helper.make_node("MatMul", ["x", "w"], ["y"])
    model = make_model([node], samples[0], "y", {"w": weights})
    assert (
        2e-3 < build(model, precision="int8", calibrate=samples)[0].report.measurement.error < 0.02
    )


def test_in_a_branch_matmuls_are_dynamic_and_convolutions_in_fp32():
    model = parse("""g (float[1, 1, 2] x, bool c) => (y)
        <float[2, 2] m = {1, 0.3, 0.77, 2}, float[1, 1, 1] w = {3}> {
      y = If(c) <then_branch = a () => (p) { p = MatMul(x, m) },
                 else_branch = b () => (q) { q = Conv(x, w) }>
    }""")
    samples = [{"x": np.float32([[[1, 0.123]]]), "c": np.array(c)} for c in (True, False)]
    report = build(model, precision="int8", calibrate=samples)[0].report
    assert report.wide_layers == {"q": "unseen"}
    assert 0 < report.measurement.error < 0.02


def test_an_input_that_the_model_makes_infinite_keeps_its_layer_in_fp32():
    model = parse("""g (float[1, 2] x) => (y) <float[2, 2] m = {1, 0.3, 0.77, 2}> {
      e = Exp(x)
      y = MatMul(e, m)
    }""")
    report = build(model, precision="int8", calibrate={"x": np.float32([[1, 100]])})[0].report
    assert (report.wide_layers, report.measurement.error) == ({"y": "range"}, 0)


def test_the_error_of_integers_is_the_share_that_differs():
    model = parse("""g (float[4, 2] x) => (y) <float[2, 2] m = {1, 0, 0, 1}> {
      p = MatMul(x, m)
      y = ArgMax <axis = 1> (p)
    }""")
    x = np.float32([[100, 0], [0, 100], [50, 0], [50, 50.01]])
    assert build(model, precision="int8", calibrate={"x": x})[0].report.measurement.error == 0.25


def test_a_model_without_layers_says_so():
    _, notices = build(parse("g (float[2] x) => (y) { y = Relu(x) }"), precision="int8")
    assert "int8 changes nothing" in notices[0]


def test_weights_may_still_be_fed():
    model = chain(count=2)
    model.graph.input.append(helper.make_tensor_value_info("fc0.w", 1, (WIDTH, WIDTH)))
    engine, _ = build(model, precision="int8", calibrate=rows(8))
    fed = rows(1)[0] | {"fc0.w": np.eye(WIDTH, dtype=np.float32)}
    assert 1e-4 < worst_error(engine, model, [fed]) < 0.05


def test_samples_of_zeros_calibrate_nothing():
    engine, notices = build(chain(count=2), precision="int8", calibrate=rows(8, scale=0))
    assert list(engine.report.wide_layers.values()) == ["unseen"] * 2
    assert any("no layer could be calibrated" in notice for notice in notices)


def test_the_factor_of_a_missing_bias_does_not_scale_its_correction():
    weights = np.random.default_rng(0).standard_normal((WIDTH, 8)).astype(np.float32)
    node = helper.make_node("Gemm", ["x", "w"], ["y"], beta=100.0)
    model = make_model([node], rows(1)[0], ["y"], {"w": weights})
    samples = [{"x": sample["x"] + 3} for sample in rows(8)]
    engine, _ = build(model, precision="int8", calibrate=samples)
    assert engine.report.measurement.narrow_share == 1
    assert worst_error(engine, model, samples) < 0.02


def test_a_build_that_drops_an_engines_precision_says_so():
    engine, _ = build(chain(count=2), precision="int8", calibrate=rows(8))
    again, notices = build(engine.to_bytes(), workspace=1 << 30)
    assert again.report.precision == "fp32"
    assert any("was built in int8" in notice for notice in notices)


@pytest.mark.parametrize(
    ("options", "precision"),
    [({}, "int8"), ({"device": "cpu"}, "int8"), ({"precision": "fp32"}, "fp32")],
)
def test_an_engine_keeps_its_precision_unless_another_is_asked_for(options, precision):
    engine, _ = build(chain(count=2), precision="int8", calibrate=rows(8))
    again, notices = build(engine.to_bytes(), **options)
    assert again.report.precision == precision
    assert notices == []

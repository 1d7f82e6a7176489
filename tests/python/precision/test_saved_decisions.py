"""What an engine file keeps of a lower precision."""

import pickle

import numpy as np
import pytest
from precision_support import build, chain, like, load, rows, worst_error
from small_networks import FAMILIES
from support import assert_close, instruction_sets, run_engine

import ferrule


@pytest.mark.parametrize("family", ["resnet", "bert"])
def test_another_instruction_set_lowers_to_the_same_decisions(family, monkeypatch):
    model, feeds = FAMILIES[family]()
    samples = like(feeds, 12)
    budget = build(model, precision="int8", calibrate=samples)[0].report.measurement.error * 0.8
    engine, _ = build(model, precision="int8", calibrate=samples, max_error=budget)
    content, report = engine.to_bytes(), engine.report
    same, notices = load(content)
    assert (notices, same.report) == ([], report)
    assert_close(run_engine(same, feeds), run_engine(engine, feeds), 0)
    assert pickle.loads(pickle.dumps(engine)).report.measurement == report.measurement

    for isa in instruction_sets():
        monkeypatch.setenv("FERRULE_ISA", isa)
        other, notices = load(content)
        assert other.report.precision == "int8"
        assert other.report.wide_layers == report.wide_layers
        assert other.report.measurement == report.measurement
        if other.report.target != report.target:
            assert "building it again" in notices[0]
            assert f'measured on "{report.target}"' in notices[1]
            assert len(notices) == 2
        # Sums in another order can tip a value to the next level.
        assert worst_error(other, model, samples) == pytest.approx(report.measurement.error, 0.2)
        assert not load(other.to_bytes())[1]


def test_the_samples_are_not_stored():
    samples = rows(4)
    content = build(chain(), precision="int8", calibrate=samples)[0].to_bytes()
    assert not any(sample["x"][0, :2].tobytes() in content for sample in samples)


def test_new_limits_keep_the_calibration_only_with_its_precision():
    model, feeds = FAMILIES["resnet"]()
    engine, _ = build(model, precision="int8", calibrate=like(feeds, 4))
    content = engine.to_bytes()
    for options in ({"precision": "int8", "workspace": 1 << 30}, {"tune": 0.01}):
        again, _ = build(content, **options)
        assert again.report.measurement == engine.report.measurement
        assert_close(run_engine(again, feeds), run_engine(engine, feeds), 0)
    assert build(content, precision="fp16")[0].report.measurement is None
    assert build(content, precision="int8", calibrate=feeds)[0].report.measurement.samples == 1


def test_bf16_is_kept_for_a_machine_that_has_it(monkeypatch):
    here = build(chain(), precision="bf16")[0]
    with monkeypatch.context() as patch:
        patch.setenv("FERRULE_ISA", "baseline")
        plain, notices = load(here.to_bytes())
        assert (plain.report.precision, "runs in fp32" in notices[0]) == ("fp32", True)
        assert worst_error(plain, chain(), rows(1)) == 0
    back, _ = load(plain.to_bytes())
    assert back.report.precision == here.report.precision
    assert np.array_equal(*(each.run(rows(1)[0])["fc9.z"] for each in (back, here)))


def test_damage_to_the_decisions_is_an_error():
    content = build(chain(), precision="int8")[0].to_bytes()
    with pytest.raises(ferrule.Error, match="precisions do not match their checksum"):
        load(content.replace(b'"dynamic"', b'"dynamix"', 1))


def test_nodes_without_a_usable_name_go_by_their_output():
    model = chain({"fc0": 1e6, "fc1": 1e6, "fc2": 1e6, "fc3": 1e6}, count=4)
    for node, name in zip(model.graph.node[::2], ["", "twice", "twice", "ÿÿ"], strict=True):
        node.name = name
    content = model.SerializeToString().replace("ÿÿ".encode(), b"\xff" * 4)
    engine, _ = load(build(content, precision="fp16")[0].to_bytes())
    assert list(engine.report.wide_layers) == ["fc0.y", "fc1.y", "fc2.y", "fc3.y"]

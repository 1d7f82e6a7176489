"""What the first release stored opens whole. The files in format1 must never be made again."""

import hashlib
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image
from support import assert_close, run_ort

import ferrule

FOLDER = Path(__file__).with_name("format1")
# An image, ONNX Runtime's float32 scores for it, and those that the int8 engines gave.
VALUES = np.load(FOLDER / "values.npz")
FEEDS = {"image": VALUES["image"]}
TOLERANCES = {"fp32": 1e-5, "fp16": 2e-3, "bf16": 2e-2, "tf32": 1e-5, "int8": 2e-2}
ENGINES = [*TOLERANCES, "int8_budget"]


def load(name):
    notices = []
    engine = ferrule.load(FOLDER / f"{name}.engine", device="cpu", on_notice=notices.append)
    assert not any("fits no layer" in notice or "damaged" in notice for notice in notices)
    return engine


def test_the_files_are_as_they_were_released():
    content = b"".join(path.read_bytes() for path in sorted(FOLDER.iterdir()))
    assert hashlib.sha256(content).hexdigest()[:16] == "2072a046178c9135"


@pytest.mark.parametrize("name", ENGINES)
def test_an_engine_runs_and_saves_again(name):
    engine, tolerance = load(name), TOLERANCES[name.removesuffix("_budget")]
    for each in (engine, ferrule.load(engine.to_bytes(), on_notice=id)):
        assert_close(each.run(FEEDS)["scores"], VALUES["float32"], tolerance)
        assert each.metadata.properties == {"labels": "zéro, one"}
    moved = engine.run({**FEEDS, "offset": np.zeros(16, np.float32)})["scores"]
    assert_close(moved + 0.25, VALUES["float32"], tolerance)


@pytest.mark.parametrize("name", ENGINES)
def test_an_engine_still_holds_its_model(name, ferrule_command):
    shutil.copy(FOLDER / f"{name}.engine", "saved")
    ferrule_command.call("convert saved -o model.onnx")
    assert [function.name for function in onnx.load("model.onnx").functions] == ["Gate"]
    assert_close(run_ort("model.onnx", FEEDS), [VALUES["float32"]])


@pytest.mark.parametrize(
    ("name", "allowed", "refused"),
    [("fp32", [2, 4], [1, 5]), ("fp16", [2], [1, 3]), ("bf16", [1, 4], [5]), ("tf32", [4], [5])],
)
def test_an_engine_keeps_its_limits(name, allowed, refused):
    engine = load(name)
    for batch in allowed:
        assert len(engine.run({"image": np.ones((batch, 3, 8, 8), np.float32)})["scores"]) == batch
    for batch in refused:
        with pytest.raises(ferrule.Error, match="was built for"):
            engine.run({"image": np.ones((batch, 3, 8, 8), np.float32)})


@pytest.mark.parametrize(
    ("name", "fp32_layers"), [("int8", {}), ("int8_budget", {"conv2": "error"})]
)
def test_an_engine_keeps_its_calibration(name, fp32_layers, ferrule_command):
    engine = load(name)
    assert (engine.report.precision, engine.report.wide_layers) == ("int8", fp32_layers)
    measurement = engine.report.measurement
    assert (measurement.samples, measurement.held_out_samples) == (32, 8)
    assert measurement.max_error == (0.0077 if fp32_layers else None)
    # Other scales would round differently, and so be as far from these values as float32 is.
    rounding = np.linalg.norm(VALUES[name] - VALUES["float32"])
    shutil.copy(FOLDER / f"{name}.engine", "saved")
    ferrule_command.call("convert saved -o int8.onnx --precision int8")
    model = onnx.load("int8.onnx")
    assert np.linalg.norm(engine.run(FEEDS)["scores"] - run_ort(model, FEEDS)[0]) < rounding / 4
    # The stored values had one dynamic range for the whole batch, where each row now has its own.
    for node in model.graph.node:
        if node.op_type in ("ReduceMin", "ReduceMax"):
            del node.attribute[:], node.input[1:]
    del model.graph.value_info[:]
    assert np.linalg.norm(run_ort(model, FEEDS)[0] - VALUES[name]) < rounding / 4


@pytest.mark.parametrize("name", ["int8", "int8_budget"])
def test_a_stored_engine_keeps_the_samples_of_a_batch_apart(name):
    engine, image = load(name), VALUES["image"].copy()
    expected = engine.run(FEEDS)["scores"]
    for planted in (-9999, np.nan):
        image[1, :, 2:6, 2:6] = planted
        scores = engine.run({"image": image})["scores"]
        np.testing.assert_array_equal(scores[0], expected[0])
    assert np.isnan(scores[1]).all()


@pytest.mark.filterwarnings("ignore::ferrule.Notice")
def test_a_pickle_opens():
    content = (FOLDER / "fp32.engine").read_bytes()
    length = len(content).to_bytes(4, "little")
    engine = pickle.loads(
        b"\x80\x04cferrule._engine\n_unpickle\nB" + length + content + b"K\1\x86R."
    )
    assert_close(engine.run(FEEDS)["scores"], VALUES["float32"])


def test_the_pipeline_file_runs(ferrule_command):
    for name in ("pipeline.yaml", "detector.engine"):
        shutil.copy(FOLDER / name, name)
    Path("labels.txt").write_text("thing\n")
    Image.new("RGB", (64, 32), (204,) * 3).save("wide.png")
    Image.new("RGB", (32, 32), (102,) * 3).save("square.png")
    records = map(json.loads, ferrule_command.text("stream pipeline.yaml").splitlines())
    found = sorted(
        (record["source"], [(each["label"], each["score"]) for each in record["detections"]])
        for record in records
    )
    wide = ("wide.png", [("thing", pytest.approx(0.624, abs=1e-3)), ("0", pytest.approx(0.05))])
    assert found == [("square.png", [("thing", 0.4), ("0", 0.05)]), wide, wide]
    assert Image.open("drawn-square.png").size == (32, 32)

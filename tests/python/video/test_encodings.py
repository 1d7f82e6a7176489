"""The text of labels and pipeline files, and what their errors may quote."""

from pathlib import Path

import onnx
import pytest
from media import METER_FLAGS, METER_OPTIONS, records, save_meter
from PIL import Image
from support import parse

import ferrule

PIPELINE = """\
version: 1
models:
  meter: {path: meter.onnx, decoder: boxes, score: 0, labels: labels.txt}
stages:
  read: {type: source, path: été.png}
  prepare: {type: preprocess, from: read}
  infer: {type: infer, from: prepare}
  boxes: {type: decode, from: infer}
  log: {type: jsonl, from: boxes, path: "-"}
"""
LABEL = "café “noir”"


@pytest.fixture(autouse=True)
def folder(ferrule_command):
    save_meter()
    Image.new("RGB", (32, 32), "grey").save("été.png")
    Path("labels.txt").write_bytes(f"{LABEL}\r\nthé\r\nlait\r\n".encode("cp1252"))


def label_in(text):
    (record,) = records(text)
    return record["detections"][0]["label"]


def test_labels_of_a_detector(ferrule_command):
    line = f"detect meter.onnx été.png {METER_FLAGS} --labels labels.txt"
    assert label_in(ferrule_command.text(f"{line} --encoding windows-1252")) == LABEL
    message = ferrule_command.error(line, 1)
    assert "labels.txt: line 1: " in message
    assert "--encoding" in message


def test_labels_of_a_classifier(ferrule_command):
    onnx.save(parse("g () => (y) { y = Constant <value = float[3] {1, 0, 0}> () }"), "m.onnx")
    line = "run m.onnx --labels labels.txt"
    assert f"%  {LABEL}\n" in ferrule_command.text(f"{line} --encoding cp1252")
    assert "--encoding" in ferrule_command.error(line, 1)


def test_labels_in_python():
    options = {**METER_OPTIONS, "labels": "labels.txt"}
    (frame,) = ferrule.stream.detect("meter.onnx", "été.png", **options, encoding="cp1252")
    assert frame.detections[0].label == LABEL
    with pytest.raises(ferrule.Error, match="line 1: the text is not UTF-8"):
        ferrule.stream.detect("meter.onnx", "été.png", **options)


def test_a_pipeline_file(ferrule_command):
    Path("p.yaml").write_bytes(PIPELINE.encode("cp1252"))
    assert label_in(ferrule_command.text("stream p.yaml --encoding windows-1252")) == LABEL
    message = ferrule_command.error("stream p.yaml", 1)
    assert message.startswith("error: p.yaml, line 5: the text is not UTF-8")
    assert "--encoding" in message


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_models_labels_may_have_their_own_encoding(encoding, ferrule_command):
    text = PIPELINE.replace("labels.txt", "labels.txt, encoding: windows-1252")
    Path("p.yaml").write_bytes(text.encode(encoding))
    assert label_in(ferrule_command.text("stream p.yaml")) == LABEL


ADDRESS = "rtsp://ann:hunter2@127.0.0.1:1/live"


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("path: été.png", f'"{ADDRESS}": 1'),
        ("from: read", f'from: "{ADDRESS}"'),
        ("path: meter.onnx", f'path: "{ADDRESS}"'),
    ],
)
def test_an_address_in_the_wrong_place_of_a_pipeline_is_not_shown(right, wrong, ferrule_command):
    text = PIPELINE.replace(", labels: labels.txt", "").replace(right, wrong)
    Path("p.yaml").write_bytes(text.encode())
    message = ferrule_command.error("stream p.yaml", 1)
    assert "127.0.0.1:1" in message
    assert "hunter2" not in message


@pytest.mark.parametrize(
    ("line", "status"),
    [(f"inspect {ADDRESS}", 1), (f"stream p.yaml {ADDRESS}", 2)],
)
def test_an_address_in_the_wrong_place_of_a_command_is_not_shown(line, status, ferrule_command):
    message = ferrule_command.error(line, status)
    assert "127.0.0.1:1" in message
    assert "hunter2" not in message

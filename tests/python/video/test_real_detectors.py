"""Compares real detectors with a reference that uses OpenCV and ONNX Runtime."""

import subprocess
import sys

import cv2
import numpy as np
import pytest
from locations import BUILD, ROOT
from media import count_frames, records

import ferrule

sys.path.append(str(ROOT / "bench"))
from opencv_loop import Ultraface, Yolox, frames_of

PICTURES = ["astronaut.png", "cameraman.png", "cat.png", "coffee.png", "highway.jpg"]
MARGIN = 0.03


def iou(a, b):
    def area(box):
        return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)

    common = area([*np.maximum(a[:2], b[:2]), *np.minimum(a[2:], b[2:])])
    return common / (area(a) + area(b) - common)


def assert_same_boxes(record, expected, threshold):
    """Each box well above the threshold, in either result, has a match in the other result."""
    found = [(each["class"], each["score"], each["box"]) for each in record["detections"]]
    for these, those in ((found, expected), (expected, found)):
        for kind, score, box in these:
            assert score < threshold + MARGIN or any(
                kind == other[0] and abs(score - other[1]) <= MARGIN and iou(box, other[2]) >= 0.95
                for other in those
            ), (record["source"], record["frame"], found, expected)


@pytest.mark.parametrize(
    ("model", "preset", "loop", "threshold", "label"),
    [
        ("yolox_nano", "yolox", Yolox, 0.3, "person"),
        ("ultraface_rfb320", "ultraface", Ultraface, 0.7, "face"),
    ],
)
def test_pictures(model, preset, loop, threshold, label, shared, ferrule_command):
    path = shared / f"models/{model}.onnx"
    found = records(ferrule_command.text(f"detect {path} {shared}/media --preset {preset}"))
    assert [record["source"] for record in found] == [f"{shared}/media/{n}" for n in PICTURES]
    assert found[0]["detections"][0]["label"] == label
    reference = loop(path, threshold)
    for record in found:
        assert (record["frame"], record["timestamp"]) == (0, 0)
        assert_same_boxes(record, reference(cv2.imread(record["source"])), threshold)


def test_video(shared, ferrule_command, tmp_path):
    model, video = shared / "models/yolox_nano.onnx", shared / "media/highway.mp4"
    figures = ferrule_command.json(
        f"detect {model} {video} --preset yolox --score 0.3 --jsonl out.jsonl --annotate out.mp4"
    )
    found = records((tmp_path / "out.jsonl").read_text())
    assert [record["frame"] for record in found] == list(range(38))
    assert [record["timestamp"] for record in found] == pytest.approx(np.arange(38) / 25)
    reference = Yolox(model, 0.3)
    for record, frame in zip(found, frames_of(video), strict=True):
        assert sum(each["label"] == "car" for each in record["detections"]) >= 2
        assert_same_boxes(record, reference(frame), 0.3)
    assert figures["frames"] == count_frames("out.mp4") == 38
    assert [stage["frames"] for stage in figures["stages"]] == [38] * 6

    frames = list(ferrule.stream.detect(model, video, preset="yolox"))
    assert [len(frame.detections) for frame in frames] == [len(r["detections"]) for r in found]


def test_the_example_with_a_stage_of_its_own(shared):
    picture = shared / "media/highway.jpg"
    command = [BUILD / "examples/count_cars", shared / "models/yolox_nano.onnx", picture]
    assert subprocess.check_output(command, text=True) == f"{picture} 0 2\n"

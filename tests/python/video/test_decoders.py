"""Each kind of detector's export under each preset: the right boxes, or an error."""

import math
import warnings

import cv2
import numpy as np
import onnx
import pytest
from media import records
from onnx import helper, numpy_helper
from PIL import Image
from support import parse

import ferrule
from ferrule.stream import detect

SIDE = 96
CELLS = 12 * 12 + 6 * 6 + 3 * 3
NAMES = {"names": "{0: 'cat', 1: 'dog'}"}
NMS = {"args": "{'batch': 1, 'nms': True}"}
CORNERS, CENTRED = [8, 24, 40, 40], [24, 32, 32, 16]
# Turned by a quarter, it covers the same pixels.
TURNED, ANGLE = [24, 32, 16, 32], math.pi / 2
POINTS, MASK = [30, 30, 0.9] * 17, [0.95, -1.5] * 16
PROTOTYPES = np.zeros((1, 32, SIDE // 4, SIDE // 4))
PRESETS = ["yolox", "yolov5", "yolo11", "yolov10", "ultraface"]


@pytest.fixture(autouse=True)
def photo(ferrule_command):
    Image.new("RGB", (SIDE, SIDE)).save("photo.png")


def model_of(outputs, metadata=None):
    names = [f"y{i}" for i in range(len(outputs))]
    nodes = " ".join(f"{name} = Identity({name}_value)" for name in names)
    model = parse(f"g (float[1, 3, {SIDE}, {SIDE}] x) => ({', '.join(names)}) {{ {nodes} }}")
    for name, output in zip(names, outputs, strict=True):
        value = numpy_helper.from_array(np.asarray(output, np.float32), f"{name}_value")
        model.graph.initializer.append(value)
    helper.set_model_props(model, metadata or {})
    return model


def found_in(outputs, metadata=None, **options):
    (frame,) = detect(ferrule.build(model_of(outputs, metadata), threads=1), "photo.png", **options)
    return frame.detections


def rows(count, *first, rest=0):
    """A batch of one with these rows, and then `rest` in all the others."""
    table = np.zeros((1, count, len(first[0])))
    table[0] = rest
    table[0, : len(first)] = first
    return table


def columns(*first, rest=0):
    return rows(CELLS, *first, rest=rest).transpose(0, 2, 1)


def anchors(count, *extras):
    return rows(count, [*CENTRED, 0.8, 0, 1, *extras], rest=[50, 50, 9, 9, 0.01, 0.5, 0.5, *extras])


RAW = [3, 4, math.log(4), math.log(2), 0.8, 0, 1]
DECODED = [*CORNERS, 0.8, 1]
SCORED = [*CENTRED, 0, 0.8]
V8, BOTH = {"yolo11"}, {"yolo11", "yolov10"}
DETECT, POSE, SEGMENT, OBB = (
    {**NAMES, "task": task} for task in ("detect", "pose", "segment", "obb")
)
END_TO_END = {"end2end": "True"}
# Outputs with one box of class 1, their metadata, the presets that read them, and the advice.
EXPORTS = {
    "yolox": ([rows(CELLS, RAW, rest=[0.4, 0.6, 1, -0.2, 0.01, 0.5, 0.5])], {}, {"yolox"}, "yolox"),
    "yolov6": (
        [rows(CELLS, [*CENTRED, 1, 0, 0.8], rest=[50, 50, 9, 9, 1, 0, 0])],
        {},
        {"yolov5"},
        "yolov5",
    ),
    "yolov5": ([anchors(3 * CELLS)], NAMES, {"yolov5"}, "yolov5"),
    "yolov5, masks": ([anchors(3 * CELLS, *MASK), PROTOTYPES], {}, {"yolov5"}, "yolov5"),
    "yolov8": ([columns(SCORED)], DETECT, V8, "yolov8"),
    "pose": ([columns(SCORED + POINTS)], POSE, V8, "yolov8"),
    "masks": ([columns(SCORED + MASK), PROTOTYPES], SEGMENT, V8, "yolov8"),
    "masks, bare": ([columns(SCORED + MASK), PROTOTYPES], {}, V8, "yolov8"),
    "rotated": ([columns([*TURNED, 0, 0.8, ANGLE])], OBB, V8, "yolov8"),
    "nms": ([rows(300, DECODED)], DETECT | NMS, BOTH, "boxes"),
    "nms, pose": ([rows(300, DECODED + POINTS)], POSE | NMS, BOTH, "boxes"),
    "nms, masks": ([rows(50, DECODED + MASK), PROTOTYPES], SEGMENT | NMS, BOTH, "boxes"),
    "nms, rotated": ([rows(300, [*TURNED, 0.8, 1, ANGLE])], OBB | NMS, BOTH, "boxes"),
    "end to end": ([rows(CELLS, DECODED + POINTS)], POSE | END_TO_END, BOTH, "boxes"),
    "nms, bare": ([rows(25, DECODED)], {}, {"yolov10"}, "boxes"),
    "nms, bare pose": ([rows(300, DECODED + POINTS)], {}, {"yolov10"}, "boxes"),
    "nms, bare masks": ([rows(300, DECODED + MASK), PROTOTYPES], {}, {"yolov10"}, "boxes"),
    "ultraface": (
        [rows(500, [0.2, 0.8], rest=[1, 1e-4]), rows(500, np.divide(CORNERS, SIDE), rest=0.5)],
        {},
        {"ultraface"},
        "ultraface",
    ),
}


@pytest.mark.parametrize("export", EXPORTS)
def test_each_preset_finds_the_box_or_names_what_does(export):
    outputs, metadata, fitting, advice = EXPORTS[export]
    for preset in PRESETS:
        if preset in fitting:
            (found,) = found_in(outputs, metadata, preset=preset)
            assert (found.class_id, found.score) == (1, pytest.approx(0.8)), preset
            assert found.box == pytest.approx(CORNERS, abs=1e-3), preset
        else:
            named = "yolov10" if (preset, advice) == ("ultraface", "boxes") else advice
            with pytest.raises(ferrule.Error, match=f'for an input of .*"{named}"'):
                found_in(outputs, metadata, preset=preset)


@pytest.mark.parametrize(
    ("outputs", "metadata"),
    [
        pytest.param([columns(SCORED + POINTS)], {}, id="pose"),
        pytest.param([columns([*TURNED, 0, 0.8, -0.5])], {}, id="rotated"),
        pytest.param([rows(300, [*TURNED, 0.8, 1, 0.5])], {}, id="rotated with nms"),
        pytest.param([columns([*CENTRED, -3, 0.8], rest=-9)], {}, id="logits"),
        pytest.param([columns([*SCORED, 0.9])], DETECT, id="more classes than names"),
        pytest.param([rows(300, [0.5, 0.5, 0.2, 0.1, 0.8, 1])], DETECT, id="rt-detr"),
        pytest.param([[[0, *CORNERS, 1, 0.8]]], {}, id="yolov7 with nms"),
        pytest.param([np.full((1, 1000), 0.001)], {}, id="classifier"),
        pytest.param([np.ones((1, SIDE, SIDE))], {"task": "semantic"}, id="class map"),
    ],
)
def test_outputs_that_no_decoder_can_read_are_refused(outputs, metadata):
    for preset in PRESETS:
        with pytest.raises(ferrule.Error, match=r"the decoder|labels|no boxes"):
            found_in(outputs, metadata, preset=preset)


def test_a_yolox_that_decodes_its_boxes_needs_its_own_preprocessing():
    for preset in PRESETS:
        with pytest.raises(ferrule.Error, match=r'(?=.*the preset "yolox").*the decoder "yolov5"'):
            found_in([anchors(CELLS)], preset=preset)
    (found,) = found_in([anchors(CELLS)], preset="yolox", decoder="yolov5")
    assert found.box == pytest.approx(CORNERS)


def test_a_yolo_that_gives_fractions():
    output = columns([*np.divide(CENTRED, SIDE), 0, 0.8])
    with pytest.raises(ferrule.Error, match='Give the option "fractions"'):
        found_in([output], preset="yolo11")
    (found,) = found_in([output], preset="yolo11", fractions=True)
    assert found.box == pytest.approx(CORNERS, abs=1e-3)


@pytest.mark.parametrize("order", [1, -1])
def test_classes_that_are_floats(order):
    (found,) = found_in([rows(2, CORNERS), *[[[0.8, 0]], [[3, 0]]][::order]], decoder="boxes")
    assert (found.class_id, found.score) == (3, pytest.approx(0.8))


def test_rotated_boxes_suppress_each_other_by_their_own_overlap():
    boxes = np.random.default_rng(0).uniform([35, 35, 20, 4, -0.7], [60, 60, 50, 15, 2.3], (60, 5))
    shapes = [((x, y), (w, h), math.degrees(angle)) for x, y, w, h, angle in boxes]
    kept = []
    for shape in shapes:
        areas = [
            cv2.intersectConvexConvex(cv2.boxPoints(shape), cv2.boxPoints(other))[0]
            for other in kept
        ]
        sums = [np.prod(shape[1]) + np.prod(other[1]) for other in kept]
        if all(area / (both - area) <= 0.25 for area, both in zip(areas, sums, strict=True)):
            kept.append(shape)
    expected = [[*points.min(0), *points.max(0)] for points in map(cv2.boxPoints, kept)]
    output = columns(*([*box[:4], 0, 0.9 - i / 100, box[4]] for i, box in enumerate(boxes)))
    found = found_in([output], OBB, preset="yolo11", iou=0.25)
    assert 5 < len(found) < 50
    np.testing.assert_allclose([each.box for each in found], expected, atol=1e-3)


def test_coco_is_assumed_only_under_a_yolo_preset_and_said_once(ferrule_command):
    output = columns([*CENTRED, 0.8] + [0] * 79)
    onnx.save(model_of([output]), "m.onnx")
    for flags, label, notices in (("--preset yolov8", "person", 1), ("--decoder yolov8", "0", 0)):
        done = ferrule_command.call(f"detect m.onnx photo.png --loop 3 {flags}")
        assert [record["detections"][0]["label"] for record in records(done.stdout)] == [label] * 3
        assert done.stderr.count("COCO") == notices
    with pytest.warns(ferrule.Notice, match="COCO"):
        found_in([output], preset="yolo11")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert found_in([output], preset="yolo11", labels=["x"] * 80)[0].label == "x"


@pytest.mark.parametrize(
    "names", [r"{1: 'é\xa0😀', 0: 'a'}", r'{"0": "a", "1": "\u00e9\u00a0\ud83d\ude00"}']
)
def test_names_in_the_metadata_keep_their_numbers_and_letters(names):
    assert found_in([columns(SCORED)], {"names": names}, preset="yolo11")[0].label == "é\xa0😀"


def test_the_reported_pose_export(shared, ferrule_command):
    Image.new("RGB", (32, 32)).save("small.png")
    model = shared / "reports/detect_pose_with_nms/model.onnx"
    (record,) = records(ferrule_command.text(f"detect {model} small.png --preset yolo11"))
    person = {"class": 0, "label": "person", "score": 0.8, "box": [4, 6, 20, 30]}
    assert record["detections"] == [person]


@pytest.mark.parametrize(
    ("model", "own"), [("yolox_nano", "yolox"), ("ultraface_rfb320", "ultraface")]
)
def test_real_detectors_under_other_presets(model, own, shared):
    engine = ferrule.build(shared / f"models/{model}.onnx", threads=1)
    for preset in PRESETS:
        if preset != own:
            with pytest.raises(ferrule.Error, match=f'the preset "{own}"'):
                list(detect(engine, shared / "media/astronaut.png", preset=preset))

"""Each kind of detector's export under each preset: the right boxes, or an error."""

import math
import warnings
from pathlib import Path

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
# Rotated by 90 degrees, the box covers the same pixels.
TURNED, ANGLE = [24, 32, 16, 32], math.pi / 2
POINTS, MASK = [30, 30, 0.9] * 17, [0.95, -1.5] * 16
PROTOTYPES = np.zeros((1, 32, SIDE // 4, SIDE // 4))
PRESETS = ["yolox", "yolov5", "yolo11", "yolov10", "ultraface"]


@pytest.fixture(autouse=True)
def photo(ferrule_command):
    Image.new("RGB", (SIDE, SIDE)).save("photo.png")


def model_of(outputs, metadata=None):
    """`outputs` are a list, or a dict by name. All but arrays of int32 become float32."""
    if isinstance(outputs, dict):
        names, outputs = list(outputs), outputs.values()
    else:
        names = [f"y{i}" for i in range(len(outputs))]
    nodes = " ".join(f"{name} = Identity({name}_value)" for name in names)
    model = parse(f"g (float[1, 3, {SIDE}, {SIDE}] x) => ({', '.join(names)}) {{ {nodes} }}")
    for name, output in zip(names, outputs, strict=True):
        dtype = np.int32 if np.asarray(output).dtype == np.int32 else np.float32
        value = numpy_helper.from_array(np.asarray(output, dtype), f"{name}_value")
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
    "transposed": ([rows(CELLS, SCORED, rest=[50, 50, 9, 9, 1e-4, 1e-3])], {}, V8, "yolov8"),
    "transposed pose": ([rows(CELLS, SCORED + POINTS)], POSE, V8, "yolov8"),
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
        pytest.param([columns([*TURNED, 0.8, 0.5], rest=[9, 9, 9, 9, 0, 0.5])], {}, id="angles"),
        pytest.param([rows(100, [-5, 9, -3], rest=-5), rows(100, CORNERS)], {}, id="detr"),
        pytest.param([rows(100, [-5, -2]), rows(100, CORNERS)], {}, id="low logits"),
        pytest.param([rows(50, [0.5, 0.5, 0.2, 0.1, 0.1, 0.8], rest=0.3)], {}, id="odd queries"),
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


def head_of(numbers, extras, joined="y = Concat <axis = 1> (box, scores, extras)", batch=1):
    """A graph that ends as Ultralytics' heads do, in which one cell has a box of class 1.

    `numbers` follow its scores, and `extras` are the nodes that make those of `raw`.
    """
    box = np.divide(CENTRED, SIDE)
    table = columns([*box, -20, math.log(4), *numbers], rest=[*box, -20, -20, *numbers])
    model = parse(
        f"""g (float[{batch}, 3, {SIDE}, {SIDE}] x) => (y) <float zero = {{0}}, float one = {{1}},
            float quarter = {{0.25}}, float pi = {{{math.pi}}}, float step = {{0.004}},
            int64[3] sizes = {{4, 2, {len(numbers)}}}, int64[3] column = {{-1, 1, 1}},
            int64[4] grid = {{0, 0, 9, -1}}, int64[3] flat = {{0, 0, -1}}> {{
          mean = ReduceMean <axes = [1, 2, 3]> (x)
          level = Reshape(mean, column)
          nothing = Mul(level, zero)
          all = Add(table, nothing)
          box, logits, raw = Split <axis = 1> (all, sizes)
          scores = Sigmoid(logits)
          {extras}
          {joined}
        }}""",
        opset=13,
    )
    model.graph.initializer.append(numpy_helper.from_array(table.astype(np.float32), "table"))
    return model


def found_by(model):
    (frame,) = detect(model, "photo.png", preset="yolo11", fractions=True)
    return frame.detections


# A box's centre depends on the cosine and sine of its angle.
TURNING = """cosine = Cos(extras) sine = Sin(extras) both = Mul(cosine, sine)
    shift = Mul(both, zero) moved = Add(box, shift)"""
SQUASHED = "share = Sigmoid(raw) less = Sub(share, quarter) extras = Mul(less, pi)"
JOININGS = {
    "at once": "y = Concat <axis = 1> (moved, scores, extras)",
    "in turn": "two = Concat <axis = 1> (moved, scores) y = Concat <axis = -2> (two, extras)",
    "as rows": "z = Concat <axis = 1> (moved, scores, extras) y = Transpose <perm = [0, 2, 1]> (z)",
    "quantized": """q = QuantizeLinear(extras, step) back = DequantizeLinear(q, step)
        y = Concat <axis = 1> (moved, scores, back)""",
    "as a grid": """z = Concat <axis = 1> (moved, scores, extras) cells = Reshape(z, grid)
        y = Reshape(cells, flat)""",
}


@pytest.mark.parametrize("joining", JOININGS)
@pytest.mark.parametrize(("is_squashed", "batch"), [(True, 1), (False, "N")])
def test_the_graph_shows_a_small_angle_without_metadata(joining, is_squashed, batch):
    angle = 0.08
    share = angle / math.pi + 0.25
    raw = math.log(share / (1 - share)) if is_squashed else angle
    extras = SQUASHED if is_squashed else "extras = Identity(raw)"
    ferrule.build(head_of([raw], f"{extras} {TURNING}", JOININGS[joining], batch)).save("a.engine")
    points = cv2.boxPoints((CENTRED[:2], CENTRED[2:], math.degrees(angle)))
    (found,) = found_by("a.engine")
    assert (found.class_id, found.score) == (1, pytest.approx(0.8))
    assert found.box == pytest.approx([*points.min(0), *points.max(0)], abs=1e-3)


@pytest.mark.parametrize("point", [[0.9, 0.9, 0.01], [30, 30, 0.9]])
def test_the_graph_shows_key_points_without_metadata(point):
    (found,) = found_by(head_of(point * 5, "extras = Mul(raw, one)"))
    assert (found.class_id, found.score) == (1, pytest.approx(0.8))
    assert found.box == pytest.approx(CORNERS, abs=1e-3)


def test_the_graph_of_a_large_engine_is_read_without_its_file():
    model = head_of(
        [30, 30, 0.9],
        "ballast = MatMul(nothing, big) flat_sum = ReduceMax(ballast) extras = Add(raw, flat_sum)",
    )
    big = np.arange(3 << 20, dtype=np.float32)[None]
    model.graph.initializer.append(numpy_helper.from_array(big, "big"))
    ferrule.build(model).save("a.engine")
    engine = ferrule.load("a.engine")
    Path("a.engine").write_bytes(b"other content")
    (found,) = found_by(engine)
    assert (found.class_id, found.score) == (1, pytest.approx(0.8))


def test_a_number_after_the_scores_is_a_class_only_if_it_is_computed_as_one():
    found = found_by(head_of([-20], "extras = Sigmoid(raw)"))
    assert [each.class_id for each in found] == [1]
    with pytest.raises(ferrule.Error, match="export the model with Ultralytics' metadata"):
        found_by(head_of([-1.05], SQUASHED))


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


@pytest.mark.parametrize("scores", [[0.8], [0.01, 0.8], [0.01] * 79 + [0.8]], ids=len)
@pytest.mark.parametrize(("count", "background"), [(300, 0.02), (CELLS, 1e-4)])
def test_rows_of_class_scores_in_fractions(scores, count, background):
    rest = [0.5, 0.5, 0.1, 0.1] + [background] * len(scores)
    output = rows(count, [*np.divide(CENTRED, SIDE), *scores], rest=rest)
    for preset in PRESETS:
        with pytest.raises(ferrule.Error, match=r'the preset "yolov8"|the option "fractions"'):
            found_in([output], preset=preset)
    (found,) = found_in([output], preset="yolov8", fractions=True, labels=["x"] * len(scores))
    assert (found.class_id, found.score) == (len(scores) - 1, pytest.approx(0.8))
    assert found.box == pytest.approx(CORNERS, abs=1e-3)


def test_rows_that_start_with_the_class_are_refused_with_the_order_to_export():
    for preset in PRESETS:
        with pytest.raises(ferrule.Error, match="start with the class and the score"):
            found_in([[[2, 0.8, *CORNERS]]], preset=preset)
    (found,) = found_in([[[2, 0.5, 40, 40, 0.8, 1]]], preset="yolov10")
    assert found.box == pytest.approx([2, 0.5, 40, 40])


@pytest.mark.parametrize("class_id", [0, 1, 2])
@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_the_number_of_boxes_is_no_class_or_score(class_id, dtype):
    count, classes = np.array([[1]], dtype), np.array([[class_id]], dtype)
    for outputs in (
        [classes, [[CORNERS]], [[0.8]], count],
        [count, [[CORNERS]], [[0.8]], classes],
        [count, [[[*CORNERS, 0.8, class_id]]]],
        [[[CORNERS]], [[np.eye(3)[class_id] * 0.8]], count],
    ):
        (found,) = found_in(outputs, decoder="boxes")
        assert (found.class_id, found.score) == (class_id, pytest.approx(0.8))


def test_names_tell_outputs_of_one_shape_apart():
    one = {"boxes": [[CORNERS]], "scores": [[0.8]], "num_dets": np.int32([[1]])}
    assert [found.class_id for found in found_in(one, decoder="boxes")] == [0]
    two = {
        "num_dets": np.int32([1]),
        "boxes": [[CORNERS, [50, 50, 60, 60]]],
        "scores": [[0.8, 0.7]],
        "labels": np.int32([[3, 4]]),
        "anchors": np.int32([[17, 9]]),
    }
    assert [found.class_id for found in found_in(two, decoder="boxes")] == [3]
    with pytest.raises(ferrule.Error, match="only one output of an integer for each box"):
        found_in(list(two.values()), decoder="boxes")


def test_a_yolox_without_its_preset(shared, ferrule_command):
    model, picture = shared / "models/yolox_nano.onnx", shared / "media/astronaut.png"
    command = f"detect {model} {picture} --decoder yolox"
    assert "--preset yolox" in ferrule_command.call(command, status=2).stderr
    done = ferrule_command.call(f"{command} --scale 1 --order bgr")
    assert len(records(done.stdout)[0]["detections"]) == 1
    assert "preset" not in done.stderr
    with pytest.warns(ferrule.Notice, match='the preset "yolox"'):
        list(detect(ferrule.build(model, threads=1), picture, decoder="yolox"))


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

"""Paddle.js's detection operators against NumPy, natively and converted for ONNX Runtime."""

import numpy as np
import paddlejs_detectors as reference
import pytest
from paddlejs_checks import check_model, refusal_of
from paddlejs_writer import model, op, sample, write

import ferrule

IMAGE, CELLS = (22, 35), (3, 4)
VARIANCES = [0.1, 0.2, 0.3, 0.4]
BY_RATIO = {"min_sizes": [4, 9], "max_sizes": [7, 30], "aspect_ratios": [2, 3]}
BY_DENSITY = {"fixed_sizes": [4, 15.5], "fixed_ratios": [1, 2], "densities": [3, 1]}


def priors_model(kind, shape, outputs=("y", "v"), **attrs):
    ops = [
        op("pool2d", "x", "map", adaptive=True, ksize=CELLS),
        op(kind, {"Input": "map", "Image": "x"}, outputs, **{"variances": VARIANCES, **attrs}),
    ]
    shapes = {"x": (1, 3, *IMAGE), "map": (1, 3, *CELLS), "y": shape, "v": shape}
    return model(ops, shapes, fetch=["y", "v"])


def boxes_of(count, size):
    rng = np.random.default_rng(count)
    corners = rng.uniform(0, size, (count, 2))
    return np.float32(np.hstack([corners, corners + rng.uniform(size / 4, size, (count, 2))]))


@pytest.mark.parametrize(
    ("kind", "attrs"),
    [
        ("prior_box", {"min_sizes": [6]}),
        ("prior_box", BY_RATIO),
        ("prior_box", {**BY_RATIO, "flip": True, "clip": True}),
        ("prior_box", {**BY_RATIO, "flip": True, "min_max_aspect_ratios_order": True}),
        ("prior_box", {**BY_RATIO, "flip": True, "aspect_ratios": [1, 2, 0.5, 2]}),
        ("prior_box", {**BY_RATIO, "step_w": 8, "step_h": 5, "offset": 0.25}),
        ("prior_box", {**BY_RATIO, "step_w": 8, "max_sizes": []}),
        ("density_prior_box", BY_DENSITY),
        ("density_prior_box", {**BY_DENSITY, "flatten_to_2d": True}),
        ("density_prior_box", {**BY_DENSITY, "step_w": 16, "step_h": 11, "offset": 0}),
        ("density_prior_box", {**BY_DENSITY, "step_w": 16, "step_h": 11, "clip": True}),
    ],
)
def test_prior_boxes(tmp_path, kind, attrs):
    y = getattr(reference, kind)(CELLS, IMAGE, **attrs)
    content = priors_model(kind, y.shape, **attrs)
    check_model(tmp_path, content, sample(1, 3, *IMAGE), y=y, v=np.broadcast_to(VARIANCES, y.shape))


def test_prior_boxes_in_paddles_own_slots(tmp_path):
    y = reference.prior_box(CELLS, IMAGE, [6])
    content = priors_model("prior_box", y.shape, {"Boxes": "y", "Variances": "v"}, min_sizes=[6])
    check_model(tmp_path, content, sample(1, 3, *IMAGE), y=y, v=np.broadcast_to(VARIANCES, y.shape))


@pytest.mark.parametrize(
    ("kind", "attrs", "cause"),
    [
        ("prior_box", {}, '"min_sizes" must be a list of positive numbers'),
        ("prior_box", {**BY_RATIO, "aspect_ratios": [0]}, '"aspect_ratios" must be a list of pos'),
        ("prior_box", {**BY_RATIO, "max_sizes": [9]}, '"max_sizes" must be empty, or as long as'),
        ("prior_box", {**BY_RATIO, "variances": [1]}, '"variances" must be four numbers'),
        ("prior_box", BY_RATIO, 'its result is 3x4x8x4, but "y" is declared as 3x4x1x4'),
        ("density_prior_box", {**BY_DENSITY, "densities": [2]}, '"densities" must be a positive'),
        ("density_prior_box", {**BY_DENSITY, "densities": [2, 0]}, '"densities" must be a posit'),
        ("density_prior_box", {**BY_DENSITY, "densities": [1000, 1]}, "too many boxes"),
        ("density_prior_box", {**BY_DENSITY, "densities": [10**9, 1]}, "too many boxes"),
    ],
)
def test_damaged_prior_boxes_are_refused_by_name(tmp_path, kind, attrs, cause):
    message = refusal_of(tmp_path, priors_model(kind, (*CELLS, 1, 4), **attrs))
    assert f'the {kind} operator that makes "y"' in message
    assert cause in message


def test_prior_boxes_need_the_size_of_the_image(tmp_path):
    ops = [op("prior_box", {"Input": "x", "Image": "x"}, min_sizes=[2])]
    content = model(ops, {"y": (2, 2, 1, 4)})
    assert 'give it a "feedShape"' in refusal_of(tmp_path, content)
    content["feedShape"] = {"fh": 2, "fw": 2}
    check_model(tmp_path, content, sample(1, 3, 2, 2), y=reference.prior_box((2, 2), (2, 2), [2]))


@pytest.mark.parametrize("source", ["input", "attribute", "none"])
@pytest.mark.parametrize("extra", [0, 1], ids=["normalized", "pixels"])
@pytest.mark.parametrize(("kind", "axis"), [("decode", 0), ("decode", 1), ("encode", 0)])
def test_box_coder(tmp_path, kind, axis, extra, source):
    weights = {"p": boxes_of(5, 10)}
    inputs = {"PriorBox": "p", "TargetBox": "x"}
    attrs = {"code_type": f"{kind}_center_size", "axis": axis, "box_normalized": not extra}
    variances = np.ones((5, 4))
    if source == "input":
        variances = weights["v"] = abs(sample(5, 4)) / 8 + 0.1
        inputs["PriorBoxVar"] = "v"
    elif source == "attribute":
        attrs["variance"] = VARIANCES
        variances *= VARIANCES
    if kind == "decode":
        x = sample(*[(2, 5, 4), (5, 2, 4)][axis]) / 4
        y = reference.decode(x, weights["p"], variances, axis, extra)
    else:
        x = boxes_of(3, 10)
        y = reference.encode(x, weights["p"], variances, extra)
    ops = [op("box_coder", inputs, {"OutputBox": "y"}, **attrs)]
    content = model(ops, {"x": x.shape, "y": y.shape}, weights, dataLayout="nchw")
    check_model(tmp_path, content, x, y=y)


@pytest.mark.parametrize(
    ("shape", "attrs", "cause"),
    [
        ((1, 5, 3), {}, '"TargetBox" must have 3 axes, the last of size 4, but its shape is 1x5x3'),
        ((1, 6, 4), {}, "cannot be broadcast"),
        ((1, 5, 4), {"axis": 2}, '"axis" must be 0 or 1'),
        ((1, 5, 4), {"variance": [1, 2]}, '"variance" must be four numbers'),
        ((1, 5, 4), {"code_type": "corners"}, '"code_type" of "corners" is not supported'),
    ],
)
def test_a_damaged_box_coder_is_refused_by_name(tmp_path, shape, attrs, cause):
    attrs = {"code_type": "decode_center_size", **attrs}
    ops = [op("box_coder", {"PriorBox": "p", "TargetBox": "x"}, **attrs)]
    content = model(ops, {"x": shape, "y": shape}, {"p": boxes_of(5, 1)}, dataLayout="nchw")
    message = refusal_of(tmp_path, content)
    assert 'the box_coder operator that makes "y"' in message
    assert cause in message


def suppression_model(boxes, scores_shape, **attrs):
    ops = [op("multiclass_nms", {"BBoxes": "b", "Scores": "x"}, **attrs)]
    return model(ops, {"x": scores_shape, "y": (1, 6)}, {"b": boxes}, dataLayout="nchw")


@pytest.mark.parametrize(
    "attrs",
    [
        {},
        {"background_label": -1, "nms_threshold": 0.6},
        {"background_label": 2, "nms_top_k": 6},
        {"nms_top_k": -1, "keep_top_k": -1, "nms_threshold": 0.9},
        {"keep_top_k": 7, "score_threshold": 0.4, "nms_eta": 1},
        {"normalized": False},
        {"score_threshold": 2},
    ],
    ids=str,
)
def test_multiclass_nms(tmp_path, attrs):
    boxes = boxes_of(150, 12)[None]
    scores = np.random.default_rng(5).random((1, 4, 150), np.float32)
    y = reference.multiclass_nms(boxes, scores, **attrs)
    check_model(tmp_path, suppression_model(boxes, scores.shape, **attrs), scores, y=y)


@pytest.mark.parametrize(
    ("shape", "attrs", "cause"),
    [
        ((1, 2, 4), {}, "1 x classes x boxes, but they are 1x5x4 and 1x2x4"),
        ((2, 2, 5), {}, "1 x classes x boxes, but they are 1x5x4 and 2x2x5"),
        ((1, 1, 5), {}, '"background_label" must be -1 if there is only one class'),
        ((1, 2, 5), {"nms_eta": 0.9}, '"nms_eta" is not supported below 1'),
        ((1, 2, 5), {"nms_threshold": 2}, '"nms_threshold" must be from 0 to 1'),
    ],
)
def test_a_damaged_suppression_is_refused_by_name(tmp_path, shape, attrs, cause):
    message = refusal_of(tmp_path, suppression_model(boxes_of(5, 1)[None], shape, **attrs))
    assert 'the multiclass_nms operator that makes "y"' in message
    assert cause in message


def test_a_converted_detector_gives_its_detections(tmp_path):
    image = sample(1, 3, *reference.SIDES) / 8
    found = reference.detect(image)
    assert set(found[:, 0]) == {1, 2}
    check_model(tmp_path, reference.detector(), {"image": image}, found=found)
    engine = ferrule.build(write(reference.detector(), tmp_path))
    assert engine.metadata.properties["paddlejs.postOps"] == "true"

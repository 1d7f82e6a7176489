"""Paddle's detection operators in NumPy, and a small detector as the converter would write it."""

import itertools
import math

import numpy as np
from paddlejs_writer import model, op


def cell_centres(cells, image, step_w=0, step_h=0, offset=0.5):
    """Each cell's x and y in pixels, and the steps between them. Sizes are height, width."""
    steps = np.array((step_w, step_h) if step_w and step_h else np.divide(image, cells)[::-1])
    rows, columns = np.indices(cells)
    return (np.stack([columns, rows], -1) + offset) * steps, steps


def prior_box(cells, image, min_sizes, max_sizes=(), aspect_ratios=(), **attrs):
    flip, clip = attrs.pop("flip", False), attrs.pop("clip", False)
    is_large_second = attrs.pop("min_max_aspect_ratios_order", False)
    flipped = [(ratio, 1 / ratio) if flip else (ratio,) for ratio in aspect_ratios]
    ratios = dict.fromkeys([1, *itertools.chain(*flipped)])
    sizes = []
    for small, large in itertools.zip_longest(min_sizes, max_sizes):
        group = [(small * ratio**0.5, small / ratio**0.5) for ratio in ratios]
        if large:
            group.insert(1 if is_large_second else len(group), (math.sqrt(small * large),) * 2)
        sizes += group
    centres, half = cell_centres(cells, image, **attrs)[0][:, :, None], np.array(sizes) / 2
    boxes = np.concatenate([centres - half, centres + half], -1) / (image[::-1] * 2)
    return boxes.clip(0, 1) if clip else boxes


def density_prior_box(cells, image, fixed_sizes, fixed_ratios, densities, **attrs):
    clip, flatten = attrs.pop("clip", False), attrs.pop("flatten_to_2d", False)
    centres, steps = cell_centres(cells, image, **attrs)
    step, boxes = int(steps.mean()), []
    for size, density in zip(fixed_sizes, densities, strict=True):
        for ratio, (row, column) in itertools.product(fixed_ratios, np.ndindex(density, density)):
            middle = centres - step / 2 + (np.array([column, row]) + 0.5) * (step // density)
            half = np.array([size * ratio**0.5, size / ratio**0.5]) / 2
            near, far = (middle - half) / image[::-1], (middle + half) / image[::-1]
            boxes.append(np.concatenate([np.maximum(near, 0), np.minimum(far, 1)], -1))
    boxes = np.stack(boxes, 2)
    boxes = boxes.clip(0, 1) if clip else boxes
    return boxes.reshape(-1, 4) if flatten else boxes


def decode(offsets, priors, variances, axis=0, extra=0):
    boxes = np.zeros(offsets.shape)
    for place in np.ndindex(offsets.shape[:2]):
        left, top, right, bottom = np.float64(priors[place[1 - axis]])
        dx, dy, dw, dh = offsets[place] * variances[place[1 - axis]]
        width, height = right - left + extra, bottom - top + extra
        x, y = left + width * (0.5 + dx), top + height * (0.5 + dy)
        w, h = width * math.exp(dw), height * math.exp(dh)
        boxes[place] = x - w / 2, y - h / 2, x + w / 2 - extra, y + h / 2 - extra
    return boxes


def encode(boxes, priors, variances, extra=0):
    offsets = np.zeros((len(boxes), len(priors), 4))
    for i, j in np.ndindex(offsets.shape[:2]):
        size = priors[j, 2:] - priors[j, :2] + extra
        shift = (boxes[i, :2] + boxes[i, 2:]) / 2 - (priors[j, :2] + size / 2)
        growth = np.log(abs((boxes[i, 2:] - boxes[i, :2] + extra) / size))
        offsets[i, j] = np.concatenate([shift / size, growth]) / variances[j]
    return offsets


def multiclass_nms(boxes, scores, **attrs):
    extra = 0 if attrs.get("normalized", True) else 1

    def overlap(a, b):
        shared = np.prod((np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]) + extra).clip(0))
        return shared / (np.prod(a[2:] - a[:2] + extra) + np.prod(b[2:] - b[:2] + extra) - shared)

    def first(items, name):
        return items if attrs.get(name, 100) < 0 else items[: attrs.get(name, 100)]

    rows = []
    for label, own in enumerate(scores[0]):
        if label == attrs.get("background_label", 0):
            continue
        kept = []
        for i in first(np.argsort(-own, kind="stable"), "nms_top_k"):
            most = max((overlap(boxes[0, i], boxes[0, j]) for j in kept), default=0)
            if own[i] > attrs.get("score_threshold", 0) and most <= attrs.get("nms_threshold", 0.3):
                kept.append(i)
        rows += [[label, own[i], *boxes[0, i]] for i in kept]
    rows = first(sorted(rows, key=lambda row: -row[1]), "keep_top_k")
    return np.reshape(sorted(rows, key=lambda row: row[0]), (-1, 6))


SIDES, CELLS, CLASSES = (8, 12), (4, 6), 3
PRIORS = {"min_sizes": [3], "aspect_ratios": [2]}
SUPPRESSION = {"nms_top_k": 20, "keep_top_k": 9, "nms_threshold": 0.2, "score_threshold": 0.3}
BOX_COUNT = 2 * math.prod(CELLS)
HEADS = {
    name: np.float32(np.random.default_rng(width).normal(0, 1, (2 * width, 3, 2, 2)))
    for name, width in [("offsets", 4), ("logits", CLASSES)]
}


def detector():
    """An SSD head on "image". Its suppression is in "postOps", and gives "found"."""
    ops, shapes = [], {}

    def add(kind, inputs, outputs, shape, /, **attrs):
        ops.append(op(kind, inputs, outputs.split(), **attrs))
        shapes.update(dict.fromkeys(outputs.split(), shape))

    for name, filters in HEADS.items():
        depth = len(filters)
        inputs = {"Input": "image", "Filter": f"{name}.w"}
        add("conv2d", inputs, f"{name}.map", (1, depth, *CELLS), strides=[2, 2])
        add("transpose2", f"{name}.map", f"{name}.last", (1, *CELLS, depth), axis=[0, 2, 3, 1])
        add("flatten2", f"{name}.last", f"{name}.flat", (1, BOX_COUNT * depth // 2), axis=1)
        add("reshape2", f"{name}.flat", name, (1, BOX_COUNT, depth // 2))
    inputs = {"Image": "image", "Input": "offsets.map"}
    add("prior_box", inputs, "priors.map variances.map", (*CELLS, 2, 4), **PRIORS)
    for name in ("priors", "variances"):
        add("flatten2", f"{name}.map", name, (BOX_COUNT, 4), axis=3)
    inputs = {"PriorBox": "priors", "PriorBoxVar": "variances", "TargetBox": "offsets"}
    add("box_coder", inputs, "boxes", (1, BOX_COUNT, 4), code_type="decode_center_size")
    add("softmax", "logits", "chances", (1, BOX_COUNT, CLASSES), axis=-1)
    add("transpose2", "chances", "scores", (1, CLASSES, BOX_COUNT), axis=[0, 2, 1])
    # The converter leaves behind what read the detections, with the shapes of its trial run.
    shapes["found"] = (1, 1)
    add("scale", "found", "saved", (1, 1))
    add("connect", ["boxes", "scores"], "connect_result", (BOX_COUNT, 4 + CLASSES))
    joined = [{"name": name, "shape": shapes[name]} for name in ("boxes", "scores")]
    last = op("multiclass_nms", {}, {"Index": "index", "Out": "found"}, **SUPPRESSION)
    last["inputs"] = dict(zip(("BBoxes", "Scores"), joined, strict=True))
    weights = {f"{name}.w": filters for name, filters in HEADS.items()}
    extra = {"multiOutputs": joined, "postOps": [last], "dataLayout": "nchw"}
    size = {"fc": 3, "fh": SIDES[0], "fw": SIDES[1]}
    return model(ops, shapes, weights, "image", "connect_result", feedShape=size, **extra)


def detect(image):
    """What `detector` finds in an image of 1 x 3 x `SIDES`."""
    patches = np.float64(image).reshape(3, CELLS[0], 2, CELLS[1], 2)
    offsets, logits = (
        np.einsum("chiwj,ocij->hwo", patches, filters).reshape(1, BOX_COUNT, -1)
        for filters in HEADS.values()
    )
    priors = prior_box(CELLS, SIDES, **PRIORS).reshape(-1, 4)
    boxes = decode(offsets, priors, [[0.1, 0.1, 0.2, 0.2]] * BOX_COUNT)
    chances = np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)
    return multiclass_nms(boxes, chances.transpose(0, 2, 1), **SUPPRESSION)

"""Data movement on seeded random shapes, types and arguments, against ONNX Runtime and NumPy."""

import random

import numpy as np
import pytest
from onnx import helper
from support import assert_close, interpret, make_model, run_ort

import ferrule.backend

TRIALS = 40
TYPES = [np.float32, np.int64, np.uint8, np.float16, np.bool_, object]


def data(rng, shape, dtype=np.float32):
    values = np.array([rng.randrange(100) for _ in range(int(np.prod(shape)))]).reshape(shape)
    if dtype is np.bool_:
        return np.asarray(values % 2 == 0)
    return values.astype(str).astype(object) if dtype is object else values.astype(dtype)


def sizes(rng, ranks=(1, 4), choices=(1, 2, 3, 5)):
    return [rng.choice(choices) for _ in range(rng.randint(*ranks))]


def ints(values):
    return np.array(values, np.int64)


def indices(rng, shape, size):
    return ints([rng.randrange(-size, size) for _ in range(int(np.prod(shape)))]).reshape(shape)


def some_axes(rng, rank):
    return [a - rank * rng.randrange(2) for a in rng.sample(range(rank), rng.randint(1, rank))]


def check(op_type, inputs, expected=None, outputs=1, opset=21, **attributes):
    """Runs a node with its arguments fed and as constants. ONNX Runtime is the default oracle."""
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    arrays = {name: x for name, x in zip(names, inputs, strict=True) if name}
    results = [f"y{i}" for i in range(outputs)]
    nodes = [helper.make_node(op_type, names, results, **attributes)]
    what = f"{op_type} of {inputs[0].shape} with {inputs[1:]} and {attributes}"
    model = make_model(nodes, arrays, results, opset=opset)
    wanted = run_ort(model, arrays) if expected is None else [np.asarray(expected)]
    assert_close(interpret(model, arrays), wanted, 1e-6, what)
    first = {"x0": arrays.pop("x0")}
    folded = make_model(nodes, first, results, arrays, opset=opset)
    assert_close(list(ferrule.backend.run_model(folded, first)), wanted, 1e-6, what)


def transpose(rng):
    shape = (
        sizes(rng, (0, 3), (0, 1, 2, 17, 35)) if rng.random() < 0.5 else sizes(rng, (4, 9), (1, 2))
    )
    x = data(rng, shape, rng.choice(TYPES))
    perm = rng.sample(range(x.ndim), x.ndim)
    check("Transpose", [x], x.transpose(perm), **({"perm": perm} if perm else {}))


def slice_(rng):
    x = data(rng, sizes(rng, choices=(0, 1, 3, 6, 6)), rng.choice(TYPES))
    axes = some_axes(rng, x.ndim)
    starts, ends = ([rng.randint(-8, 8) for _ in axes] for _ in range(2))
    steps = [rng.choice([1, 1, 2, -1, -3]) for _ in axes]
    check("Slice", [x, *map(ints, (starts, ends, axes, steps))])
    check("Slice", [x], opset=9, starts=starts, ends=ends, axes=[a % x.ndim for a in axes])


def pad(rng):
    x = data(rng, sizes(rng, (1, 3), (1, 3, 5)), rng.choice(TYPES[:4]))
    mode = rng.choice(["constant", "reflect", "edge", "wrap"])
    axes = some_axes(rng, x.ndim)
    amounts = [[0, 0] for _ in x.shape]
    for axis in axes:
        amounts[axis] = [rng.randint(-(x.shape[axis] // 2), 9) for _ in range(2)]
    kept = tuple(
        slice(max(-a, 0), n + min(b, 0)) for (a, b), n in zip(amounts, x.shape, strict=True)
    )
    value = {"constant_values": 7} if mode == "constant" else {}
    expected = np.pad(x[kept], np.maximum(amounts, 0), mode, **value)
    pads = ints([amounts[axis][end] for end in (0, 1) for axis in axes])
    check("Pad", [x, pads, np.array(7, x.dtype), ints(axes)], expected, mode=mode)
    if x.dtype.kind == "f" and mode != "wrap":
        pads = ints(amounts).T.ravel().tolist()
        check("Pad", [x], expected, opset=2, mode=mode, pads=pads, value=7.0)


def concat_and_split(rng):
    shape, dtype = sizes(rng), rng.choice(TYPES)
    axis = rng.randrange(-len(shape), len(shape))
    lengths = sizes(rng, choices=(0, 1, 2, 3))
    parts = []
    for shape[axis] in lengths:
        parts.append(data(rng, shape, dtype))
    whole = np.concatenate(parts, axis)
    check("Concat", parts, whole, axis=axis)
    check("Split", [whole, ints(lengths)], outputs=len(parts), axis=axis)
    check("Split", [whole], outputs=len(parts), opset=11, axis=axis, split=lengths)


def gather(rng):
    x = data(rng, sizes(rng), rng.choice(TYPES))
    axis = rng.randrange(-x.ndim, x.ndim)
    picks = indices(rng, sizes(rng, (0, 2), (0, 1, 3)), x.shape[axis])
    # ONNX Runtime drops strings here, so NumPy is the oracle.
    expected = np.asarray(np.take(x, picks, axis), x.dtype)
    check("Gather", [x, picks.astype(rng.choice([np.int32, np.int64]))], expected, axis=axis)


def gather_and_scatter_elements(rng):
    x = data(rng, sizes(rng), rng.choice([np.float32, np.int32, np.uint8]))
    axis = rng.randrange(-x.ndim, x.ndim)
    shape = [rng.randint(1, size) for size in x.shape]
    shape[axis] = rng.randint(1, 4)
    picks = indices(rng, shape, x.shape[axis])
    check("GatherElements", [x, picks], axis=axis)
    reduction = rng.choice(["none", "add", "mul", "max", "min"])
    check("ScatterElements", [x, picks, data(rng, shape, x.dtype)], axis=axis, reduction=reduction)


def gather_and_scatter_tuples(rng):
    x = data(rng, sizes(rng))
    batch = rng.randrange(x.ndim)
    shape = [*x.shape[:batch], *sizes(rng, (0, 2))]
    indexed = x.shape[batch : rng.randint(batch + 1, x.ndim)]
    picks = np.stack([indices(rng, shape, size) for size in indexed], -1)
    check("GatherND", [x, picks], batch_dims=batch)
    if batch == 0:
        updates = data(rng, [*shape, *x.shape[len(indexed) :]])
        check("ScatterND", [x, picks, updates], reduction=rng.choice(["add", "max", "min"]))


def expand_and_tile(rng):
    x = data(rng, sizes(rng, (1, 5), (1, 1, 2, 3)), rng.choice(TYPES))
    shape = [rng.choice([0, 1, 2, 2] if n == 1 else [1, n]) for n in (1, *x.shape)]
    shape = shape[rng.randrange(len(shape)) :]
    check("Expand", [x, ints(shape)], np.broadcast_to(x, np.broadcast_shapes(x.shape, shape)))
    repeats = [rng.choice([0, 1, 1, 2, 2, 3]) for _ in x.shape]
    check("Tile", [x, ints(repeats)], np.tile(x, repeats))


def select(rng):
    x = data(rng, sizes(rng)) % 2
    axis = rng.choice([{}, {"axis": rng.randrange(-x.ndim, x.ndim)}])
    check("NonZero", [x])
    check("Unique", [x], outputs=4, sorted=rng.randrange(2), **axis)
    length = rng.randint(1, x.shape[axis["axis"]] if axis else x.size)
    check("Compress", [x, data(rng, [length], np.bool_)], **axis)


def generate(rng):
    dtype = rng.choice([np.float32, np.float64, np.int16, np.int64])
    scale = 0.25 if dtype in (np.float32, np.float64) else 1
    numbers = (rng.randint(-9, 9), rng.randint(-9, 9), rng.choice([-4, -1, 1, 3]))
    check("Range", [np.array(number * scale, dtype) for number in numbers])
    x = data(rng, sizes(rng, (2, 2)))
    check("EyeLike", [x], k=rng.randint(-6, 6))
    check("Trilu", [x[None], ints(rng.randint(-6, 6))], upper=rng.randrange(2))
    check("OneHot", [indices(rng, x.shape, 6), ints(4), data(rng, [2])], axis=rng.randint(-3, 2))


@pytest.mark.parametrize(
    "trial",
    [
        transpose,
        slice_,
        pad,
        concat_and_split,
        gather,
        gather_and_scatter_elements,
        gather_and_scatter_tuples,
        expand_and_tile,
        select,
        generate,
    ],
)
def test_random_arguments(trial):
    for seed in range(TRIALS):
        trial(random.Random(seed))


def test_forms_before_opset_7():
    x = data(random.Random(0), [2, 3])
    check("Reshape", [x], x.reshape(3, 2), opset=1, shape=[-1, 2])
    check("Concat", [x, x], np.hstack([x, x]), opset=1)
    check("Tile", [x, np.array(2, np.float32), np.array(1, np.float32)], np.tile(x, 2), opset=1)
    check("Pad", [x], np.pad(x, [(1, 0), (0, 2)]), opset=1, paddings=[1, 0, 0, 2])


def test_strings_are_padded_with_empty_ones():
    x = np.array(["a", "b"], object)
    check("Pad", [x, ints([1, 1])], np.array(["", "a", "b", ""], object))
    check("CenterCropPad", [x, ints([3])], np.array(["a", "b", ""], object))

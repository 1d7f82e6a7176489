"""Motifs that move data, compute with shapes, branch and loop."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from .pointwise import activation, clip, either_order, simple_activation, swish

LARGEST = 2**63 - 1


def transpose(g, x):
    if x.rank < 2:
        return None
    to_last, to_first = [0, *range(2, x.rank), 1], [0, x.rank - 1, *range(1, x.rank - 1)]
    order = g.pick(to_last, to_first, g.random.sample(range(x.rank), x.rank))
    y = g("Transpose", x, perm=order)
    if g.chance(0.5):
        return y
    y = activation(g, y) if g.chance(0.5) else y
    return g("Transpose", y, perm=g.pick(np.argsort(order).tolist(), order, None))


def _size_of(g, x, axis):
    """One size as a tensor of rank 1, as exporters write it."""
    if g.opset >= 15 and g.chance(0.3):
        return g("Shape", x, start=axis, end=axis + 1)
    if g.chance(0.3):
        return g("Slice", g("Shape", x), starts=[axis], ends=[axis + 1])
    return g("Unsqueeze", g("Gather", g("Shape", x), g.axis(axis, x.rank)), axes=[0])


def reshape(g, x):
    if x.rank < 2 or (x.is_ever_empty and g.opset < 14):
        return None
    sizes = [_size_of(g, x, axis) for axis in range(x.rank)]
    axis = g.between(0, x.rank - 2)
    factor = g.pick(2, 3, 4)
    if all(size % factor == 0 for size in x.sizes[axis + 1]) and g.chance(0.5):
        sizes[axis + 1 : axis + 2] = [[factor], g("Div", sizes[axis + 1], factor)]
    else:
        sizes[axis : axis + 2] = [g("Mul", sizes[axis], sizes[axis + 1])]
    if x.is_ever_empty:
        return g("Reshape", x, g("Concat", *sizes, axis=0), allowzero=1)
    if axis > 0 and g.chance(0.3):
        sizes[0] = [0]
    if g.chance(0.4):
        sizes[g.between(0, len(sizes) - 1)] = [-1]
    y = g("Reshape", x, g("Concat", *sizes, axis=0))
    return g("Reshape", activation(g, y), g("Shape", x)) if g.chance(0.3) else y


def view(g, x):
    """A view, whose memory a later in-place step must leave alone if x is still needed."""
    ones = [axis for axis in range(x.rank) if x.fixed(axis) == 1]
    if ones and g.chance(0.5):
        y = g("Squeeze", x, axes=[g.axis(g.pick(*ones), x.rank)])
    elif x.rank > 1 and g.chance(0.4):
        y = g("Flatten", x, axis=g.between(0, x.rank))
    else:
        y = g("Unsqueeze", x, axes=[g.axis(g.between(0, x.rank), x.rank + 1)])
    if x.is_ever_empty or x.rank == 0 or g.chance(0.5):
        return y
    return either_order(g, "Sub", x, g("Reshape", simple_activation(g, y), g("Shape", x)))


def tokens(g, x):
    """An image as a sequence, as in a vision transformer."""
    if x.rank < 4 or x.is_ever_empty:
        return None
    return g("Transpose", g("Reshape", x, [0, 0, -1]), perm=[0, 2, 1])


def _favourite_axis(g, x):
    return 1 if x.rank > 2 and g.chance(0.5) else g.between(0, x.rank - 1)


def concat(g, x):
    if x.rank == 0:
        return None
    axis = _favourite_axis(g, x)

    def part():
        sizes = x.sizes
        sizes[axis] = g.pick(1, 3, 8, (2, 0, 5))
        return g.pick(lambda: x, lambda: activation(g, x), lambda: g.input(sizes))()

    parts = [x, *(part() for _ in range(g.pick(0, 1, 1, 1, 2, 3)))]
    g.random.shuffle(parts)
    return g("Concat", *parts, axis=g.axis(axis, x.rank))


def split(g, x):
    axis = _favourite_axis(g, x) if x.rank else None
    if axis is None or (x.fixed(axis) or 0) < 2:
        return None
    size, signed_axis = x.fixed(axis), g.axis(axis, x.rank)
    if size % 2 == 0 and g.chance(0.5):
        count = 2 if g.opset >= 18 else None
        a, b = g("Split", x, axis=signed_axis, num_outputs=count, outputs=2)
        return g("Mul", a, g("Sigmoid", b))
    first = g.between(1, size - 1)
    a, b = g("Split", x, axis=signed_axis, split=[first, size - first], outputs=2)
    return g("Concat", activation(g, b), a, axis=axis) if g.chance(0.6) else g.pick(a, b)


def slices(g, x):
    if x.rank == 0:
        return None
    axes = sorted({_favourite_axis(g, x) for _ in range(g.between(1, 2))})
    if g.opset >= 10 and g.chance(0.2):
        half = g("Div", g("Add", _size_of(g, x, axes[0]), 1), 2)
        return g("Slice", x, starts=[0], ends=half, axes=axes[:1])
    ranges = [(0, LARGEST, 1), (1, LARGEST, 1), (0, -1, 1), (-2, LARGEST, 1), (0, 3, 1), (1, 9, 1)]
    if g.opset >= 10:
        ranges += [(0, LARGEST, 2), (1, LARGEST, 2), (-1, -LARGEST, -1), (-1, 0, -2)]
    starts, ends, steps = map(list, zip(*(g.pick(*ranges) for _ in axes), strict=True))
    axes = [g.axis(axis, x.rank) for axis in axes]
    return g("Slice", x, starts=starts, ends=ends, axes=axes, steps=steps if g.opset > 9 else None)


def pad(g, x):
    if x.rank == 0 or x.is_ever_empty:
        return None
    mode = g.pick("constant", "constant", "edge", "reflect")
    most = [min(2, x.least(axis) - 1) if mode == "reflect" else 2 for axis in range(x.rank)]
    padded = [axis >= 2 or g.chance(0.3) for axis in range(x.rank)]
    pads = [g.between(0, m) if p else 0 for m, p in zip(most * 2, padded * 2, strict=True)]
    return g(
        "Pad", x, pads=pads, mode=mode, value=g.pick(None, -1.5) if mode == "constant" else None
    )


def gather(g, x):
    axis = _favourite_axis(g, x) if x.rank else None
    if axis is None or not x.least(axis):
        return None

    def indices(shape):
        return g.numbers.integers(-x.least(axis) if g.opset >= 11 else 0, x.least(axis), shape)

    chosen = g.input([(2, 4, 1)], indices) if g.chance(0.3) else indices(g.pick((), (3,), (2, 2)))
    return g("Gather", x, chosen, axis=g.axis(axis, x.rank))


def from_shape(g, x):
    """Values made from x's shape alone."""
    if x.rank == 0:
        return None
    axis = g.between(0, x.rank - 1)
    fill = numpy_helper.from_array(np.array([0.5], np.float32))
    choices = [
        lambda: g("ConstantOfShape", g("Shape", x), value=fill),
        lambda: g("Expand", g.weights([x.fixed(-1) or 1]), g("Shape", x)),
        lambda: g("Mul", g.to_float(_size_of(g, x, axis)), 0.125),
    ]
    if g.opset >= 11:
        length = g("Gather", g("Shape", x), -1)
        choices.append(lambda: g("Sin", g.to_float(g("Range", 0, length, 1))))
    return either_order(g, "Add", x, g.pick(*choices)())


def repeat(g, x):
    if x.rank == 0:
        return None
    if g.chance(0.5):
        return g("Tile", x, [g.pick(1, 1, 2) for _ in range(x.rank)])
    return g("Expand", x, [g.pick(1, 3) if x.fixed(axis) == 1 else 1 for axis in range(x.rank)])


def select(g, x):
    """Shapes that depend on data."""
    axis = g.pick(0, 0, _favourite_axis(g, x)) if x.rank else None
    if axis is None or not x.least(axis):
        return None
    if g.opset >= 11 and g.chance(0.25):
        count = g.input([1], lambda shape: g.numbers.integers(1, x.least(axis) + 1, shape))
        return g("TopK", x, count, axis=axis, outputs=2)[0]
    wanted = g("Greater", g.input([x.sizes[axis]]), g.pick(-1.5, 0.0))
    if g.chance(0.3):
        return g("Compress", x, wanted, axis=axis)
    return g("Gather", x, g("Squeeze", g("NonZero", wanted), axes=[0]), axis=axis)


def _chain(g, x, width, outer):
    """A few steps for a subgraph, which keep the shape. `outer` is read from the graph around."""
    for _ in range(g.between(1, 3)):
        if width and g.chance(0.3):
            matmul = g("MatMul", x, g.weights([width, width], -(width**-0.5), width**-0.5))
            x = g("Add", matmul, g.weights([width]))
        elif g.chance(0.3):
            x = either_order(g, g.pick("Add", "Sub"), x, outer)
        else:
            x = g.pick(simple_activation, simple_activation, clip, swish)(g, x)
    return x


def _condition(g, x):
    if x.rank and g.chance(0.3):
        return g("Greater", g("Gather", g("Shape", x), g.between(0, x.rank - 1)), g.pick(1, 4))
    if g.chance(0.3):
        return g.constant(g.chance(0.5))
    return g.input([], lambda shape: g.chance(0.5))


def _width(x):
    return x.fixed(-1) if x.rank and (x.fixed(-1) or 0) <= 70 else None


def branch(g, x):
    width, rank, outer = _width(x), x.rank, activation(g, x)
    first, second = _condition(g, x), _condition(g, x)

    def choose(condition, then, otherwise):
        bodies = [g.body([], lambda make=make: [make()]) for make in (then, otherwise)]
        return g("If", condition, then_branch=bodies[0], else_branch=bodies[1])

    def plain():
        return g("Identity", x) if g.chance(0.2) else _chain(g, x, width, outer)

    others = [plain, plain, lambda: choose(second, plain, plain)]
    if rank and g.opset >= 11:  # From then on, the branches may differ in shape.
        others.append(lambda: g("Concat", plain(), x, axis=0))
    return choose(first, plain, g.pick(*others))


def loop(g, x):
    width, outer = _width(x), activation(g, x)
    has_history = x.rank < 5 and g.chance(0.4)
    types = [
        helper.make_tensor_type_proto(TensorProto.INT64, []),
        helper.make_tensor_type_proto(TensorProto.BOOL, []),
        *[helper.make_tensor_type_proto(TensorProto.FLOAT, [None] * x.rank)] * 2,
    ]

    def step(count, goes_on, a, b):
        goes_on = g("Less", count, 1) if g.chance(0.3) else g("Identity", goes_on)
        y = g("Add", _chain(g, a, width, outer), g("Cast", count, to=TensorProto.FLOAT))
        # The two states trade places, which trips an engine that updates them in place.
        return [goes_on, g("Identity", b), y, *([g("Neg", y)] if has_history else [])]

    def trips(shape):
        return g.numbers.integers(1 if has_history else 0, 4, shape)

    count = g.input([], trips) if g.chance(0.5) else trips(())
    results = g("Loop", count, True, x, outer, body=g.body(types, step), outputs=2 + has_history)
    return g("Sub", results[0], results[-1])

"""Motifs of MatMuls, norms, reductions and attention."""

import math

import numpy as np

from .pointwise import broadcast_shape, either_order, epilogue, nearly

WIDTHS = (1, 2, 3, 5, 8, 13, 16, 17, 31, 32, 48, 50, 64, 70, 129)


def _matrix(g, shape, depth):
    bound = math.sqrt(3 / depth)
    return g.weights(shape, -bound, bound)


def _linear(g, x, width):
    y = g("MatMul", x, _matrix(g, [x.fixed(-1), width], x.fixed(-1)))
    return either_order(g, "Add", y, g.weights([width])) if g.chance(0.7) else y


def _swap_last_two(g, x):
    return g("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])


def matmul(g, x):
    if x.rank == 0 or not x.fixed(-1):
        return None
    depth, width = x.fixed(-1), g.pick(x.fixed(-1), *WIDTHS)
    form = g.pick("plain", "plain", "plain", "plain", "vector", "batched", "left", "transposed")
    if form == "vector" and x.rank > 1:
        y = g("MatMul", x, _matrix(g, [depth], depth))
    elif form == "batched" and x.rank > 2:
        batch = [g.pick(1, x.fixed(axis) or 1) for axis in range(x.rank - 2)]
        y = g("MatMul", x, _matrix(g, [*batch, depth, width], depth))
    elif form == "left" and x.rank > 1 and x.fixed(-2):
        y = g("MatMul", _matrix(g, [width, x.fixed(-2)], x.fixed(-2)), x)
    elif form == "transposed":
        y = g("MatMul", x, g("Transpose", _matrix(g, [width, depth], depth)))
    else:
        y = _linear(g, x, width)
    return epilogue(g, y, -1)


def gram(g, x):
    """A MatMul of two computed values, whose inner size may be free or zero."""
    if x.rank < 2 or max(x.sizes[-1] + x.sizes[-2]) > 70:
        return None
    other = _swap_last_two(g, g.pick(x, g("Tanh", x)))
    return epilogue(g, g("Mul", either_order(g, "MatMul", x, other), 0.125), -1)


def gemm(g, x):
    if x.rank < 2:
        return None
    x = x if x.rank == 2 else g("Flatten", x, axis=g.pick(1, x.rank - 1))
    trans_a, trans_b = g.pick(0, 0, 0, 1), g.pick(0, 1)
    depth, width = x.fixed(1 - trans_a), g.pick(*WIDTHS)
    if not depth or depth > 600:
        return None
    rows = x.fixed(trans_a) or 1
    bias = g.weights(g.pick([width], [width], [1, width], [rows, 1], [rows, width], [1], []))
    y = g(
        "Gemm",
        x,
        _matrix(g, [width, depth] if trans_b else [depth, width], depth),
        None if g.opset >= 11 and g.chance(0.2) else bias,
        alpha=g.pick(None, None, 0.5, -1.0),
        beta=g.pick(None, None, 0.0, 2.0),
        transA=trans_a,
        transB=trans_b,
    )
    return epilogue(g, y, -1)


def layer_norm(g, x):
    if x.rank == 0 or x.least(-1) < 2:
        return None
    epsilon = g.pick(1e-5, 1e-3, 0.1)
    first = g.pick(x.rank - 1, x.rank - 1, x.rank - 1, max(x.rank - 2, 0))
    shape = [x.fixed(axis) for axis in range(first, x.rank)]
    if g.opset >= 17 and all(shape) and g.chance(0.35):
        bias = g.weights(shape) if g.chance(0.7) else None
        axis = g.axis(first, x.rank)
        return g("LayerNormalization", x, g.weights(shape), bias, axis=axis, epsilon=epsilon)

    def mean(y, axes):
        return g("ReduceMean", y, axes=[g.axis(axis, x.rank) for axis in axes])

    axes = list(range(first, x.rank)) if g.chance(0.85) else [g.between(0, x.rank - 1)]
    if not all(x.least(axis) for axis in axes):
        return None
    centred = g("Sub", x, mean(x, axes)) if g.chance(0.8) else x
    square = g("Pow", centred, g.pick(2.0, 2.0, 2.0, 4.0)) if g.chance(0.6) else None
    variance = mean(square or g("Mul", centred, centred), axes if g.chance(0.9) else [x.rank - 1])
    deviation = g("Sqrt", either_order(g, "Add", variance, epsilon))
    top = centred if g.chance(0.93) else x
    if g.chance(0.7):
        y = g("Div", top, deviation)
    else:
        y = either_order(g, "Mul", top, g("Reciprocal", deviation))
    for op_type in ("Mul", "Add"):
        if g.chance(0.8):
            y = either_order(g, op_type, y, g.weights(broadcast_shape(g, y, -1)))
    return y


def softmax(g, x):
    if x.rank == 0:
        return None
    axis = g.pick(x.rank - 1, g.between(0, x.rank - 1))
    if x.least(axis) and g.chance(0.3):
        shifted = g("Sub", x, g("ReduceMax", x, axes=[axis]))
        weights = g("Exp", shifted)
        total = g("ReduceSum", weights, axes=[g.axis(axis, x.rank)])
        return g("Div", weights, total) if g.chance(0.7) else g("Sub", shifted, g("Log", total))
    return g(g.pick("Softmax", "Softmax", "LogSoftmax"), x, axis=g.axis(axis, x.rank))


def reduce(g, x):
    axes = [axis for axis in range(x.rank) if g.chance(0.35)]
    if x.rank > 2 and g.chance(0.4):
        axes = list(range(2, x.rank))
    if not axes:
        return None
    kinds = ("Mean", "Mean", "Mean", "Sum", "Max", "Min", "L1", "L2", "SumSquare")
    kind = g.pick(*kinds) if all(x.least(axis) for axis in axes) else "Sum"
    axes = [g.axis(axis, x.rank) for axis in axes]
    y = g(f"Reduce{kind}", x, axes=axes, keepdims=g.pick(None, 1, 0))
    return either_order(g, "Sub", x, y) if y.rank == x.rank and g.chance(0.4) else y


def _mask_scores(g, scores, batch, length):
    form = g.pick("none", "padding", "padding", "bias", "select")
    if form == "padding":
        kept = g.input([batch, length], lambda shape: (g.uniform(shape) > -1).astype(np.int64))
        kept.arrays[0][:, 0] = kept.arrays[1][:, 0] = kept.arrays[2][:, 0] = 1
        hidden = g("Sub", 1.0, g("Cast", g("Unsqueeze", kept, axes=[1, 2]), to=1))
        lowest = g.pick(-10000.0, float(np.finfo(np.float32).min))
        return either_order(g, "Add", scores, g("Mul", hidden, lowest))
    if form == "bias":
        sizes = [g.pick(1, size) for size in scores.sizes]
        return either_order(g, "Add", scores, g.input(sizes[g.between(0, 3) :]))
    if form == "select":
        causal = g.input([length, length], lambda shape: np.tril(np.ones(shape, bool)))
        return g("Where", causal, scores, g.pick(-1e4, -math.inf))
    return scores


def attention(g, x):
    if x.rank != 3 or not x.fixed(2) or x.is_ever_empty or max(x.sizes[1]) > 70:
        return None
    heads, depth = g.pick(1, 2, 3, 4), g.pick(2, 4, 7, 8, 16, 20, 32)
    value_depth = g.pick(depth, depth, depth, 5)

    def split(y, size):
        if g.chance(0.5):
            return g("Reshape", y, [0, 0, heads, size])
        leading = g("Slice", g("Shape", y), starts=[0], ends=[2])
        return g("Reshape", y, g("Concat", leading, [g.pick(heads, -1), size], axis=0))

    depths = (depth, depth, value_depth)
    widths = [heads * size for size in depths]
    source = g.pick("split", "split", "slice", "gather", "apart", "apart", "apart")
    if source == "split":
        parts = g("Split", _linear(g, x, sum(widths)), axis=2, split=widths, outputs=3)
    elif source == "slice":
        whole, ends = _linear(g, x, sum(widths)), [sum(widths[:i]) for i in range(4)]
        parts = [
            g("Slice", whole, starts=[ends[i]], ends=[ends[i + 1]], axes=[2]) for i in range(3)
        ]
    elif source == "gather" and value_depth == depth:
        whole = g("Reshape", _linear(g, x, sum(widths)), [0, 0, 3, heads, depth])
        whole = g("Transpose", whole, perm=[2, 0, 1, 3, 4])
        parts = [g("Gather", whole, i) for i in range(3)]
    else:
        parts = [_linear(g, x, heads * size) for size in depths]
    q, k, v = (
        part if part.rank == 4 else split(part, size)
        for part, size in zip(parts, depths, strict=True)
    )
    q, v = (g("Transpose", y, perm=[0, 2, 1, 3]) for y in (q, v))
    if g.chance(0.6):
        k = g("Transpose", k, perm=[0, 2, 3, 1])
    else:
        k = _swap_last_two(g, g("Transpose", k, perm=[0, 2, 1, 3]))
    scale = nearly(g, depth**-0.5)
    scores = g.pick(
        lambda: g("Div", g("MatMul", q, k), 1 / scale),
        lambda: either_order(g, "Mul", g("MatMul", q, k), scale),
        lambda: g("MatMul", g("Mul", q, scale), k),
        lambda: g("MatMul", g("Mul", q, scale**0.5), g("Mul", k, scale**0.5)),
        lambda: g("Mul", g("MatMul", q, k), g.weights([heads, 1, 1], 0.1, 0.5)),
    )()
    masked = _mask_scores(g, scores, x.sizes[0], x.sizes[1])
    axis = 2 if masked == scores and g.chance(0.25) else 3
    shares = g("Softmax", masked, axis=g.axis(axis, 4))
    if g.chance(0.15):
        shares = g("Where", g("IsNaN", shares), 0.0, shares)
    y = g("MatMul", shares, v)
    if g.chance(0.15):
        return y
    y = g("Transpose", y, perm=[0, 2, 1, 3] if g.chance(0.9) else [0, 2, 3, 1])
    y = _linear(g, g("Reshape", y, [0, 0, heads * value_depth]), x.fixed(2))
    return either_order(g, "Add", y, x)

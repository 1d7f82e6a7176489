"""Elementwise motifs: activations as exporters write them, near misses of those, and broadcasts.

A motif takes the builder and a value, and returns a new value, or None if it does not apply.
"""

import math

from onnx import TensorProto

from .builder import Value


def either_order(g, op_type, a, b):
    return g(op_type, a, b) if g.chance(0.5) else g(op_type, b, a)


def nearly(g, number):
    """Usually the number itself; sometimes a near miss, which a pattern must not match."""
    return float(number) if g.chance(0.93) else number * g.pick(1.02, 0.5, 2.0)


def clip(g, x):
    low, high = g.pick((0.0, 6.0), (-1.0, 1.0), (0.0, 0.5), (None, 0.75), (-0.25, None))
    return g("Clip", x, min=low, max=high)


def simple_activation(g, x):
    """Needs no shape, so it can be used in subgraphs too."""
    choices = [
        *[("Relu", {})] * 4,
        *((name, {}) for name in ("Sigmoid", "Tanh", "Erf", "Softplus", "Softsign", "Neg", "Abs")),
        *((name, {}) for name in ("Identity", "Sin", "Selu", "HardSigmoid")),
        ("LeakyRelu", {"alpha": g.pick(0.01, 0.2, 1.5, -0.5)}),
        ("Elu", {"alpha": g.pick(1.0, 0.5)}),
        ("HardSigmoid", {"alpha": 1 / 6, "beta": 0.5}),
    ]
    if g.opset >= 14:
        choices.append(("HardSwish", {}))
    if g.opset >= 18:
        choices.append(("Mish", {}))
    if g.opset >= 20:
        choices.append(("Gelu", {"approximate": g.pick("none", "tanh")}))
    op_type, attributes = g.pick(*choices)
    return g(op_type, x, **attributes)


def _twin(g, x):
    """Usually x itself; sometimes a lookalike, which a pattern must not match."""
    return x if g.chance(0.93) else g("Neg", x)


def _product_of_three(g, *factors):
    a, b, c = g.random.sample(factors, 3)
    return either_order(g, "Mul", g("Mul", a, b), c)


def gelu(g, x):
    root = nearly(g, math.sqrt(2))
    scaled = g("Div", x, root) if g.chance(0.6) else either_order(g, "Mul", x, 1 / root)
    gate = either_order(g, "Add", g("Erf", scaled), nearly(g, 1))
    return _product_of_three(g, _twin(g, x), gate, nearly(g, 0.5))


def tanh_gelu(g, x):
    cube = (
        g("Pow", x, g.pick(3.0, 3.0, 3.0, 2.0)) if g.chance(0.6) else _product_of_three(g, x, x, x)
    )
    inner = either_order(g, "Add", x, either_order(g, "Mul", cube, nearly(g, 0.044715)))
    gate = g("Tanh", either_order(g, "Mul", inner, nearly(g, math.sqrt(2 / math.pi))))
    return _product_of_three(g, _twin(g, x), either_order(g, "Add", gate, 1.0), nearly(g, 0.5))


def swish(g, x):
    scaled = x if g.chance(0.7) else either_order(g, "Mul", x, 1.702)
    return either_order(g, "Mul", _twin(g, x), g("Sigmoid", scaled))


def hard_swish(g, x):
    if g.chance(0.4):
        gate = g("HardSigmoid", x, alpha=nearly(g, 1 / 6), beta=nearly(g, 0.5))
        return either_order(g, "Mul", _twin(g, x), gate)
    gate = g("Clip", either_order(g, "Add", x, nearly(g, 3)), min=0.0, max=nearly(g, 6))
    if g.chance(0.5):
        return g("Div", either_order(g, "Mul", _twin(g, x), gate), nearly(g, 6))
    return either_order(g, "Mul", _twin(g, x), g("Div", gate, nearly(g, 6)))


def activation(g, x):
    return g.pick(*[simple_activation] * 6, clip, clip, gelu, tanh_gelu, swish, hard_swish)(g, x)


def broadcast_shape(g, x, favourite=None):
    """A constant's shape that broadcasts with x: often along one axis, sometimes of higher rank."""
    if favourite is not None and x.fixed(favourite) and g.chance(0.6):
        kept = {favourite % x.rank}
    else:
        kept = {axis for axis in range(x.rank) if g.chance(0.4)}
    shape = [(x.fixed(axis) or 1) if axis in kept else 1 for axis in range(x.rank)]
    if g.chance(0.05) and x.rank < 5:
        return [g.pick(1, 2), *shape]
    if g.chance(0.1):  # The constant is the larger of the two.
        shape = [3 if x.fixed(axis) == 1 else size for axis, size in enumerate(shape)]
    while shape and shape[0] == 1 and g.chance(0.7):
        shape.pop(0)
    return shape


def with_constant(g, x, favourite=None):
    shape = broadcast_shape(g, x, favourite)
    op_type = g.pick("Add", "Add", "Add", "Mul", "Mul", "Sub", "Div", "Max", "Min")
    if op_type == "Div":
        return g("Div", x, g.weights(shape, 0.5, 2.0))
    if g.chance(0.1):  # These look removable, but may broadcast or stand on the wrong side.
        return either_order(g, op_type, x, g.weights(shape, *g.pick((0, 0), (1, 1))))
    return either_order(g, op_type, x, g.weights(shape))


def _broadcasts_into(small, large):
    pairs = zip(reversed(small.sizes), reversed(large.sizes), strict=False)
    fits = all(s in (1, size) for a, b in pairs for s, size in zip(a, b, strict=True))
    return small.rank <= large.rank and fits


def partner(g, x):
    """An earlier value or a new input that broadcasts into x."""
    made = [name for name in g.arrays if name[0] != "c" and name != x.name]
    earlier = [
        y for y in (Value(g, name) for name in made) if is_tame(y) and _broadcasts_into(y, x)
    ]
    if earlier and g.chance(0.8):
        return g.pick(*earlier)
    # A free size may be 1 in some runs only, which no build can foresee.
    full = g.chance(0.5)
    options = [[size] if full else [size, size, 1, (1, *size[1:])] for size in x.sizes]
    return g.input([g.pick(*choices) for choices in options])


def is_tame(x):
    """Whether a value is float32, small and of moderate magnitude, so that motifs can take it."""
    return all(
        a.dtype == "float32" and a.size <= 40_000 and a.ndim <= 6 and abs(a).max(initial=0) < 100
        for a in x.arrays
    )


def residual(g, x):
    x.arrays  # noqa: B018 (evaluates what is pending, so that it can be the partner)
    return either_order(g, g.pick("Add", "Add", "Add", "Mul", "Sub", "Max"), x, partner(g, x))


def epilogue(g, x, channel_axis):
    """The elementwise operators that follow a MatMul or a convolution, in any order."""
    for _ in range(g.pick(0, 1, 1, 2, 2, 3, 4)):
        step = g.pick(activation, activation, residual, with_constant)
        x = step(g, x, channel_axis) if step is with_constant else step(g, x)
    return x


def _through_double(g, x):
    # A cast to float16 is a step function.
    if g.draws.is_half and not x.is_exact:
        return None
    return g.to_float(g("Cast", x, to=TensorProto.DOUBLE))


def arithmetic(g, x):
    return g.pick(
        lambda: g("Mul", x, x),
        lambda: g("Add", x, x),
        lambda: g("Pow", x, g.pick(1.0, 2.0, 3.0)),
        lambda: g("Pow", g("Add", g("Abs", x), 0.5), g.pick(0.5, -0.5, -1.0, 1.3)),
        lambda: g(g.pick("Sqrt", "Log", "Reciprocal"), g("Add", g("Mul", x, x), 0.5)),
        lambda: g("Exp", g("Neg", g("Abs", x))),
        lambda: g("Div", 1.0, g("Add", g("Abs", x), 1.0)),
        lambda: g(g.pick("Sum", "Mean", "Max"), x, g("Tanh", x), x),
        lambda: g("PRelu", x, g.weights([x.fixed(-1) or 1] if x.rank else [])),
        lambda: g("Dropout", x),
        lambda: _through_double(g, x),
    )()


def step_function(g, x):
    if not x.is_exact:
        return None
    if g.chance(0.5):
        return g("Where", g(g.pick("Greater", "Less"), x, 0.25), activation(g, x), partner(g, x))
    if g.chance(0.3):
        return g("Floor", x)
    integer_type = g.pick(TensorProto.INT32, TensorProto.INT64, TensorProto.BOOL)
    return g.to_float(g("Cast", x, to=integer_type))

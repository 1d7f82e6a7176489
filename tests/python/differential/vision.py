"""Motifs on a batch, channels and one to three spatial axes."""

import math

import numpy as np

from .pointwise import activation, either_order, epilogue

CHANNELS = (1, 2, 3, 4, 5, 7, 8, 12, 15, 16, 17, 24, 32, 33, 48, 65)


def _is_image(x):
    return 3 <= x.rank <= 5 and x.fixed(1) and all(x.least(a) for a in range(2, x.rank))


def _window(g, x, is_pool=False):
    """Attributes of a window that fits x in every run."""
    kernel, strides, dilations, before, after = [], [], [], [], []
    is_square, is_dilated = g.chance(0.6), g.chance(0.2) and not is_pool
    for axis in range(2, x.rank):
        if axis == 2 or not is_square:
            size = g.pick(1, 1, 2, 3, 3, 3, 5, 7 if x.rank < 5 else 3)
            stride = g.pick(1, 1, 1, 2, 2, 3)
            dilation = g.pick(1, 2, 3) if is_dilated else 1
            most = size - 1 if is_pool else size
            pads = g.pick((0, 0), (size // 2,) * 2, (g.between(0, most), g.between(0, most)))
        if (size - 1) * dilation + 1 > x.least(axis) + sum(pads):
            pads = (size // 2 * dilation,) * 2
        for values, value in zip(
            (kernel, strides, dilations, before, after),
            (size, stride, dilation, *pads),
            strict=True,
        ):
            values.append(value)
    window = {"kernel_shape": kernel, "strides": strides, "pads": before + after}
    if is_dilated:
        window["dilations"] = dilations
    elif g.chance(0.1) and all(k >= s for k, s in zip(kernel, strides, strict=True)):
        window.update(pads=None, auto_pad=g.pick("SAME_UPPER", "SAME_LOWER"))
    return window


def _conv(g, x, outputs, group, window):
    shape = [outputs, x.fixed(1) // group, *window["kernel_shape"]]
    bound = math.sqrt(3 / math.prod(shape[1:]))
    weights = g.weights(shape, -bound, bound)
    if g.chance(0.04):
        weights = g.input(shape, lambda shape: g.uniform(shape, -bound, bound))
    bias = g.weights([outputs]) if g.chance(0.6) else None
    y = g("Conv", x, weights, bias, group=group, **window)
    if g.chance(0.08):  # Folding into one reader must not change shared weights.
        y = g(
            "Add", batch_norm(g, y), g("Conv", g("Tanh", x), weights, bias, group=group, **window)
        )
    return y


def _pointwise_conv(g, x, outputs):
    return _conv(g, x, outputs, 1, {"kernel_shape": [1] * (x.rank - 2)})


def _many_channels(g, x):
    """A 3x3 layer with enough channels for Winograd's algorithm, on pixels that keep their size."""
    channels = g.pick(48, 64)
    bound = math.sqrt(3 / x.fixed(1))
    expanded = g("Conv", x, g.weights([channels, x.fixed(1), 1, 1], -bound, bound))
    return _conv(g, expanded, channels, 1, {"kernel_shape": [3, 3], "pads": [1] * 4})


def conv(g, x):
    if not _is_image(x):
        return None
    if g.draws.is_uneven and x.rank == 4 and g.chance(0.2):
        return epilogue(g, _many_channels(g, x), 1)
    channels = x.fixed(1)
    group = g.pick(1, 1, channels, g.pick(*(d for d in range(1, 9) if channels % d == 0)))
    outputs = g.pick(channels, *CHANNELS) if group == 1 else group * g.pick(1, 1, 1, 2, 3)
    if g.chance(0.12):
        spatial = [[g.between(0, 2) for _ in range(x.rank - 2)] for _ in range(2)]
        value = g.pick(None, 0.0, 0.5)
        x = g("Pad", x, pads=[0, 0, *spatial[0], 0, 0, *spatial[1]], value=value)
    y = _conv(g, x, outputs, group, _window(g, x))
    return epilogue(g, batch_norm(g, y) if g.chance(0.4) else y, 1)


def inverted_residual(g, x):
    if not _is_image(x):
        return None
    expanded, size, spatial = g.pick(*CHANNELS), g.pick(3, 3, 5), x.rank - 2
    y = activation(g, _pointwise_conv(g, x, expanded))
    window = {"kernel_shape": [size] * spatial, "pads": [size // 2] * (2 * spatial)}
    stride = g.pick(1, 1, 2)
    y = activation(g, _conv(g, y, expanded, expanded, {**window, "strides": [stride] * spatial}))
    if g.chance(0.4):
        squeezed = activation(g, _pointwise_conv(g, g("GlobalAveragePool", y), g.pick(1, 4, 6)))
        y = either_order(g, "Mul", y, g("Sigmoid", _pointwise_conv(g, squeezed, expanded)))
    y = _pointwise_conv(g, y, x.fixed(1))
    return either_order(g, "Add", y, x) if stride == 1 else y


def conv_transpose(g, x):
    if not _is_image(x):
        return None
    spatial, channels = x.rank - 2, x.fixed(1)
    group = g.pick(1, 1, channels)
    kernel = [g.between(1, 4) for _ in range(spatial)]
    strides = [g.pick(1, 2, 2, 3 if spatial < 3 else 1) for _ in range(spatial)]
    outputs = g.pick(1, 2) if group > 1 else g.pick(1, 3, 8, 17)
    bound = math.sqrt(3 / (channels // group * math.prod(kernel)))
    y = g(
        "ConvTranspose",
        x,
        g.weights([channels, outputs, *kernel], -bound, bound),
        g.weights([outputs * group]) if g.chance(0.5) else None,
        group=group,
        strides=strides,
        pads=[g.between(0, (size - 1) // 2) for size in kernel * 2],
        output_padding=[g.between(0, stride - 1) for stride in strides],
    )
    return epilogue(g, batch_norm(g, y) if g.chance(0.4) else y, 1)


def batch_norm(g, x):
    if x.rank < 2 or not x.fixed(1):
        return None
    scale, bias, mean = (g.weights([x.fixed(1)]) for _ in range(3))
    variance = g.weights([x.fixed(1)], 0.3, 2.0)
    return g("BatchNormalization", x, scale, bias, mean, variance, epsilon=g.pick(None, 0.1))


def instance_norm(g, x):
    if not _is_image(x):
        return None
    scale, bias = g.weights([x.fixed(1)]), g.weights([x.fixed(1)])
    return g("InstanceNormalization", x, scale, bias, epsilon=g.pick(1e-3, 0.1))


def group_norm(g, x):
    if not _is_image(x) or x.is_ever_empty:
        return None
    channels, epsilon = x.fixed(1), g.pick(1e-3, 0.1)
    groups = g.pick(*(d for d in range(1, 9) if channels % d == 0))
    if g.opset >= 21 and g.chance(0.6):
        scale, bias = g.weights([channels]), g.weights([channels])
        y = g("GroupNormalization", x, scale, bias, num_groups=groups, epsilon=epsilon)
    else:  # As PyTorch exports it.
        grouped = g("Reshape", x, [0, groups, -1])
        scale, bias = g.weights([groups]), g.weights([groups])
        y = g("InstanceNormalization", grouped, scale, bias, epsilon=epsilon)
        y = g("Reshape", y, g("Shape", x))
    return epilogue(g, y, 1)


def pool(g, x):
    if not _is_image(x):
        return None
    if g.chance(0.25):
        return g(g.pick("GlobalAveragePool", "GlobalAveragePool", "GlobalMaxPool"), x)
    window = _window(g, x, is_pool=True)
    if g.opset >= 10 and window["pads"] and g.chance(0.25):
        # Before opset 22, ONNX leaves open whether a window that starts past the data counts.
        axes = zip(
            window["kernel_shape"], window["strides"], window["pads"][x.rank - 2 :], strict=True
        )
        if g.opset >= 22 or all(size - pad >= stride for size, stride, pad in axes):
            window["ceil_mode"] = 1
    if g.chance(0.1):  # A Pad's zeros count as data, unlike the pool's own padding.
        x = g("Pad", x, pads=([0, 0] + [1] * (x.rank - 2)) * 2)
    if g.chance(0.5):
        return g("MaxPool", x, **window)
    return g("AveragePool", x, count_include_pad=g.pick(0, 1), **window)


def resize(g, x):
    if not _is_image(x) or x.rank != 4 or g.opset < 11:
        return None
    # Factors that are exact in binary, so that "nearest" meets no rounding.
    factors = [g.pick(1.0, 2.0, 2.0, 0.5 if x.least(axis) > 3 else 2.0) for axis in (2, 3)]
    mode = g.pick("nearest", "linear")
    attributes = {"coordinate_transformation_mode": g.pick("asymmetric", "half_pixel")}
    if mode == "nearest":
        attributes["nearest_mode"] = g.pick(None, "floor")
    elif g.chance(0.3):
        attributes["coordinate_transformation_mode"] = "align_corners"
        factors = [max(factor, 1.0) for factor in factors]
    nothing = np.zeros(0, np.float32) if g.opset < 13 else None
    if min(factors) >= 1 and not x.is_ever_empty and g.chance(0.4):
        sizes = g("Mul", g("Shape", x), [1, 1, *map(int, factors)])
        return g("Resize", x, nothing, nothing, sizes, mode=mode, **attributes)
    return g("Resize", x, nothing, [1.0, 1.0, *factors], mode=mode, **attributes)


def channel_shuffle(g, x):
    if not _is_image(x) or x.rank != 4 or x.is_ever_empty:
        return None
    if x.fixed(1) % 4 == 0 and g.chance(0.5):
        mode = g.pick("DCR", "CRD") if g.opset >= 11 else None
        return g("DepthToSpace", x, blocksize=2, mode=mode)
    if x.fixed(1) % 2:
        return None
    halves = g("Reshape", x, [0, 2, x.fixed(1) // 2, -1])
    return g("Reshape", g("Transpose", halves, perm=[0, 2, 1, 3]), g("Shape", x))

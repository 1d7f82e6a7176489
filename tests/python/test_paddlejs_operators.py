"""Paddle.js's operators against NumPy, natively and converted for ONNX Runtime."""

import functools
import itertools
import math

import numpy as np
import pytest
from paddlejs_checks import check_model, refusal_of
from paddlejs_writer import model, op, sample, write

import ferrule

X = sample(1, 4, 7, 9)
W = sample(6, 4, 3, 2) / 8
B = sample(6)
CONV = {"Input": "x", "Filter": "w"}


@pytest.fixture
def check(tmp_path):
    return functools.partial(check_model, tmp_path)


@pytest.fixture
def check_op(check):
    def check_one(operator, x, y, **weights):
        check(model([operator], {"x": x.shape, "y": y.shape}, weights), x, y=y)

    return check_one


def conv(x, w, strides=(1, 1), pads=(0, 0, 0, 0), dilations=(1, 1)):
    """`pads` are top, bottom, left and right."""
    x = np.pad(x.astype(np.float64), ((0, 0), (0, 0), pads[:2], pads[2:]))
    reach = [d * (k - 1) + 1 for d, k in zip(dilations, w.shape[2:], strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(x, reach, (2, 3))
    windows = windows[:, :, :: strides[0], :: strides[1], :: dilations[0], :: dilations[1]]
    groups = x.shape[1] // w.shape[1]
    pairs = zip(np.split(windows, groups, 1), np.split(w, groups), strict=True)
    return np.concatenate([np.einsum("nchwij,ocij->nohw", *pair) for pair in pairs], 1)


def conv_transpose(x, w, strides, pads, dilations, extension):
    full = np.zeros((1, w.shape[1], 64, 64))
    for (i, j), (k, m) in itertools.product(np.ndindex(x.shape[2:]), np.ndindex(w.shape[2:])):
        place = (i * strides[0] + k * dilations[0], j * strides[1] + m * dilations[1])
        full[:, :, place[0], place[1]] += x[:, :, i, j] @ w[:, :, k, m]
    ends = (np.array(x.shape[2:]) - 1) * strides + (np.array(w.shape[2:]) - 1) * dilations + 1
    ends += np.array(extension) - pads
    return full[:, :, pads[0] : ends[0], pads[1] : ends[1]]


def pool(x, reduce, sides, kernel, strides, pads=(0, 0, 0, 0), counts_padding=False):
    fill = 0 if counts_padding else np.nan
    x = np.pad(x, ((0, 0), (0, 0), pads[:2], pads[2:]), constant_values=fill)
    y = np.zeros((*x.shape[:2], *sides))
    for i, j in np.ndindex(sides):
        top, left = i * strides[0], j * strides[1]
        y[..., i, j] = reduce(x[..., top : top + kernel[0], left : left + kernel[1]], (2, 3))
    return y


def adaptive_pool(x, reduce, sides):
    y = np.zeros((*x.shape[:2], *sides))
    for cell in np.ndindex(sides):
        spans = [
            slice(i * size // count, math.ceil((i + 1) * size / count))
            for i, size, count in zip(cell, x.shape[2:], sides, strict=True)
        ]
        y[..., cell[0], cell[1]] = reduce(x[..., spans[0], spans[1]], (2, 3))
    return y


def resize(x, sides, is_nearest, align_corners=True, align_mode=1):
    for axis, count in zip((2, 3), sides, strict=True):
        size, cells = x.shape[axis], np.arange(count)
        if align_corners:
            places = cells * (size - 1) / (count - 1) + (0.5 if is_nearest else 0)
        elif align_mode == 0 and not is_nearest:
            places = np.maximum((cells + 0.5) * size / count - 0.5, 0)
        else:
            places = cells * size / count
        low = places.astype(int)
        weight = 0 if is_nearest else (places - low).reshape([-1] + [1] * (3 - axis))
        high = np.minimum(low + 1, size - 1)
        x = x.take(low, axis) * (1 - weight) + x.take(high, axis) * weight
    return x


def hard_swish(x, offset=3, threshold=6, scale=6):
    return x * np.clip(x + offset, 0, threshold) / scale


def leaky(x, alpha):
    return np.where(x < 0, x * alpha, x)


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def per_channel(values):
    return values[:, None, None]


@pytest.mark.parametrize(
    ("attrs", "meaning"),
    [
        ({"paddings": [1, 2], "strides": [2, 1]}, {"pads": (1, 1, 2, 2), "strides": (2, 1)}),
        ({"paddings": [0, 1, 2, 3]}, {"pads": (0, 1, 2, 3)}),
        ({"dilations": [2, 3]}, {"dilations": (2, 3)}),
        ({"paddings": [1, 1], "padding_algorithm": "VALID"}, {}),
        (
            {"padding_algorithm": "SAME", "strides": [2, 2], "dilations": [2, 2]},
            {"pads": (1, 1, 0, 1), "strides": (2, 2)},
        ),
    ],
)
def test_convolution_windows(check_op, attrs, meaning):
    y = conv(X, W, **meaning) + per_channel(B)
    check_op(op("conv2d", {**CONV, "Bias": "b"}, {"Output": "y"}, **attrs), X, y, w=W, b=B)


def test_a_depthwise_convolution_has_a_group_for_each_channel(check_op):
    w = sample(8, 1, 3, 3)
    check_op(op("depthwise_conv2d", CONV), X, conv(X, w), w=w)


@pytest.mark.parametrize(
    ("attrs", "activation"),
    [
        ({"fuse_relu": True, "act_type": "hard_swish"}, lambda y: np.maximum(y, 0)),
        ({"with_act": True, "act_type": "relu"}, lambda y: np.maximum(y, 0)),
        ({"act_type": "relu6"}, lambda y: np.clip(y, 0, 6)),
        ({"act_type": "relu6", "fuse_brelu_threshold": 2}, lambda y: np.clip(y, 0, 2)),
        ({"act_type": "leaky_relu", "leaky_relu_alpha": 0.3}, lambda y: leaky(y, 0.3)),
        ({"act_type": "hard_swish", "hard_swish_offset": 2}, lambda y: hard_swish(y, 2)),
        ({"act_type": "hard_swish", "fuse_opt": {"hard_swish": {}}}, hard_swish),
        (
            {"act_type": "hard_swish", "fuse_opt": {"hard_swish": {"scale": 5}, "tanh": {}}},
            lambda y: np.tanh(hard_swish(y, scale=5)),
        ),
        ({"fuse_opt": {"scale": {"bias": -1}, "relu": {}}}, lambda y: np.maximum(y - 1, 0)),
        ({"fuse_opt": {"relu": {}, "scale": {"bias": -1}}}, lambda y: np.maximum(y, 0) - 1),
    ],
)
def test_a_convolutions_activation_follows_its_bias_once(check_op, attrs, activation):
    y = activation(conv(X, W) + per_channel(B))
    check_op(op("conv2d", {**CONV, "Bias": "b"}, **attrs), X, y, w=W, b=B)


@pytest.mark.parametrize("alpha", [None, 0.1])
def test_merged_convolutions_without_a_batch(check, alpha):
    merged = op("conv2d-elementwise_add" + ("-leaky_relu" if alpha else ""), {**CONV, "Y": "b"})
    del merged["attrs"]
    merged["sub-attrs"] = [{"paddings": [1, 1]}, {"axis": 1}] + (
        [{"alpha": alpha}] if alpha else []
    )
    y = leaky(conv(X, W, pads=(1, 1, 1, 1)) + per_channel(B), alpha or 1)[0]
    check(model([merged], {"x": X.shape[1:], "y": y.shape}, {"w": W, "b": B}), X, y=y)


@pytest.mark.parametrize("told_by", ["output_padding", "output_size", "declaration"])
def test_transposed_convolution(check, told_by):
    w = sample(4, 3, 3, 2) / 8
    y = conv_transpose(X, w, (2, 3), (1, 2), (2, 1), (1, 2))
    attrs = {"output_padding": [1, 2], "output_size": y.shape[2:]}
    attrs = {name: value for name, value in attrs.items() if name == told_by}
    operator = op(
        "conv2d_transpose", CONV, strides=[2, 3], paddings=[1, 2], dilations=[2, 1], **attrs
    )
    declared = y.shape if told_by == "declaration" else (1, 3, -1, -1)
    check(model([operator], {"x": X.shape, "y": declared}, {"w": w}), X, y=y)


@pytest.mark.parametrize(
    ("kind", "exclusive"), [("max", True), ("avg", True), ("avg", False)], ids=str
)
@pytest.mark.parametrize(
    ("attrs", "sides", "pads"),
    [
        ({"paddings": [1, 1]}, (4, 5), (1, 1, 1, 1)),
        ({"paddings": [2, 0, 0, 1]}, (4, 4), (2, 0, 0, 1)),
        ({"paddings": [1, 0, 1, 0], "ceil_mode": True}, (4, 5), (1, 0, 1, 0)),
        ({"padding_algorithm": "SAME"}, (4, 5), (1, 1, 1, 1)),
        # The declared shape rules: these are a cell more, and less, than the window gives.
        ({}, (4, 5), (0, 0, 0, 0)),
        ({"paddings": [1, 0, 1, 0]}, (4, 5), (1, 0, 1, 0)),
        ({"paddings": [1, 1]}, (3, 5), (1, 1, 1, 1)),
    ],
)
def test_pool_windows(check_op, kind, exclusive, attrs, sides, pads):
    reduce = np.nanmax if kind == "max" else np.nanmean
    y = pool(X, reduce, sides, (3, 3), (2, 2), pads, not exclusive)
    attrs = {"pooling_type": kind, "exclusive": exclusive, **attrs}
    check_op(op("pool2d", "x", ksize=[3, 3], strides=[2, 2], **attrs), X, y)


def test_a_convolution_fills_its_declared_shape(check_op):
    check_op(op("conv2d", CONV), X, conv(X, W, pads=(0, 1, 0, 1)), w=W)


@pytest.mark.parametrize("sides", [(1, 1), (7, 3), (3, 4), (9, 2)], ids=str)
@pytest.mark.parametrize(("kind", "reduce"), [("max", np.max), ("avg", np.mean)])
def test_adaptive_pools(check_op, kind, reduce, sides):
    operator = op("pool2d", "x", pooling_type=kind, adaptive=True, ksize=sides)
    check_op(operator, X, adaptive_pool(X, reduce, sides))


def test_a_mask_counts_places_within_each_plane(check):
    y = pool(X, np.nanmax, (4, 5), (3, 3), (2, 2), (1, 1, 1, 1))
    places = (X.reshape(1, 4, 1, 1, -1) == y[..., None]).argmax(-1)
    attrs = {"ksize": [3, 3], "strides": [2, 2], "paddings": [1, 1]}
    operator = op("max_pool2d_with_index", "x", {"Out": "y", "Mask": "m"}, **attrs)
    check(model([operator], {"x": X.shape, "y": y.shape, "m": y.shape}), X, y=y, m=places)


@pytest.mark.parametrize("kind", ["bilinear_interp_v2", "nearest_interp_v2"])
@pytest.mark.parametrize(
    "alignment", [{}, {"align_corners": False}, {"align_corners": False, "align_mode": 0}], ids=str
)
@pytest.mark.parametrize(
    ("attrs", "sides"),
    [
        ({"scale": 3}, (21, 27)),
        ({"scale": [1.5, 0.5], "out_h": 2, "out_w": 2}, (10, 4)),
        ({"scale": 0, "out_h": 13, "out_w": 33}, (13, 33)),
        ({"scale": [], "out_h": -1, "out_w": -1}, (5, 12)),
    ],
)
def test_interpolation(check_op, kind, alignment, attrs, sides):
    y = resize(X, sides, kind.startswith("nearest"), **alignment)
    check_op(op(kind, "x", **alignment, **attrs), X, y)


ONE_INPUT = [
    ("relu6", {"threshold": 2}, np.clip(X, 0, 2)),
    ("leaky_relu", {"alpha": 0.2}, leaky(X, 0.2)),
    ("exp", {}, np.exp(X)),
    ("sigmoid", {}, 1 / (1 + np.exp(-X))),
    ("pow", {}, X**2),
    ("pow", {"factor": 3}, X**3),
    ("hard_sigmoid", {}, np.clip(0.2 * X + 0.5, 0, 1)),
    ("hard_sigmoid", {"slope": 0.1, "offset": 0.3}, np.clip(0.1 * X + 0.3, 0, 1)),
    ("hard_swish", {"offset": 1, "threshold": 4, "scale": 2}, hard_swish(X, 1, 4, 2)),
    ("scale", {"scale": 2, "bias": 3}, X * 2 + 3),
    ("scale", {"scale": 2, "bias": 3, "bias_after_scale": False}, (X + 3) * 2),
    ("dropout", {"dropout_prob": 0.2, "dropout_implementation": "downgrade_in_infer"}, X * 0.8),
    ("dropout", {"dropout_prob": 0.2, "dropout_implementation": "upscale_in_train"}, X),
    ("softmax", {"axis": 2, "fuse_opt": {"sqrt": {}}}, np.sqrt(softmax(X, 2))),
    ("cast", {"out_dtype": 2}, np.trunc(X)),
    ("cast", {"out_dtype": 0, "fuse_opt": {"scale": {"scale": 2}}}, np.full_like(X, 2)),
    ("arg_max", {"axis": 1, "keepdims": True}, X.argmax(1, keepdims=True)),
    ("arg_min", {"flatten": True}, X.argmin().reshape(1)),
    ("reduce_mean", {"dim": [1, -1]}, X.mean((1, 3))),
    ("reduce_mean", {"dim": [2], "keep_dim": True}, X.mean(2, keepdims=True)),
    ("reduce_mean", {"dim": [2], "reduce_all": True}, X.mean().reshape(1)),
    ("reshape2", {"shape": [0, 0, -1]}, X.reshape(1, 4, 63)),
    ("reshape2", {"shape": [-1, -1, 9]}, X.reshape(2, 14, 9)),
    ("reshape2", {}, X.reshape(28, 9)),
    ("transpose2", {"axis": [0, 2, 3, 1]}, X.transpose(0, 2, 3, 1)),
    ("flatten_contiguous_range", {"start_axis": 1, "stop_axis": -2}, X.reshape(1, 28, 9)),
    ("squeeze2", {"axes": []}, X[0]),
    ("squeeze2", {"axes": [0, 1]}, X[0]),
    ("unsqueeze2", {"axes": [-1]}, X[..., None]),
    ("slice", {"axes": [1, 3], "starts": [1, -4], "ends": [2**63 - 1, -1]}, X[:, 1:, :, -4:-1]),
    ("slice", {"axes": [2], "starts": [3], "ends": [4], "decrease_axis": [2]}, X[:, :, 3]),
    (
        "pad3d",
        {"paddings": [1, 2, 3, 0, 0, 1], "value": 1.5},
        np.pad(X, ((0, 0), (0, 1), (3, 0), (1, 2)), constant_values=1.5),
    ),
    *(
        (
            "pad3d",
            {"paddings": [1, 2, 3, 0, 0, 0], "mode": mode},
            np.pad(X, ((0, 0), (0, 0), (3, 0), (1, 2)), same),
        )
        for mode, same in (("reflect", "reflect"), ("replicate", "edge"))
    ),
]


@pytest.mark.parametrize(("kind", "attrs", "y"), ONE_INPUT, ids=[case[0] for case in ONE_INPUT])
def test_operators_of_one_input(check_op, kind, attrs, y):
    check_op(op(kind, "x", **attrs), X, y)


@pytest.mark.parametrize(
    ("shape", "axis", "lined_up"),
    [
        ((4,), 1, (4, 1, 1)),
        ((4, 7), 1, (4, 7, 1)),
        ((1, 4), 0, (4, 1, 1)),
        ((7, 1, 1), 2, (7, 1)),
        ((7, 9), -1, (7, 9)),
        ((1, 4, 1, 9), -1, (4, 1, 9)),
        ((1, 4, 7, 9), 1, (4, 7, 9)),
    ],
)
def test_broadcasts(check_op, shape, axis, lined_up):
    b = sample(*shape)
    check_op(
        op("elementwise_sub", {"X": "x", "Y": "b"}, axis=axis), X, X - b.reshape(lined_up), b=b
    )
    check_op(
        op("elementwise_div", {"X": "b", "Y": "x"}, axis=axis), X, b.reshape(lined_up) / X, b=b
    )


def test_matmuls(check_op):
    x = X.astype(np.float64)
    w = sample(7, 9, 2, 3) / 8
    operator = op("mul", {"X": "x", "Y": "w"}, x_num_col_dims=2, y_num_col_dims=2)
    check_op(operator, X, np.tensordot(x, w), w=w)
    w = sample(5, 9) / 8
    operator = op("matmul", {"X": "x", "Y": "w"}, transpose_Y=True, alpha=0.5)
    check_op(operator, X, x @ w.T / 2, w=w)
    w = sample(63, 6) / 8
    slots = {"Input": "x", "W": "w", "Bias": "b"}
    operator = op("fc", slots, in_num_col_dims=2, activation_type="relu")
    check_op(operator, X, np.maximum(x.reshape(1, 4, 63) @ w + B, 0), w=w, b=B)


def test_joining_and_splitting(check):
    parts = dict(zip("abcd", np.split(X, [1, 4, 7], 3), strict=True))
    y = np.concatenate([parts[name] for name in "dbac"], 3)
    ops = [
        op("split", "x", list(parts), axis=-1, sections=[1, 3, -1, 2]),
        op("concat", {"M": "c", "X": "d", "Y": "b", "Z": "a"}, axis=-1),
        op("stack", ["b", "c"], {"Y": "z"}, axis=-1),
    ]
    z = np.stack([parts["b"], parts["c"]], -1)
    shapes = {name: values.shape for name, values in {"x": X, "y": y, "z": z, **parts}.items()}
    check(model(ops, shapes, fetch=None), X, y=y, z=z)


@pytest.mark.parametrize("turns", list(itertools.product([False, True], repeat=2)), ids=str)
def test_matmul_v2(check_op, turns):
    x, w = sample(1, 2, 5, 3), sample(3, 4)
    operator = op("matmul_v2", {"X": "x", "Y": "w"}, trans_x=turns[0], trans_y=turns[1])
    stored = [a.swapaxes(-1, -2) if turn else a for a, turn in zip((x, w), turns, strict=True)]
    check_op(operator, np.ascontiguousarray(stored[0]), np.float64(x) @ w, w=stored[1])


@pytest.mark.parametrize(("axis", "rows"), [(0, 1), (1, 1), (2, 4), (3, 28), (4, 252)])
def test_flatten2(check_op, axis, rows):
    check_op(op("flatten2", "x", axis=axis), X, X.reshape(rows, -1))


@pytest.mark.parametrize(
    ("mode", "stored", "shape"),
    [
        ("all", (1,), ()),
        ("channel", (4,), (4, 1, 1)),
        ("channel", (1, 4, 1, 1), (4, 1, 1)),
        ("element", X.shape, X.shape),
    ],
)
def test_prelu(check_op, mode, stored, shape):
    slopes = sample(*stored)[..., ::-1]
    y = np.where(X < 0, X * slopes.reshape(shape), X)
    check_op(op("prelu", {"X": "x", "Alpha": "a"}, mode=mode, data_format="NCHW"), X, y, a=slopes)


@pytest.mark.parametrize("group", [1, 2, 3, 6])
@pytest.mark.parametrize("is_declared", [True, False])
def test_shuffle_channel(check, group, is_declared):
    y = conv(X, W)
    order = [channel % group * (6 // group) + channel // group for channel in range(6)]
    ops = [op("conv2d", CONV, "a"), op("shuffle_channel", "a", group=group)]
    shapes = dict.fromkeys("ay", y.shape) | ({"x": X.shape} if is_declared else {})
    check(model(ops, shapes, {"w": W}), X, y=y[:, order])


def test_a_shuffle_whose_five_sizes_the_converter_cut_to_four(check):
    x = sample(1, 6, 4, 5)
    ops = [
        op("reshape2", "x", "a", shape=[1, 2, 3, 4, 5]),
        op("transpose2", "a", "b", axis=[0, 2, 1, 3, 4]),
        op("reshape2", "b", shape=x.shape),
    ]
    shapes = {"x": x.shape, "a": (2, 3, 4, 5), "b": (3, 2, 4, 5), "y": x.shape}
    check(model(ops, shapes, dataLayout="nchw"), x, y=x[:, [0, 3, 1, 4, 2, 5]])


@pytest.mark.parametrize(
    ("attrs", "axes"),
    [
        ({"dim": [1]}, 1),
        ({"dim": [-1, 2], "keep_dim": True}, (2, 3)),
        ({"axis": 2}, 2),
        ({"dim": [0], "reduce_all": True, "keep_dim": True, "in_dtype": -1}, None),
    ],
)
def test_reduce_sum(check_op, attrs, axes):
    y = np.float64(X).sum(axes, keepdims=attrs.get("keep_dim", False))
    check_op(op("reduce_sum", "x", **attrs), X, y)


@pytest.mark.parametrize(("shape", "axis"), [(X.shape, -1), ((1,), -1), ((4,), 1)])
def test_greater_than_is_false_for_equals(check_op, shape, axis):
    x, w = X.round(), sample(*shape)[..., ::-1].round()
    lined_up = w.reshape(4, 1, 1) if axis == 1 else w
    assert (x == lined_up).any()
    operator = op("greater_than", {"X": "x", "Y": "w"}, axis=axis, force_cpu=True)
    check_op(operator, x, x > lined_up, w=w)


def test_where_selects_whatever_the_other_side_holds(check):
    ops = [
        op("relu", "x", "c"),
        op("sqrt", "x", "root"),
        op("where", {"Condition": "c", "X": "root", "Y": "x"}),
    ]
    content = model(ops, dict.fromkeys(["x", "c", "root", "y"], X.shape))
    check(content, X, y=np.where(X > 0, np.sqrt(abs(X)), X))


@pytest.mark.parametrize(
    ("attrs", "shape", "value"),
    [
        ({"shape": [-1, 3], "value": 2.5}, (1, 3), 2.5),
        (
            {"shape": [2, -1], "input_dim_idx": 2, "output_dim_idx": 1, "str_value": "-3"},
            (2, 7),
            -3,
        ),
        ({"value": 4}, (2, 3), 4),
    ],
)
def test_fill_constant_batch_size_like(check_op, attrs, shape, value):
    operator = op("fill_constant_batch_size_like", {"Input": "x"}, dtype=5, **attrs)
    check_op(operator, X, np.full(shape, value))


def test_a_filled_size_follows_a_free_size(check):
    attrs = {"shape": [2, -1], "input_dim_idx": 3, "output_dim_idx": 1, "value": 1}
    ops = [op("fill_constant_batch_size_like", {"Input": "x"}, **attrs)]
    check(model(ops, {"y": (2, 20)}), sample(1, 3, 2, 5), y=np.ones((2, 5)))


POOL = {"ksize": [3, 3], "strides": [2, 2], "paddings": [1, 1]}
POOLED = ((4, 5), (3, 3), (2, 2), (1, 1, 1, 1))


@pytest.mark.parametrize(
    ("kind", "attrs", "y"),
    [
        ("pool2d_max", POOL, pool(X, np.nanmax, *POOLED)),
        ("pool2d_avg", POOL, pool(X, np.mean, *POOLED, counts_padding=True)),
        ("pool2d_winograd", {**POOL, "pooling_type": "avg"}, pool(X, np.nanmean, *POOLED)),
        ("pool2d_avg_adaptive", {"ksize": [2, 4]}, adaptive_pool(X, np.mean, (2, 4))),
        ("leakyRelu", {"alpha": 0.3}, np.maximum(X, 0.3 * X)),
        ("unpacked_2_packed", {}, X),
        ("packed_2_unpacked", {}, X),
    ],
)
def test_the_names_of_shaders(check_op, kind, attrs, y):
    check_op(op(kind, "x", **attrs), X, y)


def test_the_names_of_convolution_shaders(check_op):
    check_op(op("conv2d_packing", CONV), X, conv(X, W), w=W)
    check_op(op("conv2d_depthwise", CONV), X, conv(X, W[:4, :1]), w=W[:4, :1])
    merged = {**op("conv2d_elementwise_add", {**CONV, "Y": "b"}), "sub-attrs": [{}, {"axis": 1}]}
    check_op(merged, X, conv(X, W) + B[:, None, None], w=W, b=B)


def test_a_packed_output_keeps_its_values_and_shape(check):
    check(model([op("pack_out", "x")], {"x": X.shape, "y": (1, 1, 2, 36)}), X, y=X)


def test_nhwc_2_nchw_puts_the_inputs_order_into_a_texture(check_op):
    y = np.zeros_like(X)
    for value, (row, column, channel) in zip(X.ravel(), np.ndindex(7, 9, 4), strict=True):
        y[0, channel, row, column] = value
    check_op(op("nhwc_2_nchw", "x"), X, y)


@pytest.mark.parametrize(
    ("operator", "cause"),
    [
        (op("prelu", "x"), 'its input "Alpha" must name one variable'),
        (op("prelu", {"X": "x", "Alpha": "b"}), '"Alpha" has 6 values for an input of shape'),
        (op("prelu", {"X": "x", "Alpha": "b"}, mode="channel"), '"Alpha" has 6 values'),
        (op("prelu", {"X": "x", "Alpha": "b"}, mode="row"), '"mode" of "row" is not supported'),
        (op("shuffle_channel", "x", group=3), '"group" must be a divisor of the channels of its'),
        (op("shuffle_channel", "x", group=0), "whose shape is 1x4x7x9"),
        (op("flatten2", "x", axis=5), "axis"),
        (op("reduce_sum", "x", dim=[4]), "axis 4"),
        (op("matmul_v2", {"X": "x", "Y": "b"}), "1x4x7x9"),
        (op("greater_than", {"X": "x", "Y": "b"}), "cannot be broadcast"),
        (op("where", {"X": "x", "Y": "x"}), 'its input "Condition" must name one variable'),
    ],
    ids=lambda value: value["type"] if isinstance(value, dict) else "",
)
def test_a_misused_operator_is_refused_by_name(tmp_path, operator, cause):
    message = refusal_of(tmp_path, model([operator], dict.fromkeys("xy", X.shape), {"b": B}))
    assert f'the {operator["type"]} operator that makes "y"' in message
    assert cause in message


def test_connected_outputs(check):
    ops = [op("relu", "x", "a"), op("tanh", "x", "b"), op("connect", ["a", "b"], "connect_result")]
    content = model(ops, dict.fromkeys("xab", X.shape), fetch="connect_result")
    a, b = np.maximum(X, 0), np.tanh(X)
    check(content, X, connect_result=np.concatenate([a.ravel(), b.ravel()]))
    content["vars"].append({"name": "connect_result", "shape": [21, 24]})
    check(content, X, connect_result=np.concatenate([a, b]).reshape(21, 24))
    content["multiOutputs"] = [{"name": name, "shape": X.shape} for name in "ba"]
    check(content, X, b=b, a=a)


def test_operators_run_in_the_order_of_their_dependencies(check):
    ops = [op("tanh", "a"), op("scale", "x", "a", bias=-1)]
    content = model(ops, dict.fromkeys("xay", X.shape))
    content["ops"].reverse()
    check(content, X, y=np.tanh(X - 1))


def test_a_variable_may_be_written_again(check):
    ops = [
        op("scale", "x", "y", bias=-1),
        op("tanh", "y", "a"),
        op("relu", "y", "y"),
        op("elementwise_add", {"X": "y", "Y": "a"}),
    ]
    check(model(ops, dict.fromkeys("xay", X.shape)), X, y=np.maximum(X - 1, 0) + np.tanh(X - 1))


@pytest.mark.parametrize(("first", "axis"), [(3, 0), (1, 1)])
def test_an_input_of_three_axes_has_lost_its_batch_unless_it_starts_with_one(check, first, axis):
    x = sample(first, 3, 3)
    content = model([op("softmax", "x", axis=1)], dict.fromkeys("xy", x.shape))
    check(content, x if first == 1 else x[None], y=softmax(x, axis))


def test_declared_shapes_can_show_that_the_batch_is_lost(check):
    x, w = sample(1, 5), sample(5, 2)
    content = model([op("mul", {"X": "x", "Y": "w"})], {"x": [5], "y": [2]}, {"w": w})
    check(content, x, y=(x @ w)[0])


def test_channels_last_weights(check):
    y = conv(X, W)
    stored = W.transpose(0, 2, 3, 1).reshape(W.shape)
    shapes = {"x": X.shape, "y": y.shape}
    check(model([op("conv2d", CONV)], shapes, {"w": stored}, dataLayout="nhwc"), X, y=y)


@pytest.mark.parametrize("sides", [(8, 10), (7, 9)], ids=str)
def test_an_undeclared_input_has_free_sizes(check, sides):
    ops = [
        op("conv2d", CONV, "a", strides=[2, 2], padding_algorithm="SAME"),
        op("pool2d", "a", "b", ksize=[2, 2]),
        op("bilinear_interp", "b", "c", scale=1.5, align_corners=False),
        op("nearest_interp", "c", "d", scale=2, align_corners=False),
        op("bilinear_interp", "d", out_h=5, out_w=6),
    ]
    sizes = {"a": (10, 10), "b": (10, 10), "c": (15, 15), "d": (30, 30), "y": (5, 6)}
    x = sample(1, 4, *sides)
    y = conv(x, W, (2, 2), (sides[0] % 2, 1, 0, sides[1] % 2))
    y = resize(pool(y, np.nanmax, (4, 5), (2, 2), (1, 1)), (6, 7), False, False)
    y = resize(resize(y, (12, 14), True, False), (5, 6), False)
    check(model(ops, {name: (1, 6, *size) for name, size in sizes.items()}, {"w": W}), x, y=y)


def test_an_operator_that_needs_its_declared_sizes_refuses_others(check, tmp_path):
    ops = [op("conv2d", CONV, "a"), op("pool2d", "a", adaptive=True, ksize=[2, 3])]
    content = model(ops, {"a": (1, 6, 5, 8), "y": (1, 6, 2, 3)}, {"w": W})
    check(content, X, y=adaptive_pool(conv(X, W), np.max, (2, 3)))
    with pytest.raises(ferrule.Error, match="cannot be broadcast"):
        ferrule.build(write(content, tmp_path)).run({"x": sample(1, 4, 10, 6)})

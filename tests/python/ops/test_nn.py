"""Convolutions, pools and normalisations, in the variants that ONNX's node tests leave out."""

import numpy as np
import pytest
from single_node import MS, Case, floats, ints, normal


def random_window(random, rank):
    """Attributes of a window, and an input size that it fits."""
    kernel = random.integers(1, 4, rank)
    dilations = random.integers(1, 3, rank)
    attributes = {
        "kernel_shape": kernel.tolist(),
        "strides": random.integers(1, 4, rank).tolist(),
        "dilations": dilations.tolist(),
        "pads": random.integers(0, np.tile(kernel, 2)).tolist(),
    }
    return attributes, ((kernel - 1) * dilations + random.integers(2, 7, rank)).tolist()


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.parametrize("op_type", ["Conv", "ConvTranspose"])
def test_convolution(op_type, seed):
    random = np.random.default_rng(seed)
    attributes, sizes = random_window(random, 1 + seed % 4)
    groups, inputs, outputs = random.integers(1, 4, 3).tolist()
    channels = (groups * outputs, inputs)
    if op_type == "ConvTranspose":
        channels = (groups * inputs, outputs)
        attributes["output_padding"] = random.integers(0, attributes["strides"]).tolist()
    weights = normal(*channels, *attributes["kernel_shape"])
    operands = [normal(2, groups * inputs, *sizes), weights, normal(groups * outputs)]
    Case(op_type, *operands, group=groups, **attributes).expect_ort()


@pytest.mark.parametrize("auto_pad", ["SAME_UPPER", "SAME_LOWER", "VALID"])
def test_automatic_padding(auto_pad):
    x, window = normal(1, 70, 7, 6), {"strides": [2, 3], "auto_pad": auto_pad}
    Case("Conv", x, normal(2, 70, 4, 4), **window).expect_ort()
    Case("ConvTranspose", x, normal(70, 2, 5, 4), **window).expect_ort()
    for op_type in ("MaxPool", "AveragePool", "LpPool"):
        Case(op_type, x, kernel_shape=[4, 4], **window).expect_ort()


@pytest.mark.parametrize("shape", [[9, 10], [10, 9], [11, 11]])
def test_conv_transpose_to_a_given_shape(shape):
    operands = [normal(1, 2, 5, 5), normal(2, 3, 3, 3)]
    Case("ConvTranspose", *operands, strides=[2, 2], output_shape=shape).expect_ort()


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        ("Relu", None),
        ("Tanh", None),
        ("Sigmoid", None),
        ("LeakyRelu", [0.3]),
        ("Clip", [-1.0, 2.0]),
        ("HardSigmoid", [0.3, 0.4]),
    ],
)
@pytest.mark.parametrize("residual", [[], [normal(1, 4, 3, 3)]])
def test_fused_conv(activation, parameters, residual):
    operands = [normal(1, 3, 5, 5), normal(4, 3, 3, 3), normal(4), *residual]
    Case(
        MS + "FusedConv", *operands, activation=activation, activation_params=parameters
    ).expect_ort()


def test_deform_conv_with_groups_that_differ_from_its_offset_groups():
    operands = [normal(2, 6, 6, 7), normal(4, 3, 2, 3), 2 * normal(2, 36, 6, 3), normal(4)]
    attributes = {"group": 2, "offset_group": 3, "strides": [1, 2], "pads": [1, 0, 0, 1]}
    Case("DeformConv", *operands, normal(2, 18, 6, 3), **attributes).expect_reference()


@pytest.mark.parametrize("seed", range(18))
@pytest.mark.parametrize("ceil_mode", [0, 1])
def test_pools(seed, ceil_mode):
    attributes, sizes = random_window(np.random.default_rng(seed), 1 + seed % 3)
    attributes |= {"ceil_mode": ceil_mode, "version": 22}
    x = normal(2, 17, *sizes)
    Case("MaxPool", x, outputs=2, storage_order=seed // 3 % 2, **attributes).expect_ort()
    Case("LpPool", x, p=1 + seed // 6, **attributes).expect_ort()
    if ceil_mode:  # The next test has the one case in which ONNX Runtime departs from ONNX's suite.
        Case("AveragePool", x, **attributes).expect_ort()
        del attributes["dilations"]
    Case("AveragePool", x, count_include_pad=seed // 3 % 2, **attributes).expect_ort()


def test_an_average_counts_taps_beyond_the_padding_only_if_dilated():
    x = np.ones((1, 1, 6), np.float32)
    window = {"kernel_shape": [3], "strides": [2], "ceil_mode": 1, "count_include_pad": 1}
    Case("AveragePool", x, **window).expect([floats(1, 1, 1)[None, None]])
    Case("AveragePool", x, dilations=[2], **window).expect([floats(1, 2 / 3)[None, None]])


def test_global_pools():
    for op_type in ("GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool"):
        Case(op_type, normal(2, 3, 4, 5, 2)).expect_ort()


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_max_pool_of_bytes(dtype):
    x = np.random.default_rng(0).integers(-128, 128, (1, 2, 5, 5)).astype(dtype)
    Case("MaxPool", x, kernel_shape=[2, 2], pads=[1, 1, 1, 1]).expect_ort()


def test_col2im_of_integers_and_floats():
    x, image, block = normal(2, 12, 20) * 100, ints(5, 9), ints(2, 3)
    attributes = {"strides": [1, 2], "dilations": [2, 1], "pads": [1, 1, 0, 1]}
    Case("Col2Im", x, image, block, **attributes).expect_ort()
    Case("Col2Im", x.astype(np.int32), image, block, **attributes).expect_reference()


def test_batch_normalization_of_each_element():
    parameters = [np.abs(normal(3, 4, seed=seed)) for seed in range(4)]
    Case("BatchNormalization", normal(2, 3, 4), *parameters, version=7, spatial=0).expect_ort()


def test_group_normalization_scaled_by_group_before_opset_21():
    x, scale, bias = normal(2, 6, 5), normal(3), normal(3, seed=1)
    groups = x.reshape(2, 3, 10)
    y = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 1e-5)
    y = y * scale[:, None] + bias[:, None]
    Case("GroupNormalization", x, scale, bias, version=18, num_groups=3).expect(
        [y.reshape(x.shape)]
    )


@pytest.mark.parametrize("shape", [(4, 5), (5,), (4, 1), (1,), (3, 1, 5), (2, 3, 4, 5)])
def test_layer_normalization_broadcasts_its_parameters(shape):
    x, scale = normal(2, 3, 4, 5), normal(*shape, seed=1)
    Case(
        "LayerNormalization", x, scale, normal(*shape, seed=2), outputs=3, axis=2
    ).expect_reference()
    Case("RMSNormalization", x, scale, version=23, axis=2).expect_reference()


@pytest.mark.parametrize("size", [1, 2, 5, 20])
def test_local_response_normalization(size):
    Case("LRN", normal(2, 7, 3, 2), size=size, alpha=0.5, beta=0.6).expect_reference()

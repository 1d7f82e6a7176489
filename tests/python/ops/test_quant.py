import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper
from onnxruntime import quantization
from single_node import MS, Case, integers, normal
from support import assert_close, interpret, make_model, run_engine, run_ort

import ferrule

f32 = np.float32


def scales(*shape, size=0.01):
    return (size * (1 + np.abs(normal(*shape, seed=7)))).astype(f32)


def operand(*shape, dtype=np.uint8, seed=0):
    """Quantized values of about unit size, their scale and their zero point."""
    zero = dtype(121 if dtype == np.uint8 else -3)
    return integers(*shape, dtype=dtype, seed=seed), f32(0.011 + 0.002 * seed), zero


def weights(*shape):
    """Seven bits, so that ONNX Runtime's 16-bit sums cannot saturate on older processors."""
    return integers(*shape, dtype=np.int8, low=-60, high=60)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16])
@pytest.mark.parametrize(
    ("shape", "attributes"),
    [
        ((), {}),
        ((4,), {"axis": -1}),
        ((2,), {"axis": 0}),
        ((2, 3, 4), {"axis": 1, "block_size": 2}),
        ((2, 5, 2), {"axis": 2, "block_size": 3}),
    ],
)
def test_linear_quantization_at_every_granularity(shape, attributes, dtype):
    scale, zero = scales(*shape), integers(*shape, dtype=dtype)
    Case("QuantizeLinear", normal(2, 5, 4), scale, zero, **attributes).expect_ort()
    Case("DequantizeLinear", integers(2, 5, 4, dtype=dtype), scale, zero, **attributes).expect_ort()


def test_quantization_rounds_ties_to_even_and_saturates():
    x = f32([0.5, 1.5, 2.5, -0.5, 1e30, -np.inf])
    Case("QuantizeLinear", x, f32(1), np.int8(1)).gives(np.int8([1, 3, 3, 1, 127, -128]))
    Case("QuantizeLinear", f32([2051.4]), f32(1), np.int16(0), precision=10, version=23).gives(
        np.int16([2052])
    )


def test_dynamic_quantization_of_zeros_and_of_nothing():
    for size in [0, 3]:
        case = Case("DynamicQuantizeLinear", np.zeros(size, f32), outputs=3)
        case.gives(np.zeros(size, np.uint8), f32(1), np.uint8(0))


@pytest.mark.parametrize(("of_a", "of_b"), [((), ()), ((3,), (5,)), ((2, 3, 1), (2, 1, 5))])
def test_integer_matmuls_take_zero_points_by_row_and_by_column(of_a, of_b):
    a, b = integers(2, 3, 700), integers(2, 700, 5, dtype=np.int8)
    a_zero, b_zero = integers(*of_a), integers(*of_b, dtype=np.int8)
    rows = a_zero[:, None] if len(of_a) == 1 else a_zero
    sums = (a.astype(np.int32) - rows) @ (b.astype(np.int32) - b_zero)
    Case("MatMulInteger", a, b, a_zero, b_zero).gives(sums)

    a_scale, b_scale = scales(*of_a), scales(*of_b)
    scale = (a_scale[:, None] if len(of_a) == 1 else a_scale) * b_scale / f32(2)
    y = np.clip(np.rint(sums.astype(f32) * scale) + 7, -128, 127).astype(np.int8)
    Case("QLinearMatMul", a, a_scale, a_zero, b, b_scale, b_zero, f32(2), np.int8(7)).gives(y)


@pytest.mark.parametrize(
    ("image", "filters", "attributes"),
    [
        ((2, 4, 9), (6, 4, 3), {"auto_pad": "SAME_UPPER", "strides": [2]}),
        ((2, 4, 7, 8), (6, 2, 3, 2), {"group": 2, "pads": [1, 0, 2, 1], "dilations": [1, 2]}),
        ((1, 3, 4, 5, 4), (3, 1, 2, 2, 2), {"group": 3}),
    ],
)
def test_integer_convolutions(image, filters, attributes):
    x, x_scale, x_zero = operand(*image)
    Case("ConvInteger", x, integers(*filters), x_zero, np.uint8(100), **attributes).expect_ort()
    count = filters[0]
    rest = [x_scale, x_zero, weights(*filters), scales(count), np.zeros(count, np.int8)]
    rest += [f32(0.05), np.uint8(128), integers(count, dtype=np.int32, low=-9000, high=9000)]
    Case("QLinearConv", x, *rest, **attributes).is_within_a_step_of_ort()
    last = np.moveaxis(x, 1, -1).copy()
    Case(MS + "QLinearConv", last, *rest, channels_last=1, **attributes).is_within_a_step_of_ort()


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_qlinear_family(dtype):
    x, y = operand(2, 3, 6, 5, dtype=dtype), operand(3, 1, 5, dtype=dtype, seed=1)
    out = f32(0.0171), x[2]
    pool = {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "strides": [2, 1]}
    chances = f32(1 / 256), dtype(np.iinfo(dtype).min)
    for case in [
        Case(MS + "QLinearAdd", *x, *y, *out),
        Case(MS + "QLinearMul", *x, *y, *out),
        Case(MS + "QLinearSigmoid", *x, *out),
        Case(MS + "QLinearLeakyRelu", *x, *out, alpha=0.3),
        Case(MS + "QLinearSoftmax", *x, *chances, axis=1, opset=13),
        Case(MS + "QLinearSoftmax", *x, *chances, axis=2, opset=11),
        Case(MS + "QLinearAveragePool", *x, *out, **pool),
        Case(MS + "QLinearAveragePool", *x, *out, channels_last=1, count_include_pad=1, **pool),
        Case(MS + "QLinearGlobalAveragePool", *x, f32(0.00313), x[2]),
        Case(MS + "QLinearGlobalAveragePool", *x, f32(0.00313), x[2], channels_last=1),
        Case(MS + "QLinearConcat", *out, *x, *operand(2, 1, 6, 5, dtype=dtype, seed=2), axis=1),
        Case(MS + "QLinearWhere", normal(6, 1) > 0, *x, *y, *out),
    ]:
        case.is_within_a_step_of_ort()


@pytest.mark.parametrize("columns", [(), (5,)])
def test_microsoft_matmuls(columns):
    a, a_scale, a_zero = operand(7, 9)
    b, b_scale = weights(9, 5), scales(*columns)
    b_zero = integers(*columns, dtype=np.int8, low=-3, high=3)
    bias = integers(5, dtype=np.int32, low=-9000, high=9000)
    gemm = a.T.copy(), a_scale, a_zero, b.T.copy(), b_scale, b_zero, bias
    attributes = {"transA": 1, "transB": 1, "alpha": 0.5}
    Case(MS + "QGemm", *gemm, **attributes).expect_ort()
    Case(MS + "QGemm", *gemm, f32(0.02), np.uint8(120), **attributes).is_within_a_step_of_ort()
    Case(
        MS + "MatMulIntegerToFloat", a, b, a_scale, b_scale, a_zero, b_zero, normal(5)
    ).expect_ort()
    for shape in [(9,), (2, 3, 9)]:
        Case(
            MS + "DynamicQuantizeMatMul", normal(*shape), b, b_scale, b_zero, normal(5)
        ).expect_ort()


@pytest.mark.parametrize("zeros", [None, "packed", "float"])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_matmul_n_bits(bits, zeros):
    depth, columns, blocks = 70, 5, 3
    quantized = integers(columns, blocks, 32, high=2**bits - 1)
    points = np.full((columns, blocks), 2 ** (bits - 1), np.uint8)
    if zeros:
        points = integers(columns, blocks, high=2**bits - 1)

    def packed(x):
        return next(Case("Pack", x, bits=bits, version=29).results())[0]

    given = {None: None, "packed": packed(points), "float": points.astype(f32)}[zeros]
    a, scale, bias = normal(2, 3, depth), scales(columns, blocks), normal(columns)
    sizes = {"K": depth, "N": columns, "bits": bits, "block_size": 32}
    shuffled = integers(depth, dtype=np.int32, low=0, high=blocks - 1)
    for groups in [None, shuffled]:
        of = np.arange(depth) // 32 if groups is None else groups
        b = (quantized.reshape(columns, -1)[:, :depth].astype(f32) - points[:, of]) * scale[:, of]
        case = Case(MS + "MatMulNBits", a, packed(quantized), scale, given, groups, bias, **sizes)
        case.gives(a @ b.T + bias)
        if groups is None and zeros != "float":
            case.expect_ort()


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_gather_of_packed_bytes(bits, has_zeros):
    zeros = integers(6, -(-3 * bits // 8)) if has_zeros else None
    inputs = integers(6, 48 * bits // 8), [[5, 0], [-2, 5]], scales(6, 3), zeros
    Case(MS + "GatherBlockQuantized", *inputs, bits=bits, block_size=16).expect_ort()


@pytest.mark.parametrize("gather_axis", [0, 1, 2])
def test_gather_of_four_bit_integers(gather_axis):
    data = integers(3, 20, 4, dtype=np.int8, low=-8, high=7)
    zeros, scale = integers(3, 2, 4, dtype=np.int8, low=-8, high=7), scales(3, 2, 4)
    block = np.arange(20) // 16
    expected = np.take((data - zeros[:, block]) * scale[:, block], [2, -1], gather_axis)
    inputs = data.astype(ml_dtypes.int4), [2, -1], scale, zeros.astype(ml_dtypes.int4)
    Case(MS + "GatherBlockQuantized", *inputs, gather_axis=gather_axis, block_size=16).gives(
        expected
    )


@pytest.mark.parametrize("columns", [(), (12,)])
def test_dynamically_quantized_lstm(columns):
    zeros = np.zeros((2, *columns), np.int8)
    parameters = [scales(2, *columns, size=0.004), zeros, scales(2, *columns, size=0.003), zeros]
    inputs = normal(4, 2, 5), weights(2, 5, 12), weights(2, 3, 12), normal(2, 24), *[None] * 4
    attributes = {"hidden_size": 3, "direction": "bidirectional", "outputs": 3}
    # ONNX Runtime also rounds the activations to eight bits.
    Case(MS + "DynamicQuantizeLSTM", *inputs, *parameters, **attributes).expect_ort(2e-2)


@pytest.mark.parametrize("columns", [(), (24,)])
def test_quantized_attention(columns):
    x, scale, zero = operand(2, 3, 8)
    inputs = x, weights(8, 24), normal(24), scale, scales(*columns), np.int32([3, 2]), zero
    Case(MS + "QAttention", *inputs, np.zeros(columns, np.int8), num_heads=2).expect_ort()


def test_quantized_embeddings():
    tables = [
        operand(*shape, seed=i) for i, shape in enumerate([(9, 8), (5, 8), (2, 8), (8,), (8,)])
    ]
    values, table_scales, zeros = zip(*tables, strict=True)
    ids = [integers(2, 4, dtype=np.int32, low=0, high=high) for high in (8, 1)]
    mask = np.int32([[1, 1, 1, 0], [1, 1, 0, 0]])
    inputs = *ids, *values, mask, *table_scales, *zeros
    Case(MS + "QEmbedLayerNormalization", *inputs, outputs=2, epsilon=1e-5).expect_ort()


# The bytes of a block of 256 elements, or of as many blocks as make 256.
GGUF_BYTES = {
    "q1_0": 36, "q2_0": 72, "q4_0": 144, "q4_1": 160, "q5_0": 176, "q5_1": 192, "q8_0": 272,
    "q8_1": 288, "q2_k": 84, "q3_k": 110, "q4_k": 144, "q5_k": 176, "q6_k": 210, "q8_k": 292,
    "iq4_nl": 144, "iq4_xs": 136, "tq1_0": 54, "tq2_0": 66, "mxfp4": 136, "nvfp4": 144,
}  # fmt: skip


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", GGUF_BYTES)
def test_gguf_formats_decode_exactly(name):
    x = integers(20 * GGUF_BYTES[name])
    case = Case("DequantizePacked", x, format=f"gguf:{name}", shape=[20, 256], version=29)
    case.expect_reference(tolerance=0)


def float_network():
    nodes = [
        ("Conv", "x w b", "c", {"pads": [1] * 4}),
        ("LeakyRelu", "c", "r", {}),
        ("Sigmoid", "r", "s", {}),
        ("Mul", "r s", "m", {}),
        ("Add", "m c", "a", {}),
        ("Concat", "a r", "j", {"axis": 1}),
        # An odd count, or many averages would be exact ties, which float noise decides.
        ("AveragePool", "j", "p", {"kernel_shape": [3, 3]}),
        ("GlobalAveragePool", "p", "g", {}),
        ("Flatten", "g", "f", {}),
        ("Gemm", "f v d", "h", {"transB": 1}),
        ("MatMul", "h u", "y", {}),
    ]
    constants = {"w": normal(4, 3, 3, 3), "b": normal(4), "v": normal(6, 8), "d": normal(6)}
    return make_model(
        [
            helper.make_node(op, inputs.split(), [output], **more)
            for op, inputs, output, more in nodes
        ],
        {"x": normal(2, 3, 6, 6)},
        ["y"],
        {**constants, "u": normal(6, 5)},
        opset=17,
    )


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.batches = ({"x": normal(2, 3, 6, 6, seed=seed)} for seed in range(4))

    def get_next(self):
        return next(self.batches, None)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("mode", ["QOperator", "QDQ", "dynamic"])
def test_models_from_onnx_runtimes_quantizer(mode, per_channel, tmp_path):
    source, path = tmp_path / "float.onnx", tmp_path / "quantized.onnx"
    onnx.save(onnx.shape_inference.infer_shapes(float_network()), source)
    options = {"per_channel": per_channel, "reduce_range": True}
    tolerance = 1e-5
    if mode == "dynamic":
        quantization.quantize_dynamic(
            source, path, weight_type=quantization.QuantType.QUInt8, **options
        )
    else:
        options["activation_type"] = quantization.QuantType.QUInt8
        quantization.quantize_static(
            source, path, Calibration(), quantization.QuantFormat[mode], **options
        )
        tolerance = 2 / 255  # One step, of a range that is at most twice the largest value.
    feeds = {"x": normal(2, 3, 6, 6)}
    expected = run_ort(path, feeds)
    assert_close(interpret(path, feeds), expected, tolerance)
    assert_close(run_engine(ferrule.build(path), feeds), expected, tolerance)


def bnb4(depth=35, columns=7, block=16, dtype=np.float32, **options):
    count = depth * columns
    x = normal(2, 3, depth if options.get("transB", 1) else columns, dtype=dtype)
    inputs = [
        x,
        integers(-(-count // 2)),
        normal(-(-count // block), dtype=np.float16).astype(dtype),
    ]
    options = {"K": depth, "N": columns, "block_size": block, "quant_type": 1, **options}
    return Case(MS + "MatMulBnb4", *inputs, **options)


@pytest.mark.parametrize("quant_type", [0, 1])
@pytest.mark.parametrize("sizes", [(35, 7, 16), (128, 24, 64)], ids=str)
def test_matmul_bnb4(quant_type, sizes):
    bnb4(*sizes, quant_type=quant_type).expect_ort()
    bnb4(*sizes, quant_type=quant_type).with_constants(1, 2).expect_ort()


def test_matmul_bnb4_with_constant_weights_is_one_gemm():
    [kernel] = bnb4(2048, 1024).with_constants(1, 2).kernels()
    assert "gemm" in kernel


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float16, 2e-3)])
def test_matmul_bnb4_without_the_transpose(dtype, tolerance):
    # ONNX Runtime's CPU kernel always transposes, so it only gives the weights here.
    probe = bnb4()
    x = np.broadcast_to(np.eye(35, dtype=np.float32), (1, 35, 35))
    probe = Case(
        MS + "MatMulBnb4", x, *[*probe.feeds.values()][1:], K=35, N=7, block_size=16, quant_type=1
    )
    weights = run_ort(probe.model, probe.feeds)[0][0].T
    case = bnb4(dtype=dtype, transB=0).with_constants(1, 2)
    case.gives((case.feeds["x0"] @ weights).astype(dtype), tolerance=tolerance)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"quant_type": 2}, "quant_type must be"),
        ({"N": 8}, "140 bytes"),
        ({"block_size": 32}, "absmax"),
    ],
)
def test_matmul_bnb4_refuses_what_does_not_fit(options, cause):
    bnb4(**options).is_refused(cause)

"""The operators that ONNX has dropped, and ONNX Runtime's own that converters write."""

import numpy as np
import onnxruntime
import pytest
from single_node import MS, Case, floats, integers, ints, normal
from skl2onnx import to_onnx
from skl2onnx.common.data_types import StringTensorType
from sklearn.feature_extraction import FeatureHasher
from sklearn.utils import murmurhash3_32
from support import assert_close, parse, run_engine, run_ort

import ferrule

IMAGE = normal(2, 3, 6, 7)


def old(op_type, *inputs, **attributes):
    return Case(op_type, *inputs, version=8, **attributes)


def int32(*values):
    return ints(*values, dtype=np.int32)


@pytest.mark.parametrize(
    ("op_type", "attributes", "expected"),
    [
        ("Affine", {}, IMAGE),
        ("Affine", {"alpha": -2.0, "beta": 0.5}, 0.5 - 2 * IMAGE),
        ("Scale", {"scale": 3.0}, 3 * IMAGE),
        ("ScaledTanh", {"alpha": 1.5, "beta": 0.25}, 1.5 * np.tanh(IMAGE / 4)),
        ("ParametricSoftplus", {"alpha": 0.5, "beta": 90.0}, np.logaddexp(90 * IMAGE, 0) / 2),
        (
            "ImageScaler",
            {"scale": 0.5, "bias": [1.0, -2.0, 3.0]},
            IMAGE / 2 + floats(1, -2, 3)[:, None, None],
        ),
        ("Crop", {"border": [1, 2, 3, 0]}, IMAGE[:, :, 2:, 1:4]),
        ("Crop", {"border": [2, 1, 0, 0], "scale": [3, 5]}, IMAGE[:, :, 1:4, 2:]),
        ("Crop", {"border": [2, 1, 9, 9], "scale": [3, 5]}, IMAGE[:, :, 1:4, 2:]),
    ],
)
def test_experimental_operators(op_type, attributes, expected):
    case = old(op_type, IMAGE, **attributes)
    case.expect_ort()
    case.gives(expected)


def test_dynamic_slice():
    old("DynamicSlice", IMAGE, ints(1, -2), ints(2, 1000)).expect_ort()
    old("DynamicSlice", IMAGE, int32(1, 2), int32(-1, 5), int32(3, 2)).expect_ort()


@pytest.mark.parametrize("size", ["8", "size"])
def test_a_network_that_starts_as_core_ml_ones_do(size):
    model = parse(
        f"""g (float[N, 3, {size}, {size}] x, float[4, 3, 3, 3] w) => (y) {{
            scaled = ImageScaler <scale = 0.25, bias = [1.0, 2.0, 3.0]> (x)
            features = Conv <pads = [1, 1, 1, 1]> (scaled, w)
            cut = Crop <border = [1, 0, 2, 1]> (features)
            y = MaxPool <kernel_shape = [2, 2]> (cut) }}""",
        opset=7,
    )
    feeds = {"x": normal(2, 3, 8, 8), "w": normal(4, 3, 3, 3)}
    assert_close(run_engine(ferrule.build(model), feeds), run_ort(model, feeds))


@pytest.mark.parametrize("activation", ["ScaledTanh", "ParametricSoftplus"])
def test_they_are_activations_of_fused_gemm(activation):
    attributes = {"activation": activation, "activation_alpha": 2.0, "activation_beta": 0.5}
    Case(MS + "FusedGemm", normal(3, 4), normal(4, 5), **attributes).expect_ort()


@pytest.mark.parametrize(
    "case",
    [
        Case("MemcpyFromHost", IMAGE),
        Case("MemcpyToHost", IMAGE),
        Case(MS + "ExpandDims", IMAGE, np.int32(1)),
        Case(MS + "ExpandDims", IMAGE, np.int32(-1)).with_constants(1),
        Case(MS + "GatherND", IMAGE, int32([1, 2], [0, 0])),
        Case(MS + "GridSample", IMAGE, normal(2, 4, 5, 2)),
        Case(MS + "GridSample", IMAGE, normal(2, 4, 5, 2), mode="bicubic", align_corners=1),
        Case(MS + "GridSample", IMAGE, normal(2, 4, 5, 2), mode="nearest", padding_mode="border"),
        Case(MS + "Pad", IMAGE, ints([0, 0, 1, -2, 0, 1, 0, 3]), floats(7)),
        Case(MS + "Pad", IMAGE, ints(0, 0, 1, 2, 0, 0, 0, 3), mode="reflect"),
        Case(MS + "Range", int32(2), int32(9)),
        Case(MS + "Range", np.float32(2), np.float32(-1), np.float32(-0.5)),
        Case(MS + "Unique", floats(2, 1, 1, 3, 4, 3), outputs=3),
        Case(MS + "NhwcMaxPool", integers(2, 7, 6, 3), kernel_shape=[3, 2], strides=[2, 2]),
        Case(MS + "NhwcMaxPool", integers(2, 7, 3, dtype=np.int8), kernel_shape=[3], pads=[1, 2]),
        Case(MS + "UnfoldTensor", IMAGE, size=7),
        Case(MS + "UnfoldTensor", integers(2, 9, 3, dtype=np.int64), size=3, step=2, dim=1),
    ],
    ids=lambda case: case.model.graph.node[0].op_type,
)
def test_other_spellings_of_standard_operators(case):
    case.expect_ort()


@pytest.mark.parametrize("constants", [(), (1, 2, 3)])
@pytest.mark.parametrize("bias", [None, normal(4)])
def test_conv_transpose_with_dynamic_pads(bias, constants):
    inputs = (IMAGE, normal(3, 4, 3, 2), ints(1, 0, 2, 1), bias)
    case = Case(MS + "ConvTransposeWithDynamicPads", *inputs, strides=[2, 3], output_padding=[1, 0])
    case.with_constants(*constants).expect_ort()


def test_a_negative_dynamic_pad_adds_output_padding():
    weights, bias = normal(3, 4, 1, 1), normal(4)
    padded = Case("ConvTranspose", IMAGE, weights, bias, strides=[2, 2], output_padding=[1, 1])
    inputs = (IMAGE, weights, ints(0, 0, -1, -1), bias)
    case = Case(MS + "ConvTransposeWithDynamicPads", *inputs, strides=[2, 2])
    case.expect(run_ort(padded.model, padded.feeds))


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-12), (np.float16, 2e-3)]
)
def test_inverse(dtype, tolerance):
    # The large elements lie off the diagonal, so rows must be swapped.
    x = (normal(2, 3, 5, 5) + 8 * np.eye(5)[::-1]).astype(dtype)
    x[..., 0, 0] = 0
    Case(MS + "Inverse", x).expect_ort(tolerance)
    Case(MS + "Inverse", x).gives(np.linalg.inv(x.astype(float)).astype(dtype), tolerance=tolerance)


def test_a_singular_matrix_spoils_only_its_own_inverse():
    for [y] in Case(MS + "Inverse", floats([[1, 2], [2, 4]], [[0, 2], [4, 0]])).results():
        assert not np.isfinite(y[0]).any()
        assert y[1].tolist() == [[0, 0.25], [0.5, 0]]


@pytest.mark.parametrize("attributes", [{}, {"positive": 0, "seed": 42}])
def test_murmur_hash(attributes):
    words = ["", "a", "ab", "abc", "abcd", "naïve café ☕"]
    case = Case(MS + "MurmurHash3", np.array(words, object), **attributes)
    case.expect_ort()
    hashes = [murmurhash3_32(word, attributes.get("seed", 0), not attributes) for word in words]
    case.gives(np.array(hashes, np.int32 if attributes else np.uint32))
    for dtype in (np.int32, np.uint32, np.int64, np.uint64, np.float32, np.float64):
        Case(MS + "MurmurHash3", integers(2, 3).astype(dtype), **attributes).expect_ort()


def test_scikit_learns_feature_hasher():
    rows = np.array([["cat"], ["dog"], ["cat"], ["heron"]], object)
    hasher = FeatureHasher(n_features=8, input_type="string", dtype=np.float32).fit(rows)
    model = to_onnx(hasher, initial_types=[("x", StringTensorType([None, 1]))], target_opset=18)
    assert "MurmurHash3" in [node.op_type for node in model.graph.node]
    assert_close(run_engine(ferrule.build(model), {"x": rows}), [hasher.transform(rows).toarray()])


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
@pytest.mark.parametrize("size", [(4, 5), (1, 3), (6, 1)])
def test_crop_and_resize(mode, size):
    boxes = floats([0, 0, 1, 1], [0.1, 0.27, 0.83, 0.6], [0.9, 1.2, -0.3, 0.1], [np.nan, 0, 1, 1])
    inputs = (IMAGE, boxes, int32(1, 0, 1, 0), int32(*size))
    Case(MS + "CropAndResize", *inputs, mode=mode, extrapolation_value=9.0).expect_ort()


def test_a_crop_on_pixels_reads_no_neighbour():
    image = np.full((1, 1, 5, 5), np.inf, np.float32)
    image[..., ::2, ::2] = normal(3, 3)
    case = Case(MS + "CropAndResize", image, floats([0, 0, 1, 1]), int32(0), int32(3, 3))
    case.gives(image[..., ::2, ::2], tolerance=0)


@pytest.mark.parametrize(
    "costs", [normal(7, 12), normal(1, 9, 4), normal(1, 5), integers(8, 8, high=2).astype("f")]
)
def test_dynamic_time_warping(costs):
    Case(MS + "DynamicTimeWarping", costs).expect_ort()


@pytest.mark.parametrize("has_zero_points", [0, 1])
def test_mat_mul_fp_q4(has_zero_points):
    depth, columns = 70, 5
    stored = integers(columns, 3, 32, high=15)
    scales = normal(columns, 3, 1)
    zeros = integers(columns, 3, 1, high=15) if has_zero_points else np.uint8(8)
    fields = [scales.view(np.uint8), *[zeros] * has_zero_points]
    blob = np.concatenate([*fields, stored[..., :16] | stored[..., 16:] << 4], -1).ravel()
    weights = ((stored.astype(np.float32) - zeros) * scales).reshape(columns, -1)[:, :depth].T
    x = normal(2, 3, depth)
    for constants in ((), (1, 2)):
        case = Case(
            MS + "MatMulFpQ4", x, blob, ints(depth, columns), blk_quant_type=has_zero_points
        )
        case.with_constants(*constants).gives(x @ weights)
    try:
        expected = run_ort(case.model, case.feeds)
    except onnxruntime.capi.onnxruntime_pybind11_state.Fail as error:
        # Its kernel needs AVX-512.
        refusal = str(error)
    else:
        return case.expect(expected)
    assert "not yet supported on this hardware" in refusal


BOX = floats([0, 0, 1, 1])


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (old("ImageScaler", IMAGE, bias=[1.0]), "channels and biases|cannot .*shape"),
        (old("ImageScaler", normal(1, 1, 2, 2), bias=[1.0, 2.0]), "biases|cannot .*shape"),
        (old("ImageScaler", normal(3, 4), bias=[1.0]), "N x C x H x W"),
        (old("ImageScaler", IMAGE, biases=[1.0]), 'no attribute "biases"'),
        (old("Affine", ints(1)), "int64"),
        (old("ScaledTanh", IMAGE, alpha=1.0), "beta"),
        (old("Crop", IMAGE, border=[1, 1]), "four entries"),
        (old("Crop", IMAGE, border=[-1, 0, 0, 0]), "cannot hold -1"),
        (old("Crop", IMAGE, border=[4, 0, 4, 0]), "width is 7, but border and scale need 8"),
        (old("Crop", IMAGE, border=[0, 2, 0, 0], scale=[5, 1]), "height is 6"),
        (old("DynamicSlice", IMAGE, ints(0)), "input 2 is missing"),
        (Case(MS + "Inverse", normal(2, 3)), "square"),
        (Case(MS + "MurmurHash3", integers(3)), "not uint8"),
        (Case(MS + "UnfoldTensor", IMAGE, size=8), "does not fit"),
        (Case(MS + "UnfoldTensor", IMAGE, size=2, step=0), "step"),
        (Case(MS + "DynamicTimeWarping", normal(2, 3, 4)), "1 x M x N"),
        (Case(MS + "CropAndResize", IMAGE, BOX, int32(2), int32(2, 2)), "batch index 2"),
        (Case(MS + "CropAndResize", IMAGE, BOX, int32(0), int32(2, -1)), "must be positive"),
        (Case(MS + "CropAndResize", IMAGE, BOX, int32(0, 0), int32(2, 2)), "numbers of rois"),
        (Case(MS + "MatMulFpQ4", normal(2, 32), integers(20), ints(32, 1)), "21 bytes"),
        (Case(MS + "MatMulFpQ4", IMAGE, integers(9), ints(7, 1), blk_quant_type=2), "MatMulNBits"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused(case, cause):
    case.is_refused(cause)

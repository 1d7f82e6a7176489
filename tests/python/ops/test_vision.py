"""Resizing, sampling, regions and pictures, in the variants that ONNX's node tests leave out."""

import io

import numpy as np
import pytest
from PIL import Image
from single_node import Case, floats, ints, normal

import ferrule

MAPPINGS = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
]


@pytest.mark.parametrize("mapping", MAPPINGS)
@pytest.mark.parametrize(
    "how",
    [
        *({"nearest_mode": mode} for mode in ("round_prefer_floor", "floor", "ceil")),
        {"nearest_mode": "round_prefer_ceil"},
        {"mode": "linear"},
        {"mode": "cubic"},
        {"mode": "cubic", "exclude_outside": 1, "cubic_coeff_a": -0.5},
        {"mode": "linear", "antialias": 1, "exclude_outside": 1},
    ],
    ids=str,
)
def test_resize(mapping, how):
    x, attributes = normal(2, 3, 8, 4), {"coordinate_transformation_mode": mapping, **how}
    Case("Resize", x, None, floats(1, 1, 0.7, 2.6), **attributes).expect_ort()
    Case("Resize", x, None, None, ints(2, 3, 4, 11), **attributes).expect_ort()


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("order", [(0, 2, 3, 1), (3, 2, 1, 0)])
def test_resize_in_any_axis_order(mode, order):
    x, scales = normal(2, 3, 6, 5), floats(1, 1, 0.5, 3)
    (y,) = next(Case("Resize", x, None, scales, mode=mode).results())
    moved = np.ascontiguousarray(x.transpose(order))
    Case("Resize", moved, None, scales[list(order)], mode=mode).expect([y.transpose(order)])


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_sample_on_a_pixel_reads_that_pixel_alone(mode, value):
    x = normal(1, 9, 5, 5)
    x[0, :, 1, 1] = x[0, :, 2, 2] = value
    corners = {"mode": mode, "coordinate_transformation_mode": "align_corners"}
    Case("Resize", x, None, None, ints(1, 9, 3, 3), **corners).expect([x[..., ::2, ::2]])
    points = np.stack(np.meshgrid(*[floats(-1, 0, 1)] * 2), -1)[None]
    Case("GridSample", x, points, mode=mode, align_corners=1).expect([x[..., ::2, ::2]])


def test_antialiasing_reads_only_the_pixels_under_its_filter():
    x = normal(1, 2, 12, 12)
    x[0, :, 5, 6] = np.nan
    Case("Resize", x, None, None, ints(1, 2, 5, 5), mode="linear", antialias=1).expect_ort()


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_older_resize_and_upsample(mode):
    x, scales, nothing = normal(1, 2, 5, 7), floats(1, 1, 2, 1.5), floats()
    Case("Upsample", x, version=7, mode=mode, scales=scales.tolist()).expect_ort()
    Case("Upsample", x, scales, version=9, mode=mode).expect_ort()
    Case("Resize", x, floats(1, 1, 0.6, 2.5), version=10, mode=mode).expect_ort()
    Case("Resize", x, nothing, nothing, ints(1, 2, 3, 9), version=11, mode=mode).expect_ort()
    mapping = {"coordinate_transformation_mode": "tf_half_pixel_for_nn"}
    Case("Resize", x, nothing, scales, version=11, **mapping).expect_ort()


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int32, np.float64])
def test_resize_crops_extrapolates_and_saturates(mode, dtype):
    x = np.random.default_rng(0).integers(0, 256, (2, 6, 7)).astype(dtype)
    Case(
        "Resize",
        x,
        floats(-0.21, 0.13, 0.9, 1.27),
        None,
        ints(8, 6),
        mode=mode,
        axes=[2, 1],
        coordinate_transformation_mode="tf_crop_and_resize",
        extrapolation_value=9.0,
    ).expect_reference()


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(
    ("mode", "rank"), [("nearest", 2), ("linear", 2), ("cubic", 2), ("nearest", 3), ("linear", 3)]
)
def test_grid_sample_far_outside_the_image(mode, rank, padding_mode, align_corners):
    operands = [normal(2, 3, *(4, 5, 3)[:rank]), 2 * normal(2, *(6, 3, 2)[:rank], rank)]
    Case(
        "GridSample", *operands, mode=mode, padding_mode=padding_mode, align_corners=align_corners
    ).expect_ort()


def test_grid_sample_keeps_large_integers():
    x = 2**60 + np.arange(4).reshape(1, 1, 4)
    grid = floats(-0.8, 0.8, 3).reshape(1, 3, 1)
    Case("GridSample", x, grid, mode="nearest").expect([ints([[2**60, 2**60 + 3, 0]])])


REGIONS = floats([1, 2, 17, 13], [-9, -4, 8, 30], [5, 5, 5.2, 5.1], [40, 40, 50, 50], [9, 8, 2, 1])


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("sampling_ratio", [0, 3])
@pytest.mark.parametrize("opset", [10, 16])
def test_roi_align_on_and_off_the_image(mode, sampling_ratio, opset):
    count = 5 if opset == 10 else 4
    operands = [normal(2, 3, 8, 10), REGIONS[:count], ints(0, 1, 1, 0, 1)[:count]]
    sizes = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5}
    Case(
        "RoiAlign", *operands, version=opset, mode=mode, sampling_ratio=sampling_ratio, **sizes
    ).expect_ort()


def test_max_roi_pool():
    regions = np.hstack([floats(0, 1, 1, 0, 1)[:, None], REGIONS])
    operands = [normal(2, 3, 8, 10), regions]
    Case("MaxRoiPool", *operands, pooled_shape=[2, 3], spatial_scale=0.5).expect_ort()


@pytest.mark.parametrize("centred", [0, 1])
@pytest.mark.parametrize("limits", [[], [ints(7)], [ints(2**62), floats(0.3), floats(-0.5)]])
def test_non_max_suppression_with_tied_scores(centred, limits):
    operands = [np.abs(normal(2, 90, 4)), normal(2, 3, 90).round(1), *limits]
    Case("NonMaxSuppression", *operands, center_point_box=centred).expect_ort()


def picture_file(kind, mode, **options):
    pixels = np.random.default_rng(0).integers(0, 256, (13, 19, 3), np.uint8)
    file = io.BytesIO()
    Image.fromarray(pixels).convert(mode).save(file, kind, **options)
    return file.getvalue()


def decoder(file):
    return Case("ImageDecoder", np.frombuffer(file, np.uint8))


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        *(("PNG", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")),
        *(("JPEG", mode, {}) for mode in ("L", "RGB", "CMYK")),
        ("JPEG", "RGB", {"progressive": True, "subsampling": 1}),
    ],
)
def test_image_decoder_agrees_with_pillow(kind, mode, options):
    file = picture_file(kind, mode, **options)
    decoder(file).expect([np.asarray(Image.open(io.BytesIO(file)).convert("RGB"))])


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_image_decoder_refuses_a_file_that_is_cut_off(kind):
    file = picture_file(kind, "RGB")
    # A PNG file's last four bytes are the checksum of its end marker, and guard no pixel.
    for size in [*range(4, len(file) - 5, 37), len(file) - (5 if kind == "PNG" else 1)]:
        with pytest.raises(ferrule.Error, match=f"the {kind} file is damaged"):
            next(decoder(file[:size]).results())


def test_image_decoder_refuses_wrong_checksums_huge_sizes_and_other_formats():
    flipped = bytearray(picture_file("PNG", "RGB"))
    flipped[100] ^= 1
    huge = bytearray(picture_file("JPEG", "RGB"))
    start = huge.index(b"\xff\xc0") + 5
    huge[start : start + 4] = b"\xf0\x00\xf0\x00"
    for file, cause in (
        (flipped, "damaged"),
        (huge, "too large"),
        (picture_file("BMP", "RGB"), "neither JPEG nor PNG"),
        (b"", "neither JPEG nor PNG"),
    ):
        with pytest.raises(ferrule.Error, match=cause):
            next(decoder(file).results())

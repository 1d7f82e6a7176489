"""Reading and preprocessing pictures, and `ferrule run` on one."""

import cv2
import numpy as np
import onnx
import pytest
from PIL import Image, ImageOps
from standin import GPU_PLUGIN, from_gpu
from support import parse

import ferrule
from ferrule.stream import Preprocessor, read_picture

NOISE = np.random.default_rng(0).integers(0, 256, (24, 40, 4), np.uint8)


@pytest.mark.parametrize("shape", [(1080, 1920), (333, 517), (50, 31), (640, 640), (1280, 1280)])
@pytest.mark.parametrize("fit", ["stretch", "letterbox", "letterbox-top-left", "crop"])
def test_preprocessing_is_within_a_level_of_opencv(shape, fit):
    rgb = np.random.default_rng(1).integers(0, 256, (*shape, 3), np.uint8)
    ratio = (max if fit == "crop" else min)(640 / side for side in shape)
    whole = int if fit == "letterbox-top-left" else round
    height, width = (640, 640) if fit == "stretch" else (whole(side * ratio) for side in shape)
    top, left = (0 if fit == "letterbox-top-left" else int((640 - n) / 2) for n in (height, width))
    canvas = np.full((3000, 3000, 3), 114, np.uint8)
    canvas[1000 + top :, 1000 + left :][:height, :width] = cv2.resize(rgb, (width, height))
    expected = canvas[1000:1640, 1000:1640, ::-1].transpose(2, 0, 1)[None]

    preprocessor = Preprocessor(size=640, fit=fit, order="bgr", scale=1)
    gaps = np.abs(preprocessor(rgb) - expected)
    assert gaps.max() <= 1
    assert gaps.mean() < 0.01
    assert preprocessor.placement(shape[1], shape[0])[2:] == (left, top)


@pytest.mark.parametrize(
    ("name", "conversion"), [("nv12", cv2.COLOR_YUV2RGB_NV12), ("i420", cv2.COLOR_YUV2RGB_I420)]
)
def test_yuv_is_laid_out_as_in_opencv(name, conversion):
    planes = np.random.default_rng(2).integers(16, 236, (45, 44), np.uint8)
    found = Preprocessor(size=(44, 30), scale=1)(planes, name)[0].transpose(1, 2, 0)
    assert np.abs(found - cv2.cvtColor(planes, conversion)).max() <= 1


def test_views_of_arrays_give_what_copies_do():
    preprocessor = Preprocessor(size=(9, 7), preset="imagenet")
    rgb = NOISE[..., :3].copy()
    repeated = np.broadcast_to(rgb[:1], rgb.shape)
    for view in (rgb[::-1], rgb[3:20, 5:30], rgb[:, ::-1], rgb[..., ::-1], rgb[:1], repeated):
        np.testing.assert_array_equal(preprocessor(view), preprocessor(view.copy()))


def test_bad_arguments_are_named():
    with pytest.raises(ferrule.Error, match="float64 of 4x4x3"):
        Preprocessor(size=8)(np.zeros((4, 4, 3)))
    with pytest.raises(ferrule.Error, match="empty"):
        Preprocessor(size=8)(np.zeros((0, 4, 3), np.uint8))
    with pytest.raises(ferrule.Error, match='mean "letterbox"'):
        Preprocessor(size=8, fit="leterbox")
    with pytest.raises(ferrule.Error, match="Give a size"):
        Preprocessor()
    with pytest.raises(TypeError, match="no option 'std'"):
        Preprocessor(size=8, std=1)
    with pytest.raises(TypeError, match="mean cannot be"):
        Preprocessor(size=8, mean=(1, 2))


@pytest.mark.skipif(not GPU_PLUGIN.exists(), reason="the build found no CUDA toolkit")
def test_an_engine_on_a_gpu_gets_its_input_there(monkeypatch):
    monkeypatch.setenv("FERRULE_CUDA_LIBRARY", str(GPU_PLUGIN))
    model = parse("g (float[1, 3, 8, 8] x) => (y) { y = Neg(x) }")
    engine = ferrule.build(model, device="cuda")
    y = from_gpu(engine.run({"x": Preprocessor(engine)(NOISE[..., :3])})["y"])
    np.testing.assert_allclose(-y, Preprocessor(size=8)(NOISE[..., :3]), atol=1 / 255)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("extension", "order"), [("jpg", "<"), ("jpg", ">"), ("png", ">")])
def test_exif_orientation(orientation, extension, order, tmp_path):
    exif = Image.Exif()
    exif.endian, exif[0x112] = order, orientation
    path = tmp_path / f"photo.{extension}"
    Image.fromarray(NOISE[..., :3]).save(path, exif=exif)
    expected = np.array(ImageOps.exif_transpose(Image.open(path)), int)
    assert np.abs(read_picture(path) - expected).max() <= 1


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA"])
def test_kinds_of_png(mode, tmp_path):
    Image.fromarray(NOISE).convert(mode).save(tmp_path / "a.png")
    shown = Image.open(tmp_path / "a.png").convert("RGBA")
    expected = Image.alpha_composite(Image.new("RGBA", shown.size, "white"), shown).convert("RGB")
    assert np.abs(read_picture(tmp_path / "a.png") - np.array(expected, int)).max() <= 1


@pytest.mark.parametrize("channels", [1, 3])
def test_sixteen_bits(channels, tmp_path):
    cv2.imwrite(tmp_path / "a.png", NOISE[..., :channels].astype(np.uint16) * 257)
    expected = np.broadcast_to(NOISE[..., :channels][..., ::-1], (24, 40, 3))
    np.testing.assert_array_equal(read_picture(tmp_path / "a.png"), expected)


@pytest.fixture
def classifier(ferrule_command, tmp_path):
    """Its three scores are the means of the channels."""
    graph = "g (float[N, 3, H, W] x) => (y) { y = ReduceMean <axes = [2, 3], keepdims = 0> (x) }"
    onnx.save(parse(graph, opset=13), "model.onnx")
    Image.new("RGB", (30, 20), (51, 204, 102)).save("photo.png")
    (tmp_path / "names.txt").write_bytes("\ufeffred\r\ngrün \r\nblue\r\n\r\n".encode())
    return ferrule_command


def test_run_on_a_photo(classifier, tmp_path):
    line = "run model.onnx --input photo.png --size 8x6 --labels names.txt"
    (output,) = classifier.json(f"{line} --top 2")["outputs"]
    assert output["values"] == pytest.approx([0.2, 0.8, 0.4], abs=1e-6)
    assert [(each["class"], each["label"]) for each in output["top"]] == [(1, "grün"), (2, "blue")]
    assert "is stretched" in classifier.call(line).stderr

    done = classifier.call(f"{line} --order bgr --scale 2/102 --mean 0,1,0 --deviation 1")
    assert not done.stderr
    assert " 66.5%  grün\n   24.5%  red\n" in done.stdout

    (tmp_path / "config.json").write_text('{"id2label": {"1": "b", "0": "a", "2": "c"}}')
    line = "run model.onnx --input x=photo.png --size 8 --labels config.json"
    assert [each["label"] for each in classifier.json(line)["outputs"][0]["top"]] == ["b", "c", "a"]


@pytest.mark.parametrize(
    ("options", "status", "text"),
    [
        ("--input photo.png", 1, "Give a size"),
        ("--input photo.png --size 8 --labels two.txt", 1, "3 classes, but there are 2 labels"),
        ("--input photo.png --size 8 --labels absent.txt", 1, "absent.txt"),
        ("--input cut.png --size 8", 1, "cut.png: the PNG file is damaged"),
        ("--input photo.png --size 8x", 2, "--size"),
        ("--input photo.png --deviation 0", 2, "--deviation"),
        ("--input photo.png --preset imagnet", 2, 'mean "imagenet"'),
        ("--random --fit crop", 2, "need a JPEG or PNG picture"),
        ("--input phot.png --size 8", 1, "no such file"),
    ],
)
def test_run_names_mistakes(options, status, text, classifier, tmp_path):
    (tmp_path / "two.txt").write_text("a\nb\n")
    (tmp_path / "cut.png").write_bytes((tmp_path / "photo.png").read_bytes()[:50])
    assert text in classifier.error(f"run model.onnx {options}", status)

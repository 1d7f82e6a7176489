"""Annotations replace only what Ferrule drew, and records never replace a model or labels."""

import ctypes
import os
import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from media import METER_FLAGS, METER_OPTIONS, count_frames, fade, save_meter
from PIL import Image

import ferrule
from ferrule.stream import detect, read_picture


@pytest.fixture(autouse=True)
def _files(ferrule_command):
    save_meter()
    Image.new("RGB", (64, 64), "grey").save("in.bmp")


def run(**options):
    return list(detect("meter.onnx", "in.bmp", **METER_OPTIONS, **options))


def test_a_wildcard_or_a_derived_name_loses_no_original(ferrule_command):
    fade("a.mp4 b.mp4 a.mov", 2)
    for name in ("a.png", "b.png", "in.jpg"):
        Image.new("RGB", (8, 8)).save(name)
    for original, arguments, status in [
        ("a.mp4", "--annotate a.mp4 b.mp4", 2),
        ("a.png", "--annotate a.png b.png", 2),
        ("a.mp4", "a.mov --annotate .", 1),
        ("in.jpg", "in.bmp --annotate .", 1),
    ]:
        before = Path(original).read_bytes()
        message = ferrule_command.error(f"detect meter.onnx {METER_FLAGS} {arguments}", status)
        assert "without Ferrule's mark" in message
        assert Path(original).read_bytes() == before


def test_the_mark_is_in_the_content_and_does_no_harm():
    pictures = ["jpg", "png"]
    videos = ["mp4", "mkv", "webm", "avi", "ts", "mpg", "flv", "wmv", "ogv", "h264", "mjpeg"]
    for extension in pictures + videos:
        run(annotate=f"drawn.{extension}")
        shutil.copyfile(f"drawn.{extension}", f"copy.{extension}")
        run(annotate=f"copy.{extension}")
    for extension in pictures:
        assert np.array(Image.open(f"copy.{extension}")).shape == (64, 64, 3)
    notices = []
    names = [f"copy.{extension}" for extension in videos]
    frames = list(detect("meter.onnx", names, on_notice=notices.append, **METER_OPTIONS))
    assert (len(frames), notices) == (len(videos), [])


def has_encoder(name):
    """Asks the FFmpeg that Ferrule has loaded, since builds of FFmpeg differ in their encoders."""
    (path,) = set(re.findall(r"/\S*/libavcodec\.so\S*", Path("/proc/self/maps").read_text()))
    find = ctypes.CDLL(path).avcodec_find_encoder_by_name
    find.restype = ctypes.c_void_p
    return find(name.encode()) is not None


def test_webp_is_marked_too_or_its_missing_encoder_is_named():
    read_picture("in.bmp")
    if not has_encoder("libwebp"):
        with pytest.raises(ferrule.Error, match="the installed FFmpeg cannot encode webp"):
            run(annotate="drawn.webp")
        return
    run(annotate="drawn.webp")
    shutil.copyfile("drawn.webp", "copy.webp")
    run(annotate="copy.webp")
    assert np.array(Image.open("copy.webp")).shape == (64, 64, 3)
    assert read_picture("copy.webp").shape == (64, 64, 3)


def test_raw_frames_are_marked_only_until_they_change():
    try:
        os.setxattr("in.bmp", "user.test", b"1")
    except OSError:
        pytest.skip("this file system has no extended attributes")
    run(annotate="out.y4m")
    run(annotate="out.y4m")
    fade("out.y4m", 3)
    with pytest.raises(ferrule.Error, match="without Ferrule's mark"):
        run(annotate="out.y4m")
    assert count_frames("out.y4m") == 3


@pytest.mark.filterwarnings("ignore:The onnxtxt format")
def test_records_replace_no_model_in_text():
    names = ["m.json", "m.textproto", "m.onnxtxt"]
    for name in names:
        onnx.save(onnx.load("meter.onnx"), name)
    Path("trees.txt").write_text("tree\nversion=v4\nnum_class=1\n")
    for name in [*names, "trees.txt"]:
        before = Path(name).read_bytes()
        with pytest.raises(ferrule.Error, match="is a model"):
            run(jsonl=name)
        assert Path(name).read_bytes() == before


def test_records_replace_neither_the_labels_nor_weights_that_look_like_text():
    Path("labels.txt").write_text("thing\n")
    with pytest.raises(ferrule.Error, match="is read"):
        run(labels="labels.txt", jsonl="./labels.txt")
    assert Path("labels.txt").read_text() == "thing\n"

    model = onnx.load("meter.onnx")
    box = onnx.numpy_helper.from_array(np.full(6, 0.1, np.float32), "box")
    model.graph.initializer[0].CopyFrom(box)
    onnx.save(model, "meter.onnx", save_as_external_data=True, location="w", size_threshold=0)
    before = Path("w").read_bytes()
    assert min(before) > ord(" ")
    with pytest.raises(ferrule.Error, match="is read"):
        run(jsonl="w")
    assert Path("w").read_bytes() == before

"""Video files and folders in, and records, pictures and video out."""

import os
import struct
import subprocess
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
from media import (
    METER_FLAGS,
    METER_OPTIONS,
    count_frames,
    encode,
    fade,
    ffmpeg,
    records,
    save_meter,
)
from PIL import Image
from support import parse

import ferrule
from ferrule.stream import detect, read_picture

COLORS = np.array([[[220, 30, 40], [20, 200, 60]], [[30, 50, 210], [128, 128, 128]]])
PATCHES = COLORS.repeat(24, 0).repeat(32, 1)


@pytest.fixture(autouse=True)
def _meter(ferrule_command):
    save_meter()


def first_picture(path):
    with detect("meter.onnx", path, **METER_OPTIONS) as frames:
        return next(frames).picture()


def levels_of(found, source):
    own = [record for record in found if record["source"] == source]
    assert [record["frame"] for record in own] == list(range(len(own)))
    return [record["detections"][0]["score"] * 255 for record in own]


def fading(count):
    return pytest.approx([40 + 4 * i for i in range(count)], abs=2.5)


@pytest.mark.parametrize("layout", ["yuv420p", "yuv444p", "yuv422p", "yuv420p10le"])
@pytest.mark.parametrize(
    ("matrix", "tag"), [("bt601", "smpte170m"), ("bt709", "bt709"), ("bt2020", "bt2020nc")]
)
@pytest.mark.parametrize("span", ["tv", "pc"])
def test_colour_range_and_matrix(layout, matrix, tag, span):
    convert = f"-vf scale=out_color_matrix={matrix}:out_range={span},format={layout}"
    encode([PATCHES] * 2, f"{convert} -colorspace {tag} -color_range {span} -qp 0 a.mkv")
    assert np.abs(first_picture("a.mkv")[12::24, 16::32] - COLORS).max() <= 3


@pytest.mark.parametrize(
    "options",
    [
        "-c:v mjpeg -q:v 1 a.avi",
        "-c:v png a.mov",
        "-c:v rawvideo -pix_fmt nv12 a.nut",
        "a.ts",
        "a.webm",
    ],
)
def test_other_formats(options):
    encode([PATCHES] * 30, options)
    assert np.abs(first_picture(options.split()[-1])[12::24, 16::32] - COLORS).max() <= 5


@pytest.mark.parametrize(
    "matrix", [(0, 1, -1, 0), (-1, 0, 0, -1), (0, -1, 1, 0), (-1, 0, 0, 1), (1, 0, 0, -1)]
)
def test_rotation_is_as_ffmpeg_shows_it(matrix):
    encode([PATCHES] * 2, "-pix_fmt yuv420p a.mp4")
    content = bytearray(Path("a.mp4").read_bytes())
    a, b, c, d = (entry << 16 for entry in matrix)
    struct.pack_into(">5i", content, content.index(b"tkhd") + 44, a, b, 0, c, d)
    Path("a.mp4").write_bytes(content)
    ffmpeg("-i a.mp4 -frames:v 1 shown.png")
    found, shown = first_picture("a.mp4"), np.array(Image.open("shown.png"), int)
    assert found.shape == shown.shape
    assert np.abs(found - shown)[8::32, 8::32].max() <= 4


def test_many_sources_and_loops(ferrule_command):
    names = [f"{i}:é.mp4" for i in range(19)]
    fade(f"file:{names[0]}", 5)
    for name in names[1:]:
        os.link(names[0], name)
    found = records(
        ferrule_command.text(f"detect meter.onnx {' '.join(names)} --loop 2 {METER_FLAGS}")
    )
    for name in names:
        levels = levels_of(found, name)
        assert (levels[:5], levels[5:]) == (fading(5), fading(5))
    times = [record["timestamp"] for record in found if record["source"] == names[0]]
    assert times == pytest.approx(np.arange(10) / 25)
    assert found[0]["detections"][0]["box"] == [16, 12, 48, 36]


@pytest.mark.parametrize(
    ("batch", "first", "mean"), [("N", -1, 4), (3, -1, 40 / 14), (1, 1, 1), ("N", 1, None)]
)
def test_batches(batch, first, mean, ferrule_command):
    fade("a.mp4")
    fade("b.mkv")
    save_meter(batch=batch, first=first)
    done = ferrule_command.call(f"detect meter.onnx a.mp4 b.mkv --wait 60 --json {METER_FLAGS}")
    found = records(done.stdout)
    assert levels_of(found, "a.mp4") == levels_of(found, "b.mkv") == fading(20)
    if mean is None:
        assert "one frame at a time" in done.stderr
    else:
        stages = {stage["name"]: stage for stage in records(done.stderr)[0]["stages"]}
        assert stages["infer"]["mean_batch"] == pytest.approx(mean)


def test_labels_and_classes_come_from_the_model():
    rows = "{16, 16, 8, 8, 0.1, 0.9, 5}"
    model = parse(
        f"g (float[1, 3, 32, 32] x) => (y) {{ y = Constant <value = float[1, 7, 1] {rows}> () }}"
    )
    onnx.helper.set_model_props(model, {"names": "{0: 'cat', 1: 'a \"dog\"'}"})
    Image.new("RGB", (64, 32)).save("a.png")
    ((found,),) = (frame.detections for frame in detect(model, "a.png", preset="yolo11"))
    assert (found.class_id, found.label, found.box) == (1, 'a "dog"', (24, 8, 40, 24))


def test_a_folder_is_read_in_order(ferrule_command):
    Path("in").mkdir()
    for name in ("f10.PNG", "f2.jpeg", 'f3"\\.png', "._f1.png"):
        Image.new("RGB", (20, 10)).save(f"in/{name}")
    Path("in/notes.txt").write_text("no picture")
    found = records(ferrule_command.text(f"detect meter.onnx in {METER_FLAGS} --annotate all.mp4"))
    assert [record["source"] for record in found] == ["in/f2.jpeg", 'in/f3"\\.png', "in/f10.PNG"]
    assert count_frames("all.mp4") == 3


@pytest.mark.parametrize(
    ("sources", "target", "written"),
    [
        ("p.png", "out.jpg", ["out.jpg"]),
        ("p.png q.jpg", "out.png", ["out-p.png", "out-q.png"]),
        ("a.mp4", "out.jpg", ["out-000000.jpg", "out-000001.jpg"]),
        ("a.mp4 a.mp4", "out.mkv", ["out-a.mkv", "out-a_2.mkv"]),
        ("a.mp4 p.png q.jpg", "out", ["out/a.mp4", "out/p.png", "out/q.jpg"]),
        ("a.mp4", "out/{source}/{frame}.png", ["out/a/000000.png", "out/a/000001.png"]),
        ("a.mp4", "out.avi", ["out.avi"]),
        ("a.mp4", "out.webm", ["out.webm"]),
        ("a.mp4", "out.mjpeg", ["out.mjpeg"]),
    ],
)
def test_annotated_files(sources, target, written, ferrule_command):
    encode([np.full((97, 129, 3), 40)] * 2, "-c:v png a.mp4")
    for name in ("p.png", "q.jpg"):
        Image.new("RGB", (129, 97), (40, 40, 40)).save(name)
    ferrule_command.call(f"detect meter.onnx {sources} {METER_FLAGS} --annotate {target}")
    files = sorted(str(path) for path in Path().rglob("*") if path.is_file())
    assert [path for path in files if path.startswith("out")] == written
    for path in written:
        picture = cv2.VideoCapture(path).read()[1].astype(int)
        assert picture[48, 32:35, 1].max() > 150
        assert np.abs(picture[48, 64] - 40).max() < 6


def spoil(name):
    fade("whole.mp4", 100, "-movflags faststart -g 5 -vf noise=alls=40:allf=t")
    ffmpeg("-i whole.mp4 -c copy whole.mkv")
    contents = {
        "empty.mp4": lambda: b"",
        "text.mp4": lambda: b"no video" * 100,
        "list.txt": lambda: b"good.mp4\n" * 1000,
        "cut.mp4": lambda: Path("whole.mp4").read_bytes()[: Path("whole.mp4").stat().st_size // 2],
        "cut.mkv": lambda: Path("whole.mkv").read_bytes()[: Path("whole.mkv").stat().st_size // 2],
        "cut.jpg": lambda: ffmpeg("-i whole.mp4 -frames:v 1 -f mjpeg -")[:-200],
        "sound.wav": lambda: ffmpeg("-f lavfi -i sine=d=0.1 -f wav -"),
    }
    if name in contents:
        Path(name).write_bytes(contents[name]())
    elif name == "folder":
        Path(name).mkdir()


@pytest.mark.parametrize(
    "name",
    [
        "absent.mp4",
        "empty.mp4",
        "text.mp4",
        "list.txt",
        "cut.mp4",
        "cut.mkv",
        "cut.jpg",
        "sound.wav",
        "folder",
    ],
)
def test_a_bad_source_is_reported_and_the_others_go_on(name, ferrule_command):
    fade("good.mp4")
    spoil(name)
    done = ferrule_command.call(f"detect meter.onnx {name} good.mp4 {METER_FLAGS}", 1)
    assert name in done.stderr.splitlines()[-1]
    found = records(done.stdout)
    assert levels_of(found, "good.mp4") == fading(20)
    assert (len(found) > 40) == name.startswith("cut.m")


@pytest.mark.parametrize(
    ("options", "status", "text"),
    [
        ("a.mp4", 2, "--preset"),
        ("a.mp4 --preset yolox --score 30", 2, "--score"),
        ("a.mp4 --preset yolox", 1, 'stage "decode": the decoder "yolox" needs'),
        ("absent.mp4 --decoder boxes", 1, "No such file"),
        ("/dev/video987 --decoder boxes --reconnect 0", 1, "/dev/video987"),
        ("a.mp4 --decoder boxes --size 64", 1, "cannot be 64"),
        ("a.mp4 --decoder boxes --annotate a.mp4", 1, "written over"),
        ("a.mp4 --decoder boxes --annotate .", 1, "written over"),
        ("a.mp4 --decoder boxes --annotate b.doc", 1, "extension"),
        ("a.mp4 --decoder boxes --annotate absent/b.mp4", 1, "absent/b.mp4"),
    ],
)
def test_mistakes_lose_nothing(options, status, text, ferrule_command):
    fade("a.mp4")
    Path("old.jsonl").write_text("old")
    assert text in ferrule_command.error(f"detect meter.onnx {options} --jsonl old.jsonl", status)
    assert count_frames("a.mp4") == 20
    assert Path("old.jsonl").read_text() == "old"


@pytest.mark.parametrize(
    "line",
    [
        "clip.mov clip.mp4 --annotate .",
        "other.partial.mov --annotate other.mov",
        "a.jpeg a.jpg --annotate .",
        ". --annotate out.png",
        "a.jpeg --labels labels.txt --jsonl labels.txt",
    ],
)
def test_nothing_that_is_read_is_written_over(line, ferrule_command):
    for name in ("clip.mov", "clip.mp4", "other.partial.mov"):
        fade(name, 2)
    for name in ("a.jpeg", "a.jpg", "out-a.png"):
        Image.new("RGB", (20, 10)).save(name)
    Path("labels.txt").write_text("thing")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    message = ferrule_command.error(f"detect meter.onnx {line} {METER_FLAGS}", 1 + ("txt" in line))
    assert "Choose another path" in message
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_sources_of_one_name_are_numbered_in_their_order(ferrule_command):
    for count in range(1, 7):
        Path(str(count)).mkdir()
        fade(f"{count}/a.mp4", count)
    sources = " ".join(f"{count}/a.mp4" for count in range(1, 7))
    ferrule_command.call(f"detect meter.onnx {sources} {METER_FLAGS} --annotate out")
    assert [count_frames(path) for path in sorted(Path("out").iterdir())] == [*range(1, 7)]


def test_an_annotated_video_keeps_time_and_proportions(ferrule_command):
    fade("a.mkv", 20, "-vf setpts=N*N/100/TB -fps_mode passthrough -enc_time_base 1/1000")
    times = [frame.timestamp for frame in detect("meter.onnx", "a.mkv", **METER_OPTIONS)]
    ferrule_command.call(f"detect meter.onnx a.mkv {METER_FLAGS} --annotate b.mp4")
    again = [frame.timestamp for frame in detect("meter.onnx", "b.mp4", **METER_OPTIONS)]
    assert again == pytest.approx(times, abs=0.005)

    Image.new("RGB", (96, 32), "white").save("wide.png")
    Image.new("RGB", (32, 32), "white").save("square.png")
    ferrule_command.call(
        "detect meter.onnx wide.png square.png --decoder boxes --score 1 --annotate c.mp4"
    )
    _, second = detect("meter.onnx", "c.mp4", **METER_OPTIONS)
    assert second.timestamp == pytest.approx(1 / 25)
    assert second.picture()[16, 16::32, 0] == pytest.approx([0, 255, 0], abs=6)


def test_oddities_that_are_no_damage(ferrule_command):
    Path("chapter.txt").write_text(
        ";FFMETADATA1\n[CHAPTER]\nTIMEBASE=1/1\nSTART=0\nEND=9\ntitle=a\n"
    )
    fade("plain.mp4")
    ffmpeg("-i plain.mp4 -i chapter.txt -c copy a.mp4")
    Image.fromarray(PATCHES.astype(np.uint8)).save("plain.jpg")
    whole = Path("plain.jpg").read_bytes()
    Path("a.jpg").write_bytes(whole[:-2] + bytes(100) + whole[-2:])
    assert len(records(ferrule_command.text(f"detect meter.onnx a.mp4 a.jpg {METER_FLAGS}"))) == 21
    assert (read_picture("a.jpg") == read_picture("plain.jpg")).all()
    Path("astray.jpg").write_bytes(whole[:-2] + b"stray" * 20 + whole[-2:])
    with pytest.raises(ferrule.Error, match="damaged"):
        read_picture("astray.jpg")


def test_a_reader_that_leaves_ends_it_with_a_whole_video(cli):
    fade("a.mp4")
    line = f"detect meter.onnx a.mp4 --loop 0 --annotate out.mp4 {METER_FLAGS}"
    with subprocess.Popen([cli, *line.split()], stdout=subprocess.PIPE) as process:
        for _ in range(50):
            process.stdout.readline()
        process.stdout.close()
        assert process.wait(60) == 1
    assert count_frames("out.mp4") > 40


def test_the_iterator():
    fade("a.mp4")
    with detect("meter.onnx", "a.mp4", loop=0, annotate="out.mp4", **METER_OPTIONS) as frames:
        kept = [next(frames) for _ in range(20)]
    assert [frame.picture().mean() for frame in kept] == fading(20)
    assert list(frames) == []
    assert count_frames("out.mp4") == frames.statistics.frames >= 20

    with pytest.warns(ferrule.Notice, match="Iterate"):
        detect("meter.onnx", "a.mp4", jsonl=None, labels=None, **METER_OPTIONS)
    with pytest.warns(ferrule.Notice, match="absent.mp4"):
        assert len(list(detect("meter.onnx", ["absent.mp4", Path("a.mp4")], **METER_OPTIONS))) == 20
    with pytest.raises(ferrule.Error, match="absent"):
        list(detect("meter.onnx", "absent.mp4", on_notice=print, **METER_OPTIONS))
    with pytest.raises(ferrule.Error, match="needs"):
        list(detect("meter.onnx", "a.mp4", preset="yolox"))


def test_pictures_need_no_ffmpeg(cli):
    Image.new("RGB", (20, 10), "white").save("a.png")
    command = [cli, *f"detect meter.onnx a.png {METER_FLAGS} --annotate b.png".split()]
    done = subprocess.run(command, env={"LD_DEBUG": "files"}, capture_output=True, check=True)
    assert b"libc.so" in done.stderr
    assert b"libav" not in done.stderr
    assert read_picture("b.png").shape == (10, 20, 3)

"""Pictures of many formats, padded JPEGs, videos that are truncated, and rotated H.264."""

import io
import re
from pathlib import Path

import numpy as np
import pytest
from hls_server import Broadcast
from media import METER_OPTIONS, encode, fade, ffmpeg, save_meter
from PIL import Image, ImageOps
from PIL.PngImagePlugin import PngInfo

import ferrule
from ferrule.stream import detect, read_picture

NOISE = np.random.default_rng(0).integers(0, 256, (24, 40, 4), np.uint8)
RAMPS = np.dstack([*np.mgrid[0:240:10, 0:240:6], np.full((24, 40), 90)]).astype(np.uint8)


@pytest.fixture(autouse=True)
def _meter(ferrule_command):
    save_meter()


def read_all(sources, **options):
    """The frames, the notices and the failures."""
    notices, found = [], []
    frames = detect("meter.onnx", sources, on_notice=notices.append, **METER_OPTIONS, **options)
    try:
        found.extend(frames)
    except ferrule.Error:
        assert frames.statistics.failures
    return found, notices, frames.statistics.failures


def as_shown(path):
    shown = ImageOps.exif_transpose(Image.open(path)).convert("RGBA")
    white = Image.new("RGBA", shown.size, "white")
    return np.array(Image.alpha_composite(white, shown).convert("RGB"), int)


def test_a_folder_gives_every_picture_or_says_why_not():
    Path("in/more").mkdir(parents=True)
    names = ["a.bmp", "b.webp", "c.tiff", "d.TIF", "e.jfif", "f.gif", "g.ppm", "h%d.tga", "i.jp2"]
    for name in names:
        Image.fromarray(NOISE[..., :3]).save(f"in/{name}", lossless=True)
    Image.fromarray(NOISE).save("in/no_extension", "PNG")
    Image.fromarray(NOISE).save("in/thumbnail.dng", "TIFF")
    for name in ("a.bmp", "b.webp", "c.tiff", "g.ppm"):
        Path(f"in/x-cut-{name}").write_bytes(Path(f"in/{name}").read_bytes()[:1500])
    Path("in/notes.txt").write_text("no picture")
    Path("in/clip.mp4").write_text("no picture")

    frames, notices, failures = read_all("in", annotate="out")
    assert [frame.source for frame in frames] == [f"in/{name}" for name in [*names, "no_extension"]]
    for frame in frames:
        assert np.abs(frame.picture() - as_shown(frame.source)).max() <= 1, frame.source
    assert [text.split(":")[0] for text in failures] == [
        "in/thumbnail.dng",
        *(f"in/x-cut-{name}" for name in ("a.bmp", "b.webp", "c.tiff", "g.ppm")),
    ]
    assert '"clip.mp4", "more"' in notices[0]
    assert Path("out/b.jpg").exists()


@pytest.mark.parametrize("extension", ["webp", "tiff", "jfif", "avif"])
def test_orientation_singly_and_in_a_folder(extension):
    Path("in").mkdir()
    paths = [f"in/{orientation}.{extension}" for orientation in range(1, 9)]
    for orientation, path in enumerate(paths, 1):
        exif = Image.Exif()
        exif[0x112] = orientation
        options = {"quality": 100, "subsampling": "4:4:4"} if extension == "avif" else {}
        Image.fromarray(RAMPS).save(path, exif=exif, lossless=True, **options)
    frames, _, _ = read_all(["in", *paths])
    for path, frame in zip(paths * 2, frames, strict=True):
        with Path(path).open("rb") as file:
            expected = as_shown(io.BytesIO(file.read()))
        assert frame.picture().shape == expected.shape
        assert np.abs(frame.picture() - expected).max() <= 1
        np.testing.assert_array_equal(read_picture(path), frame.picture())


@pytest.mark.parametrize(
    ("extension", "modes"),
    [
        ("bmp", ["1", "L", "P", "RGBA"]),
        ("webp", ["RGBA"]),
        ("tiff", ["1", "L", "LA", "P", "RGBA", "RGBX", "CMYK"]),
    ],
)
def test_kinds_of_pixels(extension, modes):
    for mode in modes:
        source = NOISE if mode.endswith(("A", "X")) else NOISE[..., :3]
        Image.fromarray(source).convert(mode).save(path := f"{mode}.{extension}", lossless=True)
        assert np.abs(read_picture(path) - as_shown(path)).max() <= 1, mode


@pytest.mark.parametrize(
    ("path", "mode", "options"),
    [
        ("a.tiff", "RGB", {"compression": "jpeg"}),
        ("a.tiff", "YCbCr", {}),
        ("a.tiff", "F", {}),
        ("a.avif", "RGBA", {}),
    ],
)
def test_what_ffmpeg_would_decode_wrongly_is_refused(path, mode, options):
    Image.fromarray(NOISE).convert(mode).save(path, **options)
    frames, _, (failure,) = read_all(path)
    assert frames == []
    assert re.match(f"{path}: .* cannot be read. Convert it", failure)


@pytest.mark.parametrize("extension", ["tiff", "png", "gif"])
def test_every_page_is_a_frame(extension):
    first, *rest = (Image.new("RGB", (20, 10), (level,) * 3) for level in (50, 100, 150))
    Path("in").mkdir()
    first.save(f"in/a.{extension}", save_all=True, append_images=rest, duration=40)
    frames, _, _ = read_all("in", annotate="out.png")
    assert [(frame.number, frame.picture().mean()) for frame in frames] == [
        (0, 50),
        (1, 100),
        (2, 150),
    ]
    assert len(list(Path().glob("out-a-*.png"))) == 3


@pytest.mark.parametrize("padding", [b"\0", bytes(3), bytes(40), b"\x55" * 40, b"\0\0\0\xff\xff"])
@pytest.mark.parametrize("options", [{"progressive": True}, {"restart_marker_blocks": 1}])
def test_padding_before_any_jpeg_marker(padding, options):
    Image.fromarray(np.tile(NOISE[..., :3], (3, 3, 1))).save("plain.jpg", **options)
    whole = Path("plain.jpg").read_bytes()
    scans = whole.index(b"\xff\xda") + 2
    body = re.sub(b"(?=\xff[\xc4\xd0-\xda])", lambda _: padding, whole[scans:-2])
    Path("a.jpg").write_bytes(whole[:scans] + body + bytes(20) + whole[-2:])
    np.testing.assert_array_equal(Image.open("a.jpg"), Image.open("plain.jpg"))
    np.testing.assert_array_equal(read_picture("a.jpg"), read_picture("plain.jpg"))


CONTAINERS = {
    "a.mkv": "",
    "streamed.mkv": "-live 1",
    "a.webm": "-deadline realtime",
    "a.avi": "",
    "a.mp4": "-movflags faststart",
    "fragments.mp4": "-movflags empty_moov+frag_every_frame",
    "a.ts": "",
    "a.flv": "",
    "a.wmv": "",
    "a.ogv": "-page_duration 1",
    "a.y4m": "",
    "a.mxf": "",
    "a.gif": "-pix_fmt rgb8",
    "a.apng": "-pix_fmt rgb24",
    "a.mjpeg": "-pix_fmt yuvj420p",
}


def test_a_short_video_that_is_cut_off_is_damaged():
    noise = np.random.default_rng(1).integers(0, 256, (10, 48, 64, 3))
    outputs = (f"-pix_fmt yuv420p {options} {name}" for name, options in CONTAINERS.items())
    encode(noise, " ".join(outputs))
    frames, notices, _ = read_all(CONTAINERS)
    assert (len(frames), notices) == (10 * len(CONTAINERS), [])
    for share in (0.5, 0.9):
        for name in CONTAINERS:
            whole = Path(name).read_bytes()
            Path(f"cut-{name}").write_bytes(whole[: int(len(whole) * share) | 1])
        _, _, failures = read_all(f"cut-{name}" for name in CONTAINERS)
        failed = sorted(re.match(r"cut-([\w.]+)", text)[1] for text in failures)
        assert failed == sorted(CONTAINERS)


def test_a_short_video_that_is_cut_off_is_damaged_at_an_address_too():
    encode(np.random.default_rng(1).integers(0, 256, (10, 48, 64, 3)), "a.mkv")
    Path("cut.mkv").write_bytes(Path("a.mkv").read_bytes()[: Path("a.mkv").stat().st_size // 2])
    with Broadcast() as server:
        _, _, (failure,) = read_all([f"{name}={server.origin}/{name}.mkv" for name in ("a", "cut")])
    assert failure.startswith(f"cut ({server.origin}) is damaged")


def test_an_avi_that_was_written_to_a_pipe_is_whole():
    Path("a.avi").write_bytes(fade("-f avi -", 10))
    frames, notices, _ = read_all("a.avi")
    assert (len(frames), notices) == (10, [])


@pytest.mark.parametrize(
    ("message", "turn"),
    [
        ("rotate=90", np.rot90),
        ("rotate=180", lambda pixels: np.rot90(pixels, 2)),
        ("rotate=-90", lambda pixels: np.rot90(pixels, -1)),
        ("flip=horizontal", np.fliplr),
    ],
)
def test_h264s_orientation_message(message, turn):
    options = "-pix_fmt yuv444p -qp 0 -g 3"
    insert = f"{options} -bsf:v h264_metadata=display_orientation=insert:{message}"
    outputs = f"{insert} a.mp4 {insert} a.h264 {insert} -frames:v 3 one.h264 {options} plain.h264"
    encode([RAMPS] * 6, outputs)
    # If every key frame so far had an orientation SEI, a key frame without one resets it.
    Path("b.h264").write_bytes(Path("one.h264").read_bytes() * 2 + Path("plain.h264").read_bytes())
    frames = [frame for path in ("a.mp4", "a.h264", "b.h264") for frame in read_all(path)[0]]
    for frame, expected in zip(frames, [turn(RAMPS)] * 18 + [RAMPS] * 6, strict=True):
        assert frame.picture().shape == expected.shape
        assert np.abs(frame.picture() - expected.astype(int)).max() <= 3


def test_an_annotated_video_keeps_the_shape_of_its_pixels():
    fade("a.mp4", 2, "-vf setsar=4/3")
    read_all("a.mp4", annotate="b.mp4")
    assert b"#sar 0: 4/3" in ffmpeg("-i b.mp4 -f framecrc -")


def test_zeros_after_a_whole_video_are_no_damage():
    extensions = ["mp4", "ts", "m2ts", "flv", "mkv", "avi"]
    fade(" ".join(f"-pix_fmt yuv420p a.{extension}" for extension in extensions), 20)
    names = [f"{count}.{extension}" for count in (4, 100, 4096) for extension in extensions]
    for name in map(Path, names):
        name.write_bytes(name.with_stem("a").read_bytes() + bytes(int(name.stem)))
    frames, notices, _ = read_all(names)
    assert (len(frames), notices) == (20 * len(names), [])


@pytest.mark.parametrize("profile_size", [0, 3000, 9000])
def test_an_animated_png_with_metadata(profile_size):
    exif = Image.Exif()
    exif[274] = 6
    first, *rest = (Image.fromarray(np.roll(RAMPS, i, 1)) for i in range(3))
    profile = np.random.default_rng(0).bytes(profile_size)
    first.save("a.png", save_all=True, append_images=rest, exif=exif, icc_profile=profile)
    frames, notices, _ = read_all("a.png")
    assert (len(frames), notices) == (3, [])
    np.testing.assert_array_equal(frames[0].picture(), np.rot90(RAMPS, -1))


def test_orientation_in_xmp_or_a_raw_profile():
    exif = Image.Exif()
    exif[274] = 8
    xmp = '<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'
    raw, packet = PngInfo(), PngInfo()
    raw.add_text("Raw profile type exif", f"\nexif\n 0\n{exif.tobytes().hex()}\n", zip=True)
    packet.add_itxt("XML:com.adobe.xmp", xmp)
    for name, options in {
        "xmp.jpg": {"xmp": xmp.encode()},
        "both.jpg": {"xmp": xmp.encode(), "exif": exif},
        "xmp.webp": {"xmp": xmp.encode(), "lossless": True},
        "xmp.png": {"pnginfo": packet},
        "raw.png": {"pnginfo": raw},
    }.items():
        Image.fromarray(RAMPS).save(name, **options)
        assert as_shown(name).shape == (40, 24, 3)
        np.testing.assert_allclose(read_picture(name), as_shown(name), atol=2, err_msg=name)

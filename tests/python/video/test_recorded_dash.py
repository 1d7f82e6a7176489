"""DASH that has ended: whole, and with a segment missing or cut short."""

import re
from pathlib import Path

import numpy as np
import pytest
from hls_server import Broadcast
from media import encode, fade, save_meter
from reading import FRAMES, read

import ferrule

SEGMENTS = "-pix_fmt yuv420p -g 10 -keyint_min 10 -sc_threshold 0 -seg_duration 0.4"
# Frames come at uneven times, and the longest pause is just before a segment.
UNEVEN = "-fps_mode passthrough -vf setpts=N+floor(N/7)+8*floor(N/20)"


@pytest.fixture(scope="module")
def meter(tmp_path_factory):
    return ferrule.build(save_meter(tmp_path_factory.mktemp("meter") / "meter.onnx"), threads=1)


@pytest.fixture(autouse=True)
def _folder(ferrule_command):
    """Files go to a folder of the test's own."""


@pytest.mark.parametrize(
    "options",
    ["", "-use_timeline 0", "-c:v libvpx", "-output_ts_offset 7 -use_timeline 0"],
)
def test_recorded_dash_without_one_of_its_segments(options, meter):
    fade("a.mpd", 30, f"-g 10 -keyint_min 10 -sc_threshold 0 -seg_duration 0.4 {options}")
    segments = sorted(Path().glob("chunk-*"))
    assert len(segments) == 3
    with Broadcast() as server:
        for source in ("a.mpd", f"{server.origin}/a.mpd"):
            pixels, failures = read(meter, source)
            assert (len(pixels), failures) == (30, [])
            for segment in segments:
                segment.rename("away")
                pixels, failures = read(meter, source)
                assert (len(pixels), len(failures)) == (20, 1), segment
                Path("away").rename(segment)


@pytest.mark.parametrize("seconds", [0.3, 3])
def test_recorded_dash_is_as_long_as_its_video(seconds, meter):
    encode(
        FRAMES * 2, f"-f lavfi -i sine=d={seconds} -pix_fmt yuv420p -g 5 -seg_duration 0.2 a.mpd"
    )
    pixels, failures = read(meter, "a.mpd")
    assert (len(pixels), failures) == (2 * len(FRAMES), [])


def test_dash_that_ffmpeg_cannot_read_whole_is_refused(meter):
    fade("a.mpd", 30)
    manifest = Path("a.mpd").read_text()
    period = manifest[manifest.index("<Period") : manifest.index("</MPD>")]
    Path("a.mpd").write_text(manifest.replace(period, period * 2))
    assert "several periods" in read(meter, "a.mpd")[1][0]
    fade("one.mpd", 30, "-single_file 1")
    assert "Give that file itself" in read(meter, "one.mpd")[1][0]
    assert len(read(meter, "one-stream0.mp4")[0]) == 30


@pytest.mark.parametrize("timeline", ["-use_timeline 0", "-use_timeline 1"])
@pytest.mark.parametrize("codec", ["-c:v libvpx", "-c:v libx264"])
@pytest.mark.parametrize("rate", ["", UNEVEN], ids=["steady", "uneven"])
def test_a_segment_that_is_cut_short(timeline, codec, rate, meter):
    encode((FRAMES * 3)[:30], f"{SEGMENTS} {codec} {timeline} {rate} a.mpd")
    numbers = np.random.default_rng(0)
    with Broadcast() as server:
        for source in ("a.mpd", f"{server.origin}/a.mpd"):
            pixels, failures = read(meter, source)
            assert (len(pixels), failures) == (30, [])
            for segment in sorted(Path().glob("chunk-*")):
                whole = segment.read_bytes()
                for size in (0, numbers.integers(len(whole)), len(whole) - 1):
                    segment.write_bytes(whole[:size])
                    assert read(meter, source)[1], (segment, size)
                segment.write_bytes(whole)


@pytest.mark.parametrize("codec", ["-c:v libvpx", "-c:v libx264"])
@pytest.mark.parametrize("rate", ["", UNEVEN], ids=["steady", "uneven"])
def test_a_list_of_segments(codec, rate, meter):
    """FFmpeg would start at the second, and may stop early where they are short."""
    fade("a.mpd", 30, f"{SEGMENTS} {codec} {rate} -use_template 0")
    pixels, failures = read(meter, "a.mpd")
    assert (len(pixels) == 30) == (failures == [])
    fade("a.mpd", 150, f"{SEGMENTS} {codec} {rate} -use_template 0 -g 50 -keyint_min 50")
    pixels, failures = read(meter, "a.mpd")
    assert (len(pixels), failures) == (150, [])
    segment = sorted(Path().glob("chunk-*"))[1]
    segment.write_bytes(segment.read_bytes()[:-1])
    assert read(meter, "a.mpd")[1]
    segment.unlink()
    assert "is missing" in read(meter, "a.mpd")[1][0]


@pytest.mark.parametrize("timeline", [0, 1])
@pytest.mark.parametrize("b_frames", [0, 3])
def test_a_segment_that_is_cut_between_its_fragments(timeline, b_frames, meter):
    options = f"-frag_type every_frame -bf {b_frames} -use_timeline {timeline}"
    encode((FRAMES * 3)[:30], f"{SEGMENTS} {options} a.mpd")
    assert read(meter, "a.mpd")[1] == []
    for segment in Path().glob("chunk-*"):
        whole = segment.read_bytes()
        boxes = [found.start() - 4 for found in re.finditer(b"sidx|moof", whole)]
        ends = [at for at in boxes if whole[at + 4 : at + 8] == whole[boxes[0] + 4 :][:4]]
        assert len(ends) == 10
        for end in (ends[1], ends[-1]):
            segment.write_bytes(whole[:end])
            assert read(meter, "a.mpd")[1], (segment, end)
        segment.write_bytes(whole)


@pytest.mark.parametrize("codec", ["-c:v libvpx", "-c:v libx264"])
def test_a_short_last_segment_that_is_missing(codec, meter):
    fade("a.mpd", 23, f"{SEGMENTS} {codec} -use_timeline 0")
    pixels, failures = read(meter, "a.mpd")
    assert (len(pixels), failures) == (23, [])
    max(Path().glob("chunk-*")).unlink()
    assert "its segment at 0.8 seconds is missing" in read(meter, "a.mpd")[1][0]


@pytest.mark.parametrize(
    "names", ["$Time$-$Bandwidth$.webm", "$$$RepresentationID$-$Number%03d$.webm"]
)
def test_segments_are_found_by_any_template_and_base(names, meter):
    encode((FRAMES * 3)[:30], f"{SEGMENTS} -c:v libvpx -b:v 1M -media_seg_name s{names} a.mpd")
    pixels, failures = read(meter, "a.mpd")
    assert (len(pixels), failures) == (30, [])
    segment = sorted(Path().glob("s*.webm"))[1]
    segment.write_bytes(segment.read_bytes()[:-1])
    manifest = Path("a.mpd").read_text()
    with Broadcast() as server:
        base = f"<BaseURL>{server.origin}/video/</BaseURL><Period"
        Path("based.mpd").write_text(manifest.replace("<Period", base))
        for source in ("a.mpd", f"{server.origin}/based.mpd?a=b/c"):
            assert "is cut off" in read(meter, source)[1][0]

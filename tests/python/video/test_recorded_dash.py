"""DASH that has ended: whole, and with a segment missing or cut short."""

import re
from pathlib import Path

import numpy as np
import pytest
from hls_server import Broadcast
from media import METER_OPTIONS, encode, fade, save_meter
from reading import FRAMES, read

import ferrule

SEGMENTS = "-pix_fmt yuv420p -g 10 -keyint_min 10 -sc_threshold 0 -seg_duration 0.4"
# Frames come at uneven times, and the longest pause is just before a segment.
UNEVEN = "-fps_mode passthrough -vf setpts=N+floor(N/7)+8*floor(N/20)"


def based(manifest, base):
    return manifest.replace("<Period", f"<BaseURL>{base}/</BaseURL><Period")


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


def test_what_cannot_be_read_is_refused_with_the_remedy(meter):
    fade("a.mpd", 30)
    manifest = Path("a.mpd").read_text()
    period = manifest[manifest.index("<Period") : manifest.index("</MPD>")]
    with Broadcast() as server:
        for text, source, words in [
            (manifest.replace(period, period * 2), "b.mpd", "several periods"),
            (manifest[:-200], "b.mpd", "manifest is damaged"),
            (manifest.replace("video", "audio"), "b.mpd", "no video"),
            (manifest.replace(' d="', ' d="-'), "b.mpd", "impossible time"),
            (manifest.replace('"init-', '"lost-'), "b.mpd", "initialization segment is missing"),
            (based(manifest, server.origin), "b.mpd", "Give the address of its manifest"),
            (based(manifest, Path.cwd().as_uri()), f"{server.origin}/b.mpd", "not on an HTTP"),
        ]:
            Path("b.mpd").write_text(text)
            assert words in read(meter, source)[1][0]
        assert server.requests == ["b.mpd"]


@pytest.mark.parametrize("options", ["", "-global_sidx 1", "-c:v libvpx"])
def test_segments_in_one_file(options, meter):
    fade("a.mpd", 30, f"{SEGMENTS} -single_file 1 {options}")
    [file] = Path().glob("a-stream0.*")
    whole = file.read_bytes()
    last = int(re.findall(r'mediaRange="(\d+)', Path("a.mpd").read_text())[-1])
    with Broadcast() as server:
        for source in ("a.mpd", f"{server.origin}/a.mpd"):
            file.write_bytes(whole)
            pixels, failures = read(meter, source)
            assert (len(pixels), failures) == (30, [])
            file.write_bytes(whole[:last])
            assert read(meter, source)[1]


SUBTITLES = """<AdaptationSet mimeType="text/vtt"><Representation id="t" bandwidth="1">
    <BaseURL>a.vtt</BaseURL></Representation></AdaptationSet></Period>"""
LENGTH = 'mediaPresentationDuration="PT1.2S"'


@pytest.mark.parametrize("timeline", [0, 1])
def test_other_ways_to_say_the_same(timeline, meter):
    fade("a.mpd", 30, f"{SEGMENTS} -use_timeline {timeline}")
    manifest = Path("a.mpd").read_text()
    assert LENGTH in manifest
    expected = read(meter, "a.mpd")
    assert (len(expected[0]), expected[1]) == (30, [])
    with Broadcast() as server:
        for text in [
            manifest.replace(LENGTH, "").replace('start="PT0.0S"', 'duration="PT1.2S"'),
            manifest.replace("PT1.2S", "PT4.2S").replace('start="PT0.0S"', 'start="PT3S"'),
            manifest.replace("PT1.2S", "PT1.25S"),
            manifest.replace('startNumber="1"', ""),
            manifest.replace('r="2"', 'r="-1"'),
            manifest.replace("</Period>", SUBTITLES),
        ]:
            Path("b.mpd").write_text(text)
            assert read(meter, "b.mpd") == read(meter, f"{server.origin}/b.mpd") == expected, text
    # A recorder that is killed leaves its manifest live.
    Path("b.mpd").write_text(manifest.replace(LENGTH, "").replace('"static"', '"dynamic"'))
    assert read(meter, "b.mpd") == expected


@pytest.mark.parametrize("timeline", [0, 1])
def test_an_only_segment_that_is_cut_to_its_first_fragment(timeline, meter):
    fade("a.mpd", 30, f"-frag_type duration -frag_duration 0.4 -use_timeline {timeline}")
    assert read(meter, "a.mpd")[1] == []
    [segment] = Path().glob("chunk-*")
    whole = segment.read_bytes()
    data = whole.index(b"mdat") - 4
    segment.write_bytes(whole[: data + int.from_bytes(whole[data : data + 4], "big")])
    assert "frames are missing" in read(meter, "a.mpd")[1][0]


def test_a_pause_between_segments_is_no_loss(meter):
    pauses = "-fps_mode passthrough -vf setpts=N+4*floor(N/10)"
    fade("a.mpd", 30, f"{SEGMENTS} -c:v libvpx -use_timeline 0 {pauses}")
    pixels, failures = read(meter, "a.mpd")
    assert (len(pixels), failures) == (30, [])


def test_the_largest_rendition_is_read(meter):
    fade("a.mpd", 10, "-map 0 -map 0 -map 0 -s:v:0 32x24 -s:v:2 16x12")
    pixels, failures = read(meter, "a.mpd")
    assert ([len(each) for each in pixels], failures) == ([64 * 48 * 3] * 10, [])


def test_a_server_that_redirects_and_fails_once(meter):
    fade("a.mpd", 30, f"{SEGMENTS} -use_timeline 0")
    Path("short.moved").write_text("/videos/a.mpd")
    Path("chunk-stream0-00003.m4s.busy").touch()
    with Broadcast() as server:
        pixels, failures = read(meter, f"{server.origin}/short")
    assert (len(pixels), failures) == (30, [])
    assert server.paths.count("/videos/chunk-stream0-00003.m4s") == 2


def test_no_result_replaces_a_manifest(ferrule_command):
    fade("a.mpd", 5)
    before = Path("a.mpd").read_bytes()
    Path("b.mpd").write_bytes(before)
    with pytest.raises(ferrule.Error, match=r"a\.mpd"):
        list(ferrule.stream.detect(save_meter(), "b.mpd", jsonl="a.mpd", **METER_OPTIONS))
    assert Path("a.mpd").read_bytes() == before


@pytest.mark.parametrize("timeline", ["-use_timeline 0", "-use_timeline 1", "-use_template 0"])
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
        Path("based.mpd").write_text(based(manifest, f"{server.origin}/video"))
        for source in ("a.mpd", f"{server.origin}/based.mpd?a=b/c"):
            assert "is cut off" in read(meter, source)[1][0]

"""Videos that state no length, or come from a pipe or an address: whole, and cut anywhere."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from hls_server import Broadcast, make_segments
from media import encode, fade, ffmpeg, save_meter
from PIL import Image
from reading import FRAMES, read, read_bytes, read_from_pipe

import ferrule

X265 = "-c:v libx265 -x265-params log-level=none:pools=none"
STREAMS = {
    "a.h264": "-x264-params keyint=6:open-gop=1",
    "slices.h264": "-profile:v baseline -slices 3",
    "interlaced.h264": "-flags +ildct -x264-params intra-refresh=1:keyint=5",
    "a.hevc": f"{X265}:keyint=6",
    "slices.hevc": f"{X265}:ctu=16:bframes=0 -pix_fmt yuv420p10le",
    "a.m2v": "-bf 2",
    "a.h261": "-s 176x144",
    "dirac.ts": "-c:v vc2 -b:v 1M",
    "a.ts": "-c:v libx264 -qp 10",
    "hevc.ts": X265,
}


@pytest.fixture(scope="module")
def meter(tmp_path_factory):
    return ferrule.build(save_meter(tmp_path_factory.mktemp("meter") / "meter.onnx"), threads=1)


@pytest.fixture(autouse=True)
def _folder(ferrule_command):
    """Files go to a folder of the test's own."""


@pytest.mark.parametrize("name", STREAMS)
def test_a_cut_within_a_frame_is_reported(name, meter):
    encode(FRAMES, f"-pix_fmt yuv420p -threads 1 {STREAMS[name]} {name}")
    whole = Path(name).read_bytes()
    pixels, failures = read(meter, name)
    assert (len(pixels), failures) == (len(FRAMES), [])
    assert read_bytes(meter, f"padded-{name}", whole + bytes(1000)) == (pixels, [])
    unit = 188 if name.endswith(".ts") else 1
    reported = 0
    for cut in np.random.default_rng(2).integers(len(whole) // 3, len(whole), 25) // unit * unit:
        some, failures = read_bytes(meter, f"cut-{name}", whole[:cut])
        assert failures or set(some) <= set(pixels), cut
        reported += len(failures)
    assert reported > 12


@pytest.mark.parametrize("name", ["a.h264", "a.hevc", "a.m2v"])
def test_a_cut_just_before_the_end_is_reported(name, meter):
    encode(FRAMES, f"-pix_fmt yuv420p -threads 1 {STREAMS[name]} {name}")
    whole = Path(name).read_bytes()
    pixels, _ = read(meter, name)
    for lost in range(1, 8):
        some, failures = read_bytes(meter, f"cut-{name}", whole[:-lost])
        assert failures or (some == pixels and lost < 3), lost


@pytest.mark.parametrize("name", ["a.h264", "a.hevc", "a.m2v"])
def test_a_recording_that_stops_after_any_frame_is_whole(name, meter):
    """A recorder that copies a stream also stops before the B-frames that would come next."""
    encode(
        FRAMES, f"-pix_fmt yuv420p {STREAMS[name]} whole.mkv".replace("-bf", "-c:v mpeg2video -bf")
    )
    counts = range(2, len(FRAMES))
    names = [f"{count}-{each}" for count in counts for each in (name, "a.ts")]
    ffmpeg("-i whole.mkv " + " ".join(f"-c copy -frames:v {n.split('-')[0]} {n}" for n in names))
    ends = {"a.h264": b"\x0a\0\0\1\x0b", "a.hevc": b"\x48\1\0\0\1\x4a\1", "a.m2v": b"\xb7"}
    Path(f"ended-{name}").write_bytes(Path(f"9-{name}").read_bytes() + b"\0\0\1" + ends[name])
    pixels, failures = read(meter, [*names, f"ended-{name}"])
    assert (len(pixels), failures) == (2 * sum(counts) + 9, [])


def test_a_transport_stream_that_ends_within_its_sound(meter):
    encode(FRAMES, "-f lavfi -i sine=d=0.56 -pix_fmt yuv420p -c:v libx264 -b:a 384k a.ts")
    whole = Path("a.ts").read_bytes()
    assert read(meter, "a.ts")[1] == []
    starts = [found.start() // 188 * 188 for found in re.finditer(b"\0\0\1\xc0", whole)]
    assert len(starts) > 3
    for start in starts[-3:]:
        assert read_bytes(meter, "cut.ts", whole[: start + 188])[1]


# The second shape makes a video that is longer than what is kept of a pipe or an address.
@pytest.mark.parametrize(
    "options",
    [
        "-f ogg -c:v libtheora -q:v 10",
        "-f mjpeg -q:v 1 -pix_fmt yuvj444p",
        "-f yuv4mpegpipe -pix_fmt yuv420p",
        "-f matroska -c:v rawvideo -pix_fmt yuv420p",
        "-f avi -c:v rawvideo -pix_fmt yuv420p",
        "-f mp4 -c:v mjpeg -q:v 1 -pix_fmt yuvj444p -movflags empty_moov+frag_every_frame",
    ],
    ids=lambda options: options.split()[1],
)
def test_a_pipe_or_an_address_is_judged_as_a_file_is(options, meter):
    for shape in ((6, 48, 64, 3), (24, 352, 448, 3)):
        whole = encode(np.random.default_rng(3).integers(0, 256, shape, np.uint8), f"{options} -")
        cut = whole[: len(whole) * 19 // 20]
        Path("whole").write_bytes(whole)
        Path("cut").write_bytes(cut)
        with Broadcast() as server:
            for pixels, failures in (
                read(meter, f"{server.origin}/whole"),
                read_from_pipe(meter, whole),
            ):
                assert (len(pixels), failures) == (shape[0], [])
            assert read(meter, f"{server.origin}/cut")[1]
            assert read_from_pipe(meter, cut)[1]


def test_ogg_without_its_last_page(meter):
    whole = encode(FRAMES, "-page_duration 1 -f ogg -")
    Path("cut.ogv").write_bytes(whole[: whole.rindex(b"OggS")])
    with Broadcast() as server:
        assert "the end of the file is missing" in read(meter, f"{server.origin}/cut.ogv")[1][0]


def test_a_body_that_is_shorter_than_announced(meter):
    """Each video is cut between two frames, so only the HTTP response shows the loss."""
    make_segments(1, 2)
    encode(FRAMES, "-pix_fmt yuvj420p a.mjpeg -pix_fmt yuv420p -c:v libx264 a.ts")
    Path("a.mjpeg.lost").write_text(str(Path("a.mjpeg").read_bytes().rindex(b"\xff\xd8")))
    for name in ("a.ts", "part1.ts"):
        last_frame = Path(name).read_bytes().rindex(b"\0\0\1\xe0") // 188 * 188
        Path(f"{name}.lost").write_text(str(last_frame))
    with Broadcast() as server:
        for name in ("a.mjpeg", "a.ts", "part.m3u8"):
            assert read(meter, f"{server.origin}/{name}")[1], name


@pytest.mark.parametrize(
    "options",
    [
        "-f obu -c:v libaom-av1 -cpu-used 8 -lag-in-frames 0",
        "-f dv -s 720x576 -frames:v 3",
        "-f asf -vf scale=48:32",
    ],
    ids=lambda options: options.split()[1],
)
def test_a_last_packet_that_the_demuxer_drops_or_fills_up(options, meter):
    name = f"a.{options.split()[1]}"
    whole = encode(FRAMES, f"-pix_fmt yuv420p {options} -")
    pixels, failures = read_bytes(meter, name, whole)
    assert (len(pixels), failures) == (3 if "dv" in name else len(FRAMES), [])
    assert read_from_pipe(meter, whole) == (pixels, [])
    for cut in (len(whole) * tenths // 10 + 1 for tenths in range(4, 10)):
        assert "is damaged" in read_bytes(meter, name, whole[:cut])[1][0]
        assert "is damaged" in read_from_pipe(meter, whole[:cut])[1][0]


@pytest.mark.parametrize(("kind", "name"), [("mpegts", "part.ts"), ("fmp4", "part.m4s")])
def test_byte_range_hls_without_its_last_segment(kind, name, meter):
    make_segments(1, 3, f"-hls_flags single_file -hls_segment_type {kind}")
    pixels, failures = read(meter, "part.m3u8")
    assert (len(pixels), failures) == (75, [])
    os.truncate(name, int(re.findall(r"@(\d+)", Path("part.m3u8").read_text())[-1]))
    assert "a part of it is cut off" in read(meter, "part.m3u8")[1][0]


@pytest.mark.parametrize("codec", ["-c:v libx264 -sc_threshold 0", "-c:v mpeg2video -q:v 2"])
def test_whole_transport_streams_that_are_joined(codec, meter):
    options = f"-pix_fmt yuv420p {codec} -g 5"
    encode(FRAMES, f"{options} -f segment -segment_time 0.1 -segment_list s.m3u8 s%d.ts")
    first = encode(FRAMES, f"{options} -f mpegts -")
    later = encode(FRAMES, f"{options} -output_ts_offset 9 -f mpegts -")
    pixels, _ = read_bytes(meter, "a.ts", first)
    segments = b"".join(path.read_bytes() for path in sorted(Path().glob("s?.ts")))
    part = "#EXTINF:0.56,\na.ts\n"
    Path("twice.m3u8").write_text(
        f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n{part}#EXT-X-DISCONTINUITY\n{part}#EXT-X-ENDLIST\n"
    )
    with Broadcast() as server:
        for folder in (".", server.origin):
            assert read(meter, f"{folder}/s.m3u8") == (pixels, [])
            assert read(meter, f"{folder}/twice.m3u8") == (pixels * 2, [])
    for content, count in ((segments, 1), (first + later + first, 3)):
        assert read_bytes(meter, "joined.ts", content) == (pixels * count, [])
        assert read_from_pipe(meter, content) == (pixels * count, [])


def test_a_transport_stream_that_lacks_packets_is_no_join(meter):
    whole = encode(FRAMES, "-pix_fmt yuv420p -c:v libx264 -bf 0 -g 5 -sc_threshold 0 -f mpegts -")
    packets = [whole[at : at + 188] for at in range(0, len(whole), 188)]
    video = [i for i, packet in enumerate(packets) if packet[1] & 31 == 1]
    starts = [i for i in video if packets[i][1] & 0x40]
    # Each packet around a key frame, and the whole frame before that.
    losses = [{i} for i in video if starts[8] <= i < starts[11]]
    for lost in [*losses, {i for i in video if starts[9] <= i < starts[10]}]:
        rest = b"".join(packet for i, packet in enumerate(packets) if i not in lost)
        assert read_bytes(meter, "a.ts", rest)[1], lost
    # A stream that stops within a frame, and a whole one after it.
    assert read_bytes(meter, "a.ts", b"".join(packets[: starts[10] + 2]) + whole)[1]


@pytest.mark.parametrize("codec", ["libtheora", "libvpx"])
def test_a_chained_ogg_file(codec, meter):
    parts = [encode(FRAMES, f"-c:v {codec} -s {size} -f ogg -") for size in ("96x64", "48x32")]
    first, second = (read_bytes(meter, "a.ogv", part)[0] for part in parts)
    assert read_bytes(meter, "a.ogv", b"".join(parts)) == (first + second, [])
    with_sound = encode(FRAMES, f"-f lavfi -i sine=d=0.56 -c:v {codec} -f ogg -")
    [failure] = read_bytes(meter, "a.ogv", with_sound + parts[0])[1]
    assert "a chain of Ogg files" in failure


def test_sources_that_cannot_seek(meter):
    noise = np.random.default_rng(4).integers(0, 256, (8, 192, 256, 3), np.uint8)
    encode(noise, "a.gif -c:v rawvideo a.mov")
    pixels, _ = read(meter, "a.gif")
    assert len(pixels) == len(noise)
    gif = Path("a.gif").read_bytes()
    with Broadcast() as server:
        assert read(meter, f"{server.origin}/a.gif") == read_from_pipe(meter, gif) == (pixels, [])
        assert read_from_pipe(meter, gif[:-1000])[1]
        for _, [failure] in (
            read(meter, f"{server.origin}/a.mov"),
            read_from_pipe(meter, Path("a.mov").read_bytes()),
        ):
            assert "needs seeking" in failure
            assert "damaged" not in failure


def test_a_source_counts_as_one_failure(meter):
    fade("a.mp4", options="-movflags faststart")
    whole = Path("a.mp4").read_bytes()
    pixels, failures = read_bytes(meter, "a.mp4", whole[: whole.index(b"mdat") + 20])
    assert (pixels, len(failures)) == ([], 1)


@pytest.mark.parametrize(
    "options",
    ["-f lavfi -i sine=d=0.56:r=22050 -block_size 882 -f amv", "-c:v vc2 -b:v 1M -f dirac"],
    ids=["amv", "dirac"],
)
def test_a_last_frame_that_ffmpeg_passes_over(options, meter):
    encode(FRAMES, f"{options} video")
    whole = Path("video").read_bytes()
    pixels, failures = read(meter, "video")
    assert (len(pixels), failures) == (len(FRAMES), [])
    assert read_bytes(meter, "video", whole + bytes(1000)) == (pixels, [])
    for cut in np.random.default_rng(5).integers(len(whole) // 3, len(whole), 8):
        assert read_bytes(meter, "video", whole[:cut])[1], cut
        assert read_from_pipe(meter, whole[:cut])[1], cut


def transport_packets(codec):
    """All the packets, and the positions of the packets that start a frame."""
    whole = encode(FRAMES, f"-pix_fmt yuv420p {codec} -g 5 -bf 0 -f mpegts -")
    packets = [whole[at : at + 188] for at in range(0, len(whole), 188)]
    return packets, [i for i, packet in enumerate(packets) if packet[1] & 0x5F == 0x41]


def test_a_transport_stream_that_lacks_packets_of_its_first_frame(meter):
    """FFmpeg's H.265 decoder reports no error for this damage."""
    packets, starts = transport_packets(X265)
    Path("a.m3u8").write_text(
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\na.ts\n#EXT-X-ENDLIST\n"
    )
    with Broadcast() as server:
        for lost in (starts[1] - 3, starts[1] - 1, starts[1]):
            rest = b"".join(packets[:lost] + packets[lost + 1 :])
            assert read_bytes(meter, "a.ts", rest)[1]
            assert read_from_pipe(meter, rest)[1]
            for source in ("a.m3u8", f"{server.origin}/a.m3u8", f"{server.origin}/a.ts"):
                assert read(meter, source)[1], source
    # A stream of one frame is whole, and another may follow it.
    assert not read_bytes(meter, "a.ts", b"".join(packets[: starts[1]] + packets))[1]


def test_a_cut_before_a_join_whose_counter_fits(meter):
    packets, starts = transport_packets(f"{X265}:qp=8")
    cuts = [
        i + 1
        for i in range(starts[1], len(packets) - 2)
        if packets[i][1] & 31 == packets[i + 1][1] & 0x5F == 1 and packets[i][3] & 15 == 15
    ]
    pixels, _ = read_bytes(meter, "a.ts", b"".join(packets))
    assert len(cuts) > 8
    for cut in cuts[:8]:
        some, failures = read_bytes(meter, "a.ts", b"".join(packets[:cut] + packets))
        assert failures or set(some) <= set(pixels), cut


@pytest.mark.parametrize("codec", ["-c:v libx264", X265, "-c:v mpeg4", "-c:v mpeg2video"])
def test_a_stream_that_starts_between_key_frames_gives_no_grey_frame(codec, meter):
    packets, starts = transport_packets(codec)
    pixels, _ = read_bytes(meter, "a.ts", b"".join(packets))
    some, _ = read_bytes(meter, "a.ts", b"".join(packets[: starts[0]] + packets[starts[1] :]))
    assert len(some) > 5
    assert some == pixels[-len(some) :]


@pytest.mark.parametrize(
    "name", ["a.mp4", "a.mov", "a.flv", "a.wmv", "a.apng", "a.mkv", "a.avi", "a.gif", "a.mpg"]
)
def test_joined_files_are_read_whole_or_refused(name, meter):
    encode(FRAMES, name)
    joined = Path(name).read_bytes() * 2
    for pixels, failures in (read_bytes(meter, name, joined), read_from_pipe(meter, joined)):
        is_refused = len(failures) == 1 and "several files joined" in failures[0]
        assert len(pixels) == len(FRAMES) * (1 if is_refused else 2)


@pytest.mark.parametrize("codec", ["png", "bmp", "libwebp", "mjpeg", "ppm", "tiff"])
def test_joined_pictures_are_refused(codec, meter):
    one, two = (encode(FRAMES[:count], f"-c:v {codec} -f image2pipe -") for count in (1, 2))
    name = f"a.{codec.removeprefix('lib').removeprefix('m')}"
    assert "several pictures" in read_bytes(meter, name, two)[1][0]
    assert read_bytes(meter, name, one + bytes(100) * (codec != "ppm"))[1] == []


@pytest.mark.parametrize("block", [b"\xe2\0\x06MPF\0", b"\xe1\0\x08Exif\0\0"])
def test_a_photograph_may_carry_a_second_picture(block, meter):
    picture = encode(FRAMES[:1], "-c:v mjpeg -f image2pipe -")
    expected = read_bytes(meter, "a.jpg", picture)
    photograph = picture[:3] + block + picture[2:]
    assert read_bytes(meter, "a.jpg", photograph + picture * 2) == expected
    assert bool(read_bytes(meter, "a.jpg", photograph * 2)[1]) == (b"Exif" in block)


def test_a_tiff_may_keep_another_in_a_tag(meter):
    inner = encode(FRAMES[1:2], "-c:v tiff -f image2pipe -")
    picture = Image.fromarray(FRAMES[0].astype(np.uint8))
    picture.save("plain.tiff")
    picture.save("a.tiff", tiffinfo={50000: inner})
    assert inner in Path("a.tiff").read_bytes()
    assert read(meter, "a.tiff") == (read(meter, "plain.tiff")[0], [])

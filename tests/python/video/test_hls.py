"""Live HLS, whose frames come a segment at a time with silence between."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hls_server import Broadcast, make_segments, playlist
from media import METER_FLAGS, METER_OPTIONS, save_meter

from ferrule.stream import detect


@pytest.fixture(autouse=True)
def _meter(ferrule_command):
    save_meter()


def watch(*playlists, pause=0):
    """The number, timestamp and grey level of each frame until the stream ends, and the notices."""
    seen, notices = [], []
    with (
        Broadcast(*playlists) as stream,
        detect("meter.onnx", stream.url, on_notice=notices.append, **METER_OPTIONS) as frames,
    ):
        for frame in frames:
            seen.append((frame.number, frame.timestamp, frame.detections[0].score * 255))
            time.sleep(pause)
    assert frames.statistics.failures == []
    assert [stage.drops for stage in frames.statistics.stages] == [0] * 4
    return np.array(seen), notices


def assert_frames(seen, positions):
    """Checks that these frames of the fade arrived, each once and with its timestamp."""
    positions = np.array(positions)
    np.testing.assert_array_equal(seen[:, 0], np.arange(len(positions)))
    np.testing.assert_allclose(seen[:, 1], (positions - positions[0]) / 25, atol=1e-6)
    np.testing.assert_allclose(seen[:, 2], 40 + 4 * (positions % 50), atol=2.5)


def test_long_segments_are_no_outage_but_a_stalled_reader_drops_frames():
    """One test, since each half has to wait for six seconds."""
    make_segments(6, 2)
    with (
        Broadcast(playlist(6, 0, 1)) as stream,
        detect("meter.onnx", stream.url, batch=1, **METER_OPTIONS) as stalled,
    ):
        while stalled.statistics.stages[-1].frames < 4:
            time.sleep(0.01)
        seen, notices = watch(playlist(6, 0, 0), playlist(6, 0, 1, has_ended=True))
        assert notices == []
        assert_frames(seen, range(300))

        time.sleep(0.5)
        for count, frame in enumerate(stalled):
            assert frame.timestamp == pytest.approx(frame.number / 25)
            if frame.number > count:
                break
            assert count < 250
            time.sleep(0.05 if count < 10 else 0)
        assert stalled.statistics.stages[0].drops > 0


def test_a_burst_waits_for_a_reader_that_keeps_up_on_the_whole():
    make_segments(2, 5)
    seen, notices = watch(playlist(2, 0, 3), playlist(2, 0, 4, has_ended=True), pause=0.002)
    assert notices == []
    assert_frames(seen, range(50, 250))


def test_no_frame_comes_twice_after_an_outage():
    make_segments(1, 6)
    outage = [playlist(1, 0, 3), None, None, None, None]
    # Meanwhile the stream has gone on, has ended, or has moved past a segment.
    cases = [
        ([playlist(1, 1, 4), playlist(1, 1, 4, has_ended=True)], range(25, 125)),
        ([playlist(1, 0, 4, has_ended=True)], range(25, 125)),
        ([playlist(1, 5, 5, has_ended=True)], [*range(25, 100), *range(125, 150)]),
    ]
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda case: watch(*outage, *case[0]), cases))
    for (seen, notices), (_, positions) in zip(results, cases, strict=True):
        assert [text.split()[-1] for text in notices] == ["again", "back"]
        assert_frames(seen, positions)


def test_a_missing_segment_of_a_recording_is_damage(ferrule_command):
    # Unlike a transport stream, these segments have no counters that would show the gap.
    make_segments(1, 3, options="-hls_segment_type fmp4")
    Path("part1.m4s").unlink()
    done = ferrule_command.call(f"detect meter.onnx part.m3u8 {METER_FLAGS}", 1)
    assert "part.m3u8 is damaged" in done.stderr
    assert done.stdout.count("\n") == 50


@pytest.mark.parametrize("content", [b"", b"<html><body>Not found</body></html>\n"])
def test_a_segment_without_video_is_damage(content, ferrule_command):
    make_segments(1, 3, options="-hls_segment_type fmp4")
    Path("part1.m4s").write_bytes(content)
    with Broadcast() as server:
        for source in ("part.m3u8", f"{server.origin}/part.m3u8"):
            done = ferrule_command.call(f"detect meter.onnx {source} {METER_FLAGS}", 1)
            assert "is damaged" in done.stderr


def test_an_encoder_that_starts_again_loses_no_frame():
    make_segments(1, 8)
    # The second run has the same times and pixels as the first, and still is no replay.
    again = playlist(1, 0, 3)
    seen, notices = watch(playlist(1, 0, 7), again, again, playlist(1, 0, 3, has_ended=True))
    assert [text.split(maxsplit=1)[1] for text in notices] == ["has started its playlist again"]
    assert len(seen) == 175
    assert_frames(seen[:75], range(125, 200))
    assert_frames(seen[75:] - [75, seen[75, 1], 0], range(100))
    assert seen[75, 1] >= 3 - 1e-6


def test_dates_give_the_pause_of_an_encoder_that_starts_again():
    make_segments(1, 6)
    # This run ends at midnight, and the next starts 0.36 s later.
    before = playlist(1, 3, 5, date="2031-12-31T23:59:57.000Z")
    date = "2032-01-01T01:30:00.360+0130"
    again, ended = (playlist(1, 0, 1, date=date, has_ended=end) for end in (False, True))
    joined = f"{before}#EXT-X-DISCONTINUITY\n{ended[ended.index('#EXT-X-PROGRAM') :]}"
    west = ended.replace(date, "2031-12-31T19:00:00.36-05:00")
    cases = [
        [before, again, again, ended],
        [before, again, west],
        [before, None, None, None, again, ended],
        [before, joined],
    ]
    with ThreadPoolExecutor() as pool:
        for seen, _ in pool.map(lambda case: watch(*case), cases):
            assert_frames(seen[:75], range(75, 150))
            assert_frames(seen[75:] - [75, 3.36, 0], range(50))


def test_a_stale_playlist_is_no_restart():
    make_segments(1, 6)
    seen, notices = watch(playlist(1, 0, 4), playlist(1, 0, 3), playlist(1, 0, 5, has_ended=True))
    assert notices == []
    assert_frames(seen, range(50, 150))

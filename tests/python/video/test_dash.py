"""Live DASH, whose next segment FFmpeg asks for until it is there."""

import re
import time
from pathlib import Path

from hls_server import Broadcast
from media import METER_OPTIONS, fade, save_meter

from ferrule.stream import detect


def test_a_live_stream_is_asked_gently_and_ends_with_its_manifest(ferrule_command):
    save_meter()
    fade("whole.mpd", 100, "-g 25 -sc_threshold 0 -bf 0 -f dash -seg_duration 1")
    whole = Path("whole.mpd").read_text()
    live = re.sub(r'type="static"\s+mediaPresentationDuration="\w+\.\w+"', 'type="dynamic"', whole)
    Path("live.mpd").write_text(live.replace('r="3"', 'r="2"'))
    last = Path("chunk-stream0-00004.m4s").rename("last")
    seen, notices = [], []
    with Broadcast() as server:
        address = f"{server.origin}/live.mpd"
        for frame in detect("meter.onnx", address, on_notice=notices.append, **METER_OPTIONS):
            seen.append(round(frame.timestamp * 25))
            if len(seen) == 70:
                time.sleep(0.5)
                last.rename("chunk-stream0-00004.m4s")
                Path("whole.mpd").replace("live.mpd")
    assert (seen, notices) == (list(range(100)), [])
    assert len(server.requests) < 150

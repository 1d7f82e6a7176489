"""Cameras that come and go, and Ctrl-C."""

import itertools
import json
import os
import signal
import subprocess
import threading
import time
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from media import METER_FLAGS, METER_OPTIONS, count_frames, fade, records, save_meter
from rtsp_server import Camera

from ferrule.stream import detect


@pytest.fixture
def camera(ferrule_command):
    save_meter()
    camera = Camera()
    yield camera
    camera.close()


@pytest.mark.parametrize("outage", ["off", "silent"])
def test_a_stream_is_cut_and_comes_back(outage, camera):
    notices = []

    def on_notice(text):
        notices.append(text)
        camera.state = "on"

    with_password = camera.url.replace("//", "//me:secret@")
    seen = []
    with detect("meter.onnx", with_password, on_notice=on_notice, **METER_OPTIONS) as frames:
        for frame in frames:
            seen.append((frame.number, frame.timestamp))
            assert frame.source == camera.url.removesuffix("/live")
            if len(seen) == 60:
                camera.state = outage
            if len(notices) == 2 and len(seen) > 150:
                break
    assert notices[0].endswith("Trying again")
    assert notices[1] == f"{frame.source} is back"
    assert "secret" not in notices[0]
    assert (np.diff(seen, axis=0) > 0).all()
    assert frames.statistics.failures == []


def test_a_slow_reader_makes_a_camera_drop_frames(camera):
    with detect("meter.onnx", camera.url, batch=1, **METER_OPTIONS) as frames:
        while (drops := frames.statistics.stages[-1].drops) < 50:
            time.sleep(0.05)
        assert next(frames).number >= drops


@pytest.mark.parametrize("name", ["a.ts", "a.h264"])
def test_a_file_at_an_address_is_not_live(name, ferrule_command):
    save_meter()
    fade(name, 40)
    with ThreadingHTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever).start()
        sources = [f"http://127.0.0.1:{server.server_port}/{name}", Path(name).resolve().as_uri()]
        try:
            with detect("meter.onnx", sources, **METER_OPTIONS) as frames:
                numbers = [frame.number for frame in itertools.islice(frames, 100)]
        finally:
            server.shutdown()
    assert sorted(numbers) == sorted([*range(40)] * 2)


def test_a_pipe_is_read_and_can_be_left_while_silent(ferrule_command):
    save_meter()
    video = fade("-f nut -", 40)
    os.mkfifo("pipe")
    with detect("meter.onnx", "pipe", **METER_OPTIONS) as frames:
        Path("pipe").write_bytes(video)
        assert len(list(frames)) == 40
    frames = detect("meter.onnx", "pipe", annotate="out.mp4", **METER_OPTIONS)
    with Path("pipe").open("wb", buffering=0) as pipe, frames:
        pipe.write(video)
        next(frames)
    assert count_frames("out.mp4") > 0
    assert frames.statistics.failures == []


def test_a_lost_camera_is_given_up_while_a_file_goes_on(camera, ferrule_command):
    fade("a.mp4")
    camera.state = "off"
    done = ferrule_command.call(
        f"detect meter.onnx {camera.url} a.mp4 --reconnect 0.5 {METER_FLAGS}", 1
    )
    assert len(records(done.stdout)) == 20
    assert f"error: {camera.url.removesuffix('/live')}: " in done.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_leaves_whole_files(number, camera, cli):
    fade("a.mp4")
    line = f"detect meter.onnx a.mp4 {camera.url} --loop 0 --jsonl out.jsonl --annotate out --json"
    log = Path("out.jsonl")
    with subprocess.Popen(
        [cli, *f"{line} {METER_FLAGS}".split()], stdout=subprocess.PIPE
    ) as process:
        while process.poll() is None and not (log.exists() and "rtsp" in log.read_text()):
            time.sleep(0.05)
        camera.state = "silent"
        process.send_signal(number)
        time.sleep(0.002)  # As `timeout` does.
        process.send_signal(number)
        figures = json.loads(process.communicate(timeout=60)[0])
    assert process.returncode == -number
    videos = list(Path("out").iterdir())
    assert len(videos) == 2
    assert sum(map(count_frames, videos)) == len(records(log.read_text())) == figures["frames"]

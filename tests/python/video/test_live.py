"""Cameras that come and go, and Ctrl-C."""

import json
import signal
import subprocess
import time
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
            assert frame.source == camera.url.replace("//", "//me@")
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
        while (drops := frames.statistics.stages[0].drops) < 10:
            time.sleep(0.05)
        numbers = [next(frames).number for _ in range(60)]
    assert numbers[-1] + 1 - len(numbers) >= drops


def test_a_lost_camera_is_given_up_while_a_file_goes_on(camera, ferrule_command):
    fade("a.mp4")
    camera.state = "off"
    done = ferrule_command.call(
        f"detect meter.onnx {camera.url} a.mp4 --reconnect 0.5 {METER_FLAGS}", 1
    )
    assert len(records(done.stdout)) == 20
    assert f"error: {camera.url}" in done.stderr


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
        figures = json.loads(process.communicate(timeout=60)[0])
    assert process.returncode == 0
    videos = list(Path("out").iterdir())
    assert len(videos) == 2
    assert sum(map(count_frames, videos)) == len(records(log.read_text())) == figures["frames"]

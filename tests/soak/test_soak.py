"""Eight sources for ten minutes: files, pictures, and cameras that are cut off now and then."""

import json
import re
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
from locations import BUILD, SHARED
from rtsp_server import Camera

MINUTES = 10


def megabytes_and_files(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    files = len(list(Path(f"/proc/{process.pid}/fd").iterdir()))
    return int(re.search(r"VmRSS:\s*(\d+)", status)[1]) / 1024, files


def test_memory_stays_flat(tmp_path):
    cameras = [Camera(), Camera()]
    sources = [*[SHARED / "media/highway.mp4"] * 5, SHARED / "media", *(c.url for c in cameras)]
    options = ["--preset", "yolox", "--loop", "0", "--json", "--jsonl", tmp_path / "out.jsonl"]
    command = [
        BUILD / "bin/ferrule",
        "detect",
        SHARED / "models/yolox_nano.onnx",
        *sources,
        *options,
    ]
    samples = []
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        for step in range(MINUTES * 12):
            time.sleep(5)
            cameras[0].state = "off" if step % 6 == 3 else "on"
            samples.append(megabytes_and_files(process))
        process.send_signal(signal.SIGINT)
        figures = json.loads(process.communicate(timeout=60)[0])
    by_minute = np.reshape(samples, (MINUTES, -1, 2)).max(axis=1)
    print("megabytes by minute:", by_minute[:, 0].round(1), "frames:", figures["frames"])
    assert process.returncode == -signal.SIGINT
    assert [stage["frames"] > 100 for stage in figures["stages"]] == [True] * (8 + 4)
    assert by_minute[-1, 0] < by_minute[1, 0] * 1.05
    assert by_minute[-1, 1] <= by_minute[1, 1] + 1

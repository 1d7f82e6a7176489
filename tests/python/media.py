"""Videos and detectors that the tests make."""

import json
import os
import shutil
import subprocess

import numpy as np
import onnx
import pytest
from support import parse

# One box whose score is the picture's brightness, so that each record shows what was read.
METER = """g (float[{batch}, 3, 32, 32] x) => (y) <float[6] box = {{8, 8, 24, 24, 0, 0}},
    float[6] place = {{0, 0, 0, 0, 1, 0}}, int64[3] shape = {{{first}, 1, 1}}> {{
  mean = ReduceMean <axes = [1, 2, 3]> (x)
  level = Reshape(mean, shape)
  score = Mul(level, place)
  y = Add(score, box)
}}"""
METER_OPTIONS = {"decoder": "boxes", "score": 0}
METER_FLAGS = "--decoder boxes --score 0"


def save_meter(path="meter.onnx", batch="N", first=-1):
    onnx.save(parse(METER.format(batch=batch, first=first), opset=13), path)
    return path


def ffmpeg(line, stdin=None):
    if not shutil.which("ffmpeg"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no ffmpeg command")
    command = ["ffmpeg", "-v", "error", "-y", *line.split()]
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, check=True).stdout


def encode(frames, options):
    """Encodes RGB frames at 25 a second. `options` ends with the output file."""
    height, width, _ = frames[0].shape
    source = f"-f rawvideo -pix_fmt rgb24 -s {width}x{height} -r 25 -i -"
    return ffmpeg(f"{source} {options}", np.ascontiguousarray(frames, np.uint8).tobytes())


def fade(path, count=20, options=""):
    """Writes a video whose frame i has the grey level 40 + 4 i, starting again after 50 frames."""
    frames = [np.full((48, 64, 3), 40 + 4 * (i % 50)) for i in range(count)]
    return encode(frames, f"-pix_fmt yuv420p {options} {path}")


def count_frames(path):
    return ffmpeg(f"-xerror -i file:{path} -fps_mode passthrough -f framecrc -").count(b"\n0,")


def records(text):
    assert text.endswith("\n")
    return [json.loads(line) for line in text.splitlines()]

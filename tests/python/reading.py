"""Reads a source to its end, for its pixels and its failures."""

import os
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
from media import METER_OPTIONS

import ferrule
from ferrule.stream import detect

TEXTURE = np.random.default_rng(0).integers(0, 256, (16, 24, 3)).repeat(4, 0).repeat(4, 1)
GRAIN = np.random.default_rng(1).integers(0, 24, (14, 64, 96, 3))
FRAMES = [np.roll(TEXTURE, 3 * i, 1) * 0.9 + grain for i, grain in enumerate(GRAIN)]


def read(meter, source):
    """The pixels of each frame, and the failures."""
    pixels = []
    frames = detect(meter, source, on_notice=lambda _: None, reconnect=0, **METER_OPTIONS)
    try:
        pixels.extend(frame.picture().tobytes() for frame in frames)
    except ferrule.Error:
        assert frames.statistics.failures
    return pixels, frames.statistics.failures


def read_bytes(meter, name, content):
    Path(name).write_bytes(content)
    return read(meter, name)


def read_from_pipe(meter, content):
    os.mkfifo("pipe")

    def write():
        with suppress(BrokenPipeError):
            Path("pipe").write_bytes(content)

    writer = threading.Thread(target=write)
    writer.start()
    result = read(meter, "pipe")
    writer.join()
    Path("pipe").unlink()
    return result

"""The wheel that scripts/build-wheel has written, a build from source, and a video for both."""

import shutil
import struct
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
from environments import ROOT

# One box whose score is the picture's brightness, so that each record shows what was read.
METER = """<ir_version: 8, opset_import: ["" : 13]>
g (float[1, 3, 32, 32] x) => (float[1, 1, 6] y)
    <float[1, 1, 6] box = {8, 8, 24, 24, 0, 0}, float[6] place = {0, 0, 0, 0, 1, 0}> {
  mean = ReduceMean <keepdims = 0> (x)
  score = Mul(mean, place)
  y = Add(score, box)
}"""


@pytest.fixture(scope="session")
def wheel() -> Path:
    (path,) = ROOT.glob("build/dist/*.whl")
    return path


@pytest.fixture(scope="session")
def source_build(tmp_path_factory) -> Path:
    """What `pip install git+URL` would install with this Python."""
    folder = tmp_path_factory.mktemp("source")
    pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", folder]
    subprocess.run([*pip, f"git+file://{ROOT}"], check=True)
    (path,) = folder.iterdir()
    return path


@pytest.fixture(scope="session")
def video(tmp_path_factory) -> Path:
    """Thirty frames of H.264 that are shown on their side, with meter.onnx beside them."""
    path = tmp_path_factory.mktemp("video") / "video.mp4"
    onnx.save(onnx.parser.parse_model(METER), path.with_name("meter.onnx"))
    line = "ffmpeg -v error -f lavfi -i testsrc2=s=320x240:r=25 -frames:v 30 -pix_fmt yuv420p"
    subprocess.run([*line.split(), path], check=True)
    content = bytearray(path.read_bytes())
    struct.pack_into(">5i", content, content.index(b"tkhd") + 44, 0, 1 << 16, 0, -1 << 16, 0)
    path.write_bytes(content)
    return path


@pytest.fixture
def prefix(tmp_path):
    """A folder for an environment, which may take a gigabyte."""
    yield tmp_path / "environment"
    shutil.rmtree(tmp_path)

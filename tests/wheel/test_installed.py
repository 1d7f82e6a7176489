"""The wheel and a build from source, with each Python, FFmpeg and C++ runtime that they serve."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from environments import HERE, Environment, make_conda

THIS_PYTHON = "python={}.{}".format(*sys.version_info)
LOAD_C_LIBRARY = """import ctypes, importlib.util, pathlib
package = pathlib.Path(importlib.util.find_spec("ferrule").origin).parent
for library in sorted(package.rglob("libonnxruntime.so"), reverse=True):
    ctypes.CDLL(str(library)).OrtGetApiBase
"""
# These need the newest symbols of the environment's libstdc++ and libcrypto.
USE_ENVIRONMENT = "import scipy.optimize, scipy.signal, sqlite3, ssl\n"


def release_of(reading) -> int:
    return int(Path(reading["avformat"]).suffix[1:]) - 54


def count_frames(path) -> int:
    line = f"ffmpeg -v error -xerror -i {path} -fps_mode passthrough -f framecrc -"
    return subprocess.check_output(line.split()).count(b"\n0,")


def detect_command(video) -> list:
    return ["ferrule", "detect", video.with_name("meter.onnx"), video, "--decoder", "boxes"]


def detect_by_command(environment, video) -> list:
    return [json.loads(line) for line in environment.run(*detect_command(video)).splitlines()]


@pytest.fixture(scope="module")
def plain(wheel, tmp_path_factory):
    """The wheel on the oldest Python that it serves, with the system's FFmpeg."""
    environment = make_conda(tmp_path_factory.mktemp("plain") / "environment", "python=3.12")
    environment.install(wheel, "huggingface_hub", "tokenizers")
    yield environment
    shutil.rmtree(environment.prefix)


@pytest.fixture(scope="module")
def check_video(plain, video):
    """Compares with the wheel on the system's FFmpeg, in Python and with the command."""
    frames, records = plain.read_video(video)["frames"], detect_by_command(plain, video)
    assert len({checksum for _, _, checksum in frames}) == len(records) == 30
    assert all(record["detections"] for record in records)
    assert {tuple(shape) for _, shape, _ in frames} == {(320, 240, 3)}

    def check(environment):
        reading = environment.read_video(video)
        assert reading["frames"] == frames
        assert count_frames(environment.prefix / "drawn.mp4") == 30
        assert detect_by_command(environment, video) == records
        return reading

    return check


def check_own_ffmpeg(environment, release, check_video, video):
    reading = check_video(environment)
    assert release_of(reading) == release
    assert Path(reading["avformat"]).parent == environment.prefix / "lib"
    log = environment.call("env", "LD_DEBUG=libs", *detect_command(video)).stderr
    assert f"calling init: {reading['avformat']}" in log


def check_every_import_order(environment):
    for load in ("import ferrule\n", "import ferrule.ort\n", LOAD_C_LIBRARY):
        environment.run("python", "-c", load + USE_ENVIRONMENT)
        environment.run("python", "-c", USE_ENVIRONMENT + load)
    environment.run("python", "-m", "ferrule.ort", "-c", "import onnxruntime\n" + USE_ENVIRONMENT)


def test_the_wheel_keeps_to_the_stable_abi(wheel):
    assert "-cp312-abi3-manylinux" in wheel.name
    subprocess.run([sys.executable, "-m", "abi3audit", "--strict", wheel], check=True)


def test_the_wheel_is_self_contained_and_runs_the_readmes_model(plain):
    plain.run("python", HERE / "installed.py", "--self-contained")


def test_the_wheel_uses_the_systems_ffmpeg(plain, check_video):
    assert plain.prefix not in Path(check_video(plain)["avformat"]).parents


@pytest.mark.parametrize(("python", "release"), [("3.12", 6), ("3.13", 7), ("3.14", 8)])
def test_the_wheel_beside_condas_scipy_and_ffmpeg(
    python, release, wheel, prefix, check_video, video
):
    environment = make_conda(prefix, f"python={python}", "scipy", f"ffmpeg={release}")
    environment.install(wheel)
    check_every_import_order(environment)
    check_own_ffmpeg(environment, release, check_video, video)


def test_the_wheel_on_the_newest_python_and_ffmpeg(wheel, prefix, check_video, video):
    environment = make_conda(prefix, "python>=3.15", "ffmpeg=9")
    environment.install(wheel)
    check_own_ffmpeg(environment, 9, check_video, video)


def test_the_runtime_of_gcc_11_is_enough(wheel, prefix, video):
    """NumPy loads the environment's before Ferrule has a say."""
    environment = make_conda(prefix, "python=3.12", "libstdcxx-ng=11.2")
    environment.install(wheel)
    run = f"ferrule.build('{video.with_name('meter.onnx')}', threads=2)"
    environment.run("python", "-c", f"import numpy, ferrule; {run}")
    environment.run("python", "-c", LOAD_C_LIBRARY)


def test_an_older_runtime_gives_way_to_the_systems(wheel, prefix, check_video):
    environment = make_conda(prefix, "python=3.12", "libstdcxx-ng=10")
    environment.install(wheel)
    check_video(environment)
    late = environment.call("python", "-c", "import numpy, ferrule")
    assert "ImportError: the C++ runtime is older" in late.stderr
    assert "conda update libstdcxx-ng" in late.stderr


def test_a_build_from_source(source_build, prefix, check_video):
    subprocess.run([sys.executable, "-m", "venv", prefix], check=True)
    environment = Environment(prefix)
    environment.install(source_build, "huggingface_hub", "tokenizers")
    environment.run("python", HERE / "installed.py")
    check_video(environment)


def test_a_build_from_source_in_conda(source_build, prefix, plain, check_video, video):
    release = release_of(plain.read_video(video))
    environment = make_conda(prefix, THIS_PYTHON, "scipy", f"ffmpeg={release}")
    environment.install(source_build)
    check_every_import_order(environment)
    check_own_ffmpeg(environment, release, check_video, video)

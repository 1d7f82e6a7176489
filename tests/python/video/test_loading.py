"""Which FFmpeg is loaded, and the error when none can be. tests/wheel tries several versions."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from media import METER_FLAGS, METER_OPTIONS, fade, records, save_meter

from ferrule.stream import detect


@pytest.fixture
def avformat(ferrule_command):
    """The path of the library that this process uses, by the name that loads it."""
    save_meter()
    fade("a.mp4", 3)
    list(detect("meter.onnx", "a.mp4", **METER_OPTIONS))
    (path,) = set(re.findall(r"/\S*/libavformat\.so\.\d+", Path("/proc/self/maps").read_text()))
    return Path(path)


def run_with(library_path, cli, **variables):
    return subprocess.run(
        [cli, *f"detect meter.onnx a.mp4 {METER_FLAGS}".split()],
        env=os.environ | variables | {"LD_LIBRARY_PATH": library_path},
        capture_output=True,
        text=True,
        check=False,
    )


def test_the_first_folder_on_the_library_path_is_used(avformat, cli):
    folders = [folder for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":") if folder]
    for folder in folders:
        if any(Path(folder).glob("libavformat.so.*")):
            assert avformat.parent == Path(folder).resolve()
            break
    own = Path("own")
    own.mkdir()
    shutil.copy(avformat, own)
    done = run_with(":".join([str(own.absolute()), *folders]), cli, LD_DEBUG="libs")
    assert len(records(done.stdout)) == 3
    assert re.findall(r"calling init: (\S*libavformat\S*)", done.stderr) == [
        str(own.absolute() / avformat.name)
    ]


def test_the_error_names_the_versions_and_why_one_was_not_loaded(avformat, cli):
    broken = Path("broken")
    broken.mkdir()
    for version in range(58, 70):
        for name in (f"libavformat.so.{version}", f"libavutil.so.{version - 2}"):
            (broken / name).touch()
    done = run_with(str(broken.absolute()), cli)
    release = int(avformat.suffix[1:]) - 54
    assert (done.returncode, done.stdout) == (1, "")
    assert str(release) in re.search(r"the shared libraries of FFmpeg (.*?), but", done.stderr)[1]
    assert f"FFmpeg {release} cannot be loaded ({broken.absolute()}/lib" in done.stderr

"""`python -m ferrule.ort`, which runs an unchanged program on Ferrule."""

import os
import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import onnx
import pytest
from locations import BUILD
from ort_support import SUM

import ferrule.ort

PROGRAM = """
import importlib.metadata, importlib.util, multiprocessing, subprocess, sys

assert importlib.util.find_spec("onnxruntime") is not None

import numpy as np
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument


def score(row):
    session = onnxruntime.InferenceSession("model.onnx")
    return type(session).__module__.split(".")[0], session.run(["y"], {"x": [row]})[0].tolist()


if __name__ == "__main__":
    assert importlib.util.find_spec("onnxruntime.capi._pybind_state") is not None
    assert importlib.metadata.version("onnxruntime") == onnxruntime.__version__
    print(sys.argv[1:], score([1, 2]))
    for method in ("fork", "spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(pool.apply(score, ([3, 4],)))
            try:
                pool.apply(score, ([3],))
            except InvalidArgument as error:
                print(str(error).count("INVALID_ARGUMENT"))
    code = "import program; print(program.score([5, 6]))"
    print(subprocess.check_output([sys.executable, "-c", code], text=True), end="")
    sys.exit(7)
"""
EXPECTED = [
    "['--help', 'a b'] ('ferrule', [[2.0, 3.0]])",
    *["('ferrule', [[4.0, 5.0]])", "1"] * 3,
    "('ferrule', [[6.0, 7.0]])",
]


def python(*arguments, executable=sys.executable, **options):
    return subprocess.run(
        [executable, *arguments], capture_output=True, text=True, timeout=300, **options
    )


@pytest.fixture
def folder(tmp_path):
    onnx.save(SUM, tmp_path / "model.onnx")
    (tmp_path / "program.py").write_text(PROGRAM)
    return tmp_path


@pytest.mark.parametrize("program", [["program.py"], ["-m", "program"]])
def test_a_program_and_its_workers_run_on_ferrule(folder, program):
    done = python("-m", "ferrule.ort", *program, "--help", "a b", cwd=folder)
    assert (done.returncode, done.stdout.splitlines(), done.stderr) == (7, EXPECTED, "")


def test_onnxruntime_need_not_be_installed(folder):
    venv.create(folder / "bare", symlinks=True)
    (folder / "only_numpy").mkdir()
    for path in Path(np.__file__).parents[1].glob("numpy*"):
        (folder / "only_numpy" / path.name).symlink_to(path)
    options = {
        "executable": folder / "bare/bin/python",
        "cwd": folder,
        "env": os.environ | {"PYTHONPATH": f"{BUILD / 'python'}:{folder / 'only_numpy'}"},
    }
    assert "No module named" in python("-c", "import onnxruntime", **options).stderr
    done = python("-m", "ferrule.ort", "program.py", "--help", "a b", **options)
    assert (done.returncode, done.stdout.splitlines(), done.stderr) == (7, EXPECTED, "")


@pytest.mark.parametrize(
    "options", [["-O", "-m", "ferrule.ort"], ["-Om", "ferrule.ort"], ["-Omferrule.ort"]]
)
def test_pythons_own_options_reach_the_program(options):
    done = python(*options, "-c", "import onnxruntime; print(__debug__, onnxruntime.__name__)")
    assert done.stdout == "False ferrule.ort\n"


def test_parts_of_onnxruntime_that_ferrule_lacks_do_not_come_from_the_real_one():
    done = python("-m", "ferrule.ort", "-c", "import onnxruntime.quantization")
    assert "No module named 'onnxruntime.quantization'" in done.stderr


def test_wrong_usage():
    for arguments in ([], ["-I", "program.py"]):
        done = python("-m", "ferrule.ort", *arguments)
        assert (done.returncode, "usage:" in done.stderr) == (2, True)
    assert "usage:" in python("-m", "ferrule.ort", "--help").stdout
    done = python("-E", "-m", "ferrule.ort", "-c", "pass", cwd=BUILD / "python")
    assert (done.returncode, "PYTHONPATH" in done.stderr) == (2, True)


def test_the_library_is_looked_for_in_the_package(tmp_path, monkeypatch):
    monkeypatch.setattr(ferrule, "__file__", str(tmp_path / "__init__.py"))
    with pytest.raises(FileNotFoundError, match="install"):
        ferrule.ort.library_path()
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libonnxruntime.so.1").touch()
    assert ferrule.ort.library_path() == str(tmp_path / "lib/libonnxruntime.so.1")

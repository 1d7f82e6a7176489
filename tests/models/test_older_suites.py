"""ONNX's suites of models from early PyTorch, which only older onnx packages hold."""

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest
from comparison import CACHE
from onnx.backend.test.loader import load_model_tests
from onnx_cases import run_case

RELEASE = "1.17.0"
DATA = "onnx/backend/test/data"


def older_cases():
    folder = CACHE / f"onnx-{RELEASE}"
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            # Only its data is used, so any platform's wheel will do.
            wheel = ["--python-version=3.11", "--platform=manylinux2014_x86_64", f"onnx=={RELEASE}"]
            pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
            subprocess.run([*pip, "--dest", scratch, *wheel], check=True)
            with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as archive:
                wanted = [name for name in archive.namelist() if f"{DATA}/pytorch-" in name]
                archive.extractall(scratch, wanted)
            (Path(scratch) / DATA).rename(folder)
    kinds = ("pytorch-converted", "pytorch-operator")
    return [case for kind in kinds for case in load_model_tests(str(folder), kind)]


@pytest.mark.parametrize("case", older_cases(), ids=lambda case: case.name)
def test_passes(case):
    run_case(case)

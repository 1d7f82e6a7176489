"""Ferrule's C library, and the releases of ONNX Runtime that scripts/setup fetches."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from locations import BUILD

LIBRARY = BUILD / "python/ferrule/lib/libonnxruntime.so.1"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ferrule/onnxruntime"
OLD, NEW = "1.15.1", "1.24.2"
COMPILER = os.environ.get("CXX", "c++")
# The stand-in for a GPU switches call stacks, which always makes AddressSanitizer print a warning.
STACK_SWITCH_NOTICE = re.compile(r"==\d+==WARNING: ASan doesn't fully support makecontext.*\n")


def present(path, remedy):
    if not path.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"there is no {path}: {remedy}")
    return path


def headers(release):
    return present(CACHE / release, "run scripts/setup test") / "include/onnxruntime/core/session"


def libraries(release):
    return present(CACHE / release, "run scripts/setup test") / "lib"


def run(command, folder=None, **variables):
    """The standard output of a command that must succeed, and say nothing on standard error."""
    result = subprocess.run(
        command,
        cwd=folder,
        env=os.environ | {name: str(value) for name, value in variables.items()},
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    complaints = STACK_SWITCH_NOTICE.sub("", result.stderr)
    assert (result.returncode, complaints) == (0, ""), result.stdout + result.stderr
    return result.stdout


def compile_program(source, program, *options):
    path = program.with_suffix(".cpp")
    path.write_text(source)
    run([COMPILER, "-std=c++20", "-w", path, "-o", program, *options])
    return program

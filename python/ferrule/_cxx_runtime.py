"""Loads the extension module with a C++ runtime that suits the rest of the process.

A process has one libstdc++: the first that is loaded. The module takes the one that Python's other
modules would, which in a conda environment is the environment's own (see python/CMakeLists.txt).
That is usually newer than the system's. Where it is too old for Ferrule, the system's serves both.
"""

import importlib
import re

_TOO_OLD = re.compile(r".+: version `(?:GLIBCXX|CXXABI)_[\d.]+' not found")


def _load_core() -> str | None:
    if _try_core() is None:
        return None
    # A failed import has unloaded the old library again, unless another module holds it.
    runtime = _load_systems_runtime()
    error = _try_core()
    if error is not None:
        raise ImportError(
            f"the C++ runtime is older than the one that Ferrule was built with ({error}). "
            "In a conda environment, update it with `conda update libstdcxx-ng`, or import ferrule "
            "first. Elsewhere, build Ferrule from source on this system"
        ) from None
    return runtime


def _try_core() -> ImportError | None:
    """Returns the error that an old runtime causes, and raises any other."""
    try:
        importlib.import_module("ferrule._core")
    except ImportError as error:
        if not _TOO_OLD.match(str(error)):
            raise
        return error
    return None


def _load_systems_runtime() -> str | None:
    # These are slow to import, and seldom needed.
    import ctypes
    import subprocess

    try:
        cache = subprocess.run(["/sbin/ldconfig", "-p"], capture_output=True, text=True).stdout
    except OSError:
        return None
    for path in re.findall(r"libstdc\+\+\.so\.6 \(.*\) => (.+)", cache):
        try:
            ctypes.CDLL(path)
        except OSError:
            continue  # It is for another architecture.
        return str(path)
    return None


SYSTEMS_RUNTIME = _load_core()
"""The path of the system's libstdc++, if it was loaded in place of the environment's."""

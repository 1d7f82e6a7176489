"""NVIDIA's libraries, where pip puts them.

The CUDA plug-in names its libraries without a folder, so it takes those that the process has
loaded. By itself it finds only the wheels that are installed beside Ferrule, and the system's.
"""

import ctypes
import importlib.util
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from ferrule._errors import Error

CUBLAS = "libcublasLt.so.13"
# It finds its sub-libraries beside itself, and the plug-in's loader takes NVRTC from beside cuBLAS.
CUDNN = "libcudnn.so.9"

_T = TypeVar("_T")
_loaded_from: list[Path] = []


def wheel_folders() -> list[Path]:
    """The wheels for CUDA 13 share one folder, but for cuDNN's."""
    spec = importlib.util.find_spec("nvidia")
    roots = (spec and spec.submodule_search_locations) or ()
    return [Path(root, name, "lib") for root in roots for name in ("cu13", "cudnn")]


def is_loaded(name: str) -> bool:
    try:
        ctypes.CDLL(name, os.RTLD_NOLOAD)
    except OSError:
        return False
    return True


def load_library(name: str, folders: Iterable[Path]) -> bool:
    """Loads a library from the first folder that has it, unless it is loaded, as by PyTorch."""
    path = next((folder / name for folder in folders if (folder / name).is_file()), None)
    if path is None or is_loaded(name):
        return False
    ctypes.CDLL(str(path))
    _loaded_from.append(path.parent)
    return True


def opening_with_wheels(open_engine: Callable[[], _T]) -> _T:
    """Loads nothing beforehand: that is slow, and an engine file may not need a GPU at all."""
    try:
        return open_engine()
    except Error as error:
        if error.kind != "device":
            raise
        try:
            loaded = [load_library(name, wheel_folders()) for name in (CUBLAS, CUDNN)]
        except OSError as cause:
            raise Error(f"{cause}. Install NVIDIA's wheels again", "device") from None
        if not any(loaded):
            raise
    return open_engine()


def environment_for_command() -> dict[str, str]:
    """Lets the `ferrule` program find the libraries that this process would."""
    given = os.environ.get("LD_LIBRARY_PATH")
    folders = [*_loaded_from, *([given] if given else []), *filter(Path.is_dir, wheel_folders())]
    if not folders:
        return dict(os.environ)
    return {**os.environ, "LD_LIBRARY_PATH": os.pathsep.join(map(str, folders))}

"""What holds for the whole process: the version, logging, and the C library's place."""

import ctypes
import os
import sys
from pathlib import Path

import ferrule
from ferrule import _nvidia
from ferrule.ort import _errors, _gpu

VERSION = "1.32.0"
"""The release of ONNX Runtime whose interface this follows. `_alias` has it too."""

_VERBOSE, _INFO, _WARNING, _FATAL = 0, 1, 2, 4
_default_severity = _WARNING


def get_version_string() -> str:
    return VERSION


def get_build_info() -> str:
    return f"Ferrule {ferrule.__version__}, standing in for ONNX Runtime {VERSION}"


def library_path() -> str:
    """The path of the library that stands in for ONNX Runtime's C library."""
    path = Path(ferrule.__file__).absolute().parent / "lib/libonnxruntime.so.1"
    if not path.exists():
        raise FileNotFoundError(f"{path} is missing. Build or install Ferrule's package again.")
    return str(path)


def set_default_logger_severity(severity: int, /) -> None:
    """From 0 to 4. Above 2, sessions without a level of their own print no notices."""
    global _default_severity
    if severity not in range(_VERBOSE, _FATAL + 1):
        raise RuntimeError(f"the severity is {severity!r}, but must be from 0 (verbose) to 4")
    _default_severity = severity


def shows_notices(severity: int) -> bool:
    """A negative severity stands for the default one."""
    return (_default_severity if severity < 0 else severity) <= _WARNING


def announce_session(model: str | bytes, severity: int) -> None:
    """Says that Ferrule runs the model, at the level of information or where the user asks."""
    level = _default_severity if severity < 0 else severity
    if level <= _INFO or os.environ.get("FERRULE_LOG_SESSIONS") == "1":
        name = model if isinstance(model, str) else "a model in memory"
        line = f"Ferrule {ferrule.__version__} runs {name} in place of the onnxruntime package."
        print(f"ferrule: {line}", file=sys.stderr)


def set_default_logger_verbosity(level: int, /) -> None:
    """Has no effect: there is no verbose log."""


def enable_telemetry_events() -> None:
    """Has no effect: Ferrule has no telemetry."""


def disable_telemetry_events() -> None:
    """Has no effect: Ferrule has no telemetry."""


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    """Loads CUDA's and cuDNN's libraries now, so that later sessions use those.

    They are looked for in `directory`, or with none or "" in NVIDIA's wheels, and then where the
    system looks. A relative one starts at this package's folder. `msvc` is for Windows.
    """
    folders = [Path(__file__).parent / directory] if directory else _nvidia.wheel_folders()
    if directory and not folders[0].is_dir():
        raise RuntimeError(f"directory is {directory!r}, but there is no folder {folders[0]}")
    for name, is_wanted in ((_nvidia.CUBLAS, cuda), (_nvidia.CUDNN, cudnn)):
        try:
            if is_wanted and not _nvidia.load_library(name, folders):
                ctypes.CDLL(name)
        except OSError as error:
            # As in ONNX Runtime it is no error, since programs call this on any machine.
            print(f"ferrule: {name} cannot be loaded: {error}", file=sys.stderr)
    _gpu.is_usable.cache_clear()


def set_seed(seed: int, /) -> None:
    """Always fails, since ignoring it would lose the repeatable results that it asks for."""
    raise _errors.NotImplemented(
        "Ferrule has no seed for the whole process. Remove the call, and give the model's random "
        'nodes, if it has any, a "seed" attribute.'
    )

"""A stand-in for onnxruntime.

Write `import ferrule.ort as onnxruntime`, or leave a program as it is and start it with
`python -m ferrule.ort program.py`.
"""

from ferrule.ort import capi
from ferrule.ort._binding import IOBinding
from ferrule.ort._descriptions import ModelMetadata, NodeArg
from ferrule.ort._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from ferrule.ort._process import (
    VERSION,
    disable_telemetry_events,
    enable_telemetry_events,
    get_build_info,
    get_version_string,
    library_path,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_seed,
)
from ferrule.ort._providers import get_all_providers, get_available_providers, get_device
from ferrule.ort._session import InferenceSession
from ferrule.ort._value import OrtValue

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "capi",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "library_path",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]
__version__: str = VERSION

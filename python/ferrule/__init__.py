"""Ferrule: an inference engine for ONNX models.

engine = ferrule.build("model.onnx")
outputs = engine.run({"x": x})
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

# This comes first, because it decides how _core is loaded.
from ferrule import _cxx_runtime  # noqa: F401

# isort: split
from ferrule import _core
from ferrule._context import Context
from ferrule._engine import Engine, ThreadPool, build, load, set_memory_limit
from ferrule._errors import Error, Notice
from ferrule._info import Measurement, Metadata, Report, ValueInfo
from ferrule._operators import TensorType, register_operator
from ferrule._table import score_table

__all__ = [
    "Context",
    "Engine",
    "Error",
    "Measurement",
    "Metadata",
    "Notice",
    "Report",
    "TensorType",
    "ThreadPool",
    "ValueInfo",
    "build",
    "load",
    "register_operator",
    "score_table",
    "set_memory_limit",
]
__version__: str = _core.version()

if TYPE_CHECKING:
    from ferrule import backend as backend
    from ferrule import graph as graph
    from ferrule import ort as ort
    from ferrule import ray as ray
    from ferrule import stream as stream
    from ferrule import text as text
    from ferrule import tools as tools
else:

    def __getattr__(name: str) -> ModuleType:
        # These load on first use, so that `import ferrule` stays cheap and needs no extra.
        if name in ("backend", "graph", "ort", "ray", "stream", "text", "tools"):
            return importlib.import_module(f"ferrule.{name}")
        raise AttributeError(f"module 'ferrule' has no attribute {name!r}")

"""The tools of an installed ONNX Runtime, which edit models and run them through the alias."""

import sys
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

_TOOLS = ("backend", "datasets", "quantization", "tools", "transformers")


def _installed_folder() -> Path | None:
    for entry in sys.path:
        folder = Path(entry, "onnxruntime")
        if (folder / "capi/onnxruntime_inference_collection.py").exists():
            return folder
    return None


class ToolFinder:
    """Finds `onnxruntime.quantization` and the like, without importing the real `onnxruntime`."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        parent, _, child = name.rpartition(".")
        if parent != "onnxruntime" or child not in _TOOLS:
            return None
        folder = _installed_folder()
        return PathFinder.find_spec(name, [str(folder)]) if folder else None


def import_tool(name: str) -> ModuleType:
    """The alias's `__getattr__`, or `from onnxruntime import tools` would look in ferrule.ort."""
    if name not in _TOOLS or find_spec(f"onnxruntime.{name}") is None:
        raise AttributeError(f"Ferrule's stand-in for onnxruntime has no {name!r}")
    return import_module(f"onnxruntime.{name}")


def native_tool(name: str) -> Callable[..., Any]:
    """A function of the real extension module, which is loaded only if the function is called."""

    def call(*arguments: Any, **keywords: Any) -> Any:
        module = _native_module()
        if module is None:
            raise ModuleNotFoundError(
                f"{name} is one of ONNX Runtime's own tools. Install onnxruntime to use it."
            )
        return getattr(module, name)(*arguments, **keywords)

    return call


@cache
def _native_module() -> ModuleType | None:
    folder = _installed_folder()
    spec = folder and PathFinder.find_spec("onnxruntime_pybind11_state", [str(folder / "capi")])
    if not spec or not spec.loader:
        return None
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module

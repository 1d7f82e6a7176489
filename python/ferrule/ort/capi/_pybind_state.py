"""Another name for onnxruntime_pybind11_state."""

from ferrule.ort.capi.onnxruntime_pybind11_state import *  # noqa: F403

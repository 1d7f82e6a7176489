"""Another name for onnxruntime_pybind11_state."""

from ferrule.ort import _installed
from ferrule.ort.capi.onnxruntime_pybind11_state import *  # noqa: F403

# ONNX Runtime's quantizers import these from here, and round weights with them.
quantize_matmul_2bits = _installed.native_tool("quantize_matmul_2bits")
quantize_matmul_4bits = _installed.native_tool("quantize_matmul_4bits")
quantize_matmul_8bits = _installed.native_tool("quantize_matmul_8bits")
quantize_matmul_bnb4 = _installed.native_tool("quantize_matmul_bnb4")
quantize_qdq_matmul_4bits = _installed.native_tool("quantize_qdq_matmul_4bits")

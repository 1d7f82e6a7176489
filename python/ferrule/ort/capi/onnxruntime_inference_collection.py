"""Where onnxruntime defines these classes."""

from ferrule.ort._binding import IOBinding
from ferrule.ort._session import InferenceSession
from ferrule.ort._value import OrtValue

__all__ = ["IOBinding", "InferenceSession", "OrtValue"]

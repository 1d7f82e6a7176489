"""Conversions between the element types of ONNX Runtime, NumPy and PyTorch."""

import importlib
from typing import Any

import numpy as np

from ferrule import _core
from ferrule.ort._descriptions import element_name
from ferrule.ort._session import InferenceSession

__all__ = ["TypeHelper"]

# ONNX's numbers for the types from float to bfloat16, without that of strings.
_NUMBERS = [number for number in range(1, 17) if number != 8]


def _dtype_named(ort_type: str) -> np.dtype[Any]:
    for dtype in map(_core.dtype_of_onnx_type, _NUMBERS):
        if ort_type == f"tensor({element_name(dtype)})":
            return dtype
    raise ValueError(f"{ort_type} is not a tensor of a type that both NumPy and PyTorch have")


def _types_of(session: InferenceSession) -> dict[str, str]:
    return {each.name: each.type for each in [*session.get_inputs(), *session.get_outputs()]}


class TypeHelper:
    """A type of ONNX Runtime's is a text such as "tensor(float)"."""

    @staticmethod
    def get_input_type(ort_session: InferenceSession, name: str) -> str:
        for each in ort_session.get_inputs():
            if each.name == name:
                return each.type
        raise ValueError(f'the model has no input named "{name}"')

    @staticmethod
    def get_output_type(ort_session: InferenceSession, name: str) -> str:
        for each in ort_session.get_outputs():
            if each.name == name:
                return each.type
        raise ValueError(f'the model has no output named "{name}"')

    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> type:
        return bool if ort_type == "tensor(bool)" else _dtype_named(ort_type).type

    @staticmethod
    def ort_type_to_onnx_type(ort_type: str) -> int:
        return _core.onnx_type_of_dtype(_dtype_named(ort_type))

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        return TypeHelper.numpy_type_to_torch_type(_dtype_named(ort_type))

    @staticmethod
    def numpy_type_to_torch_type(numpy_type: Any) -> Any:
        # The two libraries give their types the same names.
        return getattr(importlib.import_module("torch"), np.dtype(numpy_type).name)

    @staticmethod
    def torch_type_to_numpy_type(torch_type: Any) -> type:
        dtype = np.dtype(str(torch_type).removeprefix("torch."))
        return TypeHelper.ort_type_to_numpy_type(f"tensor({element_name(dtype)})")

    @staticmethod
    def get_io_numpy_type_map(ort_session: InferenceSession) -> dict[str, type]:
        types = _types_of(ort_session)
        return {name: TypeHelper.ort_type_to_numpy_type(each) for name, each in types.items()}

    @staticmethod
    def get_io_onnx_type_map(ort_session: InferenceSession) -> dict[str, int]:
        types = _types_of(ort_session)
        return {name: TypeHelper.ort_type_to_onnx_type(each) for name, each in types.items()}

    @staticmethod
    def get_io_torch_type_map(ort_session: InferenceSession) -> dict[str, Any]:
        types = _types_of(ort_session)
        return {name: TypeHelper.ort_type_to_torch_type(each) for name, each in types.items()}

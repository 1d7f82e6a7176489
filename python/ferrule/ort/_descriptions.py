"""A model's inputs, outputs and metadata, in ONNX Runtime's words."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ferrule._info import Metadata, ValueInfo
from ferrule.ort._declared import Declared, Sizes

_NO_VERSION = 2**63 - 1

# Where ONNX's name for an element type is not NumPy's or ml_dtypes' less its underscore.
_TYPE_NAMES = {
    "float32": "float",
    "float64": "double",
    "object": "string",
    "float4_e2m1fn": "float4e2m1",
    "float6_e2m3fn": "float6e2m3",
    "float6_e3m2fn": "float6e3m2",
    "float8_e8m0fnu": "float8e8m0",
}


@dataclass(frozen=True, eq=False)
class NodeArg:
    """An input or output."""

    name: str
    type: str
    """Such as "tensor(float)" or "seq(tensor(int64))"."""
    shape: list[int | str | None]
    """Empty for a scalar, for an unknown rank and for what is not a tensor."""


@dataclass(frozen=True, eq=False)
class ModelMetadata:
    """What a model says about itself."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def model_metadata(metadata: Metadata, declared: Declared | None) -> ModelMetadata:
    return ModelMetadata(
        metadata.producer_name,
        metadata.graph_name,
        metadata.domain,
        metadata.description,
        metadata.graph_description,
        metadata.version if declared is None or declared.has_version else _NO_VERSION,
        metadata.properties,
    )


def node_arg(value: ValueInfo, fixed_sizes: Mapping[str, int], declared: Sizes = ()) -> NodeArg:
    """The sizes that the engine inferred, with the file's declared sizes where it could not."""
    sizes = declared if value.shape is None else value.shape
    if len(sizes) == len(declared):
        sizes = tuple(
            found if isinstance(found, int) or stated is None else stated
            for found, stated in zip(sizes, declared, strict=True)
        )
    shape = [fixed_sizes.get(size, size) if isinstance(size, str) else size for size in sizes]
    return NodeArg(value.name, type_name(value), shape)


def type_name(value: ValueInfo | None) -> str:
    if value is None:
        return "tensor(undefined)"
    if value.kind == "sequence":
        name = f"seq({type_name(value.item)})"
    elif value.kind == "map":
        name = f"map({element_name(value.dtype)},{type_name(value.item)})"
    else:
        name = f"tensor({element_name(value.dtype)})"
    return f"optional({name})" if value.optional else name


def element_name(dtype: np.dtype[Any] | None) -> str:
    if dtype is None:
        return "undefined"
    return _TYPE_NAMES.get(dtype.name, dtype.name.replace("_", ""))

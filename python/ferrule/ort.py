"""A stand-in for onnxruntime: `import ferrule.ort as onnxruntime`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ferrule._engine import Source, build
from ferrule._errors import Error
from ferrule._info import ValueInfo

__all__ = ["InferenceSession", "NodeArg"]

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


@dataclass(frozen=True)
class NodeArg:
    """An input or output."""

    name: str
    type: str
    """Such as "tensor(float)" or "seq(tensor(int64))"."""
    shape: list[int | str | None]
    """Empty for a scalar, for an unknown rank and for what is not a tensor."""


class InferenceSession:
    """A model that is ready to run, on the CPU whatever `providers` lists."""

    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: Any = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[Any, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        """Of `sess_options`, only `intra_op_num_threads` is read. Other settings are hints."""
        threads = getattr(sess_options, "intra_op_num_threads", 0)
        self._engine = build(path_or_bytes, threads=threads)
        self._output_names = [output.name for output in self._engine.outputs]
        self._required = {value.name for value in self._engine.inputs if not value.optional}

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that have no default."""
        return [_node_arg(value) for value in self._engine.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(value) for value in self._engine.outputs]

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Any]:
        """The named outputs, or all of them if none is named.

        As in ONNX Runtime, a missing input raises ValueError.
        """
        try:
            results = self._engine.run(input_feed)
        except Error as error:
            if self._required.issubset(input_feed):
                raise
            raise ValueError(str(error)) from None
        try:
            return [results[name] for name in output_names or self._output_names]
        except KeyError as error:
            names = ", ".join(self._output_names)
            raise Error(f"there is no output {error}; the outputs are {names}") from None


def _node_arg(value: ValueInfo) -> NodeArg:
    return NodeArg(value.name, _type_name(value), list(value.shape or ()))


def _type_name(value: ValueInfo | None) -> str:
    if value is None:
        return "tensor(undefined)"
    element = "undefined" if value.dtype is None else value.dtype.name
    element = _TYPE_NAMES.get(element, element.replace("_", ""))
    if value.kind == "sequence":
        name = f"seq({_type_name(value.item)})"
    elif value.kind == "map":
        name = f"map({element},{_type_name(value.item)})"
    else:
        name = f"tensor({element})"
    return f"optional({name})" if value.optional else name

"""ONNX's backend API: `ferrule.backend.prepare(model).run(inputs)`. It needs the onnx package."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from ferrule._engine import Engine, build
from ferrule._errors import Error
from ferrule._sources import Source

__all__ = [
    "Backend",
    "BackendRep",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]

# ONNX's test runner passes its tolerances on to prepare().
_RUNNER_KEYWORDS = ("rtol", "atol")


class BackendRep(base.BackendRep):
    """A prepared model."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._output_names = [output.name for output in engine.outputs]
        self._outputs = base.namedtupledict("Outputs", self._output_names)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a dict, one array, or a list with a value for each input that has no default.

        The outputs can be indexed by position or by name.
        """
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            names = [value.name for value in self._engine.inputs]
            if len(values) > len(names):
                raise Error(f"{len(values)} inputs are given, but the model takes only {names}")
            inputs = dict(zip(names, values, strict=False))
        results = self._engine.run(inputs)
        return self._outputs(*(results[name] for name in self._output_names))


class Backend(base.Backend):
    """The functions of this module, as the class that ONNX describes."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """True for "CPU", and for "CUDA" or "CUDA:N" where that GPU can be used."""
        if _device_name(device) == "cpu":
            return True
        x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1])
        model = helper.make_model(helper.make_graph([], "probe", [x], [x]))
        try:
            build(model, device=_device_name(device), on_notice=lambda _: None)
        except Error:
            return False
        return True

    @classmethod
    def is_compatible(cls, model: Source, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether the device is supported. Missing operators are reported by `prepare`."""
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: Source, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """Builds the model. The keywords are those of `ferrule.build`, in "fp32" by default."""
        options = {name: value for name, value in kwargs.items() if name not in _RUNNER_KEYWORDS}
        # ONNX's tests allow a float16 result one rounding, so intermediate values stay in fp32.
        options.setdefault("precision", "fp32")
        return BackendRep(build(model, device=_device_name(device), **options))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node on a dict, or on a list with a value for each input that it names.

        `opset_version` is the version of the node's domain; the newest if it is not given.
        """
        if not isinstance(inputs, Mapping):
            inputs = dict(zip(filter(None, node.input), inputs, strict=True))
        graph = helper.make_graph(
            [node],
            node.op_type,
            [helper.make_value_info(name, _type_of(value)) for name, value in inputs.items()],
            [onnx.ValueInfoProto(name=name) for name in node.output if name],
        )
        newest = 1 if node.domain else onnx.defs.onnx_opset_version()
        opset = helper.make_opsetid(node.domain, kwargs.pop("opset_version", newest))
        model = helper.make_model(graph, opset_imports=[opset])
        return cls.prepare(model, device, **kwargs).run(inputs)


def _device_name(device: str) -> str:
    return "cpu" if device.upper().split(":")[0] == "CPU" else device.lower()


def _type_of(value: Any) -> onnx.TypeProto:
    if isinstance(value, list) and value and isinstance(value[0], np.ndarray):
        item = helper.make_tensor_type_proto(_type_of(value[0]).tensor_type.elem_type, None)
        return helper.make_sequence_type_proto(item)
    array = np.asarray(value)
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device

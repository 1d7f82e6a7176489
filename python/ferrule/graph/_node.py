"""Handles to the nodes of a graph."""

from collections.abc import Iterable, Mapping, MutableMapping, MutableSequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ferrule import _core
from ferrule._arrays import as_array
from ferrule._errors import Error
from ferrule.graph._views import Attributes, Names, names_of, typed_attribute


class OnnxNode:
    """A live handle to an operator, an "Initializer" or a "Placeholder" (an input).

    Once the node is deleted, every use of the handle raises `ferrule.Error`.
    """

    __module__ = "ferrule.graph"
    __slots__ = ("_graph", "_native")

    def __init__(self, graph: _core.Graph, native: _core.Node) -> None:
        self._graph = graph
        self._native = native

    def _check_alive(self) -> None:
        self._native.name()

    @property
    def name(self) -> str:
        """Unique in the graph. A node with no name in the file gets one, which is not saved."""
        return self._native.name()

    @name.setter
    def name(self, name: str) -> None:
        self._native.set_name(name)

    @property
    def op_type(self) -> str:
        """For an operator outside ONNX's own domain, set this to "domain::Name"."""
        return self._native.op_type()

    @op_type.setter
    def op_type(self, op_type: str) -> None:
        self._native.set_op_type(op_type)

    @property
    def domain(self) -> str:
        return self._native.domain()

    @property
    def inputs(self) -> MutableSequence[str]:
        """The names of tensors, with "" for one that is omitted."""
        self._check_alive()
        return Names(self._native.inputs, self._native.set_inputs)

    @inputs.setter
    def inputs(self, names: Iterable[str]) -> None:
        self._native.set_inputs(names_of(names))

    @property
    def outputs(self) -> MutableSequence[str]:
        """Changing a name here does not update the tensor's readers; `OnnxGraph.rename` does."""
        self._check_alive()
        return Names(self._native.outputs, self._native.set_outputs)

    @outputs.setter
    def outputs(self, names: Iterable[str]) -> None:
        self._native.set_outputs(names_of(names))

    @property
    def attrs(self) -> MutableMapping[str, Any]:
        self._check_alive()
        return Attributes(self._native)

    @attrs.setter
    def attrs(self, attrs: Mapping[str, Any]) -> None:
        old = self._native.attributes()
        typed = {name: typed_attribute(name, attrs[name], old.get(name)) for name in attrs}
        for name in old.keys() - typed.keys():
            self._native.erase_attribute(name)
        for name, (kind, value) in typed.items():
            self._native.set_attribute(name, kind, value)

    def __getitem__(self, name: str) -> Any:
        return self.attrs[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self.attrs[name] = value

    @property
    def value(self) -> NDArray[Any]:
        """A read-only copy of an initializer's or a Constant's value. Assign to change it."""
        if not self._native.has_value():
            raise AttributeError(f"{self} has no value: only initializers and Constant nodes do")
        value = self._native.value()
        value.flags.writeable = False
        return value

    @value.setter
    def value(self, value: ArrayLike) -> None:
        old = self._native.value().dtype if self._native.has_value() else None
        self._native.set_value(as_array(value, old))

    @property
    def dtype(self) -> np.dtype[Any] | None:
        """The element type of the first output; None if it is not known."""
        return self._graph.describe(self.outputs[0]).dtype

    @property
    def shape(self) -> tuple[int | str | None, ...] | None:
        """The shape of the first output, as in `ferrule.ValueInfo`."""
        return self._graph.describe(self.outputs[0]).shape

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OnnxNode) and self._native.is_same(other._native)

    def __hash__(self) -> int:
        return self._native.hash()

    def __repr__(self) -> str:
        try:
            return f"<{self.op_type} {self.name!r}: {self.inputs} -> {self.outputs}>"
        except Error as error:
            return f"<{error}>"

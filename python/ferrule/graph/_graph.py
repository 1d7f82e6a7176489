"""OnnxGraph, the editor of ONNX models."""

from collections.abc import Callable, Iterable, Mapping, MutableSequence, Sequence
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ferrule import _core
from ferrule._arrays import as_array
from ferrule._errors import Error, notices
from ferrule._info import ValueInfo
from ferrule._sources import PathLike, Source, path_or_content, path_text
from ferrule.graph._node import OnnxNode
from ferrule.graph._views import Names, names_of, typed_attribute

Named = str | OnnxNode
Sizes = Iterable[int | str | None]


def _name(named: Named) -> str:
    return named.name if isinstance(named, OnnxNode) else named


def _position(index: int) -> int:
    if index < 0:
        raise Error(f"{index} is not a position: they count from 0")
    return int(index)


def _size(size: int | str | None) -> int | str | None:
    return size if size is None or isinstance(size, str) else None if size == -1 else int(size)


class OnnxGraph:
    """A model that is being edited, from a path, bytes or an `onnx.ModelProto`.

    The graph may be invalid between edits. Methods that need a valid graph, such as `save`, `run`
    and `simplify`, raise a `ferrule.Error` that names the faulty node and the reason.
    """

    __module__ = "ferrule.graph"

    def __init__(self, model: Source) -> None:
        self._native = _core.Graph(path_or_content(model))

    @classmethod
    def _around(cls, native: _core.Graph) -> "OnnxGraph":
        graph = cls.__new__(cls)
        graph._native = native
        return graph

    def _handle(self, native: _core.Node) -> OnnxNode:
        return OnnxNode(self._native, native)

    # Finding.

    def __getitem__(self, name: str) -> OnnxNode | None:
        """The node of this name, else the producer of the tensor of this name, else None."""
        native = self._native.find(name)
        return None if native is None else self._handle(native)

    def __contains__(self, name: str) -> bool:
        return self._native.find(name) is not None

    __iter__ = None

    def get_nodes(self, op_type: str = "") -> list[OnnxNode]:
        """The nodes of a type, or all operators, in file order and then in the order of adding."""
        return [self._handle(node) for node in self._native.get_nodes(op_type)]

    def get_next_nodes(self, name: Named) -> list[OnnxNode]:
        """The operators that read a node's outputs, or a tensor."""
        return [self._handle(node) for node in self._native.get_next_nodes(_name(name))]

    @property
    def inputs(self) -> list[str]:
        """The names of the inputs that have no default."""
        return self._native.inputs()

    @property
    def outputs(self) -> MutableSequence[str]:
        """The names of the outputs. Any tensor may be added."""
        return Names(self._native.outputs, self._native.set_outputs)

    @outputs.setter
    def outputs(self, names: Iterable[str]) -> None:
        self._native.set_outputs(names_of(names))

    def describe(self, tensor: str) -> ValueInfo:
        """A tensor's type and shape, as far as shape inference can tell."""
        return self._native.describe(tensor)

    # Adding.

    def add_node(
        self,
        name: str,
        op_type: str,
        attrs: Mapping[str, Any] | None = None,
        inputs: Iterable[str] = (),
        outputs: Iterable[str] | None = None,
        domain: str | None = None,
    ) -> OnnxNode:
        """Adds an operator. Without `outputs`, it has one output that is named after the node."""
        typed = {key: typed_attribute(key, value) for key, value in (attrs or {}).items()}
        read, made = names_of(inputs), None if outputs is None else names_of(outputs)
        native = self._native.add_node(name, f"{domain}::{op_type}" if domain else op_type)
        for key, (kind, value) in typed.items():
            native.set_attribute(key, kind, value)
        native.set_inputs(read)
        if made is not None:
            native.set_outputs(made)
        return self._handle(native)

    def add_initializer(self, name: str, value: ArrayLike) -> OnnxNode:
        return self._handle(self._native.add_initializer(name, as_array(value, None)))

    def add_placeholder(
        self, name: str, dtype: DTypeLike, shape: Sizes | None, is_input: bool = True
    ) -> OnnxNode | None:
        """Adds an input, or an output if not `is_input`. A free size is a name, None or -1."""
        sizes = None if shape is None else [_size(size) for size in shape]
        if is_input:
            return self._handle(self._native.add_placeholder(name, np.dtype(dtype), sizes))
        self._native.add_output(name, np.dtype(dtype), sizes)
        return self[name]

    # Rewiring. The model's outputs keep their names.

    def insert_node(
        self,
        anchor: Named,
        node: OnnxNode,
        index: int = 0,
        mode: Literal["after", "before"] = "after",
    ) -> None:
        """Inserts `node` at an output or input of `anchor`. That tensor is `node`'s first input.

        A node inserted after an output takes over all of that output's readers. So a second
        insertion there lands between `anchor` and the first.
        """
        if mode not in ("after", "before"):
            raise Error(f'the mode is "after" or "before", not {mode!r}')
        self._native.insert_node(_name(anchor), node._native, _position(index), mode == "after")

    def del_node(
        self, name: Named, maps: Mapping[int, int] | None = None, auto_connection: bool = True
    ) -> None:
        """Deletes a node. `maps` says which of its inputs replaces which of its outputs.

        By default, the first input that is not a constant replaces the first output.
        """
        pairs = None if maps is None else {_position(i): _position(o) for i, o in maps.items()}
        self._native.del_node(_name(name), pairs if auto_connection else {})

    def connection(
        self,
        previous: Named,
        out_idx: int | Sequence[int],
        behind: Named,
        in_idx: int | Sequence[int],
    ) -> None:
        """Connects outputs of `previous` to inputs of `behind`: in pairs, or one output to all."""
        outputs, inputs = ([*map(_position, np.atleast_1d(each))] for each in (out_idx, in_idx))
        if len(outputs) not in (1, len(inputs)):
            raise Error(f"the outputs {outputs} cannot be paired with the inputs {inputs}")
        for output, place in zip(outputs * len(inputs), inputs, strict=False):
            self._native.connection(_name(previous), output, _name(behind), place)

    def __setitem__(self, name: str, value: OnnxNode | ArrayLike) -> None:
        """Replaces `graph[name]` with a node or a constant."""
        old = self[name]
        if isinstance(value, OnnxNode):
            self._native.replace(name, value._native)
        elif old is None:
            self.add_initializer(name, value)
        elif old._native.has_value():
            old.value = as_array(value, old.value.dtype)
        else:
            tensor = name if name in old.outputs else old.outputs[0]
            array = as_array(value, None)
            self.del_node(name, auto_connection=False)
            self.add_initializer(tensor, array)

    def replace_pattern(
        self, pattern: str, replacement: str | Callable[[dict[str, str]], Named | None]
    ) -> int:
        """Replaces each subgraph that matches `pattern`, and returns the number of matches.

        Args:
            pattern: Such as "Mul(x, Sigmoid(x))". A subgraph does not match if other nodes read its
                inner tensors.
            replacement: A formula too, whose operators take the attributes of the matched nodes;
                or a function that takes the tensor for each of the pattern's names, adds nodes,
                and returns the node or tensor to use, or None.
        """
        if isinstance(replacement, str):
            return self._native.replace_pattern(pattern, replacement)

        def patch(tensors: dict[str, str]) -> str:
            result = replacement(tensors)
            return result.outputs[0] if isinstance(result, OnnxNode) else result or ""

        return self._native.replace_pattern(pattern, patch)

    def rename(self, tensor: str, name: str) -> None:
        """Renames a tensor in its producer and all its readers. To rename a node, set `name`."""
        self._native.rename(tensor, name)

    # Sizes.

    def fix_dimension(self, name: str, size: int, axis: int | None = None) -> None:
        """Fixes every input's axis of this name or, with `axis`, that axis of the input `name`."""
        if axis is None:
            self._native.fix_named(name, size)
        else:
            self._native.fix_axis(name, _position(axis), size)

    def free_dimension(
        self, input: str, axis: int = 0, name: str = "batch", *, keep: Iterable[Named] = ()
    ) -> None:
        """Makes an input's axis dynamic, along with the Reshape targets that clearly follow it.

        Axes of other inputs that must equal it, or are broadcast along it, are freed too. If the
        model would fail at a second size, or a constant may have been computed from the old one,
        this raises an `Error` that names the node, and changes nothing. `keep` lists nodes that
        are right at any size.
        """
        if isinstance(keep, str):
            raise TypeError(f"keep is a list of nodes, such as [{keep!r}]")
        self._native.free_axis(input, _position(axis), name, names_of(map(_name, keep)))

    # The whole graph.

    def cleanup(self) -> None:
        """Deletes the operators and initializers that no output depends on."""
        self._native.cleanup()

    @overload
    def extract(self, inputs: Iterable[str], outputs: Iterable[str], /) -> "OnnxGraph": ...
    @overload
    def extract(
        self, path: PathLike, inputs: Iterable[str], outputs: Iterable[str], /
    ) -> "OnnxGraph": ...
    def extract(self, *arguments: Any) -> "OnnxGraph":
        """A new graph that computes `outputs` from `inputs`; saved, if there is a path."""
        if len(arguments) not in (2, 3):
            raise TypeError("extract takes inputs and outputs, which a path may come before")
        part = self._around(self._native.extract(*map(names_of, arguments[-2:])))
        if len(arguments) == 3:
            part.save(arguments[0])
        return part

    def simplify(self, inplace: bool = True) -> "OnnxGraph":
        """Does what `ferrule simplify` does, to this graph or to a copy, and returns the result."""
        graph = self if inplace else self._around(self._native.clone())
        with notices(None) as notice:
            graph._native.simplify(notice)
        return graph

    def _feeds(self, inputs: Any) -> dict[str, Any]:
        if isinstance(inputs, Mapping):
            return dict(inputs)
        values = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
        if len(values) != len(self.inputs):
            raise Error(f"the graph's inputs are {self.inputs}, but {len(values)} are given")
        return dict(zip(self.inputs, values, strict=True))

    @overload
    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]: ...
    @overload
    def run(self, inputs: Sequence[Any] | np.ndarray[Any, Any]) -> list[Any]: ...
    def run(self, inputs: Any) -> Any:
        """Runs the graph. A dict of inputs gives a dict, and a list or one array gives a list."""
        results = self._native.run(self._feeds(inputs))
        if isinstance(inputs, Mapping):
            return {name: results[name] for name in self.outputs}
        return [results[name] for name in self.outputs]

    def dump(self, inputs: Any, folder: PathLike = "dump") -> None:
        """Writes every tensor of a run as .npy, with an index, as `ferrule dump` does."""
        self._native.dump(self._feeds(inputs), path_text(folder))

    def save(self, path: PathLike) -> None:
        """Writes an ONNX file, whole or not at all. Past 2 GB, its weights go to `path`.data."""
        self._native.save(path_text(path))

    def to_bytes(self) -> bytes:
        """The content of an ONNX file, with all its weights."""
        return self._native.to_bytes()

    def __repr__(self) -> str:
        return f"<OnnxGraph of {len(self.get_nodes())} nodes: {self.inputs} -> {self.outputs}>"

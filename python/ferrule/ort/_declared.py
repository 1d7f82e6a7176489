"""What ONNX Runtime repeats from a model's file, and an engine does not keep."""

import mmap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

Sizes = tuple[int | str | None, ...]
_Content = bytes | mmap.mmap

# The numbers of fields in onnx.proto.
_IR_VERSION, _MODEL_VERSION, _GRAPH, _OUTPUT = 1, 5, 7, 12
_NAME, _TYPE, _TENSOR_TYPE, _SHAPE, _DIM, _DIM_VALUE, _DIM_PARAM = 1, 2, 1, 2, 1, 1, 2
_NODE, _ATTRIBUTE, _SUBGRAPH, _INITIALIZER, _TENSOR_NAME = 1, 5, 6, 5, 8
_FIXED_SIZES = {1: 8, 5: 4}  # In bytes, by wire type.
# Before this IR version every initializer had to be listed as an input, and none was overridable.
_FIRST_WITH_OVERRIDES = 4


@dataclass(frozen=True)
class Declared:
    has_overrides: bool
    has_version: bool
    output_shapes: dict[str, Sizes]


def read_declared(model: str | bytes) -> Declared | None:
    """Of a model that has been built. None unless it is ONNX, in bytes or in a regular file."""
    try:
        if isinstance(model, bytes):
            return _read(model)
        if not Path(model).is_file():
            return None
        with (
            Path(model).open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
        ):
            return _read(content)
    except (OSError, ValueError, IndexError):
        return None


def subgraph_initializers(model: bytes) -> set[str]:
    """The names of the initializers inside an ONNX model's If, Loop and Scan, at any depth."""
    names: set[str] = set()
    graphs = list(_Message(model, 0, len(model)).parts(_GRAPH))
    while graphs:
        for subgraph in graphs.pop().parts(_NODE, _ATTRIBUTE, _SUBGRAPH):
            names.update(name.text() for name in subgraph.parts(_INITIALIZER, _TENSOR_NAME))
            graphs.append(subgraph)
    return names


def _read(content: _Content) -> Declared:
    model = _Message(content, 0, len(content))
    numbers = {field: value for field, value in model.fields() if isinstance(value, int)}
    shapes = {
        name.text(): tuple(map(_size, output.parts(_TYPE, _TENSOR_TYPE, _SHAPE, _DIM)))
        for output in model.parts(_GRAPH, _OUTPUT)
        for name in output.parts(_NAME)
    }
    return Declared(
        numbers.get(_IR_VERSION, 0) >= _FIRST_WITH_OVERRIDES, _MODEL_VERSION in numbers, shapes
    )


def _size(dim: "_Message") -> int | str | None:
    for field, value in dim.fields():
        if field == _DIM_VALUE and isinstance(value, int) and value < 2**63:
            return value
        if field == _DIM_PARAM and isinstance(value, _Message):
            return value.text() or None
    return None


class _Message:
    """A span of protobuf. Nothing is copied, so weights are stepped over."""

    def __init__(self, content: _Content, start: int, end: int) -> None:
        self._content, self._start, self._end = content, start, end

    def text(self) -> str:
        return self._content[self._start : self._end].decode(errors="surrogateescape")

    def parts(self, first: int, *deeper: int) -> "Iterator[_Message]":
        for field, value in self.fields():
            if field == first and isinstance(value, _Message):
                yield from value.parts(*deeper) if deeper else (value,)

    def fields(self) -> "Iterator[tuple[int, int | _Message]]":
        at = self._start
        while at < self._end:
            key, at = self._varint(at)
            field, wire_type = divmod(key, 8)
            if wire_type in _FIXED_SIZES and self._start > 0:
                at += _FIXED_SIZES[wire_type]
                continue
            # The outermost message has no others; an engine file and JSON start with one.
            if wire_type not in (0, 2):
                raise ValueError("it is not ONNX")
            number, at = self._varint(at)
            if wire_type == 0:
                yield field, number
            else:
                yield field, _Message(self._content, at, at + number)
                at += number

    def _varint(self, at: int) -> tuple[int, int]:
        number = shift = 0
        while True:
            byte = self._content[at]
            number |= (byte & 0x7F) << shift
            at, shift = at + 1, shift + 7
            if byte < 0x80:
                return number, at

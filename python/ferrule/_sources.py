"""The accepted types of paths and models, and their conversion for the native module."""

import os
from typing import Protocol

from ferrule._errors import Error


class ModelProto(Protocol):
    """Whatever serialises to an ONNX file's content, as `onnx.ModelProto` does."""

    def SerializeToString(self) -> bytes: ...  # noqa: N802


PathLike = str | os.PathLike[str]
Source = PathLike | bytes | bytearray | memoryview | ModelProto


def path_text(path: PathLike) -> str:
    text = os.fsdecode(path)
    if "\0" in text:
        raise Error("a path cannot hold a null character; pass a file's content as bytes", "file")
    return text


def path_or_content(source: Source) -> str | bytes:
    if isinstance(source, str | os.PathLike):
        return path_text(source)
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)  # The engine reads it in place, so it must never change.
    if hasattr(source, "SerializeToString"):
        return source.SerializeToString()
    raise TypeError(f"a path, bytes or an onnx.ModelProto is needed, not {type(source).__name__}")

"""Ferrule's exception and warning types."""

import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager


class Error(RuntimeError):
    """A failure. The message names the file, node or input, the cause and the remedy.

    `kind` is "invalid_argument", "invalid_model", "unsupported", "file", "limit", "device" or
    "cancelled"; later releases may add kinds.
    """

    __module__ = "ferrule"

    def __init__(self, message: str, kind: str = "invalid_argument") -> None:
        super().__init__(message)
        self.kind = kind


class Notice(UserWarning):
    """Something unexpected that is not an error, such as an opset newer than Ferrule knows."""

    __module__ = "ferrule"


def describe_exception(error: BaseException) -> str:
    """One line with what a user's function raised, and where."""
    frames = traceback.extract_tb(error.__traceback__)
    place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{place}"


@contextmanager
def notices(on_notice: Callable[[str], object] | None) -> Iterator[Callable[[str], object]]:
    """Gives `on_notice`, or else a callback whose notices become warnings at the user's line."""
    texts: list[str] = []
    try:
        yield texts.append if on_notice is None else on_notice
    finally:
        for text in texts:
            warnings.warn(text, Notice, stacklevel=4)


def quoted(names: Iterable[str]) -> str:
    """Each in double quotes, with commas between."""
    return ", ".join(f'"{name}"' for name in names)

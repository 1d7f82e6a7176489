"""What Ferrule raises and warns of."""

import traceback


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

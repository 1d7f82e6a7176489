"""ONNX Runtime's exceptions, and which of them stands for each of Ferrule's errors."""

# The names are ONNX Runtime's.
# ruff: noqa: N818

from ferrule._errors import Error


class _StatusError(Exception):
    """Unlike ferrule.Error, not a RuntimeError, so handlers catch what they do on ONNX Runtime."""

    _status = ""

    def __init_subclass__(cls, status: str = "") -> None:
        cls._status = status or cls._status

    def __str__(self) -> str:
        # Programs look for the status in the text.
        return f"[ONNXRuntimeError] : {self._status} : {super().__str__()}"


class Fail(_StatusError, status="1 : FAIL"):
    """A run was terminated, or a failure has no better class."""


class InvalidArgument(_StatusError, status="2 : INVALID_ARGUMENT"):
    """An input, an output or an option cannot be used."""


class NoSuchFile(_StatusError, status="3 : NO_SUCHFILE"):
    """The model's file, or its external data, cannot be read."""


class RuntimeException(_StatusError, status="6 : RUNTIME_EXCEPTION"):
    """There is too little memory."""


class InvalidProtobuf(_StatusError, status="7 : INVALID_PROTOBUF"):
    """The file is damaged, or is not an ONNX model."""


class NotImplemented(_StatusError, status="9 : NOT_IMPLEMENTED"):
    """Ferrule lacks an operator or a feature."""


class InvalidGraph(_StatusError, status="10 : INVALID_GRAPH"):
    """The model breaks ONNX's rules."""


class EPFail(_StatusError, status="11 : EP_FAIL"):
    """A GPU, its driver or a library is missing or fails."""


# Ferrule never raises the rest, but programs name them in their handlers.


class NoModel(_StatusError, status="4 : NO_MODEL"): ...


class EngineError(_StatusError, status="5 : ENGINE_ERROR"): ...


class ModelLoaded(_StatusError, status="8 : MODEL_LOADED"): ...


class ModelLoadCanceled(_StatusError, status="12 : MODEL_LOAD_CANCELED"): ...


class ModelRequiresCompilation(_StatusError, status="13 : MODEL_REQUIRES_COMPILATION"): ...


class NotFound(_StatusError, status="14 : NOT_FOUND"): ...


_CLASSES: dict[str, type[_StatusError]] = {
    "invalid_argument": InvalidArgument,
    "invalid_model": InvalidGraph,
    "unsupported": NotImplemented,
    "file": NoSuchFile,
    "limit": RuntimeException,
    "device": EPFail,
}


def translate(error: Error) -> Exception:
    if error.kind == "cancelled":
        return Fail("the run ended because its terminate flag is set. Clear it to run again.")
    return _CLASSES.get(error.kind, Fail)(str(error))

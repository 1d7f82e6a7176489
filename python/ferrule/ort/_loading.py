"""Builds a session's engine."""

import contextlib
import os
import shutil
import warnings
from collections.abc import Mapping
from pathlib import Path

from ferrule._engine import Engine, build, load
from ferrule._errors import Error, Notice, quoted
from ferrule.graph import OnnxGraph
from ferrule.ort import _errors, _gpu
from ferrule.ort._declared import subgraph_initializers
from ferrule.ort._providers import ON_THE_CPU, Choice, choose, get_all_providers
from ferrule.ort._value import OrtValue

# Past this file and the session's two frames, to the program's line.
_STACK_LEVEL = 5
_ON_THE_CPU_INSTEAD = "CUDAExecutionProvider cannot be used, so the session runs on the CPU"


def open_engine(
    model: str | bytes,
    asked: Mapping[str, Mapping[str, str]],
    *,
    threads: int,
    may_fall_back: bool,
    shows_notices: bool,
) -> tuple[Engine, Choice]:
    """An engine on the first of the providers that works, with a warning if any is passed over."""
    for name in asked:
        if name not in get_all_providers():
            _warn(f"Ferrule has no {name}, only {' and '.join(get_all_providers())}.")
    try:
        choice = choose(asked)
    except (_errors.InvalidArgument, _errors.NotImplemented):
        # Where there is no GPU, programs pass such options as a device_id of -1 or None.
        if not may_fall_back or not (cause := _gpu.why_none_works()):
            raise
        _warn(f"{_ON_THE_CPU_INSTEAD}: {cause}")
        choice = ON_THE_CPU
    notices: list[str] = []
    while True:
        try:
            engine = _build(model, choice, threads, notices)
            break
        except Error as error:
            if error.kind != "device" or choice is ON_THE_CPU or not may_fall_back:
                raise _explain(error) from None
            _warn(f"{_ON_THE_CPU_INSTEAD}: {error}")
            choice = ON_THE_CPU
    for text in notices if shows_notices else ():
        _warn(text)
    return engine, choice


def file_version(model: str | bytes) -> tuple[int, int, int] | None:
    """A value that changes when the file at a path changes. None if there is no such file."""
    if isinstance(model, bytes) or not os.access(model, os.F_OK):
        return None
    status = Path(model).stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def with_initializers(model: str | bytes, values: Mapping[str, OrtValue]) -> str | bytes:
    """The model with other weights. Options may serve several models, which each take their own."""
    if not values:
        return model
    if _is_engine_file(model):
        raise _errors.NotImplemented("an engine's weights cannot be replaced. Use its ONNX model.")
    try:
        graph = OnnxGraph(model)
        for weight in graph.get_nodes("Initializer"):
            if weight.name not in values:
                continue
            value = values[weight.name].numpy()
            if (value.dtype, value.shape) != (weight.dtype, weight.shape):
                raise _errors.Fail(
                    f'initializer "{weight.name}" is {weight.dtype} {weight.shape} in the model. '
                    f"Add that, not {value.dtype} {value.shape}."
                )
            weight.value = value
        edited = graph.to_bytes()
    except Error as error:
        raise _explain(error) from None
    # ONNX Runtime replaces these too, so passing over them would change the answers.
    if nested := sorted(subgraph_initializers(edited) & values.keys()):
        raise _errors.NotImplemented(
            f"add_initializer cannot replace {quoted(nested)} inside an If, Loop or Scan. Move "
            "such an initializer to the model's outermost graph."
        )
    return edited


def save_model(model: str | bytes, path: str, file_format: str | None) -> None:
    """Writes the original model, because the file must be ONNX and an optimised graph is not."""
    if file_format == "ORT" or (file_format is None and os.fspath(path).endswith(".ort")):
        raise _errors.NotImplemented("Ferrule cannot write the ORT format. Save the model as ONNX.")
    target = Path(path).resolve()
    # Whatever is at the path stays until the copy is whole.
    partial = target.with_name(f".{target.name}.{os.getpid()}.tmp")
    try:
        if isinstance(model, bytes):
            partial.write_bytes(model)
        elif target.exists() and target.samefile(model):
            return
        elif _is_engine_file(model) or target.parent.samefile(Path(model).parent):
            shutil.copyfile(model, partial)
        else:
            # A copy of the file would lose its external data, or find another model's.
            OnnxGraph(model).save(target)
            return
        partial.replace(target)
    except (OSError, Error) as error:
        raise _errors.Fail(f"optimized_model_filepath cannot be written: {error}") from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def _build(model: str | bytes, choice: Choice, threads: int, notices: list[str]) -> Engine:
    if _is_engine_file(model):
        # An engine file has its own precision and limits, which build would drop.
        return load(model, threads=threads, device=choice.device, on_notice=notices.append)
    return build(
        model,
        threads=threads,
        device=choice.device,
        precision=choice.precision,
        on_notice=notices.append,
    )


def _is_engine_file(model: str | bytes) -> bool:
    magic = b"\x89Ferrule"
    if isinstance(model, bytes):
        return model.startswith(magic)
    if not (os.access(model, os.R_OK) and Path(model).is_file()):
        return False
    with Path(model).open("rb") as file:
        return file.read(len(magic)) == magic


def _explain(error: Error) -> Exception:
    # Programs download a model again on InvalidProtobuf, so it is worth telling from InvalidGraph.
    signs = ("not an ONNX model", "is cut off", "is damaged", "file is empty")
    if error.kind in ("invalid_model", "file") and any(sign in str(error) for sign in signs):
        return _errors.InvalidProtobuf(str(error))
    return _errors.translate(error)


def _warn(text: str) -> None:
    warnings.warn(text, Notice, stacklevel=_STACK_LEVEL)

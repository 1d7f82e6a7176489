"""Writing a changed copy of a model file as ONNX, whole or not at all."""

from collections.abc import Sequence
from threading import Event

from ferrule._engine import Samples, Shapes, sample_list
from ferrule._errors import notices
from ferrule._sources import PathLike, path_text
from ferrule.tools._call import Inputs, OnNotice, model_path, tool_call
from ferrule.tools._results import Rewritten


def convert(model: PathLike, output: PathLike, *, on_notice: OnNotice | None = None) -> Rewritten:
    """Writes a Paddle.js model, or the model inside an engine file, as ONNX."""
    with notices(on_notice) as notice:
        return tool_call(notice).convert(model_path(model), path_text(output))


def simplify(
    model: PathLike,
    output: PathLike,
    *,
    fix_shapes: Shapes | None = None,
    fix_defaults: bool = False,
    inputs: Inputs | None = None,
    shapes: Shapes | None = None,
    tolerance: float | None = None,
    threads: int = 0,
    on_notice: OnNotice | None = None,
    cancel: Event | None = None,
) -> Rewritten:
    """Folds constants and merges nodes. If the results change, it raises and writes nothing.

    `fix_shapes` fixes inputs' shapes, and `fix_defaults` makes constants of the inputs that have a
    default, so that more can be folded.
    """
    with notices(on_notice) as notice:
        call = tool_call(
            notice, inputs, shapes, tolerance=tolerance, threads=threads, cancel=cancel
        )
        return call.simplify(
            model_path(model), path_text(output), dict(fix_shapes or {}), fix_defaults
        )


def extract(
    model: PathLike,
    output: PathLike,
    *,
    inputs: str | Sequence[str] = (),
    outputs: str | Sequence[str] = (),
    on_notice: OnNotice | None = None,
) -> Rewritten:
    """Writes the subgraph that computes the tensors `outputs` from the tensors `inputs`."""
    first, last = (
        [names] if isinstance(names, str) else list(names) for names in (inputs, outputs)
    )
    with notices(on_notice) as notice:
        return tool_call(notice).extract(model_path(model), path_text(output), first, last)


def pad(
    model: PathLike,
    output: PathLike,
    *,
    multiple: int = 16,
    fix_shapes: Shapes | None = None,
    fix_defaults: bool = False,
    inputs: Inputs | None = None,
    shapes: Shapes | None = None,
    tolerance: float | None = None,
    threads: int = 0,
    on_notice: OnNotice | None = None,
    cancel: Event | None = None,
) -> Rewritten:
    """As `simplify`, and pads a transformer's tokens to a multiple."""
    with notices(on_notice) as notice:
        call = tool_call(
            notice, inputs, shapes, tolerance=tolerance, threads=threads, cancel=cancel
        )
        return call.pad(
            model_path(model), path_text(output), multiple, dict(fix_shapes or {}), fix_defaults
        )


def export_qdq(
    model: PathLike,
    output: PathLike,
    *,
    calibrate: Samples | None = None,
    max_error: float | None = None,
    threads: int = 0,
    on_notice: OnNotice | None = None,
    cancel: Event | None = None,
) -> Rewritten:
    """Writes the model in QDQ form, quantized as `ferrule.build(precision="int8")` would.

    An int8 engine file keeps its own calibration, unless there are new samples.
    """
    samples = [] if calibrate is None else sample_list(calibrate)
    with notices(on_notice) as notice:
        call = tool_call(notice, threads=threads, cancel=cancel)
        return call.export_qdq(model_path(model), path_text(output), samples, max_error)

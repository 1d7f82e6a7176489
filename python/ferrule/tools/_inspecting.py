"""Describing a model, and finding where two runs diverge."""

from threading import Event

from ferrule._engine import Shapes
from ferrule._errors import notices
from ferrule._nvidia import opening_with_wheels
from ferrule._sources import PathLike, path_text
from ferrule.tools._call import Inputs, OnNotice, model_path, tool_call
from ferrule.tools._results import Comparison, Inspection


def inspect(
    model: PathLike,
    *,
    shapes: Shapes | None = None,
    threads: int = 0,
    device: str | None = None,
    on_notice: OnNotice | None = None,
) -> Inspection:
    """Describes a model, even one that cannot be built, or an engine file."""
    with notices(on_notice) as notice:
        call = tool_call(notice, None, shapes, threads=threads, device=device)
        return opening_with_wheels(lambda: call.inspect(model_path(model)))


def write_page(
    model: PathLike,
    output: PathLike,
    *,
    profile: bool = False,
    inputs: Inputs | None = None,
    shapes: Shapes | None = None,
    threads: int = 0,
    device: str | None = None,
    on_notice: OnNotice | None = None,
    cancel: Event | None = None,
) -> None:
    """Writes one HTML page of the graph, its shapes and fusions, and with `profile` its times."""
    with notices(on_notice) as notice:
        call = tool_call(notice, inputs, shapes, threads=threads, device=device, cancel=cancel)
        opening_with_wheels(lambda: call.write_page(model_path(model), path_text(output), profile))


def dump(
    model: PathLike,
    folder: PathLike,
    *,
    inputs: Inputs | None = None,
    shapes: Shapes | None = None,
    threads: int = 0,
    device: str | None = None,
    on_notice: OnNotice | None = None,
    cancel: Event | None = None,
) -> int:
    """Writes every tensor of a run as .npy, and an index.json. Returns the number of tensors."""
    with notices(on_notice) as notice:
        call = tool_call(notice, inputs, shapes, threads=threads, device=device, cancel=cancel)
        return opening_with_wheels(lambda: call.dump(model_path(model), path_text(folder)))


def compare(
    model: PathLike,
    other: PathLike | None = None,
    *,
    inputs: Inputs | None = None,
    shapes: Shapes | None = None,
    tolerance: float | None = None,
    outputs_only: bool = False,
    output: PathLike | None = None,
    threads: int = 0,
    device: str | None = None,
    on_notice: OnNotice | None = None,
    cancel: Event | None = None,
) -> Comparison:
    """Compares two models or engine files, or one of those with a dump or an .npz file.

    Without `other`, it compares the model on the reference kernels with its engine. A difference is
    no error: the result's `first` is the first tensor that diverges by more than `tolerance`.
    `output` is then written: the smallest subgraph that shows it, with its inputs beside it.
    """
    second = "" if other is None else model_path(other)
    file = "" if output is None else path_text(output)
    with notices(on_notice) as notice:
        call = tool_call(
            notice,
            inputs,
            shapes,
            tolerance=tolerance,
            threads=threads,
            device=device,
            cancel=cancel,
        )
        return opening_with_wheels(
            lambda: call.compare(model_path(model), second, outputs_only, file)
        )

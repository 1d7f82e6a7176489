"""Timing an engine and its steps."""

from threading import Event

from ferrule._engine import Engine, Shapes, native_engine
from ferrule._errors import Error
from ferrule._sources import PathLike, path_text
from ferrule.tools._call import Inputs, tool_call
from ferrule.tools._results import Benchmark, Step


def profile(
    engine: Engine,
    inputs: Inputs | None = None,
    *,
    shapes: Shapes | None = None,
    runs: int = 11,
    cancel: Event | None = None,
) -> tuple[Step, ...]:
    """The steps of a run, each with its median time over `runs` runs."""
    if runs < 1:
        raise Error(f"runs is {runs}, but must be 1 or more")
    return tool_call(None, inputs, shapes, cancel=cancel).profile(native_engine(engine), runs)


def benchmark(
    engine: Engine,
    inputs: Inputs | None = None,
    *,
    shapes: Shapes | None = None,
    seconds: float = 3,
    iterations: int | None = None,
    profile: bool = False,
    trace: PathLike | None = None,
    cancel: Event | None = None,
) -> Benchmark:
    """Measures latency and memory, as `ferrule bench` does.

    It times `iterations` runs, or else for `seconds`, after a warm-up of a tenth of that. `profile`
    adds each step's time and the CPU's peak. `trace` is a file for one run's steps, for Perfetto.
    """
    if iterations is not None and iterations < 1:
        raise Error(f"iterations is {iterations}, but must be 1 or more, or None")
    file = "" if trace is None else path_text(trace)
    call = tool_call(None, inputs, shapes, cancel=cancel)
    return call.benchmark(native_engine(engine), seconds, iterations or 0, profile, file)

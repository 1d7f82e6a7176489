"""Building, loading and running engines."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from threading import Event
from typing import Any

from ferrule import _core
from ferrule._errors import Error, notices
from ferrule._info import Metadata, Report, ValueInfo
from ferrule._nvidia import opening_with_wheels
from ferrule._sources import PathLike, Source, path_or_content, path_text

Shapes = Mapping[str, Sequence[int]]
Samples = Mapping[str, Any] | Iterable[Mapping[str, Any]]


class ThreadPool:
    """Threads for several engines to share: pass it to `build` or `load` as `thread_pool`.

    `threads` counts the caller's, and 0 is one for each core that the process may use. One run has
    the pool at a time. A run that finds it busy uses only its caller's thread, for equal results.

    The child of a fork starts its own threads. Unpickling makes a new pool, with no more threads
    than there are cores; engines that are pickled together share it.
    """

    __module__ = "ferrule"

    def __init__(self, threads: int = 0) -> None:
        self._native = _core.ThreadPool(threads)
        self._asked_threads = threads

    @property
    def threads(self) -> int:
        return self._native.threads()

    def __reduce__(self) -> tuple[Callable[[int], "ThreadPool"], tuple[int]]:
        return _unpickle_pool, (self._asked_threads,)

    # A copy must share the threads, as the copy of an engine does.
    def __copy__(self) -> "ThreadPool":
        return self

    def __deepcopy__(self, memo: object) -> "ThreadPool":
        return self

    def __repr__(self) -> str:
        return f"ferrule.ThreadPool({self.threads})"


class Engine:
    """A model made ready to run, by `build` or `load`. Many threads may use one at once.

    A pickle holds its engine file, and the `threads` or `thread_pool` that it was given.
    Unpickling takes no more threads than there are cores.
    """

    __module__ = "ferrule"

    def __init__(
        self, native: _core.Engine, asked_threads: int = 0, pool: ThreadPool | None = None
    ) -> None:
        if not isinstance(native, _core.Engine):
            raise TypeError("engines are made by ferrule.build and ferrule.load")
        self._native = native
        self._asked_threads = asked_threads
        self._pool = pool

    def run(
        self,
        inputs: Mapping[str, Any],
        *,
        outputs: Iterable[str] | None = None,
        cancel: Event | None = None,
    ) -> dict[str, Any]:
        """Runs the model, and returns its outputs by name in the model's order.

        With `outputs`, it computes and returns only those.

        Tensors are NumPy arrays, sequences are lists, maps are dicts and an empty optional is None.
        An array must have the input's element type, and no other thread may change it meanwhile.

        An engine for a GPU also takes tensors that are there, through DLPack. If any input is one,
        the outputs are too: pass them to `torch.from_dlpack` or the like.

        Setting `cancel` ends the run with an `Error` of the kind "cancelled". That, and Ctrl-C,
        take effect between two steps, after a tenth of a second at most.
        """
        if type(inputs) is not dict:
            if not hasattr(inputs, "keys"):
                example = ", ".join(f"{value.name!r}: ..." for value in self.inputs)
                raise TypeError(f"give the inputs by name: engine.run({{{example}}})")
            inputs = dict(inputs)
        return self._native.run(inputs, cancel, None if outputs is None else output_names(outputs))

    @cached_property
    def inputs(self) -> tuple[ValueInfo, ...]:
        """The inputs that have no default, in the model's order."""
        return self._native.inputs()

    @cached_property
    def inputs_with_defaults(self) -> tuple[ValueInfo, ...]:
        """Inputs that the model also gives a value. The first run to feed them builds again."""
        return self._native.inputs_with_defaults()

    @cached_property
    def outputs(self) -> tuple[ValueInfo, ...]:
        """In the model's order. Their types and shapes are inferred, not taken from the file."""
        return self._native.outputs()

    @property
    def metadata(self) -> Metadata:
        return self._native.metadata()

    @property
    def report(self) -> Report:
        return self._native.report()

    @property
    def threads(self) -> int:
        return self._native.threads()

    @property
    def device(self) -> str:
        """Such as "cpu", "cuda:1" or "webgpu"."""
        return self._native.device()

    def save(self, path: PathLike) -> None:
        """Writes an engine file. The path holds either its old content or all of the new."""
        self._native.save(path_text(path))

    def to_bytes(self) -> bytes:
        """The content of an engine file."""
        return self._native.to_bytes()

    def release_memory(self) -> None:
        """Frees the memory that is kept between runs. The next run takes what it needs."""
        self._native.release_memory()

    def __reduce__(self) -> tuple[Callable[..., "Engine"], tuple[object, ...]]:
        if self._pool is not None:
            return _unpickle, (self.to_bytes(), 0, self._pool)
        return _unpickle, (self.to_bytes(), self._asked_threads)

    # An engine is immutable, so it serves as its own copy.
    def __copy__(self) -> "Engine":
        return self

    def __deepcopy__(self, memo: object) -> "Engine":
        return self

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(value.name for value in values) for values in (self.inputs, self.outputs)
        )
        return f"<ferrule.Engine ({inputs}) -> ({outputs})>"


def build(
    model: Source,
    *,
    threads: int = 0,
    precision: str | None = None,
    device: str | None = None,
    shapes: Shapes | None = None,
    min_shapes: Shapes | None = None,
    opt_shapes: Shapes | None = None,
    max_shapes: Shapes | None = None,
    max_batch: int | None = None,
    workspace: int | None = None,
    tune: float = 0,
    calibrate: Samples | None = None,
    max_error: float | None = None,
    on_notice: Callable[[str], object] | None = None,
    on_progress: Callable[[str, int, int], object] | None = None,
    memory_map: bool = False,
    thread_pool: ThreadPool | None = None,
) -> Engine:
    """Builds an engine. With no shapes given, any shapes that the model allows will run.

    An engine file keeps its own options, unless a precision, a device or a limit is given.

    Args:
        model: The path or content of an ONNX, Paddle.js or engine file, or an `onnx.ModelProto`.
        threads: The threads of one run; 0 is one for each core that the process may use.
        precision: "fp32" computes in float32. The lower ones are "fp16" and "bf16", on the CPU
            "int8", and with CUDA "tf32". The default is "fp32", but on a GPU the layers that a
            model has in float16 or bfloat16 keep that type.
        device: "cpu", the default, "cuda" or "webgpu". "cuda:N" and "webgpu:N" choose a GPU.
        shapes: The one shape that each of these inputs may have.
        min_shapes: Lower limits on each axis.
        opt_shapes: The shapes to optimise for.
        max_shapes: Upper limits on each axis.
        max_batch: A limit on the batch size: axis 0 of each input, where that is dynamic.
        workspace: The most bytes that one run may take for intermediate tensors.
        tune: About how many seconds to spend on autotuning: timing kernels, not estimating them.
        calibrate: Typical inputs, to calibrate and measure a lower precision on: several dicts
            as for `run`, or one. Their arrays may be batches of samples along axis 0.
        max_error: The relative L2 error against float32 to allow on those. Layers that would
            exceed it, or that are faster in float32, stay in float32.
        on_notice: Takes each notice, which is otherwise a `ferrule.Notice` warning.
        on_progress: Takes the phase of the build, how much is done, and the total (0 if unknown).
        memory_map: Maps the model's files in place of reading them, so that processes share the
            pages. They must then not be written over while the engine lasts.
        thread_pool: A `ThreadPool` to share with other engines, in place of `threads`.
    """
    if workspace is not None and workspace < 0:
        raise Error(f"workspace is {workspace}, but must be a number of bytes, or None for any")
    with notices(on_notice) as notice:
        open_engine = partial(
            _core.build,
            path_or_content(model),
            threads=threads,
            precision=precision or "",
            device=device or "",
            shapes=dict(shapes or {}),
            min_shapes=dict(min_shapes or {}),
            opt_shapes=dict(opt_shapes or {}),
            max_shapes=dict(max_shapes or {}),
            max_batch=max_batch,
            workspace=workspace,
            tune=tune,
            calibrate=[] if calibrate is None else sample_list(calibrate),
            max_error=max_error,
            notice=notice,
            progress=on_progress,
            memory_map=memory_map,
            thread_pool=_native_pool(thread_pool),
        )
        native = opening_with_wheels(open_engine)
    return Engine(native, threads, thread_pool)


def load(
    engine: Source,
    *,
    threads: int = 0,
    device: str | None = None,
    on_notice: Callable[[str], object] | None = None,
    on_progress: Callable[[str, int, int], object] | None = None,
    memory_map: bool = False,
    thread_pool: ThreadPool | None = None,
) -> Engine:
    """Opens an engine file, from its path or content. The keywords are those of `build`.

    One from another machine or release is built again from the model inside it, with a notice.
    """
    with notices(on_notice) as notice:
        source, pool = path_or_content(engine), _native_pool(thread_pool)
        native = opening_with_wheels(
            lambda: _core.load(source, threads, device or "", notice, on_progress, memory_map, pool)
        )
    return Engine(native, threads, thread_pool)


def set_memory_limit(limit: int | None) -> None:
    """Caps the bytes that models, tensors, packed weights and workspaces take in this process.

    An allocation beyond it raises an `Error` of the kind "limit", and engines stay usable. None
    restores the default: FERRULE_MEMORY_LIMIT if that is set, else all that the machine allows.
    """
    if limit is not None and limit < 0:
        raise Error(f"the memory limit is {limit}, but must be a number of bytes, or None")
    _core.set_memory_limit(limit)


def native_engine(engine: Engine) -> _core.Engine:
    if not isinstance(engine, Engine):
        raise TypeError(f"an engine from ferrule.build is needed, not {type(engine).__name__}")
    return engine._native


def output_names(outputs: Iterable[str]) -> list[str]:
    names = list(outputs)
    if isinstance(outputs, str) or not all(isinstance(name, str) for name in names):
        raise TypeError(f'outputs must be a list of names, such as ["y"], not {outputs!r:.60}')
    return names


def _native_pool(pool: ThreadPool | None) -> _core.ThreadPool | None:
    if not isinstance(pool, ThreadPool | None):
        raise TypeError(f"thread_pool must be a ferrule.ThreadPool, not {type(pool).__name__}")
    return None if pool is None else pool._native


def sample_list(samples: Samples) -> list[dict[str, Any]]:
    is_one = isinstance(samples, Mapping | str | os.PathLike) or hasattr(samples, "shape")
    entries: list[Any] = [samples] if is_one else list(samples)
    for entry in entries:
        if not hasattr(entry, "keys"):
            kind = type(entry).__name__
            raise TypeError(f"calibrate takes inputs by name, as in [{{'x': array}}], not {kind}")
    if not entries:
        raise Error("calibrate is empty. Give a few dozen typical inputs")
    return [dict(entry) for entry in entries]


def _at_most_the_cores(threads: int) -> int:
    return min(threads, len(os.sched_getaffinity(0)))


def _unpickle_pool(threads: int) -> ThreadPool:
    """Pickles name this function, so its name and parameters must stay."""
    return ThreadPool(_at_most_the_cores(threads))


def _unpickle(content: bytes, threads: int, pool: ThreadPool | None = None) -> Engine:
    """Pickles name this function, so its name and parameters must stay."""
    return load(content, threads=_at_most_the_cores(threads), thread_pool=pool)

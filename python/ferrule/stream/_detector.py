"""A detection pipeline, as an iterator over frames and their boxes."""

import contextlib
import os
import warnings
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ferrule import _core
from ferrule._engine import Engine, load
from ferrule._errors import Error, Notice
from ferrule._nvidia import opening_with_wheels
from ferrule._sources import PathLike, Source, path_text
from ferrule.stream._preprocessor import Pixels
from ferrule.stream._recipe import DECODING, PREPROCESSING, make_recipe

# Waits are short, because Python handles Ctrl-C only between them.
_WAIT_SECONDS = 0.1


@dataclass(frozen=True)
class Detection:
    """`box` is x1, y1, x2, y2, in pixels of the upright picture."""

    class_id: int
    label: str
    score: float
    box: tuple[float, float, float, float]


@dataclass(frozen=True)
class Frame:
    """A frame keeps its picture in memory, so from a long stream keep only the detections."""

    source: str
    number: int
    timestamp: float
    detections: list[Detection]
    _picture: _core.Picture = field(repr=False, compare=False)

    def picture(self) -> Pixels:
        """A new array of height x width x RGB."""
        return self._picture.to_rgb()


@dataclass(frozen=True)
class StageStatistics:
    """Latencies are the seconds of work on a frame or a batch."""

    name: str
    frames: int
    mean_latency: float
    max_latency: float
    mean_batch: float
    mean_queue_depth: float
    max_queue_depth: int
    drops: int


@dataclass(frozen=True)
class Statistics:
    """`failures` are the sources that were damaged or lost, each with the cause."""

    seconds: float
    frames: int
    stages: list[StageStatistics]
    failures: list[str]


def _drain(native: _core.Detector, warnings_due: list[str]) -> None:
    native.stop()
    while not native.is_done():
        with contextlib.suppress(Error):
            native.receive(_WAIT_SECONDS)
    for text in warnings_due:
        warnings.warn(text, Notice, stacklevel=1)


class Detector:
    """A running pipeline, from `detect` or `load_pipeline`.

    Iterate over it; `with` or `close` ends it early.
    """

    __module__ = "ferrule.stream"

    def __init__(self, native: _core.Detector, on_notice: Callable[[str], object] | None) -> None:
        self._native = native
        self._on_notice = on_notice
        self._has_given_frames = False
        self._warnings_due = ["the detector has ended unused. Iterate over it to run it to its end"]
        # A custom operator on the pipeline's threads may need the GIL, so the threads must end
        # before the pipeline is freed.
        self._end = weakref.finalize(self, _drain, native, self._warnings_due)

    def __iter__(self) -> "Detector":
        return self

    def __next__(self) -> Frame:
        self._warnings_due.clear()
        while True:
            is_done = self._native.is_done()
            parts = self._native.receive(_WAIT_SECONDS)
            self._pass_notices_on()
            if parts is not None:
                self._has_given_frames = True
                source, number, timestamp, found, picture = parts
                return Frame(
                    source, number, timestamp, [Detection(*each) for each in found], picture
                )
            if is_done:
                if not self._has_given_frames and (failures := self.statistics.failures):
                    raise Error(failures[0], "file")
                raise StopIteration

    def _pass_notices_on(self) -> None:
        for text in self._native.take_notices():
            if self._on_notice is None:
                warnings.warn(text, Notice, stacklevel=3)
            else:
                self._on_notice(text)

    @property
    def statistics(self) -> Statistics:
        seconds, frames, stages, failures = self._native.statistics()
        return Statistics(seconds, frames, [StageStatistics(*each) for each in stages], failures)

    def close(self) -> None:
        """Stops the sources, and returns once the output files are complete."""
        self._end()
        self._native.receive(0)  # Raises the error of a stage that failed.
        self._pass_notices_on()

    def __enter__(self) -> "Detector":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _check_file(path: object, role: str, jsonl: PathLike | None) -> None:
    """Refuses a URL (without quoting its secrets), and a file that the records would overwrite."""
    if not isinstance(path, str | os.PathLike):
        return
    text = path_text(path)
    if (shown := _core.public_name(text)) != text:
        raise Error(f"there is no file {shown}: {role}", "file")
    with contextlib.suppress(OSError):
        if jsonl and Path(text).samefile(path_text(jsonl)):
            raise Error(
                f"{text} is read, and would be written over. Choose another path for the results"
            )


def detect(
    model: Engine | Source,
    sources: PathLike | Iterable[PathLike],
    *,
    preset: str | None = None,
    loop: int = 1,
    reconnect: float | None = None,
    batch: int = 4,
    wait: float = 0.005,
    jsonl: PathLike | None = None,
    annotate: PathLike | None = None,
    on_notice: Callable[[str], object] | None = None,
    **options: Any,
) -> Detector:
    """Starts a detector on videos, pictures, folders or cameras. The options are the command's.

    `"NAME=ADDRESS"` names a source. Without a name, a frame's `source` is its path, or only the
    scheme, host and port of its address.

    A model's file is run on several frames at once, with a thread each. Give an engine to choose
    its threads or its device. A source that fails is a `Notice` while the others go on, and an
    `Error` if no frame comes at all.
    """
    _check_file(model, "the model must be a file, and come before the sources", jsonl)
    _check_file(options.get("labels"), "the labels must be a file or a list", jsonl)
    recipe = make_recipe(preset, options, PREPROCESSING + DECODING)
    engine = model if isinstance(model, Engine) else load(model, threads=1, on_notice=on_notice)
    listed = [sources] if isinstance(sources, str | os.PathLike) else sources
    names = [path_text(source) for source in listed]
    files = path_text(jsonl or ""), path_text(annotate or "")
    native = _core.Detector(engine._native, names, recipe, loop, reconnect, batch, wait, *files)
    return Detector(native, on_notice)


def load_pipeline(
    path: PathLike,
    *,
    stages: str | Iterable[str] = (),
    threads: int = 0,
    encoding: str | None = None,
    on_notice: Callable[[str], object] | None = None,
) -> Detector:
    """Starts the pipeline that a YAML file describes, as `ferrule stream` does.

    Args:
        path: The pipeline file. An `Error` gives the line of a mistake in it.
        stages: The stages whose frames to iterate over. By default, each source or decode stage
            that no decode stage comes after, so a frame comes once from each branch.
        threads: The cores for the whole pipeline; 0 is all that the process may use.
        encoding: That of the file and of its labels, if it is not UTF-8.
        on_notice: Takes each notice, which is otherwise a `ferrule.Notice` warning.
    """
    names = [stages] if isinstance(stages, str) else list(stages)
    native = opening_with_wheels(
        lambda: _core.Detector(path_text(path), names, threads, encoding or "")
    )
    return Detector(native, on_notice)

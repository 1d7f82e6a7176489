"""Runs that keep state from one to the next."""

import threading
from collections.abc import Iterable, Mapping
from typing import Any

from ferrule import _core
from ferrule._engine import Engine, native_engine, output_names


class Context:
    """One caller's state for an engine: a decoder's KV cache, or a streaming model's memory.

    Each run that succeeds replaces each state, an input, by its output. A KV cache grows in place.
    A state starts as an empty cache or as zeros, unless a run is given a value for it.

    Args:
        engine: The engine, which other contexts may share.
        states: The name of each such input, with that of its output. By default they are the
            decoder's caches, found by the names that exporters give them.
    """

    __module__ = "ferrule"

    def __init__(self, engine: Engine, states: Mapping[str, str] | None = None) -> None:
        native = native_engine(engine)
        self._states = native.caches() if states is None else dict(states)
        self._native = _core.Context(native)
        for name, output in self._states.items():
            self._native.keep_state(name, output)
        kept = set(self._states.values())
        self._outputs = [value.name for value in engine.outputs if value.name not in kept]
        self._lock = threading.Lock()

    @property
    def states(self) -> dict[str, str]:
        return dict(self._states)

    def run(
        self,
        inputs: Mapping[str, Any],
        *,
        outputs: Iterable[str] | None = None,
        cancel: threading.Event | None = None,
    ) -> dict[str, Any]:
        """As `Engine.run`. By default it returns the outputs that are not states."""
        names = self._outputs if outputs is None else output_names(outputs)
        with self._lock:
            return self._native.run(dict(inputs), {}, cancel, names)

    def state(self, name: str) -> Any:
        """A copy of the state with this input's name. None before it has started."""
        with self._lock:
            return self._native.state(name)

    def truncate(self, length: int) -> None:
        """Forgets all but the first `length` positions. Every state must be a KV cache."""
        with self._lock:
            self._native.truncate_state(length)

    def reset(self) -> None:
        """Lets every state start again."""
        with self._lock:
            self._native.reset_state()

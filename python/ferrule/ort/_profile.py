"""The file that `enable_profiling` asks for."""

import json
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


class Profile:
    """The times of a session's build and of its runs, as a trace that Perfetto opens."""

    def __init__(self, prefix: str) -> None:
        self.start_time_ns = time.time_ns()
        self._start = time.perf_counter_ns()
        self._path = f"{prefix}_{self.start_time_ns}.json"
        self._events: list[dict[str, Any]] = []

    @contextmanager
    def event(self, name: str) -> Iterator[None]:
        start = time.perf_counter_ns()
        yield
        self._events.append(
            {
                "cat": "Session",
                "name": name,
                "ph": "X",
                "pid": os.getpid(),
                "tid": threading.get_native_id(),
                "ts": (start - self._start) // 1000,
                "dur": (time.perf_counter_ns() - start) // 1000,
                "args": {},
            }
        )

    def write(self) -> str:
        Path(self._path).write_text(json.dumps(self._events))
        return self._path

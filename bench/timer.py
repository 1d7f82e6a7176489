"""One runtime on one model, in a process that is stopped between its rounds.

While the process is stopped, its spinning threads cannot disturb another runtime. Keeping it alive
allows many short rounds, so that the load of a busy machine affects every runtime alike.
"""

import multiprocessing
import os
import signal
import statistics
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

from runtimes import IMPORTERS, Run
from workloads import Workload

FEWEST_RUNS = 3


def median_milliseconds(run: Run, workload: Workload, seconds: float) -> float:
    """The median time of runs that last about this long in all, after a warm-up."""
    for duration, fewest in ((seconds / 3, 1), (seconds, FEWEST_RUNS)):
        times: list[float] = []
        end = time.perf_counter() + duration
        while len(times) < fewest or time.perf_counter() < end:
            start = time.perf_counter()
            outputs = workload.drive(run)
            times.append(time.perf_counter() - start)
        workload.check(outputs)
    return statistics.median(times) * 1000


def serve(pipe: Connection, runtime: str, workload: Workload, threads: int) -> None:
    """Receives the length of each round, and sends back its median time or an error's text."""
    run = None
    while True:
        seconds = pipe.recv()
        try:
            run = run or IMPORTERS[runtime]().load(workload.path, threads, workload.precision)
            pipe.send(median_milliseconds(run, workload, seconds))
        except Exception as error:
            pipe.send(str(error))


class PausedProcess:
    """Runs `server(pipe, *arguments)`, which answers each question, or sends an error's text."""

    def __init__(self, server: Callable[..., None], *arguments: object) -> None:
        os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy's thread pool would spin too.
        self._pipe, far_end = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("spawn").Process(
            target=server, args=(far_end, *arguments)
        )
        self._process.start()
        far_end.close()

    def ask(self, question: object) -> Any:
        assert self._process.pid is not None
        os.kill(self._process.pid, signal.SIGCONT)
        self._pipe.send(question)
        answer = self._pipe.recv()
        os.kill(self._process.pid, signal.SIGSTOP)
        if isinstance(answer, str):
            raise RuntimeError(answer)
        return answer

    def close(self) -> None:
        self._process.kill()
        self._process.join()


class Timer(PausedProcess):
    def __init__(self, runtime: str, workload: Workload, threads: int) -> None:
        super().__init__(serve, runtime, workload, threads)

    def time_round(self, seconds: float) -> float:
        return float(self.ask(seconds))

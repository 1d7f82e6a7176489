"""Times the CPU back end beside ONNX Runtime on more and more cores, and prints a Markdown table.

The method is that of compare.py, with fewer rounds. scripts/gpu-check runs it.
"""

import argparse
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from networks import DEFAULT_FOLDER, any_batch_path
from report import print_heading, print_row, print_setting
from runtimes import FERRULE, ONNXRUNTIME
from timer import Timer
from workloads import Workload, make_workload, positive, with_expected

RUNTIMES = (FERRULE, ONNXRUNTIME)


def at_batch_one(model: Path, folder: Path) -> Workload:
    """Fixes the model's input shapes, because both runtimes are faster with static shapes."""
    from ferrule.graph import OnnxGraph  # runtimes.py has put the build on the path by now.

    graph = OnnxGraph(model)
    graph.fix_dimension("batch", 1)
    graph.save(folder / "model.onnx")
    return with_expected(make_workload(folder / "model.onnx", {}))


def time_all(
    workload: Workload, counts: list[int], rounds: int, seconds: float
) -> dict[tuple[str, int], float]:
    """The best median of each runtime on each number of threads."""
    with ExitStack() as stack:
        timers = {
            (runtime, threads): stack.enter_context(closing(Timer(runtime, workload, threads)))
            for threads in counts
            for runtime in RUNTIMES
        }
        # The first round loads the model and is not counted, so all timers run it at once.
        with ThreadPoolExecutor(len(timers)) as pool:
            list(pool.map(lambda timer: timer.time_round(0), timers.values()))
        medians = [
            {key: timer.time_round(seconds) for key, timer in timers.items()} for _ in range(rounds)
        ]
    return {key: min(each[key] for each in medians) for key in timers}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", help="networks exported with --any-batch, or files")
    parser.add_argument("--folder", type=Path, default=DEFAULT_FOLDER)
    parser.add_argument("--threads", type=positive, nargs="+", default=[1, 2, 4, 8, 16])
    parser.add_argument("--rounds", type=positive, default=2)
    parser.add_argument("--seconds", type=float, default=0.15, help="the length of a round")
    arguments = parser.parse_args()
    cores = len(os.sched_getaffinity(0))
    counts = sorted({min(threads, cores) for threads in arguments.threads})

    method = f"the best median of {arguments.rounds} rounds"
    print_setting(RUNTIMES, ", ".join(map(str, counts)), method)
    titles = (
        "model|threads|Ferrule, ms|ONNX Runtime, ms|speed over it|Ferrule's scaling|its scaling"
    )
    print_heading(titles.split("|"))
    status = 0
    for model in arguments.models:
        try:
            with tempfile.TemporaryDirectory() as folder:
                workload = at_batch_one(any_batch_path(model, arguments.folder), Path(folder))
                times = time_all(workload, counts, arguments.rounds, arguments.seconds)
        except Exception as error:
            print(f"{model} fails: {error!r:.1000}", file=sys.stderr)
            status = 1
            continue
        for threads in counts:
            ours, theirs = (times[runtime, threads] for runtime in RUNTIMES)
            gains = (times[runtime, counts[0]] / times[runtime, threads] for runtime in RUNTIMES)
            figures = (f"{figure:.2f}" for figure in (ours, theirs, theirs / ours, *gains))
            print_row([Path(model).stem, str(threads), *figures])
    return status


if __name__ == "__main__":
    sys.exit(main())

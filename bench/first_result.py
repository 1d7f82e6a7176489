"""Measures the time from opening a file to its first result, and prints a Markdown table.

Each measurement is made in a new process, after its imports and with the file in the system's
cache; rounds are interleaved, medians are reported, and every result is checked. Memory is what the
process's peak resident size grew by, so it includes the pages of mapped files that were read.
"""

import argparse
import re
import statistics
import tempfile
import time
from pathlib import Path

from report import print_heading, print_row, print_setting
from runtimes import FERRULE, IMPORTERS, ONNXRUNTIME, in_new_process
from sets import chosen_workloads
from workloads import Workload, add_arguments, with_expected


def megabytes(field: str) -> float:
    sizes = dict(re.findall(r"(\w+):\s*(\d+) kB", Path("/proc/self/status").read_text()))
    return int(sizes[field]) * 1024 / 1e6


def save_engine(model: Path, engine: Path, threads: int) -> None:
    import ferrule

    ferrule.build(model, threads=threads).save(engine)


def first_result(runtime: str, path: Path, workload: Workload, threads: int) -> tuple[float, float]:
    """The time to the first result in milliseconds, and the memory used in megabytes."""
    load = IMPORTERS[runtime]().load
    resident = megabytes("VmRSS")
    start = time.perf_counter()
    run = load(path, threads)  # Kept in a variable, so that its destructor is not timed.
    outputs = workload.drive(run)
    elapsed = time.perf_counter() - start
    added = megabytes("VmHWM") - resident
    workload.check(outputs)
    return elapsed * 1000, added


def measure_row(workload: Workload, threads: int, rounds: int) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        engine = Path(folder) / "model.engine"
        in_new_process(save_engine, workload.path, engine, threads)
        ways = [(FERRULE, engine), (FERRULE, workload.path), (ONNXRUNTIME, workload.path)]
        results = [
            [in_new_process(first_result, *way, workload, threads) for way in ways]
            for _ in range(rounds)
        ]
    by_way = list(zip(*results, strict=True))
    times = [statistics.median(elapsed for elapsed, _ in way) for way in by_way]
    memory = [statistics.median(added for _, added in way) for way in by_way]
    sooner = [times[-1] / elapsed for elapsed in times[:-1]]
    return [*times, *sooner, *memory, memory[0] / memory[-1]]


def format_row(figures: list[float]) -> list[str]:
    return [f"{figure:.{2 if figure < 20 else 0}f}" for figure in figures]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser, ("resnet50", "minilm_l6"))
    arguments = parser.parse_args()
    workloads = chosen_workloads(arguments)
    ways = ["saved engine", "ONNX file", "ONNX Runtime"]
    method = f"the median of {arguments.rounds} new processes"
    print_setting([FERRULE, ONNXRUNTIME], arguments.threads, method)
    print_heading(
        [
            "model",
            *(f"{way}, ms" for way in ways),
            *(f"{way}, times sooner" for way in ways[:-1]),
            *(f"{way}, MB" for way in ways),
            "saved engine's share of memory",
        ]
    )
    rows = []
    for workload in workloads:
        rows.append(measure_row(with_expected(workload), arguments.threads, arguments.rounds))
        print_row([workload.name, *format_row(rows[-1])])
    means = [statistics.geometric_mean(column) for column in zip(*rows, strict=True)]
    print_row(["**geometric mean**", *format_row(means)])


if __name__ == "__main__":
    main()

"""Times published packages, unchanged, on ONNX Runtime and under `python -m ferrule.ort`.

Run `scripts/check-full packages` first: it installs them, and checks their results.
"""

import argparse
import os
import statistics
from collections import defaultdict

from package_programs import MODELS, RUNTIMES, run_program
from report import print_heading, print_row, processor_name

PROGRAMS = {
    "optimum": "use_optimum.py",
    "sentence-transformers": "use_sentence_transformers.py",
    "fastembed": "use_fastembed.py",
    "onnxruntime-genai": "use_genai.py",
    "sherpa-onnx": "use_sherpa.py",
    "ultralytics": "use_ultralytics.py",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--packages", nargs="+", choices=PROGRAMS, default=list(PROGRAMS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=2, help="of each task in a round")
    options = parser.parse_args()
    cores = len(os.sched_getaffinity(0))
    print(f"{cores} cores of {processor_name()}; medians of {options.rounds} interleaved rounds.\n")
    print_heading(["package and task", "Ferrule, ms", "ONNX Runtime, ms", "speed-up"])
    for package in options.packages:
        times: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for runtime in RUNTIMES * options.rounds:
            report = run_program(runtime, PROGRAMS[package], MODELS, timed_seconds=options.seconds)
            for task, seconds in report["seconds"].items():
                times[task][runtime].append(seconds * 1000)
        for task, rounds in times.items():
            ours, theirs = (statistics.median(rounds[runtime]) for runtime in RUNTIMES)
            print_row(
                [f"{package}: {task}", f"{ours:.1f}", f"{theirs:.1f}", f"{theirs / ours:.2f}"]
            )


if __name__ == "__main__":
    main()

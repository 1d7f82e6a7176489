"""Times the WebGPU back end beside the CPU's, and prints Markdown. scripts/gpu-check runs it.

A time is the median of whole runs, from inputs on the host to outputs on the host. Outputs are
checked against ONNX Runtime's on the CPU, and the exit status is 1 if one is wrong.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from gpu import MOST_ERRORS, Samples, make_samples, profile_table
from networks import DEFAULT_FOLDER, any_batch_path
from report import print_heading, print_row
from runtimes import BUILD


def measure(engine: Any, samples: Samples, seconds: float) -> tuple[float, float]:
    """The median milliseconds after a warm-up, and the relative L2 error."""
    for length in (seconds / 3, seconds):
        times: list[float] = []
        end = time.perf_counter() + length
        while (start := time.perf_counter()) < end or len(times) < 3:
            outputs = engine.run(samples.inputs)
            times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000, samples.error_of(next(iter(outputs.values())))


def profile_of(engine: Any) -> str:
    with tempfile.TemporaryDirectory() as folder:
        engine.save(path := Path(folder) / "engine")
        command: list[str | Path] = [BUILD / "bin/ferrule", "bench", path, "--iterations=3"]
        printed = subprocess.check_output([*command, "--profile", "--json"])
    return profile_table(json.loads(printed)["steps"])


def time_model(name: str, arguments: argparse.Namespace, profiles: list[str]) -> bool:
    """Prints a row for each batch and precision, and returns whether all were right."""
    import ferrule  # runtimes.py has put the build on the path by now.

    path = any_batch_path(name, arguments.folder)
    samples, is_right = make_samples(path), True
    for size in arguments.batches:
        batch = samples.batch(size)
        shapes = {key: x.shape for key, x in batch.inputs.items()}
        on_cpu, _ = measure(ferrule.build(path, shapes=shapes), batch, arguments.seconds)
        for precision in arguments.precisions:
            case = f"{Path(name).stem}, batch {size}, {precision}"
            times, errors = [], []
            for tune in (0, arguments.tune):
                engine = ferrule.build(
                    path, device="webgpu", precision=precision, shapes=shapes, tune=tune
                )
                milliseconds, error = measure(engine, batch, arguments.seconds)
                times.append(milliseconds)
                errors.append(error)
            is_wrong = not all(error <= MOST_ERRORS[precision] for error in errors)
            is_right &= not is_wrong
            figures = [f"{each:.3f}" for each in (*times, on_cpu)] + [f"{on_cpu / times[0]:.2f}"]
            print_row([case, *figures, f"{max(errors):.1e}", "wrong" * is_wrong])
            if arguments.profile:
                profiles.append(f"### {case}: {engine.report.target}\n\n{profile_of(engine)}")
    return is_right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", help="networks exported with --any-batch, or files")
    parser.add_argument("--folder", type=Path, default=DEFAULT_FOLDER)
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 32])
    precisions = ["fp16", "fp32"]
    parser.add_argument("--precisions", nargs="+", choices=precisions, default=precisions)
    parser.add_argument("--seconds", type=float, default=0.25, help="how long to time each")
    parser.add_argument("--tune", type=float, default=5, help="the seconds for each tuned build")
    parser.add_argument("--no-profile", dest="profile", action="store_false")
    arguments = parser.parse_args()
    titles = "case|WebGPU, ms|tuned, ms|CPU in fp32, ms|speed over the CPU|error|problems"
    print_heading(titles.split("|"))
    profiles: list[str] = []
    try:
        verdicts = [time_model(name, arguments, profiles) for name in arguments.models]
    finally:  # An interrupt leaves what was measured.
        print("", *profiles, sep="\n", flush=True)
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())

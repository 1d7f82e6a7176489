"""Times Ferrule beside PyTorch on a GPU, and prints Markdown. scripts/gpu-check runs it.

Inputs and outputs stay on the GPU, and a time is the median of starting a run and waiting for it.
Only one thing uses the GPU at a time. Both sides' outputs are checked against ONNX Runtime's on the
CPU. The exit status is 1 for a wrong output or a missed target, and else 77 without PyTorch's side.
"""

import argparse
import importlib
import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from networks import DEFAULT_FOLDER, any_batch_path
from numpy.typing import NDArray
from report import print_heading, print_row
from runtimes import BUILD, Inputs, import_onnxruntime
from workloads import make_inputs

NOT_COMPARED = 77
# Untrained networks magnify rounding, to a few percent in float16 however it is done. So the limits
# on the relative L2 error only find a wrong result, and PyTorch's error sets a finer one.
MOST_ERRORS = {"fp16": 0.15, "tf32": 0.15, "fp32": 1e-3}
MOST_ERROR_RATIO = 2
NEGLIGIBLE_ERROR = 1e-4
# A batch cycles through this many different samples. No tile's size is a multiple of the number.
SAMPLES = 5


@dataclass(frozen=True)
class Samples:
    inputs: Inputs
    output: NDArray[Any]

    def batch(self, size: int) -> "Samples":
        rows = np.arange(size) % SAMPLES
        return Samples({name: x[rows] for name, x in self.inputs.items()}, self.output[rows])

    def error_of(self, output: NDArray[Any]) -> float:
        return float(np.linalg.norm(output.ravel() - self.output.ravel())) / float(
            np.linalg.norm(self.output)
        )


@dataclass
class Case:
    model: str
    batch: int
    precision: str
    # By runtime.
    milliseconds: dict[str, float] = field(default_factory=dict)
    errors: dict[str, float] = field(default_factory=dict)
    build_seconds: float | None = None
    layout: str = ""
    failures: list[str] = field(default_factory=list)
    details: str = ""

    def __str__(self) -> str:
        return f"{Path(self.model).stem}, batch {self.batch}, {self.precision}"

    @property
    def ratio(self) -> float | None:
        times = self.milliseconds
        return times["PyTorch"] / times["Ferrule"] if len(times) == 2 else None

    @property
    def target(self) -> float | None:
        """The lowest ratio of Ferrule's speed to PyTorch's that meets the target."""
        if self.model not in ("resnet50", "bert_base"):
            return None
        if (self.batch, self.precision) == (1, "fp16"):
            return 1.2
        return 1.0 if self.batch == 32 or self.precision == "fp32" else None

    def problems(self) -> list[str]:
        most = MOST_ERRORS[self.precision]
        found = [f"{who} is wrong" for who, error in self.errors.items() if not error <= most]
        if len(self.errors) == 2 and self.errors["Ferrule"] > max(
            MOST_ERROR_RATIO * self.errors["PyTorch"], NEGLIGIBLE_ERROR
        ):
            found.append("less accurate")
        if self.ratio and self.target and self.ratio < self.target:
            found.append("too slow")
        return self.failures + found


def make_samples(path: Path) -> Samples:
    one = make_inputs(path, {})
    inputs = make_inputs(path, {name: (SAMPLES, *x.shape[1:]) for name, x in one.items()})
    for name, x in inputs.items():
        if "mask" in name:
            for row in range(SAMPLES):
                x[row, -1 - row :] = 0
    return Samples(inputs, import_onnxruntime().load(path, 0)(inputs)[0])


def output_of(case: Case, *command: object) -> str:
    """Notices and errors go into the case's details."""
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, check=False)
    if done.stderr:
        case.details += f"```\n{done.stderr.strip()}\n```\n\n"
    done.check_returncode()
    return done.stdout


def profile_table(steps: list[dict[str, Any]]) -> str:
    """Steps with the same kernel and shapes share a row, and the slowest come first."""
    groups = defaultdict(list)
    for step in steps:
        shapes = f"{', '.join(step['inputs'][:2])} -> {', '.join(step['outputs'][:1])}"
        if step["kernel"] != "free":
            groups[f"{step['operator']} | {step['device']} {step['kernel']} | {shapes}"].append(
                step
            )
    rows = []
    for title, group in groups.items():
        ms, flops = (sum(step[key] for step in group) for key in ("ms", "flops"))
        figures = f"{len(group)} | {1000 * ms / len(group):.1f} | {1000 * ms:.0f}"
        rate = f"{flops / ms / 1e9:.1f}" if flops and ms else ""
        rows.append((ms, f"| {title} | {figures} | {rate} |\n"))
    return (
        "| operator | kernel | shapes | steps | µs each | µs in all | TFLOP/s |\n"
        "|---|---|---|---:|---:|---:|---:|\n" + "".join(row for _, row in sorted(rows)[::-1])
    )


def time_ferrule(case: Case, samples: Samples, arguments: argparse.Namespace) -> None:
    model = any_batch_path(case.model, arguments.folder)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for index, x in enumerate(samples.inputs.values()):
            x.tofile(folder / f"input{index}")
        shapes = [" ".join(map(str, [key, *x.shape])) for key, x in samples.inputs.items()]
        figures = output_of(
            case, arguments.timer, model, case.precision, folder, arguments.seconds, *shapes
        )
        case.build_seconds, case.milliseconds["Ferrule"] = map(float, figures.split())
        case.errors["Ferrule"] = samples.error_of(np.fromfile(folder / "output0", np.float32))
        if arguments.profile:
            bench = [BUILD / "bin/ferrule", "bench", folder / "engine", "--iterations=9"]
            profile = json.loads(output_of(case, *bench, "--profile", "--json"))
            case.details += profile_table(profile["steps"])


def load_pytorch(models: list[str]) -> ModuleType:
    """Takes some seconds, and starts no work on the GPU."""
    pytorch = importlib.import_module("gpu_pytorch")
    pytorch.torch.set_num_threads(2)
    for model in models:
        pytorch.prepared(model)
    return pytorch


def time_pytorch(case: Case, samples: Samples, pytorch: ModuleType, seconds: float) -> None:
    result = pytorch.time_network(case.model, samples.inputs, case.precision, seconds)
    case.milliseconds["PyTorch"], output, case.layout = result
    case.errors["PyTorch"] = samples.error_of(output)


def measure(
    cases: list[Case], pytorch: Future[ModuleType] | None, arguments: argparse.Namespace
) -> None:
    samples = {
        model: make_samples(any_batch_path(model, arguments.folder)) for model in arguments.models
    }
    # Ferrule's cases of a precision come first, so that PyTorch has time to load.
    for precision in arguments.precisions:
        for who in ["Ferrule", "PyTorch"] if pytorch else ["Ferrule"]:
            for case in (each for each in cases if each.precision == precision):
                batch, start = samples[case.model].batch(case.batch), time.monotonic()
                try:
                    if pytorch and who == "PyTorch":
                        time_pytorch(case, batch, pytorch.result(), arguments.seconds)
                    else:
                        time_ferrule(case, batch, arguments)
                except Exception as error:
                    case.failures.append(f"{who} fails")
                    case.details = f"```\n{who}: {error!r:.2000}\n```\n\n{case.details}"
                print(f"{case}: {who} took {time.monotonic() - start:.1f} s", file=sys.stderr)


def print_results(cases: list[Case]) -> None:
    def cell(value: float | None, style: str) -> str:
        return "" if value is None else format(value, style)

    titles = "case|Ferrule, ms|PyTorch, ms|layout|ratio|target|error|PyTorch's|build, s|problems"
    print_heading(titles.split("|"))
    for case in cases:
        print_row(
            [
                str(case),
                *(cell(case.milliseconds.get(who), ".3f") for who in ("Ferrule", "PyTorch")),
                case.layout,
                cell(case.ratio, ".2f"),
                cell(case.target, ".1f"),
                *(cell(case.errors.get(who), ".1e") for who in ("Ferrule", "PyTorch")),
                cell(case.build_seconds, ".1f"),
                ", ".join(case.problems()),
            ]
        )
    for case in cases:
        if case.details:
            print(f"\n### {case}\n\n{case.details.strip()}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", help="networks exported with --any-batch, or files")
    parser.add_argument("--folder", type=Path, default=DEFAULT_FOLDER)
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 32])
    parser.add_argument("--precisions", nargs="+", choices=MOST_ERRORS, default=list(MOST_ERRORS))
    parser.add_argument("--seconds", type=float, default=0.25, help="how long to time each")
    parser.add_argument("--timer", type=Path, default=BUILD / "bench/ferrule_gpu_time")
    parser.add_argument("--no-pytorch", dest="pytorch", action="store_false")
    parser.add_argument("--no-profile", dest="profile", action="store_false")
    arguments = parser.parse_args()
    cases = [
        Case(model, batch, precision)
        for precision in arguments.precisions
        for batch in arguments.batches
        for model in arguments.models
    ]
    with ThreadPoolExecutor(1) as loader:
        pytorch = loader.submit(load_pytorch, arguments.models) if arguments.pytorch else None
        try:
            measure(cases, pytorch, arguments)
        finally:  # An interrupt leaves what was measured.
            print_results(cases)
            sys.stdout.flush()
    if any(case.problems() for case in cases):
        return 1
    return 0 if pytorch else NOT_COMPARED


if __name__ == "__main__":
    sys.exit(main())

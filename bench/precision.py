"""Times int8 and bf16 beside the peers and Ferrule's own float32, each with its error.

The error is the relative L2 distance from ONNX Runtime's outputs for the float32 model. The int8
files are made by ONNX Runtime's quantizer, and are the same for every runtime.
"""

import argparse
import logging
import statistics
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from report import print_heading, print_row, print_setting
from runtimes import (
    FERRULE,
    IMPORTERS,
    ONNXRUNTIME,
    OPENVINO,
    TITLES,
    Inputs,
    Outputs,
    in_new_process,
)
from timer import Timer
from workloads import Workload, add_arguments, make_workload, model_path, with_expected

MODELS = {
    "int8": ("resnet50", "mobilenetv2", "minilm_l6", "bert_base"),
    "bf16": ("resnet50", "vit_b16", "minilm_l6", "bert_base"),
    "fp16": ("resnet50", "vit_b16", "minilm_l6", "bert_base"),
}
PEERS = {"int8": [ONNXRUNTIME, OPENVINO], "bf16": [OPENVINO], "fp16": []}


@dataclass(frozen=True)
class LossyWorkload(Workload):
    most_error: float = np.inf

    def error(self, outputs: Outputs) -> float:
        return max(
            float(np.linalg.norm(found - wanted) / np.linalg.norm(wanted))
            for found, wanted in zip(outputs, self.expected, strict=True)
        )

    def check(self, outputs: Outputs) -> None:
        if not self.error(outputs) <= self.most_error:
            raise ValueError(f"its error is {self.error(outputs)}, not {self.most_error}")


def measure_error(runtime: str, workload: LossyWorkload, threads: int) -> float:
    run = IMPORTERS[runtime]().load(workload.path, threads, workload.precision)
    return workload.error(workload.drive(run))


def quantize(workload: Workload, target: Path) -> None:
    """Quantizes an image model to QDQ with per-channel scales, and any other model dynamically."""
    from onnxruntime import quantization

    logging.disable(logging.WARNING)
    ((name, first), *_) = workload.calls[0].items()
    if first.dtype.kind != "f":
        quantization.quantize_dynamic(workload.path, target)
        return

    class Pictures:
        def __init__(self) -> None:
            self.left: Iterator[Inputs] = (
                {name: np.random.default_rng(seed).standard_normal(first.shape, np.float32)}
                for seed in range(8)
            )

        def get_next(self) -> Inputs | None:
            return next(self.left, None)

    # ONNX Runtime is at its fastest on x86 with unsigned activations.
    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(
        workload.path, target, Pictures(), per_channel=True, activation_type=unsigned
    )


def in_precision(fp32: LossyWorkload, precision: str, folder: Path) -> LossyWorkload:
    if precision != "int8":
        return replace(fp32, precision=precision)
    path = folder / f"{fp32.name}.int8.onnx"
    if not path.exists():
        partial = path.with_suffix(".partial")
        in_new_process(quantize, fp32, partial)
        partial.rename(path)
    return replace(fp32, path=path)


def measure(
    runs: list[tuple[str, LossyWorkload]], arguments: argparse.Namespace
) -> list[tuple[float, float]]:
    """The time in milliseconds and the error of each run. No round may have a larger error."""
    errors = [in_new_process(measure_error, *run, arguments.threads) for run in runs]
    with ExitStack() as stack:
        timers = [
            stack.enter_context(
                closing(Timer(runtime, replace(work, most_error=1.01 * error), arguments.threads))
            )
            for (runtime, work), error in zip(runs, errors, strict=True)
        ]
        rounds = [[timer.time_round(0.2) for timer in timers] for _ in range(arguments.rounds)]
    return list(zip(map(min, zip(*rounds, strict=True)), errors, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("precision", choices=MODELS)
    add_arguments(parser, ())
    parser.set_defaults(rounds=10)
    arguments = parser.parse_args()
    peers = PEERS[arguments.precision]
    runtimes = [FERRULE, *peers]
    print_setting(runtimes, arguments.threads, f"the best median of {arguments.rounds} rounds")
    rivals = ["its float32", *(["the faster peer"] if peers else [])]
    print_heading(
        [
            "model",
            *(f"{TITLES[runtime]}, ms (error)" for runtime in runtimes),
            "Ferrule in float32, ms",
            *(f"speed over {rival}" for rival in rivals),
        ]
    )
    all_ratios = []
    for name in arguments.models or MODELS[arguments.precision]:
        path = model_path(name, arguments.folder)
        fp32 = LossyWorkload(**vars(with_expected(make_workload(path, arguments.shapes))))
        reduced = in_precision(fp32, arguments.precision, arguments.folder)
        *results, (fp32_time, _) = measure(
            [*((r, reduced) for r in runtimes), (FERRULE, fp32)], arguments
        )
        ours, *theirs = (time for time, _ in results)
        ratios = [fp32_time / ours, *([min(theirs) / ours] if peers else [])]
        all_ratios.append(ratios)
        cells = [f"{time:.2f} ({error:.2g})" for time, error in results]
        print_row([fp32.name, *cells, f"{fp32_time:.2f}", *(f"{ratio:.2f}" for ratio in ratios)])
    means = [f"**{statistics.geometric_mean(each):.2f}**" for each in zip(*all_ratios, strict=True)]
    print_row(["**geometric mean**", *[""] * (len(runtimes) + 1), *means])


if __name__ == "__main__":
    main()

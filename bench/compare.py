"""Times Ferrule beside ONNX Runtime and OpenVINO, and prints a Markdown table.

Each runtime has a process to itself, and their rounds are interleaved. A runtime's time
is the best of its rounds' medians. Outputs are checked in every round: a wrong answer has no time.
"""

import argparse
import statistics
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

from chart import ratio_chart
from networks import GFLOP, SEVEN
from report import print_heading, print_row, print_setting
from runtimes import BUILD, FERRULE, ONNXRUNTIME, OPENVINO, TITLES
from sets import chosen_workloads
from timer import Timer
from workloads import Workload, add_arguments, with_expected


def time_model(
    workload: Workload, runtimes: list[str], arguments: argparse.Namespace
) -> dict[str, float]:
    """The time in milliseconds of each runtime that ran the model and was right every time."""
    medians: dict[str, list[float]] = {runtime: [] for runtime in runtimes}
    with ExitStack() as stack:
        timers = {
            runtime: stack.enter_context(closing(Timer(runtime, workload, arguments.threads)))
            for runtime in runtimes
        }
        for _ in range(arguments.rounds):
            for runtime in list(medians):
                try:
                    medians[runtime].append(timers[runtime].time_round(arguments.seconds))
                except Exception as error:
                    print(
                        f"{TITLES[runtime]} fails on {workload.name}: {error!s:.300}",
                        file=sys.stderr,
                    )
                    del medians[runtime]
    return {runtime: min(rounds) for runtime, rounds in medians.items()}


def measure_peak(threads: int) -> float | None:
    """The CPU's peak GFLOP/s on this many threads, if the program peak.cpp has been built."""
    program = BUILD / "bench/ferrule_peak"
    if not program.exists():
        return None
    return max(float(subprocess.check_output([program, str(threads)])) for _ in range(5))


def speed_ratios(times: dict[str, float], rivals: dict[str, list[str]]) -> dict[str, float]:
    """For each group of peers, the time of its fastest runtime divided by Ferrule's time."""
    ratios = {}
    for title, peers in rivals.items():
        finished = [times[peer] for peer in peers if peer in times]
        if finished and FERRULE in times:
            ratios[title] = min(finished) / times[FERRULE]
    return ratios


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser, SEVEN)
    parser.add_argument("--seconds", type=float, default=0.2, help="the length of a round")
    parser.set_defaults(rounds=15)
    parser.add_argument(
        "--peer",
        action="append",
        choices=[ONNXRUNTIME, OPENVINO],
        help="compare with this one only",
    )
    parser.add_argument("--chart", type=Path, help="draws the last column of ratios in this SVG")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    workloads = chosen_workloads(arguments)
    peers = arguments.peer or [ONNXRUNTIME, OPENVINO]
    runtimes = [FERRULE, *peers]
    rivals = {TITLES[peer]: [peer] for peer in peers}
    if len(peers) > 1:
        rivals["the faster"] = peers
    peak = measure_peak(arguments.threads)

    method = f"the best median of {arguments.rounds} rounds"
    print_setting(
        runtimes, arguments.threads, method + (f"; peak {peak:.0f} GFLOP/s" if peak else "")
    )
    print_heading(
        [
            "model",
            *(f"{TITLES[runtime]}, ms" for runtime in runtimes),
            *(f"speed over {title}" for title in rivals),
            "share of peak",
        ]
    )
    all_ratios = []
    for workload in workloads:
        times = time_model(with_expected(workload), runtimes, arguments)
        ratios = speed_ratios(times, rivals)
        all_ratios.append(ratios)
        share = ""
        if peak and FERRULE in times and workload.name in GFLOP:
            share = f"{GFLOP[workload.name] / times[FERRULE] * 1000 / peak:.0%}"
        print_row(
            [
                workload.name,
                *(
                    f"{times[name]:.{2 if times[name] >= 1 else 4}f}" if name in times else "fails"
                    for name in runtimes
                ),
                *(f"{ratios[title]:.2f}" if title in ratios else "" for title in rivals),
                share,
            ]
        )
    # A mean that left out a model would flatter the runtime that failed on that model.
    means = [
        f"**{statistics.geometric_mean(ratios[title] for ratios in all_ratios):.2f}**"
        if all(title in ratios for ratios in all_ratios)
        else ""
        for title in rivals
    ]
    print_row(["**geometric mean**", *[""] * len(runtimes), *means, ""])
    if arguments.chart and all(all_ratios):
        rival = list(rivals)[-1]
        bars = {
            each.name: ratios[rival] for each, ratios in zip(workloads, all_ratios, strict=True)
        }
        title = f"Speed over {' and '.join(TITLES[peer] for peer in rivals[rival])}"
        best = ", whichever is faster" * (len(peers) > 1)
        arguments.chart.write_text(ratio_chart(f"{title}{best}; {arguments.threads} threads", bars))
    return 0 if all(all_ratios) else 1


if __name__ == "__main__":
    sys.exit(main())

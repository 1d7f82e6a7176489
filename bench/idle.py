"""Measures the share of a core that each runtime uses between calls, at ten calls a second."""

import argparse
import time

from report import print_heading, print_row, print_setting
from runtimes import IMPORTERS, TITLES, in_new_process
from sets import chosen_workloads
from workloads import Workload, add_arguments

PERIOD = 0.1


def idle_share(runtime: str, workload: Workload, threads: int, calls: int) -> float:
    run = IMPORTERS[runtime]().load(workload.path, threads)
    workload.drive(run)
    used = waited = 0.0
    for _ in range(calls):
        start = time.perf_counter()
        workload.drive(run)
        returned, before = time.perf_counter(), time.process_time()
        time.sleep(max(start + PERIOD - returned, PERIOD / 10))
        used += time.process_time() - before
        waited += time.perf_counter() - returned
    return used / waited


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser, ("mobilenetv2",))
    arguments = parser.parse_args()
    calls = 10 * arguments.rounds
    print_setting(TITLES, arguments.threads, f"{calls} calls")
    print_heading(["model", *TITLES.values()])
    for workload in chosen_workloads(arguments):
        shares = [
            in_new_process(idle_share, runtime, workload, arguments.threads, calls)
            for runtime in TITLES
        ]
        print_row([workload.name, *(f"{share:.1%}" for share in shares)])


if __name__ == "__main__":
    main()

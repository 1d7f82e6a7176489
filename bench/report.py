"""Printing results as Markdown."""

import platform
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from runtimes import TITLES, in_new_process, version_of


def processor_name() -> str:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return processor[1] if processor else platform.machine()


def print_setting(runtimes: Iterable[str], threads: int | str, method: str) -> None:
    """Says what was measured, on what, and how."""
    versions = ", ".join(f"{TITLES[name]} {in_new_process(version_of, name)}" for name in runtimes)
    print(f"{versions}; {threads} threads of {processor_name()}; {method}.\n")


def print_row(cells: Sequence[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_heading(titles: Sequence[str]) -> None:
    print_row(titles)
    print("|---|" + "---:|" * (len(titles) - 1))

"""Printing results as Markdown."""

import platform
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from runtimes import TITLES, in_new_process, version_of


def print_setting(runtimes: Iterable[str], threads: int | str, method: str) -> None:
    """Says what was measured, on what, and how."""
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = ", ".join(f"{TITLES[name]} {in_new_process(version_of, name)}" for name in runtimes)
    machine = processor[1] if processor else platform.machine()
    print(f"{versions}; {threads} threads of {machine}; {method}.\n")


def print_row(cells: Sequence[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_heading(titles: Sequence[str]) -> None:
    print_row(titles)
    print("|---|" + "---:|" * (len(titles) - 1))

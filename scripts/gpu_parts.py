"""Runs the parts of scripts/gpu-check side by side, judges them, and writes the report."""

import contextlib
import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

PASSED, FAILED, TIMED_OUT, SKIPPED = "passed", "failed", "timed out", "skipped"
# The exit status of a command that found nothing wrong, but could not check all.
INCOMPLETE = 77
# After an interrupt, a command has this many seconds to print its results.
GRACE_SECONDS = 3
MOST_LOG_CHARACTERS = 20_000
# GoogleTest's lines about tests that passed. The line of a test that crashed or hung is kept.
UNEVENTFUL = re.compile(r"^(\[ RUN +\].*\n\[ +OK \].*|\[-+\].*|Running main.*|)\n", re.M)


@dataclass(frozen=True)
class Command:
    arguments: list[str | Path]
    variables: dict[str, str] = field(default_factory=dict)


@dataclass
class Part:
    name: str
    commands: list[Command]
    """They run at the same time."""
    limit: float
    """In seconds."""
    lacks: str = ""
    """Why it cannot run, or if it has commands, why they cannot check all."""
    prints_markdown: bool = False
    result: str = ""
    note: str = ""
    seconds: float = 0
    text: str = ""


def shortened(log: str) -> str:
    log = UNEVENTFUL.sub("", log).strip()
    half = MOST_LOG_CHARACTERS // 2
    return log if len(log) <= 2 * half else f"{log[:half]}\n[...]\n{log[-half:]}"


def count_tests(log: str) -> dict[str, int]:
    """From the last lines of GoogleTest and pytest."""
    summaries = "\n".join(re.findall(r"^\d+ \w+.* in [\d.]+s", log, re.M))
    return {
        word: sum(map(int, re.findall(rf"^\[ +{word.upper()} +\] (\d+) test", log, re.M)))
        + sum(map(int, re.findall(rf"(\d+) {word}", summaries)))
        for word in (PASSED, FAILED, SKIPPED)
    }


class Run:
    """A part under way. Each command leads a process group, so that its children end with it."""

    def __init__(self, part: Part, deadline: float, stack: contextlib.ExitStack) -> None:
        self.part, self.start, self.is_interrupted = part, time.monotonic(), False
        self.deadline = min(deadline, self.start + part.limit)
        self.processes: list[subprocess.Popen[bytes]] = []
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.callback(self.send, signal.SIGKILL)
        for index, command in enumerate(part.commands):
            with (
                (self.folder / f"{index}.out").open("w") as out,
                (self.folder / f"{index}.err").open("w") as err,
            ):
                process = subprocess.Popen(
                    # It reports a missing program, and undoes a shell's ignoring of interrupts.
                    ["env", "--default-signal=INT", *command.arguments],
                    cwd=self.folder,
                    env=os.environ | command.variables,
                    stdin=subprocess.DEVNULL,
                    stdout=out,
                    stderr=err if part.prints_markdown else out,
                    preexec_fn=os.setpgrp,
                )
            self.processes.append(process)

    def send(self, number: int) -> None:
        for process in self.processes:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, number)

    def is_over(self) -> bool:
        if None not in [process.poll() for process in self.processes]:
            return True
        if time.monotonic() > self.deadline + GRACE_SECONDS:
            self.send(signal.SIGKILL)
        elif time.monotonic() > self.deadline and not self.is_interrupted:
            self.is_interrupted = True
            self.send(signal.SIGINT)
        return False

    def read(self, pattern: str) -> list[str]:
        return [path.read_text(errors="replace") for path in sorted(self.folder.glob(pattern))]

    def judge(self) -> None:
        part, outputs = self.part, self.read("*.out")
        part.seconds = time.monotonic() - self.start
        log = "".join(outputs)
        counts = count_tests(log)
        part.note = ", ".join(f"{count} {word}" for word, count in counts.items() if count)
        statuses = {process.returncode for process in self.processes} - {0}
        if self.is_interrupted:
            part.result = TIMED_OUT
        elif statuses - {INCOMPLETE}:
            part.result = FAILED
            part.note = part.note if counts[FAILED] else f"exit status {min(statuses)}"
        elif statuses:
            part.result, part.note = SKIPPED, part.lacks
        elif counts[SKIPPED] and not counts[PASSED]:
            reasons = re.findall(r"^SKIPPED \S+ \S+ (.*)", log, re.M)
            part.result, part.note = SKIPPED, "; ".join(dict.fromkeys(reasons)) or part.note
        else:
            part.result = PASSED
        logs = map(shortened, self.read("*.err") if part.prints_markdown else outputs)
        blocks = [f"```\n{each}\n```" for each in logs if each]
        part.text = "\n\n".join([log.strip(), *blocks] if part.prints_markdown else blocks)


def run_together(parts: list[Part], deadline: float) -> Iterator[Part]:
    """Yields each part when it has its result. The deadline is by time.monotonic."""
    with contextlib.ExitStack() as stack:
        runs = []
        for part in parts:
            if not part.commands:
                part.result, part.note = SKIPPED, part.lacks
                yield part
            elif time.monotonic() >= deadline:
                part.result, part.note = TIMED_OUT, "no time was left to start it"
                yield part
            else:
                runs.append(Run(part, deadline, stack))
        while runs:
            time.sleep(0.05)
            for run in [each for each in runs if each.is_over()]:
                runs.remove(run)
                run.judge()
                yield run.part


def write_report(path: Path, setting: str, parts: list[Part]) -> None:
    rows = [
        f"| {part.name} | {part.result or 'unfinished'} | {part.seconds:.0f} | {part.note} |\n"
        for part in parts
    ]
    sections = [f"\n## {part.name}\n\n{part.text}\n" for part in parts if part.text]
    heading = f"# GPU check\n\n{setting}\n\n| part | result | s | notes |\n|---|---|---:|---|\n"
    partial = path.with_name(f"{path.name}.partial")
    partial.write_text("".join([heading, *rows, *sections]), encoding="utf-8")
    partial.replace(path)

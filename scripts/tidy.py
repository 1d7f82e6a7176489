"""Runs clang-tidy on C++ files, through the unity units that the build compiles them in.

Most of a file's time goes on parsing headers, so a unit costs little more than one file. Results
are cached by a hash of all their inputs' content, so they do not depend on the checkout's path.
"""

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CONFIG = ROOT / ".clang-tidy"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "ferrule" / "tidy"
FOREIGN = r"/_deps/|/windows-sources/|\.cu$"
FINDING = re.compile(r"^(?:(\S.*?):\d+:\d+: )?(warning|error|fatal error): ", re.MULTILINE)


@dataclass(frozen=True)
class Unit:
    source: Path
    flags: list[str]
    files: set[Path]
    """The source and every file that it includes, except system headers."""


def mingw_flags(compiler: str) -> list[str]:
    """The flags that make Clang parse as this cross-compiler does."""
    own = subprocess.check_output([compiler, "-print-file-name=include"], text=True).strip()
    folders = [f"{own}/c++", f"{own}/c++/x86_64-w64-mingw32", "/usr/x86_64-w64-mingw32/include"]
    return ["--target=x86_64-w64-mingw32", *(f"-idirafter{folder}" for folder in folders)]


def read_unit(entry: dict[str, str]) -> Unit:
    """A unit from its entry in compile_commands.json."""
    compiler, *arguments = shlex.split(entry["command"])
    flags = arguments[: arguments.index("-o")]
    target = mingw_flags(compiler) if "mingw" in Path(compiler).name else []
    rule = subprocess.run(
        [compiler, *flags, "-MM", "-MG", entry["file"]],
        check=True,
        stdout=subprocess.PIPE,
        text=True,
    ).stdout
    files = {Path(name).resolve() for name in shlex.split(rule.replace("\\\n", " "))[1:]}
    return Unit(Path(entry["file"]), target + flags, files)


def choose_units(units: list[Unit], files: set[Path]) -> list[Unit]:
    """The units that compile the sources, and as many more as the headers need."""
    chosen = [unit for unit in units if any(file.suffix != ".h" for file in unit.files & files)]
    for file in sorted(files):
        if any(file in unit.files for unit in chosen):
            continue
        holders = [unit for unit in units if file in unit.files]
        if not holders:
            sys.exit(f"{file.relative_to(ROOT)} is not part of the build, so it cannot be checked")
        chosen.append(min(holders, key=lambda unit: len(unit.files)))
    # The largest first, so that all cores finish together.
    return sorted(chosen, key=lambda unit: -len(unit.files))


def relative(text: str) -> str:
    """The text with the checkout's paths made relative, and the layers' symbolic links resolved."""
    return re.sub(r"build/[^/]+/layers/[^/]+/", "src/", text.replace(f"{ROOT}/", ""))


def cache_entry(unit: Unit, tool_version: str) -> Path:
    parts = [tool_version, CONFIG.read_text(), *unit.flags]
    for file in sorted(unit.files):
        parts += [str(file), file.read_text() if file.exists() else ""]
    key = "\0".join(parts).replace(str(ROOT), "")
    return CACHE / hashlib.sha256(key.encode()).hexdigest()


def run_tidy(unit: Unit, tool_version: str) -> str:
    """What clang-tidy prints for a unit."""
    entry = cache_entry(unit, tool_version)
    if entry.exists():
        return entry.read_text()
    # Warnings are the compiler's job, and Clang lacks some of GCC's other flags.
    left_out = ("-W", "-fvect-", "-fsched", "--param=", "-fno-keep-inline-dllexport")
    flags = [flag for flag in unit.flags if not flag.startswith(left_out)]
    command = ["clang-tidy", "--quiet", f"--config-file={CONFIG}", str(unit.source), "--", *flags]
    result = subprocess.run(command, capture_output=True, text=True)
    output = relative(result.stdout)
    if result.returncode != 0:
        return f"{output}error: clang-tidy failed on {unit.source.name}\n{result.stderr}"
    CACHE.mkdir(parents=True, exist_ok=True)
    partial = entry.with_suffix(f".{os.getpid()}")
    partial.write_text(output)
    partial.replace(entry)
    return output


def findings(output: str, files: set[Path]) -> dict[str, str]:
    """All errors, and the warnings in `files`, each with its notes and keyed by its first line."""
    matches = list(FINDING.finditer(output))
    ends = [match.start() for match in matches[1:]] + [len(output)]
    found = {}
    for match, end in zip(matches, ends, strict=False):
        if match[2] != "warning" or match[1] is None or (ROOT / match[1]).resolve() in files:
            text = output[match.start() : end]
            found[text.partition("\n")[0]] = text
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a configured build folder")
    parser.add_argument("files", type=Path, nargs="+")
    arguments = parser.parse_args()
    # Only nvcc can read the inline PTX; the stand-in for a GPU has its own copy of that file.
    files = {file.resolve() for file in arguments.files} - {
        ROOT / "src/backends/cuda/plugin/kernels/ptx.h"
    }
    entries = json.loads((arguments.build / "compile_commands.json").read_text())
    version = subprocess.check_output(["clang-tidy", "--version"], text=True)
    found: dict[str, str] = {}
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        # CUDA's kernels are checked as the stand-in for a GPU compiles them.
        ours = [entry for entry in entries if not re.search(FOREIGN, entry["file"])]
        units = choose_units(list(pool.map(read_unit, ours)), files)
        for output in pool.map(lambda unit: run_tidy(unit, version), units):
            found |= findings(output, files)
    print(*(found[line] for line in sorted(found)), sep="", end="")
    print(f"{len(found)} findings in {len(files)} files ({len(units)} units)")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())

"""Runs a Python program with Ferrule in the place of onnxruntime.

usage: python -m ferrule.ort (SCRIPT | -m MODULE | -c CODE) [ARGUMENT...]
"""

import os
import sys
from pathlib import Path

__all__: list[str] = []

_MODULE = "ferrule.ort"


def main() -> None:
    arguments = sys.argv[1:]
    if arguments[:1] in (["-h"], ["--help"]):
        print(__doc__, end="")
        return
    if not arguments or (arguments[0].startswith("-") and arguments[0][1:2] not in ("", "m", "c")):
        _refuse(f"name a program to run, and put Python's own options before -m.\n\n{__doc__}")
    if sys.flags.ignore_environment:
        _refuse("this works through PYTHONPATH, which -E and -I turn off. Leave them out.\n")
    # Through the environment, the alias also reaches the interpreters that the program starts.
    alias = str(Path(__file__).absolute().with_name("_alias"))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [alias, os.environ.get("PYTHONPATH")]))
    os.execv(sys.executable, [sys.executable, *_interpreter_options(), *arguments])


def _interpreter_options() -> list[str]:
    """Those before `-m ferrule.ort`, which may also be written as `-um` or `-mferrule.ort`."""
    *options, last = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]
    letters = (options.pop() if last == _MODULE else last.removesuffix(_MODULE)).removesuffix("m")
    return options if letters == "-" else [*options, letters]


def _refuse(message: str) -> None:
    print(f"error: {message}", end="", file=sys.stderr)
    sys.exit(2)


if __name__ == "__main__":
    main()

"""Runs a program with Ferrule in the place of ONNX Runtime's Python package and C library.

usage: python -m ferrule.ort (SCRIPT | -m MODULE | -c CODE) [ARGUMENT...]
       python -m ferrule.ort --exec PROGRAM [ARGUMENT...]

With FERRULE_LOG_SESSIONS=1, Ferrule prints a line for each model that it is given.
"""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from ferrule.ort._process import library_path

__all__: list[str] = []

_MODULE = "ferrule.ort"


def main() -> None:
    arguments = sys.argv[1:]
    if arguments[:1] in (["-h"], ["--help"]):
        print(__doc__, end="")
        return
    if arguments[:1] == ["--exec"] and len(arguments) > 1:
        command = arguments[1:]
    elif not arguments or (
        arguments[0].startswith("-") and arguments[0][1:2] not in ("", "m", "c")
    ):
        _refuse(f"name a program to run, and put Python's own options before -m.\n\n{__doc__}")
    elif sys.flags.ignore_environment:
        _refuse("this works through PYTHONPATH, which -E and -I turn off. Leave them out.\n")
    else:
        command = [sys.executable, *_interpreter_options(), *arguments]
    # Through the environment, both also reach the processes that the program starts.
    _prepend("PYTHONPATH", Path(__file__).absolute().with_name("_alias"))
    _prepend("LD_AUDIT", Path(library_path()).with_name("libferrule_redirect.so"))
    # Python ignores these, and a program that it becomes would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        _refuse(f"{command[0]} cannot be started: {error.strerror}. Check its path.\n")


def _prepend(variable: str, path: Path) -> None:
    if os.pathsep in str(path):
        _refuse(f"{variable} cannot hold {path}, as it has a colon. Install Ferrule elsewhere.\n")
    others = [each for each in os.environ.get(variable, "").split(os.pathsep) if each != str(path)]
    os.environ[variable] = os.pathsep.join([str(path), *others]) if any(others) else str(path)


def _interpreter_options() -> list[str]:
    """Those before `-m ferrule.ort`, which may also be written as `-um` or `-mferrule.ort`."""
    *options, last = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]
    letters = (options.pop() if last == _MODULE else last.removesuffix(_MODULE)).removesuffix("m")
    return options if letters == "-" else [*options, letters]


def _refuse(message: str) -> NoReturn:
    print(f"error: {message}", end="", file=sys.stderr)
    sys.exit(2)


if __name__ == "__main__":
    main()

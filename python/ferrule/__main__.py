"""The `ferrule` command: hands the process over to the program that comes with the package."""

import os
import signal
import sys
from pathlib import Path

from ferrule._nvidia import environment_for_command

__all__: list[str] = []


def main() -> None:
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = Path(__file__).with_name("ferrule")
    os.execve(program, ["ferrule", *sys.argv[1:]], environment_for_command())


if __name__ == "__main__":
    main()

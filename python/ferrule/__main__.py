"""The `ferrule` command: hands the process over to the program that comes with the package."""

import os
import signal
import sys
from pathlib import Path

from ferrule._cxx_runtime import SYSTEMS_RUNTIME
from ferrule._nvidia import environment_for_command

__all__: list[str] = []


def main() -> None:
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = Path(__file__).with_name("ferrule")
    os.execve(program, ["ferrule", *sys.argv[1:]], _with_condas_ffmpeg(environment_for_command()))


def _with_condas_ffmpeg(variables: dict[str, str]) -> dict[str, str]:
    """Lets the program load the FFmpeg of the conda environment that this Python belongs to.

    That FFmpeg needs the environment's C++ runtime and OpenSSL, so the program must take those
    from its start, as Python does.
    """
    prefix = Path(sys.base_prefix)
    if not (prefix / "conda-meta").is_dir() or not any(prefix.glob("lib/libavformat.so.*")):
        return variables
    for name, path in (("LD_LIBRARY_PATH", str(prefix / "lib")), ("LD_PRELOAD", SYSTEMS_RUNTIME)):
        if path is not None:
            variables[name] = os.pathsep.join(filter(None, [variables.get(name), path]))
    return variables


if __name__ == "__main__":
    main()

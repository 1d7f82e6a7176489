"""The last step of each program. None of the programs knows of Ferrule."""

import json
import os
import re
import statistics
import time
from pathlib import Path


def runtimes():
    """Whose code is in the process. Ferrule's C library is told by its folder."""
    paths = re.findall(r"/.*", Path("/proc/self/maps").read_text())
    pattern = r"/(libferrule\.|libonnxruntime\.|libonnxruntime-[0-9a-f]{8}\.|onnxruntime_pybind11)"
    found = [path for path in paths if re.search(pattern, path)]
    return sorted({"onnxruntime" if is_real(Path(path)) else "ferrule" for path in found})


def is_real(path):
    return not path.name.startswith("libferrule") and "ferrule" not in path.parts[-6:]


def median_seconds(work, duration):
    work()
    times, end = [], time.perf_counter() + duration
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def report(results, timed=None):
    """Prints the results and the runtimes. The benchmark sets TIMED_SECONDS, to time `timed`."""
    duration = float(os.environ.get("TIMED_SECONDS", "0"))
    works = (timed or {}) if duration else {}
    seconds = {name: median_seconds(work, duration) for name, work in works.items()}
    print(json.dumps({"results": results, "runtimes": runtimes(), "seconds": seconds}))

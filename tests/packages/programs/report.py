"""The last step of each program. None of the programs knows of Ferrule."""

import json
from pathlib import Path


def report(results):
    """Prints the results, and which runtimes' code is in the process."""
    mapped = Path("/proc/self/maps").read_text()
    runtimes = [name for name in ("libferrule", "onnxruntime_pybind11_state") if name in mapped]
    print(json.dumps({"results": results, "runtimes": runtimes}))

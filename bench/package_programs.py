"""Runs the programs of tests/packages, in the environment that scripts/check-full makes."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = ROOT / "build/packages"
MODELS = ENVIRONMENT / "models"
RUNTIMES = ("ferrule", "onnxruntime")
# No telemetry, and no installing of packages.
QUIET = {
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "YOLO_OFFLINE": "1",
    "YOLO_AUTOINSTALL": "0",
    "YOLO_CONFIG_DIR": str(ENVIRONMENT),
}


def run_program(
    runtime: str, program: str, *arguments: str | Path, timed_seconds: float = 0
) -> Any:
    """What the program reports. Fails unless that runtime's code, and no other's, was loaded."""
    if not MODELS.exists():
        raise FileNotFoundError(f"{MODELS} is missing: run scripts/check-full packages")
    launcher = ["-m", "ferrule.ort"] if runtime == "ferrule" else []
    done = subprocess.run(
        [
            ENVIRONMENT / "bin/python",
            *launcher,
            ROOT / "tests/packages/programs" / program,
            *arguments,
        ],
        env=os.environ | QUIET | {"TIMED_SECONDS": str(timed_seconds)},
        capture_output=True,
        text=True,
        timeout=900,
    )
    if done.returncode != 0:
        raise RuntimeError(f"{program} failed on {runtime}:\n{done.stderr}")
    report = json.loads(done.stdout.splitlines()[-1])
    if report["runtimes"] != [runtime]:
        raise RuntimeError(f"{program} was to load {runtime}, but loaded {report['runtimes']}")
    return report

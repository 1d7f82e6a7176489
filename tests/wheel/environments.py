"""Python environments that an installed Ferrule is used in, as a user would."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]


@dataclass(frozen=True)
class Environment:
    prefix: Path

    def call(self, *command: str | Path) -> subprocess.CompletedProcess[str]:
        """Runs in the environment's folder, with nothing that would help it to find libraries."""
        hints = ("PYTHONPATH", "LD_LIBRARY_PATH", "LD_PRELOAD")
        variables = {name: value for name, value in os.environ.items() if name not in hints}
        variables["PATH"] = f"{self.prefix / 'bin'}:{variables['PATH']}"
        return subprocess.run(
            command, cwd=self.prefix, env=variables, capture_output=True, text=True, check=False
        )

    def run(self, *command: str | Path) -> str:
        done = self.call(*command)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def install(self, *packages: str | Path) -> None:
        self.run("python", "-m", "pip", "install", "--no-compile", *packages)

    def read_video(self, path: Path) -> dict:
        return json.loads(self.run("python", HERE / "read_video.py", path))


def make_conda(prefix: Path, *packages: str) -> Environment:
    script = 'source scripts/common.sh; source scripts/conda.sh; conda_create "$@"'
    subprocess.run(["bash", "-c", script, "bash", prefix, "pip", *packages], cwd=ROOT, check=True)
    return Environment(prefix)

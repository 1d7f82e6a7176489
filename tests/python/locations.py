"""Where tests find things. Importing this makes the built package the one that is imported."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"


def lacking(reason):
    """Skips a test that lacks a tool or data, or fails it in CI, which must have everything."""
    import pytest  # Processes that tests start need not load it.

    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def _find_build():
    """$FERRULE_BUILD_DIR, else the first of the presets' folders that has the package."""
    chosen = os.environ.get("FERRULE_BUILD_DIR")
    folders = [Path(chosen).resolve()] if chosen else [ROOT / "build/release", ROOT / "build/debug"]
    for folder in folders:
        if any((folder / "python/ferrule").glob("_core.*.so")):
            return folder
    sys.exit(
        f"{folders[0]} has no Python package: build the target ferrule_python there, "
        "or name another build folder in FERRULE_BUILD_DIR"
    )


BUILD = _find_build()
sys.path.insert(0, str(BUILD / "python"))
# For the processes that tests start.
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(BUILD / "python"), str(Path(__file__).parent), os.environ.get("PYTHONPATH")])
)

"""Fetches the releases of ONNX Runtime that the C library is tested against, from conda-forge.

Each is unpacked once, into a folder of its own under ~/.cache/ferrule/onnxruntime.
"""

import hashlib
import io
import os
import platform
import subprocess
import sys
import tempfile
import urllib.request
import zipfile
from pathlib import Path

CHANNEL = "https://conda.anaconda.org/conda-forge/linux-64"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ferrule/onnxruntime"
# For each release, its packages and their SHA-256.
RELEASES = {
    "1.15.1": {
        "onnxruntime-cpp-1.15.1-h9322a40_3_cpu": (
            "d4c962c0afb409d9972284fa15e35ead8b7dcbcf58c34d1290ab0d03433d6319"
        ),
    },
    "1.24.2": {
        "onnxruntime-cpp-1.24.2-hc421db2_0_cpu": (
            "b7bfb985994f2fd5efec3e513e07f4ee54b5b452db93f9e3c377fbffc4a1561c"
        ),
        # This release needs a newer libstdc++ than Debian 12 has.
        "libstdcxx-15.2.0-h934c35e_19": (
            "dff1058c76ec6b8759e41cefa2508162d00e4a5e6721aa68ec3fd10094e702dc"
        ),
    },
}


def unpack(package: str, checksum: str, folder: Path) -> None:
    with urllib.request.urlopen(f"{CHANNEL}/{package}.conda", timeout=120) as response:
        content = response.read()
    if hashlib.sha256(content).hexdigest() != checksum:
        sys.exit(f"{package} does not match its checksum. Fetch it again.")
    archive = zipfile.ZipFile(io.BytesIO(content)).read(f"pkg-{package}.tar.zst")
    command = ["tar", "--extract", "--zstd", "--no-same-owner", "--directory", str(folder)]
    subprocess.run(command, input=archive, check=True)


def main() -> None:
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        sys.exit("The pinned releases of ONNX Runtime are for Linux on x86-64.")
    CACHE.mkdir(parents=True, exist_ok=True)
    for release, packages in RELEASES.items():
        if (CACHE / release).exists():
            continue
        print(f"Fetching ONNX Runtime {release}", flush=True)
        # Unpacked aside and then renamed, so that the release appears whole or not at all.
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            folder = Path(scratch) / release
            folder.mkdir()
            try:
                for package, checksum in packages.items():
                    unpack(package, checksum, folder)
                folder.rename(CACHE / release)
            except (OSError, subprocess.CalledProcessError) as error:
                # Another checkout may have unpacked the same release in the meantime.
                if not (CACHE / release).exists():
                    sys.exit(f"ONNX Runtime {release} cannot be fetched from {CHANNEL}: {error}")


if __name__ == "__main__":
    main()

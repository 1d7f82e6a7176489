"""Copies what scripts/gpu-check runs into a folder that can go to another machine.

The pack is laid out as a build folder, so that tests and benchmarks take it as FERRULE_BUILD_DIR.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

MOST_MIB = 55
BINARIES = (
    "bench/ferrule_gpu_time",
    "bin/ferrule",
    "examples/enqueue",
    "lib/libferrule_cuda.so",
    "python/ferrule/lib/libonnxruntime.so.1",
    "tests/enqueue_on_standin",
    "tests/gpu_time_on_standin",
    "tests/libferrule_cuda_standin.so",
    "tests/ortapi_client",
)
# These would not fit otherwise, so they are compressed into ARCHIVE.
ARCHIVED_BINARIES = ("lib/libwgpu_native.so", "tests/cuda_test", "tests/webgpu_test")
ARCHIVE = "binaries.tar.xz"
# The other machine has the C and C++ libraries and NVIDIA's, and the last two are listed above.
NOT_PACKED = re.compile(
    r"lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s|cu\w+|nv\w+|onnxruntime|ferrule_cuda_standin)\.so"
)


def needed_libraries(binaries: list[Path]) -> dict[str, Path]:
    listing = subprocess.check_output(["ldd", *binaries], text=True)
    found = re.findall(r"(\S+) => (/.*) \(", listing)
    return {f"lib/{name}": Path(path) for name, path in found if not NOT_PACKED.match(name)}


def pack(build: Path, modules: Path, folder: Path) -> None:
    binaries = {name: build / name for name in BINARIES}
    for path in [*binaries.values(), *(build / name for name in ARCHIVED_BINARIES)]:
        if not path.exists():
            sys.exit(f"error: there is no {path}; scripts/gpu-check --pack builds it")
    binaries |= needed_libraries(
        [*binaries.values(), *(build / name for name in ARCHIVED_BINARIES)]
    )
    for path in modules.glob("python/**/_*.so"):
        binaries[str(path.relative_to(modules))] = path

    shutil.rmtree(folder, ignore_errors=True)
    sources = Path(__file__).parents[1] / "python/ferrule"
    shutil.copytree(
        sources, folder / "python/ferrule", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name, path in binaries.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(["strip", "-o", folder / name, path], check=True)
    (folder / "python/ferrule/ferrule").symlink_to("../../bin/ferrule")
    (folder / "python/ferrule/libferrule_cuda.so").symlink_to("../../lib/libferrule_cuda.so")
    with (
        tarfile.open(folder / ARCHIVE, "w:xz", preset=2) as archive,
        tempfile.TemporaryDirectory() as scratch,
    ):
        for path in (build / name for name in ARCHIVED_BINARIES):
            subprocess.run(["strip", "-o", Path(scratch, path.name), path], check=True)
            archive.add(Path(scratch, path.name), path.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("modules", type=Path, help="the build that has Python's modules")
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    pack(arguments.build, arguments.modules, arguments.folder)
    mib = sum(path.lstat().st_size for path in arguments.folder.rglob("*")) / 2**20
    print(f"Packed {mib:.1f} MiB into {arguments.folder}")
    if mib > MOST_MIB:
        sys.exit(f"error: a pack may take {MOST_MIB} MiB at most")


if __name__ == "__main__":
    main()

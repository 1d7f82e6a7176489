"""Checks the GPU back ends on a real GPU, from the pack that `scripts/gpu-check --pack` builds.

The parts that are not timed run side by side, and then each timed one has the machine to itself.
The exit status is 1 if a part failed or timed out.
"""

import argparse
import atexit
import functools
import importlib.metadata
import importlib.util
import math
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

from gpu_pack import ARCHIVE
from gpu_parts import FAILED, TIMED_OUT, Command, Part, run_together, write_report

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "bench"))
from networks import DEFAULT_FOLDER, SEVEN, any_batch_path  # noqa: E402

# The parts that reveal the most come first.
PARTS = {
    "tests": "the C++ tests of kernels and engines",
    "operators": "small networks, ONNX's node tests, random graphs, and the example",
    "pytorch": "DLPack, streams and IO binding with PyTorch's tensors",
    "onnxruntime": "the CUDA provider of the stand-ins for ONNX Runtime, in Python and C",
    "pictures": "preprocessing of pictures and video frames",
    "memcheck": "the C++ tests under compute-sanitizer",
    "racecheck": "likewise, for races in shared memory",
    "webgpu": "the WebGPU back end through Vulkan: its C++ tests, and the same operators",
    "benchmark": "timed: Ferrule beside PyTorch, with profiles",
    "webgpu_speed": "timed: WebGPU beside the CPU back end, tuned and not, with profiles",
    "cpu": "timed: the CPU back end on 1 to 16 cores, beside ONNX Runtime",
}
TIMED = ("benchmark", "webgpu_speed", "cpu")
CORES = len(os.sched_getaffinity(0))
TESTS = ROOT / "tests/python"
NO_GPU = "needs a real GPU"


def lacking(*modules: str) -> str:
    missing = [name for name in modules if importlib.util.find_spec(name) is None]
    return f"needs Python's {', '.join(missing)}" if missing else ""


def shards(count: int, *arguments: str | Path) -> list[Command]:
    """A GoogleTest program, in several processes."""
    count = min(count, CORES)
    return [
        Command([*arguments], {"GTEST_TOTAL_SHARDS": str(count), "GTEST_SHARD_INDEX": str(index)})
        for index in range(count)
    ]


def pytest(*files: str, options: tuple[str, ...] = ()) -> Command:
    quiet = ["--quiet", "--tb=short", "--disable-warnings", "-pno:cacheprovider", "-pxdist.plugin"]
    # A machine for PyTorch has many plug-ins, which are slow to import.
    variables = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    paths = [TESTS / file for file in files]
    return Command([sys.executable, "-m", "pytest", *paths, *quiet, *options], variables)


def ort_client(pack: Path) -> Command:
    write_models = "import ort_models, pathlib; ort_models.write_client_models(pathlib.Path())"
    client = [str(pack / "tests/ortapi_client"), "--gtest_filter=Cuda.*"]
    return Command(
        ["sh", "-c", f'"$0" -c "{write_models}" && exec "$@"', sys.executable, *client],
        {
            "PYTHONPATH": f"{TESTS}:{TESTS / 'ortapi'}",
            "LD_LIBRARY_PATH": f"{pack / 'python/ferrule/lib'}:{os.environ['LD_LIBRARY_PATH']}",
            # CUDA maps memory in AddressSanitizer's gap, and keeps some to the end.
            "ASAN_OPTIONS": "protect_shadow_gap=0:detect_leaks=0",
        },
    )


def sanitizer(tool: str, count: int, tests: str, options: argparse.Namespace) -> Part:
    if options.standin or not shutil.which("compute-sanitizer"):
        return Part(tool, [], 0, NO_GPU if options.standin else "needs compute-sanitizer")
    # Tests provoke errors of CUDA's API on purpose.
    flags = [f"--tool={tool}", "--error-exitcode=1", "--report-api-errors=no", "--print-limit=10"]
    program: list[str | Path] = [
        unpack_archive(options.pack) / "cuda_test",
        f"--gtest_filter={tests}",
    ]
    return Part(tool, shards(count, "compute-sanitizer", *flags, *program), 90)


def operators(options: argparse.Namespace) -> Part:
    files = ["test_cuda.py", "precision/test_budget_on_cuda.py", "test_unused_cache.py"]
    workers = min(8, CORES // 2) if CORES > 2 else 0
    # The tests take a quarter of --graphs to the GPU.
    flags = (f"--graphs={4 * options.graphs}", f"--numprocesses={workers}", "--dist=worksteal")
    chosen = f"cuda and ({options.only})" if options.only else "cuda"
    return Part("operators", [pytest(*files, options=(*flags, "-k", chosen))], 90)


@functools.cache
def unpack_archive(pack: Path) -> Path:
    """The folder of wgpu-native and the C++ tests, which lasts until this program ends."""
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    subprocess.run(["tar", "--extract", "--file", pack / ARCHIVE], cwd=folder, check=True)
    os.environ["FERRULE_WGPU_LIBRARY"] = str(folder / "libwgpu_native.so")
    return folder


def lacking_adapter(options: argparse.Namespace) -> str:
    """Why WebGPU cannot be checked on hardware here. With --standin, software will do."""
    unpack_archive(options.pack)
    probe = (
        "import onnx, ferrule; ferrule.build(onnx.parser.parse_model('<ir_version: 8, opset_import:"
        """ ["": 18]> g (float[1] x) => (y) { y = Neg(x) }'), device='webgpu')"""
    )
    variables = os.environ | {"PYTHONPATH": str(options.pack / "python")}
    done = subprocess.run(
        [sys.executable, "-c", probe], env=variables, capture_output=True, text=True, check=False
    )
    if "finds no adapter" in done.stderr:
        return "needs the Vulkan loader and the GPU's Vulkan driver"
    is_software = "is software" in done.stderr and not options.standin
    return "Vulkan has only a software adapter: check the GPU's driver" if is_software else ""


def webgpu_part(name: str, options: argparse.Namespace) -> Part:
    if reason := lacking_adapter(options):
        return Part(name, [], 0, reason)
    if name in TIMED:
        return timed_part(name, options)
    workers = min(6, CORES // 2) if CORES > 2 else 0
    # The tests take a tenth of --graphs to the GPU.
    flags = (f"--graphs={10 * options.graphs}", f"--numprocesses={workers}", "--dist=worksteal")
    chosen = f"webgpu and ({options.only})" if options.only else "webgpu"
    in_python = pytest("test_webgpu.py", "test_unused_cache.py", options=(*flags, "-k", chosen))
    return Part(name, [*shards(4, unpack_archive(options.pack) / "webgpu_test"), in_python], 180)


def timed_part(name: str, options: argparse.Namespace) -> Part:
    if reason := unexported(options) and lacking("torch", "timm", "transformers"):
        return Part(name, [], 0, f"exporting the networks {reason}")
    script = (
        ROOT / "bench" / {"cpu": "cores.py", "benchmark": "gpu.py"}.get(name, "webgpu_speed.py")
    )
    command: list[str | Path] = [
        sys.executable,
        script,
        *options.models,
        f"--folder={options.folder}",
    ]
    if name == "cpu":
        return Part(name, [Command(command)], 45 * len(options.models), prints_markdown=True)

    command += ["--batches", *options.batches, *["--no-profile"] * (not options.profile)]
    if name == "webgpu_speed":
        precisions = [each for each in options.precisions if each != "tf32"] or ["fp32"]
        command += ["--precisions", *precisions, *["--tune=0.5", "--seconds=0"] * options.standin]
        limit = 30 + 40 * len(options.models) * len(options.batches) * len(precisions)
        return Part(name, [Command(command)], limit, prints_markdown=True)

    command += ["--precisions", *options.precisions]
    if options.standin:
        command += ["--timer", options.pack / "tests/gpu_time_on_standin", "--seconds=0"]
        reason = NO_GPU
    elif not options.pytorch:
        reason = "was turned off"
    elif not set(options.models) <= set(SEVEN):
        reason = "cannot run an ONNX file"
    else:
        reason = lacking("torch", "timm", "transformers")
    command += ["--no-pytorch"] * bool(reason)
    limit = 30 + 25 * len(options.models) * len(options.batches) * len(options.precisions)
    lacks = f"Ferrule's outputs are right, but PyTorch's side {reason}"
    return Part(name, [Command(command)], limit, lacks, prints_markdown=True)


def make_part(name: str, options: argparse.Namespace) -> Part:
    if name == "tests":
        return Part(name, shards(3, unpack_archive(options.pack) / "cuda_test"), 70)
    if name == "memcheck":
        return sanitizer(name, 4, "-GpuBuild.*:GpuEngine.Serves*", options)
    if name == "racecheck":
        return sanitizer(name, 2, "GpuAttention.*:GpuSoftmax.*:GpuNorm.*:GpuReduce.*", options)

    module = f"python/ferrule/_core{sysconfig.get_config_var('EXT_SUFFIX')}"
    if name != "benchmark" and not (options.pack / module).exists():
        return Part(name, [], 0, f"the pack has no {module}: give --pack a Python of this version")
    if name.startswith("webgpu"):
        return webgpu_part(name, options)
    if name in TIMED:
        return timed_part(name, options)
    if name == "operators":
        return operators(options)
    if name == "pytorch":
        reason = NO_GPU if options.standin else lacking("torch")
        return Part(name, [] if reason else [pytest("test_cuda_with_pytorch.py")], 70, reason)
    if name == "onnxruntime":
        in_python = pytest("test_ort_cuda.py")
        return Part(name, [in_python, ort_client(options.pack)], 70)
    return Part(name, [pytest("video/test_frames_on_cuda.py")], 70)


def unexported(options: argparse.Namespace) -> list[str]:
    return [name for name in options.models if not any_batch_path(name, options.folder).exists()]


def export_part(options: argparse.Namespace) -> Part:
    export = [sys.executable, str(ROOT / "bench/export_models.py"), "--any-batch", "--folder"]
    commands = [Command([*export, options.folder, name]) for name in unexported(options)]
    return Part("export", commands, 120)


def set_environment(options: argparse.Namespace) -> None:
    # cuDNN, cuBLAS and CUDA's runtime may be those of PyTorch's wheels.
    wheels = sorted(Path(sysconfig.get_path("purelib")).glob("nvidia/*/lib"))
    libraries = [options.pack / "lib", *wheels, os.environ.get("LD_LIBRARY_PATH")]
    plugin = "lib/libferrule_cuda.so"
    if options.standin:
        plugin = "tests/libferrule_cuda_standin.so"
        libraries.insert(0, options.pack / "tests")
    os.environ.update(
        FERRULE_BUILD_DIR=str(options.pack),
        FERRULE_CUDA_LIBRARY=str(options.pack / plugin),
        HF_HUB_OFFLINE="1",
        LD_LIBRARY_PATH=":".join(map(str, filter(None, libraries))),
        OMP_NUM_THREADS="2",
        OPENBLAS_NUM_THREADS="1",
        ORT_DISABLE_TELEMETRY="1",
        PATH=f"{os.environ['PATH']}:/usr/local/cuda/bin",
        PYTHONUNBUFFERED="1",
    )


def describe_machine(options: argparse.Namespace) -> str:
    gpu = "The stand-in for a GPU, whose times mean nothing"
    if not options.standin:
        query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
        try:
            gpu = subprocess.check_output(query, text=True).splitlines()[0].replace(",", ", driver")
        except (OSError, subprocess.CalledProcessError, IndexError):
            sys.exit("error: nvidia-smi finds no GPU on this machine; --standin runs without one")
    packages = [
        f"{name} {found.version}"
        for name in ("torch", "nvidia-cudnn-cu13", "nvidia-cublas", "onnx", "onnxruntime")
        for found in importlib.metadata.distributions(name=name)
    ]
    return f"{gpu}; {CORES} cores; {', '.join(packages)}."


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/gpu-check",
        description=__doc__,
        epilog="parts:\n" + "".join(f"  {name:14}{job}\n" for name, job in PARTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help="by default, all")
    add("--report", type=Path, default=ROOT / "build/gpu-check.md", help="the Markdown to write")
    add("--seconds", type=float, default=math.inf, help="a limit on the whole check")
    add("--part-seconds", type=float, help="a limit on each part that is not timed")
    add("--models", nargs="+", default=["resnet50", "bert_base"], help="of the seven, or files")
    add("--batches", nargs="+", default=["1", "32"])
    precisions = ["fp16", "fp32", "tf32"]
    add("--precisions", nargs="+", choices=precisions, default=precisions)
    add("--no-pytorch", dest="pytorch", action="store_false", help="time Ferrule alone")
    add("--no-profile", dest="profile", action="store_false", help="do not time each step")
    add("--graphs", type=int, default=400, help="how many random graphs to run")
    add("--only", metavar="WORDS", help="chooses among the operator tests, as pytest -k does")
    add("--folder", type=Path, default=DEFAULT_FOLDER, help="keeps the exported networks")
    add("--from", dest="pack", type=Path, default=ROOT / "build/gpu-check", help="the pack")
    add("--standin", action="store_true", help="use the stand-in for a GPU, and any WebGPU adapter")
    options = parser.parse_args()

    for name in set(options.parts) - set(PARTS):
        parser.error(f"there is no part {name}; the parts are {', '.join(PARTS)}")
    for name in options.models:
        if name not in SEVEN and not (name.endswith(".onnx") and Path(name).is_file()):
            parser.error(f"{name} is neither an ONNX file nor one of {', '.join(SEVEN)}")
    if not options.pack.is_dir():
        parser.error(f"there is no {options.pack}: run scripts/gpu-check --pack where nvcc is")
    if not options.report.parent.is_dir():
        parser.error(f"there is no folder {options.report.parent} for the report")
    # Each part runs in a folder of its own.
    options.models = [m if m in SEVEN else str(Path(m).resolve()) for m in options.models]
    options.pack, options.folder = options.pack.resolve(), options.folder.resolve()
    return options


def main() -> int:
    options = parse_arguments()
    deadline = time.monotonic() + options.seconds
    # Unwinding ends the parts that are under way.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    setting = describe_machine(options)
    set_environment(options)

    chosen = [make_part(name, options) for name in dict.fromkeys(options.parts or PARTS)]
    untimed = [part for part in chosen if part.name not in TIMED]
    timed = [part for part in chosen if part.name in TIMED]
    for part in untimed:
        part.limit = options.part_seconds or part.limit
    if unexported(options) and any(part.commands for part in timed):
        untimed.append(export_part(options))

    for group in [untimed, *([part] for part in timed)]:
        for part in run_together(group, deadline):
            print(f"{part.name}: {part.result} in {part.seconds:.0f} s. {part.note}", flush=True)
            write_report(options.report, setting, untimed + timed)
    print(f"The report is in {options.report}")
    return int(any(part.result in (FAILED, TIMED_OUT) for part in untimed + timed))


if __name__ == "__main__":
    sys.exit(main())

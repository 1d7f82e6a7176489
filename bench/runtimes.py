"""Ferrule and its peers behind one interface, each with its fastest settings."""

import multiprocessing
import os
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ParamSpec, Protocol, TypeVar

from numpy.typing import NDArray

Inputs = dict[str, NDArray[Any]]
Outputs = list[NDArray[Any]]
Run = Callable[[Inputs], Outputs]
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

BUILD = Path(os.environ.get("FERRULE_BUILD_DIR", Path(__file__).parents[1] / "build/release"))
# The checkout's build comes before an installed package.
sys.path.insert(0, str(BUILD / "python"))

FERRULE, ONNXRUNTIME, OPENVINO = "ferrule", "onnxruntime", "openvino"
TITLES = {FERRULE: "Ferrule", ONNXRUNTIME: "ONNX Runtime", OPENVINO: "OpenVINO"}


class Load(Protocol):
    def __call__(self, path: Path, threads: int, precision: str = "fp32") -> Run: ...


@dataclass(frozen=True)
class Runtime:
    version: str
    load: Load


def import_ferrule() -> Runtime:
    import ferrule

    def load(path: Path, threads: int, precision: str = "fp32") -> Run:
        engine = (
            ferrule.load(path, threads=threads)
            if path.suffix == ".engine"
            else ferrule.build(path, threads=threads, precision=precision)
        )
        return lambda inputs: list(engine.run(inputs).values())

    return Runtime(ferrule.__version__, load)


def import_onnxruntime() -> Runtime:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    def load(path: Path, threads: int, precision: str = "fp32") -> Run:
        if precision != "fp32":
            raise ValueError(f"ONNX Runtime has no {precision} on a CPU")
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        return lambda inputs: session.run(None, inputs)

    return Runtime(onnxruntime.__version__, load)


def import_openvino() -> Runtime:
    # Without this module, OpenVINO sends no usage statistics.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    def load(path: Path, threads: int, precision: str = "fp32") -> Run:
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
            # By default, OpenVINO chooses bfloat16 where the processor has it.
            "INFERENCE_PRECISION_HINT": precision.replace("fp", "f"),
        }
        request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
        # Outputs that are fed back as inputs must be copied out of the request's memory.
        shares = not any(port.any_name.startswith("past") for port in request.model_inputs)
        return lambda inputs: list(
            request.infer(inputs, share_inputs=True, share_outputs=shares).values()
        )

    return Runtime(openvino.__version__.partition("-")[0], load)


IMPORTERS = {FERRULE: import_ferrule, ONNXRUNTIME: import_onnxruntime, OPENVINO: import_openvino}


def in_new_process(
    function: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result:
    """Calls a function in a new process, so that no spinning thread outlives the call."""
    # NumPy's OpenBLAS thread pool would spin too.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args, **kwargs).result()


def version_of(runtime: str) -> str:
    return IMPORTERS[runtime]().version

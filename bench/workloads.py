"""What the benchmarks run: models, their inputs, and the outputs that count as right."""

import argparse
import functools
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from networks import DEFAULT_FOLDER, SEVEN
from numpy.typing import NDArray
from runtimes import IMPORTERS, ONNXRUNTIME, Inputs, Outputs, Run, in_new_process

Shapes = dict[str, tuple[int, ...]]


def as_array(output: NDArray[Any] | list[dict[Any, float]]) -> NDArray[Any]:
    return np.array([[*row.values()] for row in output]) if isinstance(output, list) else output


@dataclass(frozen=True)
class Workload:
    name: str
    path: Path
    calls: list[Inputs]
    """The calls are made one after the other, and timed together."""
    state: tuple[str, ...] = ()
    """Inputs that are fed the previous call's outputs, in order from its second output."""
    precision: str = "fp32"
    expected: Outputs = field(default_factory=list)
    """ONNX Runtime's outputs of the last call."""

    def drive(self, run: Run) -> Outputs:
        outputs = run(self.calls[0])
        for inputs in self.calls[1:]:
            outputs = run(inputs | dict(zip(self.state, outputs[1:], strict=False)))
        return outputs

    def check(self, outputs: Outputs) -> None:
        """Raises unless floats are within 1e-4 of the largest value (float16: 1e-2)."""
        for index, pair in enumerate(zip(outputs, self.expected, strict=True)):
            found, wanted = map(as_array, pair)
            if found.shape != wanted.shape:
                raise ValueError(f"output {index} is {found.shape}, not {wanted.shape}")
            if wanted.dtype.kind != "f":
                np.testing.assert_array_equal(found, wanted)
                continue
            largest = float(np.abs(wanted[np.isfinite(wanted)]).max(initial=0))
            share = 1e-2 if wanted.dtype == np.float16 else 1e-4
            np.testing.assert_allclose(found, wanted, rtol=0, atol=share * largest)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_shapes(text: str) -> Shapes:
    pairs = (part.rpartition(":") for part in text.split(","))
    return {name: tuple(map(int, sizes.split("x"))) for name, _, sizes in pairs}


def add_arguments(parser: argparse.ArgumentParser, models: tuple[str, ...]) -> None:
    parser.add_argument(
        "models",
        nargs="*",
        default=models,
        metavar="MODEL",
        help="an ONNX file, a set (seven, wide, sweep, unseen, trees), or one of the seven: "
        + ", ".join(SEVEN),
    )
    parser.add_argument("--folder", type=Path, default=DEFAULT_FOLDER, help="where the seven are")
    parser.add_argument("--threads", type=positive, default=2)
    parser.add_argument("--rounds", type=positive, default=5, help="rounds for each runtime")
    parser.add_argument(
        "--shapes",
        type=parse_shapes,
        default={},
        help="for inputs with free sizes, which are otherwise 1: ids:1x128,mask:1x128",
    )


def model_path(name: str, folder: Path) -> Path:
    """A file's path, or that of an exported network."""
    path = Path(name) if name.endswith(".onnx") else folder / f"{name}.onnx"
    if not path.is_file():
        remedy = "" if name.endswith(".onnx") else ": docs/speed.md says how to export it"
        raise SystemExit(f"there is no {path}{remedy}")
    return path


def random_array(name: str, dtype: np.dtype[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    generator = np.random.default_rng(list(name.encode()))
    if "mask" in name:
        return np.ones(shape, dtype)
    if dtype.kind == "f":
        return np.asarray(generator.standard_normal(shape), dtype)
    # Other integers stay below 2, as they may index a table of two rows, such as token types.
    limit = 256 if name == "input_ids" or dtype == np.uint8 else 2
    return np.asarray(generator.integers(limit, size=shape), dtype)


@functools.lru_cache(1)
def graph_of(path: Path) -> Any:
    import onnx  # Imported here, to keep it out of the processes that are measured.

    return onnx.load(path, load_external_data=False).graph


def make_inputs(path: Path, shapes: Shapes) -> Inputs:
    import onnx

    graph = graph_of(path)
    weights = {tensor.name for tensor in graph.initializer}
    inputs = {}
    for value in graph.input:
        if value.name in weights:
            continue
        tensor = value.type.tensor_type
        declared = tuple(max(dim.dim_value, 1) for dim in tensor.shape.dim)
        is_free = any(dim.dim_value < 1 for dim in tensor.shape.dim)
        shape = shapes.get(value.name, declared) if is_free else declared
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        inputs[value.name] = random_array(value.name, dtype, shape)
    return inputs


def peer_outputs(workload: Workload) -> Outputs:
    return workload.drive(IMPORTERS[ONNXRUNTIME]().load(workload.path, 2))


def with_expected(workload: Workload) -> Workload:
    return replace(workload, expected=in_new_process(peer_outputs, workload))


def make_workload(path: Path, shapes: Shapes) -> Workload:
    return Workload(path.stem, path, [make_inputs(path, shapes)])

"""Shows how time and memory grow with a graph's nodes and with a batch, and prints Markdown tables.

For graphs it gives the processor time and the peak memory of whole commands on one thread, minus
the same figures for a graph of one layer. GNU time measures them. For batches it gives the time and
the workspace of a run.
"""

import argparse
import json
import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from networks import DEFAULT_FOLDER
from onnx import helper, numpy_helper
from report import print_heading, print_row
from runtimes import BUILD

FERRULE = str(BUILD / "bin/ferrule")
WIDTH = 8


class Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.numbers = np.random.default_rng(0)

    def __call__(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        output = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [output], **attributes))
        return output

    def constant(self, array: np.ndarray) -> str:
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def weights(self, *shape: int) -> str:
        return self.constant(self.numbers.uniform(-0.2, 0.2, shape).astype(np.float32))


def convolutions(g: Graph, x: str) -> str:
    y = g("Relu", g("Conv", x, g.weights(WIDTH, WIDTH, 3, 3), g.weights(WIDTH), pads=[1] * 4))
    return g("Tanh", g("Add", g("Conv", y, g.weights(WIDTH, WIDTH, 1, 1)), g("Identity", x)))


def attention(g: Graph, x: str) -> str:
    q, k, v = (g("MatMul", x, g.weights(WIDTH, WIDTH)) for _ in range(3))
    scores = g("Softmax", g("MatMul", q, g("Transpose", k, perm=[0, 1, 3, 2])))
    y = g("Reshape", g("MatMul", scores, v), g("Shape", x))
    return g("LayerNormalization", g("Add", y, x), g.constant(np.ones(WIDTH, np.float32)))


def elementwise(g: Graph, x: str) -> str:
    """Every step reads the model's input."""
    return g("Tanh", g("Add", g("Mul", x, g.weights(1)), "x"))


def branch(g: Graph, _: str) -> str:
    """The result of every branch stays in memory until one last node joins them."""
    return g("Relu", g("MatMul", "x", g.weights(WIDTH, WIDTH)))


def save_graph(layer: Callable[[Graph, str], str], nodes: int, path: Path) -> None:
    g, results = Graph(), ["x"]
    while len(g.nodes) < nodes:
        results.append(layer(g, results[-1]))
    y = g("Concat", *results, axis=1) if layer is branch else results[-1]
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["N", WIDTH, WIDTH, WIDTH])
    graph = helper.make_graph(g.nodes, "g", [x], [onnx.ValueInfoProto(name=y)], g.constants)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)


def cost_of(*arguments: object) -> np.ndarray:
    """The time in seconds and the peak memory in megabytes, from the better of two tries."""
    # A child inherits its parent's peak memory, so the small GNU time starts the command.
    command = ["/usr/bin/time", "--format=%U %S %M", FERRULE, *map(str, arguments), "--threads=1"]
    tries = []
    for _ in range(2):
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        user, system, kilobytes = map(float, done.stderr.splitlines()[-1].split())
        tries.append([user + system, kilobytes / 1000])
    return np.asarray(np.min(tries, axis=0))


def print_growth(names: list[str], small: np.ndarray, large: np.ndarray) -> None:
    cells = [[f"{a:.4g}", f"{b:.4g}", f"{b / a:.1f}"] for a, b in zip(small, large, strict=True)]
    print_row([*names, *cells[0], *cells[1]])


def grow_graphs(folder: Path, nodes: int) -> None:
    model, engine = folder / "model.onnx", folder / "model.engine"
    jobs: dict[str, list[object]] = {
        "build": ["build", model, "-o", engine],
        "load and run": ["run", engine, "--random"],
        "simplify": ["simplify", model, "-o", os.devnull],
    }
    few, many = f"{nodes:,}", f"{10 * nodes:,}"
    print_heading(
        ["graph", "job", f"s, {few}", f"s, {many}", "times", f"MB, {few}", f"MB, {many}", "times"]
    )
    for layer in (convolutions, attention, elementwise, branch):
        costs = []
        for count in (1, nodes, 10 * nodes):
            save_graph(layer, count, model)
            costs.append({job: cost_of(*arguments) for job, arguments in jobs.items()})
        for job, least in costs[0].items():
            print_growth([layer.__name__, job], costs[1][job] - least, costs[2][job] - least)


def grow_batches(folder: Path, names: list[str]) -> None:
    from ferrule.graph import OnnxGraph  # runtimes.py has put the build on the path by now.

    print_heading(["model", "ms, 8", "ms, 80", "times", "MB, 8", "MB, 80", "times"])
    for name in names:
        graph = OnnxGraph(DEFAULT_FOLDER / f"{name}.onnx")
        rest = {each: (graph.describe(each).shape or ())[1:] for each in graph.inputs}
        for each in rest:
            graph.free_dimension(each, 0, "batch")
        graph.save(folder / "model.onnx")
        costs = []
        for batch in (8, 80):
            shapes = ",".join("x".join(map(str, [f"{n}:{batch}", *rest[n]])) for n in rest)
            command = [FERRULE, "bench", f"{folder}/model.onnx", f"--shapes={shapes}", "--json"]
            result = json.loads(subprocess.check_output([*command, "--iterations=3"]))
            costs.append(np.array([result["latency_ms"]["min"], result["workspace_bytes"] / 1e6]))
        print_growth([name], *costs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["resnet50", "minilm_l6"])
    parser.add_argument("--nodes", type=int, default=10_000, help="of the smaller graphs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        grow_graphs(Path(folder), arguments.nodes)
        print()
        grow_batches(Path(folder), arguments.models)


if __name__ == "__main__":
    main()

"""Counts the nodes that `ferrule simplify`, onnxslim and onnxsim leave, and times them."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import onnx
from networks import DEFAULT_FOLDER, SEVEN
from report import print_heading, print_row
from runtimes import BUILD
from sets import THIRD_PARTY

PEERS = Path(sys.executable).parent
COMMANDS = {
    "Ferrule": [str(BUILD / "bin/ferrule"), "simplify", "{model}", "-o", "{result}"],
    "onnxslim": [str(PEERS / "onnxslim"), "{model}", "{result}"],
    "onnxsim": [str(PEERS / "onnxsim"), "{model}", "{result}"],
}


def count_nodes(graph: onnx.GraphProto) -> int:
    """Those of subgraphs too."""
    bodies = [each.g for node in graph.node for each in node.attribute if each.HasField("g")]
    return len(graph.node) + sum(map(count_nodes, bodies))


def measure(command: list[str], model: Path) -> tuple[int, float] | None:
    """The nodes that are left, and the seconds taken; None if the command fails."""
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "result.onnx")
        start = time.perf_counter()
        words = [word.format(model=model, result=result) for word in command]
        done = subprocess.run(words, capture_output=True, check=False)
        seconds = time.perf_counter() - start
        if done.returncode != 0 or not result.exists():
            return None
        return count_nodes(onnx.load(result, load_external_data=False).graph), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models", nargs="*", type=Path, help="by default, the test data and the seven"
    )
    usual = [*sorted(THIRD_PARTY.glob("*.onnx")), *(DEFAULT_FOLDER / f"{n}.onnx" for n in SEVEN)]
    print_heading(["model", "nodes", *COMMANDS, *(f"{name}, s" for name in COMMANDS)])
    totals = [0.0] * (1 + 2 * len(COMMANDS))
    for model in parser.parse_args().models or usual:
        results = [measure(command, model) for command in COMMANDS.values()]
        nodes = count_nodes(onnx.load(model).graph)
        counts = [str(each[0]) if each else "fails" for each in results]
        print_row([model.stem, str(nodes), *counts, *(f"{e[1]:.2f}" if e else "" for e in results)])
        # A command that fails leaves every node, in no time.
        row = [nodes, *((each or (nodes, 0))[i] for i in (0, 1) for each in results)]
        totals = [total + figure for total, figure in zip(totals, row, strict=True)]
    print_row(["**in all**", *(f"**{round(total, 1):g}**" for total in totals)])


if __name__ == "__main__":
    main()

"""Times text generation beside onnxruntime-genai and llama.cpp, and prints Markdown tables.

Each has a process to itself, and their rounds are interleaved; a figure is the best round's.
Prompts are random, and new in each round so that no prefix is reused. In each round a trained model
must also count on from 1 2 3: a wrong answer has no time.
"""

import argparse
import itertools
import random
import statistics
import time
from contextlib import ExitStack, closing
from importlib.metadata import version
from multiprocessing.connection import Connection
from pathlib import Path

from generators import FERRULE, OPENERS, Generate
from networks import TEXT_FOLDER
from report import print_heading, print_row, processor_name
from timer import PausedProcess

SHORT, LONG, BATCH = 32, 1000, 8
DECODE, LATE, PREFILL = "decode", f"decode after {LONG:,} tokens", f"prefill of {LONG:,}"
TOGETHER = f"decode of {BATCH} sequences"
# In SmolLM2's tokens, "1 2 3 4 5 " and then "6 7 8 9".
COUNTING = {
    "smollm2": ([33, 216, 34, 216, 35, 216, 36, 216, 37, 216], [38, 216, 39, 216, 40, 216, 41])
}


def time_tokens(
    generate: Generate, batch: int, length: int, steps: int, seed: int
) -> tuple[float, float]:
    """The seconds to the first token, and the median of those to each later one."""
    chooser = random.Random(f"{seed} {batch} {length}")
    tokens = generate([chooser.sample(range(1000, 5000), length) for _ in range(batch)], steps)
    times = [time.perf_counter(), *(time.perf_counter() for _ in tokens)]
    if len(times) != steps + 1:
        raise ValueError(f"it gave {len(times) - 1} tokens of {steps}")
    first, *later = (end - start for start, end in itertools.pairwise(times))
    return first, statistics.median(later)


def serve(pipe: Connection, name: str, folder: Path, threads: int, steps: int) -> None:
    """Receives the number of each round, and sends back its tokens a second or an error's text."""
    generate = None
    while True:
        settings = (steps, pipe.recv())
        try:
            generate = generate or OPENERS[name](folder, threads)
            if folder.name in COUNTING:
                prompt, expected = COUNTING[folder.name]
                if (made := list(generate([prompt], len(expected)))) != expected:
                    raise ValueError(f"it counts on with {made}, not {expected}")
            speeds = {DECODE: 1 / time_tokens(generate, 1, SHORT, *settings)[1]}
            first, later = time_tokens(generate, 1, LONG, *settings)
            speeds |= {LATE: 1 / later, PREFILL: LONG / first}
            if name == FERRULE:
                speeds[TOGETHER] = BATCH / time_tokens(generate, BATCH, SHORT, *settings)[1]
            pipe.send(speeds)
        except Exception as error:
            pipe.send(f"{name} fails on {folder.name}: {error}")


def measure(
    folder: Path, names: list[str], arguments: argparse.Namespace
) -> dict[str, dict[str, float]]:
    best: dict[str, dict[str, float]] = {name: {} for name in names}
    with ExitStack() as stack:
        processes = {
            name: stack.enter_context(
                closing(PausedProcess(serve, name, folder, arguments.threads, arguments.tokens))
            )
            for name in names
        }
        for number, name in itertools.product(range(arguments.rounds), names):
            for each, speed in processes[name].ask(number).items():
                best[name][each] = max(speed, best[name].get(each, 0))
    return best


def print_table(model: str, speeds: dict[str, dict[str, float]]) -> None:
    measures = (DECODE, LATE, PREFILL)
    print_heading([f"{model}, tokens a second", *measures])
    for name, own in speeds.items():
        print_row([name, *(f"{own[each]:,.{0 if own[each] > 100 else 1}f}" for each in measures)])
    ours = speeds.pop(FERRULE)
    if speeds:
        ratios = (ours[each] / max(own[each] for own in speeds.values()) for each in measures)
        print_row(["speed over the fastest peer", *(f"{ratio:.2f}" for ratio in ratios)])
    gain = ours[TOGETHER] / ours[DECODE]
    print(f"\nFerrule, {TOGETHER}: {ours[TOGETHER]:,.0f}, {gain:.2f} times that of one.\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["smollm2", "billion"])
    parser.add_argument("--folder", type=Path, default=TEXT_FOLDER)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--tokens", type=int, default=64, help="decoded in each round")
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    arguments = parser.parse_args()
    names = [FERRULE] if arguments.alone else list(OPENERS)
    packages = () if arguments.alone else ("onnxruntime-genai", "llama-cpp-python")
    versions = "".join(f"{package} {version(package)}; " for package in packages)
    print(f"{versions}{arguments.threads} threads of {processor_name()}; ", end="")
    print(f"the best of {arguments.rounds} rounds.\n")
    for model in arguments.models:
        print_table(model, measure(arguments.folder / model, names, arguments))


if __name__ == "__main__":
    main()

"""Shows what a KV cache's capacity costs a token, and what a long prompt's attention takes."""

import argparse
import resource
import statistics
import time
from pathlib import Path

import numpy as np
import onnx
from networks import TEXT_FOLDER
from report import print_heading, print_row
from runtimes import in_new_process

CAPACITIES = (256, 2048, 8192)
TOKENS = 16_384
ATTENTION = {
    "Attention": "y = Attention<is_causal = 1, q_num_heads = 9, kv_num_heads = 3>(q, k, v)",
    "GroupQueryAttention": f"""
        last = Constant<value = int32[1] {{{TOKENS - 1}}}>()
        total = Constant<value = int32 {{{TOKENS}}}>()
        y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 9, kv_num_heads = 3>
            (q, k, v, , , last, total)""",
}


def token_milliseconds(path: Path, threads: int) -> list[float]:
    """For each capacity, as a program for ONNX Runtime decodes: one buffer is past and present."""
    import ferrule.ort

    options = ferrule.ort.SessionOptions()
    options.intra_op_num_threads = threads
    session = ferrule.ort.InferenceSession(path, options)
    bindings = [session.io_binding() for _ in CAPACITIES]
    for binding, capacity in zip(bindings, CAPACITIES, strict=True):
        binding.bind_output("logits")
        for past in (each for each in session.get_inputs() if each.name.startswith("past")):
            zeros = np.zeros((1, 3, capacity, 64), np.float32)
            cache = ferrule.ort.OrtValue.ortvalue_from_numpy(zeros)
            binding.bind_ortvalue_input(past.name, cache)
            binding.bind_ortvalue_output(past.name.replace("past_key_values", "present"), cache)
    times: list[list[float]] = [[] for _ in CAPACITIES]
    for length in range(1, min(CAPACITIES)):
        for binding, own in zip(bindings, times, strict=True):
            binding.bind_cpu_input("input_ids", np.array([[length]]))
            binding.bind_cpu_input("attention_mask", np.ones((1, length), np.int64))
            start = time.perf_counter()
            session.run_with_iobinding(binding)
            own.append(1000 * (time.perf_counter() - start))
    return [statistics.median(own) for own in times]


def added_megabytes(node: str, threads: int) -> float:
    """What a run adds to the process's peak, with its result."""
    import ferrule

    widths = {"q": 576, "k": 192, "v": 192}
    declared = ", ".join(f"float[1, N, {width}] {name}" for name, width in widths.items())
    header = '<ir_version: 10, opset_import: ["" : 23, "com.microsoft" : 1]>'
    model = onnx.parser.parse_model(f"{header} g ({declared}) => (y) {{ {node} }}")
    engine = ferrule.build(model, threads=threads)
    random = np.random.default_rng(0)
    inputs = {name: random.random((1, TOKENS, width), np.float32) for name, width in widths.items()}
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    engine.run(inputs)
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=TEXT_FOLDER)
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    print_heading(["SmolLM2's capacity", "ms for a token"])
    path = arguments.folder / "smollm2/model.onnx"
    times = in_new_process(token_milliseconds, path, arguments.threads)
    for capacity, milliseconds in zip(CAPACITIES, times, strict=True):
        print_row([f"{capacity:,}", f"{milliseconds:.2f}"])
    print()
    print_heading([f"causal, over {TOKENS:,} tokens", "MB added"])
    for name, node in ATTENTION.items():
        print_row([name, f"{in_new_process(added_megabytes, node, arguments.threads):.0f}"])


if __name__ == "__main__":
    main()

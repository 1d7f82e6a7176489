"""Times Ferrule beside PyTorch on a GPU, both in float16 and through CUDA graphs.

Inputs and outputs stay on the GPU, and a time is the median of starting a run and waiting for it.
Ferrule's output is checked against PyTorch's in float32. Needs torch, timm, transformers and onnx.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from export_models import Export, export_network, text, vision

# Untrained networks lose a few percent in float16 however it is done, so PyTorch sets the scale.
MOST_ERROR_RATIO = 2
NETWORKS: dict[str, Callable[[int], Export]] = {
    "resnet50": lambda batch: vision("resnet50", batch),
    "bert_base": lambda batch: text(12, 768, batch),
}
LEAST_RATIOS = {1: 1.2, 32: 1.0}


def time_ferrule(network: Export, programs: Path, seconds: float) -> tuple[float, torch.Tensor]:
    """The milliseconds of a run, and its output's elements."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        export_network(network, folder / "model.onnx")
        for index, tensor in enumerate(network[1].values()):
            tensor.numpy().tofile(folder / f"input{index}")
        build = ["build", "model.onnx", "-o", "engine", "--device", "cuda", "--precision", "fp16"]
        subprocess.run([programs / "ferrule", *build], cwd=folder, check=True, stdout=sys.stderr)
        median = subprocess.check_output(
            [programs / "ferrule_gpu_time", "engine", ".", str(seconds)], cwd=folder
        )
        return float(median), torch.from_numpy(np.fromfile(folder / "output0", np.float32))


def in_half(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.dim() == 4:
        tensor = tensor.contiguous(memory_format=torch.channels_last)
    return tensor.half() if tensor.is_floating_point() else tensor


def time_pytorch(network: Export, seconds: float) -> tuple[float, torch.Tensor, torch.Tensor]:
    """The milliseconds of a run in float16, its output, and the output in float32."""
    model = network[0].eval().cuda()
    inputs = [tensor.cuda() for tensor in network[1].values()]
    torch.backends.cudnn.allow_tf32 = False
    expected = model(*inputs).cpu()

    torch.backends.cudnn.benchmark = True
    model = model.half().to(memory_format=torch.channels_last)
    inputs = [in_half(tensor) for tensor in inputs]
    if hasattr(model, "bert"):
        model.bert.set_attn_implementation("sdpa")
        # Making this mask reads it on the host, which a graph cannot do. So PyTorch is spared that.
        inputs[1] = inputs[1].bool()[:, None, None, :]
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            torch.cuda.synchronize()
            model(*inputs)
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = model(*inputs)

    for length in (seconds / 3, seconds):
        times = []
        end = time.perf_counter() + length
        while (start := time.perf_counter()) < end:
            graph.replay()
            torch.cuda.synchronize()
            times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000, output.float().cpu(), expected


def relative_error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    return float((actual.flatten() - expected.flatten()).norm() / expected.norm())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the folder of ferrule and ferrule_gpu_time")
    parser.add_argument("--seconds", type=float, default=2, help="how long to time each")
    arguments = parser.parse_args()
    torch.set_grad_enabled(False)
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}; float16\n")
    print("| model | batch | Ferrule, ms | PyTorch, ms | ratio | target | error | PyTorch's |")
    print("|---|---:|---:|---:|---:|---:|---:|---:|")
    all_is_well = True
    for name, make in NETWORKS.items():
        for batch, least in LEAST_RATIOS.items():
            torch.manual_seed(0)
            network = make(batch)
            ours, actual = time_ferrule(network, arguments.programs.resolve(), arguments.seconds)
            theirs, their_output, expected = time_pytorch(network, arguments.seconds)
            error, their_error = (relative_error(y, expected) for y in (actual, their_output))
            all_is_well &= error <= MOST_ERROR_RATIO * their_error and theirs / ours >= least
            print(
                f"| {name} | {batch} | {ours:.3f} | {theirs:.3f} | {theirs / ours:.2f} | {least} "
                f"| {error:.1e} | {their_error:.1e} |",
                flush=True,
            )
    return 0 if all_is_well else 1


if __name__ == "__main__":
    sys.exit(main())

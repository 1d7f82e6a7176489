"""PyTorch at its best in eager mode, on a GPU: the baseline of gpu.py.

Batch norm is folded, cuDNN times its algorithms, attention is SDPA, and a run replays a CUDA graph.
Inputs are on the GPU already, in the type and the layout that the network wants.
"""

import copy
import functools
import itertools
import statistics
import time
from typing import Any

import torch
from export_models import Encoder, make_network
from numpy.typing import NDArray
from runtimes import Inputs

LAYOUTS = {"NCHW": torch.contiguous_format, "NHWC": torch.channels_last}


def fold_batch_norms(model: torch.nn.Module) -> None:
    """In timm's networks, each batch norm is declared straight after its convolution."""
    for parent in list(model.modules()):
        for (conv_name, conv), (name, norm) in itertools.pairwise(list(parent.named_children())):
            if isinstance(conv, torch.nn.Conv2d) and isinstance(norm, torch.nn.BatchNorm2d):
                setattr(parent, conv_name, torch.nn.utils.fuse_conv_bn_eval(conv, norm))
                # Some of timm's batch norms hold the activation too.
                setattr(parent, name, getattr(norm, "act", torch.nn.Identity()))
    if any(isinstance(module, torch.nn.BatchNorm2d) for module in model.modules()):
        raise ValueError("a batch norm could not be folded")


@functools.cache
def prepared(name: str) -> torch.nn.Module:
    """On the CPU, with the weights that export_models.py writes."""
    model, _ = make_network(name)
    fold_batch_norms(model)
    if isinstance(model, Encoder):
        model.bert.set_attn_implementation("sdpa")
    return model.requires_grad_(False)


@functools.cache
def on_gpu(name: str) -> torch.nn.Module:
    return prepared(name).cuda()


def as_argument(name: str, tensor: torch.Tensor, dtype: torch.dtype, layout: str) -> torch.Tensor:
    if name == "attention_mask":
        # Expanding a mask reads it on the host, which a graph cannot do. So PyTorch is spared that.
        return ((1 - tensor).to(dtype) * torch.finfo(dtype).min)[:, None, None, :]
    if tensor.is_floating_point():
        return tensor.to(dtype).contiguous(memory_format=LAYOUTS[layout])
    return tensor


def time_graph(
    model: torch.nn.Module, arguments: list[torch.Tensor], seconds: float
) -> tuple[float, NDArray[Any]]:
    torch.cuda.synchronize()
    stream = torch.cuda.Stream()
    # cuDNN's search and the libraries' first allocations cannot be captured.
    with torch.cuda.stream(stream):
        for _ in range(2):
            model(*arguments)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        output = model(*arguments)
    wait = torch.cuda.current_stream().synchronize
    for length in (seconds / 3, seconds):
        times: list[float] = []
        end = time.perf_counter() + length
        while (start := time.perf_counter()) < end or len(times) < 3:
            graph.replay()
            wait()
            times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000, output.float().cpu().numpy()


def time_network(
    name: str, inputs: Inputs, precision: str, seconds: float
) -> tuple[float, NDArray[Any], str]:
    """The median milliseconds in the faster layout, the output, and that layout if it has one."""
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = precision == "tf32"
    torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    dtype = torch.float16 if precision == "fp16" else torch.float32
    tensors = {key: torch.from_numpy(array).cuda() for key, array in inputs.items()}
    results = []
    for layout in [""] if isinstance(prepared(name), Encoder) else LAYOUTS:
        model = copy.deepcopy(on_gpu(name)).to(dtype)
        if layout:
            model = model.to(memory_format=LAYOUTS[layout])
        arguments = [as_argument(key, tensor, dtype, layout) for key, tensor in tensors.items()]
        with torch.no_grad():
            results.append((*time_graph(model, arguments, seconds), layout))
    return min(results, key=lambda result: result[0])

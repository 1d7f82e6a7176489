"""The `ferrule` command's tools as functions: inspect, profile, compare and rewrite models.

Each has the defaults of its command, and errors name that command's flags. The common keywords:

    inputs: Arrays by name, as for `Engine.run`. The others get seeded random values.
    shapes: The shapes of the random inputs.
    threads, device: As for `ferrule.load`, where the tool opens the model itself.
    on_notice: Takes each notice, which is otherwise a `ferrule.Notice` warning.
    cancel: As for `Engine.run`. Ctrl-C also ends a call.
"""

from ferrule.tools._inspecting import compare, dump, inspect, write_page
from ferrule.tools._profiling import benchmark, profile
from ferrule.tools._results import (
    Benchmark,
    ComparedNode,
    ComparedTensor,
    Comparison,
    Inspection,
    Rewritten,
    Step,
)
from ferrule.tools._rewriting import convert, export_qdq, extract, pad, simplify

__all__ = [
    "Benchmark",
    "ComparedNode",
    "ComparedTensor",
    "Comparison",
    "Inspection",
    "Rewritten",
    "Step",
    "benchmark",
    "compare",
    "convert",
    "dump",
    "export_qdq",
    "extract",
    "inspect",
    "pad",
    "profile",
    "simplify",
    "write_page",
]

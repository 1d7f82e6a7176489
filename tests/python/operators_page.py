"""Writes docs/operators.md from the built operators: python tests/python/operators_page.py"""

import textwrap

from locations import ROOT

# isort: split
import _ferrule_interpreter
import onnx
from onnx_cases import REASONS, failing_tests

PAGE = ROOT / "docs/operators.md"
HALVES = """\
A model in float16 or bfloat16 computes in float32, in subgraphs, functions, sequences and folded
constants too. So a square or a sum may pass 65504 on the way to a result that does not. A value is
rounded to 16 bits only:

- as an output of the model; nodes that also read it get it unrounded;
- by the model's own `Cast` or `CastLike` from another type;
- for `BitCast`, `QuantizeLinear`, `Unique`, a cast to strings and custom operators;
- where weights are dequantised to that type, or a node such as `RandomNormal` is asked for it.

The weights of convolutions and MatMuls are held in float32, unless you ask for
[`--precision fp16`](precision.md). Large embedding tables, rotary tables and recurrent weights stay
in 16 bits. A GPU takes [the model's own precision](cuda.md#precision) unless you give one."""
MASKS = """\
In `Attention`, `MultiHeadAttention` and `GroupQueryAttention`, a query's result does not depend on
the keys and values that are hidden from it, even if they hold NaN or infinity. So the unused part
of a cache need not be cleared. A key is hidden by:

- its sequence's length (`nonpad_kv_seqlen`, `seqlens_k`), causality or a window;
- `false` in a boolean mask, or minus infinity in a mask or bias that is added;
- com.microsoft's padding mask, with a `mask_filter_value` of -1000 or less, as the default is.
  As in ONNX Runtime, a query that sees nothing but such padding attends to it.

Any other query that sees no key gives zeros. `GroupQueryAttention` with keys and values of length 0
attends over its past alone, as layers that share a cache do. Attention that a model builds from
`MatMul` and `Softmax` means what those operators do, and so reads every value."""
DIFFERENCES = """\
- A dilated `AveragePool` with `ceil_mode` and `count_include_pad` counts the taps that hang over
  the padding's end, as ONNX's tests do. An undilated one does not, as in PyTorch and ONNX Runtime.
- `DynamicQuantizeLSTM` has quantised weights but float32 activations, which ONNX Runtime rounds to
  eight bits. Its results are nearer to the float model's, and can be far from ONNX Runtime's.
- `QLinearSoftmax` divides by its output's scale, where ONNX Runtime multiplies by the inverse
  rounded down (254 for a float32 1/255). `QLinearAdd` may round an exact tie the other way. Both
  are one step at most, but the steps add up in a deep model. Ferrule's results are those of the
  same model with `QuantizeLinear` and `DequantizeLinear`.
- Trees send NaN by `nodes_missing_value_tracks_true` at `BRANCH_NEQ` too.
- `post_transform` is always applied, where ONNX Runtime leaves it out for a model with one score.
  `PROBIT` is exact, where that has three digits.
- A two-class model with one score s gives `[1 - s, s]` if it is a forest with no negative weight
  and no transform, and otherwise the transform of `[-s, s]`. ONNX does not say which. With a score
  for each, the label is that of the larger, which ONNX Runtime's need not be.
- A flag other than 0 or 1 is an error, unless ONNX says what it means."""


def _listed(names):
    return textwrap.fill(", ".join(f"`{name}`" for name in sorted(names)), 100)


def render():
    domains = {}
    for domain, name in _ferrule_interpreter.operators():
        domains.setdefault(domain, set()).add(name)
    # These are made by the optimiser, and never read from a model.
    del domains["ferrule"], domains["ferrule.unravel"]
    standard = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    missing = standard - domains[""]
    parts = [
        "# Operators",
        "<!-- Written by tests/python/operators_page.py. -->",
        f"Ferrule follows ONNX up to opset {_ferrule_interpreter.NEWEST_OPSET}; a newer model runs "
        "with a warning. A build lists all the\noperators that a model needs and Ferrule lacks, "
        "and you can [add your own](custom-operators.md).",
    ]
    for domain, names in domains.items():
        parts += [f"## {domain or 'The default domain'} ({len(names)})", _listed(names)]
        if not domain:
            parts.append(f"Missing: {_listed(missing)}" if missing else "None is missing.")
    parts += ["## Float16 and bfloat16", HALVES, "## Masks and caches", MASKS]
    parts += ["## Differences from ONNX Runtime", DIFFERENCES]
    failing = failing_tests()
    parts += [
        "## Failing tests",
        f"The node tests and simple models of onnx {onnx.__version__} pass through "
        f"`ferrule.backend` at the suite's own\ntolerances, but for these {len(failing)}.",
    ]
    for reason, text in REASONS.items():
        if names := [name for name in failing if failing[name] == reason]:
            parts += [f"**{text}**", _listed(names)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render())

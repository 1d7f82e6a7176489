"""Writes docs/operators.md from the built operators: python tests/python/operators_page.py"""

import textwrap

from locations import ROOT

# isort: split
import _ferrule_interpreter
import onnx
import onnxruntime
from onnx_cases import REASONS, failing_tests

PAGE = ROOT / "docs/operators.md"
HALVES = """\
On the CPU, a float16 or bfloat16 model computes in float32, including its subgraphs, functions,
sequences and constant folding. So an intermediate value, such as a square or a sum, may exceed
65504 without overflow. A value is rounded to 16 bits only:

- as a model output (other nodes that read it get the unrounded value);
- by the model's own `Cast` or `CastLike` from another type;
- for `BitCast`, `QuantizeLinear`, `Unique`, a cast to strings and custom operators;
- where weights are dequantized to a 16-bit type, or a node such as `RandomNormal` generates one.

The weights of convolutions and MatMuls are held in float32, unless you ask for
[`--precision fp16`](precision.md). Large embedding tables, rotary tables and recurrent weights stay
in 16 bits. A GPU takes [the model's own precision](cuda.md#precision) unless you give one."""
MASKS = """\
In `Attention`, `MultiHeadAttention` and `GroupQueryAttention`, a query's result does not depend on
masked keys and values, even if they hold NaN or infinity. So the unused part of a KV cache need not
be cleared. A key is masked by:

- its sequence's length (`nonpad_kv_seqlen`, `seqlens_k`), a causal mask or a sliding window;
- `false` in a boolean mask, or minus infinity in an additive mask or bias;
- com.microsoft's padding mask, if `mask_filter_value` is -1000 or less, as it is by default. As in
  ONNX Runtime, a query whose keys are all such padding still attends to them.

Any other fully masked query gives zeros. `GroupQueryAttention` with new keys and values of length 0
attends only to its past, which suits layers that share a KV cache. Attention that a model builds
from `MatMul` and `Softmax` follows those operators' definitions, and so reads every value."""
LANGUAGE = """\
These are com.microsoft's operators, as the model builder of onnxruntime-genai writes them.

- `GroupQueryAttention` takes `query_seqlens`, `sliding_window_cache`, `output_qk`, and a cache of
  int8, float8 or 4 bits. A sliding-window cache needs new keys, and excludes `output_qk`.
- `MoE` and `QMoE` take every activation and SwiGLU layout, fc3, the sparse mixer and
  `router_weights`. Quantized weights are integers of 2, 4 or 8 bits, with scales and zero points
  for each column or block. 3 bits, FP4, FP8 and weights prepacked for CUDA are refused.
- `MatMulBnb4` takes FP4 and NF4. Constant weights are expanded to float32 at build.
- `MRotaryEmbedding` takes both layouts, but not `is_packed_batching`.
- `LinearAttention` takes `state_window`, and fewer query or key heads than value heads.
- `SparseAttention` runs as `GroupQueryAttention` with a mask, so it is no faster than that.
- `GatedDeltaNet` takes a batch of sequences of one length, with `initial_state`. It refuses what
  paged exports use: `cu_seqlens`, packed QKV, a query of rank 3 and `state_update`.
- `CausalConvWithState` takes `state_window` and `channels_last`. It refuses an `ndim` above 1, and
  the attributes that slice its input or change the state's length, layout or capture.

A token runs only the experts that it is routed to, and the others cannot affect it. Experts'
weights stay as the model stores them, and are read as ONNX Runtime's CPU kernel reads them."""
SEARCH = """\
`BeamSearch`, `WhisperBeamSearch`, `GreedySearch` and `Sampling` generate whole sequences in one
run. They take the models that `onnxruntime.transformers` exports for the CPU: GPT-2, and with
beams also T5 and Whisper, with its timestamps. Their subgraphs get the fast kernels.

- A decoder whose past and present share a buffer is refused, and so are `cross_qk` and
  `extra_decoding_ids`. Only exports for CUDA have them.
- Outside a search, `MultiHeadAttention` and `DecoderMaskedMultiHeadAttention` take such buffers,
  with `past_sequence_length` and `cache_indirection`.
- `Sampling` draws the random numbers that ONNX Runtime draws on Linux. The default `seed` is
  zero. Its debugging output, `filtered_logits`, is refused."""
# What ONNX Runtime's CPU provider has a kernel for and Ferrule lacks: domain, names and reason.
REFUSED = [
    (
        "com.microsoft.nchwc",
        "AveragePool Conv GlobalAveragePool GlobalMaxPool MaxPool ReorderInput ReorderOutput "
        "Upsample",
        "Their weights are laid out for one CPU, and the file does not say which. Use the original "
        "model, or save the optimized one at `ORT_ENABLE_EXTENDED`.",
    ),
    (
        "com.microsoft",
        "VarlenCausalConvWithState",
        "Exported only beside `PagedAttention`, which needs a GPU. Export without paged attention.",
    ),
    (
        "com.microsoft",
        "BranchwiseRMSNorm EngramGate GatherPacked HyperConnectionPostMix HyperConnectionPreMix "
        "MoEGroupRouter NGramHashMapping ScaledSiLU VarlenNGramHashMapping",
        "Parts of recent language models, which onnxruntime-genai 0.18 does not export.",
    ),
    (
        "com.microsoft",
        "AttnLSTM BifurcationDetector MaxpoolWithMask NGramRepeatBlock WordConvEmbedding",
        "No public exporter is known to write them.",
    ),
    ("com.microsoft", "SparseToDenseMatMul", "Its input is a sparse tensor."),
    ("com.microsoft", "SampleOp", "An example in ONNX Runtime's source."),
]
REFUSED_USES = """\
`MatMulFpQ4` takes a `blk_quant_type` of 0 or 1, which are those that its quantizers write.
[Language models](#language-models) and [Search](#search) name the other attributes and inputs
that are refused."""
BROWSER = """\
To stay under a megabyte, [the WebAssembly module](web.md) leaves out:

- `ImageDecoder`, `RegexFullMatch`, `MemcpyFromHost` and `MemcpyToHost`;
- the [search operators](#search), `SparseAttention`, `GatedDeltaNet`, `MatMulFpQ4`, `Tokenizer`,
  `CropAndResize`, `ConvTransposeWithDynamicPads`, `DynamicTimeWarping`, `UnfoldTensor`,
  `ExpandDims` and `NhwcMaxPool`;
- `Inverse` and `MurmurHash3`;
- com.microsoft's own `GatherND`, `GridSample`, `Pad`, `Range` and `Unique`. ONNX's are included."""
DIFFERENCES = """\
- A dilated `AveragePool` with `ceil_mode` and `count_include_pad` counts window positions beyond
  the end of the padding, as ONNX's tests do. An undilated one does not, as in PyTorch and ONNX
  Runtime.
- `DynamicQuantizeLSTM` has quantized weights but keeps its activations in float32, where ONNX
  Runtime quantizes them to 8 bits. Ferrule's results are nearer to the float model's, and can be
  far from ONNX Runtime's.
- `QLinearSoftmax` divides by its output scale, where ONNX Runtime multiplies by the reciprocal
  rounded down (254 for a float32 1/255). `QLinearAdd` may round an exact tie the other way. Each
  differs by at most one quantization step, but the differences add up in a deep model. Ferrule's
  results equal those of the same model in QDQ form.
- `MoE` and `QMoE` follow `use_sparse_mixer`, and `QMoE` follows `normalize_routing_weights=0` and
  negative `router_weights`. ONNX Runtime's CPU kernels ignore the two attributes, and skip an
  expert whose weight is negative.
- Without `early_stopping`, beam search ends each prompt by that prompt's own scores. In a batch,
  ONNX Runtime reads another prompt's.
- `GreedySearch` and `Sampling` pad their output after the last sequence has ended, and
  `WhisperBeamSearch` computes `non_speech_probs`. ONNX Runtime's CPU kernels leave both unset.
- `Sampling` applies `presence_penalty` to each marked token, and always keeps the likeliest token.
- `SparseAttention` on sequences of different lengths, and `DecoderMaskedMultiHeadAttention` with
  both `cache_indirection` and a bias for each beam, follow their definitions. ONNX Runtime's CPU
  kernels do not.
- In the phase of an `STFT` or `DFT`, as PyTorch exports `angle` and `atan2`, an imaginary part of
  exactly zero counts as positive. The first bin's phase is then pi, as in PyTorch, and not the -pi
  that the formula gives. ONNX Runtime's result there follows its rounding errors.
- Tree ensembles route NaN by `nodes_missing_value_tracks_true` at `BRANCH_NEQ` nodes too.
- `post_transform` is always applied; ONNX Runtime skips it for a model with one score. `PROBIT` is
  exact; ONNX Runtime's is accurate to three digits.
- ONNX does not define the output of a binary classifier with one score s. Ferrule gives
  `[1 - s, s]` for a tree ensemble with no negative weight and no transform, and otherwise the
  transform of `[-s, s]`. With two scores, the label is that of the larger, which is not always so
  in ONNX Runtime.
- A boolean attribute other than 0 or 1 is an error, unless ONNX defines its meaning."""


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
        "and you can [add custom ones](custom-operators.md).",
    ]
    for domain, names in domains.items():
        parts += [f"## {domain or 'The default domain'} ({len(names)})", _listed(names)]
        if not domain:
            parts.append(f"Missing: {_listed(missing)}" if missing else "None is missing.")
            extra = (
                f"These are ONNX Runtime's, or ONNX has dropped them: {_listed(names - standard)}."
            )
            parts.append(textwrap.fill(extra, 100))
    parts += ["## Float16 and bfloat16", HALVES, "## Masks and caches", MASKS]
    parts += ["## Language models", LANGUAGE]
    parts += ["## Search", SEARCH]
    rows = [
        f"| {domain} | {', '.join(f'`{name}`' for name in names.split())} | {reason} |"
        for domain, names, reason in REFUSED
    ]
    parts += [
        "## What only ONNX Runtime runs",
        f"Ferrule has every operator of ONNX Runtime {onnxruntime.__version__}'s CPU provider, "
        "except these.",
        "\n".join(["| domain | operators | why not |", "|---|---|---|", *rows]),
        REFUSED_USES,
    ]
    parts += ["## In a browser", BROWSER]
    parts += ["## Differences from ONNX Runtime", DIFFERENCES]
    failing = failing_tests()
    parts += [
        "## Failing tests",
        f"The node tests and simple models of onnx {onnx.__version__} pass through "
        f"`ferrule.backend` at the suite's own\ntolerances, except for these {len(failing)}.",
    ]
    for reason, text in REASONS.items():
        if names := [name for name in failing if failing[name] == reason]:
            parts += [f"**{text}**", _listed(names)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render())

"""com.microsoft's linear attention, with the convolution, gates and M-RoPE that go with it."""

import ml_dtypes
import numpy as np
import pytest
from single_node import MS, Case, integers, normal
from support import run_ort

BATCH, LENGTH, HEIGHT, WIDTH = 2, 5, 8, 6


def ort_outputs(case):
    return run_ort(case.model, case.feeds)


def linear_attention(heads=(2, 2, 4), rule="gated_delta", length=LENGTH, per_key=False, **options):
    queries, keys, values = heads
    inputs = [
        normal(BATCH, LENGTH, queries * HEIGHT),
        normal(BATCH, LENGTH, keys * HEIGHT, seed=1) / 3,
        normal(BATCH, LENGTH, values * WIDTH),
        -np.abs(normal(BATCH, LENGTH, values * (HEIGHT if per_key else 1)))
        if "gated" in rule
        else None,
        np.abs(normal(BATCH, LENGTH, 1 if per_key else values, seed=1))
        if "delta" in rule
        else None,
    ]
    inputs = [None if x is None else x[:, :length].copy() for x in inputs]
    inputs.insert(3, last_of_window(normal(BATCH, values, HEIGHT, WIDTH), options))
    options = {"q_num_heads": queries, "kv_num_heads": values, "update_rule": rule, **options}
    return Case(MS + "LinearAttention", *inputs, outputs=2, **options)


def last_of_window(state, options):
    slots = options.get("state_window")
    return np.stack([state * np.nan] * (slots - 1) + [state]) if slots else state


def causal_conv(length=LENGTH, past=True, **options):
    history = 3 * options.get("dilation", 1)
    x, state = normal(BATCH, 6, LENGTH)[..., :length].copy(), normal(BATCH, 6, history)
    if options.get("channels_last"):
        x, state = (part.transpose(0, 2, 1).reshape(BATCH, -1, 2, 3) for part in (x, state))
    rest = [normal(6), last_of_window(state, options)] if past else []
    return Case(MS + "CausalConvWithState", x, normal(6, 1, 4), *rest, outputs=2, **options)


@pytest.mark.parametrize("rule", ["linear", "gated", "delta", "gated_delta"])
@pytest.mark.parametrize(
    "heads", [(2, 2, 2), (4, 2, 2), (2, 2, 4), (1, 2, 4), (8, 2, 4), (2, 4, 4), (2, 1, 4)], ids=str
)
@pytest.mark.parametrize("per_key", [False, True])
def test_linear_attention(rule, heads, per_key):
    linear_attention(heads, rule, per_key=per_key, scale=0.5 * per_key).expect_ort()


@pytest.mark.parametrize("channels_last", [0, 1])
@pytest.mark.parametrize("past", [False, True])
@pytest.mark.parametrize("length", [1, LENGTH])
@pytest.mark.parametrize("options", [{"ndim": 1}, {"activation": "silu", "dilation": 2}], ids=str)
def test_causal_conv(channels_last, past, length, options):
    causal_conv(length, past, channels_last=channels_last, **options).expect_ort()


@pytest.mark.parametrize("make", [linear_attention, causal_conv])
@pytest.mark.parametrize("slots", [1, 3, 8])
def test_a_state_window_holds_the_states_after_the_last_tokens(make, slots):
    # ONNX Runtime has the window only on GPUs, so each slot is checked by a shorter run.
    output, last = ort_outputs(make())
    states = [
        ort_outputs(make(length=length))[1] if length > 0 else np.zeros_like(last)
        for length in range(LENGTH - slots + 1, LENGTH + 1)
    ]
    make(state_window=slots).gives(output, np.stack(states))


def rotary_inputs(shape, pairs):
    angles = normal(20, pairs)
    positions = integers(3, BATCH, LENGTH, dtype=np.int64, low=0, high=19)
    return [normal(*shape), positions, np.cos(angles), np.sin(angles)]


@pytest.mark.parametrize("shape", [(BATCH, LENGTH, 48), (BATCH, 3, LENGTH, 16)], ids=str)
@pytest.mark.parametrize("layout", [0, 1])
@pytest.mark.parametrize(
    "options",
    [
        {"mrope_section": [4, 2, 2], "num_heads": 3},
        {"mrope_section": [1, 4, 3], "interleaved": 1, "num_heads": 3},
        {"mrope_section": [3, 0, 2], "rotary_embedding_dim": 10, "num_heads": 3, "scale": 1.5},
    ],
    ids=str,
)
def test_multimodal_rotary_embedding(shape, layout, options):
    inputs = rotary_inputs(shape, sum(options["mrope_section"]))
    Case(MS + "MRotaryEmbedding", *inputs, mrope_layout=layout, **options).expect_ort()


def rotary(positions=None, **options):
    inputs = rotary_inputs((BATCH, LENGTH, 48), 8)
    inputs[1] = inputs[1] if positions is None else positions
    return Case(
        MS + "MRotaryEmbedding", *inputs, **{"mrope_section": [4, 2, 2], "num_heads": 3, **options}
    )


def tokens(width=12, seed=0):
    return normal(BATCH, LENGTH, width, seed=seed)


def gated_norm(size=4, **options):
    return Case(MS + "GatedRMSNorm", tokens(), normal(size), tokens(seed=1), **options)


def gated_add(width=1):
    return Case(MS + "GatedAdd", tokens(), tokens(seed=1), tokens(width))


def attention_gate(heads=12, has_b=True, outputs=2):
    inputs = [tokens() * 40, normal(heads), normal(12, seed=1), tokens() if has_b else None]
    return Case(MS + "LinearAttentionGate", *inputs, outputs=outputs)


def test_gates():
    gated_add().expect_ort()
    gated_norm().expect_ort()
    gated_norm(12, activation="sigmoid", epsilon=0.1).expect_ort()
    attention_gate().expect_ort()
    attention_gate(has_b=False, outputs=1).expect_ort()


def test_gated_add_with_a_projected_gate():
    x, y, gate, weights = tokens(), tokens(seed=1), tokens(3), normal(3, 1)
    Case(MS + "GatedAdd", x, y, gate, weights).gives(x + y / (1 + np.exp(-gate @ weights)))


@pytest.mark.parametrize(("dtype", "step"), [(np.float16, 2**-10), (ml_dtypes.bfloat16, 2**-7)])
@pytest.mark.parametrize(
    "make", [linear_attention, causal_conv, rotary, gated_norm, gated_add, attention_gate]
)
def test_half_precision(make, dtype, step):
    exact = make()
    halves = {n: x.astype(dtype) if x.dtype == np.float32 else x for n, x in exact.feeds.items()}
    exact.feeds = {name: x.astype(exact.feeds[name].dtype) for name, x in halves.items()}
    [node] = exact.model.graph.node
    case = Case(MS + node.op_type, *map(halves.get, node.input), outputs=len(node.output))
    case.model.graph.node[0].attribute.extend(node.attribute)
    case.expect([y.astype(dtype) for y in ort_outputs(exact)], step)


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (linear_attention((2, 3, 4)), "not a multiple of the 3 heads"),
        (linear_attention((3, 2, 4)), "multiple of the other"),
        (linear_attention(state_window=9), "state_window must be"),
        (causal_conv(ndim=2), "ndim = 2 is not supported"),
        (causal_conv(state_length=7), "state_length = 7 is not supported"),
        (causal_conv(state_channels_last=1), "state_channels_last = 1 is not supported"),
        (rotary(mrope_section=[4, 4]), "3 sizes"),
        (rotary(mrope_section=[4, 1, 1]), "sum of mrope_section"),
        (rotary(mrope_section=[10, -1, -1]), "invalid size -1"),
        (rotary(num_heads=0), "num_heads"),
        (rotary(mrope_layout=2), "mrope_layout"),
        (rotary(is_packed_batching=1), "is_packed_batching"),
        (rotary(np.full((3, BATCH, LENGTH), 20)), "position 20 is out of range"),
        (rotary(np.full((3, BATCH, LENGTH), -1)), "position -1 is out of range"),
        (rotary(np.zeros((BATCH, LENGTH), np.int64)), "position_ids must be"),
        (rotary(np.zeros((3, BATCH, 2), np.int64)), "do not fit"),
        (gated_norm(5), "cannot be split"),
        (gated_add(5), "the gate must be|broadcast"),
        (attention_gate(5), "dt_bias must be|broadcast"),
        (attention_gate(has_b=False), "needs the input b"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_nodes_are_refused(case, cause):
    case.is_refused(cause)

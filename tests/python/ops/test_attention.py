"""com.microsoft's transformer operators against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto
from single_node import MS, Case, ints, normal
from support import run_ort

import ferrule

BATCH, LENGTH, HEADS, SIZE, PAST = 3, 5, 4, 16, 2
WIDTH = HEADS * SIZE


def ints32(*values):
    return ints(*values, dtype=np.int32)


def masks(keys):
    """Every kind of padding mask. None of them hides all that a causal query can see."""
    flags = (normal(BATCH, LENGTH, keys) > 0).astype(np.int32)
    flags[..., 0] = 1
    return {
        "none": None,
        "lengths": ints32(keys, 1, 3),
        "ends and starts": ints32(keys, 2, 4, 0, 0, 0),
        "running totals": ints32(keys, 1, 3, 0, 5, 10, 15, 0, keys, keys + 1, keys + 4),
        "keys": flags[:, 0].copy(),
        "queries and keys": flags,
    }


def projection():
    return [normal(BATCH, LENGTH, 24), normal(24, 3 * WIDTH) / 5, normal(3 * WIDTH)]


def tokens(count, width=WIDTH, seed=0, batch=BATCH):
    return normal(batch, count, width, seed=seed)


def microsoft(op_type, inputs, outputs=1, **attributes):
    return Case(MS + op_type, *inputs, outputs=outputs, **attributes)


@pytest.mark.parametrize("mask", masks(1))
@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize("past", [0, PAST])
def test_attention(mask, causal, past):
    keys = LENGTH + past
    cache = normal(2, BATCH, HEADS, past, SIZE) if past else None
    bias = None if past else normal(1, HEADS, LENGTH, keys)
    inputs = [*projection(), masks(keys)[mask], cache, bias]
    microsoft("Attention", inputs, 2, num_heads=HEADS, unidirectional=causal).expect_ort()


@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize(
    "mask",
    [ints32(5, 4, 0, 2, 1, 0), ints32([0, 0, 1, 1, 1], [0] * 5, [1] * 5), ints32([0], [0], [0])],
    ids=["starts", "flags", "dummy"],
)
def test_attention_where_a_query_sees_only_padding(mask, causal):
    # A smaller filter value than the default, so that it does not round the scores away.
    attributes = {"num_heads": HEADS, "unidirectional": causal, "mask_filter_value": -16.0}
    microsoft("Attention", [*projection(), mask], **attributes).expect_ort()


def test_attention_with_a_smaller_value_size():
    inputs = [normal(BATCH, LENGTH, 24), normal(24, 72) / 5, normal(72)]
    attributes = {"num_heads": HEADS, "qkv_hidden_sizes": [32, 32, 8], "scale": 0.2}
    microsoft("Attention", inputs, **attributes).expect_ort()


@pytest.mark.parametrize("mask", ["none", "lengths", "running totals", "keys", "queries and keys"])
@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize("past", [0, PAST])
def test_multi_head_attention(mask, causal, past):
    keys = LENGTH + past
    caches = [normal(BATCH, HEADS, past, SIZE, seed=seed) for seed in range(2 if past else 0)]
    inputs = [tokens(LENGTH, seed=seed) for seed in range(3)]
    inputs += [normal(3 * WIDTH), masks(keys)[mask], normal(BATCH, 1, LENGTH, keys), *caches]
    node = microsoft("MultiHeadAttention", inputs, 3, num_heads=HEADS, unidirectional=causal)
    node.expect_ort()


def test_multi_head_attention_gives_its_scores():
    inputs = [tokens(LENGTH, seed=seed) for seed in range(3)]
    inputs += [None, None, normal(BATCH, 1, LENGTH, LENGTH)]
    node = microsoft("MultiHeadAttention", inputs, 4, num_heads=HEADS)
    # ONNX Runtime cannot infer this output's type.
    node.model.graph.output[3].type.tensor_type.elem_type = TensorProto.FLOAT
    node.expect_ort()


@pytest.mark.parametrize("queries", [1, LENGTH])
@pytest.mark.parametrize("causal", [0, 1])
def test_cross_attention(queries, causal):
    attributes = {"num_heads": HEADS, "unidirectional": causal}
    inputs = [tokens(queries), tokens(7), tokens(7, 24), normal(2 * WIDTH + 24)]
    microsoft("MultiHeadAttention", inputs, **attributes).expect_ort()
    by_head = [normal(BATCH, HEADS, 7, SIZE, seed=seed) for seed in range(2)]
    inputs = [tokens(queries), *by_head, normal(3 * WIDTH)]
    microsoft("MultiHeadAttention", inputs, **attributes).expect_ort()


def test_packed_multi_head_attention_equals_unpacked():
    # ONNX Runtime has the packed layouts only on GPUs.
    parts, bias = [tokens(LENGTH, seed=seed) for seed in range(3)], normal(3 * WIDTH)
    unpacked = microsoft("MultiHeadAttention", [*parts, bias], num_heads=HEADS)
    expected = run_ort(unpacked.model, unpacked.feeds)
    packed = np.stack([part.reshape(BATCH, LENGTH, HEADS, SIZE) for part in parts], 3)
    for inputs in ([packed, None], [parts[0], packed[:, :, :, 1:].copy()]):
        microsoft("MultiHeadAttention", [*inputs, None, bias], num_heads=HEADS).expect(expected)


def rotation(pairs):
    angles = normal(20, pairs)
    return [np.cos(angles), np.sin(angles)]


def group_query_inputs(batch, count, past, lengths, packed=False):
    parts = [tokens(count, width, seed, batch) for seed, width in enumerate((WIDTH, 32, 32))]
    if packed:
        parts = [np.concatenate(parts, 2), None, None]
    caches = [None if past is None else normal(batch, 2, past, SIZE, seed=i) for i in range(2)]
    return [*parts, *caches, ints32(*lengths) - 1, np.array(max(lengths), np.int32)]


# The batch size, the new tokens, the size of the past and each sequence's length afterwards.
STEPS = {
    "prompt": (2, 5, None, (5, 5)),
    "prompt after an empty past": (2, 5, 0, (5, 5)),
    "next token": (3, 1, 6, (7, 3, 5)),
    "next token in a roomy cache": (3, 1, 12, (7, 3, 5)),
    "later prompt": (1, 4, 3, (7,)),
}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"do_rotary": 1},
        {"do_rotary": 1, "rotary_interleaved": 1, "scale": 0.1},
        {"local_window_size": 2},
        {"softcap": 1.5, "smooth_softmax": 1},
        {"causal": 0},
    ],
    ids=str,
)
def test_group_query_attention(step, packed, options):
    inputs = group_query_inputs(*STEPS[step], packed)
    inputs += rotation(SIZE // 2) if "do_rotary" in options else []
    attributes = {"num_heads": HEADS, "kv_num_heads": 2, **options}
    microsoft("GroupQueryAttention", inputs, 3, **attributes).expect_ort()


@pytest.mark.parametrize("step", STEPS)
def test_group_query_attention_with_positions_bias_and_sinks(step):
    batch, count, _, lengths = STEPS[step]
    positions = np.arange(batch * count).reshape(batch, count) + 3
    inputs = [*group_query_inputs(*STEPS[step]), *rotation(SIZE // 2), positions]
    inputs += [normal(batch, 1, count, max(lengths)), normal(HEADS)]
    attributes = {"num_heads": HEADS, "kv_num_heads": 2, "do_rotary": 1}
    microsoft("GroupQueryAttention", inputs, 3, **attributes).expect_ort()


def test_group_query_attention_on_a_padded_prompt():
    inputs = group_query_inputs(2, 5, None, (5, 2))
    microsoft("GroupQueryAttention", inputs, 3, num_heads=HEADS, kv_num_heads=2).expect_ort()


@pytest.mark.parametrize(
    "step",
    [(3, 1, 12, (7, 3, 5)), (1, 4, 7, (7,)), (2, 5, 5, (5, 5)), (2, 5, 8, (5, 2))],
    ids=["next token", "later prompt", "prompt", "padded prompt"],
)
@pytest.mark.parametrize(
    "options", [{}, {"do_rotary": 1}, {"local_window_size": 4}, {"causal": 0}], ids=str
)
def test_group_query_attention_over_a_borrowed_cache(step, options):
    inputs = group_query_inputs(*step)
    inputs[1:3] = (x[:, :0] for x in inputs[1:3])
    inputs += rotation(SIZE // 2) if "do_rotary" in options else []
    attributes = {"num_heads": HEADS, "kv_num_heads": 2, **options}
    microsoft("GroupQueryAttention", inputs, 3, **attributes).expect_ort()


@pytest.mark.parametrize(
    ("new_keys", "past", "length", "cause"),
    [(2, 8, 7, "2 new keys for 4 queries"), (0, 5, 7, "the past has 5"), (0, 8, 2, "too few")],
)
def test_group_query_attention_refuses_lengths_that_do_not_fit(new_keys, past, length, cause):
    inputs = group_query_inputs(1, 4, past, (length,))
    inputs[1:3] = (x[:, :new_keys] for x in inputs[1:3])
    node = microsoft("GroupQueryAttention", inputs, num_heads=HEADS, kv_num_heads=2)
    with pytest.raises(ferrule.Error, match=cause):
        ferrule.build(node.model).run(node.feeds)


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("positions", [ints(4), np.arange(15).reshape(BATCH, LENGTH)[::-1].copy()])
@pytest.mark.parametrize("shape", [(BATCH, LENGTH, WIDTH), (BATCH, HEADS, LENGTH, SIZE)])
@pytest.mark.parametrize("part", [{}, {"rotary_embedding_dim": 6, "num_heads": HEADS}], ids=str)
def test_rotary_embedding(interleaved, positions, shape, part):
    inputs = [normal(*shape), positions, *rotation(3 if part else SIZE // 2)]
    microsoft("RotaryEmbedding", inputs, interleaved=interleaved, **part).expect_ort()


@pytest.mark.parametrize("skip", [(BATCH, LENGTH, WIDTH), (1, LENGTH, WIDTH), (LENGTH, WIDTH)])
@pytest.mark.parametrize(
    ("op_type", "parameters"),
    [("SkipLayerNormalization", count) for count in (1, 2, 3)]
    + [("SkipSimplifiedLayerNormalization", count) for count in (1, 2)],
)
@pytest.mark.parametrize("outputs", [[True, False, False, True], 4], ids=str)
def test_skip_normalizations(op_type, parameters, skip, outputs):
    inputs = [tokens(LENGTH), normal(*skip, seed=1)]
    inputs += [normal(WIDTH, seed=seed) for seed in range(parameters)]
    microsoft(op_type, inputs, outputs, epsilon=0.01).expect_ort()


@pytest.mark.parametrize("axis", [-1, 1])
def test_simplified_layer_normalization(axis):
    x = tokens(LENGTH)
    Case(
        "SimplifiedLayerNormalization", x, normal(*x.shape[axis:]), outputs=2, axis=axis
    ).expect_ort()


@pytest.mark.parametrize("segments", [False, True])
@pytest.mark.parametrize("rest", [[], [ints32([1, 1, 0], [1, 1, 1])], [None, ints32([4, 0, 2])]])
def test_embed_layer_normalization(segments, rest):
    inputs = [
        ints32([1, 8, 3], [0, 2, 2]),
        ints32([0, 0, 1], [0, 1, 1]) if segments else None,
        normal(9, WIDTH),
        normal(6, WIDTH),
        normal(2, WIDTH) if segments else None,
        normal(WIDTH),
        normal(WIDTH, seed=1),
    ]
    microsoft("EmbedLayerNormalization", inputs + rest, 3).expect_ort()


def test_half_precision_keeps_its_type():
    inputs = group_query_inputs(*STEPS["next token"])
    halves = [x.astype(np.float16) if x.dtype == np.float32 else x for x in inputs]
    microsoft("GroupQueryAttention", halves, 3, num_heads=HEADS, kv_num_heads=2).expect_ort(2e-3)

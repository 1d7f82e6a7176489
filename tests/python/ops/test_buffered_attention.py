"""com.microsoft's attention over buffers of a fixed size, and GatedDeltaNet."""

import numpy as np
import onnx
import onnxruntime
import pytest
from single_node import MS, Case, integers, ints, normal
from support import assert_close, ort_session, run_ort

BEAMS, HEADS, SIZE, CAPACITY, PAST = 3, 2, 8, 9, 5
ROWS = 2 * BEAMS
TOKEN = [normal(ROWS, 1, HEADS * SIZE, seed=seed) for seed in range(3)]
BUFFERS = [normal(ROWS, HEADS, CAPACITY, SIZE, seed=seed) for seed in range(2)]
SOURCES = integers(2, BEAMS, CAPACITY, dtype=np.int32, low=0, high=BEAMS - 1)
BIAS = normal(3 * HEADS * SIZE)


def int32(*values):
    return ints(*values, dtype=np.int32)


def masked(mask=None, bias=None, sources=None, buffers=BUFFERS, past=PAST, outputs=3):
    width = None if sources is None else int32(BEAMS)
    inputs = (*TOKEN, mask, bias, *buffers, int32(past), width, sources, BIAS)
    attributes = {"num_heads": HEADS, "past_present_share_buffer": 1}
    return Case(MS + "DecoderMaskedMultiHeadAttention", *inputs, outputs=outputs, **attributes)


@pytest.mark.parametrize("sources", [None, SOURCES])
def test_decoder_masked_self_attention(sources):
    masked(sources=sources).expect_ort()
    mask = np.ones((ROWS, PAST + 1), np.int32)
    mask[::2, :2] = 0
    masked(mask, normal(1, HEADS, 1, PAST + 1), sources).expect_ort()


def test_decoder_masked_attention_takes_packed_qkv():
    inputs = (np.concatenate(TOKEN, -1), *[None] * 4, *BUFFERS, int32(PAST), None, None, BIAS)
    attributes = {"num_heads": HEADS, "past_present_share_buffer": 1}
    apart = masked()
    packed = Case(MS + "DecoderMaskedMultiHeadAttention", *inputs, outputs=3, **attributes)
    packed.expect(run_ort(apart.model, apart.feeds))


def test_each_beam_has_its_own_attention_bias():
    # ONNX Runtime reads the wrong rows of it once there is a cache_indirection.
    bias = normal(ROWS, HEADS, 1, PAST + 1)
    own = np.broadcast_to(np.arange(BEAMS, dtype=np.int32)[:, None], SOURCES.shape)
    plain = masked(bias=bias)
    masked(bias=bias, sources=own).expect(run_ort(plain.model, plain.feeds))


def test_decoder_masked_cross_attention_gives_its_scores():
    inputs = (TOKEN[0], *BUFFERS)
    outputs = [True, False, False, True]
    attributes = {"num_heads": HEADS, "output_qk": 1, "scale": 0.5}
    case = Case(MS + "DecoderMaskedMultiHeadAttention", *inputs, outputs=outputs, **attributes)
    # ONNX Runtime cannot infer this output's type.
    case.model.graph.output[1].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    case.expect_ort()


def test_multi_head_attention_follows_the_beams():
    inputs = (*TOKEN, BIAS, None, None, *BUFFERS, int32(PAST), SOURCES)
    Case(MS + "MultiHeadAttention", *inputs, outputs=3, num_heads=HEADS).expect_ort()


@pytest.mark.parametrize("past", [0, 2])
def test_multi_head_attention_writes_a_prompt_into_its_buffers(past):
    prompt = [normal(ROWS, 4, HEADS * SIZE, seed=seed) for seed in range(3)]
    attributes = {"outputs": 3, "num_heads": HEADS, "unidirectional": 1}
    used = [buffer[:, :, :past] for buffer in BUFFERS]
    growing = Case(MS + "MultiHeadAttention", *prompt, None, None, None, *used, **attributes)
    y, *present = run_ort(growing.model, growing.feeds)
    buffers = [
        np.concatenate([new, old[:, :, past + 4 :]], 2)
        for new, old in zip(present, BUFFERS, strict=True)
    ]
    inputs = (*prompt, None, None, None, *BUFFERS, int32(past))
    Case(MS + "MultiHeadAttention", *inputs, **attributes).gives(y, *buffers)


def test_the_unused_part_of_a_buffer_is_not_read():
    spoilt = [buffer.copy() for buffer in BUFFERS]
    for buffer in spoilt:
        buffer[:, :, PAST:] = np.nan
    expected = next(masked(sources=SOURCES, outputs=1).results())
    masked(sources=SOURCES, buffers=spoilt, outputs=1).expect(expected)


def test_a_bad_length_or_beam_is_refused():
    masked(past=CAPACITY, outputs=1).is_refused("does not fit a cache of length 9")
    masked(past=-1).is_refused("at index -1")
    masked(sources=SOURCES + 1).is_refused("index 3 is out of range")


BLOCK = 16
# Two layouts of 4 x 4 blocks. The first leaves out more, and so its columns end in padding.
ROW_STARTS = int32([0, 1, 3, 5, 7], [0, 1, 2, 5, 8])
COLUMNS = int32([0, 0, 1, 1, 2, 0, 3, -1], [0, 1, 0, 1, 2, 1, 2, 3])


def sparse(count, lengths, is_packed=False, rotates=False, columns=COLUMNS, **attributes):
    tokens = [normal(2, count, heads * 16, seed=seed) for seed, heads in enumerate((4, 2, 2))]
    if is_packed:
        tokens = [np.concatenate(tokens, -1), None, None]
    caches = [normal(2, 2, 4 * BLOCK, 16, seed=seed) for seed in range(2)]
    for cache in caches:
        for row, length in zip(cache, lengths, strict=True):
            row[:, max(length - count, 0) :] = 0
    angles = normal(4 * BLOCK, 8)
    tables = [np.cos(angles), np.sin(angles)] if rotates else []
    inputs = (*tokens, *caches, ROW_STARTS, columns, int32(max(lengths)), int32(*lengths), *tables)
    attributes |= {"num_heads": 4, "kv_num_heads": 2, "do_rotary": int(rotates)}
    return Case(MS + "SparseAttention", *inputs, outputs=3, sparse_block_size=BLOCK, **attributes)


def run_in_place(case):
    """ONNX Runtime needs the past and the present in the same memory."""
    session = ort_session(case.model)
    binding = session.io_binding()
    values = {k: onnxruntime.OrtValue.ortvalue_from_numpy(x.copy()) for k, x in case.feeds.items()}
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    binding.bind_output("y0")
    binding.bind_ortvalue_output("y1", values["x3"])
    binding.bind_ortvalue_output("y2", values["x4"])
    session.run_with_iobinding(binding)
    return binding.copy_outputs_to_cpu()


@pytest.mark.parametrize(("count", "lengths"), [(55, (55, 55)), (1, (60, 60))])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"is_packed": True, "rotates": True},
        {"rotates": True, "rotary_interleaved": 1, "scale": 0.1},
    ],
)
def test_sparse_attention(count, lengths, options):
    case = sparse(count, lengths, **options)
    case.expect(run_in_place(case))


def test_sparse_attention_over_sequences_of_different_lengths():
    # ONNX Runtime is wrong for the shorter one, unless its batch-mates are as short.
    long, short = (run_in_place(sparse(1, (n, n), rotates=True)) for n in (60, 35))
    expected = [np.stack([a[0], b[1]]) for a, b in zip(long, short, strict=True)]
    sparse(1, (60, 35), rotates=True).expect(expected)


def test_sparse_attention_reads_no_hidden_block():
    case = sparse(1, (40, 40))
    expected = next(case.results())[0]
    # The third row of the first layout, which heads 0 and 2 take, leaves out the first block.
    for name in ("x3", "x4"):
        case.feeds[name][:, :, :BLOCK] = np.nan
    for y, _, _ in case.results():
        assert_close(y.reshape(2, 4, 16)[:, ::2], expected.reshape(2, 4, 16)[:, ::2])


def test_a_bad_layout_is_refused():
    sparse(1, (40, 40), columns=COLUMNS + 4).is_refused("block_col_indices has 5")
    sparse(1, (40, 40), columns=COLUMNS[:, :3]).is_refused("the range 3 to 5")
    sparse(1, (70, 40)).is_refused("position 69 is beyond")
    sparse(3, (40, 2)).is_refused("does not fit 3 new tokens")


def delta_net(decay_shape=(4,), rule="gated_delta", lengths=None, size=1, **attributes):
    query, key = (normal(2, 5, 2, 8, seed=seed) * size / 3 for seed in range(2))
    decay = -np.abs(normal(2, 5, *decay_shape)) if "gated" in rule else None
    beta = np.abs(normal(2, 5, 4, seed=1)) / 3 if "delta" in rule else None
    gate = [normal(4), normal(*decay_shape, seed=1)] if "gate_activation" in attributes else []
    inputs = (query, key, normal(2, 5, 4, 6), lengths, decay, beta, normal(2, 4, 6, 8), *gate)
    return Case(MS + "GatedDeltaNet", *inputs, outputs=2, update_rule=rule, **attributes)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"rule": "linear", "scale": 0.5},
        {"rule": "gated", "decay_shape": (4, 8)},
        {"rule": "delta", "qk_l2_norm": 1, "size": 1e-6},
        {"gate_activation": "qwen", "beta_activation": "sigmoid", "qk_l2_norm": 1},
        {"gate_activation": "kda", "decay_shape": (4, 8), "gate_lower_bound": -2.0},
    ],
    ids=str,
)
def test_gated_delta_net(options):
    delta_net(**options).expect_ort()


def test_gated_delta_net_refuses_packed_sequences():
    delta_net(lengths=int32(0, 5, 10)).is_refused("cu_seqlens.*without paged attention")

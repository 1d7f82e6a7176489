"""GroupQueryAttention's padded chunks, sliding-window and quantized caches, and scores."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper
from single_node import MS, Case, floats, integers, ints, normal
from support import assert_close, run_ort

HEADS, SHARED, SIZE, WINDOW = 4, 2, 32, 4
PAST_KEY, PAST_VALUE, COSINES, SINES, POSITIONS, BIAS, SINKS, K_SCALE, V_SCALE = 3, 4, *range(7, 14)
VALID = 16
SLIDING = {"sliding_window_cache": 1, "local_window_size": WINDOW}


def ints32(*values):
    return ints(*values, dtype=np.int32)


def step(count, past, lengths, more=(), outputs=3, **options):
    """`count` new tokens, after which the sequences have these lengths. `more` has other inputs."""
    batch = len(lengths)
    inputs = [normal(batch, count, n * SIZE, seed=i) for i, n in enumerate((HEADS, SHARED, SHARED))]
    inputs += [normal(batch, SHARED, past, SIZE, seed=seed) for seed in range(2)]
    inputs += [ints32(*lengths) - 1, np.array(max(*lengths, count), np.int32), *[None] * 10]
    if options.get("do_rotary"):
        # The tables end with the longest sequence, so that padding must not be looked up.
        angles = normal(max(*lengths, count), SIZE // 2)
        inputs[COSINES], inputs[SINES] = np.cos(angles), np.sin(angles)
    for index, value in dict(more).items():
        inputs[index] = value
    options = {"num_heads": HEADS, "kv_num_heads": SHARED, **options}
    return Case(MS + "GroupQueryAttention", *inputs, outputs=outputs, **options)


def resident(length, capacity):
    """The rows that a sliding-window cache holds, found by adding one token at a time."""
    rows = 0
    for _ in range(length):
        rows = rows + 1 if rows < capacity else WINDOW
    return rows


def expect_specified(case, valid, rows, expected=None, tolerance=1e-5):
    """Compares each sequence's first `valid` outputs and its first `rows` cached rows."""

    def specified(outputs):
        parts = [y[:count] for y, count in zip(outputs[0], valid, strict=True)]
        for cache in outputs[1:]:
            parts += [y[:, :count] for y, count in zip(cache, rows, strict=True)]
        return parts

    expected = expected or run_ort(case.model, case.feeds)
    for outputs in case.results():
        assert [y.shape for y in outputs] == [y.shape for y in expected]
        assert_close(specified(outputs), specified(expected), tolerance)


@pytest.mark.parametrize(
    ("count", "lengths", "valid"),
    [(4, (4, 2, 9, 6), (4, 2, 1, 0)), (4, (4, 4), (1, 4)), (1, (7, 3), (1, 0))],
    ids=["mixed", "as long as a prompt", "idle"],
)
@pytest.mark.parametrize(
    "options", [{}, {"do_rotary": 1}, {"local_window_size": 2}, SLIDING], ids=str
)
def test_padded_chunks(count, lengths, valid, options):
    past = 5 if options == SLIDING else 12
    more = {VALID: ints32(*valid), BIAS: normal(1, HEADS, count, max(lengths))}
    rows = [resident(length, past) for length in lengths]
    expect_specified(step(count, past, lengths, more, **options), valid, rows)


def test_padded_chunks_with_position_ids():
    more = {VALID: ints32(3, 2), POSITIONS: ints([4, 0, 2], [1, 5, 0])}
    expect_specified(step(3, 12, (3, 8), more, do_rotary=1), (3, 2), (3, 8))


@pytest.mark.parametrize("capacity", [WINDOW, WINDOW + 3])
@pytest.mark.parametrize(
    ("count", "lengths"),
    [(3, (3, 3)), (13, (13, 13)), (1, (2, 5, 8, 9, 12, 30)), (3, (9,)), (11, (25,))],
    ids=str,
)
@pytest.mark.parametrize("extras", [False, True])
def test_sliding_window_cache(capacity, count, lengths, extras):
    more = {BIAS: normal(len(lengths), 1, count, max(lengths)), SINKS: normal(HEADS)}
    case = step(count, capacity, lengths, more if extras else {}, do_rotary=int(extras), **SLIDING)
    valid = [min(count, length) for length in lengths]
    expect_specified(case, valid, [resident(length, capacity) for length in lengths])


def test_sliding_window_cache_on_a_padded_prompt():
    # ONNX Runtime takes this only with query_seqlens.
    stated = step(13, 7, (13, 9), {VALID: ints32(13, 9)}, **SLIDING)
    expected = run_ort(stated.model, stated.feeds)
    rows = [resident(13, 7), resident(9, 7)]
    expect_specified(step(13, 7, (13, 9), **SLIDING), (13, 9), rows, expected)


def test_padding_and_unused_rows_may_hold_nan():
    lengths, valid = (12, 3), (3, 1)
    case = step(4, 7, lengths, {VALID: ints32(*valid)}, **SLIDING)
    expected = run_ort(case.model, case.feeds)
    for i, (length, count) in enumerate(zip(lengths, valid, strict=True)):
        for name in ("x0", "x1", "x2"):
            case.feeds[name][i, count:] = np.nan
        for name in ("x3", "x4"):
            case.feeds[name][i, :, resident(length - count, 7) :] = np.nan
    expect_specified(case, valid, [resident(length, 7) for length in lengths], expected)


def quantized_cache(batch, past, bits, mode):
    shape = (1,) if mode == "PER_TENSOR" else (1, SHARED, 1, SIZE)
    more = {}
    for i in range(2):
        dtype = np.int8 if bits == 8 else np.uint8
        more[PAST_KEY + i] = integers(batch, SHARED, past, SIZE * bits // 8, dtype=dtype, seed=i)
        more[K_SCALE + i] = (np.abs(normal(*shape, seed=i)) + 2) / 2**bits
    return more, {"k_quant_type": mode, "v_quant_type": mode, "kv_cache_bit_width": bits}


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("mode", ["PER_TENSOR", "PER_CHANNEL"])
@pytest.mark.parametrize(("count", "lengths"), [(5, (5, 5)), (1, (7, 3)), (3, (9,))], ids=str)
@pytest.mark.parametrize("options", [{"do_rotary": 1}, SLIDING], ids=str)
def test_quantized_cache(bits, mode, count, lengths, options):
    more, quantization = quantized_cache(len(lengths), 6, bits, mode)
    rows = [resident(length, 6) for length in lengths] if options == SLIDING else lengths
    case = step(count, 6, lengths, more, **quantization, **options)
    expect_specified(case, [count] * len(lengths), rows)


def test_float8_cache():
    # ONNX Runtime has this only on GPUs, so it gets the rounded keys and values in float32.
    def rounded(x):
        return np.clip(x * 256, -448, 448).astype(ml_dtypes.float8_e4m3fn)

    plain = step(2, 4, (6,))
    more = {i: rounded(plain.feeds[f"x{i}"]) for i in (PAST_KEY, PAST_VALUE)}
    more[K_SCALE] = more[V_SCALE] = floats(1 / 256)
    for name in ("x1", "x2", "x3", "x4"):
        plain.feeds[name] = rounded(plain.feeds[name]).astype(np.float32) / 256
    output, *caches = run_ort(plain.model, plain.feeds)
    case = step(2, 4, (6,), more, **quantized_cache(1, 4, 8, "PER_TENSOR")[1])
    case.gives(output, *map(rounded, caches))


@pytest.mark.parametrize("stage", [1, 2])
@pytest.mark.parametrize(
    "sizes", [(5, 0, (5, 2)), (1, 12, (7, 3)), (3, 4, (7,))], ids=["prompt", "next", "later"]
)
@pytest.mark.parametrize("extras", [False, True])
def test_scores(stage, sizes, extras):
    more = {BIAS: normal(1, 1, sizes[0], max(sizes[2])), SINKS: normal(HEADS)} if extras else {}
    options = {"softcap": 2.0, "local_window_size": 4} if extras else {}
    case = step(*sizes, more, outputs=4, qk_output=stage, **options)
    expected = run_ort(case.model, case.feeds)
    for outputs in case.results():
        # Results for padding are not specified, and ONNX Runtime gives it another window.
        for results in (outputs, expected):
            for i, length in enumerate(sizes[2]):
                results[0][i, length:] = results[3][i, :, length:] = 0
        assert_close(outputs, expected)


@pytest.mark.parametrize(("dtype", "error"), [(np.float16, 2**-10), (ml_dtypes.bfloat16, 2**-7)])
@pytest.mark.parametrize("bits", [0, 8])
def test_half_precision(dtype, error, bits):
    more, options = quantized_cache(2, 5, bits, "PER_CHANNEL") if bits else ({}, {})
    more[VALID] = ints32(3, 1)
    exact, case = (step(3, 5, (9, 4), more, **options, **SLIDING) for _ in range(2))
    for value in case.model.graph.input[: 3 if bits else 5]:
        value.type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        case.feeds[value.name] = case.feeds[value.name].astype(dtype)
        exact.feeds[value.name] = case.feeds[value.name].astype(np.float32)
    expected = run_ort(exact.model, exact.feeds)
    expected = [y.astype(dtype) if y.dtype == np.float32 else y for y in expected]
    expect_specified(case, (3, 1), (5, 4), expected, error)


INT8, INT8_OPTIONS = quantized_cache(2, 6, 8, "PER_CHANNEL")
NO_KEYS = {1: normal(2, 0, SHARED * SIZE), 2: normal(2, 0, SHARED * SIZE)}


@pytest.mark.parametrize(
    ("more", "options", "cause"),
    [
        ({VALID: ints32(3, 1)}, {}, "query_seqlens gives a sequence 3"),
        ({VALID: ints32(2, 9)}, {"do_rotary": 1}, "query_seqlens gives a sequence 9"),
        ({VALID: ints32(1, -1)}, SLIDING, "query_seqlens gives a sequence -1"),
        ({VALID: ints32(1, 1, 1)}, {}, "query_seqlens|broadcast"),
        ({VALID: floats(1, 1)}, {}, "query_seqlens must be integers"),
        ({VALID: ints32(0, 0)}, {}, "the past has 6"),
        ({VALID: ints32(1, 1)}, {"causal": 0}, "needs a causal mask"),
        ({VALID: ints32(1, 1), **NO_KEYS}, {}, "query_seqlens needs one for each"),
        ({}, {"sliding_window_cache": 1}, "positive local_window_size"),
        ({}, {**SLIDING, "local_window_size": 7}, "6 rows cannot hold"),
        ({PAST_KEY: None, PAST_VALUE: None}, SLIDING, "needs past_key"),
        ({6: np.array(5, np.int32)}, SLIDING, "total_sequence_length is 5"),
        ({5: ints32(6, -3)}, SLIDING, "too few"),
        (NO_KEYS, SLIDING, "sliding_window_cache needs one for each"),
        ({}, {"outputs": 4}, "needs a qk_output"),
        ({}, {"outputs": 4, "qk_output": 1, **SLIDING}, "output_qk with sliding_window_cache"),
        ({}, INT8_OPTIONS, "k_scale must be given"),
        (INT8, {}, "k_scale must be given"),
        ({}, {"kv_cache_bit_width": 8}, "needs a k_quant_type"),
        (INT8, {**INT8_OPTIONS, "kv_cache_bit_width": 2}, "must be 4 or 8"),
        (INT8, {**INT8_OPTIONS, "kv_cache_bit_width": 4}, "must be uint8"),
        (INT8, {**INT8_OPTIONS, "v_quant_type": "PER_ROW"}, "v_quant_type"),
        ({**INT8, V_SCALE: floats(1, 2)}, INT8_OPTIONS, "v_scale must have 64"),
    ],
)
def test_bad_nodes_are_refused(more, options, cause):
    step(2, 6, (7, 4), more, **options).is_refused(cause)

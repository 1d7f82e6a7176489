"""MoE and QMoE against NumPy in float64, and against ONNX Runtime where its CPU has the case."""

import ml_dtypes
import numpy as np
import pytest
from single_node import MS, Case, floats, integers, normal
from support import assert_close, run_engine

import ferrule

TOKENS, EXPERTS, HIDDEN, WIDTH = 7, 5, 64, 96
FUSED = {"activation_type": "swiglu", "swiglu_fusion": 1}
GPT_OSS = {**FUSED, "activation_alpha": 1.702, "activation_beta": 1.0, "swiglu_limit": 0.8}
PLAIN = [{"activation_type": name} for name in ("relu", "gelu", "silu", "identity")]


def activated(gate, linear, options):
    kind = options.get("activation_type", "relu")
    if kind == "swiglu":
        limit, alpha = options.get("swiglu_limit", np.inf), options.get("activation_alpha", 1)
        linear = np.clip(linear, -limit, limit) + options.get("activation_beta", 0)
        if options.get("swiglu_limit_after_activation"):
            return np.minimum(gate / (1 + np.exp(-alpha * gate)), limit) * linear
        gate = np.minimum(gate, limit)
        return gate / (1 + np.exp(-alpha * gate)) * linear
    gelu = gate / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (gate + 0.044715 * gate**3)))
    relu, silu = np.maximum(gate, 0), gate / (1 + np.exp(-gate))
    gates = {"relu": relu, "relu2": relu**2, "gelu": gelu, "geglu": gelu, "silu": silu}
    return gates.get(kind, gate) * linear


def routes(logits, given, options):
    chosen = np.argsort(-logits)[: options.get("k", 1)]
    weights = (np.exp(logits) / np.exp(logits).sum() if given is None else given)[chosen]
    if options.get("use_sparse_mixer"):
        for i, best in enumerate(logits[chosen]):
            rivals = np.delete(logits, chosen[:i])
            near = rivals[(best - rivals) / np.maximum(np.abs(rivals), best) <= 0.02]
            weights[i] = np.exp(best) / np.exp(near).sum()
    total = weights.sum() if options.get("normalize_routing_weights") else 1
    return zip(chosen, weights / total, strict=True)


def oracle(inputs, options, given=None):
    """`inputs` are those of MoE."""
    x, logits, *parts = (None if part is None else part.astype(np.float64) for part in inputs)

    def layer(index, expert, row):
        weights, bias = parts[2 * index : 2 * index + 2]
        return weights[expert] @ row + (0 if bias is None else bias[expert])

    rows = x.reshape(-1, x.shape[-1])
    y = np.zeros_like(rows)
    for token, row in enumerate(rows):
        for expert, weight in routes(
            logits[token], given if given is None else given[token], options
        ):
            gate = layer(0, expert, row)
            linear = layer(2, expert, row) if len(parts) > 4 else 1
            if options.get("swiglu_fusion") == 1:
                gate, linear = gate[::2], gate[1::2]
            elif options.get("swiglu_fusion") == 2:
                gate, linear = np.split(gate, 2)
            y[token] += weight * layer(1, expert, activated(gate, linear, options))
    return [y.reshape(x.shape).astype(inputs[0].dtype)]


def dense(options, fc3=False, biases=True, tokens=TOKENS, hidden=HIDDEN, width=WIDTH):
    first = 2 * width if options.get("swiglu_fusion") else width
    inputs = [normal(tokens, hidden), normal(tokens, EXPERTS)]
    for seed, shape in enumerate([(first, hidden), (hidden, width), (width, hidden)][: 2 + fc3]):
        inputs.append(normal(EXPERTS, *shape, seed=seed) / 8)
        inputs.append(normal(EXPERTS, shape[0], seed=seed) if biases else None)
    return inputs


def packed(values, bits):
    count = 8 // bits
    values = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % count)])
    return sum(values[..., i::count] << i * bits for i in range(count)).astype(np.uint8)


def quantized(inputs, bits, block=0, zeros=False):
    """QMoE's inputs with random weights of the same shapes, and the MoE's that they stand for."""
    stored, restored = inputs[:2] + [None] * 12, list(inputs)
    for i, (weights, bias) in enumerate(zip(inputs[2::2], inputs[3::2], strict=True)):
        width, depth = bits if isinstance(bits, int) else bits[i], weights.shape[2]
        shape = (*weights.shape[:2], -(-depth // (block or depth)))
        values = integers(*weights.shape, high=2**width - 1, seed=i)
        scales = (normal(*shape, seed=i) / 2 ** (width + 1)).astype(weights.dtype)
        points = integers(*shape, high=2**width - 1) if zeros else np.full(shape, 2 ** (width - 1))
        blocks = np.arange(depth) // (block or depth)
        restored[2 + 2 * i] = (values - points[..., blocks].astype(float)) * scales[
            ..., blocks
        ].astype(float)
        if not block:
            scales, points = scales[..., 0], points[..., 0]
        stored[2 + 3 * i : 5 + 3 * i] = packed(values, width), scales, bias
        stored[11 + i] = packed(points, width) if zeros else None
    return stored, restored


@pytest.mark.parametrize("activation", [*PLAIN, FUSED, GPT_OSS], ids=str)
@pytest.mark.parametrize("normalize", [0, 1])
@pytest.mark.parametrize(("k", "biases"), [(1, True), (3, False), (EXPERTS, True)])
def test_moe(activation, normalize, k, biases):
    options = {**activation, "k": k, "normalize_routing_weights": normalize}
    inputs = dense(options, biases=biases)
    case = Case(MS + "MoE", *inputs, **options)
    case.expect_ort()
    case.expect(oracle(inputs, options))


@pytest.mark.parametrize(
    ("activation", "fc3"),
    [
        ({**GPT_OSS, "swiglu_fusion": 0}, True),
        ({**GPT_OSS, "swiglu_fusion": 2}, False),
        ({**GPT_OSS, "swiglu_limit_after_activation": 1}, False),
        ({"activation_type": "geglu", "swiglu_fusion": 1}, False),
        ({"activation_type": "relu2"}, False),
        ({"activation_type": "silu"}, True),
    ],
    ids=str,
)
def test_activations_that_onnx_runtime_has_only_on_gpus(activation, fc3):
    options = {**activation, "k": 2}
    inputs = dense(options, fc3, hidden=20, width=12)
    inputs[0] = inputs[0][None]
    Case(MS + "MoE", *inputs, **options).expect(oracle(inputs, options))
    stored, restored = quantized(inputs, 4, zeros=True)
    Case(MS + "QMoE", *stored, **options).expect(oracle(restored, options))


def test_sparse_mixer():
    options = {"k": 2, "use_sparse_mixer": 1}
    inputs = dense(options)
    inputs[1] = inputs[1] / 10 + floats(4, -4, 4, -4, 4, 0, 4)[:, None]
    Case(MS + "MoE", *inputs, **options).expect(oracle(inputs, options))


def test_a_tie_goes_to_the_later_expert():
    inputs = dense({})
    inputs[1] = np.round(inputs[1])
    Case(MS + "MoE", *inputs, k=2).expect_ort()


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("block", [0, 16, 32])
@pytest.mark.parametrize("zeros", [False, True])
@pytest.mark.parametrize("activation", [{}, GPT_OSS], ids=["relu", "swiglu"])
def test_qmoe(bits, block, zeros, activation):
    options = {**activation, "k": 2, "normalize_routing_weights": 1, "expert_weight_bits": bits}
    options |= {"block_size": block} if block else {}
    stored, restored = quantized(dense(options), bits, block, zeros)
    case = Case(MS + "QMoE", *stored, **options)
    case.expect(oracle(restored, options))
    case.expect_ort()


@pytest.mark.parametrize(
    ("hidden", "width", "block", "stated"),
    [(40, 24, 16, True), (64, 32, 16, False), (4200, 8, 16, True)],
    ids=["partial blocks", "no block_size", "long rows"],
)
def test_qmoe_with_mixed_widths(hidden, width, block, stated):
    options = {"k": 2, "fc1_expert_weight_bits": 2, "fc3_expert_weight_bits": 8}
    options |= {"block_size": block} if stated else {}
    inputs = dense(options, fc3=True, hidden=hidden, width=width)
    stored, restored = quantized(inputs, (2, 4, 8), block, zeros=True)
    Case(MS + "QMoE", *stored, **options).expect(oracle(restored, options))


@pytest.mark.parametrize("normalize", [0, 1])
def test_qmoe_with_router_weights(normalize):
    options = {**FUSED, "k": 2, "normalize_routing_weights": normalize}
    stored, restored = quantized(dense(options), 4)
    given = np.abs(normal(TOKENS, EXPERTS, seed=1))
    case = Case(MS + "QMoE", *stored, given, **options)
    case.expect(oracle(restored, options, given))
    case.expect_ort()


@pytest.mark.parametrize(("dtype", "step"), [(np.float16, 2**-10), (ml_dtypes.bfloat16, 2**-7)])
def test_half_precision(dtype, step):
    options = {**GPT_OSS, "k": 2}
    inputs = [x.astype(dtype) for x in dense(options)]
    case = Case(MS + "MoE", *inputs, **options).with_constants(*range(2, 6))
    case.expect(oracle(inputs, options), step)
    stored, restored = quantized(inputs, 4, 32)
    case = Case(MS + "QMoE", *stored, block_size=32, **options).with_constants(*range(2, 8))
    case.expect(oracle(restored, options), step)


@pytest.mark.parametrize("op_type", ["MoE", "QMoE"])
def test_a_nan_reaches_only_the_tokens_that_use_it(op_type):
    options = {**GPT_OSS, "k": 2}
    inputs = restored = dense(options)
    inputs[1][:, 3] = -9
    inputs[1][0, 3] = 9
    if op_type == "QMoE":
        inputs, restored = quantized(inputs, 4)
    [expected] = oracle(restored, options)
    for part in inputs[2:]:
        if part is not None and part.dtype == np.float32:
            part[3] = np.nan
    inputs[0][1, 0] = inputs[1][2, 1] = expected[:3] = np.nan
    Case(MS + op_type, *inputs, **options).gives(expected)


def test_half_precision_weights_go_to_the_fast_step_as_they_are():
    inputs = [x.astype(np.float16) for x in dense(FUSED, width=256)]
    case = Case(MS + "MoE", *inputs, **FUSED).with_constants(*range(2, 6))
    # The casts are those of the input, the logits and the output.
    assert len(kernels := case.kernels()) == 4
    assert kernels[2] == "experts"


def test_results_do_not_depend_on_the_threads_or_the_batch():
    options = {**GPT_OSS, "k": 3}
    stored, restored = quantized(dense(options, tokens=200), 4)

    def run(tokens, threads):
        case = Case(MS + "QMoE", stored[0][:tokens], stored[1][:tokens], *stored[2:], **options)
        return run_engine(ferrule.build(case.model, threads=threads), case.feeds)[0]

    whole = run(200, 1)
    assert_close([whole], oracle(restored, options))
    for tokens, threads in ((200, 3), (1, 2), (0, 1)):
        np.testing.assert_array_equal(run(tokens, threads), whole[:tokens])


@pytest.mark.parametrize(
    ("changes", "options", "cause"),
    [
        ({}, {"k": 6}, "only 5 experts"),
        ({}, {"k": 0}, '"k" must be'),
        ({}, {"activation_type": "tanh"}, "activation_type"),
        ({}, {"activation_type": "swiglu"}, "either fc3_experts_weights"),
        ({}, {"swiglu_fusion": 1}, "swiglu_fusion needs"),
        ({}, FUSED, "fc2_experts_weights must be"),
        ({}, {"use_sparse_mixer": 1}, "needs k = 2"),
        ({}, {"expert_weight_bits": 3}, "3 bits"),
        ({}, {"expert_weight_bits": 8}, "fc1_experts_weights must be"),
        ({}, {"block_size": 32}, "fc1_scales must be"),
        ({}, {"block_size": -1}, "block_size"),
        ({}, {"quant_type": "fp4"}, 'quant_type "fp4" is not supported'),
        ({}, {"weights_prepacked": 1}, "prepacked"),
        ({2: integers(EXPERTS, HIDDEN, WIDTH // 2)}, {}, "prepacked"),
        ({0: normal(HIDDEN)}, {}, "rank 2 or 3"),
        ({1: normal(TOKENS - 1, EXPERTS)}, {}, "router_probs must be"),
        ({2: normal(EXPERTS, WIDTH, HIDDEN // 2)}, {}, "must be uint8"),
        ({3: None}, {}, "fc1_scales is missing"),
        ({3: normal(EXPERTS, WIDTH, 3)}, {}, "3 blocks"),
        ({5: None}, {}, "fc2_experts_weights is missing"),
        ({7: normal(EXPERTS, 3)}, {}, "fc2_experts_bias must be"),
        ({10: normal(EXPERTS, WIDTH)}, {}, "needs fc3_experts_weights"),
        ({11: integers(EXPERTS, 3)}, {}, "fc1_zero_points must be"),
        ({14: normal(TOKENS, 2)}, {}, "router_weights must be"),
        ({15: normal(EXPERTS)}, {}, "input 15 is not supported"),
    ],
)
def test_bad_nodes_are_refused(changes, options, cause):
    inputs = dict(enumerate([*quantized(dense({}), 4)[0], None, None])) | changes
    Case(MS + "QMoE", *inputs.values(), **options).is_refused(cause)

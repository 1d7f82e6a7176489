"""Models in float16 and bfloat16 compute in float32, and round only where they say so."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper, numpy_helper
from support import assert_close, make_model, parse, reloaded, run_engine

import ferrule
from ferrule.graph import OnnxGraph

X = np.array([[300, -400, 1200, 0.5], [500, 20, -3000, 7]], np.float16)
X64 = X.astype(np.float64)
NORM = np.sqrt((X64**2).sum(1, keepdims=True))
LOOP = "(int64 i, bool c, float16[2, 4] s) => (bool d, float16[2, 4] t, float16[2, 4] layer)"

# Each body has a value beyond 65504, or below the smallest float16, on the way to its result.
CASES = {
    "norm": (
        "two = Constant<value = float {2}>() p = Pow(x, two) s = ReduceSum(p, axes) r = Sqrt(s)"
        " y = Div(x, r)",
        X64 / NORM,
    ),
    "exponential": (
        "a = Abs(x) r = Sqrt(a) e = Exp(r) y = Log(e)",
        np.sqrt(np.abs(X64)),
    ),
    "underflow": (
        "r = Reciprocal(x) s = Mul(r, r) t = Mul(s, r) u = Div(t, s) y = Reciprocal(u)",
        X64,
    ),
    "cast onward": ("s = Mul(x, x) y = Cast<to = 1>(s)", (X64**2).astype(np.float32)),
    "cast to integers": ("s = Mul(x, x) y = Cast<to = 7>(s)", (X64**2).astype(np.int64)),
    "idle cast": ("s = Mul(x, x) t = Cast<to = 10>(s) y = Sqrt(t)", np.abs(X64)),
    "comparison": (
        "s = Mul(x, x) y = ArgMax<axis = 1, keepdims = 0>(s)",
        np.array([2, 2]),
    ),
    "movement": (
        "s = Mul(x, x) t = Transpose(s) g = Gather<axis = 1>(t, axes) e = Expand(g, axes)"
        " y = Sqrt(e)",
        np.abs(X64[1:].T),
    ),
    "matmul of inputs": (
        "t = Transpose(x) p = MatMul(x, t) a = Abs(p) y = Sqrt(a)",
        np.sqrt(np.abs(X64 @ X64.T)),
    ),
    "composite": (
        's = Einsum<equation = "ij,ij->i">(x, x) m = Mean(s, s) y = Sqrt(m)',
        NORM[:, 0],
    ),
    "constants": (
        "f = Constant<value = float {3000}>() k = Cast<to = 10>(f) s = Mul(k, k) r = Sqrt(s)"
        " y = Div(x, r)",
        X64 / 3000,
    ),
    "branch": (
        "s = Mul(x, x) z = If(yes) <then_branch = a () => (p) { p = Add(s, s) },"
        " else_branch = b () => (q) { q = Identity(x) }> y = Sqrt(z)",
        np.abs(X64) * np.sqrt(2),
    ),
    "loop": (
        f'n = Constant<value = int64 {{2}}>() z, all = Loop(n, "", x) <body = b {LOOP} {{'
        " d = Identity(c) t = Mul(s, x) layer = Neg(t) }> r = Div(all, z) y = Mul(r, x)",
        -np.stack([np.ones_like(X64), X64]),
    ),
    "scan": (
        "s = Mul(x, x) z = Scan(s) <num_scan_inputs = 1, body = b (float16[4] row) => (t) {"
        " t = Add(row, row) }> y = Sqrt(z)",
        np.abs(X64) * np.sqrt(2),
    ),
    "sequence": (
        "s = Mul(x, x) none = SequenceEmpty<dtype = 10>() one = SequenceInsert(none, s)"
        " both = SequenceInsert(one, x) twice = SequenceMap(both) <body = b (float16[2, 4] e)"
        " => (t) { t = Mul(e, e) }> c = ConcatFromSequence<axis = 0>(twice) r = Sqrt(c)"
        " y = Sqrt(r)",
        np.concatenate([np.abs(X64), np.sqrt(np.abs(X64))]),
    ),
    "optional": (
        "s = Mul(x, x) o = Optional(s) t = OptionalGetElement(o) y = Sqrt(t)",
        np.abs(X64),
    ),
    "attention": (
        "q = Unsqueeze(x, axes) t = Transpose<perm = [1, 0, 2]>(q) a = Attention<q_num_heads = 1,"
        " kv_num_heads = 1, softmax_precision = 10>(t, t, t) y = Flatten<axis = 2>(a)",
        X64,
    ),
}


def model_of(body, functions="", dtype="float16"):
    header = f"g ({dtype}[2, 4] x, bool yes) => (y) <int64[1] axes = {{1}}>"
    return parse(f"{header} {{ {body} }} {functions}", 23, ["local"] if functions else [])


def result_of(model, x=X):
    (y,) = run_engine(ferrule.build(model), {"x": x, "yes": np.array(True)})
    return y


def assert_rounded_once(actual, expected):
    if expected.dtype != np.float64:
        return assert_close(actual, expected, 1e-6)
    assert actual.dtype == np.float16
    return np.testing.assert_allclose(actual.astype(np.float64), expected, rtol=2**-11 + 1e-5)


@pytest.mark.parametrize("name", CASES)
def test_an_intermediate_value_has_the_range_of_float32(name, tmp_path):
    body, expected = CASES[name]
    engine = ferrule.build(model_of(body))
    for each in (engine, reloaded(engine, tmp_path)):
        assert_rounded_once(run_engine(each, {"x": X, "yes": np.array(True)})[0], expected)


def test_a_function_passes_float32_in_and_out():
    square = '<domain: "local", opset_import: ["" : 23]> square (a) => (b) { b = Mul(a, a) }'
    model = model_of("s = local.square(x) t = local.square(s) r = Sqrt(t) y = Sqrt(r)", square)
    assert_rounded_once(result_of(model), np.abs(X64))


def test_an_output_is_rounded_but_not_for_its_readers():
    model = parse("g (float16[2, 4] x) => (s, y) { s = Mul(x, x) y = Sqrt(s) }")
    square, root = run_engine(ferrule.build(model), {"x": X})
    assert np.isinf(square[0, 0])
    assert_rounded_once(root, np.abs(X64))


def test_bfloat16_keeps_the_precision_of_float32():
    x = X.astype(ml_dtypes.bfloat16)
    model = model_of("s = Mul(x, x) t = Add(s, x) y = Sub(t, s)", dtype="bfloat16")
    assert_close(result_of(model, x), x, 0)


def test_a_softmax_may_have_more_than_65504_terms():
    model = parse("g (float16[N] x) => (y) { p = Softmax(x) y = ReduceSum(p) }")
    assert run_engine(ferrule.build(model), {"x": np.zeros(70000, np.float16)})[0] == 1


def test_the_models_own_cast_and_a_bit_cast_round():
    with np.errstate(over="ignore"):
        rounded = (X64**2).astype(np.float16)
    cast_down = "s = Mul(x, x) w = Cast<to = 1>(s) h = Cast<to = 10>(w) y = Cast<to = 1>(h)"
    assert_close(result_of(model_of(cast_down)), rounded.astype(np.float32), 0)
    bits = parse(
        "g (float16[2, 4] x, bool yes) => (y) { s = Mul(x, x) y = BitCast<to = 4>(s) }", 26
    )
    assert_close(result_of(bits), rounded.view(np.uint16))


def test_a_custom_operator_gets_the_type_that_the_model_states():
    seen = []

    def kernel(x):
        seen.append(x.dtype)
        return x

    ferrule.register_operator("halves", "Peek", shape_rule=lambda x: x, kernel=kernel)
    model = parse("g (float16[2, 4] x) => (y) { s = Abs(x) y = halves.Peek(s) }", 21, ["halves"])
    assert_close(run_engine(ferrule.build(model), {"x": X}), [np.abs(X)], 0)
    assert seen == [np.float16]


def test_simplify_does_not_fold_constants_into_infinity():
    body, expected = CASES["constants"]
    assert_rounded_once(result_of(OnnxGraph(model_of(body)).simplify().to_bytes()), expected)


def test_tables_and_recurrent_weights_stay_in_16_bits():
    numbers = np.random.default_rng(0)
    shapes = {"table": (512, 128), "cos": (1024, 64), "sin": (1024, 64), "w": (1, 512, 128)}
    weights = {
        name: numbers.uniform(-0.1, 0.1, shape).astype(np.float16)
        for name, shape in {**shapes, "r": shapes["w"]}.items()
    }
    nodes = [
        helper.make_node("Gather", ["table", "ids"], ["e"]),
        helper.make_node("RotaryEmbedding", ["e", "cos", "sin", "ids"], ["t"], num_heads=1),
        helper.make_node("LSTM", ["t", "w", "r"], ["y"], hidden_size=128),
    ]
    feeds = {"ids": np.array([[5, 300, 7]])}
    model = make_model(nodes, feeds, ["y"], weights, opset=23)
    engine = ferrule.build(model)
    assert engine.report.weight_bytes == sum(each.nbytes for each in weights.values())

    for tensor in model.graph.initializer:
        tensor.CopyFrom(numpy_helper.from_array(weights[tensor.name].astype("f4"), tensor.name))
    (expected,) = run_engine(ferrule.build(model), feeds)
    assert_close(run_engine(engine, feeds), [expected.astype(np.float16)], 1e-3)

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper
from single_node import Case, integers, normal

INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
SMALL_FLOATS = (
    "FLOAT16 BFLOAT16 FLOAT8E4M3FN FLOAT8E4M3FNUZ FLOAT8E5M2 FLOAT8E5M2FNUZ FLOAT6E2M3 FLOAT6E3M2 "
    "FLOAT4E2M1 FLOAT8E8M0"
)


def every_value(dtype):
    bits = ml_dtypes.finfo(dtype).bits
    return np.arange(2**bits, dtype=np.uint16 if bits == 16 else np.uint8).view(dtype)


def assert_same_values(case, expected):
    for [actual] in case.results():
        assert actual.dtype == expected.dtype
        with np.errstate(invalid="ignore"):
            np.testing.assert_array_equal(actual.astype(np.float64), expected.astype(np.float64))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", SMALL_FLOATS.split())
def test_small_floats_convert_as_ml_dtypes_does(name):
    number = getattr(TensorProto, name)
    dtype = helper.tensor_dtype_to_np_dtype(number)
    encoded = every_value(dtype)
    values = encoded.astype(np.float32)
    assert_same_values(Case("Cast", encoded, to=TensorProto.FLOAT, version=28), values)

    ties = values[:-1] / 2 + values[1:] / 2
    x = np.concatenate([values, values * 2, ties, np.nextafter(ties, 0), np.nextafter(ties, 1e38)])
    if name == "FLOAT8E8M0":
        x = x[x >= 2.0**-126]  # ml_dtypes rounds float32's subnormals up.
    case = Case("Cast", x, to=number, saturate=0, round_mode="nearest", version=28)
    assert_same_values(case, x.astype(dtype))


@pytest.mark.parametrize("mode", ["up", "down", "nearest"])
def test_cast_rounds_to_a_power_of_two(mode):
    x = np.array([0, 1e-45, 0.7, 1, 1.0000001, 1.4999999, 1.5, 3e38, np.nan], np.float32)
    Case("Cast", x, to=TensorProto.FLOAT8E8M0, round_mode=mode, version=24).expect_reference(0)


def test_cast_reads_and_writes_strings():
    def texts(words):
        return np.array(words.split(), object)

    x = texts("+INF -inf NaN 1e-5 -100.5 1E999 1e-999")
    expected = np.array([np.inf, -np.inf, np.nan, 1e-5, -100.5, np.inf, 0], np.float32)
    assert_same_values(Case("Cast", x, to=TensorProto.FLOAT), expected)
    Case("Cast", texts("9007199254740993 -100.5 +1e3"), to=TensorProto.INT64).gives(
        [2**53 + 1, -100, 1000]
    )
    Case("Cast", expected[:5], to=TensorProto.STRING).gives(texts("INF -INF NaN 1e-05 -100.5"))
    Case("Cast", np.uint64([2**64 - 1]), to=TensorProto.STRING).gives(texts(str(2**64 - 1)))
    Case("Cast", np.float32([1.5]), to="INT32", version=1).gives(np.int32([1]))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_arithmetic_is_exact_and_wraps(dtype):
    a, b = integers(3, 1, 5, dtype=dtype), integers(4, 1, dtype=dtype) | 1
    for op_type, formula in {
        "Add": np.add,
        "Sub": np.subtract,
        "Mul": np.multiply,
        "Div": lambda a, b: (a - np.fmod(a, b)) // b,
        "Mod": np.mod,
        "Max": np.maximum,
        "Less": np.less,
        "BitwiseXor": np.bitwise_xor,
    }.items():
        Case(op_type, a, b).gives(formula(a, b))
    shifts = np.array([0, 1, 7, 8, 31, 63, 64, 127], dtype).reshape(-1, 1)
    Case("BitShift", a, shifts, direction="LEFT", version=28).gives(a << shifts)
    Case("BitShift", a, shifts, direction="RIGHT", version=28).gives(a >> shifts)
    Case("Pow", a, shifts).gives(a**shifts)
    Case("Clip", a, None, b[0, 0]).gives(np.minimum(a, b[0, 0]))
    Case("CumProd", a, np.int64(-1), version=26).gives(np.cumprod(a, -1, dtype))
    Case("MatMul", a, a[0, 0]).gives(a @ a[0, 0])
    Case("ReduceSum", a, keepdims=0).gives(a.sum(dtype=dtype))


def test_powers_with_negative_and_huge_exponents():
    Case("Pow", [2, 1, -1, -1], [-1, -5, -3, -4]).gives([0, 1, -1, 1])
    Case("Pow", [3], np.float32([39])).gives([3**39])
    Case("Pow", np.float32([-1, -1]), [2**60, 2**60 + 1]).gives(np.float32([1, -1]))


def test_old_opsets_broadcast_from_an_axis():
    x, y = normal(3, 3, 3), normal(3)
    Case("Sub", x, y, broadcast=1, axis=0, version=6).gives(x - y[:, None, None])
    Case("Mul", x, y, broadcast=1, axis=1, version=6).gives(x * y[:, None])
    Case("Less", x, y, broadcast=1, version=6).gives(x < y)
    Case("Pow", abs(x), y, broadcast=1, axis=1, version=6).gives(abs(x) ** y[:, None])
    Case("PRelu", x, y, version=6).gives(np.where(x < 0, x * y[:, None], x))
    Case("Clip", x, min=-0.5, version=6).gives(np.maximum(x, -0.5))


def test_variadic_operators_broadcast_all_their_inputs():
    terms = [normal(4), normal(), normal(3, 1), normal(2, 1, 1)]
    for op_type in ["Sum", "Min", "Max"]:
        Case(op_type, *terms).expect_ort()
    Case("Mean", *terms).gives(sum(terms) / 4)
    Case("Mean", *[np.float16([60000])] * 2).gives(np.float16([60000]))


@pytest.mark.parametrize("dtype", [bool, np.float16, np.int32, np.complex128, object])
def test_where_moves_every_type(dtype):
    a, b = np.array([["1"], ["0"]], object), np.array("7", object)
    if dtype is not object:
        a, b = a.astype(int).astype(dtype), b.astype(int).astype(dtype)
    condition = np.array([True, False, True])
    Case("Where", condition, a, b).gives(np.where(condition, a, b))


@pytest.mark.parametrize("op_type", ["Sigmoid", "Softplus", "Mish", "Gelu", "Swish", "Elu", "Tanh"])
def test_activations_do_not_overflow(op_type):
    x = np.float32([-1e4, -100, 100, 1e4, np.nan])
    high = [1, 1] if op_type in ("Sigmoid", "Tanh") else x[2:4]
    low = -1 if op_type in ("Elu", "Tanh") else 0
    Case(op_type, x, version=24).gives(np.float32([low, low, *high, np.nan]), tolerance=1e-7)


def test_shrink_truncates_integers():
    x = np.arange(-4, 5, dtype=np.int32)
    for bias in [1.5, 3.5, -1.0]:
        Case("Shrink", x, lambd=1.5, bias=bias).expect_ort()


@pytest.mark.parametrize(
    ("a", "b"),
    [((3,), (3,)), ((3,), (2, 3, 4)), ((2, 1, 5, 3), (4, 3, 2)), ((2, 0), (0, 3)), ((0, 2), (2,))],
)
def test_matmul_follows_numpy(a, b):
    Case("MatMul", normal(*a), normal(*b)).gives(normal(*a) @ normal(*b))


@pytest.mark.parametrize("trans_b", [0, 1])
@pytest.mark.parametrize("trans_a", [0, 1])
@pytest.mark.parametrize("shape", [(4,), (4, 4), (2, 3, 4, 4)])
def test_gemm_of_any_rank(shape, trans_a, trans_b):
    b = normal(5, 4) if trans_b else normal(4, 5)
    c = normal(*shape[:-1], 1)
    attributes = {"transA": trans_a, "transB": trans_b, "alpha": 0.5, "beta": -2.0}
    Case("Gemm", normal(*shape), b, c, version=29, **attributes).expect_reference()


EINSUMS = {
    "ij,jk": [(2, 3), (3, 4)],
    "bA": [(2, 3)],
    "i->i": [(3,)],
    "ii": [(3, 3)],
    "iji->j": [(3, 2, 3)],
    "iijij->ji": [(2, 2, 3, 2, 3)],
    "i,j->ji": [(2,), (3,)],
    "i,i": [(3,), (3,)],
    ",i": [(), (3,)],
    "bqhd,bkhd->bhqk": [(2, 3, 4, 5), (2, 6, 4, 5)],
    "abcd,dcef->fbea": [(2, 3, 4, 5), (5, 4, 2, 3)],
    "...ij,...jk->...ik": [(2, 1, 3, 4), (5, 4, 2)],
    "i...,...i->...": [(2, 3, 4), (1, 2)],
    "ij,ij->": [(1, 3), (3, 1)],
    "ab,bc,cd,xd->a": [(2, 3), (3, 4), (4, 5), (2, 5)],
    "bn,anm,bm->ba": [(2, 3), (4, 3, 5), (2, 5)],
    "abk,kc->abc": [(2, 0, 3), (3, 4)],
    "ajk,jk->a": [(2, 0, 3), (0, 3)],
}


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize("equation", EINSUMS)
def test_einsum_follows_numpy(equation, symbolic):
    inputs = [normal(*shape, seed=i) for i, shape in enumerate(EINSUMS[equation])]
    case = Case("Einsum", *inputs, equation=equation)
    for value in case.model.graph.input if symbolic else []:
        for axis, size in enumerate(value.type.tensor_type.shape.dim):
            if size.dim_value != 1:
                size.dim_param = f"{value.name}_{axis}"
    case.gives(np.einsum(equation, *inputs))


@pytest.mark.parametrize("axes", [[0], [1], [0, 2], [-1, 1], [0, 1, 2, 3]])
@pytest.mark.parametrize("name", ["L1", "L2", "LogSumExp", "Max", "Mean", "Prod", "SumSquare"])
def test_reductions_over_any_axes(name, axes):
    Case(f"Reduce{name}", normal(2, 3, 1, 4), axes=axes, keepdims=0, version=11).expect_ort()
    small = integers(2, 3, 1, 4, dtype=np.int32, low=-2, high=2) | 1
    if name != "LogSumExp":
        Case(f"Reduce{name}", small, axes).expect_ort()


def test_top_k_on_an_inner_axis_with_ties():
    x = integers(2, 9, 3, dtype=np.int64, low=0, high=4)
    Case("TopK", x, [4], axis=1, largest=0, outputs=2).expect_ort()
    Case("TopK", x.astype(np.float32), k=2, axis=1, outputs=2, version=9).expect_ort()


def test_determinants_pivot():
    x = np.stack([np.eye(4)[::-1], np.ones((4, 4)), normal(4, 4)])
    Case("Det", x).gives(np.linalg.det(x), tolerance=1e-12)


def draws(op_type, *inputs, **attributes):
    """What the interpreter and an engine give."""
    return [y for [y] in Case(op_type, *inputs, **attributes).results()][:2]


def test_a_seed_fixes_random_numbers():
    assert np.array_equal(*draws("RandomNormal", shape=[9], seed=1.0))
    assert not np.array_equal(*draws("RandomNormal", shape=[9]))
    assert not np.array_equal(*(draws("RandomNormal", shape=[9], seed=s)[0] for s in (0.0, 0.5)))


def test_a_seed_gives_the_numbers_of_numpys_mersenne_twister():
    options = {"shape": [1000], "seed": 0.0, "dtype": 11}
    for y in draws("RandomUniform", **options):
        np.testing.assert_array_equal(y, np.random.RandomState(0).uniform(size=1000))
    for y in draws("RandomNormal", **options):
        np.testing.assert_allclose(y, np.random.RandomState(0).normal(size=1000), rtol=1e-12)


def test_random_numbers_have_their_distributions():
    like = np.zeros(20000, np.float16)
    y = draws("RandomNormalLike", like, mean=3.0, scale=2.0, dtype=1, seed=1.0)[0]
    assert (y.mean(), y.std()) == pytest.approx((3, 2), abs=0.05)
    y = draws("RandomUniformLike", like, low=-1.0, high=3.0, seed=1.0)[0]
    assert (y.dtype, y.min() >= -1, y.max() < 3) == (np.float16, True, True)
    assert y.mean(dtype=float) == pytest.approx(1, abs=0.05)
    y = draws("RandomUniformLike", like, low=0.1, high=0.11, seed=1.0)[0].astype(float)
    assert 0.1 <= y.min() <= y.max() < 0.11
    assert draws("Bernoulli", like + 0.25, seed=1.0)[0].mean() == pytest.approx(0.25, abs=0.02)
    logits = np.float32([[1000, -np.inf, 1000 + np.log(3), -np.inf]])
    y = draws("Multinomial", logits, sample_size=20000, seed=1.0)[0]
    assert set(y[0]) == {0, 2}
    assert (y == 2).mean() == pytest.approx(0.75, abs=0.02)


def test_dropout_drops_only_in_training():
    x, ratio = normal(50), np.float32(0.5)
    Case("Dropout", x, ratio, False, outputs=2).gives(x, np.ones(50, bool))
    Case("Dropout", x, ratio=0.5, outputs=2, version=7).gives(x, np.ones_like(x))
    for y, mask in Case("Dropout", x, ratio, True, outputs=2, seed=3).results():
        assert 10 < mask.sum() < 40
        np.testing.assert_array_equal(y, 2 * x * mask)


def test_microsoft_gelus():
    x, bias = normal(2, 3, 8), normal(8)
    Case("com.microsoft::Gelu", x).expect_ort()
    Case("com.microsoft::BiasGelu", x, bias).expect_ort()
    Case("com.microsoft::FastGelu", x).expect_ort()
    Case("com.microsoft::FastGelu", x, bias).expect_ort()
    Case("com.microsoft::QuickGelu", x).expect_ort()
    Case("com.microsoft::QuickGelu", x, alpha=1.0).expect_ort()

    # ONNX Runtime has these two only for GPUs.
    [y] = next(Case("Gelu", x @ normal(8, 8) + bias, approximate="tanh").results())
    Case("com.microsoft::GemmFastGelu", x, normal(8, 8), bias).gives(y)
    [gate] = next(Case("Gelu", (x + bias)[..., 4:].copy()).results())
    Case("com.microsoft::BiasSplitGelu", x, bias).gives((x + bias)[..., :4] * gate)


@pytest.mark.parametrize("flags", range(16))
def test_fused_matmul_transposes(flags):
    names = ["transA", "transB", "transBatchA", "transBatchB"]
    attributes = {name: flags >> i & 1 for i, name in enumerate(names)}
    a, b = normal(3, 3, 3, 3), normal(3, 3, 3, 3, seed=1)
    Case("com.microsoft::FusedMatMul", a, b, alpha=0.5, **attributes).expect_ort()


def test_fused_gemm_activations():
    inputs = normal(3, 4), normal(5, 4), normal(5)
    for attributes in [
        {"activation": "Relu"},
        {"activation": "LeakyRelu", "activation_alpha": 0.3},
        {"activation": "HardSigmoid", "activation_alpha": 0.3, "activation_beta": 0.4},
    ]:
        Case("com.microsoft::FusedGemm", *inputs, transB=1, **attributes).expect_ort()

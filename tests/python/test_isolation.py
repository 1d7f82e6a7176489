"""An output depends only on the inputs that its operators read, on every fast path and precision.

The reference kernels tell which inputs an output reads: a NaN in one of those makes the output NaN.
"""

import numpy as np
import onnx
import onnxruntime
import pytest
from small_networks import Network
from support import instruction_sets, interpret, make_model, run_engine

import ferrule

PLANTED = (np.nan, np.inf, -np.inf, 1e30, -1e9, -9999)
# An unsafe tile falls back from Winograd to direct convolution, which rounds differently.
WINOGRAD_TOLERANCE = 5e-5


def transposed(size, stride, group=1):
    return lambda n: n(
        "ConvTranspose",
        "x",
        n.weights(8, 8 // group, size, size),
        strides=[stride] * 2,
        pads=[1] * 4,
        output_padding=[stride - 1] * 2,
        group=group,
    )


def residual(n):
    return n("Relu", n("Add", n.conv("x", 32, 32, 3), "x"))


def bottleneck(n):
    y = n("Clip", n.conv(n("Clip", n.conv("x", 8, 128), 0.0, 6.0), 128, 128, 3, 1, 128), 0.0, 6.0)
    return n("Add", "x", n.conv(y, 128, 8))


def stem_and_pool(n):
    x = n("MaxPool", n("Relu", n.conv("x", 3, 16, 7, 2)), kernel_shape=[2, 2], strides=[2, 2])
    return n.conv(x, 16, 8)


def squeeze_and_excite(n):
    x = n("HardSwish", n.conv("x", 24, 24, 3, 1, 24))
    gate = n("Sigmoid", n.conv(n("Relu", n.conv(n("GlobalAveragePool", x), 24, 6)), 6, 24))
    return n.conv(n("Mul", x, gate), 24, 8)


def joined_branches(n):
    x = n.conv("x", 8, 8)
    swish = n("Mul", x, n("Sigmoid", x))
    dilated = n(
        "Conv", "x", n.weights(8, 8, 3, 3), dilations=[2, 2], auto_pad="NOTSET", pads=[2] * 4
    )
    both = n("Concat", swish, n("Mul", dilated, 0.5), axis=1)
    both = n("BatchNormalization", both, *n.weights(3, 16), 1 + n.weights(16) ** 2)
    both = n("Resize", n("Div", both, 6.0), "", np.float32([1, 1, 2, 2]))
    return n("Concat", n.conv(both, 16, 16, 3, 2, 4), n.conv(both, 16, 8, 1, 2), axis=1)


def there_and_back(n):
    x = n("Relu", n("Conv", "x", n.weights(8, 8, 2, 2), strides=[2, 2], auto_pad="SAME_UPPER"))
    x = n("Resize", n("Conv", x, n.weights(8, 8, 1, 1), pads=[1] * 4), "", "", [2, 8, 14, 12])
    return n.conv(x, 8, 8, 3)


def recurrent(op_type, gates):
    return lambda n: n(
        op_type, "x", n.weights(1, gates * 8, 12), n.weights(1, gates * 8, 8), hidden_size=8
    )


def four_bits(n):
    packed = n.numbers.integers(0, 256, (24, 2, 16), np.uint8)
    y = n("MatMulNBits", "x", packed, n.weights(48), K=64, N=24, bits=4, block_size=32)
    n.nodes[-1].domain = "com.microsoft"
    return y


def resize(mode, factor):
    return lambda n: n(
        "Resize", n.conv("x", 8, 8), "", np.float32([1, 1, factor, factor]), mode=mode
    )


# Each case has the input's shape, its channel axis, the network, and a kernel that fp32 uses for
# it.
CASES = {
    "winograd2": ((1, 64, 10, 10), 1, lambda n: n.conv("x", 64, 64, 3), "winograd2"),
    "winograd4": ((2, 32, 23, 22), 1, residual, "winograd4"),
    "stem": ((2, 3, 17, 16), 1, stem_and_pool, "conv"),
    "odd channels": ((2, 5, 9, 8), 1, lambda n: n.conv("x", 5, 7, 3), "conv"),
    "grouped": ((2, 12, 9, 8), 1, lambda n: n.conv("x", 12, 24, 3, 1, 4), "conv"),
    "depthwise": ((2, 19, 9, 8), 1, lambda n: n.conv("x", 19, 19, 5, 2, 19), "depthwise"),
    "signal": (
        (2, 3, 40),
        1,
        lambda n: n("Conv", "x", n.weights(6, 3, 3), dilations=[2], pads=[4, 0]),
        "conv",
    ),
    "transposed": ((2, 8, 6, 5), 1, transposed(3, 2), "conv"),
    "transposed by three": ((2, 8, 6, 5), 1, transposed(5, 3, 2), "conv"),
    "block": ((1, 8, 65, 64), 1, bottleneck, "block"),
    "block by slices": ((2, 8, 14, 14), 1, bottleneck, "block_slices"),
    "gate": ((3, 24, 7, 6), 1, squeeze_and_excite, "gated_conv"),
    "branches": ((2, 8, 9, 8), 1, joined_branches, "conv"),
    "there and back": ((2, 8, 9, 8), 1, there_and_back, "conv"),
    "average pool": (
        (2, 9, 9, 8),
        1,
        lambda n: n("AveragePool", n.conv("x", 9, 9), kernel_shape=[3, 3], pads=[1] * 4),
        "pool",
    ),
    "nearest": ((2, 8, 5, 6), 1, resize("nearest", 2), "resize"),
    "linear": ((2, 8, 5, 6), 1, resize("linear", 2), "resize"),
    "linear by three": ((2, 8, 5, 6), 1, resize("linear", 3), "resize"),
    "cubic": ((2, 8, 7, 6), 1, resize("cubic", 1.5), "resize"),
    "instance norm": (
        (2, 8, 5, 6),
        1,
        lambda n: n(
            "InstanceNormalization", n.conv("x", 8, 8, 1, 1, 8), n.weights(8), n.weights(8)
        ),
        "moments",
    ),
    "table": ((40, 7), 1, lambda n: n.dense(n("Relu", n.dense("x", 7, 33)), 33, 3), "gemm"),
    "tokens": ((3, 9, 32), 2, lambda n: n.feed_forward(n.norm("x", 32), 32), "gemm"),
    "softmax": ((3, 9, 21), 2, lambda n: n("Softmax", n.dense("x", 21, 21)), "softmax"),
    "attention": ((3, 9, 32), 2, lambda n: n.attend("x", 32), "attention"),
    "lstm": ((5, 3, 12), 2, recurrent("LSTM", 4), "lstm"),
    "gru": ((5, 3, 12), 2, recurrent("GRU", 3), "gru"),
    "four bits": ((9, 64), 1, four_bits, "nbits"),
}


def model_of(case, x):
    n = Network(x=x)
    return make_model(n.nodes, {"x": x}, [CASES[case][2](n)], n.constants, opset=19)


@pytest.mark.parametrize("case", CASES)
def test_the_case_takes_its_fast_path(case, ferrule_command):
    shape, _, _, kernel = CASES[case]
    onnx.save(model_of(case, np.zeros(shape, np.float32)), "model.onnx")
    steps = ferrule_command.json("bench model.onnx --iterations 1 --profile --threads 1")["steps"]
    assert any(step["kernel"].startswith(kernel) for step in steps), steps


# Convolutions need samples for int8.
RUNS = [(case, each) for case in CASES for each in ("fp32", "fp16", "bf16", "int8, calibrated")]
RUNS += [
    (case, "int8") for case, (shape, channels, _, _) in CASES.items() if channels == len(shape) - 1
]


@pytest.mark.parametrize(("case", "precision"), RUNS)
def test_a_planted_value_changes_only_what_reads_it(case, precision, monkeypatch):
    shape, channels, _, kernel = CASES[case]
    numbers = np.random.default_rng(0)
    x = numbers.uniform(-2, 2, shape).astype(np.float32)
    model = model_of(case, x)
    tolerance = WINOGRAD_TOLERANCE if kernel.startswith("winograd") else 0
    options = {"precision": precision.removesuffix(", calibrated")}
    if "calibrated" in precision:
        options["calibrate"] = [{"x": numbers.permuted(x)} for _ in range(4)]
    engines = {}
    for name in instruction_sets():
        monkeypatch.setenv("FERRULE_ISA", name)
        engine = ferrule.build(model, threads=2, on_notice=id, **options)
        engines[name] = engine, run_engine(engine, {"x": x})[0]

    for trial in range(2 * len(PLANTED)):
        # One element, or a whole pixel or row.
        place = [int(numbers.integers(size)) for size in shape]
        if trial % 2:
            place[channels] = slice(None)
        planted = x.copy()
        planted[tuple(place)] = np.nan
        reads = np.isnan(interpret(model, {"x": planted})[0])
        assert 0 < reads.sum() < reads.size
        value = planted[tuple(place)] = PLANTED[trial // 2]
        for name, (engine, clean) in engines.items():
            (y,) = run_engine(engine, {"x": planted})
            where = f"{value} at {place}, with {name}"
            bound = tolerance * np.abs(clean).max()
            np.testing.assert_allclose(y[~reads], clean[~reads], 0, bound, False, where)
            assert not np.isnan(value) or np.isnan(y[reads]).all(), where


WITHOUT_CONV = ("transposed", "transposed by three", "four bits")
CONVOLUTIONS = [case for case in CASES if CASES[case][1] == 1 and case not in WITHOUT_CONV]


@pytest.mark.parametrize("case", CONVOLUTIONS)
def test_a_file_converted_to_int8_gives_nan_just_where_it_is_read(case, ferrule_command):
    shape, _, _, kernel = CASES[case]
    numbers = np.random.default_rng(0)
    x = numbers.uniform(-2, 2, shape).astype(np.float32)
    model = model_of(case, x)
    onnx.save(model, "model.onnx")
    np.savez("samples.npz", x=np.stack([numbers.permuted(x) for _ in range(4)]))
    ferrule_command.text("convert model.onnx -o int8.onnx --precision int8 --calibrate samples.npz")
    engine, session = ferrule.build("int8.onnx"), onnxruntime.InferenceSession("int8.onnx")
    runs = [lambda x: run_engine(engine, {"x": x})[0]]
    # ONNX Runtime's linear Resize itself spreads NaN through its weights of zero.
    if not case.startswith("linear"):
        runs.append(lambda x: session.run(None, {"x": x})[0])
    tolerance = WINOGRAD_TOLERANCE if kernel.startswith("winograd") else 0

    for value in (np.nan, np.nan, np.inf, -np.inf):
        place = tuple(int(numbers.integers(size)) for size in shape)
        planted = x.copy()
        planted[place] = np.nan
        reads = np.isnan(interpret(model, {"x": planted})[0])
        planted[place] = value
        for run in runs:
            clean = run(x)
            assert np.isfinite(clean).all()
            expected, bound = np.where(reads, np.nan, clean), tolerance * np.abs(clean).max()
            np.testing.assert_allclose(
                run(planted), expected, 0, bound, True, f"{value} at {place}"
            )

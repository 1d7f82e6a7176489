"""What an unused slot of a cache holds changes no bit of attention's output, on any path."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest
from attention_cases import KINDS, POISONS, Draw, beyond, filled
from onnx import helper
from standin import GPU_PLUGIN, TOLERANCES
from support import assert_close, instruction_sets, interpret, make_model, run_engine
from webgpu import require_an_adapter

import ferrule

pytestmark = pytest.mark.filterwarnings("ignore::ferrule.Notice")

CPU_PRECISIONS = ("fp32", "fp16", "bf16", "int8")
PATHS = [
    ("reference", "fp32"),
    *((isa, precision) for isa in instruction_sets() for precision in CPU_PRECISIONS),
    *(("cuda", precision) for precision in TOLERANCES),
    ("webgpu", "fp32"),
]
TYPES = (np.float32, np.float32, np.float32, np.float16, ml_dtypes.bfloat16, np.float64)


class Path(NamedTuple):
    """`prepare` turns a model into a function. Emulated GPUs are slow, so they get fewer cases."""

    prepare: Callable
    tolerance: float
    first_seed: int
    is_slow: bool


@pytest.fixture(params=PATHS, ids="-".join)
def path(request, monkeypatch):
    place, precision = request.param
    is_gpu = place in ("cuda", "webgpu")
    if place == "cuda":
        if not GPU_PLUGIN.exists():
            pytest.skip("the build found no CUDA toolkit")
        monkeypatch.setenv("FERRULE_CUDA_LIBRARY", str(GPU_PLUGIN))
    elif place == "webgpu":
        require_an_adapter()
    elif place != "reference":
        monkeypatch.setenv("FERRULE_ISA", place)

    def prepare(model):
        if place == "reference":
            return functools.partial(interpret, model)
        device = place if is_gpu else "cpu"
        engine = ferrule.build(model, device=device, precision=precision, threads=2)
        return functools.partial(run_engine, engine)

    tolerance = TOLERANCES[precision] if is_gpu else 1e-4
    return Path(prepare, tolerance, 100 * PATHS.index(request.param), is_gpu)


def assert_same(actual, expected, what):
    np.testing.assert_array_equal(actual.astype(np.float64), expected.astype(np.float64), what)


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
def test_unused_slots_change_nothing(kind, path):
    first = path.first_seed + 10 * KINDS.index(kind)
    for seed, dtype in enumerate(TYPES[:1] if path.is_slow else TYPES, first):
        case = kind(Draw(seed, dtype, is_small=path.is_slow))
        run = path.prepare(case.model)
        (clean,) = run(case.feeds)
        assert np.isfinite(clean.astype(np.float64)).all()
        if dtype == np.float32:
            assert_close(clean, interpret(case.model, case.feeds)[0], path.tolerance)
        for poison in POISONS[:4] if path.is_slow else POISONS:
            assert_same(run(case.planted(poison))[0], clean, f"seed {seed}, with {poison}")


@pytest.mark.parametrize("softcap", [None, 3.0])
@pytest.mark.parametrize("is_decoding", [True, False])
def test_a_value_reaches_only_the_queries_and_the_column_that_read_it(is_decoding, softcap, path):
    d, slots = Draw(0, np.float32), 70
    queries = 1 if is_decoding else 6 if path.is_slow else slots
    feeds = {
        name: d.tensor(2, 1, count, 8)
        for name, count in (("q", queries), ("k", slots), ("v", slots))
    }
    feeds["lengths"] = np.array([slots, slots])
    inputs = ["q", "k", "v", "", "", "", "lengths"]
    node = helper.make_node("Attention", inputs, ["y"], is_causal=1, softcap=softcap)
    model = make_model([node], feeds, ["y"], opset=24)
    run = path.prepare(model)
    (clean,) = run(feeds)
    place, readers = np.zeros((2, 1, slots, 8), bool), np.zeros(clean.shape, bool)
    place[1, 0, 66, 3] = True
    readers[1, 0, -4:, 3] = True
    for poison in (np.nan, np.inf, -np.inf):
        (y,) = run({**feeds, "v": filled(feeds["v"], place, poison)})
        assert_same(y, filled(clean, readers, poison), f"with {poison} in a value")
    (y,) = run({**feeds, "k": filled(feeds["k"], place, np.nan)})
    assert_same(y, filled(clean, readers.any(3, keepdims=True), np.nan), "with NaN in a key")

    # A finite value that is too large for float16 counts in full.
    feeds["v"] = filled(feeds["v"], place, 1e5)
    assert_close(run(feeds), interpret(model, feeds), path.tolerance)


@pytest.mark.parametrize("op_type", ["LSTM", "GRU", "RNN"])
def test_a_recurrent_layer_ignores_the_steps_after_a_sequences_end(op_type, path):
    d, gates = Draw(0, np.float32), {"LSTM": 4, "GRU": 3, "RNN": 1}[op_type]
    feeds = {"x": d.tensor(6, 3, 32), "lengths": np.array([6, 1, 4], np.int32)}
    weights = {"w": d.tensor(2, gates * 16, 32) / 6, "r": d.tensor(2, gates * 16, 16) / 4}
    attributes = {"hidden_size": 16, "direction": "bidirectional"}
    node = helper.make_node(op_type, ["x", "w", "r", "", "lengths"], ["y", "h"], **attributes)
    run = path.prepare(make_model([node], feeds, ["y", "h"], weights))
    clean, unused = run(feeds), beyond(feeds["lengths"], 6).T[:, :, None]
    for poison in POISONS:
        results = run({**feeds, "x": filled(feeds["x"], unused, poison)})
        for actual, expected in zip(results, clean, strict=True):
            assert_same(actual, expected, f"with {poison}")


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
def test_masked_attention_is_fused_unless_it_has_a_cap_or_sinks(kind, ferrule_command):
    def is_plain(case):
        names = [attribute.name for attribute in case.model.graph.node[0].attribute]
        return "softcap" not in names and "sinks" not in case.feeds

    case = next(filter(is_plain, (kind(Draw(seed, np.float16)) for seed in range(20))))
    ferrule.build(case.model).save("saved.engine")
    steps = ferrule_command.json("inspect saved.engine")["steps"]
    operators = [step["operator"] for step in steps]
    assert operators.count("Attention") + operators.count("GroupedAttention") == 1

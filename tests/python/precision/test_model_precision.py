"""On a GPU, a model that was saved in 16 bits runs in them unless a precision is given."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper
from ort_support import open_session
from standin import _on_the_standin, needs_standin  # noqa: F401
from support import assert_close, make_model, reloaded, run_engine

import ferrule
from ferrule import ort

pytestmark = [needs_standin, pytest.mark.filterwarnings("error::ferrule.Notice")]
HALF, FLOAT = TensorProto.FLOAT16, TensorProto.FLOAT
X = np.arange(16, dtype=np.float32).reshape(2, 8) / 8
EYE = np.eye(8, dtype=np.float32)


def node(op_type, inputs, output, **attributes):
    return helper.make_node(op_type, inputs.split(), [output], name=output, **attributes)


def one_layer(dtype):
    feeds = {"x": X.astype(dtype)}
    return make_model([node("MatMul", "x w", "y")], feeds, ["y"], {"w": EYE.astype(dtype)}), feeds


@pytest.mark.parametrize(
    ("dtype", "options", "precision"),
    [
        (np.float16, {"device": "cuda"}, "fp16"),
        (ml_dtypes.bfloat16, {"device": "cuda:1"}, "bf16"),
        (np.float32, {"device": "cuda"}, "fp32"),
        (np.float16, {"device": "cuda", "precision": "fp32"}, "fp32"),
        (np.float16, {"device": "cuda", "precision": "tf32"}, "tf32"),
        (np.float16, {}, "fp32"),
    ],
)
def test_the_precision_is_the_models_unless_one_is_given(dtype, options, precision, tmp_path):
    model, feeds = one_layer(dtype)
    engine = ferrule.build(model, **options)
    engines = [engine, reloaded(engine, tmp_path), ferrule.build(engine.to_bytes())]
    if "precision" not in options:
        engines += [ferrule.load(model, **options), ferrule.build(engine.to_bytes(), **options)]
    for each in engines:
        assert (each.report.precision, each.report.wide_layers) == (precision, {})
        assert_close(run_engine(each, feeds), [feeds["x"]], 0)


@pytest.mark.parametrize("use_tf32", [0, 1])
def test_a_session_runs_a_float16_model_in_float16(use_tf32):
    model, feeds = one_layer(np.float16)
    session = open_session(
        ort, model, providers=[("CUDAExecutionProvider", {"use_tf32": use_tf32})]
    )
    assert session._engine.report.precision == "fp16"
    assert_close(session.run(None, feeds), [feeds["x"]], 0)


def test_weights_that_are_only_stored_in_float16_are_no_reason():
    nodes = [node("Cast", "half", "w", to=FLOAT), node("MatMul", "x w", "y")]
    model = make_model(nodes, {"x": X}, ["y"], {"half": EYE.astype(np.float16)})
    assert ferrule.build(model, device="cuda").report.precision == "fp32"


def test_layers_inside_decomposed_operators_and_subgraphs_count():
    feeds = {"x": X.astype(np.float16), "c": np.array(True)}
    branches = {
        f"{name}_branch": helper.make_graph(
            [layer], name, [], [helper.make_tensor_value_info(name, HALF, (2, 8))]
        )
        for name, layer in (
            ("then", node("FusedMatMul", "x w", "then", domain="com.microsoft")),
            ("else", node("MatMul", "x w", "else")),
        )
    }
    model = make_model([node("If", "c", "y", **branches)], feeds, ["y"], {"w": np.float16(EYE)})
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    engine = ferrule.build(model, device="cuda")
    assert (engine.report.precision, engine.report.wide_layers) == ("fp16", {})
    assert_close(run_engine(engine, feeds), [feeds["x"]], 0)


# Each follows a float16 layer in float32, with numbers that 16 bits cannot hold.
FLOAT32_TAILS = {
    "layer": ([node("MatMul", "up fine", "y")], lambda x: x * np.float32(1 + 2**-14)),
    "bias": ([node("Add", "up large", "y")], lambda x: x + 4096),
    "scale": ([node("Mul", "up factor", "y")], lambda x: x * np.float32(4099)),
    "activation": ([node("Sigmoid", "up", "y")], lambda x: 1 / (1 + np.exp(-x))),
    "residual": (
        [
            node("Add", "x large", "stream"),
            node("Add", "up stream", "sum"),
            node("MatMul", "sum eye", "y"),
        ],
        lambda x: 2 * x + 4096,
    ),
}


@pytest.mark.parametrize("tail", FLOAT32_TAILS)
def test_what_a_mixed_model_has_in_float32_stays_in_that(tail):
    nodes, expected = FLOAT32_TAILS[tail]
    head = [
        node("Cast", "x", "down", to=HALF),
        node("MatMul", "down half", "matmul"),
        node("Cast", "matmul", "up", to=FLOAT),
    ]
    weights = {
        "half": np.float16(EYE),
        "eye": EYE,
        "fine": EYE * np.float32(1 + 2**-14),
        "large": np.full(8, 4096, np.float32),
        "factor": np.float32(4099),
    }
    model = make_model(head + nodes, {"x": X}, ["y"], weights)
    engine = ferrule.build(model, device="cuda")
    # On another GPU it is built again from the file.
    for each in (engine, ferrule.load(engine.to_bytes(), device="cuda:1", on_notice=len)):
        assert each.report.precision == "fp16"
        assert each.report.wide_layers == ({"y": "model"} if nodes[-1].op_type == "MatMul" else {})
        assert_close(run_engine(each, {"x": X}), [expected(X)], 1e-6)


def test_a_model_that_overflows_in_the_check_runs_in_float32_with_a_notice():
    feeds = {"x": np.full((2, 64), 2**-10, np.float16)}
    nodes = [node("Abs", "x", "size"), node("MatMul", "size w", "p"), node("Sqrt", "p", "y")]
    model = make_model(nodes, feeds, ["y"], {"w": np.full((64, 8), 2**14, np.float16)})
    with pytest.warns(ferrule.Notice, match='runs in fp32, because .* fp16 failed: node "p"'):
        engine = ferrule.build(model, device="cuda")
    assert engine.report.precision == "fp32"
    assert_close(run_engine(engine, feeds), [np.full((2, 8), 32, np.float16)], 0)

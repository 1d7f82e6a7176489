"""Weights of 4 and 8 bits stay that small in an engine. tests/cpu sweeps the kernels."""

import ml_dtypes
import numpy as np
import pytest
from onnx import ValueInfoProto, helper, numpy_helper
from support import assert_close, instruction_sets, interpret, make_model, reloaded, run_engine

import ferrule

DEPTH, COLUMNS, BLOCK = 256, 80, 32
# These allow one rounding of the result and, with a DequantizeLinear, one rounding of each weight.
TOLERANCES = {np.float32: 1e-5, np.float16: 2e-3, ml_dtypes.bfloat16: 2e-2}


@pytest.fixture(params=instruction_sets(), autouse=True)
def _on_each_instruction_set(request, monkeypatch):
    monkeypatch.setenv("FERRULE_ISA", request.param)


def uniform(low, high, shape, dtype):
    values = np.random.default_rng(len(shape) + sum(shape)).uniform(low, high, shape)
    return (np.floor(values) if "int" in np.dtype(dtype).name else values).astype(dtype)


def nbits_weights(bits=4, dtype=np.float32):
    blocks = DEPTH // BLOCK
    return {
        "quantized": uniform(0, 256, (COLUMNS, blocks, BLOCK * bits // 8), np.uint8),
        "scales": uniform(-0.01, 0.01, (COLUMNS, blocks), dtype),
        "zeros": uniform(0, 256, (COLUMNS, blocks * bits // 8), np.uint8),
    }


def nbits_node(inputs, output="y", bits=4):
    sizes = {"K": DEPTH, "N": COLUMNS, "block_size": BLOCK, "bits": bits}
    return helper.make_node("MatMulNBits", inputs, [output], domain="com.microsoft", **sizes)


def check(model, feeds, folder, tolerance=1e-5):
    engine = ferrule.build(model)
    results = run_engine(engine, feeds)
    assert_close(results, interpret(model, feeds), tolerance)
    assert_close(run_engine(reloaded(engine, folder), feeds), results, 0)
    return engine.report


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("batch", [(), (2, 7), (0,)])
def test_weights_keep_their_size(batch, bits, dtype, tmp_path):
    weights = nbits_weights(bits, dtype)
    feeds = {"x": uniform(-1, 1, (*batch, DEPTH), dtype)}
    nodes = [nbits_node(["x", *weights], "p", bits), helper.make_node("Relu", ["p"], ["y"])]
    report = check(make_model(nodes, feeds, ["y"], weights), feeds, tmp_path, TOLERANCES[dtype])
    assert report.weight_bytes == sum(each.nbytes for each in weights.values())
    # Only the fast kernel fuses the Relu. 16-bit floats add a cast on each side.
    assert report.layers_after == (1 if dtype == np.float32 else 3)


def test_halves_with_a_bias_and_tiny_scales(tmp_path):
    weights = nbits_weights(4, np.float16)
    weights["scales"] /= np.float16(200)
    weights["bias"] = uniform(-1e-3, 1e-3, (COLUMNS,), np.float16)
    feeds = {"x": uniform(-1, 1, (1, DEPTH), np.float16)}
    node = nbits_node(["x", "quantized", "scales", "zeros", "", "bias"])
    check(make_model([node], feeds, ["y"], weights), feeds, tmp_path, 1e-3)


def test_shared_weights_are_packed_once(tmp_path):
    weights = nbits_weights()
    feeds = {"x": uniform(-1, 1, (1, DEPTH), np.float32), "c": np.array(True)}
    branches = {
        name: helper.make_graph(
            [nbits_node(["x", *weights], name)], name, [], [ValueInfoProto(name=name)]
        )
        for name in ["then_branch", "else_branch"]
    }
    nodes = [helper.make_node("If", ["c"], ["y"], **branches), nbits_node(["x", *weights], "z")]
    report = check(make_model(nodes, feeds, ["y", "z"], weights), feeds, tmp_path)
    assert report.weight_bytes == sum(each.nbytes for each in weights.values())


def test_shared_quantized_weights_with_other_scales(tmp_path):
    weights = nbits_weights()
    weights["others"] = weights["scales"][::-1]
    feeds = {"x": uniform(-1, 1, (1, DEPTH), np.float32)}
    inputs = [["scales", "zeros"], ["scales"], ["others"]]
    nodes = [nbits_node(["x", "quantized", *each], f"y{i}") for i, each in enumerate(inputs)]
    check(make_model(nodes, feeds, ["y0", "y1", "y2"], weights), feeds, tmp_path)


@pytest.mark.parametrize("name", ["quantized", "scales", "zeros"])
def test_weights_that_are_inputs(name, tmp_path):
    weights = nbits_weights()
    node = nbits_node(["x", *weights])
    feeds = {"x": uniform(-1, 1, (3, DEPTH), np.float32), name: weights.pop(name)}
    check(make_model([node], feeds, ["y"], weights), feeds, tmp_path)


def test_an_infinite_scale(tmp_path):
    weights = nbits_weights()
    weights["scales"][3, 1] = np.inf
    feeds = {"x": uniform(-1, 1, (1, DEPTH), np.float32)}
    check(make_model([nbits_node(["x", *weights])], feeds, ["y"], weights), feeds, tmp_path)


@pytest.mark.parametrize("name", ["quantized", "scales", "zeros"])
def test_too_few_weights_for_an_input_of_unknown_rank(name):
    weights = nbits_weights()
    weights[name] = weights[name][:-1]
    feeds = {"x": uniform(-1, 1, (1, DEPTH), np.float32)}
    model = make_model([nbits_node(["x", *weights])], feeds, ["y"], weights)
    model.graph.input[0].type.tensor_type.ClearField("shape")
    with pytest.raises(ferrule.Error, match="it needs"):
        ferrule.build(model).run(feeds)


def dequantized_matmul(
    quantized=ml_dtypes.int4, dtype=np.float32, has_zeros=True, depth=DEPTH, block=BLOCK, axis=0
):
    limits = ml_dtypes.iinfo(quantized)
    shape = [depth, COLUMNS]
    weights = {"quantized": uniform(limits.min, limits.max + 1, tuple(shape), quantized)}
    shape[axis] = -(-shape[axis] // block)
    weights["scales"] = uniform(-0.01, 0.01, tuple(shape), dtype)
    if has_zeros:
        weights["zeros"] = uniform(limits.min, limits.max + 1, tuple(shape), quantized)
    nodes = [
        helper.make_node("DequantizeLinear", [*weights], ["w"], axis=axis, block_size=block),
        helper.make_node("MatMul", ["x", "w"], ["y"]),
    ]
    feeds = {"x": uniform(-1, 1, (5, depth), dtype)}
    return make_model(nodes, feeds, ["y"], weights), feeds


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("quantized", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize(("depth", "block"), [(256, 32), (77, 16), (77, 2**40)])
def test_dequantized_weights_stay_small(depth, block, quantized, has_zeros, dtype, tmp_path):
    model, feeds = dequantized_matmul(quantized, dtype, has_zeros, depth, block)
    report = check(model, feeds, tmp_path, TOLERANCES[dtype])
    assert report.weight_bytes < depth * COLUMNS


@pytest.mark.parametrize(
    "miss", ["axis", "odd block", "bytes", "output", "reader", "left", "scales vary"]
)
def test_other_dequantized_weights(miss, tmp_path):
    changes = {
        "axis": {"axis": 1, "depth": COLUMNS},
        "odd block": {"block": 7},
        "bytes": {"quantized": np.int8},
        "left": {"depth": COLUMNS},
    }
    model, feeds = dequantized_matmul(**changes.get(miss, {}))
    graph = model.graph
    if miss == "output":
        graph.output.add(name="w")
    elif miss == "reader":
        graph.node.append(helper.make_node("Neg", ["w"], ["z"]))
        graph.output.add(name="z")
    elif miss == "left":
        graph.node.insert(0, helper.make_node("Transpose", ["x"], ["t"]))
        graph.node[-1].input[:] = ["w", "t"]
    elif miss == "scales vary":
        scales = graph.initializer.pop(1)
        graph.input.append(helper.make_tensor_value_info("scales", scales.data_type, scales.dims))
        feeds["scales"] = numpy_helper.to_array(scales)
    check(model, feeds, tmp_path)

"""NumPy arrays and other Python objects as inputs and outputs."""

import gc
import sys
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper
from support import assert_close, make_model, parse

import ferrule


def identity(declared):
    graph = helper.make_graph(
        [helper.make_node("Identity", ["x"], ["y"])],
        "identity",
        [helper.make_value_info("x", declared)],
        [helper.make_value_info("y", declared)],
    )
    engine = ferrule.build(helper.make_model(graph))
    return lambda x: engine.run({"x": x})["y"]


def tensor(element):
    return helper.make_tensor_type_proto(element, None)


@pytest.mark.parametrize("name", [n for n in TensorProto.DataType.keys() if n != "UNDEFINED"])  # noqa: SIM118
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3), (40, 50)])
def test_every_element_type_passes_through(name, shape):
    element = getattr(TensorProto, name)
    x = np.random.default_rng(0).integers(1 if "E8M0" in name else 0, 2, shape)
    x = x.astype(str if name == "STRING" else int).astype(helper.tensor_dtype_to_np_dtype(element))
    y = identity(tensor(element))(x)
    assert (y.dtype, y.shape, y.tolist()) == (x.dtype, x.shape, x.tolist())


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.int2, ml_dtypes.float4_e2m1fn])
def test_sub_byte_negative_numbers_mean_the_same_to_both_sides(dtype):
    x = np.array([-2, -1, 0, 1]).astype(dtype)
    nodes = [
        helper.make_node("Cast", ["x"], ["fp32"], to=TensorProto.FLOAT),
        helper.make_node("Cast", ["fp32"], ["y"], to=helper.np_dtype_to_tensor_dtype(x.dtype)),
    ]
    outputs = ferrule.build(make_model(nodes, {"x": x}, ["fp32", "y"], opset=25)).run({"x": x})
    assert outputs["fp32"].tolist() == outputs["y"].astype(np.float32).tolist() == [-2, -1, 0, 1]


def unaligned(x):
    return np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


LAYOUTS = {
    "column-major": np.asfortranarray,
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "reversed": lambda x: x[::-1, ::-1],
    "broadcast": lambda x: np.broadcast_to(x[0], x.shape),
    "read-only": lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
    "unaligned": unaligned,
    "byte-swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "buffer": memoryview,
    "list of rows": list,
    "nested lists": lambda x: x.tolist(),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("name", "dtype"), [("float", np.float32), ("int64", np.int64)])
def test_any_layout_gives_the_same_answer(layout, name, dtype):
    x = LAYOUTS[layout](np.arange(37 * 41, dtype=dtype).reshape(37, 41))
    engine = ferrule.build(parse(f"g ({name}[37, 41] x) => (y) {{ y = Neg(x) }}"))
    assert_close(engine.run({"x": x})["y"], -np.array(x, dtype, order="C"), 0)


def test_plain_arrays_are_not_copied_in_or_out():
    x = np.ones(1 << 20, np.float32)
    run = identity(tensor(TensorProto.FLOAT))
    tracemalloc.start()  # tracemalloc sees NumPy's allocations, and not the engine's.
    y = run(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 10
    assert_close(y, x, 0)


@pytest.mark.parametrize("size", [4, 4096])
def test_outputs_belong_to_the_caller(size):
    nodes = [helper.make_node("Neg", ["x"], ["a"]), helper.make_node("Identity", ["a"], ["b"])]
    x = np.ones(size, np.float32)
    engine = ferrule.build(make_model(nodes, {"x": x}, ["a", "b", "x", "c"], {"c": 5 * x}))
    references = sys.getrefcount(x)
    first, second = engine.run({"x": x}), engine.run({"x": x})
    for mark, y in enumerate(first.values()):
        y[:] = 10 + mark
    third = engine.run({"x": x})
    del engine
    gc.collect()
    assert sys.getrefcount(x) == references
    assert [set(y) for y in first.values()] == [{10}, {11}, {12}, {13}]
    for outputs in (second, third):
        assert [set(y) for y in outputs.values()] == [{-1}, {-1}, {1}, {5}]


@pytest.mark.parametrize(
    ("element", "given", "text"),
    [
        (TensorProto.FLOAT, np.ones(2), "float64"),
        (TensorProto.FLOAT, np.float64(1), "float64"),
        (TensorProto.FLOAT, [np.ones(2)], "float64"),
        (TensorProto.INT64, np.ones(2, np.int32), "int32"),
        (TensorProto.FLOAT, np.ones(2, "datetime64[s]"), "datetime64"),
        (TensorProto.FLOAT, ["1"], "string"),
        (TensorProto.FLOAT, [[1], [1, 2]], "shape"),
        (TensorProto.FLOAT, object(), "object"),
        (TensorProto.INT64, [1.5], "cannot hold"),
        (TensorProto.UINT8, [300], "uint8"),
        (TensorProto.BOOL, [2], "cannot hold"),
        (TensorProto.STRING, np.array(["a", None]), "NoneType"),
        (TensorProto.STRING, [1], "int64"),
    ],
)
def test_never_changes_an_element_type_silently(element, given, text):
    with pytest.raises(ferrule.Error, match=f'"x".*{text}'):
        identity(tensor(element))(given)


def test_python_numbers_take_the_models_type():
    assert_close(identity(tensor(TensorProto.FLOAT))(0.1), np.array(0.1, np.float32), 0)
    assert_close(identity(tensor(TensorProto.INT32))([[]]), np.zeros((1, 0), np.int32))
    assert identity(tensor(TensorProto.INT64))([2**60 + 1]).tolist() == [2**60 + 1]


def test_any_byte_but_zero_is_true():
    engine = ferrule.build(parse("g (bool[3] x) => (y) { y = Cast<to = 6>(x) }"))
    assert engine.run({"x": np.uint8([0, 255, 2]).view(bool)})["y"].tolist() == [0, 1, 1]


def test_strings_come_in_any_form():
    run = identity(tensor(TensorProto.STRING))
    texts = ["naïve", "", "日本\0語"]
    encoded = [text.encode() for text in texts]
    forms = [
        texts,
        encoded,
        np.array(encoded),
        *(np.array(texts, kind) for kind in ("O", "U", "T")),
    ]
    for form in forms:
        assert_close(run(form), np.array(texts, object))
    assert run(run([b"\xff"])).tolist() == ["\udcff"]


def test_sequences_are_lists():
    run = identity(helper.make_sequence_type_proto(tensor(TensorProto.FLOAT)))
    items = [np.ones((2, 300), np.float32), np.zeros(0, np.float32)]
    results = run(items)
    assert_close(results, items, 0)
    assert not np.shares_memory(results[0], items[0])
    assert run([]) == []
    with pytest.raises(ferrule.Error, match="float64"):
        run([np.ones(2)])


def test_an_empty_optional_is_none():
    run = identity(helper.make_optional_type_proto(tensor(TensorProto.INT64)))
    assert run(None) is None
    assert run(np.arange(2)).tolist() == [0, 1]


@pytest.mark.parametrize(("key", "given"), [("STRING", {"b": 1.5, "a": 2}), ("INT64", {7: 0.5})])
def test_maps_are_dicts(key, given):
    run = identity(helper.make_map_type_proto(getattr(TensorProto, key), tensor(TensorProto.FLOAT)))
    assert run(given) == given
    assert run({}) == {}

"""Lower precisions in `ferrule build`, `inspect` and `convert`."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image
from precision_support import WIDTH, chain, like, relative_error, rows
from small_networks import FAMILIES, Network
from support import assert_close, parse, run_engine, run_ort

import ferrule

INT8 = "-o e --threads 1 --precision int8"


def save_batch(path, samples):
    np.savez(path, **{name: np.stack([each[name] for each in samples]) for name in samples[0]})


@pytest.fixture
def command(ferrule_command):
    gains = np.where(np.arange(WIDTH) == 0, 1000, 1)
    onnx.save(chain({"fc1": gains, "fc2": 1 / gains[:, None]}), "chain.onnx")
    save_batch("batch.npz", rows(12))
    return ferrule_command


def test_build_and_inspect_show_the_record(command):
    built = command.text(f"build chain.onnx {INT8} --calibrate batch.npz --max-error 0.02")
    lines = re.findall(r"^(?:error|speed|low precision|kept in fp32|int8 layers) .*", built, re.M)
    assert len(lines) == 5
    assert "(budget 0.02), the worst of 12 samples, 3 of them held out" in lines[0]
    assert "x as fast as fp32" in lines[1]
    assert set(lines) < set(command.text("inspect e").splitlines())
    found = command.json("inspect e")
    assert found["measurement"]["error"] <= found["measurement"]["max_error"] == 0.02
    assert set(found["wide_layers"].values()) == {"error"}
    assert len(found["wide_layers"]) + len(found["int8_layers"]) == 10


def test_samples_come_from_files_and_folders(command):
    Path("folder").mkdir()
    Path("folder/notes.txt").write_text("not a sample")
    for i, sample in enumerate(rows(3)):
        np.savez(f"folder/{i}.npz", sample["x"])
    np.save("folder/more.npy", rows(1)[0]["x"])
    found = command.json(f"build chain.onnx {INT8} --calibrate folder batch.npz")
    assert found["measurement"]["samples"] == 16
    assert re.search(r"^rescaled .* fc2$", command.text("inspect e"), re.M)


def test_pictures_are_preprocessed(command):
    n = Network(image=np.zeros((1, 3, 8, 8), np.float32))
    onnx.save(n.finish(n.conv("image", 3, 8))[0], "conv.onnx")
    Path("photos").mkdir()
    for i in range(4):
        Image.new("RGB", (20, 10), (0, 200, 50 * i)).save(f"photos/{i}.png")
    line = f"build conv.onnx {INT8} --calibrate photos"
    assert "the picture is stretched" in command.call(line).stderr
    (layer,) = command.json(f"{line} --scale 1 --mean 55")["int8_layers"]
    assert layer["scale"] == pytest.approx(200 / 255)
    assert layer["zero_point"] == 70


@pytest.mark.parametrize(
    ("flags", "status", "text"),
    [
        ("--max-error 0.1", 2, "--max-error requires --calibrate"),
        ("--calibrate batch.npz --max-error 0", 2, "above 0"),
        ("--calibrate batch.npz --max-error nan", 2, "above 0"),
        ("--calibrate batch.npz --mean 1", 2, "need a JPEG or PNG picture"),
        ("--preset imagenet", 2, "need pictures"),
        ("--calibrate absent.npz", 1, "absent.npz"),
        ("--calibrate nothing", 1, "the folder nothing has no"),
        ("--calibrate blank.npz", 1, "blank.npz"),
        ("--calibrate bare.npz", 1, "bare.npz"),
        ("--calibrate broken.png", 1, "broken.png"),
        ("--calibrate none.npz", 1, 'none.npz: input "x" is empty'),
        ("--calibrate batch.npz thin.npz", 1, 'thin.npz: input "x" is 4x3'),
        ("--calibrate nan.npz", 1, 'nan.npz: sample 0 of its 2: input "x" is not finite'),
        ("--calibrate batch.npz --max-error 1e-7", 1, "the best is"),
    ],
)
@pytest.mark.parametrize("verb", ["build", "convert"])
def test_bad_input_is_named_and_leaves_no_file(command, verb, flags, status, text):
    Path("nothing").mkdir()
    Path("blank.npz").touch()
    np.savez("bare.npz")
    Path("broken.png").write_text("no picture")
    np.savez("none.npz", x=np.ones((0, WIDTH), np.float32))
    np.savez("thin.npz", x=np.ones((4, 3), np.float32))
    np.savez("nan.npz", x=np.full((2, 4, WIDTH), np.nan, np.float32))
    model = "chain.onnx"
    if "broken" in flags:
        n = Network(image=np.zeros((1, 3, 8, 8), np.float32))
        onnx.save(n.finish(n.conv("image", 3, 8))[0], model)
    assert text in command.error(f"{verb} {model} {INT8} {flags}", status)
    assert not Path("e").exists()


def test_samples_need_a_precision_and_are_not_written_over(command):
    assert "--precision" in command.error("build chain.onnx -o e --calibrate batch.npz", 2)
    line = "build chain.onnx -o batch.npz --precision int8 --calibrate batch.npz"
    assert "would replace the samples" in command.error(line, 2)


def converted(command, model, samples, flags=""):
    for output, result in zip(model.graph.output, run_ort(model, samples[0]), strict=True):
        output.CopyFrom(onnx.helper.make_tensor_value_info(output.name, 1, result.shape))
    onnx.save(model, "float.onnx")
    save_batch("samples.npz", samples)
    found = command.json(f"convert float.onnx {INT8} --calibrate samples.npz {flags}")
    result = onnx.load("e")
    onnx.checker.check_model(result, full_check=True)
    assert {node.domain for node in result.graph.node} == {""}
    return result, found


@pytest.mark.parametrize("family", FAMILIES)
def test_a_converted_model_is_standard_qdq(command, family):
    model, feeds = FAMILIES[family]()
    samples = like(feeds, 12)
    result, found = converted(command, model, samples)
    makers = {output: node.op_type for node in result.graph.node for output in node.output}
    layers = [n for n in result.graph.node if n.name in {x["name"] for x in found["int8_layers"]}]
    assert len(layers) == len(found["int8_layers"]) > 8
    assert {makers[name] for node in layers for name in node.input[:2]} == {"DequantizeLinear"}

    engine = ferrule.build(result)
    errors = []
    for sample in samples:
        (exact,), (ours,) = run_ort(model, sample), run_engine(engine, sample)
        errors.append([relative_error(each, exact) for each in (ours, *run_ort(result, sample))])
    ours, theirs = np.max(errors, axis=0)
    assert ours == pytest.approx(found["measurement"]["error"], rel=0.02)
    assert theirs == pytest.approx(ours, rel=0.2)
    assert ours < 0.05


@pytest.mark.parametrize("opset", [13, 18])
def test_a_converted_model_keeps_its_rows_apart(command, opset):
    n = Network(**rows(1)[0])
    model, feeds = n.finish(n.dense(n("Relu", n.dense("x", WIDTH, 32)), 32, 8))
    model.opset_import[0].version = opset
    # Samples that all have one range would allow a static one, which has no NaN.
    result, _ = converted(command, model, like(feeds, 16))
    spoilt = feeds["x"].copy()
    spoilt[1:3, 5] = -9999, np.nan
    engine = ferrule.build(result)
    # With its optimiser, which makes integer MatMuls of them.
    session = onnxruntime.InferenceSession(result.SerializeToString())
    for run in (lambda x: run_engine(engine, x), lambda x: session.run(None, x)):
        (clean,), (y,) = run(feeds), run({"x": spoilt})
        assert relative_error(clean, run_ort(model, feeds)[0]) < 0.03
        np.testing.assert_array_equal(y[[0, 3]], clean[[0, 3]])
        assert np.isnan(y[2]).all()
    steps = command.json("bench e --iterations 1 --profile")["steps"]
    assert [step["kernel"] for step in steps] == ["quantize", "int8"] * 2


@pytest.mark.parametrize(("size", "group"), [(1, 1), (3, 1), (3, 2), (3, 32)])
def test_a_converted_convolution_does_not_saturate_in_onnx_runtime(command, size, group):
    """Large inputs meet large weights of one sign, so two products pass 16 bits."""
    numbers = np.random.default_rng(0)
    n = Network(x=numbers.uniform(0.8, 1, (1, 32, 8, 8)).astype(np.float32))
    x = "x"
    for groups in (group, 1):
        weights = numbers.uniform(0.8, 1, (32, 32 // groups, size, size)).astype(np.float32)
        x = n("Conv", x, weights, group=groups)
    model, feeds = n.finish(x)
    result, _ = converted(command, model, [feeds] * 4)
    (y,) = onnxruntime.InferenceSession(result.SerializeToString()).run(None, feeds)
    assert relative_error(y, run_ort(model, feeds)[0]) < 0.01
    # A CPU with VNNI would not show it.
    makers = {node.output[0]: node for node in result.graph.node}
    types = {tensor.name: tensor.data_type for tensor in result.graph.initializer}
    last = [node for node in result.graph.node if node.op_type == "Conv"][-1]
    assert types[makers[last.input[1]].input[0]] == onnx.TensorProto.UINT8


@pytest.mark.parametrize("op_type", ["Conv", "MatMul"])
def test_a_converted_model_makes_no_nan_of_the_lowest_float(command, op_type):
    n = Network(x=np.random.default_rng(0).normal(size=(2, 8, 8, 8)).astype(np.float32))
    shape = (8, 8, 1, 1) if op_type == "Conv" else (8, 8)
    model, feeds = n.finish(n("Clip", n(op_type, "x", n.weights(*shape) / 100), 0.0, 6.0))
    result, _ = converted(command, model, like(feeds, 4))
    feeds["x"][0, :3, 4, :3] = np.finfo(np.float32).min
    for outputs in (run_ort(result, feeds), run_engine(ferrule.build(result), feeds)):
        assert np.isfinite(outputs[0]).all()


def test_a_converted_model_keeps_its_fp32_layers_in_float(command):
    result, found = converted(command, chain(), rows(12), "--max-error 0.02")
    assert found["measurement"]["error"] <= 0.02
    kinds = Counter(each.data_type for each in result.graph.initializer if len(each.dims) == 2)
    fp32 = len(found["wide_layers"])
    assert kinds == {onnx.TensorProto.FLOAT: fp32, onnx.TensorProto.UINT8: 10 - fp32}


def test_an_int8_engine_is_converted_with_its_own_calibration(command):
    n = Network(**rows(1)[0])
    model, _ = n.finish(n.dense(n("Relu", n.dense("x", WIDTH, 32)), 32, 8))
    result, found = converted(command, model, rows(12))
    built = command.json("build float.onnx -o engine --precision int8 --calibrate samples.npz")
    again = command.json("convert engine -o again.onnx --precision int8")
    assert again["int8_layers"] == built["int8_layers"] == found["int8_layers"]
    assert_close(run_ort("again.onnx", rows(1)[0]), run_ort(result, rows(1)[0]))


@pytest.mark.parametrize("opset", [9, 11])
def test_an_old_model_is_brought_to_opset_13(command, opset):
    older = """c = Clip <min = -1.0> (u)
      d = Pad <pads = [0, 0, 1, 0, 0, 0], value = 0.5> (c)
      e = Slice <starts = [0], ends = [2], axes = [2]> (d)"""
    model = parse(
        f"""g (float[2, 2] x) => (y) <float[2, 2] m = {{1, 0.3, 0.77, 2}}> {{
      p = MatMul(x, m)
      u = Unsqueeze <axes = [0]> (p)
      {older if opset == 9 else "e = Neg(u)"}
      s = Softmax(e)
      a, b = Split <axis = 2, split = [1, 1]> (s)
      r = ReduceSum <axes = [2]> (a)
      y = Squeeze <axes = [0]> (r)
    }}""",
        opset,
    )
    samples = like({"x": np.float32([[1, -2], [0.5, 0.1]])}, 4)
    result, _ = converted(command, model, samples)
    assert result.opset_import[0].version == 13
    assert_close(run_ort(result, samples[0]), run_ort(model, samples[0]), 0.02)


def test_what_cannot_be_converted_says_why(command):
    resize = "g (float[1, 1, 2, 2] x, float[4] s) => (y) { y = Resize(x, s) }"
    onnx.save(parse(resize, 10), "old.onnx")
    assert "onnx.version_converter" in command.error(f"convert old.onnx {INT8}", 1)
    onnx.save(parse("g (float[2] x) => (y) { y = Relu(x) }"), "plain.onnx")
    assert "no Conv, MatMul or Gemm" in command.error(f"convert plain.onnx {INT8}", 1)
    assert "int8" in command.error("convert chain.onnx -o e --precision bf16", 2)


def test_weights_that_are_also_inputs_are_converted(command):
    model = chain(count=2)
    for each in model.graph.initializer:
        model.graph.input.append(onnx.helper.make_tensor_value_info(each.name, 1, each.dims))
    result, found = converted(command, model, rows(12))
    assert len(found["int8_layers"]) == 2
    assert [each.name for each in result.graph.input] == ["x"]

"""Reading Paddle.js models: the published files, weights, commands and bad input."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from locations import SHARED
from paddlejs_cases import ATOL, RTOL, read_cases
from paddlejs_writer import model, op, sample, take_weights, write, write_chunks

import ferrule
from ferrule.graph import OnnxGraph

CASES = {case.name: case for case in read_cases(SHARED)}
USABLE = [name for name, case in CASES.items() if case.is_usable]
# The manifest gives no values for this one.
PACKED = "unit-v2/pack_out.json"
REFUSALS = {
    "unit-v1/model.test.conv2d_transpose.json": "invalid JSON at line 68",
    "unit-v1/model.test.softmax.json": '"softmax_0.tmp_1", which "vars" does not declare',
}


@pytest.fixture
def cases(shared):
    return CASES


def test_every_entry_is_run_or_refused(cases):
    assert USABLE
    assert set(cases) == {*USABLE, *REFUSALS, PACKED}


@pytest.mark.parametrize("name", USABLE)
def test_a_file_gives_its_values_built_and_loaded(cases, name, tmp_path):
    case = cases[name]
    engine = ferrule.build(case.path)
    case.check(engine.run(case.feeds()))
    engine.save(tmp_path / "model.engine")
    case.check(ferrule.load(tmp_path / "model.engine").run(case.feeds()))


@pytest.mark.parametrize("name", USABLE)
def test_a_converted_file_gives_its_values_in_onnxruntime(cases, name, ferrule_command):
    case = cases[name]
    Path("source").symlink_to(case.path.parent)
    ferrule_command.call(f"convert source/{case.path.name} -o model.onnx")
    onnx.checker.check_model("model.onnx", full_check=True)
    session = onnxruntime.InferenceSession("model.onnx")
    names = [output.name for output in session.get_outputs()]
    case.check(dict(zip(names, session.run(None, case.feeds()), strict=True)))


@pytest.mark.parametrize("name", REFUSALS)
def test_an_unusable_file_is_refused_with_the_cause(cases, name):
    with pytest.raises(ferrule.Error, match=REFUSALS[name]) as caught:
        ferrule.build(cases[name].path)
    assert name in str(caught.value)


def test_a_packed_output_is_its_input(cases):
    (y,) = ferrule.build(cases[PACKED].path).run({}).values()
    np.testing.assert_array_equal(y, np.arange(1, 13).reshape(1, 1, 6, 2))


def test_inline_data_is_a_default_but_never_on_an_output(cases):
    engine = ferrule.build(cases["unit-v1/derived/mnist.json"].path)
    assert not engine.inputs
    assert [input.name for input in engine.inputs_with_defaults] == ["pixel"]
    (usual,) = engine.run({}).values()
    (blank,) = engine.run({"pixel": np.zeros((1, 28, 28), np.float32)}).values()
    assert usual.max() > 0.99 > blank.max()


def test_a_file_without_a_feed_can_be_fed(cases):
    engine = ferrule.build(cases["unit-v2/split.json"].path)
    x = sample(2, 2, 2, 3)
    outputs = engine.run({engine.inputs_with_defaults[0].name: x})
    np.testing.assert_array_equal(np.concatenate(list(outputs.values()), 2), x)


def test_an_undeclared_input_runs_at_other_sizes(cases):
    path = cases["ocr_det"].path
    image = cases["ocr_det"].feeds()["image"][..., 256:352, 64:224].copy()
    (free,) = ferrule.build(path).run({"image": image}).values()
    (fixed,) = ferrule.build(path, shapes={"image": image.shape}).run({"image": image}).values()
    session = onnxruntime.InferenceSession(OnnxGraph(path).to_bytes())
    assert session.get_inputs()[0].shape == [1, 3, "height", "width"]
    (expected,) = session.run(None, {"image": image})
    assert expected.shape == (1, 1, 96, 160)
    for actual in (free, fixed):
        np.testing.assert_allclose(actual, expected, RTOL, ATOL, strict=True)


X = sample(1, 3, 4, 4)
WEIGHTS = {"w": sample(2, 3, 1, 1), "unused": sample(5), "b": sample(2)}
Y = np.maximum(
    np.einsum("nchw,oc->nohw", X, WEIGHTS["w"][..., 0, 0]) + WEIGHTS["b"][:, None, None], 0
)


@pytest.fixture
def content():
    """A convolution and a relu, with 52 bytes of weights."""
    ops = [op("conv2d", {"Input": "x", "Filter": "w", "Bias": "b"}, "a"), op("relu", "a")]
    return model(ops, {"x": X.shape, "a": Y.shape, "y": Y.shape}, WEIGHTS)


def assert_runs(source):
    np.testing.assert_allclose(ferrule.build(source).run({"x": X})["y"], Y, RTOL, ATOL)


def refusal(source, kind="invalid_model"):
    with pytest.raises(ferrule.Error) as caught:
        ferrule.build(source)
    assert caught.value.kind == kind, caught.value
    assert isinstance(source, bytes) or str(source) in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("size", [5, 24, 4096])
@pytest.mark.parametrize(("is_counted", "first"), [(True, 1), (False, 1), (False, 0)])
def test_chunks_are_one_stream(content, tmp_path, size, is_counted, first):
    count = write_chunks(content, tmp_path, size, first)
    assert_runs(write(content | ({"chunkNum": count} if is_counted else {}), tmp_path))


def test_variables_may_be_keyed_by_name_and_keep_the_files_order(content, tmp_path):
    content["chunkNum"] = write_chunks(content, tmp_path, 4096)
    content["vars"] = {variable["name"]: variable for variable in content["vars"]}
    assert_runs(write(content, tmp_path))


@pytest.mark.parametrize("is_also_in_chunk", [False, True])
def test_some_weights_may_be_inline(content, tmp_path, is_also_in_chunk):
    bias = content["vars"][-1].copy()
    write_chunks(content if is_also_in_chunk else {"vars": content["vars"][:-1]}, tmp_path, 4096)
    content["vars"][-1] = bias
    assert_runs(write(content | {"chunkNum": 1}, tmp_path))


def test_each_weight_may_have_a_file(content, tmp_path):
    for name, values in take_weights(content).items():
        (tmp_path / f"{name}.json").write_text(json.dumps(values.tolist()))
    path = write(content, tmp_path)
    assert_runs(path)
    (tmp_path / "b.json").write_text("[1,\n2,]")
    assert "b.json: invalid JSON at line 2" in refusal(path)
    (tmp_path / "b.json").unlink()
    assert '"b.json" is missing' in refusal(path, "file")


def test_a_model_is_told_by_content(content, tmp_path):
    text = write(content, tmp_path).read_bytes()
    assert_runs(tmp_path)
    assert_runs(text)
    (tmp_path / "saved.onnx").write_bytes(b"\xef\xbb\xbf\r\n" + text.replace(b"\n", b"\r\n"))
    assert_runs(tmp_path / "saved.onnx")
    np.testing.assert_allclose(ferrule.load(tmp_path).run({"x": X})["y"], Y, RTOL, ATOL)
    assert OnnxGraph(tmp_path).outputs == ["y"]


@pytest.mark.parametrize("declared", [None, [1, 3, 1, 1]])
def test_feed_shape_settles_the_input(content, tmp_path, declared):
    content["vars"][:1] = [{"name": "x", "shape": declared}] if declared else []
    path = write(content | {"feedShape": {"fh": 4, "fw": 4}}, tmp_path)
    assert ferrule.build(path).inputs[0].shape == X.shape
    assert_runs(path)


def test_properties_record_what_the_graph_cannot(cases, content, tmp_path):
    content["multiOutputs"] = [{"name": "y", "shape": Y.shape}]
    for path, flags in (
        (cases["humanseg"].path, "true false"),
        (write(content, tmp_path), "false true"),
    ):
        properties = ferrule.build(path).metadata.properties
        assert [
            properties[f"paddlejs.{key}"] for key in ("batchDropped", "multiOutputs")
        ] == flags.split()


def test_every_command_takes_a_model(content, ferrule_command, tmp_path):
    folder = tmp_path / "net"
    folder.mkdir()
    write(content | {"chunkNum": write_chunks(content, folder, 4096)}, folder)
    np.save("x.npy", X)
    assert "Conv" in ferrule_command.text("inspect net")
    ferrule_command.call("inspect net --html page.html")
    assert "Relu" in Path("page.html").read_text()
    ferrule_command.call("run net --input x.npy --output-dir results")
    np.testing.assert_allclose(np.load("results/y.npy"), Y, RTOL, ATOL)
    assert ferrule_command.json("bench net --iterations 2")
    for command in ("build", "convert", "simplify", "extract --outputs y"):
        ferrule_command.call(f"{command} net -o made")
        assert_runs("made")
        assert ferrule_command.json("compare net made")["first"] is None
    assert ferrule_command.json("dump net -o dump --input x.npy")["tensors"] >= 2
    assert ferrule_command.json("compare dump net/model.json")["first"] is None
    ferrule_command.call("build net -o net.engine")
    ferrule_command.call("convert net.engine -o made")
    onnx.checker.check_model("made", full_check=True)
    assert "the model itself" in ferrule_command.error("convert net -o net/model.json", 2)
    assert "the model's weights" in ferrule_command.error("build net -o net/chunk_1.dat", 2)


def test_bad_chunks_are_named(content, tmp_path):
    count = write_chunks(content, tmp_path, 20)
    uncounted = json.dumps(content)
    path = write(content | {"chunkNum": count}, tmp_path)
    assert "from its path" in refusal(path.read_bytes(), "file")
    for name in ("chunk_2.dat", "chunk_3.dat"):
        whole = (tmp_path / name).read_bytes()
        (tmp_path / name).write_bytes(whole[:-4])
        assert f'"{name}" is cut off' in refusal(path)
        (tmp_path / name).write_bytes(b"")
        assert name in refusal(path, "file")
        (tmp_path / name).write_bytes(b"version https://git-lfs.github.com/spec/v1\n")
        assert f'{name}" is a Git LFS pointer' in refusal(path)
        (tmp_path / name).unlink()
        assert f'"{name}" is missing' in refusal(path, "file")
        (tmp_path / name).write_bytes(whole)
    (tmp_path / "chunk_3.dat").write_bytes(bytes(16))
    assert '"chunk_3.dat" is too long' in refusal(path)
    path.write_text(uncounted)
    (tmp_path / "chunk_3.dat").unlink()
    assert '"chunk_3.dat" is missing' in refusal(path)
    (tmp_path / "chunk_1.dat").unlink()
    assert 'variable "w" has no data, and "chunk_1.dat"' in refusal(path, "file")


@pytest.mark.parametrize(
    ("count", "kind", "cause"),
    [
        (0, "invalid_model", '"w" has no data'),
        (-1, "invalid_model", '"chunkNum" must be from'),
        (10**18, "invalid_model", '"chunkNum" must be from'),
        ("two", "invalid_model", '"chunkNum" must be a whole number'),
        (4000, "file", '"chunk_2.dat" is missing, with 3998 more'),
    ],
)
def test_a_wrong_count_of_chunks(content, tmp_path, count, kind, cause):
    write_chunks(content, tmp_path, 4096)
    assert cause in refusal(write(content | {"chunkNum": count}, tmp_path), kind)


def test_huge_weights_are_not_allocated(content, tmp_path):
    write_chunks(content, tmp_path, 4096)
    for shape, cause in (
        ([10**6] * 2, "cut off"),
        ([10**9] * 4, '"unused"'),
        ([10**30], '"unused"'),
    ):
        content["vars"][-2]["shape"] = shape
        with pytest.raises(ferrule.Error, match=cause):
            ferrule.build(write(content | {"chunkNum": 1}, tmp_path))


def test_weights_stay_in_the_models_folder(content, tmp_path):
    folder = tmp_path / "net"
    folder.mkdir()
    write_chunks(content, tmp_path, 4096)
    (tmp_path / "w.json").write_text(json.dumps(WEIGHTS["w"].ravel().tolist()))
    path = write(content, folder)
    path.write_text(path.read_text().replace('"w"', '"../w"'))
    assert '"../w.json" lies outside the model\'s folder' in refusal(path)
    (folder / "chunk_1.dat").symlink_to(tmp_path / "chunk_1.dat")
    assert '"chunk_1.dat" lies outside the model\'s folder' in refusal(path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b'{\n"ops": [],\n"vars": [,]}', "invalid JSON at line 3, column 10"),
        (b'{\r\n"ops": [\r\n', "invalid JSON at line 3"),
        (b'{"ops": [],\n"vars": "\xff"}', "invalid JSON at line 2"),
        (b'{"ops":\n[1e999]}', "invalid JSON at line 2"),
        (b'{"ops": []}\n{}', "invalid JSON at line 2"),
        ('{"ops": []}'.encode("utf-16"), "UTF-16"),
        (b'{"modelTopology": {}, "weightsManifest": []}', "a TensorFlow.js model"),
        (b'{"model_type": "bert"}', "config.json"),
        (b'{"irVersion": "8", "graph": {}}', "an ONNX model as JSON"),
        (b'{"name": "package"}', 'without the "ops"'),
        (b'{"ops": [], "vars": []}', "no operators"),
        (b'{"ops": [7], "vars": []}', 'operator 1 of "ops": it has no "type"'),
        (b'{"ops": [], "vars": [{}]}', 'variable 1 of "vars" has no name'),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else value,
)
def test_other_text_is_refused(text, cause):
    assert cause in refusal(text)


def test_deep_json_is_refused():
    assert "nested" in refusal(b'{"ops":' + b"[" * 10**6, kind="limit")


def edit(content, place, value):
    """`place` is a path, such as "ops/1/type"."""
    *way, last = (int(key) if key.isdigit() else key for key in place.split("/"))
    for key in way:
        content = content[key]
    content[last] = value


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        ("ops/2/inputs/X", ["ghost"], 'reads the variable "ghost", which "vars" does not declare'),
        ("vars/1/name", "other", 'writes the variable "a", which "vars" does not declare'),
        ("vars/1/name", "y", '"y" is declared twice'),
        ("ops/3/inputs/X", ["ghost"], 'no operator computes the output "ghost"'),
        ("ops/1/inputs/Input", ["y"], "depends on itself"),
        ("ops/1/inputs/Filter", [], '"Filter" must name one variable'),
        ("ops/1/inputs/Filter", "w", '"Filter" must be a list of names'),
        ("ops/2/outputs", {}, "relu has no output"),
        ("ops/2/outputs/Out", ["y", "a"], "it has 1 results, but names 2"),
        ("vars/3/data", [1, 2], '"w" has 2 values, but its shape 2x3x1x1 takes 6'),
        ("vars/3/data", [[1, 2, 3], [4, 5, 6]], '"w" must be a flat list'),
        ("vars/3/data", [1, 2, 3, 4, 5, None], '"w" must be a flat list'),
        ("vars/3/shape", [2, 1.5], 'variable "w": "shape" must be a list of whole numbers'),
        ("vars/3/shape", [3, 2, 1, 1], 'the conv2d operator that makes "a"'),
        ("vars/2/shape", [1, 2, 2, 8], 'its result is 1x2x4x4, but "y" is declared as 1x2x2x8'),
        ("vars/1/shape", [1, 2, 2, 2], '"a" is declared as 1x2x2x2'),
        ("vars/1/shape", [1, 2, 9, 9], "declared as 1x2x9x9"),
        ("ops/1/attrs/strides", [0, 1], '"strides" must be two numbers of at least 1'),
        ("ops/1/attrs/paddings", [1, 1, 1], '"paddings" must be two or four'),
        ("ops/1/attrs/groups", "all", '"groups" must be a whole number'),
        ("ops/1/attrs/with_act", True, '"with_act" is set'),
        ("feedShape", {"fh": 4}, '"feedShape" must have'),
    ],
)
def test_a_damaged_model_is_refused_by_name(content, tmp_path, place, value, cause):
    edit(content, place, value)
    assert cause in refusal(write(content, tmp_path))


@pytest.mark.parametrize(
    ("place", "value", "name"),
    [
        ("ops/2/type", "yolo_box", "yolo_box"),
        ("ops/1/type", "conv2d-batchnorm", "conv2d-batchnorm"),
        ("postOps", [{"type": "matrix_nms"}], "matrix_nms"),
        ("dataLayout", "chwn", "chwn"),
        ("ops/1/inputs/ResidualData", ["x"], "ResidualData"),
        ("ops/1/attrs/data_format", "NHWC", "data_format"),
        ("ops/1/attrs/padding_algorithm", "CAUSAL", "CAUSAL"),
        ("ops/1/attrs/fuse_residual_connection", True, "fuse_residual_connection"),
        ("ops/1/attrs/fuse_activation", "swish", "fuse_activation"),
        ("ops/1/attrs/enable_int8", True, "enable_int8"),
        ("ops/1/attrs/act_type", "mish", "mish"),
        ("ops/2/attrs/act_type", "relu6", "act_type"),
        ("ops/2/attrs/fuse_opt", {"gelu": {}}, "gelu"),
        ("ops/2/attrs/fuse_opt", {"relu6": {"floor": 1}}, "floor"),
    ],
)
def test_what_would_be_overlooked_is_refused_by_name(content, tmp_path, place, value, name):
    edit(content, place, value)
    assert f'"{name}"' in refusal(write(content, tmp_path), "unsupported")


def test_a_side_output_is_not_taken_for_an_input(content, tmp_path):
    content["vars"].append({"name": "side", "shape": Y.shape})
    edit(content, "ops/1/outputs/XShape", ["side"])
    edit(content, "ops/2/inputs/X", ["side"])
    assert '"side", a side output of conv2d' in refusal(write(content, tmp_path), "unsupported")


def test_an_operator_of_one_size_refuses_a_side_of_one(tmp_path):
    ops = [op("relu", "x", "r"), op("reshape2", "r", shape=[])]
    engine = ferrule.build(write(model(ops, {"r": (1, 3, 2, 2), "y": (1, 12)}), tmp_path))
    x = np.arange(12, dtype=np.float32)
    np.testing.assert_array_equal(engine.run({"x": x.reshape(1, 3, 2, 2)})["y"][0], x)
    for wrong in (x[:6].reshape(1, 3, 1, 2), x.reshape(1, 3, 1, 4)):
        with pytest.raises(ferrule.Error):
            engine.run({"x": wrong})


def test_an_addend_of_equal_rank_stretches_whatever_the_axis(tmp_path):
    bias = np.float32([10, 20]).reshape(1, 2, 1, 1)
    ops = [op("elementwise_add", {"X": "x", "Y": "b"}, axis=1)]
    content = model(ops, dict.fromkeys("xy", (1, 2, 2, 2)), {"b": bias})
    x = sample(1, 2, 2, 2)
    np.testing.assert_array_equal(
        ferrule.build(write(content, tmp_path)).run({"x": x})["y"], x + bias
    )


def test_a_second_generation_file_keeps_its_batch(tmp_path):
    content = model([op("softmax", "x", axis=1)], dict.fromkeys("xy", (2, 3, 4)), dataLayout="nchw")
    y = ferrule.build(write(content, tmp_path)).run({"x": np.zeros((2, 3, 4), np.float32)})["y"]
    np.testing.assert_allclose(y, 1 / 3, rtol=1e-6)


def test_an_undeclared_input_has_a_depthwise_filters_channels(tmp_path):
    ops = [op("depthwise_conv2d", {"Input": "x", "Filter": "w"})]
    w, x = sample(3, 1, 1, 1), sample(1, 3, 2, 2)
    y = ferrule.build(write(model(ops, {"y": x.shape}, {"w": w}), tmp_path)).run({"x": x})["y"]
    np.testing.assert_allclose(y, x * w.reshape(3, 1, 1), rtol=1e-6)

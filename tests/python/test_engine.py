"""Building, describing, saving and loading."""

import io
import pickle
import types

import numpy as np
import onnx
import pytest
from onnx import helper
from support import assert_close, instruction_sets, make_model, parse, run_python

import ferrule

MODEL = parse("""
    dense (float[batch, 3] x) => (y, a)
    <float[3, 2] w = {1, 2, 3, 4, 5, 6}, float[2] b = {-10, 1}> {
        product = MatMul(x, w)
        sum = Add(product, b)
        y = Relu(sum)
        a = Neg(x)
    }""")
X = np.array([[1, 0, 1], [0, 2, 2]], np.float32)


def check(engine):
    outputs = engine.run({"x": X})
    assert list(outputs) == ["y", "a"]
    assert outputs["y"].tolist() == [[0, 9], [6, 21]]
    assert_close(outputs["a"], -X, 0)


@pytest.fixture
def path(tmp_path):
    onnx.save(MODEL, tmp_path / "modèle.onnx")
    return tmp_path / "modèle.onnx"


def test_builds_from_every_kind_of_source(path):
    content = path.read_bytes()
    for source in (path, str(path), content, bytearray(content), memoryview(content), MODEL):
        check(ferrule.build(source))
    with pytest.raises(TypeError, match="not BytesIO"):
        ferrule.build(io.BytesIO(content))


def test_does_not_depend_on_a_buffer_that_changes():
    content = bytearray(ferrule.build(MODEL).to_bytes())
    engine = ferrule.load(content)
    content[:] = bytes(len(content))
    check(engine)


def test_saves_to_a_file_and_to_bytes(tmp_path):
    engine = ferrule.build(MODEL, threads=2)
    engine.save(tmp_path / "a.engine")
    check(ferrule.load(tmp_path / "a.engine"))
    loaded = ferrule.load(engine.to_bytes(), threads=3)
    check(loaded)
    assert (engine.threads, loaded.threads) == (2, 3)


def test_describes_itself():
    model = onnx.ModelProto.FromString(MODEL.SerializeToString())
    helper.set_model_props(model, {"classes": "cat,dog"})
    engine = ferrule.build(model, max_batch=4)
    assert engine.inputs == (
        ferrule.ValueInfo("x", np.float32, ("batch", 3), "tensor", False, None),
    )
    assert [(y.name, y.shape) for y in engine.outputs] == [("y", ("batch", 2)), ("a", ("batch", 3))]
    assert engine.metadata == ferrule.Metadata("dense", "", "", {"": 21}, {"classes": "cat,dog"})
    assert repr(engine) == "<ferrule.Engine (x) -> (y, a)>"
    report = engine.report
    assert (report.inputs, report.outputs) == (engine.inputs, engine.outputs)
    assert report.layers_before == 4
    assert 0 < report.layers_after <= 4
    assert report.workspace_shapes == {"x": (4, 3)}
    assert report.target in str(report)


@pytest.mark.parametrize(
    "limit",
    [
        {"shapes": {"x": (2, 3)}},
        {"max_shapes": {"x": np.array([2, 3])}},
        {"min_shapes": {"x": [2, 3]}, "opt_shapes": {"x": [2, 3]}, "max_shapes": {"x": [4, 3]}},
        {"max_batch": 4},
    ],
)
def test_keeps_to_limits_on_shapes(limit):
    engine = ferrule.load(ferrule.build(MODEL, **limit).to_bytes())
    with pytest.raises(ferrule.Error, match='"x"'):
        engine.run({"x": np.zeros((5, 3), np.float32)})
    check(engine)


def test_refuses_too_small_a_workspace():
    model = parse(
        "g (float[64, 64] x) => (y) { a = MatMul(x, x) b = MatMul(a, a) y = MatMul(a, b) }"
    )
    with pytest.raises(ferrule.Error, match="workspace") as raised:
        ferrule.build(model, workspace=16)
    assert raised.value.kind == "limit"


@pytest.mark.parametrize(
    ("option", "text"),
    [
        ({"precision": "fp7"}, "fp7"),
        ({"device": "abacus"}, "abacus"),
        ({"threads": -1}, "thread"),
        ({"workspace": -1}, "workspace"),
        ({"shapes": {"z": (1,)}}, '"z"'),
    ],
)
def test_names_a_bad_option(option, text):
    with pytest.raises(ferrule.Error, match=text):
        ferrule.build(MODEL, **option)


@pytest.mark.parametrize(
    ("feeds", "text"),
    [
        ({}, '"x"'),
        ({"x": None}, '"x"'),
        ({"x": X, "z": X}, '"z"'),
        ({"x": X.astype(np.float64)}, "float64"),
        ({"x": X.T}, "3x2"),
        ({"x": {1: 2.0}}, '"x"'),
    ],
)
def test_names_a_bad_input_and_works_afterwards(feeds, text):
    engine = ferrule.build(MODEL)
    with pytest.raises(ferrule.Error, match=text):
        engine.run(feeds)
    check(engine)


def test_takes_any_mapping_and_nothing_else():
    engine = ferrule.build(MODEL)
    assert_close(engine.run(types.MappingProxyType({"x": X}))["a"], -X, 0)
    with pytest.raises(TypeError, match=r"run\({'x': ...}\)"):
        engine.run(X)
    with pytest.raises(TypeError, match="str"):
        engine.run({0: X})


def test_errors_have_kinds_and_cross_processes(tmp_path):
    sources = {
        "file": tmp_path / "absent.onnx",
        "invalid_model": MODEL.SerializeToString()[:60],
        "unsupported": parse("g (float[1] x) => (y) { y = Nonesuch(x) }"),
    }
    for kind, source in sources.items():
        with pytest.raises(ferrule.Error) as raised:
            ferrule.build(source)
        copy = pickle.loads(pickle.dumps(raised.value))
        assert (copy.kind, str(copy)) == (kind, str(raised.value))


def test_a_message_may_quote_names_that_are_not_text():
    content = parse("g (float[1] x) => (y) { y = Nonesuch(x) }").SerializeToString()
    with pytest.raises(ferrule.Error, match="esuch"):
        ferrule.build(content.replace(b"Nonesuch", b"No\xffesuch"))


def test_a_path_is_not_cut_at_a_null(path):
    with pytest.raises(ferrule.Error, match="null"):
        ferrule.build(f"{path}\0.bak")


def test_a_newer_opset_runs_with_a_warning():
    model = parse("g (float[N, 3] x) => (y) { y = Neg(x) }", opset=99)
    with pytest.warns(ferrule.Notice, match="99") as caught:
        engine = ferrule.build(model)
    assert caught[0].filename == __file__
    assert_close(engine.run({"x": X})["y"], -X, 0)


@pytest.mark.filterwarnings("error")
@pytest.mark.skipif(len(instruction_sets()) < 2, reason="there is only one instruction set")
def test_an_engine_from_another_machine_is_built_again_with_a_notice(monkeypatch):
    monkeypatch.setenv("FERRULE_ISA", instruction_sets()[-1])
    content = ferrule.build(MODEL).to_bytes()
    monkeypatch.setenv("FERRULE_ISA", "baseline")
    notices = []
    check(ferrule.load(content, on_notice=notices.append))
    assert len(notices) == 1


def test_progress_is_reported_and_can_end_a_build():
    stages = []
    ferrule.build(MODEL, on_progress=lambda stage, done, total: stages.append(stage))
    assert stages

    def stop(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ferrule.build(MODEL, on_progress=stop)


def test_an_input_with_a_default_may_be_fed_or_not():
    model = make_model(
        [helper.make_node("Add", ["x", "b"], ["y"])], {"x": X, "b": X}, ["y"], {"b": X}
    )
    engine = ferrule.build(model)
    assert [x.name for x in engine.inputs] == ["x"]
    assert [x.name for x in engine.inputs_with_defaults] == ["b"]
    assert_close(engine.run({"x": X, "b": 2 * X})["y"], 3 * X, 0)
    assert_close(engine.run({"x": X})["y"], 2 * X, 0)


def test_zero_sized_batches_run_between_others():
    engine = ferrule.build(MODEL)
    check(engine)
    outputs = engine.run({"x": X[:0]})
    assert (outputs["y"].shape, outputs["a"].shape) == ((0, 2), (0, 3))
    engine.release_memory()
    check(engine)


@pytest.mark.parametrize(
    ("node", "bad"),
    [
        ("Gather(x, k)", 4),
        ("Div(x, k)", 0),
        ("Mod(x, k)", 0),
        ("Reshape(x, k)", 3),
        ("Expand(x, k)", 3),
    ],
)
def test_a_failure_in_a_run_names_the_node_and_leaves_the_engine_usable(node, bad):
    model = parse(f"g (int64[4] x, int64[1] k) => (y) {{ [culprit] y = {node} }}")
    engine = ferrule.build(model)
    good = {"x": np.arange(4), "k": np.array([1 if "Expand" in node else -1])}
    before = engine.run(good)["y"]
    with pytest.raises(ferrule.Error, match="culprit"):
        engine.run({**good, "k": np.array([bad])})
    assert_close(engine.run(good)["y"], before)


def test_importing_and_running_need_only_numpy(path):
    code = """
        import sys, ferrule
        ferrule.build(sys.argv[1]).run({"x": [[1, 2, 3]]})
        print(sorted({"onnx", "ml_dtypes", "ferrule.ort"} & set(sys.modules)), ferrule.ort.__name__)
    """
    assert run_python(code, path) == "[] ferrule.ort\n"


def test_the_package_runs_the_command():
    code = "import runpy; runpy.run_module('ferrule', run_name='__main__')"
    assert ferrule.__version__ in run_python(code, "--version")

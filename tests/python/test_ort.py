"""ferrule.ort's sessions. A test that takes `ort` holds ONNX Runtime to the same assertions."""

import importlib
import json
import queue
import threading
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from ort_support import SUM, X, errors, open_session, ort  # noqa: F401
from support import assert_close, parse

import ferrule
import ferrule.ort

# ruff: noqa: F811

MODEL = parse("""
    g (float[batch, ?, 2] x, float[1] b, string label, seq(int64[2]) items,
       optional(double[1]) maybe)
    => (float[batch, ?, 2] y, string name, seq(int64[2]) same, bool has) <float[1] b = {1}> {
        y = Add(x, b)
        name = Identity(label)
        same = Identity(items)
        has = OptionalHasElement(maybe)
    }""")
CUBE = np.ones((1, 3, 2), np.float32)
FEEDS = {"x": CUBE, "label": np.array("é", object), "items": [np.arange(2)]}


@pytest.fixture(scope="module")
def sessions():
    return [open_session(module, MODEL) for module in (ferrule.ort, onnxruntime)]


@pytest.mark.parametrize("method", ["get_inputs", "get_outputs", "get_overridable_initializers"])
def test_a_session_describes_itself_as_onnx_runtime_does(sessions, method):
    ours, theirs = (
        [(v.name, v.type, v.shape, str(v)) for v in getattr(s, method)()] for s in sessions
    )
    assert ours
    assert ours == theirs


@pytest.mark.parametrize("names", [None, [], ["has", "y"], ("y", "y")])
@pytest.mark.parametrize(
    "more", [{}, {"maybe": np.ones(1), "b": CUBE[0, 0, :1] * 5}, {"x": CUBE.tolist()}]
)
def test_a_session_runs_as_onnx_runtime_does(sessions, names, more):
    ours, theirs = (session.run(names, FEEDS | more) for session in sessions)
    assert type(ours) is list
    assert_close(ours, theirs, 0)


@pytest.mark.parametrize(
    ("declared", "given", "expected"),
    [
        ("float[N, 2]", [np.ones(2), np.zeros(2)], np.float32([[1, 1], [0, 0]])),
        ("float[N]", [np.float64(0.5)], np.float32([0.5])),
        ("float[N]", np.arange(6, dtype=np.float32)[::2], np.float32([0, 2, 4])),
        ("int64[N]", [1.5, np.int32(2)], np.int64([1, 2])),
        ("string[N]", ["a", "é"], np.array(["a", "é"], object)),
        ("string[N]", np.array(["a", "bc"]), np.array(["a", "bc"], object)),
        (
            "string[N]",
            np.array(["a", None, np.nan, 3], object),
            np.array(["a", "None", "nan", "3"], object),
        ),
    ],
)
def test_inputs_in_looser_forms(ort, declared, given, expected):
    session = open_session(ort, parse(f"g ({declared} x) => (y) {{ y = Identity(x) }}"))
    assert_close(session.run(None, {"x": given}), [expected], 0)


def test_a_scalar_may_come_as_one_element(ort):
    session = open_session(ort, parse("g (float[N, 2] x, float k) => (y) { y = Mul(x, k) }"))
    assert_close(session.run(None, {"x": X, "k": np.float32([3])}), [3 * X], 0)


def test_a_session_is_made_from_a_path_and_can_be_subclassed(ort, tmp_path):
    class Named(ort.InferenceSession):
        def __init__(self, path):
            super().__init__(path, providers=["CPUExecutionProvider"])
            self.name = self.get_inputs()[0].name

    onnx.save(SUM, path := tmp_path / "model.onnx")
    for session in (Named(path), Named(str(path))):
        assert session._model_path == str(path)
        assert_close(session.run(["y"], {session.name: X}), [X + 1], 0)


def test_metadata(ort):
    model = onnx.ModelProto(
        producer_name="maker", domain="org.example", model_version=7, doc_string="Adds."
    )
    model.MergeFrom(SUM)
    model.graph.doc_string = "The graph."
    helper.set_model_props(model, {"classes": "猫,dog"})
    meta = open_session(ort, model).get_modelmeta()
    assert (meta.producer_name, meta.domain, meta.version) == ("maker", "org.example", 7)
    assert (meta.graph_name, meta.description, meta.graph_description) == (
        "g",
        "Adds.",
        "The graph.",
    )
    assert meta.custom_metadata_map == {"classes": "猫,dog"}


@pytest.mark.parametrize(("version", "expected"), [(None, 2**63 - 1), (0, 0)])
def test_a_version_that_is_not_set(ort, version, expected):
    model = onnx.ModelProto(model_version=version)
    model.MergeFrom(SUM)
    assert open_session(ort, model).get_modelmeta().version == expected


@pytest.mark.parametrize(
    ("graph", "shape"),
    [
        ("(float[?, 3] x) => (float[1, 3] y) { y = Relu(x) }", [1, 3]),
        ("(float[2, 3] x) => (float[N, ?] y) { y = Relu(x) }", [2, 3]),
        ("(float[] x) => (float[N, 300, ?] y) { y = Relu(x) }", ["N", 300, None]),
    ],
)
def test_an_outputs_open_sizes_are_as_declared(ort, tmp_path, graph, shape):
    onnx.save(model := parse(f"g {graph}"), path := tmp_path / "model.onnx")
    sessions = [open_session(ort, model), ort.InferenceSession(path)]
    path.unlink()
    assert [session.get_outputs()[0].shape for session in sessions] == [shape, shape]


def test_an_old_models_weights_are_not_overridable(ort):
    model = parse("g (float[1] x, float[1] b) => (y) <float[1] b = {1}> { y = Add(x, b) }", opset=8)
    model.ir_version = 3
    session = open_session(ort, model)
    assert [value.name for value in session.get_inputs()] == ["x"]
    assert session.get_overridable_initializers() == []


def test_none_for_an_input_that_the_model_lacks_is_passed_over(ort):
    assert_close(open_session(ort, SUM).run(["y"], {"x": X, "mask": None}), [X + 1], 0)


@pytest.mark.parametrize(
    ("names", "feeds", "cause"),
    [
        (None, {"x": X.astype(np.float64)}, "float"),
        (None, {"x": X[0]}, "x"),
        (None, {"x": X.T.copy()}, "x"),
        (None, {"x": X, "nonesuch": X}, "nonesuch"),
        (["nonesuch"], {"x": X}, "nonesuch"),
    ],
)
def test_a_wrong_argument(ort, names, feeds, cause):
    session = open_session(ort, SUM)
    with pytest.raises(errors(ort).InvalidArgument, match=f": 2 : INVALID_ARGUMENT : .*{cause}"):
        session.run(names, feeds)
    assert_close(session.run(["y"], {"x": X}), [X + 1], 0)


def test_mistakes_that_are_pythons_own_errors(ort):
    session = open_session(ort, SUM)
    with pytest.raises(ValueError, match=r"['\"]x['\"].*wrong"):
        session.run(None, {"wrong": X})
    with pytest.raises(TypeError):
        session.run("y", {"x": X})
    with pytest.raises(TypeError):
        session.run(None, {"x": X}, "options")
    with pytest.raises(TypeError):
        ort.InferenceSession(3)


def test_a_model_that_cannot_be_loaded(ort, tmp_path):
    with pytest.raises(errors(ort).NoSuchFile, match="absent"):
        ort.InferenceSession(tmp_path / "absent.onnx")
    for content in (b"<html>Not found</html>", SUM.SerializeToString()[:40]):
        (tmp_path / "bad.onnx").write_bytes(content)
        for source in (content, tmp_path / "bad.onnx"):
            with pytest.raises(errors(ort).InvalidProtobuf):
                ort.InferenceSession(source)
    with pytest.raises(errors(ort).InvalidGraph, match="Relu"):
        open_session(ort, parse("g (float[2] x) => (y) { y = Relu(x, x) }"))


def test_a_missing_operator_is_not_implemented():
    model = parse("g (float[2] x) => (y) { y = a.b.Nonesuch(x) }", domains=["a.b"])
    with pytest.raises(errors(ferrule.ort).NotImplemented, match="Nonesuch"):
        open_session(ferrule.ort, model)


@pytest.mark.parametrize(
    "module",
    [
        "",
        ".capi.onnxruntime_pybind11_state",
        ".capi._pybind_state",
        ".capi.onnxruntime_inference_collection",
    ],
)
def test_every_public_name_is_onnx_runtimes(module):
    ours, theirs = (importlib.import_module(m + module) for m in ("ferrule.ort", "onnxruntime"))
    names = [name for name in vars(ours) if name[0] != "_" and name.upper() != name]
    assert names
    # A subpackage is among the names once any test has imported it.
    for name in set(names) - {"library_path", "transformers"}:
        own, real = getattr(ours, name), getattr(theirs, name)
        if not isinstance(own, type):
            continue
        assert issubclass(own, RuntimeError) == issubclass(real, RuntimeError)
        if hasattr(real, "__members__"):
            assert own.__members__ == {key: int(value) for key, value in real.__members__.items()}
        else:
            assert {each for each in vars(own) if each[0] != "_"} <= set(dir(real)), name


@pytest.mark.parametrize("kind", ["SessionOptions", "RunOptions"])
def test_options_have_onnx_runtimes_settings_and_defaults(kind):
    def settings(module):
        options = getattr(module, kind)()
        values = {name: getattr(options, name) for name in dir(options) if name[0] != "_"}
        return {n: getattr(v, "value", v) for n, v in values.items() if not callable(v)}

    assert settings(ferrule.ort) == settings(onnxruntime)


def test_hints_are_kept(ort):
    options, run_options = ort.SessionOptions(), ort.RunOptions()
    options.execution_mode = ort.ExecutionMode.ORT_PARALLEL
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.intra_op_num_threads = -1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_free_dimension_override_by_denotation("DATA_BATCH", 1)
    run_options.add_run_config_entry("key", "value")
    session = open_session(ort, SUM, options)
    assert session.get_session_options().execution_mode == ort.ExecutionMode.ORT_PARALLEL
    assert options.get_session_config_entry("session.intra_op.allow_spinning") == "0"
    assert run_options.get_run_config_entry("key") == "value"
    with pytest.raises(RuntimeError, match="absent"):
        options.get_session_config_entry("absent")
    assert_close(session.run(["y"], {"x": X}, run_options), [X + 1], 0)


def test_the_threads_are_those_asked_for():
    options = ferrule.ort.SessionOptions()
    options.intra_op_num_threads = 3
    assert open_session(ferrule.ort, SUM, options)._engine.threads == 3


def test_a_free_size_can_be_fixed(ort):
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("N", 3)
    session = open_session(ort, SUM, options)
    assert session.get_inputs()[0].shape == session.get_outputs()[0].shape == [3, 2]
    assert_close(session.run(["y"], {"x": X}), [X + 1], 0)
    with pytest.raises(errors(ort).InvalidArgument, match="3"):
        session.run(None, {"x": X[:2]})


def test_an_initializer_can_be_replaced(ort):
    options = ort.SessionOptions()
    value = ort.OrtValue.ortvalue_from_numpy(np.float32([5]))
    options.add_initializer("b", value)
    session = open_session(ort, SUM, options)
    assert_close(session.run(["y"], {"x": X}), [X + 5], 0)
    assert_close(session.run(["y"], {"x": X, "b": np.float32([7])}), [X + 7], 0)
    plain = parse("g (float[1] x) => (y) <float[1] b = {1}> { y = Add(x, b) }")
    assert open_session(ort, plain, options).run(None, {"x": np.float32([1])})[0] == 6


def test_an_initializer_inside_a_subgraph_is_not_passed_over():
    model = parse("""g (bool c, float[1] x) => (float[1] y) {
        y = If(c) <else_branch = e () => (float[1] a) { a = LeakyRelu<alpha = 0.5>(x) },
                   then_branch = t () => (float[1] b) {
            b = If(c) <else_branch = f () => (float[1] n) { n = Neg(x) },
                       then_branch = u () => (float[1] s) <float[1] w = {1}> { s = Add(x, w) }> }>
    }""")
    options = ferrule.ort.SessionOptions()
    value = ferrule.ort.OrtValue.ortvalue_from_numpy(np.float32([5]))
    options.add_initializer("of_another_model", value)
    feeds = {"c": np.array(True), "x": np.float32([1])}
    assert open_session(ferrule.ort, model, options).run(None, feeds)[0] == 2
    options.add_initializer("w", value)
    with pytest.raises(errors(ferrule.ort).NotImplemented, match='"w" inside an If'):
        open_session(ferrule.ort, model, options)


def test_what_cannot_be_honoured_fails():
    ort, refusal = ferrule.ort, errors(ferrule.ort).NotImplemented
    options, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(np.float32([5]))
    with pytest.raises(refusal, match="register_operator"):
        options.register_custom_ops_library("libmine.so")
    with pytest.raises(refusal, match="beside the model"):
        options.add_external_initializers(["b"], [value])
    with pytest.raises(refusal, match='"seed" attribute'):
        ort.set_seed(1)
    options.add_initializer("b", value)
    with pytest.raises(errors(ort).Fail, match=r'"b" is float32 \(2,\)'):
        open_session(
            ort, parse("g (float[2] x) => (y) <float[2] b = {1, 2}> {y=Add(x, b)}"), options
        )


def test_the_saved_model_is_one_that_onnx_runtime_runs(ort, tmp_path):
    onnx.save(SUM, tmp_path / "model.onnx")
    (tmp_path / "cache").mkdir()
    for index, source in enumerate([SUM.SerializeToString(), tmp_path / "model.onnx"]):
        options = ort.SessionOptions()
        options.optimized_model_filepath = saved = str(tmp_path / f"cache/{index}.onnx")
        ort.InferenceSession(source, options)
        assert_close(onnxruntime.InferenceSession(saved).run(["y"], {"x": X}), [X + 1], 0)


@pytest.mark.parametrize(("name", "file_format"), [("model.ort", None), ("model.bin", "ORT")])
def test_no_onnx_file_is_saved_for_one_in_the_ort_format(tmp_path, name, file_format):
    options = ferrule.ort.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / name)
    if file_format:
        options.add_session_config_entry("session.save_model_format", file_format)
    with pytest.raises(errors(ferrule.ort).NotImplemented, match="ORT format"):
        open_session(ferrule.ort, SUM, options)
    assert not list(tmp_path.iterdir())


def test_a_model_saved_in_another_folder_has_its_own_weights(tmp_path):
    for folder, weights in (("new", X), ("cache", -X)):
        model = parse("g (float[3, 2] x) => (y) { y = Add(x, w) }")
        model.graph.initializer.append(numpy_helper.from_array(weights, "w"))
        (tmp_path / folder).mkdir()
        path = tmp_path / folder / "model.onnx"
        onnx.save(model, path, save_as_external_data=True, location="w.data", size_threshold=0)
    options = ferrule.ort.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "cache/copy.onnx")
    ferrule.ort.InferenceSession(tmp_path / "new/model.onnx", options)
    (tmp_path / "new/w.data").unlink()
    for name, expected in (("copy", 2 * X), ("model", 0 * X)):
        session = onnxruntime.InferenceSession(tmp_path / f"cache/{name}.onnx")
        assert_close(session.run(None, {"x": X}), [expected], 0)


def test_an_engine_file_keeps_its_limits(tmp_path):
    ferrule.build(SUM, max_batch=2).save(tmp_path / "model.engine")
    session = ferrule.ort.InferenceSession(tmp_path / "model.engine")
    assert_close(session.run(["y"], {"x": X[:2]}), [X[:2] + 1], 0)
    assert [value.name for value in session.get_overridable_initializers()] == ["b"]
    with pytest.raises(errors(ferrule.ort).InvalidArgument, match="built for"):
        session.run(None, {"x": X})


def test_a_profile_has_each_run(ort, tmp_path):
    assert open_session(ort, SUM).end_profiling() == ""
    options = ort.SessionOptions()
    options.enable_profiling = True
    options.profile_file_prefix = str(tmp_path / "profile")
    session = open_session(ort, SUM, options)
    for _ in range(3):
        session.run(None, {"x": X})
    path = Path(session.end_profiling())
    assert path.parent == tmp_path
    assert session.get_profiling_start_time_ns() > 0
    events = [(event["name"], event["ph"]) for event in json.loads(path.read_text())]
    assert events.count(("model_run", "X")) == 3
    assert ("session_initialization", "X") in events


def test_providers(ort):
    assert "CPUExecutionProvider" in ort.get_available_providers()
    assert set(ort.get_available_providers()) <= set(ort.get_all_providers())
    session = open_session(ort, SUM, providers=[("CPUExecutionProvider", {"hint": 1})])
    assert session.get_provider_options() == {"CPUExecutionProvider": {}}
    with pytest.warns(UserWarning, match="CoreMLExecutionProvider") as caught:
        session = open_session(ort, SUM, providers=["CoreMLExecutionProvider"])
    assert len(caught) == 1
    assert session.get_providers() == ["CPUExecutionProvider"]
    session.set_providers(["CPUExecutionProvider"], [{}])
    assert_close(session.run(["y"], {"x": X}), [X + 1], 0)
    for wrong in ([["CPUExecutionProvider"], [{}, {}]], [[3]]):
        with pytest.raises(ValueError, match="provider"):
            open_session(ort, SUM).set_providers(*wrong)


@pytest.mark.filterwarnings("ignore:Specified provider", "ignore:Duplicate provider")
@pytest.mark.parametrize(
    "keywords",
    [
        {"providers": "CPUExecutionProvider"},
        {"providers": ["CPUExecutionProvider"], "provider_options": {"a": 1, "b": 2}},
    ],
)
def test_one_provider_needs_no_list(ort, keywords):
    assert open_session(ort, SUM, **keywords).get_providers() == ["CPUExecutionProvider"]


def test_notices_follow_the_severity():
    future = parse("g (float[1] x) => (y) { y = Neg(x) }", opset=999).SerializeToString()
    with pytest.warns(ferrule.Notice, match="opset 999") as caught:
        ferrule.ort.InferenceSession(future)
    assert caught[0].filename == __file__
    options = ferrule.ort.SessionOptions()
    options.log_severity_level = 3
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        ferrule.ort.InferenceSession(future, options)
        ferrule.ort.set_default_logger_severity(3)
        try:
            ferrule.ort.InferenceSession(future)
        finally:
            ferrule.ort.set_default_logger_severity(2)
    with pytest.raises(RuntimeError, match="from 0"):
        ferrule.ort.set_default_logger_severity(7)


def test_terminate_ends_a_run_that_is_under_way(ort):
    session = open_session(
        ort,
        parse("""
            g (int64 n, float[1] x) => (float[1] y) {
                y = Loop(n, "", x) <body = b (int64 i, bool go, float[1] v)
                                         => (bool again, float[1] w) {
                    again = Identity(go)
                    w = Neg(v)
                }>
            }"""),
    )
    options = ort.RunOptions()
    timer = threading.Timer(0.2, setattr, (options, "terminate", True))
    timer.start()
    for count in (2**62, 1):
        with pytest.raises(errors(ort).Fail, match="terminate flag"):
            session.run(None, {"n": np.array(count), "x": np.float32([1])}, options)
    timer.join()
    options.terminate = False
    (y,) = session.run(None, {"n": np.array(3), "x": np.float32([1])}, options)
    assert y.tolist() == [-1]


def test_run_async_calls_back_on_another_thread(ort):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2  # ONNX Runtime borrows one of them.
    session, calls = open_session(ort, SUM, options), queue.Queue()

    def callback(*arguments):
        calls.put((*arguments, threading.get_ident()))

    session.run_async(["y"], {"x": X}, callback, "first")
    outputs, user_data, error, thread = calls.get(timeout=60)
    assert_close(outputs, [X + 1], 0)
    assert (user_data, error) == ("first", "")
    assert thread != threading.get_ident()

    session.run_async(["y"], {"x": X[0]}, callback, "second")
    outputs, user_data, error, _ = calls.get(timeout=60)
    assert (outputs, user_data) == ([], "second")
    assert "rank" in error or "batch axis" in error


def test_new_providers_do_not_bring_another_model_in(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(parse("g (float[1] x) => (float[1] y) { y = Neg(x) }").SerializeToString())
    session = ferrule.ort.InferenceSession(path)
    path.write_bytes(parse("g (float[1] x) => (float[1] y) { y = Relu(x) }").SerializeToString())
    with pytest.raises(Exception, match="has changed since the session read it"):
        session.set_providers(["CPUExecutionProvider"])
    assert session.run(None, {"x": np.ones(1, np.float32)})[0] == -1

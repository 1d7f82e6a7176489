"""The Python names that release 0.1.0's manual shows only in tables and prose."""

import inspect
import pickle
import threading
from pathlib import Path

import numpy as np
import onnx
import pytest
from manual import picture_model, rows_model
from media import save_meter
from PIL import Image

import ferrule
import ferrule.backend
import ferrule.ort as ort
import ferrule.ray
from ferrule.graph import OnnxGraph

X = np.float32([[1, -2, 3]])
RELU = [[1, 0, 3]]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def missing(thing, names):
    return [name for name in names.split() if not hasattr(thing, name)]


def test_building_and_running():
    progress = []
    both = {"threads": 1, "device": "cpu", "on_notice": print}
    both["on_progress"] = lambda stage, done, total: progress.append(stage)
    limits = {"min_shapes": {"x": (1, 3)}, "opt_shapes": {"x": (2, 3)}, "max_shapes": {"x": (4, 3)}}
    built = ferrule.build(rows_model(), precision="fp32", workspace=2**20, tune=0, **limits, **both)
    engine = pickle.loads(pickle.dumps(ferrule.load(built.to_bytes(), **both)))
    assert progress
    assert (engine.threads, engine.device, len(engine.inputs_with_defaults)) == (1, "cpu", 0)
    (x,) = engine.inputs
    assert (x.name, x.dtype, x.shape) == ("x", np.float32, ("N", 3))
    assert (x.kind, x.optional, x.item) == ("tensor", False, None)
    assert isinstance(engine.outputs[0], ferrule.ValueInfo)
    assert engine.metadata
    assert engine.run({"x": X}, cancel=threading.Event())["y"].tolist() == RELU
    engine.release_memory()
    assert ferrule.build(rows_model(), shapes={"x": (2, 3)}).inputs[0].shape == (2, 3)
    assert issubclass(ferrule.Notice, Warning)


def test_the_kinds_of_errors():
    def kind_of(call, *arguments, **keywords):
        with pytest.raises(ferrule.Error) as caught:
            call(*arguments, **keywords)
        return caught.value.kind

    engine, event = ferrule.build(rows_model()), threading.Event()
    event.set()
    assert kind_of(engine.run, {}) == "invalid_argument"
    assert kind_of(engine.run, {"x": X}, cancel=event) == "cancelled"
    assert kind_of(ferrule.build, b"no model") == "invalid_model"
    assert kind_of(ferrule.build, rows_model("com.example.Unknown(x)")) == "unsupported"
    assert kind_of(ferrule.load, "missing.engine") == "file"
    ferrule.set_memory_limit(1)
    try:
        assert kind_of(engine.run, {"x": np.ones((10**5, 3), np.float32)}) == "limit"
    finally:
        ferrule.set_memory_limit(None)


def test_a_report_of_lower_precision():
    samples = [{"image": np.random.default_rng(0).random((1, 3, 224, 224), np.float32)}]
    report = ferrule.build(picture_model(), precision="fp16", calibrate=samples).report
    assert 0 < report.measurement.error < 0.01
    assert not report.wide_layers
    # The manual says that these have the same names as in C++, whose headers are the reference.
    assert not missing(report, "inputs outputs target precision layers_before layers_after")
    assert not missing(report, "weight_bytes workspace_bytes workspace_shapes workspace_grows")
    assert not missing(report.measurement, "max_error samples held_out_samples narrow_share target")
    assert min(report.build_seconds, report.measurement.seconds) > 0
    assert report.measurement.float32_seconds > 0


def test_the_editor():
    graph = OnnxGraph(rows_model())
    (relu,) = graph.get_nodes(op_type="Relu")
    relu.name = "relu"
    assert (graph["relu"].op_type, relu.domain, relu.dtype) == ("Relu", "", np.float32)
    assert (list(relu.inputs), list(relu.outputs), relu.shape) == (["x"], ["y"], ("N", 3))
    graph["relu"] = graph.add_node("leaky", "LeakyRelu", {"alpha": 0.25})
    (leaky,) = graph.get_next_nodes(name="x")
    leaky.attrs["alpha"] = 0.5
    assert graph.run(inputs={"x": X})["y"].tolist() == [[1, -1, 3]]
    graph.insert_node(anchor=leaky.name, node=graph.add_node("neg", "Neg"), index=0, mode="before")
    assert graph.run([X])[0].tolist() == [[-0.5, 2, -1.5]]
    graph.del_node(name="neg", maps=None, auto_connection=True)

    graph.add_initializer(name="w", value=X).value = 2 * X
    graph.add_placeholder(name="more", dtype=np.float32, shape=[1], is_input=True)
    graph.add_node(name="add", op_type="Add", attrs={}, inputs=["w", "w"], outputs=["t"], domain="")
    graph.connection(previous="x", out_idx=0, behind="add", in_idx=1)
    graph.outputs.append("t")
    graph.rename(tensor="t", name="z")
    assert graph.replace_pattern(pattern="Add(a, b)", replacement="Sum(a, b)") == 1
    graph.cleanup()
    assert (list(graph.inputs), list(graph.outputs)) == (["x", "more"], ["y", "z"])

    part = graph.extract(["x"], ["z"]).simplify(inplace=True)
    part.fix_dimension("x", size=1, axis=0)
    part.free_dimension(input="x", axis=0, name="rows")
    assert part.describe(tensor="z").shape == ("rows", 3)
    part.dump(inputs={"x": X}, folder="tensors")
    assert Path("tensors/index.json").exists()
    part.save(path="saved.onnx")
    graph.extract("part.onnx", ["x"], ["z"])
    for model in (part.to_bytes(), "saved.onnx", "part.onnx"):
        assert ferrule.build(model).run({"x": X})["z"].tolist() == (3 * X).tolist()


def test_pictures():
    Image.new("RGB", (32, 16), (200,) * 3).save("grey.png")
    engine = ferrule.build(save_meter())
    options = {"fit": "letterbox", "order": "bgr", "size": (32, 32), "crop_fraction": 1, "pad": 100}
    options |= {"scale": 1 / 100, "mean": 1, "deviation": 2}
    decoding = {"decoder": "boxes", "score": 0.1, "iou": 0.5, "labels": ["thing"]}
    decoding |= {"across_classes": True, "max_detections": 1, "fractions": False}
    running = {
        "loop": 1,
        "reconnect": 1,
        "batch": 1,
        "wait": 0,
        "jsonl": "out",
        "annotate": "drawn",
    }
    (frame,) = ferrule.stream.detect(
        engine, ["grey.png"], background=False, **options, **decoding, **running
    )
    assert (frame.detections[0].label, tuple(frame.detections[0].box)) == ("thing", (8, 0, 24, 16))
    preprocess = ferrule.stream.Preprocessor(engine, **options)
    assert preprocess(frame.picture(), "bgr").mean() == pytest.approx(0.25)
    for layout in ("nv12", "i420"):
        assert preprocess(np.zeros((24, 32), np.uint8), layout).shape == (1, 3, 32, 32)
    assert preprocess.placement(32, 16) != preprocess.placement(32, 32)
    presets = ("yolox", "yolov5", "yolov8", "yolo11", "yolov10", "ultraface", "imagenet")
    fits = ("stretch", "letterbox", "letterbox-top-left", "crop")
    for choice in [*({"preset": name} for name in presets), *({"fit": name} for name in fits)]:
        assert ferrule.stream.Preprocessor(engine, **choice)(frame.picture()).any()


def test_onnxs_backend_api():
    model, node = rows_model(), onnx.helper.make_node("Relu", ["x"], ["y"])
    assert ferrule.backend.prepare(model).run([X])[0].tolist() == RELU
    assert ferrule.backend.run_model(model, [X])[0].tolist() == RELU
    assert ferrule.backend.run_node(node, [X])[0].tolist() == RELU


def test_ray():
    keywords = {"inputs": {"x": ["a", "b", "a"]}, "outputs": {"y": "z"}, "keep": ["a"]}
    predictor = ferrule.ray.Predictor(ferrule.build(rows_model()), device="cpu", **keywords)
    scored = predictor({"a": np.array([1]), "b": np.array([-2])})
    assert {name: each.tolist() for name, each in scored.items()} == {"a": [1], "z": [[1, 0, 1]]}
    assert predictor.engine.device == "cpu"
    # Calling `predict` would start a cluster, which test_ray.py does.
    named = inspect.signature(ferrule.ray.predict).parameters
    assert named.keys() >= {*keywords, "device", "workers", "batch_size"}


def test_the_stand_in_for_onnx_runtime():
    """Its names are ONNX Runtime's, and the tests named test_ort* compare what the two do."""
    session = ort.InferenceSession(
        rows_model().SerializeToString(), providers=["CPUExecutionProvider"], enable_fallback=False
    )
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, X.shape, X.ctypes.data)
    binding.bind_output("y", "cpu")
    session.run_with_iobinding(binding)
    assert np.from_dlpack(binding.get_outputs()[0]).tolist() == RELU
    assert "Ferrule" in ort.get_build_info()
    documented = {
        ort: "set_default_logger_severity set_seed preload_dlls get_available_providers",
        session: """run_with_ort_values run_async get_outputs get_overridable_initializers
            get_modelmeta get_providers get_provider_options set_providers disable_fallback
            enable_fallback get_session_options end_profiling get_profiling_start_time_ns""",
        ort.SessionOptions(): """intra_op_num_threads log_severity_level add_initializer
            add_free_dimension_override_by_name add_provider optimized_model_filepath
            enable_profiling register_custom_ops_library add_external_initializers""",
        ort.RunOptions(): "terminate",
        ort.OrtValue: """ortvalue_from_numpy ortvalue_from_numpy_with_onnx_type
            ortvalue_from_shape_and_type from_dlpack""",
        ort.capi.onnxruntime_pybind11_state: """InvalidArgument NoSuchFile InvalidProtobuf
            InvalidGraph NotImplemented EPFail RuntimeException Fail""",
    }
    assert [name for each in documented.items() for name in missing(*each)] == []

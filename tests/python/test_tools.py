"""ferrule.tools gives what the commands give, and protects files as they do."""

import json
import pickle
import threading
from pathlib import Path

import numpy as np
import onnx
import pytest
from manual import picture_model, rows_model
from small_networks import vit
from support import assert_close, parse, run_ort, run_python

import ferrule
from ferrule import tools

X = np.array([[-1, 2, 3]], np.float32)


@pytest.fixture(autouse=True)
def _in_a_folder_of_models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(picture_model(), "model.onnx")
    for name, op in (("a", "Relu"), ("b", "Abs")):
        body = f"i = Identity(x) m = {op}(i) y = Neg(m)"
        onnx.save(parse(f"g (float[N, 3] x) => (float[N, 3] y) {{ {body} }}"), f"{name}.onnx")


def test_inspect(ferrule_command):
    found = tools.inspect(Path("model.onnx"), shapes={"image": (2, 3, 224, 224)})
    printed = ferrule_command.json("inspect model.onnx --shapes image:2x3x224x224")
    assert (found.operators, found.flops) == (printed["operators"], printed["flops"])
    assert (found.layers, found.weight_bytes) == (printed["layers"], printed["weight_bytes"])
    assert [value.name for value in found.outputs] == ["scores", "boxes"]
    assert (found.report, found.steps, found.obstacle) == (None, (), None)

    ferrule.build("model.onnx").save("model.engine")
    found, printed = tools.inspect("model.engine"), ferrule_command.json("inspect model.engine")
    assert [step.kernel for step in found.steps] == [step["kernel"] for step in printed["steps"]]
    assert found.report.precision == "fp32"
    assert pickle.loads(pickle.dumps(found)) == found


def test_a_model_that_cannot_be_built_is_described():
    onnx.save(rows_model("com.example.Strange(x)"), "strange.onnx")
    found = tools.inspect("strange.onnx")
    assert (found.unsupported_operators, found.flops) == ({"com.example::Strange": 1}, None)
    with pytest.warns(ferrule.Notice, match="no steps are shown") as caught:
        tools.write_page("strange.onnx", "page.html")
    assert caught[0].filename == __file__


def test_the_page_is_the_commands(ferrule_command):
    tools.write_page("model.onnx", "ours.html")
    ferrule_command.call("inspect model.onnx --html theirs.html")
    assert Path("ours.html").read_bytes() == Path("theirs.html").read_bytes()


def test_profile_and_benchmark():
    engine = ferrule.build("a.onnx")
    steps = tools.profile(engine, {"x": [[1, 2, 3], [4, 5, 6]]}, runs=3)
    assert steps[-1].outputs == ("float32[2x3]",)
    assert sum(step.milliseconds for step in steps) > 0

    timed = tools.benchmark(
        engine, shapes={"x": (5, 3)}, iterations=7, profile=True, trace="t.json"
    )
    assert timed.shapes == {"x": (5, 3)}
    assert len(timed.latencies) == 7
    assert list(timed.latencies) == sorted(timed.latencies)
    assert timed.peak_flops > 0
    assert len(json.loads(Path("t.json").read_text())["traceEvents"]) == len(timed.steps) > 0


def test_an_event_ends_a_benchmark():
    cancel = threading.Event()
    threading.Timer(0.05, cancel.set).start()
    with pytest.raises(ferrule.Error) as caught:
        tools.benchmark(ferrule.build("model.onnx"), seconds=3600, cancel=cancel)
    assert caught.value.kind == "cancelled"


@pytest.mark.parametrize(
    "call",
    [
        "tools.export_qdq('model.onnx', 'model.onnx', calibrate=samples)",
        "ferrule.build('model.onnx', precision='int8', calibrate=samples).save('model.onnx')",
    ],
)
def test_ctrl_c_ends_a_calibration_and_nothing_is_written(call):
    before = Path("model.onnx").stat()
    run_python(f"""
        import os, signal, threading, ferrule, numpy
        from ferrule import tools
        samples = [{{"image": numpy.ones((1, 3, 224, 224), numpy.float32)}}] * 10_000
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            {call}
        except KeyboardInterrupt:
            pass
    """)
    after = Path("model.onnx").stat()
    assert (after.st_ino, after.st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


def test_compare_and_dump():
    assert tools.compare("a.onnx").first is None
    found = tools.compare("a.onnx", "b.onnx", inputs={"x": X}, output="part.onnx")
    assert (found.first.name, found.first.absolute_error) == ("m", 1)
    assert [node.op_type for node in found.suspects] == ["Abs"]
    assert [node.op_type for node in onnx.load("part.onnx").graph.node] == ["Abs"]
    assert tools.compare("a.onnx", "b.onnx", inputs={"x": X}, tolerance=0.5).first is None

    assert tools.dump("a.onnx", "tensors", inputs={"x": X}) == 4
    assert tools.compare("b.onnx", "tensors").first.name == "m"


def test_a_comparison_is_printed_even_if_it_cannot_be_saved(ferrule_command):
    np.save("x.npy", X)
    done = ferrule_command.call("compare a.onnx b.onnx --input x.npy -o absent/part.onnx", 1)
    assert 'The first to diverge is "m"' in done.stdout
    assert "absent/part" in done.stderr
    with pytest.raises(ferrule.Error, match="absent/part"):
        tools.compare("a.onnx", "b.onnx", inputs={"x": X}, output="absent/part.onnx")


@pytest.mark.filterwarnings("ignore:the type of output")
def test_rewrites_write_the_commands_files(ferrule_command):
    onnx.save(vit()[0], "vit.onnx")
    image = np.random.default_rng(0).random((4, 3, 224, 224), np.float32)
    np.savez("samples.npz", image=image)
    for call, line in (
        (lambda: tools.convert("a.onnx", "ours.onnx"), "convert a.onnx"),
        (
            lambda: tools.simplify("a.onnx", "ours.onnx", fix_shapes={"x": (2, 3)}),
            "simplify a.onnx --fix-shapes x:2x3",
        ),
        (
            lambda: tools.extract("model.onnx", "ours.onnx", inputs="features", outputs=["boxes"]),
            "extract model.onnx --inputs features --outputs boxes",
        ),
        (lambda: tools.pad("vit.onnx", "ours.onnx", multiple=7), "pad vit.onnx --multiple 7"),
        (
            lambda: tools.export_qdq("model.onnx", "ours.onnx", calibrate={"image": image}),
            "convert model.onnx --precision int8 --calibrate samples.npz",
        ),
    ):
        written, printed = call(), ferrule_command.json(f"{line} -o theirs.onnx")
        assert Path("ours.onnx").read_bytes() == Path("theirs.onnx").read_bytes(), line
        assert written.nodes_after == printed["nodes_after"]
        assert written.tokens == {t["before"]: t["after"] for t in printed.get("tokens", [])}
        assert f"{written.nodes_after}, from {written.nodes_before}" in str(written)
    assert written.measurement.samples == 4
    feeds = {"image": image[:1]}
    assert_close(run_ort("ours.onnx", feeds), run_ort("model.onnx", feeds), 0.05)


@pytest.mark.parametrize(
    "call",
    [
        lambda: tools.write_page("a.onnx", "a.onnx"),
        lambda: tools.write_page("b.onnx", "a.onnx"),
        lambda: tools.benchmark(ferrule.build("b.onnx"), iterations=1, trace="a.onnx"),
        lambda: tools.compare("a.onnx", "b.onnx", inputs={"x": X}, output="a.onnx"),
        lambda: tools.simplify("a.onnx", "data.npy"),
        lambda: tools.export_qdq("a.onnx", "data.npy"),
    ],
)
def test_no_file_is_lost(call):
    np.save("data.npy", X)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with pytest.raises(ferrule.Error, match="Choose another path"):
        call()
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: tools.inspect("absent.onnx"), "absent.onnx"),
        (lambda: tools.dump("a.onnx", "out", inputs={"z": X}), '"z"'),
        (lambda: tools.dump("a.onnx", "http://me:secret@127.0.0.1/out"), "http://127.0.0.1. Give"),
        (lambda: tools.compare("a.onnx", tolerance=-1), "tolerance"),
        (lambda: tools.profile(ferrule.build("a.onnx"), runs=0), "runs"),
        (lambda: tools.benchmark(ferrule.build("a.onnx"), iterations=0), "iterations"),
        (lambda: tools.dump("a.onnx", "out", threads=-5), "threads"),
        (lambda: tools.pad("a.onnx", "out.onnx", multiple=0), "multiple"),
    ],
)
def test_bad_arguments_are_named(call, words):
    with pytest.raises(ferrule.Error, match=words):
        call()


def test_a_model_in_memory_is_refused_with_the_remedy():
    for model in (Path("a.onnx").read_bytes(), onnx.load("a.onnx"), ferrule.build("a.onnx")):
        with pytest.raises(TypeError, match="Save the model first"):
            tools.inspect(model)

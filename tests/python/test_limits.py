"""What goes past a limit is refused at once, in a process that has little memory and time."""

import os
import resource
import signal
import subprocess
import threading
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper
from support import make_model, parse, run_python

import ferrule


def capped(cli, line, file_size=resource.RLIM_INFINITY, stdin=None, **environment):
    def set_caps():
        resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_size, file_size))

    return subprocess.run(
        [cli, *line.split(), "--threads", "1"],
        stdin=stdin,
        capture_output=True,
        text=True,
        env={**os.environ, **environment},
        preexec_fn=set_caps,
        check=False,
    )


def refusal(cli, line, **options):
    done = capped(cli, line, **options)
    assert done.returncode == 1, done.stderr
    return done.stderr


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def field(number, content):
    """One field of a protobuf message. Python's protobuf refuses to nest as deep as these tests."""
    size, length = len(content), b""
    while size >= 128:
        size, length = size // 128, length + bytes([size % 128 + 128])
    return bytes([number * 8 + 2]) + length + bytes([size]) + content


def nested_branches(depth):
    def graph(node, level):
        return field(1, node + field(2, b"y%d" % level)) + field(12, field(1, b"y%d" % level))

    def branch(name, content):
        return field(5, field(1, name) + field(6, content) + b"\xa0\x01\x05")

    inner = leaf = graph(field(1, b"x") + field(4, b"Not"), 0)
    for level in range(1, depth + 1):
        branches = branch(b"then_branch", inner) + branch(b"else_branch", leaf)
        inner = graph(field(1, b"x") + field(4, b"If") + branches, level)
    return parse("g (bool x) => () {}").SerializeToString()[:2] + (
        field(8, b"\x10\x15")
        + field(7, inner + field(11, helper.make_tensor_value_info("x", 9, []).SerializeToString()))
    )


def nested_functions(depth, calls):
    def body(level):
        names = ["x", *(f"t{i}" for i in range(calls - 1)), "y"]
        return [
            helper.make_node(f"F{level - 1}", [a], [b], domain="my") for a, b in pairwise(names)
        ]

    model = make_model(body(depth), {"x": np.float32([1])}, ["y"])
    for level in range(depth):
        nodes = body(level) if level else [helper.make_node("Neg", ["x"], ["y"])]
        model.functions.append(
            helper.make_function("my", f"F{level}", ["x"], ["y"], nodes, model.opset_import)
        )
    return model.SerializeToString()


def of_shape(shape):
    node = helper.make_node("ConstantOfShape", ["shape"], ["y"])
    return make_model([node], {}, ["y"], {"shape": np.int64(shape)}).SerializeToString()


def resized_by(scale, is_data_dependent):
    """A Resize, whose fast kernel builds tables that are as long as its output."""
    scales = "Mul(s, x)" if is_data_dependent else "Identity(s)"
    return parse(f"""g (float[1] x) => (y) <float[1] s = {{{scale}}}> {{
        scales = {scales}
        y = Resize <mode = "linear"> (x, "", scales)
    }}""").SerializeToString()


def of_rank(rank):
    return parse(
        f"g (float[{', '.join('1' * rank)}] x) => (y) {{ y = Neg(x) }}"
    ).SerializeToString()


def test_what_is_at_a_limit_runs():
    assert ferrule.build(nested_branches(100)).run({"x": True}) == {"y100": False}
    assert ferrule.build(nested_functions(100, 1)).run({"x": [1]})["y"] == -1
    assert ferrule.build(of_rank(64)).run({"x": np.ones([1] * 64, np.float32)})["y"].ndim == 64


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: nested_branches(101), "nested more than 100 deep"),
        (lambda: nested_branches(5000), "nested more than 100 deep"),
        (lambda: nested_functions(102, 1), "nested more than 100 deep"),
        (lambda: nested_functions(40, 2), "more than 2000000 nodes"),
        (lambda: b"\x08\x0aB\x02\x10\x15" + field(7, b"\x0a\x00" * 2_000_001), "2000000 nodes"),
        (lambda: b'{"ops":' + b"[" * 10**6, "nested more than 100 deep"),
        (lambda: of_rank(65), "65 axes, and the limit is 64"),
        (lambda: of_shape([1] * 100_000), "100000 axes, and the limit is 64"),
        (lambda: of_shape([2**30, 2**30]), "too large for any memory"),
        (lambda: of_shape([2**20, 2**20]), "out of memory"),
        (lambda: of_shape([2**30]), "out of memory"),
    ],
)
def test_a_model_past_a_limit_is_refused(cli, make, words):
    Path("model").write_bytes(make())
    assert words in refusal(cli, "run model --random")


@pytest.mark.parametrize(
    ("command", "start", "size", "words"),
    [
        ("run", b"\x08", 2**40 + 1, "larger than 1.0 TiB"),
        ("run", b'{"ops":   ', 2**30 + 1, "larger than 1.0 GiB"),
        ("stream", b"version: 1", 2**20 + 1, "larger than 1.0 MiB"),
    ],
)
def test_a_file_past_a_limit_is_refused(cli, command, start, size, words):
    Path("large").write_bytes(start)
    os.truncate("large", size)  # It takes no room on the disk.
    message = refusal(cli, f"{command} large")
    Path("large").unlink()
    assert "large" in message
    assert words in message


def test_a_deep_pipeline_file_is_refused(cli):
    Path("deep.yaml").write_text("stages: " + "[" * 100_000)
    assert "deep.yaml, line 1" in refusal(cli, "stream deep.yaml")


def endless_loop(scanned=""):
    return parse(f"""g (float[1] x) => (y {scanned and ", all"}) {{
        y {scanned and ", all"} = Loop("", "", x) <body = b (int64 i, bool go, float[1] a)
                                                  => (bool on, float[1] b {scanned}) {{
            on = Identity(go)
            b = Neg(a)
        }}>
    }}""")


def test_the_memory_limit_ends_what_grows_without_end(cli):
    onnx.save(endless_loop(scanned=", b"), "loop.onnx")
    message = "the memory limit is set to 50.0 MiB"
    assert message in refusal(cli, "run loop.onnx --random", FERRULE_MEMORY_LIMIT="50M")
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as yes:
        assert message in refusal(
            cli, "inspect /dev/stdin", stdin=yes.stdout, FERRULE_MEMORY_LIMIT="50M"
        )
    assert '"lots", which is not a size' in refusal(
        cli, "run loop.onnx --random", FERRULE_MEMORY_LIMIT="lots"
    )


@pytest.mark.parametrize("is_data_dependent", [False, True])
@pytest.mark.parametrize("scale", [1e7, 1e9])
def test_the_memory_limit_comes_before_a_kernels_tables(cli, scale, is_data_dependent):
    Path("model").write_bytes(resized_by(scale, is_data_dependent))
    np.save("x.npy", np.float32([1]))
    message = refusal(cli, "run model --input x.npy", FERRULE_MEMORY_LIMIT="50M")
    assert "the memory limit is set to 50.0 MiB" in message


def test_the_memory_limit_can_be_set_and_lifted():
    Path("model.onnx").write_bytes(of_shape([2**24]))
    code = """
        import ferrule, pytest
        engine = ferrule.build("model.onnx")
        ferrule.set_memory_limit(2**25)
        with pytest.raises(ferrule.Error, match="set to 32.0 MiB.*ConstantOfShape") as caught:
            engine.run({})
        ferrule.set_memory_limit(None)
        print(caught.value.kind, engine.run({})["y"].size)
    """
    assert run_python(code) == f"limit {2**24}\n"


def test_an_event_ends_an_endless_loop():
    engine, event = ferrule.build(endless_loop()), threading.Event()
    threading.Timer(0.05, event.set).start()
    for _ in range(2):
        with pytest.raises(ferrule.Error, match="cancelled") as caught:
            engine.run({"x": [1]}, cancel=event)
        assert caught.value.kind == "cancelled"
    with pytest.raises(TypeError, match=r"threading\.Event"):
        engine.run({"x": [1]}, cancel=True)
    event.clear()
    assert ferrule.build(of_rank(1)).run({"x": [1]}, cancel=event)["y"] == -1


def test_ctrl_c_ends_an_endless_loop():
    onnx.save(endless_loop(), "loop.onnx")
    code = """
        import ferrule, os, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        engine = ferrule.build("loop.onnx")
        try:
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            engine.run({"x": [1]})
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert run_python(code) == "interrupted\n"


@pytest.mark.parametrize("command", ["build", "simplify"])
def test_a_save_that_is_killed_or_fills_the_disk_leaves_the_old_file(cli, command):
    x, weights = np.ones((1, 256), np.float32), np.eye(256, dtype=np.float32)
    node = helper.make_node("MatMul", ["x", "w"], ["y"])
    onnx.save(make_model([node], {"x": x}, ["y"], {"w": weights}), "model.onnx")
    Path("saved").write_text("old")

    killed = capped(cli, f"{command} model.onnx -o saved", file_size=100_000)
    assert killed.returncode == -signal.SIGXFSZ
    # Python ignores that signal, and so sees its writes fail as on a full disk.
    code = """
        import ferrule, pytest, resource, sys
        opener = ferrule.build if sys.argv[1] == "build" else ferrule.graph.OnnxGraph
        opened = opener("model.onnx")
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        with pytest.raises(ferrule.Error, match='cannot write "saved"'):
            opened.save("saved")
    """
    run_python(code, command)
    assert Path("saved").read_text() == "old"
    assert sorted(map(str, Path().iterdir())) == ["model.onnx", "saved"]


def test_external_data_loads_through_the_links_of_hugging_faces_cache():
    node = helper.make_node("Neg", ["w"], ["y"])
    model = make_model([node], {}, ["y"], {"w": np.float32([1, 2])})
    Path("blobs").mkdir()
    onnx.save(model, "blobs/a1", save_as_external_data=True, location="w.data", size_threshold=0)
    Path("blobs/w.data").rename("blobs/b2")
    folder = Path("snapshots/main/onnx")
    folder.mkdir(parents=True)
    (folder / "model.onnx").symlink_to("../../../blobs/a1")
    (folder / "w.data").symlink_to("../../../blobs/b2")
    assert ferrule.build(folder / "model.onnx").run({})["y"].tolist() == [-1, -2]

    Path("blobs/b2").rename("elsewhere")
    (folder / "w.data").unlink()
    (folder / "w.data").symlink_to("../../../elsewhere")
    with pytest.raises(ferrule.Error, match="outside the model's folder"):
        ferrule.build(folder / "model.onnx")

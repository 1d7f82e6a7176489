"""Threads, fork and the end of the interpreter."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx import helper
from support import assert_close, make_model, parse, run_python

import ferrule

WEIGHTS = np.random.default_rng(0).uniform(-1, 1, (256, 256)).astype(np.float32)


@pytest.fixture
def path(tmp_path):
    model = make_model(
        [helper.make_node("MatMul", ["x", "w"], ["y"])], {"x": WEIGHTS}, ["y"], {"w": WEIGHTS}
    )
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    onnx.save(model, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def test_many_threads_share_one_engine(path):
    engine = ferrule.build(path, threads=2)
    inputs = [WEIGHTS[task : task + 1 + task % 23] for task in range(120)]
    with ThreadPoolExecutor(6) as pool:
        outputs = list(pool.map(lambda x: engine.run({"x": x})["y"], inputs))
    assert_close(outputs, [x @ WEIGHTS for x in inputs])


@pytest.mark.parametrize("action", ["build", "run"])
def test_other_threads_run_meanwhile(action, path):
    content = path.read_bytes()
    engine = ferrule.build(content)
    act = {"build": lambda: ferrule.build(content), "run": lambda: engine.run({"x": WEIGHTS})}[
        action
    ]
    may_start, has_run = threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: may_start.wait() and has_run.set())
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # The other thread now runs only if this one lets go of the lock.
    try:
        other.start()
        may_start.set()
        assert any(act() and has_run.is_set() for _ in range(5000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_an_engine_works_on_both_sides_of_a_fork(path):
    code = """
        import os, sys, numpy as np, ferrule
        engine = ferrule.build(sys.argv[1], threads=2)
        feeds = {"x": np.ones((256, 256), np.float32)}
        before = engine.run(feeds)["y"]
        child = os.fork()
        is_same = np.array_equal(engine.run(feeds)["y"], before)
        del engine
        if child == 0:
            sys.exit(0 if is_same else 1)
        print(is_same, os.waitpid(child, 0)[1])
    """
    assert run_python(code, path) == "True 0\n"


def test_engines_share_a_pools_threads_on_both_sides_of_a_fork(path):
    code = """
        import os, sys, numpy as np, ferrule
        def count_threads():
            return len(os.listdir("/proc/self/task"))
        at_first = count_threads()
        pool = ferrule.ThreadPool(3)
        first = ferrule.build(sys.argv[1], thread_pool=pool)
        engines = [first, ferrule.load(first.to_bytes(), thread_pool=pool)]
        del pool
        feeds = {"x": np.ones((256, 256), np.float32)}
        before = [engine.run(feeds)["y"] for engine in engines]
        started = count_threads() - at_first
        child = os.fork()
        is_same = np.array_equal([engine.run(feeds)["y"] for engine in engines], before)
        if child == 0:
            sys.exit(0 if is_same and count_threads() == 1 + started else 1)
        print(started, is_same, os.waitpid(child, 0)[1])
    """
    workers = min(3, len(os.sched_getaffinity(0))) - 1
    assert run_python(code, path) == f"{workers} True 0\n"


def test_engines_with_one_pool_run_at_once(path):
    pool = ferrule.ThreadPool(2)
    engines = [ferrule.build(path, thread_pool=pool) for _ in range(2)]
    assert [each.threads for each in (pool, *engines)] == [2, 2, 2]
    feeds = {"x": WEIGHTS[:32]}
    expected = engines[0].run(feeds)["y"]
    with ThreadPoolExecutor(4) as callers:
        for y in callers.map(lambda engine: engine.run(feeds)["y"], engines * 4):
            assert np.array_equal(y, expected)


def test_a_wrong_thread_pool_is_refused(path):
    with pytest.raises(ferrule.Error, match="number of threads"):
        ferrule.ThreadPool(-1)
    with pytest.raises(ferrule.Error, match="Give only the pool"):
        ferrule.build(path, threads=3, thread_pool=ferrule.ThreadPool(2))
    with pytest.raises(TypeError, match="ThreadPool, not int"):
        ferrule.load(path, thread_pool=2)


@pytest.mark.parametrize("node", ["MatMul(x, x)", "test.Slow(x)"])
def test_python_may_exit_while_daemon_threads_run(node, tmp_path):
    model = parse(f"g (float[64, 64] x) => (y) {{ y = {node} }}", domains=["test"])
    onnx.save(model, tmp_path / "model.onnx")
    code = """
        import sys, threading, time, numpy as np, ferrule
        ferrule.register_operator(
            "test", "Slow", shape_rule=lambda x: x, kernel=lambda x: time.sleep(0.001) or x)
        engine = ferrule.build(open(sys.argv[1], "rb").read(), threads=2)
        started = threading.Barrier(4)
        def work():
            feeds = {"x": np.ones((64, 64), np.float32)}
            engine.run(feeds)
            started.wait()
            while True:
                engine.run(feeds)
        for _ in range(3):
            threading.Thread(target=work, daemon=True).start()
        started.wait()
        time.sleep(0.02)
        print("done")
    """
    assert run_python(code, tmp_path / "model.onnx") == "done\n"

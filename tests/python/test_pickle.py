import copy
import multiprocessing
import os
import pickle

import onnx
import pytest
from onnx import numpy_helper
from ort_support import SUM, X
from support import assert_close, instruction_sets, parse, run_python

import ferrule

pytestmark = pytest.mark.filterwarnings("error::ferrule.Notice")


@pytest.mark.parametrize("protocol", [2, pickle.HIGHEST_PROTOCOL])
def test_a_pickle_keeps_the_limits_and_needs_no_file(protocol, tmp_path):
    model = parse("g (float[N, 2] x) => (y) { y = Add(x, w) }")
    model.graph.initializer.append(numpy_helper.from_array(X[1], "w"))
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, size_threshold=0)
    content = pickle.dumps(ferrule.build(tmp_path / "model.onnx", max_batch=2), protocol)
    for path in tmp_path.iterdir():
        path.unlink()
    engine = pickle.loads(content)
    assert_close(engine.run({"x": X[:2]})["y"], X[:2] + X[1], 0)
    with pytest.raises(ferrule.Error, match="built for"):
        engine.run({"x": X})


def test_threads_follow_what_was_asked_for_and_the_cores_that_there_are(tmp_path):
    assert pickle.loads(pickle.dumps(ferrule.build(SUM, threads=1))).threads == 1
    code = """
        import os, pickle, sys, ferrule
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        with open(sys.argv[1], "rb") as file:
            engines = pickle.load(file)
        print([engine.threads for engine in engines])
        with open(sys.argv[1], "wb") as file:
            pickle.dump(engines[0], file)
    """
    path = tmp_path / "engines"
    path.write_bytes(pickle.dumps([ferrule.build(SUM), ferrule.build(SUM, threads=4)]))
    assert run_python(code, path) == "[1, 1]\n"
    assert pickle.loads(path.read_bytes()).threads == ferrule.build(SUM).threads


def test_engines_that_are_pickled_together_share_a_new_pool():
    cores = len(os.sched_getaffinity(0))
    pool = ferrule.ThreadPool(cores + 1)
    assert copy.copy(pool) is copy.deepcopy(pool) is pool
    engines = [ferrule.build(SUM, threads=pool.threads, thread_pool=pool) for _ in range(2)]
    new_pool, *engines = pickle.loads(pickle.dumps([pool, *engines]))
    assert new_pool is not pool
    for engine in engines:
        assert engine._pool is new_pool
        assert engine.threads == new_pool.threads == cores
        assert_close(engine.run({"x": X})["y"], X + 1, 0)


def test_an_engine_and_its_errors_cross_to_a_worker_and_back():
    engine = ferrule.build(SUM, threads=1)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert_close(pool.apply(engine.run, ({"x": X},))["y"], X + 1, 0)
        with pytest.raises(ferrule.Error, match="cannot read") as caught:
            pool.apply(ferrule.load, (os.devnull + "/absent",))
    assert caught.value.kind == "file"


@pytest.mark.skipif(len(instruction_sets()) < 2, reason="this CPU has one instruction set")
def test_a_pickle_from_another_cpu_is_built_again(monkeypatch):
    content = pickle.dumps(ferrule.build(SUM))
    monkeypatch.setenv("FERRULE_ISA", "baseline")
    with pytest.warns(ferrule.Notice, match="building it again"):
        engine = pickle.loads(content)
    assert_close(engine.run({"x": X})["y"], X + 1, 0)


def test_an_engine_is_its_own_copy():
    engine = ferrule.build(SUM)
    assert copy.copy(engine) is copy.deepcopy([engine])[0] is engine

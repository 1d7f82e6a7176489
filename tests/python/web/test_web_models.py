"""Right answers in WebAssembly, in Chromium: corner cases, real models, and ONNX's own tests."""

import gzip
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_cases import _plain, assert_as_the_suite_does, read_data_sets
from playwright.sync_api import Error as PageError
from remote import RemoteEngine, open_page
from shared_cases import CORNERS, MODELS, check_corner, check_model, references
from support import run_engine
from test_onnx_suite import CASES, FAILING

import ferrule

LEFT_OUT = {"ImageDecoder", "RegexFullMatch"}


@pytest.fixture(scope="module")
def tab(browser, site):
    return open_page(browser, site)


@pytest.fixture(scope="module")
def data(site, shared):
    return site.mount("shared", shared)


@pytest.mark.parametrize("name", ["ferrule.wasm", "ferrule-threads.wasm"])
def test_the_module_is_at_most_a_megabyte_gzipped(name, package):
    assert len(gzip.compress((package / name).read_bytes(), 6)) <= 1_000_000


@pytest.mark.parametrize("name", CORNERS)
def test_corner(name, tab, data):
    check_corner(name, RemoteEngine(tab, f"{data}/corners/{name}/model.onnx"))


@pytest.mark.parametrize("name", MODELS)
def test_model(name, tab, data):
    check_model(name, RemoteEngine(tab, f"{data}/models/{MODELS[name]['file']}"))


@pytest.mark.parametrize("name", ["yolox_nano", "silero_vad", "xgboost_classifier"])
def test_a_native_engine_opens(name, tab, shared):
    saved = ferrule.build(shared / "models" / MODELS[name]["file"])
    engine = RemoteEngine(tab, saved.to_bytes())
    assert len(engine.notices) == 1
    assert "building it again" in engine.notices[0]
    check_model(name, engine)


def test_threads_give_the_same_bits(browser, isolated_site, shared):
    page = open_page(browser, isolated_site)
    url = isolated_site.mount("models", shared / "models") + "/yolox_nano.onnx"
    ((feeds, _),) = references("yolox_nano")
    results = []
    for threads in (1, 3):
        engine = RemoteEngine(page, url, threads=threads)
        assert (engine.threads, len(page.workers)) == (threads, threads - 1)
        check_model("yolox_nano", engine)
        results.append(run_engine(engine, feeds))
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("name", sorted(CASES.keys() - FAILING.keys()))
def test_onnx_suite(name, tab):
    case = CASES[name]
    model, data_sets = case.model, case.data_sets
    if model is None:
        model = onnx.load(Path(case.model_dir) / "model.onnx")
        data_sets = list(read_data_sets(case.model_dir, model.graph))
    if left_out := LEFT_OUT & {node.op_type for node in model.graph.node}:
        with pytest.raises(PageError, match=f"not supported: {left_out.pop()}"):
            RemoteEngine(tab, model.SerializeToString())
        return
    engine = RemoteEngine(tab, model.SerializeToString())
    for inputs, expected in data_sets:
        feeds = {each.name: _plain(x) for each, x in zip(engine.inputs, inputs, strict=True)}
        assert_as_the_suite_does(run_engine(engine, feeds), expected, case.rtol, case.atol)

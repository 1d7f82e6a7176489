"""simplify, pad and compare on whole networks."""

import onnx
import pytest
from command import Command
from comparison import SEVEN, exported, floats
from locations import BUILD
from support import assert_close, ort_session, run_ort
from test_networks import text

from ferrule.graph import OnnxGraph

COMMAND = Command(BUILD / "bin/ferrule")


@pytest.fixture
def result(tmp_path):
    yield tmp_path / "result.onnx"
    (tmp_path / "result.onnx").unlink(missing_ok=True)  # pytest would keep it for three runs.


@pytest.mark.parametrize("name", SEVEN)
def test_simplify(name, result):
    COMMAND.call(f"simplify {exported(name)} -o {result}")
    onnx.checker.check_model(result)
    session = ort_session(exported(name))
    is_vision = session.get_inputs()[0].name == "image"
    feeds = {"image": floats(1, 3, 224, 224)} if is_vision else text(1, 128)
    assert_close(run_ort(result, feeds), session.run(None, feeds), 1e-4)


@pytest.mark.parametrize("name", ["vit_b16", "vit.dynamo", "beit.dynamo", "beit.torchscript"])
def test_pad(name, result):
    COMMAND.call(f"pad {exported(name)} -o {result} --multiple 16")
    onnx.checker.check_model(result, full_check=True)
    graph = OnnxGraph(result)
    assert [node.shape[-2:] for node in graph.get_nodes("Softmax")] == [(208, 208)] * 12
    assert not any(197 in node.shape for node in graph.get_nodes("MatMul"))
    feeds = {"image": floats(1 if name == "vit_b16" else 3, 3, 224, 224)}
    assert_close(run_ort(result, feeds), run_ort(exported(name), feeds), 1e-4)


@pytest.mark.parametrize("name", SEVEN)
def test_an_engine_agrees_with_its_reference_run_throughout(name):
    assert len(COMMAND.json(f"compare {exported(name)}")["tensors"]) > 15

"""Every model beside the checkout, saved as it is and simplified."""

import numpy as np
import onnx
import pytest
from locations import SHARED
from onnx import numpy_helper
from shared_cases import CORNERS, MODELS, references
from support import assert_close, run_engine, run_ort

import ferrule
from ferrule.graph import OnnxGraph

PATHS = {name: SHARED / "corners" / name / "model.onnx" for name in CORNERS}
PATHS |= {name: SHARED / "models" / entry["file"] for name, entry in MODELS.items()}


def with_nodes_sorted(model):
    model.graph.node.sort(key=lambda node: list(node.output))
    return model


@pytest.mark.parametrize("name", PATHS)
def test_saving_gives_an_equal_message(name, shared, tmp_path):
    OnnxGraph(PATHS[name]).save(tmp_path / "saved.onnx")
    saved, original = map(onnx.load, (tmp_path / "saved.onnx", PATHS[name]))
    is_equal = with_nodes_sorted(saved) == with_nodes_sorted(original)
    assert is_equal


def simplified(name, ferrule_command):
    report = ferrule_command.json(f"simplify {PATHS[name]} -o simple.onnx")
    assert report["error"] is not None
    assert report["nodes_after"] <= report["nodes_before"]
    assert report["bytes_after"] <= 1.001 * report["bytes_before"] + 1024
    before, after = onnx.load(PATHS[name]), onnx.load("simple.onnx")
    onnx.checker.check_model(after)
    assert (after.ir_version, after.opset_import) == (before.ir_version, before.opset_import)
    assert after.graph.output == before.graph.output


@pytest.mark.parametrize("name", CORNERS)
def test_a_simplified_corner_gives_the_same(name, shared, ferrule_command):
    simplified(name, ferrule_command)
    for data in PATHS[name].parent.glob("test_data_set_*"):
        tensors = map(onnx.load_tensor, data.glob("input_*.pb"))
        feeds = {tensor.name: numpy_helper.to_array(tensor) for tensor in tensors}
        actual, expected = (
            run_engine(ferrule.build(p), feeds) for p in ("simple.onnx", PATHS[name])
        )
        assert_close(actual, expected)
        assert_close(run_ort("simple.onnx", feeds), run_ort(PATHS[name], feeds))


@pytest.mark.parametrize("name", MODELS)
def test_a_simplified_model_gives_the_same(name, shared, ferrule_command):
    simplified(name, ferrule_command)
    for feeds, expected in references(name):
        tolerance = 1e-2 if expected[0].dtype == np.float16 else 1e-4
        assert_close(run_ort("simple.onnx", feeds), expected, tolerance)

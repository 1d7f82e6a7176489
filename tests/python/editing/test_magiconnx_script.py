"""A published script for magiconnx, which pads BEiT's tokens without masking them."""

import json
import runpy
import sys

import numpy as np
import old_beit
import onnx
import pytest
from support import assert_close, run_ort


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@pytest.mark.parametrize("batch", [1, 2])
def test_it_runs_with_only_its_import_changed(batch, shared, tmp_path, monkeypatch):
    (original,) = shared.glob("seeds/002_*.txt")
    script = tmp_path / "script.py"
    script.write_text(original.read_text().replace("from magiconnx ", "from ferrule.graph "))
    weights = old_beit.make_weights()
    before, after = str(tmp_path / "before.onnx"), str(tmp_path / "after.onnx")
    # The shapes that it states are all stale afterwards.
    onnx.save(onnx.shape_inference.infer_shapes(old_beit.make_model(weights, batch)), before)
    monkeypatch.setattr(sys, "argv", [str(script), before, after, str(batch)])
    names = runpy.run_path(str(script), run_name="__main__")

    onnx.checker.check_model(after, full_check=True)
    image = np.random.default_rng(1).normal(size=(batch, 3, 224, 224)).astype(np.float32)
    assert_close(run_ort(before, {"image": image})[0], old_beit.compute(weights, image), 1e-4)
    edited = run_ort(after, {"image": image})[0]
    assert_close(edited, old_beit.compute(weights, image, zeros=11), 1e-4)
    assert np.abs(edited - old_beit.compute(weights, image)).max() > 1e-3 * np.abs(edited).max()

    names["dump_data"](after, str(tmp_path / "dump"), batch)
    index = json.loads((tmp_path / "dump/index.json").read_text())["tensors"]
    files = {entry["name"]: tmp_path / "dump" / entry["file"] for entry in index}
    graph = onnx.load(after).graph
    assert set(files) == {"image", *(name for node in graph.node for name in node.output)}
    dumped = np.load(files[graph.output[0].name])
    assert_close(dumped, old_beit.compute(weights, np.load(files["image"]), zeros=11), 1e-4)

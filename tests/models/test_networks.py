"""The benchmark networks, MiniLM, and a model over 2 GB."""

import re

import numpy as np
import onnx
import pytest
from comparison import SEVEN, check, exported, floats, integers
from huggingface_hub import hf_hub_download
from locations import ROOT
from onnx import TensorProto, helper
from support import assert_close, make_model, ort_session, reloaded, run_ort

import ferrule
from ferrule.graph import OnnxGraph


def text(batch, length):
    """Sentences of different lengths, padded."""
    lengths = np.linspace(length, 1 + length // 3, batch).astype(int) - (length > 8)
    mask = (np.arange(length) < lengths[:, None]).astype(np.int64)
    return {"input_ids": integers(batch, length, high=30000) * mask, "attention_mask": mask}


@pytest.mark.parametrize("name", SEVEN)
def test_benchmark_network(name):
    session = ort_session(exported(name))
    is_vision = session.get_inputs()[0].name == "image"
    feeds = {"image": floats(1, 3, 224, 224)} if is_vision else text(1, 128)
    check(exported(name), [(feeds, session.run(None, feeds))])


def test_minilm():
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    session = ort_session(path)
    sizes = [(2, 37), (1, 1), (1, 8), (5, 16), (3, 128), (1, 300)]
    feeds = [text(*size) | {"token_type_ids": integers(*size, high=2)} for size in sizes]
    check(path, [(each, session.run(None, each)) for each in feeds])


def test_the_example_in_the_readme(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    names = {}
    exec(code, names)
    unrelated = names["embed"]("A dog runs in the park.") @ names["embed"]("Taxes are due.")
    assert float(capsys.readouterr().out) > unrelated + 0.2


def test_a_model_over_2_gb(tmp_path):
    """One weight is over 2 GB by itself, and another lies past it in the file."""
    rows, width = 2**19 + 1000, 1024
    chosen = np.array([0, 12345, 2**19 - 1, 2**19, rows - 1])
    embeddings, matrix = floats(len(chosen), width), floats(width, 40)
    with (tmp_path / "weights").open("wb") as file:
        for row, values in zip(chosen, embeddings, strict=True):
            file.seek(row * values.nbytes)
            file.write(values.tobytes())
        file.write(matrix.tobytes())
    nodes = [
        helper.make_node("Gather", ["table", "tokens"], ["embedded"]),
        helper.make_node("MatMul", ["embedded", "matrix"], ["y"]),
    ]
    model = make_model(nodes, {"tokens": chosen}, ["y"])
    offset = 0
    for name, shape in (("table", (rows, width)), ("matrix", matrix.shape)):
        tensor = model.graph.initializer.add(name=name, data_type=TensorProto.FLOAT, dims=shape)
        tensor.data_location = TensorProto.EXTERNAL
        length = 4 * shape[0] * shape[1]
        for key, value in (("location", "weights"), ("offset", offset), ("length", length)):
            tensor.external_data.add(key=key, value=str(value))
        offset += length
    onnx.save(model, tmp_path / "model.onnx")

    engine = ferrule.build(tmp_path / "model.onnx")
    try:
        saved = reloaded(engine, tmp_path)
        assert (tmp_path / "saved.engine").stat().st_size > 2**31
        OnnxGraph(tmp_path / "model.onnx").save(tmp_path / "edited.onnx")
        assert (tmp_path / "edited.onnx").stat().st_size < 1000
        assert_close(run_ort(tmp_path / "edited.onnx", {"tokens": chosen}), [embeddings @ matrix])
    finally:
        for name in (
            "weights",
            "saved.engine",
            "edited.onnx.data",
        ):  # pytest would keep them for three runs.
            (tmp_path / name).unlink(missing_ok=True)
    for each in (engine, saved):
        assert_close(each.run({"tokens": chosen})["y"], embeddings @ matrix)

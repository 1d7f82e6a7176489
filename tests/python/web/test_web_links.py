"""Which symbolic links Node follows to a model's external data."""

import hashlib
import os

import numpy as np
import onnx
import pytest
from support import make_model

SCRIPT = """
  import { load } from "ferrule";
  const run = async (engine) => (await engine.run({ x: [1] })).y.data[7];
  for (const path of process.argv.slice(2)) {
    console.log(await load(path, { threads: 1 }).then(run, (error) => error.kind));
  }"""
WEIGHTS = np.arange(1024, dtype=np.float32)


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(os.path.relpath(target, path.parent))


class Cache:
    """A cache in the layout that huggingface_hub writes."""

    def __init__(self, folder):
        self.folder = folder
        self.marker = folder / "blobs/.huggingface-shared-blobs"
        self.marker.parent.mkdir(parents=True)
        self.marker.write_text("1\n")

    def add(self, repository, name, content, is_shared):
        """The file's path in the snapshot."""
        digest = hashlib.sha256(content).hexdigest()
        blob = self.folder / f"models--me--{repository}/blobs/{digest}"
        real = self.folder / "blobs" / digest[:2] / digest if is_shared else blob
        real.parent.mkdir(parents=True, exist_ok=True)
        real.write_bytes(content)
        if is_shared:
            link(blob, real)
        path = blob.parents[1] / "snapshots/0123/onnx" / name
        link(path, blob)
        return path


@pytest.fixture
def model():
    node = onnx.helper.make_node("Add", ["x", "w"], ["y"])
    model = make_model([node], {"x": np.ones(1, np.float32)}, ["y"], {"w": WEIGHTS})
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "w.data")
    model.graph.initializer[0].ClearField("raw_data")
    return model.SerializeToString()


def test_a_model_loads_from_hugging_faces_cache(node, model, tmp_path):
    cache, paths = Cache(tmp_path / "hub"), []
    for index, (shares_model, shares_data) in enumerate([(1, 1), (0, 1), (1, 0), (0, 0)]):
        paths.append(cache.add(index, "model.onnx", model, shares_model))
        cache.add(index, "w.data", WEIGHTS.tobytes(), shares_data)
    link(tmp_path / "linked", paths[0].parent)
    assert node(SCRIPT, *paths, tmp_path / "linked/model.onnx").split() == ["8"] * 5


def test_a_link_to_an_unrelated_file_is_refused(node, model, tmp_path):
    cache, unmarked = Cache(tmp_path / "hub"), Cache(tmp_path / "unmarked")
    unmarked.marker.unlink()
    private = tmp_path / "private.data"
    WEIGHTS.tofile(private)
    others = cache.add("other", "w.data", WEIGHTS.tobytes(), True)
    targets = {"outside": private, "repository": others, "store": others.resolve()}
    paths = [cache.add(name, "model.onnx", model, True) for name in targets]
    for path, target in zip(paths, targets.values(), strict=True):
        link(path.with_name("w.data"), target)

    paths.append(cache.add("through", "model.onnx", model, True))
    blob = paths[-1].parents[3] / "blobs/etag"
    link(blob, private)
    link(paths[-1].with_name("w.data"), blob)
    paths.append(unmarked.add("plain", "model.onnx", model, True))
    unmarked.add("plain", "w.data", WEIGHTS.tobytes(), True)
    assert node(SCRIPT, *paths).split() == ["invalid_model"] * 5

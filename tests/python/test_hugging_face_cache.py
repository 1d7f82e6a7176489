"""Models with external data, laid out as huggingface_hub caches them."""

import hashlib
import os

import numpy as np
import onnx
import pytest
from onnx import helper
from support import make_model

import ferrule
from ferrule.graph import OnnxGraph

MARKER = ".huggingface-shared-blobs"


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(os.path.relpath(target, path.parent))
    return path


def put_in_cache(cache, repository, name, content, is_shared):
    """Returns the file's path in the snapshot, and that of its blob in the repository."""
    digest = hashlib.sha256(content).hexdigest()
    blob = cache / repository / "blobs" / digest[::-1]
    real = cache / "blobs" / digest[:2] / digest if is_shared else blob
    real.parent.mkdir(parents=True, exist_ok=True)
    real.write_bytes(content)
    if is_shared:
        (cache / "blobs" / MARKER).write_text("1\n")
        link(blob, real)
    return link(cache / repository / "snapshots/0a1b/onnx" / name, blob), blob


@pytest.fixture
def cache_model(tmp_path):
    model = make_model([helper.make_node("Neg", ["w"], ["y"])], {}, ["y"], {"w": np.float32([1])})
    onnx.save(model, tmp_path / "m", save_as_external_data=True, location="w", size_threshold=0)

    def put(name, is_shared):
        content = (tmp_path / name).read_bytes()
        return put_in_cache(tmp_path / "hub", "models--a--b", name, content, is_shared)

    return lambda shares_model, shares_data: (put("m", shares_model)[0], *put("w", shares_data))


@pytest.mark.parametrize("shared_files", [(True, True), (False, True), (True, False)])
def test_either_file_may_be_in_the_shared_store(cache_model, shared_files):
    model, _, _ = cache_model(*shared_files)
    assert ferrule.build(model).run({})["y"] == -1
    assert OnnxGraph(model).run({})["y"] == -1


@pytest.mark.parametrize("shares_model", [False, True])
def test_unrelated_files_are_refused(cache_model, shares_model, tmp_path):
    model, data, blob = cache_model(shares_model, True)
    own, secret = blob.resolve(), np.float32([7]).tobytes()
    (tmp_path / "hub/token").write_bytes(secret)
    _, foreign = put_in_cache(tmp_path / "hub", "models--c--d", "w", secret, True)
    _, elsewhere = put_in_cache(tmp_path / "other", "models--a--b", "w", secret, True)

    def assert_refused():
        with pytest.raises(ferrule.Error, match="outside the model's folder"):
            ferrule.build(model)

    for target in (tmp_path / "hub/token", foreign, foreign.resolve()):
        link(data, target)
        assert_refused()
    link(data, blob)
    for target in (tmp_path / "hub/token", elsewhere.resolve()):
        link(blob, target)
        assert_refused()
    link(blob, own)
    assert ferrule.build(model).run({})["y"] == -1
    (tmp_path / "hub/blobs" / MARKER).unlink()
    assert_refused()

"""Runs the example in each command's --help."""

import re
from pathlib import Path

import numpy as np
import onnx
from manual import copy_shared_files, picture_model
from small_networks import vit

PIPELINE = """\
version: 1
stages:
  photo: {type: source, path: photo.jpg}
  log: {type: jsonl, from: photo, path: photo.jsonl}
"""


def test_every_command_has_an_example_that_runs(ferrule_command, shared):
    copy_shared_files(shared, Path())
    for name in ("model.onnx", "other.onnx"):
        onnx.save(picture_model(), name)
    onnx.save(vit()[0], "vit.onnx")
    images = np.random.default_rng(0).random((4, 3, 224, 224), np.float32)
    np.save("cat.npy", images[:1])
    np.savez("samples.npz", image=images)
    Path("pipeline.yaml").write_text(PIPELINE)

    names = re.findall(r"^  ([a-z]+)  ", ferrule_command.text("--help"), re.M)
    assert {"inspect", "stream"} <= set(names)
    for name in names:
        text = ferrule_command.text(f"{name} --help")
        example = re.search(rf"^Example:\s+ferrule ({name} .+)", text, re.M | re.S)
        assert example, f"{name} has no example"
        ferrule_command.call(example[1])

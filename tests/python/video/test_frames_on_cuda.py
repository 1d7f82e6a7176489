"""Whole video frames are preprocessed on the GPU as on the CPU."""

import numpy as np
import pytest
from standin import _on_the_standin, from_gpu  # noqa: F401
from support import parse

import ferrule
from ferrule.stream import Preprocessor


@pytest.mark.parametrize(
    ("format", "shape", "fit"),
    [
        ("nv12", (1620, 1920), "letterbox"),
        ("i420", (1080, 1280), "letterbox-top-left"),
        ("rgb", (333, 517, 3), "crop"),
        ("bgr", (50, 31, 3), "stretch"),
    ],
)
def test_frames_that_are_queued_together_each_keep_their_pixels(format, shape, fit):
    model = parse("g (float[1, 3, 160, 224] x) => (y) { y = Neg(x) }")
    gpu, cpu = ferrule.build(model, device="cuda"), ferrule.build(model)
    on_gpu, on_cpu = (Preprocessor(engine, preset="imagenet", fit=fit) for engine in (gpu, cpu))
    frames = np.random.default_rng(0).integers(0, 256, (3, *shape), np.uint8)
    inputs = [on_gpu(frame, format) for frame in frames]
    for frame, x in zip(frames, inputs, strict=True):
        np.testing.assert_array_equal(from_gpu(gpu.run({"x": x})["y"]), -on_cpu(frame, format))

"""Detectors in the usual OpenCV and ONNX Runtime code: a peer to time, and the tests' reference."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnxruntime
from numpy.typing import NDArray

Array = NDArray[Any]
# A detection is a class, a score, and the corners of a box.
Found = list[tuple[int, float, list[float]]]


def frames_of(path: Path) -> Iterator[Array]:
    """The frames, in BGR order."""
    capture = cv2.VideoCapture(str(path))
    while (frame := capture.read()[1]) is not None:
        yield frame


def suppress(corners: Array, scores: Array, classes: Array, iou: float, shape: Any) -> Found:
    boxes = np.concatenate([corners[:, :2], corners[:, 2:] - corners[:, :2]], axis=1)
    kept = cv2.dnn.NMSBoxesBatched(boxes.tolist(), scores.tolist(), classes.tolist(), 0, iou)
    clipped = corners.clip(0, [shape[1], shape[0]] * 2)
    return [(int(classes[i]), float(scores[i]), clipped[i].tolist()) for i in kept]


class Detector:
    def __init__(self, model: Path, score: float, threads: int = 1) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        self.session = onnxruntime.InferenceSession(str(model), options)
        self.input = self.session.get_inputs()[0]
        self.height, self.width = self.input.shape[2:]
        self.score = score

    def run(self, pixels: Array) -> list[Array]:
        batch = np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)
        return [output[0] for output in self.session.run(None, {self.input.name: batch})]


class Yolox(Detector):
    def __init__(self, model: Path, score: float, threads: int = 1) -> None:
        super().__init__(model, score, threads)
        self.cells = np.array(
            [
                (x, y, stride)
                for stride in (8, 16, 32)
                for y in range(self.height // stride)
                for x in range(self.width // stride)
            ]
        )

    def __call__(self, bgr: Array) -> Found:
        ratio = min(self.height / bgr.shape[0], self.width / bgr.shape[1])
        height, width = (int(side * ratio) for side in bgr.shape[:2])
        canvas = np.full((self.height, self.width, 3), 114, np.uint8)
        canvas[:height, :width] = cv2.resize(bgr, (width, height))
        (rows,) = self.run(canvas)
        likely = rows[:, 4] > self.score
        rows, cells = rows[likely], self.cells[likely]
        scores = rows[:, 4] * rows[:, 5:].max(axis=1)
        centres = (rows[:, :2] + cells[:, :2]) * cells[:, 2:]
        halves = np.exp(rows[:, 2:4]) * cells[:, 2:] / 2
        corners = np.concatenate([centres - halves, centres + halves], axis=1) / ratio
        kept = scores > self.score
        return suppress(corners[kept], scores[kept], rows[kept, 5:].argmax(axis=1), 0.45, bgr.shape)


class Ultraface(Detector):
    def __call__(self, bgr: Array) -> Found:
        rgb = cv2.resize(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), (self.width, self.height))
        scores, boxes = self.run((rgb - 127.0) / 128)
        kept = scores[:, 1] > self.score
        corners = boxes[kept] * ([bgr.shape[1], bgr.shape[0]] * 2)
        return suppress(corners, scores[kept, 1], np.ones(len(corners), int), 0.3, bgr.shape)

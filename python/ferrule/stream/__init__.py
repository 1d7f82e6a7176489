"""Object detection on pictures and video.

for frame in ferrule.stream.detect("yolox_nano.onnx", "clip.mp4", preset="yolox"):
    print(frame.number, frame.detections)
"""

from ferrule.stream._detector import (
    Detection,
    Detector,
    Frame,
    StageStatistics,
    Statistics,
    detect,
    load_pipeline,
)
from ferrule.stream._preprocessor import Placement, Preprocessor, read_picture

__all__ = [
    "Detection",
    "Detector",
    "Frame",
    "Placement",
    "Preprocessor",
    "StageStatistics",
    "Statistics",
    "detect",
    "load_pipeline",
    "read_picture",
]

import sys
from pathlib import Path

from report import report
from ultralytics import ASSETS, YOLO

models = Path(sys.argv[1])
pictures = [str(ASSETS / name) for name in ("bus.jpg", "zidane.jpg")]
results = []
for task in ("detect", "segment", "pose"):
    model = YOLO(models / f"yolo/{task}.onnx", task)
    for picture in pictures:
        (found,) = model.predict(picture, max_det=20, verbose=False)
        numbers = [found.boxes.conf, found.boxes.xyxyn]
        if found.masks:
            numbers.append(found.masks.data.float().mean((1, 2)))
        if found.keypoints:
            numbers.append(found.keypoints.xyn)
        results.append(
            [found.boxes.cls.tolist(), [x for each in numbers for x in each.flatten().tolist()]]
        )
detector = YOLO(models / "yolo/detect.onnx", "detect")
frame = found.orig_img
report(results, {"YOLO11n, one picture": lambda: detector.predict(frame, verbose=False)})

"""Times preprocessing and `ferrule detect` beside OpenCV and ONNX Runtime."""

import argparse
import itertools
import json
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from opencv_loop import Array, Yolox, frames_of
from report import print_heading, print_row, print_setting
from runtimes import BUILD, FERRULE, ONNXRUNTIME, in_new_process

from ferrule.stream import Preprocessor

SHARED = Path(__file__).parents[2] / "shared"
# The first size is an exact third of the frame, so the resize need not read half of the rows.
SIDES = (640, 608, 416)
CONVERSIONS = {
    "bgr": cv2.COLOR_BGR2RGB,
    "nv12": cv2.COLOR_YUV2RGB_NV12,
    "i420": cv2.COLOR_YUV2RGB_I420,
}


def opencv_chain(pixels: Array, conversion: int, side: int) -> Array:
    resized = cv2.resize(cv2.cvtColor(pixels, conversion), (side, side * 9 // 16))
    bar = (side - len(resized)) // 2
    padded = cv2.copyMakeBorder(resized, bar, bar, 0, 0, cv2.BORDER_CONSTANT, value=(114,) * 3)
    return np.asarray(cv2.dnn.blobFromImage(padded, 1 / 255))


def median_milliseconds(call: Callable[[Array], object], frames: list[Array]) -> float:
    times = []
    for frame in frames * 10:
        start = time.perf_counter()
        call(frame)
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000


def as_format(bgr: Array, name: str) -> Array:
    if name == "bgr":
        return bgr
    planes = np.asarray(cv2.cvtColor(bgr, cv2.COLOR_BGR2YUV_I420))
    if name == "nv12":
        planes[len(bgr) :] = planes[len(bgr) :].reshape(2, -1).T.reshape(-1, bgr.shape[1])
    return planes


def compare_preprocessing(video: Path, name: str, side: int, rounds: int) -> None:
    cv2.setNumThreads(1)
    frames = [as_format(cv2.resize(f, (1920, 1080)), name) for f in list(frames_of(video))[:4]]
    preprocessor = Preprocessor(size=side, fit="letterbox")
    calls: list[Callable[[Array], Array]] = [
        lambda frame: preprocessor(frame, name),
        lambda frame: opencv_chain(frame, CONVERSIONS[name], side),
    ]
    levels = np.abs(calls[0](frames[0]) - calls[1](frames[0])).mean() * 255
    assert levels < 1, f"the results differ by {levels} levels on average"
    ours, theirs = np.min(
        [[median_milliseconds(c, frames) for c in calls] for _ in range(rounds)], 0
    )
    print_row([f"{name.upper()} to {side}", f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.2f}"])


def rate_of_loop(model: Path, video: Path, loops: int, threads: int) -> float:
    detector = Yolox(model, 0.3, threads)
    start = time.perf_counter()
    found = [detector(frame) for _ in range(loops) for frame in frames_of(video)]
    return len(found) / (time.perf_counter() - start)


def rate_of_ferrule(model: Path, video: Path, loops: int, threads: int) -> float:
    options = f"--preset yolox --loop {loops} --threads {threads} --jsonl /dev/null --json".split()
    printed = subprocess.check_output([BUILD / "bin/ferrule", "detect", model, video, *options])
    return float(json.loads(printed)["frames_per_second"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, default=SHARED / "models/yolox_nano.onnx")
    parser.add_argument("--video", type=Path, default=SHARED / "media/highway.mp4")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--loops", type=int, default=8)
    arguments = parser.parse_args()
    method = f"OpenCV {cv2.__version__}, best of {arguments.rounds} rounds"
    print_setting([FERRULE, ONNXRUNTIME], arguments.threads, method)

    print_heading(["from 1080p", "Ferrule, ms", "OpenCV, ms", "speed over OpenCV"])
    for name, side in itertools.product(CONVERSIONS, SIDES):
        compare_preprocessing(arguments.video, name, side, arguments.rounds)

    job = arguments.model, arguments.video, arguments.loops, arguments.threads
    rates = [
        (rate_of_ferrule(*job), in_new_process(rate_of_loop, *job)) for _ in range(arguments.rounds)
    ]
    ours, theirs = np.max(rates, axis=0)
    print()
    print_heading(["frames a second", "Ferrule", "the loop", "speed over the loop"])
    print_row([arguments.model.stem, f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}"])


if __name__ == "__main__":
    main()

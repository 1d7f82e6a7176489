"""Times the WebAssembly module in Chromium beside native ONNX Runtime, each on one thread.

Run scripts/build-web first. The files are served on this machine alone.
"""

import argparse
import functools
import os
import shutil
import statistics
import tempfile
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
from networks import DEFAULT_FOLDER
from playwright.sync_api import Page, sync_playwright
from report import print_heading, print_row, print_setting
from runtimes import ONNXRUNTIME
from timer import Timer
from workloads import Workload, make_workload, model_path, positive, with_expected

PACKAGE = Path(os.environ.get("FERRULE_WEB_DIR", Path(__file__).parents[1] / "build/web"))

LOAD = """async (inputs) => {
  const { load } = await import("/ferrule/ferrule.js");
  window.engine?.dispose();
  window.engine = await load("/model", { threads: 1 });
  window.inputs = {};
  for (const { name, type } of engine.inputs) {
    const { shape, data } = inputs[name];
    window.inputs[name] = { shape, data: type === "float32" ? Float32Array.from(data) : data };
  }
}"""
ROUND = """async (seconds) => {
  const times = [];
  let outputs;
  const end = performance.now() + seconds * 1000;
  while (times.length < 3 || performance.now() < end) {
    const start = performance.now();
    outputs = await engine.run(inputs);
    times.push(performance.now() - start);
  }
  return [times, Object.values(outputs).map(({ data }) => JSON.stringify([...data]))];
}"""


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


def time_round(page: Page, workload: Workload, seconds: float) -> float:
    times, texts = page.evaluate(ROUND, seconds)
    workload.check(
        [
            np.array(text[1:-1].split(","), wanted.dtype).reshape(wanted.shape)
            for text, wanted in zip(texts, workload.expected, strict=True)
        ]
    )
    return float(statistics.median(times))


def compare(page: Page, workload: Workload, rounds: int, seconds: float) -> list[float]:
    """The best median time in milliseconds of the module, and that of ONNX Runtime."""
    (inputs,) = workload.calls
    page.evaluate(
        LOAD, {k: {"shape": x.shape, "data": x.ravel().tolist()} for k, x in inputs.items()}
    )
    peer = Timer(ONNXRUNTIME, workload, 1)
    try:
        pairs = [
            (time_round(page, workload, seconds), peer.time_round(seconds)) for _ in range(rounds)
        ]
    finally:
        peer.close()
    return [min(times) for times in zip(*pairs, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["mobilenetv2", "resnet18"], metavar="MODEL")
    parser.add_argument("--rounds", type=positive, default=6)
    parser.add_argument("--seconds", type=float, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        root = Path(name)
        (root / "ferrule").symlink_to(PACKAGE.resolve())
        handler = functools.partial(QuietHandler, directory=name)
        server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        print_setting(
            [ONNXRUNTIME],
            1,
            f"Chromium {browser.version}; the best median of {arguments.rounds} rounds",
        )
        print_heading(["model", "Ferrule in Chromium, ms", "native ONNX Runtime, ms", "ratio"])
        for model in arguments.models:
            workload = with_expected(make_workload(model_path(model, DEFAULT_FOLDER), {}))
            shutil.copyfile(workload.path, root / "model")
            page = browser.new_page()
            page.goto(f"http://127.0.0.1:{server.server_port}")
            ours, theirs = compare(page, workload, arguments.rounds, arguments.seconds)
            page.close()
            print_row([workload.name, f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}"])


if __name__ == "__main__":
    main()

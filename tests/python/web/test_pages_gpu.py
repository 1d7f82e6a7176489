"""The pages' choice of device, their timing of both, and the playground's video and camera."""

import re
import shutil

import numpy as np
import pytest
from media import encode, ffmpeg
from pages import (
    COLOURS,
    MARKUP,
    PATIENCE,
    cells,
    change,
    drop,
    found,
    pick,
    serving,
    unit_file,
    verdicts,
    visiting,
    working,
    write,
)
from playwright.sync_api import expect
from support import parse

ORANGE = np.full((20, 30, 3), [204, 102, 0])
# Keeps what a page or worker has made and has not yet freed, and what it has been sent.
WATCH = """() => {
  self.frames_ = [];
  self.buffers = new Set();
  const { VideoFrame: Frame, GPUDevice, GPUBuffer } = self;
  self.VideoFrame = function (source) {
    frames_.push(new Frame(source));
    return frames_.at(-1);
  };
  self.addEventListener("message", ({ data }) => frames_.push(data.request.picture));
  self.openFrames = () => frames_.filter((frame) => frame.codedWidth > 0).length;
  const [{ createBuffer }, { destroy }] = [GPUDevice.prototype, GPUBuffer.prototype];
  GPUDevice.prototype.createBuffer = function (descriptor) {
    const buffer = createBuffer.call(this, descriptor);
    buffers.add(buffer);
    return buffer;
  };
  GPUBuffer.prototype.destroy = function () {
    buffers.delete(this);
    destroy.call(this);
  };
}"""
# Keeps the camera's tracks. The camera is not granted until `answer` resolves.
WATCH_CAMERA = """() => {
  window.tracks = [];
  const ask = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
  navigator.mediaDevices.getUserMedia = async (wanted) => {
    await window.answer;
    const stream = await ask(wanted);
    tracks.push(...stream.getTracks());
    return stream;
  };
}"""


@pytest.fixture(scope="module")
def url(package):
    with serving() as url:
        yield url


@pytest.fixture(scope="module")
def camera_browser(browser):
    """A Chromium with WebGPU and a test camera, which only a page with the permission gets."""
    launched = browser.browser_type.launch(
        executable_path=shutil.which("chromium"),
        args=[
            "--enable-unsafe-webgpu",
            "--use-fake-device-for-media-stream",
            "--deny-permission-prompts",
        ],
    )
    yield launched
    launched.close()


@pytest.fixture
def visit(camera_browser, request):
    with visiting(camera_browser, request.node.name) as visit:
        yield visit


@pytest.fixture
def playground(visit, url):
    return visit(url)


@pytest.fixture
def save(tmp_path):
    return lambda name, content: write(tmp_path / name, content)


def press(page, name):
    with working(page):
        page.get_by_role("button", name=name, exact=True).click()


def until(place, condition):
    """Playwright's own wait needs eval, which the pages forbid."""
    script = f"""async () => {{
      const end = performance.now() + {PATIENCE};
      while (!({condition}) && performance.now() < end) {{
        await new Promise((resolve) => setTimeout(resolve, 10));
      }}
      return {condition};
    }}"""
    assert place.evaluate(script), condition


def hide_adapter(visit):
    """The workers of the pages that are opened after this find no adapter."""

    def patch(route):
        response = route.fetch()
        body = response.text() + "navigator.gpu.requestAdapter = async () => null;"
        route.fulfill(response=response, body=body)

    visit.context.route("**/worker.js", patch)


def test_a_model_runs_on_webgpu_and_both_devices_are_timed(playground, visit, save):
    graph = """g (float[1, 3, 8, 8] image) => (means, places) {
        means = GlobalAveragePool(image)  places = NonZero(means) }"""
    drop(playground, save(f"{MARKUP}.onnx", parse(graph)), save("orange.png", ORANGE))
    on_cpu = found(playground), cells(playground, "#port-rows tr")
    assert {row[4] for row in cells(playground, "#step-rows tr")} == {"cpu"}
    change(playground, device="webgpu")
    assert (found(playground), cells(playground, "#port-rows tr")) == on_cpu
    devices = {row[2]: row[4] for row in cells(playground, "#step-rows tr")}
    assert devices == {"GlobalAveragePool": "webgpu", "NonZero": "cpu"}
    assert "1 of 2 steps ran on the CPU" in playground.inner_text("#notices")
    assert "on WebGPU" in playground.inner_text("#status")

    press(playground, "Time both devices")
    text = playground.text_content("#timing-text")
    lines = re.findall(r"^(\w+): +(.*)", text, re.MULTILINE)
    fields = dict(lines)
    assert (fields["Model"], fields["Input"]) == (f"{MARKUP}.onnx", "image, float32 1×3×8×8")
    assert fields["Steps"] == "1 of 2 ran on the adapter, and 1 on the CPU"
    info = playground.evaluate("""async () => {
      const { vendor, isFallbackAdapter } = (await navigator.gpu.requestAdapter()).info;
      return { vendor, isFallbackAdapter }; }""")
    assert fields["Adapter"].startswith(info["vendor"])
    assert fields["Adapter"].endswith("(software)") == info["isFallbackAdapter"]
    assert ("says nothing about a GPU" in text) == info["isFallbackAdapter"]
    medians = {}
    for device in ("CPU", "WebGPU"):
        numbers = map(float, re.findall(r"[\d.]+", fields[device]))
        medians[device], runs, fastest, slowest, warm_ups = numbers
        assert fastest <= medians[device] <= slowest
        assert runs >= 10 and warm_ups >= 3
    faster, ratio = re.match(r"(?:the )?(\w+) is ([\d.]+) times", fields["Ratio"]).groups()
    assert faster == min(medians, key=medians.get)
    # The times are shown rounded.
    assert float(ratio) == pytest.approx(max(medians.values()) / medians[faster], rel=0.15)
    means, places = [text for title, text in lines if title == "Output"]
    assert re.match(r"means (is the same on both|differs by at most [\d.]+e-[78] in)", means)
    assert places == "places is the same on both"

    visit.context.grant_permissions(["clipboard-read", "clipboard-write"])
    playground.get_by_role("button", name="Copy").click()
    expect(playground.locator("#copy")).to_have_text("Copied")
    assert playground.evaluate("navigator.clipboard.readText()") == text
    change(playground, order="bgr")
    expect(playground.locator("#timing")).to_be_hidden()


def test_warm_up_is_not_timed_and_differences_are_measured(playground):
    times, difference, reshaped = playground.evaluate("""async () => {
      const { differenceOf, timeRuns } = await import("/playground/timing.js");
      const lengths = [9000, 800, 700, 400, 900, 300, 500, 500, 600, 800, 700, 100, 5000];
      let clock = 0;
      performance.now = () => clock;
      const engine = { async run() { await null; clock += lengths.shift(); } };
      const of = (...data) =>
        ({ type: "float32", shape: [data.length], data: Float32Array.from(data) });
      return [await timeRuns(engine, {}, () => {}),
              differenceOf([of(1, -8), of(NaN, 2, 3)], [of(1.5, -8), of(NaN, NaN, 3.25)]),
              differenceOf(of(1), of(1, 2)).shapesAgree];
    }""")
    assert times == {"median": 550, "fastest": 100, "slowest": 5000, "runs": 10, "warmUps": 3}
    assert difference == {"shapesAgree": True, "largest": 0.5, "scale": 8, "unlike": 1}
    assert not reshaped


def test_a_missing_adapter_is_an_error_unless_the_device_is_auto(visit, url, save):
    hide_adapter(visit)
    page = visit(url)
    error = page.locator("#error")
    drop(page, save("colours.onnx", COLOURS), save("orange.png", ORANGE))
    press(page, "Time both devices")
    expect(error).to_contain_text("cannot be timed: WebGPU finds no adapter")
    change(page, device="webgpu")
    expect(error).to_contain_text("WebGPU finds no adapter")
    assert cells(page, "#found li") == []
    change(page, device="auto")
    assert found(page)[0] == ["class 0", "80.0%"]
    expect(page.locator("#notices")).to_contain_text("so this ran on the CPU")

    page = visit(url + "operators.html")
    page.select_option("#device", "webgpu")
    drop(page, save("a.json", unit_file([1], [1])))
    expect(error).to_contain_text("WebGPU finds no adapter")
    expect(page.locator("#summary")).to_have_text("1 file: 1 not run")


def test_a_video_plays_on_webgpu_and_nothing_piles_up(playground, save, tmp_path):
    colours = [[200, 0, 0]] * 8 + [[0, 0, 200]] * 8
    encode([np.full((32, 48, 3), each) for each in colours], f"-pix_fmt yuv420p {tmp_path}/v.webm")
    playground.evaluate(WATCH)
    playground.select_option("#device", "webgpu")
    drop(playground, save("colours.onnx", COLOURS))
    (worker,) = playground.workers
    worker.evaluate(WATCH)
    drop(playground, tmp_path / "v.webm")
    for best in ("class 2", "class 0"):
        until(playground, f"document.querySelector('#found .label').textContent === '{best}'")
    rate = re.match(r"([\d.]+) frames a second", playground.inner_text("#rate"))
    assert float(rate[1]) > 0

    # Frames come faster than a slow worker takes them, but only one is ever on its way.
    worker.evaluate("""() => {
      const answer = postMessage.bind(self);
      self.postMessage = (message) => setTimeout(answer, 100, message);
    }""")
    buffers = []
    for _ in range(2):
        until(worker, f"frames_.length > {worker.evaluate('frames_.length') + 5} && !openFrames()")
        buffers.append(worker.evaluate("buffers.size"))
        assert playground.evaluate("openFrames()") <= 2
    # A frame that has just come may hold one more.
    assert buffers[1] <= buffers[0] + 1

    press(playground, "Stop the video")
    expect(playground.locator("#rate")).to_be_hidden()
    assert (playground.evaluate("openFrames()"), worker.evaluate("openFrames()")) == (1, 0)
    assert found(playground)[0][0] in ("class 0", "class 2")


def test_a_video_that_does_not_decode_is_named(playground, save, tmp_path):
    ffmpeg(f"-f lavfi -i sine=duration=0.2 {tmp_path}/sound.webm")
    for path in (save("broken.mp4", "no video"), tmp_path / "sound.webm"):
        pick(playground, "Choose a video", path)
        expect(playground.locator("#error")).to_contain_text(
            f"cannot decode {path.name} as a video"
        )
        expect(playground.locator("#stop-footage")).to_be_hidden()


def test_the_camera_is_on_only_while_it_is_the_input(playground, visit, save):
    def states():
        return playground.evaluate("tracks.map((track) => track.readyState)")

    playground.evaluate(WATCH_CAMERA)
    picture = save("orange.png", ORANGE)
    drop(playground, save("colours.onnx", COLOURS))
    press(playground, "Use the camera")
    expect(playground.locator("#error")).to_contain_text("the camera was refused")

    visit.context.grant_permissions(["camera"])
    press(playground, "Use the camera")
    expect(playground.locator("#rate")).to_contain_text("frames a second", timeout=PATIENCE)
    # The test camera's picture is green.
    assert found(playground)[0][0] == "class 1"
    change(playground, order="bgr")
    expect(playground.locator("#rate")).to_be_visible(timeout=PATIENCE)
    assert states() == ["live"]
    press(playground, "Use the camera")
    assert states() == ["ended", "live"]
    press(playground, "Stop the camera")
    assert states() == ["ended"] * 2

    press(playground, "Use the camera")
    drop(playground, picture)
    assert states() == ["ended"] * 3
    press(playground, "Use the camera")
    with working(playground):
        playground.evaluate("tracks.at(-1).dispatchEvent(new Event('ended'))")
    expect(playground.locator("#error")).to_contain_text("unplugged")

    # The user moves on while the browser is still asking.
    playground.evaluate("() => { window.answer = new Promise((go) => (window.allow = go)); }")
    playground.get_by_role("button", name="Use the camera").click()
    drop(playground, picture)
    playground.evaluate("allow()")
    until(playground, "tracks[4]?.readyState === 'ended'")
    expect(playground.locator("#picture-name")).to_have_text("orange.png, 30×20")
    assert found(playground)[0] == ["class 2", "80.0%"]


def test_operator_tests_run_on_either_device(visit, url, save, tmp_path):
    page = visit(url + "operators.html")
    save("unit/a.json", unit_file([-1, 2], [0, 2]))
    save("unit/b.json", unit_file([-1, 2], [0, 3]))
    stored_last = {**unit_file([1, -2, 3, 4, 5, 6], [1, 3, 5, 0, 4, 6]), "dataLayout": "nhwc"}
    for variable in stored_last["vars"]:
        variable["shape"] = [1, 2, 1, 3]
    save("unit/c.json", stored_last)
    drop(page, tmp_path / "unit")
    expected = {"a.json": "passed", "b.json": "differs", "c.json": "passed"}
    assert verdicts(page) == expected
    expect(page.locator("#adapter")).to_be_hidden()
    change(page, device="webgpu")
    assert verdicts(page) == expected
    expect(page.locator("#adapter")).to_contain_text("On WebGPU")
    expect(page.locator("#details")).to_contain_text("1 of 1 step ran on WebGPU")

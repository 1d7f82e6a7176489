"""The JavaScript API, in pages, workers and Node."""

import json
import re
import shutil
import subprocess

import numpy as np
import onnx
import pytest
from PIL import Image
from remote import RemoteEngine, from_page, open_page
from support import make_model, parse

import ferrule
from ferrule.stream import Preprocessor, detect, read_picture

DOUBLER = "g (float[N, 2] x) => (float[N, 2] y) { y = Add(x, x) }"
# The kind and the message of what a call throws, after which a model must still load and run.
FAILURE = """async (url) => {{
  const error = await (async () => {{ {} }})().then(() => null, (error) => error);
  const {{ y }} = await (await ferrule.load(url + "/doubler.onnx")).run({{ x: [1, 2] }});
  return [error instanceof ferrule.FerruleError, error?.kind, error?.message, [...y.data]];
}}"""


@pytest.fixture(scope="module")
def tab(browser, site):
    return open_page(browser, site)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    onnx.save(parse(DOUBLER), folder / "doubler.onnx")
    for name, graph in {
        "ids": "g (int64[1, N] ids, uint8[2] small, bool[] b) => (y, s, n) "
        "{ y = Neg(ids) s = Identity(small) n = Not(b) }",
        "fill": "g (int64[2] size) => (y) { z = ConstantOfShape(size) y = ReduceMax(z) }",
        "free": "g (float[A, 1] a, float[1, B] b) => (y) { z = Add(a, b) y = ReduceMax(z) }",
        "picture": "g (float[1, 3, H, W] x) => (y) { y = Identity(x) }",
        "unknown": "g (float[2] x) => (y) { y = Frobnicate(x) }",
    }.items():
        onnx.save(parse(graph), folder / f"{name}.onnx")
    weights = {"w": np.arange(1 << 20, dtype=np.float32)}
    node = onnx.helper.make_node("Add", ["x", "w"], ["y"])
    for name, location in (("outside", "big #1.data"), ("lost", "lost.data")):
        model = make_model([node], {"x": np.ones(1, np.float32)}, ["y"], weights)
        onnx.save(model, folder / f"{name}.onnx", save_as_external_data=True, location=location)
    (folder / "lost.data").unlink()
    model.graph.initializer[0].external_data[0].value = "../ferrule/ferrule.wasm"
    (folder / "climbing.onnx").write_bytes(model.SerializeToString())
    (folder / "page.html").write_text("<!doctype html><p>Not found")
    return folder


@pytest.fixture(scope="module")
def url(site, folder):
    return site.mount("models", folder)


def test_every_kind_of_source(tab, url):
    found = tab.evaluate(
        """async (url) => {
          const blob = await (await fetch(url)).blob();
          const buffer = await blob.arrayBuffer();
          const inside = new Uint8Array([9, ...new Uint8Array(buffer), 9]).subarray(1, -1);
          const results = [];
          for (const source of [url, new URL(url), "models/doubler.onnx", blob, buffer, inside,
                                URL.createObjectURL(blob)]) {
            const engine = await ferrule.load(source);
            const { y } = await engine.run({ x: new Float32Array([1, 2, 3, 4]) });
            engine.dispose();
            results.push([y.type, y.shape, [...y.data], engine.inputs[0].shape]);
          }
          return results;
        }""",
        f"{url}/doubler.onnx",
    )
    assert found == [["float32", [2, 2], [2, 4, 6, 8], ["N", 2]]] * 7


def test_external_data_is_fetched_with_progress(tab, url):
    last, progress = tab.evaluate(
        """async (url) => {
          const progress = [];
          const engine = await ferrule.load(url, { onProgress: (each) => progress.push(each) });
          return [(await engine.run({ x: [1] })).y.data.at(-1), progress];
        }""",
        f"{url}/outside.onnx",
    )
    assert last == 1 << 20
    fetched = [
        (each["done"], each["total"]) for each in progress if ".data" in each.get("file", "")
    ]
    assert fetched == sorted(fetched)
    assert fetched[-1] == (4 << 20, 4 << 20)
    assert "simplifying" in [each["stage"] for each in progress]


def test_files_may_be_given(tab, url):
    script = """async (url) => {
      const files = { "lost.data": new Float32Array(1 << 20).fill(2) };
      return (await (await ferrule.load(url, { files })).run({ x: [1] })).y.data[5];
    }"""
    assert tab.evaluate(script, f"{url}/lost.onnx") == 3


def test_plain_arrays_take_the_inputs_types(tab, url):
    RemoteEngine(tab, f"{url}/ids.onnx")
    script = """async () => encode(await engine.run(
      { ids: [1, 2n ** 62n], small: [0, 255], b: { shape: [2], data: new Uint8Array([7, 0]) } }))"""
    found = {name: from_page(each) for name, each in json.loads(tab.evaluate(script)).items()}
    np.testing.assert_array_equal(found["y"], np.array([[-1, -(2**62)]]), strict=True)
    np.testing.assert_array_equal(found["s"], np.array([0, 255], np.uint8), strict=True)
    np.testing.assert_array_equal(found["n"], np.array([False, True]), strict=True)


def run(model, inputs):
    """A run that fails, and then a profile, which fails alike if the engine is still usable."""
    return f"""const engine = await ferrule.load(url + "/{model}.onnx");
      await engine.run({inputs}).catch(() => engine.profile({inputs}));"""


@pytest.mark.parametrize(
    ("code", "kind", "words"),
    [
        (
            'await ferrule.load(url + "/no.onnx?key=secret")',
            "file",
            "no.onnx: the server answered 404",
        ),
        ('await ferrule.load(url + "/page.html")', "file", "a page, not the file"),
        ('await ferrule.load(url + "/lost.onnx")', "file", "lost.data"),
        ('await ferrule.load(url + "/climbing.onnx")', "invalid_model", "outside"),
        ('await ferrule.load(url + "/unknown.onnx")', "unsupported", "Frobnicate"),
        ('await ferrule.load(new File(["GGUF"], "chat.bin"))', "invalid_model", "chat.bin"),
        ("await ferrule.load(new Uint8Array())", "invalid_model", "empty"),
        ("await ferrule.load(undefined)", "invalid_argument", "not undefined"),
        ("await ferrule.load(url, { signal: AbortSignal.abort() })", "cancelled", "stopped"),
        ("await ferrule.load(url, { thread: 2 })", "invalid_argument", 'no option "thread"'),
        ("await ferrule.load(url, null)", "invalid_argument", "cannot be null"),
        ("await ferrule.load(url, { signal: new AbortController() })", "invalid_argument", "Abort"),
        ('await ferrule.load(await fetch(url + "/no.onnx"))', "invalid_argument", "Response"),
        ("await ferrule.load(url, { threads: 1.5 })", "invalid_argument", "threads"),
        ("await ferrule.load(new Uint8Array(), { wasmFolder: url })", "file", "ferrule.wasm"),
        (run("doubler", "{ x: [1, 2, 3] }"), "invalid_argument", 'input "x": it has 3 elements'),
        (run("doubler", "{ x: new Float64Array(2) }"), "invalid_argument", "float64"),
        (run("doubler", "{ z: [1, 2] }"), "invalid_argument", '"z"'),
        (run("doubler", "{}"), "invalid_argument", '"x"'),
        (run("doubler", "[[1, 2]]"), "invalid_argument", "by name"),
        (run("ids", "{ small: [1, 256] }"), "invalid_argument", "256, which uint8 cannot hold"),
        (run("ids", "{ ids: [0.5] }"), "invalid_argument", "0.5, which int64 cannot hold"),
        (run("picture", "{ x: new Float32Array(12) }"), "invalid_argument", "{ data, shape }"),
        # The first size is 4 bytes more than 2 ** 32. The second allocation is in an arena.
        (run("fill", "{ size: [1, 2 ** 30 + 1] }"), "limit", "out of memory"),
        (
            run("free", "{ a: new Float32Array(32768), b: new Float32Array(32769) }"),
            "limit",
            "out of memory",
        ),
        (
            'const e = await ferrule.load(url + "/doubler.onnx"); e.dispose(); e.dispose(); '
            "await e.run({ x: [1, 2] })",
            "invalid_argument",
            "disposed",
        ),
    ],
)
def test_failures_reject_and_leave_the_module_usable(code, kind, words, tab, url):
    is_ours, found_kind, message, doubled = tab.evaluate(FAILURE.format(code), url)
    assert (is_ours, found_kind, doubled) == (True, kind, [2, 4]), message
    assert words in message
    assert "secret" not in message


def test_weights_that_the_server_forbids_are_not_only_called_missing(tab, url):
    tab.route("**/lost.data", lambda route: route.fulfill(status=403), times=1)
    code = FAILURE.format('await ferrule.load(url + "/lost.onnx")')
    _, kind, message, _ = tab.evaluate(code, url)
    assert kind == "file"
    assert '403 for "lost.data"' in message


def test_a_broken_connection_rejects(tab, url):
    tab.route("**/cut.onnx", lambda route: route.abort())
    _, kind, message, _ = tab.evaluate(FAILURE.format('await ferrule.load(url + "/cut.onnx")'), url)
    assert kind == "file"
    assert "cut.onnx" in message


@pytest.mark.parametrize("options", ["{ signal }", "{ request: { signal } }"])
def test_a_signal_does_not_wait_for_the_module(options, page, url):
    script = f"""async (url) => {{
      const {{ load }} = await import("/ferrule/ferrule.js");
      const model = await (await fetch(url)).blob();
      window.fetch = () => new Promise(() => {{}});
      const signal = AbortSignal.timeout(50);
      const late = new Promise((resolve) => setTimeout(resolve, 10000, "still waiting"));
      return Promise.race([late, load(model, {options}).catch((error) => error.kind)]);
    }}"""
    assert page.evaluate(script, f"{url}/doubler.onnx") == "cancelled"


def test_a_failure_stops_the_other_fetches(page):
    script = """async () => {
      const { load } = await import("/ferrule/ferrule.js");
      let signal;
      window.fetch = async (url, options) => {
        if (url.pathname.endsWith(".wasm")) return new Response(null, { status: 500 });
        signal = options.signal;
        return new Promise(() => {});
      };
      return [await load("slow.onnx").catch((error) => error.kind), signal?.aborted];
    }"""
    assert page.evaluate(script) == ["file", True]


def test_an_engine_runs_after_its_memory_ran_out(tab, url):
    engine = RemoteEngine(tab, f"{url}/fill.onnx")
    assert tab.evaluate("engine.run({ size: [1, 5e8 + 4e7] }).catch((e) => e.kind)") == "limit"
    assert engine.run({"size": np.array([2, 2])})["y"] == 0


def test_threads_need_isolation(tab, url):
    engine = RemoteEngine(tab, f"{url}/doubler.onnx", threads=4)
    assert engine.threads == 1
    assert "cross-origin isolated" in engine.notices[0]


def test_one_thread_serves_where_workers_are_forbidden(browser, isolated_site, folder):
    page = open_page(browser, isolated_site)
    page.evaluate(
        """document.head.append(Object.assign(document.createElement("meta"),
             { httpEquiv: "Content-Security-Policy", content: "worker-src 'none'" }))"""
    )
    engine = RemoteEngine(page, (folder / "doubler.onnx").read_bytes(), threads=2)
    assert engine.threads == 1
    assert "could not start" in engine.notices[0]
    assert engine.run({"x": np.ones((1, 2), np.float32)})["y"].tolist() == [[2, 2]]


def test_threads_end_if_the_module_cannot_start(node, folder):
    script = """
      import { load } from "ferrule";
      WebAssembly.instantiate = () => Promise.reject(new RangeError("out of memory"));
      setTimeout(() => process.exit(1), 20000).unref();
      console.log(await load(process.argv[2], { threads: 2 }).catch((error) => error.kind));"""
    assert node(script, folder / "doubler.onnx").split() == ["limit"]


def test_an_engine_with_threads_is_collected_after_dispose(node, folder):
    script = """
      import { setFlagsFromString } from "node:v8";
      import { runInNewContext } from "node:vm";
      import { load } from "ferrule";
      setFlagsFromString("--expose-gc");
      const { instantiate } = WebAssembly;
      let made;
      WebAssembly.instantiate = async (...given) => {
        const instance = await instantiate(...given);
        made = new WeakRef(instance);
        return instance;
      };
      await load(process.argv[2], { threads: 2 }).then((engine) => engine.dispose());
      for (let i = 0; i < 50 && made.deref(); ++i) {
        await new Promise((resolve) => setTimeout(resolve, 50));
        runInNewContext("gc")();
      }
      console.log(made.deref() ? "kept" : "collected");"""
    assert node(script, folder / "doubler.onnx").split() == ["collected"]


def test_a_bundler_cannot_take_in_the_threads_script(package):
    """Bundled glue would make each thread run the whole bundle, and `load` wait for ever."""
    for script in package.glob("*.js"):
        assert not re.search(r'(from |import\()"\./glue-threads', script.read_text()), script


def test_layouts(tab):
    x = np.arange(48, dtype=np.int32).reshape(2, 2, 3, 4)
    last, first = tab.evaluate(
        """() => {
          const data = Int32Array.from(Array(48).keys());
          const last = ferrule.toNHWC({ shape: [2, 2, 3, 4], data });
          return [encode(last), encode(ferrule.toNCHW(last))];
        }"""
    )
    np.testing.assert_array_equal(from_page(json.loads(last)), x.transpose(0, 2, 3, 1), strict=True)
    np.testing.assert_array_equal(from_page(json.loads(first)), x, strict=True)


def preprocessed(tab, picture, options, argument=None):
    script = f"""async ([url, options]) => {{
      const image = Object.assign(new Image(), {{ src: url }});
      return encode((await engine.preprocess({picture}, options)).tensor);
    }}"""
    return from_page(json.loads(tab.evaluate(script, [argument, options])))


@pytest.mark.parametrize(
    "picture",
    [
        "image",
        "await (await fetch(url)).blob()",
        "await image.decode().then(() => createImageBitmap(image))",
        "await image.decode().then(() => new VideoFrame(image, { timestamp: 0 }))",
        """await image.decode().then(() => {
             const canvas = document.createElement("canvas");
             Object.assign(canvas, { width: 53, height: 37 });
             canvas.getContext("2d").drawImage(image, 0, 0);
             return canvas; })""",
    ],
)
@pytest.mark.parametrize("preset", ["imagenet", "yolox"])
def test_pictures_become_what_they_do_natively(picture, preset, tab, url, folder):
    pixels = np.random.default_rng(0).integers(0, 256, (37, 53, 4), np.uint8)
    pixels[..., 3] = np.where(pixels[..., 3] < 50, 0, 255)
    Image.fromarray(pixels).save(folder / "noise.png")
    RemoteEngine(tab, f"{url}/picture.onnx")
    options = {"preset": preset, "width": 32, "height": 24}
    found = preprocessed(tab, picture, options, f"{url}/noise.png")
    expected = Preprocessor(preset=preset, size=(32, 24))(read_picture(folder / "noise.png"))
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("picture", ["image", "await (await fetch(url)).blob()"])
def test_a_photograph_is_turned_upright(picture, tab, url, folder):
    pixels = np.zeros((32, 64, 3), np.uint8)
    pixels[:16, :32] = 255
    exif = Image.Exif()
    exif[0x0112] = 6  # To be shown a quarter turn clockwise.
    Image.fromarray(pixels).save(folder / "turned.jpg", exif=exif)
    RemoteEngine(tab, f"{url}/picture.onnx")
    found = preprocessed(tab, picture, {"width": 2, "height": 2}, f"{url}/turned.jpg")
    np.testing.assert_allclose(found[0, 0], [[0, 1], [0, 0]], atol=0.05)


@pytest.mark.parametrize("name", ["NV12", "I420"])
def test_a_frames_planes_become_what_they_do_natively(name, tab, url):
    planes = np.random.default_rng(1).integers(16, 236, (45, 44), np.uint8)
    RemoteEngine(tab, f"{url}/picture.onnx")
    frame = f"""new VideoFrame(new Uint8Array({planes.ravel().tolist()}), {{ format: "{name}",
      codedWidth: 44, codedHeight: 30, timestamp: 0, colorSpace:
        {{ matrix: "bt709", primaries: "bt709", transfer: "bt709", fullRange: false }} }})"""
    found = preprocessed(tab, frame, {"width": 20, "height": 16, "scale": 1})
    expected = Preprocessor(size=(20, 16), scale=1)(planes, name.lower(), matrix="bt709")
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("new ImageData(4, 4), { width: 4, height: 4, std: 1 }", '"std"'),
        ("new ImageData(4, 4), { width: 4, height: 4, mean: 1 }", "mean cannot be 1"),
        ("new ImageData(4, 4), { width: 4, height: 4, mean: [1, 2, 3, 4] }", "mean cannot be"),
        ("new ImageData(4, 4), { width: 4.5, height: 4 }", "width cannot be 4.5"),
        ("new ImageData(4, 4)", "Give a size"),
        ("{ width: 4, height: 4, data: new Uint8Array(5) }", "needs 64 bytes"),
        ("{ width: 4, height: 4, data: null }", "must be a Uint8Array"),
        ('new Blob(["text"])', "cannot be read"),
        ('"cat.png"', "not a picture"),
    ],
)
def test_bad_pictures_and_options_are_named(arguments, words, tab, url):
    RemoteEngine(tab, f"{url}/picture.onnx")
    assert words in tab.evaluate(f"engine.preprocess({arguments}).catch((e) => e.message)")


def test_a_detector_in_a_worker_finds_what_it_does_natively(browser, isolated_site, shared):
    page = open_page(browser, isolated_site)
    data = isolated_site.mount("shared", shared)
    code = f"""
      import {{ load }} from "{isolated_site.url}/ferrule/ferrule.js";
      const engine = await load("{data}/models/yolox_nano.onnx", {{ threads: 2 }});
      const picture = await (await fetch("{data}/media/coffee.png")).blob();
      const {{ tensor, placement }} = await engine.preprocess(picture, {{ preset: "yolox" }});
      const inputs = {{ [engine.inputs[0].name]: tensor }};
      const boxes = engine.decodeBoxes(await engine.run(inputs), placement, {{ preset: "yolox" }});
      postMessage([boxes, await engine.profile(inputs)]);"""
    boxes, steps = page.evaluate(
        """(code) => new Promise((resolve, reject) => {
          const url = URL.createObjectURL(new Blob([code], { type: "text/javascript" }));
          const worker = new Worker(url, { type: "module" });
          worker.onmessage = ({ data }) => resolve(data);
          worker.onerror = ({ message }) => reject(message);
        })""",
        code,
    )
    (frame,) = detect(
        shared / "models/yolox_nano.onnx", shared / "media/coffee.png", preset="yolox"
    )
    expected = frame.detections
    assert expected
    assert [box["label"] for box in boxes] == [each.label for each in expected]
    np.testing.assert_allclose([b["box"] for b in boxes], [e.box for e in expected], atol=0.01)
    assert sum(step["flops"] for step in steps) > 1e9
    assert all(step["name"] and step["milliseconds"] >= 0 for step in steps)


@pytest.mark.parametrize("threads", [1, 2])
def test_node_reads_paths_and_ends_by_itself(threads, node, folder):
    script = """
      import { readFileSync } from "node:fs";
      import { load } from "ferrule";
      const [folder, threads] = [process.argv[2], Number(process.argv[3])];
      const engine = await load(`${folder}/outside.onnx`, { threads });
      const other = await load(readFileSync(`${folder}/doubler.onnx`), { threads });
      console.log(engine.threads, (await engine.run({ x: [1] })).y.data[7]);
      engine.dispose();
      console.log((await other.run({ x: [1, 2] })).y.data[1]);
      console.log(await load("missing.onnx", { threads }).catch((error) => error.kind));"""
    assert node(script, folder, threads).split() == [str(threads), "8", "4", "file"]


def test_node_follows_a_link_only_to_beside_the_model(node, folder, tmp_path):
    for name in ("linked", "copied"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "big #1.data").symlink_to(folder / "big #1.data")
    (tmp_path / "linked/model.onnx").symlink_to(folder / "outside.onnx")
    shutil.copy(folder / "outside.onnx", tmp_path / "copied/model.onnx")
    script = """
      import { load } from "ferrule";
      const open = (name) => load(`${process.argv[2]}/${name}/model.onnx`, { threads: 1 });
      console.log((await (await open("linked")).run({ x: [1] })).y.data[7]);
      console.log(await open("copied").catch((error) => error.kind));"""
    assert node(script, tmp_path).split() == ["8", "invalid_model"]


def test_threads_in_node_leave_the_programs_worker_alone(node, folder):
    script = """
      import { load } from "ferrule";
      globalThis.Worker = "mine";
      const engine = await load(`${process.argv[2]}/doubler.onnx`, { threads: 2 });
      console.log(engine.threads, Worker);"""
    assert node(script, folder).split() == ["2", "mine"]


def test_the_package_has_its_version_and_types(node, package):
    assert json.loads((package / "package.json").read_text())["version"] == ferrule.__version__
    assert (package / "licenses/emscripten.txt").stat().st_size > 0
    (node.project / "user.ts").write_text(
        """import { load, toNHWC, type Tensor } from "ferrule";
        const engine = await load("model.onnx", { onProgress: ({ done }) => done.toFixed() });
        const { tensor } = await engine.preprocess(new Image(), { preset: "imagenet" });
        const outputs: Record<string, Tensor> = await engine.run({ x: toNHWC(tensor), y: [1, 2] });
        await engine.run({ x: "text" });"""
    )
    flags = "--strict --noEmit --target es2022 --module es2022 --moduleResolution node user.ts"
    done = subprocess.run(
        [shutil.which("tsc"), *flags.split()], cwd=node.project, capture_output=True, text=True
    )
    errors = [line for line in done.stdout.splitlines() if "error" in line]
    assert [line.split(",")[0] for line in errors] == ["user.ts(5"], done.stdout


def test_each_notice_of_the_decoder_comes_once(tab, url, folder):
    graph = """g (float[1, 3, 32, 32] x) => (y) <int64[3] shape = {1, 21, 85}>
        { y = ConstantOfShape(shape) }"""
    onnx.save(parse(graph), folder / "blind.onnx")
    notices = tab.evaluate(
        """async (url) => {
          const notices = [];
          const onNotice = (text) => notices.push(text);
          const engine = await ferrule.load(url + "/blind.onnx", { onNotice, threads: 1 });
          const { tensor, placement } = await engine.preprocess(new ImageData(32, 32), {});
          const outputs = await engine.run({ x: tensor });
          for (const score of [0.3, 0.3, 0.4]) {
            engine.decodeBoxes(outputs, placement, { preset: "yolov8", decoder: "yolox", score });
          }
          engine.dispose();
          return notices;
        }""",
        url,
    )
    assert [("YOLOX" in text, "COCO" in text) for text in notices] == [(True, False), (False, True)]

"""What Paddle.js's model packages and first-generation programs use, beyond a plain Runner."""

import json

import numpy as np
import paddlejs_detectors
import pytest
from locations import SHARED
from paddlejs_cases import ATOL, RTOL, read_cases, read_ppm
from paddlejs_writer import model, op, sample, take_weights, write, write_chunks

CASES = [case for case in read_cases(SHARED) if case.is_usable]
PRELUDE = """
    const { default: Paddle, env, IO, Runner, Utils } = await import("/ferrule/paddlejs.js");
    const failure = async (work) => {
        try { await work(); } catch (error) { return `${error.kind}: ${error.message}`; }
        return "no error";
    };
    const canvasOf = (rows) => {
        const canvas = document.createElement("canvas");
        Object.assign(canvas, { width: rows[0].length, height: rows.length });
        const levels = new Uint8ClampedArray(rows.flat().flatMap((p) => [...p, 255].slice(0, 4)));
        canvas.getContext("2d").putImageData(new ImageData(levels, canvas.width), 0, 0);
        return canvas;
    };
"""
A, B, WHITE, BLACK = [255, 51, 0], [0, 102, 204], [255] * 3, [0] * 3
MEAN, STD = [0.1, 0.2, 0.3], [0.5, 1, 2]
X, W = sample(1, 3, 2, 4), sample(5, 3, 1, 1)
Y = np.einsum("nchw,oc->nohw", X, W[..., 0, 0])


@pytest.fixture(scope="module")
def script(browser, site):
    """Runs the body of an async function, whose argument is `given`, in one page for all tests."""
    page = browser.new_page()
    page.goto(site.url)
    yield lambda body, given=None: page.evaluate(f"async (given) => {{{PRELUDE}{body}}}", given)
    page.close()


@pytest.fixture
def url(site, tmp_path):
    """Where the page finds the test's own folder."""
    return site.mount(tmp_path.name, tmp_path) + "/"


def mixer(**extra):
    """A 1x1 convolution from X to Y, in the first generation's shapes without the batch."""
    ops = [op("conv2d", {"Input": "image", "Filter": "w"})]
    return model(ops, {"image": X.shape[1:], "y": Y.shape[1:]}, {"w": W}, "image", **extra)


def channels_last(array):
    return array.reshape((1,) * (4 - array.ndim) + array.shape).transpose(0, 2, 3, 1).ravel()


@pytest.mark.parametrize(
    ("declared", "stated", "expected"),
    [
        ([1, 3, 2, 4], None, {"fc": 3, "fh": 2, "fw": 4}),
        ([1, 1, 2, 4], {"fh": 9, "fw": 9}, {"fc": 1, "fh": 2, "fw": 4}),
        ([1, 3, -1, -1], {"fh": 5, "fw": 6}, {"fc": 3, "fh": 5, "fw": 6}),
        ([1, 3, -1, -1], None, {}),
    ],
)
def test_feed_shape_is_known_after_init(script, declared, stated, expected):
    body = """
        const runner = new Runner({ ...given, needPreheat: false });
        const before = runner.feedShape;
        await runner.init();
        return [before, runner.feedShape];"""
    content = model([op("relu", "x")], {"x": declared, "y": declared})
    assert script(body, {"modelObj": {"model": content}, "feedShape": stated}) == [{}, expected]


@pytest.mark.parametrize(
    ("options", "picture", "fed"),
    [
        ({}, [[A, B]], [[WHITE] * 2, [A, B], [WHITE] * 2]),
        ({"fill": "red"}, [[A]], [[[255, 0, 0], A, [255, 0, 0]]]),
        ({"bgr": True}, [[A, B]], [[A[::-1], B[::-1]]]),
        ({"keepRatio": False}, [[A, B]], [[A, B]] * 3),
        ({"scale": 2}, [[A, B, A, B]] * 2, [[B, A]] * 2),
        ({"scale": 1}, [[A, [*B, 0]]], [[BLACK] * 4, [BLACK, A, WHITE, BLACK], [BLACK] * 4]),
        ({"scale": 1.5}, [[A]], [[BLACK] * 4, *[[BLACK, A, BLACK, BLACK]] * 2, [BLACK] * 4]),
    ],
)
@pytest.mark.parametrize("source", ["canvas", "ImageData"])
def test_the_media_processor_makes_a_feed_at_once(script, options, picture, fed, source):
    height, width, _ = np.shape(fed)
    body = """
        const { options, picture, size, source } = given;
        let media = canvasOf(picture);
        if (source === "ImageData") {
            media = media.getContext("2d").getImageData(0, 0, media.width, media.height);
        }
        const { mediaProcessor } = new Runner({ modelPath: "unused" });
        const [{ data, shape, name }] = mediaProcessor.process(media, options, size);
        return [[...data], shape, name];"""
    given = {"options": {**options, "mean": MEAN, "std": STD}, "picture": picture, "source": source}
    data, shape, name = script(body, {**given, "size": {"fh": height, "fw": width}})
    assert (shape, name) == ([1, 3, height, width], "image")
    expected = (np.array(fed) / 255 - MEAN) / STD
    np.testing.assert_allclose(data, expected.transpose(2, 0, 1).ravel(), atol=1e-6)


def test_rgba_values_are_normalized_in_each_generations_order(script):
    first, second = script("""
        const levels = [0, 64, 128, 9, 192, 224, 32, 9];
        const options = { targetShape: [1, 3, 1, 2], normalizeType: 1, std: [1, 1, 0.5] };
        const { mediaProcessor } = new Runner({ modelPath: "unused" });
        return [[...new IO().allReshapeToRGB(levels, options)],
                [...mediaProcessor.allReshapeToRGB({ data: levels }, options)]];""")
    assert first == [-1, -0.5, 0, 0.5, 0.75, -1.5]
    assert second == [-1, 0.5, -0.5, 0.75, 0, -1.5]


def test_a_detector_gives_a_row_for_each_detection(script, url, tmp_path):
    content = paddlejs_detectors.detector()
    write({**content, "chunkNum": write_chunks(content, tmp_path, 100)}, tmp_path)
    picture = np.random.default_rng(1).integers(0, 256, (*paddlejs_detectors.SIDES, 3))
    body = """
        env.set("webgl_pack_output", true);
        const config = { modelPath: given.url, mean: [0.5, 0.5, 0.5] };
        const runner = new Runner(config);
        await runner.init();
        const canvas = canvasOf(given.picture);
        const feed = runner.mediaProcessor.process(canvas, config, runner.feedShape);
        return [await runner.predict(canvas), await runner.predictWithFeed(feed)];"""
    expected = paddlejs_detectors.detect((picture / 255 - 0.5).transpose(2, 0, 1))
    assert len(expected) > 1
    for rows in script(body, {"url": url, "picture": picture.tolist()}):
        np.testing.assert_allclose(rows, expected, RTOL, ATOL, strict=True)


def test_a_detector_that_finds_nothing_gives_no_rows(script):
    content = paddlejs_detectors.detector()
    content["postOps"][0]["attrs"]["score_threshold"] = 1
    assert script("return new Runner({ modelObj: { model: given } }).init();", content) == []


@pytest.mark.parametrize("storage", ["inline", "named", "counted", "probed", "json"])
def test_a_paddle_loads_and_executes(script, url, tmp_path, storage):
    content, options = mixer(), {}
    if storage == "json":
        (tmp_path / "w.json").write_text(json.dumps(take_weights(content)["w"].tolist()))
        options = {"multipart": True, "dataType": "json"}
    elif storage != "inline":
        count = write_chunks(content, tmp_path, 24)
        options = {"multipart": True, "dataType": "binary"}
    if storage in ("named", "counted"):
        for number in range(1, count + 1):
            (tmp_path / f"chunk_{number}.dat").rename(tmp_path / f"part{number - 1}.bin")
        options["options"] = {"fileCount": count} if storage == "named" else {}
        content |= {"chunkNum": count} if storage == "counted" else {}
    write(content, tmp_path)
    body = """
        const { url, options, pixels, planes, shape } = given;
        if (options.options) options.options.getFileName = (i) => `part${i - 1}.bin`;
        const paddle = new Paddle({ urlConf: { dir: url, main: "model.json" }, options });
        const model = await paddle.load();
        const data = new Float32Array(pixels);
        const first = model.execute({ input: [{ name: "image", shape, data }] });
        const second = model.execute({ input: [{ name: "pixel", shape, data: planes }] });
        const blank = model.execute({ input: [{ data: data.fill(0) }] });
        const results = [await first.read(), await second.read(), await blank.read()];
        paddle.dispose();
        return results;"""
    feeds = {"pixels": channels_last(X).tolist(), "planes": X.ravel().tolist(), "shape": X.shape}
    results = script(body, {"url": url, "options": options, **feeds})
    np.testing.assert_allclose(results, np.outer([1, 1, 0], channels_last(Y)), RTOL, ATOL)


@pytest.mark.parametrize(
    ("params", "picture", "fed"),
    [
        ({"targetSize": {"width": 2, "height": 2}}, [[A, B]], [[A, B], [BLACK] * 2]),
        ({"targetSize": {"width": 2, "height": 1}, "gapFillWith": "#fff"}, [[A]], [[A, WHITE]]),
        ({"targetSize": {"width": 2, "height": 2}, "scale": 2}, [[A, B, A, B]] * 2, [[B, A]] * 2),
        ({"scale": 2}, [[A, B]], [[A, B]] * 2),
    ],
)
@pytest.mark.parametrize("bgr", [False, True])
def test_io_makes_a_feed_in_nhwc(script, params, picture, fed, bgr):
    shape = [1, 3, *np.shape(fed)[:2]]
    body = """
        const [feed] = new IO().process({ input: canvasOf(given.picture), params: given.params });
        return [[...feed.data], feed.shape, feed.name, [...feed.canvas.data]];"""
    params = {**params, "targetShape": shape, "mean": MEAN, "std": STD, "bgr": bgr}
    data, *labels, own = script(body, {"params": params, "picture": picture})
    assert labels == [shape, "image"]
    np.testing.assert_array_equal(np.reshape(own, (-1, 4))[:, :3], np.reshape(picture, (-1, 3)))
    expected = (np.array(fed) / (1 if bgr else 255) - MEAN) / STD
    np.testing.assert_allclose(data, (expected[..., ::-1] if bgr else expected).ravel(), 1e-6, 1e-6)


def test_utils(script):
    x = np.arange(48).reshape(2, 2, 3, 4)
    body = """
        return [Utils.nchw2nhwc(given, [2, 2, 3, 4]), Utils.nhwc2nchw(given, [2, 2, 3, 4]),
                Utils.getMaxItem([1, 7, 7, 2])];"""
    assert script(body, x.ravel().tolist()) == [
        x.transpose(0, 2, 3, 1).ravel().tolist(),
        x.transpose(0, 3, 1, 2).ravel().tolist(),
        {"value": 7, "index": 1},
    ]


@pytest.fixture(scope="module")
def config_of(site, shared):
    root = site.mount("paddlejs", shared / "paddlejs")
    folder = shared / "paddlejs"
    return lambda path: {"dir": f"{root}/{path.parent.relative_to(folder)}/", "main": path.name}


@pytest.mark.parametrize(
    "case", [case for case in CASES if case.name.startswith("unit-v1")], ids=lambda case: case.name
)
def test_a_unit_file_runs_through_the_graph(script, config_of, case):
    body = """
        const { graph } = await new Paddle({ urlConf: given, options: { test: true } }).load();
        for (const operator of graph.weightMap) graph.buildOpData(operator);
        graph.execute_(graph.weightMap[0]);
        const result = await graph.inst.read();
        graph.dispose();
        return [Utils.formatReadData(result), graph.data];"""
    result, data = script(body, config_of(case.path))
    *_, expected = case.expected().values()
    np.testing.assert_allclose(result, channels_last(expected), RTOL, ATOL)
    assert data == json.loads(case.path.read_bytes())


def test_a_first_generation_model_gives_the_manifests_values(script, config_of):
    (case,) = [case for case in CASES if case.name == "humanseg"]
    recipe, shape = case.entry["reference"]["preprocess"], case.entry["input"]["shape"]
    params = {"scale": shape[-1], "targetShape": shape, "bgr": True, "mean": recipe["mean"][::-1]}
    body = """
        const { urlConf, params, picture } = given;
        const options = { multipart: true, dataType: "binary" };
        const paddle = await new Paddle({ urlConf, options }).load();
        const input = new IO().process({ input: canvasOf(JSON.parse(picture)), params });
        return JSON.stringify(await paddle.execute({ input }).read());"""
    given = {
        "urlConf": config_of(case.path),
        "params": params,
        "picture": json.dumps(read_ppm(case.path.parent / "input.ppm").tolist()),
    }
    (expected,) = case.expected().values()
    np.testing.assert_allclose(json.loads(script(body, given)), channels_last(expected), RTOL, ATOL)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("new Paddle({})", "invalid_argument: a Paddle needs a urlConf"),
        ("paddleOf({ formatLayout: 'NHWC' })", "unsupported: Ferrule cannot honour the formatL"),
        ("paddleOf({}).execute({})", "Call load and wait for it"),
        ("paddleOf({}, 'none.json').load()", "file: "),
        ("paddleOf({}, 'broken.json').load()", "invalid_model: "),
        ("paddleOf(uncounted).load()", "so give a fileCount"),
        ("loaded.graph.inst.read()", "Call execute first"),
        ("loaded.execute({ input: [] })", "give execute a feed"),
        ("loaded.execute({ input: [{ data: [1, 2] }] })", "2 numbers do not fill"),
        ("loaded.execute({ input: [{ name: 'p', data: [1], shape: [1] }] }).read()", '"image"'),
        ("loaded.graph.execute_(loaded.graph.weightMap[1])", "runs only whole models"),
        ("new IO().process({ input: dot, params: {} })", "need a targetSize or a scale"),
        ("new IO().process({ input: dot, params: { gray: true } })", "cannot honour gray"),
        ("new IO().process({ input: dot, params: { scale: 1 } })", "targetShape must be"),
        ("media.process(dot, {}, {})", "needs a feedShape"),
        ("media.process(new Image(), {}, { fh: 1, fw: 1 })", "Wait until it has loaded"),
        ("media.process({ width: 1, height: 1 }, {}, { fh: 1, fw: 1 })", "cannot be read"),
        ("media.process(dot, { mean: [0] }, { fh: 1, fw: 1 })", "in mean and in std"),
        ("media.allReshapeToRGB([1], { targetShape: [1, 3, 1, 2] })", "needs 8 RGBA values"),
        ("env.set('webgl_feed_process', true)", "the option webglFeedProcess"),
    ],
)
def test_misuse_is_refused_with_the_cause(script, url, tmp_path, call, cause):
    write(mixer(), tmp_path)
    (tmp_path / "broken.json").write_text('{"ops": [')
    body = """
        const paddleOf = (options, main = "model.json") =>
            new Paddle({ urlConf: { dir: given, main }, options });
        const uncounted = { multipart: true, dataType: "binary", options: { getFileName: String } };
        const loaded = await paddleOf({}).load();
        const media = new Runner({ modelPath: "unused" }).mediaProcessor;
        const dot = canvasOf([[[1, 2, 3]]]);"""
    assert cause in script(f"{body} return failure(() => {call});", url)


def test_a_paddle_works_in_node(node, tmp_path):
    content = mixer()
    write_chunks(content, tmp_path, 24)
    write(content, tmp_path)
    program = """
        import { Paddle } from "ferrule/paddlejs";
        const urlConf = { dir: process.argv[2], main: "model.json" };
        const paddle = await new Paddle({ urlConf }).load();
        const input = [{ data: JSON.parse(process.argv[3]) }];
        console.log(JSON.stringify(await paddle.execute({ input }).read()));
        paddle.dispose();
    """
    printed = node(program, f"{tmp_path}/", channels_last(X).tolist())
    np.testing.assert_allclose(json.loads(printed), channels_last(Y), RTOL, ATOL)

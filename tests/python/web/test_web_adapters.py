"""The stand-ins for onnxruntime-web and Paddle.js, in Chromium and Node."""

import base64
import json

import numpy as np
import onnx
import pytest
from locations import SHARED
from onnx import helper
from paddlejs_cases import ATOL, RTOL, read_cases
from support import make_model, parse

CASES = [case for case in read_cases(SHARED) if case.is_usable]
PAIR = parse("""
    pair (float[N, 2] x, int64[2] k) => (float[N, 2] y, int64[2] twice) {
        y = Relu(x)
        twice = Add(k, k)
    }""")
PRELUDE = """
    const ort = await import("/ferrule/ort.js");
    const { Runner } = await import("/ferrule/paddlejs.js");
    const { InferenceSession, Tensor } = ort;
    ort.env.wasm = {};
    const warnings = [];
    console.warn = (text) => warnings.push(text);
    const plain = (t) => [t.type, t.dims, Array.from(t.data, (v) => v.length ? v : Number(v))];
    const failure = async (work) => {
        try { await work(); } catch (error) { return `${error.kind}: ${error.message}`; }
        return "no error";
    };
    const feeds = { x: new Tensor("float32", [1, -2], [1, 2]), k: new Tensor("int64", [3, 4]) };
"""


@pytest.fixture(scope="module")
def folder(site, tmp_path_factory):
    """What the pages find under /files."""
    folder = tmp_path_factory.mktemp("files")
    site.mount("files", folder)
    onnx.save(PAIR, folder / "pair.onnx")
    return folder


@pytest.fixture(scope="module")
def script(browser, site, folder):
    """Runs the body of an async function, whose argument is `given`, in one page for all tests."""
    page = browser.new_page()
    page.goto(site.url)
    yield lambda body, given=None: page.evaluate(f"async (given) => {{{PRELUDE}{body}}}", given)
    page.close()


def test_a_session_describes_and_runs_its_model(script):
    names, metadata, outputs, released = script("""
        const session = await InferenceSession.create("/files/pair.onnx", {
            executionProviders: ["wasm"], graphOptimizationLevel: "all", enableProfiling: false });
        const outputs = await session.run(feeds, { tag: "first" });
        await session.release();
        return [[session.inputNames, session.outputNames],
                [session.inputMetadata[0], session.outputMetadata[1]],
                Object.values(outputs).map(plain), await failure(() => session.run(feeds))];""")
    assert names == [["x", "k"], ["y", "twice"]]
    assert metadata == [
        {"name": "x", "isTensor": True, "type": "float32", "shape": ["N", 2]},
        {"name": "twice", "isTensor": True, "type": "int64", "shape": [2]},
    ]
    assert outputs == [["float32", [1, 2], [1, 0]], ["int64", [2], [6, 8]]]
    assert "disposed" in released


@pytest.mark.parametrize(
    "arguments",
    ["bytes", "bytes.buffer", "padded.subarray(3, -2)", "padded.buffer, 3, bytes.length, {}"],
)
def test_a_session_is_created_from_bytes(script, arguments):
    assert script(f"""
        const bytes = new Uint8Array(await (await fetch("/files/pair.onnx")).arrayBuffer());
        const padded = new Uint8Array([9, 9, 9, ...bytes, 9, 9]);
        const session = await InferenceSession.create({arguments});
        return plain((await session.run(feeds)).y)[2];""") == [1, 0]


def test_fetches_choose_outputs_and_receive_them(script):
    assert script("""
        const session = await InferenceSession.create("/files/pair.onnx");
        const into = new Tensor(new Float32Array(2), [1, 2]);
        const { y } = await session.run(feeds, { y: into }, {});
        return [Object.keys(await session.run(feeds, ["twice"])),
                Object.keys(await session.run(feeds, { y: null })), y === into, [...into.data]];
    """) == [["twice"], ["y"], True, [1, 0]]


def test_the_forms_of_a_tensor(script):
    tensors, shares = script("""
        const floats = new Float32Array([1, 2, 3, 4]);
        const tensors = [
            new Tensor(floats), new Tensor(floats, [2, 2]).reshape([4, 1]),
            new Tensor(new Uint8ClampedArray([7])), new Tensor([true, false]),
            new Tensor(["a", "b"], [1, 2]), new Tensor("int64", [5n], []),
            new Tensor("int32", [1.9]), new Tensor("bool", new Uint8Array([1])),
            new Tensor("float16", new Uint16Array([0x3e00])), new Tensor("float32", [], [0, 3])];
        const { size, location } = tensors[1];
        return [tensors.map(plain), [await tensors[1].getData() === floats, size, location]];""")
    assert tensors == [
        ["float32", [4], [1, 2, 3, 4]],
        ["float32", [4, 1], [1, 2, 3, 4]],
        ["uint8", [1], [7]],
        ["bool", [2], [1, 0]],
        ["string", [1, 2], ["a", "b"]],
        ["int64", [], [5]],
        ["int32", [1], [1]],
        ["bool", [1], [1]],
        ["float16", [1], [1.5]],
        ["float32", [0, 3], []],
    ]
    assert shares == [True, 4, "cpu"]


def test_other_element_types_pass_through_a_session(script, folder):
    graph = """g (float16[1] h, bool[1] b, string[1] s) => (x, y, z, list) {
        x = Add(h, h)  y = Not(b)  z = Identity(s)  list = SequenceConstruct(h) }"""
    onnx.save(parse(graph), folder / "types.onnx")
    outputs, refusal = script("""
        const session = await InferenceSession.create("/files/types.onnx");
        const inputs = {
            h: new Tensor("float16", [1.5]), b: new Tensor([false]), s: new Tensor(["é"]) };
        return [Object.values(await session.run(inputs, ["x", "y", "z"])).map(plain),
                await failure(() => session.run(inputs))];""")
    assert outputs == [["float16", [1], [3]], ["bool", [1], [1]], ["string", [1], ["é"]]]
    assert '"list", which is not a tensor' in refusal


@pytest.mark.parametrize("path", ["w.bin", "./w.bin"])
def test_external_data_is_given_by_path(script, folder, path):
    weights = {"w": np.float32([10, 20])}
    model = make_model([helper.make_node("Add", ["x", "w"], ["y"])], {"x": weights["w"]}, ["y"])
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights["w"], "w"))
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "w.bin")
    model.graph.initializer[0].ClearField("raw_data")
    (folder / "external.onnx").write_bytes(model.SerializeToString())
    body = """
        const externalData = [{ path: given, data: new Float32Array([10, 20]).buffer }];
        const session = await InferenceSession.create("/files/external.onnx", { externalData });
        return plain((await session.run({ x: new Tensor("float32", [1, 2]) })).y)[2];"""
    assert script(body, path) == [11, 22]


def test_what_is_only_partly_honoured_gives_a_warning(script):
    warnings = script("""
        Object.assign(ort.env.wasm, { proxy: true, numThreads: 2, wasmPaths: "/ferrule/" });
        const executionProviders = [{ name: "webgpu" }, "wasm"];
        for (const logSeverityLevel of [undefined, 3]) {
            const options = { executionProviders, logSeverityLevel };
            await InferenceSession.create("/files/pair.onnx", options);
        }
        return warnings;""")
    for warning, cause in zip(warnings, ["proxy", "webgpu", "cross-origin"], strict=True):
        assert cause in warning


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("create({ executionProviders: ['webgl'] })", "unsupported: .* executionProviders webgl"),
        ("create({ enableProfiling: true })", "unsupported: .* enableProfiling"),
        ("create({ optimizedModelFilePath: 'x' })", "unsupported: .* optimizedModelFilePath"),
        ("create({ preferredOutputLocation: { y: 'gpu-buffer' } })", "unsupported: .*gpu-buffer"),
        ("(ort.env.wasm.wasmPaths = '/files', create())", "file: .* env.wasm.wasmPaths"),
        ("(ort.env.wasm.wasmPaths = { wasm: 'x' }, create())", "unsupported: .*wasmPaths"),
        ("(await create()).run(feeds, { terminate: true })", "unsupported: .* terminate"),
        ("(await create()).run(feeds, ['z'])", 'no output "z". There are: y, twice'),
        ("(await create()).run(feeds, [])", "fetches are empty"),
        ("(await create()).run(feeds, { y: feeds.k })", r"float32\[1,2\], but .* int64\[2\]"),
        ("(await create()).run({ x: feeds.x })", '"k"'),
        ("(await create()).run({ ...feeds, x: [1, 2] })", '"x" is not a Tensor'),
        ("(await create()).startProfiling()", "unsupported: .* startProfiling"),
        ("Tensor.fromImage(new ImageData(1, 1))", "unsupported: .*fromImage"),
        ("new Tensor('int4', new Uint8Array(1), [2])", 'unsupported: .*"int4"'),
        ("new Tensor('float32', [1, 2], [3])", "2 elements, but the shape 3 needs 3"),
        ("new Tensor('int64', new Int32Array(1))", "int64, but its data is a Int32Array"),
        ("new Tensor([1, 2])", "needs a type"),
        ("new Runner({})", "needs a modelPath"),
        ("new Runner({ modelPath: 'm', fill: '#f00' })", 'unsupported: .* fill "#f00"'),
        ("new Runner({ modelPath: 'm', plugins: { transforms: [{}] } })", "unsupported: .*plugins"),
        ("new Runner({ modelPath: 'm' }).predictWithFeed([1])", "Call init"),
        ("new Runner({ modelPath: '/files/no/' }).init()", "file: .*/model.json: .* 404"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(script, call, message):
    body = f"""
        const create = (options) => InferenceSession.create("/files/pair.onnx", options);
        const message = await failure(async () => {call});
        return new RegExp(given).test(message) || message;"""
    assert script(body, message) is True


def shifting_model(shape):
    """A Paddle.js model that adds a weight to each channel."""
    return {
        "chunkNum": 1,
        "ops": [
            {"type": "feed", "inputs": {"X": ["feed"]}, "outputs": {"Out": ["image"]}},
            {
                "type": "elementwise_add",
                "attrs": {"axis": 1},
                "inputs": {"X": ["image"], "Y": ["shift"]},
                "outputs": {"Out": ["y"]},
            },
            {"type": "fetch", "inputs": {"X": ["y"]}, "outputs": {"Out": ["fetch"]}},
        ],
        "vars": [
            {"name": "image", "shape": shape},
            {"name": "shift", "shape": [shape[1]], "persistable": True},
            {"name": "y", "shape": shape},
        ],
    }


@pytest.fixture(scope="module")
def shifter(folder):
    (folder / "shifter").mkdir()
    (folder / "shifter/model.json").write_text(json.dumps(shifting_model([1, 3, 1, 2])))
    np.float32([10, 20, 30]).tofile(folder / "shifter/chunk_1.dat")
    return folder / "shifter"


@pytest.mark.parametrize("path", ["shifter", "shifter/", "shifter/model.json", "shifter?v=1.json"])
def test_a_runner_finds_its_model_and_preheats(script, shifter, path):
    body = "return new Runner({ modelPath: `/files/${given}`, webglFeedProcess: true }).init();"
    assert script(body, path) == [11, 11, 21, 21, 31, 31]


def test_the_forms_of_a_feed(script, shifter):
    results, others = script("""
        const runner = new Runner({ modelPath: "/files/shifter", needPreheat: false });
        const others = [await runner.init()];
        const data = [1, 2, 3, 4, 5, 6];
        const results = [
            await runner.predictWithFeed(data),
            await runner.predictWithFeed(new Float32Array(data), null, [3, 1, 2]),
            await runner.predictWithFeed([{ name: "image", shape: [1, 3, 1, 2], data }]),
            await runner.predictWithFeed({ width: 2, height: 1, data: new Uint8Array(data) })];
        others.push(await runner.predictWithFeed(data, (result) => result.indexOf(24)));
        others.push(await failure(() => runner.predictWithFeed([1, 2])));
        runner.stopPredict();
        others.push(await runner.predict(new ImageData(2, 1)));
        return [results, others];""")
    assert results == [[11, 12, 23, 24, 35, 36]] * 4
    assert others[:2] + others[3:] == [None, 3, None]
    assert "2 elements, but the shape 1x3x1x2 needs 6" in others[2]


# Levels of red, green and blue. A fourth number in a picture is its alpha.
A, B, WHITE = [255, 51, 0], [0, 102, 204], [255] * 3
SHADER = {"webglFeedProcess": True}


@pytest.mark.parametrize(
    ("options", "picture", "fed"),
    [
        ({}, [[A, B]] * 2, [[A, B]] * 2),
        ({"bgr": True}, [[A, B]] * 2, [[A[::-1], B[::-1]]] * 2),
        ({}, [[A, B]], [[[255] * 3] * 2, [A, B], [[255] * 3] * 2]),
        ({"fill": "#333"}, [[A]], [[[51] * 3, A, [51] * 3]]),
        ({"keepRatio": False}, [[A, B]], [[A, B]] * 3),
        ({"scale": 4}, [[A] * 6, *[[A, A, B, B, A, A]] * 2, [A] * 6], [[B, B]] * 2),
        ({"scale": 3}, [[A] * 3, [A] * 3, [B] * 3, [A] * 3, [A] * 3], [[B] * 3]),
        ({"fill": "#333"}, [[A, [*B, 0]]], [[A, [51] * 3]]),
        ({"fill": "#000", "keepRatio": False}, [[[255, 255, 0, 51]]], [[[51, 51, 0]] * 2]),
        ({"feedShape": {"fc": 1, "fh": 1, "fw": 2}}, [[A, B]], [[A[:1], B[:1]]]),
        ({"feedShape": {"fc": 1, "fh": 1, "fw": 2}, "bgr": True}, [[A, B]], [[A[2:], B[2:]]]),
        ({**SHADER, "bgr": True}, [[A, B]] * 2, [[A, B]] * 2),
        ({**SHADER, "fill": "#000"}, [[A]], [[WHITE, A, WHITE]]),
        ({**SHADER, "fill": "#f00"}, [[A, B]], [[WHITE] * 2, [A, B], [WHITE] * 2]),
        ({**SHADER, "scale": 4}, [[A, B]] * 2, [[A, B]] * 2),
        ({**SHADER, "keepRatio": False}, [[A, B]], [[A, A, B, B]] * 3),
        (SHADER, [[A, B, A, A, A, B]] * 3, [[B, A]]),
        (SHADER, [[A, [0, 0, 0, 0]]], [[A, [0, 0, 0]]]),
    ],
)
def test_predict_prepares_a_picture_as_paddlejs_does(script, options, picture, fed):
    height, width, channels = np.shape(fed)
    mean, std = [0.1, 0.2, 0.3][:channels], [0.5, 1, 2][:channels]
    config = {"feedShape": {"fh": height, "fw": width}, "mean": mean, "std": std, **options}
    body = """
        const { config, model, picture } = given;
        const params = new Float32Array(config.mean.length);
        const runner = new Runner({ ...config, modelObj: { model, params } });
        await runner.init();
        const canvas = document.createElement("canvas");
        Object.assign(canvas, { width: picture[0].length, height: picture.length });
        const withAlpha = (pixel) => [...pixel, 255].slice(0, 4);
        const levels = new Uint8ClampedArray(picture.flat().flatMap(withAlpha));
        canvas.getContext("2d").putImageData(new ImageData(levels, canvas.width), 0, 0);
        return runner.predict(canvas);"""
    model = {**shifting_model([1, channels, -1, -1]), "chunkNum": 5}
    actual = script(body, {"config": config, "model": model, "picture": picture})
    expected = (np.array(fed) / 255 - mean) / std
    np.testing.assert_allclose(actual, expected.transpose(2, 0, 1).ravel(), atol=1e-6)


def test_webgl_feed_process_takes_feeds_for_rgba_pictures(script, shifter):
    preheated, results, refusal = script("""
        const runner = new Runner({ modelPath: "/files/shifter", webglFeedProcess: true, bgr: true,
                                    mean: [0, 0, 1], std: [1 / 255, 1 / 255, 1 / 255] });
        const preheated = await runner.init();
        const data = [1, 2, 3, 255, 4, 5, 6, 0];
        const large = [1, 2].flatMap(() => [0, 0, 4, 4].flatMap((at) => data.slice(at, at + 4)));
        const results = [
            await runner.predictWithFeed(data),
            await runner.predictWithFeed(large, null, [1, 1, 2, 4]),
            await runner.predictWithFeed([{ name: "image", shape: [1, 3, 2, 4], data: large }]),
            await runner.predictWithFeed(new ImageData(new Uint8ClampedArray(large), 4))];
        return [preheated, results, await failure(() => runner.predictWithFeed(data.slice(2)))];""")
    np.testing.assert_allclose(preheated, [265, 265, 275, 275, 30, 30], atol=1e-3)
    np.testing.assert_allclose(results, [[11, 14, 22, 25, -222, -219]] * 4, atol=1e-3)
    assert "webglFeedProcess, a feed of 2x1 is 8 RGBA values, but this has 6" in refusal


def test_a_models_own_size_wins_over_feed_shape(script, shifter):
    count, warnings = script("""
        const runner = new Runner({ modelPath: "/files/shifter", feedShape: { fh: 5, fw: 5 } });
        return [(await runner.init()).length, warnings];""")
    assert count == 6
    assert warnings == ["ferrule: the model's size 1x2 replaces feedShape's 5x5"]


def test_a_runner_takes_several_feeds_and_gives_several_outputs(script, folder):
    graph = "g (float[2] a, float[2] b) => (s, d) { s = Add(a, b)  d = Sub(a, b) }"
    onnx.save(parse(graph), folder / "two.onnx")
    assert script("""
        const runner = new Runner({ modelPath: "/files/two.onnx", type: "multipleInput" });
        await runner.init();
        return runner.predictWithFeed([{ name: "b", data: [1, 2] }, { name: "a", data: [5, 5] }]);
    """) == [{"s": [6, 7]}, {"d": [4, 3]}]


def test_a_runner_of_type_multiple_input_preheats_on_zeros(script, folder):
    onnx.save(parse("g (float[2] a, float[2] b) => (s) { s = Add(a, b) }"), folder / "sum.onnx")
    body = 'return new Runner({ modelPath: "/files/sum.onnx", type: "multipleInput" }).init();'
    assert script(body) == [0, 0]


def test_both_adapters_work_in_node(node, folder, shifter):
    program = """
        import * as ort from "ferrule/ort";
        import { Runner } from "ferrule/paddlejs";
        ort.env.wasm.numThreads = 2;
        const session = await ort.InferenceSession.create(process.argv[2]);
        const x = new ort.Tensor("float32", [1, -2], [1, 2]);
        const { y } = await session.run({ x, k: new ort.Tensor("int64", [3, 4]) });
        await session.release();
        const runner = new Runner({ modelPath: process.argv[3], std: [1 / 255, 1 / 255, 1 / 255] });
        await runner.init();
        const picture = { width: 2, height: 1, data: new Uint8Array([1, 2, 3, 4, 5, 6]) };
        console.log(JSON.stringify([[...y.data], (await runner.predict(picture)).map(Math.round)]));
    """
    printed = node(program, folder / "pair.onnx", shifter)
    assert json.loads(printed) == [[1, 0], [11, 14, 22, 25, 33, 36]]


@pytest.fixture(scope="module")
def url_of(site, shared):
    url = site.mount("paddlejs", shared / "paddlejs")
    return lambda path: f"{url}/{path.relative_to(shared / 'paddlejs')}"


@pytest.mark.parametrize("case", [c for c in CASES if "file" in c.entry], ids=lambda c: c.name)
def test_a_unit_file_gives_the_manifests_values(script, url_of, case):
    body = """
        const session = await InferenceSession.create(given);
        const outputs = Object.entries(await session.run({}));
        await session.release();
        return outputs.map(([name, { type, dims, data }]) => [name, type, dims, [...data].join()]);
    """
    outputs = script(body, url_of(case.path))
    case.check(
        {name: np.array(data.split(","), kind).reshape(dims) for name, kind, dims, data in outputs}
    )


@pytest.mark.parametrize("case", [c for c in CASES if "dir" in c.entry], ids=lambda c: c.name)
def test_a_whole_model_gives_the_manifests_values(script, url_of, case):
    recipe = case.entry["reference"]["preprocess"]
    *_, height, width = case.entry["input"]["shape"]
    config = {
        "modelPath": url_of(case.path.parent),
        "feedShape": {"fh": height, "fw": width},
        "bgr": recipe["channel_order"] == "BGR",
        "mean": [each * recipe["divide_by"] / 255 for each in recipe["mean"]],
        "std": [each * recipe["divide_by"] / 255 for each in recipe["std"]],
        "needPreheat": False,
    }
    body = """
        const runner = new Runner(given);
        await runner.init();
        const { fw: width, fh: height } = given.feedShape;
        const file = await (await fetch(`${given.modelPath}/input.ppm`)).arrayBuffer();
        const data = new Uint8Array(file.slice(-3 * width * height));
        const result = new Float32Array(await runner.predict({ width, height, data }));
        const reader = new FileReader();
        reader.readAsDataURL(new Blob([result]));
        await new Promise((resolve) => (reader.onload = resolve));
        return reader.result.split(",")[1];"""
    actual = np.frombuffer(base64.b64decode(script(body, config)), np.float32)
    (expected,) = case.expected().values()
    np.testing.assert_allclose(actual, expected.ravel(), RTOL, ATOL, strict=True)

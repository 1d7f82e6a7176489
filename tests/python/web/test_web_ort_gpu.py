"""The stand-in for onnxruntime-web with the provider webgpu, in Chromium."""

import re

import onnx
import pytest
from support import parse

MODELS = {
    "pair": "g (float[N, 2] x) => (float[N, 2] y, float[N, 2] z) { y = Add(x, x) z = Add(y, x) }",
    "types": """g (float16[3] h, uint8[3] u, int64[3] k, bool[3] b) => (h2, u2, k2, b2) {
        h2 = Identity(h)  u2 = Identity(u)  k2 = Identity(k)  b2 = Identity(b) }""",
}
PRELUDE = """
    const ort = await import("/ferrule/ort.js");
    const { InferenceSession, Tensor } = ort;
    const warnings = [];
    console.warn = (text) => /is software/.test(text) || warnings.push(text);
    const create = (options, name = "pair") => InferenceSession.create(
        `/files/${name}.onnx`, { executionProviders: ["webgpu"], ...options });
    const failure = async (work) => {
        try { await work(); } catch (error) { return `${error.kind}: ${error.message}`; }
        return "no error";
    };
    const x = new Tensor("float32", [1, -2], [1, 2]);
    const onGpu = (numbers, dims, device = ort.env.webgpu.device) => {
        const buffer = device.createBuffer({ size: 16, usage: 128 | 12 });
        device.queue.writeBuffer(buffer, 0, new Float32Array(numbers));
        return Tensor.fromGpuBuffer(buffer, { dataType: "float32", dims });
    };
    window.destroyed ??= new Set();
    window.destroy ??= GPUBuffer.prototype.destroy;
    GPUBuffer.prototype.destroy = function () { destroyed.add(this); destroy.call(this); };
"""
NO_ADAPTER = "navigator.gpu.requestAdapter = async () => null;"


@pytest.fixture(scope="module")
def open_tab(gpu_browser, site, tmp_path_factory):
    """Opens a page, and gives a function that runs the body of an async function there."""
    folder = tmp_path_factory.mktemp("files")
    site.mount("files", folder)
    for name, text in MODELS.items():
        onnx.save(parse(text), folder / f"{name}.onnx")

    def open_tab():
        page = gpu_browser.new_page()
        page.goto(site.url)
        logged = []

        def run(body):
            result = page.evaluate(f"async () => {{{PRELUDE}{body}}}")
            # Chromium logs each validation error that nothing catches.
            assert [text for text in logged if "404" not in text] == []
            return result

        run.fetched = []
        page.on("console", lambda message: logged.append(message.text))
        page.on("request", lambda request: run.fetched.append(request.url.rpartition("/")[2]))
        return run

    return open_tab


@pytest.fixture(scope="module")
def script(open_tab):
    return open_tab()


def test_the_first_provider_that_exists_is_used(open_tab):
    script = open_tab()
    body = """
        const session = await create({ executionProviders: %s });
        const { y } = await session.run({ x });
        JSON.stringify(ort.env);
        return [y.location, [...y.data], warnings];"""
    assert script(body % '["wasm", "webgpu"]') == ["cpu", [2, -4], []]
    assert not [name for name in script.fetched if "gpu" in name]
    providers = '["webnn", { name: "webgpu", preferredLayout: "NHWC", odd: 1 }, "wasm"]'
    *result, (first, second) = script(body % providers)
    assert result == ["cpu", [2, -4]]
    assert "no provider webnn" in first
    assert "option odd" in second
    assert "ferrule-webgpu.wasm" in script.fetched


def test_without_an_adapter_only_a_later_provider_goes_on(open_tab):
    alone, kept, result, (warning,) = open_tab()(f"""{NO_ADAPTER}
        const executionProviders = ["webgpu", "wasm"];
        const session = await create({{ executionProviders }});
        const options = {{ executionProviders, preferredOutputLocation: "gpu-buffer" }};
        return [await failure(create),
                await failure(() => create({{ ...options, logSeverityLevel: 3 }})),
                [...(await session.run({{ x }})).y.data], warnings];""")
    assert re.match(r'device: .*finds no adapter.* Add "wasm"', alone)
    assert re.match(r"unsupported: .*gpu-buffer.* without the provider webgpu", kept)
    assert result == [2, -4]
    assert re.search("finds no adapter.* uses WebAssembly", warning)


def test_without_the_webgpu_module_a_later_provider_goes_on(open_tab, site, package, tmp_path):
    (tmp_path / "ferrule.wasm").symlink_to(package / "ferrule.wasm")
    result, (warning,) = open_tab()(f"""
        ort.env.wasm.wasmPaths = "{site.mount("few", tmp_path)}";
        const session = await create({{ executionProviders: ["webgpu", "wasm"] }});
        return [[...(await session.run({{ x }})).y.data], warnings];""")
    assert result == [2, -4]
    assert "ferrule-webgpu.wasm" in warning


def test_outputs_stay_on_the_gpu_until_they_are_read(script):
    assert script("""
        const session = await create({ preferredOutputLocation: { y: "gpu-buffer" } });
        const { y, z } = await session.run({ x });
        const before = [y.location, y.dims, y.size, z.location, await failure(() => y.data)];
        const { y: next } = await session.run({ x: y });
        await session.release();
        const buffers = [y.gpuBuffer, next.gpuBuffer];
        const freed = () => buffers.map((buffer) => destroyed.has(buffer));
        const read = [[...await y.getData()], [...await next.getData(true)], y.location, freed()];
        y.dispose();
        return [before, read, [y.location, freed(), [...next.data], await failure(() => y.data)]];
    """) == [
        [
            *["gpu-buffer", [1, 2], 2, "cpu"],
            "invalid_argument: the tensor's data is on the GPU. Use getData or gpuBuffer",
        ],
        [[2, -4], [4, -8], "cpu", [False, True]],
        ["none", [True, True], [4, -8], "invalid_argument: the tensor has been disposed of"],
    ]


def test_a_programs_buffers_are_fed_and_filled(script):
    assert script("""
        const session = await create({ preferredOutputLocation: "gpu-buffer" });
        const [given, into] = [onGpu([1, 2, 3, 4], [4]).reshape([2, 2]), onGpu([], [2, 2])];
        const inMemory = new Tensor(new Float32Array(4), [2, 2]);
        const { y } = await session.run({ x: given }, { y: into, z: inMemory });
        const { z } = await session.run({ x: into }, ["z"]);
        const { gpuBuffer } = into;
        into.dispose();
        const empty = (await session.run({ x: new Tensor("float32", [], [0, 2]) })).y;
        return [y === into, [...inMemory.data], [...await z.getData()], destroyed.has(gpuBuffer),
                [empty.location, empty.dims, empty.data.length]];
    """) == [True, [3, 6, 9, 12], [6, 12, 18, 24], False, ["cpu", [0, 2], 0]]


def test_other_element_types_pass_through_gpu_buffers(script):
    assert script("""
        const session = await create({ preferredOutputLocation: "gpu-buffer" }, "types");
        const { h2: h, u2: u, k2: k, b2: b } = await session.run({
            h: new Tensor("float16", [1.5, -2, 3]), u: new Tensor("uint8", [1, 2, 255]),
            k: new Tensor("int64", [-1, 2, 3]), b: new Tensor([true, false, true]) });
        return Promise.all(Object.values(await session.run({ h, u, k, b })).map(
            async (t) => [t.type, t.location, Array.from(await t.getData(), Number)]));
    """) == [
        ["float16", "gpu-buffer", [1.5, -2, 3]],
        ["uint8", "gpu-buffer", [1, 2, 255]],
        ["int64", "gpu-buffer", [-1, 2, 3]],
        ["bool", "gpu-buffer", [1, 0, 1]],
    ]


def test_the_device_is_awaited_set_or_given_and_replaced_once_lost(open_tab):
    assert open_tab()("""
        const { webgpu } = ort.env;
        Object.assign(webgpu, { powerPreference: "low-power", profiling: { mode: "off" } });
        const run = async (device, options) => {
            const session = await create(options);
            return [...(await session.run({ x: onGpu([1, 2], [1, 2], device) })).y.data];
        };
        const first = await webgpu.device;
        const results = [await run(first), webgpu.device === first];
        const own = await (await navigator.gpu.requestAdapter()).requestDevice();
        results.push(await run(own, { executionProviders: [{ name: "webgpu", device: own }] }));
        first.destroy();
        await first.lost;
        results.push(await webgpu.device === first);
        webgpu.device = own;
        return [...results, await run(own)];
    """) == [[2, 4], True, [2, 4], False, [2, 4]]


def test_misuse_is_refused_by_name(script):
    causes = {
        "session.run({ x }, { y: onGpu([], [2, 2]) })": r"float32\[1,2\], but .* float32\[2,2\]",
        "cpu.run({ x: onGpu([1, 2], [1, 2]) })": '"x" is on the GPU, which needs the provider',
        "onGpu([], [1]).getData()": "needs the download option",
        "onGpu([], [2]).reshape([3])": "2 elements cannot have",
        "onGpu([], undefined)": "needs dims",
        "Tensor.fromGpuBuffer(x.data, { dims: [2] })": "needs a GPUBuffer",
        "x.gpuBuffer": "not in a GPUBuffer",
        "y.reshape([2])": "owns its GPUBuffer",
        "(y.gpuBuffer.destroy(), y.getData())": "device: .* could not be read .*destroyed",
        "(y.dispose(), session.run({ x: y }))": "disposed of",
        "ort.env.webgpu.device = {}": "must be a GPUDevice",
        "create({ preferredOutputLocation: 'ml-tensor' })": "unsupported: .*ml-tensor",
        "(ort.env.webgpu.profiling.mode = 'default', create())": "unsupported: .*webgpu.profiling",
    }
    calls = ", ".join(f"await failure(() => {call})" for call in causes)
    messages = script(f"""
        const session = await create({{ preferredOutputLocation: "gpu-buffer" }});
        const cpu = await create({{ executionProviders: ["wasm"] }});
        const {{ y }} = await session.run({{ x }});
        const messages = [{calls}];
        ort.env.webgpu.profiling = {{}};
        return messages;""")
    for message, cause in zip(messages, causes.values(), strict=True):
        assert re.search(cause, message, re.DOTALL)


def test_node_takes_the_webgpu_import_path_and_goes_on_without_a_gpu(node):
    onnx.save(parse(MODELS["pair"]), node.project / "pair.onnx")
    printed = node("""
        import * as ort from "ferrule/ort/webgpu";
        console.warn = console.log;
        const executionProviders = ["webgpu", "wasm"];
        const session = await ort.InferenceSession.create("pair.onnx", { executionProviders });
        const { y } = await session.run({ x: new ort.Tensor("float32", [1, -2], [1, 2]) });
        console.log(y.data.join());
        await session.release();""")
    warning, result = printed.splitlines()
    assert "there is no WebGPU here" in warning
    assert result == "2,-4"

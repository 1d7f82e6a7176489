"""WebGPU in Chromium: right answers, GPUBuffers, and what goes wrong."""

import gzip

import numpy as np
import pytest
import test_isolation
from onnx_cases import _plain, assert_as_the_suite_does
from playwright.sync_api import Error as PageError
from remote import RemoteEngine, open_page
from shared_cases import CORNERS, MODELS, REPORTS, check_corner, check_model, check_report
from small_networks import FAMILIES
from standin import TOLERANCES
from support import assert_close, interpret, parse, run_engine, run_ort
from test_onnx_suite import CASES, FAILING
from test_web_models import LEFT_OUT

import ferrule

# SwiftShader takes a while over each of the others, which --all-models includes.
QUICK_MODELS = ["mnist_cntk", "silero_vad", "iris_mlp_pytorch", "xgboost_classifier"]
QUICK_NODE_TESTS = [
    "test_argmin_keepdims_random_select_last_index",
    "test_averagepool_2d_pads_count_include_pad",
    "test_cast_FLOAT_to_BFLOAT16",
    "test_constant_pad",
    "test_convtranspose_dilations",
    "test_cos",
    "test_erf",
    "test_gather_elements_1",
    "test_less_equal_bcast",
    "test_logsoftmax_axis_1",
    "test_mish",
    "test_pow_types_float32_int64",
    "test_resize_upsample_sizes_cubic",
    "test_split_variable_parts_2d_opset18",
]
TWO_OUTPUTS = parse(
    "g (float[N, 4] x) => (y, z) { y = Add(x, x) k = Greater(x, y) z = NonZero(k) }"
)
HELPERS = """() => {
  window.read = async ({ buffer }, Type = Float32Array) => {
    const device = engine.gpuDevice;
    const staging = device.createBuffer({ size: buffer.size, usage: 9 });
    const encoder = device.createCommandEncoder();
    encoder.copyBufferToBuffer(buffer, staging);
    device.queue.submit([encoder.finish()]);
    await staging.mapAsync(1);
    return [...new Type(staging.getMappedRange())].map(Number);
  };
  window.onGpu = (numbers, usage = 128 | 12) => {
    const buffer = engine.gpuDevice.createBuffer({ size: 4 * numbers.length, usage });
    engine.gpuDevice.queue.writeBuffer(buffer, 0, new Float32Array(numbers));
    return { shape: [numbers.length / 4, 4], buffer };
  };
  window.failure = (promise) => promise.then(() => "", (e) => `${e.kind}: ${e.message}`);
}"""


@pytest.fixture(scope="module")
def module_tab(gpu_browser, site):
    page = open_page(gpu_browser, site)
    page.evaluate(HELPERS)
    return page


@pytest.fixture
def tab(module_tab):
    """Chromium logs each validation error and each warning about a shader that nothing catches."""
    logged = []

    def log(message):
        logged.append(message.text)

    module_tab.on("console", log)
    yield module_tab
    module_tab.remove_listener("console", log)
    assert not logged


@pytest.fixture(scope="module")
def data(site, shared):
    return site.mount("shared", shared)


def on_webgpu(tab, model, **options):
    source = model if isinstance(model, str | bytes) else model.SerializeToString()
    return RemoteEngine(tab, source, **{"device": "webgpu", **options})


@pytest.mark.parametrize("name", CORNERS)
def test_corner(name, tab, data):
    check_corner(name, on_webgpu(tab, f"{data}/corners/{name}/model.onnx"))


@pytest.mark.parametrize("name", REPORTS)
def test_report(name, tab, data):
    check_report(name, on_webgpu(tab, f"{data}/reports/{name}/model.onnx"))


def test_models(tab, data, request):
    for name in MODELS if request.config.getoption("all_models") else QUICK_MODELS:
        check_model(name, on_webgpu(tab, f"{data}/models/{MODELS[name]['file']}"))


@pytest.mark.parametrize(
    ("family", "precision"), [("mobilenet", "fp32"), ("bert", "fp32"), ("vit", "fp16")]
)
def test_a_small_network_runs_wholly_on_the_gpu(family, precision, tab):
    model, feeds = FAMILIES[family]()
    engine = on_webgpu(tab, model, precision=precision)
    for _ in range(3):
        assert_close(run_engine(engine, feeds), run_ort(model, feeds), TOLERANCES[precision])


def test_onnx_suite(tab, request):
    """Chromium's compiler is stricter than wgpu's, so each kernel must pass both."""
    is_all = request.config.getoption("all_models")
    for name in sorted(CASES.keys() - FAILING.keys()) if is_all else QUICK_NODE_TESTS:
        case = CASES[name]
        if case.model is None or LEFT_OUT & {node.op_type for node in case.model.graph.node}:
            continue
        engine = on_webgpu(tab, case.model, precision="fp32")
        for inputs, expected in case.data_sets:
            feeds = {each.name: _plain(x) for each, x in zip(engine.inputs, inputs, strict=True)}
            assert_as_the_suite_does(run_engine(engine, feeds), expected, case.rtol, case.atol)


@pytest.mark.parametrize("rows", [1, 9])
def test_packed_weights(rows, tab):
    x = np.random.default_rng(0).uniform(-1, 1, (rows, test_isolation.CASES["four bits"][0][-1]))
    feeds = {"x": x.astype(np.float32)}
    model = test_isolation.model_of("four bits", feeds["x"])
    assert_close(run_engine(on_webgpu(tab, model), feeds), interpret(model, feeds))


def test_a_software_adapter_gets_a_notice_and_auto_passes_it_over(tab):
    is_software = tab.evaluate(
        "async () => (await navigator.gpu.requestAdapter()).info.isFallbackAdapter"
    )
    assert ["is software" in text for text in on_webgpu(tab, TWO_OUTPUTS).notices] == (
        [True] if is_software else []
    )
    assert not on_webgpu(tab, TWO_OUTPUTS, device="auto").notices
    assert tab.evaluate("engine.device") == ("cpu" if is_software else "webgpu")


def page_with_hardware(gpu_browser, site):
    """A page whose adapter claims to be hardware, and which counts its submissions."""
    page = open_page(gpu_browser, site)
    page.evaluate(
        """() => {
          for (const [name, value] of [["isFallbackAdapter", false], ["architecture", "real"]]) {
            Object.defineProperty(GPUAdapterInfo.prototype, name, { get: () => value });
          }
          const { submit } = GPUQueue.prototype;
          window.submissions = 0;
          GPUQueue.prototype.submit = function (all) { ++submissions; submit.call(this, all); };
        }"""
    )
    return page


def test_auto_takes_hardware_and_a_run_is_one_submission(gpu_browser, site):
    page = page_with_hardware(gpu_browser, site)
    model = parse("g (float[2, 4] x) => (y) { t = Tanh(x) y = Softmax(t) }")
    engine = on_webgpu(page, model, device="auto")
    assert (engine.notices, page.evaluate("engine.device")) == ([], "webgpu")
    feeds = {"x": np.arange(8, dtype=np.float32).reshape(2, 4)}
    page.evaluate("submissions = 0")
    for _ in range(3):
        assert_close(run_engine(engine, feeds), interpret(model, feeds))
    assert page.evaluate("submissions") == 3


def test_auto_says_when_the_gpu_fails_and_goes_on(gpu_browser, site):
    page = page_with_hardware(gpu_browser, site)
    page.route("**/ferrule-webgpu.wasm", lambda route: route.fulfill(status=404))
    with pytest.raises(PageError, match=r"ferrule-webgpu\.wasm"):
        on_webgpu(page, TWO_OUTPUTS)
    (notice,) = on_webgpu(page, TWO_OUTPUTS, device="auto").notices
    assert "uses the CPU, because WebGPU failed" in notice
    assert page.evaluate("engine.device") == "cpu"


def test_the_paddlejs_runner_takes_hardware(gpu_browser, site):
    def var(name):
        return {"name": name, "shape": [1, 3, 2, 2], "persistable": False}

    def op(kind, x, out):
        return {"type": kind, "inputs": {"X": [x]}, "outputs": {"Out": [out]}, "attrs": {}}

    ops = [op("feed", "feed", "image"), op("sigmoid", "image", "y"), op("fetch", "y", "fetch")]
    page = page_with_hardware(gpu_browser, site)
    found = page.evaluate(
        """async (model) => {
          const { Runner } = await import("/ferrule/paddlejs.js");
          const runner = new Runner({ modelObj: { model, params: new Float32Array(0) } });
          await runner.init();
          return runner.predict(new ImageData(new Uint8ClampedArray(16).fill(255), 2, 2));
        }""",
        {"vars": [var("image"), var("y")], "ops": ops},
    )
    assert page.evaluate("submissions") > 0
    np.testing.assert_allclose(found, np.full(12, 1 / (1 + np.exp(-1))), rtol=1e-5)


def test_without_an_adapter_only_auto_goes_on(browser, site):
    page = open_page(browser, site)
    page.evaluate("() => { navigator.gpu.requestAdapter = async () => null; }")
    with pytest.raises(PageError, match="WebGPU finds no adapter"):
        on_webgpu(page, TWO_OUTPUTS)
    with pytest.raises(PageError, match='the device must be "cpu", "webgpu"'):
        on_webgpu(page, TWO_OUTPUTS, device="cuda")
    on_webgpu(page, TWO_OUTPUTS, device="auto")
    assert page.evaluate("[engine.device, engine.gpuDevice]") == ["cpu", None]


def test_each_device_fetches_only_its_own_files(gpu_browser, site, package):
    def fetched(device):
        page = gpu_browser.new_page()
        page.goto(site.url)
        names = []
        page.on("request", lambda request: names.append(request.url.rpartition("/")[2]))
        page.evaluate(
            """async ([bytes, device]) => {
              const { load } = await import("/ferrule/ferrule.js");
              await load(new Uint8Array(bytes), { device, onNotice() {} });
            }""",
            [list(TWO_OUTPUTS.SerializeToString()), device],
        )
        page.close()
        return names

    assert not [name for name in fetched("cpu") if "gpu" in name]
    names = fetched("webgpu")
    assert [name for name in names if name.endswith(".wasm")] == ["ferrule-webgpu.wasm"]
    assert sum(len(gzip.compress((package / name).read_bytes(), 6)) for name in names) <= 1_000_000


def test_inputs_and_outputs_may_be_gpu_buffers(tab):
    on_webgpu(tab, TWO_OUTPUTS)
    found = tab.evaluate(
        """async () => {
          const x = onGpu([1, -2, 3, -4]);
          const host = await engine.run({ x });
          const kept = await engine.run({ x }, { buffers: { y: null, z: null } });
          const { buffer } = onGpu([0, 0, 0, 0, 9, 9, 9, 9]);
          const again = await engine.run({ x: kept.y }, { buffers: { y: buffer } });
          engine.dispose();
          return [[...host.y.data], await read(kept.y), kept.z.shape,
                  await read(kept.z, BigInt64Array), again.y.buffer === buffer, await read(again.y),
                  again.z.data.length];
        }"""
    )
    doubled = [2, -4, 6, -8]
    assert found == [doubled, doubled, [2, 2], [0, 0, 1, 3], True, [4, -8, 12, -16, 9, 9, 9, 9], 4]


def test_a_buffer_that_cannot_be_used_is_named_and_the_engine_goes_on(tab):
    on_webgpu(tab, parse("g (float[N, 4] x) => (y) { y = Add(x, x) }"))
    *messages, result = tab.evaluate(
        """async () => {
          const x = onGpu([1, 2, 3, 4]);
          const destroyed = onGpu([1, 2, 3, 4]);
          destroyed.buffer.destroy();
          return [
            await failure(engine.run({ x: onGpu([1, 2, 3, 4], 128 | 8) })),
            await failure(engine.run({ x: { ...x, shape: [2, 4] } })),
            await failure(engine.run({ x }, { buffers: { y: x.buffer } })),
            await failure(engine.run({ x }, { buffers: { w: null } })),
            await failure(engine.run({ x: destroyed })),
            await failure(engine.run({ x }, { buffer: { y: null } })),
            [...(await engine.run({ x })).y.data],
          ];
        }"""
    )
    causes = [
        "needs the usage COPY_SRC",
        "has 16 bytes, but",
        "Give each its own",
        '"w"',
        "destroy",
        'no option "buffer"',
    ]
    for message, cause in zip(messages, causes, strict=True):
        assert message.startswith("invalid_argument: ")
        assert cause in message
    assert result == [2, 4, 6, 8]


def test_runs_that_overlap_take_turns(tab):
    on_webgpu(tab, TWO_OUTPUTS)
    results = tab.evaluate(
        """async () => {
          const x = new Float32Array(4);
          const runs = [1, 2, 3].map((each) => engine.run({ x: x.fill(each) }));
          const firsts = (await Promise.all(runs)).map(({ y }) => y.data[0]);
          const cut = [1, 2].map(() => failure(engine.run({ x })));
          await null;
          engine.dispose();
          return [firsts, await Promise.all(cut)];
        }"""
    )
    assert results[0] == [2, 4, 6]
    assert all("disposed" in message for message in results[1])


def test_a_picture_is_preprocessed_on_the_gpu_and_stays_there(tab):
    model = parse("g (float[1, 3, 8, 12] x) => (y) { y = Neg(x) }")
    pixels = np.random.default_rng(0).integers(0, 256, (21, 30, 3), np.uint8)
    on_webgpu(tab, model)
    keys, found, devices = tab.evaluate(
        """async (bytes) => {
          const picture = { width: 30, height: 21, data: new Uint8Array(bytes) };
          const { tensor } = await engine.preprocess(picture, { fit: "letterbox" });
          await engine.preprocess(picture, { fit: "stretch" });
          const steps = await engine.profile({ x: tensor });
          return [Object.keys(tensor), [...(await engine.run({ x: tensor })).y.data],
                  steps.map(({ device }) => device)];
        }""",
        pixels.ravel().tolist(),
    )
    assert (keys, devices) == (["type", "shape", "buffer"], ["webgpu"])
    expected = ferrule.stream.Preprocessor(ferrule.build(model), fit="letterbox")(pixels)
    np.testing.assert_allclose(found, -expected.ravel(), rtol=1e-6)


def test_a_lost_device_is_an_error_and_the_next_load_opens_another(tab):
    engine = on_webgpu(tab, TWO_OUTPUTS)
    feeds = {"x": np.ones((1, 4), np.float32)}
    for message in tab.evaluate(
        """async () => {
          engine.gpuDevice.destroy();
          const run = () => failure(engine.run({ x: [1, 2, 3, 4] }));
          return [await run(), await run()];
        }"""
    ):
        assert message.startswith("device: ")
        assert "the WebGPU device has been lost" in message
    engine = on_webgpu(tab, TWO_OUTPUTS)
    assert_close(run_engine(engine, feeds)[0], 2 * feeds["x"])


def test_a_tensor_beyond_the_default_binding_size_is_split(tab):
    """The page's own device has the specification's default limits: bindings of 128 MiB."""
    model = parse(
        """g (float[1, 4] x, int64[3] at) => (y) {
          shape = Constant<value_ints = [9000000, 4]>()
          large = Expand(x, shape)
          y = Gather(large, at)
        }"""
    )
    found = tab.evaluate(
        """async (bytes) => {
          const device = await (await navigator.gpu.requestAdapter()).requestDevice();
          const engine = await ferrule.load(new Uint8Array(bytes), { device, onNotice() {} });
          const { y } = await engine.run({ x: [1, 2, 3, 4], at: [0, 8388608, -1] });
          device.destroy();
          const limit = device.limits.maxStorageBufferBindingSize;
          return [engine.gpuDevice === device, limit, ...y.data];
        }""",
        list(model.SerializeToString()),
    )
    assert found == [True, 128 << 20, *[1, 2, 3, 4] * 3]


def test_an_output_too_large_for_one_buffer_is_refused_and_the_engine_goes_on(tab):
    model = parse(
        """g (float[N] x) => (y) {
          shape = Constant<value_ints = [1000, 1]>()
          y = Expand(x, shape)
        }"""
    )
    message, size = tab.evaluate(
        """async (bytes) => {
          const device = await (await navigator.gpu.requestAdapter()).requestDevice();
          const engine = await ferrule.load(new Uint8Array(bytes), { device, onNotice() {} });
          const run = (n) => engine.run({ x: new Float32Array(n) }, { buffers: { y: null } });
          const found = [await failure(run(70000)), (await run(1)).y.buffer.size];
          device.destroy();
          return found;
        }""",
        list(model.SerializeToString()),
    )
    assert message.startswith("limit: ")
    assert "maxBufferSize" in message
    assert size == 4000

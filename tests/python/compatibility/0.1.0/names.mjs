// Uses the names that release 0.1.0's manual shows only in tables and prose. It runs in Node,
// beside model.onnx (a Relu of float[N, 3]) and meter.onnx (one box, scored by the mean input).
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { FerruleError, load, toNCHW, toNHWC } from "ferrule";
import * as ort from "ferrule/ort";
import { Runner } from "ferrule/paddlejs";

const same = assert.deepEqual;
const hasKeys = (object, keys) => same(keys.split(" ").filter((key) => !(key in object)), []);
const isNear = (actual, expected) => assert.ok(Math.abs(actual - expected) < 1e-5, `${actual}`);

// web.md. Options that Ferrule does not know are refused, so passing one checks its name.
const progress = [];
const engine = await load("model.onnx", {
  files: {},
  shapes: { x: [1, 3] },
  threads: 1,
  onProgress: (each) => progress.push(each),
  onNotice: assert.fail,
  signal: new AbortController().signal,
  request: {},
  wasmFolder: "node_modules/ferrule/",
});
hasKeys(progress.at(-1), "stage done total");
await load(`data:;base64,${readFileSync("model.onnx", "base64")}`, {
  threads: 1,
  onProgress: (each) => progress.push(each),
});
assert.ok(progress.some((each) => each.file));
hasKeys(engine.inputs[0], "name kind optional type shape text");
same([engine.inputsWithDefaults, engine.metadata, engine.threads], [[], {}, 1]);
const { [engine.outputs[0].name]: y } = await engine.run({ x: [1, -2, 3] });
same([y.type, y.shape, [...y.data]], ["float32", [1, 3], [1, 0, 3]]);
hasKeys((await engine.profile({ x: y }))[0], "name operator kernel flops milliseconds");
const isRefusal = (error) => error instanceof FerruleError && error.kind === "invalid_argument";
await assert.rejects(engine.run({ x: { shape: [2, 3], data: new Float32Array(6) } }), isRefusal);
engine.dispose();

const image = { type: "float32", shape: [1, 2, 1, 2], data: Float32Array.of(1, 2, 3, 4) };
same([...toNHWC(image).data], [1, 3, 2, 4]);
same(toNCHW(toNHWC(image)), image);

const meter = await load(readFileSync("meter.onnx"), { threads: 1 });
const data = new Uint8Array(32 * 16 * 3).fill(200);
const picture = { width: 32, height: 16, data, format: "RGB" };
const { tensor, placement } = await meter.preprocess(picture, {
  ...{ fit: "letterbox", order: "bgr", pad: 100, cropFraction: 1, width: 32, height: 32 },
  ...{ scale: 1 / 100, mean: [1, 1, 1], deviation: [2, 2, 2] },
});
const [found] = meter.decodeBoxes(await meter.run({ x: tensor }), placement, {
  ...{ decoder: "boxes", score: 0.1, iou: 0.5, acrossClasses: true, maxDetections: 1 },
  ...{ fractions: false, background: false, labels: ["thing"] },
});
same([found.classId, found.label, [...found.box]], [0, "thing", [8, 0, 24, 16]]);
isNear(found.score, 0.25);

// web-adapters.md
Object.assign(ort.env, { logLevel: "error", debug: false });
Object.assign(ort.env.wasm, { numThreads: 1, proxy: true, simd: true, initTimeout: 1 });
ort.env.wasm.wasmPaths = "node_modules/ferrule/";
const session = await ort.InferenceSession.create("model.onnx", {
  ...{ intraOpNumThreads: 1, externalData: [], executionProviders: ["wasm"], logSeverityLevel: 3 },
  ...{ graphOptimizationLevel: "all", executionMode: "parallel", interOpNumThreads: 1, extra: {} },
  ...{ enableCpuMemArena: true, enableMemPattern: true, enableGraphCapture: true, logId: "mine" },
  ...{ freeDimensionOverrides: { N: 1 }, logVerbosityLevel: 1 },
});
same([session.inputNames, session.outputNames], [["x"], ["y"]]);
same([session.inputMetadata[0].name, session.outputMetadata[0].name], ["x", "y"]);
const x = new ort.Tensor(Float32Array.of(1, -2, 3)).reshape([1, 3]);
const { y: result } = await session.run({ x }, ["y"], { tag: "mine" });
same([result.type, result.dims, result.size, result.location], ["float32", [1, 3], 3, "cpu"]);
same([...(await result.getData())], [1, 0, 3]);
result.dispose();
await session.release();

const shape = [1, 3, 1, 1];
const ops = [
  { type: "feed", attrs: {}, inputs: { X: ["feed"] }, outputs: { Out: ["image"] } },
  { type: "relu", attrs: {}, inputs: { X: ["image"] }, outputs: { Out: ["y"] } },
];
const runner = new Runner({
  modelObj: { model: { ops, vars: [{ name: "image", shape }, { name: "y", shape }] } },
  ...{ feedShape: { fc: 3, fh: 1, fw: 1 }, mean: [0, 0, 0], std: [0.5, 0.5, 0.5], bgr: true },
  ...{ keepRatio: true, fill: "#000", scale: 1, needPreheat: false },
  ...{ modelName: "mine", type: "single", fileCount: 1, wasmMemoryType: "memory100" },
});
same(await runner.init(), undefined);
same(await runner.preheat(), [1, 1, 1]);
same(await runner.predictWithFeed([{ name: "image", shape, data: [1, -2, 3] }]), [1, 0, 3]);
const red = { width: 1, height: 1, data: Uint8ClampedArray.of(255, 0, 0, 255) };
isNear(await runner.predict(red, (numbers) => numbers[2]), 2);
runner.stopPredict();
same(await runner.predict(red), undefined);
console.log("done");

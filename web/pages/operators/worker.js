// Runs a test case and compares its outputs.
import { load } from "/ferrule/ferrule.js";
import { adapterOf, formatAdapter } from "../common/adapter.js";
import { counted, messageOf } from "../common/format.js";
import { numbersOf } from "../common/numbers.js";
import { serve } from "../common/remote.js";
import { blobOf } from "./cases.js";
import { compare } from "./compare.js";
import { heldInputs } from "./held_inputs.js";
import { readPpm } from "./ppm.js";

/**
 * @typedef {import("/ferrule/ferrule.js").Engine} Engine
 * @typedef {import("./data").Case} Case
 * @typedef {import("./data").Expected} Expected
 */

/**
 * @param {Engine} engine
 * @param {File} model
 * @param {Case} testCase
 * @returns {Promise<Record<string, any>>}
 */
async function inputsFor(engine, model, { picture }) {
  if (!picture) return engine.gpuDevice ? heldInputs(engine, JSON.parse(await model.text())) : {};
  const pixels = await readPpm(await blobOf(picture.file));
  const { width, height } = pixels;
  const { tensor } = await engine.preprocess(pixels, { ...picture.options, width, height });
  return { [engine.inputs[0].name]: tensor };
}

/** @param {import("/ferrule/ferrule.js").Step[]} steps Of an engine on WebGPU. */
function placeOf(steps) {
  if (steps.length === 0) return "It has no step to compute, so no shader ran.";
  const onCpu = steps.filter(({ device }) => device === "cpu");
  const text = `${steps.length - onCpu.length} of ${counted(steps.length, "step")} ran on WebGPU.`;
  const operators = [...new Set(onCpu.map(({ operator }) => operator))].join(", ");
  return operators ? `${text} The CPU ran ${operators}.` : text;
}

/**
 * @param {Engine} engine
 * @param {File} model
 * @param {Case} testCase
 */
async function run(engine, model, testCase) {
  const inputs = await inputsFor(engine, model, testCase);
  try {
    const outputs = new Map(Object.entries(await engine.run(inputs)));
    if (!engine.gpuDevice) return { outputs };
    const steps = await engine.profile(inputs);
    const usedCpu = steps.some(({ device }) => device === "cpu");
    return { outputs, place: placeOf(steps), usedCpu };
  } finally {
    for (const input of Object.values(inputs)) input.buffer?.destroy();
  }
}

/**
 * The `data` of a unit file's variables of these names.
 * @param {File} model
 * @param {string[]} names
 * @returns {Promise<Expected[]>}
 */
async function expectedIn(model, names) {
  return Object.values(JSON.parse(await model.text()).vars)
    .filter(({ name, data }) => names.includes(name) && data?.length > 0)
    .map(({ name, shape, data }) => ({ name, shape, values: data.flat(Infinity) }));
}

/** @param {Expected["values"]} values */
async function valuesOf(values) {
  if (typeof values !== "string" && !(values instanceof Blob)) return Float64Array.from(values);
  return new Float32Array(await (await blobOf(values)).arrayBuffer());
}

/**
 * @param {File} model
 * @param {Case} testCase
 * @param {Map<string, import("/ferrule/ferrule.js").Tensor>} outputs
 */
async function comparisonsFor(model, testCase, outputs) {
  const expected = testCase.expected ?? (await expectedIn(model, [...outputs.keys()]));
  const comparisons = [];
  for (const name of new Set([...outputs.keys(), ...expected.map((each) => each.name)])) {
    const [tensor, wanted] = [outputs.get(name), expected.find((each) => each.name === name)];
    comparisons.push(
      compare(
        name,
        tensor ? { shape: tensor.shape, values: numbersOf(tensor) ?? [] } : null,
        wanted ? { shape: wanted.shape, values: await valuesOf(wanted.values) } : null
      )
    );
  }
  return comparisons;
}

export const jobs = {
  /**
   * Rejects only if the device cannot be used, which is no fault of the case.
   * @param {{ testCase: Case, device: "cpu" | "webgpu" }} request
   * @returns {Promise<import("./data").Outcome>}
   */
  async check({ testCase, device }) {
    const { path, model: source, files } = testCase;
    let engine;
    try {
      if (!source) throw new Error("the manifest lists this file, but it is not in the folder");
      const model = new File([await blobOf(source)], path.replace(/.*\//, ""));
      engine = await load(model, { files, device, threads: 1, onNotice() {} });
      const { outputs, ...where } = await run(engine, model, testCase);
      const comparisons = await comparisonsFor(model, testCase, outputs);
      /** @type {import("./data").Verdict} */
      let verdict = comparisons.some(({ expected }) => expected) ? "passed" : "unchecked";
      if (comparisons.some((each) => each.problem || each.differing.length)) verdict = "differs";
      if (testCase.unusable) verdict = "unusable";
      const adapter = adapterOf(engine);
      const named = adapter ? formatAdapter(adapter) : undefined;
      return { verdict, error: "", comparisons, adapter: named, ...where };
    } catch (error) {
      const isDevice = /** @type {{ kind?: string }} */ (error).kind === "device";
      if (isDevice && !engine) throw error;
      const verdict = testCase.expected || isDevice ? "failed" : "unusable";
      return { verdict, error: messageOf(error), comparisons: [] };
    } finally {
      engine?.dispose();
    }
  },
};

serve(jobs);

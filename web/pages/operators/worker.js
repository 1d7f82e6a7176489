// Runs a test case and compares its outputs.
import { load } from "/ferrule/ferrule.js";
import { messageOf } from "../common/format.js";
import { numbersOf } from "../common/numbers.js";
import { serve } from "../common/remote.js";
import { blobOf } from "./cases.js";
import { compare } from "./compare.js";
import { readPpm } from "./ppm.js";

/**
 * @typedef {import("./data").Case} Case
 * @typedef {import("./data").Expected} Expected
 */

/**
 * @param {File} model
 * @param {Case} testCase
 */
async function outputsOf(model, { files, picture }) {
  const engine = await load(model, { files, threads: 1, onNotice() {} });
  try {
    if (!picture) return await engine.run();
    const pixels = await readPpm(await blobOf(picture.file));
    const { width, height } = pixels;
    const { tensor } = await engine.preprocess(pixels, { ...picture.options, width, height });
    return await engine.run({ [engine.inputs[0].name]: tensor });
  } finally {
    engine.dispose();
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

/** @param {Case} testCase */
async function comparisonsFor(testCase) {
  const { path, model: source } = testCase;
  if (!source) throw new Error("the manifest lists this file, but it is not in the folder");
  const model = new File([await blobOf(source)], path.replace(/.*\//, ""));
  const outputs = new Map(Object.entries(await outputsOf(model, testCase)));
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
   * @param {Case} testCase
   * @returns {Promise<import("./data").Outcome>}
   */
  async check(testCase) {
    try {
      const comparisons = await comparisonsFor(testCase);
      /** @type {import("./data").Verdict} */
      let verdict = comparisons.some(({ expected }) => expected) ? "passed" : "unchecked";
      if (comparisons.some((each) => each.problem || each.differing.length)) verdict = "differs";
      return { verdict: testCase.unusable ? "unusable" : verdict, error: "", comparisons };
    } catch (error) {
      const verdict = testCase.expected ? "failed" : "unusable";
      return { verdict, error: messageOf(error), comparisons: [] };
    }
  },
};

serve(jobs);

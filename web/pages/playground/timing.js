// Timing a model on both devices, and comparing their outputs.
import { adapterOf } from "../common/adapter.js";
import { formatShape } from "../common/format.js";
import { numbersOf } from "../common/numbers.js";

/**
 * @typedef {import("/ferrule/ferrule.js").Engine} Engine
 * @typedef {import("/ferrule/ferrule.js").Tensor} Tensor
 * @typedef {import("/ferrule/ferrule.js").Value} Value
 */

/** A GPU compiles shaders in the first run, and takes a while to raise its clock. */
const WARM_UP = { least: 3, most: 100, milliseconds: 500 };
const TIMED = { least: 10, most: 200, milliseconds: 3000 };

/**
 * The time of each call. There are more than the least if they fit in the time allowed.
 * @param {() => Promise<unknown>} run
 * @param {typeof TIMED} limits
 * @param {(done: number) => void} tell
 */
async function repeat(run, { least, most, milliseconds }, tell) {
  const times = [];
  for (let spent = 0; times.length < least || (times.length < most && spent < milliseconds); ) {
    // Drawing the page during a run would disturb it, so only slow runs are counted aloud.
    if (times.length === 0 || times[times.length - 1] > milliseconds / least) tell(times.length);
    const start = performance.now();
    await run();
    times.push(performance.now() - start);
    spent += times[times.length - 1];
  }
  return times;
}

/**
 * A run starts with its inputs in memory and ends with its outputs there, on either device.
 * @param {Engine} engine
 * @param {Record<string, Tensor>} inputs
 * @param {(stage: string) => void} tell
 */
export async function timeRuns(engine, inputs, tell) {
  const run = () => engine.run(inputs);
  const warmUps = await repeat(run, WARM_UP, (done) => tell(`warm-up run ${done + 1}`));
  const times = await repeat(run, TIMED, (done) => tell(`timed run ${done + 1}`));
  times.sort((a, b) => a - b);
  const runs = times.length;
  const median = (times[(runs - 1) >> 1] + times[runs >> 1]) / 2;
  return { median, fastest: times[0], slowest: times[runs - 1], runs, warmUps: warmUps.length };
}

/**
 * @param {Value} value
 * @returns {Tensor[]}
 */
function tensorsOf(value) {
  if (value === null) return [];
  if (Array.isArray(value)) return value.flatMap(tensorsOf);
  return "keys" in value ? [value.keys, value.values] : [value];
}

/**
 * How far an output is from the CPU's.
 * @param {Value} fromCpu
 * @param {Value} fromGpu
 */
export function differenceOf(fromCpu, fromGpu) {
  const [ours, theirs] = [tensorsOf(fromCpu), tensorsOf(fromGpu)];
  const shapes = (/** @type {Tensor[]} */ tensors) => tensors.map(({ shape }) => shape).join(";");
  // `unlike` counts the pairs that differ by no finite amount, such as a number and NaN.
  const found = { shapesAgree: shapes(ours) === shapes(theirs), largest: 0, scale: 0, unlike: 0 };
  for (const [index, tensor] of found.shapesAgree ? ours.entries() : []) {
    const [a, b] = [numbersOf(tensor), numbersOf(theirs[index])];
    for (let i = 0; i < tensor.data.length; ++i) {
      if (a && b && Number.isFinite(a[i]) && Number.isFinite(b[i])) {
        found.largest = Math.max(found.largest, Math.abs(a[i] - b[i]));
        found.scale = Math.max(found.scale, Math.abs(a[i]));
      } else if (!Object.is((a ?? tensor.data)[i], (b ?? theirs[index].data)[i])) {
        ++found.unlike;
      }
    }
  }
  return found;
}

/**
 * @param {[Engine, Engine]} engines One on the CPU, and one on WebGPU.
 * @param {Record<string, Tensor>} inputs
 * @param {(text: string) => void} tell
 * @returns {Promise<import("./data").Timing>}
 */
export async function timeBoth([onCpu, onGpu], inputs, tell) {
  const cpu = await timeRuns(onCpu, inputs, (stage) => tell(`Timing the CPU: ${stage}…`));
  const gpu = await timeRuns(onGpu, inputs, (stage) => tell(`Timing WebGPU: ${stage}…`));
  tell("Comparing the outputs…");
  const [ours, theirs] = [await onCpu.run(inputs), await onGpu.run(inputs)];
  const steps = await onGpu.profile(inputs);
  return {
    inputs: Object.entries(inputs).map(([name, { type, shape }]) => {
      return `${name}, ${type} ${formatShape(shape)}`;
    }),
    threads: onCpu.threads,
    adapter: /** @type {import("./data").Adapter} */ (adapterOf(onGpu)),
    steps: steps.length,
    stepsOnCpu: steps.filter(({ device }) => device === "cpu").length,
    cpu,
    gpu,
    differences: onCpu.outputs.map(({ name }) => {
      return { name, ...differenceOf(ours[name], theirs[name]) };
    }),
  };
}

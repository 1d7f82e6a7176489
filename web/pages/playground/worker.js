// Holds the engine, and does all the work that grows with the model.
import { load } from "/ferrule/ferrule.js";
import { messageOf } from "../common/format.js";
import { serve } from "../common/remote.js";
import { findLabels, findMask } from "./findings.js";
import { guessPreprocessing, isScores, maskLayout, pictureInput } from "./guesses.js";
import { describeValue } from "./ports.js";
import { randomInput } from "./random_inputs.js";

/**
 * @typedef {import("/ferrule/ferrule.js").Tensor} Tensor
 * @typedef {import("/ferrule/ferrule.js").Value} Value
 * @typedef {import("/ferrule/ferrule.js").Placement} Placement
 * @typedef {import("/ferrule/ferrule.js").Preprocessing} Preprocessing
 * @typedef {{ settings: import("./data").Settings, picture: ImageBitmap | null, labels: string[] }}
 *   Request
 */

const LONG_RUN_MS = 300;

/** @type {import("/ferrule/ferrule.js").Engine} */
let engine;
/**
 * The shapes of the last trial run, and what its outputs suggest.
 * @type {{ key: string, guess: Preprocessing }}
 */
let trial = { key: "", guess: {} };

/** @param {Record<string, Value>} values */
function tensorsIn(values) {
  return /** @type {Tensor[]} */ (Object.values(values).filter((each) => each && "data" in each));
}

/**
 * @param {Request} request
 * @param {Preprocessing} options
 */
async function makeInputs({ settings, picture }, options) {
  const target = pictureInput(engine.inputs);
  /** @type {[string, Tensor][]} */
  const entries = [];
  let placement = null;
  for (const [index, input] of engine.inputs.entries()) {
    if (picture && index === target?.index) {
      const [height, width] = settings.inputs[index].shape.slice(target.heightAxis);
      const place = { input: input.name, width, height };
      const made = await engine.preprocess(picture, { ...options, ...place });
      entries.push([input.name, made.tensor]);
      placement = made.placement;
    } else if (!input.optional) {
      entries.push([input.name, randomInput(input, settings.inputs[index])]);
    }
  }
  return { inputs: Object.fromEntries(entries), placement };
}

/**
 * @param {Request} request
 * @param {Record<string, Tensor>} outputs
 * @param {Placement | null} placement
 * @param {Preprocessing["preset"]} preset
 * @returns {import("./data").Finding}
 */
function find({ settings, labels }, outputs, placement, preset) {
  const tensors = tensorsIn(outputs);
  const isDetector = preset && preset !== "imagenet";
  let view = settings.view;
  if (view === "auto") {
    if (placement && isDetector) view = "boxes";
    else if (placement && tensors.some((each) => maskLayout(each, placement))) view = "mask";
    else if ((placement || labels.length > 0) && tensors.some(isScores)) view = "labels";
    else view = "values";
  }
  if (view === "values") return { view };
  if (view === "labels") return findLabels(tensors, labels);
  if (!placement) throw new Error(`only a model that was given a picture can show its ${view}`);
  if (view === "mask") return findMask(tensors, placement, labels);
  if (!isDetector) throw new Error("boxes need a detector's preset, such as yolox");
  const options = { preset, score: settings.score, labels: labels.length ? labels : undefined };
  return { view, detections: engine.decodeBoxes(outputs, placement, options) };
}

/**
 * Each step's best time over several runs, since a single run is disturbed by other processes.
 * @param {Record<string, Tensor>} inputs
 * @param {number} runs
 */
async function profile(inputs, runs) {
  const steps = await engine.profile(inputs);
  for (let run = 1; run < runs; ++run) {
    const again = await engine.profile(inputs);
    if (again.length !== steps.length) break;
    for (const [index, step] of steps.entries()) {
      step.milliseconds = Math.min(step.milliseconds, again[index].milliseconds);
    }
  }
  return steps;
}

export const jobs = {
  /**
   * @param {{ model: File, files: Record<string, File> }} request
   * @returns {Promise<import("./data").Model>}
   */
  async open({ model, files }) {
    /** @type {string[]} */
    const notices = [];
    engine = await load(model, { files, onNotice: (text) => notices.push(text) });
    const { inputs, outputs, threads } = engine;
    return { inputs, outputs, threads, notices };
  },

  /**
   * @param {Request} request
   * @returns {Promise<import("./data").Report>}
   */
  async run(request) {
    const { settings, picture } = request;
    // The first run at a shape also makes the plan for that shape, so it is not timed.
    const key = JSON.stringify([settings.inputs, picture !== null]);
    if (key !== trial.key) {
      const { inputs, placement } = await makeInputs(request, {});
      const outputs = tensorsIn(await engine.run(inputs));
      trial = { key, guess: placement ? guessPreprocessing(outputs, placement) : {} };
    }
    const options = { ...(settings.guesses ? trial.guess : {}), ...settings.preprocessing };
    const { inputs, placement } = await makeInputs(request, options);
    const start = performance.now();
    const outputs = await engine.run(inputs);
    const milliseconds = performance.now() - start;
    const steps = await profile(inputs, milliseconds < LONG_RUN_MS ? 3 : 1);

    /** @type {import("./data").Finding} */
    let finding = { view: "values" };
    let problem = "";
    try {
      finding = find(request, outputs, placement, options.preset);
    } catch (error) {
      problem = messageOf(error);
    }
    const pictureIndex = placement && pictureInput(engine.inputs)?.index;
    const ports = [
      ...engine.inputs.map(({ name, optional }, index) => ({
        role: index === pictureIndex ? "input, picture" : optional ? "input" : "input, random",
        name,
        ...describeValue(Object.hasOwn(inputs, name) ? inputs[name] : null),
      })),
      ...engine.outputs.map(({ name }) => ({
        role: "output",
        name,
        ...describeValue(outputs[name]),
      })),
    ];
    return { guess: trial.guess, finding, problem, ports, steps, milliseconds };
  },
};

serve(jobs);

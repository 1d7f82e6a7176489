// Holds the engine, and does all the work that grows with the model.
import { load } from "/ferrule/ferrule.js";
import { adapterOf } from "../common/adapter.js";
import { serve, tell } from "../common/remote.js";
import { free, inMemory } from "./gpu_tensors.js";
import { guessPreprocessing, pictureInput } from "./guesses.js";
import { describeValue } from "./ports.js";
import { randomInput } from "./random_inputs.js";
import { timeBoth } from "./timing.js";
import { tensorsIn, tryFinding } from "./views.js";

/**
 * @typedef {import("/ferrule/ferrule.js").Tensor} Tensor
 * @typedef {import("/ferrule/ferrule.js").Placement} Placement
 * @typedef {import("/ferrule/ferrule.js").Preprocessing} Preprocessing
 * @typedef {Record<string, Tensor | import("/ferrule/ferrule.js").GpuTensor>} Inputs
 * @typedef {import("./data").Request} Request
 */

const LONG_RUN_MS = 300;

/** @type {import("/ferrule/ferrule.js").Engine} */
let engine;
/** @type {{ model: File, files: Record<string, File> }} What `engine` was loaded from. */
let source;
/** @type {Set<string>} */
const notices = new Set();
/**
 * The shapes of the last trial run, and what its outputs suggest.
 * @type {{ key: string, guess: Preprocessing }}
 */
let trial = { key: "", guess: {} };

/**
 * Makes the inputs, which last until `use` has ended.
 * @template Result
 * @param {Request} request
 * @param {Preprocessing} options
 * @param {(inputs: Inputs, placement: Placement | null) => Promise<Result>} use
 */
async function withInputs({ settings, picture }, options, use) {
  const target = pictureInput(engine.inputs);
  /** @type {Inputs} */
  const inputs = Object.create(null);
  let placement = null;
  try {
    for (const [index, input] of engine.inputs.entries()) {
      if (picture && index === target?.index) {
        const [height, width] = settings.inputs[index].shape.slice(target.heightAxis);
        const placed = { ...options, input: input.name, width, height };
        const made = await engine.preprocess(/** @type {ImageBitmap} */ (picture), placed);
        inputs[input.name] = made.tensor;
        placement = made.placement;
      } else if (!input.optional) {
        inputs[input.name] = randomInput(input, settings.inputs[index]);
      }
    }
    return await use(inputs, placement);
  } finally {
    free(inputs);
  }
}

/** @param {Inputs} inputs */
async function allInMemory(inputs) {
  /** @type {Record<string, Tensor>} */
  const read = Object.create(null);
  for (const name in inputs) read[name] = await inMemory(inputs[name], engine.gpuDevice);
  return read;
}

/**
 * The preprocessing to use. The first run at a shape guesses it, and also makes the plan for that
 * shape, so that is not timed.
 * @param {Request} request
 * @returns {Promise<Preprocessing>}
 */
async function optionsFor(request) {
  const { settings, picture } = request;
  const key = JSON.stringify([settings.inputs, picture !== null]);
  if (key !== trial.key) {
    await withInputs(request, {}, async (inputs, placement) => {
      const outputs = tensorsIn(await engine.run(inputs));
      trial = { key, guess: placement ? guessPreprocessing(outputs, placement) : {} };
    });
  }
  return { ...(settings.guesses ? trial.guess : {}), ...settings.preprocessing };
}

/**
 * Each step's best time over several runs, since a single run is disturbed by other processes.
 * @param {Inputs} inputs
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

/**
 * @param {Request} request
 * @returns {Promise<import("./data").Report>}
 */
async function run(request) {
  const options = await optionsFor(request);
  return withInputs(request, options, async (inputs, placement) => {
    // Reading them first also keeps the GPU's preprocessing out of the run's time.
    const fed = await allInMemory(inputs);
    const start = performance.now();
    const outputs = await engine.run(inputs);
    const milliseconds = performance.now() - start;
    const steps = await profile(inputs, milliseconds < LONG_RUN_MS ? 3 : 1);
    const found = tryFinding(engine, request, outputs, placement, options.preset);
    const pictureIndex = placement && pictureInput(engine.inputs)?.index;
    const ports = [
      ...engine.inputs.map(({ name, optional }, index) => ({
        role: index === pictureIndex ? "input, picture" : optional ? "input" : "input, random",
        name,
        ...describeValue(fed[name] ?? null),
      })),
      ...engine.outputs.map(({ name }) => ({
        role: "output",
        name,
        ...describeValue(outputs[name]),
      })),
    ];
    return { guess: trial.guess, ...found, ports, steps, milliseconds, notices: [...notices] };
  });
}

/**
 * Runs on a frame, and does no more than it takes to draw the result.
 * @param {Request} request
 */
async function look(request) {
  const options = await optionsFor(request);
  return withInputs(request, options, async (inputs, placement) =>
    tryFinding(engine, request, await engine.run(inputs), placement, options.preset)
  );
}

/**
 * @param {Request} request
 * @returns {Promise<import("./data").Timing>}
 */
async function time(request) {
  tell("Loading the model on the other device…");
  const device = engine.device === "cpu" ? "webgpu" : "cpu";
  const other = await load(source.model, { files: source.files, device, onNotice() {} });
  try {
    const inputs = await withInputs(request, await optionsFor(request), allInMemory);
    return await timeBoth(device === "cpu" ? [other, engine] : [engine, other], inputs, tell);
  } finally {
    other.dispose();
  }
}

/**
 * A job that closes its picture, since a camera has only a few frames to lend.
 * @template Answer
 * @param {(request: Request) => Promise<Answer>} job
 */
function closing(job) {
  return (/** @type {Request} */ request) => job(request).finally(() => request.picture?.close());
}

export const jobs = {
  /**
   * @param {typeof source & { device: import("./data").Device }} request
   * @returns {Promise<import("./data").Model>}
   */
  async open({ model, files, device }) {
    source = { model, files };
    engine = await load(model, { files, device, onNotice: (text) => notices.add(text) });
    const { inputs, outputs, threads } = engine;
    return { inputs, outputs, threads, adapter: adapterOf(engine), notices: [...notices] };
  },
  run: closing(run),
  look: closing(look),
  time: closing(time),
};

serve(jobs);

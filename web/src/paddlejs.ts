// Stands in for Paddle.js and its back ends: import { Runner } from "ferrule/paddlejs".
import type { Engine, Inputs, ValueInfo } from "./engine.js";
import { demand, FerruleError } from "./errors.js";
import type { GpuTensor } from "./gpu-types.js";
import { type FeedShape, MediaProcessor } from "./paddlejs-media.js";
import { inputsOf, loadModel, numbersOf, withRank } from "./paddlejs-model.js";
import { drawnOn, onlyChannel, sampled } from "./paddlejs-pictures.js";
import { type Picture, type Pixels, pixelsOf } from "./pictures.js";
import type { Preprocessing } from "./vision.js";

export { env } from "./paddlejs-env.js";
export { IO } from "./paddlejs-first-io.js";
export { Paddle, Paddle as default, type PaddleConfig } from "./paddlejs-first.js";
export { Utils } from "./paddlejs-first-utils.js";
export type { FeedShape, MediaProcessor };

export interface RunnerConfig {
  /** The model's .json file, or the folder of its model.json. */
  modelPath?: string;
  /** The parsed model.json, and all its chunks joined. */
  modelObj?: { model: object; params?: Float32Array };
  /** Channels, height and width, for a model that does not fix them. */
  feedShape?: FeedShape;
  /** `predict` feeds (pixel / 255 - mean) / std. Both are in the order of the input's channels. */
  mean?: readonly number[];
  std?: readonly number[];
  bgr?: boolean;
  /** The grey behind and beside a picture, as "#rgb" or "#rrggbb"; by default white. */
  fill?: string;
  /** False stretches a picture, so that there are no bars. */
  keepRatio?: boolean;
  /** Resizes a picture's shorter side to this, and crops the centre. */
  scale?: number;
  /**
   * Prepares pictures as Paddle.js's shader does: the nearest pixels, in RGB, between white bars.
   * `bgr`, `fill` and `scale` then have no effect, and `predictWithFeed` takes RGBA values.
   */
  webglFeedProcess?: boolean;
  /** With "multipleInput", `preheat` feeds zeros. */
  type?: string;
  /** Whether `init` runs the model once; by default it does. */
  needPreheat?: boolean;
  /** These have no effect: they tune Paddle.js's back ends, or repeat what the model says. */
  modelName?: string;
  fileCount?: number;
  wasmMemoryType?: string;
}

export interface InputFeed {
  /** Needed only if the model has several inputs. */
  name?: string;
  shape?: readonly number[];
  data: ArrayLike<number>;
}

/**
 * Numbers in NCHW order, or RGBA values under `webglFeedProcess`: alone, as feeds, or with the
 * picture's size.
 */
export type Feed =
  | ArrayLike<number>
  | readonly InputFeed[]
  | { data: ArrayLike<number>; width?: number; height?: number };

/**
 * The output's numbers in NCHW order or, for several outputs, a { name: numbers } for each. A model
 * with `postOps` gives a row of label, score, left, top, right and bottom for each detection.
 */
export type Prediction = number[] | Record<string, number[]>[] | number[][];

const OPTIONS = [
  ...["modelPath", "modelObj", "feedShape", "mean", "std", "bgr", "fill", "keepRatio", "scale"],
  ...["needPreheat", "modelName", "type", "fileCount", "webglFeedProcess", "wasmMemoryType"],
];

function greyOf(fill: string): number {
  const colour = { white: "#fff", black: "#000" }[fill] ?? fill;
  const grey = /^#([\da-f]{1,2})\1\1$/i.exec(colour)?.[1];
  if (grey) return parseInt(grey.padEnd(2, grey), 16);
  throw new FerruleError(
    "unsupported",
    `Ferrule cannot honour the fill "${fill}". Give a grey, such as "#fff" or "#727272"`
  );
}

/** A feed as the picture that Paddle.js's shader would read. */
function pictureOf(values: ArrayLike<number> | undefined, shape: readonly number[]): Pixels {
  const [height, width] = shape.slice(-2);
  demand(
    values?.length === 4 * width * height,
    `with webglFeedProcess, a feed of ${width}x${height} is ${4 * width * height} RGBA values, ` +
      `but this has ${values?.length ?? "none"}. Leave that option out to feed numbers as they are`
  );
  return { width, height, data: new Uint8Array(values), format: "RGBA" };
}

export class Runner {
  /** The size of the model's input. Empty before `init`, and where nothing gives the size. */
  feedShape: Partial<FeedShape> = {};
  /** Makes feeds for `predictWithFeed` from pictures. */
  readonly mediaProcessor = new MediaProcessor();
  readonly #config: RunnerConfig;
  readonly #pad: number;
  #engine: Engine | null = null;
  #isStopped = false;

  constructor(config: RunnerConfig) {
    demand(config?.modelPath || config?.modelObj?.model, "a Runner needs a modelPath or modelObj");
    for (const [name, value] of Object.entries(config)) {
      if (!value || OPTIONS.includes(name)) continue;
      // An empty set of plugins asks for nothing.
      if (name === "plugins" && Object.values(value).flat().length === 0) continue;
      const message = `Ferrule cannot honour the Runner's option ${name}. Leave it out`;
      throw new FerruleError("unsupported", message);
    }
    // Paddle.js's shader never sees these three, whatever a program sets them to.
    const bypassed = config.webglFeedProcess ? { bgr: false, fill: "#fff", scale: 0 } : {};
    this.#config = { ...config, ...bypassed };
    this.#pad = greyOf(this.#config.fill || "#fff");
  }

  /** Loads the model. Returns the result of `preheat`, unless `needPreheat` is false. */
  async init(): Promise<Prediction | undefined> {
    const engine = await this.#load();
    this.#engine?.dispose();
    this.#engine = engine;
    const { fh, fw } = this.#config.feedShape ?? {};
    const size = fh && this.#inputs.length === 1 ? this.#shapeOf(this.#inputs[0]).slice(-2) : null;
    if (size?.length === 2 && (size[0] !== fh || size[1] !== fw)) {
      console.warn(`ferrule: the model's size ${size.join("x")} replaces feedShape's ${fh}x${fw}`);
    }
    this.feedShape = this.#knownFeedShape();
    return this.#config.needPreheat === false ? undefined : this.preheat();
  }

  /** Runs the model on ones, which `webglFeedProcess` takes for a white picture. */
  async preheat(): Promise<Prediction> {
    if (this.#usesShader) {
      return this.#runPicture({ width: 1, height: 1, data: new Uint8Array(3).fill(255) });
    }
    const value = this.#config.type === "multipleInput" ? 0 : 1;
    return this.predictWithFeed(
      this.#inputs.map((input) => {
        const shape = this.#shapeOf(input);
        const data = new Float32Array(shape.reduce((count, size) => count * size, 1)).fill(value);
        return { name: input.name, shape, data };
      })
    );
  }

  /** Runs the model on a picture. Returns what the callback returns, if there is one. */
  async predict<Result = Prediction>(
    media: Picture,
    callback?: ((result: Prediction) => Result) | null
  ): Promise<Result | undefined> {
    return this.#isStopped ? undefined : this.#runPicture(media, callback);
  }

  /**
   * Runs the model on numbers as they are or, under `webglFeedProcess`, on a picture's RGBA values.
   * Returns what the callback returns, if there is one.
   */
  async predictWithFeed<Result = Prediction>(
    data: Feed,
    callback?: ((result: Prediction) => Result) | null,
    shape?: readonly number[]
  ): Promise<Result> {
    demand(data && typeof data === "object", "predictWithFeed needs an array of numbers or feeds");
    const inputs = this.#inputs;
    let feeds = [{ data, shape }] as readonly InputFeed[];
    if ("data" in data) {
      const { height: fh, width: fw } = data;
      // The shader resizes, so there the picture's own size wins over the model's.
      const own = this.#usesShader && fh && fw ? [fh, fw] : undefined;
      feeds = [{ data: data.data, shape: shape ?? own ?? this.#shapeOf(inputs[0], { fh, fw }) }];
    } else if (Array.isArray(data) && typeof data[0] !== "number") {
      feeds = data;
    }
    if (this.#usesShader) {
      const sizes = feeds[0]?.shape ?? this.#shapeOf(inputs[0]);
      return this.#runPicture(pictureOf(feeds[0]?.data, sizes), callback);
    }
    const entries = feeds.map((feed) => {
      const isOnly = inputs.length === 1 && feeds.length === 1;
      const input = isOnly ? inputs[0] : inputs.find(({ name }) => name === feed?.name);
      const names = inputs.map(({ name }) => `"${name}"`).join(", ");
      demand(input, `give feeds as [{ name, data }], with the model's input names: ${names}`);
      demand(feed?.data?.length !== undefined, `the data for "${input.name}" must be an array`);
      const sizes = withRank(feed.shape ?? this.#shapeOf(input), input.shape?.length);
      const numbers = feed.data instanceof Float32Array ? feed.data : new Float32Array(feed.data);
      return [input.name, { shape: sizes, data: numbers }];
    });
    return this.#run(Object.fromEntries(entries), callback);
  }

  /** Later calls of `predict` return undefined. */
  stopPredict(): void {
    this.#isStopped = true;
  }

  #load(): Promise<Engine> {
    const { modelPath: path, modelObj } = this.#config;
    if (path) {
      const isFile = /^(data|blob):|^[^?#]*\.(json|onnx|engine)([?#]|$)/i.test(path);
      return loadModel(isFile ? path : path.replace(/\/?(?=[?#]|$)/, "/model.json"));
    }
    const { model, params } = modelObj!;
    return loadModel(model, params?.length ? [params] : []);
  }

  get #ready(): Engine {
    demand(this.#engine, "the Runner has no model yet. Call init and wait for it");
    return this.#engine;
  }

  get #inputs(): readonly ValueInfo[] {
    return inputsOf(this.#ready);
  }

  /** The shader fills one input, so a model with several inputs ignores `webglFeedProcess`. */
  get #usesShader(): boolean {
    return !!this.#config.webglFeedProcess && this.#inputs.length === 1;
  }

  /** The input's shape. Sizes that the model leaves free come from `size`, else `feedShape`. */
  #shapeOf(input: ValueInfo, size: { fh?: number; fw?: number } = {}): number[] {
    demand(input, "the model has no input");
    const { fc = 3, fh, fw } = this.#config.feedShape ?? {};
    const given = [1, fc, size.fh ?? fh, size.fw ?? fw];
    return (input.shape ?? ["", "", "", ""]).map((declared, axis, { length }) => {
      if (typeof declared === "number") return declared;
      const chosen = axis === 0 ? 1 : given.at(axis - length);
      demand(chosen, `the model leaves the size of "${input.name}" free, so give a feedShape`);
      return chosen;
    });
  }

  #knownFeedShape(): Partial<FeedShape> {
    const [input] = this.#inputs;
    const isFixed = input?.shape?.slice(1).every((size) => typeof size === "number");
    const { fh: height, fw: width } = this.#config.feedShape ?? {};
    // A size in the configuration can stand only for the last three axes of a picture.
    if (!isFixed && !(input && height && width && (input.shape?.length ?? 4) <= 4)) return {};
    const [fc, fh, fw] = withRank(this.#shapeOf(input), 4).slice(-3);
    return { fc, fh, fw };
  }

  #preprocessing(input: ValueInfo, picture: Pixels): Preprocessing {
    const { bgr, keepRatio = true, scale } = this.#config;
    const [channels, height, width] = withRank(this.#shapeOf(input), 4).slice(-3);
    const [mean, deviation] = [this.#config.mean, this.#config.std].map((values) =>
      values && channels === 1 ? [values[0], values[0], values[0]] : values
    );
    const order = bgr ? "bgr" : "rgb";
    const options = { input: input.name, width, height, order, mean, deviation } as const;
    if (!scale) return { ...options, fit: keepRatio ? "letterbox" : "stretch", pad: this.#pad };
    const least = Math.max(width, height);
    demand(scale >= least, `the scale is ${scale}, but the model's input needs at least ${least}`);
    const covering = Math.max(width / picture.width, height / picture.height);
    const cropFraction = (covering * Math.min(picture.width, picture.height)) / scale;
    return { ...options, fit: "crop", cropFraction };
  }

  async #runPicture<Result>(media: Picture, callback?: ((result: Prediction) => Result) | null) {
    const inputs = this.#inputs;
    demand(inputs.length === 1, `the model has ${inputs.length} inputs, so use predictWithFeed`);
    const { bgr, keepRatio = true } = this.#config;
    const [channels, height, width] = withRank(this.#shapeOf(inputs[0]), 4).slice(-3);
    let pixels = await pixelsOf(media);
    if (this.#usesShader) pixels = sampled(pixels, width, height, keepRatio);
    else pixels = drawnOn(pixels, this.#pad);
    if (channels === 1) pixels = onlyChannel(pixels, bgr ? 2 : 0);
    const { tensor } = await this.#ready.preprocess(pixels, this.#preprocessing(inputs[0], pixels));
    try {
      return await this.#run({ [inputs[0].name]: tensor }, callback);
    } finally {
      (tensor as Partial<GpuTensor>).buffer?.destroy();
    }
  }

  async #run<Result>(inputs: Inputs, callback?: ((result: Prediction) => Result) | null) {
    const engine = this.#ready;
    const outputs = await engine.run(inputs);
    const named = engine.outputs.map(({ name }) => ({ [name]: numbersOf(outputs[name]) }));
    const isList = named.length > 1 || engine.metadata["paddlejs.multiOutputs"] === "true";
    const [first] = Object.values(named[0]);
    let result: Prediction = isList ? named : first;
    if (engine.metadata["paddlejs.postOps"] === "true") {
      const [count, width] = outputs[engine.outputs[0].name].shape;
      result = Array.from({ length: count }, (_, i) => first.slice(i * width, (i + 1) * width));
    }
    return callback ? callback(result) : (result as Result);
  }
}

// Stands in for onnxruntime-web: import * as ort from "ferrule/ort".
import type { Engine, Inputs, ValueInfo } from "./engine.js";
import { demand, FerruleError } from "./errors.js";
import type { Source } from "./files.js";
import { load, type LoadOptions } from "./load.js";
import { Tensor } from "./ort-tensor.js";
import type { Value } from "./tensors.js";

export { Tensor, type TypedTensor } from "./ort-tensor.js";

export interface Env {
  /** "error" and "fatal" silence warnings. */
  logLevel?: "verbose" | "info" | "warning" | "error" | "fatal";
  debug?: boolean;
  wasm: {
    /** 0 or undefined for what suits the machine. */
    numThreads?: number;
    /** The folder of Ferrule's `.wasm` files, if they are not beside this module. */
    wasmPaths?: string;
    simd?: boolean | "fixed" | "relaxed";
    proxy?: boolean;
    initTimeout?: number;
  };
}

/** Read whenever a session is created. */
export const env: Env = { logLevel: "warning", wasm: {} };

export declare namespace InferenceSession {
  /** These change no result, and have no effect. */
  interface Tuning {
    graphOptimizationLevel?: string;
    executionMode?: string;
    interOpNumThreads?: number;
    enableCpuMemArena?: boolean;
    enableMemPattern?: boolean;
    enableGraphCapture?: boolean;
    freeDimensionOverrides?: Readonly<Record<string, number>>;
    logId?: string;
    logVerbosityLevel?: number;
    extra?: Record<string, unknown>;
  }
  interface SessionOptions extends Tuning {
    /** One of them must be "wasm", "cpu" or "xnnpack". */
    executionProviders?: readonly (string | { readonly name: string })[];
    /** Replaces `env.wasm.numThreads`. */
    intraOpNumThreads?: number;
    externalData?: readonly (string | { path: string; data: Source })[];
    /** 3 and 4 silence warnings. */
    logSeverityLevel?: number;
    preferredOutputLocation?: "cpu" | Readonly<Record<string, "cpu">>;
    enableProfiling?: false;
  }
  /** These have no effect. */
  interface RunOptions {
    logSeverityLevel?: number;
    logVerbosityLevel?: number;
    tag?: string;
    extra?: Record<string, unknown>;
  }
  type FeedsType = Readonly<Record<string, Tensor>>;
  /** The outputs to return. If a tensor is given for one, the result is written into it. */
  type FetchesType = readonly string[] | Readonly<Record<string, Tensor | null>>;
  type ReturnType = Record<string, Tensor>;
  type ValueMetadata =
    | { name: string; isTensor: false }
    | { name: string; isTensor: true; type: Tensor.Type; shape: readonly (number | string)[] };
}

const TUNING = [
  "graphOptimizationLevel",
  "executionMode",
  "interOpNumThreads",
  "enableCpuMemArena",
  "enableMemPattern",
  "enableGraphCapture",
  "freeDimensionOverrides",
  "logId",
  "logVerbosityLevel",
  "extra",
];
const RUN_OPTIONS = ["logSeverityLevel", "logVerbosityLevel", "tag", "extra"];

function refuse(what: string, remedy: string): never {
  throw new FerruleError("unsupported", `Ferrule cannot honour ${what}. ${remedy}`);
}

function refuseOthers(options: object, known: string[], kind: string): void {
  for (const [name, value] of Object.entries(options)) {
    if (value && !known.includes(name)) refuse(`the ${kind} ${name}`, "Leave it out");
  }
}

function loadOptionsFrom(options: InferenceSession.SessionOptions): LoadOptions {
  const {
    executionProviders = [],
    intraOpNumThreads,
    externalData = [],
    logSeverityLevel = /error|fatal/.test(env.logLevel ?? "") ? 3 : 2,
    preferredOutputLocation: location = "cpu",
    ...others
  } = options;
  const { numThreads, wasmPaths, proxy, ...otherFlags } = env.wasm;
  const warn = (text: string) => void (logSeverityLevel < 3 && console.warn(`ferrule: ${text}`));
  refuseOthers(others, TUNING, "session option");
  refuseOthers(otherFlags, ["simd", "initTimeout"], "env.wasm flag");
  if (wasmPaths && typeof wasmPaths !== "string") {
    refuse("env.wasm.wasmPaths that names files", "Leave it out, or name ferrule.wasm's folder");
  }
  for (const each of typeof location === "string" ? [location] : Object.values(location)) {
    if (each !== "cpu") refuse(`the preferredOutputLocation "${each}"`, 'Use "cpu"');
  }

  const providers = executionProviders.map((each) => (typeof each === "string" ? each : each.name));
  const usable = providers.findIndex((name) => /^(wasm|cpu|xnnpack)$/.test(name));
  if (providers.length > 0 && usable < 0) {
    refuse(`the executionProviders ${providers.join(", ")}`, 'Add "wasm" to them');
  }
  if (usable > 0) warn(`there is no provider ${providers[0]}, so the session uses WebAssembly`);
  if (proxy) warn("env.wasm.proxy has no effect. To free the page, create the session in a worker");

  const files = externalData.map((file): [string, Source] => {
    const { path, data } = typeof file === "string" ? { path: file, data: file } : file;
    demand(typeof path === "string" && data, "each of externalData needs a path and data");
    // A model may name its file with or without the "./".
    return [path.replace(/^\.\//, ""), data];
  });
  return {
    files: Object.fromEntries([...files, ...files.map(([path, data]) => [`./${path}`, data])]),
    threads: intraOpNumThreads || numThreads,
    wasmFolder: wasmPaths,
    onNotice: warn,
  };
}

function metadataOf({ name, kind, type, shape }: ValueInfo): InferenceSession.ValueMetadata {
  if (kind !== "tensor") return { name, isTensor: false };
  return { name, isTensor: true, type: type as Tensor.Type, shape: shape ?? [] };
}

function tensorFrom(name: string, value: Value, into: Tensor | null): Tensor {
  if (!value || !("data" in value)) {
    refuse(`the fetch of "${name}", which is not a tensor`, 'Fetch the others, or use "ferrule"');
  }
  const tensor = new Tensor(value.type as Tensor.Type, value.data, value.shape);
  if (!into) return tensor;
  const [given, made] = [into, tensor].map(({ type, dims }) => `${type}[${dims}]`);
  demand(given === made, `the output "${name}" is ${made}, but the tensor for it is ${given}`);
  if (Array.isArray(into.data)) Object.assign(into.data, tensor.data);
  else (into.data as Float32Array).set(tensor.data as Float32Array);
  return into;
}

export class InferenceSession {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly InferenceSession.ValueMetadata[];
  readonly outputMetadata: readonly InferenceSession.ValueMetadata[];
  readonly #engine: Engine;

  private constructor(engine: Engine) {
    this.#engine = engine;
    this.inputNames = engine.inputs.map(({ name }) => name);
    this.outputNames = engine.outputs.map(({ name }) => name);
    this.inputMetadata = engine.inputs.map(metadataOf);
    this.outputMetadata = engine.outputs.map(metadataOf);
  }

  static create(
    model: Source,
    options?: InferenceSession.SessionOptions
  ): Promise<InferenceSession>;
  static create(
    buffer: ArrayBufferLike,
    byteOffset: number,
    byteLength?: number,
    options?: InferenceSession.SessionOptions
  ): Promise<InferenceSession>;
  static async create(model: Source, ...rest: any[]): Promise<InferenceSession> {
    if (typeof rest[0] === "number") {
      const length = typeof rest[1] === "number" ? rest[1] : undefined;
      demand(!ArrayBuffer.isView(model), "only an ArrayBuffer takes an offset. Use subarray");
      model = new Uint8Array(model as ArrayBufferLike, rest[0], length);
    }
    const options = loadOptionsFrom(rest.find((each) => each && typeof each === "object") ?? {});
    try {
      return new InferenceSession(await load(model, options));
    } catch (error) {
      // Programs often point wasmPaths at a copy of ONNX Runtime's files.
      const isModule = error instanceof FerruleError && /ferrule[-\w]*\.wasm/.test(error.message);
      if (!isModule || !options.wasmFolder) throw error;
      const remedy = "Leave env.wasm.wasmPaths out, or copy Ferrule's .wasm files to that folder";
      throw new FerruleError(error.kind, `${error.message}. ${remedy}`);
    }
  }

  run(
    feeds: InferenceSession.FeedsType,
    options?: InferenceSession.RunOptions
  ): Promise<InferenceSession.ReturnType>;
  run(
    feeds: InferenceSession.FeedsType,
    fetches: InferenceSession.FetchesType,
    options?: InferenceSession.RunOptions
  ): Promise<InferenceSession.ReturnType>;
  async run(feeds: InferenceSession.FeedsType, second?: any, options?: object) {
    let fetches: [string, Tensor | null][] = this.outputNames.map((name) => [name, null]);
    const isFetch = ([name, value]: [string, unknown]) =>
      value instanceof Tensor || (value === null && this.outputNames.includes(name));
    if (Array.isArray(second)) fetches = second.map((name) => [name, null]);
    else if (Object.entries(second ?? {}).some(isFetch)) fetches = Object.entries(second);
    else options ??= second;
    refuseOthers(options ?? {}, RUN_OPTIONS, "run option");
    demand(fetches.length > 0, "the fetches are empty. Leave them out to get every output");
    for (const [name] of fetches) {
      const names = this.outputNames;
      demand(names.includes(name), `there is no output "${name}". There are: ${names.join(", ")}`);
    }

    demand(
      feeds && typeof feeds === "object" && !Array.isArray(feeds) && !(feeds instanceof Tensor),
      "the feeds must be an object with a Tensor for each input's name"
    );
    const inputs: Inputs = Object.fromEntries(
      Object.entries(feeds).map(([name, tensor]) => {
        demand(tensor?.dims, `the feed "${name}" is not a Tensor`);
        return [name, { type: tensor.type, shape: tensor.dims, data: tensor.data }];
      })
    );
    const outputs = await this.#engine.run<Value>(inputs);
    return Object.fromEntries(
      fetches.map(([name, into]) => [name, tensorFrom(name, outputs[name], into)])
    );
  }

  async release(): Promise<void> {
    this.#engine.dispose();
  }

  /** @internal */
  startProfiling(): never {
    refuse("startProfiling", 'Use an engine\'s profile in "ferrule"');
  }

  /** @internal */
  endProfiling(): never {
    refuse("endProfiling", 'Use an engine\'s profile in "ferrule"');
  }
}

export default { env, InferenceSession, Tensor };

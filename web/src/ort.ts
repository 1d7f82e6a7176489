// Stands in for onnxruntime-web: import * as ort from "ferrule/ort".
import type { Engine, Inputs, ValueInfo } from "./engine.js";
import { demand, FerruleError } from "./errors.js";
import type { Source } from "./files.js";
import type { GpuBuffer, GpuDevice, GpuTensor } from "./gpu-types.js";
import { load } from "./load.js";
import { env, loadOptionsFrom, locationsIn, refuse, refuseOthers } from "./ort-options.js";
import { Tensor } from "./ort-tensor.js";
import type { Tensor as PlainTensor, Value } from "./tensors.js";

export { type Env, env } from "./ort-options.js";
export { Tensor, type TypedTensor } from "./ort-tensor.js";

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
  interface WebGpuExecutionProviderOption {
    readonly name: "webgpu";
    /** Replaces `env.webgpu.device`. */
    device?: GpuDevice;
    preferredLayout?: "NCHW" | "NHWC";
    validationMode?: string;
  }
  type ExecutionProviderConfig = string | { readonly name: string } | WebGpuExecutionProviderOption;
  type OutputLocation = "cpu" | "gpu-buffer";
  interface SessionOptions extends Tuning {
    /** The first that works is used, of "webgpu" and of "wasm", "cpu" or "xnnpack". */
    executionProviders?: readonly ExecutionProviderConfig[];
    /** Replaces `env.wasm.numThreads`. */
    intraOpNumThreads?: number;
    externalData?: readonly (string | { path: string; data: Source })[];
    /** 3 and 4 silence warnings. */
    logSeverityLevel?: number;
    preferredOutputLocation?: OutputLocation | Readonly<Record<string, OutputLocation>>;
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

const RUN_OPTIONS = ["logSeverityLevel", "logVerbosityLevel", "tag", "extra"];

/** What only a session on WebGPU fetches. */
type Gpu = typeof import("./ort-gpu.js");

/** Tries the providers in order. */
async function open(
  model: Source,
  sessionOptions: InferenceSession.SessionOptions
): Promise<[Engine, Gpu | null]> {
  const options = loadOptionsFrom(sessionOptions);
  const { executionProviders = [], preferredOutputLocation = "cpu" } = sessionOptions;
  const providers = executionProviders.map((name) => (typeof name === "string" ? { name } : name));
  const names = providers.map(({ name }) => name);
  const cpuIndex = names.findIndex((name) => /^(wasm|cpu|xnnpack)$/.test(name));
  const ahead = cpuIndex < 0 ? providers : providers.slice(0, cpuIndex);
  if (cpuIndex < 0 && names.length > 0 && !names.includes("webgpu")) {
    refuse(`the executionProviders ${names.join(", ")}`, 'Add "webgpu" or "wasm" to them');
  }
  for (const provider of ahead) {
    if (provider.name !== "webgpu") {
      options.onNotice(`there is no provider ${provider.name}, so the session uses the next`);
      continue;
    }
    const gpu = await import("./ort-gpu.js");
    try {
      const device = await gpu.deviceFor(provider, options.onNotice);
      return [await load(model, { ...options, device }), gpu];
    } catch (error) {
      if (!gpu.isUnavailable(error)) throw error;
      // The engine's remedy names an option that this API does not have.
      const cause = error.message.replace(/\. Use the device .*/, "");
      const text = `the provider webgpu is not available: ${cause}`;
      if (cpuIndex < 0) throw new FerruleError(error.kind, `${text}. Add "wasm" after it`);
      options.onNotice(`${text}. The session uses WebAssembly`);
    }
  }
  if (locationsIn(preferredOutputLocation).includes("gpu-buffer")) {
    refuse('the preferredOutputLocation "gpu-buffer" without the provider webgpu', 'Use "cpu"');
  }
  return [await load(model, options), null];
}

function metadataOf({ name, kind, type, shape }: ValueInfo): InferenceSession.ValueMetadata {
  if (kind !== "tensor") return { name, isTensor: false };
  return { name, isTensor: true, type: type as Tensor.Type, shape: shape ?? [] };
}

function checkFit(name: string, { type, shape }: PlainTensor | GpuTensor, into: Tensor): void {
  const [given, made] = [`${into.type}[${into.dims}]`, `${type}[${shape}]`];
  demand(given === made, `the output "${name}" is ${made}, but the tensor for it is ${given}`);
}

function tensorFrom(name: string, value: Value, into: Tensor | null): Tensor {
  if (!value || !("data" in value)) {
    refuse(`the fetch of "${name}", which is not a tensor`, 'Fetch the others, or use "ferrule"');
  }
  const tensor = new Tensor(value.type as Tensor.Type, value.data, value.shape);
  if (!into) return tensor;
  checkFit(name, value, into);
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
  readonly #gpu: Gpu | null;
  /** The outputs that stay on the GPU unless a tensor is given for them. */
  readonly #kept: readonly string[];

  private constructor(engine: Engine, gpu: Gpu | null, options: InferenceSession.SessionOptions) {
    this.#engine = engine;
    this.#gpu = gpu;
    this.inputNames = engine.inputs.map(({ name }) => name);
    this.outputNames = engine.outputs.map(({ name }) => name);
    this.inputMetadata = engine.inputs.map(metadataOf);
    this.outputMetadata = engine.outputs.map(metadataOf);
    const { preferredOutputLocation: location = "cpu" } = options;
    this.#kept = this.outputNames.filter(
      (name) => (typeof location === "string" ? location : location[name]) === "gpu-buffer"
    );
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
    const options = rest.find((each) => each && typeof each === "object") ?? {};
    try {
      return new InferenceSession(...(await open(model, options)), options);
    } catch (error) {
      // Programs often point wasmPaths at a copy of ONNX Runtime's files.
      const isModule = error instanceof FerruleError && /ferrule[-\w]*\.wasm/.test(error.message);
      if (!isModule || !env.wasm.wasmPaths) throw error;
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
        const { type, dims: shape } = tensor;
        if (tensor.location !== "gpu-buffer") return [name, { type, shape, data: tensor.data }];
        return [name, { type, shape: [...shape], buffer: this.#bufferOf(name, tensor) }];
      })
    );
    const buffers = fetches.flatMap(([name, into]): [string, GpuBuffer | null][] => {
      if (into) return into.location === "gpu-buffer" ? [[name, this.#bufferOf(name, into)]] : [];
      return this.#kept.includes(name) ? [[name, null]] : [];
    });
    const outputs = await this.#engine.run<Value | GpuTensor>(
      inputs,
      buffers.length > 0 ? { buffers: Object.fromEntries(buffers) } : {}
    );
    try {
      return Object.fromEntries(
        fetches.map(([name, into]) => [name, this.#result(name, outputs[name], into)])
      );
    } catch (error) {
      // The caller gets no tensor with which to free the new buffers.
      for (const [name, own] of buffers) if (!own) (outputs[name] as GpuTensor)?.buffer?.destroy();
      throw error;
    }
  }

  #bufferOf(name: string, tensor: Tensor): GpuBuffer {
    demand(this.#gpu, `the tensor for "${name}" is on the GPU, which needs the provider webgpu`);
    return tensor.gpuBuffer;
  }

  #result(name: string, value: Value | GpuTensor, into: Tensor | null): Tensor {
    if (!value || !("buffer" in value)) return tensorFrom(name, value, into);
    if (into) checkFit(name, value, into);
    return into ?? this.#gpu!.owning(value, this.#engine.gpuDevice!);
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

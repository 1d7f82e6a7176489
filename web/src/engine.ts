import { demand, FerruleError } from "./errors.js";
import type { GpuDriver } from "./gpu-driver.js";
import type { GpuBuffer, GpuDevice, GpuTensor } from "./gpu-types.js";
import type { Instance } from "./instance.js";
import { type Picture, pixelsOf } from "./pictures.js";
import type { DataType, Input, Tensor, Value } from "./tensors.js";
import { type Described, receive, send } from "./transfer.js";
import type { Decoding, Detection, Placement, Preprocessing } from "./vision.js";

export interface ValueInfo {
  name: string;
  kind: "tensor" | "sequence" | "map" | "unknown";
  /** Whether the value may be absent. Such an input may be left out of a run. */
  optional: boolean;
  /** A tensor's element type or a map's key type, if it is known. */
  type: DataType | null;
  /** A free size is its name, which may be empty. Null if the rank is not known. */
  shape: (number | string)[] | null;
  /** Such as "float32[batch x 10]". */
  text: string;
}

export interface Step {
  /** The name of the node, or else of its output. */
  name: string;
  operator: string;
  /** The optimised kernel's name, or "reference". */
  kernel: string;
  /** "cpu" or "webgpu". */
  device: string;
  flops: number;
  milliseconds: number;
  /** The steps inside an If, Loop or Scan follow it, one deeper. Its own time leaves them out. */
  depth: number;
}

export type Inputs = Record<string, Input | (Partial<GpuTensor> & { buffer: GpuBuffer })>;
export type Outputs<Kind extends Value | GpuTensor = Tensor> = Record<string, Kind>;

export interface RunOptions {
  /** On WebGPU, the outputs that stay there: each in this buffer, or with null in a new one. */
  buffers?: Record<string, GpuBuffer | null>;
}

/** @internal */
export type Description = Pick<
  Engine,
  "inputs" | "inputsWithDefaults" | "outputs" | "metadata" | "threads"
>;

const forgotten = new FinalizationRegistry((instance: Instance) => instance.end(""));

/**
 * A model made ready to run; `load` makes one. It stays usable after an error. It computes on the
 * calling thread, so a page should keep a large one in a worker.
 */
export class Engine {
  /** The inputs that have no default, in the model's order. */
  declare readonly inputs: readonly ValueInfo[];
  /** The inputs that have a default value. The first run that feeds them rebuilds the engine. */
  declare readonly inputsWithDefaults: readonly ValueInfo[];
  declare readonly outputs: readonly ValueInfo[];
  /** The model's own keys and values. */
  declare readonly metadata: Readonly<Record<string, string>>;
  declare readonly threads: number;
  readonly device: "cpu" | "webgpu";
  /** The device to which the GPUBuffers of inputs and outputs belong; null on the CPU. */
  readonly gpuDevice: GpuDevice | null;
  readonly #instance: Instance;
  readonly #notice: (text: string) => void;

  /** @internal */
  constructor(instance: Instance, description: Description, notice: (text: string) => void) {
    Object.assign(this, description);
    this.device = instance.gpu ? "webgpu" : "cpu";
    this.gpuDevice = instance.gpu?.device ?? null;
    this.#instance = instance;
    this.#notice = notice;
    forgotten.register(this, instance, this);
  }

  /** Returns a copy of every output. Use `run<Value>` if some are not tensors. */
  async run<Kind extends Value | GpuTensor = Tensor>(
    inputs: Inputs = {},
    options: RunOptions = {}
  ): Promise<Outputs<Kind>> {
    const { buffers, ...others } = options ?? {};
    const [other] = Object.keys(others);
    demand(!other, `run has no option "${other}". There is only: buffers`);
    const instance = this.#instance;
    return instance.perform(
      () => ({
        job: "run",
        inputs: this.#sent(inputs),
        buffers: buffers && this.#gpu.lendOutputs(buffers, inputs),
      }),
      (results: Described[]) =>
        Object.fromEntries(
          this.outputs.map(({ name }, i) => [name, receive(instance, results[i]) as Kind])
        ),
      { notice: this.#notice }
    );
  }

  /** Runs once and times each step. Browsers' clocks tick every 0.005 to 1 ms. */
  async profile(inputs: Inputs = {}): Promise<Step[]> {
    return this.#instance.perform(
      () => ({ job: "profile", inputs: this.#sent(inputs) }),
      (steps: Step[]) => steps
    );
  }

  /**
   * Turns a picture into an input, in the type and layout that the model declares. On WebGPU that
   * is a GpuTensor, so use `preprocess<GpuTensor>`.
   */
  async preprocess<Kind extends Tensor | GpuTensor = Tensor>(
    picture: Picture,
    options: Preprocessing = {}
  ): Promise<{ tensor: Kind; placement: Placement }> {
    const { data, ...layout } = await pixelsOf(picture);
    const instance = this.#instance;
    return instance.perform(
      () => ({ job: "preprocess", picture: { ...layout, address: instance.lend(data) }, options }),
      ({ tensor, placement }: { tensor: Described; placement: Placement }) => ({
        tensor: receive(instance, tensor) as Kind,
        placement,
      })
    );
  }

  /** The boxes in a detector's outputs for one picture, the best first. */
  decodeBoxes(outputs: Outputs, placement: Placement, options: Decoding): Detection[] {
    return this.#instance.scope(() => {
      const sent = this.outputs.map(({ name }) => {
        demand(outputs?.[name], `the output "${name}" is missing: give all that run returned`);
        return send(this.#instance, outputs[name]);
      });
      demand(placement?.scaleX, "the placement must be the one that preprocess returned");
      const request = { job: "decode boxes", outputs: sent, placement, options: options ?? {} };
      return this.#instance.call(request, { notice: this.#notice });
    });
  }

  /** Frees the engine's memory and stops its threads. Tensors that it returned stay valid. */
  dispose(): void {
    forgotten.unregister(this);
    this.#instance.end("the engine has been disposed of. Load the model again");
  }

  get #gpu(): GpuDriver {
    demand(this.#instance.gpu, 'a GPUBuffer needs an engine on the device "webgpu"');
    return this.#instance.gpu;
  }

  #sent(inputs: Inputs): Record<string, Described> {
    demand(
      inputs && typeof inputs === "object" && !(Symbol.iterator in inputs),
      `give the inputs by name, as in run({ ${JSON.stringify(this.inputs[0]?.name ?? "x")}: data })`
    );
    const known = [...this.inputs, ...this.inputsWithDefaults];
    const entries = Object.entries(inputs).map(([name, input]) => {
      const declared = known.find((each) => each.name === name);
      try {
        // An unknown name is passed on, so that the module reports it.
        if (!declared) return [name, null];
        // A typed array has a buffer too, but inherits it.
        if (!input || !Object.hasOwn(input, "buffer")) {
          return [name, send(this.#instance, input as Input, declared)];
        }
        return [name, this.#gpu.lendInput(name, input as GpuTensor, declared)];
      } catch (error) {
        if (!(error instanceof FerruleError)) throw error;
        throw new FerruleError(error.kind, `input "${name}": ${error.message}`);
      }
    });
    return Object.fromEntries(entries);
  }
}

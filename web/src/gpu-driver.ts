// The browser's side of src/backends/webgpu/driver.h, for one instance of the module.
import { demand, type FerruleError } from "./errors.js";
import type { default as startGlue } from "./glue.js";
import { isSoftware } from "./gpu-device.js";
import { Failures } from "./gpu-failures.js";
import type { GpuBuffer, GpuDevice, GpuTensor } from "./gpu-types.js";
import type { Instance } from "./instance.js";
import type { Declared } from "./tensors.js";

const USAGES = { MAP_READ: 1, COPY_SRC: 4, COPY_DST: 8, STORAGE: 128, QUERY_RESOLVE: 512 };
const BINDINGS: Record<string, string> = { u: "uniform", r: "read-only-storage", w: "storage" };
const COMPUTE_STAGE = 4;
const MAP_TO_READ = 1;
// The sizes of the module's structs, in 32-bit words.
const RANGE = 3;
const COMMAND = 4 + 2 * RANGE;
const READBACK = 3;

/** @internal */
export class GpuDriver {
  readonly device: any;
  readonly #failures: Failures;
  #instance!: Instance;
  #enter!: (address: number, size: number) => Promise<void>;
  /** What the module knows by number. */
  readonly #objects = new Map<number, any>();
  /** The numbers of the caller's buffers, which are not ours to destroy. */
  readonly #lent = new Set<number>();
  /** Buffers that were ours, and have been handed to the caller. */
  readonly #taken = new WeakSet<GpuBuffer>();
  #lastNumber = 0;
  /** Settles when the latest request has been answered. */
  #turn: Promise<unknown> = Promise.resolve();

  constructor(device: GpuDevice) {
    this.device = device;
    this.#failures = new Failures(device);
  }

  /** The URL is a literal, so that bundlers find the file. */
  get moduleUrl(): URL {
    return new URL("ferrule-webgpu.wasm", import.meta.url);
  }

  glue(): Promise<{ default: typeof startGlue }> {
    return import("./glue-webgpu.js");
  }

  /** The functions of web/gpu/imports.h. Addresses arrive as signed numbers. */
  importsFor(instance: Instance): object {
    this.#instance = instance;
    const unsigned =
      (action: (...numbers: number[]) => unknown) =>
      (...numbers: number[]) =>
        action.apply(this, numbers.map((each) => each >>> 0));
    const guarded = (action: (...numbers: number[]) => unknown) =>
      unsigned((...numbers) => this.#failures.guard(() => action.apply(this, numbers)));
    const { Suspending } = WebAssembly as any;
    return {
      describe: unsigned(this.#describe),
      failure: unsigned(this.#tellFailure),
      make_buffer: guarded((size, usage) => this.#keep(this.device.createBuffer({ size, usage }))),
      make_pipeline: guarded(this.#makePipeline),
      make_bind_group: guarded(this.#makeBindGroup),
      release: unsigned(this.#release),
      write: guarded(this.#write),
      submit: unsigned((commands, count) => {
        const submit = () => this.device.queue.submit([this.#encode(commands, count).finish()]);
        this.#failures.guardSubmission(submit, this.#lent.size > 0);
      }),
      finish: new Suspending(unsigned(this.#finish)),
      time: new Suspending(unsigned(this.#time)),
    };
  }

  connect({ exports }: WebAssembly.Instance): void {
    this.#enter = (WebAssembly as any).promising(exports.ferrule_call);
  }

  /** Runs requests one after another, because the module may be suspended in the middle of one. */
  inTurn<Result>(request: () => Promise<Result>): Promise<Result> {
    const result = this.#turn.then(request);
    this.#turn = result.catch(() => {});
    return result;
  }

  /** Calls the module, and returns once WebGPU has accepted all that it did. */
  async call(address: number, size: number): Promise<FerruleError | null> {
    await this.#enter(address, size);
    return this.#failures.endRequest();
  }

  /** Describes a caller's buffer to the module, for the request that is being prepared. */
  lend(name: string, buffer: GpuBuffer, usages: (keyof typeof USAGES)[]) {
    demand(typeof buffer?.usage === "number", `the buffer for "${name}" must be a GPUBuffer`);
    const missing = usages.filter((each) => (buffer.usage & USAGES[each]) === 0).join(" and ");
    demand(!missing, `the GPUBuffer for "${name}" needs the usage ${missing}`);
    const number = this.#keep(buffer);
    this.#lent.add(number);
    this.#instance.afterRequest(() => this.#release(number));
    return { name, buffer: number, size: buffer.size };
  }

  lendInput(name: string, input: Partial<GpuTensor>, declared: Declared) {
    const { type = declared.type, shape = declared.shape, buffer } = input;
    demand(
      Array.isArray(shape) && shape.every((size) => Number.isSafeInteger(size) && size >= 0),
      "its shape must be an array of whole numbers"
    );
    demand(typeof type === "string", "its type must be given");
    return { type, shape, ...this.lend(name, buffer!, ["COPY_SRC"]) };
  }

  lendOutputs(buffers: Record<string, GpuBuffer | null>, inputs: object) {
    const used = Object.values(inputs).map((input) => input?.buffer);
    for (const [name, buffer] of Object.entries(buffers)) {
      const isOwn = !buffer || !used.includes(buffer);
      demand(isOwn, `the GPUBuffer for "${name}" is also another tensor's. Give each its own`);
      used.push(buffer);
    }
    return Object.fromEntries(
      Object.entries(buffers).map(([name, buffer]) => [
        name,
        buffer ? this.lend(name, buffer, ["STORAGE", "COPY_DST"]) : null,
      ])
    );
  }

  /** Hands a buffer that the module has described over to the caller. */
  take({ type, shape, buffer: number }: any): GpuTensor {
    const buffer = this.#objects.get(number);
    this.#taken.add(buffer);
    return { type, shape, buffer };
  }

  end(): void {
    for (const number of [...this.#objects.keys()]) this.#release(number);
    this.#failures.fail("device", "the engine has ended");
  }

  #keep(object: unknown): number {
    this.#objects.set(++this.#lastNumber, object);
    return this.#lastNumber;
  }

  #release(number: number): void {
    const object = this.#objects.get(number);
    this.#objects.delete(number);
    if (!this.#lent.delete(number) && !this.#taken.has(object)) object?.destroy?.();
  }

  #words(address: number, count: number): Uint32Array {
    return new Uint32Array(this.#instance.bytes(address, 0).buffer, address, count);
  }

  #text(address: number, size: number): string {
    return new TextDecoder().decode(this.#instance.bytes(address, size).slice());
  }

  #putText(text: string, address: number, room: number): void {
    const bytes = new TextEncoder().encode(text).subarray(0, room - 1);
    this.#instance.bytes(address, room).fill(0).set(bytes);
  }

  #describe(adapter: number, text: number, room: number): void {
    const { adapterInfo: info = {}, features, limits } = this.device;
    this.#words(adapter, 5).set([
      Number(isSoftware(info)),
      Number(features.has("shader-f16")),
      Math.min(limits.maxBufferSize, limits.maxStorageBufferBindingSize, 2 ** 31),
      limits.maxStorageBuffersPerShaderStage,
      Math.min(limits.maxBufferSize, 2 ** 31),
    ]);
    const names = [info.vendor, info.architecture, info.description].filter(Boolean);
    this.#putText(names.join(" ") || "unnamed", text, room);
  }

  #tellFailure(text: number, room: number): number {
    const failure = this.#failures.current;
    if (!failure) return 0;
    this.#putText(failure.message, text, room);
    return 1 + ["device", "limit", "invalid_argument"].indexOf(failure.kind);
  }

  #makePipeline(wgsl: number, size: number, kinds: number, count: number): number {
    const { device } = this;
    const entries = [...this.#text(kinds, count)].map((kind, binding) => ({
      binding,
      visibility: COMPUTE_STAGE,
      buffer: { type: BINDINGS[kind] },
    }));
    const bindGroupLayouts = [device.createBindGroupLayout({ entries })];
    const module = device.createShaderModule({ code: this.#text(wgsl, size) });
    const layout = device.createPipelineLayout({ bindGroupLayouts });
    const compute = { module, entryPoint: "main" };
    return this.#keep(device.createComputePipeline({ layout, compute }));
  }

  #makeBindGroup(pipeline: number, ranges: number, count: number): number {
    const words = this.#words(ranges, count * RANGE);
    const entries = Array.from({ length: count }, (_, binding) => {
      const [buffer, offset, size] = words.subarray(binding * RANGE);
      return { binding, resource: { buffer: this.#objects.get(buffer), offset, size } };
    });
    const layout = this.#objects.get(pipeline).getBindGroupLayout(0);
    return this.#keep(this.device.createBindGroup({ layout, entries }));
  }

  #write(range: number, from: number): void {
    const [buffer, offset, size] = this.#words(range, RANGE);
    const bytes = this.#instance.bytes(from, size);
    this.device.queue.writeBuffer(this.#objects.get(buffer), offset, bytes);
  }

  /** Neighbouring dispatches share a pass. */
  #encode(commands: number, count: number, timestampWrites?: object): any {
    const words = this.#words(commands, count * COMMAND);
    const object = (at: number) => this.#objects.get(words[at]);
    const encoder = this.device.createCommandEncoder();
    let pass: any = null;
    for (let at = 0; at < words.length; at += COMMAND) {
      if (words[at] === 0) {
        pass = pass?.end();
        const [from, to] = [at + 4, at + 4 + RANGE];
        const bytes = words[to + 2];
        encoder.copyBufferToBuffer(object(from), words[from + 1], object(to), words[to + 1], bytes);
      } else {
        pass ??= encoder.beginComputePass({ timestampWrites });
        pass.setPipeline(object(at));
        pass.setBindGroup(0, object(at + 1));
        pass.dispatchWorkgroups(words[at + 2], words[at + 3]);
      }
    }
    pass?.end();
    return encoder;
  }

  #finish(readbacks: number, count: number): Promise<void> {
    const words = this.#words(readbacks, count * READBACK).slice();
    const read = async (_: unknown, i: number) => {
      const [number, to, size] = words.subarray(i * READBACK);
      const buffer = this.#objects.get(number);
      const whole = Math.ceil(size / 4) * 4;
      await buffer.mapAsync(MAP_TO_READ, 0, whole);
      this.#instance.bytes(to, size).set(new Uint8Array(buffer.getMappedRange(0, whole), 0, size));
      buffer.unmap();
    };
    return this.#failures.waitFor(async () => {
      if (count === 0) return this.device.queue.onSubmittedWorkDone();
      // No read may still be writing into the module's memory when that resumes.
      const reads = await Promise.allSettled(Array.from({ length: count }, read));
      for (const each of reads) if (each.status === "rejected") throw each.reason;
    });
  }

  async #time(commands: number, count: number): Promise<number> {
    const { device } = this;
    let seconds = 0;
    await this.#failures.waitFor(async () => {
      if (!device.features.has("timestamp-query")) {
        await device.queue.onSubmittedWorkDone();
        const start = performance.now();
        this.#failures.guard(() => device.queue.submit([this.#encode(commands, count).finish()]));
        await device.queue.onSubmittedWorkDone();
        seconds = (performance.now() - start) / 1e3;
        return;
      }
      const querySet = device.createQuerySet({ type: "timestamp", count: 2 });
      const [resolved, staging] = [
        USAGES.QUERY_RESOLVE | USAGES.COPY_SRC,
        USAGES.MAP_READ | USAGES.COPY_DST,
      ].map((usage) => device.createBuffer({ size: 16, usage }));
      this.#failures.guard(() => {
        const writes = { querySet, beginningOfPassWriteIndex: 0, endOfPassWriteIndex: 1 };
        const encoder = this.#encode(commands, count, writes);
        encoder.resolveQuerySet(querySet, 0, 2, resolved, 0);
        encoder.copyBufferToBuffer(resolved, 0, staging, 0, 16);
        device.queue.submit([encoder.finish()]);
      });
      await staging.mapAsync(MAP_TO_READ);
      const [first, last] = new BigUint64Array(staging.getMappedRange());
      seconds = Math.max(Number(last - first), 0) / 1e9;
      for (const each of [querySet, resolved, staging]) each.destroy();
    });
    return seconds;
  }
}

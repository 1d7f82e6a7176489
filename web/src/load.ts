import { type Description, Engine } from "./engine.js";
import { demand, describe, FerruleError, reasonOf } from "./errors.js";
import { beside, ForbiddenFile, MissingFile, nameOf, read, type Source, urlOf } from "./files.js";
import type { GpuDevice } from "./gpu-types.js";
import { Instance } from "./instance.js";
import { IS_NODE, importFromNode } from "./node.js";

export interface Progress {
  /** "fetching", or a stage of the build such as "packing weights". */
  stage: string;
  /** What is being fetched; `done` and `total` are then its bytes. */
  file?: string;
  done: number;
  /** 0 where it is not known. */
  total: number;
}

export interface LoadOptions {
  /** By default "cpu". "auto" is "webgpu" where that has a hardware adapter, and else "cpu". */
  device?: "cpu" | "webgpu" | "auto" | GpuDevice;
  /** For WebGPU; the CPU ignores it. By default the model's own. */
  precision?: "fp32" | "fp16" | "bf16";
  /** The model's weight files by name. Those not here are looked for beside the model's URL. */
  files?: Record<string, Source>;
  /** The one shape that each of these inputs may have. */
  shapes?: Record<string, readonly number[]>;
  /** More than one needs Node or a cross-origin isolated page. By default, what suits the CPU. */
  threads?: number;
  onProgress?(progress: Progress): void;
  /** One line about something unexpected that is not an error. By default, `console.warn`. */
  onNotice?(text: string): void;
  /** Stops the fetching, and rejects with a "cancelled" error. */
  signal?: AbortSignal;
  /** For each fetch of the model's files, such as headers or credentials. */
  request?: RequestInit;
  /** The folder of the `.wasm` files, if they are not beside this module. */
  wasmFolder?: string | URL;
}

const OPTIONS =
  "device precision files shapes threads onProgress onNotice signal request wasmFolder".split(" ");
const MOST_THREADS = 64;

function check(options: LoadOptions): void {
  demand(options && typeof options === "object", `the options cannot be ${describe(options)}`);
  for (const name of Object.keys(options)) {
    const names = OPTIONS.join(", ");
    demand(OPTIONS.includes(name), `load has no option "${name}". There are: ${names}`);
  }
  const { signal, precision = "fp32" } = options;
  demand(/^(fp32|fp16|bf16)$/.test(precision), 'the precision must be "fp32", "fp16" or "bf16"');
  demand(!signal || "aborted" in signal, "the signal must be an AbortSignal, not its controller");
  for (const [name, shape] of Object.entries(options.shapes ?? {})) {
    demand(
      Array.isArray(shape) && shape.every(Number.isSafeInteger),
      `the shape of "${name}" must be an array of whole numbers`
    );
  }
}

async function chooseThreads(asked: number, notice: (text: string) => void): Promise<number> {
  demand(
    Number.isInteger(asked) && asked >= 0 && asked <= MOST_THREADS,
    `the number of threads must be from 1 to ${MOST_THREADS}, or 0 for the default, but is ${asked}`
  );
  if (!IS_NODE && !(globalThis.crossOriginIsolated && typeof Worker === "function")) {
    if (asked > 1) notice("Threads need a cross-origin isolated page, so the engine uses one.");
    return 1;
  }
  if (asked > 0) return asked;
  const os = IS_NODE ? await importFromNode("os") : null;
  const count: number = os
    ? os.availableParallelism?.() ?? os.cpus().length
    : navigator.hardwareConcurrency;
  // Above two processors, half are likely to be hyperthreads or efficiency cores.
  return count <= 2 ? Math.max(count, 1) : Math.min(Math.ceil(count / 2), 8);
}

/** Null stands for a file that does not exist. */
function addFile(instance: Instance, name: string, pieces: Uint8Array[] | null): void {
  const size = pieces?.reduce((sum, piece) => sum + piece.length, 0);
  let address = instance.call<number>({ job: "add file", name, size });
  for (const piece of pieces ?? []) {
    instance.bytes(address, piece.length).set(piece);
    address += piece.length;
  }
}

async function open(
  source: Source,
  options: LoadOptions,
  starting: Promise<Instance>,
  notice: (text: string) => void
): Promise<Engine> {
  const { files = {}, shapes = {}, request, signal, onProgress } = options;
  const url = await urlOf(source);
  const name = url ? nameOf(url) : (source as File | null)?.name ?? "the model";
  const fetchFile = (from: Source, file: string) =>
    read(from, {
      request,
      signal,
      onBytes: (done, total) => onProgress?.({ stage: "fetching", file, done, total }),
    });
  const forbidden: string[] = [];
  const fetchBeside = async (file: string) => {
    if (Object.hasOwn(files, file)) return fetchFile(files[file], file);
    const place = url && (await beside(url, file));
    try {
      return place && (await fetchFile(place, file));
    } catch (error) {
      if (error instanceof ForbiddenFile) forbidden.push(file);
      // Only the model's reader knows whether a missing file is needed.
      if (error instanceof MissingFile) return null;
      throw error;
    }
  };
  const tryOpening = async (instance: Instance) => {
    const { gpu, threads } = instance;
    const [device, precision = ""] = gpu ? ["webgpu", options.precision] : ["cpu"];
    try {
      return await instance.perform(
        () => ({ job: "open", name, shapes, threads, device, precision }),
        (answer: { engine?: Description; wanted?: string[] }) => answer,
        { notice, progress: onProgress }
      );
    } catch (error) {
      if (!(error instanceof FerruleError)) throw error;
      const { kind, message } = error;
      const file = forbidden.find((each) => message.includes(each));
      if (file === undefined) throw error;
      throw new FerruleError(
        kind,
        `${message}. The server answered 403 for "${file}": if it is there, check the credentials`
      );
    }
  };

  const [instance] = await Promise.all([
    starting,
    fetchFile(source, name).then(async (pieces) => addFile(await starting, "", pieces)),
  ]);
  for (;;) {
    signal?.throwIfAborted();
    const { engine, wanted = [] } = await tryOpening(instance);
    if (engine) return new Engine(instance, engine, notice);
    const work = async () => {
      for (let file; (file = wanted.shift()) !== undefined; ) {
        addFile(instance, file, await fetchBeside(file));
      }
    };
    await Promise.all([work(), work(), work(), work()]);
  }
}

/** Opens an ONNX model, a Paddle.js model or an engine file, told apart by content. */
export async function load(source: Source, options: LoadOptions = {}): Promise<Engine> {
  check(options);
  const notice = options.onNotice ?? ((text: string) => console.warn(`ferrule: ${text}`));
  const { device = "cpu" } = options;
  const gpu = device === "cpu" ? null : await (await import("./gpu-device.js")).openGpu(device);
  const threads = gpu ? 1 : await chooseThreads(options.threads ?? 0, notice);
  const starting = Instance.start(threads, options.wasmFolder, gpu).catch(async (error) => {
    if (threads === 1) throw error;
    const instance = await Instance.start(1, options.wasmFolder);
    notice(
      "Threads could not start, so the engine uses one. They need workers, and glue-threads.js " +
        "beside the scripts and on this origin."
    );
    return instance;
  });
  let canStart = true;
  starting.catch(() => (canStart = false));
  // A failure aborts the other fetches. An abort signal takes effect at once, even while the module
  // is still loading.
  const fetches = new AbortController();
  const { signal } = fetches;
  const stop = () => fetches.abort();
  const stopped = new Promise<never>((_, reject) => (signal.onabort = reject));
  const signals = [options.signal, options.request?.signal];
  const isCancelled = () => signals.some((each) => each?.aborted);
  try {
    for (const each of signals) each?.addEventListener("abort", stop);
    if (isCancelled()) stop();
    return await Promise.race([stopped, open(source, { ...options, signal }, starting, notice)]);
  } catch (error) {
    stop();
    starting.then((instance) => instance.end("the load has failed"), () => {});
    if (isCancelled()) throw new FerruleError("cancelled", "the load was stopped");
    const isOfGpu = /^(device|limit)$/.test((error as FerruleError)?.kind) || !canStart;
    if (!(gpu && device === "auto" && isOfGpu)) throw error;
    notice(`The engine uses the CPU, because WebGPU failed: ${reasonOf(error)}`);
    return await load(source, { ...options, device: "cpu" });
  } finally {
    for (const each of signals) each?.removeEventListener("abort", stop);
  }
}

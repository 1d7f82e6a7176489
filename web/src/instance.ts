// One instance of the WebAssembly module. Each engine has its own, because a module's memory never
// shrinks. Dropping the instance frees all of it, and one model's failure cannot affect another.
import { type ErrorKind, FerruleError, reasonOf } from "./errors.js";
import { nameOf, read, urlOf } from "./files.js";
import type { default as startGlue, Glue } from "./glue.js";
import type { GpuDriver } from "./gpu-driver.js";

export interface Listeners {
  notice?(text: string): void;
  progress?(progress: { stage: string; done: number; total: number }): void;
}

const compiled = new Map<string, Promise<WebAssembly.Module>>();

async function compile(place: string | URL): Promise<WebAssembly.Module> {
  const url = (await urlOf(place))!;
  const pieces = await read(url);
  const bytes = new Uint8Array(pieces.reduce((size, piece) => size + piece.length, 0));
  pieces.reduce((at, piece) => (bytes.set(piece, at), at + piece.length), 0);
  try {
    return await WebAssembly.compile(bytes);
  } catch (error) {
    throw new FerruleError(
      "unsupported",
      `${nameOf(url)} does not compile (${reasonOf(error)}). It needs WebAssembly with SIMD and ` +
        "exceptions, and 'wasm-unsafe-eval' under a content security policy"
    );
  }
}

/** Each module is compiled once. After a failure, the next call tries again. */
function moduleFor(
  hasThreads: boolean,
  gpu: GpuDriver | null,
  folder?: string | URL
): Promise<WebAssembly.Module> {
  // The URLs are literals, so that bundlers find the files.
  let url: URL | string = hasThreads
    ? new URL("ferrule-threads.wasm", import.meta.url)
    : gpu?.moduleUrl ?? new URL("ferrule.wasm", import.meta.url);
  const name = `ferrule${hasThreads ? "-threads" : gpu ? "-webgpu" : ""}.wasm`;
  if (folder) url = String(folder).replace(/\/?$/, `/${name}`);
  const key = String(url);
  if (!compiled.has(key)) {
    compiled.set(key, compile(url));
    compiled.get(key)!.catch(() => compiled.delete(key));
  }
  return compiled.get(key)!;
}

/**
 * Each thread runs the script that holds Emscripten's glue code. The script must stay a separate
 * file, because inside a bundle each thread would start the whole application again. So the import
 * is hidden from bundlers, and the script is looked for beside the bundled module.
 */
function glueFor(hasThreads: boolean): Promise<{ default: typeof startGlue }> {
  if (!hasThreads) return import("./glue.js");
  const { href } = new URL("glue-threads.js", new URL("ferrule-threads.wasm", import.meta.url));
  return import(/* webpackIgnore: true */ /* @vite-ignore */ href);
}

/** @internal */
export class Instance {
  #glue: Glue | null = null;
  /** Why the instance has ended, once `#glue` is null. */
  #ending = "";
  #news: (news: any) => void = () => {};
  #cleanUps: (() => void)[] = [];

  private constructor(readonly threads: number, readonly gpu: GpuDriver | null) {}

  /** The module with WebGPU has one thread. */
  static async start(
    threads: number,
    folder?: string | URL,
    gpu: GpuDriver | null = null
  ): Promise<Instance> {
    const [module, { default: start }] = await Promise.all([
      moduleFor(threads > 1, gpu, folder),
      gpu?.glue() ?? glueFor(threads > 1),
    ]);
    const instance = new Instance(threads, gpu);
    try {
      instance.#glue = await new Promise((resolve, reject) => {
        start({
          workers: threads - 1,
          gpu: gpu?.importsFor(instance),
          instantiateWasm(imports, done) {
            // The workers start before the module does, and a failure must stop them.
            instance.#glue = this;
            WebAssembly.instantiate(module, imports)
              .then((made) => (gpu?.connect(made), done(made, module)))
              .catch(reject);
            return {};
          },
          // This is the only sign that a worker cannot start.
          printErr: (text) => reject(new Error(text)),
          onNews(address, size) {
            // Copied, because TextDecoder refuses shared memory.
            const text = instance.bytes(address >>> 0, size >>> 0).slice();
            instance.#news(JSON.parse(new TextDecoder().decode(text)));
          },
        }).then(resolve, reject);
      });
    } catch (error) {
      instance.end("it could not start");
      throw new FerruleError(
        "limit",
        `WebAssembly could not start (${reasonOf(error)}). Dispose of engines that are not in use`
      );
    }
    return instance;
  }

  get #live(): Glue {
    if (!this.#glue) throw new FerruleError("invalid_argument", this.#ending);
    return this.#glue;
  }

  /** Valid until the memory next grows. */
  bytes(address: number, size: number): Uint8Array {
    return new Uint8Array(this.#live.wasmMemory.buffer, address, size);
  }

  /**
   * Copies data into the module and returns its address, valid until the enclosing `scope` ends.
   */
  lend(data: ArrayBufferView): number {
    const size = data.byteLength;
    const address = size < 2 ** 31 ? this.#live._malloc(size + 1) >>> 0 : 0;
    if (address === 0) {
      throw new FerruleError("limit", `out of memory: could not allocate ${size} bytes`);
    }
    this.afterRequest(() => this.#glue?._free(address));
    this.bytes(address, size).set(new Uint8Array(data.buffer, data.byteOffset, size));
    return address;
  }

  /** Has `action` called when the enclosing `scope`, or the request being prepared, ends. */
  afterRequest(action: () => void): void {
    this.#cleanUps.push(action);
  }

  scope<Result>(work: () => Result): Result {
    const earlier = this.#cleanUps.length;
    try {
      return work();
    } finally {
      for (const action of this.#cleanUps.splice(earlier)) action();
    }
  }

  /** Sends a request that needs no GPU to core/requests.cpp. */
  call<Answer>(request: object, listeners: Listeners = {}): Answer {
    return this.scope(() => {
      const text = this.#lendJson(request);
      const answer = this.#listen<Answer>(listeners);
      try {
        this.#live._ferrule_call(...text);
      } catch (error) {
        this.#stop(error);
      }
      return answer();
    });
  }

  /**
   * Sends any request. `prepare` is called at once, so the caller may then change its arrays. What
   * it lends, and the memory that the answer refers to, last until `receive` has returned.
   */
  async perform<Answer, Result>(
    prepare: () => object,
    receive: (answer: Answer) => Result,
    listeners: Listeners = {}
  ): Promise<Result> {
    const { gpu } = this;
    if (!gpu) return this.scope(() => receive(this.call(prepare(), listeners)));
    const earlier = this.#cleanUps.length;
    const [text, cleanUps] = this.scope(
      () => [this.#lendJson(prepare()), this.#cleanUps.splice(earlier)] as const
    );
    return gpu.inTurn(async () => {
      try {
        this.bytes(0, 0); // Throws if the instance has ended in the meantime.
        const answer = this.#listen<Answer>(listeners);
        const failure = await gpu.call(...text).catch((error) => this.#stop(error));
        const result = answer();
        if (failure) throw failure;
        return receive(result);
      } finally {
        for (const action of cleanUps) action();
      }
    });
  }

  #lendJson(request: object): [number, number] {
    const text = new TextEncoder().encode(JSON.stringify(request));
    return [this.lend(text), text.length];
  }

  /**
   * Takes the module's news until the returned function is called. That gives the answer, or throws
   * the error or a listener's exception.
   */
  #listen<Answer>(listeners: Listeners): () => Answer {
    let outcome: { answer?: Answer; error?: { kind: ErrorKind; message: string } } = {};
    const thrown: unknown[] = [];
    const suspended = this.#news;
    this.#news = (news) => {
      try {
        if ("notice" in news) listeners.notice?.(news.notice);
        else if ("progress" in news) listeners.progress?.(news.progress);
        else outcome = news;
      } catch (error) {
        thrown.push(error);
      }
    };
    return () => {
      this.#news = suspended;
      if (thrown.length > 0) throw thrown[0];
      if (outcome.error) throw new FerruleError(outcome.error.kind, outcome.error.message);
      return outcome.answer as Answer;
    };
  }

  /** A trap, such as an exhausted stack, leaves the module's state unknown. */
  #stop(error: unknown): never {
    this.bytes(0, 0); // If the instance ended during the call, that is the cause.
    this.end(`the engine has stopped (${reasonOf(error)}). Load the model again`);
    throw new FerruleError("limit", this.#ending);
  }

  /** Stops the workers and releases the memory. Later calls throw `reason`. */
  end(reason: string): void {
    this.#glue?.PThread?.terminateAllThreads();
    this.gpu?.end();
    this.#glue = null;
    this.#ending = reason;
  }
}

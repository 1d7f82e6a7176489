// What has gone wrong on a WebGPU device, as one engine sees it.
import { FerruleError, reasonOf } from "./errors.js";
import type { GpuDevice } from "./gpu-types.js";

const losses = new WeakMap<GpuDevice, { cause?: string }>();

/** One listener serves every engine, since a promise would keep each of them alive. */
function lossOf(device: GpuDevice): { cause?: string } {
  if (!losses.has(device)) {
    const loss: { cause?: string } = {};
    device.lost.then(({ message, reason }) => (loss.cause = message || reason || "unknown"));
    losses.set(device, loss);
  }
  return losses.get(device)!;
}

function final(kind: "device" | "limit", cause: string): FerruleError {
  return new FerruleError(kind, `${cause}. Load the model again`);
}

/** @internal */
export class Failures {
  readonly #device: any;
  readonly #loss: { cause?: string };
  /** WebGPU reports errors late, and the objects that they spoil stay in use, so one is final. */
  #failure: FerruleError | null = null;
  /** Set instead, until the request ends, if a submission with the caller's buffers is refused. */
  #refusal: FerruleError | null = null;
  #submissions = 0;
  #scopes: Promise<void>[] = [];

  constructor(device: GpuDevice) {
    this.#device = device;
    this.#loss = lossOf(device);
  }

  get current(): FerruleError | null {
    const { cause } = this.#loss;
    if (cause === undefined) return this.#failure ?? this.#refusal;
    return final("device", `the WebGPU device has been lost (${cause})`);
  }

  fail(kind: "device" | "limit", cause: string): void {
    this.#failure ??= final(kind, cause);
  }

  /** Records what `action` throws or WebGPU reports of it. The page may use the device too. */
  guard<Result>(
    action: () => Result,
    failed = (cause: string) => this.fail("device", `WebGPU failed: ${cause}`)
  ): Result | 0 {
    if (this.#failure) return 0;
    const filters = ["validation", "internal", "out-of-memory"];
    for (const filter of filters) this.#device.pushErrorScope(filter);
    try {
      return action();
    } catch (error) {
      failed(reasonOf(error));
      return 0;
    } finally {
      for (const filter of filters.reverse()) {
        const report = (error: { message: string } | null) => {
          if (!error) return;
          if (filter !== "out-of-memory") return failed(error.message.trim());
          this.fail("limit", "the WebGPU adapter is out of memory, so use smaller inputs or fp16");
        };
        this.#scopes.push(this.#device.popErrorScope().then(report, () => {}));
      }
    }
  }

  guardSubmission(submit: () => void, hasCallersBuffers: boolean): void {
    const refused = (cause: string) => {
      const rule = "A GPUBuffer must be of the engine's gpuDevice, and not mapped or destroyed";
      const message = `WebGPU refused the run: ${cause}. ${rule}`;
      this.#refusal ??= new FerruleError("invalid_argument", message);
    };
    ++this.#submissions;
    this.guard(submit, hasCallersBuffers ? refused : undefined);
  }

  /** Waits for work on the GPU. If that fails, the cause is recorded and nothing is thrown. */
  async waitFor(work: () => Promise<unknown>): Promise<void> {
    try {
      await work();
      await this.#settle();
    } catch (error) {
      // A loss or an earlier error explains more, and may be reported a little later.
      await this.#settle();
      await new Promise((resolve) => setTimeout(resolve));
      this.fail("device", `a result could not be read from WebGPU (${reasonOf(error)})`);
    }
  }

  /** Waits until WebGPU has judged all that a request did, and returns any failure. */
  async endRequest(): Promise<FerruleError | null> {
    await this.#settle();
    // Among several submissions, the refused one may have been converting weights for later runs.
    if (this.#refusal && this.#submissions > 1) this.fail("device", this.#refusal.message);
    const failure = this.current;
    this.#refusal = null;
    this.#submissions = 0;
    return failure;
  }

  async #settle(): Promise<void> {
    await Promise.all(this.#scopes.splice(0));
  }
}

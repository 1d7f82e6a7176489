// onnxruntime-web's env and session options, as the options of a load.
import { demand, FerruleError } from "./errors.js";
import type { Source } from "./files.js";
import type { GpuDevice } from "./gpu-types.js";
import type { LoadOptions } from "./load.js";
import type { InferenceSession } from "./ort.js";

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
  webgpu: {
    /** The sessions' GPUDevice. Until it is set or a session has opened one, a promise of it. */
    device: any;
    powerPreference?: "low-power" | "high-performance";
    validateInputContent?: boolean;
    profiling?: { mode?: "off" };
    profilingMode?: "off";
  };
}

/** @internal The device that `env.webgpu.device` holds. */
export const shared: { device?: GpuDevice } = {};

/** `device` is not enumerable, so that copying or printing the flags opens no device. */
const webgpu = Object.defineProperty({ profiling: {} } as Env["webgpu"], "device", {
  get() {
    if (shared.device) return shared.device;
    const opening = import("./ort-gpu.js").then((gpu) => gpu.sharedDevice());
    // A program may read this and never wait for it.
    opening.catch(() => {});
    return opening;
  },
  set(device) {
    demand(!device || device.queue, "env.webgpu.device must be a GPUDevice");
    shared.device = device;
  },
});

/** Read whenever a session is created. */
export const env: Env = { logLevel: "warning", wasm: {}, webgpu };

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

/** @internal */
export function refuse(what: string, remedy: string): never {
  throw new FerruleError("unsupported", `Ferrule cannot honour ${what}. ${remedy}`);
}

/** @internal */
export function refuseOthers(options: object, known: string[], kind: string): void {
  for (const [name, value] of Object.entries(options)) {
    if (value && !known.includes(name)) refuse(`the ${kind} ${name}`, "Leave it out");
  }
}

/** @internal */
export function locationsIn(location: string | Readonly<Record<string, string>>): string[] {
  return typeof location === "string" ? [location] : Object.values(location);
}

/** @internal All but the device. */
export function loadOptionsFrom(
  options: InferenceSession.SessionOptions
): LoadOptions & { onNotice(text: string): void } {
  const {
    intraOpNumThreads,
    externalData = [],
    logSeverityLevel = /error|fatal/.test(env.logLevel ?? "") ? 3 : 2,
    preferredOutputLocation: location = "cpu",
    ...others
  } = options;
  const { numThreads, wasmPaths, proxy, ...otherFlags } = env.wasm;
  const warn = (text: string) => void (logSeverityLevel < 3 && console.warn(`ferrule: ${text}`));
  refuseOthers(others, [...TUNING, "executionProviders"], "session option");
  refuseOthers(otherFlags, ["simd", "initTimeout"], "env.wasm flag");
  if (wasmPaths && typeof wasmPaths !== "string") {
    refuse("env.wasm.wasmPaths that names files", "Leave it out, or name ferrule.wasm's folder");
  }
  const odd = locationsIn(location).find((each) => each !== "cpu" && each !== "gpu-buffer");
  if (odd) refuse(`the preferredOutputLocation "${odd}"`, 'Use "cpu" or "gpu-buffer"');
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

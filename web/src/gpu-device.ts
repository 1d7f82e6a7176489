// Choosing a GPU. Only a page that may use one fetches this file.
import { demand, FerruleError, reasonOf } from "./errors.js";
import type { GpuDriver } from "./gpu-driver.js";
import type { GpuDevice } from "./gpu-types.js";

/** Engines share one device, so that a tensor can pass from one to another. */
let shared: Promise<GpuDevice> | null = null;

/** @internal Takes a GPUAdapterInfo. */
export function isSoftware(info: any): boolean {
  return Boolean(info?.isFallbackAdapter) || /swiftshader|llvmpipe|warp/i.test(info?.architecture);
}

function lacking(cause: string): FerruleError {
  return new FerruleError("device", `${cause}. Use the device "cpu" or "auto"`);
}

async function requestAdapter(): Promise<any> {
  const gpu = (globalThis.navigator as any)?.gpu;
  if (!gpu) throw lacking("there is no WebGPU here: it needs a recent browser, and HTTPS");
  const adapter = await gpu.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) throw lacking("WebGPU finds no adapter. The browser may have turned this GPU off");
  return adapter;
}

async function requestDevice(adapter: any): Promise<GpuDevice> {
  // The kernels need only the default limits, but larger ones let larger tensors stay whole.
  const limits = [
    "maxBufferSize",
    "maxStorageBufferBindingSize",
    "maxStorageBuffersPerShaderStage",
  ];
  const features = ["shader-f16", "timestamp-query"];
  try {
    return await adapter.requestDevice({
      requiredFeatures: features.filter((each) => adapter.features.has(each)),
      requiredLimits: Object.fromEntries(limits.map((name) => [name, adapter.limits[name]])),
    });
  } catch (error) {
    throw lacking(`the WebGPU adapter cannot be opened (${reasonOf(error)})`);
  }
}

async function sharedDevice(allowsSoftware: boolean): Promise<GpuDevice | null> {
  const adapter = await requestAdapter();
  if (!allowsSoftware && isSoftware(adapter.info)) return null;
  if (!shared) {
    const opening = (shared = requestDevice(adapter));
    const forget = () => void (shared === opening && (shared = null));
    opening.then((device) => device.lost).then(forget, forget);
  }
  return shared;
}

/** @internal Null if the choice is "auto", and there is no hardware that can be used. */
export async function openGpu(choice: string | GpuDevice): Promise<GpuDriver | null> {
  const isOwn = typeof choice === "object" && choice?.queue;
  demand(
    isOwn || /^(auto|webgpu(:0)?)$/.test(choice as string),
    'the device must be "cpu", "webgpu", "auto" or a GPUDevice'
  );
  try {
    const device = isOwn ? choice : await sharedDevice(choice !== "auto");
    if (!("Suspending" in WebAssembly)) {
      throw lacking("WebGPU needs JavaScript Promise Integration (JSPI), which this browser lacks");
    }
    return device && new (await import("./gpu-driver.js")).GpuDriver(device as GpuDevice);
  } catch (error) {
    if (choice === "auto") return null;
    throw error;
  }
}

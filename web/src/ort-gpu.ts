// The WebGPU side of the stand-in for onnxruntime-web. A page on the CPU never fetches it.
import { FerruleError, reasonOf } from "./errors.js";
import { openGpu } from "./gpu-device.js";
import type { GpuDevice, GpuTensor } from "./gpu-types.js";
import { env, refuse, shared } from "./ort-options.js";
import { Tensor } from "./ort-tensor.js";
import { arrayOf, lengthOf } from "./tensors.js";

const MAP_READ_AND_COPY_DST = 9;
const MAP_TO_READ = 1;
/** These change no result, and have no effect. */
const FLAGS = ["powerPreference", "validateInputContent"];
const PROVIDER_OPTIONS = ["deviceType", "powerPreference", "preferredLayout", "validationMode"];

/** @internal The device of `env.webgpu`, which is opened if there is none. */
export async function sharedDevice(): Promise<GpuDevice> {
  if (shared.device) return shared.device;
  const device: GpuDevice = (await openGpu("webgpu"))!.device;
  // After a loss, the next session opens another.
  device.lost.then(() => shared.device === device && delete shared.device);
  return (shared.device ??= device);
}

function checkFlags(): void {
  for (const [name, flag] of Object.entries(env.webgpu)) {
    const value = name === "profiling" ? flag?.mode : flag;
    if (!value || value === "off" || FLAGS.includes(name)) continue;
    const isProfiling = name.startsWith("profiling");
    const remedy = isProfiling ? 'Use an engine\'s profile in "ferrule"' : "Set env.webgpu.device";
    refuse(`env.webgpu.${name}`, `${remedy} instead`);
  }
}

/** @internal */
export async function deviceFor(
  provider: { name: string; device?: GpuDevice },
  warn: (text: string) => void
): Promise<GpuDevice> {
  checkFlags();
  for (const [name, value] of Object.entries(provider)) {
    const isKnown = ["name", "device", ...PROVIDER_OPTIONS].includes(name);
    if (value && !isKnown) warn(`the option ${name} of the provider webgpu has no effect`);
  }
  return provider.device ?? sharedDevice();
}

/** @internal Whether a load failed for a reason that the next provider does not share. */
export function isUnavailable(error: unknown): error is FerruleError {
  if (!(error instanceof FerruleError)) return false;
  return error.kind === "device" || error.message.includes("ferrule-webgpu.wasm");
}

async function download({ type, shape, buffer }: GpuTensor, device: any) {
  const array = arrayOf(type);
  const bytes = lengthOf(type, shape) * array.BYTES_PER_ELEMENT;
  const size = Math.ceil(bytes / 4) * 4;
  // A refused copy would leave zeros, and say so only on the console.
  device.pushErrorScope("validation");
  const staging = device.createBuffer({ size, usage: MAP_READ_AND_COPY_DST });
  const encoder = device.createCommandEncoder();
  encoder.copyBufferToBuffer(buffer, 0, staging, 0, size);
  device.queue.submit([encoder.finish()]);
  try {
    const refusal = await device.popErrorScope();
    if (refusal) throw new Error(refusal.message.trim());
    await staging.mapAsync(MAP_TO_READ);
    return new array(staging.getMappedRange().slice(0, bytes) as ArrayBuffer);
  } catch (error) {
    throw new FerruleError("device", `a tensor could not be read from WebGPU (${reasonOf(error)})`);
  } finally {
    staging.destroy();
  }
}

/** @internal An output that owns its buffer. As in onnxruntime-web, an empty one is in memory. */
export function owning(output: GpuTensor, device: GpuDevice): Tensor {
  const { shape: dims, buffer } = output;
  const dataType = output.type as Tensor.Type;
  if (dims.includes(0)) {
    buffer.destroy();
    return new Tensor(dataType, new (arrayOf(dataType))(0), dims);
  }
  return Tensor.fromGpuBuffer(buffer, {
    dataType,
    dims,
    download: () => download(output, device),
    dispose: () => buffer.destroy(),
  });
}

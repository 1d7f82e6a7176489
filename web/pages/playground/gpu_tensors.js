// The tensors that preprocess leaves on the GPU.
import { countOf } from "../common/numbers.js";

/** @typedef {import("/ferrule/ferrule.js").Tensor} Tensor */
/** @typedef {import("/ferrule/ferrule.js").GpuTensor} GpuTensor */

const MAP_READ_AND_COPY_DST = 9;
const MAP_TO_READ = 1;

/**
 * A picture's tensor in memory, wherever it was made.
 * @param {Tensor | GpuTensor} tensor
 * @param {any} device The engine's GPUDevice.
 * @returns {Promise<Tensor>}
 */
export async function inMemory(tensor, device) {
  if (!("buffer" in tensor)) return tensor;
  const { type, shape, buffer } = tensor;
  const array = type === "float32" ? Float32Array : type === "float16" ? Uint16Array : Uint8Array;
  const staging = device.createBuffer({ size: buffer.size, usage: MAP_READ_AND_COPY_DST });
  try {
    const encoder = device.createCommandEncoder();
    encoder.copyBufferToBuffer(buffer, 0, staging, 0, buffer.size);
    device.queue.submit([encoder.finish()]);
    await staging.mapAsync(MAP_TO_READ);
    return { type, shape, data: new array(staging.getMappedRange(), 0, countOf(shape)).slice() };
  } finally {
    staging.destroy();
  }
}

/** @param {Record<string, Tensor | GpuTensor>} tensors */
export function free(tensors) {
  for (const tensor of Object.values(tensors)) if ("buffer" in tensor) tensor.buffer.destroy();
}

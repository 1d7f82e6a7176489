// The parts of WebGPU's types that the API shows. Those of @webgpu/types fit them.
import type { DataType } from "./tensors.js";

/** A GPUBuffer. */
export interface GpuBuffer {
  readonly size: number;
  readonly usage: number;
  destroy(): void;
}

/** A GPUDevice. */
export interface GpuDevice {
  readonly queue: any;
  readonly limits: any;
  readonly lost: Promise<any>;
  createBuffer(descriptor: any): any;
}

/** A tensor whose elements fill the start of a GPUBuffer. Call `buffer.destroy()` to free it. */
export interface GpuTensor {
  type: DataType;
  shape: number[];
  buffer: GpuBuffer;
}

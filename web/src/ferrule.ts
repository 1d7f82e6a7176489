// Ferrule's JavaScript API, for pages, workers and Node.
export type { Engine, Inputs, Outputs, RunOptions, Step, ValueInfo } from "./engine.js";
export { type ErrorKind, FerruleError } from "./errors.js";
export type { Source } from "./files.js";
export type { GpuBuffer, GpuDevice, GpuTensor } from "./gpu-types.js";
export { toNCHW, toNHWC } from "./layout.js";
export { load, type LoadOptions, type Progress } from "./load.js";
export type { Picture, Pixels } from "./pictures.js";
export type { DataType, Input, Tensor, TensorData, Value } from "./tensors.js";
export type { Decoding, Detection, Placement, Preprocessing, Preset } from "./vision.js";

// Values on their way into and out of the module, in the form that core/values.h reads and writes.
import type { GpuTensor } from "./gpu-types.js";
import type { Instance } from "./instance.js";
import {
  arrayOf,
  type Declared,
  type Input,
  type Tensor,
  toTensor,
  type Value,
} from "./tensors.js";

/** @internal */
export type Described =
  | (Omit<Tensor, "data"> & ({ strings: string[] } | { address: number; size: number }))
  | (Omit<Tensor, "data"> & { buffer: number })
  | Described[]
  | { keys: Described; values: Described }
  | null;

const UNDECLARED: Declared = { type: null, shape: null };

/** @internal Call this inside Instance.scope. */
export function send(
  instance: Instance,
  input: Input,
  declared: Declared & { kind?: string } = UNDECLARED
): Described {
  if (input === null || input === undefined) return null;
  if (Array.isArray(input) && (declared.kind === "sequence" || typeof input[0] === "object")) {
    if (declared.kind !== "tensor") return input.map((item) => send(instance, item));
  }
  if (typeof input === "object" && Object.hasOwn(input, "keys")) {
    const { keys, values } = input as { keys: Tensor; values: Tensor };
    return { keys: send(instance, keys), values: send(instance, values) };
  }
  const { type, shape, data } = toTensor(input, declared);
  if (Array.isArray(data)) return { type, shape, strings: data };
  const address = instance.lend(data);
  if (type === "bool") {
    // The kernels take a Boolean to be 0 or 1.
    const bytes = instance.bytes(address, data.length);
    bytes.forEach((byte, i) => (bytes[i] = Math.min(byte, 1)));
  }
  return { type, shape, address, size: data.byteLength };
}

/** @internal A copy that belongs to the caller. */
export function receive(instance: Instance, value: Described): Value | GpuTensor {
  if (value === null) return null;
  if (Array.isArray(value)) return value.map((item) => receive(instance, item) as Value);
  if ("keys" in value) {
    const keys = receive(instance, value.keys) as Tensor;
    return { keys, values: receive(instance, value.values) as Tensor };
  }
  if ("buffer" in value) return instance.gpu!.take(value);
  const { type, shape } = value;
  if ("strings" in value) return { type, shape, data: value.strings };
  const { buffer } = instance.bytes(value.address, value.size).slice();
  return { type, shape, data: new (arrayOf(type))(buffer) };
}

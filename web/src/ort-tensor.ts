// onnxruntime-web's Tensor, for the CPU.
import { demand, FerruleError } from "./errors.js";
import { arrayOf, type Tensor as PlainTensor, type TensorData, toTensor } from "./tensors.js";

const TYPES = /^(bool|string|float(16|32|64)|u?int(8|16|32|64))$/;
/** As in onnxruntime-web, float16 is held as numbers where JavaScript can, and else as bits. */
const { Float16Array } = globalThis as { Float16Array?: Uint16ArrayConstructor };

type Elements = readonly (number | bigint | boolean | string)[];

function arrayFrom(elements: Elements, type: Tensor.Type): TensorData {
  if (type === "string") return elements as string[];
  if (type === "int64" || type === "uint64") {
    return (arrayOf(type) as BigInt64ArrayConstructor).from(elements as ArrayLike<number>, BigInt);
  }
  const array = type === "float16" ? Float16Array : (arrayOf(type) as Float32ArrayConstructor);
  demand(array, "there is no Float16Array here, so give the bits of float16 in a Uint16Array");
  return new array(elements as ArrayLike<number>);
}

function lacking(method: string, remedy: string): FerruleError {
  return new FerruleError("unsupported", `Ferrule has no Tensor.${method}. ${remedy}`);
}

export declare namespace Tensor {
  interface DataTypeMap {
    float16: Uint16Array;
    float32: Float32Array;
    float64: Float64Array;
    int8: Int8Array;
    int16: Int16Array;
    int32: Int32Array;
    int64: BigInt64Array;
    uint8: Uint8Array;
    uint16: Uint16Array;
    uint32: Uint32Array;
    uint64: BigUint64Array;
    bool: Uint8Array;
    string: string[];
  }
  type Type = keyof DataTypeMap;
  type DataType = DataTypeMap[Type];
}

export type TypedTensor<Type extends Tensor.Type> = Tensor<Type>;

export class Tensor<Type extends Tensor.Type = Tensor.Type> {
  readonly type: Type;
  readonly dims: readonly number[];
  readonly size: number;
  readonly data: Tensor.DataTypeMap[Type];
  readonly location = "cpu";

  /** A typed array is shared, and a plain one copied. Without `dims`, there is one axis. */
  constructor(
    type: Type,
    data: Tensor.DataTypeMap[Type] | Uint8ClampedArray | Elements,
    dims?: readonly number[]
  );
  constructor(
    data: Tensor.DataType | Uint8ClampedArray | readonly string[] | readonly boolean[],
    dims?: readonly number[]
  );
  constructor(...given: any[]) {
    let [type, data, dims] = typeof given[0] === "string" ? given : [undefined, ...given];
    if (type === undefined && Array.isArray(data)) {
      type = { string: "string", boolean: "bool" }[typeof data[0] as string];
      demand(type, 'a plain array of numbers needs a type, as in new Tensor("float32", data)');
    }
    if (type !== undefined && !TYPES.test(type)) {
      throw new FerruleError("unsupported", `a Tensor cannot have the type "${type}"`);
    }
    let checked: PlainTensor;
    try {
      if (Array.isArray(data)) data = arrayFrom(data, type);
      const shape = dims ?? [data?.length];
      checked = toTensor({ type, shape, data }, { type: null, shape: null });
    } catch (error) {
      throw new FerruleError("invalid_argument", `new Tensor: ${(error as Error).message}`);
    }
    if (data instanceof Uint8ClampedArray) {
      data = new Uint8Array(data.buffer, data.byteOffset, data.length);
    } else if (checked.type === "float16" && Float16Array && data instanceof Uint16Array) {
      data = new Float16Array(data.buffer, data.byteOffset, data.length);
    }
    this.type = checked.type as Type;
    this.dims = [...checked.shape];
    this.size = data.length;
    this.data = data;
  }

  async getData(): Promise<Tensor.DataTypeMap[Type]> {
    return this.data;
  }

  /** The same memory under another shape. */
  reshape(dims: readonly number[]): Tensor<Type> {
    return new Tensor(this.type, this.data, dims);
  }

  /** Does nothing, because the memory is garbage-collected. */
  dispose(): void {}

  /** @internal */
  static async fromImage(): Promise<never> {
    throw lacking("fromImage", 'Fill a Float32Array, or use an engine\'s preprocess in "ferrule"');
  }

  /** @internal */
  toImageData(): never {
    throw lacking("toImageData", "Fill an ImageData from the tensor's data");
  }

  /** @internal */
  toDataURL(): never {
    throw lacking("toDataURL", "Fill an ImageData from the tensor's data");
  }
}

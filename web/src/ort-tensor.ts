// onnxruntime-web's Tensor, in memory or in a GPUBuffer.
import { demand, FerruleError } from "./errors.js";
import type { GpuBuffer } from "./gpu-types.js";
import {
  arrayOf,
  lengthOf,
  type Tensor as PlainTensor,
  type TensorData,
  toTensor,
} from "./tensors.js";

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
  /** "none" once a tensor in a GPUBuffer has been disposed of. */
  type DataLocation = "cpu" | "gpu-buffer" | "none";
  interface FromGpuBufferOptions<Kind extends Type> {
    /** By default "float32". */
    dataType?: Kind;
    dims: readonly number[];
    /** What `getData` calls. */
    download?(): Promise<DataTypeMap[Kind]>;
    /** What `dispose` calls. */
    dispose?(): void;
  }
}

export type TypedTensor<Type extends Tensor.Type> = Tensor<Type>;

export class Tensor<Type extends Tensor.Type = Tensor.Type> {
  readonly type: Type;
  readonly dims: readonly number[];
  readonly size: number;
  readonly data: Tensor.DataTypeMap[Type];
  readonly location: Tensor.DataLocation = "cpu";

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

  /** The buffer stays the caller's, and must have the usage COPY_SRC to be fed. */
  static fromGpuBuffer<Type extends Tensor.Type = "float32">(
    buffer: GpuBuffer,
    options: Tensor.FromGpuBufferOptions<Type>
  ): Tensor<Type> {
    return new BufferTensor(buffer, options ?? {});
  }

  /** A GPUBuffer. It has no type here, because WebGPU's functions take only their own. */
  get gpuBuffer(): any {
    throw new FerruleError("invalid_argument", "the tensor is not in a GPUBuffer. Use its data");
  }

  /** Moves a tensor from the GPU into memory. `_release` then frees a buffer that it owns. */
  async getData(_release?: boolean): Promise<Tensor.DataTypeMap[Type]> {
    return this.data;
  }

  /** The same memory under another shape. */
  reshape(dims: readonly number[]): Tensor<Type> {
    return new Tensor(this.type, this.data, dims);
  }

  /** Frees a GPUBuffer that the tensor owns. Memory is garbage-collected. */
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

/** This is not with the other GPU code, because `fromGpuBuffer` cannot wait for an import. */
class BufferTensor<Type extends Tensor.Type> extends Tensor<Type> {
  declare location: Tensor.DataLocation;
  #buffer: GpuBuffer | null;
  #data: Tensor.DataTypeMap[Type] | null = null;
  #reading: Promise<void> | null = null;
  readonly #options: Tensor.FromGpuBufferOptions<Type>;

  constructor(buffer: GpuBuffer, options: Tensor.FromGpuBufferOptions<Type>) {
    const { dataType: type = "float32" as Type, dims } = options;
    demand(typeof buffer?.usage === "number", "Tensor.fromGpuBuffer needs a GPUBuffer");
    demand(
      Array.isArray(dims) && dims.every((size) => Number.isSafeInteger(size) && size >= 0),
      "Tensor.fromGpuBuffer needs dims, an array of whole numbers"
    );
    demand(type !== "string", "a GPUBuffer cannot hold strings");
    super(type, new (arrayOf(type))(0) as Tensor.DataTypeMap[Type]);
    Object.assign(this, { dims: [...dims], size: lengthOf(type, dims), location: "gpu-buffer" });
    Object.defineProperty(this, "data", { enumerable: false, get: () => this.#inMemory() });
    this.#buffer = buffer;
    this.#options = { ...options };
  }

  override get gpuBuffer(): any {
    demand(this.#buffer, "the tensor's GPUBuffer has been disposed of");
    return this.#buffer;
  }

  override async getData(release = false): Promise<Tensor.DataTypeMap[Type]> {
    if (this.location === "gpu-buffer") {
      await (this.#reading ??= this.#read().finally(() => (this.#reading = null)));
    }
    if (release) this.#release();
    return this.#inMemory();
  }

  override reshape(dims: readonly number[]): Tensor<Type> {
    if (this.location !== "gpu-buffer") return super.reshape(dims);
    const { download, dispose } = this.#options;
    demand(!download && !dispose, "a tensor that owns its GPUBuffer cannot be reshaped");
    const tensor = new BufferTensor(this.gpuBuffer, { dataType: this.type, dims });
    demand(tensor.size === this.size, `${this.size} elements cannot have the dims [${dims}]`);
    return tensor;
  }

  override dispose(): void {
    demand(!this.#reading, "the tensor is being read. Wait for getData before disposing of it");
    this.#release();
    this.#data = null;
    this.location = "none";
  }

  async #read(): Promise<void> {
    const { download } = this.#options;
    demand(download, "getData needs the download option of Tensor.fromGpuBuffer");
    this.#data = new Tensor(this.type, await download(), this.dims).data;
    this.location = "cpu";
  }

  #inMemory(): Tensor.DataTypeMap[Type] {
    demand(this.location !== "none", "the tensor has been disposed of");
    demand(this.#data, "the tensor's data is on the GPU. Use getData or gpuBuffer");
    return this.#data;
  }

  #release(): void {
    if (this.#buffer) this.#options.dispose?.();
    this.#buffer = null;
  }
}

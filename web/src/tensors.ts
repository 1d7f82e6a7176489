// The element types, and what callers may give as an input.
import { demand } from "./errors.js";

/** The array that holds each type. Types that JavaScript lacks are held as their bits. */
const ARRAYS = {
  float32: Float32Array,
  float64: Float64Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
  bool: Uint8Array,
  float16: Uint16Array,
  bfloat16: Uint16Array,
  int4: Uint8Array,
  uint4: Uint8Array,
  int2: Uint8Array,
  uint2: Uint8Array,
  float8_e4m3fn: Uint8Array,
  float8_e4m3fnuz: Uint8Array,
  float8_e5m2: Uint8Array,
  float8_e5m2fnuz: Uint8Array,
  float8_e8m0fnu: Uint8Array,
  float6_e2m3fn: Uint8Array,
  float6_e3m2fn: Uint8Array,
  float4_e2m1fn: Uint8Array,
  complex64: Float32Array,
  complex128: Float64Array,
};

type NumberType = keyof typeof ARRAYS;
export type DataType = NumberType | "string";
export type TypedArray = InstanceType<typeof ARRAYS[NumberType]>;
export type TensorData = TypedArray | string[];

/** A dense array in row-major order. It is a plain object, so it can be posted to a worker. */
export interface Tensor<Data extends TensorData = TensorData> {
  type: DataType;
  shape: number[];
  data: Data;
}

/** Nearly always a tensor; else a sequence, a map, or null for an empty optional. */
export type Value = Tensor | Value[] | { keys: Tensor; values: Tensor } | null;

type Elements = TypedArray | Uint8ClampedArray | readonly (number | bigint | boolean | string)[];

/**
 * A tensor's type may be left out. So may its shape, by giving the elements alone, if the model
 * leaves at most one size free. Plain arrays are converted to the input's type.
 */
export type Input =
  | Value
  | Elements
  | { type?: DataType; shape: readonly number[]; data: Elements }
  | Input[];

/** @internal What a model says of an input. */
export interface Declared {
  type: DataType | null;
  shape: (number | string)[] | null;
}

/** @internal */
export function arrayOf(type: DataType): typeof ARRAYS[NumberType] {
  demand(Object.hasOwn(ARRAYS, type), `there is no element type "${type}"`);
  return ARRAYS[type as NumberType];
}

/** @internal The length of the array that holds a tensor. */
export function lengthOf(type: DataType, shape: readonly number[]): number {
  return shape.reduce((count, size) => count * size, type.startsWith("complex") ? 2 : 1);
}

/** Compares type names, since `instanceof` fails for Node's Buffer and another frame's arrays. */
function holds(data: ArrayBufferView, type: DataType): boolean {
  const tag = (data as Uint8Array)[Symbol.toStringTag].replace("Clamped", "");
  if (tag === "Float16Array") return type === "float16";
  return type !== "string" && tag === arrayOf(type).name;
}

function typeOf(data: Elements, declared: DataType | null): DataType {
  if (!ArrayBuffer.isView(data)) {
    return declared ?? (typeof data[0] === "string" ? "string" : "float32");
  }
  if (declared !== null && holds(data, declared)) return declared;
  const type = (Object.keys(ARRAYS) as NumberType[]).find((each) => holds(data, each));
  demand(type, "its data must be a typed array or a plain one");
  return type;
}

function converted(data: readonly unknown[], type: DataType): TensorData {
  if (type === "string") {
    demand(data.every((each) => typeof each === "string"), "its elements must all be strings");
    return data as string[];
  }
  const array = new (arrayOf(type))(data.length);
  demand(
    /^(bool|float(32|64)|u?int(8|16|32|64)|complex.*)$/.test(type),
    `it takes ${type}, so give the bits in a ${array.constructor.name}`
  );
  const isWhole = !(array instanceof Float32Array || array instanceof Float64Array);
  const isBig = type.endsWith("int64");
  for (let i = 0; i < data.length; ++i) {
    const given = typeof data[i] === "boolean" ? Number(data[i]) : data[i];
    let fits =
      typeof given === "bigint" || (isWhole ? Number.isInteger(given) : typeof given === "number");
    if (fits) {
      const element = isBig ? BigInt(given as number) : Number(given);
      array[i] = element;
      fits = !isWhole || (array[i] === element && (type !== "bool" || element <= 1));
    }
    if (!fits) demand(false, `element ${i} is ${String(given)}, which ${type} cannot hold`);
  }
  return array;
}

function shapeFor(length: number, type: DataType, declared: Declared["shape"]): number[] {
  const free = declared?.filter((size) => typeof size === "string").length;
  demand(declared && free! <= 1, "the model leaves its shape open, so give { data, shape }");
  const fixed = lengthOf(type, declared.map((size) => (typeof size === "number" ? size : 1)));
  return declared.map((size) => (typeof size === "number" ? size : Math.ceil(length / fixed) || 0));
}

/** @internal Fills in what was left out, and checks that the elements fill the shape. */
export function toTensor(input: Input, declared: Declared): Tensor {
  const isBare = ArrayBuffer.isView(input) || Array.isArray(input);
  const given = (isBare ? { data: input } : input) as Partial<Tensor> | null;
  const elements = given?.data as Elements | undefined;
  demand(
    given && (ArrayBuffer.isView(elements) || Array.isArray(elements)),
    "it must be a typed array, or { data, shape }"
  );
  const type = given.type ?? typeOf(elements, declared.type);
  if (ArrayBuffer.isView(elements)) {
    const { name } = elements.constructor;
    demand(holds(elements, type), `its type is ${type}, but its data is a ${name}`);
  }
  const data = ArrayBuffer.isView(elements) ? (elements as TypedArray) : converted(elements, type);
  const shape = isBare ? shapeFor(data.length, type, declared.shape) : given.shape;
  demand(
    Array.isArray(shape) && shape.every((size) => Number.isSafeInteger(size) && size >= 0),
    "its shape must be an array of whole numbers"
  );
  const wanted = lengthOf(type, shape);
  const text = shape.join("x") || "of a scalar";
  demand(
    data.length === wanted,
    `it has ${data.length} elements, but the shape ${text} needs ${wanted}`
  );
  return { type, shape, data };
}

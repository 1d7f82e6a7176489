// Random values for inputs that the page has no data for.
import { countOf } from "../common/numbers.js";

const MOST_ELEMENTS = 2 ** 27;

/** @param {number} value It is rounded to float16, towards zero. */
function toFloat16(value) {
  const size = Math.min(Math.abs(value), 65504);
  const exponent = Math.max(Math.floor(Math.log2(size)), -14);
  const sign = value < 0 ? 0x8000 : 0;
  return sign + (exponent + 14) * 1024 + Math.floor(size / 2 ** (exponent - 10));
}

/**
 * Floats are spread over 0 to 1, the same each time. Whole numbers are 1, which suits most indices,
 * counts and masks.
 * @param {import("/ferrule/ferrule.js").ValueInfo} input
 * @param {import("./data").InputSettings} settings
 * @returns {import("/ferrule/ferrule.js").Tensor}
 */
export function randomInput({ name, kind, type, text }, { shape, value }) {
  const length = countOf(shape);
  if (length > MOST_ELEMENTS) {
    throw new Error(`the shape ${shape.join("x")} of "${name}" is too large for this page`);
  }
  let state = 1;
  const nextFloat = () => value ?? (state = (state * 48271) % 2147483647) / 2147483647;
  const whole = value ?? 1;
  /** @type {Record<string, () => import("/ferrule/ferrule.js").TensorData>} */
  const makers = {
    float32: () => new Float32Array(length).map(nextFloat),
    float64: () => new Float64Array(length).map(nextFloat),
    float16: () => new Uint16Array(length).map(() => toFloat16(nextFloat())),
    int8: () => new Int8Array(length).fill(whole),
    int16: () => new Int16Array(length).fill(whole),
    int32: () => new Int32Array(length).fill(whole),
    int64: () => new BigInt64Array(length).fill(BigInt(Math.trunc(whole))),
    uint8: () => new Uint8Array(length).fill(whole),
    uint16: () => new Uint16Array(length).fill(whole),
    uint32: () => new Uint32Array(length).fill(whole),
    uint64: () => new BigUint64Array(length).fill(BigInt(Math.trunc(whole))),
    bool: () => new Uint8Array(length).fill(whole ? 1 : 0),
    string: () => new Array(length).fill(`${value ?? "text"}`),
  };
  if (kind !== "tensor" || !type || !makers[type]) {
    throw new Error(`the page cannot generate the input "${name}", which is ${text}`);
  }
  return { type, shape, data: makers[type]() };
}

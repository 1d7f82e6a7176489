// A tensor's elements as JavaScript's numbers.

/** @param {readonly number[]} shape */
export function countOf(shape) {
  return shape.reduce((count, size) => count * size, 1);
}

/** @param {number} bits */
function fromFloat16(bits) {
  const exponent = (bits >> 10) & 31;
  const fraction = (bits & 1023) / 1024;
  const sign = bits >> 15 ? -1 : 1;
  if (exponent === 31) return fraction ? NaN : sign * Infinity;
  return sign * (exponent ? 2 ** (exponent - 15) * (1 + fraction) : 2 ** -14 * fraction);
}

/**
 * The elements as numbers. Null for strings, complex numbers and floats of under 16 bits.
 * @param {import("/ferrule/ferrule.js").Tensor} tensor
 * @returns {Float32Array | Float64Array | null}
 */
export function numbersOf({ type, data }) {
  if (data instanceof Float32Array && type === "float32") return data;
  const elements = /** @type {ArrayLike<number>} */ (data);
  if (type === "float16") return Float32Array.from(elements, fromFloat16);
  if (type === "bfloat16") {
    return new Float32Array(Uint32Array.from(elements, (bits) => bits << 16).buffer);
  }
  const isPlain = /^(bool|float64|u?int(8|16|32|64))$/.test(type);
  return isPlain ? Float64Array.from(elements, Number) : null;
}

// The helpers with which first-generation programs read their results.
import { demand } from "./errors.js";

/** Transposes each of the consecutive matrices in `data`. */
function transposed(data: ArrayLike<number>, shape: readonly number[], rows: number): number[] {
  const [count, ...sides] = shape;
  const size = sides[0] * sides[1] * sides[2];
  demand(
    shape.length === 4 && data?.length === count * size,
    `${data?.length ?? "no"} numbers do not fill four axes of ${shape.join("x")}`
  );
  const columns = size / rows;
  const result = new Array<number>(data.length);
  let to = 0;
  for (let start = 0; start < data.length; start += size) {
    for (let column = 0; column < columns; ++column) {
      for (let row = 0; row < rows; ++row) result[to++] = data[start + row * columns + column];
    }
  }
  return result;
}

export const Utils = {
  /** `shape` is N, H, W, C. */
  nhwc2nchw(data: ArrayLike<number>, shape: readonly number[]): number[] {
    return transposed(data, shape, shape[1] * shape[2]);
  },

  /** `shape` is N, C, H, W. */
  nchw2nhwc(data: ArrayLike<number>, shape: readonly number[]): number[] {
    return transposed(data, shape, shape[1]);
  },

  /** This unfolds a result that was too large for a texture. Ferrule never folds one. */
  formatReadData(data: number[], _shape?: readonly number[]): number[] {
    return data;
  },

  /** The first of the largest numbers, and its index. */
  getMaxItem(data: ArrayLike<number>): { value: number; index: number } {
    let index = 0;
    for (let i = 1; i < data.length; ++i) if (data[i] > data[index]) index = i;
    return { value: data[index], index };
  },
};

// Guessing a model's task from the shapes of its inputs and outputs.
import { countOf } from "../common/numbers.js";

/**
 * @typedef {import("/ferrule/ferrule.js").ValueInfo} ValueInfo
 * @typedef {import("/ferrule/ferrule.js").Tensor} Tensor
 * @typedef {import("/ferrule/ferrule.js").Placement} Placement
 */

const LEAST_SIDE = 8;

/**
 * The first input that can take a picture, and its height axis. The width is the next axis.
 * @param {readonly ValueInfo[]} inputs
 */
export function pictureInput(inputs) {
  for (const [index, { kind, type, shape }] of inputs.entries()) {
    if (kind !== "tensor" || !/^(float32|float16|uint8)$/.test(`${type}`)) continue;
    if (shape?.length !== 3 && shape?.length !== 4) continue;
    // Three axes with a 1 in front are more often a batch of sequences.
    const isChannels = (/** @type {unknown} */ n) => n === 3 || (n === 1 && shape.length === 4);
    const first = shape.length - 3;
    const heightAxis = isChannels(shape[first]) ? first + 1 : isChannels(shape.at(-1)) ? first : -1;
    const sides = shape.slice(heightAxis, heightAxis + 2);
    if (heightAxis >= 0 && sides.every((n) => typeof n === "string" || n >= LEAST_SIDE)) {
      return { index, heightAxis };
    }
  }
  return null;
}

/**
 * A shape for each input, with its free sizes chosen.
 * @param {import("./data").Model} model
 */
export function usualShapes({ inputs, outputs }) {
  const picture = pictureInput(inputs);
  const side = outputs.every(({ shape }) => shape && shape.length <= 2) ? 224 : 640;
  return inputs.map(({ shape }, index) =>
    (shape ?? [1]).map((size, axis, { length }) => {
      if (typeof size === "number") return size;
      if (index === picture?.index) return axis < picture.heightAxis ? 1 : side;
      // The last of several axes is likely to be a length, and the others a batch.
      return axis > 0 && axis === length - 1 ? 256 : 1;
    })
  );
}

/**
 * Whether this is one score for each of several classes.
 * @param {Tensor} tensor
 */
export function isScores({ type, shape }) {
  return type.includes("float") && countOf(shape) > 1 && shape.includes(countOf(shape));
}

/**
 * How an output covers the input, if it has the input's proportions.
 * @param {Tensor} tensor
 * @param {Placement} placement
 */
export function maskLayout({ type, shape }, { inputWidth, inputHeight }) {
  const sizes = shape.length === 4 && shape[0] === 1 ? shape.slice(1) : shape;
  if (type === "string" || sizes.length < 2 || sizes.length > 3) return null;
  const [a, b, c] = sizes.length === 2 ? [1, ...sizes] : sizes;
  const layouts = [
    { channels: a, height: b, width: c, isNHWC: false },
    { channels: c, height: a, width: b, isNHWC: true },
  ];
  const fits = (/** @type {typeof layouts[0]} */ { channels, height, width }) =>
    channels > 0 &&
    Math.min(height, width) >= LEAST_SIDE &&
    Math.abs((width * inputHeight) / (height * inputWidth) - 1) < 0.05;
  return layouts.find(fits) ?? null;
}

/**
 * @param {Tensor[]} outputs
 * @param {Placement} placement
 * @returns {import("/ferrule/ferrule.js").Preprocessing}
 */
export function guessPreprocessing(outputs, placement) {
  const { inputWidth, inputHeight } = placement;
  const cells = (/** @type {number} */ stride) =>
    Math.ceil(inputWidth / stride) * Math.ceil(inputHeight / stride);
  const usual = cells(8) + cells(16) + cells(32);
  const isGrid = (/** @type {number} */ count) => count === usual || count === usual + cells(64);

  const tables = outputs.filter(({ shape }) => shape.length === 3 && shape[0] === 1);
  const [, rows, columns] = tables[0]?.shape ?? [];
  if (columns > 5 && isGrid(rows)) return { preset: "yolox" };
  if (columns > 5 && isGrid(rows / 3)) return { preset: "yolov5" };
  if (rows > 4 && isGrid(columns)) return { preset: "yolov8" };
  if (columns === 6 && rows % 100 === 0) return { preset: "yolov10" };
  if (`${tables.map(({ shape }) => shape[2]).sort()}` === "2,4") return { preset: "ultraface" };
  if (outputs.some((output) => isScores(output) && countOf(output.shape) >= 1000)) {
    return { preset: "imagenet" };
  }
  // Most segmenters start from a network that was trained on ImageNet.
  const hasMask = outputs.some((output) => maskLayout(output, placement));
  return hasMask ? { preset: "imagenet", fit: "stretch" } : {};
}

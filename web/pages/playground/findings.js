// Reading outputs as labels or as a mask.
import { counted } from "../common/format.js";
import { numbersOf } from "../common/numbers.js";
import { isScores, maskLayout } from "./guesses.js";
import { rgbOf } from "./palette.js";

/**
 * @typedef {import("/ferrule/ferrule.js").Tensor} Tensor
 * @typedef {import("./data").Finding} Finding
 */

const MOST_LABELS = 5;
const MASK_OPACITY = 150;

/**
 * @param {number} classId
 * @param {number} share
 * @param {string[]} labels
 */
function shareOf(classId, share, labels) {
  return { classId, label: labels[classId] || `class ${classId}`, share };
}

/**
 * @param {string[]} labels
 * @param {number} classCount
 */
function checkCount(labels, classCount) {
  if (labels.length === 0 || labels.length === classCount) return;
  const given = counted(labels.length, "label");
  throw new Error(`the model has ${classCount} classes, but the file has ${given}`);
}

/** @param {Float32Array | Float64Array} numbers */
function areShares(numbers) {
  // The margin allows for quantization error.
  return !numbers.some((/** @type {number} */ each) => each < -0.01 || each > 1.01);
}

/**
 * @param {Tensor[]} outputs
 * @param {string[]} labels
 * @returns {Finding}
 */
export function findLabels(outputs, labels) {
  const output = outputs.find(isScores);
  const numbers = output && numbersOf(output);
  if (!numbers) throw new Error("no output is a list of scores, so there are no labels to show");
  checkCount(labels, numbers.length);
  const order = [...numbers.keys()].sort((a, b) => numbers[b] - numbers[a]);
  let scores = [...numbers];
  let note = `Of ${scores.length.toLocaleString("en")} classes.`;
  if (!areShares(numbers)) {
    const powers = scores.map((score) => Math.exp(score - numbers[order[0]]));
    const sum = powers.reduce((a, b) => a + b);
    scores = powers.map((power) => power / sum);
    note += " The page has applied softmax to the model's scores.";
  }
  const classes = order.slice(0, MOST_LABELS).map((id) => shareOf(id, scores[id], labels));
  return { view: "labels", classes, note };
}

/**
 * A rule that gives each pixel's class, and the rule in words.
 * @param {Tensor} output
 * @param {NonNullable<ReturnType<maskLayout>>} layout
 * @returns {[(pixel: number) => number, string]}
 */
function ruleFor(output, { channels, height, width, isNHWC }) {
  const numbers = numbersOf(output);
  if (!numbers) throw new Error(`the page cannot draw a mask of ${output.type}`);
  if (channels === 1 && !output.type.includes("float")) {
    return [(pixel) => numbers[pixel], "A pixel's class is its value."];
  }
  if (channels === 1) {
    const least = areShares(numbers) ? 0.5 : 0;
    return [(pixel) => Number(numbers[pixel] > least), `Class 1 is where values exceed ${least}.`];
  }
  const [pixelStep, channelStep] = isNHWC ? [channels, 1] : [1, height * width];
  const bestAt = (/** @type {number} */ pixel) => {
    const start = pixel * pixelStep;
    let best = 0;
    for (let channel = 1; channel < channels; ++channel) {
      const score = numbers[start + channel * channelStep];
      if (score > numbers[start + best * channelStep]) best = channel;
    }
    return best;
  };
  return [bestAt, "A pixel's class is its highest channel."];
}

/**
 * @param {Tensor[]} outputs
 * @param {import("/ferrule/ferrule.js").Placement} placement
 * @param {string[]} labels
 * @returns {Finding}
 */
export function findMask(outputs, placement, labels) {
  const output = outputs.find((each) => maskLayout(each, placement));
  const layout = output && maskLayout(output, placement);
  if (!layout) throw new Error("no output has the input's proportions, so there is no mask");
  const { channels, height, width } = layout;
  if (channels > 1) checkCount(labels, channels);
  const [classAt, rule] = ruleFor(output, layout);

  const { inputWidth, inputHeight, pictureWidth, pictureHeight } = placement;
  const pixels = new ImageData(width, height);
  /** @type {Map<number, number>} */
  const counts = new Map();
  let total = 0;
  for (let row = 0; row < height; ++row) {
    const y = (((row + 0.5) * inputHeight) / height - placement.top) / placement.scaleY;
    for (let column = 0; column < width; ++column) {
      const x = (((column + 0.5) * inputWidth) / width - placement.left) / placement.scaleX;
      // A letterbox's bars are no part of the picture.
      if (x < 0 || y < 0 || x > pictureWidth || y > pictureHeight) continue;
      const pixel = row * width + column;
      const classId = classAt(pixel);
      ++total;
      if (classId === 0) continue;
      counts.set(classId, (counts.get(classId) ?? 0) + 1);
      pixels.data.set(rgbOf(classId), 4 * pixel);
      pixels.data[4 * pixel + 3] = MASK_OPACITY;
    }
  }
  const classes = [...counts].map(([classId, count]) => shareOf(classId, count / total, labels));
  classes.sort((a, b) => b.share - a.share);
  const note = `${rule} ${classes.length > 0 ? "Class 0 is left clear." : "All are of class 0."}`;
  return { view: "mask", classes, note, pixels, placement };
}

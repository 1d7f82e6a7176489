// Comparing an output with its expected values.
import { counted, formatShape } from "../common/format.js";

export const RELATIVE_TOLERANCE = 1e-4;
export const ABSOLUTE_TOLERANCE = 1e-5;

/**
 * @param {number} actual
 * @param {number} expected
 */
export function agree(actual, expected) {
  if (!Number.isFinite(expected)) return expected !== undefined && Object.is(actual, expected);
  const tolerance = ABSOLUTE_TOLERANCE + RELATIVE_TOLERANCE * Math.abs(expected);
  return Math.abs(actual - expected) <= tolerance;
}

/**
 * @param {string} name
 * @param {{ shape: number[], values: ArrayLike<number> } | null} actual
 * @param {{ shape?: number[], values: ArrayLike<number> } | null} expected
 * @returns {import("./data").Comparison}
 */
export function compare(name, actual, expected) {
  const { shape, values } = actual ?? { shape: expected?.shape ?? [], values: [] };
  const differing = [];
  let largestDifference = 0;
  let problem = "";
  if (expected) {
    for (let i = 0; i < Math.max(values.length, expected.values.length); ++i) {
      if (!agree(values[i], expected.values[i])) differing.push(i);
      const difference = Math.abs(values[i] - expected.values[i]);
      if (difference > largestDifference) largestDifference = difference;
    }
    const wanted = expected.shape ?? shape;
    if (!actual) {
      problem = "The model has no such output.";
    } else if (`${shape}` !== `${wanted}`) {
      problem = `The shape should be ${formatShape(wanted)}.`;
    } else if (values.length !== expected.values.length) {
      problem = `It has ${counted(values.length, "value")}, not ${expected.values.length}.`;
    }
  }
  return {
    name,
    shape,
    actual: values,
    expected: expected?.values ?? null,
    differing: Uint32Array.from(differing),
    largestDifference,
    problem,
  };
}

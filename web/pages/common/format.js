// Numbers, shapes and errors as text.

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} ms */
export function formatTime(ms) {
  return `${ms.toFixed(ms < 1 ? 3 : ms < 10 ? 2 : ms < 100 ? 1 : 0)} ms`;
}

/** @param {number} share */
export function formatShare(share) {
  return `${(100 * share).toFixed(1)}%`;
}

/** @param {number} value */
export function formatNumber(value, digits = 4) {
  if (Number.isSafeInteger(value) || !Number.isFinite(value)) return `${value}`;
  const rounded = Number(value.toPrecision(digits));
  return Math.abs(value) < 1e-4 ? rounded.toExponential() : `${rounded}`;
}

/** @param {readonly (number | string)[]} shape */
export function formatShape(shape) {
  return shape.join("×") || "scalar";
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : `${error}`;
}

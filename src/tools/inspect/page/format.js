// Numbers and names as text.

/**
 * @param {number} count
 * @param {string} noun
 */
function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} ms */
function formatTime(ms) {
  const [amount, unit] = ms < 0.9995 ? [1000 * ms, "µs"] : [ms, "ms"];
  return `${amount >= 999.5 ? Math.round(amount) : amount.toPrecision(3)} ${unit}`;
}

/** @param {number} share */
function formatShare(share) {
  return `${(100 * share).toFixed(1)}%`;
}

/** @param {number} flops */
function formatFlops(flops) {
  const power = Math.max(0, Math.min(4, Math.floor(Math.log10(flops) / 3)));
  return `${Number((flops / 1000 ** power).toPrecision(3))} ${["", "k", "M", "G", "T"][power]}FLOP`;
}

/** @param {number[]} steps In order. */
function formatSteps(steps) {
  const [first, last] = [steps[0], steps[steps.length - 1]];
  if (steps.length === 1) return `step ${first}`;
  if (last - first === steps.length - 1) return `steps ${first}–${last}`;
  return steps.length === 2 ? `steps ${first}, ${last}` : counted(steps.length, "step");
}

/**
 * @param {string} text
 * @param {number} most
 */
function keepStart(text, most) {
  return text.length <= most ? text : `${text.slice(0, most - 1)}…`;
}

/**
 * Keeps the end of a long name, because exporters' names are paths that differ at the end.
 * @param {string} text
 * @param {number} most
 */
function keepEnd(text, most) {
  return text.length <= most ? text : `…${text.slice(1 - most)}`;
}

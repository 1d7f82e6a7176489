// A one-line summary of an input or output of a run.
import { counted, formatNumber, formatShape } from "../common/format.js";
import { numbersOf } from "../common/numbers.js";

const MOST_VALUES = 5;

/** @param {Iterable<number>} numbers */
function rangeOf(numbers) {
  let [least, most, hasNaN] = [Infinity, -Infinity, false];
  for (const number of numbers) {
    if (number < least) least = number;
    if (number > most) most = number;
    hasNaN ||= Number.isNaN(number);
  }
  const range = least > most ? "" : `${formatNumber(least)} to ${formatNumber(most)}`;
  return [range, hasNaN && "NaN"].filter(Boolean).join(", and ");
}

/**
 * @param {import("/ferrule/ferrule.js").Value} value
 * @returns {Pick<import("./data").Port, "type" | "range" | "values">}
 */
export function describeValue(value) {
  if (value === null) return { type: "absent", range: "", values: "" };
  if (Array.isArray(value)) {
    const { values } = describeValue(value[0] ?? null);
    return { type: `sequence of ${counted(value.length, "item")}`, range: "", values };
  }
  if ("keys" in value) {
    return { ...describeValue(value.values), type: `map with ${value.keys.data.length} keys` };
  }
  const { type, shape, data } = value;
  const numbers = numbersOf(value);
  const first = Array.from({ length: Math.min(data.length, MOST_VALUES) }, (_, i) => {
    if (typeof data[i] === "string") return JSON.stringify(data[i]);
    return numbers && typeof data[i] === "number" ? formatNumber(numbers[i]) : `${data[i]}`;
  });
  if (data.length > MOST_VALUES) first.push("…");
  const range = numbers ? rangeOf(numbers) : "";
  return { type: `${type} ${formatShape(shape)}`, range, values: first.join(", ") };
}

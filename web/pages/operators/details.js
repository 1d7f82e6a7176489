// One case's outputs, with the actual values beside the expected ones.
import { byId, html, row } from "../common/dom.js";
import { counted, formatNumber, formatShape } from "../common/format.js";
import { ABSOLUTE_TOLERANCE, agree, RELATIVE_TOLERANCE } from "./compare.js";

/** @typedef {import("./data").Comparison} Comparison */

const PAGE = 100;
/** The significant digits of a float32. */
const DIGITS = 7;

/**
 * @param {Comparison} comparison
 * @param {number} index
 */
function valueRow({ shape, actual, expected }, index) {
  const place = [];
  for (let axis = shape.length - 1, rest = index; axis >= 0; --axis) {
    place.unshift(axis === 0 ? rest : rest % shape[axis]);
    rest = Math.floor(rest / shape[axis]);
  }
  const [found, wanted] = [actual[index], expected?.[index]];
  const differs = expected !== null && !agree(found, expected[index]);
  const hasBoth = found !== undefined && wanted !== undefined;
  const difference = hasBoth ? formatNumber(found - wanted, 2) : "";
  const values = [found, wanted].map((n) => (n === undefined ? "–" : formatNumber(n, DIGITS)));
  const last = differs ? `≠ ${difference}` : difference;
  return row(differs ? "differs" : "", `[${place.join(", ")}]`, ...values, last);
}

/** @param {Comparison} comparison */
function pagedTable(comparison) {
  const { actual, expected, differing } = comparison;
  const [previous, next] = [html("button", "", "Previous"), html("button", "", "Next")];
  const range = html("span", "muted");
  const filter = Object.assign(html("input"), { type: "checkbox" });
  const filterLabel = html("label", "", filter, " Only differences");
  const body = html("tbody");
  const total = Math.max(actual.length, expected?.length ?? 0);
  let first = 0;

  const turnTo = (/** @type {number} */ start) => {
    const count = filter.checked ? differing.length : total;
    if (start < 0 || start >= count) return;
    first = start;
    const end = Math.min(first + PAGE, count);
    const indices = Array.from({ length: end - first }, (_, i) => first + i);
    const shown = filter.checked ? indices.map((i) => differing[i]) : indices;
    body.replaceChildren(...shown.map((index) => valueRow(comparison, index)));
    range.textContent = `${first + 1}–${end} of ${count.toLocaleString("en")}`;
    // A button that is really disabled would lose the focus.
    previous.ariaDisabled = `${first === 0}`;
    next.ariaDisabled = `${end === count}`;
  };
  previous.addEventListener("click", () => turnTo(first - PAGE));
  next.addEventListener("click", () => turnTo(first + PAGE));
  filter.addEventListener("change", () => turnTo(0));
  filterLabel.hidden = differing.length === 0;
  filter.checked = differing[0] >= PAGE;
  turnTo(0);

  const pager = html("div", "pager", previous, next, range, filterLabel);
  pager.hidden = total <= PAGE;
  const titles = ["Index", "Actual", "Expected", "Difference"].map((text) => html("th", "", text));
  return [pager, html("table", "", html("thead", "", html("tr", "", ...titles)), body)];
}

/** @param {Comparison} comparison */
function outputSection(comparison) {
  const { name, shape, actual, expected, differing, largestDifference, problem } = comparison;
  const values = counted(Math.max(actual.length, expected?.length ?? 0), "value");
  const count = differing.length.toLocaleString("en");
  const outcome = differing.length > 0 ? `${count} of ${values} off` : `${values}, none off`;
  const summary = expected
    ? `${outcome}; the largest difference is ${formatNumber(largestDifference, 2)}`
    : "no expected values";
  const title = html("div", "title-line", html("h3", "", name));
  title.append(html("p", "muted", `${formatShape(shape)}: ${summary}`));
  const notes = problem ? [html("p", "problem-note", problem)] : [];
  return html("section", "", title, ...notes, ...pagedTable(comparison));
}

/**
 * @param {import("./data").Case} testCase
 * @param {import("./data").Outcome | undefined} outcome Undefined until the case has run.
 */
export function showDetails({ path, expected, unusable, notes }, outcome) {
  const verdict = outcome?.verdict ?? "not run";
  const lines = [...notes];
  if (outcome?.place) lines.unshift(outcome.place);
  if (unusable) lines.push(`The manifest calls this file unusable: ${unusable}`);
  if (outcome?.comparisons.some((each) => each.expected)) {
    const [absolute, relative] = [ABSOLUTE_TOLERANCE, RELATIVE_TOLERANCE];
    lines.unshift(
      `The expected values are the ${expected ? "manifest's" : "file's own"}. A value may be off ` +
        `by ${absolute.toExponential()} plus ${relative.toExponential()} of the expected one.`
    );
  }
  const title = html("div", "title-line", html("h2", "", path));
  title.append(html("p", `verdict ${outcome?.verdict ?? ""}`, verdict));
  byId("details").replaceChildren(
    title,
    ...(outcome?.error ? [html("p", "problem-note", outcome.error)] : []),
    ...lines.map((line) => html("p", "muted", line)),
    ...(outcome?.comparisons.map(outputSection) ?? [])
  );
}

// The settings form.
import { byId, fieldById, html } from "../common/dom.js";
import { pictureInput, usualShapes } from "./guesses.js";

const DEFAULTS = { fit: "stretch", order: "rgb", scale: "1/255", mean: "0", deviation: "1" };

/**
 * Numbers or fractions such as 1/255, with commas or spaces between them.
 * @param {string} id
 * @param {string} what
 * @param {1 | 3} count One number may stand for three.
 */
function numbersIn(id, what, count) {
  const text = fieldById(id).value.trim();
  if (!text) return undefined;
  const numbers = text.split(/\s*,\s*|(?<!\/|\s)\s+(?!\/|\s)/).map((part) => {
    const terms = part.split("/").map((term) => (term.trim() ? Number(term) : NaN));
    return terms.reduce((above, below) => above / below);
  });
  if (!numbers.every(Number.isFinite) || ![1, count].includes(numbers.length)) {
    const wanted = count === 1 ? "a number" : "one number or three";
    throw new Error(`${what} must be ${wanted}, not "${text}"`);
  }
  return numbers.length === count ? numbers : new Array(count).fill(numbers[0]);
}

/**
 * @param {number} index
 * @param {import("/ferrule/ferrule.js").ValueInfo} input
 */
function shapeIn(index, { name, shape: declared, text: type }) {
  const text = fieldById(`shape-${index}`).value.trim();
  const shape = text ? text.split(/\s*[x×,]\s*/i).map((size) => Number(size || NaN)) : [];
  const fits =
    !declared ||
    (declared.length === shape.length &&
      declared.every((size, axis) => typeof size === "string" || size === shape[axis]));
  if (fits && shape.every((size) => Number.isSafeInteger(size) && size >= 0)) return shape;
  throw new Error(`input "${name}" is ${type}, so its shape cannot be "${text}"`);
}

/**
 * @param {string} id
 * @param {string} title
 * @param {Partial<HTMLInputElement>} properties
 */
function field(id, title, properties) {
  const label = html("label", "", title, Object.assign(html("input"), { id }, properties));
  label.hidden = properties.hidden ?? false;
  return label;
}

/**
 * Starts the form afresh for a model.
 * @param {import("./data").Model} model
 */
export function resetSettings(model) {
  /** @type {HTMLFormElement} */ (byId("settings")).reset();
  const picture = pictureInput(model.inputs);
  const shapes = usualShapes(model);
  const sections = model.inputs.map(({ name, shape, type }, index) => {
    const isFixed = shape?.every((size) => typeof size === "number") ?? false;
    const isPicture = index === picture?.index;
    const placeholder = type?.includes("float") ? "random" : type === "string" ? "text" : "1";
    const section = html(
      "section",
      "",
      html("h2", "", "Input ", html("span", "code", name)),
      field(`shape-${index}`, "Shape", { value: shapes[index].join("x"), hidden: isFixed }),
      field(`value-${index}`, "Value", { placeholder, hidden: isPicture })
    );
    section.hidden = isFixed && isPicture;
    return section;
  });
  byId("input-settings").replaceChildren(...sections);
  byId("preprocessing").hidden = !picture;
  byId("settings").hidden = false;
  showChoices(null);
}

/**
 * @param {import("./data").Model} model
 * @returns {import("./data").Settings}
 */
export function readSettings(model) {
  const preset = fieldById("preset").value;
  const chosen = Object.entries({
    preset: preset === "auto" ? "" : preset,
    fit: fieldById("fit").value,
    order: fieldById("order").value,
    scale: numbersIn("scale", "the scale", 1)?.[0],
    mean: numbersIn("mean", "the mean", 3),
    deviation: numbersIn("deviation", "the deviation", 3),
  }).filter(([, value]) => value !== "" && value !== undefined);
  return {
    guesses: preset === "auto",
    preprocessing: Object.fromEntries(chosen),
    inputs: model.inputs.map((input, index) => ({
      shape: shapeIn(index, input),
      value: numbersIn(`value-${index}`, `the value of "${input.name}"`, 1)?.[0],
    })),
    view: /** @type {import("./data").View} */ (fieldById("view").value),
    score: numbersIn("score", "the least score", 1)?.[0],
  };
}

/**
 * Shows the values that a run chose for the automatic and the empty fields.
 * @param {import("./data").Report | null} report
 */
export function showChoices(report) {
  const chosen = fieldById("preset").value;
  const { preset, fit } = chosen === "auto" ? report?.guess ?? {} : { preset: chosen, fit: "" };
  const usual = (/** @type {keyof DEFAULTS} */ id) => (preset ? "the preset's" : DEFAULTS[id]);
  byId("usual-fit").textContent = `default (${fit || usual("fit")})`;
  byId("usual-order").textContent = `default (${usual("order")})`;
  for (const id of /** @type {const} */ (["scale", "mean", "deviation"])) {
    fieldById(id).placeholder = usual(id);
  }
  const automatic = (/** @type {unknown} */ guess) => `automatic${guess ? ` (${guess})` : ""}`;
  byId("guessed-preset").textContent = automatic(report && (report.guess.preset ?? "none"));
  const isViewGuessed = fieldById("view").value === "auto";
  byId("guessed-view").textContent = automatic(isViewGuessed && report?.finding.view);
  byId("score-setting").hidden = !preset || preset === "imagenet";
}

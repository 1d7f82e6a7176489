// Showing the outcome of a run, or that there is none.
import { formatAdapter } from "../common/adapter.js";
import { byId, fieldById, say } from "../common/dom.js";
import { counted, formatTime, messageOf } from "../common/format.js";
import { showFinding } from "./drawing.js";
import { pictureInput } from "./guesses.js";
import { showChoices } from "./settings.js";
import { declaredPorts, showPorts, showSteps } from "./tables.js";

/**
 * @typedef {import("./data").Model} Model
 * @typedef {import("./data").Still} Still
 */

/** @param {unknown} error */
export function showError(error) {
  say("error", `Error: ${messageOf(error)}`);
}

/** @param {string} text */
export function showStatus(text) {
  byId("status").textContent = text;
}

/** @param {Model} model */
export function placeOf({ adapter, threads }) {
  return adapter ? `WebGPU, ${formatAdapter(adapter)}` : counted(threads, "thread");
}

/**
 * @param {Model | null} model
 * @param {Still | null} picture
 */
export function showNoRun(model, picture) {
  byId("welcome").hidden = model !== null || picture !== null;
  showFinding(!model || pictureInput(model.inputs) ? picture : null);
  showPorts(model ? declaredPorts(model) : []);
  showSteps([]);
  say("notices", model?.notices.join("\n") ?? "");
}

/**
 * @param {Model} model
 * @param {Still | null} picture
 * @param {import("./data").Report} report
 */
export function showRun(model, picture, report) {
  const takesPicture = pictureInput(model.inputs) !== null;
  const notices = [...report.notices];
  const onCpu = report.steps.filter(({ device }) => device === "cpu").length;
  if (model.adapter && onCpu > 0) {
    notices.push(`${onCpu} of ${counted(report.steps.length, "step")} ran on the CPU.`);
  }
  if (!model.adapter && fieldById("device").value === "auto") {
    notices.push("WebGPU has no hardware adapter that can be used, so this ran on the CPU.");
  }
  if (takesPicture && !picture) notices.push("This ran on random values. Drop in a picture.");
  if (picture && !takesPicture) notices.push("No input of this model looks like a picture.");
  say("notices", notices.join("\n"));
  if (report.problem) showError(report.problem);
  byId("welcome").hidden = true;
  showChoices(report);
  showFinding(takesPicture ? picture : null, report.finding);
  showPorts(report.ports);
  showSteps(report.steps);
  showStatus(`Ran in ${formatTime(report.milliseconds)} on ${placeOf(model)}`);
}

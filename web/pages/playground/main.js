// Holds the user's files and settings, and runs the model again whenever any of them changes.
import { byId, fieldById, say } from "../common/dom.js";
import { filesBeside, onDrop, onPick } from "../common/files.js";
import { counted, formatTime, messageOf } from "../common/format.js";
import { Remote, Stopped } from "../common/remote.js";
import { showFinding } from "./drawing.js";
import { pictureInput } from "./guesses.js";
import { readLabels } from "./labels.js";
import { readSettings, resetSettings, showChoices } from "./settings.js";
import { sortFiles } from "./sorting.js";
import { declaredPorts, showPorts, showSteps } from "./tables.js";

/** @typedef {import("../common/files.js").Files} Files */

/** @type {Remote<typeof import("./worker.js").jobs>} */
const worker = new Remote(new URL("worker.js", import.meta.url));

/** @type {Files} The model and what came with it. */
let files = new Map();
let modelPath = "";
/** @type {import("./data").Model | null} */
let model = null;
/** @type {ImageBitmap | null} */
let picture = null;
/** @type {string[]} */
let labels = [];

/** Counts the changes. Only the run for the latest change is shown. */
let version = 0;
/** Work is done in the order in which it was asked for. */
let queue = Promise.resolve();

/** @param {unknown} error */
function showError(error) {
  say("error", `Error: ${messageOf(error)}`);
}

function showNoRun() {
  byId("welcome").hidden = model !== null || picture !== null;
  showFinding(!model || pictureInput(model.inputs) ? picture : null);
  showPorts(model ? declaredPorts(model) : []);
  showSteps([]);
  say("notices", model?.notices.join("\n") ?? "");
}

/**
 * @param {import("./data").Model} model
 * @param {import("./data").Report} report
 */
function showRun(model, report) {
  const takesPicture = pictureInput(model.inputs) !== null;
  const notices = [...model.notices];
  if (takesPicture && !picture) notices.push("This ran on random values. Drop in a picture.");
  if (picture && !takesPicture) notices.push("No input of this model looks like a picture.");
  say("notices", notices.join("\n"));
  if (report.problem) showError(report.problem);
  byId("welcome").hidden = true;
  showChoices(report);
  showFinding(takesPicture ? picture : null, report.finding);
  showPorts(report.ports);
  showSteps(report.steps);
  const threads = counted(model.threads, "thread");
  byId("status").textContent = `Ran in ${formatTime(report.milliseconds)} on ${threads}`;
}

async function open() {
  byId("status").textContent = "Loading the model…";
  const file = /** @type {File} */ (files.get(modelPath));
  const opened = await worker.call("open", { model: file, files: filesBeside(files, modelPath) });
  // The settings are kept when the worker is stopped.
  if (!model) resetSettings(opened);
  model = opened;
}

/** @param {number} asked The version to run. */
async function run(asked) {
  if (asked !== version) return;
  byId("stop").hidden = modelPath === "";
  try {
    if (modelPath && !(model && worker.isStarted)) await open();
    if (!model) return showNoRun();
    byId("status").textContent = "Running…";
    const report = await worker.call("run", { settings: readSettings(model), picture, labels });
    if (asked === version) showRun(model, report);
  } catch (error) {
    if (asked !== version || error instanceof Stopped) return;
    byId("status").textContent = "Failed";
    showError(error);
    showNoRun();
    if (model && byId("input-settings").querySelector("section:not([hidden])")) {
      say("notices", "The page guesses free sizes and values. Check those of each input.");
    }
  } finally {
    byId("stop").hidden = true;
  }
}

/**
 * Makes a change and then runs. If the change fails, the previous state runs.
 * @param {() => Promise<void>} change
 */
async function update(change = async () => {}) {
  const asked = ++version;
  document.body.ariaBusy = "true";
  say("error", "");
  const changing = change().catch(showError);
  await (queue = queue.then(() => changing).then(() => run(asked)));
  if (asked === version) document.body.ariaBusy = "false";
}

/** @param {string} path */
function chooseModel(path) {
  worker.stop();
  [modelPath, model] = [path, null];
  byId("settings").hidden = true;
  showNoRun();
}

/** @param {File} file */
async function takePicture(file) {
  picture = await createImageBitmap(file, { colorSpaceConversion: "none" }).catch(() => {
    throw new Error(`the browser cannot read ${file.name} as a picture. Use PNG or JPEG`);
  });
  say("picture-name", `${file.name}, ${picture.width}×${picture.height}`);
}

/** @param {File | null} file */
async function takeLabels(file) {
  try {
    labels = file ? await readLabels(file) : [];
  } catch (error) {
    throw new Error(`${file?.name}: ${messageOf(error)}`);
  }
  say("labels-name", file ? `${file.name}, ${counted(labels.length, "label")}` : "");
  byId("forget-labels").hidden = !file;
}

/** @param {Files} given */
async function takeFiles(given) {
  const paths = await sortFiles(given);
  const fileAt = (/** @type {string} */ path) => /** @type {File} */ (given.get(path));
  if (paths.model.length > 0) {
    // Labels belong to the model that they were given for.
    if (model) takeLabels(null);
    files = given;
    byId("models").replaceChildren(...paths.model.map((path) => new Option(path, path)));
    byId("models").hidden = paths.model.length === 1;
    say("model-name", paths.model.length === 1 ? paths.model[0] : "");
    chooseModel(paths.model[0]);
  } else if (paths.weights.length > 0 && modelPath) {
    const folder = modelPath.replace(/[^/]*$/, "");
    for (const file of paths.weights.map(fileAt)) files.set(folder + file.name, file);
    chooseModel(modelPath);
  } else if (paths.picture.length + paths.labels.length === 0) {
    throw new Error("these files include no model. Give an .onnx, an .engine or a model.json");
  }
  // Pictures in a model's folder are more often illustrations than inputs.
  const path = paths.picture.find((each) => !each.includes("/") || paths.model.length === 0);
  if (paths.labels.length > 0) await takeLabels(fileAt(paths.labels[0]));
  if (path) await takePicture(fileAt(path));
}

const takeAny = (/** @type {Files} */ given) => update(() => takeFiles(given));
onDrop(takeAny, showError);
onPick("model", takeAny);
onPick("folder", takeAny);
onPick("picture", ([[, file]]) => update(() => takePicture(file)));
onPick("labels", ([[, file]]) => update(() => takeLabels(file)));
byId("forget-labels").addEventListener("click", () => {
  byId("labels").focus();
  update(() => takeLabels(null));
});
byId("models").addEventListener("change", () => {
  update(async () => chooseModel(fieldById("models").value));
});
byId("settings").addEventListener("change", () => update());
byId("settings").addEventListener("submit", (event) => {
  event.preventDefault();
  update();
});
byId("stop").addEventListener("click", () => {
  ++version;
  worker.stop();
  showNoRun();
  byId("status").textContent = "Stopped";
  document.body.ariaBusy = "false";
  byId(model ? "run" : "model").focus();
});

// Holds the user's files and settings, and runs the model again whenever any of them changes.
import { byId, fieldById, say } from "../common/dom.js";
import { filesBeside, onDrop, onPick } from "../common/files.js";
import { counted, messageOf } from "../common/format.js";
import { Remote, Stopped } from "../common/remote.js";
import { showFinding } from "./drawing.js";
import { pictureInput } from "./guesses.js";
import { readLabels } from "./labels.js";
import { Pictures } from "./pictures.js";
import { placeOf, showError, showNoRun, showRun, showStatus } from "./results.js";
import { readSettings, resetSettings } from "./settings.js";
import { sortFiles } from "./sorting.js";
import { copyTiming, showTiming } from "./timing_report.js";

/** @typedef {import("../common/files.js").Files} Files */

/** @type {Remote<typeof import("./worker.js").jobs>} */
const worker = new Remote(new URL("worker.js", import.meta.url), showStatus);
const pictures = new Pictures((error) => {
  pictures.stop();
  update(() => Promise.reject(error));
});

/** @type {Files} The model and what came with it. */
let files = new Map();
let modelPath = "";
/** @type {import("./data").Model | null} */
let model = null;
/** @type {string[]} */
let labels = [];

/** Each change aborts the last. Only the work for the latest change is shown. */
let latest = new AbortController();
/** Work is done in the order in which it was asked for. */
let queue = Promise.resolve();

/** Loads the model, unless the worker has it. */
async function open() {
  if (!modelPath || (model && worker.isStarted)) return;
  showStatus("Loading the model…");
  if (model) model.notices = [];
  const request = {
    model: /** @type {File} */ (files.get(modelPath)),
    files: filesBeside(files, modelPath),
    device: /** @type {import("./data").Device} */ (fieldById("device").value),
  };
  const opened = await worker.call("open", request).catch((error) => {
    worker.stop();
    throw error;
  });
  // The settings are kept when the worker is stopped.
  if (!model) resetSettings(opened);
  model = opened;
}

/**
 * Runs once. Like `time`, it tells whether the model can go on to run on frames.
 * @param {AbortSignal} signal
 */
async function run(signal) {
  try {
    await open();
    if (model) {
      showStatus("Running…");
      const request = { settings: readSettings(model), picture: pictures.current, labels };
      const report = await worker.call("run", request);
      if (!signal.aborted) showRun(model, pictures.current, report);
      return true;
    }
    showStatus("");
    showNoRun(model, pictures.current);
  } catch (error) {
    if (signal.aborted || error instanceof Stopped) return false;
    showStatus("Failed");
    showError(error);
    showNoRun(model, pictures.current);
    const hasGuesses = byId("input-settings").querySelector("section:not([hidden])");
    if (model && worker.isStarted && hasGuesses) {
      say("notices", "The page guesses free sizes and values. Check those of each input.");
    }
  }
  return false;
}

/** @param {AbortSignal} signal */
async function time(signal) {
  try {
    await open();
    if (!model) return false;
    const request = { settings: readSettings(model), picture: pictures.current, labels };
    const timing = await worker.call("time", request);
    if (signal.aborted) return false;
    showTiming(timing, modelPath);
    showStatus("Timed both devices");
    return true;
  } catch (error) {
    if (signal.aborted || error instanceof Stopped) return false;
    showStatus("Failed");
    showError(`the devices cannot be timed: ${messageOf(error)}`);
    return false;
  }
}

/**
 * Shows the frames of the video or camera, if there is one, until the next change.
 * @param {import("./data").Model | null} runner The model to run on each.
 * @param {AbortSignal} signal
 */
async function play(runner, signal) {
  if (signal.aborted || !pictures.isMoving || (model && !pictureInput(model.inputs))) return;
  try {
    const settings = runner && readSettings(runner);
    if (runner) showStatus(`Playing on ${placeOf(runner)}`);
    await pictures.play(async (picture) => {
      const found = settings && (await worker.call("look", { settings, picture, labels }));
      if (signal.aborted) return;
      if (found?.problem) showError(found.problem);
      showFinding(picture, found?.finding);
    }, signal);
  } catch (error) {
    if (signal.aborted) return;
    pictures.stop();
    showStatus("Failed");
    showError(error);
  }
}

/**
 * Makes a change and then does `work`. If the change fails, that is done in the previous state.
 * @param {() => Promise<unknown>} change
 */
function update(change = async () => {}, work = run) {
  latest.abort();
  const { signal } = (latest = new AbortController());
  document.body.ariaBusy = "true";
  say("error", "");
  showTiming(null);
  const changing = change().catch(showError);
  queue = queue.then(async () => {
    await changing;
    if (signal.aborted) return;
    byId("stop").hidden = modelPath === "";
    const canRun = await work(signal);
    byId("stop").hidden = true;
    if (!signal.aborted) document.body.ariaBusy = "false";
    await play(canRun ? model : null, signal);
  });
}

/** @param {string} path */
function chooseModel(path) {
  worker.stop();
  [modelPath, model] = [path, null];
  byId("settings").hidden = true;
  showNoRun(model, pictures.current);
}

/** The browser's question about the camera may go unanswered, so no other work waits for it. */
async function takeCamera() {
  showStatus("Waiting for the camera…");
  try {
    if (await pictures.openFootage(null)) update();
  } catch (error) {
    update(() => Promise.reject(error));
  }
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
  } else if (paths.picture.length + paths.video.length + paths.labels.length === 0) {
    throw new Error("these files include no model. Give an .onnx, an .engine or a model.json");
  }
  // Pictures in a model's folder are more often illustrations than inputs.
  const isInput = (/** @type {string} */ path) => !path.includes("/") || paths.model.length === 0;
  const [picture, video] = [paths.picture.find(isInput), paths.video.find(isInput)];
  if (paths.labels.length > 0) await takeLabels(fileAt(paths.labels[0]));
  if (video) await pictures.openFootage(fileAt(video));
  else if (picture) await pictures.openPicture(fileAt(picture));
}

const takeAny = (/** @type {Files} */ given) => update(() => takeFiles(given));
onDrop(takeAny, showError);
onPick("model", takeAny);
onPick("folder", takeAny);
onPick("picture", ([[, file]]) => update(() => pictures.openPicture(file)));
onPick("video", ([[, file]]) => update(() => pictures.openFootage(file)));
byId("camera").addEventListener("click", takeCamera);
byId("stop-footage").addEventListener("click", () => {
  byId("camera").focus();
  update(async () => pictures.stop());
});
onPick("labels", ([[, file]]) => update(() => takeLabels(file)));
byId("forget-labels").addEventListener("click", () => {
  byId("labels").focus();
  update(() => takeLabels(null));
});
byId("models").addEventListener("change", () => {
  update(async () => chooseModel(fieldById("models").value));
});
byId("device").addEventListener("change", () => update(async () => worker.stop()));
byId("time").addEventListener("click", () => update(undefined, time));
byId("copy").addEventListener("click", copyTiming);
byId("settings").addEventListener("change", () => update());
byId("settings").addEventListener("submit", (event) => {
  event.preventDefault();
  update();
});
byId("stop").addEventListener("click", () => {
  latest.abort();
  worker.stop();
  pictures.stop();
  showNoRun(model, pictures.current);
  showStatus("Stopped");
  document.body.ariaBusy = "false";
  byId(model ? "run" : "model").focus();
});

// Choosing how to show a run's outputs.
import { messageOf } from "../common/format.js";
import { findLabels, findMask } from "./findings.js";
import { isScores, maskLayout } from "./guesses.js";

/** @typedef {import("/ferrule/ferrule.js").Tensor} Tensor */

/** @param {Record<string, import("/ferrule/ferrule.js").Value>} values */
export function tensorsIn(values) {
  return /** @type {Tensor[]} */ (Object.values(values).filter((each) => each && "data" in each));
}

/**
 * @param {import("/ferrule/ferrule.js").Engine} engine
 * @param {import("./data").Request} request
 * @param {Record<string, Tensor>} outputs
 * @param {import("/ferrule/ferrule.js").Placement | null} placement
 * @param {import("/ferrule/ferrule.js").Preprocessing["preset"]} preset
 * @returns {import("./data").Finding}
 */
function find(engine, { settings, labels }, outputs, placement, preset) {
  const tensors = tensorsIn(outputs);
  const isDetector = preset && preset !== "imagenet";
  let view = settings.view;
  if (view === "auto") {
    if (placement && isDetector) view = "boxes";
    else if (placement && tensors.some((each) => maskLayout(each, placement))) view = "mask";
    else if ((placement || labels.length > 0) && tensors.some(isScores)) view = "labels";
    else view = "values";
  }
  if (view === "values") return { view };
  if (view === "labels") return findLabels(tensors, labels);
  if (!placement) throw new Error(`only a model that was given a picture can show its ${view}`);
  if (view === "mask") return findMask(tensors, placement, labels);
  if (!isDetector) throw new Error("boxes need a detector's preset, such as yolox");
  const options = { preset, score: settings.score, labels: labels.length ? labels : undefined };
  return { view, detections: engine.decodeBoxes(outputs, placement, options) };
}

/**
 * @param {Parameters<find>} given
 * @returns {Pick<import("./data").Report, "finding" | "problem">}
 */
export function tryFinding(...given) {
  try {
    return { finding: find(...given), problem: "" };
  } catch (error) {
    return { finding: { view: "values" }, problem: messageOf(error) };
  }
}

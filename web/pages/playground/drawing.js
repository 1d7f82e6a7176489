// The picture with boxes or a mask on it, and the list beside it.
import { byId, html } from "../common/dom.js";
import { formatShare } from "../common/format.js";
import { sizeOf } from "./footage.js";
import { colourOf } from "./palette.js";

/** @typedef {import("./data").Finding} Finding */

/** The canvas has twice the pixels of its largest size on the page. */
const [WIDTH, HEIGHT] = [1200, 800];
const [LINE, TAG_HEIGHT, TAG_PADDING] = [4, 36, 8];
const MOST_ENTRIES = 300;

/**
 * @param {CanvasRenderingContext2D} context
 * @param {import("/ferrule/ferrule.js").Detection[]} detections
 * @param {number} zoom
 */
function drawBoxes(context, detections, zoom) {
  context.font = "600 24px system-ui, sans-serif";
  context.textBaseline = "middle";
  // The best box is drawn last, so that it is on top.
  for (const { classId, label, score, box } of [...detections].reverse()) {
    const [left, top, right, bottom] = box.map((each) => each * zoom);
    // A pale outline keeps the box visible on a background of its own colour.
    context.strokeStyle = "#fffc";
    context.lineWidth = 2 * LINE;
    context.strokeRect(left, top, right - left, bottom - top);
    context.strokeStyle = context.fillStyle = colourOf(classId);
    context.lineWidth = LINE;
    context.strokeRect(left, top, right - left, bottom - top);
    const text = `${label} ${Math.round(100 * score)}%`;
    const width = context.measureText(text).width + 2 * TAG_PADDING;
    const x = Math.max(0, Math.min(left - LINE / 2, context.canvas.width - width));
    const y = top >= TAG_HEIGHT ? top - TAG_HEIGHT : top;
    context.fillRect(x, y, width, TAG_HEIGHT);
    context.fillStyle = "#fff";
    context.fillText(text, x + TAG_PADDING, y + TAG_HEIGHT / 2);
  }
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Finding & { view: "mask" }} mask
 * @param {number} zoom
 */
function drawMask(context, { pixels, placement }, zoom) {
  const layer = Object.assign(html("canvas"), { width: pixels.width, height: pixels.height });
  layer.getContext("2d")?.putImageData(pixels, 0, 0);
  const { left, top, inputWidth, inputHeight, scaleX, scaleY } = placement;
  context.scale(zoom / scaleX, zoom / scaleY);
  context.drawImage(layer, -left, -top, inputWidth, inputHeight);
}

/**
 * @param {import("./data").Still} picture
 * @param {Finding} finding
 */
function draw(picture, finding) {
  const canvas = /** @type {HTMLCanvasElement} */ (byId("drawing"));
  const { width, height } = sizeOf(picture);
  const zoom = Math.min(WIDTH / width, HEIGHT / height);
  canvas.width = Math.max(1, Math.round(width * zoom));
  canvas.height = Math.max(1, Math.round(height * zoom));
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  // The model sees white behind what is transparent.
  context.fillStyle = "#fff";
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.imageSmoothingQuality = "high";
  context.drawImage(/** @type {ImageBitmap} */ (picture), 0, 0, canvas.width, canvas.height);
  if (finding.view === "boxes") drawBoxes(context, finding.detections, zoom);
  if (finding.view === "mask") drawMask(context, finding, zoom);
}

/**
 * @param {import("./data").Share & { detail?: string }} found
 * @param {boolean} hasColour
 */
function entry({ classId, label, share, detail = "" }, hasColour) {
  const item = html("li", "", html("span", "label", label), html("span", "muted", detail));
  item.append(html("span", "share", formatShare(share)));
  item.style.setProperty("--share", `${share}`);
  if (hasColour) {
    const swatch = html("i");
    swatch.style.background = colourOf(classId);
    item.prepend(swatch);
  }
  return item;
}

/** @param {Exclude<Finding, { view: "values" }>} finding */
function listOf(finding) {
  if (finding.view === "labels") return { title: "Best labels", ...finding };
  if (finding.view === "mask") return { title: "Mask, by share of the picture", ...finding };
  const classes = finding.detections.map(({ classId, label, score, box }) => {
    return { classId, label, share: score, detail: box.map(Math.round).join(", ") };
  });
  const note = classes.length > 0 ? "Corners are x1, y1, x2, y2 in pixels." : "";
  const title = classes.length === 1 ? "1 box" : `${classes.length || "No"} boxes`;
  return { title, classes, note };
}

/**
 * @param {import("./data").Still | null} picture
 * @param {Finding} finding
 */
export function showFinding(picture, finding = { view: "values" }) {
  byId("result").hidden = !picture && finding.view === "values";
  byId("drawing").hidden = !picture;
  byId("findings").hidden = finding.view === "values";
  byId("found").replaceChildren();
  if (picture) draw(picture, finding);
  if (finding.view === "values") return;
  const { title, classes, note } = listOf(finding);
  byId("findings-title").textContent = title;
  byId("findings-note").textContent = note;
  const shown = classes.slice(0, MOST_ENTRIES);
  byId("found").append(...shown.map((each) => entry(each, finding.view !== "labels")));
}

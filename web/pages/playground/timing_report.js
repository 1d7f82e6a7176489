// The times of both devices, as text to copy.
import { formatAdapter } from "../common/adapter.js";
import { byId } from "../common/dom.js";
import { counted, formatNumber, formatTime } from "../common/format.js";

/** @typedef {import("./data").Timing} Timing */

/** @param {Timing["cpu"]} times */
function timesLine({ median, fastest, slowest, runs, warmUps }) {
  const range = `${formatTime(fastest)} to ${formatTime(slowest)}`;
  return `${formatTime(median)}, the median of ${runs} runs (${range}) after ${warmUps} to warm up`;
}

/** @param {Timing} timing */
function ratioLine({ cpu, gpu }) {
  if (cpu.median === 0 || gpu.median === 0) return "a run is too short for this browser's clock";
  const ratio = formatNumber(Math.max(cpu.median / gpu.median, gpu.median / cpu.median), 3);
  const [faster, slower] = gpu.median < cpu.median ? ["WebGPU", "the CPU"] : ["the CPU", "WebGPU"];
  return `${faster} is ${ratio} times as fast as ${slower}`;
}

/** @param {Timing["differences"][0]} difference */
function differenceLine({ name, shapesAgree, largest, scale, unlike }) {
  if (!shapesAgree) return `${name} has different shapes on the two devices`;
  if (largest === 0 && unlike === 0) return `${name} is the same on both`;
  const [amount, size] = [formatNumber(largest, 2), formatNumber(scale, 3)];
  const rest = unlike > 0 ? `, and in ${counted(unlike, "value")} that cannot be subtracted` : "";
  return `${name} differs by at most ${amount} in values of up to ${size}${rest}`;
}

/**
 * @param {Timing | null} timing
 * @param {string} model Its name.
 */
export function showTiming(timing, model = "") {
  byId("timing").hidden = !timing;
  if (!timing) return;
  const { adapter, steps, stepsOnCpu } = timing;
  const lines = [
    ["Model", model],
    ...timing.inputs.map((text) => ["Input", text]),
    ["Browser", navigator.userAgent],
    ["Threads", `${timing.threads} on the CPU, of ${navigator.hardwareConcurrency} processors`],
    ["Adapter", formatAdapter(adapter)],
    ["Steps", `${steps - stepsOnCpu} of ${steps} ran on the adapter, and ${stepsOnCpu} on the CPU`],
    ["CPU", timesLine(timing.cpu)],
    ["WebGPU", timesLine(timing.gpu)],
    ["Ratio", ratioLine(timing)],
    ...timing.differences.map((each) => ["Output", differenceLine(each)]),
  ].map(([title, text]) => `${title}:`.padEnd(9) + text);
  lines.push("A run includes uploading the inputs and reading the outputs, but no preprocessing.");
  if (adapter.isSoftware) lines.push("The adapter is software, so this says nothing about a GPU.");
  byId("timing-text").textContent = lines.join("\n");
  byId("copy").textContent = "Copy";
  byId("timing").scrollIntoView({ block: "nearest" });
}

export async function copyTiming() {
  const text = byId("timing-text");
  try {
    await navigator.clipboard.writeText(text.textContent ?? "");
    byId("copy").textContent = "Copied";
  } catch {
    getSelection()?.selectAllChildren(text);
    byId("copy").textContent = "Copy the selected text yourself";
  }
}

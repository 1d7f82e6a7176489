// The tables of inputs and outputs, and of steps.
import { byId, fieldById, row } from "../common/dom.js";
import { counted, formatShare, formatTime } from "../common/format.js";

const MOST_STEPS = 1000;

/** @param {import("./data").Port[]} ports */
export function showPorts(ports) {
  byId("ports").hidden = ports.length === 0;
  byId("port-rows").replaceChildren(
    ...ports.map(({ role, name, type, range, values }) => row("", role, name, type, range, values))
  );
}

/**
 * What a model declares, for when there is no run to show.
 * @param {import("./data").Model} model
 */
export function declaredPorts({ inputs, outputs }) {
  return [...inputs, ...outputs].map(({ name, text }, index) => {
    const role = index < inputs.length ? "input" : "output";
    return { role, name, type: text, range: "", values: "" };
  });
}

/** @param {import("/ferrule/ferrule.js").Step[]} steps */
export function showSteps(steps) {
  byId("steps").hidden = steps.length === 0;
  const total = steps.reduce((sum, step) => sum + step.milliseconds, 0);
  const longest = steps.reduce((most, step) => Math.max(most, step.milliseconds), 0);
  const cut = steps.length > MOST_STEPS ? `; the first ${MOST_STEPS} are shown` : "";
  byId("step-summary").textContent = `${counted(steps.length, "step")}, ${formatTime(total)}${cut}`;

  const order = fieldById("slowest-first");
  order.onchange = () => showSteps(steps);
  const numbered = [...steps.entries()];
  if (order.checked) numbered.sort(([, a], [, b]) => b.milliseconds - a.milliseconds);
  const rows = numbered.slice(0, MOST_STEPS).map(([index, step]) => {
    const { name, operator, kernel, device, milliseconds } = step;
    const share = formatShare(milliseconds / total || 0);
    const time = formatTime(milliseconds);
    const line = row("", `${index}`, name, operator, kernel, device, time, share);
    line.style.setProperty("--heat", `${milliseconds / longest || 0}`);
    return line;
  });
  byId("step-rows").replaceChildren(...rows);
}

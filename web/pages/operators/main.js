// Runs the cases of a folder one after another, and lists their verdicts.
import { byId, fieldById, html, say } from "../common/dom.js";
import { onDrop, onPick } from "../common/files.js";
import { counted, messageOf } from "../common/format.js";
import { Remote, Stopped } from "../common/remote.js";
import { findCases } from "./cases.js";
import { showDetails } from "./details.js";

/** @type {Record<import("./data").Verdict, string>} */
const COUNTED_AS = {
  passed: "passed",
  differs: "with differences",
  failed: "failed",
  unusable: "unusable",
  unchecked: "without expected values",
};

/** @type {Remote<typeof import("./worker.js").jobs>} */
const worker = new Remote(new URL("worker.js", import.meta.url));
const list = byId("cases");

/** @type {Map<string, import("./data").Source> | null} What to run again on another device. */
let given = null;
/** @type {import("./data").Case[]} */
let cases = [];
/** @type {import("./data").Outcome[]} Of the cases that have run. */
let outcomes = [];
let selected = 0;
/** Until a case is picked, the page shows the first case that went wrong. */
let isPicked = false;
/** Counts the folders given. Only the latest is run. */
let version = 0;

/** @param {unknown} error */
function showError(error) {
  say("error", `Error: ${messageOf(error)}`);
}

/** @param {number} index */
function select(index) {
  list.children[selected]?.setAttribute("aria-selected", "false");
  const item = list.children[(selected = index)];
  item.setAttribute("aria-selected", "true");
  item.scrollIntoView({ block: "nearest" });
  list.setAttribute("aria-activedescendant", item.id);
  showDetails(cases[index], outcomes[index]);
}

/** @param {number} index */
function pick(index) {
  isPicked = true;
  select(Math.max(0, Math.min(index, cases.length - 1)));
}

function showCases() {
  const folder = cases[0].path.replace(/\/.*/, "/");
  const isShared = folder.endsWith("/") && cases.every(({ path }) => path.startsWith(folder));
  const items = cases.map(({ path }, index) => {
    const name = isShared ? path.slice(folder.length) : path;
    const item = html("li", "", html("span", "code", name), html("span", "verdict"));
    item.id = `case-${index}`;
    item.setAttribute("role", "option");
    item.addEventListener("click", () => pick(index));
    return item;
  });
  list.replaceChildren(...items);
  list.hidden = false;
  byId("welcome").hidden = true;
  showSummary();
  select(0);
}

function showSummary() {
  const counts = Object.entries(COUNTED_AS).flatMap(([verdict, words]) => {
    const { length } = outcomes.filter((outcome) => outcome.verdict === verdict);
    return length > 0 ? [`${length} ${words}`] : [];
  });
  if (outcomes.length < cases.length) counts.push(`${cases.length - outcomes.length} not run`);
  say("summary", `${counted(cases.length, "file")}: ${counts.join(", ")}`);
  const adapter = outcomes.find((outcome) => outcome.adapter)?.adapter;
  const { length } = outcomes.filter((outcome) => outcome.usedCpu);
  const rest = length > 0 ? ` Steps of ${counted(length, "file")} ran on the CPU.` : "";
  say("adapter", adapter ? `On WebGPU, ${adapter}.${rest}` : "");
}

/** @param {import("./data").Outcome} outcome The outcome of the next case. */
function addOutcome(outcome) {
  const index = outcomes.push(outcome) - 1;
  const { verdict } = outcome;
  list.children[index].lastChild?.replaceWith(html("span", `verdict ${verdict}`, verdict));
  showSummary();
  if (!isPicked && (verdict === "differs" || verdict === "failed")) pick(index);
  else if (index === selected) showDetails(cases[index], outcome);
}

/** @param {Map<string, import("./data").Source>} files */
async function runFolder(files) {
  const asked = ++version;
  worker.stop();
  say("error", "");
  document.body.ariaBusy = "true";
  try {
    const found = await findCases(files);
    if (asked !== version) return;
    if (found.length === 0) throw new Error("these files include no test files, which are .json");
    [given, cases, outcomes, isPicked] = [files, found, [], false];
    showCases();
    byId("stop").hidden = false;
    const device = fieldById("device").value === "webgpu" ? "webgpu" : "cpu";
    for (const testCase of found) addOutcome(await worker.call("check", { testCase, device }));
  } catch (error) {
    if (asked === version && !(error instanceof Stopped)) showError(error);
  } finally {
    if (asked === version) {
      byId("stop").hidden = true;
      document.body.ariaBusy = "false";
    }
  }
}

/** Runs the folder that scripts/playground was given, if any. */
async function runServedFolder() {
  const response = await fetch("tests.json");
  /** @type {string[] | null} */
  const paths = response.ok ? await response.json() : null;
  if (!paths || version > 0) return;
  const urlOf = (/** @type {string} */ path) =>
    new URL(`tests/${path.split("/").map(encodeURIComponent).join("/")}`, location.href).href;
  await runFolder(new Map(paths.map((path) => [path, urlOf(path)])));
}

onDrop(runFolder, showError);
onPick("folder", runFolder);
onPick("files", runFolder);
byId("device").addEventListener("change", () => given && runFolder(given));
byId("stop").addEventListener("click", () => {
  worker.stop();
  list.focus();
});
list.addEventListener("keydown", (event) => {
  const moves = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10, End: 1e9, Home: -1e9 };
  if (!Object.hasOwn(moves, event.key)) return;
  event.preventDefault();
  pick(selected + moves[/** @type {keyof moves} */ (event.key)]);
});
runServedFolder().catch(showError);

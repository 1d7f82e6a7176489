// The table of steps.

/**
 * @typedef {object} Column
 * @property {string} heading
 * @property {(step: Step) => number | string} key The key that the column sorts by.
 * @property {(step: Step) => Content[]} content
 * @property {boolean} [isAmount] Whether the column sorts from the largest down.
 */

class StepTable {
  #body = html("tbody");
  #heads = html("tr");
  /** @type {Map<Step, HTMLTableRowElement>} */
  #rows = new Map();

  /**
   * @param {HTMLElement} pane
   * @param {Model} model
   * @param {Navigation} go
   */
  constructor(pane, model, go) {
    this.pane = pane;
    const columns = stepColumns(model);
    for (const column of columns) {
      const button = linkButton(column.heading, () => this.#sort(column, head));
      const head = html("th", column.heading, button);
      this.#heads.append(head);
    }
    for (const step of model.steps) {
      const row = html("tr", "", ...columns.map((c) => html("td", c.heading, ...c.content(step))));
      row.tabIndex = -1;
      row.addEventListener("click", () => go.toStep(step));
      this.#rows.set(step, row);
    }
    this.#body.addEventListener("keydown", (event) => this.#press(event));
    this.#sort(columns[0], this.#heads.children[0]);
    pane.append(html("table", "", html("thead", "", this.#heads), this.#body));
    pane.hidden = model.steps.length === 0;
  }

  /** @param {Step[]} steps */
  select(steps) {
    const chosen = new Set(steps);
    for (const [step, row] of this.#rows) row.classList.toggle("selected", chosen.has(step));
    const first = this.#body.querySelector(".selected");
    if (!first) return;
    this.#makeTabStop(first);
    scrollWithin(this.pane, first, this.#heads.offsetHeight);
  }

  /**
   * The table is one stop for the Tab key, and the arrow keys move within it.
   * @param {Element | null} stop
   */
  #makeTabStop(stop) {
    for (const row of this.#rows.values()) row.tabIndex = row === stop ? 0 : -1;
  }

  /**
   * @param {Column} column
   * @param {Element} head
   */
  #sort({ key, isAmount }, head) {
    const before = head.getAttribute("aria-sort");
    const sign = (before ? before === "ascending" : isAmount) ? -1 : 1;
    for (const other of this.#heads.children) other.removeAttribute("aria-sort");
    head.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const sorted = [...this.#rows].sort(
      ([a], [b]) => sign * (Number(key(a) > key(b)) - Number(key(a) < key(b))),
    );
    for (const [, row] of sorted) this.#body.append(row);
    this.#makeTabStop(this.#body.firstElementChild);
    this.pane.scrollTop = 0;
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const row = /** @type {Element} */ (event.target);
    const next = {
      ArrowDown: row.nextElementSibling,
      ArrowUp: row.previousElementSibling,
      Home: this.#body.firstElementChild,
      End: this.#body.lastElementChild,
      Enter: row,
      " ": row,
    }[event.key];
    if (!(next instanceof HTMLElement)) return;
    event.preventDefault();
    next.focus({ preventScroll: true });
    next.click();
  }
}

/** @param {Model} model */
function stepColumns(model) {
  /** @param {Step} step */
  const origin = (step) => {
    if (step.reorders !== undefined) return "change of layout";
    const boxes = model.boxesOf(step);
    const part = step.groups.some((group) => group.steps.length > 1) ? "part of " : "";
    if (boxes.length > 4) return part + counted(boxes.length, "node");
    return part + boxes.map((box) => box.kind).join(" + ");
  };
  const slowest = model.steps.reduce((ms, step) => Math.max(ms, step.ms ?? 0), 0);
  /** @param {Step} step */
  const time = ({ ms = 0 }) => {
    const share = html("p", "share muted", formatShare(model.shareOf(ms)));
    share.style.setProperty("--heat", `${slowest > 0 ? ms / slowest : 0}`);
    return [html("p", "", formatTime(ms)), share];
  };
  /** @type {Column[]} */
  const columns = [
    { heading: "step", key: (step) => step.number, content: (step) => [`${step.number}`] },
    {
      heading: "operator",
      key: (step) => step.operator,
      content: (step) => [html("p", "", step.operator), html("p", "muted", origin(step))],
    },
    {
      heading: "kernel",
      key: kernelOf,
      content: (step) => [
        html("p", step.kernel === "reference" ? "problem" : "", kernelOf(step)),
        html("p", "muted", step.flops > 0 ? formatFlops(step.flops) : ""),
      ],
    },
  ];
  if (model.isTimed) {
    columns.push({ heading: "time", key: (step) => step.ms ?? 0, content: time, isAmount: true });
  }
  return columns;
}

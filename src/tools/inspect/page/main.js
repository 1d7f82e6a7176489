// Ties the panes together: what is selected in one shows in all.

class Navigation {
  #hideFolded = /** @type {HTMLInputElement} */ (byId("hide-folded"));
  /** @type {Box | undefined} */
  #selected;

  /** @param {Model} model */
  constructor(model) {
    this.model = model;
    this.graph = model.graphs[0];
    /** @type {GraphView} */
    this.view = new GraphView(byId("graph"), model, this);
    /** @type {Details} */
    this.details = new Details(byId("details"), model, this);
    /** @type {StepTable} */
    this.table = new StepTable(byId("steps"), model, this);
    new Search(model, this);

    byId("name").addEventListener("click", () => this.toOverview());
    byId("zoom-in").addEventListener("click", () => this.view.camera.zoom(1.25));
    byId("zoom-out").addEventListener("click", () => this.view.camera.zoom(0.8));
    byId("fit").addEventListener("click", () => this.view.camera.fit());
    this.#hideFolded.addEventListener("change", () => {
      this.#draw(this.graph);
      if (this.#selected && !isFolded(this.#selected)) this.toBox(this.#selected);
      else this.toOverview();
    });
    this.#draw(this.graph);
  }

  toOverview() {
    this.#select(undefined, [], []);
    this.details.showOverview();
  }

  /** @param {Graph} graph */
  toGraph(graph) {
    this.#draw(graph);
    if (graph.boxes.length > 0) this.toBox(graph.boxes[0]);
  }

  /** @param {Box} box */
  toBox(box) {
    this.#select(box, box.group?.boxes ?? [], box.group?.steps ?? []);
    this.details.showBox(box);
  }

  /** @param {Step} step */
  toStep(step) {
    const boxes = this.model.boxesOf(step);
    const named = boxes.find((box) => box.name === step.name);
    this.#select(named ?? boxes[0], boxes, [step]);
    this.details.showStep(step);
  }

  /**
   * @param {Box | undefined} box
   * @param {Box[]} marked
   * @param {Step[]} steps
   */
  #select(box, marked, steps) {
    if (box && !this.view.drawing.cells.has(box)) {
      if (isFolded(box)) this.#hideFolded.checked = false;
      this.#draw(box.graph);
    }
    this.#selected = box;
    this.view.select(box, marked);
    this.table.select(steps);
  }

  /** @param {Graph} graph */
  #draw(graph) {
    this.graph = graph;
    /** @type {Content[]} */
    const path = [];
    for (let inner = graph; inner.owner; inner = inner.owner.graph) {
      const { owner, name } = inner;
      path.unshift(" › ", linkButton(owner.kind, () => this.toBox(owner)), ` ${name}`);
    }
    if (graph.owner) path.unshift(linkButton("model", () => this.toGraph(this.model.graphs[0])));
    if (byId("path").contains(document.activeElement)) byId("graph").focus();
    byId("path").replaceChildren(...path);
    byId("folding").hidden = !graph.boxes.some(isFolded);
    this.view.show(graph.boxes.filter((box) => !(this.#hideFolded.checked && isFolded(box))));
  }
}

/** @param {Model} model */
function showHeader({ data, steps, isTimed, ms }) {
  const parts = [counted(data.graphs[0].nodes.length, "node")];
  if (!data.obstacle) parts.push(counted(steps.length, "step"));
  const flops = steps.reduce((sum, step) => sum + step.flops, 0);
  if (flops > 0) parts.push(`${formatFlops(flops)} counted`);
  if (isTimed) parts.push(formatTime(ms));
  document.title = `${data.name} – Ferrule`;
  byId("name").textContent = data.name;
  byId("summary").textContent = parts.join(" · ");
  byId("obstacle").textContent = `No steps are shown. ${data.obstacle}`;
  byId("obstacle").hidden = !data.obstacle;
  byId("legend").hidden = Boolean(data.obstacle);
  byId("heat-legend").hidden = !isTimed;
}

function start() {
  const model = new Model(JSON.parse(byId("data").textContent ?? ""));
  showHeader(model);
  new Navigation(model).toOverview();
}

start();

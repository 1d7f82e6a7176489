// The graph on the screen. Only the figures in view are in the document, which keeps it quick.

class GraphView {
  #layers = {
    fusions: svg("g", { class: "fusions" }),
    wires: svg("g"),
    boxes: svg("g"),
  };
  #scene = svg("g", {}, ...Object.values(this.#layers));
  /** @type {Box | undefined} */
  #selected;
  /** @type {Set<Box>} */
  #marked = new Set();
  /** @type {WeakMap<Element, Box>} */
  #owners = new WeakMap();
  #isStale = false;

  /**
   * @param {HTMLElement} frame
   * @param {Model} model
   * @param {Navigation} go
   */
  constructor(frame, model, go) {
    this.model = model;
    this.go = go;
    this.drawing = new Drawing(model, []);
    this.camera = new Camera(frame, () => this.#repaintSoon());
    frame.append(svg("svg", { "aria-hidden": "true" }, this.#scene));
    frame.addEventListener("click", (event) => {
      if (this.camera.wasDragged) return;
      const box = this.#boxAt(event);
      if (box) go.toBox(box);
      else go.toOverview();
    });
    frame.addEventListener("dblclick", (event) => this.#enter(this.#boxAt(event)));
    frame.addEventListener("keydown", (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      if (this.#press(event)) event.preventDefault();
    });
  }

  /** @param {Box[]} boxes */
  show(boxes) {
    for (const layer of Object.values(this.#layers)) layer.replaceChildren();
    this.drawing = new Drawing(this.model, boxes);
    this.camera.bounds = this.drawing.bounds;
    const cells = [...this.drawing.cells.values()];
    const top = cells.reduce((y, cell) => Math.min(y, cell.y), Infinity);
    this.camera.open(boundsOf(cells.filter((cell) => cell.y === top).slice(0, 1)));
  }

  /**
   * @param {Box | undefined} box
   * @param {Box[]} marked The boxes that are fused with `box`.
   */
  select(box, marked) {
    this.#selected = box;
    this.#marked = new Set(marked);
    const cell = box && this.drawing.cells.get(box);
    if (cell) this.camera.reveal(boundsOf([cell]));
    this.#repaintSoon();
  }

  #repaintSoon() {
    if (!this.#isStale) requestAnimationFrame(() => this.#repaint());
    this.#isStale = true;
  }

  #repaint() {
    this.#isStale = false;
    const { x, y, height, scale } = this.camera;
    this.#scene.setAttribute("transform", `scale(${scale}) translate(${-x} ${-y})`);
    this.#scene.classList.toggle("distant", scale < 0.3);
    for (const figure of this.drawing.figures) {
      // When zoomed far out, a wire between two rows is less than a pixel long.
      const isSpeck = figure.layer !== "boxes" && (figure.bottom - figure.top) * scale < 6;
      if (isSpeck || figure.bottom < y - ROW_HEIGHT || figure.top > y + height + ROW_HEIGHT) {
        figure.element?.remove();
        continue;
      }
      const element = (figure.element ??= figure.draw());
      if (!element.parentNode) {
        this.#layers[figure.layer].append(element);
        this.#owners.set(element, figure.boxes[0]);
      }
      const { boxes } = figure;
      element.classList.toggle("selected", boxes.some((box) => box === this.#selected));
      element.classList.toggle("marked", boxes.every((box) => this.#marked.has(box)));
    }
  }

  /** @param {Event} event */
  #boxAt({ target }) {
    const element = target instanceof Element && target.closest(".box");
    return element ? this.#owners.get(element) : undefined;
  }

  /** @param {Box | undefined} box */
  #enter(box) {
    const [body] = box ? this.model.bodiesOf(box) : [];
    if (body) this.go.toGraph(body);
  }

  /**
   * Returns whether the key was handled.
   * @param {KeyboardEvent} event
   */
  #press({ key, shiftKey }) {
    const dx = Number(key === "ArrowRight") - Number(key === "ArrowLeft");
    const dy = Number(key === "ArrowDown") - Number(key === "ArrowUp");
    const page = 0.9 * this.camera.frame.clientHeight;
    const boxes = [...this.drawing.cells.keys()];
    /** @param {Box | undefined} box */
    const visit = (box) => box && this.go.toBox(box);
    if ((dx || dy) && shiftKey) this.camera.pan(80 * dx, 80 * dy);
    else if (dx || dy) visit(this.#neighbour(dx, dy));
    else if (key === "PageDown") this.camera.pan(0, page);
    else if (key === "PageUp") this.camera.pan(0, -page);
    else if (key === "Home") visit(boxes[0]);
    else if (key === "End") visit(boxes.at(-1));
    else if (key === "+" || key === "=") this.camera.zoom(1.25);
    else if (key === "-") this.camera.zoom(0.8);
    else if (key === "0") this.camera.fit();
    else if (key === "Enter") this.#enter(this.#selected);
    else if (key === "Backspace") visit(boxes[0]?.graph.owner);
    else if (key === "Escape") this.go.toOverview();
    else return false;
    return true;
  }

  /**
   * The nearest box in a direction: along the row, or along a wire if there is one.
   * @param {number} dx
   * @param {number} dy
   */
  #neighbour(dx, dy) {
    const { cells } = this.drawing;
    const box = this.#selected;
    const here = box && cells.get(box);
    if (!box || !here) return [...cells].find(([, cell]) => cell.y >= this.camera.y)?.[0];
    const wired = new Set(
      dy > 0 ? box.makes.flatMap((t) => t.readers) : box.reads.flatMap((t) => t.maker ?? []),
    );
    const ahead = [...cells].filter(([, { x, y }]) =>
      dx ? y === here.y && dx * (x - here.x) > 0 : dy * (y - here.y) > 0,
    );
    const along = dy ? ahead.filter(([other]) => wired.has(other)) : [];
    return (along.length > 0 ? along : ahead).sort(
      ([, a], [, b]) => dy * (a.y - b.y) || Math.abs(a.x - here.x) - Math.abs(b.x - here.x),
    )[0]?.[0];
  }
}

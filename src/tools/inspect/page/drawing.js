// A graph as figures, which become SVG when they first come into view.

/**
 * @typedef {object} Figure
 * @property {"fusions" | "wires" | "boxes"} layer
 * @property {number} top
 * @property {number} bottom
 * @property {Box[]} boxes The boxes that the figure belongs to.
 * @property {() => SVGElement} draw
 * @property {SVGElement} [element]
 */
/** @typedef {{left: number, right: number, top: number, bottom: number}} Bounds */

/** The width of a monospaced letter in a box. */
const LETTER_WIDTH = 6.7;
const BOX_PADDING = 10;
const ARROW_LENGTH = 6;

/** @type {Record<Fate, string>} */
const FATE_LABELS = {
  runs: "",
  constant: "folded",
  sizes: "folded",
  free: "free",
  repeats: "dropped",
  unused: "unused",
};

class Drawing {
  /**
   * @param {Model} model
   * @param {Box[]} boxes
   */
  constructor(model, boxes) {
    this.model = model;
    this.slowest = model.groups.reduce((ms, g) => (isStretch(g) ? ms : Math.max(ms, g.ms)), 0);
    const numbers = new Map(boxes.map((box, number) => [box, number]));
    const wires = boxes.flatMap((box, from) =>
      box.makes.map(({ readers }) => ({ from, to: readers.flatMap((r) => numbers.get(r) ?? []) })),
    );
    const { cells, trunks } = layOut(
      boxes.map((box) => this.#sizeOf(box)),
      wires,
    );
    this.cells = new Map(boxes.map((box, number) => [box, cells[number]]));
    this.bounds = boundsOf([...cells, ...trunks.flat()]);

    /** @type {Figure[]} */
    this.figures = [];
    wires.forEach(({ from, to }, w) => {
      for (const reader of to) this.#addWire(boxes[from], boxes[reader], trunks[w], cells[reader]);
    });
    for (const [box, cell] of this.cells) {
      const { top, bottom } = boundsOf([cell]);
      const add = (/** @type {Figure["layer"]} */ layer, /** @type {Figure["draw"]} */ draw) =>
        this.figures.push({ layer, top, bottom, boxes: [box], draw });
      add("boxes", () => this.#drawBox(box, cell));
      if (isFusion(box.group)) add("fusions", () => outline(cell, 7, 12));
    }
  }

  /**
   * @param {Box} from
   * @param {Box} to
   * @param {Cell[]} trunk
   * @param {Cell} end
   */
  #addWire(from, to, trunk, end) {
    const path = () => wirePath(trunk.slice(0, Math.max(1, end.row - trunk[0].row)), end);
    const place = { ...boundsOf([trunk[0], end]), boxes: [from, to] };
    const kind = isFolded(from) || isFolded(to) ? "wire faint" : "wire";
    const arrow = `m-3 0l3 ${ARROW_LENGTH - 1}l3 ${1 - ARROW_LENGTH}z`;
    const draw = () => svg("path", { class: kind, d: path() + arrow });
    this.figures.push({ ...place, layer: "wires", draw });
    if (isFusion(from.group) && from.group === to.group) {
      this.figures.push({ ...place, layer: "fusions", draw: () => svg("path", { d: path() }) });
    }
  }

  /**
   * A group's steps and time are written on its first node.
   * @param {Box} box
   */
  #linesOf(box) {
    const { group, node } = box;
    const lead = group?.boxes[0] === box && !isStretch(group) ? group : undefined;
    const fate = node?.fate ? FATE_LABELS[node.fate] : "";
    const bodies = node?.bodies.length ? " ▸" : "";
    return {
      kind: keepStart(box.kind, 28) + bodies,
      step: lead ? formatSteps(lead.steps.map((step) => step.number)) : fate,
      name: keepEnd(box.name, 26),
      shape: keepStart((node ? box.makes : [...box.makes, ...box.reads])[0]?.shape ?? "", 28),
      time: lead && this.model.isTimed ? formatTime(lead.ms) : "",
    };
  }

  /** @param {Box} box */
  #sizeOf(box) {
    const { kind, step, name, shape, time } = this.#linesOf(box);
    const letters = Math.max(
      1.2 * kind.length + (step ? step.length + 2 : 0),
      name.length,
      shape.length + (time ? time.length + 2 : 0),
      // Boxes of equal width make straight columns, and most texts fit this width.
      box.node && !isFolded(box) ? 26 : 10,
    );
    return { width: Math.ceil(letters * LETTER_WIDTH) + 2 * BOX_PADDING, height: ROW_HEIGHT };
  }

  /**
   * @param {Box} box
   * @param {Cell} cell
   */
  #drawBox(box, cell) {
    const { node, group } = box;
    const lines = this.#linesOf(box);
    const inset = cell.width / 2 - BOX_PADDING;
    /** @type {(line: keyof lines, side: number, y: number) => SVGElement} */
    const text = (line, side, y) =>
      svg("text", { class: line, x: cell.x + side * inset, y: cell.y + y }, lines[line]);
    const element = svg(
      "g",
      { class: `box ${node ? node.fate ?? "" : "port"}` },
      svg("title", {}, box.name),
      outline(cell, 0, node ? 6 : 16),
      text("kind", -1, -10),
      text("step", 1, -10),
      text("name", -1, 4),
      text("shape", -1, 18),
      text("time", 1, 18),
    );
    element.classList.toggle("costless", node?.fate !== undefined && !group);
    element.classList.toggle("unsupported", node?.unsupported ?? false);
    if (group && !isStretch(group) && this.slowest > 0) {
      element.style.setProperty("--heat", `${group.ms / this.slowest}`);
    }
    return element;
  }
}

/**
 * @param {Cell[]} cells
 * @returns {Bounds}
 */
function boundsOf(cells) {
  if (cells.length === 0) return { left: 0, right: 0, top: 0, bottom: 0 };
  const bounds = { left: Infinity, right: -Infinity, top: Infinity, bottom: -Infinity };
  for (const { x, y, width, height } of cells) {
    bounds.left = Math.min(bounds.left, x - width / 2);
    bounds.right = Math.max(bounds.right, x + width / 2);
    bounds.top = Math.min(bounds.top, y - height / 2);
    bounds.bottom = Math.max(bounds.bottom, y + height / 2);
  }
  return bounds;
}

/**
 * @param {Cell} cell
 * @param {number} margin
 * @param {number} rx
 */
function outline(cell, margin, rx) {
  const [width, height] = [cell.width + 2 * margin, cell.height + 2 * margin];
  return svg("rect", { x: cell.x - width / 2, y: cell.y - height / 2, width, height, rx });
}

/**
 * A wire's path, which is straight through rows and curved between them.
 * @param {Cell[]} trunk
 * @param {Cell} end
 */
function wirePath(trunk, end) {
  let [x, y] = [trunk[0].x, trunk[0].y + trunk[0].height / 2];
  let path = `M${x} ${y}`;
  /** @type {(toX: number, toY: number) => void} */
  const curveTo = (toX, toY) => {
    const bulge = Math.abs(toY - y) / 2;
    if (toX !== x) path += `V${y}C${x} ${y + bulge} ${toX} ${toY - bulge} ${toX} ${toY}`;
    x = toX;
  };
  for (const bend of trunk.slice(1)) {
    curveTo(bend.x, bend.y - bend.height / 2);
    y = bend.y + bend.height / 2;
  }
  // Wires arrive side by side, in the order of their sources. A wire from straight above stays
  // vertical.
  const sources = [...end.above].sort((a, b) => a.x - b.x);
  const straight = sources.findIndex((source) => Math.abs(source.x - end.x) < 1);
  const middle = straight < 0 ? (sources.length - 1) / 2 : straight;
  const pitch = Math.min(18, (0.45 * end.width) / Math.max(1, sources.length - 1));
  const place = Math.max(0, sources.indexOf(trunk[trunk.length - 1]));
  const tip = end.y - end.height / 2 - ARROW_LENGTH;
  curveTo(end.x + (place - middle) * pitch, tip);
  return `${path}V${tip}`;
}

// The pane that describes whatever is selected.

/** @type {Record<Fate, string>} */
const FATES = {
  runs: "",
  constant: "Folded away: its result is a constant.",
  sizes: "Folded away: its result follows from the inputs' shapes, whatever their content.",
  free: "Costs nothing: a run moves no data for it.",
  repeats: "Dropped: an equal tensor is there already, and takes the place of its result.",
  unused: "Dropped: no output needs it.",
};

/** @type {[string, string][]} */
const CONTROLS = [
  ["/", "search"],
  ["arrows", "go from node to node; with Shift, pan"],
  ["+  −  0", "zoom in, zoom out, fit; or Ctrl and the wheel"],
  ["Enter", "open a node's subgraph; Backspace leaves it"],
  ["Escape", "back to this overview"],
];

class Details {
  /**
   * @param {HTMLElement} pane
   * @param {Model} model
   * @param {Navigation} go
   */
  constructor(pane, model, go) {
    this.pane = pane;
    this.model = model;
    this.go = go;
  }

  showOverview() {
    const { name, about, properties } = this.model.data;
    this.#fill(name, [
      pairList(about),
      ...titled("Properties", properties.length > 0 ? [pairList(properties)] : []),
      ...titled("Keys", [pairList(CONTROLS)]),
    ]);
  }

  /** @param {Box} box */
  showBox(box) {
    const { node, graph } = box;
    if (!node) {
      const tensors = [...box.makes, ...box.reads].map((tensor) => this.#tensor(tensor, box));
      this.#fill(box.kind, tensors);
      return;
    }
    /** @param {(number | null)[]} numbers */
    const tensors = (numbers) =>
      numbers.map((n) =>
        n === null ? html("div", "entry muted", "omitted") : this.#tensor(graph.tensors[n], box),
      );
    const bodies = this.model.bodiesOf(box).map((body) => {
      const open = linkButton(body.name, () => this.go.toGraph(body));
      const nodes = body.boxes.filter((each) => each.node).length;
      return html("div", "entry", open, html("span", "muted", ` ${counted(nodes, "node")}`));
    });
    this.#fill(node.operator, [
      html("p", "code", node.name),
      html("p", "muted", `${node.domain || "ai.onnx"}, opset ${node.opset}`),
      ...this.#fate(box, node),
      ...titled("Subgraphs", bodies),
      ...titled("Attributes", node.attributes.length > 0 ? [pairList(node.attributes)] : []),
      ...titled("Inputs", tensors(node.inputs)),
      ...titled("Read by its subgraphs", tensors(node.captures)),
      ...titled("Outputs", tensors(node.outputs)),
    ]);
  }

  /** @param {Step} step */
  showStep(step) {
    /** @type {[string, string][]} */
    const facts = [["kernel", kernelOf(step)]];
    if (step.ms !== undefined) facts.push(["time", this.#time(step.ms)]);
    if (step.flops > 0) {
      const rate = step.ms ? `, at ${formatFlops((1000 * step.flops) / step.ms)}/s` : "";
      facts.push(["work", formatFlops(step.flops) + rate]);
    }
    facts.push(["reads", step.inputs.join("\n")], ["makes", step.outputs.join("\n")]);
    const notes = [];
    if (step.kernel === "reference") notes.push("It runs on the reference kernel.");
    if (step.kernel === "dynamic") notes.push("Its kernel is chosen when it runs.");
    if (step.reorders !== undefined) {
      const { name } = this.model.graphs[0].tensors[step.reorders];
      notes.push(`It is no node of the model: it changes the layout of ${name}.`);
    }
    const others = [...new Set(step.groups.flatMap((group) => group.steps))].filter(
      (other) => other !== step,
    );
    const nodes = step.groups.flatMap((group) => group.boxes);
    this.#fill(`Step ${step.number}: ${step.operator}`, [
      html("p", "code", step.name),
      ...notes.map((note) => html("p", "fate", note)),
      pairList(facts),
      ...titled(others.length > 0 ? "Does part of the work of" : "Made from", this.#chips(nodes)),
      ...titled("Together with", others.map((other) => this.#stepLine(other))),
    ]);
  }

  /**
   * @param {string} heading
   * @param {Content[]} content
   */
  #fill(heading, content) {
    // The link that was followed is about to be removed, and would take the focus with it.
    const hadFocus = this.pane.contains(document.activeElement);
    this.pane.replaceChildren(html("h2", "", heading), ...content);
    this.pane.scrollTop = 0;
    if (hadFocus) this.pane.focus({ preventScroll: true });
  }

  /**
   * @param {Box} box
   * @param {NodeData} node
   * @returns {Content[]}
   */
  #fate(box, node) {
    if (node.unsupported) return [html("p", "fate problem", "Ferrule lacks this operator.")];
    const { group, graph } = box;
    if (graph.owner && this.model.steps.length > 0) {
      const owner = this.#boxLink(graph.owner, graph.owner.kind);
      return [html("p", "fate", "Steps are given for the enclosing ", owner, " as a whole.")];
    }
    if (!group) return node.fate ? [html("p", "fate", FATES[node.fate])] : [];

    const { boxes, steps } = group;
    if (isStretch(group)) {
      const named = steps.filter((step) => step.name !== "" && step.name === node.name);
      const sentence =
        `It is one of ${boxes.length} nodes that run as ${steps.length} steps, ` +
        "between which the engine keeps none of the model's tensors.";
      const lines = titled("Steps named after it", named.map((step) => this.#stepLine(step)));
      return [html("p", "fate", sentence), ...lines];
    }
    const count = steps.length === 1 ? "one step" : `${steps.length} steps`;
    const isShared = steps.some((step) => step.groups.length > 1);
    const sentence =
      (boxes.length > 1 ? `Fused: ${boxes.length} nodes run ` : "Runs ") +
      (isShared ? `within ${count}, along with other nodes` : `as ${count}`) +
      (this.model.isTimed && steps.length > 1 ? `, in ${this.#time(group.ms)}.` : ".");
    const members = boxes.length > 1 ? this.#chips(boxes, box) : [];
    const lines = steps.map((step) => this.#stepLine(step));
    return [html("div", "fate", html("p", "", sentence), ...members, ...lines)];
  }

  /** @param {number} ms */
  #time(ms) {
    return `${formatTime(ms)} (${formatShare(this.model.shareOf(ms))})`;
  }

  /** @param {Step} step */
  #stepLine(step) {
    const link = linkButton(`step ${step.number}`, () => this.go.toStep(step));
    const time = step.ms === undefined ? "" : `, ${this.#time(step.ms)}`;
    return html("p", "", link, ` ${step.operator} on ${kernelOf(step)}${time}`);
  }

  /**
   * @param {Box} box
   * @param {string} text
   */
  #boxLink(box, text) {
    const link = linkButton(text, () => this.go.toBox(box));
    link.title = box.name;
    return link;
  }

  /**
   * @param {Box[]} boxes
   * @param {Box} [current]
   */
  #chips(boxes, current) {
    const links = boxes.map((box) => {
      const link = this.#boxLink(box, box.kind);
      if (box === current) link.setAttribute("aria-current", "true");
      return link;
    });
    return links.length > 0 ? [html("div", "chips", ...links)] : [];
  }

  /**
   * @param {Tensor} tensor
   * @param {Box} box The box that the pane describes.
   */
  #tensor(tensor, box) {
    const notes = [tensor.type ?? "type and shape not known"];
    if (tensor.declared) notes.push("as the file states");
    if (tensor.weight !== undefined) notes.push("weight");
    if (tensor.weight) notes.push(tensor.weight);
    const entry = html("div", "entry", html("p", "code", tensor.name));
    entry.append(html("p", "muted", notes.join(" · ")));
    if (tensor.general) entry.append(html("p", "muted", `for any input: ${tensor.general}`));
    if (tensor.content) entry.append(html("p", "code muted", `= ${tensor.content}`));
    const isMade = tensor.maker === box;
    for (const chips of this.#chips(isMade ? tensor.readers : tensor.maker ? [tensor.maker] : [])) {
      chips.prepend(html("span", "muted", isMade ? "to" : "from"));
      entry.append(chips);
    }
    return entry;
  }
}

/** @param {Step} step */
function kernelOf(step) {
  return (step.device && step.device !== "cpu" ? `${step.device} ` : "") + step.kernel;
}

/**
 * A heading with its content, or nothing if there is no content.
 * @param {string} heading
 * @param {Content[]} content
 */
function titled(heading, content) {
  return content.length > 0 ? [html("h3", "", heading), ...content] : [];
}

/** @param {[string, string][]} pairs */
function pairList(pairs) {
  const list = html("dl");
  for (const [label, text] of pairs) list.append(html("dt", "", label), html("dd", "", text));
  return list;
}

// The page's data, with its indices turned into references in both directions.

/**
 * A node, or an input or output of a graph.
 * @typedef {object} Box
 * @property {Graph} graph
 * @property {string} kind An operator, or the role of a tensor.
 * @property {string} name
 * @property {Tensor[]} reads
 * @property {Tensor[]} makes
 * @property {NodeData} [node]
 * @property {Group} [group]
 */
/** @typedef {TensorData & {maker?: Box, readers: Box[]}} Tensor */
/** @typedef {{name: string, tensors: Tensor[], boxes: Box[], owner?: Box}} Graph */
/** @typedef {{boxes: Box[], steps: Step[], ms: number}} Group Nodes, and the steps they became. */
/** @typedef {StepData & {number: number, groups: Group[]}} Step */

class Model {
  /** @param {PageData} data */
  constructor(data) {
    this.data = data;
    /** @type {Step[]} */
    this.steps = data.steps.map((step, number) => ({ ...step, number, groups: [] }));
    this.isTimed = this.steps.some((step) => step.ms !== undefined);
    this.ms = timeOf(this.steps);
    this.groups = data.groups.map((numbers) => {
      const steps = numbers.map((number) => this.steps[number]);
      /** @type {Group} */
      const group = { boxes: [], steps, ms: timeOf(steps) };
      for (const step of steps) step.groups.push(group);
      return group;
    });
    this.graphs = data.graphs.map((graph) => linkGraph(graph, this.groups));

    // Walk down from the main graph, so that following the owners always leads back to it, even if
    // functions call each other.
    this.reachable = new Set([this.graphs[0]]);
    for (const graph of this.reachable) {
      for (const box of graph.boxes) {
        for (const body of this.bodiesOf(box)) {
          body.owner ??= box;
          this.reachable.add(body);
        }
      }
    }
  }

  /** @param {Box} box */
  bodiesOf(box) {
    return (box.node?.bodies ?? []).map((number) => this.graphs[number]);
  }

  /**
   * The nodes whose work a step does or, for a change of layout, the node whose result it reorders.
   * @param {Step} step
   */
  boxesOf(step) {
    const maker = step.reorders === undefined ? null : this.graphs[0].tensors[step.reorders].maker;
    return maker ? [maker] : step.groups.flatMap((group) => group.boxes);
  }

  /** @param {number} ms */
  shareOf(ms) {
    return this.ms > 0 ? ms / this.ms : 0;
  }
}

/** @param {Step[]} steps */
function timeOf(steps) {
  return steps.reduce((sum, step) => sum + (step.ms ?? 0), 0);
}

/**
 * Whether a group is a long run of nodes in which the engine keeps none of the model's tensors. In
 * such a group it is not known which node became which step.
 * @param {Group} group
 */
function isStretch({ boxes, steps }) {
  return boxes.length > 1 && steps.length > 4;
}

/** @param {Group | undefined} group */
function isFusion(group) {
  return group !== undefined && group.boxes.length > 1 && !isStretch(group);
}

/**
 * Whether a node is off the path of the data, so that the graph stays connected without it.
 * @param {Box} box
 */
function isFolded(box) {
  return ["constant", "sizes", "unused"].includes(box.node?.fate ?? "");
}

/**
 * @param {GraphData} data
 * @param {Group[]} groups
 */
function linkGraph(data, groups) {
  /** @type {Tensor[]} */
  const tensors = data.tensors.map((tensor) => ({ ...tensor, readers: [] }));
  /** @type {Graph} */
  const graph = { name: data.name, tensors, boxes: [] };
  /** @param {(number | null)[]} numbers */
  const pick = (numbers) => [...new Set(numbers)].flatMap((n) => (n === null ? [] : [tensors[n]]));
  /** @param {Box} box */
  const add = (box) => {
    graph.boxes.push(box);
    box.group?.boxes.push(box);
    for (const tensor of box.reads) tensor.readers.push(box);
    for (const tensor of box.makes) tensor.maker = box;
  };
  /**
   * @param {string} kind
   * @param {Tensor[]} sources
   */
  const addSources = (kind, sources) => {
    for (const tensor of sources) {
      if (tensor.weight !== undefined) continue;
      add({ graph, kind, name: tensor.name, reads: [], makes: [tensor] });
    }
  };

  // Both branches of an If list the same captures, so keep only those that this graph reads.
  const read = new Set(data.nodes.flatMap((node) => [...node.inputs, ...node.captures]));
  const captures = data.captures.filter((n) => read.has(n) || data.outputs.includes(n));
  addSources("input", pick(data.inputs));
  addSources("from outside", pick(captures));
  for (const node of data.nodes) {
    const makes = pick(node.outputs);
    add({
      graph,
      kind: node.operator,
      name: node.name || (makes[0]?.name ?? ""),
      reads: pick([...node.inputs, ...node.captures]),
      makes,
      node,
      group: node.group === undefined ? undefined : groups[node.group],
    });
  }
  for (const tensor of pick(data.outputs)) {
    add({ graph, kind: "output", name: tensor.name, reads: [tensor], makes: [] });
  }
  return graph;
}

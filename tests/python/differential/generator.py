"""Strings motifs together into a model."""

from dataclasses import dataclass

import numpy as np

from . import dense, halves, movement, pointwise, recurrent, vision
from .builder import RUNS, Builder, Value, names_read

# Each motif, and how often it is tried.
MOTIFS = {
    vision.conv: 14,
    vision.inverted_residual: 5,
    vision.conv_transpose: 3,
    vision.batch_norm: 1.5,
    vision.instance_norm: 1,
    vision.group_norm: 2,
    vision.pool: 6,
    vision.resize: 4,
    vision.channel_shuffle: 2,
    dense.matmul: 6,
    dense.gram: 1,
    dense.gemm: 2,
    dense.layer_norm: 4,
    dense.softmax: 2,
    dense.reduce: 3,
    dense.attention: 7,
    recurrent.layer: 4,
    pointwise.activation: 4,
    pointwise.with_constant: 3,
    pointwise.residual: 4,
    pointwise.arithmetic: 2,
    pointwise.step_function: 2,
    movement.transpose: 3,
    movement.reshape: 2,
    movement.view: 2,
    movement.tokens: 1,
    movement.concat: 3,
    movement.split: 2.5,
    movement.slices: 2.5,
    movement.pad: 1.5,
    movement.gather: 1,
    movement.from_shape: 1.5,
    movement.repeat: 1,
    movement.select: 1.5,
    movement.branch: 1.5,
    movement.loop: 1,
}


@dataclass
class Case:
    """The part of a builder's graph that computes `outputs` from `inputs`.

    `model` and `feeds` are in float32, and define the right result. An engine gets `served_model`,
    which is the same model in float16 if the case drew that type.
    """

    seed: int
    builder: Builder
    inputs: list
    outputs: list

    def __post_init__(self):
        g = self.builder
        needed = set(self.outputs)
        self.nodes = []
        for node in reversed(g.nodes):
            if needed.intersection(node.output).difference(self.inputs):
                self.nodes.insert(0, node)
                needed.update(names_read(node))
        self.inputs = [name for name in self.inputs if name in needed]
        initializers = [tensor for tensor in g.initializers if tensor.name in needed]
        self.model = g.model(self.nodes, self.inputs, self.outputs, initializers)
        # Shrinking makes inputs of computed values, which float16 may not hold.
        self.feeds = [
            {name: g.draws.stored(x) for name, x in feeds.items()} for feeds in g.feeds(self.inputs)
        ]
        self.served_model = halves.model_of(self.model) if g.draws.is_half else self.model

    def served(self, feeds):
        """Copies of these inputs, in the types of `served_model`."""
        convert = halves.array_of if self.builder.draws.is_half else np.copy
        return {name: convert(x) for name, x in feeds.items()}


def _first_input(g):
    def size(choices, freedom):
        is_free = g.chance(freedom)
        return tuple(g.pick(*choices) for _ in range(RUNS)) if is_free else g.pick(*choices)

    batch = size((1, 1, 2, 3), 0.5)
    if g.chance(0.08):
        batch = (2, 0, 1)
    kind = g.pick("image", "image", "image", "sequence", "sequence", "any")
    if kind == "image":
        spatial = g.pick(1, 2, 2, 2, 2, 2, 3)
        extents = (1, 2, 3, 4, 5, 7, 8, 9, 13, 14, 16, 19)[: 7 if spatial == 3 else None]
        freedom = g.pick(0, 0, 0.8)
        sizes = [g.pick(*vision.CHANNELS), *(size(extents, freedom) for _ in range(spatial))]
    elif kind == "sequence":
        sizes = [size((1, 2, 5, 6, 7, 13, 16, 17, 33), 0.6), g.pick(*dense.WIDTHS)]
    else:
        return g.input([size((0, *[1, 2, 3, 4, 7, 17] * 4), 0.3) for _ in range(g.between(0, 4))])
    return g.input([batch, *sizes])


def generate(seed):
    g = Builder(seed)
    x = _first_input(g)
    results, inner = [x], []
    wanted = g.between(1, 7)
    while len(results) <= wanted:
        if g.chance(0.2):  # A second reader, even in the middle of what would otherwise fuse.
            x = g.pick(*g.pick(results, inner or results))
        count = len(g.nodes)
        y = g.random.choices(list(MOTIFS), list(MOTIFS.values()))[0](g, x)
        if y is None:
            continue
        made = [Value(g, name) for node in g.nodes[count:] for name in node.output]
        inner += [value for value in made if value.name[0] == "v" and pointwise.is_tame(value)]
        results.append(y)
        x = y if pointwise.is_tame(y) else x

    read = {name for node in g.nodes for name in names_read(node)}
    outputs = [y.name for y in results[1:] if y.name not in read or y == results[-1]]
    share = g.pick(0, 0, 0.05, 0.2)
    outputs += [value.name for value in inner if g.chance(share)]
    return Case(seed, g, g.inputs, list(dict.fromkeys(outputs)))

"""A graph under construction that knows every value it holds, for several sets of inputs."""

import random
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper
from support import interpret

from .draws import Draws

RUNS = 3

# These operators give the same bits on any engine, if their inputs are the same.
EXACT_OPERATORS = {
    *("Identity", "Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze", "Slice", "Concat"),
    *("Split", "Gather", "Expand", "Tile", "Pad", "Relu", "Neg", "Abs", "Floor", "Cast", "Where"),
}

# The opset from which these attributes are inputs instead, in the order of those inputs.
BECAME_INPUTS = {
    "Clip": (11, ["min", "max"]),
    "Pad": (11, ["pads", "value"]),
    "Slice": (10, ["starts", "ends", "axes", "steps"]),
    "Split": (13, ["split"]),
    "Squeeze": (13, ["axes"]),
    "Unsqueeze": (13, ["axes"]),
    "ReduceSum": (13, ["axes"]),
    **{f"Reduce{kind}": (18, ["axes"]) for kind in ("Mean", "Max", "Min", "L1", "L2", "SumSquare")},
}


def names_read(node):
    """The names that a node reads, in its subgraphs too."""
    yield from filter(None, node.input)
    for attribute in node.attribute:
        yield from (output.name for output in attribute.g.output)
        for inner in attribute.g.node:
            yield from names_read(inner)


@dataclass(frozen=True)
class Value:
    """A tensor of the graph. Each of its sizes is a tuple, with one number for each run."""

    builder: "Builder"
    name: str

    @property
    def arrays(self):
        return self.builder.arrays_of(self.name)

    @property
    def rank(self):
        return self.arrays[0].ndim

    @property
    def sizes(self):
        return list(zip(*(array.shape for array in self.arrays), strict=True))

    @property
    def is_exact(self):
        """Whether a step function of this value, such as a comparison, agrees on every engine."""
        return self.name not in self.builder.rounded

    @property
    def is_ever_empty(self):
        return any(array.size == 0 for array in self.arrays)

    def fixed(self, axis):
        """The size of an axis if it is the same in every run, else None."""
        size = self.sizes[axis]
        return size[0] if len(set(size)) == 1 else None

    def least(self, axis):
        return min(self.sizes[axis])


class Builder:
    """`g("Relu", x)` adds a node. Shapes come from running the new nodes when one is asked for."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.draws = Draws(seed)
        self.opset = self.pick(9, 11, 12, 13, 13, 14, 17, 17, 18, 19, 20, 21, 22, 23)
        self.nodes = []
        self.inputs = []
        self.initializers = []
        self.rounded = set()
        self.arrays = {}
        # The exact value of each constant that float16 has rounded.
        self.meant = {}
        self._evaluated = 0
        self._names = 0
        self._body = None

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def between(self, low, high):
        return self.random.randint(low, high)

    def axis(self, axis, rank):
        """The axis, counted at random from the front or from the back."""
        return axis - rank if self.opset >= 11 and self.chance(0.5) else axis

    def new_value(self, prefix="v"):
        self._names += 1
        return Value(self, f"{prefix}{self._names}")

    def input(self, sizes, make=None):
        """A graph input; `make` gives its array from a shape."""
        value = self.new_value("x")
        sizes = [size if isinstance(size, tuple) else (size,) * RUNS for size in sizes]
        shapes = [tuple(size[run] for size in sizes) for run in range(RUNS)]
        arrays = [np.asarray((make or self.uniform)(shape)) for shape in shapes]
        if make is None:
            arrays = [self.draws.uneven(array) for array in arrays]
        self.arrays[value.name] = [self.draws.stored(array) for array in arrays]
        self.inputs.append(value.name)
        return value

    def uniform(self, shape, low=-2.0, high=2.0):
        return np.asarray(self.numbers.uniform(low, high, shape), np.float32)

    def constant(self, content):
        """Python's floats become float32, and its integers int64."""
        array = np.asarray(content)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        value = self.new_value("c")
        meant, array = array, self.draws.stored(array)
        if isinstance(content, float) and meant != array:
            self.meant[value.name] = meant
        self.arrays[value.name] = [array] * RUNS
        tensor = numpy_helper.from_array(array, value.name)
        if self.chance(0.2):
            self.nodes.append(helper.make_node("Constant", [], [value.name], value=tensor))
        else:
            self.initializers.append(tensor)
        return value

    def weights(self, shape, low=-1.0, high=1.0):
        return self.constant(self.uniform(shape, low, high))

    def to_float(self, x):
        """A cast to the model's type of floats, which in float16 rounds."""
        if self.draws.is_half:
            x = self("Cast", x, to=onnx.TensorProto.FLOAT16)
        return self("Cast", x, to=onnx.TensorProto.FLOAT)

    def __call__(self, op_type, *inputs, outputs=None, **attributes):
        """Inputs that are not values become constants. Attributes that are None are left out."""
        since, moved = BECAME_INPUTS.get(op_type, (0, []))
        if self.opset >= since:
            inputs = [*inputs, *(attributes.pop(name, None) for name in moved)]
        names = [
            "" if x is None else (x if isinstance(x, Value) else self.constant(x)).name
            for x in inputs
        ]
        while not names[-1]:
            names.pop()
        results = [self.new_value() for _ in range(outputs or 1)]
        node = helper.make_node(op_type, names, [y.name for y in results], **attributes)
        (self.nodes if self._body is None else self._body).append(node)
        is_exact = op_type in EXACT_OPERATORS and self.rounded.isdisjoint(names)
        if not is_exact and op_type not in ("Shape", "Size"):
            self.rounded.update(node.output)
        return results if outputs else results[0]

    def body(self, input_types, make):
        """A subgraph whose outputs `make` gives from its inputs. It must not ask for shapes."""
        outer, self._body = self._body, []
        inputs = [self.new_value("b") for _ in input_types]
        self.rounded.update(x.name for x in inputs)
        outputs = make(*inputs)
        nodes, self._body = self._body, outer
        return helper.make_graph(
            nodes,
            self.new_value("body").name,
            [helper.make_value_info(x.name, t) for x, t in zip(inputs, input_types, strict=True)],
            [onnx.ValueInfoProto(name=y.name) for y in outputs],
        )

    def arrays_of(self, name):
        if name not in self.arrays:
            self._evaluate()
        return self.arrays[name]

    def _evaluate(self):
        nodes = [node for node in self.nodes[self._evaluated :] if node.op_type != "Constant"]
        self._evaluated = len(self.nodes)
        read = sorted({name for node in nodes for name in names_read(node) if name in self.arrays})
        made = [name for node in nodes for name in node.output]
        model = self.model(nodes, read, made, [])
        runs = [interpret(model, feeds) for feeds in self.feeds(read)]
        self.arrays.update(zip(made, map(list, zip(*runs, strict=True)), strict=True))

    def feeds(self, inputs):
        return [{name: self.arrays[name][run] for name in inputs} for run in range(RUNS)]

    def model(self, nodes, inputs, outputs, initializers):
        graph = helper.make_graph(
            nodes,
            "random",
            [self._declare(name) for name in inputs],
            [onnx.ValueInfoProto(name=name) for name in outputs],
            initializers,
        )
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def _declare(self, name):
        """Sizes that are equal in every run share a name."""
        value = Value(self, name)
        shape = [s[0] if len(set(s)) == 1 else "n" + "_".join(map(str, s)) for s in value.sizes]
        element = helper.np_dtype_to_tensor_dtype(value.arrays[0].dtype)
        return helper.make_tensor_value_info(name, element, shape)

"""Copies of a case's model with noise in them, which show how far small errors move its outputs."""

import random

import numpy as np
import onnx
from onnx import helper, numpy_helper

# The terms of these operators may cancel, so their error is relative to their operands and not to
# their result. The number says how many of the leading inputs are terms.
SUMS = {
    **dict.fromkeys(["Add", "Sub", "Sum", "Mean", "MatMul", "Gemm", "Conv", "ConvTranspose"], 3),
    **dict.fromkeys(["LayerNormalization", "InstanceNormalization", "GroupNormalization"], 3),
    **dict.fromkeys(["LSTM", "GRU", "BatchNormalization"], 4),
    **dict.fromkeys(["ReduceSum", "ReduceMean", "AveragePool", "GlobalAveragePool", "Resize"], 1),
    **dict.fromkeys(["Softmax", "LogSoftmax"], 1),
}
# These operators have an absolute error bound, so their relative error is large near a result of 0.
APPROXIMATIONS = {
    *("Sigmoid", "Tanh", "Erf", "Softplus", "Sin", "Selu", "Elu", "Mish", "Gelu", "Exp", "Log"),
    *("HardSigmoid", "HardSwish", "Softmax", "LogSoftmax", "LSTM", "GRU"),
}


class _Noise:
    """Amounts of noise: relative on sums' operands and on results, and absolute on some results."""

    def __init__(self, case, seed, *, operands, results, absolute, is_absolute_for, sign="Add"):
        self.g = case.builder
        self.seed, self.sign = seed, sign
        self.operands, self.results = operands, results
        self.absolute, self.is_absolute_for = absolute, is_absolute_for
        self.count = 0
        self.model = onnx.ModelProto()
        self.model.CopyFrom(case.model)
        self._restore_meant_constants()
        self._add_to(self.model.graph, is_body=False)

    def _restore_meant_constants(self):
        """An engine may recognise a formula, such as GELU, and so use its exact constants."""
        choose = random.Random(self.seed).random
        graph = self.model.graph
        tensors = {node.output[0]: a.t for node in graph.node for a in node.attribute}
        tensors.update((tensor.name, tensor) for tensor in graph.initializer)
        for name, meant in self.g.meant.items():
            if name in tensors and (self.seed == 0 or choose() < 0.5):
                tensors[name].CopyFrom(numpy_helper.from_array(meant, name))

    def _is_float(self, name, is_body):
        # A subgraph's types are not known, but every node that gets noise there works on floats.
        return bool(name) and (is_body or self.g.arrays_of(name)[0].dtype == np.float32)

    def _disturb(self, graph, source, amount, is_relative, target=None):
        self.count += 1
        noise, term, result = (f"noise{self.count}.{part}" for part in ("drawn", "term", "result"))
        bounds = {"low": -amount, "high": amount, "seed": float(1000 * self.count + self.seed)}
        graph.node.append(helper.make_node("RandomUniformLike", [source], [noise], **bounds))
        if is_relative:
            one = numpy_helper.from_array(np.float32(1))
            graph.node.extend(
                [
                    helper.make_node("Constant", [], [f"{noise}.one"], value=one),
                    helper.make_node(self.sign, [f"{noise}.one", noise], [term]),
                    helper.make_node("Mul", [source, term], [target or result]),
                ]
            )
        else:
            graph.node.append(helper.make_node(self.sign, [source, noise], [target or result]))
        return target or result

    def _add_to(self, graph, is_body):
        nodes = [onnx.NodeProto.FromString(node.SerializeToString()) for node in graph.node]
        del graph.node[:]
        for node in nodes:
            if self.operands:
                for attribute in node.attribute:
                    if attribute.HasField("g"):
                        self._add_to(attribute.g, is_body=True)
                for index, name in enumerate(node.input[: SUMS.get(node.op_type, 0)]):
                    if self._is_float(name, is_body):
                        node.input[index] = self._disturb(graph, name, self.operands, True)
            rounds = not is_body or node.op_type in APPROXIMATIONS
            results = [
                name
                for name in node.output
                if rounds and name in self.g.rounded and self._is_float(name, is_body)
            ]
            node.output[:] = [f"{name}.clean" if name in results else name for name in node.output]
            graph.node.append(node)
            for name in results:
                source = f"{name}.clean"
                if self.is_absolute_for(node.op_type):
                    source = self._disturb(graph, source, self.absolute, False)
                self._disturb(graph, source, self.results, True, name)


def with_rounding(case, amount, seed):
    """Noise after each step that rounds, both relative to its result and absolute.

    With uneven input a sum's terms can be far larger than any result, so they get noise too.
    """
    return _Noise(
        case,
        seed,
        operands=amount if case.builder.draws.is_uneven else 0,
        results=amount,
        absolute=amount,
        is_absolute_for=lambda _: True,
    ).model


def with_inexact_operands(case, share, absolute, sample):
    """Every operand is off by up to `share` of itself, so that zeros stay zeros.

    Each odd sample has the opposite noise of the sample before. If a value lies just on the flat
    side of a ReLU, one of the two samples then shows how far it can move.
    """
    return _Noise(
        case,
        sample // 2,
        operands=share,
        results=share,
        absolute=absolute,
        is_absolute_for=APPROXIMATIONS.__contains__,
        sign="Sub" if sample % 2 else "Add",
    ).model

"""Models of one node, checked against ONNX Runtime or against given values."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from support import assert_close, interpret, make_model, run_engine, run_ort

import ferrule
import ferrule.tools

MS = "com.microsoft::"


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def ints(*values, dtype=np.int64):
    return np.array(values, dtype)


def integers(*shape, dtype=np.uint8, low=None, high=None, seed=0):
    """Uniform in [low, high], which default to the type's limits."""
    low = np.iinfo(dtype).min if low is None else low
    high = np.iinfo(dtype).max if high is None else high
    return np.random.default_rng([seed, *shape]).integers(low, high, shape, dtype, endpoint=True)


def floats(*values):
    return np.array(values, np.float32)


class Case:
    """A model of one node, with its inputs, of which None is an omitted one.

    `op_type` may be "domain::Name". `outputs` is a count, or for each whether it is wanted. The
    opset is called `version`, because an attribute may be called "opset".
    """

    def __init__(self, op_type, *inputs, outputs=1, version=21, **attributes):
        domain, _, op_type = op_type.rpartition("::")
        wanted = [True] * outputs if isinstance(outputs, int) else outputs
        names = [f"y{i}" if flag else "" for i, flag in enumerate(wanted)]
        sources = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
        node = helper.make_node(op_type, sources, names, domain=domain, **attributes)
        self.feeds = {name: np.asarray(x) for name, x in zip(sources, inputs, strict=True) if name}
        self.model = make_model([node], self.feeds, filter(None, names), opset=version)

    def _with_symbols(self, axes):
        """The model with a symbol of its own for each size on these axes."""
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        for value in model.graph.input:
            for axis, size in enumerate(value.type.tensor_type.shape.dim):
                if axis in axes:
                    size.dim_param = f"{value.name}_{axis}"
        return model

    def with_constants(self, *indices):
        """Makes these inputs initializers."""
        graph = self.model.graph
        for name in (f"x{i}" for i in indices if f"x{i}" in self.feeds):
            graph.initializer.append(numpy_helper.from_array(self.feeds.pop(name), name))
            graph.input.remove(next(value for value in graph.input if value.name == name))
        return self

    def results(self):
        """The outputs of the interpreter, and of engines that know more and less of the shapes."""
        yield interpret(self.model, self.feeds)
        for axes in ((), (0,), range(8)):
            engine = ferrule.build(self._with_symbols(axes).SerializeToString(), threads=1)
            yield run_engine(engine, self.feeds)

    def expect(self, expected, tolerance=1e-5):
        for outputs in self.results():
            assert_close(outputs, list(expected), tolerance)

    def expect_ort(self, tolerance=1e-5):
        self.expect(run_ort(self.model, self.feeds), tolerance)

    def expect_reference(self, tolerance=1e-5):
        self.expect(ReferenceEvaluator(self.model).run(None, self.feeds), tolerance)

    def gives(self, *expected, tolerance=1e-5):
        self.expect([np.asarray(x) for x in expected], tolerance)

    def kernels(self):
        """The kernel of each step of an engine."""
        steps = ferrule.tools.profile(ferrule.build(self.model), self.feeds, runs=1)
        return [step.kernel for step in steps]

    def is_refused(self, cause):
        """Whether its sizes are known at build or only in a run."""
        for axes in ((), range(8)):
            with pytest.raises(ferrule.Error, match=cause):
                ferrule.build(self._with_symbols(axes).SerializeToString()).run(self.feeds)

    def is_within_a_step_of_ort(self):
        """For a quantized output, where ONNX Runtime may round a near tie the other way."""
        [expected] = run_ort(self.model, self.feeds)
        assert len(np.unique(expected)) > 2, "the case is saturated"
        for [actual] in self.results():
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
            steps = np.abs(actual.astype(int) - expected)
            assert steps.max() <= 1
            assert steps.mean() < 0.1

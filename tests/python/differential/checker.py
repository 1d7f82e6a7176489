"""Compares the engines on one case, and shrinks a case on which they differ."""

import os
import re
import tempfile
import warnings
from collections import Counter
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
from command import Command
from locations import BUILD
from onnx import helper, numpy_helper
from onnxruntime.capi.onnxruntime_pybind11_state import Fail
from support import instruction_sets, interpret, ort_session, run_engine

import ferrule
from ferrule.graph import OnnxGraph

from . import halves, noise
from .generator import Case

# An error up to this share of an output's largest value always passes.
TOLERANCE = 2e-5
# About four float32 roundings: the error that each step may add, both relative and absolute.
NOISE = 2.5e-7
# The tolerance of `simplify`'s own check.
SIMPLIFY_TOLERANCE = 1e-4
MOST_SAMPLES = 24
BY_CHANNEL = ("InstanceNormalization", "GroupNormalization")
INSTRUCTION_SETS = instruction_sets()


def _error(actual, expected):
    """The largest difference; infinite if the types, the shapes or the non-finite values differ."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return np.inf
    finite = np.isfinite(expected)
    if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True):
        return np.inf
    difference = np.abs(actual[finite].astype(np.float64) - expected[finite]).max(initial=0)
    return np.inf if np.isnan(difference) else difference


def _spread(case, feeds, index, expected):
    """How far rounding alone moves an output."""
    models = (noise.with_rounding(case, NOISE, seed) for seed in range(4))
    return max(_error(interpret(model, feeds)[index], expected) for model in models)


def _largest(values):
    return np.abs(values[np.isfinite(values)]).max(initial=0)


def compare(case, feeds, actual, expected, who, counts):
    """Limits each output's error to a share of its largest value."""
    for index, (name, a, e) in enumerate(zip(case.outputs, actual, expected, strict=True)):
        counts[f"outputs{case.builder.draws.label}"] += 1
        error = _error(a, e)
        largest = _largest(e)
        if error <= TOLERANCE * largest:
            continue
        # A larger error passes only if rounding alone moves this very output about as much.
        spread = _spread(case, feeds, index, e)
        assert np.isfinite(error) and error <= TOLERANCE * largest + 10 * spread, (
            f"{who} gives {name} as {a.dtype}{list(a.shape)}, the interpreter as {e.dtype}"
            f"{list(e.shape)}; they differ by {error:.3g}, where the largest value is "
            f"{largest:.3g} and rounding explains {spread:.3g}"
        )
        counts[f"ill-conditioned outputs{case.builder.draws.label}"] += 1


def compare_each_element(case, feeds, actual, expected, who):
    """Limits each element's error by the magnitudes of the values that it is computed from.

    The error may be ten times what the element moves by when every operand is off by TOLERANCE. So
    a large neighbour does not excuse an error, and a sum of zeros must be 0. One sample of noise
    may cancel by chance, so more are taken while an element is in doubt.
    """
    with np.errstate(invalid="ignore"):
        errors = [np.abs(a.astype(np.float64) - e) for a, e in zip(actual, expected, strict=True)]
        doubts = [error > TOLERANCE * np.abs(e) for error, e in zip(errors, expected, strict=True)]
        for sample in range(MOST_SAMPLES):
            if not any(doubt.any() for doubt in doubts):
                return
            moved = interpret(noise.with_inexact_operands(case, TOLERANCE, NOISE, sample), feeds)
            for index, (m, e) in enumerate(zip(moved, expected, strict=True)):
                doubts[index] &= errors[index] > 10 * np.abs(m - e)
    for name, doubt, a, e in zip(case.outputs, doubts, actual, expected, strict=True):
        assert not doubt.any(), (
            f"{who} gives {doubt.sum()} elements of {name} an error that their own operands do "
            f"not explain: at {np.argwhere(doubt)[0].tolist()}, {a[doubt][0]:.7g} for "
            f"{e[doubt][0]:.7g}, where the largest value is {_largest(e):.3g}"
        )


def compare_engine(case, feeds, actual, expected, who, counts):
    """For the outputs of `case.served_model`."""
    if case.builder.draws.is_half:
        actual = [halves.unrounded(a, e) for a, e in zip(actual, expected, strict=True)]
    compare(case, feeds, actual, expected, who, counts)
    if case.builder.draws.is_uneven:
        compare_each_element(case, feeds, actual, expected, who)


def _build(case):
    """The seed also picks the instruction set, the threads, and a trip through an engine file."""
    turn, choice = divmod(case.seed, len(INSTRUCTION_SETS))
    isa, threads, is_saved = INSTRUCTION_SETS[choice], 1 + turn % 2, turn % 3 == 0
    hints = {name: x.shape for name, x in case.feeds[0].items()} if turn % 5 == 0 else None
    with mock.patch.dict(os.environ, FERRULE_ISA=isa):
        engine = ferrule.build(case.served_model, threads=threads, opt_shapes=hints)
        if is_saved:
            engine = ferrule.load(engine.to_bytes(), threads=threads)
    return engine, f"the engine ({isa}, {threads} threads{', saved' * is_saved})"


def _simplified_at_any_error(case):
    """The command's result, and input like each sample that it says it was checked on."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        onnx.save(case.model, path)
        report = Command(BUILD / "bin/ferrule").json(f"simplify {path} -o {path} --tolerance 1e30")
        model = onnx.load(path)
    samples = []
    for shapes in report["checked_shapes"]:
        samples.append(feeds := dict(case.feeds[0]))
        for name, shape in shapes.items():
            if shape and feeds[name].dtype == np.float32:
                feeds[name] = np.random.default_rng(0).random(shape, np.float32)
    return model, samples


def _simplified(case, graph, counts):
    """`simplify` may refuse only over an output that rounding alone moves beyond its tolerance.

    After a refusal, the simplified model is taken from the command, so that it is still compared.
    """
    try:
        return onnx.load_from_string(graph.simplify().to_bytes())
    except ferrule.Error as error:
        if found := re.search(r'output "(.+)" differs by', str(error)):
            index = case.outputs.index(found[1])
            model, samples = _simplified_at_any_error(case)
            for feeds in [*case.feeds, *samples]:
                e = interpret(case.model, feeds)[index]
                if 10 * _spread(case, feeds, index, e) > SIMPLIFY_TOLERANCE * _largest(e):
                    counts["ill-conditioned graphs that simplify refuses"] += 1
                    return model
        raise


def _check_tools(case, expected, counts):
    graph = OnnxGraph(case.model)
    assert onnx.load_from_string(graph.to_bytes()) == case.model, "saving changes the model"
    with warnings.catch_warnings():
        # The check in `simplify` guesses input sizes, which these models often refuse.
        warnings.simplefilter("ignore", ferrule.Notice)
        simple = _simplified(case, graph, counts)
    context = onnx.checker.C.CheckerContext()
    context.ir_version = simple.ir_version
    context.opset_imports = {opset.domain: opset.version for opset in simple.opset_import}
    for node in simple.graph.node:
        # A subgraph reads names that only the whole graph has.
        if not any(attribute.HasField("g") for attribute in node.attribute):
            onnx.checker.check_node(node, context)
    for run, feeds in enumerate(case.feeds):
        actual = interpret(simple, feeds)
        compare(case, feeds, actual, expected[run], f"in run {run}, the simplified model", counts)


def check(case, counts):
    """Raises if an engine fails or differs from the interpreter."""
    expected = [interpret(case.model, feeds) for feeds in case.feeds]
    engine, who = _build(case)
    results = []
    for run, feeds in enumerate(case.feeds):
        copies = case.served(feeds)
        results.append(run_engine(engine, copies))
        assert all(np.array_equal(copies[n], x) for n, x in feeds.items()), "an input was changed"
        compare_engine(case, feeds, results[run], expected[run], f"in run {run}, {who}", counts)
    again = run_engine(engine, case.served(case.feeds[0]))
    assert all(_error(a, b) == 0 for a, b in zip(again, results[0], strict=True)), (
        f"{who} gives other results when the first inputs come again"
    )

    _check_tools(case, expected, counts)

    session = ort_session(case.model)
    made = [name for node in case.nodes for name in node.output]
    for run, feeds in enumerate(case.feeds):
        # ONNX Runtime refuses, misjudges or crashes on many empty tensors.
        if any(case.builder.arrays_of(name)[run].size == 0 for name in (*case.inputs, *made)):
            counts["runs with empty tensors, not given to ONNX Runtime"] += 1
            continue
        # ONNX Runtime scales an input and its mean separately, and for a large input the two errors
        # do not cancel.
        if case.builder.draws.has_scales and any(n.op_type in BY_CHANNEL for n in case.nodes):
            counts["runs that normalise unlike scales, not given to ONNX Runtime"] += 1
            continue
        try:
            theirs = session.run(None, feeds)
        except Fail as error:
            # ONNX Runtime removes a pair of casts even where a subgraph reads their result.
            casts = sum(node.op_type == "Cast" for node in case.nodes)
            if casts < 2 or "while running If node" not in str(error):
                raise
            counts["runs in which ONNX Runtime lost a value"] += 1
            continue
        compare(case, feeds, theirs, expected[run], f"in run {run}, ONNX Runtime", counts)
    counts["runs"] += len(case.feeds)


def failure_of(case, counts=None):
    """What is wrong, or None."""
    try:
        check(case, Counter() if counts is None else counts)
    except Exception as error:  # ONNX Runtime's exceptions share no other base.
        return f"{type(error).__name__}: {str(error).splitlines()[0]}"
    return None


def shrink(case):
    """A smaller case that still fails: fewer outputs, and computed values turned into inputs."""
    made = [name for node in case.nodes if node.op_type != "Constant" for name in node.output]
    for name in made:
        smaller = Case(case.seed, case.builder, case.inputs, [name])
        if failure_of(smaller):
            case = smaller
            break
    for node in reversed(case.nodes):
        if node.op_type != "Constant" and node in case.nodes:
            smaller = Case(case.seed, case.builder, [*case.inputs, *node.output], case.outputs)
            if failure_of(smaller):
                case = smaller
    return case


def outline(case):
    """The graph as text, with the shapes of large constants in place of their elements."""
    lines = [f"{name}: {[feeds[name].shape for feeds in case.feeds]}" for name in case.inputs]

    def describe_input(name):
        if not name.startswith("c"):
            return name
        array = case.builder.arrays[name][0]
        return str(array.tolist()) if array.size <= 8 else f"weights{list(array.shape)}"

    for node in case.nodes:
        if node.op_type != "Constant":
            settings = [
                f"{a.name}={'...' if a.HasField('g') else helper.get_attribute_value(a)}"
                for a in node.attribute
            ]
            arguments = ", ".join([*map(describe_input, node.input), *settings])
            lines.append(f"{', '.join(node.output)} = {node.op_type}({arguments})")
    title = f"opset {case.builder.opset}{case.builder.draws.label}"
    return "\n  ".join([title, *lines, f"return {', '.join(case.outputs)}"])


def save(case, folder):
    """Writes the model and its inputs in the layout of ONNX's backend tests."""
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(case.served_model, folder / "model.onnx")
    for run, feeds in enumerate(case.feeds):
        data = folder / f"test_data_set_{run}"
        data.mkdir(exist_ok=True)
        outputs = dict(zip(case.outputs, interpret(case.model, feeds), strict=True))
        for kind, arrays in (("input", feeds), ("output", outputs)):
            for index, (name, array) in enumerate(case.served(arrays).items()):
                onnx.save_tensor(numpy_helper.from_array(array, name), data / f"{kind}_{index}.pb")

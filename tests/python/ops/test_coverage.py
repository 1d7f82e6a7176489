"""What ONNX Runtime's CPU provider runs, Ferrule runs too, or docs/operators.md says why not."""

import collections

import numpy as np
import onnx
import onnxruntime
import operators_page
import pytest
from onnx import helper
from support import interpret, make_model, run_ort
from test_onnx_suite import CASES, FAILING

# isort: split
import _ferrule_interpreter

KERNELS = collections.defaultdict(list)
for kernel in onnxruntime.capi._pybind_state.get_all_opkernel_def():
    if kernel.provider == "CPUExecutionProvider":
        KERNELS[kernel.domain, kernel.op_name].append(kernel)


def test_the_manual_lists_exactly_the_operators_that_are_refused():
    listed = {
        (domain, name) for domain, names, _ in operators_page.REFUSED for name in names.split()
    }
    assert listed == KERNELS.keys() - set(_ferrule_interpreter.operators())


def _examples():
    """For each operator, the plainest of ONNX's tests that has only that node, on tensors."""
    examples = {}
    cases = [CASES[name] for name in sorted(CASES.keys() - FAILING.keys())]
    cases = [case for case in cases if case.model and len(case.model.graph.node) == 1]
    for case in sorted(cases, key=lambda case: len(case.model.graph.node[0].attribute)):
        node = case.model.graph.node[0]
        inputs = case.data_sets[0][0]
        if inputs and all(isinstance(x, np.ndarray | np.generic) for x in inputs):
            examples.setdefault((node.domain, node.op_type), (case.model, inputs))
    return {key: example for key, example in examples.items() if key in KERNELS}


EXAMPLES = _examples()
TYPES = {
    f"tensor({onnx.TensorProto.DataType.Name(number).lower()})": number
    for number in range(1, onnx.TensorProto.UINT64 + 1)
    if number != onnx.TensorProto.STRING
}


def variants(key):
    """The example in each kernel's first opset, with one group of inputs in each of its types."""
    example, inputs = EXAMPLES[key]
    node = example.graph.node[0]
    names = [value.name for value in example.graph.input]
    for kernel in KERNELS[key]:
        opset = kernel.version_range[0]
        if not onnx.defs.has(key[1], opset, key[0]):
            continue
        groups = [each.type_str for each in onnx.defs.get_schema(key[1], opset, key[0]).inputs]
        group_of = {name: groups[min(i, len(groups) - 1)] for i, name in enumerate(node.input)}
        for group, types in kernel.type_constraints.items():
            for number in (TYPES[name] for name in types if name in TYPES):
                feeds = {name: np.asarray(x) for name, x in zip(names, inputs, strict=True)}
                chosen = [name for name in names if group_of.get(name) == group]
                if not chosen or any(feeds[name].dtype.kind in "OU" for name in chosen):
                    continue
                for name in chosen:
                    feeds[name] = feeds[name].astype(helper.tensor_dtype_to_np_dtype(number))
                    # An integer division by zero would end the process in ONNX Runtime.
                    if key[1] in ("Div", "Mod"):
                        feeds[name] = np.ones_like(feeds[name])
                model = make_model([node], feeds, filter(None, node.output))
                model.ClearField("opset_import")
                model.opset_import.add(domain=key[0], version=opset)
                yield model, feeds


def _layouts(outputs):
    return [(y.dtype, y.shape) if isinstance(y, np.ndarray) else type(y) for y in outputs]


@pytest.mark.filterwarnings("ignore:.* encountered in cast")
def test_every_opset_and_type_that_has_a_kernel_runs():
    compared = 0
    for key in EXAMPLES:
        for model, feeds in variants(key):
            try:
                expected = run_ort(model, feeds)
            except Exception:  # The example does not suit this opset or type.
                continue
            what = (key, model.opset_import[0].version, _layouts(feeds.values()))
            assert _layouts(interpret(model, feeds)) == _layouts(expected), what
            compared += 1
    assert compared > 2000

"""A node that ONNX does not allow is an error that names it, never a guess."""

import runpy

import numpy as np
import onnx
import pytest
from locations import ROOT
from support import assert_close, parse, run_engine, run_ort

import ferrule

X = np.arange(16, dtype=np.float32).reshape(1, 1, 4, 4)


def model_of(node, opset=21):
    model = parse(f"g (float[1, 1, 4, 4] x) => (y) {{ y = {node} }}", opset, ["com.microsoft"])
    model.graph.node[0].name = "culprit"
    return model


@pytest.mark.parametrize(
    ("node", "opset", "cause"),
    [
        ("MaxPool <kernel_shape = [2, 2], stride = [2, 2]> (x)", 21, '"stride".*strides.*Correct'),
        ("Relu <alpha = 0.1> (x)", 21, r'"alpha" \(it has: none\)'),
        ("ReduceMean <axes = [2]> (x)", 18, 'opset 18, it has no attribute "axes".*another opset'),
        ("Clip <max = 6.0> (x)", 11, '"max".*another opset'),
        ("Clip (x, x)", 9, "at most 1 input, but has 2.*another opset"),
        ("Add (x, x, x)", 21, "at most 2 inputs, but has 3.*Correct"),
        ("MaxPool <kernel_shape = [2, 2], ceil_mode = 7> (x)", 21, '"ceil_mode" is 7'),
        ("ReduceSum <keepdims = -1> (x)", 21, '"keepdims" is -1'),
        ("ConvTranspose <output_padding = [0, 1]> (x, x)", 21, "output_padding is 1 on axis 3"),
    ],
)
def test_an_invalid_attribute_or_input_is_named(node, opset, cause):
    with pytest.raises(ferrule.Error, match=f'"culprit".*{cause}'):
        ferrule.build(model_of(node, opset).SerializeToString())


@pytest.mark.parametrize(
    ("node", "opset"),
    [
        ("ReduceMean <axes = [2]> (x)", 17),
        ("Clip <max = 6.0> (x)", 10),
        ("Relu <__origin = 1> (x)", 21),
        ("ConvTranspose <output_padding = [0, 1], strides = [1, 2]> (x, x)", 21),
    ],
)
def test_its_valid_neighbour_runs(node, opset):
    model = model_of(node, opset)
    engine = ferrule.build(model.SerializeToString())
    assert_close(run_engine(engine, {"x": X}), run_ort(model, {"x": X}))


def test_a_subgraph_is_checked_too():
    model = parse("""g (bool c, float[2] x) => (y) {
        y = If (c) <then_branch = t () => (a) { a = Elu <alfa = 2.0> (x) },
                    else_branch = e () => (b) { b = Neg (x) }> }""")
    with pytest.raises(ferrule.Error, match=r'Elu.*"alfa"'):
        ferrule.build(model.SerializeToString())


def test_any_number_but_zero_transposes_for_gemm():
    model = parse("g (float[4, 4] x) => (y) { y = Gemm <transA = 2, transB = -1> (x, x) }")
    x = X[0, 0]
    assert_close(ferrule.build(model.SerializeToString()).run({"x": x})["y"], x.T @ x.T)


def test_a_skip_may_not_widen_the_input():
    model = parse(
        """g (float[1, 2, 4] x, float[3, 2, 4] skip, float[4] scale) => (y) {
            y = com.microsoft.SkipLayerNormalization (x, skip, scale) }""",
        domains=["com.microsoft"],
    )
    with pytest.raises(ferrule.Error, match=r"SkipLayerNormalization.*would widen"):
        ferrule.build(model.SerializeToString())


@pytest.mark.parametrize("result", ["y = Identity (wide)", "y = ReduceMax <axes = [0]> (wide)"])
def test_running_out_of_memory_names_the_node_and_the_engine_survives(result):
    model = parse(
        f"""g (float[A, 1, 1] a, float[1, B, 1] b, float[1, 1, C] c) => (y) {{
            ab = Mod <fmod = 1> (a, b)
            wide = Pow (ab, c)
            {result} }}""",
        opset=17,
    )
    model.graph.node[1].name = "culprit"
    engine = ferrule.build(model.SerializeToString())

    def feeds(size):
        shapes = {"a": (size, 1, 1), "b": (1, size, 1), "c": (1, 1, size)}
        return {name: np.ones(shape, np.float32) for name, shape in shapes.items()}

    with pytest.raises(ferrule.Error, match=r'out of memory.*"culprit"'):
        engine.run(feeds(400_000))  # More than any address space.
    assert_close(run_engine(engine, feeds(2)), run_ort(model, feeds(2)))


def test_the_table_of_schemas_is_current():
    made = runpy.run_path(str(ROOT / "scripts/make_schema_table.py"))["render"]()
    is_current = (ROOT / "src/ops/schema_table.h").read_text() == made + "\n"
    assert is_current, f"run scripts/make_schema_table.py for onnx {onnx.__version__}"

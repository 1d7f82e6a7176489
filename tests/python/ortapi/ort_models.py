"""The models that the C++ client in tests/ortapi opens."""

import numpy as np
import onnx
from locations import BUILD  # noqa: F401 (it makes the built package the one that is imported)
from onnx import TensorProto, helper, numpy_helper

import ferrule

GRAPHS = {
    "strings": "g (string[N] x) => (string[M] y) { y = Concat<axis = 0>(x, x) }",
    "sequences": """g (seq(float[N]) list, float[M] x)
        => (seq(float[K]) longer, seq(float[K]) none) {
        longer = SequenceInsert(list, x)
        none = SequenceEmpty()
    }""",
    "maps": """g (map(string, float) x) => (seq(map(string, float)) y) {
        row = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b"]>(x)
        y = ai.onnx.ml.ZipMap<classlabels_strings = ["z", "y"]>(row)
    }""",
    "optional": """g (optional(float[2]) x) => (bool has, optional(float[2]) none) {
        has = OptionalHasElement(x)
        none = Optional<type = float[2]>()
    }""",
    "sizes": """g (float[4] x, float[] any) => (int64[1, 3] declared, float[?] found) {
        declared = NonZero(x)
        found = Relu(x)
    }""",
    "gather": """g (int64[1] index, int64[2] shape) => (float[A, B] y) <float[2] table = {1, 2}> {
        picked = Gather(table, index)
        y = Reshape(picked, shape)
    }""",
    "loop": """g (int64 trips) => (float y) <float zero = {0}, float one = {1}> {
        y = Loop(trips, , zero) <body = b (int64 i, bool go, float sum) => (bool on, float next) {
            on = Identity(go)
            next = Add(sum, one)
        }>
    }""",
    "scalar": "g (float x) => (float y) { y = Neg(x) }",
    "unused": """g (float[1, 2] x, int64[N, 3] mask, seq(float[2]) list, map(string, float) table,
                    float[1, 2] inner, float[1, 2] passed)
        => (float[1, 2] y, float[1, 2] passed) <bool yes = {1}> {
        y = If(yes) <then_branch = t () => (float[1, 2] sum) { sum = Add(x, inner) },
                     else_branch = e () => (float[1, 2] same) { same = Identity(x) }>
    }""",
    "packed": "g (float[1, 2] x) => (int4[1, 2] y) { y = Cast<to = 22>(x) }",
    "invalid": "g (float[2] x) => (float[2] y) { y = Relu<slope = 1>(x) }",
    "unknown": "g (float[2] x) => (float[2] y) { y = org.example.Mystery(x) }",
}
AFFINE = """affine (float[batch, 2] x, float[2] bias)
    => (float[batch, 2] y, float[batch, 2] negated)
    <float[2, 2] weights = {1, 2, 3, 4}, float[2] bias = {10, 20}> {
    product = MatMul(x, weights)
    y = Add(product, bias)
    negated = Neg(y)
}"""


def parse(graph, ir_version=10, opset=21):
    opsets = f'"" : {opset}, "ai.onnx.ml" : 3, "org.example" : 1'
    return onnx.parser.parse_model(f"<ir_version: {ir_version}, opset_import: [{opsets}]> {graph}")


def affine():
    model = parse(AFFINE)
    model.producer_name, model.domain, model.model_version = "tests", "org.example", 7
    model.doc_string, model.graph.doc_string = "A model.", "A graph."
    helper.set_model_props(model, {"names": "cat,dog", "stride": "32"})
    x = model.graph.input[0].type
    x.denotation = "TENSOR"
    x.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    x.tensor_type.shape.dim[1].denotation = "DATA_FEATURE"
    return model


def with_external_data(graph, files):
    """The graph with a 2 x 2 initializer for each name, whose data is in the file given for it."""
    model = parse(graph)
    for name, file in files.items():
        tensor = model.graph.initializer.add(name=name, data_type=TensorProto.FLOAT, dims=[2, 2])
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value=file)
    return model


def write_client_models(folder):
    signature = "g (float[N, 2] x) => (float[N, 2] y)"
    old = parse("g (float[2] x, float[2] b) => (float[2] y) { y = Add(x, b) }", 3, 8)
    old.graph.initializer.append(numpy_helper.from_array(np.ones(2, np.float32), "b"))
    models = {name: parse(graph) for name, graph in GRAPHS.items()} | {
        "affine": affine(),
        "old": old,
        "future": parse(signature + "{ y = Relu(x) }", opset=99),
        "external/model": with_external_data(
            signature + "{ y = MatMul(x, weights) }", {"weights": "weights.bin"}
        ),
        "external/two": with_external_data(
            signature + "{ t = MatMul(x, weights) y = MatMul(t, more) }",
            {"weights": "weights.bin", "more": "two.bin"},
        ),
    }
    (folder / "external").mkdir()
    for name, model in models.items():
        (folder / f"{name}.onnx").write_bytes(model.SerializeToString())
    np.float32([1, 2, 3, 4]).tofile(folder / "external/weights.bin")
    (folder / "garbage.onnx").write_text("not a model at all")
    (folder / "cut.onnx").write_bytes(affine().SerializeToString()[:100])
    ferrule.build(folder / "affine.onnx").save(folder / "affine.engine")

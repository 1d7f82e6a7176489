"""ferrule.graph, edit by edit. What it saves is checked by ONNX and run by ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx import helper
from support import assert_close, make_model, parse, run_ort

import ferrule
from ferrule.graph import OnnxGraph

X = np.array([[-1, 2, -3], [4, -5, 6]], np.float32)
RELU = np.maximum(X, 0)
CHAIN = """chain (float[N, 3] x) => (float[N, 3] y) <float[3] w = {1, 2, 3}, float[N, 3] a> {
    [first] a = Relu(x)
    [scale] b = Mul(w, a)
    [last] y = Sub(b, a)
}"""
W = np.array([1, 2, 3], np.float32)


@pytest.fixture
def graph():
    return OnnxGraph(parse(CHAIN))


def saved(graph):
    model = onnx.load_from_string(graph.to_bytes())
    onnx.checker.check_model(model, full_check=True)
    return model


def assert_gives(graph, *expected, **feeds):
    feeds = feeds or {"x": X}
    assert_close(run_ort(saved(graph), feeds), list(expected))
    assert_close(list(graph.run(feeds).values()), list(expected))


def shape_of(info):
    return [d.dim_param or d.dim_value or None for d in info.type.tensor_type.shape.dim]


def test_finding(graph):
    assert [node.name for node in graph.get_nodes()] == ["first", "scale", "last"]
    assert graph.get_nodes("Mul") == [graph["scale"]] == [graph["b"]]
    assert graph.get_nodes("Conv") == []
    assert graph["nothing"] is None
    assert graph[""] is None
    assert graph.get_next_nodes("first") == [graph["scale"], graph["last"]]
    assert graph.get_next_nodes("x") == [graph["first"]]
    assert (graph["w"].op_type, graph["x"].op_type) == ("Initializer", "Placeholder")
    assert graph.get_nodes("Initializer") == [graph["w"]]
    assert (graph.inputs, graph.outputs) == (["x"], ["y"])
    assert (graph["b"].dtype, graph["b"].shape) == (np.float32, ("N", 3))
    assert len({graph["b"], graph["scale"], graph["a"]}) == 2


def test_nameless_and_like_named_nodes_get_names_that_are_not_saved():
    model = parse("g (float[2, 3] x) => (float[2, 3] y) { a = Neg(x) b = Neg(a) y = Neg(b) }")
    graph = OnnxGraph(model)
    assert all(graph[node.name] == node for node in graph.get_nodes())
    assert saved(graph) == model
    model.graph.node[0].name = model.graph.node[1].name = "twice"
    graph = OnnxGraph(model)
    assert all(graph[node.name] == node for node in graph.get_nodes())


def test_a_second_insert_lands_between(graph):
    graph.insert_node("first", graph.add_node("negate", "Neg"))
    shift = graph.add_node("shift", "Add")
    graph.insert_node("first", shift, index=0, mode="after")
    shift.inputs.append(graph.add_initializer("one", np.float32(1)).name)
    a = -(RELU + 1)
    assert_gives(graph, W * a - a)


def test_an_insert_before_moves_one_input_alone(graph):
    graph.insert_node("last", graph.add_node("negate", "Neg"), 1, "before")
    assert_gives(graph, W * RELU + RELU)


def test_an_insert_after_an_output_or_an_input_keeps_their_names(graph):
    graph.insert_node("last", graph.add_node("negate", "Neg"))
    graph.insert_node("x", graph.add_node("size", "Abs"))
    assert (graph.inputs, graph.outputs) == (["x"], ["y"])
    assert_gives(graph, abs(X) - W * abs(X))


@pytest.mark.parametrize("tensor", ["a", "y"])
def test_an_insert_leaves_its_own_sources_alone(graph, tensor):
    graph.add_node("gate", "Sign", inputs=[tensor])
    graph.insert_node(tensor, graph.add_node("product", "Mul", inputs=["", "gate"]))
    assert_gives(graph, W * RELU - RELU)


def test_an_insert_reaches_a_subgraph_that_reads_the_tensor():
    graph = OnnxGraph(
        parse("""g (float[2, 3] x, bool c) => (float[2, 3] y) {
            a = Relu(x)
            y = If(c) <then_branch = t () => (float[2, 3] p) { p = Neg(a) },
                       else_branch = e () => (float[2, 3] q) { q = Abs(x) }>
        }""")
    )
    graph.insert_node("a", graph.add_node("rows", "Concat", {"axis": 0}, inputs=["a", "a"]))
    graph.rename("x", "p")  # The name of a tensor inside.
    assert list(graph["y"].attrs) == []
    assert_gives(graph, -np.vstack([RELU, RELU]), p=X, c=np.array(True))


def test_deleting_bridges_the_gap(graph):
    graph.del_node("scale")
    assert_gives(graph, 0 * X)
    graph.del_node("last", {1: 0})
    graph.cleanup()
    assert graph.outputs == ["y"]
    assert graph["w"] is None
    assert_gives(graph, RELU)
    graph.del_node("first")
    assert_gives(graph, X)


@pytest.mark.parametrize("name", ["scale", "w", "x"])
def test_a_handle_to_a_deleted_node_raises(graph, name):
    node = graph[name]
    inputs, attrs = node.inputs, node.attrs
    graph.del_node(name)
    graph.add_node(name, "Relu")
    for use in (
        lambda: node.name,
        lambda: node.outputs,
        lambda: node.value,
        lambda: inputs.append("a"),
        lambda: attrs.update(axis=1),
        lambda: graph.insert_node("first", node),
    ):
        with pytest.raises(ferrule.Error, match=f'"{name}" has been deleted'):
            use()


def test_a_handle_outlives_its_graph_and_fits_no_other(graph):
    node = OnnxGraph(parse(CHAIN))["scale"]
    assert node.inputs == ["w", "a"]
    with pytest.raises(ferrule.Error, match="another graph"):
        graph.insert_node("first", node)


def test_connection(graph):
    graph.add_placeholder("z", "float32", ["N", 3])
    graph.connection("z", [0], "scale", [0, 1])
    assert_gives(graph, 4 * X * X - RELU, x=X, z=2 * X)


def test_assignment(graph):
    graph["first"] = graph.add_node("leaky", "LeakyRelu", {"alpha": 0.5})
    assert graph["first"] == graph["a"] == graph["leaky"]
    graph["w"] = [3, 3, 3]
    assert_gives(graph, 2 * np.maximum(X, X / 2))
    graph["b"] = np.ones(3, np.float32)
    assert_gives(graph, 1 - np.maximum(X, X / 2))
    graph["a"] = graph.add_placeholder("z", np.float32, [None, 3])
    assert_gives(graph, 1 - W[None], x=X, z=W[None])


def test_a_tensor_may_have_two_makers_for_a_while(graph):
    graph.add_node("other", "Abs", inputs=["x"], outputs=["a"])
    assert graph["other"].outputs == ["a"]
    with pytest.raises(ferrule.Error, match=r'"other" \(Abs\) makes "a".*"first"'):
        graph.to_bytes()
    graph.del_node("first")
    assert_gives(graph, (W - 1) * abs(X))


def test_attributes_are_live_and_keep_their_kinds():
    graph = OnnxGraph(
        parse("""g (float[2, 3] x) => (float[3, 2] y) {
            a = LeakyRelu<alpha = 0.5>(x)
            y = Transpose<perm = [1, 0]>(a)
        }""")
    )
    graph["a"].attrs["alpha"] = 2
    assert graph["y"].attrs == {"perm": [1, 0]}
    with pytest.raises(TypeError, match="assign"):
        graph["y"].attrs["perm"][0] = 0
    graph["y"]["perm"] = np.arange(2)
    assert_gives(graph, np.where(X < 0, 2 * X, X))
    del graph["y"].attrs["perm"]
    assert_gives(graph, np.where(X < 0, 2 * X, X).T)
    with pytest.raises(TypeError, match='"bad"'):
        graph.add_node("never", "Relu", {"bad": None})
    assert graph["never"] is None


def test_values_are_written_by_assignment_alone():
    graph = OnnxGraph(
        parse("""g (float[2, 3] x) => (float[6] y) {
            sizes = Constant<value_ints = [6]>()
            y = Reshape(x, sizes)
        }""")
    )
    with pytest.raises(ValueError, match="read-only"):
        graph["sizes"].value[0] = 3
    sizes = np.array([3, 2])
    graph["sizes"].value = sizes
    sizes[0] = 0
    assert not hasattr(graph["y"], "value")
    assert_gives(graph, X.reshape(3, 2))


def test_renaming(graph):
    graph.rename("a", "positive")
    graph.rename("y", "a")
    graph["x"].name = "image"
    graph["first"].name = "relu"
    assert graph["relu"].outputs == ["positive"]
    assert (graph.inputs, graph.outputs, graph["first"]) == (["image"], ["a"], None)
    assert [info.name for info in saved(graph).graph.value_info] == ["positive"]
    assert_gives(graph, (W - 1) * RELU, image=X)
    with pytest.raises(ferrule.Error, match='already has a tensor named "w"'):
        graph.rename("a", "w")


def test_any_tensor_may_become_an_output(graph):
    graph.outputs.append("b")
    assert shape_of(saved(graph).graph.output[1]) == ["N", 3]
    assert_close(graph.run([X]), [(W - 1) * RELU, W * RELU])


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda g: g.del_node("scale", auto_connection=False), r'"last" \(Sub\) reads "b"'),
        (lambda g: g.connection("last", 0, "first", 0), "cycle"),
        (lambda g: g.add_node("idle", "Relu"), r'"idle" \(Relu\).*takes 1 input,'),
        (lambda g: g["first"].attrs.update(alpha=1), r'"first".*no attribute "alpha"'),
        (lambda g: setattr(g["w"], "value", np.ones(4, np.float32)), r'"scale" \(Mul\).*4'),
        (lambda g: setattr(g["w"], "value", np.ones(3)), r'"scale" \(Mul\).*float64'),
        (lambda g: setattr(g["first"], "op_type", "Swish"), r'"first".*from opset 24'),
        (lambda g: g.outputs.append("z"), 'no node makes the output "z"'),
    ],
)
def test_a_broken_graph_is_refused(graph, edit, message, tmp_path):
    path = tmp_path / "model.onnx"
    graph.save(path)
    content = path.read_bytes()
    edit(graph)
    for use in (lambda: graph.save(path), lambda: graph.run([X]), graph.simplify):
        with pytest.raises(ferrule.Error, match=message):
            use()
    assert path.read_bytes() == content
    assert list(tmp_path.iterdir()) == [path]


def test_only_the_shapes_that_an_edit_may_change_are_dropped():
    graph = OnnxGraph(
        parse(
            """g (float[2, 3] x) => (float[2, 3] y, float[7] z)
            <float[2, 3] a, float[2, 3] b, float[2, 3] c, float[5] d> {
                a = Relu(x)
                b = Neg(a)
                c = Abs(b)
                y = Neg(c)
                d = my.Thing(a)
                z = my.Thing(d)
            }""",
            domains=["my"],
        )
    )
    graph.insert_node("x", graph.add_node("harmless", "Neg"))
    graph.insert_node("b", graph.add_node("turn", "Transpose"))
    model = saved(graph)
    assert [info.name for info in model.graph.value_info] == ["a", "b", "d"]
    assert [shape_of(info) for info in model.graph.output] == [[3, 2], [7]]

    graph["harmless"].op_type = "Transpose"
    model = saved(graph)
    assert [info.name for info in model.graph.value_info] == ["c"]
    assert [shape_of(info) for info in model.graph.output] == [[2, 3], [None]]
    graph.add_placeholder("z", "int64", [9], is_input=False)
    assert shape_of(saved(graph).graph.output[1]) == [9]


def test_an_edit_leaves_all_else_as_it_was():
    model = parse(CHAIN, opset=13, domains=["my"])
    model.ir_version, model.doc_string, model.producer_name = 7, "about", "someone"
    helper.set_model_props(model, {"classes": "a, b"})
    model.graph.node.append(helper.make_node("Thing", ["a"], ["idle"], domain="my", mode="odd"))
    graph = OnnxGraph(model)
    graph["first"].op_type = model.graph.node[0].op_type = "Abs"
    assert saved(graph) == model


def test_a_new_domain_is_imported(graph):
    graph["first"] = graph.add_node("gelu", "Gelu", domain="com.microsoft")
    assert [(o.domain, o.version) for o in saved(graph).opset_import][1] == ("com.microsoft", 1)


def test_an_old_model_lists_new_initializers_among_its_inputs():
    model = make_model([helper.make_node("Neg", ["x"], ["y"])], {"x": X}, ["y"], None, 8, 3)
    graph = OnnxGraph(model)
    graph.add_initializer("w", W)
    graph.insert_node("y", graph.add_node("scale", "Mul", inputs=["", "w"]))
    assert saved(graph).ir_version == 3
    assert_gives(graph, -X * W)


def test_the_file_may_be_written_over_while_it_is_open(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(parse(CHAIN), path)
    graph = OnnxGraph(path)
    path.write_bytes(b"")
    graph.save(path)
    assert onnx.load(path) == parse(CHAIN)


PATTERNS = """g (float[2, 3] x) => (float[2, 3] y, float[2, 3] kept) <float half = {0.5}> {
    s = Sigmoid(x)      a = Mul(s, x)
    kept = Sigmoid(a)   b = Mul(a, kept)
    t = Sigmoid(x)      c = Mul(b, t)
    d = Mul(c, half)
    u = Sigmoid(d)      y = Mul(d, u)
}"""


def test_a_pattern_matches_only_what_is_like_it_and_sealed():
    graph = OnnxGraph(parse(PATTERNS, opset=24))
    expected = graph.run([X])
    assert graph.replace_pattern("Mul(x, Sigmoid(x))", "Swish(x)") == 2
    assert sorted(node.op_type for node in graph.get_nodes()) == [
        *["Mul"] * 3,
        *["Sigmoid"] * 2,
        *["Swish"] * 2,
    ]
    assert_gives(graph, *expected)


def test_a_function_may_add_nodes_or_decline():
    graph = OnnxGraph(parse(PATTERNS))
    expected = graph.run([X])
    assert graph.replace_pattern("Mul(x, 0.25)", "x") == 0
    assert graph.replace_pattern("Mul(x, ...)", lambda tensors: None) == 0

    def divide(tensors):
        assert tensors == {"inner": "c", "p": "b", "q": "t"}
        graph.add_initializer("two", np.float32(2))
        graph.add_node("product", "Mul", inputs=[tensors["p"], tensors["q"]])
        return graph.add_node("divide", "Div", inputs=["product", "two"])

    assert graph.replace_pattern("Mul(inner=Mul(p, q), 0.5)", divide) == 1
    assert graph["half"] is None
    assert_gives(graph, *expected)


@pytest.mark.parametrize(
    ("pattern", "replacement", "message"),
    [
        ("Mul(x, Sigmoid(x)", "x", "character 18"),
        ("x", "x", "no operator"),
        ("Relu(x)", "Neg(y)", '"y", which the pattern lacks'),
        ("Relu(x)", "Mul(x, 2)", "pass a function"),
    ],
)
def test_a_bad_pattern_is_explained(graph, pattern, replacement, message):
    with pytest.raises(ferrule.Error, match=message):
        graph.replace_pattern(pattern, replacement)


def test_fixing_a_dimension(graph):
    graph.fix_dimension("N", 2)
    model = saved(graph)
    assert shape_of(model.graph.input[0]) == shape_of(model.graph.output[0]) == [2, 3]
    graph.fix_dimension("x", 5, axis=0)
    assert graph.describe("y").shape == (5, 3)
    with pytest.raises(ferrule.Error, match='no input has an axis named "N"'):
        graph.fix_dimension("N", 2)


def reshapes(*targets):
    nodes = [
        helper.make_node("Reshape", [f"t{i}", f"s{i}"], [f"t{i + 1}"]) for i in range(len(targets))
    ]
    sizes = {f"s{i}": np.array(target) for i, target in enumerate(targets)}
    return make_model(nodes, {"t0": np.ones((1, 4, 6), np.float32)}, [f"t{len(targets)}"], sizes)


def test_a_freed_batch_passes_through_constant_reshapes():
    graph = OnnxGraph(reshapes([1, 4, 2, 3], [8, 3], [1, 4, -1], [1, -1]))
    graph.free_dimension("t0", 0, "batch")
    assert graph.describe("t4").shape == ("batch", 24)
    x = np.arange(72, dtype=np.float32).reshape(3, 4, 6)
    assert_gives(graph, x.reshape(3, 24), t0=x)


def test_a_reshape_that_may_move_the_batch_is_not_guessed_at():
    graph = OnnxGraph(reshapes([4, 1, 6]))
    with pytest.raises(ferrule.Error, match="Reshape"):
        graph.free_dimension("t0")


def test_extracting(graph, tmp_path):
    assert_gives(graph.extract(["a"], ["b"]), W * X, a=X)
    assert_gives(graph.extract([], ["a"]), RELU)
    graph.extract(tmp_path / "part.onnx", ["b"], ["y"])
    assert_gives(OnnxGraph(tmp_path / "part.onnx"), -X - RELU, b=-X, x=X)
    assert_gives(graph, (W - 1) * RELU)
    with pytest.raises(ferrule.Error, match=r'"scale" is a node.*its output "b"'):
        graph.extract(["scale"], ["y"])
    with pytest.raises(ferrule.Error, match='no output depends on the input "b"'):
        graph.extract(["b"], ["a"])


def test_the_extract_command(ferrule_command):
    halves = "g (float[2, 4] x) => (float[2, 2] y) { p, q = Split<axis = 1, num_outputs = 2>(x)"
    onnx.save(parse(halves + " r = Sub(p, q) y = Neg(r) }"), "model.onnx")
    ferrule_command.call("extract model.onnx -o part.onnx --inputs p --outputs r,q")
    x = np.arange(8, dtype=np.float32).reshape(2, 4)
    assert_gives(OnnxGraph("part.onnx"), -2 * x[:, 2:], x[:, 2:], p=-x[:, 2:], x=x)
    assert '"z"' in ferrule_command.error("extract model.onnx -o no.onnx --outputs z", 1)
    assert "--inputs" in ferrule_command.error("extract model.onnx -o no.onnx", 2)


def test_handles_last_through_simplify_where_their_nodes_do(graph):
    last, idle = graph["last"], graph.add_node("idle", "Identity")
    graph.insert_node("scale", idle)
    assert len(graph.simplify(inplace=False).get_nodes()) == 3
    assert idle.inputs == ["b"]
    assert graph.simplify() is graph
    last.op_type = "Add"
    with pytest.raises(ferrule.Error, match="deleted"):
        idle.inputs.append("a")
    assert_gives(graph, (W + 1) * RELU)


def test_too_many_outputs_are_refused():
    graph = OnnxGraph(parse("g (float[2] x) => (y) { a = Relu(x) y = Neg(a) }"))
    graph["a"].outputs.append("extra")
    with pytest.raises(ferrule.Error, match="at most 1 output"):
        graph.to_bytes()


def test_a_replacement_may_simplify():
    graph = OnnxGraph(parse("g (float[2] x) => (y) { a = Relu(x) y = Neg(a) }"))

    def replace(_):
        graph.simplify()
        return "x"

    assert graph.replace_pattern("Relu(t)", replace) == 1
    assert [node.op_type for node in onnx.load_from_string(graph.to_bytes()).graph.node] == ["Neg"]


def test_a_freed_size_is_not_guessed_into_a_reshape():
    text = """g (float[4, 1, 6] x) => (y) <int64[2] flat = {4, 6}, int64[3] back = {4, -1, 6}> {
        a = Reshape(x, flat) b = Softmax(a) y = Reshape(b, back)
    }"""
    graph = OnnxGraph(parse(text))
    with pytest.raises(ferrule.Error, match="Reshape"):
        graph.free_dimension("x", 1, "N")

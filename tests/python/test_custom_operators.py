from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import assert_close, parse, run_python

import ferrule
from ferrule import TensorType

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def build(nodes, outputs="y", shape="N, 3"):
    return ferrule.build(
        parse(f"g (float[{shape}] x) => ({outputs}) {{ {nodes} }}", domains=["my"])
    )


def register(name, kernel, shape_rule=lambda x, **_: x):
    ferrule.register_operator("my", name, shape_rule=shape_rule, kernel=kernel)


@pytest.mark.parametrize("shape", ["N, 3", "2, 3"])
def test_runs_between_built_in_operators(shape):
    register(
        "Repeat",
        lambda x, times=2: np.repeat(x, times, axis=0),
        lambda x, times=2: TensorType(x.dtype, (x.shape[0] * times, *x.shape[1:])),
    )
    engine = build(
        "a = Neg(x) b = my.Repeat<times = 3>(a) c = my.Repeat(b) y = Abs(c)", shape=shape
    )
    for x in (X, X[:1], X[:0]) if "N" in shape else (X,):
        assert_close(engine.run({"x": x})["y"], np.repeat(x, 6, axis=0), 0)


def test_gets_every_kind_of_attribute_from_a_saved_engine():
    seen = {}
    register("Look", lambda x, **attributes: seen.update(attributes) or x)
    engine = build("""y = my.Look<i = 1, f = 0.5, s = "a", t = int64[2] {3, 4}, is = [1, 2],
                                  fs = [0.25], ss = ["b", "c"]>(x)""")
    ferrule.load(engine.to_bytes()).run({"x": X})
    assert seen.pop("t").tolist() == [3, 4]
    assert seen == {"i": 1, "f": 0.5, "s": "a", "is": [1, 2], "fs": [0.25], "ss": ["b", "c"]}


def test_has_several_outputs_and_omitted_inputs():
    register(
        "Describe",
        lambda absent, x: (np.array(repr(absent)), x.size, x.T),
        lambda absent, x: [
            TensorType(object, ()),
            TensorType("int64", ()),
            TensorType("f4", (3, 2)),
        ],
    )
    outputs = build('a, b, c = my.Describe("", x)', "a, b, c").run({"x": X})
    assert_close(list(outputs.values()), [np.array("None", object), np.array(6), X.T], 0)


def test_may_change_and_keep_its_inputs():
    kept = []
    register("Clobber", lambda x: kept.append(x) or np.negative(x, out=x))
    engine = build("a = Relu(x) b = my.Clobber(a) y = Sub(a, b)")
    for scale in (1, 2):
        assert_close(engine.run({"x": scale * X})["y"], 2 * scale * X, 0)
    assert_close(kept, [-X, -2 * X], 0)


def test_is_never_folded_or_merged():
    calls = []
    register("Count", lambda x: calls.append(0) or x + len(calls))
    engine = build(
        "c = Constant<value_float = 0.0>() a = my.Count(c) b = my.Count(c) y = Add(a, b)"
    )
    assert not calls
    assert [engine.run({"x": X})["y"] for _ in range(2)] == [1 + 2, 3 + 4]


def test_loading_needs_the_registration_and_uses_the_newest(tmp_path):
    register("Stored", lambda x: x + 1)
    build("y = my.Stored(x)").save(tmp_path / "a.engine")
    code = """
        import sys, ferrule
        try:
            ferrule.load(sys.argv[1])
        except ferrule.Error as error:
            print(error.kind, error)
    """
    printed = run_python(code, tmp_path / "a.engine")
    assert printed.startswith("unsupported")
    assert "Stored" in printed
    register("Stored", lambda x: x + 2)
    assert_close(ferrule.load(tmp_path / "a.engine").run({"x": X})["y"], X + 2, 0)


@pytest.mark.parametrize("outputs", ["y, size", "size"])
def test_a_saved_engine_follows_a_changed_shape_rule(outputs):
    def register_tile(times):
        register(
            "Tile",
            lambda x: np.concatenate([x] * times),
            lambda x: TensorType(x.dtype, (x.shape[0] * times, *x.shape[1:])),
        )

    register_tile(2)
    graph = f"g (float[2, 3] x) => ({outputs}) {{ y = my.Tile(x)  size = Shape(y) }}"
    saved = ferrule.build(parse(graph, domains=["my"])).to_bytes()
    register_tile(3)
    notices = []
    assert ferrule.load(saved, on_notice=notices.append).run({"x": X})["size"].tolist() == [6, 3]
    assert notices == []


@pytest.mark.parametrize(
    ("kernel", "shape_rule", "text"),
    [
        (
            lambda x: 1 / 0,
            lambda x: x,
            "kernel failed: ZeroDivisionError.*test_custom_operators.py",
        ),
        (lambda x: x.astype(np.float64), lambda x: x, "float64.*float32"),
        (lambda x: x.T, lambda x: x, "3x2.*2x3"),
        (lambda x: None, lambda x: x, "None"),
        (lambda x: [], lambda x: x, "returned 0"),
        (lambda x: x, lambda x: {}["key"], "shape rule failed: KeyError"),
        (lambda x: x, lambda x: x.shape, "TensorType"),
        (lambda x: x, lambda x: [], "describes 0"),
        (lambda x: x, lambda x: TensorType(x.dtype, (-1,)), "-1"),
        (lambda x: x, lambda x: TensorType(x.dtype, (1.5,)), "float"),
    ],
)
def test_a_fault_is_an_error_that_names_the_node(kernel, shape_rule, text):
    register("Faulty", kernel, shape_rule)
    with pytest.raises(ferrule.Error, match=f"culprit.*{text}"):
        build("[culprit] y = my.Faulty(x)").run({"x": X})


def test_an_interrupt_stays_one_and_leaves_the_engine_usable():
    def kernel(x):
        if len(x) == 1:
            raise KeyboardInterrupt
        return x

    register("Interrupted", kernel)
    engine = build("y = my.Interrupted(x)")
    with pytest.raises(KeyboardInterrupt):
        engine.run({"x": X[:1]})
    assert_close(engine.run({"x": X})["y"], X, 0)


def test_a_kernel_may_run_an_engine_on_many_threads():
    inner = build("y = Neg(x)")
    register("Nested", lambda x: inner.run({"x": x})["y"])
    engine = build("y = my.Nested(x)")
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(lambda i: engine.run({"x": X + i})["y"], range(200)))
    assert_close(outputs, [-(X + i) for i in range(200)], 0)


@pytest.mark.parametrize(
    ("domain", "name"), [("", "Relu"), ("ai.onnx", "Relu"), ("ferrule", "New")]
)
def test_cannot_replace_a_built_in_operator(domain, name):
    with pytest.raises(ferrule.Error, match="a domain of your own"):
        ferrule.register_operator(domain, name, shape_rule=lambda x: x, kernel=lambda x: x)

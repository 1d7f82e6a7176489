"""State in a context, buffers that are both past and present, and runs of only some outputs."""

import numpy as np
import onnx
import pytest
import tiny_decoders as tiny
from support import assert_close, parse, run_python

import ferrule
import ferrule.ort

IDS = [5, 80, 33, 5, 200, 17, 91, 140, 2, 77, 61, 30]
ACCUMULATOR = """g (float[B, 3] x, float[2, B, 3] h) => (y, hn) {
    hn = Add(h, x)
    y = ReduceSum<keepdims = 0>(h)
}"""


def step(start, end, ids=IDS):
    return {
        "input_ids": np.array([ids[start:end]]),
        "position_ids": np.arange(start, end)[None],
        "attention_mask": np.ones((1, end), np.int64),
    }


def assert_logits(outputs, start, end):
    assert_close(outputs["logits"][0], tiny.logits_of(IDS[:end])[start:].astype(np.float32), 2e-5)


@pytest.fixture(scope="module", params=["group_query", "attention", "concat"])
def engine(request):
    return ferrule.build(tiny.decoder(request.param))


def test_a_cache_stays_in_the_context(engine):
    context = ferrule.Context(engine)
    assert len(context.states) == 4
    assert context.state("past_key_values.0.key") is None
    for start, end in [(0, 9), (9, 10), (10, 12)]:
        outputs = context.run(step(start, end))
        assert list(outputs) == ["logits"]
        assert_logits(outputs, start, end)
    context.truncate(3)
    assert_logits(context.run(step(3, 5)), 3, 5)

    saved = {name: context.state(name) for name in context.states}
    assert saved["past_key_values.1.value"].shape == (1, 2, 5, 8)
    assert_logits(engine.run(step(5, 7) | saved), 5, 7)
    assert_logits(ferrule.Context(engine).run(step(5, 7) | saved), 5, 7)
    context.reset()
    assert context.run(step(0, 4), outputs=[]) == {}
    assert context.run(step(4, 5), outputs=["present.0.key"])["present.0.key"].shape == (1, 2, 5, 8)


def test_a_run_that_fails_leaves_the_state(engine):
    context = ferrule.Context(ferrule.load(engine.to_bytes()))
    context.run(step(0, 4))
    with pytest.raises(ferrule.Error, match="Gather"):
        context.run(step(4, 6, [0, 0, 0, 0, 1, 9999]))
    with pytest.raises(ferrule.Error):
        context.run(step(4, 6) | {"attention_mask": np.ones((1, 9), np.int64)})
    with pytest.raises(ferrule.Error, match="has 4 positions, so it cannot be truncated to 5"):
        context.truncate(5)
    assert_logits(context.run(step(4, 6)), 4, 6)


def test_a_cache_keeps_to_the_limits_of_the_build():
    names = [f"past_key_values.{i}.{part}" for i in (0, 1) for part in ("key", "value")]
    limits = dict.fromkeys(names, (1, 2, 5, 8))
    context = ferrule.Context(ferrule.build(tiny.decoder("concat"), max_shapes=limits))
    context.run(step(0, 6))
    with pytest.raises(ferrule.Error, match=r"is 1x2x6x8, but .* was built for"):
        context.run(step(6, 7))


def test_a_sliding_window_cache_starts_by_itself_and_cannot_be_truncated():
    context = ferrule.Context(ferrule.build(tiny.decoder("sliding")))
    context.run(step(0, 9))
    with pytest.raises(ferrule.Error, match="holds only a sliding window"):
        context.truncate(3)
    expected = tiny.logits_of(IDS[:10], "sliding")[9:].astype(np.float32)
    assert_close(context.run(step(9, 10))["logits"][0], expected, 2e-5)


def test_a_recurrent_state_starts_as_zeros():
    context = ferrule.Context(ferrule.build(parse(ACCUMULATOR)), {"h": "hn"})
    x = np.ones((4, 3), np.float32)
    assert [context.run({"x": x})["y"] for _ in range(3)] == [0, 24, 48]
    context.state("h")[...] = 0
    assert context.run({"x": x})["y"] == 72
    assert context.run({"x": x, "h": np.ones((2, 4, 3), np.float32)})["y"] == 24
    with pytest.raises(ferrule.Error, match='"h" is not a KV cache'):
        context.truncate(0)
    context.reset()
    assert context.run({"x": x[:1]})["y"] == 0


@pytest.mark.parametrize(
    ("states", "message"),
    [
        ({"hh": "hn"}, 'no input named "hh"'),
        ({"h": "hm"}, 'no output named "hm"'),
        ({"h": "hn", "x": "hn"}, "is a state already"),
    ],
)
def test_a_bad_state_is_named(states, message):
    with pytest.raises(ferrule.Error, match=message):
        ferrule.Context(ferrule.build(parse(ACCUMULATOR)), states)


def bound_session(model, states):
    session = ferrule.ort.InferenceSession(model.SerializeToString())
    binding = session.io_binding()
    for (name, output), array in states.items():
        value = ferrule.ort.OrtValue.ortvalue_from_numpy(array)
        binding.bind_ortvalue_input(name, value)
        binding.bind_ortvalue_output(output, value)

    def run(inputs, output):
        for name, value in inputs.items():
            binding.bind_cpu_input(name, value)
        binding.bind_output(output)
        session.run_with_iobinding(binding)
        return binding.copy_outputs_to_cpu()[-1]

    return run


def test_a_buffer_that_is_past_and_present_is_updated_in_place():
    names = [f"{i}.{part}" for i in (0, 1) for part in ("key", "value")]
    caches = {
        (f"past_key_values.{name}", f"present.{name}"): np.full((1, 2, 50, 8), np.nan, np.float32)
        for name in names
    }
    run = bound_session(tiny.decoder("group_query"), caches)
    for start, end in [(0, 9), (9, 10), (10, 11)]:
        assert_logits({"logits": run(step(start, end), "logits")}, start, end)
    for cache in caches.values():
        assert np.isfinite(cache[:, :, :11]).all()
        assert np.isnan(cache[:, :, 11:]).all(), "the unused part was written"


def test_any_other_shared_buffer_is_read_before_it_is_written():
    h = np.zeros((2, 4, 3), np.float32)
    run = bound_session(parse(ACCUMULATOR), {("h", "hn"): h})
    assert [run({"x": np.ones((4, 3), np.float32)}, "y") for _ in range(3)] == [0, 24, 48]
    assert (h == 3).all()


def test_a_run_that_fails_leaves_such_a_buffer():
    model = parse("g (float[2] h, int64 i) => (hn, y) { hn = Neg(h)  y = Gather(hn, i) }")
    h = np.ones(2, np.float32)
    with pytest.raises(RuntimeError, match="Gather"):
        bound_session(model, {("h", "hn"): h})({"i": np.array(5)}, "y")
    assert (h == 1).all()


@pytest.mark.parametrize(
    "graph",
    [
        "y = Neg(x)  z = Gather(x, i)",
        """y, z = If(c) <then_branch = t () => (a, b) { a = Neg(x)  b = Gather(x, i) },
                         else_branch = e () => (d, f) { d = Abs(x)  f = Abs(x) }>""",
    ],
)
def test_a_run_computes_only_the_outputs_asked_for(graph):
    model = parse(f"g (float[2] x, int64[1] i, bool c) => (y, z) {{ {graph} }}")
    engine = ferrule.build(model)
    inputs = {"x": np.float32([1, 2]), "i": np.array([7]), "c": np.array(True)}
    assert_close(engine.run(inputs, outputs=["y"])["y"], -inputs["x"])
    assert list(engine.run(inputs, outputs=["y"])) == ["y"]
    session = ferrule.ort.InferenceSession(model.SerializeToString())
    assert_close(session.run(["y"], inputs), [-inputs["x"]])
    with pytest.raises(ferrule.Error, match="Gather"):
        engine.run(inputs)
    with pytest.raises(ferrule.Error, match='no output named "w"'):
        engine.run(inputs, outputs=["w"])
    with pytest.raises(TypeError, match="a list of names"):
        engine.run(inputs, outputs="y")


TWO_TOWERS = """g (float[N, 2] x, float[M, 2] t, seq(float[2]) unused) => (a, b, both) {
    a = Neg(x)  b = Abs(t)  both = Gemm<transB = 1>(a, b)
}"""


@pytest.mark.parametrize("saved", [False, True])
def test_a_run_needs_only_the_inputs_of_the_outputs_asked_for(saved):
    engine = ferrule.build(parse(TWO_TOWERS))
    engine = ferrule.load(engine.to_bytes()) if saved else engine
    session = ferrule.ort.InferenceSession(engine.to_bytes())
    x, t = np.float32([[1, 2]]), np.float32([[-3, 4], [5, -6]])
    for _ in range(2):
        assert_close(engine.run({"x": x}, outputs=["a"])["a"], -x)
        assert_close(engine.run({"t": t}, outputs=["b"])["b"], abs(t))
        assert_close(session.run(["both"], {"x": x, "t": t}), [-x @ abs(t).T])
        with pytest.raises(ferrule.Error, match=r'^input "t" .* is missing'):
            engine.run({"x": x}, outputs=["a", "both"])
        with pytest.raises(ferrule.Error, match=r'^input "unused" .* is missing'):
            engine.run({"x": x, "t": t})
    with pytest.raises(ValueError, match='input "x"'):
        session.run(["a"], {"t": t})
    # An input that is rightly left out is not blamed for another's fault.
    with pytest.raises(ferrule.ort.capi.onnxruntime_pybind11_state.InvalidArgument, match='"x"'):
        session.run(["a"], {"x": x.T})


@pytest.mark.parametrize(
    "node",
    [
        "y = Attention<is_causal = 1, q_num_heads = 2, kv_num_heads = 1>(q, k, k)",
        """n = Shape<start = 1, end = 2>(q)  t = Cast<to = 6>(n)  one = Div(t, t)  l = Sub(t, one)
           y, a, b = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1>
               (q, k, k, , , l, t)""",
    ],
)
def test_long_causal_attention_takes_linear_memory(node, tmp_path):
    graph = f"g (float[1, N, 32] q, float[1, N, 16] k) => (y) {{ {node} }}"
    onnx.save(parse(graph, 23, ["com.microsoft"]), tmp_path / "m.onnx")
    run_python(
        """
        import sys, ferrule, numpy as np
        q, k = np.zeros((1, 16384, 32), np.float32), np.ones((1, 16384, 16), np.float32)
        ferrule.set_memory_limit(30 << 20)
        assert np.allclose(ferrule.build(sys.argv[1]).run({"q": q, "k": k})["y"], 1)
        """,
        tmp_path / "m.onnx",
    )


@pytest.mark.parametrize("kind", ["group_query", "concat", "merged", "recurrent"])
def test_the_tools_take_a_decoder_as_it_is(kind, tmp_path):
    onnx.save(tiny.decoder(kind), tmp_path / "m.onnx")
    cache = "past_key_values.1.key"
    assert ferrule.tools.inspect(tmp_path / "m.onnx").shapes[cache] == (1, 2, 128, 8)
    engine = ferrule.build(tmp_path / "m.onnx")
    shapes = {"input_ids": (2, 1), "attention_mask": (2, 40)}
    measured = ferrule.tools.benchmark(engine, shapes=shapes, iterations=3, profile=True)
    assert measured.shapes[cache] == (2, 2, 39, 8)
    attention = [step for step in measured.steps if step.kernel == "grouped_attention"]
    assert [step.depth for step in attention] == [int(kind == "merged")] * 2
    assert "float32[2x2x40x8]" in attention[0].inputs


def test_a_profile_adds_up_the_iterations_of_a_loop():
    model = parse("""g (float[4, 4] x, int64 n) => (y) {
        y = Loop(n, , x) <body = b (int64 i, bool c, float[4, 4] s) => (d, t) {
            d = Identity(c)  t = MatMul(s, x) }>
    }""")
    inputs = {"x": np.eye(4, dtype=np.float32), "n": np.array(5)}
    loop, inner = ferrule.tools.profile(ferrule.build(model), inputs)
    assert (loop.op_type, loop.depth, inner.op_type, inner.depth) == ("Loop", 0, "MatMul", 1)
    assert inner.flops == 5 * 2 * 4**3
    assert inner.milliseconds > 0

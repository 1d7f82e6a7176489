"""`ferrule pad`."""

from pathlib import Path

import numpy as np
import old_beit
import onnx
import pytest
from onnx import helper, numpy_helper
from support import assert_close, ort_session, parse, run_ort

from ferrule.graph import OnnxGraph


def attention_shapes(path):
    graph = OnnxGraph(path)
    return {node.shape[-2:] for node in graph.get_nodes("Softmax")}


def assert_padded_alike(feeds):
    onnx.checker.check_model("padded.onnx", full_check=True)
    before, after = (onnx.load(path).graph for path in ("model.onnx", "padded.onnx"))
    assert (after.input, after.output) == (before.input, before.output)
    assert_close(run_ort("padded.onnx", feeds), run_ort("model.onnx", feeds), 1e-4)


@pytest.mark.parametrize("batch", [1, 2])
def test_old_beit(batch, ferrule_command):
    onnx.save(old_beit.make_model(old_beit.make_weights(), batch), "model.onnx")
    report = ferrule_command.json("pad model.onnx -o padded.onnx --multiple 16")
    assert report["tokens"] == [{"before": 197, "after": 208}]
    assert attention_shapes("padded.onnx") == {(208, 208)}
    # The tokens are padded once, and stay so through the layers.
    graph = OnnxGraph("padded.onnx")
    assert all(208 in node.shape for node in graph.get_nodes("MatMul"))
    assert len(graph.get_nodes("Gather")) == 3 * old_beit.LAYERS + 1
    image = np.random.default_rng(1).normal(size=(batch, 3, 224, 224)).astype(np.float32)
    assert_padded_alike({"image": image})


HEADS = """s = Shape(x) n = Gather(s, first) to = Concat<axis = 0>(n, heads)
    a = MatMul(x, w) b = Reshape(a, to) q = Transpose<perm = [0, 2, 1, 3]>(b)"""
SCORES = "k = Transpose<perm = [0, 1, 3, 2]>(q) scores = MatMul(q, k)"
PLAIN = f"{HEADS} {SCORES} p = Softmax<axis = 3>(scores) y = MatMul(p, q)"
CONSTANTS = {
    "w": np.random.default_rng(0).normal(0, 0.3, (8, 8)).astype(np.float32),
    "first": np.array([0]),
    "middle": np.array([1, 2]),
    "heads": np.array([5, 2, 4]),
    "lowest": np.finfo(np.float32).min,
    "zero": np.float32(0),
    "causal": np.tri(5, dtype=bool),
    "bias": np.arange(25, dtype=np.float32).reshape(5, 5) / 9,
}


def save_model(body, opset, inputs="float[N, 5, 8] x", rank=4):
    model = parse(f"g ({inputs}) => (y) {{ {body} }}", opset)
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in CONSTANTS.items())
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", 1, [None] * rank))
    onnx.save(model, "model.onnx")


def feeds_for(path):
    numbers = np.random.default_rng(0)
    feeds = {}
    for each in ort_session(path).get_inputs():
        values = numbers.normal(size=[size if isinstance(size, int) else 3 for size in each.shape])
        feeds[each.name] = values > 0 if each.type == "tensor(bool)" else values.astype(np.float32)
    if "mask" in feeds:
        feeds["mask"][0] = False
    return feeds


@pytest.mark.parametrize(
    ("body", "opset"),
    [
        (PLAIN, 9),
        (PLAIN, 21),
        # The attention weights are an output too.
        (PLAIN.replace("y =", "z =") + " y = Concat<axis = 3>(z, p)", 21),
        # Steps that mix the tokens must not see the new ones.
        (PLAIN.replace("y =", "z =") + " m = ReduceMean(z, middle) y = Sub(z, m)", 21),
        # A token of zeros would become NaN here.
        ("l = ReduceL2<axes = [2]>(z) x = Div(z, l) " + PLAIN, 17),
        (f"{HEADS} {SCORES} m = Where(causal, scores, lowest) p = Softmax(m) y = MatMul(p, q)", 21),
        (
            f"""{HEADS} {SCORES} p = Softmax(scores) bad = IsNaN(p) r = Where(bad, zero, p)
            y = MatMul(r, q)""",
            21,
        ),
    ],
)
def test_variants_of_attention(body, opset, ferrule_command):
    save_model(body, opset, "float[N, 5, 8] z" if "Div(z" in body else "float[N, 5, 8] x")
    ferrule_command.call("pad model.onnx -o padded.onnx --multiple 4")
    assert attention_shapes("padded.onnx") == {(8, 8)}
    assert_padded_alike(feeds_for("model.onnx"))


def test_a_sample_that_is_wholly_masked_still_ignores_the_new_keys(ferrule_command):
    mask = (
        "axes4 = Unsqueeze(mask, middle) shift = Where(axes4, zero, lowest) m = Add(scores, shift)"
    )
    body = f"{HEADS} {SCORES} {mask} p = Softmax(m) y = MatMul(p, q)"
    save_model(body, 21, "float[3, 5, 8] x, bool[3, 5] mask")
    ferrule_command.call("pad model.onnx -o padded.onnx")
    assert attention_shapes("padded.onnx") == {(16, 16)}
    assert_padded_alike(feeds_for("model.onnx"))


def test_queries_and_keys_may_differ_in_number(ferrule_command):
    body = "k = Transpose<perm = [0, 2, 1]>(z) s = MatMul(x, k) p = Softmax(s) y = MatMul(p, z)"
    save_model(body, 21, "float[N, 5, 8] x, float[N, 9, 8] z", rank=3)
    ferrule_command.call("pad model.onnx -o padded.onnx --multiple 8")
    assert attention_shapes("padded.onnx") == {(8, 16)}
    assert_padded_alike(feeds_for("model.onnx"))


@pytest.mark.parametrize(
    "call", ["(q, q, q)", "<is_causal = 1>(q, q, q)", "(q, q, q, causal)", "(q, q, q, bias)"]
)
def test_the_attention_operator(call, ferrule_command):
    save_model(f"{HEADS} y = Attention{call}", 23)
    ferrule_command.call("pad model.onnx -o padded.onnx")
    assert OnnxGraph("padded.onnx").get_nodes("Attention")[0].shape == ("N", 2, 16, 4)
    assert_padded_alike(feeds_for("model.onnx"))


def test_what_cannot_be_padded_is_explained(ferrule_command):
    body = "k = Transpose<perm = [0, 2, 1]>(x) s = MatMul(x, k) p = Softmax(s) y = MatMul(p, x)"
    save_model(body, 21, "float[1, T, 8] x")
    assert "--fix-shapes" in ferrule_command.error("pad model.onnx -o padded.onnx", 1)
    assert not Path("padded.onnx").exists()
    assert ferrule_command.json("pad model.onnx -o a.onnx --fix-shapes x:1x32x8")["tokens"] == []
    ferrule_command.call("pad model.onnx -o a.onnx --fix-shapes x:1x33x8")
    assert attention_shapes("a.onnx") == {(48, 48)}

    save_model("y = Softmax(x)", 21)
    assert "no attention" in ferrule_command.error("pad model.onnx -o padded.onnx", 1)


def test_attention_that_cannot_be_padded_is_refused(ferrule_command):
    graph = """g (float[1, 2, 5, 4] x, float[1, 2, 3, 4] p) => (y, k, v) {
        y, k, v = Attention(x, x, x, , p, p)
    }"""
    onnx.save(parse(graph, opset=23), "m.onnx")
    assert "cache of keys" in ferrule_command.error("pad m.onnx -o o.onnx", 1)

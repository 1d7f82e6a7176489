"""Control flow, sequences and text beyond ONNX's node tests, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import helper
from support import assert_close, interpret, make_model, parse, run_ort

import ferrule.backend


def check(model, *all_feeds):
    """One engine runs every set of feeds, so that nothing of one run may leak into the next."""
    prepared = ferrule.backend.prepare(model)
    for feeds in all_feeds:
        expected = run_ort(model, feeds)
        assert_close(interpret(model, feeds), expected)
        assert_close(list(prepared.run(feeds)), expected)


def floats(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


@pytest.mark.parametrize("condition", ["go", '""'])
def test_loop_with_growing_and_swapped_state_and_an_early_end(condition):
    model = parse(f"""
        g (int64 trips, bool go, int64 last, float[N, 2] x) => (all, p, q, each) {{
          twice = Add(x, x)
          all, p, q, each = Loop(trips, {condition}, x, x, twice) <body = b (
              int64 i, bool c, float[?, 2] grown, float[N, 2] a, float[N, 2] b
          ) => (bool more, float[?, 2] next, float[N, 2] a2, float[N, 2] b2, float[N, 2] out) {{
            more = Less(i, last)
            next = Concat<axis = 0>(grown, a)
            a2 = Identity(b)
            b2 = Add(a, x)
            out = Identity(a)
          }}>
        }}""")
    check(
        model,
        *(
            {"trips": np.array(t), "go": np.array(True), "last": np.array(last), "x": floats(n, 2)}
            for t, last, n in [(5, 9, 3), (9, 2, 3), (1, 9, 1), (4, 9, 0)]
        ),
    )


def test_nested_loops_build_a_sequence_from_outer_names():
    model = parse("""
        g (int64 n, float[2] x) => (items, stacked) {
          none = SequenceEmpty()
          items = Loop(n, "", none) <body = outer (int64 i, bool c, seq(float) s)
              => (bool c2, seq(float) s2) {
            c2 = Identity(c)
            sum = Loop(i, "", x) <body = inner (int64 j, bool d, float[2] a)
                => (bool d2, float[2] a2) {
              d2 = Identity(d)
              a2 = Add(a, x)
            }>
            front = Constant<value = int64 {0}>()
            s2 = SequenceInsert(s, sum, front)
          }>
          stacked = ConcatFromSequence<axis = -1, new_axis = 1>(items)
        }""")
    check(model, *({"n": np.array(n), "x": floats(2) + n} for n in (4, 1, 3)))


def test_scan_along_other_axes_and_backward():
    model = parse("""
        g (float[2] start, float[2, T] x, float[T, 2] y) => (end, sums, products) {
          end, sums, products = Scan<
            num_scan_inputs = 2, scan_input_axes = [-1, 0], scan_input_directions = [1, 0],
            scan_output_axes = [1, 0], scan_output_directions = [0, 1],
            body = b (float[2] s, float[2] u, float[2] v) => (float[2] s2, float[2] o, float[2] p) {
              s2 = Add(s, u)
              o = Identity(s2)
              p = Mul(s, v)
            }>(start, x, y)
        }""")
    check(model, *({"start": floats(2), "x": floats(2, t), "y": floats(t, 2)} for t in (5, 1)))


@pytest.mark.parametrize("direction", [0, 1])
def test_batched_scan_with_lengths(direction):
    model = parse(
        f"""
        g (int64[3] lengths, float[3, 2] start, float[3, 4, 2] x) => (end, sums) {{
          end, sums = Scan<num_scan_inputs = 1, directions = [{direction}],
            body = b (float[2] s, float[2] u) => (float[2] s2, float[2] o) {{
              s2 = Add(s, u)
              o = Identity(s2)
            }}>(lengths, start, x)
        }}""",
        opset=8,
    )
    check(model, {"lengths": np.array([2, 4, 1]), "start": floats(3, 2), "x": floats(3, 4, 2)})


def test_branch_that_would_fail_is_never_run():
    model = parse("""
        g (bool c, float[N] x) => (y) {
          y = If(c) <
            then_branch = t () => (float[2, 2] square) {
              shape = Constant<value = int64[2] {2, 2}>()
              square = Reshape(x, shape)
            },
            else_branch = e () => (float[N] same) { same = Identity(x) }>
        }""")
    check(model, {"c": np.array(False), "x": floats(3)}, {"c": np.array(True), "x": floats(4)})


def test_items_of_a_sequence_input_may_differ_in_a_named_size():
    model = parse("""
        g (seq(float[N]) items) => (y) {
          zero = Constant<value = int64 {0}>()
          one = Constant<value = int64 {1}>()
          a = SequenceAt(items, zero)
          b = SequenceAt(items, one)
          shape = Shape(b)
          y = Expand(a, shape)
        }""")
    check(model, {"items": [floats(1), floats(3)]})


def check_node(op_type, x, **attributes):
    node = helper.make_node(op_type, ["x"], ["y"], **attributes)
    check(make_model([node], {"x": x}, ["y"]), {"x": x})


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
@pytest.mark.parametrize(("shortest", "longest", "skips"), [(1, 3, 2), (2, 2, 0), (3, 3, 9)])
def test_tf_idf_of_strings(mode, shortest, longest, skips):
    x = np.random.default_rng(1).choice(list("abcd"), (3, 12)).astype(object)
    check_node(
        "TfIdfVectorizer",
        x,
        mode=mode,
        min_gram_length=shortest,
        max_gram_length=longest,
        max_skip_count=skips,
        pool_strings=list("ac" + "abbacc" + "abccba"),
        ngram_counts=[0, 2, 8],
        ngram_indexes=[3, 0, 6, 1, 2, 5, 4],
        weights=[0.5, 1, 1.5, 2, 2.5, 3, 3.5],
    )


@pytest.mark.parametrize("action", ["NONE", "LOWER", "UPPER"])
def test_string_normalizer_beyond_ascii(action):
    x = np.array([["École", "ÜBER", "Понедельник", "straße", "über"]], object)
    check_node(
        "StringNormalizer", x, case_change_action=action, stopwords=["Über"], locale="C.UTF-8"
    )

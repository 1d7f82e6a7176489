"""Maps and sequences of maps, through ferrule.ort and through ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest
from ort_support import X, errors, open_session, ort  # noqa: F401
from support import assert_close, parse

import ferrule.ort

# ruff: noqa: F811

LABELS = {"string": ('strings = ["cat", "é"]', ["cat", "é"]), "int64": ("int64s = [7, 3]", [7, 3])}


def zip_map(key):
    return parse(
        f"""g (float[N, 2] x) => (seq(map({key}, float)) y) {{
            y = ai.onnx.ml.ZipMap<classlabels_{LABELS[key][0]}>(x)
        }}""",
        domains=["ai.onnx.ml"],
    )


def vectorizer(key, value):
    words = 'string_vocabulary = ["cat", "é"]' if key == "string" else "int64_vocabulary = [7, 3]"
    return parse(
        f"g (map({key}, {value}) x) => (y) {{ y = ai.onnx.ml.DictVectorizer<{words}>(x) }}",
        domains=["ai.onnx.ml"],
    )


@pytest.mark.parametrize("key", LABELS)
def test_probabilities_come_as_a_list_of_dicts(ort, key):
    session = open_session(ort, zip_map(key))
    (output,) = session.get_outputs()
    assert (output.type, output.shape) == (f"seq(map({key},tensor(float)))", [])
    (rows,) = session.run(None, {"x": X})
    assert rows == [dict(zip(LABELS[key][1], row, strict=True)) for row in X.tolist()]
    assert {type(value) for row in rows for value in row.values()} == {float}

    (value,) = session.run_with_ort_values(None, {"x": ort.OrtValue.ortvalue_from_numpy(X)})
    assert (value.data_type(), value.is_tensor()) == (output.type, False)
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    assert binding.copy_outputs_to_cpu() == [rows]


@pytest.mark.parametrize("key", LABELS)
def test_the_keys_come_in_onnx_runtimes_order(key):
    ours, theirs = (
        list(open_session(module, zip_map(key)).run(None, {"x": X})[0][0])
        for module in (ferrule.ort, onnxruntime)
    )
    assert ours == theirs


@pytest.mark.parametrize("key", LABELS)
@pytest.mark.parametrize("number", [2.5, 2, np.float32(2.5), np.float64(2.5)])
def test_a_dict_feeds_a_map(ort, key, number):
    session = open_session(ort, vectorizer(key, "float"))
    (described,) = session.get_inputs()
    assert (described.type, described.shape) == (f"map({key},tensor(float))", [])
    row = {LABELS[key][1][1]: number, "other" if key == "string" else 0: 1.0}
    assert_close(session.run(None, {"x": row}), [np.float32([[0, number]])], 0)


def test_a_dict_of_the_wrong_kind_is_refused(ort):
    session = open_session(ort, vectorizer("string", "float"))
    for wrong in ({7: 1.0}, X):
        with pytest.raises(errors(ort).InvalidArgument, match=r"map|tensor"):
            session.run(None, {"x": wrong})


def test_a_list_of_dicts_is_not_taken_for_a_batch():
    session = open_session(ferrule.ort, vectorizer("string", "float"))
    with pytest.raises(errors(ferrule.ort).InvalidArgument, match="one dict for each run"):
        session.run(None, {"x": [{"cat": 1.0}, {"é": 1.0}]})

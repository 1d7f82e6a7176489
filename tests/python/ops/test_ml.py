"""The operators of ai.onnx.ml but for trees, and what scikit-learn's converter adds to them."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from scipy import special
from single_node import Case, floats, ints, normal
from support import ML, assert_close, interpret, make_model, run_engine, run_ort

import ferrule

NAN = float("nan")
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]
LABELS = {"classlabels_strings": ["spruce", "érable", "ash"]}
NUMBERS = [np.float32, np.float64, np.int32, np.int64]


def ml(op_type, *inputs, **attributes):
    return Case(f"{ML}::{op_type}", *inputs, **attributes)


def texts(*values):
    return np.array(values, object)


def samples(dtype=np.float32, rows=9, width=4):
    return (3 * normal(rows, width)).astype(dtype)


def weights(count, seed=1):
    return (normal(count, seed=seed) / 3).tolist()


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_linear_models(transform):
    common = {"coefficients": weights(12), "intercepts": weights(3), "post_transform": transform}
    ml("LinearRegressor", samples(), targets=3, **common).expect_ort()
    for x in (*map(samples, NUMBERS), samples()[0]):
        ml("LinearClassifier", x, outputs=2, **LABELS, **common).expect_ort()


def test_one_linear_score_serves_two_classes():
    x = floats(-2, 0, 30).reshape(3, 1)
    for intercepts in ([0.0], None):
        ml(
            "LinearClassifier", x, outputs=2, coefficients=[1.0], intercepts=intercepts,
            classlabels_ints=[7, 4], post_transform="LOGISTIC",
        ).gives(ints(7, 7, 4), special.expit(np.hstack([-x, x])))  # fmt: skip


def test_probit_is_exact():
    p = floats(0, 1e-30, 1e-5, 0.2, 0.5, 0.9, 1 - 1e-7, 1, 2, NAN).reshape(-1, 1)
    ml("LinearRegressor", p, coefficients=[1.0], post_transform="PROBIT").gives(
        special.ndtri(p), tolerance=1e-7
    )


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
def test_support_vector_machines(kernel):
    x = samples() / 3
    common = {"kernel_type": kernel, "support_vectors": weights(28)}
    for degree in (2.0, 3.0, 4.0):
        common["kernel_params"] = [0.4, 0.7, degree]
        for one_class in (0, 1):
            ml(
                "SVMRegressor", x, n_supports=7, coefficients=weights(7), rho=[0.1],
                one_class=one_class, **common,
            ).expect_ort()  # fmt: skip
    for counts in ([3, 4], [2, 4, 1], [2, 1, 3, 1]):
        classes = len(counts)
        pairs = classes * (classes - 1) // 2
        for odds in ({}, {"prob_a": weights(pairs, 2), "prob_b": weights(pairs, 3)}):
            ml(
                "SVMClassifier", x, outputs=2, vectors_per_class=counts, rho=weights(pairs, 4),
                coefficients=weights(7 * (classes - 1), 5), classlabels_ints=[9, 3, 5, 1][:classes],
                **odds, **common,
            ).expect_ort()  # fmt: skip


def test_support_vector_machines_without_vectors_are_linear():
    common = {"rho": [0.3], "kernel_params": [0.0] * 3}
    ml("SVMRegressor", samples(), coefficients=weights(4), **common).expect_ort()
    ml(
        "SVMClassifier", samples(), outputs=2, coefficients=weights(12), **LABELS, **common
    ).expect_ort()


@pytest.mark.parametrize("depth", [1, 7, 40, 700])
def test_distances_do_not_cancel_far_from_the_origin(depth):
    a, b = 1e4 + normal(30, depth), 1e4 + normal(21, depth, seed=1)
    squares = np.square(a[:, None].astype(np.float64) - b).sum(2)
    for dtype in (np.float32, np.float64):
        for metric, expected in (("sqeuclidean", squares), ("euclidean", np.sqrt(squares))):
            case = Case("com.microsoft::CDist", a.astype(dtype), b.astype(dtype), metric=metric)
            case.gives(expected.astype(dtype), tolerance=1e-6)


@pytest.mark.parametrize("dtype", NUMBERS)
def test_scaling(dtype):
    x = samples(dtype)
    x[2] = 0
    for count in (1, 4):
        ml("Scaler", x, offset=weights(count), scale=weights(count, 2)).expect_ort()
    for norm in ("MAX", "L1", "L2"):
        ml("Normalizer", np.abs(x) if norm == "MAX" else x, norm=norm).expect_ort()
    ml("Binarizer", x, threshold=-0.5).gives((x > -0.5).astype(dtype))


def test_imputer():
    x = floats(NAN, 1, -1, NAN).reshape(2, 2)
    for replaced in (NAN, -1.0):
        for values in ([5.0], [5.0, 6.0]):
            ml(
                "Imputer", x, replaced_value_float=replaced, imputed_value_floats=values
            ).expect_ort()
    ml("Imputer", ints(0, 3).reshape(1, 2), imputed_value_int64s=[2**60 + 1, 2]).expect_ort()


def test_picking_and_joining_features():
    for x in (samples(), samples()[0], normal(2, 3, 4), texts(*"abcd").reshape(1, 4)):
        ml("ArrayFeatureExtractor", x, ints(3, 0, 3).reshape(3, 1)).expect_ort()
    parts = [samples(width=width) for width in (2, 3, 4)]
    ml("FeatureVectorizer", *parts, inputdimensions=[2, 5, 1]).expect_ort()
    ml("FeatureVectorizer", ints(1, 2), ints(3), inputdimensions=[2, 1]).expect_ort()


def test_encoders():
    words, numbers = texts("b", "?", "é", ""), ints(7, -3, 2**60, 0)
    for x in (words, numbers):
        ml("CategoryMapper", x, cats_strings=["é", "b"], cats_int64s=[2**60, 7]).expect_ort()
    ml("OneHotEncoder", words.reshape(2, 2), cats_strings=["é", "", "b"]).expect_ort()
    ml("OneHotEncoder", floats(2.7, -1, 5), cats_int64s=[5, 2, -1]).expect_ort()
    ml("OneHotEncoder", floats(NAN, np.inf), cats_int64s=[0, 2**63 - 1]).gives(
        np.zeros((2, 2), "f")
    )
    ml("LabelEncoder", words, keys_strings=["b", "é"], values_floats=[1.5, 2.0]).expect_ort()
    ml("LabelEncoder", floats(-NAN, -0.0, 1, 3), keys_floats=[NAN, 0.0, 1.0, 1.0],
       values_strings=[*"abcd"]).gives(texts("a", "b", "d", "_Unused"))  # fmt: skip
    ml(
        "LabelEncoder", np.array([0.1, float(np.float32(0.1))]),
        keys_tensor=numpy_helper.from_array(np.array([0.1])),
        values_tensor=numpy_helper.from_array(ints(4, dtype=np.int16)),
    ).gives(ints(4, -1, dtype=np.int16))  # fmt: skip


def test_the_first_label_encoder_goes_both_ways():
    node = helper.make_node("LabelEncoder", ["x"], ["y"], domain=ML, classes_strings=["b", "a"])
    for x in (texts("a", "?", "b"), ints(1, 2, 0, -1)):
        model = make_model([node], {"x": x}, ["y"], ml_opset=1)
        assert_close(run_engine(ferrule.build(model), {"x": x}), run_ort(model, {"x": x}))


def test_zipmap_sorts_its_keys():
    for labels in (LABELS, {"classlabels_int64s": [5, -2, 0]}):
        for x in (normal(5, 3), normal(3), normal(0, 3)):
            ml("ZipMap", x, **labels).expect_ort(0)


SPARSE = {"map_form": "SPARSE", "max_map": 3}


@pytest.mark.parametrize(
    ("op_type", "given", "attributes", "expected"),
    [
        ("DictVectorizer", {"c": 8.0, "?": 1.0}, {"string_vocabulary": [*"acb"]}, floats(0, 8, 0)),
        ("DictVectorizer", {3: "x"}, {"int64_vocabulary": [1, 3]}, texts("", "x")),
        ("CastMap", {4: 1.5, 1: -2.5}, {}, floats(-2.5, 1.5)),
        ("CastMap", {1: 1.5}, {"cast_to": "TO_STRING", **SPARSE}, texts("0.f", "1.500000", "0.f")),
        ("CastMap", {4: "1.5", 1: "-2"}, {"cast_to": "TO_INT64"}, ints(-2, 1)),
        ("CastMap", {2: "1e3"}, SPARSE, floats(0, 0, 1000)),
    ],
)
def test_maps_as_inputs(op_type, given, attributes, expected):
    types = {str: TensorProto.STRING, int: TensorProto.INT64, float: TensorProto.FLOAT}
    key, value = (types[type(each)] for each in next(iter(given.items())))
    declared = helper.make_map_type_proto(key, helper.make_tensor_type_proto(value, []))
    model = make_model(
        [helper.make_node(op_type, ["x"], ["y"], domain=ML, **attributes)], {}, ["y"]
    )
    model.graph.input.append(helper.make_value_info("x", declared))
    assert_close(run_engine(ferrule.build(model), {"x": given}), [expected[None]])


@pytest.mark.parametrize("mark", [0, 1])
@pytest.mark.parametrize(
    "rule",
    [
        {"tokenexp": "[a-zé0-9_]+", "mincharnum": 2},
        {"tokenexp": "a|ab|abc", "mincharnum": 1},
        {"separators": [" ", "[.,]"], "mincharnum": 2},
        {"separators": [""], "mincharnum": 1},
    ],
)
def test_tokenizer(rule, mark):
    x = texts("abc, é éé. a ab", "", "  x1 ", ",").reshape(2, 2)
    Case("com.microsoft::Tokenizer", x, mark=mark, pad_value="#", **rule).expect_ort()


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (ml("LinearRegressor", samples(), coefficients=weights(5)), "5 features.* has 4"),
        (
            ml("LinearRegressor", samples(), coefficients=weights(4), targets=3),
            "do not make 3 rows",
        ),
        (ml("LinearClassifier", samples(), coefficients=weights(4)), "classlabels_ints or"),
        (ml("Scaler", samples(width=1), offset=weights(3)), "3 numbers.* 1 features"),
        (ml("Normalizer", samples(), norm="L3"), "L3"),
        (ml("Imputer", ints(1), imputed_value_floats=[1.0]), "imputed_value_int64s"),
        (ml("OneHotEncoder", texts("oak"), cats_strings=["ash"], zeros=0), '"oak" is not one of'),
        (ml("OneHotEncoder", texts("oak"), cats_int64s=[1]), "keys are of int64"),
        (ml("CategoryMapper", ints(1), cats_strings=["a"], cats_int64s=[1, 2]), "keys for"),
        (ml("ZipMap", normal(2, 4), **LABELS), "3 labels"),
        (ml("ArrayFeatureExtractor", samples(), ints(4)), "index 4"),
        (
            ml(
                "SVMClassifier",
                samples(),
                vectors_per_class=[1, 1, 1],
                coefficients=[1.0],
                **LABELS,
            ),
            "1 coefficients for 3 classes",
        ),
    ],
)
def test_what_is_wrong_is_named(case, cause):
    case.model.graph.node[0].name = "culprit"
    for run in (interpret, lambda model, feeds: ferrule.build(model).run(feeds)):
        with pytest.raises(ferrule.Error, match=f"culprit.*{cause}"):
            run(case.model, case.feeds)


def test_a_misspelt_attribute_is_not_overlooked():
    with pytest.raises(ferrule.Error, match='no attribute "scales"'):
        ferrule.build(ml("Scaler", samples(), scales=[2.0]).model)

"""Models of scikit-learn, LightGBM and XGBoost, against their own library's predictions."""

import lightgbm
import numpy as np
import onnxmltools
import pytest
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx.common import data_types
from sklearn import (
    calibration,
    cluster,
    compose,
    datasets,
    decomposition,
    discriminant_analysis,
    ensemble,
    feature_extraction,
    feature_selection,
    impute,
    linear_model,
    mixture,
    multiclass,
    multioutput,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.base import clone
from sklearn.pipeline import make_pipeline, make_union
from support import assert_close, reloaded, run_engine

import ferrule

pytestmark = pytest.mark.filterwarnings("ignore")
TOLERANCE = 1e-4
NAMES = np.array(["spruce", "érable", "ash", "oak"], object)
X, CLASSES = datasets.make_classification(
    1200, 8, n_informative=6, n_classes=4, flip_y=0.05, random_state=0
)
X = X.astype(np.float32)
AMOUNTS = X[:, 0] * X[:, 1] + np.sin(X[:, 2]) + X[:, 3]
WITH_GAPS = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.float32("nan"), X)
TRAIN, TEST = slice(500), slice(500, None)
LABELS = {"two": CLASSES % 2 * 5 + 2, "four": NAMES[CLASSES]}

CLASSIFIERS = [
    linear_model.LogisticRegression(),
    linear_model.SGDClassifier(loss="log_loss"),
    linear_model.RidgeClassifier(),
    linear_model.Perceptron(),
    svm.LinearSVC(),
    svm.SVC(),
    svm.SVC(probability=True),
    svm.SVC(kernel="poly", probability=True),
    svm.NuSVC(kernel="linear", nu=0.8),
    tree.DecisionTreeClassifier(),
    # An odd number of trees cannot tie between two classes, and uneven leaves hardly do.
    ensemble.RandomForestClassifier(31, min_samples_leaf=7),
    ensemble.ExtraTreesClassifier(31, min_samples_leaf=7),
    ensemble.GradientBoostingClassifier(n_estimators=30),
    ensemble.HistGradientBoostingClassifier(max_iter=20),
    ensemble.AdaBoostClassifier(n_estimators=10),
    ensemble.BaggingClassifier(linear_model.LogisticRegression(), 3),
    multiclass.OneVsRestClassifier(linear_model.LogisticRegression()),
    calibration.CalibratedClassifierCV(linear_model.LogisticRegression(), cv=2),
    naive_bayes.GaussianNB(),
    naive_bayes.BernoulliNB(),
    neighbors.KNeighborsClassifier(),
    neural_network.MLPClassifier((16,), max_iter=30),
    make_pipeline(preprocessing.StandardScaler(), decomposition.PCA(4), svm.SVC(probability=True)),
]
# With two classes, skl2onnx writes wrong models of these, which ONNX Runtime gets wrong or refuses.
OF_MANY_CLASSES = [
    discriminant_analysis.LinearDiscriminantAnalysis(),
    ensemble.StackingClassifier([("a", naive_bayes.GaussianNB()), ("b", svm.LinearSVC())]),
]
REGRESSORS = [
    linear_model.LinearRegression(),
    linear_model.Lasso(0.1),
    linear_model.BayesianRidge(),
    linear_model.HuberRegressor(),
    svm.LinearSVR(),
    svm.SVR(),
    svm.NuSVR(kernel="sigmoid", gamma=0.01),
    tree.DecisionTreeRegressor(),
    ensemble.RandomForestRegressor(20),
    ensemble.ExtraTreesRegressor(20),
    ensemble.GradientBoostingRegressor(n_estimators=30),
    ensemble.HistGradientBoostingRegressor(max_iter=20),
    ensemble.AdaBoostRegressor(n_estimators=9),
    ensemble.VotingRegressor([("a", linear_model.Ridge()), ("b", svm.SVR())]),
    neighbors.KNeighborsRegressor(),
    neural_network.MLPRegressor(hidden_layer_sizes=(16,), max_iter=30),
    make_pipeline(preprocessing.PolynomialFeatures(), linear_model.Ridge()),
]
TRANSFORMERS = [
    preprocessing.StandardScaler(),
    preprocessing.MinMaxScaler(),
    preprocessing.MaxAbsScaler(),
    preprocessing.RobustScaler(),
    preprocessing.Normalizer(),
    preprocessing.Binarizer(threshold=0.3),
    preprocessing.KBinsDiscretizer(encode="onehot-dense"),
    preprocessing.PowerTransformer(),
    decomposition.TruncatedSVD(3),
    feature_selection.SelectKBest(k=3),
    make_union(decomposition.PCA(2), preprocessing.Normalizer("l1")),
]


def kind(estimator):
    return "-".join(
        type(step).__name__ for _, step in getattr(estimator, "steps", [(0, estimator)])
    )


def fitted(estimator, x, y=None):
    seeds = {name: 0 for name in estimator.get_params() if name.endswith("random_state")}
    return clone(estimator).set_params(**seeds).fit(x[TRAIN], None if y is None else y[TRAIN])


def outputs_of(model, x):
    engine = ferrule.build(model, threads=2)
    return run_engine(engine, {engine.inputs[0].name: x})


def converted_outputs(estimator, x):
    return outputs_of(skl2onnx.to_onnx(estimator, x[:1]), x[TEST])


def assert_numbers(actual, expected):
    assert_close(actual.reshape(expected.shape), expected.astype(actual.dtype), TOLERANCE)


def assert_classified(outputs, estimator, x):
    labels, scores = outputs
    assert labels.tolist() == estimator.predict(x).tolist()
    if hasattr(estimator, "predict_proba"):
        if isinstance(scores, list):
            scores = np.array([[row[label] for label in estimator.classes_] for row in scores])
        assert_numbers(scores, estimator.predict_proba(x))


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize("estimator", CLASSIFIERS, ids=kind)
def test_classifier(estimator, labels):
    estimator = fitted(estimator, X, LABELS[labels])
    assert_classified(converted_outputs(estimator, X), estimator, X[TEST])


@pytest.mark.parametrize("estimator", OF_MANY_CLASSES, ids=kind)
def test_classifier_of_many_classes(estimator):
    test_classifier(estimator, "four")


@pytest.mark.parametrize("estimator", REGRESSORS, ids=kind)
def test_regressor(estimator):
    estimator = fitted(estimator, X, AMOUNTS)
    assert_numbers(converted_outputs(estimator, X)[0], estimator.predict(X[TEST]))


@pytest.mark.parametrize("estimator", TRANSFORMERS, ids=kind)
def test_transformer(estimator):
    estimator = fitted(estimator, X, CLASSES)
    assert_numbers(converted_outputs(estimator, X)[0], estimator.transform(X[TEST]))


@pytest.mark.parametrize(
    ("estimator", "method"),
    [
        (cluster.KMeans(4), "transform"),
        # Some features are sums of others, so the covariances need this to have inverses.
        (mixture.GaussianMixture(3, reg_covar=0.01), "predict_proba"),
        (svm.OneClassSVM(), "decision_function"),
    ],
    ids=lambda each: each if isinstance(each, str) else kind(each),
)
def test_unsupervised(estimator, method):
    estimator = fitted(estimator, X)
    labels, scores = converted_outputs(estimator, X)
    assert labels.ravel().tolist() == estimator.predict(X[TEST]).tolist()
    assert_numbers(scores, getattr(estimator, method)(X[TEST]))


@pytest.mark.parametrize(
    "estimator",
    [
        ensemble.RandomForestRegressor(10),
        multioutput.MultiOutputRegressor(svm.SVR()),
        linear_model.Ridge(),
    ],
    ids=kind,
)
def test_many_targets(estimator):
    estimator = fitted(estimator, X, np.stack([AMOUNTS, CLASSES, X[:, 5]], 1))
    assert_numbers(converted_outputs(estimator, X)[0], estimator.predict(X[TEST]))


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(impute.SimpleImputer(), linear_model.Ridge()),
        ensemble.HistGradientBoostingRegressor(max_iter=20),
    ],
    ids=kind,
)
def test_missing_values(estimator):
    estimator = fitted(estimator, WITH_GAPS, AMOUNTS)
    assert_numbers(converted_outputs(estimator, WITH_GAPS)[0], estimator.predict(WITH_GAPS[TEST]))


def test_a_table_of_mixed_columns(tmp_path):
    table = np.hstack([WITH_GAPS[:, :1], NAMES[CLASSES, None], NAMES[(X[:, 1:2] > 0) * 1]])
    columns = compose.make_column_transformer(
        (make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler()), [0]),
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), [1]),
        (preprocessing.OrdinalEncoder(), [2]),
    )
    estimator = fitted(
        make_pipeline(columns, linear_model.LogisticRegression()), table, X[:, 0] > 0
    )
    table[-1, 1] = "never seen"
    types = {"age": data_types.FloatTensorType, "wood": data_types.StringTensorType}
    types["bark"] = types["wood"]
    model = skl2onnx.to_onnx(estimator, initial_types=[(n, t([None, 1])) for n, t in types.items()])
    feeds = dict(zip(types, np.hsplit(table[TEST], 3), strict=True))
    feeds["age"] = feeds["age"].astype(np.float32)
    outputs = run_engine(reloaded(ferrule.build(model), tmp_path), feeds)
    assert_classified(outputs, estimator, table[TEST])


@pytest.mark.parametrize(
    "vectorizer",
    [feature_extraction.text.CountVectorizer(), feature_extraction.text.TfidfVectorizer()],
    ids=kind,
)
def test_text(vectorizer):
    words = np.array(["Tall", "old", "green", "wet", "bare", "thin", "dark", "young"])
    texts = np.array([", ".join(words[row > 0.5]) + " a tree." for row in X], object)
    estimator = fitted(make_pipeline(vectorizer, naive_bayes.MultinomialNB()), texts, CLASSES)
    model = skl2onnx.to_onnx(estimator, initial_types=[("x", data_types.StringTensorType([None]))])
    assert_classified(outputs_of(model, texts[TEST]), estimator, texts[TEST])


def test_dictionaries():
    rows = [{name: float(v) for name, v in zip(NAMES, row, strict=False) if v > 0} for row in X]
    steps = make_pipeline(feature_extraction.DictVectorizer(), linear_model.Ridge())
    estimator = fitted(steps, rows, AMOUNTS)
    declared = data_types.DictionaryType(
        data_types.StringTensorType([1]), data_types.FloatTensorType([1])
    )
    engine = ferrule.build(skl2onnx.to_onnx(estimator, initial_types=[("x", declared)]))
    actual = np.array([run_engine(engine, {"x": row})[0] for row in rows[TEST]])
    assert_numbers(actual, estimator.predict(rows[TEST]))


def boosted_outputs(estimator, x):
    is_lightgbm = isinstance(estimator, lightgbm.LGBMModel)
    convert = onnxmltools.convert_lightgbm if is_lightgbm else onnxmltools.convert_xgboost
    return outputs_of(
        convert(estimator, initial_types=[("x", FloatTensorType([None, 8]))]), x[TEST]
    )


SMALL = {"n_estimators": 30, "n_jobs": 1}
LIGHT = {**SMALL, "verbose": -1}


@pytest.mark.parametrize("x", [X, WITH_GAPS], ids=["whole", "with gaps"])
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "estimator", [lightgbm.LGBMClassifier(**LIGHT), xgboost.XGBClassifier(**SMALL)], ids=kind
)
def test_boosted_classifier(estimator, classes, x):
    estimator = fitted(estimator, x, CLASSES % classes)
    assert_classified(boosted_outputs(estimator, x), estimator, x[TEST])


@pytest.mark.parametrize("x", [X, WITH_GAPS], ids=["whole", "with gaps"])
@pytest.mark.parametrize(
    "estimator",
    [
        lightgbm.LGBMRegressor(**LIGHT),
        lightgbm.LGBMRegressor(objective="poisson", **LIGHT),
        xgboost.XGBRegressor(**SMALL),
    ],
    ids=kind,
)
def test_boosted_regressor(estimator, x):
    estimator = fitted(estimator, x, np.abs(AMOUNTS))
    assert_numbers(boosted_outputs(estimator, x)[0], estimator.predict(x[TEST]))


def test_lightgbm_with_categories():
    x = X.copy()
    x[:, 0] = np.floor(np.abs(X[:, 0]) * 4)
    estimator = lightgbm.LGBMRegressor(min_data_per_group=5, cat_smooth=1, **LIGHT)
    estimator.fit(x[TRAIN], (x[:, 0] % 3 + AMOUNTS / 9)[TRAIN], categorical_feature=[0])
    assert_numbers(boosted_outputs(estimator, x)[0], estimator.predict(x[TEST]))

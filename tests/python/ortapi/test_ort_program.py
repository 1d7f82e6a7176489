"""Someone's program for ONNX Runtime 1.15.1 prints the same with Ferrule's library in its place."""

import re
import shutil

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from onnxmltools import convert_lightgbm
from onnxmltools.convert.common.data_types import FloatTensorType
from ort_releases import LIBRARY, OLD, compile_program, headers, libraries, run
from skl2onnx import to_onnx
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neural_network import MLPRegressor
from sklearn.svm import SVC

# The program feeds one row of four numbers.
X, Y = load_iris(return_X_y=True)
X = X.astype(np.float32)
NUMBER = re.compile(r"-?\d+\.\d+")


def converted(estimator):
    return to_onnx(estimator.fit(X, Y), X[:1], target_opset={"": 17, "ai.onnx.ml": 3})


def boosted():
    classifier = LGBMClassifier(n_estimators=20, n_jobs=1, verbose=-1).fit(X, Y)
    return convert_lightgbm(classifier, initial_types=[("X", FloatTensorType([None, 4]))])


# Each model, with an operator that it must contain.
MODELS = {
    "network": (
        "MatMul",
        lambda: converted(MLPRegressor(hidden_layer_sizes=(16, 8), random_state=0)),
    ),
    "linear": ("LinearRegressor", lambda: converted(LinearRegression())),
    "forest": (
        "TreeEnsembleRegressor",
        lambda: converted(RandomForestRegressor(10, random_state=0)),
    ),
    "svc": ("SVMClassifier", lambda: converted(SVC(probability=True, random_state=0))),
    "svc_scores": ("SVMClassifier", lambda: converted(SVC())),
    "lightgbm": ("ZipMap", boosted),
}


@pytest.fixture(scope="module")
def program(shared, tmp_path_factory):
    text = (shared / "seeds/004_1cafd5cbc9483a1b.txt").read_text()
    source = text.split("\n", 1)[1]  # The first line is the file's name.
    path = tmp_path_factory.mktemp("program") / "program"
    return compile_program(source, path, "-I", headers(OLD), "-ldl")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", MODELS)
def test_the_program_prints_the_same(program, kind, tmp_path):
    operator, make = MODELS[kind]
    model = make()
    assert operator in {node.op_type for node in model.graph.node}
    model.ir_version = min(model.ir_version, 9)
    (tmp_path / "data").mkdir()
    (tmp_path / "data/tf_model.onnx").write_bytes(model.SerializeToString())

    library = tmp_path / f"libonnxruntime.so.{OLD}"
    library.symlink_to(libraries(OLD) / library.name)
    expected = run([program], tmp_path)
    library.unlink()
    shutil.copy(LIBRARY, library)
    actual = run([program], tmp_path)

    assert NUMBER.search(expected)
    assert NUMBER.sub("#", actual) == NUMBER.sub("#", expected)
    numbers = [np.float64(NUMBER.findall(text)) for text in (actual, expected)]
    np.testing.assert_allclose(*numbers, rtol=0, atol=1e-5)

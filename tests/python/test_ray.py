"""ferrule.ray: the predictor by itself, and on a cluster of two nodes."""

import contextlib
import json
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from ort_support import SUM, X
from support import assert_close, parse, run_python

import ferrule
import ferrule.ray
from ferrule.ray import Predictor

ROWS = 3200
FEATURES = np.random.default_rng(0).normal(size=(ROWS, 8))
WEIGHTS = np.random.default_rng(1).normal(size=(8, 3)).astype(np.float32)
SCORES = np.tanh(FEATURES @ WEIGHTS).astype(np.float32)


def as_objects(items):
    column = np.empty(len(items), object)
    column[:] = list(items)
    return column


@pytest.mark.parametrize(
    ("batch", "inputs"),
    [
        ({"x": X}, None),
        ({"pairs": X.astype(np.float64)}, {"x": "pairs"}),
        ({"x": as_objects([list(row) for row in X])}, None),
        ({"b": X[:, 1].astype(np.int64), "a": X[:, 0]}, {"x": ["a", "b"]}),
    ],
)
def test_columns_feed_inputs(batch, inputs):
    scored = Predictor(SUM, inputs=inputs)(batch)
    assert list(scored) == [*batch, "y", "z"]
    assert_close([scored["y"], scored["z"]], [X + 1, -X], 0)


def test_a_column_feeds_an_input_of_one_column():
    model = parse("g (int64[N, 1] n, string[N, 1] s) => (m, t) { m = Neg(n) t = Identity(s) }")
    scored = Predictor(model, keep=[])({"n": np.array([1.0, 2.0]), "s": as_objects("ab")})
    assert {name: column.tolist() for name, column in scored.items()} == {
        "m": [[-1], [-2]],
        "t": [["a"], ["b"]],
    }


@pytest.mark.parametrize(
    ("column", "texts"),
    [
        (as_objects(["a", None, np.nan]), ["a", "", ""]),
        (np.array([1, -2]), ["1", "-2"]),
        (np.float32([1, np.nan, 0.1]), ["1", "", "0.1"]),
    ],
)
def test_any_column_feeds_a_string_input(column, texts):
    model = parse("g (string[N] s) => (t) { t = Identity(s) }")
    assert Predictor(model)({"s": column})["t"].tolist() == texts


def test_columns_are_chosen_and_named():
    predictor = Predictor(ferrule.build(SUM), outputs={"z": "negated"}, keep=["id"])
    scored = predictor({"id": np.arange(3), "x": X, "z": X})
    assert list(scored) == ["id", "negated"]
    assert_close(scored["negated"], -X, 0)


@pytest.mark.parametrize(
    ("graph", "keywords", "batch", "cause"),
    [
        (None, {"inputs": {"q": "x"}}, {"x": X}, 'no input "q". Its inputs are "x", "b"'),
        (None, {"inputs": {"x": []}}, {"x": X}, "no columns"),
        (None, {"outputs": {"q": "q"}}, {"x": X}, 'no output "q"'),
        (None, {"outputs": {"y": "c", "z": "c"}}, {"x": X}, "column of its own"),
        (None, {}, {"data": X}, 'no column "x". Its columns are "data".* in inputs'),
        (None, {"keep": ["id"]}, {"x": X}, 'no column "id".* in keep'),
        (None, {}, {"x": X, "y": X}, 'would replace the column "y"'),
        (None, {}, {"x": as_objects(["a", "b"])}, 'column "x" cannot feed input "x"'),
        (None, {}, {"x": as_objects([[1, 2], [3]])}, 'column "x" cannot feed'),
        ("(int64[N] x) => (y) { y = Neg(x) }", {}, {"x": np.array([0.5, np.nan])}, "int64"),
        ("(float[N, 2] x) => (y) { y = Transpose(x) }", {}, {"x": X}, '"y" does not have a row'),
        ("(seq(float[2]) x) => (y) { y = Identity(x) }", {}, {"x": X}, "is a sequence"),
    ],
)
def test_a_mismatch_is_named(graph, keywords, batch, cause):
    with pytest.raises(ferrule.Error, match=cause):
        Predictor(parse(f"g {graph}") if graph else SUM, **keywords)(batch)


def test_without_ray_the_error_says_what_to_install():
    code = """
        import sys
        sys.modules["ray"] = None
        import ferrule
        try:
            ferrule.ray
        except ImportError as error:
            print(error)
    """
    assert 'pip install "ray[data]"' in run_python(code)


def confined(home):
    """The environment in which Ray sends nothing beyond 127.0.0.1."""
    # Without this file, Ray queries the clouds' metadata services, even with usage statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    inherited = {name: text for name, text in os.environ.items() if not name.startswith("RAY_")}
    return inherited | {
        "HOME": str(home),
        "RAY_TMPDIR": str(home),
        # This makes Ray use the loopback address and not look for a route outside, on Linux too.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        # Otherwise Ray sends a report to say that reporting is off.
        "RAY_USAGE_STATS_REPORT_URL": "",
        # A dead node refuses connections at once, so frequent checks find it sooner. A busy node
        # still has as long to answer.
        "RAY_health_check_period_ms": "500",
        # Idle workers would only slow a small machine down.
        "RAY_enable_worker_prestart": "0",
        "RAY_prestart_worker_first_driver": "0",
    }


@pytest.fixture(scope="module")
def cluster_run(tmp_path_factory):
    """The folder in which ray_cluster.py has worked."""
    folder = tmp_path_factory.mktemp("cluster")
    model = parse(
        """g (float[N, 8] x) => (y, by_class) {
            t = MatMul(x, w)
            y = Tanh(t)
            by_class = ai.onnx.ml.ZipMap<classlabels_int64s = [4, 5, 6]>(y)
        }""",
        domains=["ai.onnx.ml"],
    )
    model.graph.initializer.append(numpy_helper.from_array(WEIGHTS, "w"))
    onnx.save(model, folder / "model.onnx")
    np.save(folder / "x.npy", FEATURES)
    # Not in that folder, whose path is too long for a socket's.
    with tempfile.TemporaryDirectory(dir="/tmp") as home, (folder / "log").open("w") as log:
        process = subprocess.Popen(
            [sys.executable, Path(__file__).with_name("ray_cluster.py"), folder],
            env=confined(Path(home)),
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(timeout=600)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        assert process.wait() == 0, (folder / "log").read_text()
    return folder


def results_of(folder):
    return pickle.loads((folder / "results").read_bytes())


def events_of(folder, kind):
    events = map(json.loads, (folder / "events").read_text().splitlines())
    return [event for event in events if event["event"] == kind]


def test_each_row_comes_once_though_a_worker_is_killed(cluster_run):
    results = results_of(cluster_run)
    assert results["addresses"] == ["127.0.0.1"] * 2
    rows = sorted(results["worker killed"], key=lambda row: row["id"])
    assert [row["id"] for row in rows] == list(range(ROWS))
    assert_close(np.stack([row["y"] for row in rows]), SCORES)
    assert all(row["by_class"] == dict(zip("456", row["y"], strict=True)) for row in rows)

    batches = events_of(cluster_run, "batch")
    victim = int((cluster_run / "killed").read_text())
    assert victim in {batch["pid"] for batch in batches[:-1]}
    assert batches[-1]["pid"] != victim
    assert sum(batch["rows"] for batch in batches) > ROWS, "no rows had to be scored again"


def test_each_worker_loads_once_and_takes_its_share_of_threads(cluster_run):
    loads, batches = events_of(cluster_run, "load"), events_of(cluster_run, "batch")
    assert set(Counter(load["pid"] for load in loads).values()) == {1}
    assert {load["threads"] for load in loads} == {3}
    working = {batch["pid"] for batch in batches}
    assert len({load["node"] for load in loads if load["pid"] in working}) == 2


def test_each_row_comes_once_though_a_node_is_killed(cluster_run):
    columns = results_of(cluster_run)["node replaced"]
    assert list(columns) == ["id", "score"]
    order = np.argsort(columns["id"])
    assert columns["id"][order].tolist() == list(range(ROWS))
    assert_close(columns["score"][order], SCORES)

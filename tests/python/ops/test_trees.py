"""Random forests of every mode and version, against a walk in Python."""

import operator

import numpy as np
import pytest
from onnx import helper, numpy_helper
from support import ML, assert_close, instruction_sets, interpret, make_model, reloaded, run_ort

import ferrule

TESTS = {
    "LEQ": operator.le,
    "LT": operator.lt,
    "GTE": operator.ge,
    "GT": operator.gt,
    "EQ": operator.eq,
    "NEQ": operator.ne,
    "MEMBER": lambda x, members: x in members,
}
AGGREGATES = {"AVERAGE": None, "SUM": sum, "MIN": min, "MAX": max}
FEATURES = 3
EDGES = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-45, -1e-45, 3.4028234663852886e38]


class Forest:
    """A leaf is a list of (target, weight); a branch is (mode, feature, value, NaN's way, yes, no).

    Weights are small integers, so that sums are exact in any order.
    """

    def __init__(self, seed, trees, leaves, dtype, targets=1, votes=1, modes=(*TESTS,)[:6]):
        self.random = np.random.default_rng(seed)
        self.dtype, self.targets, self.votes, self.modes = dtype, targets, votes, modes
        self.values = np.array([*EDGES * 10, *self.random.standard_normal(1500)]).astype(dtype)
        self.trees = [self._grow(leaves if i else 1, i % targets) for i in range(trees)]

    def _grow(self, leaves, own_target):
        random = self.random
        if leaves == 1:
            chosen = random.permutation(self.targets)[: self.votes] if self.votes else [own_target]
            return [(int(target), float(random.integers(-999, 999))) for target in chosen]
        mode = str(random.choice(self.modes))
        value = random.choice(self.values, 200 if mode == "MEMBER" else None)
        value = {float(v) for v in value if v == v} if mode == "MEMBER" else float(value)
        left = int(random.integers(1, leaves))
        children = self._grow(left, own_target), self._grow(leaves - left, own_target)
        return (mode, int(random.integers(FEATURES)), value, int(random.integers(2)), *children)

    def inputs(self, rows, dtype):
        """On thresholds, and the next numbers either side of them."""
        x = self.random.choice(self.values, (rows, FEATURES)).astype(dtype)
        with np.errstate(over="ignore"):
            sides = [np.nextafter(x, dtype(end)) for end in (-np.inf, np.inf)]
        return np.choose(self.random.integers(3, size=x.shape), [x, *sides])

    def predict(self, x, aggregate):
        results = np.zeros((len(x), self.targets))
        for row, result in zip(x.tolist(), results, strict=True):
            votes = []
            for node in self.trees:
                while isinstance(node, tuple):
                    mode, feature, value, nan_way, yes, no = node
                    number = row[feature]
                    node = (
                        yes if (nan_way if number != number else TESTS[mode](number, value)) else no
                    )
                votes += node
            for target in range(self.targets):
                if own := [weight for which, weight in votes if which == target]:
                    result[target] = (AGGREGATES[aggregate] or sum)(own)
        return results / len(self.trees) if aggregate == "AVERAGE" else results

    def older(self, aggregate):
        """With nodes in a random order, under numbers that have gaps."""
        nodes, votes = [], []

        def add(tree, node):
            place = len(nodes)
            nodes.append((tree, 3 * place, "LEAF", 0, 0.0, 0, 0, 0))
            if isinstance(node, list):
                votes.extend((tree, 3 * place, *vote) for vote in node)
            else:
                children = [add(tree, child) for child in node[4:]]
                nodes[place] = (tree, 3 * place, f"BRANCH_{node[0]}", *node[1:4], *children)
            return 3 * place

        for tree, root in enumerate(self.trees):
            add(tree, root)
        nodes = [nodes[i] for i in self.random.permutation(len(nodes))]
        names = "treeids nodeids modes featureids values missing_value_tracks_true"
        names += " truenodeids falsenodeids"
        lists = {
            f"nodes_{n}": v for n, v in zip(names.split(), zip(*nodes, strict=True), strict=True)
        }
        names = ["treeids", "nodeids", "ids", "weights"]
        lists |= {f"target_{n}": v for n, v in zip(names, zip(*votes, strict=True), strict=True)}
        if self.dtype == np.float64:
            for name in ("nodes_values", "target_weights"):
                lists[f"{name}_as_tensor"] = numpy_helper.from_array(np.array(lists.pop(name)))
        return "TreeEnsembleRegressor", {**lists, "aggregate_function": aggregate}

    def newer(self, aggregate):
        """With each branch after its children."""
        nodes, leaves, members = [], [], []

        def add(node):
            if isinstance(node, list):
                leaves.extend(node)
                return len(leaves) - 1, 1
            mode, feature, value, nan_way, yes, no = node
            links = (*add(yes), *add(no))
            if mode == "MEMBER":
                members.extend([*value, np.nan])
                value = 0
            nodes.append(([*TESTS].index(mode), value, feature, nan_way, *links))
            return len(nodes) - 1, 0

        whole = [t if isinstance(t, tuple) else ("LT", 0, 0, 0, t, t) for t in self.trees]
        roots = [add(tree)[0] for tree in whole]
        modes, splits, *others = zip(*nodes, strict=True)
        names = "featureids missing_value_tracks_true truenodeids trueleafs falsenodeids falseleafs"
        targets, weights = zip(*leaves, strict=True)
        reals = {"nodes_splits": splits, "leaf_weights": weights, "membership_values": members}
        return "TreeEnsemble", {
            **{f"nodes_{name}": each for name, each in zip(names.split(), others, strict=True)},
            **{name: numpy_helper.from_array(np.array(v, self.dtype)) for name, v in reals.items()},
            "nodes_modes": numpy_helper.from_array(np.array(modes, np.uint8)),
            "leaf_targetids": targets,
            "tree_roots": roots,
            "aggregate_function": [*AGGREGATES].index(aggregate),
        }


def model_of(op_type, attributes, x, outputs=("y",)):
    node = helper.make_node(op_type, ["x"], outputs, "trees", domain=ML, **attributes)
    model = make_model([node], {"x": x}, outputs, ml_opset=5 if op_type == "TreeEnsemble" else 3)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    return model


def check(forest, encode, dtype, aggregate, monkeypatch):
    op_type, attributes = encode(aggregate)
    x = forest.inputs(1100, dtype)
    model = model_of(op_type, {**attributes, "n_targets": forest.targets}, x)
    (reference,) = interpret(model, {"x": x})
    np.testing.assert_allclose(reference, forest.predict(x, aggregate), 1e-7)
    for isa in instruction_sets():
        monkeypatch.setenv("FERRULE_ISA", isa)
        engine = ferrule.build(model, threads=2)
        for rows in (0, 1, 5, 11, 12, 13, 40, 257, len(x)):
            assert_close(engine.run({"x": x[:rows]})["y"], reference[:rows], 0)


# Either side of each limit on a swept tree's leaves.
@pytest.mark.parametrize("leaves", [2, 16, 17, 32, 33, 130, 256, 257, 900])
@pytest.mark.parametrize(("targets", "votes"), [(1, 1), (3, 0), (5, 5), (40, 1)])
def test_each_size_of_tree_and_way_of_voting(leaves, targets, votes, monkeypatch):
    modes = (*TESTS,)[: 6 if leaves % 2 else 4]
    forest = Forest(
        leaves, max(3000 // leaves, 14) % 211, leaves, np.float32, targets, votes, modes
    )
    check(forest, forest.older, np.float32, "SUM", monkeypatch)


@pytest.mark.parametrize("aggregate", AGGREGATES)
@pytest.mark.parametrize("thresholds", [np.float32, np.float64])
def test_each_type_and_aggregate(thresholds, aggregate, monkeypatch):
    forest = Forest(1, 90, 20, thresholds, targets=60, votes=2)
    for dtype in (np.float32, np.float64):
        check(forest, forest.older, dtype, aggregate, monkeypatch)
    forest = Forest(2, 25, 20, thresholds, targets=2, modes=(*TESTS,))
    check(forest, forest.newer, thresholds, aggregate, monkeypatch)


def test_a_row_gets_the_same_bits_in_any_batch(tmp_path):
    forest = Forest(3, 300, 30, np.float32, modes=("LEQ",))
    op_type, attributes = forest.older("SUM")
    attributes["target_weights"] = (np.array(attributes["target_weights"]) / 7).tolist()
    x = forest.inputs(2000, np.float32)
    engine = reloaded(ferrule.build(model_of(op_type, {**attributes, "n_targets": 1}, x)), tmp_path)
    together = engine.run({"x": x})["y"]
    for rows in (1, 20):
        apart = [engine.run({"x": part})["y"] for part in x.reshape(-1, rows, FEATURES)]
        assert_close(np.concatenate(apart), together, 0)


def chain(length, **changes):
    """Both ways from each branch lead to the next, so that there are 2^length paths."""
    following = [*range(1, length), length, 0, 0]
    return {
        "nodes_treeids": [0] * (length + 2),
        "nodes_nodeids": range(length + 2),
        "nodes_modes": ["BRANCH_LEQ"] * length + ["LEAF"] * 2,
        "nodes_featureids": [1] * (length + 2),
        "nodes_values": [0.0] * (length + 2),
        "nodes_truenodeids": following,
        "nodes_falsenodeids": [*following[: length - 1], length + 1, 0, 0],
        "target_treeids": [0, 0],
        "target_nodeids": [length, length + 1],
        "target_ids": [0, 0],
        "target_weights": [1.0, 2.0],
        "n_targets": 1,
        **changes,
    }


@pytest.mark.parametrize("length", [3, 100_000])
def test_branches_may_share_children_to_any_depth(length):
    x = np.tile(np.array([[0, -1], [0, 1]]), (150, 1))
    engine = ferrule.build(model_of("TreeEnsembleRegressor", chain(length), x))
    assert engine.run({"x": x})["y"].ravel().tolist() == [1, 2] * 150


def test_a_tree_with_more_columns_than_small_nodes_can_name():
    x = np.random.default_rng(0).standard_normal((30, 6000)).astype(np.float32)
    attributes = chain(6000, nodes_featureids=[*range(6000), 0, 0])
    engine = ferrule.build(model_of("TreeEnsembleRegressor", attributes, x))
    for rows in (x[:1], x):
        assert engine.run({"x": rows})["y"].ravel().tolist() == (1 + (rows[:, -1] > 0)).tolist()


def classifier(weights, **more):
    """A model of one branch, and a row for each of its leaves."""
    lists = {name.replace("target_", "class_"): each for name, each in chain(1).items()}
    del lists["n_targets"]
    lists |= {"class_weights": weights, "classlabels_strings": ["no", "yes"], **more}
    x = np.array([[0, -1], [0, 1]], np.float32)
    return model_of("TreeEnsembleClassifier", lists, x, ["label", "scores"]), {"x": x}


@pytest.mark.parametrize(
    ("weights", "more"),
    [
        ([0.2, 0.7], {}),
        ([-0.2, 0.7], {}),
        ([-0.2, 0.7], {"post_transform": "LOGISTIC", "base_values": [0.1]}),
        ([-0.2, 0.7], {"post_transform": "SOFTMAX", "class_ids": [1, 1]}),
    ],
)
def test_two_classes_follow_the_converters_convention(weights, more):
    model, feeds = classifier(weights, **more)
    assert_close([*ferrule.build(model).run(feeds).values()], run_ort(model, feeds))


def test_of_two_classes_with_a_score_each_the_larger_wins():
    model, feeds = classifier([0.25, 0.75], class_ids=[0, 1])
    outputs = ferrule.build(model).run(feeds)
    assert outputs["label"].tolist() == ["no", "yes"]
    assert outputs["scores"].tolist() == [[0.25, 0], [0, 0.75]]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"nodes_truenodeids": [1, 2, 1, 0, 0]}, "leads back to itself"),
        ({"nodes_truenodeids": [1, 0, 3, 0, 0]}, "leads back to itself"),
        ({"nodes_truenodeids": [1, 2, 9, 0, 0]}, "tree 0 has no node 9"),
        ({"nodes_nodeids": [0, 1, 2, 3, 3]}, "two nodes 3"),
        ({"nodes_featureids": [0, 0, 7, 0, 0]}, "read 8 features, but its input has 2"),
        ({"nodes_featureids": [0, -1, 0, 0, 0]}, "nodes_featureids holds -1"),
        ({"nodes_values": [0.0]}, "nodes_values has 1 entries"),
        ({"nodes_modes": ["BRANCH"] * 5}, 'no node mode "BRANCH"'),
        ({"target_ids": [0, 1]}, "target_ids holds 1"),
        ({"base_values": [1.0, 2.0]}, "2 base_values"),
    ],
)
def test_a_broken_tree_is_named(changes, cause):
    model = model_of("TreeEnsembleRegressor", chain(3, **changes), np.zeros((1, 2), np.float32))
    with pytest.raises(ferrule.Error, match=f'"trees".*{cause}'):
        ferrule.build(model)

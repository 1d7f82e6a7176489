"""Models and measures for the tests of lower precisions.

The models are so small that no timing of theirs can make a build keep a layer in fp32 for speed.
"""

import numpy as np
from onnx import helper
from support import make_model

import ferrule

WIDTH = 64


def chain(factors=None, count=10):
    """Dense layers "fc0" and so on, of which some have their weights multiplied by a factor."""
    numbers = np.random.default_rng(0)
    nodes, constants, x = [], {}, "x"
    for name in (f"fc{i}" for i in range(count)):
        weights = np.linalg.qr(numbers.standard_normal((WIDTH, WIDTH)))[0]
        constants[f"{name}.w"] = (weights * (factors or {}).get(name, 1)).astype(np.float32)
        nodes.append(helper.make_node("MatMul", [x, f"{name}.w"], [f"{name}.y"], name))
        nodes.append(helper.make_node("LeakyRelu", [f"{name}.y"], [x := f"{name}.z"], alpha=0.7))
    return make_model(nodes, rows(1)[0], [x], constants)


def rows(count, seed=1, scale=1):
    numbers = np.random.default_rng(seed).standard_normal((count, 4, WIDTH)) * scale
    return [{"x": x} for x in numbers.astype(np.float32)]


def like(feeds, count, seed=1):
    """Other inputs for one of the small networks."""
    numbers = np.random.default_rng(seed)
    return [
        {
            name: x if name == "mask" else numbers.permutation(x.ravel()).reshape(x.shape)
            for name, x in feeds.items()
        }
        for _ in range(count)
    ]


def relative_error(actual, expected):
    return float(np.linalg.norm(actual.astype(float) - expected) / np.linalg.norm(expected))


def worst_error(engine, model, samples):
    exact = ferrule.build(model, threads=1)
    return max(
        relative_error(engine.run(sample)[name], expected)
        for sample in samples
        for name, expected in exact.run(sample).items()
    )


def build(model, **options):
    """An engine, and the notices of its build."""
    notices = []
    return ferrule.build(model, threads=1, on_notice=notices.append, **options), notices


def load(content, **options):
    notices = []
    return ferrule.load(content, threads=1, on_notice=notices.append, **options), notices

"""An engine is exact wherever direct arithmetic is, as in counting or a window of zeros."""

import numpy as np
import pytest
from small_networks import Network
from support import instruction_sets, run_engine

import ferrule


def ones(*shape):
    return np.ones(shape, np.float32)


MEANS = {
    "convolution over 49": lambda n: n("Div", n("Conv", "x", ones(1, 1, 7, 7)), 49.0),
    "matmul over 41": lambda n: n("Div", n("MatMul", "x", ones(41, 8)), 41.0),
    "convolution times a ninth": lambda n: n("Mul", n("Conv", "x", ones(1, 1, 3, 3)), 1 / 9),
    "pool": lambda n: n("AveragePool", "x", kernel_shape=[11, 11]),
    "columns": lambda n: n("ReduceMean", "x", axes=[2]),
    "rows": lambda n: n("ReduceMean", "x", axes=[3]),
}


@pytest.mark.parametrize("instruction_set", instruction_sets())
@pytest.mark.parametrize("mean", MEANS)
def test_the_mean_of_ones_is_one(mean, instruction_set, monkeypatch):
    monkeypatch.setenv("FERRULE_ISA", instruction_set)
    n = Network(x=ones(2, 1, 41, 41))
    model, feeds = n.finish(MEANS[mean](n))
    np.testing.assert_array_equal(run_engine(ferrule.build(model), feeds)[0], 1)


def test_a_filter_of_ones_counts_a_mask():
    mask = np.random.default_rng(0).random((1, 32, 30, 30)) < 0.5
    n = Network(x=mask.astype(np.float32))
    model, feeds = n.finish(n("Conv", "x", ones(32, 32, 3, 3)))
    counts = np.lib.stride_tricks.sliding_window_view(mask.sum(1), (3, 3), (1, 2)).sum((3, 4))
    assert (run_engine(ferrule.build(model), feeds)[0] == counts).all()


def test_in_int8_a_window_of_zeros_gives_zero():
    n = Network(x=np.random.default_rng(0).random((1, 8, 9, 9), np.float32))
    model, feeds = n.finish(n("Conv", "x", n.weights(8, 8, 3, 3)))
    engine = ferrule.build(model, precision="int8", calibrate=[feeds] * 2)
    assert not run_engine(engine, {"x": 0 * feeds["x"]})[0].any()

"""ONNX's node tests and random graphs, as each GPU back end runs them."""

from collections import Counter

import test_onnx_suite
from differential import checker
from differential.generator import generate
from onnx_cases import run_case
from support import interpret, run_engine

import ferrule

# Long tests are cut into so many, for processes to share.
SHARDS = 16


def check_node_tests(device, shard):
    failures = {}
    names = sorted(test_onnx_suite.CASES.keys() - test_onnx_suite.FAILING.keys())
    for name in names[shard::SHARDS]:
        try:
            run_case(test_onnx_suite.CASES[name], device.upper())
        except Exception as error:
            failures[name] = str(error)
    assert not failures, "\n".join(f"{name}: {text:.600}" for name, text in failures.items())


def check_random_graphs(device, shard, first, count):
    for case in map(generate, range(first + shard, first + count, SHARDS)):
        shapes = {name: x.shape for name, x in case.feeds[0].items()}
        engine = ferrule.build(
            case.served_model, device=device, precision="fp32", opt_shapes=shapes
        )
        for feeds in case.feeds * 2:
            who = f"with --seed {case.seed}, the GPU"
            expected = interpret(case.model, feeds)
            actual = run_engine(engine, case.served(feeds))
            checker.compare_engine(case, feeds, actual, expected, who, Counter())

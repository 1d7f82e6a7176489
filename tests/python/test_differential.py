"""pytest tests/python/test_differential.py -s --graphs 20000 --seed 0"""

from collections import Counter

import numpy as np
import pytest
from differential import checker, halves
from differential.generator import generate
from locations import BUILD
from support import interpret

MOST_FAILURES = 10


def test_random_graphs(request):
    first, count = request.config.getoption("seed"), request.config.getoption("graphs")
    counts, failures = Counter(), []
    folder = BUILD / "differential"
    folder.mkdir(exist_ok=True)
    for seed in range(first, first + count):
        (folder / "last_seed").write_text(f"{seed}\n")  # After a crash, this is the only clue.
        try:
            case = generate(seed)
        except Exception as error:
            raise AssertionError(f"--seed {seed} --graphs 1 cannot be generated") from error
        counts.update(graphs=1, nodes=len(case.nodes))
        if failure := checker.failure_of(case, counts):
            small = checker.shrink(case)
            checker.save(case, folder / str(seed))
            checker.save(small, folder / f"{seed}_small")
            failures.append(
                f"--seed {seed} --graphs 1: {failure}\nshrunk, as {folder}/{seed}_small: "
                f"{checker.failure_of(small)}\n"
                f"{checker.outline(small)}"
            )
            if len(failures) == MOST_FAILURES:
                break
    print(dict(counts))
    if failures:
        pytest.fail("\n\n".join(failures), pytrace=False)
    # The allowance for ill-conditioned outputs must stay the exception.
    for outputs in [name for name in counts if name.startswith("outputs")]:
        assert counts[f"ill-conditioned {outputs}"] <= 5 + 0.01 * counts[outputs], outputs


def test_a_seed_always_gives_the_same_model():
    assert all(generate(seed).model == generate(seed).model for seed in range(10))


def test_a_small_error_in_one_element_is_noticed():
    tried = noticed = 0
    for case in map(generate, range(50)):
        expected = interpret(case.model, case.feeds[0])
        wrong = [x.copy() for x in expected]
        if np.any(wrong[0]):
            wrong[0].flat[-1] += 3e-4 * np.abs(wrong[0]).max()
            tried += 1
            try:
                checker.compare(case, case.feeds[0], wrong, expected, "a test", Counter())
            except AssertionError:
                noticed += 1
    assert noticed >= 0.9 * tried > 30


def test_an_error_in_a_small_element_beside_large_ones_is_noticed():
    tried = noticed = 0
    for case in map(generate, range(100)):
        expected = interpret(case.model, case.feeds[0])
        sizes = np.abs(expected[0]).ravel()
        if case.builder.draws.is_uneven and sizes.size and sizes.min() < 1e-4 * sizes.max():
            wrong = [x.copy() for x in expected]
            wrong[0].flat[sizes.argmin()] += 1e-5 * sizes.max()
            checker.compare(case, case.feeds[0], wrong, expected, "a test", Counter())
            tried += 1
            try:
                checker.compare_each_element(case, case.feeds[0], wrong, expected, "a test")
            except AssertionError:
                noticed += 1
    assert noticed >= 0.5 * tried > 5


def test_float16_is_allowed_one_rounding_and_no_more():
    exact = np.array([1 + 2**-12, 1 + 2**-12, 7e4, 6e4], np.float32)
    given = np.array([1, 1 + 2**-10, np.inf, np.inf], np.float16)
    assert (halves.unrounded(given, exact) == exact).tolist() == [True, False, True, False]

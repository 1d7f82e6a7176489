"""The Paddle.js unit files and whole models, on WebGPU in Chromium."""

import json

import numpy as np
import pytest
from locations import SHARED
from paddlejs_cases import read_cases
from playwright.sync_api import Error as PageError
from remote import RemoteEngine, open_page, to_page
from test_paddlejs import PACKED, REFUSALS

CASES = {case.name: case for case in read_cases(SHARED)}
# SwiftShader takes minutes over the shaders of a whole model, so --all-models adds those, and the
# other unit files.
QUICK = [
    "unit-v1/jest/model.test.split.json",
    "unit-v1/model.test.conv2d.json",
    "unit-v1/model.test.reshape.json",
    "unit-v2/arg_max.json",
    "unit-v2/elementwise_div.json",
    "unit-v2/max_pool2d_with_index.json",
    "unit-v2/pad3d.json",
]
# Every other file runs wholly on the GPU. One that only renames or reshapes has no step.
NOT_ON_THE_GPU = {
    "unit-v1/jest/model.test.reshape.json": set(),
    "unit-v1/jest/model.test.softmax.json": set(),
    "unit-v1/model.test.reshape.json": set(),
    "unit-v2/flatten.json": set(),
    "unit-v2/squeeze2.json": set(),
    "unit-v2/unsqueeze2.json": set(),
    "unit-v2/max_pool2d_with_index.json": {"cpu"},
    "unit-v2/nearest_interp.json": {"cpu"},
}


def pytest_generate_tests(metafunc):
    if "name" in metafunc.fixturenames:
        usable = [name for name, case in CASES.items() if case.is_usable]
        metafunc.parametrize("name", usable if metafunc.config.getoption("all_models") else QUICK)


@pytest.fixture(scope="module")
def module_tab(gpu_browser, site):
    return open_page(gpu_browser, site)


@pytest.fixture
def open_case(module_tab, site, shared):
    """Chromium logs each validation error that the engine does not catch and throw."""
    logged = []

    def log(message):
        # The reader looks for each form of weight file, and throws if one that it needs is missing.
        if "status of 404" not in message.text:
            logged.append(message.text)

    def open_case(case):
        url = f"{site.mount('shared', shared)}/{case.path.relative_to(shared)}"
        return RemoteEngine(module_tab, url, device="webgpu")

    module_tab.on("console", log)
    yield open_case
    module_tab.remove_listener("console", log)
    assert not logged


def test_a_file_gives_the_manifests_values(name, open_case):
    case = CASES[name]
    engine = open_case(case)
    feeds = case.feeds()
    if not feeds:
        case.check(engine.run({}))
        held = engine.page.evaluate("engine.inputsWithDefaults")
        feeds = case.held_inputs({each["name"]: each["shape"] for each in held})
    case.check(engine.run(feeds))
    steps = engine.page.evaluate(
        "(text) => engine.profile(decode(text))",
        json.dumps({name: to_page(value) for name, value in feeds.items()}),
    )
    assert {step["device"] for step in steps} == NOT_ON_THE_GPU.get(name, {"webgpu"})


def test_the_unusable_files_are_refused(open_case):
    for name, cause in REFUSALS.items():
        with pytest.raises(PageError, match=cause):
            open_case(CASES[name])


def test_a_packed_output_is_its_input(open_case):
    (y,) = open_case(CASES[PACKED]).run({}).values()
    np.testing.assert_array_equal(y, np.arange(1, 13).reshape(1, 1, 6, 2))

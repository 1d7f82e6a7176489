import shutil

import pytest
from command import Command
from locations import BUILD, SHARED, lacking

pytest.register_assert_rewrite("support")


def pytest_addoption(parser):
    parser.addoption("--graphs", type=int, default=1000, help="how many random graphs to check")
    parser.addoption("--seed", type=int, default=0, help="the seed of the first random graph")
    parser.addoption(
        "--all-models", action="store_true", help="run the slow cases on WebGPU in Chromium too"
    )


def pytest_report_header():
    return f"ferrule: {BUILD}"


@pytest.fixture(scope="session")
def shared():
    """The folder of test data beside the checkout."""
    if not SHARED.is_dir():
        lacking(f"no test data at {SHARED}")
    return SHARED


@pytest.fixture(scope="session")
def cli():
    """The path of the `ferrule` command."""
    path = BUILD / "python/ferrule/ferrule"
    assert path.exists(), f"the command has not been built in {BUILD}"
    return path.resolve()


@pytest.fixture
def ferrule_command(cli, tmp_path, monkeypatch):
    """The command, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return Command(cli)


# Not session-scoped, because other tests cannot start an event loop while Playwright's is running.
@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright  # A GPU's machine need not have it.

    path = shutil.which("chromium") or lacking("there is no chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)

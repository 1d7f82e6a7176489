"""Tests of build/windows under Wine. scripts/test-windows runs them."""

import os
import sys
import zipfile

import pytest
from locations import ROOT, SHARED, lacking
from wine import PACKAGE, Command

# The models for the program that tests the C library on Linux.
sys.path.append(str(ROOT / "tests/python/ortapi"))
pytest.register_assert_rewrite("support")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="use only the best instruction set")


def pytest_configure():
    if "WINEPREFIX" not in os.environ:
        raise pytest.UsageError("run these tests with scripts/test-windows")


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        lacking(f"no test data at {SHARED}")
    return SHARED


@pytest.fixture(scope="session")
def package(tmp_path_factory):
    """The zip's content, so that the tests use what a user gets."""
    folder = tmp_path_factory.mktemp("package") / "Ferrule é模"
    (archive,) = PACKAGE.glob("*.zip")
    zipfile.ZipFile(archive).extractall(folder)
    return folder


@pytest.fixture
def command(package, tmp_path, monkeypatch):
    """ferrule.exe, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return Command(package / "ferrule.exe")

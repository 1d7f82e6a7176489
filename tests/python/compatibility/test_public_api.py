import shutil

import public_api
import pytest
from locations import lacking


@pytest.fixture(scope="module")
def surface():
    return public_api.surface(shutil.which("tsc") or lacking("there is no tsc on the PATH"))


def test_nothing_public_has_gone_or_changed(surface):
    gone = sorted(public_api.listed() - surface)
    assert not gone, "programs may use these: keep them, and add an overload, a field or a keyword"


def test_nothing_has_become_public_by_accident(surface):
    new = sorted(surface - public_api.listed())
    assert not new, "these would stay for good. If that is meant, run public_api.py"

"""Large models: `pytest tests/models`, in a run of its own and with a release build."""

import locations  # noqa: F401
import pytest

pytest.register_assert_rewrite("support")

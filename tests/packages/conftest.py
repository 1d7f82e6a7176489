"""Published packages: `scripts/check-full packages` installs them and runs these tests."""

import locations  # noqa: F401

"""Published packages: `scripts/check-full packages` installs them and runs these tests."""

import sys

from locations import ROOT

# The benchmark times the same programs.
sys.path.append(str(ROOT / "bench"))

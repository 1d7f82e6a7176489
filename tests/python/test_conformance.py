"""The node tests on the reference kernels, as a check of the shape rules and the writer too."""

import os
import re
import runpy
import subprocess

from locations import BUILD, ROOT
from onnx_cases import failing_tests

RUNNER = os.environ.get("FERRULE_CONFORMANCE", BUILD / "tests/ferrule_conformance")


def test_only_the_listed_node_tests_fail(tmp_path):
    script = runpy.run_path(str(ROOT / "tests/conformance/write_node_tests.py"))
    count = script["write_node_tests"](tmp_path)
    result = subprocess.run([RUNNER, "--rewrite", tmp_path], capture_output=True, text=True)
    assert result.stdout.endswith(f" of {count} passed\n"), result.stderr
    assert not result.stderr
    failures = dict(re.findall(r"^FAIL (\S+): (.*)", result.stdout, re.MULTILINE))
    # These tests decompose LogSoftmax, yet need more precision than its operators give one by one.
    # An engine passes them because it fuses the operators again.
    decomposed = "test_logsoftmax_small_log_probability_.*_expanded.*"
    listed = {*failing_tests(), *(name for name in failures if re.fullmatch(decomposed, name))}
    assert {name: why for name, why in failures.items() if name not in listed} == {}

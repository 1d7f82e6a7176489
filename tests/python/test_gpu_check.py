"""scripts/gpu-check, from its pack and on the stand-in for a GPU."""

import contextlib
import math
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from locations import BUILD, ROOT, lacking
from small_networks import Network

sys.path += [str(ROOT / "scripts"), str(ROOT / "bench")]
import gpu_parts
from gpu import Case
from gpu_parts import Command, Part, run_together


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    """Packing fails if the result is too large."""
    for name in ("lib/libferrule_cuda.so", "tests/ortapi_client", "lib/libwgpu_native.so"):
        if not (BUILD / name).exists():
            lacking(f"the build has no {name}")
    folder = tmp_path_factory.mktemp("pack")
    subprocess.run([sys.executable, ROOT / "scripts/gpu_pack.py", BUILD, BUILD, folder], check=True)
    return folder


def check(pack, folder, *arguments, **variables):
    """The exit status, each part's result and notes, and the report."""
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        [ROOT / "scripts/gpu-check", *arguments, "--standin", "--from", pack, "--report=report.md"],
        cwd=folder,
        env=inherited | {"FERRULE_TORCH_PYTHON": sys.executable} | variables,
        check=False,
    )
    report = (folder / "report.md").read_text()
    rows = re.findall(r"^\| (\w+) \| ([a-z ]+) \| \d+ \| (.*) \|$", report, re.M)
    return done.returncode, {name: (result, note) for name, result, note in rows}, report


def test_every_part_runs_from_the_pack_or_says_why_not(pack, tmp_path):
    n = Network(x=np.zeros((1, 16), np.float32), mask=np.ones((1, 8), np.int64))
    model, _ = n.finish(n("Mul", n.dense("x", 16, 8), n("Cast", "mask", to=1)))
    for value in model.graph.input:
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    onnx.save(model, tmp_path / "tiny.onnx")
    options = ["--models=tiny.onnx", "--batches=7", "--precisions", "fp16", "fp32"]
    few = ["--only=example or inspect", "--part-seconds=600"]
    chosen = "GpuResize.*:Enqueue.*"
    status, parts, report = check(pack, tmp_path, *options, *few, GTEST_FILTER=chosen)

    passed = ["tests", "operators", "onnxruntime", "pictures", "webgpu", "webgpu_speed", "cpu"]
    skipped = ["pytorch", "memcheck", "racecheck", "benchmark"]
    results = {name: result for name, (result, _) in parts.items()}
    assert results == dict.fromkeys(passed, "passed") | dict.fromkeys(skipped, "skipped"), report
    assert status == 0
    assert "skipped" not in parts["tests"][1]
    assert all("needs a real GPU" in parts[name][1] for name in skipped)
    assert all(re.match(r"[1-9]\d* passed", parts[name][1]) for name in passed[:-2])
    errors = re.findall(r"^\| tiny, batch 7, (\w+) \| [\d.]+ \|[ |]+(\S+e-\d+) ", report, re.M)
    (fp16, larger), (fp32, smaller) = errors
    assert (fp16, fp32) == ("fp16", "fp32")
    assert float(smaller) < 1e-5 < float(larger) < 1e-2
    assert re.search(r"^\| \w+ \| cuda \w+ \| .*\[7x16\]", report, re.M)
    assert re.search(r"^\| \w+ \| webgpu \w+ \| .*\[7x16\]", report, re.M)
    assert re.search(r"^\| tiny, batch 7, fp32( \| [\d.]+){4} \| \S+ \|  \|$", report, re.M)
    assert re.search(r"^\| tiny \| 1 \| [\d.]+ \| [\d.]+ \|", report, re.M)


def test_a_failure_is_reported_and_later_parts_still_run(pack, tmp_path):
    (tmp_path / "broken.onnx").write_text("This is no model.")
    variables = {"GTEST_FILTER": "GpuResize.*", "FERRULE_STANDIN_FAULT": "no_driver"}
    status, parts, report = check(
        pack, tmp_path, "tests", "benchmark", "--models=broken.onnx", **variables
    )
    assert (status, parts["tests"]) == (1, ("failed", "1 failed"))
    assert parts["benchmark"] == ("failed", "exit status 1")
    assert "no NVIDIA driver" in report


def shell_part(script, limit=600):
    return Part("part", [Command(["sh", "-c", script])], limit)


def test_a_time_out_is_no_failure_and_ends_all_that_the_part_started(tmp_path, monkeypatch):
    monkeypatch.setattr(gpu_parts, "GRACE_SECONDS", 0.1)
    child = tmp_path / "child"
    stuck = shell_part(f"trap '' INT; sleep 600 & echo $! > {child}; echo begun; wait", 2)
    others = [shell_part(script) for script in ("exit 124", "kill -KILL $$", "true")]
    list(run_together([stuck, *others], math.inf))
    assert [part.result for part in (stuck, *others)] == ["timed out", "failed", "failed", "passed"]
    assert "begun" in stuck.text
    command_line = Path(f"/proc/{child.read_text().strip()}/cmdline")
    deadline = time.monotonic() + 60
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        while command_line.read_bytes():
            assert time.monotonic() < deadline

    (overdue,) = run_together([shell_part("true")], time.monotonic())
    assert overdue.result == "timed out"


def test_a_part_whose_tests_all_skip_has_not_passed():
    script = "echo 'SKIPPED [2] test_it.py:3: no GPU'; echo '2 skipped in 0.01s'"
    (part,) = run_together([shell_part(script)], math.inf)
    assert (part.result, part.note) == ("skipped", "no GPU")


@pytest.mark.parametrize(
    ("batch", "precision", "ratio", "error", "problems"),
    [
        (1, "fp16", 1.21, 0.019, []),
        (1, "fp16", 1.19, 0.01, ["too slow"]),
        (32, "fp16", 1.01, 0.021, ["less accurate"]),
        (32, "fp16", 0.99, math.nan, ["Ferrule is wrong", "too slow"]),
        (1, "fp32", 0.99, 1e-5, ["PyTorch is wrong", "too slow"]),
    ],
)
def test_the_benchmarks_verdict(batch, precision, ratio, error, problems):
    times, errors = {"Ferrule": 1, "PyTorch": ratio}, {"Ferrule": error, "PyTorch": 0.01}
    assert Case("resnet50", batch, precision, times, errors).problems() == problems

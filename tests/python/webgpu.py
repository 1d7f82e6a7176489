"""What the tests of the WebGPU back end share."""

import json
import subprocess

import pytest
from locations import BUILD, lacking

import ferrule.backend


def require_an_adapter():
    if not ferrule.backend.supports_device("WEBGPU"):
        lacking("there is no WebGPU adapter: it needs PyPI's wgpu, and a Vulkan driver")


@pytest.fixture(autouse=True, scope="module")
def _needs_an_adapter():
    require_an_adapter()


def steps_of(engine, folder):
    """The steps as `inspect` lists them."""
    engine.save(folder / "saved.engine")
    command = [BUILD / "bin/ferrule", "inspect", folder / "saved.engine", "--json"]
    return json.loads(subprocess.check_output(command))["steps"]


def assert_detects_as_the_cpu_does(cli, shared, name):
    """Returns the number of boxes."""

    def frames(device):
        command = [cli, "detect", shared / "models/yolox_nano.onnx", "--preset", "yolox", "--json"]
        lines = subprocess.check_output([*command, shared / "media" / name, "--device", device])
        return [json.loads(line)["detections"] for line in lines.splitlines()]

    expected = frames("cpu")
    for found, wanted in zip(frames("webgpu"), expected, strict=True):
        assert [each["label"] for each in found] == [each["label"] for each in wanted]
        for a, b in zip(found, wanted, strict=True):
            # The command rounds what it prints.
            assert a["score"] == pytest.approx(b["score"], abs=2e-4)
            assert a["box"] == pytest.approx(b["box"], abs=0.11)
    return sum(map(len, expected))

"""What the tests of the WebGPU back end share."""

import json
import subprocess

import ferrule.backend
import pytest
from locations import BUILD, lacking


@pytest.fixture(autouse=True, scope="module")
def _needs_an_adapter():
    if not ferrule.backend.supports_device("WEBGPU"):
        lacking("there is no WebGPU adapter: it needs PyPI's wgpu, and a Vulkan driver")


def steps_of(engine, folder):
    """The steps as `inspect` lists them."""
    engine.save(folder / "saved.engine")
    command = [BUILD / "bin/ferrule", "inspect", folder / "saved.engine", "--json"]
    return json.loads(subprocess.check_output(command))["steps"]

"""The C++ client of tests/ortapi, which is built with AddressSanitizer for the real library."""

import re
import shutil

import pytest
from locations import BUILD
from ort_models import write_client_models
from ort_releases import LIBRARY, NEW, libraries, present, run
from standin import STANDIN


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    write_client_models(folder)
    return folder


def passed(models, library_folder, tests, **variables):
    """The tests that pass. Fails if any test fails, or if the loader or the sanitizer complains."""
    client = present(BUILD / "tests/ortapi_client", "run scripts/test")
    variables = {"FERRULE_CUDA_LIBRARY": models / "absent.so"} | variables
    output = run(
        [client, f"--gtest_filter={tests}"], models, LD_LIBRARY_PATH=library_folder, **variables
    )
    return re.findall(r"\[ +OK \] (\S+)", output)


def test_the_client_passes_on_ferrule(models):
    assert "FerruleSessions.OpenEngineFiles" in passed(models, LIBRARY.parent, "-Cuda.*")


def test_the_client_expects_what_the_real_library_does(models):
    # ONNX Runtime leaks its record of the CPU's features.
    tests = passed(models, libraries(NEW), "-Cuda.*:Ferrule*", ASAN_OPTIONS="detect_leaks=0")
    assert "Runs.MayBeAsynchronous" in tests


def test_preloading_wins_over_the_real_library(models):
    tests = ["FerruleSessions.OpenEngineFiles"]
    # The sanitizer would otherwise insist on being loaded first.
    options = "verify_asan_link_order=0"
    assert passed(models, libraries(NEW), *tests, LD_PRELOAD=LIBRARY, ASAN_OPTIONS=options) == tests


def test_the_cuda_provider_on_the_standin(models):
    standin = present(STANDIN, "the build found no CUDA toolkit")
    assert passed(models, LIBRARY.parent, "Cuda.*", FERRULE_CUDA_LIBRARY=standin)


def test_the_plugin_is_found_one_folder_up_as_installed(models, tmp_path):
    (tmp_path / "libferrule_cuda.so").symlink_to(
        present(STANDIN, "the build found no CUDA toolkit")
    )
    (tmp_path / "lib").mkdir()
    shutil.copy(LIBRARY, tmp_path / "lib")
    assert passed(models, tmp_path / "lib", "Cuda.IsListed*", FERRULE_CUDA_LIBRARY="")

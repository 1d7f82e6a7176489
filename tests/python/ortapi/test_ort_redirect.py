"""Programs that bring their own ONNX Runtime get Ferrule's under `python -m ferrule.ort --exec`."""

import os
import shutil
import subprocess
import sys

import pytest
from ort_models import affine
from ort_releases import LIBRARY, OLD, compile_program, headers, libraries, run

LAUNCHER = [sys.executable, "-m", "ferrule.ort", "--exec"]
OPENER = """
#include <dlfcn.h>
#include <onnxruntime_c_api.h>
#include <cstdio>
int main(int count, char** paths) {
  for (int i = 1; i < count; ++i) {
    void* library = dlopen(paths[i], RTLD_NOW);
    if (library == nullptr) return std::puts(dlerror());
    auto* base = reinterpret_cast<decltype(&OrtGetApiBase)>(dlsym(library, "OrtGetApiBase"));
    std::puts(base()->GetApi(1)->GetBuildInfoString());
  }
}
"""
LINKED = """
#include <onnxruntime_cxx_api.h>
#include <cstdio>
int main() {
  Ort::Env environment(ORT_LOGGING_LEVEL_ERROR);
  Ort::Session session(environment, "model.onnx", {});
  std::puts(Ort::GetApi().GetBuildInfoString());
}
"""
REAL = f"libonnxruntime.so.{OLD}"


def linked_to_the_real_library():
    folder = libraries(OLD)
    return [
        "-I",
        headers(OLD),
        "-L",
        folder,
        "-lonnxruntime",
        f"-Wl,--disable-new-dtags,-rpath,{folder}",
    ]


@pytest.fixture(scope="module")
def opener(tmp_path_factory):
    return compile_program(OPENER, tmp_path_factory.mktemp("opener") / "opener", "-I", headers(OLD))


@pytest.fixture(scope="module")
def linked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("linked")
    model = affine()
    model.ir_version, model.opset_import[0].version = 8, 17
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return compile_program(LINKED, folder / "linked", *linked_to_the_real_library())


def errors_of(command, folder=None, **variables):
    variables = os.environ | {name: str(value) for name, value in variables.items()}
    done = subprocess.run(
        command, cwd=folder, env=variables, capture_output=True, text=True, check=True
    )
    return done.stderr


def test_a_program_that_finds_the_library_through_its_rpath(linked):
    assert "Ferrule" not in run([linked], linked.parent)
    assert "Ferrule" in run([*LAUNCHER, linked], linked.parent)
    said = errors_of([*LAUNCHER, linked], linked.parent, FERRULE_LOG_SESSIONS=1)
    assert "model.onnx in place of ONNX Runtime's C library" in said


@pytest.mark.parametrize(
    ("name", "is_replaced"),
    [
        ("libonnxruntime.so", True),
        (REAL, True),
        ("libonnxruntime-0a1b2c3d.so.1.15.1", True),
        ("libonnxruntime-genai.so", False),
        ("libonnxruntime_providers_shared.so", False),
        ("libonnxruntime4j_jni.so", False),
        ("libonnxruntime.so.backup", False),
    ],
)
def test_a_program_that_opens_the_library_by_its_path(opener, tmp_path, name, is_replaced):
    (tmp_path / name).symlink_to(libraries(OLD) / REAL)
    assert ("Ferrule" in run([*LAUNCHER, opener, tmp_path / name])) == is_replaced


def test_a_second_library_asks_for_it_by_another_name_and_with_versions(opener, tmp_path):
    source = "#include <onnxruntime_c_api.h>\nconst void* base() { return OrtGetApiBase(); }"
    plugin = compile_program(
        source, tmp_path / "plugin", "-shared", "-fPIC", *linked_to_the_real_library()
    )
    for paths in [("libonnxruntime.so", plugin), (plugin, "libonnxruntime.so")]:
        assert run([*LAUNCHER, opener, *paths]).count("Ferrule") == 2


def test_a_preloaded_library_says_that_it_was_passed_over(opener, linked, tmp_path):
    real = libraries(OLD) / REAL
    assert f"loaded {real}, and never used Ferrule's" in errors_of(
        [opener, real], LD_PRELOAD=LIBRARY
    )
    assert errors_of([linked], linked.parent, LD_PRELOAD=LIBRARY) == ""
    assert errors_of([opener], LD_PRELOAD=LIBRARY) == ""
    copy = shutil.copy(LIBRARY, tmp_path / REAL)
    assert errors_of([opener], LD_PRELOAD=copy) == ""


def test_other_programs_run_as_ever():
    assert run([*LAUNCHER, "sh", "-c", "yes | head -n 1"]) == "y\n"
    assert run([*LAUNCHER, *LAUNCHER, "printenv", "LD_AUDIT"]).count("redirect") == 1


@pytest.mark.parametrize("size", [2600, 800_000])
def test_a_program_whose_libraries_need_static_tls_starts_once(tmp_path, size):
    source = """#include <cstdio>
        [[gnu::tls_model("initial-exec")]] static __thread char block[%d];
        [[gnu::constructor]] static void start() { std::puts("started"); std::fflush(stdout); }
        char* touch() { return block; }"""
    needed = [compile_program(source % size, tmp_path / name, "-shared", "-fPIC") for name in "ab"]
    main = """#include <cstdio>
        char* touch();
        int main(int, char** words) { std::puts(words[1]); return *touch(); }"""
    program = compile_program(main, tmp_path / "program", "-Wl,--no-as-needed", *needed)
    for tunables in ("", "glibc.malloc.check=0:glibc.rtld.optional_static_tls=100"):
        said = run([*LAUNCHER, program, "a b"], GLIBC_TUNABLES=tunables)
        assert said.splitlines() == ["started", "started", "a b"]

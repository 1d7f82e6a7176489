"""The C library's table and exports, compared with ONNX Runtime's own headers and libraries."""

import ctypes
import re
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest
from locations import BUILD, ROOT
from ort_releases import COMPILER, LIBRARY, NEW, OLD, compile_program, headers, libraries, run

import ferrule.ort

NOT_IMPLEMENTED = 9
# Prints the position, name and type of each member. The types of both sides have the same names.
LISTER = """
#include <cxxabi.h>
#include <cstddef>
#include <cstdio>
#include <typeinfo>
#define SHOW(slot) std::printf("%zu;%s;%s\\n", offsetof(OrtApi, slot) / sizeof(void*), #slot, \\
    abi::__cxa_demangle(typeid(decltype(OrtApi::slot)).name(), nullptr, nullptr, nullptr));
"""
OUR_TABLE = """
#include <type_traits>
#include "ortapi/abi.h"
struct OrtApi {
#define FERRULE_SLOT(name, ...) std::add_pointer_t<__VA_ARGS__> name;
#include "ortapi/slots.h"
};
"""


def list_slots(folder, table, names, include):
    shows = "".join(f"SHOW({name})\n" for name in names)
    whole = f"static_assert(sizeof(OrtApi) == {len(names)} * sizeof(void*));"
    source = f"{table}{LISTER}{whole} int main() {{ {shows} }}"
    lines = run([compile_program(source, folder / "lister", "-I", include)]).splitlines()
    return [line.replace(" noexcept", "").split(";") for line in lines]


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    names = re.findall(r"^FERRULE_SLOT\(\s*(\w+)", (ROOT / "src/ortapi/slots.h").read_text(), re.M)
    return list_slots(tmp_path_factory.mktemp("ours"), OUR_TABLE, names, ROOT / "src")


def real_slots(release, folder):
    table = "#include <onnxruntime_c_api.h>\n"
    (folder / "header.cpp").write_text(table)
    text = run([COMPILER, "-E", "-P", "-I", headers(release), folder / "header.cpp"])
    members = re.search(r"struct OrtApi \{(.*?)\n\};", text, re.S)[1].split(";")
    names = [found[1] for member in members if (found := re.search(r"\(\s*\*\s*(\w+)\)", member))]
    return list_slots(folder, table, names, headers(release))


def test_the_table_starts_as_a_recent_headers_does(ours, tmp_path):
    recent = real_slots(NEW, tmp_path)
    assert len(recent) > 400
    assert ours[: len(recent)] == recent


def table_of(path):
    library = ctypes.CDLL(str(path))
    library.OrtGetApiBase.restype = ctypes.POINTER(ctypes.c_void_p)
    base = library.OrtGetApiBase()
    release = ctypes.CFUNCTYPE(ctypes.c_char_p)(base[1])().decode()
    get_api = ctypes.CFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), ctypes.c_uint32)(base[0])
    return release, get_api(int(release.split(".")[1]))


def caller(ours, table):
    positions = {name: int(position) for position, name, _ in ours}

    def call(name, *arguments, result=ctypes.c_void_p):
        signature = ctypes.CFUNCTYPE(result, *[ctypes.c_void_p] * len(arguments))
        return signature(table[positions[name]])(*arguments)

    return call


@pytest.mark.parametrize("is_real", [True, False])
def test_the_newest_slots_are_where_the_newest_library_has_them(ours, is_real):
    """No header of that release can be installed, but its library is in its Python package."""
    (real,) = Path(find_spec("onnxruntime").origin).parent.glob("capi/libonnxruntime.so.*")
    release, table = table_of(real if is_real else LIBRARY)
    assert release == ferrule.ort.__version__
    call = caller(ours, table)
    options, answer = ctypes.c_void_p(), ctypes.c_int()
    assert not call("CreateSessionOptions", ctypes.byref(options))
    for value, change in enumerate(["DisableMemPattern", "EnableMemPattern"]):
        assert not call(change, options)
        assert not call("GetMemPatternEnabled", options, ctypes.byref(answer))
        assert answer.value == value
        assert not call("SetSessionExecutionMode", options, value)
        assert not call("GetSessionExecutionMode", options, ctypes.byref(answer))
        assert answer.value == value
    call("ReleaseSessionOptions", options, result=None)
    assert not call("GetExperimentalFunction", b"NoSuchFunction")
    # The real library returns a table there, where a status would be new each time.
    assert call("GetModelPackageApi") == call("GetModelPackageApi")


def test_the_table_starts_as_an_old_headers_does(ours, tmp_path):
    # Later headers added const here and there, which changes no call.
    def without_const(slots):
        return [[part.replace(" const", "") for part in slot] for slot in slots]

    old = real_slots(OLD, tmp_path)
    assert len(old) > 250
    assert without_const(ours[: len(old)]) == without_const(old)


def test_every_slot_survives_nulls_and_those_not_implemented_say_so(ours):
    _, table = table_of(LIBRARY)
    assert all(table[: len(ours)])
    call = caller(ours, table)
    missing = set()
    for _, name, signature in ours:
        result = call(name, *[None] * (signature.count(",") + 1))
        if signature.startswith("OrtStatus*") and result and name != "CreateStatus":
            assert call("GetErrorMessage", result, result=ctypes.c_char_p).decode().startswith(name)
            if call("GetErrorCode", result, result=ctypes.c_int) == NOT_IMPLEMENTED:
                missing.add(name)
            call("ReleaseStatus", result, result=None)
    filled = re.findall(
        r"\bapi\.(\w+)", "".join(path.read_text() for path in (ROOT / "src/ortapi").glob("*.cpp"))
    )
    with_status = {name for _, name, signature in ours if signature.startswith("OrtStatus*")}
    assert missing == with_status - set(filled)
    # Each of these would change the results if it were ignored.
    assert missing >= {
        "AddCustomOpDomain",
        "EnableOrtCustomOps",
        "RegisterCustomOpsLibrary",
        "RegisterCustomOpsLibrary_V2",
        "RegisterCustomOpsUsingFunction",
        "RunOptionsAddActiveLoraAdapter",
    }


def test_only_three_functions_are_exported_and_without_a_version():
    symbols = run(["nm", "--dynamic", "--defined-only", LIBRARY]).splitlines()
    assert {line.split()[2] for line in symbols if line.split()[1] != "A"} == {
        "OrtGetApiBase",
        "OrtSessionOptionsAppendExecutionProvider_CPU",
        "OrtSessionOptionsAppendExecutionProvider_CUDA",
    }
    assert "libferrule" not in run(["readelf", "--dynamic", LIBRARY])


PRINT_BUILD = """
#include <onnxruntime_c_api.h>
#include <cstdio>
int main() { std::puts(OrtGetApiBase()->GetApi(ORT_API_VERSION)->GetBuildInfoString()); }
"""


def test_a_program_linked_to_an_old_release_starts_without_a_warning(tmp_path):
    options = ["-I", headers(OLD), "-L", libraries(OLD), "-lonnxruntime"]
    program = compile_program(PRINT_BUILD, tmp_path / "program", *options)
    assert "Ferrule" not in run([program], LD_LIBRARY_PATH=libraries(OLD))
    assert "Ferrule" in run([program], LD_LIBRARY_PATH=libraries(OLD), LD_PRELOAD=LIBRARY)
    shutil.copy(LIBRARY, tmp_path / f"libonnxruntime.so.{OLD}")
    assert "Ferrule" in run([program], LD_LIBRARY_PATH=tmp_path)


def test_a_program_links_to_the_library_itself(tmp_path):
    options = ["-I", headers(NEW), "-L", LIBRARY.parent, "-lonnxruntime"]
    program = compile_program(PRINT_BUILD, tmp_path / "program", *options)
    assert "Ferrule" in run([program], LD_LIBRARY_PATH=LIBRARY.parent)


RELOAD = """
#include <dlfcn.h>
#include <onnxruntime_c_api.h>
int main(int, char** arguments) {
  for (int round = 0; round < 3; ++round) {
    void* library = dlopen(arguments[1], RTLD_NOW);
    auto* base = reinterpret_cast<decltype(&OrtGetApiBase)>(dlsym(library, "OrtGetApiBase"));
    const OrtApi* api = base()->GetApi(1);
    OrtEnv* environment = nullptr;
    if (api->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "reload", &environment)) return 1;
    if (dlclose(library)) return 2;
    api->ReleaseEnv(environment);  // As a static destructor would, too late.
  }
}
"""


def test_the_library_may_be_closed_and_opened_again(tmp_path):
    program = compile_program(RELOAD, tmp_path / "program", "-I", headers(OLD), "-ldl")
    (tmp_path / "engine.so").symlink_to(LIBRARY)
    assert run([program, tmp_path / "engine.so"]) == ""


def test_an_installation_shadows_no_other_library(tmp_path):
    run(["cmake", "--install", BUILD, "--prefix", tmp_path])
    installed = sorted(path.relative_to(tmp_path).parts[-2:] for path in tmp_path.rglob("libonnx*"))
    assert installed == [("ferrule", "libonnxruntime.so"), ("ferrule", "libonnxruntime.so.1")]

"""What the zip holds, and programs that use ferrule.dll."""

import re
import subprocess

import pytest
from locations import BUILD, ROOT
from wine import Command, compile_program, save_product, tool

SYSTEM_LIBRARIES = {
    "advapi32.dll",
    "api-ms-win-crt-math-l1-1-0.dll",
    "kernel32.dll",
    "msvcrt.dll",
    "ntdll.dll",
}
# Each side has a C++ library of its own, so this throws and frees in both directions.
BOUNDARY = r"""
#include <ferrule/ferrule.h>
#include <cstdio>
using namespace ferrule;
struct Own {};
int main() {
  try {
    load("gone é.onnx");
  } catch (const Error& error) {
    std::printf("%d %s\n", error.kind() == Error::Kind::File, error.what());
  }
  try {
    build("模/m.onnx", {.callbacks = {.progress = [](auto&&...) { throw Own(); }}});
  } catch (const Own&) {
    std::puts("own");
  }
  build("模/m.onnx").save("模/m.engine");
  for (int round = 0; round < 3; ++round) {
    const Engine engine = load("模/m.engine", {.threads = 2, .memory_map = true});
    engine.save("模/m.engine");
    Tensor x(DataType::Float32, {300, 4});
    std::fill_n(x.data<float>(), x.size(), round);
    Values outputs = engine.run({{"x", x}});
    std::printf("%g\n", outputs.at("y").tensor().data<float>()[1]);
  }
}
"""


@pytest.mark.parametrize("name", ["ferrule.exe", "ferrule.dll", "onnxruntime.dll"])
def test_a_file_needs_only_windows(package, name):
    imports = re.findall(r"DLL Name: (\S+)", tool("objdump", "-p", package / name).lower(), re.I)
    assert "kernel32.dll" in imports
    assert set(imports) <= SYSTEM_LIBRARIES


def test_the_licences_are_there(package):
    names = {path.stem for path in (package / "licenses").iterdir()}
    assert {"highway", "jpeg", "re2", "zlib", "mingw-w64-common", "gcc-mingw-w64-base"} <= names
    assert (package / "LICENSE").read_text() == (ROOT / "LICENSE").read_text()


def functions(symbols):
    """The names of Ferrule's functions in nm's list. Their arguments' types differ in size."""
    names = re.findall(r" T (ferrule::[^(\[]+)", symbols)
    # Linux also exports the private classes that are nested in public ones.
    return {name for name in names if "::State::" not in name}


def test_the_library_exports_what_that_of_linux_does(package):
    command = ["nm", "--dynamic", "--demangle", BUILD / "src/libferrule.so"]
    expected = functions(subprocess.check_output(command, text=True))
    assert "ferrule::load" in expected
    assert expected - functions(tool("nm", "--demangle", package / "lib/libferrule.dll.a")) == set()


def test_exceptions_and_memory_cross_the_boundary(package, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_product(tmp_path / "模/m.onnx")
    (tmp_path / "ferrule.dll").symlink_to(package / "ferrule.dll")
    options = ["-I", package / "include", package / "lib/libferrule.dll.a"]
    program = Command(compile_program(BOUNDARY, tmp_path / "program.exe", *options))
    expected = ['1 cannot read "gone é.onnx": there is no such file', "own", "0", "3076", "6152"]
    assert program().splitlines() == expected
    assert sorted(path.name for path in (tmp_path / "模").iterdir()) == ["m.engine", "m.onnx"]

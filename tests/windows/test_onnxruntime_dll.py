"""Programs for ONNX Runtime do the same with Ferrule's DLL in the place of its own."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from ort_releases import NEW, OLD, headers
from test_ort_program import MODELS, NUMBER
from wine import Command, compile_program, save_product, tool

REAL = Path(os.environ["FERRULE_WINDOWS_ONNXRUNTIME"])
# A program's own DLL, which leaves its session to be released as the process ends.
PLUGIN = r"""
#include <cstdio>
#include <vector>
#undef _WIN32
#include "onnxruntime_c_api.h"
extern "C" void Sleep(unsigned long);
const OrtApi& api = *OrtGetApiBase()->GetApi(ORT_API_VERSION);
struct Held {
  OrtSession* session = nullptr;
  ~Held() { api.ReleaseSession(session); }
} held;
#define CHECK(call) if (OrtStatus* status = api.call) return std::puts(api.GetErrorMessage(status))
extern "C" __declspec(dllexport) int work() {
  OrtEnv* env;
  OrtSessionOptions* options;
  OrtAllocator* allocator;
  OrtValue *x, *y = nullptr;
  float *in, *out;
  const int64_t shape[] = {4000, 4};
  const char *input = "x", *output = "y";
  CHECK(CreateEnv(ORT_LOGGING_LEVEL_FATAL, "", &env));
  CHECK(CreateSessionOptions(&options));
  CHECK(SetIntraOpNumThreads(options, 2));
  CHECK(CreateSession(env, (const char*)L"é模😀\\m.onnx", options, &held.session));
  CHECK(GetAllocatorWithDefaultOptions(&allocator));
  CHECK(CreateTensorAsOrtValue(allocator, shape, 2, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &x));
  CHECK(GetTensorMutableData(x, (void**)&in));
  for (int i = 0; i < 16000; ++i) in[i] = 1;
  CHECK(Run(held.session, nullptr, &input, &x, 1, &output, 1, &y));
  CHECK(GetTensorMutableData(y, (void**)&out));
  std::printf("%g\n", out[1]);
  api.ReleaseValue(y);
  // This run is still under way when the process ends, and its callback never returns.
  static const char *inputs[] = {input}, *outputs[] = {output};
  static OrtValue *fed = x, *result = nullptr;
  CHECK(RunAsync(held.session, nullptr, inputs, &fed, 1, outputs, 1, &result,
                 [](void*, OrtValue**, size_t, OrtStatus*) { Sleep(-1); }, nullptr));
  return 0;
}
"""
HOST = 'extern "C" int work(); int main() { return work(); }'


def exports(library):
    """The number of each function, by its name."""
    table = tool("objdump", "-p", library).split("[Ordinal/Name Pointer] Table")[1]
    found = re.findall(r"\[ *(\d+)\] (\w+)", table.split("\n\n")[0])
    return {name: int(index) + 1 for index, name in found}


def test_the_exports_have_the_same_numbers(package):
    cuda = {"OrtSessionOptionsAppendExecutionProvider_CUDA": 3}
    assert exports(package / "onnxruntime.dll") == exports(REAL) | cuda


@pytest.fixture(scope="module")
def program(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("program")
    # MinGW's name for it is in lower case.
    (folder / "Windows.h").write_text("#include <windows.h>\n")
    text = (shared / "seeds/004_1cafd5cbc9483a1b.txt").read_text()
    source = text.split("\n", 1)[1]  # The first line is the file's name.
    options = ["-I", folder, "-I", headers(OLD)]
    return Command(compile_program(source, folder / "program.exe", *options))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", MODELS)
def test_the_program_prints_the_same(program, package, kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = MODELS[kind][1]()
    model.ir_version = min(model.ir_version, 9)
    (tmp_path / "data").mkdir()
    (tmp_path / "data/tf_model.onnx").write_bytes(model.SerializeToString())

    library = tmp_path / "onnxruntime.dll"
    library.symlink_to(REAL)
    expected = program.run(FERRULE_LOG_SESSIONS="1")
    library.unlink()
    library.symlink_to(package / library.name)
    actual = program.run(FERRULE_LOG_SESSIONS="1")

    assert (b"ferrule:" in actual.stderr, b"ferrule:" in expected.stderr) == (True, False)
    texts = [actual.stdout.decode(), expected.stdout.decode()]
    assert NUMBER.search(texts[1])
    assert NUMBER.sub("#", texts[0]) == NUMBER.sub("#", texts[1])
    numbers = [np.float64(NUMBER.findall(text)) for text in texts]
    np.testing.assert_allclose(*numbers, rtol=0, atol=1e-5)


def test_a_dll_links_by_number_opens_a_wide_path_and_ends(package, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_product(tmp_path / "é模😀/m.onnx", location="données.bin")
    (tmp_path / "onnxruntime.dll").symlink_to(package / "onnxruntime.dll")
    Path("ort.def").write_text("LIBRARY onnxruntime.dll\nEXPORTS\nOrtGetApiBase @1 NONAME\n")
    tool("dlltool", "--input-def", "ort.def", "--output-lib", "ort.a")
    plugin = compile_program(PLUGIN, Path("plugin.dll"), "-shared", "-I", headers(NEW), "ort.a")
    assert Command(compile_program(HOST, tmp_path / "host.exe", plugin))().strip() == "3076"

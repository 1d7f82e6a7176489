"""Programs in C++ and C that follow release 0.1.0's manual build and run with today's library."""

import hashlib
import json
import os
import re
from pathlib import Path

import onnx
import pytest
from locations import BUILD, ROOT, lacking
from manual import examples, output_of, pages_to_run, save_model_of
from media import save_meter
from PIL import Image
from small_networks import resnet
from standin import STANDIN

import ferrule.ort

FOLDER = Path(__file__).parent
# Other tests run the programs of today's examples/, so only those that differ are built here.
PROGRAMS = {"names.cpp": (FOLDER / "names.cpp.txt").read_text()} | {
    page: examples(release, page, "cpp")[0]
    for release, page in pages_to_run("cpp")
    if release == FOLDER.name and page.endswith(".cpp")
}
# Each program's arguments, and a pattern for the end of its output.
RUNS = {
    "names.cpp": ([], "done\n"),
    "classify.cpp": (["model.onnx"], "0\n1\n"),
    "count_cars.cpp": (["shared/models/yolox_nano.onnx", "shared/media/highway.jpg"], "jpg 0 2\n"),
    "enqueue.cpp": (["resnet.onnx", "engine"], r"host input: (.*)\ndevice input: \1\n"),
}
# ortapi/ compares the table of functions with ONNX Runtime's headers, and runs models with it.
C_PROGRAM = """
#include <stdio.h>
struct OrtApiBase { const void* (*GetApi)(unsigned); const char* (*GetVersionString)(void); };
const struct OrtApiBase* OrtGetApiBase(void);
int main(void) {
  for (unsigned version = 1; version <= 24; ++version)
    if (!OrtGetApiBase()->GetApi(version)) return 1;
  puts(OrtGetApiBase()->GetVersionString());
}
"""


def test_the_examples_are_as_they_were_released():
    digest = hashlib.sha256((FOLDER / "examples.md").read_text().encode()).hexdigest()[:16]
    assert digest == "8788bb99e5ecb8d4", (
        "only a break in CHANGELOG.md may change an example: see the file"
    )


def standin_flags():
    """The flags with which the build links a CUDA program to the stand-in for a GPU."""
    if not STANDIN.exists():
        lacking("the build found no CUDA toolkit")
    units = json.loads((BUILD / "compile_commands.json").read_text())
    command = next(each["command"] for each in units if "enqueue_on_standin" in each["command"])
    headers = [f"-I{folder}" for folder in re.findall(r"-isystem (\S+)", command)]
    return [*headers, STANDIN, f"-Wl,-rpath,{STANDIN.parent}"]


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_cpp_program_builds_and_runs(name, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FERRULE_CUDA_LIBRARY", str(STANDIN))
    save_model_of("python.md", ".")
    save_meter()
    onnx.save(resnet()[0], "resnet.onnx")
    Image.new("RGB", (32, 16), (200,) * 3).save("grey.png")
    Path("labels.txt").write_text("thing\n")
    if name == "count_cars.cpp":
        Path("shared").symlink_to(request.getfixturevalue("shared"))

    Path(name).write_text(PROGRAMS[name])
    flags = [f"-I{ROOT}/include", f"-L{BUILD}/src", f"-Wl,-rpath,{BUILD}/src", "-lferrule"]
    flags += standin_flags() if name == "enqueue.cpp" else []
    output_of("c++", "-std=c++20", name, *flags, "-o", "program")
    arguments, ending = RUNS[name]
    printed = output_of("./program", *arguments, input="3 1 2\n5 6 4\n")
    assert re.search(rf"{ending}\Z", printed), printed


def test_a_c_program_for_onnx_runtime_finds_every_version_of_its_api(tmp_path):
    folder, program = Path(ferrule.ort.library_path()).parent, tmp_path / "program"
    assert (folder / "libonnxruntime.so.1").exists()
    output_of("cc", "-xc", "-", f"-L{folder}", "-lonnxruntime", "-o", program, input=C_PROGRAM)
    printed = output_of(program, env={**os.environ, "LD_LIBRARY_PATH": str(folder)})
    assert printed == f"{ferrule.ort.__version__}\n"

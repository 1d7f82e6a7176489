"""Runs the examples of today's README and manual, and those of each release that differ from them.

The examples in JavaScript are run in web/.
"""

import os
import re
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import tiny_decoders
from huggingface_hub import hf_hub_download
from locations import BUILD, ROOT, lacking
from manual import (
    PAGES,
    copy_shared_files,
    examples,
    model_of,
    output_of,
    pages_to_run,
    picture_model,
    save_model_of,
)
from media import fade
from small_networks import vit
from standin import STANDIN
from support import run_python

# Commands that install, build or benchmark. CI itself runs the scripts among them.
SETTING_UP = re.compile(r"(scripts/|pip |npm |cmake |ctest |\.venv/|build/|python (bench|tests)/)")
# Examples that cannot run here, by their first lines. Other tests make the same calls on stand-ins.
CANNOT_RUN = {
    'outputs = engine.run({"image": image.cuda()})': "needs PyTorch on a GPU",
    "binding = session.io_binding()": "needs PyTorch on a GPU",
    'rows = ray.data.read_parquet("customers/")': "needs a cluster of sixteen cores",
}
# What a page's Python examples take as given, and what must hold after them.
AROUND_PYTHON = {
    "README.md": (
        "",
        "assert embed('A dog.') @ embed('A puppy.') > embed('A dog.') @ embed('Tax.')",
    ),
    "custom-operators.md": ("", "assert y.shape == (8, 3)"),
    "editing.md": ("", "assert y.shape == (4, 3) and graph.get_nodes('Abs')"),
    "onnxruntime.md": ("", "assert (y == x).all()"),
    "precision.md": (
        "import ferrule, numpy; images = stack = numpy.load('samples.npz')['image']",
        "assert engine.report.measurement.error <= 0.05",
    ),
    "python.md": ("", "assert (y == x).all()"),
    "tables.md": ("", "assert open('predictions.csv').read() == text != ''"),
    "text.md": (
        "",
        "assert len(stories) == 2 and context.state('past_key_values.0.key').shape[2] == 3",
    ),
    "tools.md": ("", "assert comparison.tensors and comparison.first is None"),
    "video.md": ("", "assert frames.statistics.frames == 6 and outputs"),
}
# The pages whose C++ fragments make one program, in this order.
CPP_PAGES = ("cpp.md", "custom-operators.md", "tables.md", "text.md", "tools.md")


@pytest.fixture
def _in_a_stocked_folder(page, cli, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{cli.parent}:{Path(sys.executable).parent}:{os.environ['PATH']}")
    monkeypatch.setenv("FERRULE_CUDA_LIBRARY", str(STANDIN))
    if page not in ("README.md", "python.md"):
        copy_shared_files(request.getfixturevalue("shared"), tmp_path)
    onnx.save(picture_model(), "resnet50.onnx")
    onnx.save(vit()[0], "vit.onnx")
    tiny_decoders.write_folder(tmp_path / "smollm2", "rotary")
    images = np.random.default_rng(0).random((8, 3, 224, 224), np.float32)
    np.save("cat.npy", images[:1])
    np.save("image.npy", images[:1, :, :192, :192])
    np.savez("samples.npz", image=images)
    for name in ("street.mp4", "yard.mp4"):
        fade(name, count=3)
    Path("classes.txt").write_text("".join(f"class {i}\n" for i in range(1000)))
    Path("rows.csv").write_text("1,2,3\n4,5,6\n")
    Path("program.py").write_text("import onnxruntime as o\nassert 'ferrule' in o.__file__\n")
    Path("test_program.py").write_text("def test_it():\n    import program\n")
    Path("my_program").write_text(
        "#!/usr/bin/env python\nimport ctypes\nctypes.CDLL('libonnxruntime.so.1')\n"
        "assert 'ferrule/lib/libonnxruntime' in open('/proc/self/maps').read()\n"
    )
    Path("my_program").chmod(0o755)


def commands_of(release, page):
    """Each of the page's shell examples, without the commands that set up."""
    lines = (text.splitlines() for text in examples(release, page, "sh"))
    scripts = ("\n".join(line for line in each if not SETTING_UP.match(line)) for each in lines)
    return list(filter(None, scripts))


@pytest.mark.usefixtures("_in_a_stocked_folder")
@pytest.mark.parametrize(
    ("release", "page"),
    [
        each
        for each in pages_to_run("sh", "python", "yaml")
        if commands_of(*each) or examples(*each, "python", "yaml")
    ],
)
def test_a_pages_python_and_commands_run(release, page):
    if page == "cuda.md" and not STANDIN.exists():
        lacking("the build found no CUDA toolkit")
    if page == "README.md":
        try:
            hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json")
        except OSError as error:
            lacking(f"its model cannot be downloaded: {error}")
    scripts = commands_of(release, page)
    texts = [*scripts, *examples(release, page, "python", "yaml")]
    assert not any("://" in text for text in texts), "a test must not call an invented address"
    save_model_of(page, ".")
    if pipelines := examples(release, page, "yaml"):
        Path("pipeline.yaml").write_text(pipelines[0])
    code = [t for t in examples(release, page, "python") if t.splitlines()[0] not in CANNOT_RUN]
    if code:
        before, after = AROUND_PYTHON[page]
        run_python("\n".join([before, *code, after]))
    for script in scripts:
        save_model_of(page, ".")
        output_of("bash", "-e", "-c", script)
    for text in examples(release, page, "yaml"):
        Path("pipeline.yaml").write_text(text)
        output_of("ferrule", "stream", "pipeline.yaml")


def test_every_example_is_in_a_language_that_is_run_or_is_data():
    for path in PAGES.values():
        named = set(re.findall(r"^```(\w+)", path.read_text(), re.M))
        assert named <= {"sh", "python", "cpp", "js", "yaml", "cmake", "json"}, path


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installed copy, which has been moved since."""
    folder = tmp_path_factory.mktemp("installed")
    output_of("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.mark.parametrize(
    "release", sorted({each for each, page in pages_to_run("cpp", "cmake") if page in CPP_PAGES})
)
def test_the_manuals_cpp_builds_and_runs_in_a_project_of_its_own(release, prefix, tmp_path):
    fragments = [text for page in CPP_PAGES for text in examples(release, page, "cpp")]
    # The scopes are nested, so that each fragment sees what the earlier ones declared.
    body = "".join("{\n" + re.sub(r"#include.*", "", text) for text in fragments)
    (tmp_path / "main.cpp").write_text(f"""
        #include <ferrule/ferrule.h>
        #include <chrono>
        #include <cstdio>
        bool read_next_picture(std::vector<float>&) {{ static int count; return count++ < 2; }}
        ferrule::Tensor picture(float value) {{
          return ferrule::Tensor::from({{1, 3, 224, 224}}, std::vector(3 * 224 * 224, value));
        }}
        int main() {{
          const ferrule::Tensor first = picture(1), second = picture(0.9F);
          {body} std::puts(report.precision.c_str()); {"}" * len(fragments)}
        }}
    """)
    (linking,) = examples(release, "cpp.md", "cmake")
    start = "cmake_minimum_required(VERSION 3.22)\nproject(mine CXX)\n"
    (tmp_path / "CMakeLists.txt").write_text(
        f"{start}add_executable(my_program main.cpp)\n{linking}"
    )
    output_of("cmake", "-GNinja", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
    output_of("cmake", "--build", "build", cwd=tmp_path)
    save_model_of("cpp.md", tmp_path)
    tiny_decoders.write_folder(tmp_path / "smollm2", "rotary")
    onnx.save(model_of("tables.md"), tmp_path / "classifier.onnx")
    (tmp_path / "rows.csv").write_text("1,2,3\n")
    assert output_of("build/my_program", cwd=tmp_path) == "int8\n"


def test_the_example_programs_build_with_cmake_and_with_pkg_config(prefix, tmp_path):
    build = tmp_path / "build"
    output_of(
        "cmake", "-GNinja", "-S", ROOT / "examples", "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}"
    )
    output_of("cmake", "--build", build)
    (pc_file,) = prefix.rglob("ferrule.pc")
    flags = output_of("pkg-config", "--cflags", "--libs", pc_file).split()
    flags.append(f"-Wl,-rpath,{pc_file.parents[1]}")
    output_of("c++", "-std=c++20", ROOT / "examples/classify.cpp", *flags, "-o", build / "by_hand")

    save_model_of("python.md", tmp_path)
    engine = tmp_path / "model.engine"
    output_of(prefix / "bin/ferrule", "build", tmp_path / "model.onnx", "-o", engine)
    for program in ("classify", "by_hand"):
        assert output_of(build / program, engine, input="3 1 2\n5 6 4\n") == "0\n1\n"

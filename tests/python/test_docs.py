import re
import subprocess

import onnx
import operators_page
import pytest
from locations import BUILD, ROOT
from support import parse


def test_the_page_of_operators_is_current():
    is_current = operators_page.PAGE.read_text() == operators_page.render()
    assert is_current, "run tests/python/operators_page.py"


@pytest.mark.parametrize(
    ("page", "node"),
    [
        ("python.md", "Relu(x)"),
        ("custom-operators.md", "com.example.Repeat(x)"),
        ("editing.md", "Relu(x)"),
    ],
)
def test_the_examples_run(page, node, tmp_path, monkeypatch):
    model = parse(f"g (float[N, 3] x) => (y) {{ y = {node} }}", domains=["com.example"])
    onnx.save(model, tmp_path / "model.onnx")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(
        "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)),
        names,
    )
    assert names["y"].shape[1] == 3


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_page_of_commands_has_every_flag(cli):
    page = "".join((ROOT / "docs" / name).read_text() for name in ("command-line.md", "video.md"))
    flags = set()
    for name in re.findall(r"^  ([a-z]+)  ", output_of(cli, "--help"), re.M):
        flags.update(re.findall(r"--[a-z-]+", output_of(cli, name, "--help")))
    assert flags == set(re.findall(r"--[a-z][a-z-]+", page)) - {"--version"}


def test_the_cpp_example_builds_and_runs_against_an_installed_copy(tmp_path):
    output_of("cmake", "--install", BUILD, "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    build = tmp_path / "build"
    output_of(
        "cmake", "-GNinja", "-S", ROOT / "examples", "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}"
    )
    output_of("cmake", "--build", build)

    model, engine = tmp_path / "model.onnx", tmp_path / "model.engine"
    onnx.save(parse("g (float[N, 3] x) => (y) { y = Neg(x) }"), model)
    output_of(prefix / "bin/ferrule", "build", model, "-o", engine)
    assert output_of(build / "classify", engine, input="3 1 2\n5 6 4\n") == "1\n2\n"

    (pc_file,) = prefix.rglob("ferrule.pc")
    flags = output_of("pkg-config", "--cflags", "--libs", pc_file).split()
    output_of("c++", "-std=c++20", ROOT / "examples/classify.cpp", *flags, "-o", build / "by_hand")
    environment = {"LD_LIBRARY_PATH": pc_file.parents[1]}
    assert output_of(build / "by_hand", engine, input="3 1 2\n", env=environment) == "1\n"

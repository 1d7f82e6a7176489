"""`python -m ferrule.ort`, which runs an unchanged program on Ferrule."""

import os
import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import onnx
import pytest
from locations import BUILD
from ort_support import SUM

import ferrule.ort
from ferrule.ort.transformers.io_binding_helper import TypeHelper

PROGRAM = """
import importlib.metadata, importlib.util, multiprocessing, subprocess, sys

assert importlib.util.find_spec("onnxruntime") is not None

import numpy as np
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument


def score(row):
    session = onnxruntime.InferenceSession("model.onnx")
    return type(session).__module__.split(".")[0], session.run(["y"], {"x": [row]})[0].tolist()


if __name__ == "__main__":
    assert importlib.util.find_spec("onnxruntime.capi._pybind_state") is not None
    assert importlib.metadata.version("onnxruntime") == onnxruntime.__version__
    print(sys.argv[1:], score([1, 2]))
    for method in ("fork", "spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(pool.apply(score, ([3, 4],)))
            try:
                pool.apply(score, ([3],))
            except InvalidArgument as error:
                print(str(error).count("INVALID_ARGUMENT"))
    code = "import program; print(program.score([5, 6]))"
    print(subprocess.check_output([sys.executable, "-c", code], text=True), end="")
    sys.exit(7)
"""
EXPECTED = [
    "['--help', 'a b'] ('ferrule', [[2.0, 3.0]])",
    *["('ferrule', [[4.0, 5.0]])", "1"] * 3,
    "('ferrule', [[6.0, 7.0]])",
]


def python(*arguments, executable=sys.executable, **options):
    return subprocess.run(
        [executable, *arguments], capture_output=True, text=True, timeout=300, **options
    )


@pytest.fixture
def folder(tmp_path):
    onnx.save(SUM, tmp_path / "model.onnx")
    (tmp_path / "program.py").write_text(PROGRAM)
    return tmp_path


@pytest.mark.parametrize("program", [["program.py"], ["-m", "program"]])
def test_a_program_and_its_workers_run_on_ferrule(folder, program):
    done = python("-m", "ferrule.ort", *program, "--help", "a b", cwd=folder)
    assert (done.returncode, done.stdout.splitlines(), done.stderr) == (7, EXPECTED, "")


def test_onnxruntime_need_not_be_installed(folder):
    venv.create(folder / "bare", symlinks=True)
    (folder / "only_numpy").mkdir()
    for path in Path(np.__file__).parents[1].glob("numpy*"):
        (folder / "only_numpy" / path.name).symlink_to(path)
    options = {
        "executable": folder / "bare/bin/python",
        "cwd": folder,
        "env": os.environ | {"PYTHONPATH": f"{BUILD / 'python'}:{folder / 'only_numpy'}"},
    }
    assert "No module named" in python("-c", "import onnxruntime", **options).stderr
    done = python("-m", "ferrule.ort", "program.py", "--help", "a b", **options)
    assert (done.returncode, done.stdout.splitlines(), done.stderr) == (7, EXPECTED, "")
    code = "import onnxruntime.transformers.io_binding_helper, onnxruntime.quantization"
    done = python("-m", "ferrule.ort", "-c", code, **options)
    assert "No module named 'onnxruntime.quantization'" in done.stderr


@pytest.mark.parametrize(
    "options", [["-O", "-m", "ferrule.ort"], ["-Om", "ferrule.ort"], ["-Omferrule.ort"]]
)
def test_pythons_own_options_reach_the_program(options):
    done = python(*options, "-c", "import onnxruntime; print(__debug__, onnxruntime.__name__)")
    assert done.stdout == "False ferrule.ort\n"


QUANTIZE = """
import sys
import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization
from onnxruntime.quantization import matmul_bnb4_quantizer

rng = np.random.default_rng(0)
x, weights = (rng.normal(size=shape).astype(np.float32) for shape in [(8, 64), (64, 32)])
model = onnx.parser.parse_model(
    '<ir_version: 10, opset_import: ["" : 21]> '
    "g (float[8, 64] x) => (float[8, 32] y) { y = MatMul(x, w) }"
)
model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
onnx.save(model, "float.onnx")


class Samples(quantization.CalibrationDataReader):
    left = iter([{"x": x}])

    def get_next(self):
        return next(self.left, None)


def check(path, operator, tolerance):
    assert operator in [node.op_type for node in onnx.load(path).graph.node]
    session = onnxruntime.InferenceSession(path)
    assert type(session).__module__.startswith("ferrule")
    error = session.run(None, {"x": x})[0] - x @ weights
    assert np.linalg.norm(error) < tolerance * np.linalg.norm(x @ weights)


quantization.quantize_dynamic("float.onnx", "dynamic.onnx")
check("dynamic.onnx", "MatMulInteger", 0.03)
quantization.quantize_static("float.onnx", "static.onnx", Samples())
check("static.onnx", "QuantizeLinear", 0.03)
assert "pybind11_state" not in open("/proc/self/maps").read()

# This quantizer rounds in ONNX Runtime's extension module.
quantizer = matmul_bnb4_quantizer.MatMulBnb4Quantizer(model, quant_type=1, block_size=32)
packed, largest = quantizer.bnb4_block_quant(weights)
assert packed.size == weights.size // 2
np.testing.assert_allclose(largest, np.abs(weights.T.reshape(-1, 32)).max(1))
check("static.onnx", "QuantizeLinear", 0.03)
"""


def test_the_tools_of_an_installed_onnxruntime_run_on_ferrule(tmp_path):
    done = python("-m", "ferrule.ort", "-c", QUANTIZE, cwd=tmp_path)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("first", ["pass", "import onnxruntime"])
def test_the_c_library_is_in_capi_as_in_the_real_package(first):
    code = f"""import ctypes, glob, importlib.util; {first}
folder = importlib.util.find_spec("onnxruntime").submodule_search_locations[0]
(path,) = glob.glob(folder + "/capi/libonnxruntime.so*")
import ferrule.ort
addresses = {{ctypes.cast(ctypes.CDLL(each).OrtGetApiBase, ctypes.c_void_p).value
             for each in (path, ferrule.ort.library_path())}}
print(len(addresses))"""
    assert python("-m", "ferrule.ort", "-c", code).stdout == "1\n"
    # The file is a library of its own, and so works without the loader's help too.
    alias = Path(ferrule.ort.__file__).with_name("_alias")
    variables = os.environ | {"PYTHONPATH": f"{alias}:{os.environ['PYTHONPATH']}"}
    assert python("-c", code, env=variables).stdout == "1\n"


def test_types_are_named_as_libraries_ask():
    for name, dtype in {"float": np.float32, "int64": np.int64, "bool": bool}.items():
        assert TypeHelper.ort_type_to_numpy_type(f"tensor({name})") is dtype
    assert TypeHelper.ort_type_to_onnx_type("tensor(double)") == onnx.TensorProto.DOUBLE
    session = ferrule.ort.InferenceSession(SUM.SerializeToString())
    assert TypeHelper.get_io_numpy_type_map(session)["x"] is np.float32
    assert TypeHelper.get_output_type(session, "y") == "tensor(float)"
    with pytest.raises(ValueError, match="string"):
        TypeHelper.ort_type_to_numpy_type("tensor(string)")


def test_a_session_says_whose_it_is_when_asked(folder):
    code = "import onnxruntime; onnxruntime.InferenceSession('model.onnx')"
    assert python("-m", "ferrule.ort", "-c", code, cwd=folder).stderr == ""
    asking = os.environ | {"FERRULE_LOG_SESSIONS": "1"}
    done = python("-m", "ferrule.ort", "-c", code, cwd=folder, env=asking)
    assert "runs model.onnx in place of the onnxruntime package" in done.stderr


def test_wrong_usage():
    for arguments in ([], ["-I", "program.py"], ["--exec"]):
        done = python("-m", "ferrule.ort", *arguments)
        assert (done.returncode, "usage:" in done.stderr) == (2, True)
    done = python("-m", "ferrule.ort", "--exec", "./absent")
    assert (done.returncode, "./absent cannot be started" in done.stderr) == (2, True)
    assert "usage:" in python("-m", "ferrule.ort", "--help").stdout
    done = python("-E", "-m", "ferrule.ort", "-c", "pass", cwd=BUILD / "python")
    assert (done.returncode, "PYTHONPATH" in done.stderr) == (2, True)


def test_the_library_is_looked_for_in_the_package(tmp_path, monkeypatch):
    monkeypatch.setattr(ferrule, "__file__", str(tmp_path / "__init__.py"))
    with pytest.raises(FileNotFoundError, match="install"):
        ferrule.ort.library_path()
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libonnxruntime.so.1").touch()
    assert ferrule.ort.library_path() == str(tmp_path / "lib/libonnxruntime.so.1")

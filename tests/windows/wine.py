"""Compiling programs for Windows, and running them under Wine."""

import os
import subprocess

import numpy as np
import onnx
from locations import ROOT
from onnx import TensorProto, helper, numpy_helper

PACKAGE = ROOT / "build/windows"
WEIGHTS = np.arange(4 * 512, dtype=np.float32).reshape(4, 512)


def tool(name, *arguments):
    """What a program of MinGW's prints."""
    command = [f"x86_64-w64-mingw32-{name}", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


def compile_program(source, program, *options):
    path = program.with_suffix(".cpp")
    path.write_text(source)
    tool("g++-posix", "-std=c++20", "-w", "-static", path, "-o", program, *options)
    return program


def windows_path(path):
    return "Z:" + str(path.absolute()).replace("/", "\\")


class Command:
    def __init__(self, program):
        self.program = program

    def run(self, *arguments, stdin=b"", status=0, **variables):
        """Runs the program, which must end with that status. Its output is left as bytes."""
        result = subprocess.run(
            ["wine", self.program, *map(str, arguments)],
            input=stdin,
            env=os.environ | {"ORT_DISABLE_TELEMETRY": "1"} | variables,
            capture_output=True,
            timeout=60,
            check=False,
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result

    def __call__(self, *arguments, **options):
        return self.run(*arguments, **options).stdout.decode()

    def error(self, *arguments, **options):
        return self.run(*arguments, status=1, **options).stderr.decode()


def save_product(path, output="y", location=None):
    """Saves a model of x @ WEIGHTS, with the weights in the file `location` if that is given."""
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["x", "w"], [output])],
        "product",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["rows", 4])],
        [helper.make_tensor_value_info(output, TensorProto.FLOAT, ["rows", 512])],
        [numpy_helper.from_array(WEIGHTS, "w")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path, save_as_external_data=location is not None, location=location)
    return path

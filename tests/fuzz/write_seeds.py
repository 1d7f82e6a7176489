"""Writes what the fuzzers start from: a folder of ordinary small inputs for each target."""

import argparse
import contextlib
import hashlib
import io
import json
import random
import re
import struct
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))

from locations import ROOT, SHARED
from paddlejs_detectors import detector
from support import parse

import ferrule

LARGEST = 24_000
TESTS_WITH_MODELS = ["ops", "test_onnx_suite.py", "test_differential.py", "test_shared_data.py"]


def models_of_the_tests():
    """Each small model that those tests build, with the first inputs that they give it."""
    found, latest = {}, []
    read, run = ferrule._engine.path_or_content, ferrule.Engine.run

    def remember_model(source):
        content = read(source)
        latest[:] = [content]
        return content

    def remember_inputs(engine, inputs):
        for content in latest:
            if isinstance(content, str):
                content = Path(content).read_bytes()
            if len(content) < LARGEST and content.startswith(b"\x08"):
                found.setdefault(content, inputs)
        return run(engine, inputs)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ferrule._engine, "path_or_content", remember_model)
        patch.setattr(ferrule.Engine, "run", remember_inputs)
        pytest.main(["-qq", *(str(ROOT / "tests/python" / name) for name in TESTS_WITH_MODELS)])
    return [(onnx.ModelProto.FromString(content), inputs) for content, inputs in found.items()]


def with_inputs(model, inputs, defaults):
    """The model with its inputs inside it: the first few as defaults, and the rest as constants."""
    model = onnx.ModelProto.FromString(model.SerializeToString())
    graph = model.graph
    for index, declared in reversed(list(enumerate(graph.input))):
        if isinstance(value := inputs.get(declared.name), np.ndarray):
            graph.initializer.append(numpy_helper.from_array(value, declared.name))
            if index >= defaults:
                del graph.input[index]
            else:
                declared.type.tensor_type.ClearField("shape")
    return model


def onnx_seeds(models):
    for model, inputs in models:
        for defaults in (0, 1, len(inputs)):
            yield with_inputs(model, inputs, defaults).SerializeToString()


def varint(number):
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)


def as_message(engine, has_cache):
    """An engine's sections, with their kinds for field numbers."""
    message, entry = b"", 64
    for _ in range(struct.unpack_from("<Q", engine, 24)[0]):
        kind, offset, size = struct.unpack_from("<3Q", engine, entry)
        entry += 24 + 8 * -(-size // 2**20)
        if has_cache or kind < 256:
            message += varint(kind * 8 + 2) + varint(size) + engine[offset : offset + size]
    return message


def engine_seeds(models):
    """Of models with weights, whose caches hold what no model can: fused and packed layers."""
    weighted = {"Conv", "ConvTranspose", "Gemm", "MatMul", "MatMulNBits", "LSTM", "GRU", "RNN"}
    choices = random.Random(0)
    for model, inputs in models:
        kinds = {node.op_type for node in model.graph.node}
        if not (kinds & weighted or re.search("QLinear|Integer|Tree|Attention", str(kinds))):
            continue
        first = dict(list(inputs.items())[:1])
        fixed = with_inputs(model, {n: x for n, x in inputs.items() if n not in first}, 0)
        for precision in ("fp32", choices.choice(["fp16", "bf16", "int8"])):
            with contextlib.suppress(ferrule.Error, AttributeError):
                engine = ferrule.build(
                    fixed,
                    precision=precision,
                    shapes={name: x.shape for name, x in first.items()},
                    calibrate=None if precision == "fp32" else [first],
                    threads=1,
                    on_notice=id,
                ).to_bytes()
                form = choices.random()
                yield engine if form < 0.05 else as_message(engine, has_cache=form > 0.25)


def array_seeds():
    def saved(save, *arrays, **named):
        file = io.BytesIO()
        save(file, *arrays, **named)
        return file.getvalue()

    for kind in ["<f4", ">f8", "<f2", "i1", ">u2", "<i8", "?", "c8", "S3", "<U2", ">U1"]:
        array = np.arange(6).reshape(2, 3).astype(kind)
        yield from (saved(np.save, each) for each in (array, array.T, array[0, 0], array[:0]))
        yield saved(np.savez, a=array, b=array[0])
        yield saved(np.savez_compressed, a=array)
    array = np.float32([[1, 2]])
    yield numpy_helper.from_array(array, "x").SerializeToString()
    yield numpy_helper.from_list([array, array]).SerializeToString()
    yield numpy_helper.from_optional(array).SerializeToString()
    yield numpy_helper.from_dict({np.int64(1): array}).SerializeToString()


def paddlejs_seeds():
    def variable(name, shape, **more):
        return {"name": name, "shape": shape, **more}

    def operation(kind, inputs, outputs, **attributes):
        return {"type": kind, "inputs": inputs, "outputs": outputs, "attrs": attributes}

    chunked = {
        "chunkNum": 1,
        "vars": [
            variable("x", [1, 2]),
            variable("w", [2], persistable=True),
            variable("y", [1, 2]),
        ],
        "ops": [
            operation("feed", {"X": ["feed"]}, {"Out": ["x"]}),
            operation("elementwise_add", {"X": ["x"], "Y": ["w"]}, {"Out": ["y"]}, axis=-1),
            operation("fetch", {"X": ["y"]}, {"Out": ["fetch"]}),
        ],
    }
    yield json.dumps(chunked).encode() + b"\0" + np.float32([1, 2]).tobytes()
    yield json.dumps(detector(), separators=(",", ":")).encode()
    for path in SHARED.glob("paddlejs/unit-*/**/*.json"):
        with contextlib.suppress(ValueError):
            yield json.dumps(json.loads(path.read_bytes()), separators=(",", ":")).encode()


def table_seeds():
    tables = [
        "width,height,kind\n1.5,2,3\n4,NA,6\n",
        'sep=;\r\nSurvey\r\n\r\nkind;Height (cm);width\r\n"a;b";1.234,5;7 %\r\nTotal;1;2\r\n',
        ',width,height,kind\n0,1e3,-2,"say ""x""\nagain"\n1,$1,\'2\',TRUE\n',
        "1\t2\t3\n\n4\t5\t6\t\t\n",
        "1 2  3\n4 5 6",
    ]
    for table in tables:
        for encoding in ("utf-8", "utf-8-sig", "utf-16"):
            yield from (bytes([wanted]) + table.encode(encoding) for wanted in (0, 1, 5, 37, 45))


def pipeline_seeds(folder):
    """Also writes the files that they name."""
    graph = "g (float[N, 3, 32, 32] x) => (y) { s = Constant<value_ints=[0, -1, 6]>() "
    onnx.save(parse(graph + "y = Reshape(x, s) }"), folder / "yolox_nano.onnx")
    for name in ("street.mp4", "yard.mp4", "labels.txt"):
        (folder / name).write_text("thing\n")
    (example,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/video.md").read_text(), re.S)
    yield example.encode()
    for old, new in [
        ("score: 0.4", "labels: labels.txt, mean: [1, 2, 3], scale: 1/255, fit: crop, threads: 2"),
        ("preset: yolox", "decoder: boxes, fractions: true, size: 32x32, order: bgr, iou: 0.5"),
        ("from: prepare", "from: prepare, batch: 2, wait: 0.1, workers: 2, queue: 8"),
        ("path: yard.mp4", "path: [&a yard.mp4, *a], loop: 0, reconnect: 5"),
    ]:
        yield example.replace(old, new).encode()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    models = models_of_the_tests()
    for target, seeds in {
        "onnx": onnx_seeds(models),
        "engine": engine_seeds(models),
        "arrays": array_seeds(),
        "paddlejs": paddlejs_seeds(),
        "table": table_seeds(),
        "pipeline": pipeline_seeds(folder),
    }.items():
        (folder / target).mkdir(exist_ok=True)
        small = {seed for seed in seeds if len(seed) < LARGEST}
        for seed in small:
            (folder / target / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
        print(f"{target}: {len(small)} seeds")


if __name__ == "__main__":
    main()

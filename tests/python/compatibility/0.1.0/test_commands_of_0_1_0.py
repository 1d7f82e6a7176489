"""The flags, variables and JSON keys that release 0.1.0's manual shows in tables and prose.

The command refuses a flag that it does not know. format1/pipeline.yaml has a pipeline file's keys.
"""

import json
import struct
from pathlib import Path

import numpy as np
import onnx
import pytest
from manual import picture_model, rows_model
from media import save_meter
from PIL import Image
from small_networks import vit

PREPROCESSING = "--order bgr --scale 1/100 --mean 1 --deviation 2 --pad 100 --fit letterbox"


@pytest.fixture
def command(ferrule_command):
    onnx.save(picture_model(), "model.onnx")
    onnx.save(rows_model(), "rows.onnx")
    np.save("x.npy", np.float32([[1, -2, 3]]))
    Image.new("RGB", (32, 16), (200,) * 3).save("grey.png")
    return ferrule_command


def sections_of(path):
    """The JSON sections of an engine file by kind, read as engine-file.md lays them out."""
    content, sections, place = Path(path).read_bytes(), {}, 64
    assert content[:8] == b"\x89Ferrule"
    for _ in range(*struct.unpack_from("<Q", content, 24)):
        kind, offset, size = struct.unpack_from("<3Q", content, place)
        place += 24 + 8 * -(-size // 2**20)
        if kind in (1, 4):
            sections[kind] = json.loads(content[offset : offset + size])
    return sections


def test_build_and_the_options_in_its_file(command):
    limits = "--min-shapes x:1x3 --opt-shapes x:2x3 --max-shapes x:4x3 --max-batch 4 --workspace 1M"
    command.json(f"build rows.onnx --output a {limits} --tune 0.01 --device cpu --precision fp32")
    options = sections_of("a")[1]
    assert (options["precision"], options["device"]) == ("fp32", "cpu")
    assert [options[f"{each}_shapes"]["x"][0] for each in ("min", "opt", "max")] == [1, 2, 4]
    assert (options["max_batch"], options["workspace"]) == (4, 2**20)
    command.call("build rows.onnx -o b --shapes x:2x3 --threads 1")
    assert sections_of("b")[1]["shapes"] == {"x": [2, 3]}


def test_calibration_and_the_decisions_in_its_file(command):
    np.savez("samples.npz", image=np.random.default_rng(0).random((4, 3, 224, 224), np.float32))
    command.call("build model.onnx -o a --precision int8 --calibrate samples.npz")
    decisions = sections_of("a")[4]
    assert isinstance(decisions["others_are_wide"], bool)
    keys = "error samples held_out_samples seconds float32_seconds narrow_share target"
    assert decisions["measurement"].keys() >= set(keys.split())
    (static,) = (layer for layer in decisions["layers"] if layer["form"] == "static")
    assert static.keys() >= {"name", "scale", "zero_point"}
    assert '"scale"' in command.text("inspect a --json")
    command.call("convert model.onnx -o b --precision int8 --calibrate samples.npz --max-error 0.5")
    assert "QuantizeLinear" in {node.op_type for node in onnx.load("b").graph.node}


def test_run_inspect_and_bench(command):
    command.call("run rows.onnx --random --shapes x:5x3 --device cpu --threads 1 --output-dir out")
    assert np.load("out/y.npy").shape == (5, 3)
    Path("labels.txt").write_text("".join(f"name{i}\n" for i in range(1000)))
    flags = "--top 2 --labels labels.txt --fit crop --crop-fraction 0.5 --size 224x224"
    assert command.text(f"run model.onnx --input image=grey.png {flags}").count(" name") == 2
    command.call("inspect rows.onnx --html page --shapes x:1x3 --device cpu")
    # A profile for the page takes two seconds, so these two are only looked up.
    assert all(flag in command.text("inspect --help") for flag in ("--profile", "--input"))
    assert "Relu" in Path("page").read_text()
    command.json("bench rows.onnx --input x.npy --iterations 2 --trace trace --device cpu")
    assert "Relu" in Path("trace").read_text()
    assert "5x3" in command.text("bench rows.onnx --shapes x:5x3 --duration 0.01")
    assert command.text("--version").strip()


def test_tables(command):
    Path("named.csv").write_text("c;b;a\n1,5;-2;3\n")
    printed = command.text("run rows.onnx --input named.csv --columns a,b,c --decimal , --header")
    assert printed == "y_0,y_1,y_2\n3,0,1.5\n"
    Path("bare.csv").write_text("0,1,2\n")
    command.call("run rows.onnx --input bare.csv --no-header --output-dir out")
    assert Path("out/predictions.csv").read_text() == "y_0,y_1,y_2\n0,1,2\n"


def test_simplify_and_pad(command):
    flags = "--output out --fix-defaults --tolerance 1e-3"
    found = command.json(f"simplify rows.onnx {flags} --fix-shapes x:1x3 --input x.npy")
    assert '"x": [1, 3]' in json.dumps(found["checked_shapes"])
    onnx.save(vit()[0], "vit.onnx")
    assert "20" in command.text(f"pad vit.onnx {flags} --multiple 10 --shapes image:2x3x32x32")


def test_dump_and_compare(command):
    command.call("dump rows.onnx --input x.npy --output-dir tensors --device cpu")
    index = json.loads(Path("tensors/index.json").read_text())
    last = index["tensors"][-1]
    assert (index["version"], last["name"], last["operator"]) == (1, "y", "Relu")
    assert (last["type"], last["shape"], "node" in last) == ("float32", [1, 3], True)
    assert np.load(f"tensors/{last['file']}").tolist() == [[1, 0, 3]]
    command.call("compare rows.onnx tensors --all --tolerance 0")
    command.call("compare rows.onnx --shapes x:2x3 --device cpu --outputs-only")
    onnx.save(rows_model("Abs(x)"), "other.onnx")
    command.call("compare rows.onnx other.onnx --input x.npy --output smallest.onnx", 3)
    assert Path("smallest.npz").exists()


def test_detect(command):
    Path("labels.json").write_text('["thing"]')
    decoding = "--decoder boxes --score 0.1 --iou 0.5 --across-classes --max-detections 1"
    running = "--loop 2 --reconnect 1 --batch 2 --wait 0 --threads 1 --device cpu"
    line = f"detect {save_meter()} grey.png --labels labels.json {PREPROCESSING} {decoding}"
    record, _ = map(json.loads, command.text(f"{line} {running}").splitlines())
    assert (record["source"], record["frame"], record["timestamp"]) == ("grey.png", 0, 0)
    (found,) = record["detections"]
    assert (found["class"], found["label"], found["score"]) == (0, "thing", 0.25)
    assert found["box"] == [8, 0, 24, 16]
    assert "fractions" in command.error(f"{line} --fractions", 1)  # These boxes are in pixels.
    command.call(f"{line} --background --annotate {{source}}-{{frame}}.png")
    assert len(list(Path().glob("grey-*0.png"))) == 1


def test_the_environment(command, monkeypatch):
    monkeypatch.setenv("FERRULE_ISA", "baseline")
    assert "avx" not in command.text("build rows.onnx -o a")
    monkeypatch.setenv("FERRULE_MEMORY_LIMIT", "1M")
    assert "memory" in command.error("run rows.onnx --random --shapes x:1000000x3", 1)

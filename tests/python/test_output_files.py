"""No command writes its results over a file of another kind."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from media import METER_FLAGS, fade, records, save_meter
from PIL import Image
from support import parse

PIPELINE = """\
version: 1
models:
  meter: {{path: meter.onnx, decoder: boxes, score: 0}}
stages:
  read: {{type: source, path: photo.png}}
  prepare: {{type: preprocess, from: read}}
  infer: {{type: infer, from: prepare}}
  boxes: {{type: decode, from: infer}}
  out: {{type: {type}, from: boxes, path: {path}}}
"""
DETECT = f"detect meter.onnx photo.png {METER_FLAGS}"
# A command, the file that it writes, and the kind of that.
WRITERS = [
    ("build plain.onnx -o out", "out", "engine"),
    ("convert plain.onnx -o out", "out", "onnx"),
    ("simplify plain.onnx -o out", "out", "onnx"),
    ("extract plain.onnx --outputs y -o out", "out", "onnx"),
    ("compare plain.onnx other.onnx -o out", "out", "onnx"),
    ("compare plain.onnx other.onnx -o out.onnx", "out.npz", "arrays"),
    ("inspect plain.onnx --html out", "out", "text"),
    ("bench plain.onnx --iterations 1 --trace out", "out", "text"),
    ("run plain.onnx --random --output-dir .", "y.npy", "arrays"),
    ("run list.onnx --random --output-dir .", "y.pb", "binary"),
    ("run plain.onnx --input rows.csv --output-dir .", "predictions.csv", "text"),
    ("dump plain.onnx -o .", "index.json", "text"),
    (f"{DETECT} --jsonl out", "out", "text"),
    (f"{DETECT} --annotate out.jpg", "out.jpg", ""),
    (f"{DETECT} --annotate out.mp4", "out.mp4", ""),
    ("stream jsonl.yaml", "out", "text"),
    ("stream annotate.yaml", "out.png", ""),
]


@pytest.fixture
def folder(ferrule_command):
    save_meter()
    for name, node in (("plain", "Neg"), ("other", "Exp"), ("list", "SequenceConstruct")):
        onnx.save(parse(f"g (float[N, 2] x) => (y) {{ y = {node}(x) }}"), f"{name}.onnx")
    Image.new("RGB", (32, 32), "grey").save("photo.png")
    Path("rows.csv").write_text("1,5\n")
    Path("jsonl.yaml").write_text(PIPELINE.format(type="jsonl", path="out"))
    Path("annotate.yaml").write_text(PIPELINE.format(type="annotate", path="out.png"))


def precious_files(command):
    """The kind and the content of files that no command may overwrite."""
    command.call("build other.onnx -o other.engine")
    Image.new("RGB", (8, 8)).save("photo.webp")
    np.save("array.npy", np.ones(3))
    paddle = json.dumps({"chunkNum": 1, "ops": [], "vars": []}, indent=1)
    return [
        ("onnx", Path("other.onnx").read_bytes()),
        ("engine", Path("other.engine").read_bytes()),
        ("picture", Path("photo.png").read_bytes()),
        ("picture", Path("photo.webp").read_bytes()),
        ("arrays", Path("array.npy").read_bytes()),
        ("video", b"\0\0\0\x18ftypisom" + bytes(100)),
        ("model", paddle.encode()),
        ("model", b"GGUF\3\0\0\0"),
        ("binary", np.arange(100, dtype=np.float32).tobytes()),
    ]


@pytest.mark.parametrize(("line", "name", "own_kinds"), WRITERS)
def test_only_a_result_of_the_same_kind_is_replaced(line, name, own_kinds, folder, ferrule_command):
    path = Path(name)
    for kind, content in precious_files(ferrule_command):
        if kind not in own_kinds.split():
            path.write_bytes(content)
            message = ferrule_command.error(line, 1 if line.startswith("stream") else 2)
            assert f"{name} is " in message
            assert path.read_bytes() == content, kind

    # An annotation never replaces a text file, since raw frames may look like text.
    start = b"notes" if own_kinds else b""
    path.write_bytes(start)
    for _ in range(2):
        ferrule_command.call(line, 3 if line.startswith("compare") else 0)
        assert path.read_bytes() != start


@pytest.mark.parametrize("extension", ["mp4", "mkv", "ts", "y4m", "nut"])
def test_a_forgotten_name_before_a_wildcard_loses_no_video(extension, folder, ferrule_command):
    first, second = f"a.{extension}", f"b.{extension}"
    fade(first)
    video = Path(first).read_bytes()
    Path(second).write_bytes(video)
    line = f"detect meter.onnx {METER_FLAGS} --jsonl"
    assert f"{first} is " in ferrule_command.error(f"{line} {first} {second}", 2)
    assert Path(first).read_bytes() == video
    ferrule_command.call(f"{line} a.jsonl {first} {second}")
    assert len(records(Path("a.jsonl").read_text())) == 40


def test_an_engine_does_not_become_a_model_in_place(folder, ferrule_command):
    ferrule_command.call("build plain.onnx -o plain.engine")
    assert "the model itself" in ferrule_command.error("convert plain.engine -o plain.engine", 2)
    ferrule_command.call("build plain.engine -o plain.engine")
    ferrule_command.call("simplify plain.onnx -o plain.onnx")


def test_predictions_do_not_replace_their_own_table(folder, ferrule_command):
    Path("predictions.csv").write_text("1,5\n")
    line = "run plain.onnx --input predictions.csv --output-dir ."
    assert "would replace an input" in ferrule_command.error(line, 2)
    assert Path("predictions.csv").read_text() == "1,5\n"


def test_a_model_replaces_its_own_engine_only_under_a_bare_name(folder, ferrule_command):
    for name in ("made", "made.engine"):
        ferrule_command.call(f"build plain.onnx -o {name}")
    assert "is an engine" in ferrule_command.error("convert plain.onnx -o made.engine", 2)
    assert "the model itself" in ferrule_command.error("convert made -o made", 2)
    ferrule_command.call("convert plain.onnx -o made")
    assert onnx.load("made").graph.node[0].op_type == "Neg"

"""The library's sinks replace earlier results, and nothing else."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from media import METER_OPTIONS, count_frames, fade, records, save_meter
from PIL import Image

import ferrule
from ferrule.stream import detect


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    fade(folder / "video.mp4", 2)
    for name in ("picture.png", "picture.webp"):
        Image.new("RGB", (8, 8)).save(folder / name)
    ferrule.build(save_meter(folder / "meter.onnx")).save(folder / "meter.engine")
    (folder / "model.json").write_text('{"chunkNum": 1, "ops": [], "vars": []}')
    np.arange(100, dtype=np.float32).tofile(folder / "weights.data")
    return folder


@pytest.fixture(autouse=True)
def _files(originals, ferrule_command):
    shutil.copytree(originals, ".", dirs_exist_ok=True)


MODELS = ["meter.onnx", "meter.engine", "model.json"]


@pytest.mark.parametrize(
    ("option", "path", "occupied", "others"),
    [
        ("jsonl", "out", "out", ["video.mp4", "picture.png", "weights.data", *MODELS]),
        ("annotate", "out.mp4", "out.mp4", ["picture.png", "picture.webp", *MODELS]),
        ("annotate", "out.mp4", "out.partial.mp4", ["picture.png", *MODELS]),
        ("annotate", "out.jpg", "out-000001.jpg", ["video.mp4", "picture.webp", *MODELS]),
    ],
)
def test_no_file_of_another_kind_is_written_over(option, path, occupied, others):
    for other in others:
        shutil.copy(other, occupied)
        with pytest.raises(ferrule.Error, match=f"{occupied} is .* Choose another path"):
            list(detect("meter.onnx", "video.mp4", **{option: path}, **METER_OPTIONS))
        assert Path(occupied).read_bytes() == Path(other).read_bytes()


def test_earlier_results_are_replaced():
    for loop in (1, 2):
        for annotate in ("out.mp4", "out.jpg"):
            options = {"jsonl": "out.json", "annotate": annotate, "loop": loop}
            list(detect("meter.onnx", "video.mp4", **options, **METER_OPTIONS))
    assert len(records(Path("out.json").read_text())) == count_frames("out.mp4") == 4


def test_records_and_frames_cannot_share_a_file():
    with pytest.raises(ferrule.Error, match="cannot both go to"):
        detect("meter.onnx", "video.mp4", jsonl="out.mp4", annotate="./out.mp4", **METER_OPTIONS)

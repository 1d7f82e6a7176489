import re
from pathlib import Path

import pytest
from media import count_frames, fade, records, save_meter

import ferrule

PIPELINE = """\
version: 1
models:
  plain: {path: meter.onnx, decoder: boxes, score: 0}
  dim:
    path: meter.onnx
    decoder: boxes
    score: 0
    scale: 1/510
    mean: [0, 0, 0]
    max_detections: 1
stages:
  first: {type: source, path: a.mp4}
  second: {type: source, path: [b.mp4, a.mp4], loop: 2}
  prepare: {type: preprocess, from: [first, second], model: plain, queue: 2}
  infer: {type: infer, from: prepare, model: plain, batch: 2, workers: 3}
  boxes: {type: decode, from: infer, model: plain}
  log: {type: jsonl, from: boxes, path: plain.jsonl}
  prepare-dim: {type: preprocess, from: first, model: dim}
  infer-dim: {type: infer, from: prepare-dim, model: dim}
  boxes-dim: {type: decode, from: infer-dim, model: dim}
  log-dim: {type: jsonl, from: boxes-dim, path: "-"}
  film: {type: annotate, from: boxes-dim, path: dim.mp4}
"""


@pytest.fixture
def folder(ferrule_command):
    Path("site").mkdir()
    save_meter("site/meter.onnx")
    fade("site/a.mp4", 10)
    fade("site/b.mp4", 5)
    return Path("site")


def test_two_models_on_shared_frames(folder, ferrule_command):
    (folder / "p.yaml").write_bytes(("\ufeff" + PIPELINE.replace("\n", "\r\n")).encode())
    done = ferrule_command.call("stream site/p.yaml")
    assert re.search(r"^infer-dim +10 ", done.stderr, re.M)
    dim = [record["detections"][0]["score"] * 510 for record in records(done.stdout)]
    assert dim == pytest.approx(range(40, 80, 4), abs=2.5)
    assert len(records((folder / "plain.jsonl").read_text())) == 10 + 2 * 15
    assert count_frames(folder / "dim.mp4") == 10


def test_two_models_in_a_row_give_one_record(folder, ferrule_command):
    chained = PIPELINE.replace("from: first,", "from: boxes,").replace(
        "mean: [0, 0, 0]", "size: [32, 32]"
    )
    (folder / "p.yaml").write_text(chained)
    found = records(ferrule_command.call("stream site/p.yaml").stdout)
    assert len(found) == 40
    for plain, dim in (record["detections"] for record in found):
        assert plain["score"] == pytest.approx(2 * dim["score"], abs=1e-3)


@pytest.mark.parametrize(
    ("right", "wrong", "line", "text"),
    [
        ("version: 1", "version: 2", 1, "reads version 1"),
        ("version: 1", "", 1, '"version" is missing'),
        ("models:", "modles:", 2, 'mean "models"'),
        ("    scale:", "\tscale:", 8, "not valid YAML"),
        ("1/510", "half", 8, "not a number"),
        ("[0, 0, 0]", "[0, 0]", 9, "three channels"),
        ("[0, 0, 0]", "", 9, "needs one value"),
        ("max_detections", "score", 10, "twice"),
        ("    decoder: boxes", "    decoder: box", 6, 'mean "boxes"'),
        ("    path: meter.onnx", "    path: absent.onnx", 5, "site/absent.onnx"),
        ("type: source, path: a", "type: sauce, path: a", 12, "type of stage"),
        ("loop: 2", "loop: -1", 13, "whole number"),
        ("loop: 2", "lop: 2", 13, 'mean "loop"'),
        ("[first, second]", "[first, secnd]", 14, 'mean "second"'),
        ("[first, second]", "[first, boxes]", 16, "circle"),
        ("[first, second]", "[first, log]", 14, "has no output"),
        ("queue: 2", "queue: 0", 14, "whole number"),
        ("from: prepare,", "from: prepare-dim,", 15, "same model"),
        ("from: infer, model: plain", "from: infer", 16, "several models"),
        ("plain.jsonl", "a.mp4", 17, "written over"),
        ("plain.jsonl", "absent/a.jsonl", 17, "absent/a.jsonl"),
        ("dim.mp4", "plain.jsonl", 22, "another stage"),
        ("dim.mp4", "dim.doc", 22, "extension"),
        ("dim.mp4", "absent/dim.mp4", 22, "absent/dim.mp4"),
        ("dim.mp4", "b.mp4", 22, "written over"),
        ("[b.mp4,", "[c.mp4,", 13, "no file site/c.mp4"),
        ("from: boxes,", "from: infer,", 17, "no boxes yet"),
        ("from: boxes,", "from: [boxes, boxes-dim],", 17, "would come twice"),
    ],
)
def test_a_mistake_is_named_with_its_line(right, wrong, line, text, folder, ferrule_command):
    (folder / "p.yaml").write_text(PIPELINE.replace(right, wrong))
    before = sorted(folder.iterdir())
    message = ferrule_command.error("stream site/p.yaml", 1)
    assert message.startswith(f"error: site/p.yaml, line {line}: ")
    assert text in message
    assert sorted(folder.iterdir()) == before


@pytest.fixture
def pipeline(folder):
    """The file of PIPELINE, with nothing written to standard output."""
    (folder / "p.yaml").write_text(PIPELINE.replace('"-"', "dim.jsonl"))
    return folder / "p.yaml"


def test_python_gets_the_frames_of_each_branch_and_writes_the_commands_records(
    pipeline, folder, ferrule_command
):
    ferrule_command.call("stream site/p.yaml")
    expected = (folder / "dim.jsonl").read_text()
    (folder / "dim.jsonl").unlink()
    with ferrule.stream.load_pipeline(pipeline) as frames:
        assert [len(frame.detections) for frame in frames] == [1] * (40 + 10)
    assert (folder / "dim.jsonl").read_text() == expected
    assert {stage.name: stage.frames for stage in frames.statistics.stages}["infer-dim"] == 10
    chosen = ferrule.stream.load_pipeline(pipeline, stages="boxes-dim", threads=1)
    assert [frame.number for frame in chosen] == list(range(10))


def test_python_gets_the_frames_of_two_models_in_a_row_once(pipeline):
    pipeline.write_text(pipeline.read_text().replace("from: first,", "from: boxes,"))
    assert [len(frame.detections) for frame in ferrule.stream.load_pipeline(pipeline)] == [2] * 40


def test_ctrl_c_in_python_stops_an_endless_pipeline_and_finishes_its_video(pipeline, folder):
    pipeline.write_text(pipeline.read_text().replace("loop: 2", "loop: 0"))
    frames = ferrule.stream.load_pipeline(pipeline, stages="boxes-dim")
    with pytest.raises(KeyboardInterrupt), frames:
        for _ in frames:
            raise KeyboardInterrupt
    assert count_frames(folder / "dim.mp4") == len(records((folder / "dim.jsonl").read_text()))


def test_python_gets_the_notices_and_failures_of_a_pipeline_file(pipeline, folder):
    (folder / "b.mp4").write_bytes(b"not a video")
    notices = []
    frames = ferrule.stream.load_pipeline(pipeline, on_notice=notices.append)
    assert list(frames)
    (failure,) = frames.statistics.failures
    assert "b.mp4" in failure
    assert failure in notices


@pytest.mark.parametrize("original", ["p.yaml", "meter.onnx", "other.onnx", "a.mp4"])
@pytest.mark.parametrize(("result", "line"), [("plain.jsonl", 17), ("dim.mp4", 22)])
def test_python_overwrites_no_original(original, result, line, pipeline, folder):
    save_meter(folder / "other.onnx")
    pipeline.write_text(pipeline.read_text().replace(result, original))
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(ferrule.Error, match=f"p.yaml, line {line}: .*written over"):
        ferrule.stream.load_pipeline(pipeline)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_python_names_wrong_arguments(pipeline):
    with pytest.raises(ferrule.Error, match='mean "boxes"'):
        ferrule.stream.load_pipeline(pipeline, stages=["boxs"])
    with pytest.raises(ferrule.Error, match="threads is -1"):
        ferrule.stream.load_pipeline(pipeline, threads=-1)
    with pytest.raises(ferrule.Error) as caught:
        ferrule.stream.load_pipeline("rtsp://user:secret@127.0.0.1/p.yaml")
    assert "secret" not in str(caught.value)

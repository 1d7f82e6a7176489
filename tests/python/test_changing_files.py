"""What is loaded stays as it is, whatever becomes of its files."""

import json
import struct
from pathlib import Path

import numpy as np
import onnx
import paddlejs_writer
import pytest
from onnx import helper
from support import make_model, run_python

import ferrule

# Large enough that a load does not also read the model inside the engine file.
LARGE = 1536
# Truncating a mapped file kills the process, so the tests that do so run in their own processes.
PRELUDE = """
        import ferrule, numpy as np, os, pickle, pytest, shutil, sys
        from ferrule.graph import OnnxGraph

        def answer(engine, **more):
            x = np.ones(engine.inputs[0].shape, np.float32)
            return set(engine.run({"x": x, **more})["y"].ravel().tolist())

        def spoil(path, how):
            if how == "copy":
                shutil.copyfile(f"other/{path}", path)
            elif how == "truncate":
                os.truncate(path, 0)
            else:
                os.remove(path)
"""


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def layer(side, weight, has_default=False):
    """For an input of ones, gives `side * weight + weight`. One weight gets packed and one not."""
    x = np.ones((1, side), np.float32)
    weights = {"w": np.eye(side, dtype=np.float32) * side * weight, "b": x * weight}
    nodes = [helper.make_node("MatMul", ["x", "w"], ["p"]), helper.make_node("Abs", ["p"], ["a"])]
    nodes.append(helper.make_node("Add", ["a", "b"], ["y"]))
    return make_model(nodes, {"x": x, "b": x} if has_default else {"x": x}, ["y"], weights)


def write_files(side, **options):
    """The files of a model with weights of 1 here, and of one with weights of 2 in `other`."""
    for folder, weight in ((Path("other"), 2), (Path(), 1)):
        folder.mkdir(exist_ok=True)
        model = layer(side, weight, **options)
        ferrule.build(model, threads=1).save(folder / "m.engine")
        onnx.save(model, folder / "whole.onnx")
        onnx.save(model, folder / "m.onnx", save_as_external_data=True, location="m.data")


@pytest.mark.parametrize("how", ["copy", "truncate"])
def test_engines_and_graphs_keep_their_content(how):
    write_files(256)
    code = """
        engines = [ferrule.load("m.engine"), ferrule.build("m.engine", max_shapes={"x": (1, 256)})]
        engines += [ferrule.build("whole.onnx"), ferrule.build("m.onnx")]
        graphs = [OnnxGraph(path) for path in ("m.engine", "whole.onnx", "m.onnx")]
        for path in ("m.engine", "whole.onnx", "m.data"):
            spoil(path, sys.argv[1])
        engines += [ferrule.build(graph.to_bytes()) for graph in graphs]
        for engine in engines:
            assert answer(engine) == {257}
            assert answer(pickle.loads(pickle.dumps(engine))) == {257}
            assert answer(ferrule.build(OnnxGraph(engine.to_bytes()).to_bytes())) == {257}
    """
    run_python(PRELUDE + code, how)


def test_a_paddlejs_model_keeps_its_chunks():
    for folder, weight in ((Path("other"), 2), (Path(), 1)):
        folder.mkdir(exist_ok=True)
        add = paddlejs_writer.op("elementwise_add", {"X": "x", "Y": "w"})
        weights = {"w": np.full(4, weight, np.float32)}
        content = paddlejs_writer.model([add], {"x": [4], "y": [4]}, weights)
        content["chunkNum"] = paddlejs_writer.write_chunks(content, folder, 16)
        paddlejs_writer.write(content, folder)
    code = """
        engine, graph = ferrule.build("model.json"), OnnxGraph("model.json")
        spoil("chunk_1.dat", "copy")
        assert answer(ferrule.load(engine.to_bytes())) == {2}
        assert answer(ferrule.build(graph.to_bytes())) == {2}
    """
    run_python(PRELUDE + code)


def test_a_large_engine_never_saves_the_model_of_another():
    write_files(LARGE)
    code = f"""
        for how in ("remove", "copy", "truncate"):
            shutil.copyfile("original.engine", "m.engine")
            engine = ferrule.load("m.engine")
            spoil("m.engine", how)
            assert answer(engine) == {{{LARGE + 1}}}
            if how == "remove":
                assert engine.to_bytes() == open("original.engine", "rb").read()
                continue
            with pytest.raises(ferrule.Error, match="m.engine has been written over"):
                engine.save("again.engine")
            assert not os.path.exists("again.engine")
    """
    Path("m.engine").rename("original.engine")
    run_python(PRELUDE + code)


def test_an_input_with_a_default_can_be_fed_without_the_file():
    write_files(LARGE, has_default=True)
    code = f"""
        engine = ferrule.load("m.engine")
        spoil("m.engine", "copy")
        assert answer(engine, b=np.zeros((1, {LARGE}), np.float32)) == {{{LARGE}}}
    """
    run_python(PRELUDE + code)


def test_a_load_leaves_a_large_model_in_the_file():
    ferrule.build(layer(LARGE, 1), threads=1).save("m.engine")
    code = f"""
        ferrule.set_memory_limit(os.path.getsize("m.engine") * 3 // 4)
        assert answer(ferrule.load("m.engine", threads=1)) == {{{LARGE + 1}}}
    """
    run_python(PRELUDE + code)


@pytest.mark.parametrize("opener", [ferrule.load, ferrule.build])
@pytest.mark.parametrize(("path", "weights"), [("m.engine", "m.engine"), ("m.onnx", "m.data")])
def test_files_are_mapped_only_when_asked(opener, path, weights):
    write_files(256)
    for memory_map in (False, True):
        engine = opener(path, memory_map=memory_map)
        assert (str(Path(weights).resolve()) in Path("/proc/self/maps").read_text()) == memory_map
        assert np.all(engine.run({"x": np.ones((1, 256), np.float32)})["y"] == 257)


def section_offsets(content):
    (count,), place = struct.unpack_from("<Q", content, 24), 64
    for _ in range(count):
        _, offset, size = struct.unpack_from("<3Q", content, place)
        place += 24 + 8 * -(-size // 2**20)
        yield offset


def test_inspect_finds_damage_in_every_section(ferrule_command):
    content = ferrule.build(layer(256, 1)).to_bytes()
    offsets = list(section_offsets(content))
    assert len(offsets) >= 8
    for number, offset in enumerate(offsets):
        damaged = bytearray(content)
        damaged[offset] ^= 1
        Path("m.engine").write_bytes(damaged)
        for flags in ("", "--html page.html"):
            message = ferrule_command.error(f"inspect m.engine {flags}", 1)
            assert f"m.engine is damaged: section {number}" in message
    assert "`ferrule build m.engine -o m.engine` repairs it" in message
    ferrule_command.call("build m.engine -o m.engine")
    assert ferrule_command.json("inspect m.engine")["kind"] == "engine"


def test_a_dump_replaces_no_index_but_a_dumps(ferrule_command):
    onnx.save(layer(4, 1), "m.onnx")
    Path("index.json").write_text(json.dumps({"pages": []}))
    assert "not the index of a dump" in ferrule_command.error("dump m.onnx -o .", 1)
    assert json.loads(Path("index.json").read_text()) == {"pages": []}
    for _ in range(2):
        ferrule_command.call("dump m.onnx -o tensors")

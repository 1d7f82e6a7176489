"""ferrule.exe's paths, streams and console."""

import json
import os
import pty
import re
import select
import shutil
import termios
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from wine import WEIGHTS, save_product, windows_path

X = np.ones((2, 4), np.float32)
FOLDERS = {"wide": "é 模型 😀", "long": "/".join(["é" + "x" * 99] * 4)}


@pytest.mark.parametrize("folder", FOLDERS)
@pytest.mark.parametrize("spell", [str, windows_path], ids=["relative", "absolute"])
def test_paths(command, folder, spell):
    folder = Path(FOLDERS[folder])
    model = save_product(folder / "modèle.onnx", output="出力", location="重み.bin")
    engine, x = folder / "エンジン", folder / "é.npy"
    np.save(x, X)
    command("build", spell(model), "-o", spell(engine))
    printed = command(
        "run", spell(engine), "--input", spell(x), "--output-dir", spell(folder / "ü/ö")
    )
    assert "出力: float32[2x512]\n" in printed
    (result,) = (folder / "ü/ö").iterdir()
    np.testing.assert_array_equal(np.load(result), X @ WEIGHTS)
    gone = spell(folder / "ñ.onnx")
    assert command.error("run", gone) == f'error: cannot read "{gone}": there is no such file\n'


def test_a_save_replaces_what_it_has_read_and_leaves_nothing_else(command):
    save_product(Path("é/m.onnx"))
    command("build", r"é\m.onnx", "-o", r"é\m.engine")
    command("build", r"é\m.engine", "-o", r"é\m.engine")
    for _ in range(2):
        command("convert", r"é\m.engine", "-o", r"é\out.onnx")
    names = sorted(path.name for path in Path("é").iterdir())
    assert names == ["m.engine", "m.onnx", "out.onnx"]
    (weights,) = onnx.load("é/out.onnx").graph.initializer
    np.testing.assert_array_equal(onnx.numpy_helper.to_array(weights), WEIGHTS)


def test_an_input_is_not_written_over_under_another_spelling(command):
    before = save_product(Path("m.onnx")).read_bytes()
    result = command.run("build", "m.onnx", "-o", windows_path(Path("M.ONNX")), status=2)
    assert b"Choose another path" in result.stderr
    assert Path("m.onnx").read_bytes() == before


def test_an_output_named_like_a_device_is_kept(command):
    command("run", save_product(Path("m.onnx"), output="nul"), "--random", "--output-dir", ".")
    assert np.load("_nul.npy").shape[1] == 512
    assert "for a device" in command.error("build", "m.onnx", "-o", "nul.engine")
    command("build", "m.onnx", "-o", "NUL")


def test_streams_are_binary_and_the_environment_is_wide(command):
    model = save_product(Path("m.onnx"))
    # In text mode, the byte 0x1A would end the input.
    table = "a,b,c,d,name\r\n1,1,1,1,Кир\x1a\r\n0,0,0,0,é\r\n".encode("utf-16")
    lines = command("run", model, "--input", "-", "--keep", "name", stdin=table).split("\n")
    assert [line.split(",")[:2] for line in lines[1:]] == [["Кир\x1a", "3072"], ["é", "0"], [""]]
    assert not any("\r" in line for line in lines)
    assert '"模"' in command.error("run", model, "--random", FERRULE_MEMORY_LIMIT="模")


def test_what_is_left_out_says_so(command, shared):
    model = shared / "models/yolox_nano.onnx"
    for device in ("cuda", "webgpu:1"):
        error = command.error("run", model, "--random", "--device", device)
        assert "Windows has neither CUDA nor WebGPU" in error
    video = shared / "media/highway.mp4"
    assert "has no video" in command.error("detect", model, video, "--preset", "yolox")
    assert "no such file" in command.error("detect", model, "gone.png", "--preset", "yolox")


@pytest.fixture
def detect(shared):
    """The arguments to find cars, with two pictures in the folder 写真."""
    Path("写真").mkdir()
    shutil.copy(shared / "media/highway.jpg", "写真/道10.jpg")
    shutil.copy(shared / "media/cat.png", "写真/道2.png")
    return ["detect", str(shared / "models/yolox_nano.onnx"), "--preset", "yolox"]


def test_pictures_come_from_folders_and_wildcards(command, detect):
    def sources(*arguments):
        return [json.loads(line)["source"] for line in command(*detect, *arguments).splitlines()]

    assert sources("写真", "--annotate", "drawn") == ["写真\\道2.png", "写真\\道10.jpg"]
    assert sorted(path.name for path in Path("drawn").iterdir()) == ["道10.jpg", "道2.png"]
    assert sources("写真\\*.jpg") == ["写真\\道10.jpg"]


def test_names_that_differ_only_in_case_do_not_replace_each_other(command, detect):
    for folder, name in (("a", "été"), ("b", "ÉTÉ")):
        Path(folder).mkdir()
        shutil.copy("写真/道2.png", f"{folder}/{name}.png")
    command(*detect, "a", "b", "--annotate", "drawn", "--jsonl", "NUL")
    assert sorted(path.name for path in Path("drawn").iterdir()) == ["ÉTÉ_2.png", "été.png"]
    error = command.error(*detect, "a/été.png", "--annotate", "É.png", "--jsonl", "é.PNG")
    assert "cannot both go" in error


class Console:
    """The command in a terminal, for which Wine makes a console."""

    def __init__(self, command, *arguments):
        self.pid, self.terminal = pty.fork()
        if self.pid == 0:
            termios.tcsetwinsize(0, (50, 200))
            os.execvp("wine", ["wine", command.program, *map(str, arguments)])
        self.shown = b""

    def read_until(self, text):
        deadline = time.monotonic() + 60
        # Wine draws the console with escape sequences, even its spaces.
        while text not in re.sub(
            r"\x1b\[\??\d*[A-Za-z]|\s", "", self.shown.decode(errors="ignore")
        ):
            assert select.select([self.terminal], [], [], deadline - time.monotonic())[0], (
                self.shown
            )
            self.shown += os.read(self.terminal, 4096)

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        if failure is None:
            # Closing the terminal would kill a command that is still ending.
            with os.fdopen(os.pidfd_open(self.pid)) as process:
                select.select([process], [], [], 60)
        os.close(self.terminal)
        self.status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])


def test_a_console_shows_any_character(command):
    with Console(command, "run", save_product(Path("m.onnx"), output="éЖ€"), "--random") as console:
        console.read_until("éЖ€:float32")
    with Console(command, "run", "éЖ€.onnx") as console:
        console.read_until('cannotread"éЖ€.onnx"')


def test_ctrl_c_finishes_the_records(command, detect):
    with Console(command, *detect, "写真", "--loop", "0", "--jsonl", "found.jsonl") as console:
        console.read_until("asecond")  # The progress line.
        deadline = time.monotonic() + 60
        while not Path("found.jsonl").exists():
            assert time.monotonic() < deadline
            time.sleep(0.05)
        os.write(console.terminal, b"\x03")
        console.read_until("interrupted;theresultssofararewritten")
    text = Path("found.jsonl").read_text()
    assert text.endswith("\n")
    assert all(json.loads(line)["source"] for line in text.splitlines())
    # The low byte of STATUS_CONTROL_C_EXIT.
    assert console.status == 0x3A

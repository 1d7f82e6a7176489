"""What sources are called, and that the rest of an address stays secret."""

import ctypes.util
import os
import subprocess
from pathlib import Path

import pytest
from hls_server import Broadcast, make_segments, playlist
from media import METER_FLAGS, METER_OPTIONS, fade, records, save_meter
from PIL import Image

import ferrule
from ferrule.stream import detect


@pytest.fixture(autouse=True)
def _meter(ferrule_command):
    save_meter()


def names_of(sources):
    return sorted({frame.source for frame in detect("meter.onnx", sources, **METER_OPTIONS)})


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("none://SECRET@HOST", "none://HOST"),
        ("none://HOST/live/SECRET", "none://HOST"),
        ("none://HOST?jwt=SECRET", "none://HOST"),
        ("none://HOST#SECRET", "none://HOST"),
        ("none://me:SE@CRET@HOST/a@b", "none://HOST"),
        ("none://me:SE/CRET@HOST/a", "none://HOST"),
        ("none://me:SE?CRET@HOST/a@SECRET", "none://"),
        ("none://SE/CRET==@HOST/a", "none://"),
        ("none://me:SECRET", "none://"),
        ("none://SECRET@[::1]:9/a", "none://[::1]:9"),
        ("yard=none://SECRET@HOST/a?b=SECRET", "yard (none://HOST)"),
        ("yard/north=none://HOST/SECRET", "yard/north (none://HOST)"),
        (Path("none://SECRET@HOST/a?b=SECRET"), "none:/..."),
    ],
)
def test_a_failure_shows_only_scheme_host_and_port(given, shown):
    host, notices = "127.0.0.1:9", []
    # FFmpeg knows no such scheme, so nothing is contacted.
    source = str(given).replace("HOST", host)
    frames = detect("meter.onnx", source, reconnect=0, on_notice=notices.append, **METER_OPTIONS)
    with pytest.raises(ferrule.Error) as error:
        list(frames)
    assert str(error.value).startswith(f"{shown.replace('HOST', host)}: it cannot be opened")
    assert notices == frames.statistics.failures == [str(error.value)]


def test_no_secret_reaches_records_files_or_ffmpegs_log(cli):
    make_segments(1, 1)
    with Broadcast(playlist(1, 0, 0, has_ended=True)) as stream:
        url = stream.url.replace("//", "//SECRET@").replace("/live", "/SECRET/live")
        sources = f"{url}?jwt=SECRET1 {url}?jwt=SECRET2 door.1={url}?a=SECRET"
        line = f"detect meter.onnx {sources} {METER_FLAGS} --annotate out --json"
        # As in a program that uses FFmpeg itself, whose log is then left switched on.
        environment = os.environ | {
            "LD_PRELOAD": ctypes.util.find_library("avutil"),
            "ASAN_OPTIONS": "verify_asan_link_order=0",
        }
        done = subprocess.run(
            [cli, *line.split()], env=environment, capture_output=True, text=True, check=True
        )
    assert "SECRET" not in done.stdout + done.stderr
    assert "libx264" in done.stderr
    names = [record["source"] for record in records(done.stdout)]
    assert sorted(names) == sorted([stream.origin, f"{stream.origin}#2", "door.1"] * 25)
    stem = f"127_0_0_1_{stream.server.server_port}"
    files = sorted(path.name for path in Path("out").iterdir())
    assert files == [f"{stem}.mp4", f"{stem}_2.mp4", "door.1.mp4"]


def test_results_cannot_go_to_an_address(ferrule_command):
    Image.new("RGB", (8, 8)).save("a.png")
    for flag in ("--annotate", "--jsonl"):
        line = f"detect meter.onnx a.png {METER_FLAGS} {flag} none://127.0.0.1/SECRET"
        assert "SECRET" not in ferrule_command.error(line, 1)
    assert "SECRET" not in ferrule_command.error(
        f"detect none://127.0.0.1/SECRET meter.onnx {METER_FLAGS}", 2
    )
    assert sorted(path.name for path in Path().iterdir()) == ["a.png", "meter.onnx"]


def test_files_and_folders_take_names():
    Path("day=1").mkdir()
    for path in ("a.png", "b=a.png", "day=1/c.png"):
        Image.new("RGB", (8, 8)).save(path)
    assert names_of(["b=a.png", "day=1"]) == ["b=a.png", "day=1/c.png"]
    assert names_of(["x=a.png", "y=b=a.png", "z=day=1"]) == ["x", "y", "z/c.png"]
    assert names_of(["a.png", "a.png", "a.png#2=b=a.png"]) == ["a.png", "a.png#2", "a.png#3"]
    with pytest.raises(ferrule.Error, match='two sources are called "x"'):
        names_of(["x=a.png", "x=b=a.png"])


def test_a_pipeline_file_takes_names(ferrule_command):
    Path("site").mkdir()
    fade("site/a.mp4", 1)
    os.link("site/a.mp4", "site/b=c.mp4")
    Path("site/p.yaml").write_text(
        "version: 1\n"
        "stages:\n"
        "  one: {type: source, path: [yard=a.mp4, b=c.mp4, a.mp4]}\n"
        "  two: {type: source, path: a.mp4}\n"
        "  log: {type: jsonl, from: [one, two], path: '-'}\n"
    )
    names = [record["source"] for record in records(ferrule_command.text("stream site/p.yaml"))]
    assert sorted(names) == ["site/a.mp4", "site/a.mp4#2", "site/b=c.mp4", "yard"]


@pytest.mark.parametrize(
    "address",
    [
        "admin:SECRET@127.0.0.1:9/live",
        "admin:SECRET=SECRET@127.0.0.1:9/live",
        "127.0.0.1:9/live?jwt=SECRET",
        "127.0.0.1:9?jwt=SECRET",
        "localhost/live/SECRET",
        "rtsp//admin:SECRET@127.0.0.1:9/live",
        "rtsp//127.0.0.1:9/SECRET",
        "rtsp:admin:SECRET@127.0.0.1:9",
        "//127.0.0.1:9/SECRET",
    ],
)
def test_an_address_with_a_wrong_scheme_keeps_its_secret(address):
    with pytest.raises(ferrule.Error, match="must start with its scheme") as caught:
        list(detect("meter.onnx", address, on_notice=len, **METER_OPTIONS))
    assert "SECRET" not in str(caught.value)


def test_an_address_in_place_of_a_file_keeps_its_secret():
    address = "http://127.0.0.1:9/SECRET.jpg"
    for call in (
        lambda: ferrule.stream.read_picture(address),
        lambda: detect(address, "meter.onnx", **METER_OPTIONS),
        lambda: detect("meter.onnx", "a.mp4", labels=address, **METER_OPTIONS),
    ):
        with pytest.raises(ferrule.Error, match=r"http://127\.0\.0\.1:9: "):
            call()


@pytest.mark.parametrize("path", ["absent/a.mp4", "./a@2x.mp4", "12:30.mp4", "../a.b.mp4"])
def test_a_missing_file_is_named_whole(path):
    with pytest.raises(ferrule.Error) as caught:
        list(detect("meter.onnx", path, on_notice=len, **METER_OPTIONS))
    assert str(caught.value).startswith(f"{path}: ")

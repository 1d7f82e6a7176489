"""The playground and the operator test page, as scripts/playground serves them, in Chromium."""

import contextlib
import http.client
import json
import os
import re
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import onnx
import pytest
from onnx import helper
from paddlejs_cases import read_cases
from pages import (
    BRIGHTEST,
    COLOURS,
    COMMAND,
    MARKUP,
    cells,
    change,
    drop,
    found,
    pick,
    serving,
    unit_file,
    verdicts,
    visiting,
    write,
)
from PIL import Image
from playwright.sync_api import expect
from support import make_model, parse

import ferrule

ENDLESS = parse("""
    g (int64 count, float[1] x) => (float[1] y) {
        y = Loop(count, "", x) <body = turn (int64 i, bool go, float[1] a) => (bool on, b) {
            on = Identity(go)
            b = Add(a, x)
        }>
    }""")


@pytest.fixture(scope="module")
def url(package):
    with serving() as url:
        yield url


@pytest.fixture
def visit(browser, request):
    with visiting(browser, request.node.name) as visit:
        yield visit


@pytest.fixture
def playground(visit, url):
    return visit(url)


@pytest.fixture
def operators(visit, url):
    return visit(url + "operators.html")


@pytest.fixture
def save(tmp_path):
    return lambda name, content: write(tmp_path / name, content)


def drawn_at(page, x, y):
    """The colour at these fractions of the drawing's width and height."""
    script = """(canvas, [x, y]) => {
        const context = new OffscreenCanvas(1, 1).getContext("2d");
        context.drawImage(canvas, -Math.floor(x * canvas.width), -Math.floor(y * canvas.height));
        return [...context.getImageData(0, 0, 1, 1).data].slice(0, 3);
    }"""
    return page.locator("#drawing").evaluate(script, [x, y])


def test_a_classifier_shows_labels_ports_and_steps(playground, save):
    picture = save("orange.png", np.full((20, 30, 3), [204, 102, 0]))
    labels = save("names.txt", f"red\n{MARKUP}\nblue\n")
    drop(playground, save("colours.onnx", COLOURS), picture, labels)
    assert found(playground) == [["red", "80.0%"], [MARKUP, "40.0%"], ["blue", "0.0%"]]
    assert cells(playground, "#port-rows tr") == [
        ["input, picture", "image", "float32 1×3×8×8", "0 to 0.8", "0.8, 0.8, 0.8, 0.8, 0.8, …"],
        ["output", "means", "float32 1×3×1×1", "0 to 0.8", "0.8, 0.4, 0"],
    ]
    assert "means" in playground.inner_text("#step-rows")
    assert re.search(r"\d ms", playground.inner_text("#step-rows"))
    assert playground.evaluate("crossOriginIsolated")

    change(playground, order="bgr", scale="1 / 102", mean="0, 1 2", deviation="0.5")
    assert cells(playground, "#port-rows tr")[1][4] == "0, 0, 0"
    change(playground, mean="0")
    assert found(playground)[0] == ["blue", "86.7%"]
    assert "softmax" in playground.inner_text("#findings-note")


def test_a_real_classifier_sees_a_cat(playground, shared):
    model, picture = shared / "models/squeezenet_fp16.onnx", shared / "media/cat.png"
    pick(playground, "Choose a picture", picture)
    pick(playground, "Choose files", model)
    assert playground.text_content("#guessed-preset") == "automatic (imagenet)"
    change(playground, order="bgr", scale="1", mean="104 117 123", deviation="1")
    assert found(playground)[0][0] in [f"class {cat}" for cat in range(281, 286)]


@pytest.mark.parametrize(
    ("model", "picture", "boxes"),
    [
        (
            "yolox_nano",
            "coffee",
            {"cup": [162, 16, 421, 294], "dining table": [0, 0, 598, 398]},
        ),
        ("ultraface_rfb320", "astronaut", {"face": [179, 63, 269, 173]}),
    ],
)
def test_a_detector_is_recognised_and_its_boxes_drawn(playground, shared, model, picture, boxes):
    path = shared / f"media/{picture}.png"
    drop(playground, shared / f"models/{model}.onnx", path)
    entries = found(playground)
    assert [label for label, *_ in entries] == list(boxes)
    corners = [json.loads(f"[{corners}]") for _, corners, _ in entries]
    np.testing.assert_allclose(corners, list(boxes.values()), atol=2)
    # The best box's lower edge has the colour of its entry.
    left, _, right, bottom = corners[0]
    width, height = Image.open(path).size
    edge = [drawn_at(playground, (left + right) / 2 / width, (bottom + y) / height) for y in (0, 9)]
    colour = playground.locator("#found i").first.evaluate("(i) => i.style.background")
    assert [f"rgb({r}, {g}, {b})" == colour for r, g, b in edge] == [True, False]


@pytest.mark.parametrize("fit", ["stretch", "letterbox", "letterbox-top-left"])
def test_a_mask_lies_on_what_it_marks(playground, save, fit):
    pixels = np.full((32, 64, 3), [200, 0, 0])
    pixels[16:, 32:] = [0, 0, 200]
    drop(playground, save("brightest.onnx", BRIGHTEST), save("corner.png", pixels))
    change(playground, shape_0="1x3x64x64", preset="", fit=fit)
    assert found(playground) == [["class 2", "25.0%"]]
    assert drawn_at(playground, 0.45, 0.95) == drawn_at(playground, 0.95, 0.45) == [200, 0, 0]
    assert drawn_at(playground, 0.55, 0.95) == drawn_at(playground, 0.95, 0.55) != [0, 0, 200]


def test_a_paddlejs_folder_gives_a_mask(playground, shared):
    drop(playground, shared / "paddlejs/models/humanseg", shared / "media/astronaut.png")
    change(playground, preset="", order="bgr", scale="1", mean="104.008 116.669 122.675")
    ((label, share),) = found(playground)
    assert label == "class 1"
    assert 30 < float(share.rstrip("%")) < 70


def test_weights_may_come_after_their_model(playground, shared):
    folder = shared / "paddlejs/models/humanseg"
    drop(playground, folder / "model.json")
    expect(playground.locator("#error")).to_contain_text("chunk_1.dat")
    drop(playground, folder / "chunk_1.dat")
    expect(playground.locator("#error")).to_be_hidden()
    expect(playground.locator("#notices")).to_contain_text("random values")


def test_a_folder_offers_each_of_its_models(playground, save, tmp_path):
    x = np.ones(2, np.float32)
    node = helper.make_node("Add", [MARKUP, "w"], ["y"], name=MARKUP)
    model = make_model([node], {MARKUP: x}, ["y"], {"w": 5 * x})
    save("models/LICENSE.txt", "Not labels")
    onnx.save(model, tmp_path / "models/a.onnx", save_as_external_data=True, size_threshold=0)
    ferrule.build(save("b.onnx", COLOURS), threads=1).save(tmp_path / "models/b.engine")
    pick(playground, "Choose a folder", tmp_path / "models")
    change(playground, value_0="2")
    assert cells(playground, "#port-rows tr") == [
        ["input, random", MARKUP, "float32 2", "2 to 2", "2, 2"],
        ["output", "y", "float32 2", "7 to 7", "7, 7"],
    ]
    change(playground, models="models/b.engine")
    assert cells(playground, "#port-rows tr")[1][1] == "means"


def test_inputs_of_any_type_and_size_are_generated(playground, save):
    graph = """g (float16[N, L] h, int64 n, string[1] s) => (a, b, c) {
        a = Cast<to = 1>(h)  b = SequenceConstruct(n, n)  c = Identity(s) }"""
    drop(playground, save("any name", parse(graph)))
    change(playground, shape_0="1x2", value_0="-2.5")
    assert [row[2::2] for row in cells(playground, "#port-rows tr")] == [
        ["float16 1×2", "-2.5, -2.5"],
        ["int64 scalar", "1"],
        ["string 1", '"text"'],
        ["float32 1×2", "-2.5, -2.5"],
        ["sequence of 2 items", "1"],
        ["string 1", '"text"'],
    ]


def test_the_playground_outlasts_errors(playground, save):
    error = playground.locator("#error")
    drop(playground, save("broken.onnx", "no model"))
    expect(error).to_contain_text("broken.onnx")
    drop(playground, save("brightest.onnx", BRIGHTEST), save("broken.png", "no picture"))
    expect(error).to_contain_text("cannot read broken.png as a picture")
    drop(playground, save("green.png", np.full((8, 8, 3), [0, 200, 0])))
    for field, wrong, message, right in [
        ("shape_0", "1x4x8x8", 'its shape cannot be "1x4x8x8"', "1x3x8x8"),
        ("mean", "1, 2", "one number or three", ""),
        ("deviation", "0", "a deviation cannot be 0", ""),
        ("preset", "yolox", 'the decoder "yolox" needs', "auto"),
        ("view", "labels", "no output is a list of scores", "auto"),
    ]:
        change(playground, **{field: wrong})
        expect(error).to_contain_text(message)
        change(playground, **{field: right})
        assert found(playground) == [["class 1", "100.0%"]]
    drop(playground, save("labels.json", {"id2label": {"0": "red", "1": "green", "2": "blue"}}))
    assert found(playground) == [["green", "100.0%"]]
    drop(playground, save("two.txt", "red\ngreen"))
    expect(error).to_contain_text("3 classes, but the file has 2 labels")
    unknown = parse("g (float[1] x) => (y) { y = com.example.Odd(x) }", domains=["com.example"])
    drop(playground, save("odd.onnx", unknown))
    expect(error).to_contain_text("Odd")


def test_labels_that_do_not_decode_are_refused(playground, save, tmp_path):
    picture = save("green.png", np.full((8, 8, 3), [0, 200, 0]))
    drop(playground, save("brightest.onnx", BRIGHTEST), picture)
    for encoding, line in [("cp1252", 2), ("utf-16-le", 1), ("utf-16", None), ("utf-8-sig", None)]:
        (tmp_path / f"{encoding}.txt").write_text("rot\ngrün\nblau\n", encoding)
        drop(playground, tmp_path / f"{encoding}.txt")
        if line:
            message = playground.text_content("#error")
            assert f"{encoding}.txt: line {line} is not UTF-8" in message
        else:
            assert found(playground) == [["grün", "100.0%"]]


def test_the_page_answers_during_an_endless_run_and_stops_it(playground, save):
    drop(playground, save("endless.onnx", ENDLESS))
    playground.fill("#value-0", "1e15")
    playground.keyboard.press("Enter")
    expect(playground.locator("#status")).to_have_text("Running…")
    playground.get_by_role("button", name="Stop").click()
    expect(playground.locator("#status")).to_have_text("Stopped")
    change(playground, value_0="3", value_1="2")
    assert cells(playground, "#port-rows tr")[-1][4] == "8"


def test_actual_values_show_beside_a_files_own(operators, save, tmp_path):
    save("unit/a.json", unit_file([-1, 1000], [0, 1000.05]))
    save("unit/b.json", unit_file([-1, 2, 1000], [0, 2, 1000.25]))
    save("unit/c.json", unit_file([1], []))
    save("unit/more/d.json", "{ broken")
    save("unit/more/e.json", unit_file([1] * 250, [1] * 249 + [2]))
    save("unit/more/f.json", unit_file([1, 2], [1]))
    drop(operators, tmp_path / "unit")
    expected = ["passed", "differs", "unchecked", "unusable", "differs", "differs"]
    assert list(verdicts(operators).values()) == expected
    expect(operators.locator("#summary")).to_have_text(
        "6 files: 1 passed, 3 with differences, 1 unusable, 1 without expected values"
    )
    assert cells(operators, "#details tbody tr") == [
        ["[0]", "0", "0", "0"],
        ["[1]", "2", "2", "0"],
        ["[2]", "1000", "1000.25", "≠ -0.25"],
    ]
    details = operators.locator("#details")
    expect(details).to_contain_text(MARKUP)
    operators.locator("#cases").press("End")
    expect(details).to_contain_text("It has 2 values, not 1.")
    operators.keyboard.press("ArrowUp")
    assert cells(operators, "#details tbody tr") == [["[249]", "1", "2", "≠ -1"]]
    operators.get_by_label("Only differences").uncheck()
    operators.get_by_role("button", name="Next").click()
    expect(details).to_contain_text("101–200 of 250")
    operators.get_by_text("d.json").click()
    expect(details.locator(".problem-note")).to_contain_text("JSON")
    operators.get_by_text("b.json").click()


def test_a_manifest_replaces_the_expected_values(operators, save, tmp_path):
    def entry(file, name=MARKUP, shape=(1,), value=3):
        return {"file": file, "outputs": [{"name": name, "shape": shape, "expected": [value]}]}

    for name in ("right", "wrong", "name", "shape", "old", "unlisted"):
        save(f"unit/{name}.json", unit_file([3], [3 if name != "right" else 4]))
    save("unit/manifest.json", "[")
    pick(operators, "Choose a folder", tmp_path / "unit")
    expect(operators.locator("#error")).to_contain_text("manifest.json cannot be read")
    entries = [
        entry("right.json"),
        entry("wrong.json", value=4),
        entry("name.json", name="z"),
        entry("shape.json", shape=[1, 1]),
        entry("absent.json"),
        {"file": "old.json", "usable": False, "reason": MARKUP},
    ]
    save("unit/manifest.json", {"unit": entries})
    pick(operators, "Choose a folder", tmp_path / "unit")
    assert {Path(path).stem: verdict for path, verdict in verdicts(operators).items()} == {
        **dict.fromkeys(["wrong", "name", "shape"], "differs"),
        **dict.fromkeys(["right", "unlisted"], "passed"),
        "absent": "failed",
        "old": "unusable",
    }
    operators.get_by_text("old.json").click()


def test_every_usable_file_of_a_served_folder_passes(visit, package, shared):
    folder = shared / "paddlejs"
    with serving("--tests", folder) as url:
        page = visit(url + "operators.html")
        page.wait_for_selector("body[aria-busy=false]")
    assert verdicts(page) == {
        str(case.path.relative_to(folder)): "passed" if case.is_usable else "unusable"
        for case in read_cases(shared)
    }


def test_the_server_gives_only_what_it_was_asked_to(package, save, tmp_path):
    save("outside.txt", "outside")
    save("unit/.hidden", "hidden")
    save("unit/a b#.json", "inside")
    with serving("--tests", tmp_path / "unit") as url:

        def get(path, **headers):
            with contextlib.closing(http.client.HTTPConnection(urlsplit(url).netloc)) as server:
                server.request("GET", path, headers=headers)
                response = server.getresponse()
                return response.read().decode() if response.status == 200 else response.status

        assert json.loads(get("/tests.json")) == ["a b#.json"]
        assert get("/tests/a%20b%23.json") == "inside"
        for path in ["../outside.txt", "..%2Foutside.txt", f"{tmp_path}/outside.txt", ".hidden"]:
            assert get(f"/tests/{path}") == 404
        assert get("/tests.json", Host="other.invalid") == 403


def test_the_command_names_what_is_wrong(url, tmp_path):
    def complaint(*arguments, **variables):
        environment = {**os.environ, **variables}
        done = subprocess.run([COMMAND, *arguments], capture_output=True, env=environment)
        assert done.returncode != 0
        return done.stderr.decode()

    assert "Choose another with --port" in complaint("--port", str(urlsplit(url).port))
    assert "there is no folder" in complaint("--tests", tmp_path / "absent")
    assert "has no ferrule.wasm" in complaint(FERRULE_WEB_DIR=str(tmp_path))

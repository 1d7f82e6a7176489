"""Driving the playground and the operator test page, as scripts/playground serves them."""

import contextlib
import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
from locations import ROOT
from PIL import Image
from playwright.sync_api import expect
from support import parse

COMMAND = ROOT / "scripts/playground"
PATIENCE = 60_000
MARKUP = "<img src=x onerror='window.ran = 1'><b>"
# Its classes are red, green and blue.
COLOURS = parse("""
    colours (float[1, 3, 8, 8] image) => (float[1, 3, 1, 1] means) {
        means = GlobalAveragePool(image)
    }""")
# Class 1 is where green is the brightest, and class 2 where blue is.
BRIGHTEST = parse("g (float[N, 3, H, W] image) => (float[N, 3, H, W] y) { y = Relu(image) }")


@contextlib.contextmanager
def serving(*arguments):
    """The URL that the command prints."""
    command = [COMMAND, "--port", "0", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+/", process.stdout.readline())[0]
        finally:
            process.terminate()


@contextlib.contextmanager
def visiting(browser, name, **options):
    """Opens a page, which may neither throw, log nor take text for markup."""
    context = browser.new_context(viewport={"width": 1280, "height": 900}, **options)
    context.set_default_timeout(PATIENCE)
    page = context.new_page()
    events = []
    context.on("weberror", lambda error: events.append(str(error.error)))
    context.on("console", lambda message: events.append(message.text))

    def visit(url):
        page.goto(url)
        return page

    visit.context = context
    yield visit
    if folder := os.environ.get("FERRULE_SCREENSHOTS"):
        page.screenshot(path=Path(folder) / (re.sub(r"\W+", "_", name) + ".png"))
    assert page.locator("img, b").count() == 0
    context.close()
    assert events == []


def write(path, content):
    """Writes a model, pixels, JSON or text."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, onnx.ModelProto):
        onnx.save(content, path)
    elif isinstance(content, np.ndarray):
        Image.fromarray(content.astype(np.uint8)).save(path)
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


@contextlib.contextmanager
def working(page):
    """Waits for the work that the block starts."""
    page.evaluate("document.body.ariaBusy = null")
    yield
    page.wait_for_selector("body[aria-busy=false]")


def drop(page, *paths):
    data = {"items": [], "files": [str(path) for path in paths], "dragOperationsMask": 1}
    session = page.context.new_cdp_session(page)
    with working(page):
        for kind in ("dragEnter", "dragOver", "drop"):
            session.send("Input.dispatchDragEvent", {"type": kind, "x": 700, "y": 20, "data": data})


def pick(page, button, paths):
    with working(page):
        with page.expect_file_chooser() as chooser:
            page.get_by_role("button", name=button).press("Enter")
        chooser.value.set_files(paths)


def change(page, **fields):
    for name, value in fields.items():
        field = page.locator("#" + name.replace("_", "-"))
        with working(page):
            if field.evaluate("(field) => field.tagName") == "SELECT":
                field.select_option(value)
            else:
                field.fill(value)
                field.press("Enter")


def cells(page, rows):
    script = "(rows) => rows.map((row) => [...row.children].map((cell) => cell.textContent))"
    return page.locator(rows).evaluate_all(script)


def found(page):
    """The texts of each entry beside the picture."""
    expect(page.locator("#error")).to_be_hidden()
    return [[text for text in entry if text] for entry in cells(page, "#found li")]


def unit_file(given, expected):
    return {
        "ops": [{"type": "relu", "inputs": {"X": ["x"]}, "outputs": {"Out": [MARKUP]}}],
        "vars": [
            {"name": "x", "shape": [len(given)], "data": given},
            {"name": MARKUP, "shape": [len(given)], "data": expected},
        ],
    }


def verdicts(page):
    return dict(cells(page, "#cases li"))

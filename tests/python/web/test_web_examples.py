"""Runs the JavaScript examples of today's manual, and those of each release that differ."""

import json

import pytest
from manual import RELEASES, copy_shared_files, examples, pages_to_run, save_model_of
from media import ffmpeg, save_meter

IMPORTS = {
    f"ferrule{name}": f"/ferrule{name or '/ferrule'}.js" for name in ("", "/ort", "/paddlejs")
}
PAGE = """<!doctype html><link rel="icon" href="data:,">
<script type="importmap">{imports}</script>
<img src="photo.jpg"><video src="street.webm" preload="auto" muted></video>"""


@pytest.mark.parametrize(
    ("name", "code"),
    [
        pytest.param(name, code, id=f"{release}-{code.splitlines()[0]}")
        for release, name in pages_to_run("js")
        for code in examples(release, name, "js")
    ],
)
def test_an_example_runs(name, code, page, site, shared, tmp_path):
    copy_shared_files(shared, tmp_path)
    (tmp_path / "humanseg").rename(tmp_path / "model")
    save_model_of(name, tmp_path)
    ffmpeg(f"-i {tmp_path}/photo.jpg -vf scale=320:180 {tmp_path}/street.webm")
    (tmp_path / "index.html").write_text(PAGE.format(imports=json.dumps({"imports": IMPORTS})))
    (tmp_path / "example.js").write_text(f"{code}\nexport const hasEnded = true;")
    page.goto(site.mount(tmp_path.name, tmp_path) + "/index.html")
    page.wait_for_function("document.querySelector('video').readyState >= 2")
    assert page.evaluate("import(new URL('example.js', location).href).then((m) => m.hasEnded)")


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_the_names_in_a_releases_tables_work(release, node):
    save_model_of("web.md", node.project)
    save_meter(node.project / "meter.onnx")
    assert node((release / "names.mjs").read_text()) == "done\n"

"""Runs the manual's JavaScript examples in a page."""

import json

import pytest
from manual import PAGES, blocks, copy_shared_files, save_model_of
from media import ffmpeg

IMPORTS = {
    f"ferrule{name}": f"/ferrule{name or '/ferrule'}.js" for name in ("", "/ort", "/paddlejs")
}
PAGE = """<!doctype html><link rel="icon" href="data:,">
<script type="importmap">{imports}</script>
<img src="photo.jpg"><video src="street.webm" preload="auto" muted></video>"""


@pytest.mark.parametrize(
    ("name", "code"),
    [(name, code) for name in PAGES for _, code in blocks(name, "js")],
    ids=lambda text: text.splitlines()[0],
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

import re

import onnx
import operators_page
import pytest
from locations import ROOT
from support import parse


def test_the_page_of_operators_is_current():
    is_current = operators_page.PAGE.read_text() == operators_page.render()
    assert is_current, "run tests/python/operators_page.py"


@pytest.mark.parametrize(
    ("page", "node"), [("python.md", "Relu(x)"), ("custom-operators.md", "com.example.Repeat(x)")]
)
def test_the_examples_run(page, node, tmp_path, monkeypatch):
    model = parse(f"g (float[N, 3] x) => (y) {{ y = {node} }}", domains=["com.example"])
    onnx.save(model, tmp_path / "model.onnx")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(
        "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)),
        names,
    )
    assert names["y"].shape[1] == 3

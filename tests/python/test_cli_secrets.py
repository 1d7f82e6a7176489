"""An address in the wrong place on the command line keeps its secrets."""

import onnx
import pytest
from support import parse

ADDRESS = "http://admin:SECRET@127.0.0.1:9/box/SECRET.cgi?ch=1,key=SECRET:2"


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("run m.onnx --input {}", 1),
        ("run m.onnx --input={}", 1),
        ("run m.onnx --input x={}", 1),
        ("bench m.onnx --input {}", 1),
        ("bench m.onnx --shapes {}", 1),
        ("run m.onnx --random --output-dir {}", 1),
        ("dump m.onnx --random -o {}", 1),
        ("run m.onnx --input t.csv --columns {}", 1),
        ("run m.onnx --input t.csv --keep a,{}", 1),
        ("extract m.onnx -o n.onnx --outputs {}", 1),
        ("detect m.onnx a.png --size {}", 2),
        ("detect m.onnx a.png --mean {}", 2),
        ("detect m.onnx a.png --order {}", 2),
    ],
)
def test_no_part_of_an_address_is_quoted(ferrule_command, tmp_path, command, status):
    onnx.save(parse("g (float[N, 2] x) => (y) { y = Neg(x) }"), "m.onnx")
    (tmp_path / "t.csv").write_text("a,b\n1,2\n")
    message = ferrule_command.call(command.format(ADDRESS), status=status).stderr
    assert "http://127.0.0.1:9" in message
    assert "secret" not in message.lower()

"""Uses an installed Ferrule as a user would, from a folder outside the checkout."""

import ctypes
import re
import subprocess
import sys
from pathlib import Path

import ferrule
import ferrule.ort

PACKAGE = Path(ferrule.__file__).parent
# The libraries that every Linux with glibc has.
RUNTIME = re.compile(r"ld-linux|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|z)\.so")
IN_PLACE_OF_ONNXRUNTIME = """
import importlib.metadata, onnxruntime
assert importlib.metadata.version("onnxruntime") == onnxruntime.__version__
assert onnxruntime.InferenceSession("minilm.engine").get_outputs()[0].name == "last_hidden_state"
"""


def check_the_readmes_model():
    readme = (Path(__file__).resolve().parents[2] / "README.md").read_text()
    names = {}
    exec(re.search(r"```python\n(.*?)```", readme, re.S)[1], names)
    dog, puppy, tax = map(names["embed"], ["A dog runs.", "A puppy plays.", "Taxes are due."])
    assert dog @ puppy > 0.3 > dog @ tax
    subprocess.run(["ferrule", "bench", "minilm.engine", "--duration", "0.2"], check=True)
    subprocess.run(
        ["python", "-m", "ferrule.ort", "-"], input=IN_PLACE_OF_ONNXRUNTIME, text=True, check=True
    )


def check_the_libraries_in_use():
    for name in ("libonnxruntime.so.1", "libonnxruntime.so"):
        assert ctypes.CDLL(str(PACKAGE / "lib" / name)).OrtGetApiBase
    mapped = Path("/proc/self/maps").read_text()
    assert set(re.findall(r"(/\S*)/libferrule", mapped)) == {str(PACKAGE.resolve())}
    assert not re.search("libav(codec|format)|libcu(blas|dnn|dart|da)", mapped)


def check_that_it_is_self_contained():
    site = PACKAGE.parent.resolve()
    assert not [path for path in site.glob("ferrule*/**/lib*") if re.match("lib(av|cu)", path.name)]
    for file in [PACKAGE / "ferrule", *PACKAGE.glob("_core*.so"), *PACKAGE.glob("lib/*")]:
        needs = subprocess.check_output(["ldd", file], text=True)
        for name, path in re.findall(r"(\S+) => (\S+)", needs):
            assert RUNTIME.match(name) or site in Path(path).resolve().parents, (file, name)


check_the_readmes_model()
check_the_libraries_in_use()
if "--self-contained" in sys.argv:
    check_that_it_is_self_contained()

"""The examples of today's manual and of each release's, and the files that they name."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
from locations import ROOT
from small_networks import Network
from support import make_model, parse

PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
# The folder of each release, which is named after its version.
RELEASES = sorted(path.parent for path in ROOT.glob("tests/python/compatibility/*/examples.md"))
TODAY = "today"


def _pages_of(release):
    _, *pieces = re.split(r"^## (\S+)$", (release / "examples.md").read_text(), flags=re.M)
    return dict(zip(pieces[::2], pieces[1::2], strict=True))


# The Markdown of each page, by release. A program of examples/ counts as a page with one example.
MANUALS = {
    TODAY: {name: path.read_text() for name, path in PAGES.items()}
    | {path.name: f"```cpp\n{path.read_text()}```" for path in ROOT.glob("examples/*.cpp")},
    **{release.name: _pages_of(release) for release in RELEASES},
}


def examples(release, page, *languages):
    """The text of each of a page's examples in those languages, in order."""
    found = re.findall(r"^```(\w+)\n(.*?)^```", MANUALS[release][page], re.S | re.M)
    return [text for language, text in found if language in languages]


def _code_of(text):
    """An example without its comments and empty lines."""
    lines = (re.sub(r"(^|\s+)(#|///?)( .*)?$", "", line) for line in text.splitlines())
    return "\n".join(filter(None, lines))


def pages_to_run(*languages):
    """Each (release, page) with examples in those languages, unless other pages run them all.

    Today's pages always run. A release's page runs only if it has an example that is not in
    today's manual or in an earlier release's. It then runs whole, since its examples build on
    each other.
    """
    chosen, seen = [], set()
    for release, pages in MANUALS.items():
        for page in pages:
            code = set(map(_code_of, examples(release, page, *languages)))
            if code if release == TODAY else code - seen:
                chosen.append((release, page))
            seen |= code
    return chosen


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


def rows_model(node="Relu(x)"):
    return parse(f"g (float[N, 3] x) => (y) {{ y = {node} }}", domains=["com.example"])


def picture_model():
    """From "image" to "scores" for 1,000 classes, and "boxes", by way of "features"."""
    n = Network(image=np.zeros((1, 3, 224, 224), np.float32))
    n("Flatten", n("GlobalAveragePool", n("Relu", n.conv("image", 3, 16, 4, 28))))
    n.nodes[-1].output[0] = "features"
    for name, width in (("scores", 1000), ("boxes", 4)):
        n.dense("features", 16, width)
        n.nodes[-1].output[0] = name
    model = make_model(n.nodes, n.feeds, ["scores", "boxes"], n.constants, opset=17)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "N"
    return model


def copy_shared_files(shared, folder):
    for name, source in {
        "yolox.onnx": "models/yolox_nano.onnx",
        "yolox_nano.onnx": "models/yolox_nano.onnx",
        "photo.jpg": "media/highway.jpg",
        "photos/cat.png": "media/cat.png",
        "photos/coffee.png": "media/coffee.png",
        "model.json": "paddlejs/unit-v1/model.test.relu.json",
        "humanseg/model.json": "paddlejs/models/humanseg/model.json",
        "humanseg/chunk_1.dat": "paddlejs/models/humanseg/chunk_1.dat",
    }.items():
        (folder / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(shared / source, folder / name)


def model_of(page):
    """What a page means by model.onnx."""
    if page in ("command-line.md", "cpp.md", "cuda.md", "precision.md"):
        return picture_model()
    return rows_model("com.example.Repeat(x)" if page == "custom-operators.md" else "Relu(x)")


def save_model_of(page, folder):
    onnx.save(model_of(page), Path(folder) / "model.onnx")

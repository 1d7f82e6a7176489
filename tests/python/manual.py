"""The examples in the README and the manual, and the files that they name."""

import re
import shutil
from pathlib import Path

import numpy as np
import onnx
from locations import ROOT
from small_networks import Network
from support import make_model, parse

PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def blocks(page, *languages):
    """The language and the text of each of a page's examples in those languages, in order."""
    found = re.findall(r"^```(\w+)\n(.*?)^```", PAGES[page].read_text(), re.S | re.M)
    return [block for block in found if block[0] in languages]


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

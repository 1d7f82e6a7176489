"""The Paddle.js files of the test data, with the values that their manifest expects of them."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

RTOL = 1e-4
ATOL = 1e-5


@dataclass(frozen=True)
class Case:
    name: str
    path: Path
    entry: dict

    @property
    def is_usable(self):
        return self.entry.get("usable", True)

    def feeds(self):
        """The inputs by name: none for a file that holds its own."""
        if "reference" not in self.entry:
            return {}
        recipe = self.entry["reference"]["preprocess"]
        pixels = read_ppm(self.path.parent / "input.ppm").astype(np.float64)
        if recipe["channel_order"] == "BGR":
            pixels = pixels[..., ::-1]
        pixels = (pixels / recipe["divide_by"] - recipe["mean"]) / recipe["std"]
        image = pixels.transpose(2, 0, 1).reshape(self.entry["input"]["shape"])
        return {self.entry["input"]["name"]: np.ascontiguousarray(image, np.float32)}

    def held_inputs(self, shapes):
        """A unit file's own inputs, given the shapes of the engine's inputs with defaults.

        Unless they are fed, the build folds the whole file on the CPU. Weights stay constants, as
        they are in a real model, unless the file has nothing else.
        """
        variables = {each["name"]: each for each in json.loads(self.path.read_text())["vars"]}
        others = [name for name in shapes if not variables[name].get("persistable")]
        return {
            name: np.float32(variables[name]["data"]).reshape(shapes[name])
            for name in others or shapes
        }

    def expected(self):
        """The outputs by name, in order."""
        if "reference" in self.entry:
            output = self.entry["output"]
            values = np.fromfile(self.path.parent / "expected.f32", "<f4")
            return {output["name"]: values.reshape(output["shape"])}
        return {
            output["name"]: np.array(output["expected"], np.float32).reshape(output["shape"])
            for output in self.entry["outputs"]
        }

    def check(self, outputs):
        expected = self.expected()
        np.testing.assert_equal(list(outputs), list(expected))
        for name, values in expected.items():
            np.testing.assert_allclose(outputs[name], values, RTOL, ATOL, err_msg=name, strict=True)


def read_ppm(path):
    content = path.read_bytes()
    width, height = (int(word) for word in content.split(maxsplit=3)[1:3])
    return np.frombuffer(content[-3 * width * height :], np.uint8).reshape(height, width, 3)


def read_cases(shared):
    """Every entry of the manifest in the folder of test data; none if there is no such folder."""
    folder = Path(shared) / "paddlejs"
    if not Path(shared).is_dir():
        return []
    manifest = json.loads((folder / "manifest.json").read_text())
    return [Case(entry["file"], folder / entry["file"], entry) for entry in manifest["unit"]] + [
        Case(entry["name"], folder / entry["dir"] / "model.json", entry)
        for entry in manifest["models"]
    ]

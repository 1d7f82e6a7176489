"""Trains the two tree benchmarks, and saves each with its scores as a tensor and as maps."""

import argparse
from pathlib import Path

import lightgbm
import numpy as np
import onnxmltools
import skl2onnx
from networks import DEFAULT_FOLDER, TREE_FEATURES
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn.ensemble import RandomForestClassifier


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=DEFAULT_FOLDER)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    # The data is distributed like the benchmark's inputs, and is noisy enough to grow full trees.
    random = np.random.default_rng(0)
    x = random.standard_normal((20_000, TREE_FEATURES), np.float32)
    y = np.tanh(x @ random.normal(0, 0.3, (TREE_FEATURES, 8))).sum(1) > random.normal(size=len(x))

    boosted = lightgbm.LGBMClassifier(n_estimators=500, num_leaves=31, random_state=0, verbose=-1)
    boosted.fit(x, y.astype(int))
    forest = RandomForestClassifier(100, max_depth=12, random_state=0, n_jobs=-1)
    forest.fit(x, y.astype(int))
    inputs = [("X", FloatTensorType([None, TREE_FEATURES]))]
    for suffix, zipmap in (("", False), ("_zipmap", True)):
        models = {
            "lightgbm": onnxmltools.convert_lightgbm(boosted, initial_types=inputs, zipmap=zipmap),
            "random_forest": skl2onnx.to_onnx(forest, x[:1], options={"zipmap": zipmap}),
        }
        for name, model in models.items():
            (folder / f"{name}{suffix}.onnx").write_bytes(model.SerializeToString())


if __name__ == "__main__":
    main()

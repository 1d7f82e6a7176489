"""Trains a small network on scikit-learn's handwritten digits, for scripts/demo.

Writes digits.onnx, and a held-out picture as image.npy. It also draws that picture.
"""

import argparse
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

SHADES = " .:+*#@"


def to_onnx(network: MLPClassifier) -> onnx.ModelProto:
    names = ["hidden_weights", "score_weights", "hidden_bias", "score_bias"]
    arrays = [*network.coefs_, *network.intercepts_]
    graph = helper.make_graph(
        [
            helper.make_node("Flatten", ["image"], ["pixels"]),
            helper.make_node("Gemm", ["pixels", "hidden_weights", "hidden_bias"], ["sums"]),
            helper.make_node("Relu", ["sums"], ["hidden"]),
            helper.make_node("Gemm", ["hidden", "score_weights", "score_bias"], ["scores"]),
            helper.make_node("Softmax", ["scores"], ["probabilities"]),
            helper.make_node("ArgMax", ["scores"], ["digit"], axis=1, keepdims=0),
        ],
        "digits",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, ["batch", 8, 8])],
        [
            helper.make_tensor_value_info("digit", TensorProto.INT64, ["batch"]),
            helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, ["batch", 10]),
        ],
        [
            numpy_helper.from_array(array.astype(np.float32), name)
            for name, array in zip(names, arrays, strict=True)
        ],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    pixels, digits = load_digits(return_X_y=True)
    seen, unseen, seen_digits, unseen_digits = train_test_split(pixels / 16, digits, random_state=0)
    network = MLPClassifier([64], learning_rate_init=0.01, random_state=0).fit(seen, seen_digits)

    image = unseen[0].reshape(8, 8).astype(np.float32)
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(to_onnx(network), folder / "digits.onnx")
    np.save(folder / "image.npy", image[None])
    accuracy = network.score(unseen, unseen_digits)
    print(f"It is right on {accuracy:.0%} of {len(unseen)} pictures that it has not seen.")
    print(f"One of them, a {unseen_digits[0]}:\n")
    for row in image:
        print("   ", "".join(2 * SHADES[round(pixel * (len(SHADES) - 1))] for pixel in row))


if __name__ == "__main__":
    main()

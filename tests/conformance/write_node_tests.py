"""Writes the installed onnx package's node tests as folders for ferrule_conformance."""

import argparse
import json
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests


def encode(value, declaration):
    """The TensorProto, SequenceProto, OptionalProto or MapProto that the declaration calls for."""
    name = declaration.name
    match declaration.type.WhichOneof("value"):
        case "sequence_type":
            return numpy_helper.from_list(value, name)
        case "optional_type":
            return numpy_helper.from_optional(value, name)
        case "map_type":
            return numpy_helper.from_dict(value, name)
    if isinstance(value, onnx.TensorProto):
        value = numpy_helper.to_array(value)
    return numpy_helper.from_array(np.asarray(value), name)


def write_case(case, folder):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.onnx").write_bytes(case.model.SerializeToString())
    (folder / "data.json").write_text(json.dumps({"rtol": case.rtol, "atol": case.atol}))
    graph = case.model.graph
    for index, (inputs, outputs) in enumerate(case.data_sets):
        data = folder / f"test_data_set_{index}"
        data.mkdir(exist_ok=True)
        for role, values, declared in (
            ("input", inputs, graph.input),
            ("output", outputs, graph.output),
        ):
            for position, value in enumerate(values):
                message = encode(value, declared[position])
                (data / f"{role}_{position}.pb").write_bytes(message.SerializeToString())


def write_node_tests(folder):
    """Returns how many there are."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Some cases overflow or divide by zero on purpose.
        cases = load_model_tests(kind="node")
    for case in cases:
        write_case(case, folder / case.name)
    return len(cases)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    print(f"wrote {write_node_tests(parser.parse_args().folder)} tests")

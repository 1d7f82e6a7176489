"""The float16 version of a float32 case whose inputs and constants are exact in float16.

An engine computes both in float32. So the float16 result must be the float32 one, rounded once.
"""

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

LARGEST = 65504


def array_of(array):
    with np.errstate(over="ignore"):
        return array.astype(np.float16 if array.dtype == np.float32 else array.dtype)


def _convert_tensor(tensor):
    tensor.CopyFrom(numpy_helper.from_array(array_of(numpy_helper.to_array(tensor)), tensor.name))


def _convert_graph(graph):
    # The scales of Resize are float32 in any model.
    scales = {name for node in graph.node if node.op_type == "Resize" for name in node.input[1:]}
    for value in graph.input:
        if value.type.tensor_type.elem_type == TensorProto.FLOAT:
            value.type.tensor_type.elem_type = TensorProto.FLOAT16
    for tensor in graph.initializer:
        if tensor.name not in scales:
            _convert_tensor(tensor)
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _convert_graph(attribute.g)
            elif attribute.HasField("t") and node.output[0] not in scales:
                _convert_tensor(attribute.t)
            elif attribute.name == "to" and attribute.i == TensorProto.FLOAT:
                attribute.i = TensorProto.FLOAT16


def model_of(model):
    result = onnx.ModelProto()
    result.CopyFrom(model)
    _convert_graph(result.graph)
    return result


def unrounded(actual, expected):
    """Of the float32 numbers that round to each element of `actual`, the nearest to `expected`."""
    if expected.dtype != np.float32:
        return actual
    assert (actual.dtype, actual.shape) == (np.float16, expected.shape), (
        f"an output is {actual.dtype}{list(actual.shape)}, not float16{list(expected.shape)}"
    )

    def halfway_to(limit):
        with np.errstate(over="ignore"):
            neighbour = np.nextafter(actual, np.float16(limit))
        # For rounding, infinity stands where the next number after the largest would be.
        both = np.clip(np.stack([actual, neighbour]).astype(np.float32), -65536, 65536)
        return np.where(actual == limit, np.float32(limit), both.mean(0))

    nearest = np.clip(expected, halfway_to(-np.inf), halfway_to(np.inf))
    return np.where(np.isnan(expected), actual, nearest).astype(np.float32)

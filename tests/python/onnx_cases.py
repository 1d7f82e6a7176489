"""Reading and running the tests of ONNX's backend suite, as folders or as TestCase objects."""

from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.runner import Runner

import ferrule.backend

# The only reasons for which a test may be in failing_onnx_tests.txt.
REASONS = {
    "training": "Training operators are out of scope.",
    "preview": "Preview operators are out of scope.",
    "image": "ImageDecoder reads only JPEG and PNG.",
    "random": "The expected values come from NumPy's random stream.",
}


def failing_tests():
    """The name of each test that fails, and its key in REASONS."""
    lines = Path(__file__).with_name("failing_onnx_tests.txt").read_text().splitlines()
    return dict(line.split() for line in lines if not line.startswith("#"))


def _read_value(path, declared):
    if declared.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
    if declared.HasField("optional_type"):
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(path.read_bytes()))
    return numpy_helper.to_array(onnx.load_tensor(path))


def read_data_sets(folder, graph):
    """The inputs, by position, and the outputs of each data set of a test's folder."""
    for data in sorted(Path(folder).glob("test_data_set_*")):
        yield tuple(
            [
                _read_value(data / f"{kind}_{index}.pb", values[index].type)
                for index in range(len(list(data.glob(f"{kind}_*.pb"))))
            ]
            for kind, values in (("input", graph.input), ("output", graph.output))
        )


def _plain(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def assert_as_the_suite_does(actual, expected, rtol, atol):
    """The suite's own comparison, plus a check of sequences' lengths, which the suite omits."""
    if isinstance(expected, list | tuple):
        assert isinstance(actual, list | tuple)
        assert len(actual) == len(expected)
        for a, e in zip(actual, expected, strict=True):
            assert_as_the_suite_does(a, e, rtol, atol)
    elif expected is None:
        assert actual is None
    else:
        Runner.assert_similar_outputs([np.asarray(_plain(expected))], [actual], rtol, atol)


def run_case(case, device="CPU"):
    """Runs one of the suite's TestCase objects through ferrule.backend."""
    model, data_sets = case.model, case.data_sets
    if model is None:
        model = onnx.load(Path(case.model_dir) / "model.onnx")
        data_sets = list(read_data_sets(case.model_dir, model.graph))
    assert data_sets
    prepared = ferrule.backend.prepare(model, device)
    for inputs, expected in data_sets:
        actual = prepared.run([_plain(value) for value in inputs])
        assert_as_the_suite_does(actual, expected, case.rtol, case.atol)

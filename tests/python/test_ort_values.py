"""OrtValue and IOBinding. A test that takes `ort` holds ONNX Runtime to the same assertions."""

import gc

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto
from ort_support import SUM, X, open_session, ort  # noqa: F401
from support import assert_close, parse

import ferrule.ort

# ruff: noqa: F811


def test_a_value_shares_an_arrays_memory(ort):
    array = X.copy()
    value = ort.OrtValue.ortvalue_from_numpy(array)
    assert (value.shape(), value.data_type()) == ([3, 2], "tensor(float)")
    assert (value.element_type(), value.tensor_size_in_bytes()) == (TensorProto.FLOAT, 24)
    assert (value.device_name(), value.data_ptr()) == ("cpu", array.ctypes.data)
    kinds = value.has_value(), value.is_tensor(), value.is_tensor_sequence()
    assert (*kinds, value.is_sparse_tensor()) == (True, True, False, False)
    value.update_inplace(2 * X)
    assert_close([array, value.numpy(), np.asarray(value)], [2 * X] * 3, 0)
    with pytest.raises(RuntimeError):
        value.update_inplace(X[0])


def test_other_ways_to_make_a_value(ort):
    make = ort.OrtValue
    assert_close(make.ortvalue_from_numpy(X.T).numpy(), X.T, 0)
    for element_type in (np.int64, TensorProto.INT64):
        value = make.ortvalue_from_shape_and_type([2, 0], element_type)
        assert (value.shape(), value.data_type()) == ([2, 0], "tensor(int64)")
    array = X.copy()
    assert make.from_dlpack(array).data_ptr() == array.ctypes.data
    with pytest.raises(RuntimeError):
        make.ortvalue_from_numpy([1.0])

    bits = X.astype(ml_dtypes.bfloat16).view(np.uint16)
    value = make.ortvalue_from_numpy_with_onnx_type(bits, TensorProto.BFLOAT16)
    session = open_session(ort, parse("g (bfloat16[3, 2] x) => (y) { y = Cast<to = 1>(x) }"))
    assert_close(session.run(None, {"x": value}), [X], 0)


def test_a_value_that_cannot_be_made_says_why():
    make = ferrule.ort.OrtValue
    binding = open_session(ferrule.ort, SUM).io_binding()
    frozen = np.frombuffer(bytes(24), np.float32).reshape(3, 2)
    for attempt, cause in [
        (lambda: make.ortvalue_from_numpy(X, "dml"), 'Use "cpu" or "cuda"'),
        (lambda: make.ortvalue_from_shape_and_type(["N", 2], np.float32), "size of 0 or more"),
        (lambda: make.ortvalue_from_shape_and_type([2], 99), "99"),
        (lambda: make.ortvalue_from_shape_and_type([2], "datetime64[s]"), "datetime64"),
        (lambda: make.ortvalue_from_numpy_with_onnx_type(X, TensorProto.BFLOAT16), "bits"),
        (lambda: make.ortvalue_from_numpy(X.copy()).update_inplace(X.view(np.int32)), "int32"),
        (lambda: binding.bind_input("x", "cpu", 0, np.float32, [3, 2], 0), "address is 0"),
        (lambda: binding.bind_input("x", "cpu", 0, TensorProto.INT4, [2], 64), "by address"),
        (lambda: binding.bind_ortvalue_output("y", make.ortvalue_from_numpy(frozen)), "read-only"),
    ]:
        with pytest.raises(RuntimeError, match=cause):
            attempt()


def test_run_with_ort_values(ort):
    session = open_session(ort, SUM)
    z, y = session.run_with_ort_values(["z", "y"], {"x": ort.OrtValue.ortvalue_from_numpy(X)})
    (again,) = session.run_with_ort_values(["y"], {"x": y})
    del session
    gc.collect()
    assert_close([z.numpy(), y.numpy(), again.numpy()], [-X, X + 1, X + 2], 0)


def test_values_that_are_not_tensors(ort):
    split = open_session(ort, parse("g (float[3, 2] x) => (y) { y = SplitToSequence(x) }"))
    (rows,) = split.run_with_ort_values(None, {"x": ort.OrtValue.ortvalue_from_numpy(X)})
    assert (rows.is_tensor(), rows.is_tensor_sequence()) == (False, True)
    assert rows.data_type() == "seq(tensor(float))"
    join = parse("g (seq(float[1, 2]) x) => (y) { y = ConcatFromSequence<axis = 0>(x) }")
    assert_close(open_session(ort, join).run_with_ort_values(None, {"x": rows})[0].numpy(), X, 0)
    same = open_session(ort, parse("g (optional(float[1]) x) => (y) { y = Identity(x) }"))
    assert not same.run_with_ort_values(None, {})[0].has_value()


def test_a_binding_reads_and_writes_the_callers_memory(ort):
    session = open_session(ort, SUM)
    x, y = X.copy(), np.zeros_like(X)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("z")
    binding.bind_output("y", "cpu", 0, TensorProto.FLOAT, y.shape, y.ctypes.data)
    assert [value.has_value() for value in binding.get_outputs()] == [False, True]
    for step in range(3):
        x[...] = X + step
        binding.synchronize_inputs()
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        assert_close(y, x + 1, 0)
        copies = binding.copy_outputs_to_cpu()
        assert_close(copies, [-x, x + 1], 0)
        assert not np.shares_memory(copies[1], y)
        assert binding.get_outputs()[1].data_ptr() == y.ctypes.data


def test_a_binding_is_bound_again(ort):
    session = open_session(ort, SUM)
    binding = ort.IOBinding(session)
    y = ort.OrtValue.ortvalue_from_shape_and_type([3, 2], np.float32)
    binding.bind_cpu_input("x", X)
    binding.bind_ortvalue_input("b", ort.OrtValue.ortvalue_from_numpy(b := np.float32([4])))
    binding.bind_ortvalue_output("y", y)
    session.run_with_iobinding(binding)
    assert_close(y.numpy(), X + b, 0)

    binding.clear_binding_inputs()
    binding.clear_binding_outputs()
    binding.bind_cpu_input("x", X[:1])
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    assert_close([*binding.copy_outputs_to_cpu(), y.numpy()], [X[:1] + 1, X + b], 0)


def test_one_buffer_as_input_and_output_keeps_a_state(ort):
    session = open_session(ort, parse("g (float[3, 2] x) => (y) { y = Add(x, x) }"))
    state, binding = ort.OrtValue.ortvalue_from_numpy(X.copy()), session.io_binding()
    binding.bind_ortvalue_input("x", state)
    binding.bind_ortvalue_output("y", state)
    for _ in range(3):
        session.run_with_iobinding(binding)
    assert_close(state.numpy(), 8 * X, 0)


def test_a_buffer_of_bools_may_start_with_any_bytes(ort):
    session = open_session(ort, parse("g (float[3, 2] x) => (y) { y = IsNaN(x) }"))
    y, binding = np.full((3, 2), 255, np.uint8), session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_output("y", "cpu", 0, np.bool_, y.shape, y.ctypes.data)
    session.run_with_iobinding(binding)
    assert not y.any()


def test_a_wrong_binding(ort):
    session = open_session(ort, SUM)
    binding = session.io_binding()
    with pytest.raises(RuntimeError, match="nonesuch"):
        binding.bind_cpu_input("nonesuch", X)
    with pytest.raises(ValueError, match="element_type"):
        binding.bind_output("y", buffer_ptr=X.ctypes.data)
    with pytest.raises(ValueError, match="session"):
        open_session(ort, SUM).run_with_iobinding(binding)

    def fails(cause, options=None):
        with pytest.raises(RuntimeError, match=cause):
            session.run_with_iobinding(binding, options)

    binding.bind_cpu_input("x", X)
    fails("output")
    binding.bind_output("nonesuch")
    fails("nonesuch")
    binding.clear_binding_outputs()
    binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_shape_and_type([5, 2], np.float32))
    fails("5")
    binding.bind_output("y")
    options = ort.RunOptions()
    options.terminate = True
    fails("terminate flag", options)
    binding.clear_binding_inputs()
    fails("x")
    binding.bind_cpu_input("x", X)
    session.run_with_iobinding(binding)
    assert_close(binding.copy_outputs_to_cpu(), [X + 1], 0)


def test_a_shared_buffer_of_the_wrong_shape_is_left_alone():
    session = open_session(ferrule.ort, parse("g (float[3, 2] x) => (y) { y = Transpose(x) }"))
    state, binding = ferrule.ort.OrtValue.ortvalue_from_numpy(X.copy()), session.io_binding()
    binding.bind_ortvalue_input("x", state)
    binding.bind_ortvalue_output("y", state)
    with pytest.raises(RuntimeError, match=r'"y" is float32 3x2, but the result is float32 2x3'):
        session.run_with_iobinding(binding)
    assert_close(state.numpy(), X, 0)

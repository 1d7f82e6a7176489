"""ferrule.ort's CUDA provider, on the stand-in for a GPU."""

import gc

import numpy as np
import pytest
from ort_support import SUM, X, errors, open_session
from small_networks import FAMILIES
from standin import TOLERANCES, OnGpu, _on_the_standin, from_gpu, needs_standin  # noqa: F401
from support import assert_close, parse, run_ort, run_python

import ferrule
from ferrule import ort

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
pytestmark = pytest.mark.filterwarnings("error::ferrule.Notice")


@pytest.fixture
def session():
    return open_session(ort, SUM, providers=[CUDA])


@needs_standin
@pytest.mark.parametrize(
    ("fault", "listed"), [("", f"GPU {CUDA} {CPU}\n"), ("no_device", f"CPU {CPU}\n")]
)
def test_cuda_is_listed_only_where_it_works(fault, listed):
    code = """
        from ferrule import ort
        print(ort.get_device(), *ort.get_available_providers())
        assert "libferrule_cuda" not in open("/proc/self/maps").read(), "asking has started CUDA"
    """
    assert run_python(code, FERRULE_STANDIN_FAULT=fault) == listed


@needs_standin
@pytest.mark.parametrize(
    ("keywords", "target", "precision"),
    [
        ({}, "cpu", "fp32"),
        ({"providers": [CPU, CUDA]}, "cpu", "fp32"),
        ({"providers": [CUDA, CPU]}, "cuda stand-in", "tf32"),
        ({"providers": [(CUDA, {"device_id": 1, "gpu_mem_limit": 1})]}, "cuda second", "tf32"),
        ({"providers": [CUDA], "provider_options": [{"use_tf32": "0"}]}, "cuda stand-in", "fp32"),
        ({"providers": [(CUDA, {"use_tf32": False})]}, "cuda stand-in", "fp32"),
    ],
)
def test_the_first_provider_and_its_options_decide(keywords, target, precision):
    model, feeds = FAMILIES["resnet"]()
    session = open_session(ort, model, **keywords)
    report = session._engine.report
    assert (report.target[: len(target)], report.precision) == (target, precision)
    assert session.get_providers() == ([CPU] if target == "cpu" else [CUDA, CPU])
    assert_close(session.run(None, feeds), run_ort(model, feeds), TOLERANCES[precision])


def test_a_provider_that_is_missing_gives_way_to_the_next():
    with pytest.warns(ferrule.Notice, match="no TensorrtExecutionProvider"):
        session = open_session(ort, SUM, providers=["TensorrtExecutionProvider", CUDA])
    assert session.get_provider_options() == {CUDA: {"device_id": "0", "use_tf32": "1"}, CPU: {}}


def test_a_gpu_that_cannot_be_used_is_a_warning_unless_fallback_is_off():
    absent = [(CUDA, {"device_id": 5})]
    with pytest.warns(ferrule.Notice, match="runs on the CPU: there is no GPU 5"):
        session = open_session(ort, SUM, providers=absent)
    assert session.get_providers() == [CPU]

    options = ort.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    session.set_providers([CUDA])
    session.disable_fallback()
    for attempt in (
        lambda: open_session(ort, SUM, options, providers=absent),
        lambda: open_session(ort, SUM, providers=absent, enable_fallback=False),
        lambda: session.set_providers(absent),
    ):
        with pytest.raises(errors(ort).EPFail, match="no GPU 5"):
            attempt()
    assert session.get_providers() == [CUDA, CPU]
    assert_close(session.run(["y"], {"x": X}), [X + 1], 0)


def test_options_that_cannot_be_honoured_fail():
    with pytest.raises(errors(ort).NotImplemented, match="synchronise your stream"):
        open_session(ort, SUM, providers=[(CUDA, {"user_compute_stream": 1234})])
    with pytest.raises(errors(ort).InvalidArgument, match="device_id"):
        open_session(ort, SUM, providers=[(CUDA, {"device_id": "first"})])


@needs_standin
def test_without_a_gpu_its_options_do_not_matter():
    code = f"""
        import warnings
        from ferrule import ort
        model = {SUM.SerializeToString()!r}
        for options in ({{"device_id": -1}}, {{"device_id": None}}, {{"user_compute_stream": 12}}):
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                session = ort.InferenceSession(model, providers=[("{CUDA}", options), "{CPU}"])
            print(*session.get_providers(), *("on the CPU" in str(w.message) for w in caught))
    """
    assert run_python(code, FERRULE_STANDIN_FAULT="no_device") == f"{CPU} True\n" * 3


@pytest.mark.parametrize("array", [X, X.T, X > 2, np.array(7), np.zeros((0, 2), np.float16)])
def test_a_value_goes_to_the_gpu_and_back(array):
    value = ort.OrtValue.ortvalue_from_numpy(array, "cuda", 0)
    assert (value.device_name(), value.shape()) == ("cuda", list(array.shape))
    assert_close([value.numpy(), from_gpu(value)], [array, array], 0)


@needs_standin
def test_a_value_on_the_gpu_is_updated_in_place():
    value = ort.OrtValue.ortvalue_from_shape_and_type([3, 2], np.float32, "cuda")
    address = value.data_ptr()
    assert_close(value.numpy(), 0 * X, 0)
    value.update_inplace(X)
    value.update_inplace(value)
    assert_close(value.numpy(), X, 0)
    for gpu_id in (0, 1):
        value.update_inplace(ort.OrtValue.ortvalue_from_numpy(X + gpu_id + 1, "cuda", gpu_id))
        assert_close(value.numpy(), X + gpu_id + 1, 0)
    assert value.data_ptr() == address


def test_run_gives_arrays_wherever_the_inputs_are(session):
    for value in (ort.OrtValue.ortvalue_from_numpy(X, "cuda"), ort.OrtValue.from_dlpack(OnGpu(X))):
        assert_close(session.run(None, {"x": value}), [X + 1, -X], 0)


@pytest.mark.parametrize("input_device", ["cpu", "cuda"])
def test_bound_outputs_are_made_where_they_are_asked_for(session, input_device):
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", ort.OrtValue.ortvalue_from_numpy(X, input_device))
    binding.bind_output("y", "cuda")
    binding.bind_output("z")
    session.run_with_iobinding(binding)
    y, z = binding.get_outputs()
    binding.bind_ortvalue_input("x", y)
    session.run_with_iobinding(binding)
    assert_close(binding.copy_outputs_to_cpu(), [X + 2, -X - 1], 0)
    del binding
    gc.collect()
    assert (y.device_name(), z.device_name()) == ("cuda", "cpu")
    assert_close([y.numpy(), z.numpy()], [X + 1, -X], 0)


def test_an_input_on_the_host_is_copied_when_it_is_bound(session):
    staging, binding = X.copy(), session.io_binding()
    binding.bind_cpu_input("x", staging)
    staging[:] = 0
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    assert_close(binding.copy_outputs_to_cpu(), [X + 1], 0)


def test_a_frameworks_memory_is_bound_by_address(session):
    x, y = OnGpu(X), OnGpu(0 * X)
    binding = session.io_binding()
    binding.bind_input("x", "cuda", 0, np.float32, X.shape, x.address.value)
    binding.bind_output("y", "cuda", 0, np.float32, X.shape, y.address.value)
    for _ in range(3):  # The later ones replay a CUDA graph.
        session.run_with_iobinding(binding)
        assert_close(from_gpu(ort.OrtValue.from_dlpack(y)), X + 1, 0)
    binding.bind_input("x", "cuda", 0, np.float32, X.shape, X.ctypes.data)
    with pytest.raises(RuntimeError, match="is in the host's"):
        session.run_with_iobinding(binding)


def test_one_buffer_on_the_gpu_keeps_a_state():
    model = parse("g (float[3, 2] x) => (y) { y = Add(x, x) }")
    session = open_session(ort, model, providers=[CUDA])
    state, binding = ort.OrtValue.ortvalue_from_numpy(X, "cuda"), session.io_binding()
    binding.bind_ortvalue_input("x", state)
    binding.bind_ortvalue_output("y", state)
    for _ in range(3):
        session.run_with_iobinding(binding)
    assert_close(state.numpy(), 8 * X, 0)

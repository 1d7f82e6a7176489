"""Sharing a real GPU's memory and streams with PyTorch. scripts/gpu-check runs these."""

import gc

import numpy as np
import pytest
from ort_support import SUM, X, open_session
from small_networks import FAMILIES
from standin import IS_ON_STANDIN, TOLERANCES
from support import assert_close, parse, run_engine, run_ort

import ferrule
from ferrule import ort
from ferrule.stream import Preprocessor

if IS_ON_STANDIN:
    pytest.skip("needs PyTorch on a real GPU", allow_module_level=True)
torch = pytest.importorskip("torch")

DOUBLE = parse("g (float[N, 1024] x) => (y) { y = Add(x, x) }")


def to_gpu(array):
    return torch.from_numpy(array).cuda()


def to_host(tensor):
    return torch.from_dlpack(tensor).cpu().numpy()


def keep_the_stream_busy():
    """For some tens of milliseconds, so that whoever does not wait for it reads too early."""
    torch.cuda._sleep(100_000_000)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("family", ["resnet", "bert"])
def test_a_network_takes_and_gives_tensors(family, precision):
    model, feeds = FAMILIES[family]()
    engine = ferrule.build(model, device="cuda", precision=precision)
    expected = run_ort(model, feeds)
    for _ in range(3):  # The later ones replay a CUDA graph.
        outputs = run_engine(engine, {name: to_gpu(x) for name, x in feeds.items()})
        assert_close([to_host(y) for y in outputs], expected, TOLERANCES[precision])
    assert torch.from_dlpack(outputs[0]).is_cuda


@pytest.mark.parametrize("is_on_a_side_stream", [False, True])
def test_a_run_comes_after_the_work_on_its_input_and_before_that_on_its_output(is_on_a_side_stream):
    engine = ferrule.build(DOUBLE, device="cuda")
    x = torch.zeros(4096, 1024, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream() if is_on_a_side_stream else None):
        for value in range(1, 5):
            keep_the_stream_busy()
            x.fill_(value)
            y = torch.from_dlpack(engine.run({"x": x})["y"])
            assert (y == 2 * value).all().item()


def test_an_output_outlives_later_runs_and_the_engine():
    engine = ferrule.build(DOUBLE, device="cuda")
    inputs = [torch.full((8, 1024), float(value), device="cuda") for value in range(4)]
    outputs = [torch.from_dlpack(engine.run({"x": x})["y"]) for x in inputs]
    del engine
    gc.collect()
    # Memory that was freed would be taken and written here.
    ferrule.build(DOUBLE, device="cuda").run({"x": inputs[0] - 1})
    for x, y in zip(inputs, outputs, strict=True):
        assert torch.equal(y, 2 * x)


def test_a_view_that_starts_at_an_odd_address_is_read_rightly():
    engine = ferrule.build(DOUBLE, device="cuda")
    x = torch.arange(1 + 3 * 1024, dtype=torch.float32, device="cuda")[1:].view(3, 1024)
    assert torch.equal(torch.from_dlpack(engine.run({"x": x})["y"]), 2 * x)


def test_a_tensor_that_is_not_contiguous_is_named():
    with pytest.raises(ferrule.Error, match=r'"x".*not contiguous'):
        ferrule.build(DOUBLE, device="cuda").run({"x": torch.zeros(1024, 2, device="cuda").T})


@pytest.mark.parametrize(("use_tf32", "precision"), [("0", "fp32"), ("1", "tf32")])
def test_the_provider_runs_a_network_on_tensors(use_tf32, precision):
    model, feeds = FAMILIES["resnet"]()
    providers = [("CUDAExecutionProvider", {"use_tf32": use_tf32})]
    session = open_session(ort, model, providers=providers, enable_fallback=False)
    outputs = session.run(None, {"image": ort.OrtValue.from_dlpack(to_gpu(feeds["image"]))})
    assert_close(outputs, run_ort(model, feeds), TOLERANCES[precision])


def test_io_binding_reads_and_writes_tensors():
    session = open_session(ort, SUM, providers=["CUDAExecutionProvider"], enable_fallback=False)
    x, y = to_gpu(X), to_gpu(0 * X)
    binding = session.io_binding()
    binding.bind_input("x", "cuda", 0, np.float32, X.shape, x.data_ptr())
    binding.bind_output("y", "cuda", 0, np.float32, X.shape, y.data_ptr())
    binding.bind_output("z", "cuda")
    for step in range(1, 4):
        x += 1
        torch.cuda.synchronize()
        session.run_with_iobinding(binding)
        outputs = [y.cpu().numpy(), to_host(binding.get_outputs()[1])]
        assert_close(outputs, [X + step + 1, -X - step], 0)


def test_a_preprocessed_picture_is_a_tensor():
    model = parse("g (float[1, 3, 64, 64] x) => (y) { y = Neg(x) }")
    gpu, cpu = ferrule.build(model, device="cuda"), ferrule.build(model)
    pixels = np.random.default_rng(0).integers(0, 256, (720, 1280, 3), np.uint8)
    with torch.cuda.stream(torch.cuda.Stream()):
        assert_close(to_host(Preprocessor(gpu)(pixels)), Preprocessor(cpu)(pixels), 0)

"""Fourier transforms of awkward lengths against NumPy, and the mel filters."""

import numpy as np
import pytest
from single_node import Case, normal

# Small primes, their products, and primes that are too large to be a radix.
LENGTHS = [1, 2, 7, 20, 31, 37, 64, 210, 400, 2 * 101, 1009]


def parts(z, dtype):
    return np.stack([z.real, z.imag], -1).astype(dtype)


@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-6), (np.float64, 1e-14)])
def test_transforms_that_pad_or_cut_the_signal(length, dtype, tolerance):
    x = normal(2, 50, 3, 2, dtype=dtype)
    z = x[..., 0].astype(np.float64) + 1j * x[..., 1].astype(np.float64)

    def check(signal, expected, **attributes):
        node = Case("DFT", signal, np.array(length), np.array(1), **attributes)
        node.expect([expected], tolerance)

    check(x, parts(np.fft.fft(z, length, 1), dtype))
    check(x, parts(np.fft.ifft(z, length, 1), dtype), inverse=1)
    check(x[..., :1].copy(), parts(np.fft.rfft(z.real, length, 1), dtype), onesided=1)
    check(x, np.fft.irfft(z, length, 1)[..., None].astype(dtype), inverse=1, onesided=1)


@pytest.mark.parametrize("shape", [(2, 100), (2, 100, 1), (2, 100, 2)])
def test_short_time_transform(shape):
    x, window = normal(*shape), normal(20)
    z = x.reshape(2, 100, -1) @ np.array([1, 1j])[: x.size // 200]
    frames = np.lib.stride_tricks.sliding_window_view(z, 20, 1)[:, ::7] * window
    expected = parts(np.fft.fft(frames), np.float32)
    Case("STFT", x, np.array(7), window, onesided=0).expect([expected])


@pytest.mark.parametrize(("bands", "length"), [(80, 400), (40, 512), (30, 16)])
def test_mel_weight_matrix(bands, length):
    sizes = [np.array(value) for value in (bands, length, 16000)]
    edges = [np.array(hertz, np.float32) for hertz in (20, 8000)]
    Case("MelWeightMatrix", *sizes, *edges).expect_ort()

"""What kind of numbers a case has: float16 or float32, of one scale or many, with runs of zeros."""

import numpy as np

from . import halves


class Draws:
    """Uses its own generator, so that these choices do not disturb the graph that a seed gives."""

    def __init__(self, seed):
        self._numbers = np.random.default_rng([seed, 1])
        self.is_half, self.has_scales, self.has_zeros = self._numbers.random(3) < (0.2, 0.2, 0.2)
        self.is_uneven = self.has_scales or self.has_zeros
        self.label = " in float16" * int(self.is_half) + " of uneven input" * int(self.is_uneven)

    def stored(self, array):
        """The array, rounded to numbers that the model's type can hold."""
        if not self.is_half or array.dtype != np.float32:
            return array
        finite = np.clip(array, -halves.LARGEST, halves.LARGEST)
        return np.where(np.isinf(array), array, finite.astype(np.float16).astype(np.float32))

    def uneven(self, array):
        if self.has_scales:
            array = array * self._scales(array.shape)
        if self.has_zeros:
            array = np.where(self._run(array.shape), 0, array)
        return np.asarray(array, np.float32)

    def _some_axes(self, shape):
        axes = [axis for axis, size in enumerate(shape) if size > 1]
        return self._numbers.permutation(axes)[: self._numbers.integers(1, 3)]

    def _scales(self, shape):
        """A factor for each row, channel or pixel: spread over decades, or a few large ones."""
        axes = self._some_axes(shape)
        sizes = [size if axis in axes else 1 for axis, size in enumerate(shape)]
        largest = self._numbers.choice([1, 30, 30, 1000])
        if self._numbers.random() < 0.5:
            return largest * 10 ** self._numbers.uniform(-5, 0, sizes)
        return np.where(self._numbers.random(sizes) < 0.15, largest, largest * 1e-4)

    def _run(self, shape):
        """A box that spans a third or more of one or two axes, and all of the others."""
        box = [slice(None)] * len(shape)
        for axis in self._some_axes(shape):
            length = self._numbers.integers(-(-shape[axis] // 3), shape[axis], endpoint=True)
            start = self._numbers.integers(0, shape[axis] - length, endpoint=True)
            box[axis] = slice(start, start + length)
        inside = np.zeros(shape, bool)
        inside[tuple(box)] = True
        return inside

"""Reading pictures, and preprocessing them for a model."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ferrule import _core
from ferrule._engine import Engine
from ferrule._errors import Error
from ferrule._sources import PathLike, path_text
from ferrule.stream._recipe import PREPROCESSING, make_recipe

Pixels = NDArray[np.uint8]

# In the order of ferrule/picture.h.
_FORMATS = ("rgb", "bgr", "nv12", "i420")
_MATRICES = ("bt601", "bt709", "bt2020")


def read_picture(path: PathLike) -> Pixels:
    """A picture file as height x width x RGB: upright, and white where it is transparent.

    Formats other than JPEG and PNG need FFmpeg. Only the first page of a TIFF is read.
    """
    return _core.read_picture(path_text(path)).to_rgb()


class Placement(NamedTuple):
    """Where a picture lies in an input: x in the picture is x * scale_x + left there."""

    scale_x: float
    scale_y: float
    left: int
    top: int


class Preprocessor:
    """Turns pictures into a model's input tensors, in one pass over the pixels.

    With an engine, the tensors suit its only input, or the one that `input` names. Without an
    engine, they are float32 of 1 x 3 x height x width, and `size=(width, height)` is needed. The
    other options are `fit`, `order`, `scale`, `mean`, `deviation`, `pad` and `crop_fraction`.
    """

    __module__ = "ferrule.stream"

    def __init__(
        self,
        engine: Engine | None = None,
        *,
        preset: str | None = None,
        input: str = "",
        **options: Any,
    ) -> None:
        if not isinstance(engine, Engine | None):
            raise TypeError("give an engine from ferrule.build, or else size=(width, height)")
        recipe = make_recipe(preset, options, PREPROCESSING)
        self._native = _core.Preprocessor(None if engine is None else engine._native, recipe, input)

    def __call__(
        self,
        pixels: Pixels,
        format: str = "rgb",
        *,
        matrix: str = "bt601",
        full_range: bool = False,
    ) -> Any:
        """A batch of one: an array or, for an engine on a GPU, a tensor there for its `run`.

        With CUDA that tensor offers DLPack.

        "rgb" and "bgr" pixels are height x width x 3. Those of "nv12" and "i420" are as in OpenCV:
        the rows of Y, and half as many again for U and V.
        """
        for name, value, known in (("format", format, _FORMATS), ("matrix", matrix, _MATRICES)):
            if value not in known:
                raise Error(f"there is no {name} {value!r}. The choices are: {', '.join(known)}")
        width, height, planes = _planes_of(np.asarray(pixels), format)
        return self._native.run(
            _FORMATS.index(format), width, height, planes, _MATRICES.index(matrix), full_range
        )

    def placement(self, width: int, height: int) -> Placement:
        """Where a picture of this size lies in the input."""
        return Placement(*self._native.placement(width, height))


def _planes_of(pixels: Pixels, format: str) -> tuple[int, int, list[Pixels]]:
    """The width, the height, and each plane as rows of bytes."""
    found = f"{pixels.dtype} of {'x'.join(map(str, pixels.shape))}"
    if format in ("rgb", "bgr"):
        if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 3:
            raise Error(f"the picture is {found}, but {format} is uint8 of height x width x 3")
        height, width = pixels.shape[:2]
        if pixels.strides[1:] != (3, 1) or abs(pixels.strides[0]) < 3 * width:
            pixels = np.ascontiguousarray(pixels)
        return width, height, [pixels.reshape(height, 3 * width)]
    if pixels.dtype != np.uint8 or pixels.ndim != 2 or pixels.shape[0] % 3 or pixels.shape[1] % 2:
        raise Error(f"the picture is {found}, but {format} is uint8 of 1.5 heights x an even width")
    pixels = np.ascontiguousarray(pixels)
    height, width = pixels.shape[0] * 2 // 3, pixels.shape[1]
    chroma = pixels[height:]
    rest = [chroma] if format == "nv12" else list(chroma.reshape(2, height // 2, width // 2))
    return width, height, [pixels[:height], *rest]

"""Draws a matrix as a PNG, with a pixel for each element."""

import io
from importlib.util import find_spec

import numpy as np

from sarekc.interpreter.dtypes import Array
from sarekc.ir.types import Record, Scalar, Type
from sarekc.runtime import installing
from sarekc.runtime.elements import columns
from sarekc.runtime.errors import LaunchError, ToolchainError

_MARKS = (
    ("NaN is magenta", np.isnan, (255, 0, 255, 255)),
    ("inf is yellow", np.isposinf, (255, 255, 0, 255)),
    ("-inf is blue", np.isneginf, (0, 0, 255, 255)),
)


class Picture:
    """A way to draw arrays of one type and shape. Making it refuses those that are no picture; `word` is the user's."""

    def __init__(self, word: str, element: Type, shape: tuple[int, ...]) -> None:
        self._element = element
        fields = [member.type for member in element.members] if isinstance(element, Record) else [element]
        if not isinstance(scalar := fields[0], Scalar) or len(set(fields)) > 1 or len(fields) not in (1, 3, 4):
            problem = f"a PNG shows numbers, or records of 3 or 4 numbers of one type, but this holds {element}"
        elif len(shape) == 1:
            problem = f"a PNG needs rows and columns, so give this vector a size, as in {word}:ROWSxCOLS=FILE.png"
        elif (*shape[2:], len(fields)) not in ((1,), (3,), (4,), (1, 1), (3, 1), (4, 1)):
            problem = (
                f"a PNG shows a matrix, or ROWS x COLS x 3 or 4 numbers, but this is {' x '.join(map(str, shape))}"
            )
        elif 0 in shape:
            problem = "a PNG cannot be empty"
        elif find_spec("PIL") is None:
            raise ToolchainError("saving a PNG needs Pillow", installing.extra("png").here())
        else:
            self._scalar = scalar
            return
        raise LaunchError(f"--save {word}: {problem}")

    def drawn(self, array: Array) -> tuple[bytes, str]:
        """Returns the file, and a legend."""
        from PIL import Image

        channels = [column for _, column in columns(array.reshape(-1), self._element)]
        values = np.stack(channels, axis=-1).reshape(*array.shape[:2], -1)
        low, high = self._range(values)
        legend = [f"{array.shape[0]} x {array.shape[1]}", f"black is {low!s}", f"white is {high!s}"]
        # Halves, because the distance between two doubles may overflow.
        halves, start, end = values.astype(np.float64) / 2, float(low) / 2, float(high) / 2
        shares = (np.where(np.isfinite(halves), halves, start) - start) / (end - start or 1)
        pixels = np.rint(255 * shares).astype(np.uint8)
        # The earlier marks are painted last, over the others.
        marks = [(name, places, colour) for name, test, colour in _MARKS if (places := test(halves).any(axis=2)).any()]
        if marks and pixels.shape[2] == 1:
            pixels = pixels.repeat(3, axis=2)
        for _, places, colour in reversed(marks):
            pixels[places] = colour[: pixels.shape[2]]
        Image.fromarray(pixels[:, :, 0] if pixels.shape[2] == 1 else pixels).save(file := io.BytesIO(), "PNG")
        return file.getvalue(), ", ".join([*legend, *(name for name, _, _ in marks)])

    def _range(self, values: Array) -> tuple[float, float]:
        """The values that are black and white."""
        if self._scalar is Scalar.UINT8:
            return 0, 255
        finite = values[np.isfinite(values)]
        if self._scalar is Scalar.BOOL or finite.size == 0:
            return 0, 1
        low, high = finite.min(), finite.max()
        if values.shape[2] > 1 and low >= 0 and high <= 1:
            return 0, 1
        if low == high:
            return (low, 0) if low < 0 else (0, high or 1)
        return low, high

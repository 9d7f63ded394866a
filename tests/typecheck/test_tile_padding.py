"""The padding of `Tile.load_or` has the type of the elements, and the error says how to convert it."""

import numpy as np
import pytest

from sarekc import CompileError
from tests.support.executors import executor_named

KERNEL = """
let%kernel k (x : float16 matrix) (out : float32 matrix) =
  Tile.store out 0 0 (Tile.map Float32.cast (Tile.load_or {padding} {source} 0 0 1 2))
[@@grid 1]"""


@pytest.mark.parametrize("source", ["x", "(Matrix.row x 0)"])
def test_the_hint_for_a_float_padding_of_float16_gives_a_kernel_that_works(source):
    interpreter = executor_named("interp")
    with pytest.raises(CompileError, match=r"write `\(cast neg_infinity\)`"):
        interpreter.load(KERNEL.format(padding="neg_infinity", source=source))
    out = np.zeros((1, 2), np.float32)
    interpreter.load(KERNEL.format(padding="(cast neg_infinity)", source=source)).k(np.float16([[3]]), out)
    assert out.tolist() == [[3, -np.inf]]

"""The sum of a `Tile.mad` takes its type from the factors when nothing else decides it."""

import numpy as np
import pytest

from tests.support.executors import executor_named


@pytest.mark.parametrize(
    "product",
    ["Tile.mad t t (Tile.make 2 2 0.0)", "square t", "again t", "Tile.mad (square t) ones (Tile.make 2 2 0.0)"],
)
def test_a_literal_sum_follows_float64_factors(product):
    text = f"""
    let square t = Tile.mad t t (Tile.make 2 2 0.0)
    let again t = square t
    let%kernel k (a : float64 matrix) (out : int64 matrix) =
      let t = Tile.load a 0 0 2 2 and ones = Tile.init 2 2 (fun i j -> if i = j then 1.0 else 0.0) in
      Tile.store out 0 0 (Tile.map Int64.cast ({product}))
    [@@grid 1]"""
    a, out = np.int64([[100_001, 2], [3, 100_003]]), np.zeros((2, 2), np.int64)
    executor_named("interp").load(text).k(a.astype(np.float64), out)
    np.testing.assert_array_equal(out, a @ a)

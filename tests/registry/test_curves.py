"""`lerp`, and the two curves outside kernels. test_scalar_builtins.py has the accuracy of `sigmoid`."""

from fractions import Fraction

import numpy as np
import pytest

from tests.support.capabilities import skip_without


@pytest.mark.parametrize("type_", ["float32", "float64"])
def test_lerp(executor, type_):
    if type_ == "float64":
        skip_without(executor.target, "float64")
    rng, greatest = np.random.default_rng(3), np.finfo(type_).max
    a, b = (np.ldexp(rng.uniform(-1, 1, 300), rng.integers(-12, 12, 300)).astype(type_) for _ in range(2))
    a[:2], b[:2], b[2:20] = (greatest, -greatest), (-greatest, 1), a[2:20]
    t, out = rng.uniform(0, 1, 300).astype(type_), np.zeros((300, 4), type_)
    executor.load(
        f"""let%kernel k (a : {type_} vector) (b : {type_} vector) (t : {type_} vector)
            (out : {type_} matrix) (zero : {type_}) =
          let i = global_idx_x in
          let at = lerp a.(i) b.(i) in
          out.{{i, 0}} <- at zero;
          out.{{i, 1}} <- at (zero +. 1.0);
          out.{{i, 2}} <- at t.(i);
          out.{{i, 3}} <- {type_.capitalize()}.lerp 2.0 6.0 (zero +. cast (i - 150))
        [@@cover Vector.length a]"""
    ).k(a, b, t, out, 0)
    assert (out[:, 0].tolist(), out[:, 1].tolist()) == (a.tolist(), b.tolist())
    assert out[2:20, 2].tolist() == a[2:20].tolist()
    assert out[:, 3].tolist() == [2 + 4 * step for step in range(-150, 150)]
    for first, last, weight, result in zip(
        *(map(Fraction, each.tolist()) for each in (a, b, t, out[:, 2])), strict=True
    ):
        ulp = np.spacing(np.dtype(type_).type(max(abs(first), abs(last)) / 2)) * 2
        assert abs(result - (first + (last - first) * weight)) <= 2 * Fraction(float(ulp))


def test_in_constants_and_on_the_host(executor):
    out = np.zeros(3, np.float32)
    executor.load(
        """let middle = lerp 2.0 4.0 (sigmoid 0.0)
        let%kernel put (out : float32 vector) (a : float32) (b : float32) =
          out.(0) <- middle; out.(1) <- a; out.(2) <- b
        [@@block 1] [@@grid 1]
        let%pipeline p (out : float32 vector) (t : float32) = put out (lerp 0.0 8.0 t) (sigmoid (-1000.0 *. t))"""
    ).p(out, 0.75)
    assert out.tolist() == [3, 6, 0]

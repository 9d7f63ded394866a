"""`lower_fragments` gives NumPy's products at every warp size. The interpreter runs what it leaves, and finds races."""

import numpy as np
import pytest

from sarekc import driver
from sarekc.diagnostics.span import Source
from sarekc.interpreter.run import run_kernel
from sarekc.interpreter.settings import Settings
from sarekc.ir import nodes as ir
from sarekc.passes.checks import drop_assumptions
from sarekc.passes.legalise.addresses import write_addresses
from sarekc.passes.legalise.fragments import lower_fragments
from sarekc.passes.simplify import simplify
from sarekc.passes.warp_size import fix_warp_size

PRODUCTS = """
let%kernel k (a : float16 vector) (b : float16 vector) (c : float32 matrix) (out : float32 vector) (pick : int32) =
  let sums = Array.make 2 (Mma.zero ()) in
  let left = mut (Mma.load_a a 0 16) in
  if pick = 1 then left := Mma.load_a a 256 16;
  for i = 0 to 1 do
    let start = if i = pick then Mma.load_acc_transposed (Matrix.row c 1) 0 16 else sums.(i) in
    sums.(i) <- Mma.mad left (Mma.load_b b (16 * i) 32) start
  done;
  Mma.store out 0 16 (Mma.map (fun x -> if x < 0.0 then 0.0 else 2.0 *. x) sums.(pick));
  Mma.store_transposed out 256 16 sums.(0);
  warp_barrier ();
  let again = Mma.load_acc out 256 16 in
  Mma.store out 256 16 (Mma.mad (Mma.load_a_transposed a 0 16) (Mma.load_b_transposed b 0 32) again)
"""


def check_products(launch):
    """`launch` takes the vectors of `PRODUCTS`, and must pass 1 for `pick`."""
    random = np.random.default_rng(0)
    a, b, c = (random.integers(-4, 5, shape).astype(np.float32) for shape in ((2, 16, 16), (16, 32), (2, 256)))
    out = np.zeros((2, 16, 16), np.float32)
    launch(a.astype(np.float16).ravel(), b.astype(np.float16).ravel(), c, out.ravel())
    np.testing.assert_array_equal(out[0], 2 * np.maximum(a[1] @ b[:, 16:] + c[1].reshape(16, 16).T, 0))
    np.testing.assert_array_equal(out[1], a[0].T @ b[:, :16].T + (a[1] @ b[:, :16]).T)


@pytest.mark.parametrize(
    ("width", "is_fixed"),
    [(1, True), (4, True), (16, True), (32, True), (256, True), (512, True), (8, False), (64, False)],
)
def test_products_at_any_width(width, is_fixed):
    analysed = driver.analyse(Source("k.sarek", PRODUCTS), driver.Options())
    kernel = analysed.simplified.kernels[0]
    kernel = drop_assumptions(write_addresses(fix_warp_size(kernel, width=width) if is_fixed else kernel))
    kernel = simplify(lower_fragments(kernel, warp_sizes=(8, 64)))
    assert not kernel.inventory.has(ir.MmaLoad, ir.MmaStore, ir.MmaMad, ir.MmaMap, ir.Zero)
    shapes, pick, settings = ((1, 1, 1), (width, 1, 1)), np.array([1], np.int32), Settings(warp_size=width)
    check_products(lambda *vectors: run_kernel(kernel, [*vectors, pick], *shapes, settings))

"""Fused pipelines give known values in the cases that random ones seldom reach."""

import numpy as np
import pytest

import sarekc

SOURCE = """
type pair = { low : int32; high : float32 }

let%kernel set_low (x : int32 vector) (p : pair vector) = p.(global_idx_x).low <- x.(global_idx_x)
let%kernel total (p : pair vector) (out : int32 vector) =
  let i = global_idx_x in
  out.(i) <- p.(i).low + int_of_float p.(i).high
let%pipeline fields (x : int32 vector) (p : pair vector) (out : int32 vector) = set_low x p; total p out

let%kernel copy (x : int32 vector) (y : int32 vector) = y.(global_idx_x) <- x.(global_idx_x) + 1
let%pipeline longer_temporary (x : int32 vector) (out : int32 vector) (n : int32) =
  let t = Vector.create Int32 n in
  copy x t;
  copy t out

let%kernel square (x : int32 vector) (y : int32 vector) = y.(global_idx_x) <- x.(global_idx_x) * x.(global_idx_x)
let%kernel pick (at : int32 vector) (table : int32 vector) (out : int32 vector) =
  out.(global_idx_x) <- table.(at.(global_idx_x))
let%pipeline wrapped_index (x : int32 vector) (table : int32 vector) (out : int32 vector) =
  let t = Vector.create Int32 (Vector.length x) in
  square x t;
  pick t table out

let%kernel halve (x : float32 vector) (h : float16 vector) = h.(global_idx_x) <- Float16.of_float32 x.(global_idx_x)
let%kernel widen (h : float16 vector) (y : float32 vector) = y.(global_idx_x) <- Float16.to_float32 h.(global_idx_x)
let%pipeline rounded (x : float32 vector) (y : float32 vector) =
  let h = Vector.create Float16 (Vector.length x) in
  halve x h;
  widen h y

let%kernel fill (x : float32 vector) (value : float32) = x.(global_idx_x) <- value
let%pipeline zeros (x : float32 vector) (y : float32 vector) = fill x 0.0; fill y (-0.0)

let%kernel mark (x : int32 vector) (n : int32) = if thread_idx_x = 0 then x.(block_idx_x) <- grid_dim_x [@@grid n]
let%kernel per_warp (x : int32 vector) =
  let row = global_idx_x / warp_size in
  if lane_id = 0 && row < Vector.length x then x.(row) <- row
[@@grid (Vector.length x * warp_size + block_dim_x - 1) / block_dim_x]
let%pipeline grids (a : int32 vector) (b : int32 vector) (c : int32 vector) (d : int32 vector) (n : int32) =
  mark a n; per_warp b; mark c 0; mark d 2
"""


def integers(*values):
    return np.array(values, np.int32)


def test_fused_pipelines_give_the_unfused_values(executor):
    program = executor.load(SOURCE)
    assert {"fields_0", "longer_temporary_0", "wrapped_index_0", "rounded_0", "zeros_0", "grids_0"} <= set(program)

    pairs, out = np.array([(0, 10.0), (0, 20.0)], [("low", np.int32), ("high", np.float32)]), integers(0, 0)
    program.fields(integers(1), pairs, out)
    assert (pairs.tolist(), out.tolist()) == ([(1, 10.0), (0, 20.0)], [11, 20])

    out = integers(9, 9, 9, 9, 9)
    program.longer_temporary(integers(10, 20), out, 4)
    assert out.tolist() == [12, 22, 1, 1, 9]

    out = integers(0, 0)
    program.wrapped_index(integers(65536, 1), integers(7, 8), out)
    assert out.tolist() == [7, 8]

    x, y = np.array([0.1, 2049.0], np.float32), np.zeros(2, np.float32)
    program.rounded(x, y)
    assert y.tolist() == x.astype(np.float16).tolist()

    program.zeros(x, y)
    assert (np.signbit(x).tolist(), np.signbit(y).tolist()) == ([False, False], [True, True])

    a, b, c, d = integers(0, 0, 0, 0), np.zeros(100, np.int32), integers(0), integers(0, 0, 0)
    program.grids(a, b, c, d, 3)
    assert [v.tolist() for v in (a, b, c, d)] == [[3, 3, 3, 0], list(range(100)), [0], [2, 2, 0]]


@pytest.mark.parametrize("fuse", [True, False])
@pytest.mark.parametrize(
    ("body", "refusal"),
    [
        ("let t = Vector.create Int32 n in copy a t; copy t b", "the temporary `t` of `p` would have length -1"),
        ("let t = Vector.create Int32 (n - 1) in copy a b", "the temporary `t` of `p` would have length -2"),
        ("let t = Vector.create Int32 (4 / (n + 1)) in copy a b", "zero"),
        ("mark a 1; mark b n", "`mark` cannot run on a grid of -1.*: a size is negative"),
    ],
)
def test_fusion_keeps_the_refusal_of_a_bad_size(body, refusal, fuse):
    text = f"{SOURCE}let%pipeline p (a : int32 vector) (b : int32 vector) (n : int32) = {body}"
    a, b = integers(1, 2), integers(9, 9)
    with pytest.raises(sarekc.LaunchError, match=refusal):
        sarekc.load_source(text, fuse=fuse).p(a, b, -1)
    assert (a.tolist(), b.tolist()) == ([1, 2], [9, 9])

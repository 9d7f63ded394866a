import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sarekc.interpreter.fault import Fault
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.operators import BinaryOp
from tests.interpreter.launching import run
from tests.passes.helpers import body_text, kernel_of

A = np.arange(1, 25, dtype=np.int32).reshape(4, 6)[:3, 1:]
COOPERATION = ["", "barrier ();"]


def compiled(body, bounds="edge", attributes="[@@block 4, 2]"):
    text = f"""
    let%kernel k (a : int32 matrix) (out : int32 matrix) (v : int32 vector) (n : int32) =
      let j = global_idx_x and i = global_idx_y in
      {body}
    [@@grid 2, 3] {attributes}"""
    return kernel_of(text, bounds)


def results(body, n=0, bounds="edge"):
    """Threads in 6 rows of 8, over `a` of 3 by 5, and `out` of 5 by 4 in the middle of a larger array."""
    whole, v = np.zeros((7, 9), np.int32), np.zeros(6, np.int32)
    run(compiled(body, bounds), A, whole[1:6, 2:6], v, np.int32(n), grid=(2, 3), block=(4, 2))
    out = whole[1:6, 2:6].copy()
    assert np.count_nonzero(whole) == np.count_nonzero(out)
    return out, v


def corner(values):
    """What `out` holds if only these values were stored, from its first element on."""
    values = np.atleast_2d(values)[:5, :4]
    return np.pad(values, ((0, 5 - values.shape[0]), (0, 4 - values.shape[1])))


def test_each_axis_is_tested_once():
    text = body_text(compiled("out.{i, j} <- a.{i, j}; out.{i, j} <- a.{i, j} + 1"))
    assert (text.count(">="), text.count("return")) == (4, 1)


@pytest.mark.parametrize("cooperation", COOPERATION)
@pytest.mark.parametrize(
    ("body", "n", "stored"),
    [
        ("out.{i, j} <- a.{i, j}", 0, A),
        ("out.{j, i} <- a.{i, j}", 0, A.T),
        ("out.{i, j} <- a.{n, j}", 2, A[[2] * 5]),
        ("out.{Int64.of_int32 i, Uint32.of_int32 j} <- a.{i, j}", 0, A),
        ("out.{block_idx_y * block_dim_y + thread_idx_y, j} <- 7", 0, np.full((5, 4), 7)),
        ("out.{i, j} <- (if n > 0 then a.{i, j} else 9)", 0, np.full((5, 4), 9)),
        ("out.{i, j} <- (if n > 0 then a.{i, j} else 9)", 1, A),
        ("if i < n then out.{i, j} <- a.{i, j}", 2, A[:2]),
        ("if j < n then out.{i, j} <- a.{i, j}", 2, A[:, :2]),
        ("if j <= i then out.{i, j} <- 1", 0, np.tri(5, 4)),
        ("out.{i, j} <- (if j < n && a.{i, j} > 0 then 1 else 2)", 5, np.ones((3, 4))),
        ("out.{i, j} <- (Matrix.row a 1).(j)", 0, A[[1] * 5]),
        ("out.{i, j} <- (Matrix.row a 1).(i)", 0, A[[1] * 4].T),
        ("let part = Tensor.narrow a 0 1 n in out.{i, j} <- part.{i, j}", 2, A[1:]),
        ("(Tensor.narrow out 1 0 (n + 1)).{i, j} <- a.{i, j}", 1, A[:, :2]),
        ("out.{i, j} <- (let m = n * n in (Tensor.narrow a 1 1 m).{i, j})", 1, A[:, 1:2]),
        ("out.{i, j} <- (if n > 0 then (let m = n + n in (Tensor.narrow a 0 0 m).{i, j}) else 0)", 1, A[:2]),
        ("(Tensor.narrow out 0 0 (if n > 0 then (let m = n + 1 in m * m) else 0)).{i, j} <- 3", 1, np.full((4, 4), 3)),
        (
            "let m = mut 3 in for _r = 1 to 2 do out.{i, j} <- m + (Tensor.narrow a 0 0 m).{i, 0}; m := 1 done",
            0,
            (A[:, [0] * 4] + [[1], [3], [3]]),
        ),
    ],
)
def test_an_id_along_any_axis_is_guarded_by_that_axis(body, n, stored, cooperation):
    assert_array_equal(results(cooperation + body, n)[0], corner(stored))


@pytest.mark.parametrize("cooperation", COOPERATION)
@pytest.mark.parametrize(
    "body",
    [
        "out.{i, j} <- a.{i, j + 2}",
        "if i < 4 then out.{i, j} <- a.{i, j}",
        "if j < 5 then out.{i, j} <- 1",
        "let row = Matrix.row out i in row.(j) <- 1",
        "if j = 0 then out.{0, 0} <- (Vector.sub v 1 5).(i + 1)",
    ],
)
def test_any_other_index_is_a_fault(body, cooperation):
    with pytest.raises(Fault, match="out-of-range"):
        results(cooperation + body)


def test_a_plain_vector_is_still_guarded_only_along_x():
    with pytest.raises(Fault, match="out of range for `v`"):
        run(compiled("v.(i) <- 1; out.{i, j} <- 1"), A, A.copy(), np.zeros(2, np.int32), 0, grid=(2, 3), block=(4, 2))


@pytest.mark.parametrize(
    ("access", "threads"),
    [
        ("a.{i, j}", 15),
        ("(Tensor.narrow a 1 0 n).{i, j}", 6),
        ("(let m = n * n in (Tensor.narrow a 1 0 m).{i, j})", 12),
        ("(if n > 0 then (let m = n * n in (Tensor.narrow a 1 0 m).{i, j}) else 0)", 12),
        ("(if i < 2 then a.{i, j} else 0)", 10 + 4 * 8),
    ],
)
def test_no_part_of_the_statement_runs_in_a_thread_that_exits(access, threads):
    assert results(f"ignore (Atomic.add v 0 1 + {access})", n=2)[1][0] == threads


def test_an_extent_that_comes_from_an_effect_is_tested_after_it():
    _, v = results("let t = Atomic.add v 0 1 in ignore (Atomic.add (Vector.sub v 1 (2 + 0 * Atomic.add v 5 t)) j 1)")
    assert v[:5].tolist() == [48, 6, 6, 0, 0]


@pytest.mark.parametrize("bounds", ["edge", "all"])
@pytest.mark.parametrize(("first", "count"), [(4, 1), (4, 2), (1, 4), (2, 4), (1, 16)])
def test_an_aligned_copy_from_a_view_is_guarded_as_a_whole(first, count, bounds):
    text = f"""
    let%kernel k (a : int32 vector) (out : int32 vector) (ran : int32 vector) (n : int32) =
      let i = global_idx_x and part = Vector.sub a {first} n in
      let copy _ = Array.blit_aligned part i out i {count} in
      if i mod {count} = 0 then copy (Atomic.add ran 0 1)"""
    a, out, ran = np.arange(40, dtype=np.int32), np.zeros(32, np.int32), np.zeros(1, np.int32)
    run(kernel_of(text, bounds), a, out, ran, np.int32(23), grid=(1,), block=(32,))
    copied = 23 // count * count
    assert (ran[0], out.tolist()) == (23 // count, [*range(first, first + copied), *[0] * (32 - copied)])


def test_a_missing_value_passes_through_a_view_of_a_private_array():
    body = """
      let p = Matrix.of_vector (Array.make 4 5) 2 2 in
      p.{(i + n) land 1, (j + n) land 1} <- a.{i, j};
      barrier ();
      out.{i, j} <- p.{(i + n) land 1, (j + n) land 1}"""
    assert_array_equal(results(body)[0], corner(A))


@pytest.mark.parametrize("cooperation", COOPERATION)
def test_bounds_all_tests_every_axis(cooperation):
    out, _ = results(cooperation + "out.{i - 1, j - 1} <- 100 + a.{i - 2, j * n - 3}", n=2, bounds="all")
    assert_array_equal(out, 100 + np.pad(A, ((2, 1), (3, 1)))[1:, 2::2])


def test_bounds_all_keeps_to_a_view_and_not_to_its_source():
    body = """
      let part = Vector.sub v 2 2 and p = Matrix.of_vector (Array.make 6 1) 2 3 in
      out.{i + n, j + n} <- 10 + p.{i, j} + Atomic.load (Vector.sub (Matrix.row a 0) 1 2) (j + n);
      if i = 0 then ignore (Atomic.add part (j - 1) 1)"""
    out, v = results(body, bounds="all")
    assert_array_equal(out, 10 + corner(np.ones((2, 3))) + corner(A[[0] * 5, 1:3]))
    assert v.tolist() == [0, 0, 1, 1, 0, 0]


def test_bounds_all_reaches_into_the_function_of_a_tile():
    body = """
      if block_idx_x + block_idx_y = 0 then
        Tile.iteri (fun r c x -> out.{r, c} <- x) (Tile.init 8 8 (fun r c -> a.{r - 1, c}))"""
    assert_array_equal(results(body, bounds="all")[0], corner(np.pad(A, ((1, 0), (0, 0)))))


def test_bounds_none_adds_nothing():
    assert not compiled("out.{i, j} <- a.{i, j}", "none").inventory.has(ir.If, ir.Select)


def test_tiles_and_guarded_threads_mix():
    body = "let x = a.{i, j} in let total = Tile.reduce ( + ) (Tile.load a 0 0 4 8) in out.{i, j} <- total / x"
    assert_array_equal(results(body)[0], corner(A.sum() // A))


@pytest.mark.parametrize("attributes", ["", "[@@block 32]"])
def test_a_guard_never_puts_a_threads_position_where_there_is_no_thread(attributes):
    outside = "" if attributes else "v.(block_idx_x) <- a.{block_idx_y, 0};"
    text = f"""
    let%kernel k (a : int32 matrix) (v : int32 vector) =
      {outside}
      let top = a.{{block_idx_y, 1}} in
      Tile.iteri (fun i j x -> a.{{block_idx_y, j}} <- x + a.{{block_idx_y, j}} / top) (Tile.make 1 2 1)
    [@@grid 1] {attributes}"""
    assert not kernel_of(text).inventory.has(ir.If, ir.Select)


def test_the_arithmetic_of_an_axis_or_a_corner_is_index_arithmetic():
    body = "Tile.store out (n * 2) 0 (Tile.init 2 2 (fun r c -> a.{r * n, c} * n))"
    products = [each for each in walk.all_expressions(compiled(body).body) if isinstance(each, ir.Binary)]
    assert sorted(each.plain for each in products if each.op is BinaryOp.MULTIPLY) == [False, True, True]

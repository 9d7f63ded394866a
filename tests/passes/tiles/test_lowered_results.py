"""Each way of lowering a tile gives NumPy's values: on every executor, and on the interpreter as thread code.

The data are small whole numbers, so that a sum is exact however it is grouped.
"""

import numpy as np
import pytest

import sarekc
from tests.support.executors import executor_named, executor_names
from tests.support.lowered_tiles import TILE_DEVICES, LoweredTilesInterpreted

RANDOM = np.random.default_rng(5)


@pytest.fixture(params=[*executor_names(), *TILE_DEVICES])
def load(request):
    if request.param in TILE_DEVICES:
        return lambda text, **options: sarekc.load_source(text, LoweredTilesInterpreted(request.param), **options)
    return lambda text, **options: executor_named(request.param).load(text, optimise=True, **options)


def numbers(*shape, dtype=np.float32, low=-3):
    return RANDOM.integers(low, 4, shape).astype(dtype)


def sliced(array, start):
    """The same values, `start` elements into rows that are a multiple of 16 bytes long."""
    wider = np.full((*array.shape[:-1], (array.shape[-1] + 31) // 16 * 16), 99, array.dtype)
    view = wider[..., start : start + array.shape[-1]]
    view[...] = array
    return view


MATMUL = """
let%kernel k (a : FACTOR matrix) (b : FACTOR matrix) (c : SUM matrix) (depth : int32) =
  let top = 32 * block_idx_y and left = 64 * block_idx_x in
  let sum = mut (Tile.load c top left 32 64) in
  for step = STEPS do
    let k = 32 * step in
    sum := Tile.mad (A) (B) sum
  done;
  Tile.store c top left sum
[@@grid ceil_div (Matrix.cols c) 64, ceil_div (Matrix.rows c) 32]
"""
UP, DOWN = "0 to ceil_div depth 32 - 1", "ceil_div depth 32 - 1 downto 0"


@pytest.mark.parametrize(
    ("factor", "total", "is_turned", "steps"),
    [
        ("float16", "float32", False, UP),
        ("float16", "float32", True, DOWN),
        ("float32", "float32", True, UP),
        ("int8", "int32", False, DOWN),
    ],
)
def test_a_product_in_a_loop_over_ragged_and_misaligned_matrices(load, factor, total, is_turned, steps):
    a = "Tile.transpose (Tile.load a k top 32 32)" if is_turned else "Tile.load a top k 32 32"
    b = "Tile.transpose (Tile.load b left k 64 32)" if is_turned else "Tile.load b k left 32 64"
    text = MATMUL.replace("FACTOR", factor).replace("SUM", total).replace("STEPS", steps)
    kernel = load(text.replace("(A)", f"({a})").replace("(B)", f"({b})")).k
    for rows, cols, depth, start in [(40, 72, 168, 0), (33, 7, 35, 1), (5, 64, 0, 0)]:
        x, y, c = (
            numbers(rows, depth, dtype=factor),
            numbers(depth, cols, dtype=factor),
            numbers(rows, cols, dtype=total),
        )
        expected, c = c + x.astype(total) @ y.astype(total), sliced(c, start)
        kernel(*(sliced(each.T if is_turned else each, start) for each in (x, y)), c, depth)
        np.testing.assert_array_equal(c, expected)


CHAIN = """
let%kernel k (q : float16 matrix) (keys : float16 matrix) (out : float32 matrix) (peaks : float32 matrix) =
  let qs = Tile.load q 0 0 rows 32 in
  let sum = mut (Tile.make rows 32 0.0) in
  let peak = mut (Tile.make rows 1 (-1000.0)) in
  for step = 0 to ceil_div (Matrix.rows keys) 16 - 1 do
    let ks = Tile.load keys (16 * step) 0 16 32 in
    let scores = Tile.mad qs (Tile.transpose ks) (Tile.make rows 16 0.0) in
    let masked = Tile.mapi (fun i j s -> if (16 * step) + j <= i then s else 0.0) scores in
    peak := Tile.map2 max peak (Tile.reduce_rows max masked);
    sum := Tile.mad (Tile.map Float16.of_float32 masked) ks (Tile.map2 ( +. ) sum peak)
  done;
  Tile.store out 0 0 sum;
  Tile.store peaks 0 0 peak
[@@grid 1] BLOCK
"""


@pytest.mark.parametrize(
    ("rows", "block"), [(64, ""), (32, "[@@block 96]"), (64, "[@@block 16, 16]"), (16, "[@@block 40]")]
)
def test_a_sum_that_is_masked_reduced_and_multiplied_again(load, rows, block):
    q, keys = numbers(rows, 32, dtype=np.float16), numbers(48, 32, dtype=np.float16)
    out, peaks = numbers(rows, 32), numbers(rows, 1)
    load(f"let rows = {rows}" + CHAIN.replace("BLOCK", block)).k(q, keys, out, peaks)
    masked = np.tril(q.astype(np.float32) @ keys.astype(np.float32).T)
    running = np.maximum.accumulate(masked.reshape(rows, 3, 16).max(2), 1)
    np.testing.assert_array_equal(peaks, running[:, -1:])
    np.testing.assert_array_equal(out, masked @ keys.astype(np.float32) + running.sum(1, keepdims=True))


SUMS = """
let%kernel k (x : int32 matrix) (rows : int32 matrix) (cols : int32 matrix) (all : int32 vector)
    (turned : int32 matrix) =
  let t = Tile.load x 0 0 down across in
  Tile.store rows 0 0 (Tile.reduce_rows ( + ) t);
  Tile.store cols 0 0 (Tile.reduce_cols ( + ) t);
  let least, total = Tile.reduce (fun (a, b) (c, d) -> (min a c, b + d)) (Tile.map (fun e -> (e, e)) t) in
  all.(0) <- least;
  all.(1) <- total;
  Tile.store turned 0 0 (Tile.transpose t)
[@@grid 1]
"""


@pytest.mark.parametrize(("down", "across"), [(1, 1), (2, 1024), (64, 64), (256, 2)])
def test_reductions_and_a_transpose(load, down, across):
    x = numbers(down, across, dtype=np.int32)
    outs = [np.zeros(shape, np.int32) for shape in ((down, 1), (1, across), 2, (across, down))]
    load(f"let down = {down} let across = {across}" + SUMS).k(x, *outs)
    expected = (x.sum(1, keepdims=True), x.sum(0, keepdims=True), [x.min(), x.sum()], x.T)
    for found, wanted in zip(outs, expected, strict=True):
        np.testing.assert_array_equal(found, wanted)


def test_tiles_that_change_keep_their_old_values_elsewhere(load):
    text = """
    let%kernel k (x : float32 matrix) (out : float32 matrix) (rounds : int32) =
      let a = mut (Tile.load x 0 0 16 16) and b = mut (Tile.init 16 16 (fun i j -> float (i - j))) in
      for _ = 1 to rounds do
        let old = a in
        a := Tile.map2 ( -. ) (Tile.transpose a) b;
        b := if rounds > 1 then old else b
      done;
      a := Tile.mad a b a;
      Tile.store out 0 0 a
    [@@grid 1]
    """
    a, out = numbers(16, 16), numbers(16, 16)
    load(text).k(a, out, 3)
    b = np.subtract.outer(np.arange(16), np.arange(16))
    for _ in range(3):
        a, b = a.T - b, a
    np.testing.assert_array_equal(out, a @ b + a)


def test_code_outside_tile_calls_runs_once_and_in_order(load):
    text = """
    let%kernel k (v : int32 vector) (counts : int32 vector) =
      let ticket = Atomic.add counts 0 1 in
      v.(ticket) <- v.(ticket) + 100;
      for _ = 1 to 2 do
        Tile.store v 0 1 (Tile.map (fun e -> e + v.(0)) (Tile.load v 0 0 1 512));
        v.(0) <- v.(300)
      done;
      Tile.iteri (fun _ j _ -> ignore (Atomic.add counts 1 j)) (Tile.make 2 4 0);
      counts.(2) <- counts.(1)
    [@@grid 1]
    """
    v, counts = np.arange(513, dtype=np.int32), np.zeros(3, np.int32)
    expected = v.copy()
    load(text).k(v, counts)
    expected[0] += 100
    for _ in range(2):
        expected[1:] = expected[:512] + expected[0]
        expected[0] = expected[300]
    np.testing.assert_array_equal(v, expected)
    assert counts.tolist() == [1, 12, 12]


def test_thread_code_and_tiles_meet_in_shared_memory(load):
    text = """
    let%kernel k (out : int32 vector) =
      let%shared (cells : int32) = 64 in
      cells.(63 - thread_idx_x) <- thread_idx_x;
      let m = Matrix.of_vector cells 8 8 in
      Tile.store m 0 0 (Tile.transpose (Tile.load m 0 0 8 8));
      out.(thread_idx_x) <- cells.(thread_idx_x)
    [@@block 64] [@@grid 1]
    """
    out = np.zeros(64, np.int32)
    load(text).k(out)
    np.testing.assert_array_equal(out, np.arange(64)[::-1].reshape(8, 8).T.ravel())


def test_a_loop_loads_ahead_only_what_it_will_use(load):
    text = """
    let%kernel k (x : float32 matrix) (starts : int32 vector) (out : float32 matrix) =
      let sum = mut (Tile.make 4 64 0.0) in
      for n = 0 to Vector.length starts - 1 do
        sum := Tile.map2 ( +. ) sum (Tile.load_or 1.0 x starts.(n) (4 * n) 4 64)
      done;
      Tile.store out 0 0 sum
    [@@grid 1]
    """
    kernel, x = load(text).k, numbers(6, 68)
    padded = np.pad(x, 8, constant_values=1)
    for starts in ([], [1], [0, -2, 5, 2**31 - 1, -(2**31)]):
        out = numbers(4, 64)
        kernel(x, np.array(starts, np.int32), out)
        parts = (padded[8 + np.clip(top, -4, 6) :][:4, 8 + 4 * n :][:, :64] for n, top in enumerate(starts))
        expected = sum((np.pad(part, ((0, 0), (0, 64 - part.shape[1])), constant_values=1) for part in parts), 0 * out)
        np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("steps", ["-2 to 1", "1 downto -2"])
def test_a_loop_loads_ahead_as_its_counter_passes_through_zero(load, steps):
    text = f"""
    let%kernel k (a : float32 matrix) (out : float32 matrix) =
      let sum = mut (Tile.make 4 4 0.0) in
      for n = {steps} do
        let part = Tile.load a 0 (4 * (n + 2)) 4 4 in
        sum := Tile.map2 ( +. ) part (Tile.mad part (Tile.transpose part) sum)
      done;
      Tile.store out 0 0 sum
    [@@grid 1]
    """
    a, out = numbers(4, 16), numbers(4, 4)
    load(text).k(a, out)
    np.testing.assert_array_equal(out, a @ a.T + a.reshape(4, 4, 4).sum(1))


@pytest.mark.parametrize("call", ["Tile.load cells 0 0 1 256", "Tile.make 1 256 1"])
def test_a_tile_call_comes_after_the_copies_that_were_waited_for(call):
    text = f"""
    let%kernel k (v : int32 vector) =
      let%shared (cells : int32) = 256 in
      let first = 4 * (63 - thread_idx_x) in
      Array.blit_async v first cells first 4;
      async_commit ();
      barrier ();
      async_wait 0;
      Tile.store v 0 0 (Tile.map (fun e -> e + 1) ({call}))
    [@@block 64] [@@grid 1]
    """
    v = np.arange(256, dtype=np.int32)
    t = v.copy() if "load" in call else np.ones_like(v)
    sarekc.load_source(text, LoweredTilesInterpreted("fragments")).k(v)
    np.testing.assert_array_equal(v, t + 1)


def test_threads_multiply_what_is_too_wide_for_the_slices_of_a_matrix_unit():
    text = """
    let%kernel k (a : float16 matrix) (b : float16 matrix) (c : float32 matrix) =
      let sum = mut (Tile.make 16 2048 0.0) in
      for n = 0 to ceil_div (Matrix.cols a) 16 - 1 do
        sum := Tile.mad (Tile.load a 0 (16 * n) 16 16) (Tile.load b (16 * n) 0 16 2048) sum
      done;
      Tile.store c 0 0 sum
    [@@grid 1]
    """
    a, b, c = numbers(3, 5, dtype=np.float16), numbers(5, 7, dtype=np.float16), numbers(3, 7)
    sarekc.load_source(text, LoweredTilesInterpreted("fragments")).k(a, b, c)
    np.testing.assert_array_equal(c, a @ b)


NATIVE = """
let%kernel k (v : int32 vector) =
  let n = mut 1 and own = Array.make 2 0 in
  [%native { default = (DEFAULT) }];
  Tile.store v 0 0 (Tile.make 1 64 (n + own.(v.(0))))
[@@grid 1]
"""


def test_all_threads_see_what_the_default_of_native_code_assigns(load):
    v = np.zeros(64, np.int32)
    load(NATIVE.replace("DEFAULT", "let step = mut 2 in step := step + v.(1); n := n + step")).k(v)
    assert v.tolist() == [3] * 64


@pytest.mark.parametrize(
    ("default", "message"),
    [
        ("own.(0) <- 1", "the private array `own`"),
        ("barrier ()", "cannot have a barrier"),
        ("Tile.store v 0 0 (Tile.make 1 2 0)", "cannot call `Tile`"),
    ],
)
def test_a_default_that_the_first_thread_cannot_run_alone_is_refused(default, message):
    with pytest.raises(sarekc.CompileError, match=message):
        sarekc.load_source(NATIVE.replace("DEFAULT", default), LoweredTilesInterpreted("plain")).k(
            np.zeros(64, np.int32)
        )

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sarekc.interpreter.dtypes import decode_floats, encode_floats
from tests.interpreter.launching import fault, ints, kernel_of, run

BLOCKS = [1, 32]


def on_matrices(body, block=1, prelude=""):
    """A kernel over the matrices `a` and `out` and the vector `v`, in which `b` is the block."""
    attribute = "" if block == 1 else f"[@@block {block}]"
    return f"""{prelude}
    let%kernel k (a : int32 matrix) (out : int32 matrix) (v : int32 vector) =
      let b = block_idx_x in
      {body}
    [@@grid 1] {attribute}"""


def numbers(*shape):
    return np.random.default_rng(1).integers(-50, 50, shape, np.int32)


def out_of(body, a, shape=None, v=None, grid=1, block=1, prelude=""):
    out = np.full(shape or a.shape, -99, np.int32)
    run(on_matrices(body, block, prelude), a, out, ints(4) if v is None else v, grid=grid, block=block)
    return out


def fault_of(body, grid=1, block=1):
    return fault(on_matrices(body, block), numbers(4, 8), numbers(4, 8), ints(64), grid=grid, block=block)


@pytest.mark.parametrize("block", BLOCKS)
def test_a_load_pads_every_side_and_a_store_drops_what_is_outside(block):
    a, whole = numbers(9, 9)[2:7, 1:4], np.zeros((12, 12), np.int32)
    body = "Tile.store out (4 * b - 1) (-1) (Tile.load_or (100 + b) a (4 * b - 2) (-3) 4 8)"
    run(on_matrices(body, block), a, whole[1:11, 2:8], ints(1), grid=3, block=block)
    padded = (100 + np.arange(12) // 4)[:, None].repeat(8, axis=1)
    padded[2:7, 3:6] = a
    wanted = np.zeros_like(whole)
    wanted[1:11, 2:8] = padded[1:11, 1:7]
    assert_array_equal(whole, wanted)


@pytest.mark.parametrize(("top", "left"), [("2147483647", "0"), ("0", "2147483646"), ("min_int", "min_int")])
def test_a_corner_may_be_anywhere(top, left):
    body = (
        f"Tile.store out 0 0 (Tile.load_or 7 a ({top} + b) {left} 4 4); Tile.store out {top} {left} (Tile.make 4 4 1)"
    )
    assert_array_equal(out_of(body, numbers(4, 4), prelude="let min_int = -2147483647 - 1"), np.full((4, 4), 7))


def test_an_empty_matrix_is_all_padding():
    assert_array_equal(out_of("Tile.store out 0 0 (Tile.load a 0 0 2 2)", numbers(0, 5), (2, 2)), np.zeros((2, 2)))


def test_windows_of_views():
    a, v = numbers(6, 6), numbers(20)
    body = """
      Tile.store out 0 0 (Tile.load (Tensor.narrow (Tensor.narrow a 0 1 3) 1 2 2) 0 0 4 4);
      Tile.store out 4 0 (Tile.load (Matrix.of_vector (Vector.sub v 5 9) 3 3) 1 0 2 4);
      Tile.store (Matrix.row out 6) 0 0 (Tile.load (Matrix.row a 5) 0 3 1 4);
      Tile.store out 7 0 (Tile.load (Matrix.of_vector (Matrix.row a 2) 2 3) 1 0 1 4)"""
    wanted = np.zeros((8, 4))
    wanted[:3, :2], wanted[4:6, :3], wanted[6, :3], wanted[7, :3] = (
        a[1:4, 2:4],
        v[8:14].reshape(2, 3),
        a[5, 3:],
        a[2, 3:],
    )
    assert_array_equal(out_of(body, a, (8, 4), v), wanted)


@pytest.mark.parametrize("block", BLOCKS)
@pytest.mark.parametrize(
    ("tile", "model"),
    [
        ("Tile.mapi (fun i j x -> x * i + j - b) t", lambda t, b: t * np.arange(4)[:, None] + np.arange(8) - b),
        ("Tile.map2 ( - ) t (Tile.reduce_rows max t)", lambda t, b: t - t.max(axis=1, keepdims=True)),
        (
            "Tile.map2 ( * ) (Tile.reduce_cols ( + ) t) (Tile.reduce_rows min t)",
            lambda t, b: np.outer(t.min(axis=1), t.sum(axis=0)),
        ),
        ("Tile.make 4 8 (Tile.reduce ( + ) t + b)", lambda t, b: np.full((4, 8), t.sum() + b)),
        ("Tile.make 4 8 (Tile.reduce ( + ) (Tile.make 2 4 3))", lambda t, b: np.full((4, 8), 24)),
        ("Tile.transpose (Tile.mapi (fun i j x -> x + i) (Tile.transpose t))", lambda t, b: t + np.arange(8)),
        ("if b mod 2 = 0 then t else Tile.map (fun x -> -x) t", lambda t, b: t * (-1) ** b),
        (
            "let s = mut t in for k = 1 to b do s := Tile.map2 (fun x y -> 2 * x + y) s t done; s",
            lambda t, b: t * (2 ** (b + 1) - 1),
        ),
        (
            "Tile.map (fun x -> let n = mut 0 in while n * n < x do n := n + 1 done; n) t",
            lambda t, b: np.ceil(np.sqrt(t.clip(0))),
        ),
        (
            "Tile.mapi (fun i j x -> let p = Array.make 2 x in p.(j land 1) <- i; p.(0) - p.(1)) t",
            lambda t, b: (np.arange(4)[:, None] - t) * (-1) ** np.arange(8),
        ),
        (
            "let p = Array.init 2 (fun k -> k + 10 * b) in Tile.map (fun x -> p.(x land 1) + v.(b)) t",
            lambda t, b: (t & 1) + 11 * b,
        ),
        (
            "Tile.map2 (fun x (_, j) -> x + j) t (Tile.reduce_rows greater (Tile.mapi (fun i j x -> (x, j)) t))",
            lambda t, b: t + t.argmax(axis=1)[:, None],
        ),
        (
            "Tile.map (fun x -> if x > 0 then Some x else None) t |> Tile.map (function Some x -> x | None -> b)",
            lambda t, b: np.where(t > 0, t, b),
        ),
    ],
)
def test_whole_tiles_against_numpy(tile, model, block):
    prelude = "let greater ((x : int32), (i : int32)) (y, j) = if x > y || (x = y && i < j) then (x, i) else (y, j)"
    a, body = numbers(20, 8), f"let t = Tile.load a (4 * b) 0 4 8 in Tile.store out (4 * b) 0 ({tile})"
    found = out_of(body, a, v=np.arange(5, dtype=np.int32), grid=5, block=block, prelude=prelude)
    assert_array_equal(found, np.concatenate([model(a[4 * b : 4 * b + 4], b) for b in range(5)]))


def matmul(factor, total, zero, side=8):
    return f"""
    let%kernel k (a : {factor} matrix) (b : {factor} matrix) (c : {total} matrix) =
      let top = {side} * block_idx_y and left = {side} * block_idx_x in
      let sum = mut (Tile.make {side} {side} {zero}) in
      for k = 0 to ceil_div (Matrix.cols a) 16 - 1 do
        sum := Tile.mad (Tile.load a top (16 * k) {side} 16) (Tile.load b (16 * k) left 16 {side}) sum
      done;
      Tile.store c top left sum
    [@@grid 1]"""


@pytest.mark.parametrize("factor", ["float16", "bfloat16", "float32", "float64"])
def test_a_ragged_product_has_the_precision_of_its_sum(factor):
    total = "float64" if factor == "float64" else "float32"
    a, b = (np.random.default_rng(2).uniform(1, 2, shape) for shape in ((19, 37), (37, 13)))
    a, b = (encode_floats(each) if factor == "bfloat16" else each.astype(factor) for each in (a, b))
    c = np.zeros((19, 13), total)
    run(matmul(factor, total, "0.0"), a, b, c, grid=(2, 3), block=1)
    a, b = (decode_floats(each) if factor == "bfloat16" else each for each in (a, b))
    assert_allclose(c, a.astype(np.longdouble) @ b.astype(np.longdouble), rtol=8 * np.finfo(total).eps)


def test_an_integer_sum_wraps():
    a, b, c = numbers(8, 20).astype(np.int8), numbers(20, 8).astype(np.int8), np.zeros((8, 8), np.int32)
    run(matmul("int8", "int32", "2147483647"), a, b, c, block=1)
    assert_array_equal(c, (a.astype(np.int64) @ b + 2147483647).astype(np.int32))
    assert (c < 0).any()


def test_iteri_runs_for_the_padding_too_and_its_atomics_count():
    a, v = numbers(7, 5), ints(4)
    out_of("Tile.iteri (fun i j x -> ignore (Atomic.add v (x land 3) 1)) (Tile.load a (4 * b) 0 4 8)", a, v=v, grid=2)
    assert_array_equal(v, np.bincount((np.pad(a, ((0, 1), (0, 3))) & 3).ravel()))


def test_the_code_outside_runs_once_unless_there_is_a_block():
    body = "let n = Atomic.add v 0 1 in if n < 0 then v.(1) <- 1; Tile.store out b 0 (Tile.make 1 1 1)"
    for block in BLOCKS:
        v = ints(2)
        out_of(body, numbers(3, 1), v=v, grid=3, block=block)
        assert v[0] == 3 * block


def test_tiles_and_threads_share_memory_with_no_barrier_of_their_own():
    body = """
      let%shared (s : int32) = 32 in
      let t = thread_idx_x and square = Matrix.of_vector s 4 8 in
      s.(t) <- t + b;
      let tile = Tile.load square 0 0 4 8 in
      s.(31 - t) <- 2 * t;
      let mixed = Tile.mapi (fun i j x -> 100 * x + square.{i, j}) tile in
      Tile.store square 0 0 mixed;
      out.{b, t} <- s.((t + 1) mod 32)"""
    t = (np.arange(32) + 1) % 32
    wanted = 100 * (t + np.arange(3)[:, None]) + 2 * (31 - t)
    assert_array_equal(out_of(body, numbers(3, 32), grid=3, block=32), wanted)


@pytest.mark.parametrize(
    ("body", "grid", "block", "message"),
    [
        (
            "Tile.store out (2 * b) 0 (Tile.make 4 8 b)",
            2,
            1,
            "element (0, 0) of a tile of block 1 writes 1 to `out.{2, 0}`, which element (2, 0) of a tile of block 0",
        ),
        (
            "Tile.store out (2 * b) 0 (Tile.load out (2 - 2 * b) 0 2 8)",
            2,
            32,
            "to `out.{0, 0}`, which element (0, 0) of a tile of block 1 reads",
        ),
        (
            "Tile.iteri (fun i j x -> v.(j) <- i) (Tile.make 2 8 0)",
            1,
            1,
            "element (1, 0) of a tile of block 0 writes 1 to `v.(0)`, which element (0, 0) of a tile of block 0",
        ),
        (
            "Tile.iteri (fun i j x -> v.(j) <- v.(j + 1) + 1) (Tile.make 1 8 0)",
            1,
            32,
            "element (0, 1) of a tile of block 0 writes 1 to `v.(1)`, which element (0, 0) of a tile of block 0 reads",
        ),
        (
            "if b = 0 then v.(3) <- 1 else Tile.store out 0 0 (Tile.init 1 8 (fun i j -> v.(j)))",
            2,
            1,
            "element (0, 3) of a tile of block 1 reads `v.(3)`, which thread 0 of block 0 writes",
        ),
        (
            "v.(thread_idx_x + 1) <- 1; let _t = Tile.load a 0 0 4 8 in out.{0, 0} <- v.(thread_idx_x)",
            1,
            32,
            "thread 1 of block 0 reads `v.(1)`, which thread 0 of block 0 writes",
        ),
    ],
    ids=["stores", "load and store", "iteri stores", "iteri reads", "thread and tile", "no barrier for others"],
)
def test_races(body, grid, block, message):
    found = fault_of(body, grid, block)
    assert found.code == "data-race"
    assert message in found.message


@pytest.mark.parametrize("block", BLOCKS)
@pytest.mark.parametrize("fence", ["memory_fence_device ()", "()"])
def test_a_message_carries_a_stored_tile_to_another_block(fence, block):
    first = "true" if block == 1 else "thread_idx_x = 0"
    body = f"""
      if b > 0 && {first} then begin
        while Atomic.load v (b - 1) = 0 do () done;
        memory_fence_device ()
      end;
      Tile.store out b 0 (Tile.map (fun x -> x + 1) (Tile.load out (b - 1) 0 1 8));
      if {first} then begin {fence}; Atomic.store v b 1 end"""
    if fence == "()":
        assert fault_of(body, 4, block).code == "data-race"
    else:
        assert_array_equal(out_of(body, numbers(4, 8), grid=4, block=block), np.arange(1, 5)[:, None].repeat(8, 1))


@pytest.mark.parametrize(
    ("tile", "code", "ending"),
    [
        ("Tile.init 4 8 (fun i j -> 9 / (8 * i + j - 21 + b - 1))", "division-by-zero", "(2, 6) of a tile of block 0"),
        (
            "Tile.init 4 8 (fun i j -> a.{i + b, j})",
            "out-of-range",
            "size is 4, in element (3, 0) of a tile of block 1",
        ),
        ("Tile.init 4 8 (fun i j -> assert (j < 7); i)", "assertion", "in element (0, 7) of a tile of block 0"),
        ("Tile.load (Matrix.of_vector s 4 8) 0 0 4 8", "unwritten-read", "in element (0, 0) of a tile of block 0"),
    ],
)
def test_a_fault_names_the_element(tile, code, ending):
    found = fault_of(f"let%shared (s : int32) = 32 in Tile.store out (4 * b) 0 ({tile})", grid=2, block=32)
    assert found.code == code
    assert found.message.endswith(ending)


@pytest.mark.parametrize(
    "body",
    [
        "let t = mut (Tile.make 2 2 0) in while Tile.reduce max t = 0 do t := Tile.transpose t done",
        "Tile.store out 0 0 (Tile.map (fun x -> while x = x + b - b do () done; x) (Tile.make 2 2 0))",
    ],
)
def test_an_endless_loop_meets_the_step_limit(body):
    assert fault(on_matrices(body), numbers(2, 2), numbers(2, 2), ints(1), block=1, max_steps=2000).code == "step-limit"


def test_the_profile_counts_elements_and_not_padding():
    a, b, c = np.ones((5, 16), np.float32), np.ones((16, 7), np.float32), np.zeros((5, 7), np.float32)
    lines = run(matmul("float32", "float32", "0.0"), a, b, c, block=1, profile=True).lines
    assert (sum(line.loads for line in lines), sum(line.stores for line in lines)) == (a.size + b.size, c.size)
    assert max(line.arithmetic for line in lines) == pytest.approx(2 * 8 * 8 * 16, abs=4)
    assert not any(line.uncoalesced for line in lines)


def test_memory_does_not_grow_with_the_grid():
    kernel = kernel_of(on_matrices("v.(b) <- Tile.reduce ( + ) (Tile.init 128 128 (fun i j -> i + b))"))

    def peak(blocks):
        v = ints(blocks)
        tracemalloc.start()
        run(kernel, numbers(1, 1), numbers(1, 1), v, grid=blocks, block=1)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert_array_equal(v, 128 * (np.arange(128).sum() + 128 * np.arange(blocks)))
        return most

    assert peak(40) < 1.5 * peak(4)

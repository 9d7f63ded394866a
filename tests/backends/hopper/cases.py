"""Kernels that have entries for sm_90a, with launches and what NumPy says that they leave.

The numbers are small integers, so every sum is exact. Each array is a slice of a larger one, in which NaNs surround it.
"""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from sarekc import driver
from sarekc.backends.targets.cuda.hopper import hopper_entries
from sarekc.stack import on_deep_stack
from sarekc.syntax.decode import source_from_text


class Launch(NamedTuple):
    """`entry` is the suffix of the one that it must take on Hopper."""

    arguments: dict
    expected: dict
    entry: str


class Case(NamedTuple):
    """The `large` launches have more blocks than a GPU holds at once."""

    text: str
    launches: Callable[[], Iterable[Launch]]
    large: Callable[[], Iterable[Launch]] = tuple


PAIRED, SINGLE, PORTABLE = "_paired_groups", "_groups", ""


@on_deep_stack
def entries_of(text, number=0, shared_bytes=227 * 1024, **options):
    kernel = driver.analyse(source_from_text("k.sarek", text), driver.Options(**options)).simplified.kernels[number]
    return hopper_entries(kernel, lambda suffix: f"k_{suffix}", shared_bytes)


def numbers(seed, *shape, dtype=np.float16):
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(dtype)


def exact(array):
    return array.astype(np.float64)


def matmul(m, n, k, turns_a, turns_b, result="float32", factor="float16"):
    a = f"Tile.transpose (Tile.load a at top {k} {m})" if turns_a else f"Tile.load a top at {m} {k}"
    b = f"Tile.transpose (Tile.load b left at {n} {k})" if turns_b else f"Tile.load b at left {k} {n}"
    text = f"""
        let%kernel k (a : {factor} matrix) (b : {factor} matrix) (c : {result} matrix) =
          let top = {m} * block_idx_y and left = {n} * block_idx_x in
          let sum = mut (Tile.make {m} {n} 0.0) in
          for step = 0 to ceil_div (Tensor.dim a {int(not turns_a)}) {k} - 1 do
            let at = {k} * step in
            sum := Tile.mad ({a}) ({b}) sum
          done;
          Tile.store c top left (Tile.map {result.title()}.cast sum)
        [@@grid ceil_div (Matrix.cols c) {n}, ceil_div (Matrix.rows c) {m}]
    """

    def launch(rows, cols, depth, entry):
        a, b = numbers(1, rows, depth, dtype=np.float32), numbers(2, depth, cols, dtype=np.float32)
        stored = (lambda x: (x.view(np.uint32) >> 16).astype(np.uint16)) if factor == "bfloat16" else np.float16
        arguments = {"a": stored(a).T if turns_a else stored(a), "b": stored(b).T if turns_b else stored(b)}
        return Launch({**arguments, "c": np.full((rows, cols), 7, result)}, {"c": a @ b}, entry)

    def launches():
        yield launch(2 * m - 3, 2 * n - 5, 2 * k + 3, PAIRED)
        yield launch(1, 1, 1, SINGLE)
        yield launch(m, n, 0, PORTABLE)

    def large():
        """The last band is short, and each ring has several laps."""
        yield launch(17 * m + 9, 17 * n + 8, 300, PAIRED)
        yield launch(19 * m, 15 * n, 9 * k, SINGLE)

    return Case(text, launches, large)


def window(array, top, left, rows, cols):
    """What `Tile.load` gives."""
    i, j = np.ogrid[top : top + rows, left : left + cols]
    is_inside = (i >= 0) & (i < array.shape[0]) & (j >= 0) & (j < array.shape[1])
    return np.pad(exact(array), (0, 1))[np.where(is_inside, i, -1), np.where(is_inside, j, -1)]


def narrowed(depth):
    text = f"""
        let%kernel k (a : float16 matrix) (b : float16 matrix) (c : float32 matrix)
            (first_row : int32) (first_col : int32) (rows : int32) (cols : int32) (down : int32) (across : int32) =
          let part m = Tensor.narrow (Tensor.narrow m 0 first_row rows) 1 first_col cols in
          let top = down + (128 * block_idx_y) and left = across + (64 * block_idx_x) in
          let sum = mut (Tile.make 128 64 1.0) in
          for step = 0 to {256 // depth - 1} do
            let at = across + ({depth} * step) in
            sum := Tile.mad (Tile.load (part a) top at 128 {depth}) (Tile.load (part b) at left {depth} 64) sum
          done;
          Tile.store (part c) top left sum
        [@@grid 4, 2]
    """

    def launch(first_row, first_col, rows, cols, down, across, entry=PAIRED):
        scalars = {"first_row": first_row, "first_col": first_col, "rows": rows, "cols": cols}
        scalars |= {"down": down, "across": across}
        part = np.s_[first_row : first_row + rows, first_col : first_col + cols]
        a, b, c = (np.full((300, 300), np.nan, np.float16) for _ in range(3))
        a[part], b[part] = numbers(1, rows, cols), numbers(2, rows, cols)
        sums = 1 + window(a[part], down, across, 256, 256) @ window(b[part], across, across, 256, 256)
        is_stored = window(np.ones((256, 256)), -down, -across, rows, cols) == 1
        wanted = exact(c)
        wanted[part] = np.where(is_stored, window(sums, -down, -across, rows, cols), np.nan)
        return Launch({"a": a, "b": b, "c": np.float32(c), **scalars}, {"c": wanted}, entry)

    def launches():
        yield launch(5, 16, 203, 197, 0, 0)
        yield launch(5, 16, 290, 280, -7, -8)
        yield launch(0, 0, 300, 300, -7, -24)
        yield launch(70, 40, 230, 260, 3, 8)
        yield launch(9, 8, 0, 0, 0, 0)
        yield launch(9, 8, 100, 100, 2**31 - 200, 0)
        yield launch(5, 3, 203, 197, 0, 0, PORTABLE)
        yield launch(5, 16, 203, 197, 0, 1, PORTABLE)

    return Case(text, launches)


def chained(side):
    """A product as the next A and as the next B, either way round, and a reduction across warps."""
    text = f"""
        let%kernel k (a : float16 tensor3) (b : float16 tensor3) (c : float32 tensor3) =
          let own (t : float16 tensor3) = Tensor.select t 0 block_idx_x in
          let x = Tile.load (own a) 0 0 {side} {side} and y = Tile.load (own b) 0 0 {side} {side} in
          let small t = Tile.map (fun s -> Float16.cast (clamp s (-3.0) 3.0)) t in
          let p = small (Tile.mad x y (Tile.make {side} {side} 0.0)) in
          let q = small (Tile.mad p y (Tile.make {side} {side} 0.0)) in
          let r = small (Tile.mad x q (Tile.make {side} {side} 0.0)) in
          let s = Tile.mad (Tile.transpose r) (Tile.transpose r) (Tile.map Float32.cast x) in
          Tile.store (Tensor.select c 0 block_idx_x) 0 0 (Tile.map2 ( -. ) s (Tile.reduce_cols max s))
        [@@grid Tensor.dim c 0]
    """

    def launch(count, b):
        x, y, small = exact(a := numbers(1, count, side, side)), exact(b), partial(np.clip, a_min=-3, a_max=3)
        r = small(x @ small(small(x @ y) @ y)).transpose(0, 2, 1)
        s = r @ r + x
        arguments = {"a": a, "b": b, "c": np.zeros(a.shape, np.float32)}
        return Launch(arguments, {"c": s - s.max(1, keepdims=True)}, SINGLE)

    def launches():
        yield launch(2, numbers(2, 2, side, side))
        yield launch(2, np.broadcast_to(numbers(2, side, side), (2, side, side)))

    return Case(text, launches, lambda: [launch(300, numbers(2, 300, side, side))])


def sparse():
    """Memory decides which tiles are loaded, and a tile decides whether they are multiplied."""
    text = """
        let%kernel k (a : float16 matrix) (b : float16 matrix) (next : int32 matrix) (c : float32 matrix) =
          let row = block_idx_x in
          let sum = mut (Tile.make 64 32 0.0) in
          let at = mut next.{row, 0} in
          while at > 0 do
            let x = Tile.load a (64 * row) (32 * at) 64 32 and y = Tile.load b (32 * at) 0 32 32 in
            if Tile.reduce ( +. ) sum >= 0.0 then sum := Tile.mad x y sum else sum := Tile.map (fun s -> -.s) sum;
            at := next.{row, at}
          done;
          Tile.store c (64 * row) 0 sum
        [@@grid Matrix.rows next]
    """

    def launch(count):
        a, b, wanted = numbers(1, 64 * count, 32 * 20), numbers(2, 32 * 20, 32), np.zeros((count, 64, 32))
        following = np.zeros((count, 20), np.int32)
        for row, total in enumerate(wanted):
            chain = np.random.default_rng(row).permutation(np.arange(1, 20))[: row * 7 % 20]
            following[row, [0, *chain][:-1]] = chain
            for at in 32 * chain:
                x, y = exact(a[64 * row : 64 * row + 64, at : at + 32]), exact(b[at : at + 32])
                total += x @ y if total.sum() >= 0 else -2 * total
        arguments = {"a": a, "b": b, "next": following, "c": np.zeros((64 * count, 32), np.float32)}
        return Launch(arguments, {"c": wanted.reshape(-1, 32)}, SINGLE)

    return Case(text, lambda: [launch(3)], lambda: [launch(300)])


def split():
    """Blocks add their parts of the depth with atomics, and count themselves."""
    text = """
        let%kernel k (a : float16 matrix) (b : float16 matrix) (c : float32 matrix) (count : int32 vector) =
          let top = 128 * block_idx_x and at = 64 * block_idx_y in
          let sum = Tile.mad (Tile.load a top at 128 64) (Tile.load b at 0 64 16) (Tile.make 128 16 0.0) in
          let add i j s = if top + i < Matrix.rows c then ignore (Atomic.add (Matrix.row c (top + i)) j s) in
          Tile.iteri add sum;
          if Atomic.add count 0 1 = (grid_dim_x * grid_dim_y) - 1 then count.(1) <- 1
        [@@grid ceil_div (Matrix.rows c) 128, ceil_div (Matrix.cols a) 64]
    """

    def launches():
        a, b = numbers(1, 130, 150), numbers(2, 150, 16)
        arguments = {"a": a, "b": b, "c": np.ones((130, 16), np.float32), "count": np.zeros(2, np.int32)}
        yield Launch(arguments, {"c": 1 + exact(a) @ exact(b), "count": [6, 1]}, SINGLE)

    return Case(text, launches)


def heads_between():
    """The rows of a window are not the tensor's last axis but one, and the kernel reads what it has stored."""
    text = """
        let%kernel k (a : float16 tensor4) (b : float16 matrix) (c : float16 tensor4) (d : float32 matrix) =
          let own (t : float16 tensor4) = Tensor.select (Tensor.select t 2 block_idx_y) 0 block_idx_x in
          let sum = Tile.mad (Tile.load (own a) 0 0 256 32) (Tile.load b 0 0 32 32) (Tile.make 256 32 0.0) in
          Tile.store (own c) 0 0 (Tile.map Float16.cast sum);
          let top = 256 * (block_idx_x + (grid_dim_x * block_idx_y)) in
          Tile.store d top 0 sum;
          Tile.store d top 32 (Tile.load d (top + 128) 0 128 32)
        [@@grid Tensor.dim a 0, Tensor.dim a 2]
    """

    def launches():
        a, b = numbers(1, 2, 200, 3, 24), numbers(2, 24, 27)
        c, d = exact(a) @ exact(b), np.zeros((3, 2, 256, 64))
        d[:, :, :200, :27] = c.transpose(2, 0, 1, 3)
        d[:, :, :128, 32:] = d[:, :, 128:, :32]
        arguments = {"a": a, "b": b, "c": np.zeros(c.shape, np.float16), "d": np.zeros((6 * 256, 64), np.float32)}
        yield Launch(arguments, {"c": c, "d": d.reshape(-1, 64)}, PAIRED)

    return Case(text, launches)


_SIDES = [(128, 256, 64), (64, 16, 16), (64, 32, 32), (256, 64, 16), (128, 128, 128), (64, 16, 512)]
CASES = {
    **{
        f"matmul-{m}x{n}x{k}-{'nt'[a]}{'nt'[b]}": matmul(m, n, k, a, b, "float16" if a else "float32")
        for (m, n, k), a, b in product(_SIDES, (False, True), (False, True))
    },
    "matmul-64x256x32-nn": matmul(64, 256, 32, False, False),
    "matmul-bfloat16": matmul(128, 128, 32, False, True, factor="bfloat16"),
    **{f"narrowed-{depth}": narrowed(depth) for depth in (16, 32, 128)},
    **{f"chained-{side}": chained(side) for side in (64, 128)},
    "sparse": sparse(),
    "split": split(),
    "heads_between": heads_between(),
}

from dataclasses import replace

import numpy as np
import pytest

from sarekc.analysis import facts
from sarekc.analysis.access import access_sets, alignments
from sarekc.analysis.ranges import Ranges
from sarekc.host.evaluation import evaluate
from sarekc.ir import nodes as ir
from sarekc.ir.bounds import withins
from sarekc.ir.grids import default_grid
from tests.passes.helpers import kernel_of

MAX_INT = 2**31 - 1


def by_name(found):
    return {memory.name: value for memory, value in found.items()}


def grid(kernel, *values, block=(256, 1, 1)):
    given = dict(zip(kernel.parameters, values, strict=True))
    return [evaluate(axis, given, block, 32) for axis in default_grid(kernel)]


def test_access_sets_follow_helpers():
    kernel = kernel_of("""
        let put v x = v.(0) <- x
        let%kernel k (unused : int32 vector) (src : int32 vector) (dst : int32 vector) (both : int32 vector)
            (counter : int32 vector) (flag : int32 vector) (from : int32 vector) (into : int32 vector) =
          put dst (src.(0) + Vector.length unused + Atomic.load flag 0);
          put both both.(1);
          ignore (Atomic.add counter 0 1);
          Array.blit_aligned from 0 into 0 2
    """)
    assert list(access_sets(kernel).values()) == [
        *("none", "read", "write", "read_write"),
        *("read_write", "read", "read", "write"),
    ]


def test_native_code_may_touch_every_vector():
    kernel = kernel_of('let%kernel k (a : int32 vector) = [%native { cuda = "a[0]++;"; default = () }]')
    assert by_name(access_sets(kernel)) == {"a": "read_write"}


def test_alignments_and_shared_bytes():
    kernel = kernel_of("""
        let%kernel k (a : float32 vector) (b : float32 vector) (c : float32 vector) (d : float64 vector) =
          let%shared (bytes : uint8) = 3 in
          let%shared (s : float32) = 8 in
          bytes.(0) <- Uint8.of_int32 1;
          Array.blit_aligned a 0 s 0 8;
          Array.blit_aligned s 0 b 0 2;
          Mma.store c 0 16 (Mma.zero ())
    """)
    assert by_name(alignments(kernel)) == {"a": 16, "b": 8, "c": 32, "d": 8, "bytes": 1, "s": 16}
    assert facts.shared_bytes(kernel) == 32 + 3, "the most strictly aligned array comes first"


def test_overlays_cost_the_largest_group():
    kernel = kernel_of("let%kernel k (v : int32 vector) = let%shared (s : int32) = 1 in s.(0) <- 1; v.(0) <- s.(0)")
    arrays = [replace(kernel.shared[0], length=n, overlay=group) for n, group in [(1, 0), (4, 1), (4, 1), (6, 2)]]
    assert facts.shared_bytes(replace(kernel, shared=tuple(arrays), body=())) == 4 * (1 + 8)


@pytest.mark.parametrize(
    ("body", "uses_warps", "is_cooperative"),
    [
        ("v.(0) <- 1", False, False),
        ("v.(lane_id) <- 1", True, False),
        ("barrier ()", False, True),
        ("v.(0) <- warp_shuffle 1 0", True, True),
    ],
)
def test_warps_and_cooperation(body, uses_warps, is_cooperative):
    kernel = kernel_of(f"let%kernel k (v : int32 vector) = {body}")
    assert (facts.uses_warps(kernel), facts.is_cooperative(kernel)) == (uses_warps, is_cooperative)


def test_the_default_grid_covers_the_longest_vector():
    kernel = kernel_of("let%kernel k (a : int32 vector) (b : int32 vector) (c : int32 vector) = ()")
    lengths = [(0, 0, 0), (256, 1, 1), (1, 257, 1), (1, 1, MAX_INT)]
    assert [grid(kernel, *each) for each in lengths] == [[0], [1], [2], [2**23]]
    assert grid(kernel_of("let%kernel k (n : int32) = ignore n"), 5) == [1]
    assert default_grid(kernel_of("let%kernel k (v : int32 vector) = v.(global_idx_y) <- 1")) is None


def test_a_grid_attribute_is_evaluated_with_the_language_s_arithmetic():
    kernel = kernel_of("""
        type size = { w : int32; h : int32 }
        let%kernel k (s : size) (n : int32) = ignore (s, n) [@@grid s.w / block_dim_x, max 1 (s.h / warp_size), -n / 2]
    """)
    size = np.array((1024, 31), dtype=[("w", "i4"), ("h", "i4")])[()]
    assert grid(kernel, size, np.int32(7)) == [4, 1, -3]


def test_a_kernel_with_a_tensor_has_no_default_grid():
    assert default_grid(kernel_of("let%kernel k (m : int32 matrix) = m.{0, global_idx_x} <- 1")) is None


def test_a_window_of_a_tile_is_an_access():
    kernel = kernel_of("""
        let%kernel k (a : int32 matrix) (b : int32 vector) (c : int32 matrix) (unused : int32 matrix) =
          Tile.store c 0 0 (Tile.map (fun x -> x + b.(Matrix.rows unused)) (Tile.load a 0 0 2 2))
        [@@grid 1]
    """)
    assert list(access_sets(kernel).values()) == ["read", "read", "write", "none"]


def test_ranges_know_an_index_that_is_inside_its_axis():
    kernel = kernel_of("""
        let%kernel k (m : int32 matrix) =
          for i = 0 to Matrix.rows m - 1 do
            for j = 0 to Matrix.cols m - 1 do m.{i, j} <- m.{j, i} + m.{i + 1, j - 1} done
          done
    """)
    inside = Ranges(kernel.body, kernel).inside
    (store,) = kernel.inventory.of(ir.Store)
    indices = [store.index, *(load.index for load in kernel.inventory.of(ir.Load))]
    assert [[test in inside for test in withins(each)] for each in indices] == [[True, True], *[[False, False]] * 2]

"""What lowering makes of tiles. Their values are tested in tests/cases, and their errors in errors/."""

from sarekc.ir import nodes as ir
from sarekc.ir.types import Tile
from tests.lower.lowering import analysed

SUMS = """
let%kernel k (m : float32 matrix) =
  let sum = mut (Tile.make 4 8 0.0) in
  for step = 0 to 3 do
    let piece = Tile.load m 0 (8 * step) 4 8 in
    sum := Tile.map3 (fun old x peak -> old +. x -. peak) sum piece (Tile.reduce_rows max piece)
  done;
  Tile.store m 0 0 sum
[@@grid 1] [@@min_blocks 2]
"""


def test_a_kernel_with_tiles_is_one_thread_unless_it_has_a_block():
    (free,) = analysed(SUMS, block=(64, 2, 1)).program.kernels
    assert (free.is_one_thread, free.block, free.default_block, free.min_blocks) == (True, (1, 1, 1), (1, 1, 1), 2)
    (fixed,) = analysed(f"{SUMS} [@@block 32]").program.kernels
    assert (fixed.is_one_thread, fixed.block) == (False, (32, 1, 1))


def test_tiles_keep_their_names_and_are_not_copied_without_need():
    (kernel,) = analysed(SUMS).program.kernels
    assert [each.var.name for each in kernel.inventory.of(ir.Let) if isinstance(each.var.type, Tile)] == ["sum"]
    assert [each.result.name for each in kernel.inventory.of(ir.TileLoad)] == ["piece"]
    assert [var.name for var in kernel.inventory.of(ir.TileMap)[-1].elements] == ["old", "x", "peak"]

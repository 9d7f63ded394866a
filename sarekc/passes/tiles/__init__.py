"""Turns the statements on tiles into the code of threads. It needs nothing of a target but shared memory and barriers.

    let t = Tile.load m top 0 1 4096 in                 let t = private array of 16, in each of 256 threads
    let peak = Tile.reduce max t in            =>       t <- m.{top, 4 * thread ...}, in four wide loads
    ...                                                 the greatest of t, then of the warp, then of the block

The parts, in the order in which they work:

    prepare     names the scalar operands                 emitter     writes each statement
    ordering    adds the barriers between accesses        transfers   loads and stores, wide where they can be
    plan        gives each tile a layout, or none         exchange    changes layouts, and reduces
    layouts     which thread holds which element          feeds       stages the factors of products, ahead of time
    lookahead   foresees a loop's loads                   units       multiplies; `fragments` is one more unit
    interior    copies a loop for the blocks that meet no edge

This module loads none of them for a kernel that has no tiles.
"""

from typing import TYPE_CHECKING

from sarekc.analysis.facts import has_tiles
from sarekc.frozen import frozen
from sarekc.ir import nodes as ir
from sarekc.passes.rewriting import FunctionCache

if TYPE_CHECKING:
    from collections.abc import Callable

    from sarekc.passes.tiles.units import Unit


@frozen
class TileDevice:
    """What the lowering may count on.

    It stays within `shared_bytes`, which every device has, unless even the thinnest slices need more; past
    `most_shared_bytes` it refuses. `lanes` is the width of a warp, if all devices have the same, and can shuffle.

    A device `needs_overlap` if its compiler does not itself hide a loop's reads behind the arithmetic. That is so on
    NVIDIA's Vulkan, where writing the overlap out gains a quarter; on CUDA it loses a tenth.

    On a device that `is_serial`, one core runs a whole block. What a thread holds is in its cache and not in registers,
    and no access needs alignment.

    `stream` rewrites each wide load of a kernel that has no products, from memory that the kernel does not write.
    """

    title: str
    shared_bytes: int
    most_shared_bytes: int
    most_threads: int = 256
    lanes: int | None = None
    units: tuple["Unit", ...] = ()
    needs_overlap: bool = False
    is_serial: bool = False
    stream: "Callable[[ir.Copy], ir.Block] | None" = None


def lower_tiles(
    kernel: ir.Kernel, cache: FunctionCache | None = None, *, device: "Callable[[], TileDevice]"
) -> ir.Kernel:
    if not has_tiles(kernel):
        return kernel
    from sarekc.passes.tiles.lowering import portable

    return portable(kernel, device())

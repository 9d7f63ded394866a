"""Decides which blocks of the portable grid each block of an entry runs, and in what order.

An entry has only as many blocks as the device holds at once, so that the producer can load for the next portable block
while the consumers finish this one. The portable blocks are numbered in one sequence and dealt out in rounds, forwards
and backwards by turns, which evens out work that grows along the grid.
"""

from collections.abc import Sequence
from functools import reduce

from sarekc.backends.targets.cuda.hopper import DeclinedError
from sarekc.backends.targets.cuda.hopper.streams import Stream, busiest
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import Place
from sarekc.passes.fast_entries import PortableGrid, grid_refusal, minds_the_order_of_blocks
from sarekc.passes.tiles.code import Code

_BAND = 16
# No product with the size of a band can overflow.
_MOST_BLOCKS = 1 << 26


class Schedule:
    """The sequence runs first along the axis on which neighbours load the most bytes in common, the `shared_axis`.

    If neighbours along the next axis share loads too, it goes band by band, so that the blocks of one round cover a
    patch of the grid, and find their factors in the cache. A kernel that minds the order of its blocks keeps its grid.
    """

    def __init__(self, kernel: ir.Kernel, streams: Sequence[Stream]) -> None:
        if refusal := grid_refusal(kernel):
            raise DeclinedError(refusal)
        self._code, self._grid = Code(kernel.span), PortableGrid(kernel)
        self._keeps_grid = minds_the_order_of_blocks(kernel)
        varying = [axis for axis, size in enumerate(self._grid.on_device) if size != self._code.index(1)]
        common = [
            sum(stream.panels.bytes for stream in busiest(streams) if axis in varying and axis not in stream.axes)
            for axis in range(3)
        ]
        self._axes = sorted(range(3), key=lambda axis: (axis not in varying, -common[axis]))
        self._has_bands = common[self._axes[1]] > 0
        self.shared_axis = self._axes[0] if common[self._axes[0]] and not self._keeps_grid else None

    @property
    def clusters(self) -> tuple[int, ...]:
        """The sizes of cluster that are worth an entry, the best first."""
        if self.shared_axis is None:
            return (1,)
        length = self._grid.on_host[self.shared_axis]
        return (2 - int(length.value) % 2,) if isinstance(length, ir.Const) else (2, 1)

    def grid(self, cluster: int, resident: int) -> tuple[ir.Expr, ...]:
        """For an entry of which each multiprocessor holds `resident` blocks."""
        code, sizes = self._code, self._grid.on_host
        if self._keeps_grid:
            return tuple(sizes)
        most = code.times(resident, build.position(Place.MULTIPROCESSORS, 0, code.span))
        most, total = code.op(most, "land", -cluster) if cluster > 1 else most, self._product(sizes)
        return (build.select(code.op(total, "<", most), total, most, code.span),)

    def conditions(self, cluster: int) -> list[ir.Expr]:
        """The two blocks of a cluster run neighbours along the shared axis, so that must have an even length."""
        code, sizes = self._code, self._grid.on_host
        if self._keeps_grid:
            return []
        found = [code.op(sizes[0], "<=", _MOST_BLOCKS)]
        for axis in (1, 2):
            if sizes[axis] != code.index(1):
                found.append(code.op(sizes[axis], "<=", code.op(_MOST_BLOCKS, "/", self._product(sizes[:axis]))))
        return [*found, code.op(code.op(sizes[self._axes[0]], "land", 1), "=", 0)] if cluster > 1 else found

    def run(self, code: Code, body: ir.Block) -> None:
        """Writes the body for each portable block that this one stands for."""
        if self._keeps_grid:
            code.emit(*body)
            return
        span = code.span = self._code.span
        sizes = [code.let(f"blocks_{letter}", size) for letter, size in zip("xyz", self._grid.on_device, strict=True)]
        total = code.let("blocks", self._product(sizes))
        own, count = (build.position(place, 0, span) for place in (Place.BLOCK, Place.GRID_DIM))
        number = code.variable("number", own)
        # The next number is as far past the end of this round as this one is before it.
        round_end = code.variable("round_end", count)
        with code.apart() as statements:
            places = {Place.BLOCK: self._position(code, code.read(number), sizes), Place.GRID_DIM: sizes}

            def portable(part: ir.Expr) -> ir.Expr:
                return places[part.place][part.axis] if isinstance(part, ir.Position) and part.place in places else part

            code.emit(*walk.rewrite_block(body, portable))
            code.assign(number, code.op(code.op(code.times(2, code.read(round_end)), "-", 1), "-", code.read(number)))
            code.assign(round_end, code.add(code.read(round_end), count))
        code.emit(ir.While(code.op(code.read(number), "<", total), tuple(statements), span, unroll=1))

    def _position(self, code: Code, number: ir.Expr, sizes: Sequence[ir.Expr]) -> list[ir.Expr]:
        first, second, third = (sizes[axis] for axis in self._axes)
        layer = code.index(0)
        if third != code.index(1):
            area = code.let("area", code.op(first, "*", second))
            layer, number = code.op(number, "/", area), code.let("in_layer", code.op(number, "mod", area))
        start, length = code.index(0), first
        if self._has_bands:
            start = code.let("band", code.times(_BAND, code.op(number, "/", code.times(_BAND, second))))
            rest = code.op(first, "-", start)
            length = code.let("band_size", build.select(code.op(rest, "<", _BAND), rest, code.index(_BAND), code.span))
            number = code.let("in_band", code.op(number, "-", code.op(start, "*", second)))
        found = (code.add(start, code.op(number, "mod", length)), code.op(number, "/", length), layer)
        return [code.let(f"block_{letter}", found[self._axes.index(axis)]) for axis, letter in enumerate("xyz")]

    def _product(self, sizes: Sequence[ir.Expr]) -> ir.Expr:
        return reduce(lambda product, size: self._code.op(product, "*", size), sizes)

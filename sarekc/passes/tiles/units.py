"""What multiplies tiles. A target lists the units that it has, and `Threads` multiplies what they cannot."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple

from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp
from sarekc.ir.types import Scalar
from sarekc.passes.legalise.fma import fma_primitive
from sarekc.passes.tiles.code import Index
from sarekc.passes.tiles.layouts import COL, LANE_BITS, ROW, Bit, Layout, bits_of, log2, padded, shared_out
from sarekc.passes.tiles.transfers import widest_run
from sarekc.passes.tiles.workspace import Held, Workspace


class Product(NamedTuple):
    """A `Tile.mad`, for a block whose tiles are held by `threads`. `has_whole_warps` says that they are warps of 32.

    If it `keeps_rows`, the kernel reduces rows or multiplies a sum again, so each row is best left within one warp.
    """

    rows: int
    cols: int
    depth: int
    factor: Scalar
    sum: Scalar
    threads: int
    has_whole_warps: bool
    keeps_rows: bool


class Slab(NamedTuple):
    """How a slice of a factor lies in shared memory. Its `side` is the factor's rows for A, and its columns for B.

    If it `is_along_depth`, neighbours in memory are neighbours along the depth. `padding` follows each line.
    """

    element: Scalar
    side: int
    depth: int
    is_along_depth: bool
    padding: int

    @property
    def pitch(self) -> int:
        return (self.depth if self.is_along_depth else self.side) + self.padding

    @property
    def size(self) -> int:
        return (self.side if self.is_along_depth else self.depth) * self.pitch


class Staged(NamedTuple):
    """A slice in shared memory."""

    array: ir.Memory
    start: ir.Expr
    slab: Slab

    def at(self, space: Workspace, outer: Index, depth: Index) -> ir.Expr:
        line, within = (outer, depth) if self.slab.is_along_depth else (depth, outer)
        return space.padded_index(line, within, self.slab.pitch, self.start)

    def moved(self, space: Workspace, name: str, outer: Index, depth: Index = 0) -> "Staged":
        """With the thread's own part of the index added once, so that what remains is a constant after unrolling."""
        return self._replace(start=space.let(name, self.at(space, outer, depth)))


class Arrangement:
    """How a unit holds a product. `layout` is that of the sums. With a `factor_layout`, A may be given in registers."""

    warp: ClassVar[int | None] = None
    """The width of warp that it relies on."""

    def __init__(self, product: Product, layout: Layout, factor_layout: Layout | None = None) -> None:
        self.product = product
        self.layout = layout
        self.factor_layout = factor_layout


class Multiplier(Arrangement, ABC):
    """Computes one product, slice by slice of the depth. A slice is from `shallowest` to `deepest` deep."""

    shallowest: ClassVar[int]
    deepest: ClassVar[int]
    copies_asynchronously = False
    """Its slabs are as the factors are in memory, and its target can copy to them with no registers in between."""
    needs_padding: ClassVar[bool] = True
    """If not, a deeper slice is worth more than the padding of its slabs."""

    @abstractmethod
    def slab(self, side: int, depth: int, is_along_depth: bool) -> Slab:
        """`is_along_depth` is how the factor lies where it comes from."""

    def slab_for_a(self, side: int, depth: int, is_along_depth: bool) -> Slab:
        """For a unit that wants A to lie otherwise than B."""
        return self.slab(side, depth, is_along_depth)

    def begin(self, space: Workspace, is_long: bool) -> None:
        """Comes before the steps, for a unit that keeps something between them. `is_long` if they span a loop."""

    @abstractmethod
    def step(self, space: Workspace, sums: Held, a: Staged | Held, b: Staged, first: ir.Expr) -> None:
        """Adds the product of two slices. An A in registers is whole, and the slice starts at its column `first`."""

    def end(self, space: Workspace, sums: Held) -> None:
        """Comes after the steps. Only now must `sums` be right."""


Unit = Callable[[Product], Arrangement | None]
"""Gives None for a product that it cannot compute, and otherwise a `Multiplier`, unless it has its own emitter."""


class InRegisters(Multiplier):
    """A unit that reads the operands of each step into arrays, and multiplies those into the sums.

    Across a loop it may delay each multiplication until the next operands have been asked for. The threads then have
    work to do after a barrier, while their first reads are on the way.
    """

    _waiting: list[ir.Memory]

    @abstractmethod
    def nothing(self, space: Workspace) -> list[tuple[ir.Const, int]]:
        """The element and the length of an A and a B that change no sum; or neither, for no delay."""

    @abstractmethod
    def accumulate(self, space: Workspace, sums: Held, a: ir.Memory, b: ir.Memory) -> None: ...

    def begin(self, space: Workspace, is_long: bool) -> None:
        self._waiting = []
        for name, (zero, length) in zip("ab", self.nothing(space) if is_long else (), strict=False):
            self._waiting.append(array := space.array(f"{name}_waiting", zero.type, length))
            with space.loop("e", length) as each:
                space.store(array, each, zero)

    def consume(self, space: Workspace, sums: Held, a: ir.Memory, b: ir.Memory) -> None:
        self.accumulate(space, sums, *(self._waiting or (a, b)))
        for waiting, array in zip(self._waiting, (a, b), strict=False):
            with space.loop("e", array.length or 1) as each:
                space.store(waiting, each, space.load(array, each))

    def end(self, space: Workspace, sums: Held) -> None:
        if self._waiting:
            self.accumulate(space, sums, *self._waiting)


class Threads(InRegisters):
    """Each thread keeps a patch of the sums, and adds the product of a column of A and a row of B at a time.

    The factors are staged in the type of the sum, with the depth outermost, so that a thread reads four at once.
    """

    shallowest, deepest = 1, 16
    needs_padding = False

    def __init__(self, product: Product) -> None:
        sides, self._run = (product.rows, product.cols), widest_run(product.sum)
        cuts = shared_out(sides, (1, 1), product.threads)
        # The lanes of a warp form rows of eight, so that they read few different elements of either factor.
        lanes = [0, min(cuts[COL], 8)]
        lanes[ROW] = min(cuts[ROW], (1 << LANE_BITS) // lanes[COL])
        lanes[COL] = min(cuts[COL], (1 << LANE_BITS) // lanes[ROW])
        registers: list[Bit] = []
        in_warp: list[Bit] = []
        warps: list[Bit] = []
        for axis in (COL, ROW):
            patch = sides[axis] // cuts[axis]
            run, bits = min(self._run, patch), bits_of(axis, sides[axis])
            of_lanes = bits[log2(run) : log2(run * lanes[axis])]
            of_warps = bits[log2(patch * lanes[axis]) :]
            registers += (bit for bit in bits if bit not in (*of_lanes, *of_warps))
            in_warp += of_lanes
            warps += of_warps
        super().__init__(product, Layout(tuple(registers), padded((*in_warp, *warps), product.threads)))

    def slab(self, side: int, depth: int, is_along_depth: bool) -> Slab:
        """A factor that is turned as it is staged is padded, which spreads those stores over the banks."""
        return Slab(self.product.sum, side, depth, False, self._run if is_along_depth and side > self._run else 0)

    def nothing(self, space: Workspace) -> list[tuple[ir.Const, int]]:
        """Adding -0.0 keeps even the sign of a zero."""
        type_ = self.product.sum
        zeros = (ir.Const(zero if type_.is_float else 0, type_, space.span) for zero in (-0.0, 0.0))
        return list(zip(zeros, map(self._count, (ROW, COL)), strict=True)) if space.needs_overlap else []

    def step(self, space: Workspace, sums: Held, a: Staged | Held, b: Staged, first: ir.Expr) -> None:
        assert isinstance(a, Staged)
        a, b = (
            a.moved(space, "a_at", space.first(self.layout, ROW)),
            b.moved(space, "b_at", space.first(self.layout, COL)),
        )
        with space.loop("step", b.slab.depth) as depth:
            column, row = self._read(space, "a_column", a, ROW, depth), self._read(space, "b_row", b, COL, depth)
            self.consume(space, sums, column, row)

    def accumulate(self, space: Workspace, sums: Held, a: ir.Memory, b: ir.Memory) -> None:
        down, across = self._count(ROW), self._count(COL)
        with space.loop("i", down) as i, space.loop("j", across) as j:
            at = space.padded_index(i, j, across)
            total = _multiply_add(space.load(a, i), space.load(b, j), space.load(sums.array, at))
            space.store(sums.array, at, total)

    def _count(self, axis: int) -> int:
        return 1 << sum(bit.axis == axis for bit in self.layout.registers)

    def _read(self, space: Workspace, name: str, staged: Staged, axis: int, depth: ir.Expr) -> ir.Memory:
        weights = [bit.weight for bit in self.layout.registers if bit.axis == axis]
        count = self._count(axis)
        run, array = min(self._run, count), space.array(name, self.product.sum, count)
        with space.loop("e", count // run) as number:
            at = space.padded_index(depth, space.gather(number, weights[log2(run) :]), staged.slab.pitch)
            space.copy(staged.array, space.add(staged.start, at), array, space.times(run, number), run)
        return array


def _multiply_add(a: ir.Expr, b: ir.Expr, total: ir.Expr) -> ir.Expr:
    type_, span = build.scalar_type(total), total.span
    if type_.is_float:
        return ir.Intrinsic(fma_primitive(type_), (a, b, total), type_, span)
    return build.binary(BinaryOp.ADD, total, build.binary(BinaryOp.MULTIPLY, a, b, span, plain=True), span)


WARP_LANES = 1 << LANE_BITS
PATCH_SIDE = 16


def warp_patches(product: Product) -> tuple[list[Bit], list[Bit]] | None:
    """For a unit whose warps multiply squares of 16: the bits that number a warp's squares, and those of the warp."""
    sides = (product.rows, product.cols)
    if not product.has_whole_warps or min(*sides, product.depth) < PATCH_SIDE:
        return None
    cuts = shared_out(sides, (PATCH_SIDE, PATCH_SIDE), product.threads // WARP_LANES, product.keeps_rows)
    squares = [bit for axis in (COL, ROW) for bit in bits_of(axis, sides[axis] // cuts[axis], PATCH_SIDE)]
    return squares, [bit for axis in (COL, ROW) for bit in bits_of(axis, sides[axis], sides[axis] // cuts[axis])]


def warp_corner(space: Workspace, layout: Layout, axis: int) -> ir.Expr:
    """The first row or column of the patch of the thread's warp."""
    return space.first(Layout((), (None,) * LANE_BITS + layout.threads[LANE_BITS:]), axis)


def squares_along(layout: Layout, axis: int) -> int:
    return 1 << sum(bit.axis == axis and bit.weight >= PATCH_SIDE for bit in layout.registers)

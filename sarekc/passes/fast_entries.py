"""Makes the fast entries of a program: kernels that stand for a portable launch, on a grid of their own.

A *widened* entry has one thread for each group that `widen` makes. A *folded* entry runs the portable kernel's blocks
unchanged, for a grid that is longer than the target allows. Both number their work in one sequence, and lay that out
over x and y if x alone is too short for it:

    portable grid 100000, 1, 1      =>      folded grid 50000, 2, 1, in which block (x, y) is block 50000 * y + x

Each recomputes the portable grid, where it needs that, so that it takes no more arguments than the portable kernel.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from math import prod

from sarekc.analysis.facts import has_tiles, routines_of
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.grids import default_grid
from sarekc.ir.host_language import rounded_differently_on_device
from sarekc.ir.operators import BinaryOp, Place
from sarekc.ir.types import Scalar
from sarekc.passes.rewriting import index_operation
from sarekc.passes.simplify import simplify
from sarekc.passes.widen import Widened, widen
from sarekc.passes.widen.interior import SHORTEST_ROW, SLACK

UNLIMITED = Scalar.INT32.highest
BUSY_GROUPS = 1 << 18
"""About as many threads as the largest GPUs run at once."""

TileEntries = Callable[[ir.Kernel, Callable[[str], str]], Sequence[ir.FastEntry]]
"""Gives a target's own entries for a kernel with tiles, from a function that names an entry by a suffix."""

_THREADS = 128
_MOST_IDS = Scalar.INT32.highest - SLACK
_SHORTEST_LIMIT = 65535
_LONGEST_STEM = 150


class FastEntries:
    """The fast entries of a simplified program. `not_widened` says why each other kernel is not widened.

    `spelling` gives the identifier that a name becomes, so that the entries get names that nothing else has.
    """

    def __init__(self, program: ir.Program, spelling: Callable[[str], str]) -> None:
        self.not_widened: dict[str, str] = {}
        self._widened: dict[ir.Kernel, list[tuple[str, Widened]]] = {}
        self._folded_names: dict[ir.Kernel, str] = {}
        self._names: dict[tuple[ir.Kernel, str], str] = {}
        self._spelling = spelling
        routines: list[ir.Kernel | ir.Pipeline] = [*program.kernels, *program.pipelines]
        self._taken = {spelling(routine.name) for routine in routines}
        self._entries: dict[ir.Shape, list[ir.FastEntry]] = {}
        for kernel in program.kernels:
            refusal = grid_refusal(kernel)
            ways = refusal or widen(kernel)
            if isinstance(ways, str):
                self.not_widened[kernel.name], ways = ways, []
            self._widened[kernel] = [(self._fresh(kernel, "widened"), way) for way in ways]
            always_widens = any(not (way.conditions or way.is_heavy or way.has_borders) for way in ways)
            if not (refusal or always_widens or minds_the_order_of_blocks(kernel)):
                self._folded_names[kernel] = self._fresh(kernel, "folded")

    def within(self, limits: ir.Shape, for_tiles: TileEntries | None = None) -> Sequence[ir.FastEntry]:
        """The entries for a target that allows so many blocks along each axis, in the order to try them."""
        if limits not in self._entries:
            self._entries[limits] = list(self._new_entries(limits))
        tiled = [kernel for kernel in self._widened if has_tiles(kernel) and default_grid(kernel)]
        own = [each for kernel in tiled if for_tiles for each in for_tiles(kernel, partial(self._name, kernel))]
        return [*own, *self._entries[limits]]

    def _name(self, kernel: ir.Kernel, suffix: str) -> str:
        """The same for every target."""
        if (kernel, suffix) not in self._names:
            self._names[kernel, suffix] = self._fresh(kernel, suffix)
        return self._names[kernel, suffix]

    def _new_entries(self, limits: ir.Shape) -> Iterator[ir.FastEntry]:
        for kernel, ways in self._widened.items():
            builder = _Builder(kernel)
            yield from (builder.widened(name, way, is_folded=limits[0] < UNLIMITED) for name, way in ways)
            if kernel in self._folded_names and (entry := builder.folded(self._folded_names[kernel], limits)):
                yield entry

    def _fresh(self, kernel: ir.Kernel, suffix: str) -> str:
        stem = f"{kernel.name[:_LONGEST_STEM]}_{suffix}"
        names = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
        name = next(name for name in names if self._spelling(name) not in self._taken)
        self._taken.add(self._spelling(name))
        return name


def grid_refusal(kernel: ir.Kernel) -> str | None:
    if (grid := default_grid(kernel)) is None:
        return "it has no grid of its own"
    positions = (part for size in grid for part in walk.subexpressions(size) if isinstance(part, ir.Position))
    if any(position.place is Place.WARP_SIZE for position in positions):
        return "its grid depends on the size of a warp"
    if any(rounded_differently_on_device(size, kernel.modes.fp) for size in grid):
        return "its grid has float arithmetic that a device may round differently from the host"
    return None


def minds_the_order_of_blocks(kernel: ir.Kernel) -> bool:
    """Native code may also read the positions, which folding would change."""
    return any(routine.inventory.has(ir.Atomic, ir.Fence, ir.Native, ir.Print) for routine in routines_of([kernel]))


class PortableGrid:
    """The three sizes of a kernel's own grid, as a fast entry's code computes them, and as its host reads them."""

    def __init__(self, kernel: ir.Kernel) -> None:
        span, sizes, block = kernel.span, default_grid(kernel) or (), kernel.default_block
        own = [_substituted(size, lambda position: build.int32(block[position.axis], span)) for size in sizes]
        self.on_device = [*own, build.int32(1, span), build.int32(1, span)][:3]
        self.on_host = [
            size if isinstance(size, ir.Const) else build.position(Place.GRID_DIM, axis, span)
            for axis, size in enumerate(self.on_device)
        ]


class _Builder:
    """Builds the entries of one kernel. All the arithmetic here is on int32s that are not negative."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self._kernel, self._span, self._block = kernel, kernel.span, kernel.default_block
        grid = PortableGrid(kernel)
        self._on_device, self._on_host = grid.on_device, grid.on_host

    def widened(self, name: str, way: Widened, is_folded: bool) -> ir.FastEntry:
        """A block keeps the portable one's rows, and with them the cache lines that they share."""
        side, *rows = self._block
        threads = 1 << (max(_THREADS // prod(rows), 1).bit_length() - 1)
        groups = [self._op("*", self._on_host[0], side // way.width), *self._on_host[1:]]
        conditions = [self._op("<=", self._on_host[0], _MOST_IDS // side), *self._fit(groups)]
        conditions += [self._for_host(condition, way.grid) for condition in way.conditions]
        total = self._product(groups)
        if way.has_borders and (prod(rows) > 1 or groups[1:] != [build.int32(1, self._span)] * 2):
            conditions.append(self._op(">=", groups[0], SHORTEST_ROW))
        if way.is_heavy:
            conditions.append(self._op(">=", total, -(-BUSY_GROUPS // prod(rows))))
        out: list[ir.Stmt] = [ir.Comment(f"Each thread does the work of {way.width} neighbours along x.", self._span)]
        out += (ir.Let(var, size, self._span) for var, size in zip(way.grid, self._on_device, strict=True))
        blocks = [
            size if isinstance(size, ir.Const) else build.read(var, self._span)
            for var, size in zip(way.grid, self._on_device, strict=True)
        ]
        number = self._position(Place.GLOBAL, 0)
        if is_folded:
            number = self._op("+", self._op("*", self._block_number(), threads), self._position(Place.THREAD, 0))
        sizes = [self._op("*", blocks[0], side // way.width), *blocks[1:]]
        has_guard = not _ends_past_its_vectors(self._kernel)
        group, *row_blocks = self._coordinates(number, sizes, ("group", "block_y", "block_z"), out, has_guard)
        ids = [self._op("*", way.width, group)]
        for axis, (block, height) in enumerate(zip(row_blocks, rows, strict=True), 1):
            thread = self._position(Place.THREAD, axis) if height > 1 else 0
            ids.append(self._op("+", self._op("*", block, height), thread))
        ids = [self._named(name, value, out) for name, value in zip(("first", "row", "layer"), ids, strict=True)]
        body = walk.map_roots(way.body, lambda expr: _substituted(expr, lambda position: ids[position.axis]))
        grid = self._ceiling(total, threads)
        shape = (threads, rows[0], rows[1])
        kernel = self._entry(name, (*out, *body), shape, self._two_axes(grid) if is_folded else (grid,))
        kernel = replace(kernel, min_blocks=None, max_threads=None)
        return ir.FastEntry(self._kernel.name, simplify(kernel), _open(conditions), f"{way.width} elements a thread")

    def folded(self, name: str, limits: ir.Shape) -> ir.FastEntry | None:
        span = self._span
        excesses = (
            self._op(">", size, most) for size, most in zip(self._on_host, limits, strict=True) if most < UNLIMITED
        )
        is_too_long = build.any_of(excesses, span)
        if isinstance(is_too_long, ir.Const) and not is_too_long.value:
            return None
        out: list[ir.Stmt] = [ir.Comment("These blocks stand for those of a grid that is too long to launch.", span)]
        sizes = [self._named(f"blocks_{axis}", size, out) for axis, size in zip("xyz", self._on_device, strict=True)]
        blocks = self._coordinates(self._block_number(), sizes, ("block_x", "block_y", "block_z"), out, True)

        def portable(position: ir.Position) -> ir.Expr:
            axis, side = position.axis, self._block[position.axis]
            return {
                Place.BLOCK: blocks[axis],
                Place.BLOCK_DIM: build.int32(side, span),
                Place.GRID_DIM: sizes[axis],
                Place.GLOBAL: self._op("+", self._op("*", blocks[axis], side), self._position(Place.THREAD, axis)),
                Place.GLOBAL_SIZE: self._op("*", sizes[axis], side),
            }.get(position.place, position)

        body = walk.map_roots(self._kernel.body, lambda expr: _substituted(expr, portable))
        kernel = self._entry(name, (*out, *body), self._block, self._two_axes(self._product(self._on_host)))
        conditions = _open([is_too_long, self._op("<=", self._on_host[0], _MOST_IDS), *self._fit(self._on_host)])
        return ir.FastEntry(self._kernel.name, simplify(kernel), conditions, "the same blocks, on a folded grid")

    def _entry(self, name: str, body: ir.Block, block: ir.Shape, grid: tuple[ir.Expr, ...]) -> ir.Kernel:
        return replace(
            self._kernel, name=name, body=body, block=block, default_block=block, grid=grid, requires=(), family=None
        )

    def _coordinates(
        self, number: ir.Expr, sizes: Sequence[ir.Expr], names: Sequence[str], out: list[ir.Stmt], has_guard: bool
    ) -> list[ir.Expr]:
        """Takes a number apart, with x moving fastest, and ends the thread if the number is past the last."""
        span = self._span
        last = max((axis for axis, size in enumerate(sizes) if size != build.int32(1, span)), default=0)
        found: list[ir.Expr] = []
        for size, name in zip(sizes[:last], names, strict=False):
            number = self._named("number", number, out)
            found.append(self._named(name, self._op("mod", number, size), out))
            number = self._op("/", number, size)
        found.append(self._named(names[last], number, out))
        if has_guard:
            out.append(ir.If(self._op(">=", found[-1], sizes[last]), (ir.Return(None, span),), (), span))
        return [*found, *[build.int32(0, span)] * (2 - last)]

    def _fit(self, sizes: Sequence[ir.Expr]) -> Iterator[ir.Expr]:
        """The conditions, given that the first size is small enough, that the product of all is."""
        for axis in (1, 2):
            if sizes[axis] != build.int32(1, self._span):
                yield self._op("<=", sizes[axis], self._op("/", _MOST_IDS, self._product(sizes[:axis])))

    def _two_axes(self, blocks: ir.Expr) -> tuple[ir.Expr, ir.Expr]:
        """A grid that any device can launch, with fewer spare blocks than it has rows."""
        rows = self._ceiling(blocks, _SHORTEST_LIMIT)
        return self._ceiling(blocks, rows), rows

    def _block_number(self) -> ir.Expr:
        row_start = self._op("*", self._position(Place.BLOCK, 1), self._position(Place.GRID_DIM, 0))
        return self._op("+", row_start, self._position(Place.BLOCK, 0))

    def _for_host(self, condition: ir.Expr, grid: Sequence[ir.Var]) -> ir.Expr:
        sizes: dict[ir.Var, ir.Expr] = dict(zip(grid, self._on_host, strict=True))
        return walk.rewrite(condition, lambda part: sizes.get(part.var, part) if isinstance(part, ir.Read) else part)

    def _ceiling(self, positive: ir.Expr, divisor: ir.Expr | int) -> ir.Expr:
        return self._op("+", self._op("/", self._op("-", positive, 1), divisor), 1)

    def _product(self, sizes: Sequence[ir.Expr]) -> ir.Expr:
        return sizes[0] if len(sizes) == 1 else self._op("*", self._product(sizes[:-1]), sizes[-1])

    def _op(self, op: str, left: ir.Expr | int, right: ir.Expr | int) -> ir.Expr:
        return index_operation(left, op, right, self._span)

    def _named(self, name: str, value: ir.Expr, out: list[ir.Stmt]) -> ir.Expr:
        if isinstance(value, (ir.Const, ir.Read)):
            return value
        out.append(ir.Let(var := ir.Var(name, Scalar.INT32, self._span, is_temporary=True), value, self._span))
        return build.read(var, self._span)

    def _position(self, place: Place, axis: int) -> ir.Expr:
        return build.position(place, axis, self._span)


def _substituted(expr: ir.Expr, value_of: Callable[[ir.Position], ir.Expr]) -> ir.Expr:
    return walk.rewrite(expr, lambda part: value_of(part) if isinstance(part, ir.Position) else part)


def _open(conditions: Sequence[ir.Expr]) -> tuple[ir.Expr, ...]:
    """Those that are not known to hold."""
    return tuple([each for each in conditions if not (isinstance(each, ir.Const) and each.value)])


def _ends_past_its_vectors(kernel: ir.Kernel) -> bool:
    """Whether the kernel's first edge guard already ends every thread that is beyond its default grid."""
    ids: set[ir.Expr] = {build.position(Place.GLOBAL, 0, kernel.span)}
    for statement in kernel.body if kernel.grid is None else ():
        if walk.is_edge_guard(statement):
            first = walk.chained(BinaryOp.OR, statement.condition)[0]
            is_test = isinstance(first, ir.Binary) and first.op is BinaryOp.GREATER_EQUAL
            return is_test and walk.operands(first)[0] in ids and isinstance(walk.operands(first)[1], ir.Length)
        if not isinstance(statement, ir.Let) or statement.value not in ids:
            break
        ids.add(build.read(statement.var, kernel.span))
    return False

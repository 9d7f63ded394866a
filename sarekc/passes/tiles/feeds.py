"""Brings the factors of a product into shared memory, a slice of the depth at a time, ahead of their use.

The slices take turns in a ring of stages, so that one barrier for each slice is enough:

    through registers                       with asynchronous copies, in n stages
    fetch slice 0                           copy slices 0 to n - 2
    for each slice s:                       for each slice s:
        put s in its stage; barrier             wait for s; barrier
        fetch s + 1                             copy s + n - 1
        multiply s                              multiply s

If the product is in a loop and its loads can be foreseen, the slices of all rounds make one sequence. A core that
runs a whole block has nothing to do while it waits, so it fetches each slice when its turn comes.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.layout import layout_of
from sarekc.ir.operators import Space
from sarekc.passes.tiles import transfers
from sarekc.passes.tiles.code import Index
from sarekc.passes.tiles.layouts import COL, ROW, Layout, blocked
from sarekc.passes.tiles.lookahead import Lookahead
from sarekc.passes.tiles.units import Multiplier, Slab, Staged
from sarekc.passes.tiles.workspace import Held, Workspace

_MOST_STAGES = 4
_MOST_FETCHED_BYTES = 128
"""For each thread, which holds them in registers while it multiplies."""


class Loaded(NamedTuple):
    """A factor that goes straight from memory to shared memory."""

    load: ir.TileLoad
    is_transposed: bool


class _Scheme(NamedTuple):
    depth: int
    stages: int
    is_async: bool = False
    is_padded: bool = True


class _Factor:
    """A factor that is staged. In its own rows and columns, as loaded or held, the depth runs along `depth_axis`."""

    def __init__(self, name: str, side: int, depth_axis: int, load: ir.TileLoad | None) -> None:
        self.name, self.side, self.depth_axis, self.load = name, side, depth_axis, load
        self.slab: Slab
        self.ring: ir.Memory
        self.fetched: transfers.Fetched


class Feed:
    """Feeds one product. A source is where a factor is loaded from, or else the layout in which it will be held.

    A is not staged at all if its source is the multiplier's `factor_layout`.
    """

    def __init__(
        self, space: Workspace, multiplier: Multiplier, sources: Sequence[Loaded | Layout], ahead: Lookahead | None
    ) -> None:
        self._space, self._multiplier, self._ahead = space, multiplier, ahead
        product = multiplier.product
        self._is_direct = sources[0] == multiplier.factor_layout
        self._factors: list[_Factor] = []
        for name, side, axis, source in zip("ab", (product.rows, product.cols), (COL, ROW), sources, strict=True):
            if isinstance(source, Loaded):
                self._factors.append(_Factor(name, side, axis ^ source.is_transposed, source.load))
            elif name == "b" or not self._is_direct:
                self._factors.append(_Factor(name, side, axis, None))
        self._loaded = [factor for factor in self._factors if factor.load]
        self._depth, self._stages, self._is_async, self._is_padded = next(
            (each for each in self._schemes() if self._bytes(each) <= space.share),
            _Scheme(min(multiplier.shallowest, product.depth), 1),
        )
        self._slices = product.depth // self._depth

    def _schemes(self) -> Iterator[_Scheme]:
        """The best come first."""
        multiplier, product = self._multiplier, self._multiplier.product
        deepest = min(multiplier.deepest, product.depth)
        depths = [
            depth for power in range(deepest.bit_length()) if (depth := deepest >> power) >= multiplier.shallowest
        ]
        loads = [factor.load for factor in self._loaded if factor.load]
        if multiplier.copies_asynchronously and loads and all(load.memory.space is Space.VECTOR for load in loads):
            for depth in depths:
                most = _MOST_STAGES if self._ahead else min(_MOST_STAGES, product.depth // depth)
                fewest = 3 if depth > depths[-1] and not self._is_direct else 2
                yield from (_Scheme(depth, stages, is_async=True) for stages in range(most, fewest - 1, -1))
        fetched = sum(factor.side for factor in self._loaded) * layout_of(product.factor).size
        for depth in depths:
            if self._space.is_serial:
                yield _Scheme(depth, 1)
            elif fetched * depth <= _MOST_FETCHED_BYTES * product.threads or depth == depths[-1]:
                yield (padded := _Scheme(depth, 2 if self._ahead or depth < product.depth else 1))
                if not multiplier.needs_padding:
                    yield padded._replace(is_padded=False)

    def _slab(self, factor: _Factor, depth: int, is_padded: bool) -> Slab:
        shaped = self._multiplier.slab_for_a if factor.name == "a" else self._multiplier.slab
        slab = shaped(factor.side, depth, factor.depth_axis == COL)
        return slab if is_padded else slab._replace(padding=0)

    def _bytes(self, scheme: _Scheme) -> int:
        slabs = (self._slab(factor, scheme.depth, scheme.is_padded) for factor in self._factors)
        return scheme.stages * sum(slab.size * layout_of(slab.element).size for slab in slabs)

    def start(self) -> None:
        """Comes before the loop, if the feed looks ahead in one."""
        space, ahead = self._space, self._ahead
        for factor in self._factors:
            factor.slab = self._slab(factor, self._depth, self._is_padded)
            factor.ring = space.take(f"{factor.name}_slices", factor.slab.element, self._stages * factor.slab.size)
            if factor.load and not self._is_async:
                factor.fetched = transfers.Fetched(
                    space, f"{factor.name}_next", factor.load.memory, self._layout(factor)
                )
        self._stage = space.variable("stage", space.index(0))
        if not self._loaded or space.is_serial:
            return
        with space.loop("slice", self._stages - 1 if self._is_async else 1, is_unrolled=False) as number:
            with space.when(ahead.runs(space) if ahead else space.all_of()):
                self._fetch(ahead.loop.first if ahead else None, number, number)
            self._commit()

    def multiply(self, sums: Held, held: Sequence[Held | None]) -> None:
        """`held` has the factors that are not loaded."""
        space, stage = self._space, self._space.read(self._stage)
        with space.loop("slice", self._slices, is_unrolled=self._is_direct) as number:
            if space.is_serial:
                self._fetch(None, number, stage)
            staged = {factor.name: self._staged(factor, stage) for factor in self._factors}
            for factor in self._factors:
                if whole := held["ab".index(factor.name)]:
                    self._put(factor, whole, staged[factor.name], number)
                elif not self._is_async:
                    self._put_fetched(factor, staged[factor.name])
            if self._is_async:
                space.emit(ir.AsyncWait(self._stages - 2, space.span))
            space.barrier()
            if self._loaded and not space.is_serial:
                distance = self._stages - 1 if self._is_async else 1
                counter = space.read(self._ahead.loop.var) if self._ahead else None
                self._fetch(counter, space.add(number, distance), self._after(stage, distance))
                self._commit()
            a = staged.get("a") or held[0]
            assert a is not None
            self._multiplier.step(space, sums, a, staged["b"], space.times(self._depth, number))
            if self._stages > 1:
                space.assign(self._stage, self._after(stage, 1))
            elif self._ahead or self._slices > 1:
                space.barrier()

    def finish(self) -> None:
        self._space.barrier()
        self._space.give_back(*(factor.ring for factor in self._factors))

    def _after(self, stage: ir.Expr, distance: int) -> ir.Expr:
        space = self._space
        if self._stages.bit_count() == 1:
            return space.op(space.add(stage, distance), "land", self._stages - 1)
        wraps = space.op(stage, ">=", self._stages - distance)
        return build.select(
            wraps, space.op(stage, "-", self._stages - distance), space.add(stage, distance), space.span
        )

    def _commit(self) -> None:
        if self._is_async:
            self._space.emit(ir.AsyncCommit(self._space.span))

    def _staged(self, factor: _Factor, stage: Index) -> Staged:
        return Staged(factor.ring, self._space.times(factor.slab.size, stage if self._stages > 1 else 0), factor.slab)

    def _layout(self, factor: _Factor) -> Layout:
        """Of one slice, as it lies in memory."""
        rows, cols = (factor.side, self._depth) if factor.depth_axis == COL else (self._depth, factor.side)
        return blocked(rows, cols, self._space.threads, transfers.widest_run(self._multiplier.product.factor))

    def _fetch(self, counter: ir.Expr | None, number: ir.Expr, stage: ir.Expr) -> None:
        """Starts to load a slice, if there is one, whose `number` counts from the round that has `counter`."""
        space, ahead = self._space, self._ahead
        loads = [factor.load for factor in self._loaded if factor.load]
        rounds = space.op(number, "/", self._slices)
        comes = ahead.comes(space, counter, rounds) if ahead and counter else space.op(number, "<", self._slices)
        if ahead and space.needs_overlap and not self._is_async and all(load.is_interior for load in loads):
            # The last round fetches a slice of its own again, which costs less than a branch.
            rounds, comes = build.select(comes, rounds, space.index(0), space.span), space.all_of()
        with space.when(comes):
            if ahead and counter:
                loads, number = ahead.loads(space, loads, counter, rounds), space.op(number, "mod", self._slices)
            start = 0 if self._slices == 1 else space.times(self._depth, number)
            for factor, load in zip(self._loaded, loads, strict=True):
                window = transfers.moved(space, load, *((0, start) if factor.depth_axis == COL else (start, 0)))
                if self._is_async:
                    self._copy(factor, window, stage)
                else:
                    factor.fetched.start(window)

    def _copy(self, factor: _Factor, window: ir.TileLoad, stage: ir.Expr) -> None:
        space, slab = self._space, factor.slab
        start = space.let(f"{factor.name}_stage", space.times(slab.size, stage))
        layout = self._layout(factor)
        transfers.load_shared(
            space, window, layout, factor.ring, lambda _, row, col: space.padded_index(row, col, slab.pitch, start)
        )

    def _put_fetched(self, factor: _Factor, staged: Staged) -> None:
        space, slab, fetched = self._space, staged.slab, factor.fetched
        is_as_loaded = slab.element is self._multiplier.product.factor and slab.is_along_depth == (
            factor.depth_axis == COL
        )
        if not (fetched.chunks and is_as_loaded):
            self._put(factor, fetched.elements(), staged, None)
            return
        runs = fetched.layout.runs(fetched.run)
        with space.when(space.is_owner(runs)), space.loop("e", runs.count) as each:
            at = space.padded_index(*space.place(runs, each), slab.pitch, staged.start)
            space.emit(ir.Store(staged.array, at, (), space.load(fetched.chunks, each), space.span, chunk=0))

    def _put(self, factor: _Factor, held: Held, staged: Staged, number: ir.Expr | None) -> None:
        """Writes a slice from registers to its stage. If they hold a whole factor, `number` says which slice."""
        space, slab, layout = self._space, staged.slab, held.layout
        is_turned = slab.is_along_depth != (factor.depth_axis == COL)
        run = 1 if is_turned else min(transfers.run_of(layout, slab.element), slab.pitch - slab.padding)
        with space.when(space.is_owner(layout)), space.loop("e", layout.count // run) as each:
            place = space.place(layout.runs(run), each)
            outer, depth = place[1 - factor.depth_axis], place[factor.depth_axis]
            is_due = space.all_of()
            if number is not None and self._slices > 1:
                is_due, depth = (
                    space.op(space.op(depth, "/", self._depth), "=", number),
                    space.op(depth, "mod", self._depth),
                )
            with space.when(is_due):
                source, first = held.array, space.times(run, each)
                if source.element != slab.element:
                    source, first = space.array("widened", slab.element, run), space.index(0)
                    with space.loop("j", run) as j:
                        narrow = space.load(held.array, space.padded_index(each, j, run))
                        space.store(source, j, build.convert(narrow, slab.element, space.span))
                space.copy(source, first, staged.array, staged.at(space, outer, depth), run)

"""The sets of threads that a phase runs for, and each thread's position in terms of the counters of their loops."""

import math
from collections.abc import Sequence
from dataclasses import replace

from sarekc.analysis.facts import routines_of, uses_warps
from sarekc.diagnostics.limits import MAX_BLOCK_THREADS
from sarekc.frozen import frozen, unique
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp, Place
from sarekc.ir.types import Scalar
from sarekc.passes.rewriting import index_operation


@frozen
class Axis:
    """One loop over threads, from `start` up to but not including `end`.

    `start` is at least 0, and `end` is at most `size`. If the loop is empty, they may be as far apart as int32s can be.
    """

    name: str
    size: ir.Expr
    start: ir.Expr
    end: ir.Expr

    @property
    def is_whole(self) -> bool:
        return self.start == build.int32(0, self.start.span) and self.end == self.size

    @property
    def count(self) -> int | None:
        """The number of its threads, if that is a constant."""
        if isinstance(self.start, ir.Const) and isinstance(self.end, ir.Const):
            return int(self.end.value) - int(self.start.value)
        return None


@frozen
class Gang:
    """At most `capacity` consecutive threads, from the one numbered `first`. If they are a warp, `warp` is its id."""

    first: ir.Expr
    capacity: int
    warp: ir.Expr | None = None


@unique
class Threads:
    """A box of a block's threads, with its innermost axis first, or else the lanes of a `gang`, as one axis."""

    axes: tuple[Axis, ...]
    gang: Gang | None = None

    @property
    def is_whole(self) -> bool:
        return all(axis.is_whole for axis in self.axes)

    def only_first(self) -> "Threads":
        ends = [replace(axis, end=index_operation(axis.start, "+", 1, axis.start.span)) for axis in self.axes]
        return Threads(tuple(ends), self.gang)


def _counts_threads(kernel: ir.Kernel) -> bool:
    """Whether it matters how many threads do the same thing. If not, only one runs along an axis that is never read.

    Such threads store the same values, and the kernel has a race if one of them reads what another has changed.
    """
    routines = routines_of([kernel])
    calls = (call for each in routines for call in each.inventory.of(ir.Intrinsic))
    has_effects = any(each.inventory.has(ir.Atomic, ir.Native, ir.Print, ir.Check) for each in routines)
    return has_effects or uses_warps(kernel) or not all(call.primitive.is_builtin for call in calls)


class BlockShape:
    """The block of one kernel. Its `sides` are those of the threads that run, and are constants if they are known.

    `capacity` is the most threads that it can have. `starts` are the variables that hold its first global ids.
    """

    def __init__(self, kernel: ir.Kernel) -> None:
        self.span = span = kernel.span
        self.warp_size = kernel.warp or 1
        fixed = kernel.block
        self._dimensions: list[ir.Expr] = [
            build.int32(fixed[axis], span) if fixed else build.position(Place.BLOCK_DIM, axis, span)
            for axis in range(3)
        ]
        read = {each.axis for each in kernel.inventory.of(ir.Position) if each.place in (Place.THREAD, Place.GLOBAL)}
        distinct = range(3) if _counts_threads(kernel) else sorted(read)
        self._looped = [axis for axis in distinct if not fixed or fixed[axis] > 1] or [0]
        self.sides = [self._dimensions[axis] if axis in distinct else build.int32(1, span) for axis in range(3)]
        self.capacity = math.prod(fixed[axis] for axis in distinct) if fixed else MAX_BLOCK_THREADS
        self.count = self._product(self.sides)
        self.starts = [ir.Var(f"first_{letter}", Scalar.INT32, span) for letter in "xyz"]
        axes = [self._axis(f"thread_{'xyz'[axis]}", self.sides[axis]) for axis in self._looped]
        if not fixed and len(axes) == 3 and read <= {0}:
            axes[1:] = [self._axis("thread_row", self._product(self.sides[1:]))]
        self.whole = Threads(tuple(axes))
        self.flat = Threads((self._axis("thread", self.count),), Gang(build.int32(0, span), self.capacity))

    def _axis(self, name: str, size: ir.Expr) -> Axis:
        return Axis(name, size, build.int32(0, self.span), size)

    def _product(self, factors: Sequence[ir.Expr]) -> ir.Expr:
        return self._op(self._product(factors[:-1]), "*", factors[-1]) if factors else build.int32(1, self.span)

    def _op(self, left: ir.Expr | int, op: str, right: ir.Expr | int) -> ir.Expr:
        return index_operation(left, op, right, self.span)

    @property
    def is_one_row(self) -> bool:
        return self._looped == [0]

    @property
    def innermost(self) -> tuple[Place, int]:
        """The position that is the counter of the innermost loop over the block's threads."""
        return Place.THREAD, self._looped[0]

    def lanes(self, gang: Gang, count: ir.Expr) -> Threads:
        return Threads((self._axis("lane", count),), gang)

    def with_plain_positions(self, body: ir.Block) -> ir.Block:
        """Leaves only `thread_idx`, `lane_id` and `warp_id` to tell threads apart, and folds what is fixed."""

        def plain(expr: ir.Expr) -> ir.Expr:
            if not isinstance(expr, ir.Position):
                return expr
            axis, span = expr.axis, expr.span
            thread = build.position(Place.THREAD, axis, span) if axis in self._looped else build.int32(0, span)
            match expr.place:
                case Place.THREAD:
                    return thread
                case Place.GLOBAL:
                    return index_operation(build.read(self.starts[axis], span), "+", thread, span)
                case Place.GLOBAL_SIZE:
                    blocks = build.position(Place.GRID_DIM, axis, span)
                    return build.binary(BinaryOp.MULTIPLY, blocks, self._dimensions[axis], span)
                case Place.BLOCK_DIM:
                    return self._dimensions[axis]
                case Place.WARP_SIZE:
                    return build.int32(self.warp_size, span)
                case _:
                    return expr

        starts = [
            ir.Let(var, self._op(build.position(Place.BLOCK, axis, self.span), "*", self._dimensions[axis]), self.span)
            for axis, var in enumerate(self.starts)
        ]
        return (*starts, *walk.rewrite_block(body, plain))

    def number(self, threads: Threads, counters: Sequence[ir.Expr]) -> ir.Expr:
        """A thread's number in its block."""
        if threads.gang is not None:
            return self._op(threads.gang.first, "+", counters[0])
        number = counters[-1]
        for axis, counter in zip(threads.axes[-2::-1], counters[-2::-1], strict=True):
            number = self._op(self._op(number, "*", axis.size), "+", counter)
        return number

    def position(
        self, position: ir.Position, threads: Threads, counters: Sequence[ir.Expr], number: ir.Expr
    ) -> ir.Expr:
        """What a position that tells threads apart is, for the thread that has these counters and this number."""
        warp = threads.gang and threads.gang.warp
        if position.place is Place.LANE:
            return counters[0] if warp else self._op(number, "land", self.warp_size - 1)
        if position.place is Place.WARP:
            return warp or self._op(number, "/", self.warp_size)
        if threads.gang is None:
            return counters[self._looped.index(position.axis)]
        rows = self._op(number, "/", self._product(self.sides[: position.axis]))
        return rows if position.axis == self._looped[-1] else self._op(rows, "mod", self.sides[position.axis])

    def along(self, position: ir.Position, threads: Threads) -> tuple[int, ir.Expr] | None:
        """The axis along which a position counts up by one, if there is one, and what it is when the counter is 0."""
        zero = build.int32(0, self.span)
        if threads.gang is None:
            return (self._looped.index(position.axis), zero) if position.place is Place.THREAD else None
        if position.place is Place.THREAD and self.is_one_row:
            return 0, threads.gang.first
        return (0, zero) if position.place is Place.LANE and threads.gang.warp else None

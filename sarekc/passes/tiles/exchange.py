"""Passes elements between threads: to change a tile's layout, and to reduce it."""

from collections.abc import Callable, Sequence
from itertools import groupby

from sarekc.ir import nodes as ir
from sarekc.ir.operators import ShuffleOp
from sarekc.ir.types import NUMBERS
from sarekc.passes.tiles.layouts import COL, ROW, Layout, log2
from sarekc.passes.tiles.workspace import Held, Reader, Workspace

Combine = Callable[[ir.Expr, ir.Expr], ir.Expr]

_BANKS = 32
_MOST_UNROLLED_ACCESSES = 512
# Every thread reads all the partial results of its group, so a larger group is combined in several rounds.
_MOST_BITS_IN_A_ROUND = 4


def rearranged(space: Workspace, held: Held, layout: Layout) -> Held:
    """The same tile, with each element in the threads that `layout` gives it. It passes through in parts if need be."""
    if held.layout.threads == layout.threads:
        return held
    element, cols = held.array.element, layout.side(COL)
    total = layout.side(ROW) * cols
    size = min(total, max(space.most_elements(element) // 2, 1))
    result = space.hold(held.array.name, element, layout)
    # One spare element after each row spreads a column over the banks.
    line = max(cols, _BANKS)

    def visit(side: Held, part: ir.Expr, access: Callable[[ir.Expr, ir.Expr], None]) -> None:
        with space.loop("e", side.layout.count) as register:
            at = space.let("at", space.padded_index(*space.place(side.layout, register), cols))
            within = at if size == total else space.op(at, "mod", size)
            with space.when(space.op(space.index(0) if size == total else space.op(at, "/", size), "=", part)):
                access(register, within if size <= line else space.add(within, space.op(within, "/", line)))

    parts = total // size
    is_unrolled = parts * max(layout.count, held.layout.count) <= _MOST_UNROLLED_ACCESSES
    with (
        space.scratch("passing", element, size + (size - 1) // line) as passing,
        space.loop("part", parts, is_unrolled=is_unrolled) as part,
    ):
        with space.when(space.is_owner(held.layout)):
            visit(held, part, lambda register, at: space.store(passing, at, space.load(held.array, register)))
        space.barrier()
        visit(result, part, lambda register, at: space.store(result.array, register, space.load(passing, at)))
        space.barrier()
    return result


def reduce(space: Workspace, read: Reader, layout: Layout, result: Held, combine: Combine, is_uniform: bool) -> None:
    """Combines the elements that stretch from each one of `result`, whose layout is `layout` narrowed.

    A thread first combines its own, then those of its warp by shuffles, and then the rest through shared memory. If the
    result `is_uniform`, all threads read it from there: the two sides of a shuffle may round differently.
    """
    kept = result.layout
    own = [bit for bit in layout.registers if bit not in kept.registers]
    pending = [power for power, bit in enumerate(layout.threads) if bit and kept.threads[power] is None]
    lane_bits = log2(space.lanes) if space.lanes and result.array.element in NUMBERS else 0
    with space.loop("r", kept.count) as number:
        first = space.register(layout, kept.registers, number)
        total = space.variable("partial", read(first))
        with space.loop("e", 1 << len(own), first=1) as other:
            element = read(space.add(first, space.register(layout, own, other)))
            space.assign(total, combine(space.read(total), element))
        _combine_lanes(space, total, [power for power in pending if power < lane_bits], combine)
        space.store(result.array, number, space.read(total))
    pending = [power for power in pending if power >= lane_bits]
    rounds = max(-(-len(pending) // _MOST_BITS_IN_A_ROUND), is_uniform)
    for left in reversed(range(rounds)):
        cut = len(pending) // (left + 1)
        group, pending = pending[:cut], pending[cut:]
        _combine_threads(space, result, layout, group, pending, combine)


def _combine_lanes(space: Workspace, total: ir.Var, powers: Sequence[int], combine: Combine) -> None:
    for _, run in groupby(enumerate(powers), lambda pair: pair[1] - pair[0]):
        adjacent = [power for _, power in run]
        with space.loop("level", adjacent[-1] + 1, first=adjacent[0]) as level:
            other = ir.Var("other", total.type, space.span)
            space.emit(ir.Shuffle(other, ShuffleOp.XOR, space.read(total), space.op(1, "lsl", level), space.span, True))
            space.assign(total, combine(space.read(total), space.read(other)))


def _combine_threads(
    space: Workspace, result: Held, layout: Layout, group: Sequence[int], later: Sequence[int], combine: Combine
) -> None:
    """Combines the partial results of the threads whose numbers differ only in the bits `group`."""
    powers = range(len(layout.threads))
    apart = [power for power in powers if result.layout.threads[power] or power in later]
    slot, member = (
        space.from_thread(name, [1 << bits.index(power) if power in bits else 0 for power in powers])
        for name, bits in (("slot", apart), ("member", group))
    )
    writers = Layout((), tuple([layout.threads[power] if power in (*apart, *group) else None for power in powers]))
    slots, members, element = 1 << len(apart), 1 << len(group), result.array.element
    at_once = min(result.layout.count, max(space.most_elements(element) // (slots * members), 1))
    with (
        space.scratch("partials", element, at_once * members * slots) as partials,
        space.loop("part", result.layout.count // at_once) as part,
    ):

        def cell(number: ir.Expr, who: ir.Expr | int) -> ir.Expr:
            return space.padded_index(space.padded_index(number, who, members), slot, slots)

        with space.when(space.is_owner(writers)), space.loop("r", at_once) as number:
            own = space.load(result.array, space.padded_index(part, number, at_once))
            space.store(partials, cell(number, member), own)
        space.barrier()
        with space.loop("r", at_once) as number:
            total = space.variable("partial", space.load(partials, cell(number, 0)))
            with space.loop("other", members, first=1) as other:
                space.assign(total, combine(space.read(total), space.load(partials, cell(number, other))))
            space.store(result.array, space.padded_index(part, number, at_once), space.read(total))
        space.barrier()

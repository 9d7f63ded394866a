"""Takes apart the index of an access, which may have an `Address` at its top and `Within`s below that."""

from collections.abc import Callable

from sarekc.frozen import frozen
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import RING, BinaryOp


@frozen
class Bound:
    """An access is a fault unless `0 <= index < extent`. The index has any integer type, and the extent is an int32."""

    index: ir.Expr
    extent: ir.Expr


def bounds_of(memory: ir.Memory, index: ir.Expr) -> list[Bound]:
    """All that an access to one element asks: its `Within`s, or if it has none, to be inside its memory."""
    if tests := withins(index):
        return [Bound(test.index, test.extent) for test in tests]
    return [Bound(each, build.dimension(memory, axis, index.span)) for axis, each in enumerate(along_axes(index))]


def withins(index: ir.Expr) -> list[ir.Within]:
    """The tests of an index, from the first axis to the last. Those of the loads inside it are not among them."""
    found, pending = [], [index]
    while pending:
        part = pending.pop()
        if type(part) is ir.Within:
            found.append(part)
        elif type(part) is ir.Address or (type(part) is ir.Binary and part.op in RING):
            pending += walk.operands(part)[::-1]
    return found


def along_axes(index: ir.Expr) -> tuple[ir.Expr, ...]:
    """The index along each axis of the memory. It undoes `build.address`."""
    return index.indices if isinstance(index, ir.Address) else (index,)


def map_withins(index: ir.Expr, change: Callable[[ir.Within], ir.Expr]) -> ir.Expr:
    """An index with each of its own tests replaced."""
    if isinstance(index, ir.Within):
        return change(index)
    return walk.map_operands(index, lambda part: map_withins(part, change)) if withins(index) else index


def map_values(index: ir.Expr, change: Callable[[ir.Expr], ir.Expr]) -> ir.Expr:
    """Applies `change` to the largest parts of an index that can stand anywhere, such as in a variable.

    For an index with no `Address` and no `Within`, that is the whole.
    """
    if isinstance(index, ir.Address) or withins(index):
        return walk.map_operands(index, lambda part: map_values(part, change))
    return change(index)


def further(index: ir.Expr, step: ir.Expr, plain: bool = False) -> ir.Expr:
    """The index of the element that is an int32 `step` further along the last axis, with the same tests."""

    def moved(start: ir.Expr) -> ir.Expr:
        span = start.span
        return build.binary(BinaryOp.ADD, start, build.convert(step, build.scalar_type(start), span), span, plain)

    *others, last = along_axes(index)
    if tests := withins(last):
        final = tests[-1]
        inner = ir.Within(moved(final.index), final.extent, final.type, final.span, final.name, final.axis)
        last = map_withins(last, lambda within: inner if within is final else within)
    else:
        last = moved(last)
    return build.address(index.memory, (*others, last), index.span) if isinstance(index, ir.Address) else last

"""Arithmetic on the ranges that integers lie in."""

from collections.abc import Sequence
from typing import NamedTuple

from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp
from sarekc.ir.types import Scalar

_MOST_LIMITS = 32


class Interval(NamedTuple):
    """From `low` to `high`, inclusive. For each `(size, k)` of `limits` it is also at most that size plus `k`.

    A vector there stands for its length.
    """

    low: int
    high: int
    limits: tuple[tuple[ir.Memory | ir.Measure, int], ...] = ()

    def fits(self, type_: Scalar) -> bool:
        return type_.lowest <= self.low and self.high <= type_.highest

    def shifted(self, step: int) -> "Interval":
        return Interval(self.low + step, self.high + step, tuple([(v, k + step) for v, k in self.limits]))

    def meet(self, other: "Interval") -> "Interval":
        """Both hold. Where they contradict each other the code never runs, and either will do."""
        low, high = max(self.low, other.low), min(self.high, other.high)
        if low > high:
            return self
        limits = dict(self.limits)
        for vector, k in other.limits:
            limits[vector] = min(k, limits.get(vector, k))
        return Interval(low, high, tuple(limits.items())[-_MOST_LIMITS:])

    def join(self, other: "Interval") -> "Interval":
        """One of them holds."""
        theirs = dict(other.limits)
        limits = tuple([(vector, max(k, theirs[vector])) for vector, k in self.limits if vector in theirs])
        return Interval(min(self.low, other.low), max(self.high, other.high), limits)

    def indexes(self, memory: ir.Memory, count: int = 1) -> bool:
        """Whether `count` elements from here on are all inside a memory."""
        if memory.length is not None:
            return self.low >= 0 and self.high + count <= memory.length
        return self.low >= 0 and any(vector is memory and k + count <= 0 for vector, k in self.limits)

    def is_below(self, extent: "Interval", size: ir.Memory | ir.Measure | None) -> bool:
        """Whether it is an index along an axis whose extent has that range, and may be known to be a `size`."""
        return self.low >= 0 and (self.high < extent.low or any(each == size and k < 0 for each, k in self.limits))


def whole(type_: Scalar) -> Interval:
    return Interval(type_.lowest, type_.highest)


def exact(op: BinaryOp, left: Interval, right: Interval) -> Interval:
    """A sum, difference or product, before it wraps."""
    if op is BinaryOp.ADD:
        limits = left.shifted(right.high).limits or right.shifted(left.high).limits
        return Interval(left.low + right.low, left.high + right.high, limits)
    if op is BinaryOp.SUBTRACT:
        return Interval(left.low - right.high, left.high - right.low, left.shifted(-right.low).limits)
    corners = (left.low * right.low, left.low * right.high, left.high * right.low, left.high * right.high)
    return Interval(min(corners), max(corners))


def compared(op: BinaryOp, left: Interval, right: Interval) -> bool | None:
    """The result of a comparison, if the ranges decide it."""
    if op is BinaryOp.EQUAL or op is BinaryOp.NOT_EQUAL:
        if left.high < right.low or right.high < left.low:
            return op is BinaryOp.NOT_EQUAL
        return op is BinaryOp.EQUAL if left.low == left.high == right.low == right.high else None
    if op is BinaryOp.GREATER or op is BinaryOp.GREATER_EQUAL:
        left, right = right, left
    gap = 1 if op is BinaryOp.LESS or op is BinaryOp.GREATER else 0
    if left.high + gap <= right.low:
        return True
    return False if left.low + gap > right.high else None


def bounded(op: BinaryOp, left: Interval, right: Interval, type_: Scalar) -> Interval:
    """Any other operation on integers. A zero divisor is a fault, so its result does not count."""
    is_count = right.low >= 0 and right.high < type_.bits
    match op:
        case BinaryOp.DIVIDE if right.low >= 0 and right.high > 0:
            corners = [_quotient(a, b) for a in (left.low, left.high) for b in (max(right.low, 1), right.high)]
            return Interval(min(corners), max(corners), left.limits if left.low >= 0 else ())
        case BinaryOp.REMAINDER:
            most = max(abs(right.low), abs(right.high), 1) - 1
            limits = right.shifted(-1).limits if right.low >= 0 else ()
            return Interval(min(max(left.low, -most), 0), max(min(left.high, most), 0), limits)
        case BinaryOp.BIT_AND if left.low >= 0 or right.low >= 0:
            return Interval(0, min(side.high for side in (left, right) if side.low >= 0))
        case BinaryOp.BIT_OR | BinaryOp.BIT_XOR if left.low >= 0 and right.low >= 0:
            return Interval(0, (1 << max(left.high, right.high).bit_length()) - 1)
        case BinaryOp.SHIFT_LEFT if is_count and left.low >= 0 and left.high << right.high <= type_.highest:
            return Interval(left.low << right.low, left.high << right.high)
        case BinaryOp.SHIFT_RIGHT_LOGICAL if is_count and left.low >= 0:
            return Interval(left.low >> right.high, left.high >> right.low)
        case BinaryOp.SHIFT_RIGHT_LOGICAL if is_count and right.low > 0:
            return Interval(0, ((1 << type_.bits) - 1) >> right.low)
        case BinaryOp.SHIFT_RIGHT_ARITHMETIC if is_count and type_.is_signed:
            corners = [a >> b for a in (left.low, left.high) for b in (right.low, right.high)]
            return Interval(min(corners), max(corners))
        case _:
            return whole(type_)


def built_in(name: str, arguments: Sequence[Interval], type_: Scalar) -> Interval:
    """A built-in function of integers."""
    match name, arguments:
        case "min", [a, b]:
            return Interval(min(a.low, b.low), min(a.high, b.high), (a.limits + b.limits)[:_MOST_LIMITS])
        case "max", [a, b]:
            return a.join(b)._replace(low=max(a.low, b.low))
        case "clamp", [x, low, high]:
            return built_in("min", [built_in("max", [x, low], type_), high], type_)
        case "abs", [a] if a.low > type_.lowest:
            return Interval(0, max(-a.low, a.high))
        case "popcount", [a] if a.low >= 0:
            return Interval(0, a.high.bit_length())
        case "popcount" | "clz" | "ctz", _:
            return Interval(0, 64)
        case _:
            return whole(type_)


def _quotient(dividend: int, divisor: int) -> int:
    return dividend // divisor if dividend >= 0 else -(-dividend // divisor)

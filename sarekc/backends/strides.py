"""Finds the indices that advance by a stride and then wrap round, which PoCL 3.1 vectorises wrongly.

For `a[(3 * t) & 63]`, the loop vectoriser of its LLVM 15 loads whole runs of `a` as if the index never wrapped. It
does so in the loop over a block's threads and in the kernel's own loops, when the stride is not a power of two. The
printer hides such an index from it. The test is tests/traps/test_wrapped_indices.py.

The answer errs towards finding too many, which costs only PoCL's vectorisation of the loop.
"""

from collections.abc import Hashable, Iterable
from enum import IntEnum
from typing import NamedTuple

from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.operators import BinaryOp, Place, Space
from sarekc.ir.types import Scalar

_SUMS = frozenset({BinaryOp.ADD, BinaryOp.SUBTRACT, BinaryOp.BIT_OR})
_RIGHT_SHIFTS = frozenset({BinaryOp.SHIFT_RIGHT_LOGICAL, BinaryOp.SHIFT_RIGHT_ARITHMETIC})
_ROUNDS = 4


class _Growth(IntEnum):
    """How a value changes from one round of a loop to the next. Greater is more suspect, so `max` joins."""

    CONSTANT = 0
    OPAQUE = 1
    BY_POWER_OF_TWO = 2
    STRIDED = 3
    WRAPPED = 4


class _Value(NamedTuple):
    """`counters` are the loop counters and thread axes that it depends on."""

    growth: _Growth
    counters: frozenset[Hashable] = frozenset()


_OPAQUE, _STRIDED, _WRAPPED = _Value(_Growth.OPAQUE), _Value(_Growth.STRIDED), _Value(_Growth.WRAPPED)


class Strides:
    """The growth of the values in one kernel or function. A function's parameters may have any stride."""

    def __init__(self, body: ir.Block, wrapping: dict[ir.Function, bool], *, is_kernel: bool) -> None:
        """`wrapping` remembers, for all the bodies of a file, which functions may return a wrapped value."""
        self._wrapping = wrapping
        self._parameter = _OPAQUE if is_kernel else _STRIDED
        self._values: dict[ir.Symbol, _Value] = dict.fromkeys(walk.assigned(body), _STRIDED)
        # A loop can carry a value back to an earlier statement, so the walk repeats while it learns something.
        for _ in range(_ROUNDS):
            before = dict(self._values)
            for statement in walk.statements(body):
                self._learn(statement)
            if self._values == before:
                return
        self._values = dict.fromkeys(self._values, _WRAPPED)

    def is_wrapped(self, expr: ir.Expr) -> bool:
        return self._of(expr).growth is _Growth.WRAPPED

    def _learn(self, statement: ir.Stmt) -> None:
        match statement:
            case ir.For():
                self._values[statement.var] = _sum(self._of(statement.first), _counter(statement.var))
            case ir.Let() | ir.Assign() if statement.value is not None:
                self._hold(statement.var, self._of(statement.value))
            case ir.Store() if statement.memory.space is Space.PRIVATE:
                self._hold(statement.memory, self._of(statement.value))

    def _hold(self, symbol: ir.Symbol, value: _Value) -> None:
        self._values[symbol] = _joined([self._values.get(symbol, value), value])

    def _of(self, expr: ir.Expr) -> _Value:
        match expr:
            case ir.Position(place=Place.THREAD | Place.GLOBAL | Place.LANE):
                return _counter(expr.axis)
            case ir.Position(place=Place.BLOCK) | ir.Length():
                return _OPAQUE
            case ir.Read():
                return self._values.get(expr.var, self._parameter)
            case ir.Load(memory=ir.Memory(space=Space.TABLE)):
                return _Value(_Growth.CONSTANT)
            case ir.Load():
                return self._values.get(expr.memory, _OPAQUE)
            case _ if isinstance(expr.type, Scalar) and not expr.type.is_integer:
                return _OPAQUE
            case ir.Binary():
                return self._of_binary(expr)
            case ir.Select():
                return _joined([self._of(expr.then), self._of(expr.otherwise)])
        value = _joined(map(self._of, walk.operands(expr)))
        if isinstance(expr, ir.Call) and value.growth >= _Growth.BY_POWER_OF_TWO:
            return _WRAPPED if self._may_wrap(expr.function) else _joined([value, _STRIDED])
        is_narrowed = isinstance(expr, ir.Convert) and expr.type.is_storage
        return _WRAPPED if is_narrowed and value.growth is _Growth.STRIDED else value

    def _of_binary(self, expr: ir.Binary) -> _Value:
        op, left, right = expr.op, self._of(expr.left), self._of(expr.right)
        value = _joined([left, right])
        if op in _SUMS:
            return _sum(left, right)
        if value.growth < _Growth.BY_POWER_OF_TWO or _Growth.OPAQUE in (left.growth, right.growth):
            return value
        if op is BinaryOp.MULTIPLY and not (_is_power_of_two(expr.left) or _is_power_of_two(expr.right)):
            return _joined([value, _STRIDED])
        # LLVM sees a mask in `x - x / 64 * 64`, and in a shift to the left and back.
        drops_bits = op in (BinaryOp.BIT_AND, BinaryOp.REMAINDER, BinaryOp.DIVIDE) or op in _RIGHT_SHIFTS
        return _WRAPPED if drops_bits and value.growth is _Growth.STRIDED else value

    def _may_wrap(self, function: ir.Function) -> bool:
        if function not in self._wrapping:
            inside = Strides(function.body, self._wrapping, is_kernel=False)
            results = (each.value for each in walk.statements(function.body) if isinstance(each, ir.Return))
            self._wrapping[function] = any(inside.is_wrapped(result) for result in results if result is not None)
        return self._wrapping[function]


def _counter(key: Hashable) -> _Value:
    return _Value(_Growth.BY_POWER_OF_TWO, frozenset({key}))


def _joined(values: Iterable[_Value]) -> _Value:
    growth, counters = _Growth.CONSTANT, frozenset[Hashable]()
    for value in values:
        growth, counters = max(growth, value.growth), counters | value.counters
    return _Value(growth, counters)


def _sum(left: _Value, right: _Value) -> _Value:
    """`t + 2 * t` has a stride of 3."""
    return _joined([left, right, _STRIDED] if left.counters & right.counters else [left, right])


def _is_power_of_two(expr: ir.Expr) -> bool:
    return isinstance(expr, ir.Const) and int(expr.value).bit_count() == 1

"""Finds the int32 values that may advance with a loop and wrap round, which NVIDIA's compilers widen wrongly.

For `(long long)(int)((unsigned)i + c)` in a loop over `i`, NVVM 7.0 keeps a 64-bit counter, as if the sum never
wrapped. It does the same with the hidden widening of a signed index. That is so in CUDA 13.0 and in the OpenCL of
driver 580. The printer therefore widens such a value through PTX, and makes such an index unsigned. The test is
tests/traps/test_wrapping_counters.py.
"""

from enum import IntEnum

from sarekc.analysis.access import changed_by
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.operators import RING, BinaryOp, UnaryOp
from sarekc.ir.types import Scalar

# With the right constant, a compiler can read `lor` and `lxor` as sums.
_LINEAR = frozenset({*RING, BinaryOp.SHIFT_LEFT, BinaryOp.BIT_OR, BinaryOp.BIT_XOR, *UnaryOp})
# Each pass follows one more assignment backwards. After the last, every variable is taken to wrap.
_MOST_PASSES = 4


class _Motion(IntEnum):
    """What a compiler can see a value do from one round of a loop to the next."""

    NONE = 0
    ADVANCES = 1
    WRAPS = 2


class WrappingCounters:
    """A function is inlined into loops that are not seen here, so its parameters may wrap."""

    def __init__(self, body: ir.Block, kernel: ir.Kernel | None) -> None:
        self._motions: dict[ir.Symbol, _Motion] = dict.fromkeys(kernel.parameters if kernel else (), _Motion.NONE)
        self._unknown = _Motion.NONE if kernel else _Motion.WRAPS
        self._bounded = _bounded_counters(body)
        for _ in range(_MOST_PASSES):
            before = dict(self._motions)
            self._learn(body, in_loop=False)
            if self._motions == before:
                return
        self._motions.update(dict.fromkeys(self._motions, _Motion.WRAPS))

    def may_wrap(self, expr: ir.Expr) -> bool:
        return expr.type is Scalar.INT32 and self._of(expr) is _Motion.WRAPS

    def _learn(self, block: ir.Block, in_loop: bool) -> None:
        for statement in block:
            if isinstance(statement, ir.For):
                self._raise(statement.var, max(self._of(statement.first), _Motion.ADVANCES))
            elif isinstance(statement, (ir.Let, ir.Assign)):
                motion = _Motion.NONE if statement.value is None else self._of(statement.value)
                is_carried = in_loop and isinstance(statement, ir.Assign)
                self._raise(statement.var, max(motion, _Motion.ADVANCES) if is_carried else motion)
            elif in_loop:
                # A compiler may keep a cell that a loop updates in a register.
                self._motions.update(dict.fromkeys(changed_by(statement), _Motion.WRAPS))
            for inner in walk.blocks(statement):
                self._learn(inner, in_loop or isinstance(statement, (ir.For, ir.While)))

    def _raise(self, var: ir.Var, motion: _Motion) -> None:
        self._motions[var] = max(self._motions.get(var, _Motion.NONE), motion)

    def _of(self, expr: ir.Expr) -> _Motion:
        match expr:
            case ir.Convert(operand=ir.Read(var=var)) if var in self._bounded:
                return _Motion.ADVANCES
            case ir.Read():
                return self._motions.get(expr.var, self._unknown)
            case ir.Load():
                return self._motions.get(expr.memory, _Motion.NONE)
            case ir.Binary() | ir.Unary() if expr.op not in _LINEAR:
                return _Motion.NONE
            case ir.Intrinsic():
                return _Motion.NONE
        motion = max(map(self._of, walk.operands(expr)), default=_Motion.NONE)
        if isinstance(expr, (ir.Binary, ir.Unary)):
            can_wrap = not (expr.plain and expr.op is not BinaryOp.SHIFT_LEFT)
        else:
            can_wrap = isinstance(expr, (ir.Call, ir.Convert))
        return _Motion.WRAPS if motion and can_wrap else motion


def _bounded_counters(body: ir.Block) -> set[ir.Var]:
    """The uint32 counters of loops such as `Grid.iter`'s, which end before the counter passes an int32 length."""
    lengths, counters = set(), set()
    for statement in walk.statements(body):
        match statement:
            case ir.Let(var=var, value=ir.Convert(operand=operand)) if operand.type is Scalar.INT32:
                lengths.add(var)
            case ir.While(ir.Binary(BinaryOp.LESS, ir.Read(counter, Scalar.UINT32), ir.Read(stop)), (*steps, _)):
                if stop in lengths and counter not in walk.assigned(tuple(steps)):
                    counters.add(counter)
    return counters

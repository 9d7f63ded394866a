"""Hides from PoCL 3.1 the indices that may advance by a stride and then wrap round, which it vectorises wrongly.

    a[(3 * t) land 63]      =>      a[index((3 * t) land 63)]

For `a[(3 * t) & 63]`, the loop vectoriser of its LLVM 15 loads whole runs of `a` as if the index never wrapped. It
does so in the loop over a block's threads and in the kernel's own loops. LLVM finds such a mask behind many disguises:
in a division, in a parameter that a condition fixes, in a value that was stored and loaded again. So this module does
not look for wraps. It recognises the plain indices, and hides every other one from PoCL.

A plain index is made with `+`, `-`, `*`, `min`, `max` and `clamp` from counters and values that do not advance. A
counter that advances by one may first go through one other operator, as in `t / 32` or `(t + 1) & 63`, which PoCL gets
right. Hiding too much costs only speed on PoCL. The test is tests/traps/test_wrapped_indices.py.
"""

from collections import Counter
from enum import IntEnum

from sarekc.analysis.access import accesses
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp, Place
from sarekc.ir.types import Scalar
from sarekc.passes.legalise.indices import hidden, indices_of, with_indices
from sarekc.passes.rewriting import FunctionCache, transform

_WORDS = frozenset({Scalar.INT32, Scalar.UINT32, Scalar.INT64, Scalar.UINT64})


def hide_wrapped_indices(kernel: ir.Kernel, cache: FunctionCache | None = None) -> ir.Kernel:
    def change(body: ir.Block, owner: ir.Kernel | ir.Function) -> ir.Block:
        if not any(indices_of(owner)):
            return body
        strides = _Strides(owner)
        return with_indices(owner, lambda _, index: strides.may_wrap(index), _hidden)

    return transform(kernel, change, cache)


def _hidden(index: ir.Expr) -> ir.Expr:
    is_wide = build.scalar_type(index).bits == 64
    return hidden(index, "index64", Scalar.INT64) if is_wide else hidden(index, "index", Scalar.INT32)


class _Step(IntEnum):
    """How LLVM can see a value advance from one round of a loop to the next. Greater is more suspect."""

    NONE = 0
    ONE = 1
    ANY = 2
    MAY_WRAP = 3


class _Strides:
    """The steps of the values in one kernel or function.

    A variable that is not known here may wrap: a function's parameter, the result of a shuffle, or one that is
    assigned, since a branch or a loop can take 64 off it. The counter of a `while` is the exception, inside its loop.
    """

    def __init__(self, routine: ir.Kernel | ir.Function) -> None:
        body, kernel = routine.body, routine if isinstance(routine, ir.Kernel) else None
        self._written = {memory for memory, access in accesses(routine).items() if access.writes}
        self._is_one_row = kernel is not None and kernel.block is not None and kernel.block[1:] == (1, 1)
        self._steps: dict[ir.Symbol, _Step] = dict.fromkeys(kernel.parameters if kernel else (), _Step.NONE)
        self._assignments = Counter(each.var for each in walk.statements(body) if isinstance(each, ir.Assign))
        self._mentions = _mentions(body) if self._assignments else Counter()
        self._learn(body)

    def may_wrap(self, index: ir.Expr) -> bool:
        return self._of(index) is _Step.MAY_WRAP

    def _learn(self, block: ir.Block) -> None:
        starts: dict[ir.Symbol, _Step] = {}
        for statement in block:
            match statement:
                case ir.Let() if statement.value is not None:
                    known = starts if statement.var in self._assignments else self._steps
                    known[statement.var] = self._of(statement.value)
                case ir.For():
                    self._steps[statement.var] = _sum(self._of(statement.first), _Step.ONE)
                case ir.While() if (counter := self._counter_of(statement)) and counter in starts:
                    self._steps[counter] = max(starts[counter], _Step.ANY)
            for inner in walk.blocks(statement):
                self._learn(inner)

    def _counter_of(self, loop: ir.While) -> ir.Var | None:
        """The variable that only this loop uses, and that changes only by a fixed amount at the end of each round."""
        match loop.body:
            case (*_, ir.Assign(var=var, value=ir.Binary(op=BinaryOp.ADD, left=ir.Read() as old, right=amount))):
                is_stepped = old.var is var and self._assignments[var] == 1 and self._of(amount) is _Step.NONE
                if is_stepped and var.type in _WORDS and _mentions((loop,))[var] == self._mentions[var]:
                    return var
        return None

    def _of(self, expr: ir.Expr) -> _Step:
        match expr:
            case ir.Read():
                return self._steps.get(expr.var, _Step.MAY_WRAP)
            case ir.Position(place=Place.THREAD | Place.GLOBAL):
                return _Step.ONE
            case ir.Position(place=Place.LANE | Place.WARP):
                # In a block with rows of 3, the lane is `(3 * y + x) & 31`.
                return _Step.ANY if self._is_one_row else _Step.MAY_WRAP
            case ir.Load():
                return _Step.MAY_WRAP if expr.memory in self._written else _Step.NONE
            case ir.Binary(op=BinaryOp.ADD | BinaryOp.SUBTRACT) if expr.type in _WORDS:
                return _sum(self._of(expr.left), self._of(expr.right))
            case ir.Assume() | ir.Convert() if expr.type in _WORDS and expr.operand.type in _WORDS:
                return self._of(expr.operand)
        step = max(map(self._of, walk.operands(expr)), default=_Step.NONE)
        if step is _Step.NONE:
            return step
        if expr.type in _WORDS and _cannot_wrap(expr):
            return max(step, _Step.ANY)
        return _Step.ANY if isinstance(expr, ir.Binary) and step is _Step.ONE else _Step.MAY_WRAP


def _mentions(block: ir.Block) -> Counter[ir.Var]:
    return Counter(var for statement in walk.statements(block) for var in walk.mentions(statement))


def _cannot_wrap(expr: ir.Expr) -> bool:
    if isinstance(expr, ir.Intrinsic):
        return expr.primitive.is_builtin and expr.primitive.name in ("min", "max", "clamp")
    return isinstance(expr, ir.Binary) and expr.op is BinaryOp.MULTIPLY


def _sum(left: _Step, right: _Step) -> _Step:
    return _Step.ANY if left is right is _Step.ONE else max(left, right)

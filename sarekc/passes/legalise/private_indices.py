"""Protects the indices of private arrays that lavapipe 22.3 may read after it has reused their register.

    a[i]      =>      a[own_index(i)]

That driver computes the place `a[i]` once, but fetches `i` anew at each access. If another variable starts with the
value of `i`, or the loop computes `i + 1` early, the two share a register, and a later access goes to the wrong
element. So such an index goes through a function, whose result shares its register with nothing. The test is
tests/traps/test_private_arrays.py.

A GPU's compiler keeps an array in registers only if it sees that unrolling makes every index a constant. So an index
that follows from loops of constant length is left bare, unless its register can be shared.
"""

from collections.abc import Iterator
from itertools import permutations

from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.operators import BinaryOp, Space
from sarekc.ir.types import Scalar
from sarekc.passes.legalise.indices import hidden, with_indices
from sarekc.passes.legalise.wrapping import converted
from sarekc.passes.rewriting import FunctionCache, transform

_ARITHMETIC = (ir.Const, ir.Read, ir.Binary, ir.Unary, ir.Convert)


def copy_private_indices(kernel: ir.Kernel, cache: FunctionCache | None = None) -> ir.Kernel:
    def change(body: ir.Block, owner: ir.Routine) -> ir.Block:
        if not owner.inventory.has(ir.Declare):
            return body
        indices = _PrivateIndices(body)
        return with_indices(
            owner,
            lambda memory, index: memory.space is Space.PRIVATE and indices.needs_own_register(index),
            lambda index: hidden(converted(index, Scalar.INT32), "own_index", Scalar.UINT32),
        )

    return transform(kernel, change, cache)


class _PrivateIndices:
    def __init__(self, body: ir.Block) -> None:
        self._changing = walk.assigned(body)
        # The variables that unrolling makes constant: counters, and those that are defined from counters.
        self._counters: dict[ir.Var, ir.For] = {}
        self._definitions: dict[ir.Var, ir.Expr] = {}
        self._shared: set[ir.Expr] = set()
        for statement in walk.statements(body):
            match statement:
                case ir.For() if self._is_unrollable(statement.first) and self._is_unrollable(statement.last):
                    self._counters[statement.var] = statement
                case ir.Let() if statement.value and statement.var not in self._changing:
                    self._define(statement.var, statement.value)
            self._shared.update(self._resolved(each) for each in self._copied(statement) if self._is_unrollable(each))

    def _define(self, var: ir.Var, value: ir.Expr) -> None:
        if self._is_unrollable(value):
            self._definitions[var] = self._resolved(value)

    def needs_own_register(self, index: ir.Expr) -> bool:
        """Unrolling an outer loop can leave one term of a sum as the whole index, so each term counts."""
        if not self._is_unrollable(index):
            return True
        whole = self._resolved(index)
        return any(self._may_be_shared(self._resolved(each)) for each in (whole, *walk.chained(BinaryOp.ADD, whole)))

    def _may_be_shared(self, value: ir.Expr) -> bool:
        loops = (self._counters.get(var) for var in walk.reads([value]))
        return value in self._shared and any(loop is None or loop.unroll != 0 for loop in loops)

    def _is_unrollable(self, expr: ir.Expr) -> bool:
        return all(isinstance(part, _ARITHMETIC) for part in walk.subexpressions(expr)) and all(
            var in self._counters or var in self._definitions for var in walk.reads([expr])
        )

    def _is_counter(self, expr: ir.Expr) -> bool:
        value = self._resolved(expr)
        return isinstance(value, ir.Read) and value.var in self._counters

    def _resolved(self, expr: ir.Expr) -> ir.Expr:
        return self._definitions.get(expr.var, expr) if isinstance(expr, ir.Read) else expr

    def _copied(self, statement: ir.Stmt) -> Iterator[ir.Expr]:
        """The values that may end up in the register of a variable that changes."""
        match statement:
            case ir.For():
                yield statement.first
            case ir.Let() | ir.Assign() if statement.value and statement.var in self._changing:
                yield statement.value
            case ir.Store() if statement.memory.space is Space.PRIVATE:
                yield statement.value
        for whole in walk.expressions(statement):
            for part in walk.subexpressions(whole):
                if isinstance(part, ir.Select):
                    yield from (part.then, part.otherwise)
                elif isinstance(part, (ir.Call, ir.MakeRecord, ir.MakeVariant)):
                    yield from walk.operands(part)
                elif isinstance(part, ir.Binary) and part.op in (BinaryOp.ADD, BinaryOp.SUBTRACT):
                    # `i + 1` is what the counter's register holds in the next round.
                    pairs = permutations((part.left, part.right))
                    yield from (counter for counter, step in pairs if _is_one(step) and self._is_counter(counter))


def _is_one(expr: ir.Expr) -> bool:
    return isinstance(expr, ir.Const) and abs(expr.value) == 1

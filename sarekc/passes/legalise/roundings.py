"""For a language that lets a driver rearrange float arithmetic, and has no way to forbid that.

    (a + b) - a      =>      rounded(a + b) - a

`rounded` is the target's own function. It returns its argument in a way that a driver cannot see through, at the cost
of an integer operation. Under `--fp strict` every result goes through it. Under `--fp contract` a result does only
where a driver would gain by rearranging, which is also where that does most harm: where terms cancel, constants
merge, or a factor can be taken out of a sum.
"""

from collections import defaultdict
from collections.abc import Iterator

from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.operators import COMPARISONS, BinaryOp
from sarekc.ir.target import FloatMode
from sarekc.ir.types import Scalar
from sarekc.passes.legalise.indices import hidden
from sarekc.passes.rewriting import FunctionCache, transform

_SUMS = frozenset({BinaryOp.ADD, BinaryOp.SUBTRACT})
_ROUNDING_BUILT_INS = frozenset({"fma", "sqrt", "rsqrt", "raw_exp2"})
# How many terms of an operand are looked at. A longer sum counts as one that may cancel.
_MOST_TERMS = 32


def keep_roundings(kernel: ir.Kernel, cache: FunctionCache | None = None) -> ir.Kernel:
    def change(body: ir.Block, owner: ir.Kernel | ir.Function) -> ir.Block:
        if owner.modes.fp is FloatMode.FAST or not any(map(_rounds, owner.inventory.of(ir.Binary, ir.Intrinsic))):
            return body
        if owner.modes.fp is FloatMode.STRICT:
            return walk.rewrite_block(body, _strictly)
        return walk.map_roots(body, _Contracted(owner).expression)

    return transform(kernel, change, cache)


def _rounded(value: ir.Expr) -> ir.Expr:
    return hidden(value, "rounded", Scalar.FLOAT32)


def _rounds(expr: ir.Expr) -> bool:
    is_call = (
        isinstance(expr, ir.Intrinsic) and expr.primitive.is_builtin and expr.primitive.name in _ROUNDING_BUILT_INS
    )
    return expr.type is Scalar.FLOAT32 and (is_call or isinstance(expr, ir.Binary))


def _strictly(expr: ir.Expr) -> ir.Expr:
    """A driver would also fold an operation with a zero, and multiply by the reciprocal of a constant divisor."""
    divisor = expr.right if isinstance(expr, ir.Binary) and expr.op is BinaryOp.DIVIDE else None

    def kept(operand: ir.Expr) -> ir.Expr:
        is_tempting = isinstance(operand, ir.Const) and (operand is divisor or operand.value == 0)
        return _rounded(operand) if is_tempting else operand

    return _rounded(walk.map_operands(expr, kept)) if _rounds(expr) else expr


class _Contracted:
    def __init__(self, routine: ir.Routine) -> None:
        self._values: defaultdict[ir.Var, list[ir.Expr]] = defaultdict(list)
        for statement in routine.inventory.of(ir.Let, ir.Assign):
            self._values[statement.var] += walk.expressions(statement)

    def expression(self, expr: ir.Expr) -> ir.Expr:
        new = walk.map_operands(expr, self.expression)
        if not (isinstance(expr, ir.Binary) and isinstance(new, ir.Binary) and expr.left.type is Scalar.FLOAT32):
            return new
        is_sum = expr.op in _SUMS or expr.op in COMPARISONS
        if expr.op in _SUMS and self._factors(expr.left) & self._factors(expr.right):
            new = ir.Binary(new.op, new.left, _rounded(new.right), new.type, new.span)
        if not self._invites_rearranging(expr, is_sum):
            return new
        first, second = (
            _rounded(side) if any(self._operations(old, is_sum)) else side
            for old, side in ((expr.left, new.left), (expr.right, new.right))
        )
        return ir.Binary(new.op, first, second, new.type, new.span)

    def _invites_rearranging(self, expr: ir.Binary, is_sum: bool) -> bool:
        left, right = (self._terms(side, is_sum) for side in (expr.left, expr.right))
        if left is None or right is None or None in left & right:
            return True
        operations = (expr, *self._operations(expr.left, is_sum), *self._operations(expr.right, is_sum))
        return bool(left & right) and (is_sum or any(each.op is BinaryOp.DIVIDE for each in operations))

    def _factors(self, expr: ir.Expr) -> set[ir.Expr | float]:
        """The operands of the products that a value may be the result of. A constant counts by its magnitude."""
        sides = (side for product in self._operations(expr, is_sum=False) for side in (product.left, product.right))
        return {abs(side.value) if isinstance(side, ir.Const) else side for side in sides}

    def _operations(self, expr: ir.Expr, is_sum: bool) -> Iterator[ir.Binary]:
        """The sums, or else the products and quotients, that a value may be the result of."""
        while isinstance(expr, ir.Unary):
            expr = expr.operand
        for value in self._values[expr.var] if isinstance(expr, ir.Read) else [expr]:
            if isinstance(value, ir.Binary) and (value.op in _SUMS) == is_sum:
                yield value

    def _terms(self, expr: ir.Expr, is_sum: bool) -> set[ir.Expr | None] | None:
        """A value and all that it is a sum or a product of, with None for any constant. None if there are too many."""
        found: set[ir.Expr | None] = set()
        pending = [expr]
        while pending and len(found) <= _MOST_TERMS:
            term = pending.pop()
            if isinstance(term, ir.Unary):
                pending.append(term.operand)
            elif (key := None if isinstance(term, ir.Const) else term) not in found:
                found.add(key)
                pending += [side for each in self._operations(term, is_sum) for side in (each.left, each.right)]
        return None if pending else found

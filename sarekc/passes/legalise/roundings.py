"""For a language that lets a driver rearrange float arithmetic, and has no way to forbid that.

    (a + b) - a      =>      rounded(a + b) - a

`rounded` is the target's own function. It returns its argument in a way that a driver cannot see through, at the cost
of an integer operation. Under `--fp strict` every result goes through it. Under `--fp contract` a result does only
where a driver would gain by rearranging, which is also where that does most harm: where terms cancel, constants
merge, or a factor can be taken out of a sum. A driver sees those through calls, records and arrays, so this does too.
"""

from collections.abc import Iterator

from sarekc.analysis.facts import routines_of
from sarekc.analysis.origins import Origins, Part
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
    def strictly(body: ir.Block, owner: ir.Kernel | ir.Function) -> ir.Block:
        return (
            walk.rewrite_block(body, _strictly)
            if owner.modes.fp is FloatMode.STRICT and _has_roundings(owner)
            else body
        )

    kernel = transform(kernel, strictly, cache)
    if not any(each.modes.fp is FloatMode.CONTRACT and _has_roundings(each) for each in routines_of([kernel])):
        return kernel
    contracted = _Contracted(kernel)

    def where_invited(body: ir.Block, owner: ir.Kernel | ir.Function) -> ir.Block:
        """A strict function needs this too, since its caller may give it a sum."""
        return body if owner.modes.fp is FloatMode.FAST else walk.map_roots(body, contracted.expression)

    # What a function needs depends on its callers, so kernels cannot share the result.
    return transform(kernel, where_invited, None)


def _has_roundings(routine: ir.Routine) -> bool:
    return any(map(_rounds, routine.inventory.of(ir.Binary, ir.Intrinsic)))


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


def _as_binary(expr: ir.Expr) -> ir.Binary | None:
    """A driver may take an `fma` apart."""
    if isinstance(expr, ir.Intrinsic) and _rounds(expr) and expr.primitive.name == "fma":
        first, second, addend = expr.arguments
        product = ir.Binary(BinaryOp.MULTIPLY, first, second, Scalar.FLOAT32, expr.span)
        return ir.Binary(BinaryOp.ADD, product, addend, Scalar.FLOAT32, expr.span)
    return expr if isinstance(expr, ir.Binary) and _rounds(expr) else None


class _Contracted:
    def __init__(self, kernel: ir.Kernel) -> None:
        self._origins = Origins(kernel)

    def expression(self, expr: ir.Expr) -> ir.Expr:
        new = walk.map_operands(expr, self.expression)
        if not (isinstance(expr, ir.Binary) and isinstance(new, ir.Binary) and expr.left.type is Scalar.FLOAT32):
            return new
        is_sum = expr.op in _SUMS or expr.op in COMPARISONS
        hides_left, hides_right = (
            self._origins.of(side) is None or any(self._operations(side, is_sum)) for side in (expr.left, expr.right)
        )
        if (hides_left or hides_right) and not self._invites_rearranging(expr, is_sum):
            hides_left = hides_right = False
        if expr.op in _SUMS and self._factors(expr.left) & self._factors(expr.right):
            hides_right = True
        left, right = _rounded(new.left) if hides_left else new.left, _rounded(new.right) if hides_right else new.right
        return ir.Binary(new.op, left, right, new.type, new.span) if hides_left or hides_right else new

    def _invites_rearranging(self, expr: ir.Binary, is_sum: bool) -> bool:
        left, right = (self._terms(side, is_sum) for side in (expr.left, expr.right))
        if left is None or right is None or None in left & right:
            return True
        operations = (expr, *self._operations(expr.left, is_sum), *self._operations(expr.right, is_sum))
        return bool(left & right) and (is_sum or any(each.op is BinaryOp.DIVIDE for each in operations))

    def _factors(self, expr: ir.Expr) -> set[Part | float]:
        """The operands of the products that a value may be the result of. A constant counts by its magnitude."""
        sides = (side for product in self._operations(expr, is_sum=False) for side in (product.left, product.right))
        parts = (part for side in sides for part in self._origins.of(side) or [Part(side)])
        return {abs(part.whole.value) if isinstance(part.whole, ir.Const) else part for part in parts} - {0}

    def _operations(self, expr: ir.Expr, is_sum: bool) -> Iterator[ir.Binary]:
        """The sums, or else the products and quotients, that a value may be the result of."""
        for part in self._origins.of(expr) or ():
            if (operation := _as_binary(part.whole)) and (operation.op in _SUMS) == is_sum:
                yield operation

    def _terms(self, expr: ir.Expr, is_sum: bool) -> set[Part | None] | None:
        """A value and all that it is a sum or a product of, with None for any constant. None if there are too many."""
        found: set[Part | None] = set()
        terms = [expr]
        for term in terms:
            if (origins := self._origins.of(term)) is None or len(terms) > _MOST_TERMS:
                return None
            found |= {None if isinstance(part.whole, ir.Const) else part for part in origins}
            sides = (side for each in self._operations(term, is_sum) for side in (each.left, each.right))
            terms += [side for side in dict.fromkeys(sides) if side not in terms]
        return found

"""Prints unary and binary operators so that their edge cases come out the same on every target."""

from collections.abc import Callable
from dataclasses import replace

from sarekc.backends.contraction import Contraction, Fma
from sarekc.backends.printer.precedence import Code, call, infix, prefix, spell
from sarekc.backends.printer.scalars import Scalars
from sarekc.backends.target import signed_of, unsigned_of
from sarekc.ir import arithmetic, build
from sarekc.ir import nodes as ir
from sarekc.ir.operators import COMPARISONS, DIVISIONS, RING, SHIFTS, BinaryOp, Place, UnaryOp
from sarekc.ir.target import FloatMode
from sarekc.ir.types import Scalar

_SYMBOLS = {
    BinaryOp.REMAINDER: "%",
    BinaryOp.BIT_AND: "&",
    BinaryOp.BIT_OR: "|",
    BinaryOp.BIT_XOR: "^",
    BinaryOp.SHIFT_LEFT: "<<",
    BinaryOp.SHIFT_RIGHT_LOGICAL: ">>",
    BinaryOp.SHIFT_RIGHT_ARITHMETIC: ">>",
    BinaryOp.EQUAL: "==",
    BinaryOp.NOT_EQUAL: "!=",
}
_UNARY_SYMBOLS = {UnaryOp.NEGATE: "-", UnaryOp.NOT: "!", UnaryOp.BIT_NOT: "~"}
_BITWISE = frozenset({BinaryOp.BIT_AND, BinaryOp.BIT_OR, BinaryOp.BIT_XOR})
_UNSIGNED = (Scalar.UINT32, Scalar.UINT64)


class Operators:
    """Signed arithmetic that must wrap is done in unsigned, with one cast back for the whole tree.

    C converts the other operand of an unsigned one, so `a * b + 1` reads `(int)((unsigned)a * b + 1u)`.
    """

    def __init__(self, scalars: Scalars, mode: FloatMode, code: Callable[[ir.Expr], Code]) -> None:
        self._scalars = scalars
        self._dialect = scalars.dialect
        self._mode = mode
        self._code = code
        self.contraction = Contraction()

    def unary(self, expr: ir.Unary) -> Code:
        if self.is_done_unsigned(expr):
            return self._scalars.recast(self.unsigned(expr), expr.type)
        operand = self._code(expr.operand)
        if expr.op is UnaryOp.NOT and operand.symbol == "!=" and operand.text.endswith(" != 0"):
            return Code(operand.text.removesuffix("!= 0") + "== 0", operand.level, "==")
        return prefix(_UNARY_SYMBOLS[expr.op], operand)

    def binary(self, expr: ir.Binary) -> Code:
        self._note_literal_zero(expr)
        expr = _without_division(expr)
        op, type_ = expr.op, expr.type
        if type_.is_float:
            return self._float(expr)
        if self.is_done_unsigned(expr):
            return self._scalars.recast(self.unsigned(expr), type_)
        if op is BinaryOp.SHIFT_RIGHT_ARITHMETIC and not type_.is_signed:
            signed = self._scalars.recast(self._code(expr.left), signed_of(type_))
            return self._scalars.recast(infix(signed, ">>", self._right(expr)), type_)
        if self._needs_support(expr):
            template = "divide" if op is BinaryOp.DIVIDE else "remainder"
            function = self._scalars.support("numbers", template, f"{template}_{type_}", type=type_)
            return call(function, self._code(expr.left), self._code(expr.right))
        left = self._operand(expr.left, op)
        return infix((left.uncast or left) if _compares_as_unsigned(expr) else left, _symbol(op), self._right(expr))

    def update(self, expr: ir.Binary) -> tuple[str, Code] | None:
        """The operator and the right side with which to print `x = x op e` as `x op= e`, if that means the same."""
        self._note_literal_zero(expr)
        expr = _without_division(expr)
        op, type_ = expr.op, expr.type
        if type_.is_float:
            is_infix = (self._mode, op, type_) not in self._dialect.float_operators and self._fused(expr) is None
            return (op.value, self._code(expr.right)) if is_infix else None
        if type_ is Scalar.BOOL or self._needs_support(expr):
            return None
        if self.is_done_unsigned(expr):
            return (op.value, self.unsigned(expr.right)) if op in RING else None
        if op is BinaryOp.SHIFT_RIGHT_ARITHMETIC and not type_.is_signed:
            return None
        return _symbol(op), self._right(expr)

    def is_done_unsigned(self, expr: ir.Expr) -> bool:
        if not isinstance(expr, (ir.Binary, ir.Unary)) or not expr.type.is_signed:
            return False
        if expr.op is BinaryOp.SHIFT_RIGHT_LOGICAL:
            return True
        if expr.op is BinaryOp.REMAINDER:
            return expr.plain and not self._dialect.has_signed_remainder and _without_division(expr) is expr
        if self._dialect.signed_overflow_wraps:
            return False
        return expr.op is BinaryOp.SHIFT_LEFT or (not expr.plain and (expr.op in RING or expr.op is UnaryOp.NEGATE))

    def unsigned(self, expr: ir.Expr) -> Code:
        """The bits of a signed integer, as an unsigned."""
        type_ = unsigned_of(build.scalar_type(expr))
        if isinstance(expr, ir.Const):
            return self._scalars.literal(arithmetic.wrap(int(expr.value), type_), type_)
        if not self.is_done_unsigned(expr):
            code = self._code(expr)
            if isinstance(expr, ir.Position) and code.uncast and not self._dialect.has_wide_positions:
                return code.uncast
            return self._scalars.recast(code, type_)
        if isinstance(expr, ir.Unary):
            return infix(self._scalars.literal(0, type_), "-", self.unsigned(expr.operand))
        assert isinstance(expr, ir.Binary)
        if expr.op in SHIFTS:
            return infix(self.unsigned(expr.left), _symbol(expr.op), self._right(expr))
        if expr.op is BinaryOp.REMAINDER:
            return infix(self.unsigned(expr.left), "%", self.unsigned(expr.right))
        left_is_free, right_is_free = (
            isinstance(e, ir.Const) or self.is_done_unsigned(e) for e in (expr.left, expr.right)
        )
        left = self.unsigned(expr.left) if left_is_free or not right_is_free else self._code(expr.left)
        right = self.unsigned(expr.right) if right_is_free else self._code(expr.right)
        return infix(left, expr.op.value, right)

    def _note_literal_zero(self, expr: ir.Binary) -> None:
        """NVRTC warns of `x / 0.0f` and `n >= 0u`. Folding them could give it a constant expression that it refuses."""
        match expr.op:
            case BinaryOp.DIVIDE | BinaryOp.REMAINDER:
                is_suspect = _is_zero(expr.right)
            case BinaryOp.LESS | BinaryOp.GREATER_EQUAL:
                is_suspect = _is_zero(expr.right) and expr.right.type in _UNSIGNED
            case BinaryOp.GREATER | BinaryOp.LESS_EQUAL:
                is_suspect = _is_zero(expr.left) and expr.left.type in _UNSIGNED
            case _:
                is_suspect = False
        if is_suspect:
            self._scalars.unit.needs.add("literal_zero")

    def _needs_support(self, expr: ir.Binary) -> bool:
        if expr.op not in DIVISIONS or expr.plain or not expr.type.is_signed:
            return False
        if expr.op is BinaryOp.REMAINDER and not self._dialect.has_signed_remainder:
            return True
        return not isinstance(expr.right, ir.Const) or expr.right.value in (0, -1)

    def _operand(self, operand: ir.Expr, op: BinaryOp) -> Code:
        if op in _BITWISE and isinstance(operand, ir.Const):
            return self._scalars.literal(operand.value, operand.type, hexadecimal=operand.value > 63)
        return self._code(operand)

    def _right(self, expr: ir.Binary) -> Code:
        if expr.op not in SHIFTS:
            return self._operand(expr.right, expr.op)
        mask = expr.type.bits - 1
        if isinstance(expr.right, ir.Const):
            return Code(str(int(expr.right.value) & mask))
        count, count_type = self._code(expr.right), build.scalar_type(expr.right)
        if count_type.bits == 64:
            count, count_type = self._scalars.cast(count, Scalar.INT32), Scalar.INT32
        if expr.plain or self._dialect.masks_shift_counts:
            return count
        return infix(count, "&", self._scalars.literal(mask, count_type))

    def _float(self, expr: ir.Binary) -> Code:
        if fused := self._fused(expr):
            return call("fma", *map(self._code, fused))
        left, right = self._code(expr.left), self._code(expr.right)
        spelling = self._dialect.float_operators.get((self._mode, expr.op, expr.type))
        return spell(spelling, [left, right]) if spelling else infix(left, expr.op.value, right)

    def _fused(self, expr: ir.Binary) -> Fma | None:
        is_ours_to_fuse = self._dialect.needs_precise and self._mode is not FloatMode.STRICT
        return self.contraction.fma_for(expr) if is_ours_to_fuse else None


def _is_zero(expr: ir.Expr) -> bool:
    while isinstance(expr, ir.Assume):
        expr = expr.operand
    return isinstance(expr, ir.Zero) or (isinstance(expr, ir.Const) and expr.value == 0)


def _without_division(expr: ir.Binary) -> ir.Binary:
    """A plain division by a power of two as a shift or a mask. A target's compiler may not see that it has no sign."""
    right = expr.right
    if expr.op not in DIVISIONS or not (expr.plain and expr.type.is_signed):
        return expr
    if not isinstance(right, ir.Const) or right.value < 1 or int(right.value).bit_count() != 1:
        return expr
    if expr.op is BinaryOp.REMAINDER:
        return replace(expr, op=BinaryOp.BIT_AND, right=replace(right, value=right.value - 1))
    count = build.int32(int(right.value).bit_length() - 1, expr.span)
    return replace(expr, op=BinaryOp.SHIFT_RIGHT_ARITHMETIC, right=count)


def _compares_as_unsigned(expr: ir.Binary) -> bool:
    """Whether it compares a position that fits an int32 with a constant, so that the position needs no cast."""
    left, right = expr.left, expr.right
    if expr.op not in COMPARISONS or not isinstance(left, ir.Position) or not isinstance(right, ir.Const):
        return False
    least = 0 if expr.op in (BinaryOp.EQUAL, BinaryOp.NOT_EQUAL) else 1
    return left.place in (Place.THREAD, Place.BLOCK) and right.value >= least


def _symbol(op: BinaryOp) -> str:
    return _SYMBOLS.get(op, op.value)

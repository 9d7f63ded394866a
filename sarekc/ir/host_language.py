"""Defines what a host may compute before a launch: in a grid, a temporary's length or a pipeline's argument.

Lowering refuses whatever `as_host_expr` refuses. The manifest, the Python evaluator and the C header each match on
`HostExpr` exhaustively, so a new kind of node is a type error until all three handle it. Tests run every operator and
every call through them, and hold the manifest's schema, the manual and the registry to the same lists.
"""

import math
from collections.abc import Iterable
from types import MappingProxyType

from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import RING, BinaryOp, Place
from sarekc.ir.target import FloatMode
from sarekc.ir.types import FLOATS, Record, Variant

HostExpr = (
    ir.Const | ir.Read | ir.Length | ir.Measure | ir.Position | ir.Unary | ir.Binary | ir.Select | ir.Convert
    | ir.Bitcast | ir.MakeRecord | ir.Field | ir.MakeVariant | ir.HasTag | ir.Payload | ir.Intrinsic
)  # fmt: skip
"""A `Read` is of a parameter, a `Position` is one of `HOST_PLACES`, and an `Intrinsic` is one of `HOST_CALLS`."""

GRID_PLACES = frozenset({Place.BLOCK_DIM, Place.WARP_SIZE})
"""The positions that a kernel's grid may read. A pipeline's own expressions have no block, and may read none."""

HOST_PLACES = GRID_PLACES | {Place.GRID_DIM, Place.MULTIPROCESSORS}
"""Only the expressions of a fast entry read the other two. There, `grid_dim_*` is the portable launch's grid."""

C_LIBRARY_CALLS = MappingProxyType(
    {
        **dict.fromkeys(["sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"], 1),
        **dict.fromkeys(["exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "cbrt", "erf"], 1),
        **dict.fromkeys(["floor", "ceil", "round", "trunc", "fabs"], 1),
        **dict.fromkeys(["atan2", "pow", "hypot", "copysign", "fmod"], 2),
    }
)
"""Each is C's function of that name on doubles, rounded to the type. The value is its number of arguments."""

HOST_CALLS = frozenset(
    {"min", "max", "abs", "clamp", "popcount", "clz", "ctz", "mul_hi", "powint", "rsqrt", "fma", "is_nan", "is_finite"}
    | C_LIBRARY_CALLS.keys()
)
_EXACT_CALLS = frozenset(
    {"floor", "ceil", "round", "trunc", "fabs", "abs", "copysign", "min", "max", "clamp", "is_nan", "is_finite"}
)


def as_host_expr(expr: ir.Expr) -> HostExpr | None:
    """The node as a host sees it, or None if a host cannot compute it. Its operands are not examined.

    The zero of a record or a variant becomes a construction from the zeros of its parts.
    """
    match expr:
        case ir.Zero(type=Record() | Variant() as type_):
            return as_host_expr(build.zero_by_members(type_, expr.span))
        case ir.Position():
            return expr if expr.place in HOST_PLACES else None
        case ir.Intrinsic():
            return expr if expr.primitive.is_builtin and expr.primitive.name in HOST_CALLS else None
        case _:
            return expr if isinstance(expr, HostExpr) else None


def rounded_differently_on_device(formula: ir.Expr, mode: FloatMode) -> ir.Expr | None:
    """The first part of a host formula for which a device may get another value than the host, if there is one."""
    return loosely_rounded(walk.subexpressions(formula), mode)


def loosely_rounded(parts: Iterable[ir.Expr], mode: FloatMode) -> ir.Expr | None:
    """The first of all the parts of a computation for which two translations of it may get different values.

    A sum or a product is rounded alike everywhere, but outside strict mode two of them may be fused or reordered.
    """
    roundings = 0
    for part in parts:
        if any(operand.type in FLOATS for operand in walk.operands(part)):
            roundings += isinstance(part, ir.Binary) and part.op in RING
            if _is_approximate(part) or (roundings > 1 and mode is not FloatMode.STRICT):
                return part
    return None


def _is_approximate(operation: ir.Expr) -> bool:
    match operation:
        case ir.Binary(op=BinaryOp.DIVIDE, right=divisor):
            return not (isinstance(divisor, ir.Const) and math.frexp(abs(divisor.value))[0] == 0.5)
        case ir.Intrinsic():
            return operation.primitive.name not in _EXACT_CALLS
    return False

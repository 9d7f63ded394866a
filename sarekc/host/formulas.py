"""Turns a host expression into a formula: the tree of named operations that the manifest and the C header print."""

from typing import assert_never

from sarekc.diagnostics.diagnostic import error
from sarekc.frozen import unique
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.grids import covering_blocks
from sarekc.ir.host_language import HostExpr, as_host_expr
from sarekc.ir.operators import BinaryOp, UnaryOp
from sarekc.ir.types import Scalar


@unique
class Formula:
    """One operation of a host, applied to its arguments.

    `op` is the operation's name in the manifest, and docs/embedding.md lists them. `source` gives the type, and the
    details that the name leaves out, such as a constant's value or a field's index. The arguments are the operands of
    `source`, except that those of `cover` are a positive width and the lengths to cover.
    """

    op: str
    arguments: tuple["Formula", ...]
    source: HostExpr


def formula_of(expr: ir.Expr) -> Formula:
    if (source := as_host_expr(expr)) is None:
        raise error("unsupported", "a host cannot compute this before the launch", expr.span)
    if isinstance(source, ir.Select) and (cover := _covered(source)):
        return Formula("cover", tuple(map(formula_of, cover)), source)
    return Formula(_operation_name(source), tuple([formula_of(operand) for operand in walk.operands(source)]), source)


def _operation_name(source: HostExpr) -> str:
    match source:
        case ir.Const():
            name = "const"
        case ir.Read():
            name = "param"
        case ir.Length():
            name = "length"
        case ir.Measure():
            name = source.quantity.value
        case ir.Position():
            name = source.place.value
        case ir.Unary() | ir.Binary():
            name = "neg" if source.op is UnaryOp.NEGATE else source.op.value
        case ir.Select():
            name = "if"
        case ir.Convert():
            name = "convert"
        case ir.Bitcast():
            name = "bitcast"
        case ir.MakeRecord():
            name = "record"
        case ir.Field():
            name = "field"
        case ir.MakeVariant():
            name = "variant"
        case ir.HasTag():
            name = "has_tag"
        case ir.Payload():
            name = "payload"
        case ir.Intrinsic():
            name = "call"
        case _:
            assert_never(source)
    return name


def _covered(expr: ir.Select) -> list[ir.Expr] | None:
    """The width and the lengths, if this has a default grid's form, which is quadratic in the number of lengths."""
    match expr:
        case ir.Select(
            condition=ir.Binary(op=BinaryOp.GREATER, left=longest),
            then=ir.Binary(left=ir.Binary(op=BinaryOp.DIVIDE, right=width)),
            type=Scalar.INT32,
        ) if longest.type is Scalar.INT32 and _is_positive(width):
            lengths: list[ir.Expr] = []
            rest: ir.Expr = longest
            while isinstance(rest, ir.Select):
                lengths.append(rest.then)
                rest = rest.otherwise
            readings: list[list[ir.Expr]] = [[*lengths, rest], [longest]]
            for candidates in readings:
                if covering_blocks(candidates, width, expr.span) == expr:
                    return [width, *candidates]
    return None


def _is_positive(width: ir.Expr) -> bool:
    """Readers round a `cover` up in their own ways, which agree with `ceil_div` only for a positive divisor."""
    return isinstance(width, ir.Position) or (isinstance(width, ir.Const) and width.value > 0)

"""Restates the expressions that a host evaluates in a small vocabulary, which the manifest and the header share."""

from sarekc.analysis.facts import covering_blocks
from sarekc.diagnostics.diagnostic import error
from sarekc.frozen import unique
from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp, Place, UnaryOp
from sarekc.ir.types import Record, Scalar, Variant


@unique
class Formula:
    """docs/embedding.md lists the operations. `source` gives the type, and what a leaf or a projection names."""

    op: str
    arguments: tuple["Formula", ...]
    source: ir.Expr


def formula_of(expr: ir.Expr) -> Formula:
    def node(op: str, *operands: ir.Expr) -> Formula:
        return Formula(op, tuple(map(formula_of, operands)), expr)

    match expr:
        case ir.Const():
            return node("const")
        case ir.Read():
            return node("param")
        case ir.Length():
            return node("length")
        case ir.Position(place=Place.BLOCK_DIM | Place.WARP_SIZE):
            return node(expr.place.value)
        case ir.Unary():
            return node("neg" if expr.op is UnaryOp.NEGATE else expr.op.value, expr.operand)
        case ir.Binary():
            return node(expr.op.value, expr.left, expr.right)
        case ir.Select():
            cover = _covered(expr)
            return node("cover", *cover) if cover else node("if", expr.condition, expr.then, expr.otherwise)
        case ir.Convert() | ir.Bitcast():
            return node("convert" if isinstance(expr, ir.Convert) else "bitcast", expr.operand)
        case ir.MakeRecord():
            return node("record", *expr.members)
        case ir.Field():
            return node("field", expr.record)
        case ir.MakeVariant():
            return node("variant") if expr.payload is None else node("variant", expr.payload)
        case ir.HasTag() | ir.Payload():
            return node("has_tag" if isinstance(expr, ir.HasTag) else "payload", expr.variant)
        case ir.Zero(type=Record() | Variant() as type_):
            return formula_of(build.spelt_out_zero(type_, expr.span))
        case ir.Intrinsic() if expr.primitive.is_builtin:
            return node("call", *expr.arguments)
        case _:
            raise error("unsupported", "a host cannot compute this before the launch", expr.span)


def _covered(expr: ir.Select) -> list[ir.Expr] | None:
    """The width and the lengths of a default grid, whose own tree is quadratic in the number of lengths."""
    match expr:
        case ir.Select(
            condition=ir.Binary(op=BinaryOp.GREATER, left=longest),
            then=ir.Binary(left=ir.Binary(op=BinaryOp.DIVIDE, right=width)),
            type=Scalar.INT32,
        ) if longest.type is Scalar.INT32 and width.type is Scalar.INT32:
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

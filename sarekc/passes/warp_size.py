"""Makes `warp_size` a constant for a target whose warps have one width, and folds what follows from that."""

from dataclasses import replace

from sarekc.analysis.facts import uses_warps
from sarekc.ir import arithmetic, build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import Place
from sarekc.ir.types import Scalar


def fix_warp_size(kernel: ir.Kernel, width: int) -> ir.Kernel:
    """A kernel with its own `warp` has had this done by lowering."""
    if kernel.warp is not None or not uses_warps(kernel):
        return kernel
    return replace(kernel, body=_Folder(width, kernel.body).block(kernel.body), warp=width)


class _Folder:
    def __init__(self, width: int, body: ir.Block) -> None:
        self._width = width
        self._constants: dict[ir.Var, ir.Const] = {}
        self._changing = walk.assigned(body)
        for statement in walk.statements(body):
            if isinstance(statement, ir.Native):
                self._changing.update(walk.mentions(statement))

    def block(self, block: ir.Block) -> ir.Block:
        kept: list[ir.Stmt] = []
        for old in block:
            statement = walk.map_expressions(old, lambda expr: walk.rewrite(expr, self._fold))
            if isinstance(statement, ir.If) and isinstance(statement.condition, ir.Const):
                kept += self.block(statement.then if statement.condition.value else statement.otherwise)
            elif (
                isinstance(statement, ir.Let)
                and isinstance(statement.value, ir.Const)
                and statement is not old
                and statement.var not in self._changing
            ):
                self._constants[statement.var] = statement.value
            else:
                kept.append(walk.map_blocks(statement, self.block))
        return tuple(kept)

    def _fold(self, expr: ir.Expr) -> ir.Expr:
        match expr:
            case ir.Position(place=Place.WARP_SIZE):
                return build.int32(self._width, expr.span)
            case ir.Read():
                return self._constants.get(expr.var, expr)
            case ir.Binary() if isinstance(expr.left, ir.Const) or isinstance(expr.right, ir.Const):
                folded = build.binary(expr.op, expr.left, expr.right, expr.span, expr.plain)
                return expr if isinstance(folded, ir.Binary) and folded.left is expr.left else folded
            case ir.Select() if isinstance(expr.condition, ir.Const):
                return expr.then if expr.condition.value else expr.otherwise
            case ir.Convert() if isinstance(expr.operand, ir.Const):
                return build.convert(expr.operand, expr.type, expr.span)
            case ir.Intrinsic() if expr.primitive.is_builtin and expr.type is Scalar.INT32 and expr.primitive.evaluate:
                values = [argument.value for argument in expr.arguments if isinstance(argument, ir.Const)]
                if len(values) == len(expr.arguments) and (value := expr.primitive.evaluate(*values)) is not None:
                    return ir.Const(arithmetic.convert(value, Scalar.INT32), Scalar.INT32, expr.span)
        return expr

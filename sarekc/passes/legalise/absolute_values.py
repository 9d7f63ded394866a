"""Works round NVIDIA's compilers, which take an absolute value to be non-negative, although `abs min_int` is not.

They find an absolute value in many forms, and through helpers. The usual ones, such as `if x < 0 then -x else x` and
`(x lxor s) - s`, need either a negation or a mask of the sign, so this pass hides those two from them. It does not
protect the others, such as `if a < b then b - a else a - b` where only they can see that `b` is zero.

    -x            =>      negate(x)           which the target implements in a way that they do not see through
    x asr 31      =>      sign_mask(x)

That is so in CUDA 13.0, and in the OpenCL and Vulkan of driver 580. The test is in tests/traps/integers.sarek.
"""

from functools import cache as cached

from sarekc.ir import nodes as ir
from sarekc.ir.arithmetic import wrap
from sarekc.ir.operators import BinaryOp, UnaryOp
from sarekc.ir.types import Scalar
from sarekc.passes.rewriting import FunctionCache, replace_expressions

_SIGNED_WORDS = (Scalar.INT32, Scalar.INT64)
HIDDEN_OPERATIONS = {(f"{name}_{type_}", type_): name for name in ("negate", "sign_mask") for type_ in _SIGNED_WORDS}
"""The built-ins that this pass calls, which a target must implement, and the operation of each."""


def hide_absolute_values(kernel: ir.Kernel, cache: FunctionCache | None = None) -> ir.Kernel:
    """An operation that is `plain` cannot be given the least integer, and stays as it is."""

    def rule(expr: ir.Unary | ir.Binary) -> ir.Expr:
        if expr.type not in _SIGNED_WORDS:
            return expr
        match expr:
            case (
                ir.Unary(UnaryOp.NEGATE, operand)
                | ir.Binary(BinaryOp.SUBTRACT, ir.Const(0), operand)
                | ir.Binary(BinaryOp.MULTIPLY, operand, ir.Const(-1))
                | ir.Binary(BinaryOp.MULTIPLY, ir.Const(-1), operand)
            ) if not expr.plain:
                return ir.Intrinsic(_negate(expr.type), (operand,), expr.type, expr.span)
            case ir.Binary(BinaryOp.SHIFT_RIGHT_ARITHMETIC, operand, ir.Const(count)) if count == expr.type.bits - 1:
                return ir.Intrinsic(_sign_mask(expr.type), (operand,), expr.type, expr.span)
        return expr

    return replace_expressions(kernel, cache, (ir.Unary, ir.Binary), rule)


@cached
def _negate(type_: Scalar) -> ir.Primitive:
    return ir.Primitive(f"negate_{type_}", type_, {}, lambda x: wrap(-x, type_), None, is_builtin=True, overload=type_)


@cached
def _sign_mask(type_: Scalar) -> ir.Primitive:
    return ir.Primitive(f"sign_mask_{type_}", type_, {}, lambda x: -(x < 0), None, is_builtin=True, overload=type_)

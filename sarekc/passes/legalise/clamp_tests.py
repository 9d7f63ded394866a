"""Works round NVIDIA's assembler, which miscompiles a test of whether a clamp at zero gave its operand or bound.

For sm_90 it makes one instruction of `max (min x top) 0`, however that is written. If the result is then compared with
`x` or `top`, it takes the answer from a flag of that instruction, which means something else. So an equality whose
operand may come from such a clamp is written in a way that the assembler does not recognise, and that costs no more.

    let y = max(min(x, 255), 0)
    if (y = x) ...                   =>      if (differing_bits(y, x) = 0) ...

A value is followed through variables, data, sums, conversions and calls, and through memory, since the vendor's
compiler forwards a store to a later load. The fault is in CUDA 13.0, and in the OpenCL of driver 580. The test is
tests/traps/test_clamp_tests.py.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache as cached

from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.arithmetic import wrap
from sarekc.ir.operators import COMPARISONS, BinaryOp
from sarekc.ir.types import INTEGERS, Scalar
from sarekc.passes.rewriting import FunctionCache, replace_expressions

DIFFERING_BITS = [(f"differing_bits_{type_}", type_) for type_ in INTEGERS]
"""The built-ins that this pass calls, which a target must implement."""

_EQUALITIES = (BinaryOp.EQUAL, BinaryOp.NOT_EQUAL)
_CHOICES = ("min", "max", "clamp")
_CARRIERS = (
    ir.Convert, ir.Bitcast, ir.Reinterpret, ir.Unary, ir.MakeRecord, ir.Field, ir.MakeVariant, ir.Payload,
    ir.MakeVector, ir.Lane,
)  # fmt: skip

# A function stands for its result, and None for a clamp at zero.
_Holder = ir.Var | ir.Memory | ir.Function | None


def hide_clamp_tests(kernel: ir.Kernel, cache: FunctionCache | None = None) -> ir.Kernel:
    """What becomes of a function depends on its callers, so `cache` is not used."""
    routines: list[ir.Kernel | ir.Function] = [kernel, *walk.called_functions([kernel.body])]
    if not any(_is_equality(expr) for routine in routines for expr in routine.inventory.of(ir.Binary)):
        return kernel
    clamped = _reached_by_clamps(routines)

    def rule(expr: ir.Binary) -> ir.Expr:
        if not _is_equality(expr) or all(clamped.isdisjoint(_sources(side)) for side in (expr.left, expr.right)):
            return expr
        type_ = expr.left.type
        assert isinstance(type_, Scalar)
        bits = ir.Intrinsic(_differing_bits(type_), (expr.left, expr.right), type_, expr.span)
        return ir.Binary(expr.op, bits, ir.Const(0, type_, expr.span), expr.type, expr.span)

    return replace_expressions(kernel, None, (ir.Binary,), rule)


def _is_equality(expr: ir.Binary) -> bool:
    return expr.op in _EQUALITIES and expr.left.type in INTEGERS


def _reached_by_clamps(routines: list[ir.Kernel | ir.Function]) -> set[_Holder]:
    receivers: defaultdict[_Holder, list[_Holder]] = defaultdict(list)
    for routine in routines:
        flows = [*_flows(routine, routine.inventory.statements)]
        for call in routine.inventory.of(ir.Call):
            flows += zip(call.function.parameters, call.arguments, strict=True)
        for holder, value in flows:
            for source in _sources(value):
                receivers[source].append(holder)
        for copy in routine.inventory.of(ir.Copy):
            receivers[copy.source.storage].append(copy.destination.storage)
        zeroed = {holder for holder, value in flows if _is_zero(value)}
        for branch in routine.inventory.of(ir.If):
            if _tests_sign(branch.condition):
                chosen = _flows(routine, [*branch.then, *branch.otherwise])
                receivers[None] += [holder for holder, _ in chosen if holder in zeroed]
    reached: set[_Holder] = set()
    pending: list[_Holder] = [None]
    while pending:
        if (holder := pending.pop()) not in reached:
            reached.add(holder)
            pending += receivers[holder]
    return reached


def _flows(routine: ir.Kernel | ir.Function, statements: list[ir.Stmt]) -> Iterator[tuple[_Holder, ir.Expr]]:
    for statement in statements:
        if isinstance(statement, (ir.Let, ir.Assign)) and statement.value is not None:
            yield statement.var, statement.value
        elif isinstance(statement, ir.Store):
            yield statement.memory.storage, statement.value
        elif isinstance(statement, ir.Return) and isinstance(routine, ir.Function):
            yield from ((routine, value) for value in walk.expressions(statement))


def _sources(value: ir.Expr) -> Iterator[_Holder]:
    """What a value may be, up to a constant, once the vendor's compiler has simplified it."""
    pending = [value]
    while pending:
        match expr := pending.pop():
            case ir.Read():
                yield expr.var
            case ir.Load():
                yield expr.memory.storage
            case ir.Call():
                yield expr.function
            case ir.Select(condition, then, otherwise):
                # The other side of a clamp is not a new sum, as it is in `ceil_div`.
                sides = ((then, otherwise), (otherwise, then))
                if _tests_sign(condition) and any(_is_zero(a) and not isinstance(b, ir.Binary) for a, b in sides):
                    yield None
                pending += (then, otherwise)
            case ir.Intrinsic() if expr.primitive.name in _CHOICES:
                if expr.primitive.name != "min" and any(map(_is_zero, expr.arguments)):
                    yield None
                pending += expr.arguments
            case ir.Binary(BinaryOp.ADD | BinaryOp.SUBTRACT | BinaryOp.BIT_XOR):
                pending += walk.operands(expr)
            case _ if isinstance(expr, _CARRIERS):
                pending += walk.operands(expr)


def _is_zero(expr: ir.Expr) -> bool:
    return isinstance(expr, ir.Const) and expr.type is Scalar.INT32 and expr.value == 0


def _tests_sign(condition: ir.Expr) -> bool:
    if not isinstance(condition, ir.Binary) or condition.op not in COMPARISONS or condition.op in _EQUALITIES:
        return False
    sides = (condition.left, condition.right)
    return any(isinstance(side, ir.Const) and side.type is Scalar.INT32 and abs(side.value) <= 1 for side in sides)


@cached
def _differing_bits(type_: Scalar) -> ir.Primitive:
    def evaluate(a: int, b: int) -> int:
        return wrap(a ^ b, type_)

    return ir.Primitive(f"differing_bits_{type_}", type_, {}, evaluate, None, is_builtin=True, overload=type_)

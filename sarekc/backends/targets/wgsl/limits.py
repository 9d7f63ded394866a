"""The passes that keep a kernel within what WGSL's grammar and its compilers take."""

from dataclasses import replace
from functools import lru_cache

from sarekc.analysis.facts import routines_of
from sarekc.analysis.speculation import SpeculationCheck
from sarekc.diagnostics.diagnostic import error
from sarekc.diagnostics.span import Span
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import DIVISIONS, SHIFTS, Space
from sarekc.ir.types import Record, Scalar, Type, Variant
from sarekc.passes.exits import stopping
from sarekc.passes.legalise.operands import with_operands_named
from sarekc.passes.legalise.word_memory import has_literal
from sarekc.passes.legalise.wrapping import converted
from sarekc.passes.rewriting import FunctionCache, replace_expressions, replace_statements, size_within, transform

# Tint's parser stops at 128 levels of braces and brackets together, and one level of the IR may print as three.
_DEEPEST_EXPRESSION = 20
_LARGEST_EAGER_SIDE = 12
# These four are Tint's. It counts a level for each statement and for each block, and so one for an `else if`.
_DEEPEST_STATEMENT = 127
_MOST_PARAMETERS = 255
_LONGEST_TABLE = 32767
_LONGEST_PRIVATE_ARRAY = 65535
# Tint allows 255 levels, of which an array and a pair of words each take one.
DEEPEST_TYPE = 253
_AGGREGATES = (ir.MakeRecord, ir.MakeVector, ir.Reinterpret)


def count_wide_loops(kernel: ir.Kernel, cache: FunctionCache | None = None) -> ir.Kernel:
    """`++` takes no pair of words, so a loop with a 64-bit counter becomes a `While`."""

    def lowered(loop: ir.For) -> ir.Block:
        is_wide = build.scalar_type(loop.first).bits == 64
        return (stopping(loop, build.boolean(True, loop.span)) if is_wide else loop,)

    return replace_statements(kernel, cache, (ir.For,), lowered)


def unsign_shift_counts(kernel: ir.Kernel, cache: FunctionCache | None = None) -> ir.Kernel:
    """A count must be a u32, or a literal that has no type."""

    def rule(expr: ir.Binary) -> ir.Expr:
        is_done = expr.op not in SHIFTS or isinstance(expr.right, ir.Const) or expr.right.type is Scalar.UINT32
        return expr if is_done else replace(expr, right=converted(expr.right, Scalar.UINT32))

    return replace_expressions(kernel, cache, (ir.Binary,), rule)


def name_operands(kernel: ir.Kernel, cache: FunctionCache | None = None) -> ir.Kernel:
    """Leaves only the choices that `select` can make, and no operation that WGSL would evaluate as it compiles.

    `select` takes no struct, and evaluates both sides. A constant expression is an error wherever the same operation
    has an edge case at run time, as `x / 0` and `sqrt(-1.0)` do. What a `let` holds is never a constant.
    """
    speculation = SpeculationCheck(lambda expr: isinstance(expr, ir.Load))

    def needs_branch(select: ir.Select) -> bool:
        sides = (select.then, select.otherwise)
        is_eager = all(size_within(side, _LARGEST_EAGER_SIDE) for side in sides)
        return not (isinstance(select.type, Scalar) and is_eager) or any(map(speculation.is_unsafe_expression, sides))

    def change(body: ir.Block, owner: ir.Routine) -> ir.Block:
        return with_operands_named(body, _must_not_be_constant, needs_branch=needs_branch, deepest=_DEEPEST_EXPRESSION)

    return transform(kernel, change, cache)


def _must_not_be_constant(operand: ir.Expr, parent: ir.Expr | ir.Stmt) -> bool:
    if isinstance(parent, (ir.Let, ir.Assign, ir.Return, ir.Call, ir.Field, *_AGGREGATES)) or not is_constant(operand):
        return False
    if not isinstance(operand, ir.Const):
        return isinstance(operand.type, Scalar) or isinstance(parent, ir.Expr)
    is_hidden = isinstance(parent, ir.Intrinsic) and parent.primitive.name == "rounded"
    if is_hidden or not isinstance(parent, ir.Expr) or isinstance(parent, ir.Load):
        return False
    if isinstance(parent, ir.Binary) and parent.op in DIVISIONS and operand is parent.right and operand.value == 0:
        return True
    first, *others = walk.operands(parent)
    return operand is first and all(map(is_constant, others))


def is_constant(expr: ir.Expr) -> bool:
    """Whether it is a constant for WGSL, even after the operands of every operation have been named."""
    if isinstance(expr, ir.Const):
        return has_literal(expr)
    if isinstance(expr, ir.Load):
        return expr.memory.space is Space.TABLE and isinstance(expr.index, ir.Const)
    return isinstance(expr, (ir.Zero, ir.Field, *_AGGREGATES)) and all(map(is_constant, walk.operands(expr)))


@lru_cache(maxsize=4096)
def nesting_of(type_: Type) -> int:
    """How many structs deep it is. A variant holds only words."""
    if isinstance(type_, Record):
        return 1 + max((nesting_of(member.type) for member in type_.members), default=0)
    return int(isinstance(type_, Variant))


def check_limits(kernel: ir.Kernel) -> None:
    for routine in routines_of([kernel]):
        origin = kernel.span if routine.span.source.is_library else routine.span
        _check_depth(routine.body, 1, origin)
        if isinstance(routine, ir.Function) and len(routine.parameters) > _MOST_PARAMETERS:
            message = f"this function needs {len(routine.parameters)} parameters, and WGSL allows {_MOST_PARAMETERS}"
            raise error("limit", message, origin, "pass them in a record")
        for declaration in routine.inventory.of(ir.Declare):
            if (length := declaration.memory.length or 0) > _LONGEST_PRIVATE_ARRAY:
                message = f"this array has {length} elements, and WGSL allows {_LONGEST_PRIVATE_ARRAY}"
                span = origin if declaration.span.source.is_library else declaration.span
                raise error("limit", message, span, "give each thread a part of a vector")
        for load in routine.inventory.of(ir.Load):
            if len(load.memory.contents) > _LONGEST_TABLE:
                message = f"this table has {len(load.memory.contents)} values, and WGSL allows {_LONGEST_TABLE}"
                raise error("limit", message, load.span, "pass it in a vector")


def _check_depth(block: ir.Block, depth: int, origin: Span) -> None:
    for statement in block:
        span = origin if statement.span.source.is_library else statement.span
        if depth + 1 + bool(statement.nests) > _DEEPEST_STATEMENT:
            message = "branches and loops nest too deeply here for WGSL, which allows about 60 levels"
            raise error("limit", message, span, "move the inner part into a function of values")
        is_chain = isinstance(statement, ir.If) and walk.else_if(statement) is not None
        for number, inner in enumerate(walk.blocks(statement)):
            _check_depth(inner, depth + (1 if is_chain and number else 2), span)

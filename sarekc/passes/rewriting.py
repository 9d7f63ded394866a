"""What the passes share. A statement is equal only to itself, so `==` on blocks says whether a pass did anything."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from sarekc.analysis.ranges import Proofs
from sarekc.diagnostics.span import Source, Span
from sarekc.ir import bounds, build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp
from sarekc.ir.types import Scalar

Owner = TypeVar("Owner", ir.Kernel, ir.Function)
_CHEAP_NODES = 5
_ARITHMETIC = frozenset({"+", "-", "*", "/", "mod", "lsl"})

GENERATED = Span(Source("<generated>", "", is_library=True), 0, 0)
"""The span of a function that a pass makes up. Like the library's code, it is reported at its caller."""

FunctionCache = dict[ir.Function, ir.Function]
"""What one pass made of each function. Giving the same one for all kernels keeps their functions shared."""


def transform(
    kernel: ir.Kernel,
    change: Callable[[ir.Block, ir.Kernel | ir.Function], ir.Block],
    cache: FunctionCache | None,
) -> ir.Kernel:
    """Applies `change` to the body of a kernel, and of each function that it then calls."""
    functions = {} if cache is None else cache

    def changed(owner: Owner) -> Owner:
        body = change(owner.body, owner)
        result = owner if body == owner.body else replace(owner, body=body)
        callees = dict.fromkeys(call.function for call in result.inventory.of(ir.Call))
        for function in callees:
            if function not in functions:
                functions[function] = changed(function)
        if all(functions[callee] is callee for callee in callees):
            return result
        return replace(result, body=walk.rewrite_block(result.body, redirect))

    def redirect(expr: ir.Expr) -> ir.Expr:
        if isinstance(expr, ir.Call) and functions[expr.function] is not expr.function:
            return ir.Call(functions[expr.function], expr.arguments, expr.type, expr.span)
        return expr

    return changed(kernel)


def replace_expressions(
    kernel: ir.Kernel, cache: FunctionCache | None, classes: tuple[type, ...], rule: Callable[[Any], ir.Expr]
) -> ir.Kernel:
    """Applies `rule` to each expression of these classes, from the leaves up. It may return its argument."""

    def apply(expr: ir.Expr) -> ir.Expr:
        return rule(expr) if isinstance(expr, classes) else expr

    def change(body: ir.Block, owner: ir.Kernel | ir.Function) -> ir.Block:
        is_done = all(rule(expr) is expr for expr in owner.inventory.of(*classes))
        return body if is_done else walk.rewrite_block(body, apply)

    return transform(kernel, change, cache)


def replace_statements(
    kernel: ir.Kernel, cache: FunctionCache | None, classes: tuple[type, ...], rule: Callable[[Any], ir.Block]
) -> ir.Kernel:
    """Replaces each statement of these classes with the statements that `rule` gives."""

    def change(body: ir.Block, owner: ir.Kernel | ir.Function) -> ir.Block:
        if not owner.inventory.has(*classes):
            return body
        return walk.expand_statements(body, lambda each: rule(each) if isinstance(each, classes) else (each,))

    return transform(kernel, change, cache)


def named(value: ir.Expr, name: str, out: list[ir.Stmt]) -> ir.Read:
    """Appends the definition of a new variable, and gives a read of it."""
    var = ir.Var(name, value.type, value.span)
    out.append(ir.Let(var, value, value.span))
    return build.read(var, value.span)


def is_cheap(expr: ir.Expr) -> bool:
    """Whether it may be evaluated several times, even with a store in between."""
    kinds = (ir.Read, ir.Const, ir.Position, ir.Binary)
    return size_within(expr, _CHEAP_NODES) and all(isinstance(part, kinds) for part in walk.subexpressions(expr))


def repeatable(value: ir.Expr, name: str, out: list[ir.Stmt]) -> ir.Expr:
    """The same value as something cheap, which may take a definition."""
    if isinstance(value, ir.Address):
        return walk.map_operands(value, lambda index: repeatable(index, name, out))
    return value if is_cheap(value) else named(value, name, out)


def advanced(index: ir.Expr, step: ir.Expr | int) -> ir.Expr:
    """An index further on in the same access, so that the sum cannot overflow. An address moves along its last axis."""
    return bounds.further(index, build.int32(step, index.span) if isinstance(step, int) else step, plain=True)


def index_operation(left: ir.Expr | int, op: str, right: ir.Expr | int, span: Span) -> ir.Expr:
    """An operation on int32s that are not negative, and whose arithmetic cannot overflow. `op` is as in Sarek."""
    first, second = (build.int32(each, span) if isinstance(each, int) else each for each in (left, right))
    return build.binary(BinaryOp(op), first, second, span, plain=op in _ARITHMETIC)


def rounds_of(loop: ir.For | ir.While) -> int | None:
    """How many times a loop runs, if that is a constant."""
    if not isinstance(loop, ir.For) or not isinstance(loop.first, ir.Const) or not isinstance(loop.last, ir.Const):
        return None
    least, most = (loop.last, loop.first) if loop.descending else (loop.first, loop.last)
    return max(int(most.value) - int(least.value) + 1, 0)


def mark_plain(block: ir.Block, proofs: Proofs) -> ir.Block:
    """Sets `plain` on the operations and loops that are proved."""

    def expression(expr: ir.Expr) -> ir.Expr:
        if isinstance(expr, ir.Binary) and expr in proofs:
            return ir.Binary(expr.op, expression(expr.left), expression(expr.right), expr.type, expr.span, True)
        if isinstance(expr, ir.Unary) and expr in proofs:
            return ir.Unary(expr.op, expression(expr.operand), expr.type, expr.span, True)
        return expr if isinstance(expr, (ir.Read, ir.Const)) else walk.map_operands(expr, expression)

    def statement(old: ir.Stmt) -> ir.Stmt:
        new = walk.map_blocks(walk.map_expressions(old, expression), visit)
        return replace(new, plain=True) if isinstance(new, ir.For) and old in proofs else new

    def visit(inner: ir.Block) -> ir.Block:
        return tuple(map(statement, inner))

    return visit(block) if proofs else block


def size_within(expr: ir.Expr, most: int) -> bool:
    """Whether an expression has at most so many nodes. It looks at no more than that."""
    return walk.nodes_in(expr, most) <= most


def is_cheap_to_repeat(index: ir.Expr) -> bool:
    """A guard uses an index more than once, so it names a larger one first."""
    return size_within(index, 3)


def projected_load(expr: ir.Expr) -> ir.Load | None:
    """The load, if this is one or a field of one. A guard goes round the whole, which reads only the field."""
    while isinstance(expr, ir.Field):
        expr = expr.record
    return expr if isinstance(expr, ir.Load) else None


def with_index(projection: ir.Expr, index: ir.Expr) -> ir.Expr:
    """A load, or a field of one, at another index."""
    if isinstance(projection, ir.Load):
        return walk.map_operands(projection, lambda _: index)
    return walk.map_operands(projection, lambda record: with_index(record, index))


def counted_loop(counter: ir.Var, count: ir.Expr | int, body: ir.Block) -> ir.For:
    """A loop whose int32 counter goes from 0 up to `count`, which it does not reach."""
    span = counter.span
    return ir.For(counter, build.int32(0, span), index_operation(count, "-", 1, span), False, body, span, plain=True)


def by_elements(copy: ir.Copy) -> ir.For:
    """A loop that makes the same copy. It evaluates both indices in each round."""
    span = copy.span
    step = ir.Var("k", Scalar.INT32, span)
    source, destination = (bounds.further(start, build.read(step, span)) for start in walk.expressions(copy))
    element = ir.Store(copy.destination, destination, (), build.load(copy.source, source, span), span)
    return counted_loop(step, copy.count, (element,))

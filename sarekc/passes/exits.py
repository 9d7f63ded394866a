"""Turns edge guards and `return_unit`, which end the thread, into conditions that skip only the rest of a block.

    if (i >= Length(a))             if (i < Length(a))
      return                =>        a[i] <- 0
    a[i] <- 0

A guard inside a branch or a loop clears a flag instead, and all that follows it tests the flag.
"""

from dataclasses import replace

from sarekc.diagnostics.span import Span
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp
from sarekc.ir.types import Scalar
from sarekc.passes.rewriting import named, rounds_of

_MOST_IDLE_ROUNDS = 64


def without_returns(body: ir.Block) -> ir.Block:
    """The recursion is as deep as the number of guards, which the caller must bound."""
    for index, statement in enumerate(body):
        if not _returns(statement):
            continue
        before, rest = body[:index], without_returns(body[index + 1 :])
        span = statement.span
        if walk.is_edge_guard(statement):
            return (*before, *only_if(_opposite(statement.condition), rest, span))
        inside = ir.Var("inside", Scalar.BOOL, span)
        flagged = _flagged((statement,), inside)
        declaration = ir.Let(inside, build.boolean(True, span), span)
        return (*before, declaration, *flagged, *only_if(build.read(inside, span), rest, span))
    return body


def without_breaks(body: ir.Block, goes_on: ir.Var) -> ir.Block:
    """The body of a loop that has no `While` or `Return` inside, in which each `Break` clears a flag instead."""
    returning = walk.expand_statements(
        body, lambda each: (ir.Return(None, each.span) if isinstance(each, ir.Break) else each,)
    )
    return _flagged(returning, goes_on)


def only_if(condition: ir.Expr, body: ir.Block, span: Span) -> ir.Block:
    """Puts a body under a condition. If the body is one `If`, the conditions are merged without repeated tests."""
    if not body:
        return ()
    tests = walk.chained(BinaryOp.AND, condition)
    if len(body) == 1 and isinstance(body[0], ir.If) and not body[0].otherwise:
        tests, body = tests + walk.chained(BinaryOp.AND, body[0].condition), body[0].then
    return (ir.If(build.all_of(_distinct(tests), span), body, (), span),)


def _distinct(tests: list[ir.Expr]) -> list[ir.Expr]:
    """Drops repeated tests. Those with floats all stay, since equal trees may differ in the sign of a zero."""
    seen: set[ir.Expr] = set()
    kept = []
    for test in tests:
        if test not in seen:
            kept.append(test)
        if not any(isinstance(part.type, Scalar) and part.type.is_float for part in walk.subexpressions(test)):
            seen.add(test)
    return kept


def _opposite(condition: ir.Expr) -> ir.Expr:
    if isinstance(condition, ir.Binary) and condition.op is BinaryOp.OR:
        return build.binary(BinaryOp.AND, _opposite(condition.left), _opposite(condition.right), condition.span)
    return build.negation(condition)


def _returns(statement: ir.Stmt) -> bool:
    return any(isinstance(inner, ir.Return) for inner in walk.statements((statement,)))


def _is_search(loop: ir.Stmt) -> bool:
    """Whether the program ends a counted loop itself, and may count on skipping many rounds."""
    assert isinstance(loop, ir.For)
    rounds = rounds_of(loop)
    is_long = rounds is None or rounds > _MOST_IDLE_ROUNDS
    return is_long and any(isinstance(inner, ir.Return) and inner.is_explicit for inner in walk.statements(loop.body))


def stopping(loop: ir.For, goes_on: ir.Expr) -> ir.Stmt:
    """The same loop, which also stops once a condition is false. It never steps past its last value."""
    span, step = loop.span, BinaryOp.SUBTRACT if loop.descending else BinaryOp.ADD
    start: list[ir.Stmt] = []
    upcoming, counter = named(loop.first, "next", start), build.read(loop.var, span)
    one = ir.Const(1, build.scalar_type(counter), span)
    body = (
        ir.Let(loop.var, upcoming, span),
        *loop.body,
        ir.If(build.binary(BinaryOp.EQUAL, counter, loop.last, span), (ir.Break(span),), (), span),
        ir.Assign(upcoming.var, (), build.binary(step, counter, one, span, plain=True), span),
    )
    order = BinaryOp.GREATER_EQUAL if loop.descending else BinaryOp.LESS_EQUAL
    return ir.If(build.binary(order, loop.first, loop.last, span), (*start, ir.While(goes_on, body, span)), (), span)


def _flagged(block: ir.Block, inside: ir.Var) -> ir.Block:
    """Makes each `Return` clear `inside`, and makes whatever could run after one test that flag."""
    for index, statement in enumerate(block):
        if not _returns(statement):
            continue
        span = statement.span
        if isinstance(statement, ir.Return):
            return (*block[:index], ir.Assign(inside, (), build.boolean(False, span), span))
        is_inside = build.read(inside, span)
        changed = walk.map_blocks(statement, lambda inner: _flagged(inner, inside))
        if isinstance(changed, ir.While):
            changed = replace(changed, condition=build.binary(BinaryOp.AND, is_inside, changed.condition, span))
        elif isinstance(changed, ir.For) and _is_search(statement):
            changed = stopping(changed, is_inside)
        elif isinstance(changed, ir.For):
            changed = replace(changed, body=only_if(is_inside, changed.body, span))
        return (*block[:index], changed, *only_if(is_inside, _flagged(block[index + 1 :], inside), span))
    return block

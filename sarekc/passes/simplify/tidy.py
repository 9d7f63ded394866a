"""Gives statements the shape that a person would have written. Nothing is computed differently."""

from collections.abc import Mapping
from dataclasses import replace

from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp
from sarekc.ir.types import Scalar
from sarekc.passes.rewriting import size_within

_LARGEST_CHOICE = 12
_LARGEST_GUARD = 64


def tidy(block: ir.Block) -> ir.Block:
    tidied: list[ir.Stmt] = []
    for statement in block:
        statement = walk.map_blocks(statement, tidy)
        if isinstance(statement, ir.While):
            tidied += _test_at_top(statement)
        elif isinstance(statement, ir.If):
            tidied += _branch(statement)
        else:
            tidied.append(statement)
    return tuple(_merge_guards(_initialise(tidied)))


def _branch(statement: ir.If) -> ir.Block:
    if not (statement.then or statement.otherwise):
        return ()
    if statement.otherwise and not statement.then:
        return (ir.If(build.negation(statement.condition), statement.otherwise, (), statement.span),)
    return (statement,)


def merge_branches(block: ir.Block, conditions: Mapping[ir.Stmt, int]) -> ir.Block:
    """Makes one `If` of two in a row whose `conditions` have the same value number. Their comments move inside."""
    merged: list[ir.Stmt] = []
    last_condition = None
    for statement in block:
        if isinstance(statement, ir.Comment):
            merged.append(statement)
        elif (
            isinstance(statement, ir.If) and last_condition is not None and conditions.get(statement) == last_condition
        ):
            between, first, before = _pop_comments(merged), merged.pop(), _pop_comments(merged)
            assert isinstance(first, ir.If)
            then, otherwise = before + first.then + between + statement.then, first.otherwise + statement.otherwise
            merged.append(ir.If(first.condition, then, otherwise, first.span))
        else:
            merged.append(statement)
            last_condition = conditions.get(statement)
    return tuple(merged)


def _pop_comments(statements: list[ir.Stmt]) -> ir.Block:
    comments: ir.Block = ()
    while statements and isinstance(statements[-1], ir.Comment):
        comments = (statements.pop(), *comments)
    return comments


def _test_at_top(loop: ir.While) -> ir.Block:
    """`while (true) { if (c) { A; break; } else { B } C }` is `while (!c) { B C } A`."""
    if not (isinstance(loop.condition, ir.Const) and loop.condition.value and loop.body):
        return (loop,)
    test = loop.body[0]
    if not isinstance(test, ir.If):
        return (loop,)
    for leaves, stays, condition in (
        (test.then, test.otherwise, build.negation(test.condition)),
        (test.otherwise, test.then, test.condition),
    ):
        if leaves and isinstance(leaves[-1], ir.Break):
            body, after = stays + loop.body[1:], leaves[:-1]
            # Another way out would run `after` too.
            if not after or not (walk.breaks_out(after) or walk.breaks_out(body)):
                return (replace(loop, condition=condition, body=body), *after)
    return (loop,)


def _initialise(block: list[ir.Stmt]) -> list[ir.Stmt]:
    """Moves a declaration without a value down to its first use, and joins them if that gives the whole value."""
    waiting: dict[ir.Var, ir.Let] = {}
    moved: list[ir.Stmt] = []
    for statement in block:
        if isinstance(statement, ir.Let) and statement.value is None:
            waiting[statement.var] = statement
            continue
        if waiting:
            needed = [waiting.pop(var) for var in _used_within(statement) if var in waiting]
            # A variable is assigned before it is read, so its first value cannot mention it.
            if len(needed) == 1 and (value := _assigned_value(statement, needed[0].var)) is not None:
                statement = ir.Let(needed.pop().var, value, statement.span)
            moved += needed
        moved.append(statement)
    return moved


def _used_within(statement: ir.Stmt) -> dict[ir.Var, None]:
    written = [inner.var for inner in walk.statements((statement,)) if isinstance(inner, ir.Assign)]
    read = [var for inner in walk.statements((statement,)) for var in walk.reads(walk.expressions(inner))]
    return dict.fromkeys(written + read)


def _assigned_value(statement: ir.Stmt, var: ir.Var) -> ir.Expr | None:
    """The value, if all that a statement does is to assign one to a variable."""
    if isinstance(statement, ir.Assign):
        return statement.value if statement.var is var and not statement.path else None
    if not isinstance(statement, ir.If) or not isinstance(var.type, Scalar):
        return None
    # Python 3.12 and 3.13 allow only a few thousand nested generators, and a chain of `else if` may be longer.
    then, otherwise = [_assigned_value(side[0], var) if len(side) == 1 else None for side in walk.blocks(statement)]
    if then is None or otherwise is None:
        return None
    choice = build.select(statement.condition, then, otherwise, statement.span)
    return choice if size_within(choice, _LARGEST_CHOICE) else None


def _merge_guards(block: list[ir.Stmt]) -> list[ir.Stmt]:
    """An edge guard joins the one before it, if there are only definitions between them, and it needs none of those."""
    merged: list[ir.Stmt] = []
    earlier: tuple[int, ir.If] | None = None
    defined: set[ir.Var] = set()
    for statement in block:
        if isinstance(statement, ir.Let):
            defined.add(statement.var)
        elif not walk.is_edge_guard(statement):
            earlier = None
        elif (
            earlier
            and size_within(earlier[1].condition, _LARGEST_GUARD)
            and defined.isdisjoint(walk.reads([statement.condition]))
        ):
            place, guard = earlier
            either = _or_else(guard.condition, statement.condition)
            ending = statement.then if walk.has_effect(statement.then[0]) else guard.then
            earlier = (place, replace(guard, condition=either, then=ending))
            merged[place] = earlier[1]
            continue
        else:
            earlier, defined = (len(merged), statement), set()
        merged.append(statement)
    return merged


def _or_else(first: ir.Expr, second: ir.Expr) -> ir.Expr:
    """Leans left, so that it needs no brackets."""
    if isinstance(second, ir.Binary) and second.op is BinaryOp.OR:
        return _or_else(_or_else(first, second.left), second.right)
    return build.binary(BinaryOp.OR, first, second, first.span)

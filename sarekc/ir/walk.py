"""Visits and rebuilds IR, so that a pass spells out only the nodes that it cares about."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from operator import is_
from typing import TypeGuard, assert_never

from sarekc.ir import nodes as ir
from sarekc.ir.operators import SHORT_CIRCUITS, BinaryOp, Space

# Every analysis and pass goes through these walks, so they test for the commonest nodes first, and by exact type.
_LEAVES = frozenset({ir.Read, ir.Const, ir.Position, ir.Length, ir.Zero})
_NESTING = frozenset({ir.If, ir.For, ir.While, ir.TileMap, ir.Native})


def operands(expr: ir.Expr) -> tuple[ir.Expr, ...]:
    """The direct subexpressions, in order of evaluation."""
    if isinstance(expr, ir.Binary):
        return (expr.left, expr.right)
    if type(expr) in _LEAVES:
        return ()
    match expr:
        case ir.Read() | ir.Const() | ir.Position() | ir.Length() | ir.Zero():
            return ()
        case ir.Load():
            return (expr.index,)
        case ir.Unary() | ir.Convert() | ir.Bitcast() | ir.Assume():
            return (expr.operand,)
        case ir.Select():
            return (expr.condition, expr.then, expr.otherwise)
        case ir.Field():
            return (expr.record,)
        case ir.Call() | ir.Intrinsic():
            return expr.arguments
        case ir.MakeRecord():
            return expr.members
        case ir.MakeVariant():
            return () if expr.payload is None else (expr.payload,)
        case ir.HasTag() | ir.Payload():
            return (expr.variant,)
        case _:
            assert_never(expr)


def map_operands(expr: ir.Expr, change: Callable[[ir.Expr], ir.Expr]) -> ir.Expr:
    """`expr` with `change` applied to each direct subexpression; the same object if nothing changed."""
    if type(expr) in _LEAVES:
        return expr
    old = operands(expr)
    new = tuple([change(operand) for operand in old])
    if all(map(is_, old, new)):
        return expr
    match expr:
        case ir.Binary():
            return ir.Binary(expr.op, new[0], new[1], expr.type, expr.span, expr.plain)
        case ir.Load():
            return ir.Load(expr.memory, new[0], expr.type, expr.span)
        case ir.Unary() | ir.Convert() | ir.Bitcast() | ir.Assume():
            return replace(expr, operand=new[0])
        case ir.Select():
            return ir.Select(new[0], new[1], new[2], expr.type, expr.span)
        case ir.Field():
            return replace(expr, record=new[0])
        case ir.Call() | ir.Intrinsic():
            return replace(expr, arguments=new)
        case ir.MakeRecord():
            return replace(expr, members=new)
        case ir.MakeVariant():
            return replace(expr, payload=new[0])
        case ir.HasTag() | ir.Payload():
            return replace(expr, variant=new[0])
        case ir.Read() | ir.Const() | ir.Position() | ir.Length() | ir.Zero():
            return expr
        case _:
            assert_never(expr)


def rewrite(expr: ir.Expr, change: Callable[[ir.Expr], ir.Expr]) -> ir.Expr:
    """Applies `change` to every subexpression, from the leaves up."""
    return change(map_operands(expr, lambda operand: rewrite(operand, change)))


def subexpressions(expr: ir.Expr) -> Iterator[ir.Expr]:
    """`expr` and all below it, parents first, left to right."""
    pending = [expr]
    while pending:
        current = pending.pop()
        yield current
        if type(current) is ir.Binary:
            pending += (current.right, current.left)
        elif type(current) not in _LEAVES:
            pending += operands(current)[::-1]


def nodes_in(expr: ir.Expr, most: int | None = None) -> int:
    """The size of an expression as a tree, or `most + 1` if it is larger than `most`."""
    return sum(1 for _ in islice(subexpressions(expr), None if most is None else most + 1))


def _expression_fields(statement: ir.Stmt) -> tuple[str, ...]:
    match statement:
        case ir.Let() | ir.Assign() | ir.Return():
            return ("value",)
        case ir.Store():
            return ("index", "value")
        case ir.If() | ir.While() | ir.Vote():
            return ("condition",)
        case ir.For():
            return ("first", "last")
        case ir.Copy():
            return ("source_index", "destination_index")
        case ir.Atomic():
            return ("index", "operands")
        case ir.Shuffle():
            return ("value", "operand")
        case ir.TileLoad():
            return ("offset", "stride")
        case ir.TileStore():
            return ("offset", "stride", "value")
        case ir.TileMad():
            return ("a", "b", "accumulator")
        case ir.TileMap():
            return ("tile", "value")
        case ir.Native():
            return ("arguments",)
        case ir.Check():
            return ("condition", "values")
        case ir.Print():
            return ("values",)
        case ir.Declare() | ir.Break() | ir.Barrier() | ir.Fence() | ir.AsyncCommit() | ir.AsyncWait() | ir.Comment():
            return ()
        case _:
            assert_never(statement)


def expressions(statement: ir.Stmt) -> list[ir.Expr]:
    """The statement's own expressions, without those of its blocks."""
    if type(statement) is ir.Let:
        return [] if statement.value is None else [statement.value]
    if type(statement) is ir.Store:
        return [statement.index, statement.value]
    found: list[ir.Expr] = []
    for name in _expression_fields(statement):
        held = getattr(statement, name)
        if isinstance(held, tuple):
            found.extend(item for item in held if not isinstance(item, ir.Memory))
        elif held is not None:
            found.append(held)
    return found


def map_expressions(statement: ir.Stmt, change: Callable[[ir.Expr], ir.Expr]) -> ir.Stmt:
    """The statement with `change` applied to its own expressions; the same object if nothing changed."""
    if type(statement) is ir.Let:
        value = statement.value and change(statement.value)
        return statement if value is statement.value else ir.Let(statement.var, value, statement.span)
    changed = {}
    for name in _expression_fields(statement):
        held = getattr(statement, name)
        if isinstance(held, tuple):
            items = tuple([item if isinstance(item, ir.Memory) else change(item) for item in held])
            if any(before is not after for before, after in zip(held, items, strict=True)):
                changed[name] = items
        elif held is not None and (new := change(held)) is not held:
            changed[name] = new  # type: ignore[assignment]
    return replace(statement, **changed) if changed else statement  # type: ignore[arg-type]


def blocks(statement: ir.Stmt) -> tuple[ir.Block, ...]:
    if type(statement) not in _NESTING:
        return ()
    if isinstance(statement, ir.If):
        return (statement.then, statement.otherwise)
    if isinstance(statement, (ir.For, ir.While, ir.TileMap)):
        return (statement.body,)
    if isinstance(statement, ir.Native) and statement.default is not None:
        return (statement.default,)
    return ()


def map_blocks(statement: ir.Stmt, change: Callable[[ir.Block], ir.Block]) -> ir.Stmt:
    """The statement with `change` applied to its blocks; the same object if they hold the same statements."""
    old = blocks(statement)
    if not old or (new := tuple([change(block) for block in old])) == old:
        return statement
    if isinstance(statement, ir.If):
        return ir.If(statement.condition, new[0], new[1], statement.span)
    if isinstance(statement, ir.Native):
        return replace(statement, default=new[0])
    assert isinstance(statement, (ir.For, ir.While, ir.TileMap))
    return replace(statement, body=new[0])


def rewrite_block(block: ir.Block, change: Callable[[ir.Expr], ir.Expr]) -> ir.Block:
    """Applies `change` to every subexpression of a block, at any depth, from the leaves up."""
    return tuple(
        [
            map_blocks(
                map_expressions(statement, lambda expr: rewrite(expr, change)),
                lambda inner: rewrite_block(inner, change),
            )
            for statement in block
        ]
    )


def statements(block: ir.Block) -> Iterator[ir.Stmt]:
    """Every statement at any depth, in the order of the text."""
    pending = list(reversed(block))
    while pending:
        statement = pending.pop()
        yield statement
        if type(statement) in _NESTING:
            for inner in reversed(blocks(statement)):
                pending += inner[::-1]


def all_expressions(block: ir.Block) -> Iterator[ir.Expr]:
    """Every subexpression of every statement at any depth. Called functions are not entered."""
    for statement in statements(block):
        for expr in expressions(statement):
            yield from subexpressions(expr)


def declared(statement: ir.Stmt) -> ir.Var | None:
    """The variable that a statement adds to the rest of its block."""
    if isinstance(statement, ir.Let):
        return statement.var
    if isinstance(statement, (ir.Atomic, ir.Shuffle, ir.Vote, ir.TileLoad, ir.TileMad, ir.TileMap, ir.Native)):
        return statement.result
    return None


def reads(exprs: Iterable[ir.Expr]) -> Iterator[ir.Var]:
    """The variable of each read in some expressions, at any depth."""
    for expr in exprs:
        for part in subexpressions(expr):
            if isinstance(part, ir.Read):
                yield part.var


def mentions(statement: ir.Stmt) -> Iterator[ir.Var]:
    """The variables that a statement assigns or reads, without those of its blocks."""
    if isinstance(statement, ir.Assign):
        yield statement.var
    yield from reads(expressions(statement))


def has_effect(statement: ir.Stmt) -> bool:
    """Whether another thread or the user can tell that it ran, faults and the statements of its blocks aside."""
    match statement:
        case ir.Let() | ir.Assign() | ir.Declare() | ir.If() | ir.For() | ir.While() | ir.Break() | ir.Return():
            return False
        case ir.Store(memory=memory) | ir.Copy(destination=memory):
            return memory.space is not Space.PRIVATE
        case ir.Check():
            return statement.code == "assertion"
        case _:
            return not isinstance(statement, ir.Comment)


def short_circuits(expr: ir.Expr) -> bool:
    """Whether its first operand decides which of the others are evaluated."""
    return isinstance(expr, ir.Select) or (isinstance(expr, ir.Binary) and expr.op in SHORT_CIRCUITS)


def breaks_out(block: ir.Block) -> bool:
    """Whether it can leave the loop around it."""
    return any(
        isinstance(statement, ir.Break)
        or (not isinstance(statement, ir.While) and any(map(breaks_out, blocks(statement))))
        for statement in block
    )


def is_edge_guard(statement: ir.Stmt) -> TypeGuard[ir.If]:
    """Whether all that it does is to end the thread, under a condition."""
    if not isinstance(statement, ir.If) or len(statement.then) != 1 or statement.otherwise:
        return False
    return isinstance(statement.then[0], ir.Return) and statement.then[0].value is None


def chained(op: BinaryOp, expr: ir.Expr) -> list[ir.Expr]:
    """The operands of `a && b && c` or the like, however it is bracketed."""
    found, pending = [], [expr]
    while pending:
        current = pending.pop()
        if isinstance(current, ir.Binary) and current.op is op:
            pending += [current.right, current.left]
        else:
            found.append(current)
    return found


def assigned(block: ir.Block) -> set[ir.Var]:
    return {statement.var for statement in statements(block) if isinstance(statement, ir.Assign)}


def called_functions(bodies: Iterable[ir.Block]) -> list[ir.Function]:
    """The functions that some blocks reach, each once, callees before their callers."""
    found: dict[ir.Function, None] = {}

    def visit(body: ir.Block) -> None:
        for expr in all_expressions(body):
            if isinstance(expr, ir.Call) and expr.function not in found:
                visit(expr.function.body)
                found[expr.function] = None

    for body in bodies:
        visit(body)
    return list(found)

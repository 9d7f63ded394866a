"""Visits and rebuilds IR, so that a pass spells out only the nodes that it cares about."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from operator import is_
from typing import TypeGuard, assert_never

from sarekc.ir import nodes as ir
from sarekc.ir.operators import SHORT_CIRCUITS, BinaryOp, Space

# Every analysis and pass goes through these walks, so they test for the commonest nodes first, and by exact type.
_LEAVES = frozenset({ir.Read, ir.Const, ir.Position, ir.Length, ir.Measure, ir.Zero})


def operands(expr: ir.Expr) -> tuple[ir.Expr, ...]:
    """The direct subexpressions, in order of evaluation."""
    if isinstance(expr, ir.Binary):
        return (expr.left, expr.right)
    if type(expr) in _LEAVES:
        return ()
    match expr:
        case ir.Read() | ir.Const() | ir.Position() | ir.Length() | ir.Measure() | ir.Zero():
            return ()
        case ir.Load():
            return (expr.index,)
        case ir.Unary() | ir.Convert() | ir.Bitcast() | ir.Assume() | ir.Reinterpret():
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
        case ir.MakeVector():
            return expr.lanes
        case ir.Lane():
            return (expr.vector, expr.index)
        case ir.Within():
            return (expr.index, expr.extent)
        case ir.Address():
            return expr.indices
        case _:
            assert_never(expr)


def map_operands(expr: ir.Expr, change: Callable[[ir.Expr], ir.Expr]) -> ir.Expr:
    """`expr` with `change` applied to each direct subexpression; the same object if nothing changed."""
    if type(expr) in _LEAVES:
        return expr
    if type(expr) is ir.Binary:
        left, right = change(expr.left), change(expr.right)
        is_same = left is expr.left and right is expr.right
        return expr if is_same else ir.Binary(expr.op, left, right, expr.type, expr.span, expr.plain)
    old = operands(expr)
    new = tuple([change(operand) for operand in old])
    if all(map(is_, old, new)):
        return expr
    match expr:
        case ir.Load():
            return ir.Load(expr.memory, new[0], expr.type, expr.span, expr.chunk)
        case ir.Unary() | ir.Convert() | ir.Bitcast() | ir.Assume() | ir.Reinterpret():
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
        case ir.MakeVector():
            return replace(expr, lanes=new)
        case ir.Lane():
            return ir.Lane(new[0], new[1], expr.type, expr.span)
        case ir.Within():
            return replace(expr, index=new[0], extent=new[1])
        case ir.Address():
            return replace(expr, indices=new)
        case ir.Read() | ir.Const() | ir.Position() | ir.Length() | ir.Measure() | ir.Zero() | ir.Binary():
            return expr
        case _:
            assert_never(expr)


def rewrite(expr: ir.Expr, change: Callable[[ir.Expr], ir.Expr]) -> ir.Expr:
    """Applies `change` to every subexpression, from the leaves up."""

    def visit(part: ir.Expr) -> ir.Expr:
        return change(map_operands(part, visit))

    return visit(expr)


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


def expressions(statement: ir.Stmt) -> list[ir.Expr]:
    """The statement's own expressions, without those of its blocks."""
    if type(statement) is ir.Let:
        return [] if statement.value is None else [statement.value]
    found: list[ir.Expr] = []
    for name in statement.evaluates:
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
    for name in statement.evaluates:
        held = getattr(statement, name)
        if isinstance(held, tuple):
            items = tuple([item if isinstance(item, ir.Memory) else change(item) for item in held])
            if any(before is not after for before, after in zip(held, items, strict=True)):
                changed[name] = items
        elif held is not None and (new := change(held)) is not held:
            changed[name] = new  # type: ignore[assignment]
    return replace(statement, **changed) if changed else statement  # type: ignore[arg-type]


def blocks(statement: ir.Stmt) -> tuple[ir.Block, ...]:
    if not statement.nests:
        return ()
    return tuple([block for name in statement.nests if (block := getattr(statement, name)) is not None])


def map_blocks(statement: ir.Stmt, change: Callable[[ir.Block], ir.Block]) -> ir.Stmt:
    """The statement with `change` applied to its blocks; the same object if they hold the same statements."""
    old = blocks(statement)
    if not old or (new := tuple([change(block) for block in old])) == old:
        return statement
    if type(statement) is ir.If:
        return ir.If(statement.condition, new[0], new[1], statement.span)
    return replace(statement, **dict(zip(statement.nests, new, strict=True)))  # type: ignore[arg-type]


def map_roots(block: ir.Block, change: Callable[[ir.Expr], ir.Expr]) -> ir.Block:
    """Applies `change` to each whole expression of every statement, at any depth."""

    def visit(inner: ir.Block) -> ir.Block:
        return tuple([map_blocks(map_expressions(statement, change), visit) for statement in inner])

    return visit(block)


def rewrite_block(block: ir.Block, change: Callable[[ir.Expr], ir.Expr]) -> ir.Block:
    """Applies `change` to every subexpression of a block, at any depth, from the leaves up."""

    def visit(expr: ir.Expr) -> ir.Expr:
        return change(map_operands(expr, visit))

    return map_roots(block, visit)


def expand_statements(block: ir.Block, change: Callable[[ir.Stmt], Iterable[ir.Stmt]]) -> ir.Block:
    """Replaces every statement, at any depth, with those that `change` gives. Inner blocks come first."""

    def visit(inner: ir.Block) -> ir.Block:
        return tuple([new for statement in inner for new in change(map_blocks(statement, visit))])

    return visit(block)


def statements(block: ir.Block) -> Iterator[ir.Stmt]:
    """Every statement at any depth, in the order of the text."""
    pending = list(reversed(block))
    while pending:
        statement = pending.pop()
        yield statement
        if statement.nests:
            for inner in reversed(blocks(statement)):
                pending += inner[::-1]


def all_expressions(block: ir.Block) -> Iterator[ir.Expr]:
    """Every subexpression of every statement at any depth. Called functions are not entered."""
    for statement in statements(block):
        for expr in expressions(statement):
            yield from subexpressions(expr)


def declared(statement: ir.Stmt) -> ir.Var | None:
    """The variable that a statement adds to the rest of its block."""
    if type(statement) is ir.Let:
        return statement.var
    defined = statement.effects().defines
    return defined if isinstance(defined, ir.Var) else None


def reads(exprs: Iterable[ir.Expr]) -> Iterator[ir.Var]:
    """The variable of each read in some expressions, at any depth."""
    for expr in exprs:
        for part in subexpressions(expr):
            if isinstance(part, ir.Read):
                yield part.var


def mentions(statement: ir.Stmt) -> Iterator[ir.Var]:
    """The variables that a statement assigns or reads, without those of its blocks."""
    if (assigned := statement.effects().assigns) is not None:
        yield assigned
    yield from reads(expressions(statement))


def has_effect(statement: ir.Stmt) -> bool:
    """Whether another thread or the user can tell that it ran, faults and the statements of its blocks aside."""
    effects = statement.effects()
    is_collective = effects.synchronises is not None
    return effects.is_observable or is_collective or any(each.space is not Space.PRIVATE for each in effects.writes)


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


def else_if(statement: ir.If) -> ir.If | None:
    """The next link of an `else if` chain."""
    following = statement.otherwise
    return following[0] if len(following) == 1 and isinstance(following[0], ir.If) else None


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
    """The variables that a block's Sarek code assigns."""
    return {var for statement in statements(block) if (var := statement.effects().assigns) is not None}


def overwritten(statement: ir.Stmt) -> tuple[ir.Var, ...]:
    """The variables that the statement itself may change. Unlike `assigned`, this counts what native code may do."""
    effects = statement.effects()
    return effects.may_assign if effects.assigns is None else (effects.assigns, *effects.may_assign)


def clobbered(statement: ir.Stmt) -> tuple[ir.Var, ...]:
    """`overwritten`, and the arguments of an intrinsic that is not inline, since it may be a macro that assigns them.

    The language does not allow that, so analyses ignore it. The simplifier uses this so that such a macro still changes
    only its own argument, and no other value that happened to be equal.
    """
    return tuple(mentions(statement)) if isinstance(statement, ir.Native) else overwritten(statement)


def always_jumps(block: ir.Block) -> bool:
    """Whether every path through it ends in a `Break` or a `Return`."""
    last = block[-1] if block else None
    if isinstance(last, ir.If):
        return always_jumps(last.then) and always_jumps(last.otherwise)
    return isinstance(last, (ir.Break, ir.Return))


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

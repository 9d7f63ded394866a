"""Reshapes a body into one that the targets' compilers take, without changing what it computes.

Deep expressions are spilled to temporaries, and long `else if` chains are cut. For a target that needs `precise`, all
float arithmetic ends up in a value that is assigned, stored or returned, since only those can be marked, and outside
any subscript or member access, which glslang does not carry the mark through. For a target that marks
phases, a shuffle's operand gets a name if it may branch, which puts the branch in the phase before the shuffle.
"""

import re
from dataclasses import replace

from sarekc.backends.target import Dialect
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import SHORT_CIRCUITS, BinaryOp
from sarekc.ir.types import Scalar

# One level of the IR may print as three brackets, and clang stops at 256.
_DEEPEST_EXPRESSION = 48
_PARTICULAR = frozenset({ir.MakeRecord, ir.Load, ir.Field, ir.HasTag})
_ARITHMETIC_SPELLING = re.compile(r"fma|[-+*/]")


def legalise(body: ir.Block, dialect: Dialect) -> ir.Block:
    return _Legaliser(dialect).block(body)


def is_unfit_for_braces(expr: ir.Expr) -> bool:
    """NVRTC and nvcc 13.0 crash on some choices between structs that are an item of an initialiser."""
    while isinstance(expr, ir.Assume):
        expr = expr.operand
    return isinstance(expr, ir.Select) and not isinstance(expr.type, Scalar)


def has_float_arithmetic(expr: ir.Expr) -> bool:
    return any(map(_is_float_arithmetic, walk.subexpressions(expr)))


def _is_float_arithmetic(expr: ir.Expr) -> bool:
    if not (isinstance(expr.type, Scalar) and expr.type.is_float):
        return False
    if isinstance(expr, ir.Intrinsic):
        return bool(_ARITHMETIC_SPELLING.search(expr.primitive.spellings.get("vulkan", "")))
    return isinstance(expr, ir.Binary)


def else_if(statement: ir.If) -> ir.If | None:
    following = statement.otherwise
    return following[0] if len(following) == 1 and isinstance(following[0], ir.If) else None


def _is_lazy(expr: ir.Expr) -> bool:
    return isinstance(expr, ir.Binary) and expr.op in SHORT_CIRCUITS


def _may_branch(expr: ir.Expr) -> bool:
    return any(walk.short_circuits(part) or isinstance(part, ir.Call) for part in walk.subexpressions(expr))


class _Legaliser:
    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect

    def block(self, block: ir.Block) -> ir.Block:
        out: list[ir.Stmt] = []
        for statement in block:
            self._statement(statement, out)
        return tuple(out)

    def _statement(self, statement: ir.Stmt, out: list[ir.Stmt]) -> None:
        span = statement.span
        if isinstance(statement, (ir.Check, ir.Print)) and not self._dialect.has_printf:
            return
        if isinstance(statement, ir.If) and (runs := _cut_chain(statement, self._dialect.longest_chain)):
            out.extend(self.block(runs))
            return
        if isinstance(statement, ir.While) and self._needs_statements(statement.condition):
            leave = build.break_unless(statement.condition, span)
            statement = replace(statement, condition=build.boolean(True, span), body=(leave, *statement.body))
        if isinstance(statement, ir.TileMap) and self._needs_statements(statement.value):
            mapped = ir.Var("mapped", statement.value.type, span)
            body = (*statement.body, ir.Let(mapped, statement.value, span))
            statement = replace(statement, body=body, value=build.read(mapped, span))
        markable = statement.value if isinstance(statement, (ir.Let, ir.Assign, ir.Store, ir.Return)) else None

        def simplify(expr: ir.Expr) -> ir.Expr:
            shallow = self._spill(expr, out)[0] if self._must_spill(expr) else expr
            if self._dialect.marks_phases and isinstance(statement, ir.Shuffle) and _may_branch(shallow):
                return _named(shallow, out)
            return shallow if expr is markable or not self._is_unmarked(shallow) else _named(shallow, out)

        statement = walk.map_expressions(statement, simplify)
        out.append(walk.map_blocks(statement, self.block))

    def _is_unmarked(self, expr: ir.Expr) -> bool:
        return self._dialect.needs_precise and has_float_arithmetic(expr)

    def _needs_name(self, operand: ir.Expr, parent: ir.Expr) -> bool:
        if isinstance(parent, ir.MakeRecord):
            return is_unfit_for_braces(operand)
        return isinstance(parent, (ir.Load, ir.Field, ir.HasTag)) and self._is_unmarked(operand)

    def _must_spill(self, expr: ir.Expr, room: int = _DEEPEST_EXPRESSION) -> bool:
        """Whether it is deeper than `room`, or has an operand that needs a name."""
        if room == 0:
            return True
        is_particular = type(expr) in _PARTICULAR
        for operand in walk.operands(expr):
            if self._must_spill(operand, room - 1) or (is_particular and self._needs_name(operand, expr)):
                return True
        return False

    def _needs_statements(self, expr: ir.Expr) -> bool:
        return self._must_spill(expr) or self._is_unmarked(expr)

    def _spill(self, expr: ir.Expr, out: list[ir.Stmt]) -> tuple[ir.Expr, int]:
        """A shallow expression and its depth. What must be evaluated only under a condition stays under it."""
        span, half = expr.span, _DEEPEST_EXPRESSION // 2
        if isinstance(expr, ir.Select) and any(self._must_spill(side, half) for side in (expr.then, expr.otherwise)):
            chosen = ir.Var("chosen", expr.type, span)
            out.extend(self.block((ir.Let(chosen, None, span), _assignment(chosen, expr))))
            return build.read(chosen, span), 1
        if isinstance(expr, ir.Binary) and _is_lazy(expr) and self._must_spill(expr.right, half):
            holds = ir.Var("holds", Scalar.BOOL, span)
            out.extend(self.block(_steps(holds, expr)))
            return build.read(holds, span), 1
        if isinstance(expr, ir.Select) or _is_lazy(expr):
            first, *rest = walk.operands(expr)
            spilled = [self._spill(first, out), *((operand, _depth(operand)) for operand in rest)]
        else:
            spilled = [self._spill(operand, out) for operand in walk.operands(expr)]
        spilled = [(_named(part, out), 1) if self._needs_name(part, expr) else (part, deep) for part, deep in spilled]
        operands = iter(spilled)
        expr = walk.map_operands(expr, lambda _: next(operands)[0])
        depth = 1 + max((depth for _, depth in spilled), default=0)
        return (expr, depth) if depth < _DEEPEST_EXPRESSION else (_named(expr, out), 1)


def _depth(expr: ir.Expr) -> int:
    return 1 + max(map(_depth, walk.operands(expr)), default=0)


def _named(expr: ir.Expr, out: list[ir.Stmt]) -> ir.Expr:
    var = ir.Var("holds" if expr.type is Scalar.BOOL else "value", expr.type, expr.span)
    out.append(ir.Let(var, expr, expr.span))
    return build.read(var, expr.span)


def _assignment(var: ir.Var, value: ir.Expr) -> ir.Stmt:
    """`var = value`, with the choices at the top of the value as branches."""
    if not isinstance(value, ir.Select):
        return ir.Assign(var, (), value, value.span)
    return ir.If(value.condition, (_assignment(var, value.then),), (_assignment(var, value.otherwise),), value.span)


def _steps(holds: ir.Var, chain: ir.Binary) -> ir.Block:
    """`a && (b && c)` as a flat run of statements that declares `holds`."""
    span = chain.span
    terms, rest = [chain.left], chain.right
    while isinstance(rest, ir.Binary) and rest.op is chain.op:
        terms.append(rest.left)
        rest = rest.right
    so_far = build.read(holds, span)
    undecided = so_far if chain.op is BinaryOp.AND else build.negation(so_far)
    later = (ir.If(undecided, (ir.Assign(holds, (), term, span),), (), span) for term in (*terms[1:], rest))
    return (ir.Let(holds, terms[0], span), *later)


def _cut_chain(first: ir.If, longest: int) -> ir.Block:
    """A long `else if` chain as short ones in a row, which a flag joins. Nothing for a short chain."""
    links = [first]
    while following := else_if(links[-1]):
        links.append(following)
    if len(links) <= longest:
        return ()
    span = first.span
    pending = ir.Var("pending", Scalar.BOOL, span)
    settle, reopen = (ir.Assign(pending, (), build.boolean(value, span), span) for value in (False, True))
    runs: list[ir.Stmt] = [ir.Let(pending, build.boolean(True, span), span)]
    for start in range(0, len(links), longest):
        run = links[start : start + longest]
        rest = run[-1].otherwise if run[-1] is links[-1] else (reopen,)
        for link in reversed(run):
            rest = (replace(link, otherwise=rest),)
        runs.append(ir.If(build.read(pending, span), (settle, *rest), (), span))
    return tuple(runs)

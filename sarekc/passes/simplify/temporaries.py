"""Puts the value of a temporary that is read once in the place of that read, where that changes nothing."""

from collections import Counter
from typing import TypeGuard

from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.types import Fragment, ShortVector
from sarekc.passes.rewriting import size_within

_LARGEST_VALUE = 16
_PROJECTIONS = (ir.Field, ir.HasTag, ir.Payload)
_CONSTRUCTIONS = (ir.MakeRecord, ir.MakeVariant, ir.Zero)
# These evaluate each of their expressions once, before they do anything else.
_TAKERS = (ir.Let, ir.Assign, ir.Store, ir.If, ir.Return)


def fold_temporaries(body: ir.Block) -> ir.Block:
    candidates = {statement.var for statement in walk.statements(body) if _is_candidate(statement)}
    if not candidates:
        return body
    reads = Counter(expr.var for expr in walk.all_expressions(body) if isinstance(expr, ir.Read))
    foldable = {var for var in candidates - walk.assigned(body) if reads[var] == 1}
    return _fold_block(body, foldable) if foldable else body


def _is_candidate(statement: ir.Stmt) -> TypeGuard[ir.Let]:
    """A constant is left to `propagation`, which folds what it meets and makes no division by a literal zero."""
    if not isinstance(statement, ir.Let) or not statement.var.is_temporary or isinstance(statement.var.type, Fragment):
        return False
    return statement.value is not None and not isinstance(statement.value, ir.Const)


def _is_wide(expr: ir.Expr) -> bool:
    """A wide access makes a long line already, so its index keeps its name."""
    return isinstance(expr.type, ShortVector)


def _fold_block(block: ir.Block, foldable: set[ir.Var]) -> ir.Block:
    waiting = _Waiting()
    kept: list[ir.Stmt] = []
    for statement in block:
        if waiting.values and isinstance(statement, _TAKERS) and not any(map(_is_wide, walk.expressions(statement))):
            statement = walk.map_expressions(statement, waiting.substitute)
        kept.append(walk.map_blocks(statement, lambda inner: _fold_block(inner, foldable)))
        if isinstance(statement, ir.Let):
            if statement.var in foldable and statement.value and size_within(statement.value, _LARGEST_VALUE):
                waiting.add(statement.var, statement.value)
        elif isinstance(statement, ir.Assign):
            waiting.drop_readers_of(statement.var)
        elif not isinstance(statement, ir.Declare) or statement.values:
            waiting.values.clear()
    return tuple([item for item in kept if not (isinstance(item, ir.Let) and item.var in waiting.folded)])


class _Waiting:
    """The temporaries whose value would still be the same if it were computed here."""

    def __init__(self) -> None:
        self.values: dict[ir.Var, ir.Expr] = {}
        self.folded: set[ir.Var] = set()
        self._readers: dict[ir.Var, list[ir.Var]] = {}

    def add(self, var: ir.Var, value: ir.Expr) -> None:
        self.values[var] = value
        for source in walk.reads([value]):
            self._readers.setdefault(source, []).append(var)

    def drop_readers_of(self, var: ir.Var) -> None:
        for reader in self._readers.pop(var, ()):
            self.values.pop(reader, None)

    def substitute(self, expr: ir.Expr) -> ir.Expr:
        if isinstance(expr, ir.Read) and expr.var in self.values:
            self.folded.add(expr.var)
            return self.values.pop(expr.var)
        if isinstance(expr, _PROJECTIONS):
            (whole,) = walk.operands(expr)
            if isinstance(whole, ir.Read) and isinstance(self.values.get(whole.var), _CONSTRUCTIONS):
                return expr
        return walk.map_operands(expr, self.substitute)

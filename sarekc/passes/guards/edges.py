"""Finds a kernel's edge accesses: those to a vector at the thread's global id, which may be past the vector's end."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from sarekc.analysis.access import changed_by, declared_by
from sarekc.analysis.affine import AffineAnalysis
from sarekc.diagnostics.span import Span
from sarekc.frozen import frozen
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import SHORT_CIRCUITS, BinaryOp, Place, Space
from sarekc.ir.types import Scalar

_ID_PLACES = (Place.THREAD, Place.GLOBAL, Place.LANE)


@frozen
class Edge:
    """An access to `count` elements of a vector, from the global id on.

    The id is tested in the type that it was computed in, since an int64 id may be one that no int32 holds.
    """

    vector: ir.Memory
    id_type: Scalar
    count: int = 1


class EdgeAccesses:
    """Recognises the edge accesses of one kernel, and the conditions by which the program bounds the global id itself.

    A pass that walks the body calls `scope` and `enter_scope` as it goes, so that a guard can use the program's own
    variable for the global id.
    """

    def __init__(self, kernel: ir.Kernel) -> None:
        self.affine = AffineAnalysis(kernel)
        self._id_variables: dict[Scalar, ir.Var] = {}
        self._bounds: dict[tuple[int, bool], bool] = {}
        self._body = kernel.body
        self._without_id: set[ir.Symbol] = set()
        self._bounding_outcomes: dict[ir.Var, set[bool]] = {}
        self._find_bounding_flags(kernel.body, is_bounded=False)

    @cached_property
    def _sources(self) -> dict[ir.Symbol, list[ir.Expr]]:
        sources: dict[ir.Symbol, list[ir.Expr]] = {}
        _collect_sources(self._body, sources)
        return sources

    def _find_bounding_flags(self, block: ir.Block, is_bounded: bool) -> None:
        """Finds, for each condition that lowering computes with branches, the outcomes that bound the global id.

        For example, `i < n && c` becomes a bool variable and an `If` when `c` needs statements.
        """
        for statement in block:
            if isinstance(statement, ir.Let) and statement.value is None and statement.var.type is Scalar.BOOL:
                self._bounding_outcomes[statement.var] = {True, False}
            elif isinstance(statement, ir.Assign) and statement.var in self._bounding_outcomes and not is_bounded:
                value, outcomes = statement.value, self._bounding_outcomes[statement.var]
                if isinstance(value, ir.Const):
                    outcomes.discard(bool(value.value))
                else:
                    outcomes -= {outcome for outcome in outcomes if not self.bounds_id(value, outcome)}
            for inner in self.blocks_of(statement, is_bounded):
                self._find_bounding_flags(*inner)

    def at(self, memory: ir.Memory, index: ir.Expr, count: int = 1) -> Edge | None:
        """Returns the edge access that an index into a memory makes, or None if it makes none."""
        if memory.space is not Space.VECTOR or not self.affine.counts_as_global_id(index):
            return None
        index = self.affine.definitions.resolve(index)
        while isinstance(index, ir.Convert):
            index = self.affine.definitions.resolve(index.operand)
        return Edge(memory, build.scalar_type(index) if count == 1 else Scalar.INT32, count)

    def named_by(self, statement: ir.Stmt) -> list[Edge]:
        """The edge accesses of a store, an atomic or a copy, without the loads in its expressions."""
        found: list[Edge | None] = []
        if isinstance(statement, (ir.Store, ir.Atomic)):
            found = [self.at(statement.memory, statement.index)]
        elif isinstance(statement, ir.Copy):
            found = [
                self.at(statement.source, statement.source_index, statement.count),
                self.at(statement.destination, statement.destination_index, statement.count),
            ]
        return [edge for edge in found if edge is not None]

    def bounds_id(self, condition: ir.Expr, outcome: bool) -> bool:
        """Whether the global id has an upper bound when a condition has this outcome. No guard is added there."""
        condition = self.affine.definitions.resolve(condition)
        if (id(condition), outcome) not in self._bounds:
            self._bounds[id(condition), outcome] = self._find_bound(condition, outcome)
        return self._bounds[id(condition), outcome]

    def blocks_of(self, statement: ir.Stmt, is_bounded: bool) -> list[tuple[ir.Block, bool]]:
        """Each of a statement's blocks, and whether the global id has an upper bound there."""
        if not is_bounded and isinstance(statement, (ir.If, ir.While)):
            sides = zip(walk.blocks(statement), (True, False), strict=False)
            return [(block, self.bounds_id(statement.condition, outcome)) for block, outcome in sides]
        return [(block, is_bounded) for block in walk.blocks(statement)]

    def _find_bound(self, condition: ir.Expr, outcome: bool) -> bool:
        if isinstance(condition, ir.Read):
            return outcome in self._bounding_outcomes.get(condition.var, ())
        if isinstance(condition, ir.Unary):
            return self.bounds_id(condition.operand, not outcome)
        if not isinstance(condition, ir.Binary):
            return False
        op, lesser, greater = condition.op, condition.left, condition.right
        if op in SHORT_CIRCUITS:
            both_hold = outcome == (op is BinaryOp.AND)
            # A list, because recursion through a generator uses the C stack, which long chains would overflow.
            sides = [self.bounds_id(lesser, outcome), self.bounds_id(greater, outcome)]
            return any(sides) if both_hold else all(sides)
        if op is BinaryOp.EQUAL or op is BinaryOp.NOT_EQUAL:
            return False
        if outcome != (op is BinaryOp.LESS or op is BinaryOp.LESS_EQUAL):
            lesser, greater = greater, lesser
        return self._is_id_plus_constant(lesser) and not self._involves_id(greater)

    def _is_id_plus_constant(self, expr: ir.Expr) -> bool:
        if isinstance(expr, ir.Const) or self.affine.positional(expr) is None:
            return False
        found = self.affine.progression(expr, build.position(Place.GLOBAL, 0, expr.span))
        return found is not None and found.stride.constant == 1 and found.start.constant is not None

    def _involves_id(self, bound: ir.Expr) -> bool:
        """Whether a bound depends on the id. `i < partner` bounds nothing if the partner grows with `i`."""
        seen: set[ir.Symbol] = set()
        pending = [bound]
        while pending:
            for expr in walk.subexpressions(pending.pop()):
                if isinstance(expr, ir.Position) and expr.place in _ID_PLACES and expr.axis == 0:
                    return True
                if isinstance(expr, (ir.Read, ir.Load)):
                    symbol = expr.var if isinstance(expr, ir.Read) else expr.memory
                    if symbol not in seen and symbol not in self._without_id:
                        seen.add(symbol)
                        pending.extend(self._sources.get(symbol, ()))
        self._without_id |= seen
        return False

    @contextmanager
    def scope(self) -> Iterator[None]:
        outer = dict(self._id_variables)
        yield
        self._id_variables = outer

    def enter_scope(self, statement: ir.Stmt) -> None:
        """Records a variable of the user's that holds the global id, until the end of the current `scope`."""
        if isinstance(statement, ir.Let) and not (
            statement.var.is_temporary or statement.var.type in self._id_variables
        ):
            value = build.read(statement.var, statement.span)
            if self.affine.counts_as_global_id(value):
                self._id_variables[build.scalar_type(value)] = statement.var

    def past_end(self, edge: Edge, span: Span) -> ir.Expr:
        """Builds the condition under which the access does not fit in its vector."""
        length = build.length(edge.vector, span)
        end = build.binary(BinaryOp.SUBTRACT, length, build.int32(edge.count - 1, span), span, plain=True)
        global_id = self._global_id(edge.id_type, span)
        return build.binary(BinaryOp.GREATER_EQUAL, global_id, build.convert(end, edge.id_type, span), span)

    def _global_id(self, type_: Scalar, span: Span) -> ir.Expr:
        if type_ in self._id_variables:
            return build.read(self._id_variables[type_], span)
        if type_ is Scalar.INT32:
            return build.position(Place.GLOBAL, 0, span)
        places = (Place.BLOCK, Place.BLOCK_DIM, Place.THREAD)
        block, width, thread = (build.convert(build.position(place, 0, span), type_, span) for place in places)
        return build.binary(BinaryOp.ADD, build.binary(BinaryOp.MULTIPLY, block, width, span), thread, span)


def _collect_sources(block: ir.Block, sources: dict[ir.Symbol, list[ir.Expr]]) -> set[ir.Symbol]:
    """Adds the expressions that each variable and private array depends on, the conditions around its writes included.

    It returns the symbols from outside the block that the block changes.
    """
    changed: set[ir.Symbol] = set()
    declared: set[ir.Symbol] = set()
    for statement in block:
        own = {symbol for symbol in changed_by(statement) if symbol in sources}
        for symbol in declared_by(statement):
            sources[symbol] = []
        for inner in walk.blocks(statement):
            own |= _collect_sources(inner, sources)
        for symbol in (*own, *declared_by(statement)):
            sources[symbol] += walk.expressions(statement)
        changed |= own
        declared.update(declared_by(statement))
    return changed - declared

"""Finds a kernel's edge accesses: those whose index along some axis is the thread's global id, and may be too great."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

from sarekc.analysis.access import changed_by, declared_by
from sarekc.analysis.affine import AffineAnalysis
from sarekc.diagnostics.span import Span
from sarekc.frozen import frozen
from sarekc.ir import bounds, build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import SHORT_CIRCUITS, BinaryOp, Place, Space
from sarekc.ir.types import Scalar

_ID_PLACES = (Place.THREAD, Place.GLOBAL, Place.LANE)

Axes = frozenset[int]
"""Some of the axes x, y and z of the grid, as 0, 1 and 2."""

_NO_AXES: Axes = frozenset()


@frozen
class Edge:
    """An access to `count` elements, from the global id along `axis` on, of which there are only `extent`.

    The id is tested in the type that it was computed in, since an int64 id may be one that no int32 holds. An extent
    `is_steady` if it has one value wherever it is in scope, so that a test of it need not be repeated.
    """

    extent: ir.Expr
    axis: int
    id_type: Scalar
    count: int
    is_steady: bool


class EdgeAccesses:
    """Recognises the edge accesses of one kernel, and the conditions by which the program bounds the global id itself.

    A pass that walks the body calls `scope` and `enter_scope` as it goes, so that a guard can use the program's own
    variable for the global id. It also calls `under` or `branches`, so that it is told of no access that is bounded.
    """

    def __init__(self, kernel: ir.Kernel) -> None:
        self.affine = AffineAnalysis(kernel)
        self._id_variables: dict[tuple[int, Scalar], ir.Var] = {}
        self._bounds: dict[tuple[int, bool], Axes] = {}
        self._body = kernel.body
        self._without_id: set[ir.Symbol] = set()
        self._bounded = _NO_AXES
        # A tile's function runs for elements, and not for threads, so it has no global id.
        bodies = [each.body for each in kernel.inventory.of(ir.TileMap, ir.TileReduce)]
        self._in_tiles = {id(node) for body in bodies for node in (*walk.statements(body), *walk.all_expressions(body))}
        self._axes = frozenset({0, *(self._axis_of(each.index) or 0 for each in kernel.inventory.of(ir.Within))})
        self._bounding_flags: dict[ir.Var, dict[bool, Axes]] = {}
        self._find_bounding_flags(kernel.body)

    @cached_property
    def _sources(self) -> dict[ir.Symbol, list[ir.Expr]]:
        sources: dict[ir.Symbol, list[ir.Expr]] = {}
        _collect_sources(self._body, sources)
        return sources

    def _find_bounding_flags(self, block: ir.Block) -> None:
        """Finds, for each condition that lowering computes with branches, the ids that each outcome bounds.

        For example, `i < n && c` becomes a bool variable and an `If` when `c` needs statements.
        """
        for statement in block:
            if isinstance(statement, ir.Let) and statement.value is None and statement.var.type is Scalar.BOOL:
                self._bounding_flags[statement.var] = {True: self._axes, False: self._axes}
            elif isinstance(statement, ir.Assign) and statement.var in self._bounding_flags:
                value, axes = statement.value, self._bounding_flags[statement.var]
                for outcome in (bool(value.value),) if isinstance(value, ir.Const) else (True, False):
                    if axes[outcome] - self._bounded:
                        axes[outcome] &= self._bounded | self._bounded_by(value, outcome)
            for inner in self.branches(statement):
                self._find_bounding_flags(inner)

    def of(self, node: ir.Load | ir.Stmt) -> list[Edge]:
        """The edges of a load, a store, an atomic or a copy, without those of the loads in its expressions."""
        return [edge for edge in self._edges_by_axis(node) if edge is not None]

    def to_guard(self, node: ir.Load | ir.Stmt) -> list[Edge]:
        """The edges of an access, but for those whose id the program has bounded where the walk now is."""
        return [edge for edge in self.of(node) if edge.axis not in self._bounded]

    def has_only_edges(self, load: ir.Load) -> bool:
        """Whether its guards leave a load no other way to be out of range."""
        return all(self._edges_by_axis(load))

    def _edges_by_axis(self, node: ir.Load | ir.Stmt) -> list[Edge | None]:
        if isinstance(node, (ir.Load, ir.Store, ir.Atomic)):
            ends, count = [(node.memory, node.index)], 1
        elif isinstance(node, ir.Copy):
            ends, count = [(node.source, node.source_index), (node.destination, node.destination_index)], node.count
        else:
            return []
        found: list[Edge | None] = []
        for memory, index in ends:
            if memory.space is not Space.VECTOR or id(node) in self._in_tiles:
                found.append(None)
            else:
                axes = self._axes if bounds.withins(index) else frozenset({0})
                found += [self._edge(bound, axes, count) for bound in bounds.bounds_of(memory, index)]
        return found

    def _edge(self, bound: bounds.Bound, axes: Axes, count: int) -> Edge | None:
        if (axis := self._axis_of(bound.index)) is None or axis not in axes:
            return None
        definitions = self.affine.definitions
        index = definitions.resolve(bound.index)
        while isinstance(index, ir.Convert):
            index = definitions.resolve(index.operand)
        extent = definitions.resolve(bound.extent)
        extent = extent if isinstance(extent, (ir.Length, ir.Measure, ir.Const)) else bound.extent
        is_steady = not any(
            isinstance(part, ir.Load) or (isinstance(part, ir.Read) and part.var in definitions.mutable)
            for part in walk.subexpressions(extent)
        )
        return Edge(extent, axis, build.scalar_type(index) if count == 1 else Scalar.INT32, count, is_steady)

    def _axis_of(self, expr: ir.Expr) -> int | None:
        """The axis along which an expression of any type is the global id, if there is one."""
        if (found := self.affine.positional(expr)) is None:
            return None
        return next((axis for axis in range(3) if found == self.affine.position(Place.GLOBAL, axis)), None)

    @property
    def is_all_bounded(self) -> bool:
        """Whether no access can need a guard where the walk now is."""
        return self._bounded >= self._axes

    @contextmanager
    def under(self, condition: ir.Expr, outcome: bool) -> Iterator[None]:
        """A context for walking the code that runs only if a condition has this outcome."""
        outer = self._bounded
        if not self.is_all_bounded:
            self._bounded |= self._bounded_by(condition, outcome)
        yield
        self._bounded = outer

    def branches(self, statement: ir.Stmt) -> Iterator[ir.Block]:
        """Yields each of a statement's blocks, `under` the condition that leads there. The caller must take all."""
        if not isinstance(statement, (ir.If, ir.While)):
            yield from walk.blocks(statement)
            return
        for block, outcome in zip(walk.blocks(statement), (True, False), strict=False):
            with self.under(statement.condition, outcome):
                yield block

    def _bounded_by(self, condition: ir.Expr, outcome: bool) -> Axes:
        """The axes whose global id has an upper bound when a condition has this outcome."""
        condition = self.affine.definitions.resolve(condition)
        if (id(condition), outcome) not in self._bounds:
            self._bounds[id(condition), outcome] = self._find_bounds(condition, outcome)
        return self._bounds[id(condition), outcome]

    def _find_bounds(self, condition: ir.Expr, outcome: bool) -> Axes:
        if isinstance(condition, ir.Read):
            return self._bounding_flags.get(condition.var, {}).get(outcome, _NO_AXES)
        if isinstance(condition, ir.Unary):
            return self._bounded_by(condition.operand, not outcome)
        if not isinstance(condition, ir.Binary):
            return _NO_AXES
        op, lesser, greater = condition.op, condition.left, condition.right
        if op in SHORT_CIRCUITS:
            both_hold = outcome == (op is BinaryOp.AND)
            left, right = self._bounded_by(lesser, outcome), self._bounded_by(greater, outcome)
            return left | right if both_hold else left & right
        if op is BinaryOp.EQUAL or op is BinaryOp.NOT_EQUAL:
            return _NO_AXES
        if outcome != (op is BinaryOp.LESS or op is BinaryOp.LESS_EQUAL):
            lesser, greater = greater, lesser
        axes = frozenset(axis for axis in self._axes if self._is_id_plus_constant(lesser, axis))
        return _NO_AXES if not axes or self._involves_id(greater) else axes

    def _is_id_plus_constant(self, expr: ir.Expr, axis: int) -> bool:
        if isinstance(expr, ir.Const) or self.affine.positional(expr) is None:
            return False
        found = self.affine.progression(expr, build.position(Place.GLOBAL, axis, expr.span))
        return found is not None and found.stride.constant == 1 and found.start.constant is not None

    def _involves_id(self, bound: ir.Expr) -> bool:
        """Whether a bound depends on an id. `i < partner` bounds nothing if the partner grows with `i`."""
        seen: set[ir.Symbol] = set()
        pending = [bound]
        while pending:
            for expr in walk.subexpressions(pending.pop()):
                if isinstance(expr, ir.Position) and expr.place in _ID_PLACES and expr.axis in self._axes:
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
        if isinstance(statement, ir.Let) and not statement.var.is_temporary:
            value = build.read(statement.var, statement.span)
            if (axis := self._axis_of(value)) is not None:
                self._id_variables.setdefault((axis, build.scalar_type(value)), statement.var)

    def past_end(self, edge: Edge, span: Span) -> ir.Expr:
        """Builds the condition under which the access does not fit in its extent."""
        extent = replace(edge.extent, span=span)
        end = build.binary(BinaryOp.SUBTRACT, extent, build.int32(edge.count - 1, span), span, plain=True)
        global_id = self._global_id(edge.axis, edge.id_type, span)
        return build.binary(BinaryOp.GREATER_EQUAL, global_id, build.convert(end, edge.id_type, span), span)

    def _global_id(self, axis: int, type_: Scalar, span: Span) -> ir.Expr:
        if (axis, type_) in self._id_variables:
            return build.read(self._id_variables[axis, type_], span)
        if type_ is Scalar.INT32:
            return build.position(Place.GLOBAL, axis, span)
        places = (Place.BLOCK, Place.BLOCK_DIM, Place.THREAD)
        block, width, thread = (build.convert(build.position(place, axis, span), type_, span) for place in places)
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

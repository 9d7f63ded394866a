"""Finds where each source statement begins in the IR, and so where the guards for its edge accesses belong."""

from collections.abc import Iterator

from sarekc.analysis.speculation import SpeculationCheck
from sarekc.analysis.undoable import UndoableMap
from sarekc.frozen import frozen
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.origins import Chain, SourceStatement
from sarekc.passes.guards.edges import Edge, EdgeAccesses
from sarekc.passes.guards.past_end import evaluated_by, loads_in


@frozen
class PlacedAccess:
    """An edge access, with the load or IR statement that makes it and the source statement that this came from."""

    edge: Edge
    node: ir.Load | ir.Stmt
    origin: SourceStatement | None

    @property
    def key(self) -> tuple[int, Edge]:
        """Tells it from the other edges of its access, and from those of an equal load elsewhere."""
        return id(self.node), self.edge


class _Cursor:
    """The statement of a block that the walk has reached, and the cursor of the block around it."""

    def __init__(self, block: ir.Block, outer: "_Cursor | None") -> None:
        self.block = block
        self.outer = outer
        self.position = 0


@frozen
class _Start:
    """The first IR statement of a source statement or a chain.

    `unsafe_before` is the number of unsafe statements on the path that leads to it.
    """

    cursor: _Cursor
    position: int
    unsafe_before: int


class LookAheadRange:
    """The part of a source statement that the guards must examine before any of it runs.

    One is needed when the statement has an edge access in a branch, after operands that an exiting thread must not run.
    `statements` are its IR statements, as far as the last such access. `unsafe_operands` are the statements of those
    operands that have an effect or may fault. `branch_lengths` says, for each branch on the way to such an access, how
    many of its statements reach as far as the last one. A branch's key is its first statement.
    """

    def __init__(self, whole: SourceStatement) -> None:
        self.whole = whole
        self.statements: ir.Block = ()
        self.unsafe_operands: set[ir.Stmt] = set()
        self.branch_lengths: dict[ir.Stmt, int] = {}

    def within(self, branch: ir.Block) -> ir.Block:
        """The statements of a branch that the guards must examine."""
        return branch[: self.branch_lengths.get(branch[0], 0)] if branch else ()


class Placement:
    """The places in a kernel's body where its edge guards belong.

    Both tables are keyed by the IR statement that the guards go in front of. `certain` has the edge accesses that are
    sure to follow it. An access in a branch is sure to happen only from the start of that branch, so its source
    statement may also have an entry in `look_aheads`. So may one that computes the extent of its own access, whose
    guard otherwise has to wait for that.
    """

    def __init__(self, kernel: ir.Kernel, edges: EdgeAccesses, traps_nan: bool) -> None:
        self.certain: dict[ir.Stmt, list[PlacedAccess]] = {}
        self.look_aheads: dict[ir.Stmt, dict[SourceStatement, LookAheadRange]] = {}
        self._edges = edges
        self._origins = kernel.origins
        self.traps_nan = traps_nan
        # Which conditions are evaluated early decides a kernel's results, so a trap for NaNs must not affect that.
        self.speculation = SpeculationCheck(self._is_unguarded_load)
        self._operands = SpeculationCheck(self._is_unguarded_load, traps_nan)
        self._declarations: dict[ir.Var, tuple[_Cursor, int]] = {}
        self._starts: UndoableMap[SourceStatement | Chain, _Start] = UndoableMap()
        self._unsafe_on_path: list[ir.Stmt] = []
        self._block(kernel.body, around=None)

    def _is_unguarded_load(self, expr: ir.Expr) -> bool:
        return isinstance(expr, ir.Load) and not self._edges.has_only_edges(expr)

    def _block(self, block: ir.Block, around: _Cursor | None) -> list[ir.Stmt]:
        """Places the accesses of a block, and returns its statements that have an effect or may fault."""
        cursor, mark, outer = _Cursor(block, around), self._starts.mark(), len(self._unsafe_on_path)
        for position, statement in enumerate(block):
            cursor.position = position
            self._begin(statement, cursor)
            if not self._edges.is_all_bounded:
                for access, is_certain in self._accesses(statement):
                    self._place(access, is_certain, cursor)
            if (var := walk.declared(statement)) is not None:
                self._declarations[var] = (cursor, position)
            inner = self._edges.branches(statement)
            self._unsafe_on_path += [unsafe for branch in inner for unsafe in self._block(branch, cursor)]
            if self._operands.is_unsafe_statement(statement):
                self._unsafe_on_path.append(statement)
        self._starts.rewind(mark)
        found = self._unsafe_on_path[outer:]
        del self._unsafe_on_path[outer:]
        return found

    def _begin(self, statement: ir.Stmt, cursor: _Cursor) -> None:
        if (origin := self._origins.of(statement)) is None:
            return
        start = _Start(cursor, cursor.position, len(self._unsafe_on_path))
        for around in origin.outwards():
            if around in self._starts.current:
                break
            self._starts.set(around, start)

    def _accesses(self, statement: ir.Stmt) -> Iterator[tuple[PlacedAccess, bool]]:
        for expr in evaluated_by(statement):
            for load, is_certain in loads_in(expr):
                for edge in self._edges.to_guard(load):
                    yield PlacedAccess(edge, load, self._origins.of(load)), is_certain
        for edge in self._edges.to_guard(statement):
            yield PlacedAccess(edge, statement, self._origins.of(statement)), True

    def _place(self, access: PlacedAccess, is_certain: bool, cursor: _Cursor) -> None:
        origin = access.origin
        if origin is None or (start := self._starts.current.get(origin.whole)) is None:
            # Nothing of its source statement comes before this IR statement.
            if is_certain:
                self.certain.setdefault(cursor.block[cursor.position], []).append(access)
            return
        is_in_branch = start.cursor is not cursor
        first = 0 if is_in_branch else start.position
        is_late = not self._is_extent_known(access.edge, cursor, first)
        if is_certain:
            self.certain.setdefault(cursor.block[cursor.position if is_late else first], []).append(access)
        if (is_in_branch or is_late or not is_certain) and (unsafe_operands := self._unsafe_in_operands(origin)):
            block, whole = start.cursor.block, origin.whole
            covered = self.look_aheads.setdefault(block[start.position], {}).setdefault(whole, LookAheadRange(whole))
            covered.statements = block[start.position : start.cursor.position + 1]
            covered.unsafe_operands.update(unsafe_operands)
            # If an earlier access has left a branch's length as it is now, the outer ones are up to date too.
            while cursor is not start.cursor and covered.branch_lengths.get(cursor.block[0]) != cursor.position + 1:
                covered.branch_lengths[cursor.block[0]] = cursor.position + 1
                assert cursor.outer is not None
                cursor = cursor.outer

    def _is_extent_known(self, edge: Edge, cursor: _Cursor, position: int) -> bool:
        """Whether an edge's extent already has its value before an earlier statement of the current block."""
        places = [self._declarations[var] for var in walk.reads([edge.extent]) if var in self._declarations]
        return edge.is_steady and all(holder is not cursor or at < position for holder, at in places)

    def _unsafe_in_operands(self, origin: SourceStatement) -> list[ir.Stmt]:
        """The unsafe statements among the operands that come before an access.

        Earlier steps of the chains around the access are left out, because an exiting thread may run those.
        """
        found: list[ir.Stmt] = []
        end = len(self._unsafe_on_path)
        for around in origin.outwards():
            if start := self._starts.current.get(around):
                if isinstance(around, SourceStatement):
                    found += self._unsafe_on_path[start.unsafe_before : end]
                end = start.unsafe_before
            if around is origin.whole:
                break
        return found

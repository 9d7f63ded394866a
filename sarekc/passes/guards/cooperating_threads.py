"""Adds edge guards for threads that cooperate, none of which may exit early.

An edge load past the end gives a missing value. An edge store is dropped if it is past the end, or if its value is
missing.

    let q = a.(i) / b.(i) in            let q = Select(i < Length(a) && i < Length(b), a[i] / b[i], 0)
    barrier ();                 =>      Barrier(block)
    c.(i) <- q                          if (i < Length(a) && i < Length(b) && i < Length(c))
                                          c[i] <- q

A load whose value could reach any other effect is left as it is, so it is a fault for that load to go past the end.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager

from sarekc.analysis import flow
from sarekc.analysis.access import changed_by, declared_by, symbols_in
from sarekc.analysis.dependence import dependence_of
from sarekc.analysis.flow import Node, leaves
from sarekc.diagnostics.span import Span
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.passes.guards.edges import Edge, EdgeAccesses
from sarekc.passes.guards.tracked_calls import CallTracker, Summaries
from sarekc.passes.guards.tracked_statements import FlagPlan, at_any_depth
from sarekc.passes.guards.validity import VALID, Tests


def guard_cooperating_threads(kernel: ir.Kernel, traps_nan: bool) -> ir.Block:
    edges = EdgeAccesses(kernel)
    loads = _loads_that_may_be_missing(kernel, edges)
    if not loads and not any(map(edges.of, kernel.inventory.of(ir.Store))):
        return kernel.body
    plan, summaries = FlagPlan(), Summaries()
    body, _ = plan.repeat_until_stable(
        lambda: _KernelTracker(kernel, edges, loads, plan, summaries, traps_nan).nested(kernel.body)
    )
    return tuple(body)


def _is_edge_store(statement: ir.Stmt, edges: EdgeAccesses) -> bool:
    return isinstance(statement, ir.Store) and bool(edges.of(statement))


def _cannot_be_dropped(statement: ir.Stmt, edges: EdgeAccesses) -> bool:
    return walk.has_effect(statement) and not _is_edge_store(statement, edges)


def _loads_that_may_be_missing(kernel: ir.Kernel, edges: EdgeAccesses) -> set[int]:
    """Returns the `id` of each edge load whose value can reach no effect other than edge stores."""
    if not any(map(edges.of, kernel.inventory.of(ir.Load))):
        return set()
    graph = dependence_of(kernel, edges.affine)
    effects: list[Node] = []
    for statement, control in graph.controls.items():
        if isinstance(statement, ir.While):
            effects.extend(node for inner in statement.body[:1] for node in leaves(graph.controls[inner]))
        elif _cannot_be_dropped(statement, edges):
            effects.extend(leaves((control, graph.operands[statement])))
    needed = flow.ancestors(effects)
    loads = {id(load) for load, _ in graph.loads if edges.of(load)}
    return loads - {id(load) for load, node in graph.loads if node in needed}


class _KernelTracker(CallTracker):
    """Tracks missing values through a kernel's body, where edge loads create them and edge stores test for them."""

    def __init__(
        self,
        kernel: ir.Kernel,
        edges: EdgeAccesses,
        loads: set[int],
        plan: FlagPlan,
        summaries: Summaries,
        traps_nan: bool,
    ) -> None:
        super().__init__(plan, summaries, traps_nan)
        self._origins = kernel.origins
        self._edges = edges
        self._loads = loads
        self._has_other_effect = at_any_depth(lambda statement: _cannot_be_dropped(statement, edges))
        self._edge_tests: dict[Edge, Tests] = {}

    def load_tests(self, load: ir.Load) -> Tests:
        return self._inside(load) if id(load) in self._loads else VALID

    def _inside(self, access: ir.Load | ir.Stmt) -> Tests:
        return VALID.union(*[self._test_of_edge(edge, access.span) for edge in self._edges.to_guard(access)])

    def _test_of_edge(self, edge: Edge, span: Span) -> Tests:
        def is_inside(at: Span) -> ir.Expr:
            return build.negation(self._edges.past_end(edge, at))

        if not edge.is_steady:
            return self.new_flag("item", is_inside(span))[1]
        if edge not in self._edge_tests:
            self._edge_tests[edge] = self.new_test(is_inside)
        return self._edge_tests[edge]

    def under(self, condition: ir.Expr, outcome: bool) -> AbstractContextManager[None]:
        return self._edges.under(condition, outcome)

    def needs_real_values(self, statement: ir.Stmt) -> bool:
        return self._has_other_effect(statement)

    def block(self, block: ir.Block) -> None:
        done = 0
        with self._edges.scope():
            for start, end in self._stores_with_operands(block):
                self._each(block[done:start])
                self._store(block[start : end - 1], block[end - 1])
                done = end
            self._each(block[done:])

    def _each(self, statements: ir.Block) -> None:
        for statement in statements:
            self.statement(statement)
            self._edges.enter_scope(statement)

    def _store(self, operands: ir.Block, store: ir.Stmt) -> None:
        """Guards an edge store. The statements that compute its value go under each test that can precede them."""
        first_new = self.test_count
        outer = self._inside(store)
        statements, tests = self._store_given(outer, operands, store)
        own = set(map(walk.declared, walk.statements(operands)))
        edges = [test for edge, test in self._edge_tests.items() if own.isdisjoint(walk.reads([edge.extent]))]
        if earlier := {test for test in tests - outer if test < first_new or {test} in edges}:
            outer |= earlier
            statements, _ = self._store_given(outer, operands, store)
        if outer <= self.known:
            self.out += statements
        else:
            self.out.append(ir.If(self.holds(outer, store.span), statements, (), store.span))

    def _store_given(self, known: Tests, operands: ir.Block, store: ir.Stmt) -> tuple[ir.Block, Tests]:
        with self.writing(known) as statements, self._edges.scope():
            self._each(operands)
            tracked, tests = self.with_operands(store)
            statements.append(self.only_if(tests, tracked, store.span))
        return self.initialised(statements), tests

    def _stores_with_operands(self, block: ir.Block) -> Iterator[tuple[int, int]]:
        """Yields the range of each edge store in a block, with the statements before it that only it needs."""
        last_uses: dict[ir.Symbol, int] = {}
        for position, store in enumerate(block):
            if not _is_edge_store(store, self._edges):
                continue
            origin, start = self._origins.of(store), position
            undeclared: set[ir.Symbol] = set()
            extents = set(walk.reads(edge.extent for edge in self._edges.of(store)))
            for earlier in reversed(range(position)):
                source, inner = self._origins.of(block[earlier]), list(walk.statements((block[earlier],)))
                if not (origin and source and origin.whole in source.outwards()) or any(map(walk.has_effect, inner)):
                    break
                touched = (symbol for each in inner for symbol in (*declared_by(each), *changed_by(each)))
                if walk.breaks_out((block[earlier],)) or not extents.isdisjoint(touched):
                    break
                last_uses = last_uses or _last_uses(block)
                if any(last_uses.get(symbol, 0) > position for symbol in declared_by(block[earlier])):
                    break
                undeclared.update(*map(changed_by, inner))
                undeclared.difference_update(*map(declared_by, inner))
                start = start if undeclared else earlier
            yield start, position + 1


def _last_uses(block: ir.Block) -> dict[ir.Symbol, int]:
    return {
        symbol: position
        for position, outer in enumerate(block)
        for statement in walk.statements((outer,))
        for symbol in symbols_in(statement)
    }

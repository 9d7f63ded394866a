"""Edge guards: what becomes of a thread whose global id is past the end of a vector that it indexes with it.

Where threads do not wait for each other, it ends there. Where they do, none may end. Its store is dropped instead, and
its load gives zero if the value can reach nothing but such stores, which are then dropped too. Any other access is left
as it is, so going past the end with it is a fault.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import replace

from sarekc.analysis import flow
from sarekc.analysis.dependence import dependence_of
from sarekc.analysis.flow import Node, leaves
from sarekc.analysis.positions import Positions
from sarekc.diagnostics.span import Span
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp, Place, Space
from sarekc.ir.types import Scalar
from sarekc.passes.rewriting import projected_load

_Checked = set[ir.Memory]
"""The vectors whose edge has been dealt with on every path to here."""

_ID_PLACES = (Place.THREAD, Place.GLOBAL, Place.LANE)


def end_overhanging_threads(kernel: ir.Kernel) -> ir.Block:
    return _Ending(kernel).block(kernel.body, set(), is_bounded=False)


def skip_overhanging_accesses(kernel: ir.Kernel) -> ir.Block:
    return _Skipping(kernel).run()


class _Edges:
    """Finds the accesses by global id. `is_bounded` says that a condition around them has taken charge."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self.kernel = kernel
        self.positions = Positions(kernel)
        self._bounds: dict[tuple[int, bool], bool] = {}
        self._values: dict[ir.Var, list[ir.Expr]] = {}
        self._without_id: set[ir.Var] = set()
        for statement in walk.statements(kernel.body):
            if isinstance(statement, (ir.Let, ir.Assign)):
                self._values.setdefault(statement.var, []).extend(walk.expressions(statement))
            elif isinstance(statement, ir.For):
                self._values[statement.var] = [statement.first, statement.last]

    def is_edge(self, memory: ir.Memory, index: ir.Expr) -> bool:
        return memory.space is Space.VECTOR and self.positions.is_global_id(index)

    def watches(self, load: ir.Load) -> bool:
        return self.is_edge(load.memory, load.index)

    def bounds(self, condition: ir.Expr, outcome: bool) -> bool:
        """Whether the global id has an upper bound when a condition has this outcome."""
        condition = self.positions.resolve(condition)
        if (id(condition), outcome) not in self._bounds:
            self._bounds[id(condition), outcome] = self._find_bound(condition, outcome)
        return self._bounds[id(condition), outcome]

    def _find_bound(self, condition: ir.Expr, outcome: bool) -> bool:
        if isinstance(condition, ir.Unary):
            return self.bounds(condition.operand, not outcome)
        if not isinstance(condition, ir.Binary):
            return False
        op, lesser, greater = condition.op, condition.left, condition.right
        if op is BinaryOp.AND or op is BinaryOp.OR:
            both_hold = outcome == (op is BinaryOp.AND)
            return (any if both_hold else all)(self.bounds(side, outcome) for side in (lesser, greater))
        if op is BinaryOp.EQUAL or op is BinaryOp.NOT_EQUAL:
            return False
        if outcome != (op is BinaryOp.LESS or op is BinaryOp.LESS_EQUAL):
            lesser, greater = greater, lesser
        return self.positions.follows_global_id(lesser) and not self._involves_id(greater)

    def _involves_id(self, bound: ir.Expr) -> bool:
        """`i < partner` is no bound if the partner grows with `i`."""
        seen: set[ir.Var] = set()
        pending = [bound]
        while pending:
            for expr in walk.subexpressions(pending.pop()):
                if isinstance(expr, ir.Position) and expr.place in _ID_PLACES and expr.axis == 0:
                    return True
                if isinstance(expr, ir.Read) and expr.var not in seen and expr.var not in self._without_id:
                    seen.add(expr.var)
                    pending.extend(self._values.get(expr.var, ()))
        self._without_id |= seen
        return False

    def past_end(self, memory: ir.Memory, index: ir.Expr, count: int = 1) -> ir.Expr:
        span = index.span
        if not (isinstance(index, ir.Read) and index.type is Scalar.INT32):
            index = build.position(Place.GLOBAL, 0, span)
        end = build.binary(BinaryOp.SUBTRACT, build.length(memory, span), build.int32(count - 1, span), span, True)
        return build.binary(BinaryOp.GREATER_EQUAL, index, end, span)

    def overhangs(self, exprs: Iterable[ir.Expr], checked: _Checked) -> list[ir.Expr]:
        """Conditions, to be tried in order, of which one holds if evaluating some expressions would go past an end."""
        found: list[ir.Expr] = []
        for expr in exprs:
            self._collect(expr, checked, found)
        return found

    def _collect(self, expr: ir.Expr, checked: _Checked, found: list[ir.Expr]) -> None:
        if isinstance(expr, ir.Select):
            self._collect(expr.condition, checked, found)
            sides = (set(checked), set(checked))
            found += self._when(expr.condition, True, expr.then, sides[0])
            found += self._when(expr.condition, False, expr.otherwise, sides[1])
            checked |= sides[0] & sides[1]
        elif isinstance(expr, ir.Binary) and (expr.op is BinaryOp.AND or expr.op is BinaryOp.OR):
            first, *rest = walk.chained(expr.op, expr)
            self._collect(first, checked, found)
            found += self._along_chain(first, rest, expr.op is BinaryOp.AND, set(checked))
        else:
            for operand in walk.operands(expr):
                self._collect(operand, checked, found)
            if isinstance(expr, ir.Load) and self.watches(expr) and expr.memory not in checked:
                checked.add(expr.memory)
                found.append(self.past_end(expr.memory, expr.index))

    def _when(self, condition: ir.Expr, outcome: bool, side: ir.Expr, checked: _Checked) -> list[ir.Expr]:
        return [] if self.bounds(condition, outcome) else _only_if(condition, outcome, self.overhangs([side], checked))

    def _along_chain(self, first: ir.Expr, rest: list[ir.Expr], goes_on: bool, checked: _Checked) -> list[ir.Expr]:
        steps = []
        for before, operand in zip([first, *rest], rest, strict=False):
            if self.bounds(before, goes_on):
                break
            steps.append((before, self.overhangs([operand], checked)))
        found: list[ir.Expr] = []
        for before, own in reversed(steps):
            found = _only_if(before, goes_on, own + found)
        return found


def _only_if(condition: ir.Expr, outcome: bool, overhangs: list[ir.Expr]) -> list[ir.Expr]:
    if not overhangs:
        return []
    test, span = condition if outcome else build.negation(condition), condition.span
    return [build.binary(BinaryOp.AND, test, build.any_of(overhangs, span), span)]


class _Walk(_Edges, ABC):
    @abstractmethod
    def react(self, overhangs: list[ir.Expr], span: Span) -> list[ir.Stmt]:
        """What a thread does first, if it is about to go past an end."""

    @abstractmethod
    def guarded(self, statement: ir.Stmt, checked: _Checked, is_bounded: bool) -> list[ir.Stmt]:
        """What stands in a statement's place."""

    def block(self, block: ir.Block, checked: _Checked, is_bounded: bool) -> ir.Block:
        return tuple([new for statement in block for new in self.guarded(statement, checked, is_bounded)])

    def inside(self, statement: ir.Stmt, checked: _Checked, is_bounded: bool) -> ir.Stmt:
        """The statement with guards in its blocks."""
        if isinstance(statement, ir.If):
            sides = (set(checked), set(checked))
            then = self.block(statement.then, sides[0], is_bounded or self.bounds(statement.condition, True))
            otherwise = self.block(statement.otherwise, sides[1], is_bounded or self.bounds(statement.condition, False))
            checked |= sides[0] & sides[1]
            is_same = (then, otherwise) == walk.blocks(statement)
            return statement if is_same else ir.If(statement.condition, then, otherwise, statement.span)
        if isinstance(statement, ir.While):
            inner = set(checked)
            body = self.block(statement.body, inner, is_bounded or self.bounds(statement.condition, True))
            # The condition may take another path the next time.
            if not is_bounded and (again := self.overhangs([statement.condition], inner)):
                body += tuple(self.react(again, statement.span))
            return statement if body == statement.body else replace(statement, body=body)
        return walk.map_blocks(statement, lambda body: self.block(body, set(checked), is_bounded))


class _Ending(_Walk):
    def react(self, overhangs: list[ir.Expr], span: Span) -> list[ir.Stmt]:
        return [ir.If(build.any_of(overhangs, span), (ir.Return(None, span),), (), span)] if overhangs else []

    def guarded(self, statement: ir.Stmt, checked: _Checked, is_bounded: bool) -> list[ir.Stmt]:
        if is_bounded:
            return [statement]
        # What a check would show is evaluated only if it fails.
        evaluated = [statement.condition] if isinstance(statement, ir.Check) else walk.expressions(statement)
        overhangs = self.overhangs(evaluated, checked)
        for memory, index, count in _indexed_by(statement):
            if self.is_edge(memory, index) and (count > 1 or memory not in checked):
                checked.add(memory)
                overhangs.append(self.past_end(memory, index, count))
        return [*self.react(overhangs, statement.span), self.inside(statement, checked, is_bounded)]


def _indexed_by(statement: ir.Stmt) -> list[tuple[ir.Memory, ir.Expr, int]]:
    if isinstance(statement, (ir.Store, ir.Atomic)):
        return [(statement.memory, statement.index, 1)]
    if isinstance(statement, ir.Copy):
        return [
            (statement.source, statement.source_index, statement.count),
            (statement.destination, statement.destination_index, statement.count),
        ]
    return []


class _Skipping(_Walk):
    """A load that every thread runs is remembered in `_inputs`; one that only some do sets `_flag` if it overhangs."""

    def __init__(self, kernel: ir.Kernel) -> None:
        super().__init__(kernel)
        self._flag = ir.Var("past_end", Scalar.BOOL, kernel.span)
        self._uses_flag = False
        self._inputs: _Checked = set()
        self._top_level = set(kernel.body)
        self._harmless: set[int] = set()
        self._softened: set[int] = set()
        self._reached: set[ir.Stmt] = set()
        if any(isinstance(e, ir.Load) and self.is_edge(e.memory, e.index) for e in walk.all_expressions(kernel.body)):
            self._follow_loads()

    def run(self) -> ir.Block:
        body = self.block(self.kernel.body, set(), is_bounded=False)
        if not self._uses_flag:
            return body
        # A store in a loop may come before the load that sets the flag, so go again, knowing of it from the start.
        self._inputs.clear()
        body = self.block(self.kernel.body, set(), is_bounded=False)
        return (ir.Let(self._flag, build.boolean(False, self._flag.span), self._flag.span), *body)

    def _follow_loads(self) -> None:
        graph = dependence_of(self.kernel, self.positions)
        stores: dict[ir.Stmt, Node] = {}
        effects: list[Node] = []
        for statement, control in graph.controls.items():
            if isinstance(statement, ir.While):
                # Run on a zero, a loop might never end.
                effects.extend(node for inner in statement.body[:1] for node in leaves(graph.controls[inner]))
            elif statement in graph.operands and not _is_private(statement):
                node = Node(leaves((control, graph.operands[statement])))
                if isinstance(statement, ir.Store) and self.is_edge(statement.memory, statement.index):
                    stores[statement] = node
                else:
                    effects.append(node)
        visible = flow.ancestors(effects)
        harmful = {id(load) for load, node in graph.loads if node in visible}
        loads = [(e, node) for e, node in graph.loads if id(e) not in harmful and self.is_edge(e.memory, e.index)]
        self._harmless = {id(load) for load, _ in loads}
        reached = flow.descendants([node for _, node in loads], flow.users_of(stores.values()))
        self._reached = {store for store, node in stores.items() if node in reached}

    def watches(self, load: ir.Load) -> bool:
        """A load is asked about only where no condition has taken charge."""
        if id(load) in self._harmless:
            self._softened.add(id(load))
        return id(load) in self._harmless

    def react(self, overhangs: list[ir.Expr], span: Span) -> list[ir.Stmt]:
        if not overhangs:
            return []
        self._uses_flag = True
        raised = ir.Assign(self._flag, (), build.boolean(True, span), span)
        return [ir.If(self._soften(build.any_of(overhangs, span)), (raised,), (), span)]

    def guarded(self, statement: ir.Stmt, checked: _Checked, is_bounded: bool) -> list[ir.Stmt]:
        before: list[ir.Stmt] = []
        if not is_bounded and self._harmless:
            if statement in self._top_level:
                certain = set(checked)
                self.overhangs(walk.expressions(statement), certain)
                self._inputs |= certain - checked
                checked |= certain
            before = self.react(self.overhangs(walk.expressions(statement), checked), statement.span)
        if isinstance(statement, ir.Store) and self.is_edge(statement.memory, statement.index):
            return [*before, self._store(statement, is_bounded)]
        statement = self.inside(statement, checked, is_bounded)
        return [*before, walk.map_expressions(statement, self._soften) if self._softened else statement]

    def _store(self, store: ir.Store, is_bounded: bool) -> ir.Stmt:
        is_reached = store in self._reached
        needed = (self._inputs if is_reached else set()) | (set() if is_bounded else {store.memory})
        vectors = [vector for vector in self.kernel.parameters if isinstance(vector, ir.Memory) and vector in needed]
        tests = [build.negation(self.past_end(vector, store.index)) for vector in vectors]
        if is_reached and self._uses_flag:
            tests.append(build.negation(build.read(self._flag, store.span)))
        softened = walk.map_expressions(store, lambda expr: self._soften(expr, needed))
        return ir.If(build.all_of(tests, store.span), (softened,), (), store.span) if tests else softened

    def _soften(self, expr: ir.Expr, tested: _Checked | None = None) -> ir.Expr:
        load = projected_load(expr)
        if load is None or id(load) not in self._softened or load.memory in (tested or ()):
            return walk.map_operands(expr, lambda operand: self._soften(operand, tested))
        is_inside = build.negation(self.past_end(load.memory, load.index))
        return ir.Select(is_inside, expr, build.zero(expr.type, expr.span), expr.type, expr.span)


def _is_private(statement: ir.Stmt) -> bool:
    """Whether no other thread and no user can tell that a simple statement ran, faults aside."""
    if isinstance(statement, ir.Copy):
        return statement.destination.space is Space.PRIVATE
    return isinstance(statement, ir.Comment) or (isinstance(statement, ir.Check) and statement.code != "assertion")

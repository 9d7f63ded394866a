"""Builds a data-flow graph: which values each value is computed from, through variables, branches and loops.

Each assignment makes new nodes, as in SSA form, so one walk is enough, and a question about the program becomes a
search of the graph. A subclass of `FlowBuilder` defines what expressions and effects mean.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence

from sarekc.analysis.access import direct_accesses
from sarekc.analysis.undoable import UndoableMap
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.operators import Space, Uniformity
from sarekc.ir.types import Record, Type, Variant


class Node:
    """A value in the graph, or the fact that a statement runs.

    It is as uniform as the least uniform of its inputs, but never more uniform than `best_level`, nor less uniform than
    `worst_level`. `origin` is the part of the program that a diagnostic can point at.
    """

    __slots__ = ("best_level", "inputs", "origin", "worst_level")

    def __init__(
        self,
        inputs: Iterable["Node"] = (),
        origin: ir.Expr | ir.Stmt | None = None,
        best_level: Uniformity = Uniformity.BLOCK,
        worst_level: Uniformity = Uniformity.VARYING,
    ) -> None:
        self.inputs = list(inputs)
        self.origin = origin
        self.best_level = best_level
        self.worst_level = worst_level


Value = Node | tuple["Value", ...] | None
"""What a value depends on. None means that it depends on nothing.

A tuple has an item for each member of a record, or for a variant's tag and payload. A node stands for all the parts.
"""


def leaves(value: Value) -> Iterator[Node]:
    if isinstance(value, tuple):
        for part in value:
            yield from leaves(part)
    elif value is not None:
        yield value


def part_of(value: Value, index: int) -> Value:
    return value[index] if isinstance(value, tuple) else value


def blend(*values: Value) -> Node | None:
    """Returns one node for a result that depends on every part of every one of the values."""
    nodes = [node for value in values if value is not None for node in leaves(value)]
    return Node(nodes) if len(nodes) > 1 else nodes[0] if nodes else None


def join(*values: Value) -> Value:
    """Returns a value that may be any of some values of one type. Each part depends only on the same part of those."""
    for value in values:
        if isinstance(value, tuple):
            return tuple([join(*[part_of(each, index) for each in values]) for index in range(len(value))])
    return blend(*values)


def map_leaves(value: Value, change: Callable[[Node], Value]) -> Value:
    if isinstance(value, tuple):
        return tuple([map_leaves(part, change) for part in value])
    return None if value is None else change(value)


def placeholder(type_: Type) -> Value:
    """Makes a node for each part of a type. The nodes get their inputs later."""
    if isinstance(type_, Record):
        return tuple([placeholder(member.type) for member in type_.members])
    return (Node(), Node()) if isinstance(type_, Variant) else Node()


def pair_leaves(holder: Value, value: Value) -> Iterator[tuple[Node, Value]]:
    """Pairs each node of a placeholder with the same part of a value."""
    if isinstance(holder, tuple):
        for index, part in enumerate(holder):
            yield from pair_leaves(part, part_of(value, index))
    elif holder is not None:
        yield holder, value


def replace_part(whole: Value, type_: Type, path: Sequence[int], part: Value) -> Value:
    if not path:
        return part
    assert isinstance(type_, Record)
    parts = [part_of(whole, index) for index in range(len(type_.members))]
    parts[path[0]] = replace_part(parts[path[0]], type_.members[path[0]].type, path[1:], part)
    return tuple(parts)


def ancestors(nodes: Iterable[Node], follow: Callable[[Node], bool] = lambda _: True) -> dict[Node, None]:
    """Returns some nodes and all that they depend on, in a fixed order.

    The search visits the inputs of a node only if `follow` is true of that node.
    """
    found = dict.fromkeys(nodes)
    pending = list(found)
    while pending:
        node = pending.pop()
        if follow(node):
            for source in node.inputs:
                if source not in found:
                    found[source] = None
                    pending.append(source)
    return found


def users_of(nodes: Iterable[Node]) -> dict[Node, list[Node]]:
    """Reverses the edges of the part of the graph that some nodes depend on."""
    users: dict[Node, list[Node]] = {node: [] for node in ancestors(nodes)}
    for node in users:
        for source in node.inputs:
            users[source].append(node)
    return users


def descendants(nodes: Iterable[Node], users: dict[Node, list[Node]]) -> set[Node]:
    found = set(nodes)
    pending = list(found)
    while pending:
        fresh = [user for user in users.get(pending.pop(), ()) if user not in found]
        found.update(fresh)
        pending += fresh
    return found


class FlowBuilder(ABC):
    """Walks a body and builds its graph, leaving expressions and simple statements to a subclass.

    `values` has the current value of each variable and private array. `control` depends on the conditions that decide
    whether the current statement runs. Its `origin` is the innermost `If` or loop, or the `Break` by which some threads
    leave a loop.
    """

    def __init__(self) -> None:
        self.values: UndoableMap[ir.Symbol, Value] = UndoableMap()
        self.control: Node | None = None
        self._loops: list[tuple[Node, dict[ir.Symbol, Value]]] = []

    @abstractmethod
    def expression(self, expr: ir.Expr) -> Value: ...

    @abstractmethod
    def effect(self, statement: ir.Stmt) -> None:
        """Handles any statement other than an `If`, a loop or a `Break`."""

    @abstractmethod
    def counter(self, loop: ir.For, bounds: Node | None) -> Value:
        """The value of a loop's counter."""

    def block(self, block: ir.Block) -> None:
        for statement in block:
            self.statement(statement)

    def statement(self, statement: ir.Stmt) -> None:
        if isinstance(statement, ir.If):
            self.either(statement, self.expression(statement.condition), statement.then, statement.otherwise)
        elif isinstance(statement, (ir.For, ir.While)):
            self._loop(statement)
        elif isinstance(statement, ir.Break):
            control, exits = self._loops[-1]
            control.inputs.append(Node(leaves(self.control), statement))
            self._add_current_values(exits)
        else:
            self.effect(statement)

    def either(self, origin: ir.Stmt, condition: Value, *branches: ir.Block) -> None:
        """Walks branches of which one runs, and joins the values that they leave in each variable."""
        outer, current = self.control, self.values.current
        self.control = Node(leaves((outer, condition)), origin)
        outcomes = []
        for branch in branches:
            mark = self.values.mark()
            self.block(branch)
            outcomes.append(self.values.rewind(mark))
        self.control = outer
        for symbol in dict.fromkeys(symbol for outcome in outcomes for symbol in outcome if symbol in current):
            self.values.set(symbol, join(*[outcome.get(symbol, current[symbol]) for outcome in outcomes]))

    def _loop(self, loop: ir.For | ir.While) -> None:
        outer = self.control
        control = Node(leaves(outer), loop)
        if isinstance(loop, ir.For):
            bounds = blend(self.expression(loop.first), self.expression(loop.last))
            control.inputs.extend(leaves(bounds))
            self.values.set(loop.var, self.counter(loop, bounds))
        carried = [symbol for symbol in _changed(loop.body) if symbol in self.values.current]
        heads, exits = _placeholders(carried), _placeholders(carried)
        self._add_current_values(heads)
        self._set_values(heads)
        if isinstance(loop, ir.While):
            control.inputs.extend(leaves(self.expression(loop.condition)))
        if not (isinstance(loop, ir.While) and isinstance(loop.condition, ir.Const) and loop.condition.value):
            self._add_current_values(exits)
        mark = self.values.mark()
        self.control = control
        self._loops.append((control, exits))
        self.block(loop.body)
        self._loops.pop()
        self.control = outer
        self._add_current_values(heads)
        self.values.rewind(mark)
        self._set_values(exits)

    def _add_current_values(self, holders: dict[ir.Symbol, Value]) -> None:
        for symbol, holder in holders.items():
            for node, value in pair_leaves(holder, self.values.current[symbol]):
                node.inputs.extend(leaves(value))

    def _set_values(self, holders: dict[ir.Symbol, Value]) -> None:
        for symbol, holder in holders.items():
            self.values.set(symbol, holder)


def _placeholders(symbols: list[ir.Symbol]) -> dict[ir.Symbol, Value]:
    return {symbol: placeholder(symbol.type if isinstance(symbol, ir.Var) else symbol.element) for symbol in symbols}


def _changed(block: ir.Block) -> dict[ir.Symbol, None]:
    """The variables and private arrays that a block writes."""
    found: dict[ir.Symbol, None] = {}
    for statement in walk.statements(block):
        if isinstance(statement, ir.Assign):
            found[statement.var] = None
        for memory, access in direct_accesses(statement):
            if access.writes and memory.space is Space.PRIVATE:
                found[memory] = None
    return found

"""Builds the graph of a kernel's data and control dependences, back to its thread positions and loads."""

from sarekc.analysis import flow
from sarekc.analysis.access import direct_accesses, symbols_in
from sarekc.analysis.affine import AffineAnalysis
from sarekc.analysis.flow import FlowBuilder, Node, Value, blend, join, leaves, map_leaves, part_of
from sarekc.analysis.positions import PositionUniformity
from sarekc.frozen import frozen
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.operators import ShuffleOp, Space, Uniformity, VoteOp


@frozen
class _Summary:
    """The dependences of a function's result on its parameters, which each call instantiates.

    `parameters` are placeholders. For each node of `result`, `sources` has the placeholders that reach it, grouped by
    the worst uniformity that they can pass on to it.
    """

    parameters: Value
    result: Value
    sources: dict[Node, dict[Uniformity, list[Node]]]


class Dependence(FlowBuilder):
    """The dependence graph of one kernel or function body.

    For each statement, `controls` has the node that decides whether it runs. For each effect, `operands` has a node for
    all that it evaluates. That includes what the function of a tile statement captures, which is also in `captures`.
    `loads` has a node for each load from a vector. A function reads no positions, so its graph is built without
    `positions`.
    """

    def __init__(
        self, positions: PositionUniformity | None, summaries: dict[ir.Function, _Summary] | None = None
    ) -> None:
        super().__init__()
        self.controls: dict[ir.Stmt, Node | None] = {}
        self.operands: dict[ir.Stmt, Node | None] = {}
        self.captures: dict[ir.Stmt, Node | None] = {}
        self.loads: list[tuple[ir.Load, Node]] = []
        self._positions = positions
        self._summaries = {} if summaries is None else summaries
        self._returned: list[Value] = []

    def statement(self, statement: ir.Stmt) -> None:
        self.controls[statement] = self.control
        super().statement(statement)

    def counter(self, loop: ir.For, bounds: Node | None) -> Value:
        return bounds

    def expression(self, expr: ir.Expr) -> Value:
        if isinstance(expr, ir.Read):
            return self.values.current.get(expr.var)
        parts = [self.expression(operand) for operand in walk.operands(expr)]
        if self._positions and isinstance(expr, (ir.Binary, ir.Call)) and self._positions.is_same_in_warp(expr):
            return Node(leaves(tuple(parts)), expr, worst_level=Uniformity.WARP)
        match expr:
            case ir.Position() if self._positions:
                return Node((), expr, self._positions.level(expr))
            case ir.Load() if expr.memory.space is Space.VECTOR:
                node = Node(leaves(parts[0]))
                self.loads.append((expr, node))
                return node
            case ir.Load():
                return join(self.values.current.get(expr.memory), parts[0])
            case ir.Select():
                return join(*parts)
            case ir.MakeRecord():
                return tuple(parts)
            case ir.Field():
                return part_of(parts[0], expr.index)
            case ir.MakeVariant():
                return (None, blend(*parts))
            case ir.HasTag():
                return part_of(parts[0], 0)
            case ir.Payload():
                return part_of(parts[0], 1)
            case ir.Assume():
                return map_leaves(parts[0], lambda node: Node((node,), expr, worst_level=expr.level))
            case ir.Call():
                return self._call(expr, tuple(parts))
            case _:
                return blend(*parts)

    def effect(self, statement: ir.Stmt) -> None:
        if isinstance(statement, ir.MmaMap):
            self.values.set(statement.element, Node((), statement, Uniformity.VARYING))
            self.block(statement.body)
        elif isinstance(statement, (ir.TileMap, ir.TileReduce)):
            self._tile_function(statement)
        parts = [self.expression(expr) for expr in walk.expressions(statement)]
        match statement:
            case ir.Let():
                self.values.set(statement.var, self._named(parts[0] if parts else None, statement))
            case ir.Assign():
                var, value = statement.var, self._named(join(parts[0], self.control), statement)
                self.values.set(var, flow.replace_part(self.values.current.get(var), var.type, statement.path, value))
            case ir.Declare():
                self.values.set(statement.memory, None)
            case ir.Store() if statement.memory.space is Space.PRIVATE:
                self._add_to_array(statement.memory, statement.path, join(*parts), statement)
            case ir.Return():
                self._returned.append(join(*parts, self.control))
            case _:
                self._operation(statement, parts)

    def _tile_function(self, statement: ir.TileMap | ir.TileReduce) -> None:
        """The function's arguments belong to an element and not to a thread, so they depend on nothing."""
        symbols = dict.fromkeys(symbol for inner in walk.statements(statement.body) for symbol in symbols_in(inner))
        self.captures[statement] = blend(*map(self.values.current.get, symbols))
        mark = self.values.mark()
        self.block(statement.body)
        self.values.rewind(mark)

    def _operation(self, statement: ir.Stmt, parts: list[Value]) -> None:
        touched = direct_accesses(statement)
        contents = [self.values.current.get(memory) for memory, access in touched if access.reads]
        operands = blend(*parts, *contents, self.captures.get(statement))
        self.operands[statement] = operands
        result: Value = operands
        if isinstance(statement, ir.Shuffle) and statement.op is ShuffleOp.INDEX:
            result = Node(leaves(parts[1]), statement, Uniformity.WARP)
        elif isinstance(statement, ir.Vote) and statement.op is VoteOp.MATCH_BYTE:
            result = Node((), statement, Uniformity.VARYING)
        elif isinstance(statement, (ir.Vote, ir.MmaLoad, ir.MmaMad, ir.MmaMap)):
            result = Node((), statement, Uniformity.WARP)
        elif isinstance(statement, ir.TILE_STATEMENTS):
            result = None
        elif isinstance(statement, (ir.Shuffle, ir.Atomic)) or (
            isinstance(statement, ir.Native) and not statement.primitive.is_pure
        ):
            result = Node((), statement, Uniformity.VARYING)
        if isinstance(statement, ir.Native) and statement.default is not None:
            self.either(statement, None, statement.default, ())
            # What the default assigns, the implementations assign too.
            for changed in filter(self.values.current.__contains__, walk.assigned(statement.default)):
                self.values.set(changed, join(self.values.current[changed], result))
        for memory, access in touched:
            if access.writes and memory.space is Space.PRIVATE:
                self._add_to_array(memory, (), result, statement)
        if (var := walk.declared(statement)) is not None:
            self.values.set(var, result)

    def _add_to_array(self, array: ir.Memory, path: tuple[int, ...], value: Value, statement: ir.Stmt) -> None:
        """One value stands for all the elements of a private array, so a store adds to it and never replaces it."""
        stored = flow.replace_part(None, array.element, path, self._named(join(value, self.control), statement))
        self.values.set(array, join(self.values.current.get(array), stored))

    @staticmethod
    def _named(value: Value, statement: ir.Stmt) -> Value:
        return map_leaves(value, lambda node: Node((node,), statement))

    def _call(self, call: ir.Call, arguments: Value) -> Value:
        if not any(leaves(arguments)):
            return None
        if call.function not in self._summaries:
            self._summaries[call.function] = self._summarise(call.function)
        summary = self._summaries[call.function]
        given = dict(flow.pair_leaves(summary.parameters, arguments))

        def instantiate(node: Node) -> Value:
            groups: list[Value] = []
            for worst_level, sources in summary.sources[node].items():
                group = blend(*[given[source] for source in sources])
                is_capped = group is not None and worst_level is not Uniformity.VARYING
                groups.append(Node(leaves(group), call, worst_level=worst_level) if is_capped else group)
            return blend(*groups)

        return map_leaves(summary.result, instantiate)

    def _summarise(self, function: ir.Function) -> _Summary:
        inner = Dependence(None, self._summaries)
        parameters = tuple([flow.placeholder(parameter.type) for parameter in function.parameters])
        for parameter, value in zip(function.parameters, parameters, strict=True):
            inner.values.set(parameter, value)
        inner.block(function.body)
        result = join(*inner._returned)
        return _Summary(parameters, result, {node: _sources(node, parameters) for node in leaves(result)})


def _sources(result: Node, parameters: Value) -> dict[Uniformity, list[Node]]:
    found: dict[Uniformity, list[Node]] = {}
    remaining = list(leaves(parameters))
    for worst_level in reversed(Uniformity):
        reached = flow.ancestors([result], lambda node, least=worst_level: node.worst_level >= least)  # type: ignore[misc]
        found[worst_level] = [node for node in remaining if node in reached]
        remaining = [node for node in remaining if node not in reached]
        if not remaining:
            break
    return found


def dependence_of(kernel: ir.Kernel, affine: AffineAnalysis) -> Dependence:
    graph = Dependence(PositionUniformity(kernel, affine))
    graph.block(kernel.body)
    return graph

"""Checks the invariants of the IR. With `SAREKC_VERIFY=1`, as in the tests, the driver runs it after every pass."""

from collections.abc import Iterable

from sarekc.diagnostics.span import Span
from sarekc.ir import bounds, verify_tiles, walk
from sarekc.ir import nodes as ir
from sarekc.ir.layout import layout_of, raw_record
from sarekc.ir.operators import COMPARISONS, SHIFTS, BinaryOp, Quantity, Space, VoteOp
from sarekc.ir.types import NUMBERS, Record, Scalar, ShortVector, Tile, Type, Variant, member_at

_YIELDING = (ir.TileMap, ir.TileReduce, ir.MmaMap)


class BrokenIR(AssertionError):
    """A bug in the compiler."""


def verify(program: ir.Program, after: str) -> None:
    try:
        for kernel in program.kernels:
            maps = [each.var for each in kernel.tensor_maps]
            _Verifier([*kernel.parameters, *maps, *kernel.shared], None).block(kernel.body, None)
        for function in walk.called_functions(kernel.body for kernel in program.kernels):
            _Verifier(function.parameters, function).block(function.body, None)
    except BrokenIR as problem:
        raise BrokenIR(f"after {after}: {problem}") from None


def _require(holds: bool, rule: str, span: Span) -> None:
    if not holds:
        raise BrokenIR(f"{rule}, at {span!r}")


def _is_integer(expr: ir.Expr) -> bool:
    return isinstance(expr.type, Scalar) and expr.type.is_integer


def _cell_type(access: ir.Store | ir.Atomic) -> Type:
    element = access.memory.element
    if access.lane is None:
        return element
    _require(isinstance(element, ShortVector), "only a short vector has lanes", access.span)
    assert isinstance(element, ShortVector)
    return element.lane


def _is_chunk(value: ir.Expr, memory: ir.Memory) -> bool:
    is_addressable = memory.space in (Space.VECTOR, Space.SHARED)
    return is_addressable and (value.type in NUMBERS or isinstance(value.type, ShortVector))


def _accesses(statement: ir.Stmt) -> list[tuple[ir.Memory, ir.Expr]]:
    """Each memory that the statement itself indexes, and the index."""
    match statement:
        case ir.Store() | ir.Atomic():
            return [(statement.memory, statement.index)]
        case ir.Copy():
            return [(statement.source, statement.source_index), (statement.destination, statement.destination_index)]
        case ir.MmaLoad() | ir.MmaStore():
            return [(statement.memory, statement.offset)]
        case ir.Instruction():
            return list(zip(statement.places, statement.indices, strict=True))
        case _:
            return []


def _check_indices(statement: ir.Stmt) -> None:
    """Each `Address` must be the whole index of an access to its own tensor, and each `Within` a test of an index."""
    parts = [part for root in walk.expressions(statement) for part in walk.subexpressions(root)]
    found = sum(isinstance(part, (ir.Address, ir.Within)) for part in parts)
    accesses = _accesses(statement) + [(part.memory, part.index) for part in parts if isinstance(part, ir.Load)]
    in_place = sum(
        len(bounds.withins(index)) + (isinstance(index, ir.Address) and index.memory is memory.storage)
        for memory, index in accesses
    )
    _require(found == in_place, "an Address or a Within is out of place", statement.span)


class _Verifier:
    def __init__(self, given: Iterable[ir.Parameter], function: ir.Function | None) -> None:
        self.visible = set(given)
        self.seen = set(self.visible)
        self.fixed = set(self.visible)
        self.function = function
        self.has_tensors_or_views = False

    def declare(self, symbol: ir.Parameter, scope: list[ir.Parameter]) -> None:
        _require(symbol not in self.seen, f"{symbol.name} is declared twice", symbol.span)
        self.seen.add(symbol)
        self.visible.add(symbol)
        scope.append(symbol)

    def use(self, symbol: ir.Parameter, span: Span) -> None:
        owner = symbol.storage if isinstance(symbol, ir.Memory) else symbol
        is_table = isinstance(symbol, ir.Memory) and symbol.space is Space.TABLE
        _require(is_table or owner in self.visible, f"{symbol.name} is out of scope", span)

    def block(self, block: ir.Block, loop: ir.Stmt | None) -> None:
        scope: list[ir.Parameter] = []
        for statement in block:
            self.statement(statement, loop, scope)
        self.visible.difference_update(scope)

    def statement(self, statement: ir.Stmt, loop: ir.Stmt | None, scope: list[ir.Parameter]) -> None:
        span, effects = statement.span, statement.effects()
        _require(self.function is None or not walk.has_effect(statement), "a function has an effect", span)
        for expr in walk.expressions(statement):
            self.expr(expr)
        if effects.defines is not None:
            self.declare(effects.defines, scope)
        for symbol in (effects.assigns, *effects.reads, *effects.writes):
            if symbol is not None:
                self.use(symbol, span)
        _require(self.is_well_typed(statement, loop), f"{type(statement).__name__} is malformed", span)
        if self.has_tensors_or_views:
            _check_indices(statement)
        if (rule := verify_tiles.broken_rule(statement)) is not None:
            raise BrokenIR(f"{rule}, at {span!r}")
        own: list[ir.Parameter] = []
        for var in effects.binds:
            self.declare(var, own)
        self.fixed.update(own)
        for inner in walk.blocks(statement):
            innermost = statement if isinstance(statement, (ir.For, ir.While, *_YIELDING)) else loop
            self.block(inner, innermost)
        self.visible.difference_update(own)

    def is_well_typed(self, statement: ir.Stmt, loop: ir.Stmt | None) -> bool:
        match statement:
            case ir.Let():
                return statement.value is None or statement.value.type == statement.var.type
            case ir.Assign(var=var):
                return var not in self.fixed and statement.value.type == member_at(var.type, statement.path)
            case ir.Store(memory=memory):
                cell = member_at(_cell_type(statement), statement.path)
                fits = statement.value.type == cell if statement.chunk is None else _is_chunk(statement.value, memory)
                return fits and _is_integer(statement.index) and memory.space is not Space.TABLE
            case ir.Declare(memory=memory, values=values):
                return len(values) in (0, memory.length) and all(value.type == memory.element for value in values)
            case ir.Copy():
                return statement.source.element == statement.destination.element
            case ir.Vote(op=VoteOp.MATCH_BYTE):
                return statement.condition.type is Scalar.INT32
            case ir.If() | ir.While() | ir.Check() | ir.Vote():
                return statement.condition.type is Scalar.BOOL
            case ir.For():
                return statement.first.type == statement.last.type == statement.var.type
            case ir.Break():
                return isinstance(loop, ir.While)
            case ir.Return():
                return (statement.value and statement.value.type) == (self.function and self.function.result)
            case ir.Atomic():
                stored = member_at(_cell_type(statement), statement.path)
                cell = statement.as_type or stored
                is_number = cell in NUMBERS and layout_of(cell) == layout_of(stored)
                return is_number and all(
                    each is None or each.type == cell for each in (statement.result, *statement.operands)
                )
            case ir.Yield():
                return isinstance(loop, _YIELDING) and loop.body[-1] is statement
            case ir.Instruction():
                is_placed = len(statement.places) == len(statement.indices) and all(map(_is_integer, statement.indices))
                # A tensor may be written through its map.
                return is_placed and all(each in statement.places or each.rank > 1 for each in statement.writes)
            case ir.Shuffle():
                return statement.value.type in NUMBERS and statement.result.type == statement.value.type
            case _:
                return True

    def expr(self, root: ir.Expr) -> None:
        for expr in walk.subexpressions(root):
            if isinstance(expr, (ir.Read, ir.Load, ir.Length, ir.Measure, ir.Address)):
                self.use(expr.var if isinstance(expr, ir.Read) else expr.memory, expr.span)
            self.has_tensors_or_views |= isinstance(expr, (ir.Address, ir.Within))
            is_misplaced = isinstance(expr, ir.Position) and self.function is not None
            _require(_is_well_typed(expr) and not is_misplaced, f"{type(expr).__name__} is malformed", expr.span)


def _is_well_typed(expr: ir.Expr) -> bool:
    if isinstance(expr.type, Tile) and not isinstance(expr, ir.Read):
        return False
    match expr:
        case ir.Const(type=type_):
            if type_.is_integer:
                return type(expr.value) is int and type_.lowest <= expr.value <= type_.highest
            return type(expr.value) is (float if type_.is_float else bool)
        case ir.Read():
            return expr.type == expr.var.type
        case ir.Length():
            return expr.memory.rank == 1
        case ir.Measure(memory=memory, quantity=quantity):
            axes = {Quantity.DIMENSION: memory.rank, Quantity.STRIDE: memory.rank - 1}.get(quantity, 1)
            is_known = memory.space is Space.VECTOR and (memory.rank > 1 or quantity is Quantity.MISALIGNMENT)
            return is_known and 0 <= expr.axis < axes and expr.type is Scalar.INT32
        case ir.Within():
            return _is_integer(expr.index) and expr.extent.type is expr.type is Scalar.INT32
        case ir.Address(memory=memory):
            is_indexed = [index.type for index in expr.indices] == [Scalar.INT32] * memory.rank
            return is_indexed and memory.rank > 1 and expr.type is Scalar.INT64
        case ir.Load():
            fits = expr.type == expr.memory.element if expr.chunk is None else _is_chunk(expr, expr.memory)
            return fits and _is_integer(expr.index)
        case ir.Bitcast(operand=operand):
            return isinstance(operand.type, Scalar) and operand.type.bits == expr.type.bits
        case ir.MakeVector():
            return [lane.type for lane in expr.lanes] == [expr.type.lane] * expr.type.lanes
        case ir.Lane(vector=vector):
            is_lane = isinstance(vector.type, ShortVector) and vector.type.lane is expr.type
            return is_lane and expr.index.type is Scalar.INT32
        case ir.Reinterpret(operand=operand):
            variant, record = (expr.type, operand.type) if isinstance(expr.type, Variant) else (operand.type, expr.type)
            return (
                isinstance(variant, Variant)
                and isinstance(record, Record)
                and record.members == raw_record(variant).members
            )
        case ir.Binary(op=op, left=left):
            is_logical = op in (BinaryOp.AND, BinaryOp.OR, BinaryOp.EQUAL, BinaryOp.NOT_EQUAL)
            return (
                (left.type in NUMBERS or (is_logical and left.type is Scalar.BOOL))
                and (_is_integer(expr.right) if op in SHIFTS else expr.right.type == left.type)
                and expr.type == (Scalar.BOOL if op in COMPARISONS else left.type)
            )
        case ir.Select():
            return expr.condition.type is Scalar.BOOL and expr.then.type == expr.otherwise.type == expr.type
        case ir.Field():
            return expr.type == member_at(expr.record.type, (expr.index,))
        case ir.MakeRecord():
            return [member.type for member in expr.members] == [member.type for member in expr.type.members]
        case ir.MakeVariant():
            return (expr.payload and expr.payload.type) == expr.type.cases[expr.tag].payload
        case ir.Payload(variant=variant):
            return isinstance(variant.type, Variant) and expr.type == variant.type.cases[expr.tag].payload
        case ir.Call(function=function):
            return [value.type for value in expr.arguments] == [parameter.type for parameter in function.parameters]
        case _:
            return True

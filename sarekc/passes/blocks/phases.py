"""Writes each phase of a plan as loops over its threads, and keeps in arrays what a thread needs in a later phase.

A record gets an array for each of its fields, so that neighbouring threads' values are next to each other. A private
array becomes one stretch of a longer array for each thread.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from sarekc.analysis.access import symbols_in
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import THREAD_PLACES, BinaryOp, Place, Space
from sarekc.ir.types import Record, Scalar, Type, member_at
from sarekc.passes.blocks.edges import Edges
from sarekc.passes.blocks.loops import is_short
from sarekc.passes.blocks.planner import Phase, Plan
from sarekc.passes.blocks.threads import BlockShape, Threads
from sarekc.passes.renaming import Renaming
from sarekc.passes.rewriting import counted_loop, index_operation

_MOST_FIELDS = 16
_LONGEST_COPIED_PHASE = 80
_Path = tuple[int, ...]


class _Storage(NamedTuple):
    """The arrays that hold a symbol for each thread, by the path of a field. They may be only for one gang's lanes."""

    arrays: dict[_Path, ir.Memory]
    is_by_lane: bool


def written_out(plan: Plan, shape: BlockShape) -> ir.Block:
    writer = _Writer(plan, shape)
    return walk.expand_statements(
        plan.body, lambda each: writer.phase(plan.phases[each]) if each in plan.phases else (each,)
    )


def _mentioned(body: ir.Block) -> dict[ir.Symbol, None]:
    return dict.fromkeys(symbol for statement in walk.statements(body) for symbol in symbols_in(statement))


def _declared(body: ir.Block) -> list[ir.Symbol]:
    return [symbol for statement in body if (symbol := statement.effects().defines) is not None]


def _fields(type_: Type, name: str, path: _Path = ()) -> Iterator[tuple[_Path, str]]:
    if isinstance(type_, Record):
        for index, member in enumerate(type_.members):
            yield from _fields(member.type, f"{name}_{member.name}", (*path, index))
    else:
        yield path, name


class _Writer:
    """Writes the phases of one plan, in the order of the text."""

    def __init__(self, plan: Plan, shape: BlockShape) -> None:
        self._uniforms, self._shape = plan.uniforms, shape
        self._storage: dict[ir.Symbol, _Storage] = {}
        self._order = {var: number for number, var in enumerate(plan.uniforms.recomputed)}
        bodies = [plan.phases[each].body for each in walk.statements(plan.body) if each in plan.phases]
        self._phases_using = Counter(symbol for body in bodies for symbol in {*_mentioned(body), *_declared(body)})

    def phase(self, phase: Phase) -> ir.Block:
        threads, body = phase.threads, phase.body
        lasting = (each for each in (*phase.keeps, *_declared(body)) if self._phases_using[each] > 1)
        declarations = [
            each for symbol in lasting if symbol not in self._storage for each in self._keep(symbol, threads)
        ]
        if not body:
            return tuple(declarations)
        general = self._loops(threads, body)
        interior = Edges(self._uniforms, self._shape, threads).interior(body) if _deserves_a_copy(body) else None
        if interior is None:
            return (*declarations, *general)
        return (*declarations, ir.If(interior[0], self._loops(threads, interior[1]), general, body[0].span))

    def _keep(self, symbol: ir.Symbol, threads: Threads) -> Iterator[ir.Stmt]:
        if symbol in self._uniforms.recomputed:
            return
        count, stem = threads.gang.capacity if threads.gang else self._shape.capacity, f"each_{symbol.name}"
        if isinstance(symbol, ir.Memory):
            arrays = {tuple[int, ...](): replace(symbol, name=stem, length=count * (symbol.length or 1))}
        else:
            fields = dict(_fields(symbol.type, stem))
            arrays = {
                path: ir.Memory(name, Space.PRIVATE, member_at(symbol.type, path), symbol.span, count)
                for path, name in (fields if len(fields) <= _MOST_FIELDS else {(): stem}).items()
            }
        self._storage[symbol] = _Storage(arrays, is_by_lane=threads.gang is not None)
        yield from (ir.Declare(array, symbol.span) for array in arrays.values())

    def _loops(self, threads: Threads, body: ir.Block) -> ir.Block:
        body = (*self._recomputed_in(body), *body)
        span = self._shape.span
        reads_axes = any(
            isinstance(each, ir.Position) and each.place is Place.THREAD for each in walk.all_expressions(body)
        )
        if threads.gang is None and len(threads.axes) > 1 and threads.is_whole and not reads_axes:
            threads = self._shape.flat
        counters = [
            axis.start if axis.count == 1 else build.read(ir.Var(axis.name, Scalar.INT32, span), span)
            for axis in threads.axes
        ]
        code = _Thread(self._storage, self._shape, threads, counters, body).code()
        for axis, counter in zip(threads.axes, counters, strict=True):
            if isinstance(counter, ir.Read):
                last = index_operation(axis.end, "-", 1, span)
                code = (ir.For(counter.var, axis.start, last, False, code, body[0].span, plain=True),)
        return code

    def _recomputed_in(self, body: ir.Block) -> list[ir.Let]:
        definitions = self._uniforms.recomputed
        needed = [each for each in _mentioned(body) if isinstance(each, ir.Var) and each in definitions]
        for var in needed:
            needed += [each for each in walk.mentions(definitions[var]) if each in definitions and each not in needed]
        return [definitions[var] for var in sorted(needed, key=self._order.__getitem__)]


def _deserves_a_copy(body: ir.Block) -> bool:
    """Whether a phase might be vectorised better without its tests at the edges."""
    statements = list(walk.statements(body))
    if len(statements) > _LONGEST_COPIED_PHASE:
        return False
    is_plain = all(
        isinstance(each, (ir.Let, ir.Assign, ir.Store, ir.If, ir.Declare, ir.Comment)) or is_short(each)
        for each in statements
    )
    return is_plain and any(
        isinstance(each, ir.Memory) and each.space is Space.VECTOR and isinstance(each.element, Scalar)
        for each in _mentioned(body)
    )


class _Thread(Renaming):
    """One thread's part in a phase, with symbols of its own.

    A kept variable that the phase changes is loaded at its start and stored at its end, whatever path the thread takes,
    since a conditional store would need a mask. Native code needs real variables and arrays, so it gets copies too.
    """

    def __init__(
        self,
        storage: dict[ir.Symbol, _Storage],
        shape: BlockShape,
        threads: Threads,
        counters: Sequence[ir.Expr],
        body: ir.Block,
    ) -> None:
        super().__init__({}, {})
        self._shape, self._threads, self._counters, self._body = shape, threads, counters, body
        self._span = span = shape.span
        number = shape.number(threads, counters)
        is_simple = isinstance(number, (ir.Read, ir.Const))
        self._number = number if is_simple else build.read(ir.Var("thread", Scalar.INT32, span), span)
        self._numbering = (
            [ir.Let(self._number.var, number, span)] if isinstance(self._number, ir.Read) and not is_simple else []
        )
        statements = list(walk.statements(body))
        self._own = set(_declared(body))
        self._kept = {each: storage[each] for each in (*_declared(body), *_mentioned(body)) if each in storage}
        self._changed: set[ir.Symbol] = {var for each in statements for var in walk.clobbered(each)}
        self._changed.update(
            memory for each in statements if isinstance(each, ir.Native) for memory in each.effects().writes
        )
        self._changed.update(each for each in self._own if isinstance(each, ir.Var))
        parts = list(walk.all_expressions(body))
        whole_reads = Counter(part.var for part in parts if isinstance(part, ir.Read) and isinstance(part.type, Record))
        whole_reads.subtract(
            part.record.var for part in parts if isinstance(part, ir.Field) and isinstance(part.record, ir.Read)
        )
        self._copies = self._changed.union(+whole_reads)

    def code(self) -> ir.Block:
        before: list[ir.Stmt] = []
        after: list[ir.Stmt] = []
        for symbol in filter(self._copies.__contains__, self._kept):
            if isinstance(symbol, ir.Memory):
                before += (
                    [] if symbol in self._own else [ir.Declare(symbol, self._span), self._copied(symbol, is_load=True)]
                )
                after.append(self._copied(symbol, is_load=False))
            else:
                before += (
                    [] if symbol in self._own else [ir.Let(symbol, self._loaded(symbol, symbol.type, ()), self._span)]
                )
                after += self._stored(symbol) if symbol in self._changed else ()
        body = [new for statement in self._body for new in self._initialised(statement)]
        return (*self._numbering, *self.block((*before, *body, *after)))

    def _initialised(self, statement: ir.Stmt) -> ir.Block:
        """A variable is stored even if no path has assigned it yet, and a kept array is declared elsewhere."""
        match statement:
            case ir.Let(var, None, span) if var in self._kept:
                return (ir.Let(var, build.zero(var.type, span), span),)
            case ir.Declare(memory, span, values) if self._is_in_storage(memory):
                return tuple(
                    [ir.Store(memory, build.int32(at, span), (), value, span) for at, value in enumerate(values)]
                )
        return (statement,)

    def _is_in_storage(self, symbol: ir.Symbol) -> bool:
        return symbol in self._kept and symbol not in self._copies

    def _slot(self, symbol: ir.Symbol) -> ir.Expr:
        return self._counters[0] if self._kept[symbol].is_by_lane else self._number

    def _loaded(self, var: ir.Var, type_: Type, path: _Path) -> ir.Expr:
        arrays, span = self._kept[var].arrays, self._span
        if path in arrays:
            return build.load(arrays[path], self._slot(var), span)
        assert isinstance(type_, Record)
        members = [self._loaded(var, member.type, (*path, index)) for index, member in enumerate(type_.members)]
        return ir.MakeRecord(tuple(members), type_, span)

    def _stored(self, var: ir.Var) -> Iterator[ir.Stmt]:
        for path, array in self._kept[var].arrays.items():
            value: ir.Expr = build.read(var, self._span)
            for index in path:
                value = build.field(value, index, self._span)
            yield ir.Store(array, self._slot(var), (), value, self._span)

    def _element(self, array: ir.Memory, index: ir.Expr) -> tuple[ir.Memory, ir.Expr]:
        """Where an element of the thread's own array is kept."""
        start = index_operation(self._slot(array), "*", array.length or 1, index.span)
        offset = build.convert(index, Scalar.INT32, index.span)
        return self._kept[array].arrays[()], build.binary(BinaryOp.ADD, start, offset, index.span, plain=True)

    def _copied(self, array: ir.Memory, is_load: bool) -> ir.Stmt:
        span, step = self._span, ir.Var("k", Scalar.INT32, self._span)
        sides = [(array, build.read(step, span)), self._element(array, build.read(step, span))]
        destination, source = sides if is_load else sides[::-1]
        store = ir.Store(*destination, (), build.load(*source, span), span)
        return counted_loop(step, array.length or 1, (store,))

    def statement(self, statement: ir.Stmt) -> ir.Stmt:
        if isinstance(statement, ir.Store) and self._is_in_storage(statement.memory):
            memory, index = self._element(statement.memory, statement.index)
            statement = replace(statement, memory=memory, index=index)
        return super().statement(statement)

    def expression(self, expr: ir.Expr) -> ir.Expr:
        match expr:
            case ir.Position(place) if place in THREAD_PLACES:
                return self._shape.position(expr, self._threads, self._counters, self._number)
            case ir.Read(var) if self._is_in_storage(var):
                return self._loaded(var, var.type, ())
            case ir.Load(memory, index) if self._is_in_storage(memory):
                return build.load(*self._element(memory, self.expression(index)), expr.span)
            case ir.Field(record, index) if self._is_kept_record(record):
                whole = self.expression(record)
                return whole.members[index] if isinstance(whole, ir.MakeRecord) else replace(expr, record=whole)
        return super().expression(expr)

    def _is_kept_record(self, record: ir.Expr) -> bool:
        while isinstance(record, ir.Field):
            record = record.record
        return isinstance(record, ir.Read) and self._is_in_storage(record.var)

"""Finds where a value may have been computed, as a driver would that has inlined every call and unpacked every record.

    let add x y = x + y                  The origins of `s` are `s`, `fst p` and `x + y`,
    let p = (add a b, 0) in              and those of `x` are `x` and `a`.
    let s = fst p

It takes no account of order, or of which call gave which argument, so it finds too many origins rather than too few.
"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import takewhile
from typing import NamedTuple

from sarekc.analysis.facts import routines_of
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import Space

_MOST_ORIGINS = 256


class Part(NamedTuple):
    """The field of a value that `path` leads to, or all of it."""

    whole: ir.Expr
    path: tuple[int, ...] = ()


class Origins:
    """Sees through whatever keeps a value's bits, or changes only its sign."""

    def __init__(self, kernel: ir.Kernel) -> None:
        # What each variable, memory and function's result is given, and at which of its fields.
        self._given: defaultdict[ir.Symbol | ir.Function, list[tuple[tuple[int, ...], ir.Expr]]] = defaultdict(list)
        self._found: dict[ir.Expr, tuple[Part, ...] | None] = {}
        for routine in routines_of([kernel]):
            self._note_values(routine)
        self._note_stores(kernel.body, set())

    def of(self, value: ir.Expr) -> tuple[Part, ...] | None:
        """None if there are too many."""
        if value not in self._found:
            self._found[value] = self._search(value)
        return self._found[value]

    def _search(self, value: ir.Expr) -> tuple[Part, ...] | None:
        found: dict[Part, None] = {}
        pending = [Part(value)]
        while pending and len(found) + len(pending) <= _MOST_ORIGINS:
            if (part := pending.pop()) not in found:
                found[part] = None
                pending += self._sources(*part)
        return None if pending else tuple(found)

    def _sources(self, whole: ir.Expr, path: tuple[int, ...]) -> list[Part]:
        match whole:
            case ir.Field():
                return [Part(whole.record, (whole.index, *path))]
            case ir.MakeRecord() if path:
                return [Part(whole.members[path[0]], path[1:])]
            case ir.Select():
                return [Part(whole.then, path), Part(whole.otherwise, path)]
            case ir.Unary() | ir.Bitcast() | ir.Reinterpret():
                return [Part(whole.operand, path)]
            case ir.Convert() if whole.type.is_integer and build.scalar_type(whole.operand).is_integer:
                return [Part(whole.operand)]
            case ir.Read(holder) | ir.Load(holder) | ir.Call(holder):
                given = self._given.get(holder, [])
                return [Part(value, path[len(at) :]) for at, value in given if path[: len(at)] == at]
        return []

    def _note_values(self, routine: ir.Routine) -> None:
        inventory, given = routine.inventory, self._given
        for let in inventory.of(ir.Let):
            given[let.var] += [((), value) for value in walk.expressions(let)]
        for assign in inventory.of(ir.Assign):
            given[assign.var].append((assign.path, assign.value))
        for declaration in inventory.of(ir.Declare):
            given[declaration.memory] += [((), value) for value in declaration.values]
        for store in inventory.of(ir.Store):
            if store.memory.space is Space.PRIVATE:
                given[store.memory].append((store.path, store.value))
        for call in inventory.of(ir.Call):
            for parameter, argument in zip(call.function.parameters, call.arguments, strict=True):
                given[parameter].append(((), argument))
        if isinstance(routine, ir.Function):
            given[routine] += [((), value) for each in inventory.of(ir.Return) for value in walk.expressions(each)]

    def _note_stores(self, block: ir.Block, loaded_later: set[ir.Memory]) -> set[ir.Memory]:
        """A store to memory that threads share counts only if a load may follow it with no barrier between them.

        Returns the memories that may be loaded between the block's start and a barrier.
        """
        for statement in reversed(block):
            if isinstance(statement, ir.Barrier):
                loaded_later = set()
            elif isinstance(statement, ir.Store) and statement.memory in loaded_later:
                self._given[statement.memory].append((statement.path, statement.value))
            loaded = _shared_loads(part for root in walk.expressions(statement) for part in walk.subexpressions(root))
            if isinstance(statement, (ir.For, ir.While)):
                start = takewhile(lambda each: not isinstance(each, ir.Barrier), statement.body)
                loaded |= _shared_loads(walk.all_expressions(tuple(start)))
            after = loaded_later | loaded
            loaded_later = after.union(*(self._note_stores(inner, after) for inner in walk.blocks(statement)))
        return loaded_later


def _shared_loads(parts: Iterable[ir.Expr]) -> set[ir.Memory]:
    return {part.memory for part in parts if isinstance(part, ir.Load) and part.memory.space is not Space.PRIVATE}

"""Monomorphises types: substitutes type variables, and builds one IR type for each resulting ground type."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sarekc.diagnostics.diagnostic import error
from sarekc.diagnostics.span import Span
from sarekc.ir import types as ir
from sarekc.lower.budget import NEW_TYPE, Budget
from sarekc.typecheck.types import Applied, Declaration, Type, TypeVar, resolve

Ground = ir.Scalar | tuple[str | Declaration, tuple["Ground", ...]]
"""A type with no type variables, in a hashable form."""

Substitution = Mapping[TypeVar, Ground]
UNIT_TYPE: Ground = ("unit", ())


def ground(type_: Type, substitution: Substitution) -> Ground:
    found = resolve(type_)
    if isinstance(found, ir.Scalar):
        return found
    if isinstance(found, Applied):
        return (found.head, tuple([ground(argument, substitution) for argument in found.arguments]))
    return substitution.get(found) or (found.choices[0] if found.choices else UNIT_TYPE)


def source_type(type_: Ground) -> Type:
    return type_ if isinstance(type_, ir.Scalar) else Applied(type_[0], tuple(map(source_type, type_[1])))


def arguments_of(type_: Ground) -> tuple[Ground, ...]:
    return () if isinstance(type_, ir.Scalar) else type_[1]


def charge_for_type(budget: Budget, type_: Ground, span: Span) -> None:
    """Charges for a type's size. Hashing visits every node, and a generic helper can double the size at each call."""
    level = arguments_of(type_)
    while level:
        budget.charge(len(level), span)
        level = tuple([argument for part in level for argument in arguments_of(part)])


def bundled_fields(type_: Ground) -> list[Ground] | None:
    """Returns the field types of a record that contains functions, or None for any other type.

    Such a record has no IR type, and is lowered to a `Bundle`.
    """
    if isinstance(type_, ir.Scalar) or isinstance(head := type_[0], str) or not head.has_functions:
        return None
    substitution = dict(zip(head.parameters, type_[1], strict=True))
    return [ground(field, substitution) for _, field in head.fields]


def has_no_zero(type_: Ground) -> bool:
    """Tests whether a type is, or is a tuple with, a tile or a memory. The type alone does not say which one."""
    if isinstance(type_, ir.Scalar):
        return False
    return type_[0] in ("tile", "memory") or (type_[0] == "*" and any(map(has_no_zero, type_[1])))


def split_arrows(type_: Ground, most: int = -1) -> tuple[list[Ground], Ground]:
    """Splits a function type into its parameter types and its result type."""
    parameters: list[Ground] = []
    while isinstance(type_, tuple) and type_[0] == "->" and len(parameters) != most:
        parameter, type_ = type_[1]
        parameters.append(parameter)
    return parameters, type_


def instantiation(generic: Type, instance: Ground) -> dict[TypeVar, Ground]:
    """Returns the substitution that turns `generic` into `instance`."""
    found = resolve(generic)
    if isinstance(found, TypeVar):
        return {found: instance}
    substitution: dict[TypeVar, Ground] = {}
    if isinstance(found, Applied):
        for inner, concrete in zip(found.arguments, arguments_of(instance), strict=True):
            substitution |= instantiation(inner, concrete)
    return substitution


def _stem(type_: ir.Type | None) -> str:
    if type_ is None:
        return "unit"
    return type_.name if isinstance(type_, (ir.Record, ir.Variant, ir.Opaque)) else str(type_)


def _spelling(type_: ir.Type | None) -> str:
    if type_ is None:
        return "unit"
    return f"({type_})" if isinstance(type_, ir.Record) and type_.is_tuple else str(type_)


_LONGEST_STEM = 48
_NOT_DATA = {"->": "a function", "ref": "a reference", "memory": "a vector or array", "tile": "a tile"}


class Parts(NamedTuple):
    """The node counts of a fully expanded type: with only the largest case of each variant, and with all cases."""

    in_a_value: int
    in_all_cases: int


class TypeTable:
    """A cache of the IR type of each ground type. A type with no data, such as unit, is erased and maps to None."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._sizes: dict[Type, int] = {}
        self._parts: dict[ir.Type, Parts] = {}
        self._known: dict[Ground, ir.Type | None] = {}
        self._tuples: dict[tuple[ir.Type | None, ...], ir.Record | None] = {}
        self._slots: dict[ir.Record, tuple[int | None, ...]] = {}

    def ground(self, type_: Type, substitution: Substitution, span: Span) -> Ground:
        """Calls the module's `ground` function, and charges the budget for a large type."""
        self._budget.charge(self._size(type_) // 4, span)
        return ground(type_, substitution)

    def _size(self, type_: Type) -> int:
        if type_ not in self._sizes:
            found = resolve(type_)
            self._sizes[type_] = 1 + (sum(map(self._size, found.arguments)) if isinstance(found, Applied) else 0)
        return self._sizes[type_]

    def slots(self, record: ir.Record) -> tuple[int | None, ...]:
        """Returns the IR position of each of a record's source members, or None for a member that was erased."""
        return self._slots[record]

    def parts(self, type_: ir.Type) -> Parts:
        if type_ not in self._parts:
            if isinstance(type_, ir.Record):
                inner = [self.parts(member.type) for member in type_.members]
                in_a_value = sum(part.in_a_value for part in inner)
            else:
                cases = type_.cases if isinstance(type_, ir.Variant) else ()
                inner = [self.parts(case.payload) for case in cases if case.payload is not None]
                in_a_value = max((part.in_a_value for part in inner), default=0)
            self._parts[type_] = Parts(1 + in_a_value, 1 + sum(part.in_all_cases for part in inner))
        return self._parts[type_]

    def of(self, type_: Ground, span: Span) -> ir.Type | None:
        if isinstance(type_, ir.Scalar):
            return type_
        charge_for_type(self._budget, type_, span)
        if type_ not in self._known:
            self._budget.charge(NEW_TYPE, span)
            self._known[type_] = self._build(*type_, span)
        return self._known[type_]

    def tuple_of(self, members: tuple[ir.Type | None, ...], span: Span) -> ir.Record | None:
        if members not in self._tuples:
            if any(isinstance(member, ir.Fragment) for member in members):
                raise error("not-data", "a tuple that holds a fragment cannot be stored", span)
            if any(isinstance(member, ir.Tile) for member in members):
                raise error("not-data", "a tuple that holds a tile cannot be used as data here", span)
            stem = "_".join(["pair" if len(members) == 2 else "tuple", *map(_stem, members)])
            fields = [(f"f{position}", member) for position, member in enumerate(members)]
            self._tuples[members] = self._record(stem, " * ".join(map(_spelling, members)), fields, is_tuple=True)
        return self._tuples[members]

    def _record(
        self, stem: str, spelling: str, fields: Sequence[tuple[str, ir.Type | None]], is_tuple: bool = False
    ) -> ir.Record | None:
        members: list[ir.Member] = []
        slots: list[int | None] = []
        for name, type_ in fields:
            slots.append(None if type_ is None else len(members))
            if type_ is not None:
                members.append(ir.Member(name, type_))
        if not members:
            return None
        record = ir.Record(stem[:_LONGEST_STEM].rstrip("_"), spelling, tuple(members), is_tuple)
        self._slots[record] = tuple(slots)
        return record

    def _build(self, head: str | Declaration, arguments: tuple[Ground, ...], span: Span) -> ir.Type | None:
        if head == "unit":
            return None
        if head == "*":
            return self.tuple_of(tuple(self.of(argument, span) for argument in arguments), span)
        if isinstance(head, str):
            raise error("not-data", f"{_NOT_DATA.get(head, 'a fragment')} cannot be used as data here", span)
        if head.opaque is not None:
            return head.opaque
        lowered = [self.of(argument, span) for argument in arguments]
        # A type such as `Vec3.t` is named after its module.
        stem = "_".join([head.path[-1].lower() if head.name == "t" and head.path else head.name, *map(_stem, lowered)])
        spelling = ".".join([*head.path, head.name])
        if lowered:
            shown = ", ".join(map(_spelling, lowered))
            spelling = f"{shown} {spelling}" if len(lowered) == 1 else f"({shown}) {spelling}"
        substitution = dict(zip(head.parameters, arguments, strict=True))

        def part(type_: Type | None) -> ir.Type | None:
            return None if type_ is None else self.of(ground(type_, substitution), span)

        if head.constructors:
            cases = tuple(ir.Case(name, part(payload)) for name, payload in head.constructors)
            return ir.Variant(stem[:_LONGEST_STEM].rstrip("_"), spelling, cases)
        return self._record(stem, spelling, [(name, part(type_)) for name, type_ in head.fields])

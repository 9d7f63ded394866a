"""Tests the `[@@requires]` attributes of a kernel or pipeline, and words the refusal of a call that breaks one."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sarekc.host.evaluation import Reader, Tagged, prepare
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.operators import Place
from sarekc.ir.types import Record, Scalar, Type, Variant
from sarekc.runtime.errors import RequirementError


class Requirements:
    """The preconditions of a kernel or pipeline, as formulas."""

    def __init__(self, item: ir.Kernel | ir.Pipeline, read: Reader) -> None:
        self._name, self._read = item.name, read
        self._tests = [(each, prepare(each.condition, read)) for each in item.requires]

    def check(self, frame: Sequence[Any]) -> None:
        for requirement, holds in self._tests:
            try:
                if holds(frame):
                    continue
                outcome = "is false"
            except ZeroDivisionError:
                outcome = "divides by zero"
            raise self._refusal(requirement, outcome, frame)

    def _refusal(self, requirement: ir.Requirement, outcome: str, frame: Sequence[Any]) -> RequirementError:
        span, inputs = requirement.span, dict(_inputs(requirement.condition))
        values = {name: _shown(prepare(part, self._read)(frame), part.type) for name, part in inputs.items()}
        where = ", ".join(f"{name} = {value}" for name, value in values.items())
        condition = " ".join(span.text.split())
        message = f"`{self._name}` requires `{condition}` ({span.source.name}:{span.line}), which {outcome}"
        return RequirementError(f"{message} for {where}" if where else message, requirement)


def _inputs(condition: ir.Expr) -> Iterator[tuple[str, ir.Expr]]:
    """Yields the lengths, sizes, parameters and fields of parameters that a condition reads, each with its name."""
    pending = [condition]
    while pending:
        part = pending.pop()
        if (name := _name_of(part)) is None:
            pending += walk.operands(part)[::-1]
        else:
            yield name, part


def _name_of(part: ir.Expr) -> str | None:
    match part:
        case ir.Length():
            return f"Vector.length {part.memory.name}"
        case ir.Position(place=Place.WARP_SIZE):
            return "warp_size"
        case ir.Position():
            return f"block_dim_{'xyz'[part.axis]}"
        case ir.Read():
            return part.var.name
        case ir.Field(record=whole) if isinstance(whole.type, Record) and not whole.type.is_tuple:
            owner = _name_of(whole)
            return owner and f"{owner}.{whole.type.members[part.index].name}"
    return None


def _shown(value: Any, type_: Type) -> str:
    if isinstance(type_, Record):
        parts = [(member.name, _shown(item, member.type)) for member, item in zip(type_.members, value, strict=True)]
        if type_.is_tuple:
            return f"({', '.join(text for _, text in parts)})"
        return f"{{ {'; '.join(f'{name} = {text}' for name, text in parts)} }}"
    if isinstance(type_, Variant) and isinstance(value, Tagged):
        case = type_.cases[value.tag]
        return case.name if case.payload is None else f"{case.name} {_shown(value.payload, case.payload)}"
    if isinstance(type_, Scalar) and type_.is_float and type_ is not Scalar.FLOAT64:
        return str(np.float32(value))
    return str(value).lower()

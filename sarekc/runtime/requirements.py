"""Tests the `[@@requires]` attributes of a kernel or pipeline, and words the refusal of a call that breaks one."""

from collections.abc import Collection, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from sarekc.host.evaluation import Reader, Script, Tagged
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.operators import Place, Quantity
from sarekc.ir.types import Record, Scalar, Type, Variant
from sarekc.runtime.errors import RequirementError
from sarekc.runtime.traces import host_notes


def add_requirements(
    script: Script, item: ir.Kernel | ir.Pipeline, requires: Iterable[ir.Requirement], read: Reader
) -> None:
    for requirement in requires:
        inputs = dict(_inputs(requirement.condition, item.parameters))
        refusal = partial(_refusal, item.name, requirement, inputs)
        script.add(f"""
            try:
                outcome = None if {script.text(requirement.condition, read)} else "is false"
            except ZeroDivisionError:
                outcome = "divides by zero"
            if outcome:
                raise {script.call(refusal, "outcome", *(script.text(part, read) for part in inputs.values()))}
        """)


def _refusal(
    routine: str, requirement: ir.Requirement, inputs: dict[str, ir.Expr], outcome: str, *values: Any
) -> RequirementError:
    span, pairs = requirement.span, zip(inputs.items(), values, strict=True)
    where = ", ".join(f"{name} = {_shown(value, part.type)}" for (name, part), value in pairs)
    condition = " ".join(span.text.split())
    message = f"requires `{condition}` ({span.source.name}:{span.line}), which {outcome}"
    if (call := requirement.call) is None:
        return RequirementError(f"`{routine}` {message}{where and f' for {where}'}", requirement)
    # The text is about the kernel's parameters, and the values are those of the pipeline's.
    launch = f"`{routine}` cannot make call {call.index + 1} ({call.span.source.name}:{call.span.line})"
    given = where and f" when `{routine}` is given {where}"
    refusal = RequirementError(f"{launch}, since `{call.kernel}` {message}{given}", requirement)
    refusal.notes = host_notes(call.span)
    return refusal


def _inputs(condition: ir.Expr, parameters: Collection[ir.Parameter]) -> Iterator[tuple[str, ir.Expr]]:
    """Yields the lengths, sizes, parameters and fields of parameters that a condition reads, each with its name."""
    pending = [condition]
    while pending:
        part = pending.pop()
        if (name := _name_of(part)) is None:
            pending += walk.operands(part)[::-1]
        elif not isinstance(part, ir.Read) or part.var in parameters:
            yield name, part


def _name_of(part: ir.Expr) -> str | None:
    match part:
        case ir.Length():
            return f"Vector.length {part.memory.name}"
        case ir.Measure(quantity=Quantity.DIMENSION, memory=tensor):
            is_matrix = tensor.rank == 2
            return (
                f"Matrix.{('rows', 'cols')[part.axis]} {tensor.name}"
                if is_matrix
                else f"Tensor.dim {tensor.name} {part.axis}"
            )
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

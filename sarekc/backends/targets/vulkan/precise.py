"""Keeps a Vulkan driver from rearranging float arithmetic, which it may do unless the result is marked `precise`.

Only a variable, an array or a function's result can be marked, and glslang does not carry the mark through a subscript
or a member access. So arithmetic anywhere else gets a variable first:

    if x * y > 1.0 then ...      =>      let holds = x * y > 1.0
                                         if holds then ...
"""

import re
from collections.abc import Iterator

from sarekc.backends.targets.vulkan.built_ins import BUILT_INS
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.types import Record, Scalar, Variant
from sarekc.passes.legalise.operands import with_operands_named
from sarekc.passes.rewriting import FunctionCache, transform

_ARITHMETIC = re.compile(r"fma|[-+*/]")
_COMPUTED = (ir.MakeRecord, ir.MakeVariant, ir.Select, ir.Call, ir.Intrinsic)


def name_float_arithmetic(kernel: ir.Kernel, cache: FunctionCache | None = None) -> ir.Kernel:
    def change(body: ir.Block, owner: ir.Routine) -> ir.Block:
        return with_operands_named(body, _needs_name) if _does_float_arithmetic(owner) else body

    return transform(kernel, change, cache)


def _needs_name(operand: ir.Expr, parent: ir.Expr | ir.Stmt) -> bool:
    if isinstance(parent, (ir.Let, ir.Assign, ir.Return)) or (isinstance(parent, ir.Store) and operand is parent.value):
        return False
    is_opaque = isinstance(parent, (ir.Load, ir.Field, ir.HasTag)) or not isinstance(parent, ir.Expr)
    return is_opaque and _has_float_arithmetic(operand)


def _does_float_arithmetic(routine: ir.Routine) -> bool:
    return any(map(_is_float_arithmetic, routine.inventory.of(ir.Binary, ir.Intrinsic)))


def _has_float_arithmetic(expr: ir.Expr) -> bool:
    return any(map(_is_float_arithmetic, walk.subexpressions(expr)))


def _is_float_arithmetic(expr: ir.Expr) -> bool:
    if not (isinstance(expr.type, Scalar) and expr.type.is_float):
        return False
    if isinstance(expr, ir.Intrinsic):
        primitive = expr.primitive
        code = primitive.implementations.get("vulkan") or BUILT_INS.get((primitive.name, primitive.overload))
        return isinstance(code, str) and bool(_ARITHMETIC.search(code))
    return isinstance(expr, ir.Binary)


class Precise:
    """What must be marked in one routine: its `symbols`, and its `result`."""

    def __init__(self, routine: ir.Routine) -> None:
        self.symbols: set[ir.Symbol] = set()
        self.result = False
        if not _does_float_arithmetic(routine):
            return
        for statement in routine.inventory.statements:
            if any(map(_has_float_arithmetic, walk.expressions(statement))):
                self.result |= isinstance(statement, ir.Return)
                self.symbols.update(_given_a_value(statement))
        self.symbols.update(_given_structs(routine))


def _given_a_value(statement: ir.Stmt) -> list[ir.Symbol]:
    effects = statement.effects()
    return [
        symbol for symbol in (effects.defines, *effects.binds, effects.assigns, *effects.writes) if symbol is not None
    ]


def _given_structs(routine: ir.Routine) -> Iterator[ir.Symbol]:
    """What may be assigned a value that constructs, chooses or calls for a struct. An array of structs counts as one.

    glslang (in shaderc 2026.3) follows `precise` from `p.z` back to the third argument of any constructor
    in the value of `p`, even one of another type, and crashes if there is no third. It also follows it to `.z` of every
    variable in a choice or a call, and never ends if one of them is assigned from `p` in turn. It visits the whole
    value instead when `p` is itself `precise`. The test is tests/backends/test_precise.py.
    """
    for statement in routine.inventory.statements:
        is_struct_array = isinstance(statement, ir.Declare) and not isinstance(statement.memory.element, Scalar)
        if is_struct_array or any(map(_computes_a_struct, walk.expressions(statement))):
            yield from _given_a_value(statement)


def _computes_a_struct(expr: ir.Expr) -> bool:
    """glslang folds a constructor of constants away."""
    return any(
        isinstance(part.type, (Record, Variant)) and isinstance(part, _COMPUTED) and not ir.is_constant(part)
        for part in walk.subexpressions(expr)
    )

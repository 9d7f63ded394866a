"""Gives declarations their initial values: zeros member by member, arrays in braces, and a variable its default."""

from dataclasses import replace
from functools import lru_cache

from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.layout import layout_of
from sarekc.ir.target import Modes
from sarekc.ir.types import Record, Variant
from sarekc.passes.rewriting import GENERATED, FunctionCache, replace_expressions, transform

_MOST_ZERO_BYTES_IN_LINE = 256


def write_out_zeros(kernel: ir.Kernel, cache: FunctionCache | None = None) -> ir.Kernel:
    """A large zero becomes a function, so that it is written once, and not at every guarded load."""
    return replace_expressions(kernel, cache, (ir.Zero,), _written_out)


def _written_out(zero: ir.Expr) -> ir.Expr:
    if not (isinstance(zero, ir.Zero) and isinstance(type_ := zero.type, (Record, Variant))):
        return zero
    if layout_of(type_).size > _MOST_ZERO_BYTES_IN_LINE:
        return ir.Call(_zero_function(type_), (), type_, zero.span)
    return walk.map_operands(build.zero_by_members(type_, zero.span), _written_out)


@lru_cache(maxsize=4096)
def _zero_function(type_: Record | Variant) -> ir.Function:
    value = walk.map_operands(build.zero_by_members(type_, GENERATED), _written_out)
    return ir.Function(f"zero_{type_.name}", (), type_, (ir.Return(value, GENERATED),), Modes(), GENERATED)


def initialise_arrays(kernel: ir.Kernel, cache: FunctionCache | None = None) -> ir.Kernel:
    """Joins the declaration of a private array with the stores after it, if they fill it in order."""
    return transform(kernel, lambda body, owner: _joined(body) if owner.inventory.has(ir.Declare) else body, cache)


def _joined(block: ir.Block) -> ir.Block:
    out: list[ir.Stmt] = []
    position = 0
    while position < len(block):
        statement = walk.map_blocks(block[position], _joined)
        position += 1
        if isinstance(statement, ir.Declare) and (values := _first_values(statement.memory, block, position)):
            statement = ir.Declare(statement.memory, statement.span, tuple(values))
            position += len(values)
        out.append(statement)
    return tuple(out)


def _first_values(array: ir.Memory, block: ir.Block, start: int) -> list[ir.Expr]:
    values: list[ir.Expr] = []
    for position in range(start, min(len(block), start + (array.length or 0))):
        store = block[position]
        if not isinstance(store, ir.Store) or store.memory is not array or store.path:
            return []
        if not (isinstance(store.index, ir.Const) and store.index.value == len(values)):
            return []
        if any(isinstance(part, ir.Load) and part.memory is array for part in walk.subexpressions(store.value)):
            return []
        values.append(store.value)
    return values if len(values) == array.length else []


def initialise_variables(kernel: ir.Kernel, cache: FunctionCache | None = None) -> ir.Kernel:
    """For a language in which every variable has an initial value anyway.

    let x; if c then x := f(i) else x := 0      =>      let x = 0; if c then x := f(i)
    """
    return transform(kernel, lambda body, owner: _with_defaults(body) if owner.inventory.has(ir.If) else body, cache)


def _with_defaults(block: ir.Block) -> ir.Block:
    out: list[ir.Stmt] = []
    for statement in block:
        statement = walk.map_blocks(statement, _with_defaults)
        match out[-1:], statement:
            case [ir.Let(var, None) as declaration], ir.If(_, _, [ir.Assign(assigned, (), default)]) if (
                assigned is var and isinstance(default, (ir.Const, ir.Read))
            ):
                out[-1:] = replace(declaration, value=default), replace(statement, otherwise=())
            case _:
                out.append(statement)
    return tuple(out)

"""Rewrites the indices of a body's accesses: the walk that several passes share, and two passes on their types."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache as cached

from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp, Space
from sarekc.ir.types import Scalar
from sarekc.passes.legalise.wrapping import converted
from sarekc.passes.rewriting import FunctionCache, replace_expressions, replace_statements, transform


def indices_of(routine: ir.Routine) -> Iterator[tuple[ir.Memory, ir.Expr]]:
    """Each index that is not a constant, with its memory."""
    accesses: list[ir.Load | ir.Store | ir.Atomic] = routine.inventory.of(ir.Load, ir.Store, ir.Atomic)
    found = [(access.memory, access.index) for access in accesses]
    for copy in routine.inventory.of(ir.Copy):
        found += [(copy.source, copy.source_index), (copy.destination, copy.destination_index)]
    for instruction in routine.inventory.of(ir.Instruction):
        found += zip(instruction.places, instruction.indices, strict=True)
    return (each for each in found if not isinstance(each[1], ir.Const))


def with_indices(
    routine: ir.Routine, is_chosen: Callable[[ir.Memory, ir.Expr], bool], change: Callable[[ir.Expr], ir.Expr]
) -> ir.Block:
    """The body, with `change` applied to the chosen indices. Those that are constants are never chosen."""
    if not any(is_chosen(*each) for each in indices_of(routine)):
        return routine.body

    def index(memory: ir.Memory, old: ir.Expr, new: ir.Expr) -> ir.Expr:
        return change(new) if not isinstance(old, ir.Const) and is_chosen(memory, old) else new

    def expression(old: ir.Expr) -> ir.Expr:
        if isinstance(old, ir.Load):
            return walk.map_operands(old, lambda at: index(old.memory, at, expression(at)))
        return walk.map_operands(old, expression)

    def statement(old: ir.Stmt) -> ir.Block:
        new = walk.map_expressions(old, expression)
        if isinstance(old, (ir.Store, ir.Atomic)) and isinstance(new, (ir.Store, ir.Atomic)):
            return (replace(new, index=index(old.memory, old.index, new.index)),)
        if isinstance(old, ir.Copy) and isinstance(new, ir.Copy):
            source = index(old.source, old.source_index, new.source_index)
            destination = index(old.destination, old.destination_index, new.destination_index)
            return (replace(new, source_index=source, destination_index=destination),)
        if isinstance(old, ir.Instruction) and isinstance(new, ir.Instruction):
            return (replace(new, indices=tuple(map(index, old.places, old.indices, new.indices))),)
        return (new,)

    return walk.expand_statements(routine.body, statement)


def hidden(value: ir.Expr, name: str, type_: Scalar) -> ir.Expr:
    """The value as a `type_`, through the target's function `name`, which keeps a faulty compiler from seeing it."""
    return ir.Intrinsic(_identity(name, type_), (value,), type_, value.span)


@cached
def _identity(name: str, type_: Scalar) -> ir.Primitive:
    return ir.Primitive(name, type_, {}, lambda value: value, None, is_builtin=True, overload=type_)


def narrow_indices(kernel: ir.Kernel, cache: FunctionCache | None = None) -> ir.Kernel:
    """For a language whose subscripts are 32 bits wide. Every index that is in range fits."""

    def change(body: ir.Block, owner: ir.Routine) -> ir.Block:
        return with_indices(
            owner, lambda _, index: build.scalar_type(index).bits == 64, lambda index: converted(index, Scalar.INT32)
        )

    return transform(kernel, change, cache)


def widen_shared_offsets(kernel: ir.Kernel, cache: FunctionCache | None = None) -> ir.Kernel:
    """In a wide access to `shared[base + offset]`, adds in 64 bits.

    Once a loop is unrolled, NVRTC then folds each offset into its load. In 32 bits it spends two instructions on each,
    which is a twentieth of a tuned matrix product.
    """

    def widened(memory: ir.Memory, index: ir.Expr) -> ir.Expr:
        is_sum = isinstance(index, ir.Binary) and index.op is BinaryOp.ADD and index.plain
        if not (is_sum and memory.space is Space.SHARED and index.type is Scalar.INT32):
            return index
        base, offset = (build.convert(term, Scalar.INT64, index.span) for term in walk.operands(index))
        return build.binary(BinaryOp.ADD, base, offset, index.span, plain=True)

    def load(old: ir.Load) -> ir.Expr:
        return old if old.chunk is None else walk.map_operands(old, lambda index: widened(old.memory, index))

    def statement(old: ir.Store | ir.MmaLoad | ir.MmaStore) -> ir.Block:
        if not isinstance(old, ir.Store):
            return (replace(old, offset=widened(old.memory, old.offset)),)
        return (old if old.chunk is None else replace(old, index=widened(old.memory, old.index)),)

    if not kernel.shared:
        return kernel
    # Only a kernel's own body touches shared memory, so no function changes, and the cache serves both steps.
    kernel = replace_expressions(kernel, cache, (ir.Load,), load)
    return replace_statements(kernel, cache, (ir.Store, ir.MmaLoad, ir.MmaStore), statement)

"""Prints atomics: the target's own where it has one, and else a loop that compares bits, so that a NaN cannot spin."""

from sarekc.backends.output import Feature
from sarekc.backends.printer.precedence import Code, call, spell, subscript
from sarekc.backends.printer.writer import Writer
from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.operators import AtomicOp, Space, UnaryOp
from sarekc.ir.types import Scalar

_ARITHMETIC = (AtomicOp.ADD, AtomicOp.MIN, AtomicOp.MAX)


def write_atomic(writer: Writer, atomic: ir.Atomic) -> None:
    memory, op, operands, span = atomic.memory, atomic.op, atomic.operands, atomic.span
    type_, dialect = memory.element, writer.dialect
    assert isinstance(type_, Scalar)
    result = (
        None if atomic.result in writer.frame.unread and atomic.result not in writer.frame.assigned else atomic.result
    )
    if op is AtomicOp.LOAD and (result is None or writer.expressions.kernel.storage.is_read_only(memory)):
        if result is not None:
            writer.declare(result, writer.code(build.load(memory, atomic.index, span)))
        return
    if type_.bits == 64:
        if not dialect.has_64_bit_atomics:
            raise writer.unit.refusal(f"{dialect.title} has no atomics on {type_}", "use a 32-bit type")
        writer.unit.features.add(Feature.INT64_ATOMICS)
        writer.unit.needs.add("int64_atomics")
    if op is AtomicOp.SUBTRACT and (type_.is_float or type_.bits == 64 or op not in dialect.atomics):
        op, operands = AtomicOp.ADD, (build.unary(UnaryOp.NEGATE, operands[0], span),)
    carrier = dialect.atomic_carrier(op, type_)
    values = [writer.code(operand) for operand in operands]
    if type_.is_float and carrier is not type_ and op in _ARITHMETIC:
        function = _retry_loop(writer, op, memory, carrier)
        writer.conclude(result, call(function, _cell_argument(writer, memory, atomic.index, carrier), *values))
        return
    cell = _cell(writer, memory, atomic.index, carrier)
    old = _operation(writer, op, memory, carrier, cell, [writer.scalars.bitcast(v, type_, carrier) for v in values])
    writer.conclude(result, old if result is None else writer.scalars.bitcast(old, carrier, type_))


def _pointer_type(writer: Writer, memory: ir.Memory, carrier: Scalar) -> str:
    return f"{writer.address_space(memory)}{writer.dialect.atomic_cell_type(writer.scalars.name(carrier))}*"


def _cell(writer: Writer, memory: ir.Memory, index: ir.Expr, carrier: Scalar) -> Code:
    """What the target's atomics take: a pointer, or in GLSL the place itself."""
    if writer.dialect.has_pointers:
        name = writer.scalars.name(carrier)
        is_same = carrier is memory.element and writer.dialect.atomic_cell_type(name) == name
        return writer.address(memory, index, None if is_same else _pointer_type(writer, memory, carrier))
    if memory.space is Space.VECTOR and carrier is not memory.element:
        return subscript(writer.view(memory, carrier), writer.expressions.index(memory, index))
    return writer.expressions.cell(
        memory, writer.repeatable(index, "at") if writer.expressions.packing(memory) else index
    )


def _cell_argument(writer: Writer, memory: ir.Memory, index: ir.Expr, carrier: Scalar) -> Code:
    """A GLSL function cannot take a place, so it takes an index and names the memory itself."""
    if writer.dialect.has_pointers:
        return _cell(writer, memory, index, carrier)
    return writer.code(build.convert(index, Scalar.INT32, index.span))


def _where(writer: Writer, memory: ir.Memory) -> str:
    """What tells apart the support functions for one operation and type."""
    if not writer.dialect.has_pointers:
        return f"_{writer.frame.names[memory].rstrip('_')}"
    if not writer.dialect.address_spaces:
        return ""
    return "_coherent" * writer.is_coherent(memory) + f"_{memory.space.value}"


def _operation(
    writer: Writer, op: AtomicOp, memory: ir.Memory, carrier: Scalar, cell: Code, values: list[Code]
) -> Code:
    writer.unit.needs.add(f"atomic_{op.value}")
    spelling = writer.dialect.atomic_spelling(op, carrier) or writer.scalars.support(
        "atomics",
        op.value,
        f"atomic_{op.value}_{carrier}{_where(writer, memory)}",
        type=carrier,
        pointer=_pointer_type(writer, memory, carrier),
    )
    return spell(spelling, [cell, *values])


def _retry_loop(writer: Writer, op: AtomicOp, memory: ir.Memory, carrier: Scalar) -> str:
    if writer.dialect.has_pointers:
        parameter, cell = f"{_pointer_type(writer, memory, carrier)} cell", Code("cell")
    else:
        parameter, cell = (
            "int index",
            _cell(writer, memory, writer.expressions.alias(Code("index"), Scalar.INT32), carrier),
        )
    has_float_add = op is AtomicOp.ADD and memory.element is Scalar.FLOAT32 and memory.space is Space.VECTOR
    if has_float_add:
        writer.unit.needs.add("float32_atomic_add")
    exchange = _operation(writer, AtomicOp.COMPARE_EXCHANGE, memory, carrier, cell, [Code("expected"), Code("desired")])
    return writer.scalars.support(
        "atomics",
        "retry_loop",
        f"atomic_{op.value}_{memory.element}{_where(writer, memory)}",
        op=op.value,
        type=memory.element,
        parameter=parameter,
        load=_operation(writer, AtomicOp.LOAD, memory, carrier, cell, []).text,
        exchange=exchange.text,
        vector=writer.frame.names[memory] if has_float_add else None,
    )

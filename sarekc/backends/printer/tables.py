"""Declares constant tables.

Small ones are plain constants. A large one would be slow that way. CUDA's constant memory serves a warp one address at
a time, so the table goes in global memory. glslang copies a constant array at each read by a run-time index, so the
table is a variable, which is filled once; a host can avoid even that copy by binding `table_buffer`.
"""

from collections.abc import Sequence

from sarekc.analysis.shared_layout import size_of
from sarekc.backends.output import PlacedTable
from sarekc.backends.printer.precedence import rows
from sarekc.backends.printer.source_file import Section
from sarekc.backends.printer.types import Types
from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.layout import layout_of, raw_record, round_up, word_type
from sarekc.ir.types import Record, Variant
from sarekc.ir.words import constant_bits

_ROW_WIDTH = 112
_LARGEST_SMALL_TABLE_BYTES = 128


def is_large(table: ir.Memory) -> bool:
    return size_of(table) > _LARGEST_SMALL_TABLE_BYTES


def table_name(types: Types, table: ir.Memory) -> str:
    """Declares the table on its first use."""
    file = types.file

    def declare() -> str:
        type_ = types.stored_name(table.element)
        filled = rows((_initialiser(types, value) for value in table.contents), _ROW_WIDTH)
        name = file.namer.fresh(table.name)
        placed = file.large_tables
        if is_large(table):
            placed.append(PlacedTable(table, round_up(_end_of(placed), layout_of(table.element).alignment)))
        else:
            file.small_table_bytes += size_of(table)
        text = file.render(
            "definitions",
            "table",
            type=type_,
            name=name,
            length=len(table.contents),
            rows=filled,
            is_large=is_large(table),
            small_bytes=file.small_table_bytes,
            binding=file.table_binding,
            offset=placed[-1].offset if is_large(table) else None,
            block=file.namer.generated(f"{name}_buffer") if is_large(table) else None,
        )
        file.define(Section.TABLES, text, file.origin if table.span.source.is_library else table.span)
        return name

    return file.once(table, declare)


def table_buffer(tables: Sequence[PlacedTable]) -> bytes:
    """The contents of the buffer that a shader reads its large tables from, if `SAREK_TABLE_BUFFER` is defined."""
    data = bytearray()
    for table, offset in tables:
        size = layout_of(table.element).size
        data += bytes(offset - len(data))
        data += b"".join([constant_bits(value).to_bytes(size, "little") for value in table.contents])
    return bytes(data)


def _end_of(tables: Sequence[PlacedTable]) -> int:
    return tables[-1].offset + size_of(tables[-1].table) if tables else 0


def _braced(items: list[str]) -> str:
    return "{" + ", ".join(items) + "}"


def _initialiser(types: Types, value: ir.Expr) -> str:
    type_, span = value.type, value.span
    if isinstance(value, ir.Const):
        return types.scalars.constant(value.value, value.type)
    if isinstance(type_, Record):
        zeros = (build.zero(member.type, span) for member in type_.members)
        members = value.members if isinstance(value, ir.MakeRecord) else zeros
        return _braced(types.record_initialiser(type_, [_initialiser(types, member) for member in members]))
    assert isinstance(type_, Variant), f"a table cannot hold {type_}"
    made = value if isinstance(value, ir.MakeVariant) else ir.MakeVariant(0, None, type_, span)
    word = word_type(type_)
    held = [types.scalars.literal(bits, word, hexadecimal=True).text for bits in _constant_words(made)]
    return _braced([types.struct(type_).tags[made.tag], *types.payload_initialiser(held)])


def _constant_words(value: ir.MakeVariant) -> list[int]:
    """The payload of a constant variant, as the words of its raw record."""
    size = word_type(value.type).bits
    bits = 0 if value.payload is None else constant_bits(value.payload)
    return [bits >> (size * number) & ((1 << size) - 1) for number in range(len(raw_record(value.type).members) - 1)]

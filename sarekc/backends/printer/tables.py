"""Declares constant tables.

Small ones are plain constants. A large one would be slow that way. CUDA's constant memory serves a warp one address at
a time, so the table goes in global memory. glslang copies a constant array at each read by a run-time index, so the
table is a variable, which is filled once; a host can avoid even that copy by binding `table_buffer`.
"""

from collections.abc import Sequence

from sarekc.backends import words
from sarekc.backends.output import PlacedTable
from sarekc.backends.printer.precedence import rows
from sarekc.backends.printer.source_file import Section
from sarekc.backends.printer.types import Structs
from sarekc.backends.storage import size_of
from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.layout import layout_of, round_up
from sarekc.ir.types import Record, Variant

_ROW_WIDTH = 112
_LARGEST_SMALL_TABLE_BYTES = 128


def table_name(structs: Structs, table: ir.Memory) -> str:
    """Declares the table on its first use."""
    unit = structs.unit

    def declare() -> str:
        type_ = structs.stored_name(table.element)
        filled = rows((_initialiser(structs, value) for value in table.contents), _ROW_WIDTH)
        name = unit.namer.fresh(table.name)
        is_large = size_of(table) > _LARGEST_SMALL_TABLE_BYTES
        placed = unit.large_tables
        if is_large:
            placed.append(PlacedTable(table, round_up(_end_of(placed), layout_of(table.element).alignment)))
        else:
            unit.small_table_bytes += size_of(table)
        text = unit.render(
            "definitions",
            "table",
            type=type_,
            name=name,
            length=len(table.contents),
            rows=filled,
            is_large=is_large,
            small_bytes=unit.small_table_bytes,
            binding=unit.table_binding,
            offset=placed[-1].offset if is_large else None,
            block=unit.namer.generated(f"{name}_buffer") if is_large else None,
        )
        unit.define(Section.TABLES, text, unit.origin if table.span.source.is_library else table.span)
        return name

    return unit.once(table, declare)


def table_buffer(tables: Sequence[PlacedTable]) -> bytes:
    """The contents of the buffer that a shader reads its large tables from, if `SAREK_TABLE_BUFFER` is defined."""
    data = bytearray()
    for table, offset in tables:
        size = layout_of(table.element).size
        data += bytes(offset - len(data))
        data += b"".join([words.constant_bits(value).to_bytes(size, "little") for value in table.contents])
    return bytes(data)


def _end_of(tables: Sequence[PlacedTable]) -> int:
    return tables[-1].offset + size_of(tables[-1].table) if tables else 0


def _braced(items: list[str]) -> str:
    return "{" + ", ".join(items) + "}"


def _initialiser(structs: Structs, value: ir.Expr) -> str:
    type_, span = value.type, value.span
    if isinstance(value, ir.Const):
        return structs.scalars.constant(value.value, value.type)
    if isinstance(value, ir.MakeRecord):
        return _braced([_initialiser(structs, member) for member in value.members])
    if isinstance(type_, Record):
        return _braced([_initialiser(structs, build.zero(member.type, span)) for member in type_.members])
    assert isinstance(type_, Variant), f"a table cannot hold {type_}"
    made = value if isinstance(value, ir.MakeVariant) else ir.MakeVariant(0, None, type_, span)
    word = words.word_type(type_)
    held = [structs.scalars.literal(bits, word, hexadecimal=True).text for bits in words.constant_words(made)]
    if held and structs.dialect.has_pointers:
        held = [_braced([_braced(held)])]
    return _braced([structs.struct(type_).tags[made.tag], *held])

"""Declares constant tables."""

from sarekc.backends import words
from sarekc.backends.code import rows
from sarekc.backends.storage import size_of
from sarekc.backends.structs import Structs
from sarekc.backends.unit import Section
from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.types import Record, Variant

_ROW_WIDTH = 112


def table_name(structs: Structs, table: ir.Memory) -> str:
    """Declares the table on its first use."""
    unit = structs.unit

    def declare() -> str:
        type_ = structs.stored_name(table.element)
        filled = rows((_initialiser(structs, value) for value in table.contents), _ROW_WIDTH)
        name = unit.namer.fresh(table.name)
        unit.table_bytes += size_of(table)
        text = unit.render(
            "definitions",
            "table",
            type=type_,
            name=name,
            length=len(table.contents),
            rows=filled,
            bytes_so_far=unit.table_bytes,
        )
        unit.define(Section.TABLES, text, unit.origin if table.span.source.is_library else table.span)
        return name

    return unit.once(table, declare)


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

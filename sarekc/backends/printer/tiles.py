"""Prints the matrix-unit statements. What they look like on each target is in its `tiles.jinja`."""

from collections.abc import Callable

from sarekc.backends.printer.expressions import shifted_down
from sarekc.backends.printer.precedence import Code, Level
from sarekc.backends.printer.writer import Writer
from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.layout import layout_of
from sarekc.ir.operators import Space
from sarekc.ir.types import Scalar, Tile


def write_tile_load(writer: Writer, load: ir.TileLoad) -> None:
    tile = load.result.type
    assert isinstance(tile, Tile)
    writer.structs.name(tile)
    place = _place(writer, load, tile, "load_tile")
    writer.emit("tiles", "load", result=writer.declare(load.result, None), **place)


def write_tile_store(writer: Writer, store: ir.TileStore) -> None:
    tile = store.value.type
    assert isinstance(tile, Tile)
    writer.emit("tiles", "store", value=writer.code(store.value).text, **_place(writer, store, tile, "store_tile"))


def _place(writer: Writer, access: ir.TileLoad | ir.TileStore, tile: Tile, template: str) -> dict[str, object]:
    memory, type_ = access.memory, writer.structs.name(tile)
    if memory.space not in (Space.VECTOR, Space.SHARED):
        raise writer.unit.refusal("a tile is loaded from, and stored to, a vector or a shared array only")
    offset, stride = (build.convert(each, Scalar.INT32, access.span) for each in (access.offset, access.stride))
    if packing := writer.expressions.packing(memory):
        # GLSL counts both in the items that the array is declared with.
        offset, stride = (
            shifted_down(each, packing.size // layout_of(memory.element).size) for each in (offset, stride)
        )
    function = None
    if writer.dialect.splits_tiles:
        space = writer.pointer_type(memory, "")[:-1].replace("const ", "")
        stem = f"{template}_{type_}_{space.replace('(device)', '').strip().replace(' ', '_')}"
        function = writer.scalars.support("tiles", template, stem, type=type_, tile=tile, space=space)
    return {
        "tile": tile,
        "array": writer.expressions.memory(memory).text,
        "offset": writer.code(writer.wide_index(memory, offset)).text,
        "stride": writer.code(stride).text,
        "transposed": access.transposed,
        "function": function,
    }


def write_tile_mad(writer: Writer, mad: ir.TileMad) -> None:
    operands = (mad.a, mad.b, mad.accumulator)
    types = [writer.structs.name(operand.type) for operand in operands]
    a, b, accumulator = (writer.code(operand).text for operand in operands)
    function = None
    if writer.dialect.splits_tiles:
        function = writer.scalars.support("tiles", "multiply_tiles", f"mad_{types[0]}_{types[1]}", types=types)
    name = writer.bind(mad.result)
    type_ = writer.qualifiers(mad.result) + types[2]
    writer.emit("tiles", "mad", type=type_, result=name, a=a, b=b, accumulator=accumulator, function=function)


def write_tile_map(writer: Writer, statement: ir.TileMap, write_block: Callable[[ir.Block], None]) -> None:
    tile = writer.declare(statement.result, writer.code(statement.tile))
    with writer.frame.scope.block():
        counter = writer.frame.scope.fresh("slot")
        element = Code(writer.unit.render("tiles", "element", tile=tile, slot=counter), Level.POSTFIX)

        def write_body() -> None:
            writer.declare(statement.element, element)
            write_block(statement.body)
            writer.put(element, writer.code(statement.value))

        body = writer.nested(write_body)
    writer.emit(
        "statements",
        "counted_loop",
        unroll=writer.unroll(0),
        type=writer.scalars.name(Scalar.INT32),
        name=counter,
        first=0,
        condition=f"{counter} < {writer.unit.render('tiles', 'element_count', tile=tile)}",
        step=f"{counter}++",
        body=body,
        last=None,
    )

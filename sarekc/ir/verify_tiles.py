"""The invariants of the statements on tiles, for `verify.py`."""

from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.operators import THREAD_PLACES, Space
from sarekc.ir.tiles import TILE_STATEMENTS, TileStatement
from sarekc.ir.types import MAD_SUMS, Fragment, Scalar, Tile, Type


def broken_rule(statement: ir.Stmt) -> str | None:
    """Says what is wrong with any statement's use of tiles, if anything is."""
    if not isinstance(statement, TILE_STATEMENTS):
        has_tile = any(isinstance(expr.type, Tile) for expr in walk.expressions(statement))
        return "a tile is used as data" if has_tile and not isinstance(statement, (ir.Let, ir.Assign)) else None
    result = walk.declared(statement)
    if not _fits(statement) or (result and isinstance(result.type, Tile) and not _is_proper(result.type)):
        return f"{type(statement).__name__} is malformed"
    return _broken_by_body(statement) if isinstance(statement, (ir.TileMap, ir.TileReduce)) else None


def _is_proper(tile: Tile) -> bool:
    are_powers = all(side > 0 and side.bit_count() == 1 for side in (tile.rows, tile.cols))
    return are_powers and not isinstance(tile.element, (Tile, Fragment))


def _yielded(body: ir.Block) -> Type | None:
    return body[-1].value.type if body and isinstance(body[-1], ir.Yield) else None


def _fits(statement: TileStatement) -> bool:
    """Whether its types and shapes agree."""
    match statement:
        case ir.TileLoad():
            return _is_window(statement, statement.result.type) and statement.padding.type == statement.memory.element
        case ir.TileStore():
            return _is_window(statement, statement.tile.type) and statement.memory.space in (Space.VECTOR, Space.SHARED)
        case ir.TileMap():
            return _is_map(statement)
        case ir.TileReduce(tile=ir.Read(type=Tile(element, rows, cols))):
            results = (element, Tile(element, rows, 1), Tile(element, 1, cols), Tile(element, 1, 1))
            is_closed = statement.left.type == statement.right.type == _yielded(statement.body) == element
            return is_closed and statement.result.type in results
        case ir.TileTranspose(tile=ir.Read(type=Tile(element, rows, cols))):
            return statement.result.type == Tile(element, cols, rows)
        case ir.TileMad(a=ir.Read(type=Tile(Scalar() as factor, rows, depth)), b=ir.Read(type=Tile() as b)):
            is_paired = factor in MAD_SUMS and b == Tile(factor, depth, b.cols)
            return is_paired and statement.result.type == statement.sum.type == Tile(MAD_SUMS[factor], rows, b.cols)
        case _:
            return False


def _is_window(access: ir.TileLoad | ir.TileStore, tile: Type) -> bool:
    memory, scalars = access.memory, walk.expressions(access)[:-1]
    return (
        isinstance(tile, Tile)
        and tile.element == memory.element
        and 0 <= access.row_axis < memory.rank == len(access.start)
        and all(scalar.type is Scalar.INT32 for scalar in scalars)
    )


def _is_map(mapping: ir.TileMap) -> bool:
    rows, cols, yielded = mapping.rows, mapping.cols, _yielded(mapping.body)
    stretches = len(mapping.tiles) == len(mapping.elements) and all(
        tile.type in [Tile(element.type, height, width) for height in (1, rows) for width in (1, cols)]
        for tile, element in zip(mapping.tiles, mapping.elements, strict=True)
    )
    gives_result = (mapping.result and mapping.result.type) == (yielded and Tile(yielded, rows, cols))
    return stretches and gives_result and mapping.row.type is mapping.col.type is Scalar.INT32


def _broken_by_body(statement: ir.TileMap | ir.TileReduce) -> str | None:
    inner = list(walk.statements(statement.body))
    own = {each.effects().defines for each in inner}
    may_store = statement.result is None
    for each in inner:
        effects = each.effects()
        if effects.synchronises is not None or isinstance(each, ir.Return):
            return "a tile's function cooperates or returns"
        if effects.assigns is not None and effects.assigns not in own:
            return "a tile's function assigns an outer variable"
        # Native code counts as writing all that it is given, though it may only read it.
        written = () if isinstance(each, ir.Native) else effects.writes
        if any(memory not in own and (memory.space is Space.PRIVATE or not may_store) for memory in written):
            return "a tile's function writes what it may not"
    for expr in walk.all_expressions(statement.body):
        if isinstance(expr.type, Tile) or (isinstance(expr, ir.Position) and expr.place in THREAD_PLACES):
            return "a tile's function reads a tile or a thread's position"
    return None

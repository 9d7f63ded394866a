"""Lowers the calls of `Tile` to the statements of `ir/tiles.py`, and checks their shapes.

A tile is a `Read` of a variable whose type has its shape. The type checker does not know shapes, so they meet here.
"""

from collections.abc import Sequence

from sarekc.diagnostics import limits
from sarekc.diagnostics.diagnostic import error
from sarekc.diagnostics.span import Span
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.layout import layout_of
from sarekc.ir.operators import Space
from sarekc.ir.types import MAD_SUMS, Fragment, Scalar, Tile, Type
from sarekc.lower import budget, memory
from sarekc.lower.addressing import as_view
from sarekc.lower.context import Context
from sarekc.lower.patterns import name_of
from sarekc.lower.statements import may_fault
from sarekc.lower.tile_rules import check_tile_function
from sarekc.lower.values import UNIT, Closure, Request, Site, Value, View
from sarekc.registry.entry import Form

_ONE_LOOP = (Form.TILE_MAKE, Form.TILE_INIT, Form.TILE_MAP, Form.TILE_MAPI, Form.TILE_ITERI, Form.TILE_TRANSPOSE)
_Window = tuple[ir.Memory, int, tuple[ir.Expr, ...], ir.Expr, ir.Expr, ir.Expr, ir.Expr, ir.Expr]


def lower_tile_call(cx: Context, form: Form, call: Request) -> Value:
    arguments, span = call.arguments, call.span
    cx.out.require_kernel(span)
    cx.budget.charge(budget.TILE if form in _ONE_LOOP else budget.TILE_EXCHANGE, span)
    match form:
        case Form.TILE_MAKE:
            return _make(cx, call)
        case Form.TILE_INIT:
            return _map(cx, call, arguments[2], _sides(cx, arguments[:2], span), (), has_place=True)
        case Form.TILE_LOAD:
            return _load(cx, call, None, arguments)
        case Form.TILE_LOAD_OR:
            return _load(cx, call, arguments[0], arguments[1:])
        case Form.TILE_STORE:
            return _store(cx, call)
        case Form.TILE_MAP | Form.TILE_MAPI | Form.TILE_ITERI:
            tiles = [cx.expr(argument, span) for argument in arguments[1:]]
            shape = _stretched([_type_of(tile) for tile in tiles], span)
            return _map(cx, call, arguments[0], shape, tiles, form is not Form.TILE_MAP, form is not Form.TILE_ITERI)
        case Form.TILE_REDUCE_ROWS | Form.TILE_REDUCE_COLS | Form.TILE_REDUCE:
            return _reduce(cx, form, call)
        case Form.TILE_TRANSPOSE:
            tile = cx.expr(arguments[0], span)
            old = _type_of(tile)
            new = Tile(old.element, old.cols, old.rows)
            return cx.out.declare(new, call.site, "transposed", lambda var: ir.TileTranspose(var, tile, span))
        case _:
            assert form is Form.TILE_MAD
            return _mad(cx, call)


def _type_of(tile: ir.Expr) -> Tile:
    assert isinstance(tile.type, Tile)
    return tile.type


def _sides(cx: Context, given: Sequence[Value], span: Span) -> tuple[int, int]:
    rows, cols = (cx.constant(side, "the shape of a tile", span) for side in given)
    if any(side < 1 or side & (side - 1) for side in (rows, cols)):
        hint = "round the side up: a load pads what lies outside its matrix, and a store drops it"
        raise error("tile-shape", f"the sides of a tile are powers of two, and this is {rows} by {cols}", span, hint)
    return rows, cols


def _tile_of(element: Type, shape: tuple[int, int], span: Span) -> Tile:
    if isinstance(element, (Fragment, Tile)):
        raise error("not-data", "the elements of a tile must be data", span)
    rows, cols = shape
    if rows * cols * layout_of(element).size > limits.MAX_TILE_BYTES:
        message = f"this tile of {rows:,} by {cols:,} is larger than the limit of {limits.MAX_TILE_BYTES:,} bytes"
        raise error("limit", message, span, "loop over smaller tiles")
    return Tile(element, rows, cols)


def _stretched(tiles: Sequence[Tile], span: Span) -> tuple[int, int]:
    rows, cols = max(tile.rows for tile in tiles), max(tile.cols for tile in tiles)
    if any(tile.rows not in (1, rows) or tile.cols not in (1, cols) for tile in tiles):
        shapes = " and ".join(f"{tile.rows} by {tile.cols}" for tile in tiles)
        hint = "along each axis, the sides must be equal, or 1"
        raise error("tile-shape", f"tiles of {shapes} do not fit each other", span, hint)
    return rows, cols


def _operand(cx: Context, value: Value, name: str, span: Span) -> ir.Expr:
    """A scalar that the lowering of tiles may evaluate as often as it likes."""
    expr = cx.expr(value, span)
    return cx.out.pin_expr(expr, name) if may_fault(expr) else expr


def _make(cx: Context, call: Request) -> Value:
    span, shape = call.span, _sides(cx, call.arguments[:2], call.span)
    value = cx.out.pin_expr(cx.expr(call.arguments[2], span), "element")
    return cx.out.filled(_tile_of(value.type, shape, span), value, call.site)


def _window(cx: Context, view: View, corner: Sequence[Value], height: int, span: Span) -> _Window:
    rows, pitch = view.extents[0], view.pitch
    if len(view.axes) == 1:
        if height > 1:
            message = f"a vector is one row, and this tile has {height} rows"
            raise error("tile-shape", message, span, "transpose the tile, or view the vector with `Matrix.of_vector`")
        rows, pitch = build.int32(1, span), build.int32(0, span)
    top, left = _operand(cx, corner[0], "top", span), _operand(cx, corner[1], "left", span)
    return memory.memory_of(cx, view.memory, span), view.axes[0], view.start, rows, view.reach, pitch, top, left


def _load(cx: Context, call: Request, outside: Value | None, arguments: Sequence[Value]) -> Value:
    span, shape = call.span, _sides(cx, arguments[3:], call.span)
    padding = None if outside is None else cx.out.pin_expr(cx.expr(outside, span), "padding")
    window = _window(cx, as_view(arguments[0], span), arguments[1:3], shape[0], span)
    source = window[0]
    type_ = _tile_of(source.element, shape, span)
    filler = padding or cx.charge_copy(build.zero(source.element, span), span)
    return cx.out.declare(type_, call.site, f"{source.name}_tile", lambda var: ir.TileLoad(var, *window, filler, span))


def _store(cx: Context, call: Request) -> Value:
    span, tile = call.span, cx.expr(call.arguments[3], call.span)
    view = as_view(call.arguments[0], span)
    if memory.writable(cx, view.memory, span).space is Space.PRIVATE:
        message = f"a tile is stored by the whole block, and `{view.name}` is private to the thread"
        raise error("wrong-memory", message, span, "store it in a vector, a matrix or a shared array")
    cx.out.emit(ir.TileStore(*_window(cx, view, call.arguments[1:3], _type_of(tile).rows, span), tile, span))
    return UNIT


def _parameters(function: Value, wanted: Sequence[tuple[str, Type]], span: Span) -> list[ir.Var]:
    """The variables to call a function on, with the names that it gives them if it has any."""
    names = [name_of(pattern) for pattern in function.definition.parameters] if isinstance(function, Closure) else []
    names += [None] * len(wanted)
    return [
        ir.Var(fallback if name in (None, "function") else name, type_, span)
        for name, (fallback, type_) in zip(names, wanted, strict=False)
    ]


def _body(cx: Context, function: Value, parameters: Sequence[ir.Var], span: Span, has_result: bool) -> ir.Block:
    with cx.out.block() as statements, cx.out.afresh():
        value = cx.call(function, [build.read(var, span) for var in parameters], Site(span))
        if has_result:
            cx.out.emit(ir.Yield(cx.expr(value, span), span))
    body = tuple(statements)
    check_tile_function(cx, body, span, may_write=not has_result)
    return body


def _map(
    cx: Context,
    call: Request,
    function: Value,
    shape: tuple[int, int],
    tiles: Sequence[ir.Expr],
    has_place: bool,
    has_result: bool = True,
) -> Value:
    span = call.span
    place: list[tuple[str, Type]] = [("row", Scalar.INT32), ("col", Scalar.INT32)]
    wanted = [(name, _type_of(tile).element) for name, tile in zip("xyz", tiles, strict=False)]
    parameters = _parameters(function, place + wanted if has_place else wanted, span)
    row, col, *elements = parameters if has_place else [*_parameters(UNIT, place, span), *parameters]
    body = _body(cx, function, parameters, span, has_result)

    def statement(result: ir.Var | None) -> ir.Stmt:
        return ir.TileMap(result, *shape, tuple(tiles), row, col, tuple(elements), body, span)

    if not has_result:
        cx.out.emit(statement(None))
        return UNIT
    assert isinstance(body[-1], ir.Yield)
    return cx.out.declare(_tile_of(body[-1].value.type, shape, span), call.site, "mapped", statement)


def _reduce(cx: Context, form: Form, call: Request) -> Value:
    span, tile = call.span, cx.expr(call.arguments[1], call.span)
    whole = _type_of(tile)
    left, right = _parameters(call.arguments[0], [("left", whole.element), ("right", whole.element)], span)
    body = _body(cx, call.arguments[0], (left, right), span, has_result=True)
    cx.budget.charge(budget.REDUCED_STATEMENT * sum(1 for _ in walk.statements(body)), span)
    results = {
        Form.TILE_REDUCE_ROWS: Tile(whole.element, whole.rows, 1),
        Form.TILE_REDUCE_COLS: Tile(whole.element, 1, whole.cols),
    }
    type_ = results.get(form, whole.element)
    return cx.out.declare(type_, call.site, "reduced", lambda var: ir.TileReduce(var, tile, left, right, body, span))


def _mad(cx: Context, call: Request) -> Value:
    span = call.span
    operands = [cx.expr(argument, span) for argument in call.arguments]
    a, b, total = map(_type_of, operands)
    if not isinstance(a.element, Scalar) or MAD_SUMS.get(a.element) is not total.element:
        message = f"`Tile.mad` cannot multiply tiles of {a.element} into a sum of {total.element}"
        hint = (
            "float16 and bfloat16 go with a float32 sum, int8 with int32, and float32 and float64 with their own type"
        )
        raise error("tile-mismatch", message, span, hint)
    product = f"a tile of {a.rows} by {a.cols} times one of {b.rows} by {b.cols}"
    if a.cols != b.rows:
        hint = "the first needs as many columns as the second has rows; `Tile.transpose` turns a tile round"
        raise error("tile-shape", f"{product} has no product", span, hint)
    if (total.rows, total.cols) != (a.rows, b.cols):
        message = f"{product} is {a.rows} by {b.cols}, but the sum is {total.rows} by {total.cols}"
        raise error("tile-shape", message, span)
    first, second, third = operands
    return cx.out.declare(total, call.site, "product", lambda var: ir.TileMad(var, first, second, third, span))

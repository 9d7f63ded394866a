"""The statements on tiles. They stay whole through the interpreter, and `passes/tiles/` turns them into thread code.

Each is a block operation: all threads reach it together with the same scalars, and its accesses to memory are ordered
as if a barrier stood on each side. A tile operand is a `Read`. `Let` and `Assign` copy tiles, as they do any value.
"""

from typing import TYPE_CHECKING

from sarekc.diagnostics.span import Span
from sarekc.frozen import unique
from sarekc.ir.effects import Effects
from sarekc.ir.expressions import Expr
from sarekc.ir.operators import Scope
from sarekc.ir.symbols import Memory, Var

if TYPE_CHECKING:
    from sarekc.ir.statements import Block

_WINDOW = ("start", "rows", "cols", "pitch", "top", "left")


@unique
class TileLoad:
    """Declares `result` with the part of a window whose corner is at `top` and `left`, and `padding` outside it.

    The window is a matrix of `rows` by `cols` that lies inside `memory`. `start` has the index of its first element
    along each axis of the memory. Its columns run along the last axis, and its rows along `row_axis`. If that is the
    last axis too, as for a view of a vector, then its rows are `pitch` elements apart; otherwise `pitch` is 1. So its
    element (i, j) is at `start`, plus `i * pitch` along `row_axis`, plus `j` along the last axis. A vector is a window
    of one row with a `pitch` of 0. All these are int32, and `top` and `left` may have any value.

    The lowering sets `is_interior` where it has tested that the tile is inside the window, with aligned rows.
    """

    result: Var
    memory: Memory
    row_axis: int
    start: tuple[Expr, ...]
    rows: Expr
    cols: Expr
    pitch: Expr
    top: Expr
    left: Expr
    padding: Expr
    span: Span
    is_interior: bool = False

    evaluates, nests = (*_WINDOW, "padding"), ()

    def effects(self) -> Effects:
        return Effects(self.result, reads=(self.memory,), synchronises=Scope.BLOCK)


@unique
class TileStore:
    """Writes the part of a tile that falls inside a window, as in `TileLoad`, of a vector or a shared array."""

    memory: Memory
    row_axis: int
    start: tuple[Expr, ...]
    rows: Expr
    cols: Expr
    pitch: Expr
    top: Expr
    left: Expr
    tile: Expr
    span: Span

    evaluates, nests = (*_WINDOW, "tile"), ()

    def effects(self) -> Effects:
        return Effects(writes=(self.memory,), synchronises=Scope.BLOCK)


@unique
class TileMap:
    """Runs `body` once for each place of a tile of `rows` by `cols`, with `elements` bound to what `tiles` have there.

    A side of 1 stretches, and there may be no tiles at all. `row` and `col` are the int32 place. If there is a
    `result`, the body ends with the `Yield` of its element, and writes no memory but its own private arrays. If there
    is none, this is `Tile.iteri`, and the body may store and use atomics. No body reads a thread's position,
    cooperates, has a tile, or assigns what is declared outside it.
    """

    result: Var | None
    rows: int
    cols: int
    tiles: tuple[Expr, ...]
    row: Var
    col: Var
    elements: tuple[Var, ...]
    body: "Block"
    span: Span

    evaluates, nests = ("tiles",), ("body",)

    def effects(self) -> Effects:
        return Effects(self.result, binds=(self.row, self.col, *self.elements), synchronises=Scope.BLOCK)


@unique
class TileReduce:
    """Declares `result`, by combining the elements of `tile` in any order. `body` yields `left` combined with `right`.

    A result that is a tile has a side of 1 along each axis that is reduced. Any other is the combination of all.
    """

    result: Var
    tile: Expr
    left: Var
    right: Var
    body: "Block"
    span: Span

    evaluates, nests = ("tile",), ("body",)

    def effects(self) -> Effects:
        return Effects(self.result, binds=(self.left, self.right), synchronises=Scope.BLOCK)


@unique
class TileTranspose:
    result: Var
    tile: Expr
    span: Span

    evaluates, nests = ("tile",), ()

    def effects(self) -> Effects:
        return Effects(self.result, synchronises=Scope.BLOCK)


@unique
class TileMad:
    """Declares `result` as the matrix product of `a` and `b`, plus `sum`, which has the shape of the result."""

    result: Var
    a: Expr
    b: Expr
    sum: Expr
    span: Span

    evaluates, nests = ("a", "b", "sum"), ()

    def effects(self) -> Effects:
        return Effects(self.result, synchronises=Scope.BLOCK)


@unique
class Yield:
    """Gives the value of the body that it ends. It is that body's last statement, and is found nowhere else."""

    value: Expr
    span: Span

    evaluates, nests = ("value",), ()

    def effects(self) -> Effects:
        return Effects(is_observable=True)


TileStatement = TileLoad | TileStore | TileMap | TileReduce | TileTranspose | TileMad
TILE_STATEMENTS = (TileLoad, TileStore, TileMap, TileReduce, TileTranspose, TileMad)

"""Runs the statements on tiles, for many blocks at once.

A tile is a value whose arrays have three axes: the block, the row and the column. The first has an item for each block
that is running, or a single item if they all hold the same. Wherever a statement accesses memory or calls a function,
each element becomes a thread of an `ElementBatch`, and so gets all the checks that a thread does.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from sarekc.interpreter import operations, values
from sarekc.interpreter.dtypes import Array, dtype_of
from sarekc.interpreter.threads import ElementBatch, Threads
from sarekc.interpreter.tile_plans import body_of
from sarekc.interpreter.values import Value, as_array, map_leaves, widen, zip_leaves
from sarekc.interpreter.variables import Variables
from sarekc.ir import nodes as ir
from sarekc.ir.operators import Scope
from sarekc.ir.tiles import TileStatement
from sarekc.ir.types import Scalar, Tile, Type

if TYPE_CHECKING:
    from sarekc.interpreter.statements import Executor

_STEPS_OF_A_STATEMENT = 50
_ELEMENTS_PER_STEP = 256


class Tiles:
    """The tiles of one batch. They are kept as variables are, but with a block in the place of each thread."""

    def __init__(self, executor: "Executor") -> None:
        self._executor = executor
        self._batch = executor.batch
        self._launch = executor.state.launch
        self._all_blocks = Threads(np.arange(self._batch.blocks))
        self._variables = Variables(self._all_blocks)
        self._threads, self._blocks = self._batch.everyone, self._all_blocks
        self._element_batches: dict[tuple[int, int], ElementBatch] = {}

    def execute(self, statement: TileStatement | ir.Let | ir.Assign, threads: Threads) -> None:
        self._select(threads)
        match statement:
            case ir.Let(var=var):
                blank = _filled(values.zero(_tile(var.type).element), _tile(var.type))
                self._declare(var, blank if statement.value is None else self._read(statement.value))
            case ir.Assign():
                self._variables.assign(statement.var, self._read(statement.value), self._blocks)
            case ir.TileLoad():
                self._load(statement)
            case ir.TileStore():
                self._store(statement)
            case ir.TileMap():
                self._map(statement)
            case ir.TileReduce():
                self._reduce(statement)
            case ir.TileTranspose():
                self._declare(statement.result, map_leaves(self._read(statement.tile), _transposed))
            case ir.TileMad():
                self._multiply_add(statement)

    def _select(self, threads: Threads) -> None:
        """Makes the blocks of some threads the running ones."""
        self._variables.is_interleaved = self._executor.variables.is_interleaved
        if threads is not self._threads:
            ids = np.unique(self._batch.block_of[threads.ids])
            self._threads = threads
            self._blocks = self._all_blocks if len(ids) == self._batch.blocks else Threads(ids)
            self._element_batches.clear()

    def _read(self, tile: ir.Expr) -> Value:
        assert isinstance(tile, ir.Read)
        return self._variables.read(tile.var, self._blocks)

    def _declare(self, var: ir.Var, tile: Value) -> None:
        self._variables.declare(var, tile, self._blocks)

    def _for_each_block(self, uniform: Value) -> Value:
        """Takes a block-uniform value from the first thread of each block."""
        return map_leaves(uniform, lambda array: array[:: self._batch.geometry.block_size])

    def _charge(self, elements: int) -> None:
        self._executor.state.steps += _STEPS_OF_A_STATEMENT + elements // _ELEMENTS_PER_STEP

    @contextmanager
    def _as_threads(self, statement: ir.Stmt, rows: int, cols: int) -> Iterator["Executor"]:
        """Gives an executor that has a thread for each place of a tile, in each running block."""
        if (rows, cols) not in self._element_batches:
            self._element_batches[rows, cols] = ElementBatch(self._batch, self._blocks.ids, rows, cols)
        batch, ordering = self._element_batches[rows, cols], self._launch.ordering
        self._charge(rows * cols)
        with self._executor.nested(batch) as inner:
            if ordering is None or statement not in self._launch.ordering_tile_statements:
                yield inner
                return
            barrier = ir.Barrier(Scope.BLOCK, statement.span)
            self._executor.execute(barrier, self._threads)
            with ordering.nested(batch):
                yield inner
            self._executor.execute(barrier, self._threads)

    def _load(self, load: ir.TileLoad) -> None:
        type_ = _tile(load.result.type)
        places, cells = self._window(load, type_)
        tile = _filled(self._for_each_block(self._executor.evaluate(load.padding, self._threads)), type_)

        def inserted(padding: Array, found: Array) -> Array:
            whole = np.broadcast_to(padding, (self._blocks.count, type_.rows, type_.cols)).copy()
            whole.reshape(-1)[places] = found
            return whole

        with self._as_threads(load, type_.rows, type_.cols) as inner:
            if len(places):
                access = inner.locate(load.memory, cells, Threads(places), load.span)
                tile = zip_leaves(tile, inner.memories.load(load.memory, (), type_.element, access), inserted)
        self._declare(load.result, tile)

    def _store(self, store: ir.TileStore) -> None:
        type_ = _tile(store.tile.type)
        places, cells = self._window(store, type_)
        elements = self._spread(self._read(store.tile), type_.rows, type_.cols)
        with self._as_threads(store, type_.rows, type_.cols) as inner:
            if len(places):
                access = inner.locate(store.memory, cells, Threads(places), store.span)
                chosen = map_leaves(elements, lambda array: array if len(array) == 1 else array[places])
                inner.memories.store(store.memory, (), access, chosen)

    def _window(self, access: ir.TileLoad | ir.TileStore, type_: Tile) -> tuple[Array, Array]:
        """Returns the places of the tile that are inside the window, and the position of each in the memory."""

        def scalar(expr: ir.Expr) -> Array:
            each = as_array(self._for_each_block(self._executor.evaluate(expr, self._threads)))
            return widen(each.astype(np.int64), self._blocks.count)[:, None, None]

        start = [scalar(index) for index in access.start]
        rows, cols, pitch, top, left = map(scalar, (access.rows, access.cols, access.pitch, access.top, access.left))
        i, j = top + np.arange(type_.rows)[:, None], left + np.arange(type_.cols)
        start[access.row_axis] = start[access.row_axis] + i * pitch
        start[-1] = start[-1] + j
        tensor = self._launch.tensors.get(access.memory)
        cells = start[0] if tensor is None else tensor.positions(start)
        places = np.flatnonzero(((i >= 0) & (i < rows)) & ((j >= 0) & (j < cols)))
        if self._launch.nan_trap is not None and len(places) < cells.size:
            self._launch.nan_trap.has_padding = True
        return places, cells.take(places)

    def _spread(self, tile: Value, rows: int, cols: int) -> Value:
        """A tile as a value with an item for each element's thread. A side of 1 stretches."""

        def flattened(array: Array) -> Array:
            return array.reshape(1) if array.size == 1 else np.broadcast_to(array, shape).reshape(-1)

        shape = (self._blocks.count, rows, cols)
        return map_leaves(tile, flattened)

    def _call(self, statement: ir.TileMap | ir.TileReduce, rows: int, cols: int, tiles: dict[ir.Var, Value]) -> Value:
        """Runs a body at each place, with its parameters bound to what some tiles have there, and gives its tile."""
        if statement not in self._launch.tile_bodies:
            self._launch.tile_bodies[statement] = body_of(statement)
        body = self._launch.tile_bodies[statement]
        for var in body.captured:
            held = self._for_each_block(self._executor.variables.read(var, self._threads))
            tiles[var] = map_leaves(held, lambda array: array[:, None, None])
        inputs = {var: self._spread(tile, rows, cols) for var, tile in tiles.items()}

        def gathered(array: Array) -> Array:
            return np.broadcast_to(array, (1, rows, cols)) if len(array) == 1 else array.reshape(-1, rows, cols)

        with self._as_threads(statement, rows, cols) as inner:
            return map_leaves(inner.run_body(body.flow, body.result, inputs, inner.batch.everyone), gathered)

    def _map(self, mapping: ir.TileMap) -> None:
        inputs = dict(zip(mapping.elements, map(self._read, mapping.tiles), strict=True))
        inputs[mapping.row] = np.arange(mapping.rows, dtype=np.int32)[:, None]
        inputs[mapping.col] = np.arange(mapping.cols, dtype=np.int32)
        result = self._call(mapping, mapping.rows, mapping.cols, inputs)
        if mapping.result is not None:
            self._declare(mapping.result, result)

    def _reduce(self, reduction: ir.TileReduce) -> None:
        """Combines the two halves of each axis that is reduced, until one element is left."""
        tile, source, result = self._read(reduction.tile), _tile(reduction.tile.type), reduction.result
        sides = [source.rows, source.cols]
        wanted = (result.type.rows, result.type.cols) if isinstance(result.type, Tile) else (1, 1)
        for axis in (1, 0):
            while sides[axis] > wanted[axis]:
                sides[axis] //= 2
                halves = {reduction.left: _half(tile, axis, 0), reduction.right: _half(tile, axis, 1)}
                tile = self._call(reduction, sides[0], sides[1], halves)
        if isinstance(result.type, Tile):
            self._declare(result, tile)
            return
        threads = self._batch.geometry.block_size
        total = map_leaves(tile, lambda array: array.reshape(-1).repeat(1 if len(array) == 1 else threads))
        self._executor.variables.declare(result, total, self._threads)

    def _multiply_add(self, mad: ir.TileMad) -> None:
        """Works in doubles and rounds once. A product of int8 tiles is exact there, and only its sum wraps."""
        factor, total = _tile(mad.a.type), _tile(mad.sum.type)
        assert isinstance(factor.element, Scalar)
        a, b, addend = (as_array(self._read(tile)) for tile in (mad.a, mad.b, mad.sum))
        a, b = (operations.convert(each, factor.element, Scalar.FLOAT64) for each in (a, b))
        product = a @ b
        exact = (product if factor.element.is_float else product.astype(np.int64)) + addend
        if (trap := self._launch.nan_trap) is not None and factor.element.is_float:
            blocks, describe = (
                (self._batch.first_block + self._blocks.ids).tolist(),
                self._batch.geometry.describe_block,
            )
            exact = trap.product(
                mad.span, (a, b), addend.astype(np.float64), exact, lambda at: describe(blocks[at]), True
            )
        self._declare(mad.result, exact.astype(dtype_of(total.element)))
        self._charge(total.rows * total.cols)
        if (profiler := self._launch.profiler) is not None:
            profiler.arithmetic(mad.span, self._blocks.count * 2 * total.rows * total.cols * factor.cols)


def _tile(type_: Type) -> Tile:
    assert isinstance(type_, Tile)
    return type_


def _filled(for_each_block: Value, type_: Tile) -> Value:
    return map_leaves(
        for_each_block, lambda array: np.broadcast_to(array[:, None, None], (len(array), type_.rows, type_.cols))
    )


def _transposed(array: Array) -> Array:
    return array.swapaxes(1, 2)


def _half(tile: Value, axis: int, which: int) -> Value:
    """The first or the second half of the rows, for axis 0, or of the columns."""
    return map_leaves(tile, lambda array: np.split(array, 2, axis + 1)[which])

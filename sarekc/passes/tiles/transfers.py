"""Moves a tile between a window in memory and the threads that hold it.

    if the tile is inside the window, and aligned:     for each run: one wide access
    else for each run:
        if the run is inside the window, and aligned:  one wide access
        else for each element:                         a test, and a narrow access

Alignment is tested by the kernel, so that its portable entry takes any slice.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import TypeVar

from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.layout import WIDEST_ACCESS_BYTES, WORD_BYTES, layout_of
from sarekc.ir.operators import Quantity, Space
from sarekc.ir.types import Scalar, Type
from sarekc.passes.tiles.code import Index
from sarekc.passes.tiles.layouts import COL, ROW, Layout
from sarekc.passes.tiles.workspace import Held, Workspace

Window = ir.TileLoad | ir.TileStore
SomeWindow = TypeVar("SomeWindow", ir.TileLoad, ir.TileStore)
Destination = Callable[[ir.Expr, ir.Expr, ir.Expr], ir.Expr]
"""The index of a run in an array, from the run's number, row and column."""


def widest_run(element: Type) -> int:
    """How many elements one access can move."""
    is_number = isinstance(element, Scalar) and element is not Scalar.BOOL
    return WIDEST_ACCESS_BYTES // layout_of(element).size if is_number else 1


def run_of(layout: Layout, element: Type) -> int:
    """How many elements of a layout one access can move."""
    run = min(layout.run, widest_run(element))
    return run if run * layout_of(element).size >= WORD_BYTES else 1


def moved(space: Workspace, window: SomeWindow, down: Index, across: Index) -> SomeWindow:
    """A corner that wraps round was outside the window, and still is."""
    top = window.top if down == 0 else space.let("top", space.wrapping_add(window.top, down))
    left = window.left if across == 0 else space.let("left", space.wrapping_add(window.left, across))
    return replace(window, top=top, left=left)


def load(space: Workspace, window: ir.TileLoad, held: Held) -> None:
    transfer = _Transfer(space, window, held.layout)
    transfer.write(held.array, lambda number, *_: space.times(transfer.run, number))


def load_shared(space: Workspace, window: ir.TileLoad, layout: Layout, array: ir.Memory, at: Destination) -> None:
    """Copies asynchronously what it can. The caller commits the copies, and waits for them."""
    with space.when(space.is_owner(layout)):
        _Transfer(space, window, layout).write(array, at)


def store(space: Workspace, window: ir.TileStore, held: Held) -> None:
    transfer = _Transfer(space, window, held.layout)
    with space.when(space.is_owner(held.layout)):
        transfer.write(held.array, lambda number, *_: space.times(transfer.run, number))


class _Transfer:
    def __init__(self, space: Workspace, window: Window, layout: Layout) -> None:
        self._space, self._window = space, window
        self._sides = (layout.side(ROW), layout.side(COL))
        self.run = run_of(layout, window.memory.element) if window.memory.space is Space.VECTOR else 1
        self._runs = layout.runs(self.run)

    def write(self, array: ir.Memory, at: Destination) -> None:
        space, window = self._space, self._window
        is_aligned = space.let("is_aligned", self._is_aligned())

        def inside() -> None:
            with space.loop("e", self._runs.count) as number:
                row, col = space.place(self._runs, number)
                self._wide(space.add(window.top, row), space.add(window.left, col), array, at(number, row, col))

        def at_an_edge() -> None:
            with space.loop("e", self._runs.count) as number:
                own_row, own_col = space.place(self._runs, number)
                row = space.let("row", space.wrapping_add(window.top, own_row))
                col = space.let("col", space.wrapping_add(window.left, own_col))
                index = at(number, own_row, own_col)
                if self.run == 1:
                    self._narrow(row, col, array, index)
                    return
                fits = space.all_of(
                    is_aligned, self._is_below(row, window.rows), self._fits(col, self.run, window.cols)
                )
                space.either(
                    fits, lambda: self._wide(row, col, array, index), lambda: self._narrow(row, col, array, index)
                )

        fits = (
            self._fits(window.top, self._sides[ROW], window.rows),
            self._fits(window.left, self._sides[COL], window.cols),
        )
        space.either(space.all_of(is_aligned, *fits), inside, at_an_edge)

    def _wide(self, row: ir.Expr, col: ir.Expr, array: ir.Memory, index: ir.Expr) -> None:
        memory, address = self._window.memory, self._address(row, col)
        if isinstance(self._window, ir.TileStore):
            self._space.copy(array, index, memory, address, self.run)
        else:
            self._space.copy(memory, address, array, index, self.run, is_async=array.space is Space.SHARED)

    def _narrow(self, row: ir.Expr, first: ir.Expr, array: ir.Memory, start: ir.Expr) -> None:
        space, window = self._space, self._window
        with space.loop("j", self.run) as step:
            col, index = space.wrapping_add(first, step), space.add(start, step)
            is_inside = space.all_of(self._is_below(row, window.rows), self._is_below(col, window.cols))
            if isinstance(window, ir.TileStore):
                with space.when(is_inside):
                    space.store(window.memory, self._address(row, col), space.load(array, index))
            else:
                element = space.load(window.memory, self._address(row, col))
                space.store(array, index, build.select(is_inside, element, window.padding, space.span))

    def _address(self, row: ir.Expr, col: ir.Expr) -> ir.Expr:
        space, window = self._space, self._window
        indices = list(window.start)
        if window.pitch != space.index(0):
            indices[window.row_axis] = space.add(indices[window.row_axis], space.op(row, "*", window.pitch))
        indices[-1] = space.add(indices[-1], col)
        return build.address(window.memory, indices, space.span)

    def _is_aligned(self) -> ir.Expr:
        """Whether each run starts at a multiple of its length."""
        space, window, memory = self._space, self._window, self._window.memory
        if self.run == 1:
            return build.boolean(True, space.span)
        steps = [build.stride(memory, axis, space.span) for axis in range(memory.rank - 1)]
        if window.row_axis == memory.rank - 1:
            steps.append(window.pitch)
        steps.append(space.wrapping_add(window.start[-1], window.left))
        bits = reduce(lambda left, right: space.op(left, "lor", right), steps)
        misalignment = build.measure(memory, Quantity.MISALIGNMENT, 0, space.span)
        return space.all_of(space.op(misalignment, "=", 0), space.op(space.op(bits, "land", self.run - 1), "=", 0))

    def _is_below(self, index: ir.Expr, extent: ir.Expr) -> ir.Expr:
        """As unsigned numbers, a negative index is too large."""
        return self._space.op(self._space.unsigned(index), "<", self._space.unsigned(extent))

    def _fits(self, first: ir.Expr, count: int, extent: ir.Expr) -> ir.Expr:
        space = self._space
        return space.all_of(space.op(first, ">=", 0), space.op(first, "<=", space.op(extent, "-", count)))

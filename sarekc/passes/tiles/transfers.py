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

from sarekc.ir import build, words
from sarekc.ir import nodes as ir
from sarekc.ir.layout import WIDEST_ACCESS_BYTES, WORD_BYTES, layout_of
from sarekc.ir.operators import Quantity, Space
from sarekc.ir.types import Scalar, Type
from sarekc.passes.tiles.code import Code, Index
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


def moved(code: Code, window: SomeWindow, down: Index, across: Index) -> SomeWindow:
    """A corner that wraps round was outside the window, and still is."""
    top = window.top if down == 0 else code.let("top", code.wrapping_add(window.top, down))
    left = window.left if across == 0 else code.let("left", code.wrapping_add(window.left, across))
    return replace(window, top=top, left=left)


def is_aligned(code: Code, window: Window, run: int) -> ir.Expr:
    """Whether each run of the tile starts at a multiple of its length."""
    if run == 1:
        return build.boolean(True, code.span)
    memory = window.memory
    steps = [build.stride(memory, axis, code.span) for axis in range(memory.rank - 1)]
    if window.row_axis == memory.rank - 1:
        steps.append(window.pitch)
    steps.append(code.wrapping_add(window.start[-1], window.left))
    bits = reduce(lambda left, right: code.op(left, "lor", right), steps)
    misalignment = build.measure(memory, Quantity.MISALIGNMENT, 0, code.span)
    return code.all_of(code.op(misalignment, "=", 0), code.op(code.op(bits, "land", run - 1), "=", 0))


def is_inside(code: Code, window: Window, rows: int, cols: int) -> ir.Expr:
    return code.all_of(*_fits(code, window.top, rows, window.rows), *_fits(code, window.left, cols, window.cols))


def _fits(code: Code, first: ir.Expr, count: int, extent: ir.Expr) -> tuple[ir.Expr, ...]:
    if first == code.index(0):
        return (code.op(extent, ">=", count),)
    ends_inside = code.op(first, "<", extent) if count == 1 else code.op(first, "<=", code.op(extent, "-", count))
    return code.op(first, ">=", 0), ends_inside


def _is_below(code: Code, index: ir.Expr, extent: ir.Expr) -> ir.Expr:
    """As unsigned numbers, a negative index is too large."""
    return code.op(code.unsigned(index), "<", code.unsigned(extent))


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


class Fetched:
    """The registers that a tile is loaded into, well before its use.

    Narrow elements stay in `chunks`, one for each run, as they were loaded: to take them apart, a thread would have to
    wait for the load.
    """

    def __init__(self, space: Workspace, name: str, memory: ir.Memory, layout: Layout) -> None:
        self._space, self._name, self._element, self.layout = space, name, memory.element, layout
        self.run, size = _run_in(memory, layout), layout_of(memory.element).size
        self.chunks: ir.Memory | None = None
        if self.run > 1 and size < WORD_BYTES and not space.is_serial:
            chunk = words.short_vector(Scalar.UINT32, self.run * size // WORD_BYTES)
            self.chunks = space.array(name, chunk, layout.count // self.run)
        else:
            self._held = space.hold(name, memory.element, layout)

    def start(self, window: ir.TileLoad) -> None:
        if self.chunks:
            _Transfer(self._space, window, self.layout).write(self.chunks, lambda number, *_: number)
        else:
            load(self._space, window, self._held)

    def elements(self) -> Held:
        if not self.chunks:
            return self._held
        space, size = self._space, layout_of(self._element).size
        held = space.hold(self._name, self._element, self.layout)
        with space.loop("e", self.layout.count // self.run) as number:
            lanes = words.lanes_of(space.let("chunk", space.load(self.chunks, number)))
            for place in range(self.run):
                element = words.unpack(self._element, place * size, lanes, space.span)
                space.store(held.array, space.padded_index(number, place, self.run), element)
        return held


def _run_in(memory: ir.Memory, layout: Layout) -> int:
    return run_of(layout, memory.element) if memory.space is Space.VECTOR else 1


class _Transfer:
    """Its array has the window's elements, or for a load it may have a chunk for each run."""

    def __init__(self, space: Workspace, window: Window, layout: Layout) -> None:
        self._space, self._window = space, window
        self._sides = (layout.side(ROW), layout.side(COL))
        self.run = _run_in(window.memory, layout)
        self._runs = layout.runs(self.run)

    def write(self, array: ir.Memory, at: Destination) -> None:
        space, window = self._space, self._window

        def inside() -> None:
            with space.loop("e", self._runs.count) as number:
                row, col = space.place(self._runs, number)
                self._wide(space.add(window.top, row), space.add(window.left, col), array, at(number, row, col))

        def at_an_edge() -> None:
            with space.loop("e", self._runs.count) as number:
                own_row, own_col = space.place(self._runs, number)
                row = space.let("row", space.wrapping_add(window.top, own_row))
                col = space.let("col", space.wrapping_add(window.left, own_col))
                access = (row, col, array, at(number, own_row, own_col))
                fits = (aligned, _is_below(space, row, window.rows), *_fits(space, col, self.run, window.cols))
                is_wide = space.all_of(*fits) if self.run > 1 else build.boolean(False, space.span)
                space.either(is_wide, lambda: self._wide(*access), lambda: self._narrow(*access))

        if isinstance(window, ir.TileLoad) and window.is_interior:
            inside()
        else:
            aligned = space.let("is_aligned", is_aligned(space, window, 1 if space.is_serial else self.run))
            space.either(space.all_of(aligned, is_inside(space, window, *self._sides)), inside, at_an_edge)

    def _wide(self, row: ir.Expr, col: ir.Expr, array: ir.Memory, index: ir.Expr) -> None:
        space, memory, address = self._space, self._window.memory, self._address(row, col)
        if isinstance(self._window, ir.TileStore):
            space.copy(array, index, memory, address, self.run)
        elif array.element == memory.element:
            space.copy(memory, address, array, index, self.run, is_async=array.space is Space.SHARED)
        else:
            space.store(array, index, ir.Load(memory, address, array.element, space.span, chunk=0))

    def _narrow(self, row: ir.Expr, first: ir.Expr, array: ir.Memory, start: ir.Expr) -> None:
        space, window = self._space, self._window
        if array.element != window.memory.element:
            self._narrow(row, first, run := space.array("run", window.memory.element, self.run), space.index(0))
            count = layout_of(array.element).size // WORD_BYTES
            lanes = words.pack([space.load(run, place) for place in range(self.run)], Scalar.UINT32, count, space.span)
            space.store(array, start, words.from_lanes(lanes, array.element))
            return
        with space.loop("j", self.run) as step:
            col, index = space.wrapping_add(first, step), space.add(start, step)
            exists = space.all_of(_is_below(space, row, window.rows), _is_below(space, col, window.cols))
            if isinstance(window, ir.TileStore):
                with space.when(exists):
                    space.store(window.memory, self._address(row, col), space.load(array, index))
            else:
                element = space.load(window.memory, self._address(row, col))
                space.store(array, index, build.select(exists, element, window.padding, space.span))

    def _address(self, row: ir.Expr, col: ir.Expr) -> ir.Expr:
        space, window = self._space, self._window
        indices = list(window.start)
        if window.pitch != space.index(0):
            indices[window.row_axis] = space.add(indices[window.row_axis], space.op(row, "*", window.pitch))
        indices[-1] = space.add(indices[-1], col)
        return build.address(window.memory, indices, space.span)

"""Plans one call: tests its requirements, sizes its temporaries, and chooses each launch's entry, grid and block."""

from collections.abc import Callable, Hashable, Sequence
from operator import itemgetter
from typing import Any

from sarekc.host.evaluation import BLOCK, GRID, WARP_SIZE, Formula, Reader, prepare, prepare_grid
from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.runtime.device import Device, Function
from sarekc.runtime.entries import Entries, Entry
from sarekc.runtime.errors import LaunchError
from sarekc.runtime.frame import FrameLayout, Picker, picker
from sarekc.runtime.requirements import Requirements
from sarekc.runtime.shapes import show
from sarekc.runtime.vectors import LENGTH, MISALIGNMENT, STREAM

PlannedLaunch = tuple[Function, ir.Shape, ir.Shape, Picker, str]
"""A function, its grid, its block, what takes its arguments from the frame, and the name of its entry."""

Plan = tuple[int | None, bool, Sequence[int], Sequence[PlannedLaunch]]
"""A call's stream, whether it may need memory of its own, its temporaries' lengths, and its non-empty launches."""

_POSITIONS = (None,) * len((WARP_SIZE, BLOCK, GRID))


class Planner:
    """Plans the calls of a kernel or pipeline.

    A plan depends only on the caller's grid and block, and on the items that `key_of` takes from the frame: each
    vector's length, misalignment and stream, and the values that the plan's formulas read.
    """

    def __init__(
        self,
        item: ir.Kernel | ir.Pipeline,
        pipeline: ir.Pipeline,
        device: Device,
        entries_of: Callable[[ir.Kernel], Entries],
    ) -> None:
        self._name, self._is_kernel = item.name, isinstance(item, ir.Kernel)
        self.layout = layout = FrameLayout(pipeline, device)
        key = [first + part for first in layout.vectors.values() for part in (LENGTH, MISALIGNMENT, STREAM)]

        def read(parameter: ir.Parameter) -> int | Formula:
            if isinstance(parameter, ir.Var):
                key.append(layout.place_of(parameter))
            return layout.read(parameter)

        self._requirements = Requirements(item, read)
        self._lengths = [
            (ir.SizeCheck("length", each.memory.name, each.length), layout.prepare(each.length, read))
            for each in pipeline.temporaries
        ]
        self._checks = [(check, layout.prepare(check.size, read)) for check in pipeline.checks]
        self._launches = [_Launch(each, entries_of(each.kernel), layout, read) for each in pipeline.launches]
        self._streams_of = picker([first + STREAM for first in layout.vectors.values()])
        self.key_of: Callable[[list[Any]], Hashable] = itemgetter(*sorted(set(key))) if key else lambda _: ()

    def plan(self, frame: list[Any], grid: ir.Shape | None, block: ir.Shape | None) -> Plan:
        """`frame` ends after the vector parameters, and is not changed."""
        common, needs_staging = None, bool(self._lengths)
        for stream in self._streams_of(frame):
            if stream is None:
                needs_staging = True
            elif common is None:
                common = stream
            elif stream != common:
                raise LaunchError(
                    "torch and CuPy have different current streams, so the launch has no order on one of them"
                )
        frame = [*frame, *_POSITIONS]
        lengths, launches = [], []
        try:
            if self._is_kernel:
                # A kernel's requirements may read its block.
                self._launches[0].choose_block(frame, block)
            elif grid or block:
                raise LaunchError(
                    f"`{self._name}` is a pipeline: each of its launches has its kernel's own grid and block"
                )
            self._requirements.check(frame)
            for check, length in self._lengths:
                lengths.append(self._size(check, length(frame)))
                frame[WARP_SIZE:WARP_SIZE] = None, lengths[-1]
            for check, size in self._checks:
                self._size(check, size(frame))
            for each in self._launches:
                if not self._is_kernel:
                    each.choose_block(frame, None)
                if launch := each.choose_entry(frame, grid, block is None):
                    launches.append(launch)
        except ZeroDivisionError:
            raise self.division_refusal() from None
        return common, needs_staging, lengths, launches

    def division_refusal(self) -> LaunchError:
        return LaunchError(f"with these arguments, a grid, length or argument of `{self._name}` divides by zero")

    def _size(self, check: ir.SizeCheck, number: int) -> int:
        if number >= 0:
            return number
        if check.kind == "grid":
            raise LaunchError(f"`{check.name}` cannot run on a grid of {show((number, 1, 1))}: a size is negative")
        raise LaunchError(f"the temporary `{check.name}` of `{self._name}` would have length {number}")


class _FastChoice:
    """A fast entry for one launch. Temporaries are aligned for every entry, so only parameters are in `alignments`."""

    def __init__(self, entry: Entry, launch: ir.Launch, layout: FrameLayout, read: Reader) -> None:
        self.entry, self.largest_grid = entry, entry.largest_grid(entry.block)
        self.alignments = [
            (layout.vectors[argument] + MISALIGNMENT, alignment)
            for argument, alignment in zip(launch.arguments, entry.alignments, strict=True)
            if isinstance(argument, ir.Memory) and argument in layout.vectors
        ]
        assert entry.grid is not None
        self.applies = prepare(build.all_of(entry.conditions, launch.span), read)
        self.grid = prepare_grid(entry.grid, read)

    def grid_for(self, frame: Sequence[Any]) -> ir.Shape | None:
        """The entry's grid, or None if it does not apply. It is compiled only if all else holds."""
        for place, alignment in self.alignments:
            if frame[place] % alignment:
                return None
        try:
            if not self.applies(frame):
                return None
            grid: ir.Shape = self.grid(frame)
        except ZeroDivisionError:
            return None
        return grid if _fits(grid, self.largest_grid) and self.entry.is_supported() else None


class _Launch:
    """One launch of a pipeline. `outer` reads the pipeline's parameters."""

    def __init__(self, launch: ir.Launch, entries: Entries, layout: FrameLayout, outer: Reader) -> None:
        kernels = [entry.kernel for entry in (entries.portable, *entries.fast)]
        given = {
            name: each for kernel in kernels for name, each in zip(kernel.parameters, launch.arguments, strict=True)
        }

        def read(parameter: ir.Parameter) -> int | Formula:
            argument = given[parameter]
            if isinstance(argument, (ir.Memory, ir.Read)):
                return outer(argument if isinstance(argument, ir.Memory) else argument.var)
            return layout.prepare(argument, outer)

        self._entries, self._pick = entries, layout.add_launch(launch)
        self._portable = portable = entries.portable
        self._grid = None if portable.grid is None else prepare_grid(portable.grid, read)
        self._fast = [_FastChoice(entry, launch, layout, read) for entry in entries.fast]
        # The warp size and the largest grid, for each block that has been checked.
        self._blocks: dict[ir.Shape, tuple[int, ir.Shape]] = {}

    def choose_block(self, frame: list[Any], wanted: ir.Shape | None) -> None:
        """Puts the portable launch's block and warp size in the frame."""
        frame[BLOCK] = block = wanted or self._portable.block
        if block not in self._blocks:
            warp_size = self._entries.load().warp_size
            self._portable.check_block(block)
            self._blocks[block] = warp_size, self._portable.largest_grid(block)
        frame[WARP_SIZE] = self._blocks[block][0]

    def choose_entry(self, frame: list[Any], wanted: ir.Shape | None, has_own_block: bool) -> PlannedLaunch | None:
        portable, block = self._portable, frame[BLOCK]
        frame[GRID] = grid = wanted or (self._grid or self._refuse_default_grid)(frame)
        if not (fits := _fits(grid, self._blocks[block][1])):
            portable.check_portable_grid(grid, block)
            if 0 in grid:
                return None
        if wanted is None and has_own_block:
            for choice in self._fast:
                if fast_grid := choice.grid_for(frame):
                    entry = choice.entry
                    return entry.function(), fast_grid, entry.block, self._pick, entry.kernel.name
        if not fits:
            raise portable.device_refusal(grid)
        return portable.function(), grid, block, self._pick, portable.kernel.name

    def _refuse_default_grid(self, _: object) -> ir.Shape:
        raise LaunchError(
            f"`{self._portable.kernel.name}` reads a y or z position, so it has no default grid: "
            "give one with the launch, or write a [@@grid] attribute"
        )


def _fits(grid: ir.Shape, largest: ir.Shape) -> bool:
    return 0 < grid[0] <= largest[0] and 0 < grid[1] <= largest[1] and 0 < grid[2] <= largest[2]

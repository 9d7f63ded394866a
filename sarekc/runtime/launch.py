"""Plans one call: tests its requirements, sizes its temporaries, and chooses the entry, grid and block of each launch.

A call has numbered slots: its arguments, then its temporaries, then the values that it computes for its launches. The
formulas read a frame, which has a value or a length for each slot.
"""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from sarekc.host.evaluation import BLOCK, GRID, WARP_SIZE, Formula, prepare
from sarekc.ir import nodes as ir
from sarekc.runtime.entries import Entries, Entry, is_launchable
from sarekc.runtime.errors import LaunchError
from sarekc.runtime.requirements import Requirements
from sarekc.runtime.shapes import show
from sarekc.runtime.values import decoder, encoder

Picker = Callable[[Sequence[Any]], Sequence[Any]]
PlannedLaunch = tuple[Entry, ir.Shape, ir.Shape, Picker]
"""An entry, its grid, its block, and a function that picks its arguments from the slots."""

_Read = Callable[[ir.Parameter], Formula]


class Plan(NamedTuple):
    """What a call needs beyond its arguments. Launches with an empty grid are omitted."""

    temporary_lengths: Sequence[int]
    computed: Sequence[bytes]
    launches: Sequence[PlannedLaunch]


def picker(places: Sequence[int]) -> Picker:
    """Like `itemgetter`, but the result is a sequence for any number of places."""
    if len(places) > 1:
        return itemgetter(*places)
    return itemgetter(slice(places[0], places[0] + 1) if places else slice(0))


class Planner:
    """Plans the calls of a pipeline.

    A plan depends only on the vectors' lengths and misalignments, and on the values at the places `read_values`.
    """

    def __init__(self, pipeline: ir.Pipeline, entries_of: Callable[[ir.Kernel], Entries]) -> None:
        self._name = pipeline.name
        parameters = pipeline.parameters
        self._slots = {each: slot for slot, each in enumerate((*parameters, *(t.memory for t in pipeline.temporaries)))}
        self._read_slots: set[int] = set()
        self._temporaries: dict[int, Formula] = {}
        self._sizes: list[tuple[ir.SizeCheck, Formula]] = []
        for temporary in pipeline.temporaries:
            slot = self._slots[temporary.memory]
            self._temporaries[slot] = _on_demand(slot, prepare(temporary.length, self._read))
            self._sizes.append(
                (ir.SizeCheck("length", temporary.memory.name, temporary.length), self._temporaries[slot])
            )
        self._sizes += [(check, prepare(check.size, self._read)) for check in pipeline.checks]
        self._requirements = Requirements(pipeline, self._read)
        self._computed: list[tuple[int, Formula, Callable[[Any], bytes]]] = []
        self._launches = [
            _Launch(entries_of(each.kernel), [self._slot_of(argument) for argument in each.arguments], self._read_slot)
            for each in pipeline.launches
        ]
        self._vector_places = [place for place, each in enumerate(parameters) if isinstance(each, ir.Memory)]
        self._decoders = [
            (place, decoder(each.type))
            for place, each in enumerate(parameters)
            if isinstance(each, ir.Var) and place in self._read_slots
        ]
        self.read_values = [place for place, _ in self._decoders]
        self._slot_count = len(self._slots) + len(self._computed)

    def check_requirements(self, lengths: Sequence[int], values: Sequence[bytes]) -> list[Any]:
        """Returns the frame of a call. `lengths` are its vectors', and `values` are those at `read_values`."""
        frame: list[Any] = [None] * (self._slot_count - WARP_SIZE)
        for place, length in zip(self._vector_places, lengths, strict=True):
            frame[place] = length
        for (place, decode), data in zip(self._decoders, values, strict=True):
            frame[place] = decode(data)
        self._requirements.check(frame)
        return frame

    def plan(
        self,
        lengths: Sequence[int],
        misalignments: Sequence[int],
        values: Sequence[bytes],
        grid: ir.Shape | None,
        block: ir.Shape | None,
    ) -> Plan:
        """A vector's misalignment is its address modulo the greatest alignment that any fast entry needs of it."""
        frame = self.check_requirements(lengths, values)
        misaligned = dict(zip(self._vector_places, misalignments, strict=True)) if any(misalignments) else None
        temporary_lengths, computed, launches = [], [], []
        try:
            for check, size in self._sizes:
                if (number := size(frame)) < 0:
                    raise self._negative(check, number)
            for slot in self._temporaries:
                temporary_lengths.append(frame[slot])
            for slot, formula, encode in self._computed:
                frame[slot] = formula(frame)
                computed.append(encode(frame[slot]))
            for each in self._launches:
                if launch := each.plan(frame, misaligned, grid, block):
                    launches.append(launch)
        except ZeroDivisionError:
            raise LaunchError(
                f"with these arguments, a grid, length or argument of `{self._name}` divides by zero"
            ) from None
        return Plan(temporary_lengths, computed, launches)

    def _read(self, parameter: ir.Parameter) -> Formula:
        slot = self._slots[parameter]
        return self._temporaries.get(slot) or self._read_slot(slot)

    def _read_slot(self, slot: int) -> Formula:
        self._read_slots.add(slot)
        return itemgetter(slot)

    def _slot_of(self, argument: ir.Expr | ir.Memory) -> int:
        if isinstance(argument, (ir.Memory, ir.Read)):
            return self._slots[argument if isinstance(argument, ir.Memory) else argument.var]
        slot = len(self._slots) + len(self._computed)
        self._computed.append((slot, prepare(argument, self._read), encoder(argument.type, argument.span.text)))
        return slot

    def _negative(self, check: ir.SizeCheck, number: int) -> LaunchError:
        if check.kind == "grid":
            return LaunchError(f"`{check.name}` cannot run on a grid of {show((number, 1, 1))}: a size is negative")
        return LaunchError(f"the temporary `{check.name}` of `{self._name}` would have length {number}")


def _on_demand(slot: int, length: Formula) -> Formula:
    """A temporary's length is computed when it is first read, since an earlier requirement may protect it."""

    def formula(frame: Any) -> Any:
        if frame[slot] is None:
            frame[slot] = length(frame)
        return frame[slot]

    return formula


class _Candidate:
    """An entry for one launch, with its formulas and the alignment that it needs of each slot."""

    def __init__(self, entry: Entry, slots: Sequence[int], read: _Read) -> None:
        self.entry = entry
        self._alignments = list(zip(slots, entry.alignments, strict=True))
        self._conditions = [prepare(condition, read) for condition in entry.conditions]
        self._sides = [prepare(side, read) for side in entry.grid or ()]

    def grid(self, frame: Sequence[Any]) -> ir.Shape:
        match self._sides:
            case [x]:
                return x(frame), 1, 1
            case [x, y]:
                return x(frame), y(frame), 1
            case [x, y, z]:
                return x(frame), y(frame), z(frame)
        raise LaunchError(
            f"`{self.entry.kernel.name}` reads a y or z position, so it has no default grid: "
            "give one with the launch, or write a [@@grid] attribute"
        )

    def fast_grid(self, frame: Sequence[Any], misaligned: dict[int, int] | None) -> ir.Shape | None:
        """The grid of a fast entry, or None if it does not apply. It is compiled only if all else holds."""
        entry = self.entry
        if misaligned and any(misaligned.get(slot, 0) % alignment for slot, alignment in self._alignments):
            return None
        try:
            for holds in self._conditions:
                if not holds(frame):
                    return None
            grid = self.grid(frame)
        except ZeroDivisionError:
            return None
        block = entry.kernel.block
        assert block is not None
        return grid if is_launchable(grid, block) and entry.fits_device(grid) and entry.is_supported else None


class _Launch:
    """One launch of a pipeline, whose arguments are in `slots`."""

    def __init__(self, entries: Entries, slots: Sequence[int], read_slot: Callable[[int], Formula]) -> None:
        kernels = [entry.kernel for entry in (entries.portable, *entries.fast)]
        slot_of = {each: slot for kernel in kernels for each, slot in zip(kernel.parameters, slots, strict=True)}

        def read(parameter: ir.Parameter) -> Formula:
            return read_slot(slot_of[parameter])

        self._entries, self._pick = entries, picker(slots)
        self._portable = _Candidate(entries.portable, slots, read)
        self._fast = [_Candidate(entry, slots, read) for entry in entries.fast]

    def plan(
        self, frame: list[Any], misaligned: dict[int, int] | None, grid: ir.Shape | None, block: ir.Shape | None
    ) -> PlannedLaunch | None:
        portable = self._portable.entry
        candidates = self._fast if grid is None and block is None else ()
        frame[WARP_SIZE] = self._entries.warp_size
        frame[BLOCK] = block = portable.own_block if block is None else portable.checked_block(block)
        frame[GRID] = grid = grid or self._portable.grid(frame)
        if not is_launchable(grid, block):
            if min(grid) == 0:
                return None
            raise portable.grid_refusal(grid, block)
        for candidate in candidates:
            if fast_grid := candidate.fast_grid(frame, misaligned):
                return candidate.entry, fast_grid, candidate.entry.own_block, self._pick
        if not portable.fits_device(grid):
            raise portable.grid_refusal(grid, block)
        return portable, grid, block, self._pick

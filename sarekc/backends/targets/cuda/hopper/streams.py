"""Finds the loads that the producer makes, and gives each a ring of slots in shared memory.

A slot has two barriers. It is *full* once its copy has arrived, and *free* once every warp that reads it has said so.
Both sides count the tiles that have passed through a ring, and so agree on the slot and on the phase of its barriers.

The consumers wait for a tile just before the first statement of its block that multiplies it, and free it after the
last. They therefore free each tile before they reach the next of its ring, and one slot is enough to avoid deadlock.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sarekc.backends.targets.cuda.hopper import DeclinedError
from sarekc.backends.targets.cuda.hopper.calls import Pointer
from sarekc.backends.targets.cuda.hopper.panels import Panels
from sarekc.backends.targets.cuda.hopper.slicing import block_axes, sliced
from sarekc.backends.targets.cuda.hopper.windows import Alignments, Conditions, is_of_a_tensor
from sarekc.ir import arithmetic, build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import Space
from sarekc.ir.types import Scalar
from sarekc.passes.tiles.code import Code
from sarekc.passes.tiles.plan import Uses, tile_of, type_of

_MOST_SLOTS = 8
_BARRIER_BYTES = 16


class Stream(NamedTuple):
    """A load, with the `first` and the `last` statement of its block that multiply it.

    `life` has the numbers of the statements from the load to the end of `last`, and `depth` counts the loops round it.
    Blocks whose positions differ along none of its `axes` load the same tiles. It needs the host's `conditions`.
    """

    load: ir.TileLoad
    first: ir.Stmt
    last: ir.Stmt
    life: range
    depth: int
    axes: set[int]
    conditions: Conditions

    @property
    def panels(self) -> Panels:
        return Panels(type_of(self.load.result).rows, type_of(self.load.result).cols)


def streams_of(kernel: ir.Kernel, uses: Uses) -> list[Stream]:
    """One for each factor that comes straight from memory. If one cannot be copied, portable code is faster."""
    readers: dict[ir.TileLoad, set[ir.Stmt]] = {}
    for mad in uses.mads:
        for source in filter(None, (uses.loaded.get(tile_of(factor)) for factor in (mad.a, mad.b))):
            readers.setdefault(source.load, set()).add(mad)
    if not readers:
        raise DeclinedError("it has no factor that comes straight from a tensor that it only reads")
    numbers = {statement: number for number, statement in enumerate(uses.statements)}
    alignments = Alignments(kernel)

    def stream(load: ir.TileLoad, rest: ir.Block, depth: int) -> Stream:
        name, padding = load.memory.name, load.padding
        if not is_of_a_tensor(load):
            raise DeclinedError(f"it loads a factor from `{name}`, which is not a tensor")
        if not isinstance(padding, ir.Const) or arithmetic.to_bits(padding.value, padding.type):
            raise DeclinedError(f"it pads a factor from `{name}` with something other than zero")
        if (conditions := alignments.of(load)) is None:
            raise DeclinedError(f"it loads a factor from `{name}` at a column that may not be a multiple of 8")
        using = [each for each in rest if not readers[load].isdisjoint(walk.statements((each,)))]
        if walk.breaks_out(rest[: rest.index(using[-1]) + 1]):
            raise DeclinedError(f"it may leave a loop between loading a factor from `{name}` and multiplying it")
        life = range(numbers[load], max(map(numbers.__getitem__, walk.statements((using[-1],)))) + 1)
        axes = block_axes(sliced(kernel, {load}, uses.written))
        return Stream(load, using[0], using[-1], life, depth, axes, conditions)

    def visit(block: ir.Block, depth: int) -> Iterator[Stream]:
        for place, statement in enumerate(block):
            if isinstance(statement, ir.TileLoad) and statement in readers:
                yield stream(statement, block[place + 1 :], depth)
            for inner in walk.blocks(statement):
                yield from visit(inner, depth + isinstance(statement, (ir.For, ir.While)))

    return list(visit(kernel.body, 0))


def busiest(streams: Sequence[Stream]) -> list[Stream]:
    """Those in the innermost loops."""
    deepest = max(stream.depth for stream in streams)
    return [stream for stream in streams if stream.depth == deepest]


class Ring:
    """The slots that some streams use one after another. If it has two `blocks`, each copies half a tile for both.

    Its own `barriers` start at the element `first` of that array, which all rings share.
    """

    def __init__(self, streams: Sequence[Stream], blocks: int, slots: int, barriers: ir.Memory, first: int) -> None:
        self.streams, self.blocks, self.slots, self.barriers, self.first = streams, blocks, slots, barriers, first
        self.panels = streams[0].panels
        memory, span = streams[0].load.memory, streams[0].load.span
        self.name = memory.name
        self.array = ir.Memory(f"{self.name}_slots", Space.SHARED, memory.element, span, slots * self.panels.elements)


class Turn:
    """One side's place in a ring. It counts two laps, which are the two phases of the barriers."""

    def __init__(self, code: Code, ring: Ring) -> None:
        self._code, self.ring = code, ring
        self._count = code.variable(f"{ring.name}_turn", code.unsigned(0))

    def _divided(self, op: str) -> ir.Expr:
        code = self._code
        return build.convert(
            code.op(code.read(self._count), op, code.unsigned(self.ring.slots)), Scalar.INT32, code.span
        )

    @property
    def lap(self) -> ir.Expr:
        return self._divided("/")

    @property
    def slot(self) -> Pointer:
        return self.ring.array, self._code.times(self.ring.panels.elements, self._divided("mod"))

    @property
    def full(self) -> Pointer:
        return self.ring.barriers, self._code.add(self._divided("mod"), self.ring.first)

    @property
    def free(self) -> Pointer:
        return self.ring.barriers, self._code.add(self._divided("mod"), self.ring.first + self.ring.slots)

    def advance(self) -> None:
        code = self._code
        following = code.op(code.read(self._count), "+", code.unsigned(1))
        code.assign(self._count, code.op(following, "mod", code.unsigned(2 * self.ring.slots)))


def rings_for(streams: Sequence[Stream], paired_axis: int | None, room: int) -> list[Ring] | None:
    """Rings within `room` bytes, if they fit. Blocks that are neighbours along `paired_axis` share what they can."""

    def blocks(stream: Stream) -> int:
        return 1 if paired_axis is None or paired_axis in stream.axes else 2

    def kind(stream: Stream) -> object:
        return stream.load.memory, stream.panels, blocks(stream)

    groups: list[list[Stream]] = []
    for stream in streams:
        vacant = (each for each in groups if kind(each[0]) == kind(stream) and each[-1].life.stop <= stream.life.start)
        if group := next(vacant, None):
            group.append(stream)
        else:
            groups.append([stream])
    sizes = [group[0].panels.bytes + _BARRIER_BYTES for group in groups]
    loads = {stream.load for stream in busiest(streams)}
    busy = [number for number, group in enumerate(groups) if any(stream.load in loads for stream in group)]
    # A second slot for a tile that is loaded outside the loops lets the copies for the next block start early.
    others = [[number] for number in range(len(groups)) if number not in busy]
    slots = [1] * len(groups)
    if (room := room - sum(sizes)) < 0:
        return None
    for growing in (busy, *others, *[busy] * (_MOST_SLOTS - 2)):
        if (need := sum(sizes[number] for number in growing)) <= room:
            room -= need
            slots = [count + (number in growing) for number, count in enumerate(slots)]
    barriers = ir.Memory("barriers", Space.SHARED, Scalar.UINT64, streams[0].load.span, 2 * sum(slots))
    return [
        Ring(group, blocks(group[0]), slots[number], barriers, 2 * sum(slots[:number]))
        for number, group in enumerate(groups)
    ]

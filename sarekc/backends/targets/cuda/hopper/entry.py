"""Puts an entry together: chooses its threads, shares out its shared memory, and gives each warp its role."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from sarekc.analysis.facts import routines_of
from sarekc.analysis.shared_layout import SharedLayout, size_of
from sarekc.backends.targets.cuda.hopper import ARCHITECTURE, DeclinedError
from sarekc.backends.targets.cuda.hopper.calls import call
from sarekc.backends.targets.cuda.hopper.consumers import (
    GROUP_ROWS,
    GROUP_THREADS,
    Consumers,
    GroupPlan,
    GroupUnit,
    bulk_stores,
    staging_for,
)
from sarekc.backends.targets.cuda.hopper.producer import produce
from sarekc.backends.targets.cuda.hopper.schedule import Schedule
from sarekc.backends.targets.cuda.hopper.slicing import sliced
from sarekc.backends.targets.cuda.hopper.streams import Ring, busiest, rings_for, streams_of
from sarekc.backends.targets.cuda.hopper.windows import TensorMaps, conditions_of
from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.operators import Place, Scope, ShuffleOp
from sarekc.ir.types import Scalar
from sarekc.passes.tiles.code import Code
from sarekc.passes.tiles.ordering import ordered
from sarekc.passes.tiles.plan import Uses, tile_of, type_of
from sarekc.passes.tiles.prepare import prepared
from sarekc.passes.tiles.units import WARP_LANES
from sarekc.passes.tiles.workspace import Workspace

_SUFFIXES = {1: "groups", 2: "paired_groups"}
_SCRATCH_BYTES = 16 * 1024
_RESERVED_BYTES = 1024
"""Of a multiprocessor's shared memory, for each of its blocks."""

_PRODUCER_REGISTERS = 40
_CONSUMER_REGISTERS = {(2, 1): 232, (1, 2): 216}
"""By the groups of consumers, and the blocks on a multiprocessor. Threads start with equal shares, 168 or 128, and the
producer's group hands most of its own to the consumers, which would wait for ever if they asked for more. One block
with one group of consumers has registers to spare."""

_WIDEST_FOR_TWO_BLOCKS = 128
"""ptxas refuses a product whose operands do not fit in the registers that a thread starts with."""
_DEEPEST_FOR_TWO_BLOCKS = 64


class _Shape(NamedTuple):
    """An entry that has `resident` blocks on a multiprocessor, and at least `fewest_slots` for its busiest streams."""

    resident: int
    fewest_slots: int
    has_bulk_stores: bool


_SHAPES = (_Shape(2, 2, True), _Shape(1, 2, True), _Shape(1, 2, False), _Shape(1, 1, False))
"""The best come first."""


def entries(kernel: ir.Kernel, name: Callable[[str], str], shared_bytes: int) -> list[ir.FastEntry]:
    if not kernel.is_one_thread:
        raise DeclinedError("it has a block of its own")
    if kernel.inventory.has(ir.Return):
        raise DeclinedError("it may end early")
    for routine in routines_of([kernel]):
        is_foreign = any(not each.primitive.is_builtin for each in routine.inventory.of(ir.Intrinsic))
        if is_foreign or routine.inventory.has(ir.Native, ir.Print, ir.Check):
            raise DeclinedError("it prints, or has an assertion, an intrinsic or native code")
    builder = _Builder(kernel, shared_bytes)
    return [builder.entry(name(_SUFFIXES[cluster]), cluster) for cluster in builder.schedule.clusters]


def _groups_for(uses: Uses) -> int:
    """Two, if each has rows in every product, unless all that the kernel holds is one small product's sums.

    One group then does twice as much between its waits, and a second block works while the first stores.
    """
    if any(type_of(mad.result).rows <= GROUP_ROWS for mad in uses.mads):
        return 1
    mad, *others = uses.mads
    sums, a = type_of(mad.result), tile_of(mad.a)
    is_plain = not others and a in uses.loaded and not uses.held_loads()
    is_small = max(sums.rows, sums.cols) <= _WIDEST_FOR_TWO_BLOCKS and type_of(a).cols <= _DEEPEST_FOR_TWO_BLOCKS
    return 1 if is_plain and is_small and not uses.keeps_rows else 2


class _Builder:
    def __init__(self, kernel: ir.Kernel, shared_bytes: int) -> None:
        self._shared_bytes = shared_bytes
        uses = Uses(whole := ordered(prepared(kernel)))
        self._groups = _groups_for(uses)
        widest = max(type_of(mad.result).cols for mad in uses.mads)
        self._may_share = self._groups == 1 and widest <= _WIDEST_FOR_TWO_BLOCKS
        self._threads = self._groups * GROUP_THREADS
        self._kernel = replace(whole, block=(self._threads, 1, 1))
        self._plan = GroupPlan(self._kernel, [GroupUnit])
        self._streams = streams_of(self._kernel, self._plan.uses)
        self._stores = bulk_stores(self._kernel, self._plan)
        self.schedule = Schedule(kernel, self._streams)

    def entry(self, name: str, cluster: int) -> ir.FastEntry:
        shapes = (shape for shape in _SHAPES if shape.resident == 1 or self._may_share)
        found = next(((shape, kernel) for shape in shapes if (kernel := self._fitted(shape, cluster))), None)
        if found is None:
            raise DeclinedError("it has factors that do not fit in shared memory whole")
        shape, kernel = found
        kernel = replace(kernel, name=name, grid=self.schedule.grid(cluster, shape.resident))
        conditions = (
            *self.schedule.conditions(cluster),
            *(each for tensor_map in kernel.tensor_maps for each in conditions_of(tensor_map.memory)),
            *(each for stream in self._streams for each in stream.conditions),
            *(each for needs in self._stores.values() for each in needs if shape.has_bulk_stores),
        )
        open_ones = [each for each in dict.fromkeys(conditions) if each != build.boolean(True, kernel.span)]
        summary = "warp groups fed by bulk copies" + ", which pairs of blocks share" * (cluster > 1)
        return ir.FastEntry(self._kernel.name, kernel, tuple(open_ones), summary, ARCHITECTURE)

    def _fitted(self, shape: _Shape, cluster: int) -> ir.Kernel | None:
        """The rings get what the consumers leave, which is known only once their code has been written."""
        limit = (self._shared_bytes + _RESERVED_BYTES) // shape.resident - _RESERVED_BYTES
        staging = staging_for(self._kernel, self._threads)
        stagings = dict.fromkeys(self._stores if shape.has_bulk_stores else (), staging)
        busy = {stream.load for stream in busiest(self._streams)}
        room = limit - size_of(staging) * bool(stagings)
        while rings := rings_for(self._streams, self.schedule.shared_axis if cluster > 1 else None, room):
            if any(ring.slots < shape.fewest_slots for ring in rings for stream in ring.streams if stream.load in busy):
                return None
            kernel = self._written(rings, stagings, cluster, shape.resident)
            if (excess := SharedLayout(kernel).size - limit) <= 0:
                return kernel
            room = sum(size_of(ring.array) for ring in rings) + size_of(rings[0].barriers) - excess
        return None

    def _written(
        self, rings: list[Ring], stagings: dict[ir.TileStore, ir.Memory], cluster: int, resident: int
    ) -> ir.Kernel:
        kernel, maps, code = self._kernel, TensorMaps(), Code(self._kernel.span)
        space, warps = Workspace(kernel, WARP_LANES, _SCRATCH_BYTES), self._threads // WARP_LANES
        thread = build.position(Place.THREAD, 0, code.span)
        with code.when(code.op(thread, "=", 0)):
            for ring in rings:
                pointers = [(ring.barriers, ring.first)]
                call(code, "open_ring", pointers, [ring.slots, warps * ring.blocks], writes=[ring.barriers])
        call(code, "meet_all", synchronises=Scope.BLOCK, paired=cluster > 1)
        code.comment("The shuffle tells the compiler that all lanes have the same number.")
        var = ir.Var("warp", Scalar.INT32, code.span)
        code.emit(ir.Shuffle(var, ShuffleOp.INDEX, code.op(thread, "/", WARP_LANES), code.index(0), code.span, True))
        warp, registers = code.read(var), _CONSUMER_REGISTERS.get((self._groups, resident))

        def producer() -> None:
            code.comment("One warp copies the factors to shared memory, ahead of the others.")
            if registers:
                call(code, "set_registers", change="dec", count=_PRODUCER_REGISTERS)
            with code.when(code.op(warp, "=", warps)):
                body = sliced(kernel, {stream.load for stream in self._streams}, self._plan.uses.written)
                produce(code, body, rings, maps, partial(self.schedule.run, code))

        def consumers() -> None:
            code.span = kernel.span
            if registers:
                call(code, "set_registers", change="inc", count=registers)
            emitter = Consumers(self._plan, space, warp, maps, stagings)
            code.emit(*emitter.consume(kernel.body, rings, partial(self.schedule.run, space)))

        code.either(code.op(warp, ">=", warps), producer, consumers)
        arrays = [*(ring.array for ring in rings), *dict.fromkeys(stagings.values()), *space.shared, rings[0].barriers]
        block = (self._threads + GROUP_THREADS, 1, 1)
        return replace(
            kernel, body=tuple(code.statements), block=block, default_block=block, is_one_thread=False,
            shared=(*kernel.shared, *arrays),
            tensor_maps=tuple(maps), cluster=cluster, min_blocks=resident, max_threads=None,
            requires=(), family=None,
        )  # fmt: skip

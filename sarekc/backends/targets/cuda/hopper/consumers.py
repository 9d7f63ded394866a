"""Writes the code of the warp groups that run the kernel. All but their products and large stores is portable code.

A group computes 64 rows of a product at a time, and holds them as `mma.sync` would, with its warps one above another.
It waits for a product at once, while the other group, or another block, keeps the tensor cores busy. The exception is
the last of several in a loop, which may run on into the next round, so that it and the first follow without a gap.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from sarekc.analysis.access import symbols_in
from sarekc.backends.targets.cuda.hopper import DeclinedError, windows
from sarekc.backends.targets.cuda.hopper.calls import Pointer, call
from sarekc.backends.targets.cuda.hopper.panels import LINE_BYTES, Operand, Panels
from sarekc.backends.targets.cuda.hopper.streams import Ring, Turn
from sarekc.backends.targets.cuda.warp_units import SQUARE
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import Scope, Space
from sarekc.ir.types import Scalar, Type
from sarekc.passes.tiles import transfers
from sarekc.passes.tiles.code import Index
from sarekc.passes.tiles.emitter import Emitter
from sarekc.passes.tiles.layouts import COL, LANE_BITS, ROW, Layout, bits_of
from sarekc.passes.tiles.plan import Plan, tile_of, type_of
from sarekc.passes.tiles.units import PATCH_SIDE, WARP_LANES, Arrangement, Product
from sarekc.passes.tiles.workspace import Held, Workspace

GROUP_THREADS = 128
GROUP_ROWS = 64
MOST_SUMS = 128
"""For each thread."""

_STAGED_PANELS = 2
_STORED: dict[Type, int] = {Scalar.FLOAT16: 2, Scalar.BFLOAT16: 2, Scalar.FLOAT32: 4}


def group_layout(rows: int, cols: int, threads: int) -> Layout:
    """Of the sums, and of an A in registers."""
    height = threads // WARP_LANES * PATCH_SIDE
    registers = (*SQUARE.registers, *bits_of(COL, cols, PATCH_SIDE), *bits_of(ROW, rows, height))
    return Layout(registers, (*SQUARE.threads, *bits_of(ROW, height, PATCH_SIDE)))


class GroupPlan(Plan):
    """A loaded A stays in shared memory, and any other is multiplied from registers."""

    def _takes_a_from_registers(self, mad: ir.TileMad, kernel: ir.Kernel) -> bool:
        return tile_of(mad.a) not in self.uses.loaded


class GroupUnit(Arrangement):
    """Gives the plan its layouts. `Consumers` multiplies whole tiles, not slices."""

    def __init__(self, product: Product) -> None:
        rows, threads = product.rows, product.threads
        if product.factor not in (Scalar.FLOAT16, Scalar.BFLOAT16):
            raise DeclinedError(f"it multiplies {product.factor}, which is not float16 or bfloat16")
        if rows < GROUP_ROWS or min(product.cols, product.depth) < PATCH_SIDE:
            raise DeclinedError("it has a product that is smaller than 64 by 16, or less than 16 deep")
        if rows * product.cols > MOST_SUMS * threads:
            raise DeclinedError(f"it has a product of {rows} by {product.cols}, which is too large for the registers")
        super().__init__(product, group_layout(rows, product.cols, threads), group_layout(rows, product.depth, threads))


def bulk_stores(kernel: ir.Kernel, plan: Plan) -> dict[ir.TileStore, windows.Conditions]:
    """The stores that the copy engine can make, with what each needs of the host.

    Nothing waits for such a store to arrive, so it must run at most once, and be the only access to its tensor.
    """
    inventory, alignments = kernel.inventory, windows.Alignments(kernel)
    repeated = {each for loop in inventory.of(ir.For, ir.While) for each in walk.statements(loop.body)}
    found = {}
    for store in () if inventory.has(ir.Fence, ir.Atomic) else inventory.of(ir.TileStore):
        var = tile_of(store.tile)
        type_, conditions = type_of(var), alignments.of(store) if windows.is_of_a_tensor(store) else None
        if conditions is None or type_.element not in _STORED or store in repeated:
            continue
        is_large = type_.rows * WARP_LANES >= plan.threads * PATCH_SIDE and type_.cols >= PATCH_SIDE
        is_alone = all(each is store or store.memory not in symbols_in(each) for each in inventory.statements)
        if is_large and is_alone and plan.layout(var) == group_layout(type_.rows, type_.cols, plan.threads):
            found[store] = conditions
    return found


def staging_for(kernel: ir.Kernel, threads: int) -> ir.Memory:
    """Each warp fills one panel of its own 16 rows while the copy engine reads another."""
    words = threads // WARP_LANES * _STAGED_PANELS * PATCH_SIDE * LINE_BYTES // 4
    return ir.Memory("staging", Space.SHARED, Scalar.UINT32, kernel.span, words)


class _Overrun(NamedTuple):
    """A product that runs on after its round, into `sums`. `slots` has the barrier of each ring that is then freed."""

    sums: Held
    slots: dict[Turn, ir.Var]


class Consumers(Emitter):
    """`warp` is the number of the thread's warp. `stagings` has the array that each bulk store passes through."""

    def __init__(
        self,
        plan: Plan,
        space: Workspace,
        warp: ir.Expr,
        maps: windows.TensorMaps,
        stagings: dict[ir.TileStore, ir.Memory],
    ) -> None:
        super().__init__(plan, space)
        self._warp, self._maps, self._stagings = warp, maps, stagings
        self._turns: dict[ir.TileLoad, Turn] = {}
        self._waits: dict[ir.Stmt, list[Turn]] = {}
        self._frees: dict[ir.Stmt, list[Turn]] = {}
        self._overruns: dict[ir.Stmt, _Overrun] = {}
        self._ends_overrun: dict[ir.Stmt, _Overrun] = {}

    def consume(self, body: ir.Block, rings: Sequence[Ring], run: Callable[[ir.Block], None]) -> ir.Block:
        """`run` writes the body for each block that this one stands for."""
        space = self.space
        for turn in [Turn(space, ring) for ring in rings]:
            for stream in turn.ring.streams:
                self._turns[stream.load] = turn
                self._waits.setdefault(stream.first, []).append(turn)
                self._frees.setdefault(stream.last, []).append(turn)
        run(walk.expand_statements(self.block(body), self._among_consumers))
        if self._stagings:
            call(space, "finish_stores")
        return (*space.prologue.statements, *space.statements)

    def _among_consumers(self, statement: ir.Stmt) -> Sequence[ir.Stmt]:
        if not (isinstance(statement, ir.Barrier) and statement.scope is Scope.BLOCK):
            return (statement,)
        with self.space.apart() as statements:
            self.space.span = statement.span
            call(self.space, "meet_consumers", synchronises=Scope.BLOCK, threads=self.space.threads)
        return statements

    def statement(self, statement: ir.Stmt) -> None:
        for turn in self._waits.get(statement, ()):
            call(self.space, "wait_for", [turn.full], [turn.lap])
        super().statement(statement)
        for turn in self._frees.get(statement, ()):
            if statement in self._overruns:
                self.space.assign(self._overruns[statement].slots[turn], self.space.index(turn.free[1]))
            else:
                self._free(turn.ring, turn.free[1])
            turn.advance()
        if statement in self._ends_overrun:
            self._finish(self._ends_overrun[statement])

    def _free(self, ring: Ring, barrier: Index) -> None:
        call(self.space, "free_slot", [(ring.barriers, barrier)], writes=[ring.barriers], paired=ring.blocks > 1)

    def loop(self, loop: ir.For) -> None:
        space, overrun = self.space, None
        mads = [each for each in loop.body if isinstance(each, ir.TileMad)]
        if len(mads) > 1 and self._may_overrun(mads[-1], mads[0], loop.body):
            turns = self._frees.get(mads[-1], ())
            slots = {turn: space.variable(f"{turn.ring.name}_in_use", space.index(-1)) for turn in turns}
            overrun = _Overrun(self.registers(mads[-1].result), slots)
            self._overruns[mads[-1]] = self._ends_overrun[mads[0]] = overrun
        space.emit(walk.map_blocks(loop, self.block))
        if overrun:
            self._finish(overrun)

    def _may_overrun(self, last: ir.TileMad, first: ir.TileMad, body: ir.Block) -> bool:
        """Until the first product of the next round ends, nothing may need the last one's sums or its slots."""
        var = self.plan.destinations.get(last.result)
        if var not in self.held or tile_of(last.b) not in self.plan.uses.loaded:
            return False
        # The statement after the product only names its result.
        *meanwhile, _ = spanned = list(walk.statements((*body[body.index(last) + 2 :], *body[: body.index(first) + 1])))
        if any(var in walk.mentions(each) for each in spanned) or any(type(each) is ir.TileMad for each in meanwhile):
            return False
        inside, rings = set(walk.statements(body)), (turn.ring for turn in self._frees.get(last, ()))
        return all(ring.slots > 1 and sum(each.load in inside for each in ring.streams) == 1 for ring in rings)

    def _finish(self, overrun: _Overrun) -> None:
        space, sums = self.space, overrun.sums
        call(space, "finish_products", [(sums.array, 0)], writes=[sums.array], count=sums.layout.count)
        for turn, barrier in overrun.slots.items():
            with space.when(space.op(space.read(barrier), ">=", 0)):
                self._free(turn.ring, space.read(barrier))

    def mad(self, mad: ir.TileMad) -> None:
        space, arrangement = self.space, self.plan.arrangements[mad]
        product = arrangement.product
        with ExitStack() as scratch:
            a: Operand | None = None
            if tile_of(mad.a) in self.plan.uses.loaded:
                a, (array, start) = self._streamed(tile_of(mad.a), COL)
                group = space.op(self._warp, "/", GROUP_THREADS // WARP_LANES)
                a_at: Pointer = (array, space.add(start, space.times(GROUP_ROWS * a.side_step, group)))
            else:
                assert arrangement.factor_layout is not None
                if arrangement.factor_layout.count > MOST_SUMS:
                    raise DeclinedError("it computes a factor that is too large for the registers")
                a_at = (self.held_as(tile_of(mad.a), arrangement.factor_layout).array, 0)
            var = tile_of(mad.b)
            b, b_at = self._streamed(var, ROW) if var in self.plan.uses.loaded else self._staged(var, scratch)
            sums, is_fresh = self.registers(mad.result), self._is_zero(tile_of(mad.sum))
            assert sums.layout == arrangement.layout
            if not is_fresh:
                self.copy(tile_of(mad.sum), sums)
            call(
                space, "multiply", [(sums.array, 0), a_at, b_at], writes=[sums.array], synchronises=Scope.WARP,
                element=product.factor, rows=product.rows, groups=space.threads // GROUP_THREADS,
                a=a or False, b=b, from_zero=is_fresh, runs_on=mad in self._overruns,
            )  # fmt: skip

    def _is_zero(self, var: ir.Var) -> bool:
        formula = self.plan.uses.formulas.get(var)
        return formula is not None and walk.expressions(formula.body[0]) == [build.zero(Scalar.FLOAT32, var.span)]

    def _streamed(self, var: ir.Var, depth_axis: int) -> tuple[Operand, Pointer]:
        source = self.plan.uses.loaded[var]
        turn = self._turns[source.load]
        return Operand(turn.ring.panels, depth_axis ^ source.is_transposed == COL), turn.slot

    def _staged(self, var: ir.Var, scratch: ExitStack) -> tuple[Operand, Pointer]:
        """Writes a computed B to shared memory, whichever way round keeps a thread's neighbours together."""
        space, held = self.space, self.held_as(var, self.plan.layout(var))
        if is_turned := held.layout.transposed().run > held.layout.run:
            held = held.transposed()
        layout, element = held.layout, held.array.element
        panels, run = Panels(layout.side(ROW), layout.side(COL)), transfers.run_of(layout, element)
        array = scratch.enter_context(space.scratch("factor", element, panels.elements))
        scratch.callback(space.barrier)
        with space.when(space.is_owner(layout)), space.loop("e", layout.count // run) as each:
            at = panels.position(space, *space.place(layout.runs(run), each))
            space.copy(held.array, space.times(run, each), array, at, run)
        call(space, "publish_stores")
        space.barrier()
        return Operand(panels, is_turned), (array, 0)

    def store(self, store: ir.TileStore) -> None:
        if (staging := self._stagings.get(store)) is None:
            super().store(store)
            return
        space, var = self.space, tile_of(store.tile)
        held, type_ = self.held_as(var, self.plan.layout(var)), type_of(var)
        panels, height = (
            Panels(PATCH_SIDE, type_.cols, _STORED[type_.element]),
            PATCH_SIDE * (space.threads >> LANE_BITS),
        )

        def in_bulk() -> None:
            own = (staging, space.times((staging.length or 0) // (space.threads >> LANE_BITS), self._warp))
            with space.loop("part", type_.rows // height) as part:
                down = space.add(space.times(height, part), space.times(PATCH_SIDE, self._warp))
                corner = windows.corner(space, transfers.moved(space, store, down, 0))
                values = (held.array, space.times(panels.elements // WARP_LANES, part))
                call(
                    space, "bulk_store", [own, values], [self._maps.of(store, panels, PATCH_SIDE), *corner],
                    writes=[staging, store.memory], synchronises=Scope.WARP,
                    element=type_.element, panels=panels, rank=store.memory.rank, row_axis=store.row_axis,
                )  # fmt: skip

        is_exact = windows.can_be_stored_in_bulk(space, store, type_.rows, type_.cols)
        space.either(is_exact, in_bulk, lambda: transfers.store(space, store, held))

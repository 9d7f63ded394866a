"""Goes through a kernel, and writes the thread code for each of its tile statements as the plan has it."""

from dataclasses import replace
from typing import NamedTuple

from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.layout import layout_of
from sarekc.ir.types import Tile
from sarekc.passes.rewriting import rounds_of
from sarekc.passes.tiles import exchange, transfers
from sarekc.passes.tiles.feeds import Feed, Loaded
from sarekc.passes.tiles.layouts import Layout
from sarekc.passes.tiles.lookahead import Lookahead
from sarekc.passes.tiles.plan import Plan, tile_of, type_of
from sarekc.passes.tiles.units import Multiplier
from sarekc.passes.tiles.workspace import Held, Reader, Workspace

_MOST_BYTES_AHEAD = 128
"""For each thread, of the tiles that a loop loads a round early."""


class _Early(NamedTuple):
    """A load that runs one round ahead of its loop, into `fetched`."""

    ahead: Lookahead
    fetched: transfers.Fetched


class Emitter:
    """Lowers one kernel. A target's subclass may override how tiles are loaded, stored and multiplied.

    `held` has the registers of each tile that is in scope and has some.
    """

    def __init__(self, plan: Plan, space: Workspace) -> None:
        self.plan, self.space = plan, space
        self.held: dict[ir.Var, Held] = {}
        self._feeds: dict[ir.TileMad, Feed] = {}
        self._early: dict[ir.TileLoad, _Early] = {}
        self._undisturbed: set[ir.TileMad] = set()

    def kernel(self, kernel: ir.Kernel) -> ir.Kernel:
        body = self.block(kernel.body)
        shared = (*kernel.shared, *self.space.shared)
        return replace(kernel, body=(*self.space.prologue.statements, *body), shared=shared)

    def block(self, block: ir.Block) -> ir.Block:
        with self.space.apart() as statements:
            for statement in block:
                self.space.span = statement.span
                self.statement(statement)
        return tuple(statements)

    def statement(self, statement: ir.Stmt) -> None:
        match statement:
            case ir.TileLoad():
                self.load(statement)
            case ir.TileStore():
                self.store(statement)
            case ir.TileMap():
                self.map(statement)
            case ir.TileReduce():
                self.reduce(statement)
            case ir.TileTranspose():
                self.transpose(statement)
            case ir.TileMad():
                self.mad(statement)
            case ir.Let(var=var, value=value) | ir.Assign(var=var, value=value) if isinstance(var.type, Tile):
                target = self.registers(var)
                if value is not None and tile_of(value) not in self.plan.destinations:
                    self.copy(tile_of(value), target)
            case ir.For():
                self.loop(statement)
            case _:
                self.space.emit(walk.map_blocks(statement, self.block))

    def registers(self, var: ir.Var) -> Held:
        """Where a tile is to be written. The first call declares the array."""
        var = self.plan.destinations.get(var, var)
        if var not in self.held:
            self.held[var] = self.space.hold(var.name, type_of(var).element, self.plan.layout(var))
        return self.held[var]

    def reader(self, var: ir.Var, layout: Layout) -> Reader:
        """The tile's elements in a layout, to which it stretches. It is rearranged now if it has to be."""
        space, type_ = self.space, type_of(var)
        own = layout.narrowed(type_.rows, type_.cols)
        if (formula := self.plan.uses.formulas.get(var)) is None:
            return space.reader(exchange.rearranged(space, self.held[var], own), layout)

        def element(register: ir.Expr) -> ir.Expr:
            row, col = space.place(own, space.register(own, layout.registers, register))
            value = space.inline(formula.body, {formula.row: row, formula.col: col})
            assert value is not None
            return value

        return element

    def held_as(self, var: ir.Var, layout: Layout) -> Held:
        """The tile in registers of exactly that layout, which the caller only reads."""
        found = exchange.rearranged(self.space, self.held[var], layout) if var in self.held else None
        if found and found.layout == layout:
            return found
        reader = self.space.reader(found, layout) if found else self.reader(var, layout)
        self.space.fill(result := self.space.hold(var.name, type_of(var).element, layout), reader)
        return result

    def copy(self, var: ir.Var, target: Held) -> None:
        if self.held.get(var) != target:
            self.space.fill(target, self.reader(var, target.layout))

    def memory_layout(self, var: ir.Var) -> Layout:
        """The tile's own layout, unless a warp's accesses would then be scattered."""
        layout, type_ = self.plan.layout(var), type_of(var)
        run = transfers.widest_run(type_.element)
        if layout.warp_run >= min(type_.cols, max(run, 4)):
            return layout
        return self.plan.for_memory(type_.rows, type_.cols, run)

    def load(self, load: ir.TileLoad) -> None:
        space, var = self.space, load.result
        if not self.plan.is_held(var):
            return
        found = space.hold(var.name, type_of(var).element, self.memory_layout(var))
        if early := self._early.get(load):
            space.fill(found, space.reader(early.fetched.elements(), found.layout))
            counter = space.read(early.ahead.loop.var)
            with space.when(early.ahead.comes(space, counter, 1)):
                early.fetched.start(*early.ahead.loads(space, [load], counter, 1))
        else:
            transfers.load(space, load, found)
        self._settle(var, found)

    def _settle(self, var: ir.Var, found: Held) -> None:
        """Makes registers that nothing else has into a tile's own."""
        self.held[var] = found
        self.held[var] = self.held_as(var, self.plan.layout(var))

    def store(self, store: ir.TileStore) -> None:
        var = tile_of(store.tile)
        transfers.store(self.space, store, self.held_as(var, self.memory_layout(var)))

    def map(self, mapping: ir.TileMap) -> None:
        if mapping.result in self.plan.uses.formulas:
            return
        space, layout = self.space, self.plan.layout(mapping.row)
        readers = [self.reader(tile_of(tile), layout) for tile in mapping.tiles]
        target = mapping.result and self.registers(mapping.result)
        with space.when(space.all_of() if target else space.is_owner(layout)), space.loop("e", layout.count) as e:
            values = (*space.place(layout, e), *(read(e) for read in readers))
            bound = (mapping.row, mapping.col, *mapping.elements)
            value = space.inline(mapping.body, dict(zip(bound, values, strict=True)))
            if target and value:
                space.store(target.array, e, value)

    def reduce(self, reduction: ir.TileReduce) -> None:
        space, var, result = self.space, tile_of(reduction.tile), reduction.result
        layout = self.plan.layout(var)
        sides = (result.type.rows, result.type.cols) if isinstance(result.type, Tile) else (1, 1)
        read = self.reader(var, layout)
        found = space.hold(result.name, type_of(var).element, layout.narrowed(*sides))

        def combine(left: ir.Expr, right: ir.Expr) -> ir.Expr:
            value = space.inline(reduction.body, {reduction.left: left, reduction.right: right})
            assert value is not None
            return value

        exchange.reduce(space, read, layout, found, combine, is_uniform=not isinstance(result.type, Tile))
        if isinstance(result.type, Tile):
            self._settle(result, found)
        else:
            space.emit(ir.Let(result, space.load(found.array, 0), space.span))

    def transpose(self, transpose: ir.TileTranspose) -> None:
        var, result = tile_of(transpose.tile), transpose.result
        if not self.plan.is_held(result):
            return
        if var in self.held and self.plan.uses.assigned.isdisjoint((var, result)):
            self.held[result] = self.held[var].transposed()
        else:
            self.copy(var, self.registers(result).transposed())

    def _multiplier(self, mad: ir.TileMad) -> Multiplier:
        arrangement = self.plan.arrangements[mad]
        assert isinstance(arrangement, Multiplier)
        return arrangement

    def mad(self, mad: ir.TileMad) -> None:
        space, multiplier = self.space, self._multiplier(mad)
        sources = self.plan.sources(mad)
        factors = [
            None if isinstance(source, Loaded) else self.held_as(tile_of(factor), source)
            for factor, source in zip((mad.a, mad.b), sources, strict=True)
        ]
        target = sums = self.registers(mad.result)
        if target.layout != multiplier.layout:
            sums = space.hold(target.array.name, target.array.element, multiplier.layout)
        self.copy(tile_of(mad.sum), sums)
        if mad not in self._undisturbed:
            multiplier.begin(space, is_long=False)
        if (feed := self._feeds.get(mad)) is None:
            feed = Feed(space, multiplier, sources, None)
            feed.start()
        feed.multiply(sums, factors)
        if mad not in self._feeds:
            feed.finish()
        if mad not in self._undisturbed:
            multiplier.end(space, sums)
        if sums is not target:
            space.fill(target, space.reader(exchange.rearranged(space, sums, target.layout), target.layout))

    def loop(self, loop: ir.For) -> None:
        """Starts before the loop what runs ahead in it."""
        space = self.space
        own = [each for each in loop.body if isinstance(each, (ir.TileLoad, ir.TileMad))]
        if not own or rounds_of(loop) in (0, 1) or space.is_serial:
            space.emit(walk.map_blocks(loop, self.block))
            return
        ahead = Lookahead(loop, self.plan.uses.written)
        mads = [each for each in own if isinstance(each, ir.TileMad)]
        self._load_early([each for each in own if isinstance(each, ir.TileLoad)], ahead)
        for mad in mads:
            sources = self.plan.sources(mad)
            loads = [source.load for source in sources if isinstance(source, Loaded)]
            if loads and all(map(ahead.foresees, loads)):
                self._feeds[mad] = Feed(space, self._multiplier(mad), sources, ahead)
                self._feeds[mad].start()
            if self._only_accumulates(mad, loop):
                self._undisturbed.add(mad)
                self._multiplier(mad).begin(space, is_long=True)
        space.emit(replace(loop, body=self.block(loop.body)))
        space.span = loop.span
        for mad in mads:
            if mad in self._feeds:
                self._feeds[mad].finish()
        for mad in mads:
            if mad in self._undisturbed:
                self._multiplier(mad).end(space, self.registers(mad.result))

    def _load_early(self, loads: list[ir.TileLoad], ahead: Lookahead) -> None:
        space, room = self.space, _MOST_BYTES_AHEAD
        for load in loads:
            if not (self.plan.is_held(load.result) and ahead.foresees(load)):
                continue
            layout, element = self.memory_layout(load.result), load.memory.element
            if (size := layout.count * layout_of(element).size) <= room:
                room -= size
                fetched = transfers.Fetched(space, f"next_{load.result.name}", load.memory, layout)
                self._early[load] = _Early(ahead, fetched)
                with space.when(ahead.runs(space)):
                    fetched.start(*ahead.loads(space, [load], ahead.loop.first, 0))

    def _only_accumulates(self, mad: ir.TileMad, loop: ir.For) -> bool:
        """Whether the product is added in place to a tile from before the loop, which nothing else in it touches."""
        var = tile_of(mad.sum)
        if self.plan.destinations.get(mad.result) is not var or var not in self.held:
            return False
        mentions = sum(each is var for statement in walk.statements(loop.body) for each in walk.mentions(statement))
        return mentions == 2 and self.held[var].layout == self._multiplier(mad).layout

"""Decides where each tile lives: which are held in registers and in what layout, and which are never held at all.

Tiles that meet element by element form a group, which has one layout. A group that has a product's sums takes the
layout of its unit, and any other one that suits memory. Layouts then spread to the tiles that are reduced from a group,
stretch to it or are its transpose. Where two demands clash, the tile is rearranged as it is used.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import prod

from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.operators import Space
from sarekc.ir.types import Scalar, Tile
from sarekc.passes.rewriting import size_within
from sarekc.passes.tiles.feeds import Loaded
from sarekc.passes.tiles.layouts import Layout, blocked, log2
from sarekc.passes.tiles.ordering import written_memories
from sarekc.passes.tiles.transfers import widest_run
from sarekc.passes.tiles.units import WARP_LANES, Arrangement, Product, Threads, Unit

_LARGEST_FORMULA = 12


def tile_of(expr: ir.Expr) -> ir.Var:
    assert isinstance(expr, ir.Read)
    return expr.var


def type_of(var: ir.Var) -> Tile:
    assert isinstance(var.type, Tile)
    return var.type


class Uses:
    """What a prepared kernel does with its tiles, whatever its block.

    `formulas` are the tiles whose elements are cheap to compute wherever they are needed, such as constants. `loaded`
    are those that can be read from memory at any later time.
    """

    def __init__(self, kernel: ir.Kernel) -> None:
        inventory = kernel.inventory
        self.statements = inventory.statements
        self.written = written_memories(kernel)
        self.assigned = inventory.assigned
        self.mads: list[ir.TileMad] = inventory.of(ir.TileMad)
        self.reads = Counter(read.var for read in inventory.of(ir.Read) if isinstance(read.type, Tile))
        self.formulas = {
            each.result: each for each in inventory.of(ir.TileMap) if each.result and self._is_formula(each)
        }
        self.loaded: dict[ir.Var, Loaded] = {}
        for statement in self.statements:
            match statement:
                case ir.TileLoad(result) if result not in self.assigned and self._is_constant(statement.memory):
                    self.loaded[result] = Loaded(statement, False)
                case ir.TileTranspose(result, ir.Read(source)) if result not in self.assigned and source in self.loaded:
                    self.loaded[result] = Loaded(self.loaded[source].load, not self.loaded[source].is_transposed)
        reduced = (each.result.type for each in inventory.of(ir.TileReduce))
        self.keeps_rows = (
            any(isinstance(type_, Tile) and type_.rows > 1 for type_ in reduced) or self._chains_products()
        )

    def _chains_products(self) -> bool:
        """Whether the A of some product is computed from the sums of an earlier one."""
        from_sums: set[ir.Var | None] = set()
        for statement in self.statements:
            if isinstance(statement, ir.TileMad) and tile_of(statement.a) in from_sums:
                return True
            if isinstance(statement, ir.TileMad) or not from_sums.isdisjoint(walk.reads(walk.expressions(statement))):
                from_sums.add(walk.declared(statement) or statement.effects().assigns)
        return False

    def _is_constant(self, memory: ir.Memory) -> bool:
        return memory not in self.written and memory.space in (Space.VECTOR, Space.TABLE)

    def _is_formula(self, mapping: ir.TileMap) -> bool:
        if mapping.tiles or mapping.result in self.assigned or len(mapping.body) != 1:
            return False
        (value,) = walk.expressions(mapping.body[0])
        return size_within(value, _LARGEST_FORMULA) and not any(
            isinstance(part, (ir.Load, ir.Call)) or (isinstance(part, ir.Read) and part.var in self.assigned)
            for part in walk.subexpressions(value)
        )

    def held_loads(self, also: Sequence[ir.Var] = ()) -> set[ir.TileLoad]:
        """Those of `loaded` that are more than factors of products, or are behind one of the tiles `also`."""
        reads = self.reads.copy()
        reads.subtract(tile_of(factor) for mad in self.mads for factor in (mad.a, mad.b))
        transposes = (each for each in self.statements if isinstance(each, ir.TileTranspose))
        reads.subtract(tile_of(each.tile) for each in transposes if each.result in self.loaded)
        return {source.load for var, source in self.loaded.items() if reads[var] > 0 or var in also}

    def largest(self) -> int:
        """The most elements of any tile that the threads must go through."""
        held = self.held_loads()
        sizes = [1]
        for statement in self.statements:
            var = walk.declared(statement)
            if isinstance(statement, ir.TileMap):
                sizes.append(statement.rows * statement.cols)
            elif var and isinstance(var.type, Tile) and (var not in self.loaded or self.loaded[var].load in held):
                sizes.append(var.type.rows * var.type.cols)
        return max(sizes)


class Plan:
    """The homes of the tiles of a prepared kernel that has a block.

    `destinations` has, for each result that is only given to a variable, that variable: it is computed in place there.
    """

    def __init__(self, kernel: ir.Kernel, units: Sequence[Unit]) -> None:
        assert kernel.block is not None
        self.uses = uses = Uses(kernel)
        self._has_whole_warps = prod(kernel.block) % WARP_LANES == 0
        self.threads = 1 << log2(prod(kernel.block))
        self.arrangements = {mad: self._arrangement(mad, units) for mad in uses.mads}
        self.destinations = dict(self._handovers(kernel.body))
        self._direct = {mad for mad in uses.mads if self._takes_a_from_registers(mad, kernel)}
        self.held_loads = uses.held_loads([tile_of(mad.a) for mad in self._direct])
        self._leaders: dict[ir.Var, ir.Var] = {}
        self._shapes: dict[ir.Var, tuple[int, int]] = {}
        self._layouts: dict[ir.Var, Layout] = {}
        self._choose_layouts()

    def layout(self, var: ir.Var) -> Layout:
        """Of a tile, or of the elements that a `TileMap` goes through, if `var` is its `row`."""
        return self._layouts[self._leader(var)]

    def is_held(self, var: ir.Var) -> bool:
        return var not in self.uses.loaded or self.uses.loaded[var].load in self.held_loads

    def sources(self, mad: ir.TileMad) -> list[Loaded | Layout]:
        """Where each factor is loaded from, or else the layout in which the product wants it."""
        a, b = (self.uses.loaded.get(var) or self.layout(var) for var in (tile_of(mad.a), tile_of(mad.b)))
        direct = self.arrangements[mad].factor_layout
        is_in_place = direct and isinstance(a, Layout) and a.threads == direct.threads
        return [direct if direct and (is_in_place or (mad in self._direct and isinstance(a, Loaded))) else a, b]

    def for_memory(self, rows: int, cols: int, run: int) -> Layout:
        """Narrower accesses are better than idle threads."""
        return blocked(rows, cols, self.threads, min(run, max(rows * cols // self.threads, 1)))

    def _arrangement(self, mad: ir.TileMad, units: Sequence[Unit]) -> Arrangement:
        a, total = type_of(tile_of(mad.a)), type_of(mad.result)
        assert isinstance(a.element, Scalar)
        assert isinstance(total.element, Scalar)
        sides = (total.rows, total.cols, a.cols)
        product = Product(*sides, a.element, total.element, self.threads, self._has_whole_warps, self.uses.keeps_rows)
        return next((found for unit in units if (found := unit(product))), None) or Threads(product)

    def _takes_a_from_registers(self, mad: ir.TileMad, kernel: ir.Kernel) -> bool:
        """A factor that is loaded once and multiplied in every round of a loop is worth its registers."""
        if self.arrangements[mad].factor_layout is None:
            return False
        if (source := self.uses.loaded.get(tile_of(mad.a))) is None:
            return True
        loops = (set(walk.statements(loop.body)) for loop in kernel.inventory.of(ir.For, ir.While))
        return any(mad in inside and source.load not in inside for inside in loops)

    def _handovers(self, block: ir.Block) -> Iterator[tuple[ir.Var, ir.Var]]:
        for statement, following in pairwise(block):
            match statement, following:
                case (
                    ir.TileMap(result) | ir.TileMad(result),
                    ir.Assign(var=var, value=ir.Read(source)) | ir.Let(var=var, value=ir.Read(source)),
                ) if source is result and self.uses.reads[source] == 1 and source not in self.uses.assigned:
                    factors = (statement.a, statement.b) if isinstance(statement, ir.TileMad) else ()
                    if source not in self.uses.formulas and var not in map(tile_of, factors):
                        yield source, var
        for statement in block:
            for inner in walk.blocks(statement):
                yield from self._handovers(inner)

    def _leader(self, var: ir.Var) -> ir.Var:
        while (leader := self._leaders.get(var, var)) is not var:
            self._leaders[var] = var = self._leaders.get(leader, leader)
        return var

    def _choose_layouts(self) -> None:
        links, runs = self._group()
        anchors = [(mad.result, self.arrangements[mad].layout) for mad in self.uses.mads]
        for mad in self.uses.mads:
            if mad in self._direct and (direct := self.arrangements[mad].factor_layout):
                anchors.append((tile_of(mad.a), direct))
        anchors = [(self._leader(var), layout) for var, layout in anchors]
        sums = anchors[: len(self.uses.mads)]
        for leader, layout in sums:
            self._layouts.setdefault(leader, layout)
        for leader, _ in sums:
            self._spread(leader, links)
        by_size = sorted(dict.fromkeys(map(self._leader, self._shapes)), key=lambda each: -prod(self._shapes[each]))
        rest = [(leader, self.for_memory(*self._shapes[leader], runs.get(leader, 1))) for leader in by_size]
        # A group that is loaded or stored goes before its transpose, if that is not.
        rest.sort(key=lambda each: (-prod(self._shapes[each[0]]), each[0] not in runs))
        for leader, layout in (*anchors[len(sums) :], *rest):
            if leader not in self._layouts:
                self._layouts[leader] = layout
                self._spread(leader, links)

    def _spread(self, start: ir.Var, links: dict[ir.Var, list[tuple[ir.Var, bool]]]) -> None:
        pending = [start]
        while pending:
            leader = pending.pop()
            layout = self._layouts[leader]
            for other, is_transpose in links[leader]:
                if other not in self._layouts:
                    self._layouts[other] = (
                        layout.transposed() if is_transpose else layout.narrowed(*self._shapes[other])
                    )
                    pending.append(other)

    def _group(self) -> tuple[dict[ir.Var, list[tuple[ir.Var, bool]]], dict[ir.Var, int]]:
        """Forms the groups. For each it gives those that its layout spreads to, and the run that suits its accesses."""
        edges: list[tuple[ir.Var, ir.Var, bool]] = []
        accessed: list[ir.Var] = []

        def meet(whole: ir.Var, part: ir.Var) -> None:
            if part in self.uses.formulas:
                return
            if self._shapes[part] == self._shapes[whole]:
                self._leaders[self._leader(part)] = self._leader(whole)
            else:
                edges.append((whole, part, False))

        for statement in self.uses.statements:
            var = walk.declared(statement)
            if var and isinstance(var.type, Tile):
                self._shapes[var] = (var.type.rows, var.type.cols)
            match statement:
                case ir.Let(var=target, value=ir.Read(source, Tile())) | ir.Assign(target, _, ir.Read(source, Tile())):
                    meet(target, source)
                case ir.TileMap():
                    self._shapes[statement.row] = (statement.rows, statement.cols)
                    for part in (*map(tile_of, statement.tiles), *filter(None, [statement.result])):
                        meet(statement.row, part)
                case ir.TileMad():
                    meet(statement.result, tile_of(statement.sum))
                case ir.TileReduce() if isinstance(statement.result.type, Tile):
                    meet(tile_of(statement.tile), statement.result)
                case ir.TileTranspose(result, ir.Read(source)):
                    edges += [(result, source, True), (source, result, True)]
                case ir.TileLoad(tile) | ir.TileStore(tile=ir.Read(tile)):
                    accessed.append(tile)
        links = defaultdict(list)
        for start, end, is_transpose in edges:
            links[self._leader(start)].append((self._leader(end), is_transpose))
        runs: dict[ir.Var, int] = {}
        for tile in accessed:
            runs[self._leader(tile)] = max(runs.get(self._leader(tile), 1), widest_run(type_of(tile).element))
        return links, runs

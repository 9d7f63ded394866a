"""Makes one thread do the work of a whole group: the step that is called unroll-and-jam for loops.

    let i = global_idx_x                   let i = global_idx_x              The first member's.
    let gain = gains[i / 64]               let gain = gains[i / 64]
    out[i] <- gain * a[i]          =>      Array.blit_aligned a i a_cells 0 4
                                           for member = 0 to 3
                                             out_cells[member] <- gain * a_cells[member]
                                           Array.blit_aligned out_cells 0 out i 4

A variable that has offsets is computed once, for the first member, and another member adds its offset on reading it.
A branch or a loop that all members take together stays as it is, with its blocks jammed. Any other statement goes into
a loop over the members, which the target's compiler unrolls. A variable that two such loops use becomes an array.
"""

from collections.abc import Set
from dataclasses import replace

from sarekc.analysis.access import access_sets, declared_by, symbols_in
from sarekc.analysis.shared_layout import size_of
from sarekc.diagnostics.span import Span
from sarekc.ir import arithmetic, build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp, Space
from sarekc.ir.types import Scalar
from sarekc.passes.rewriting import advanced
from sarekc.passes.simplify.common import name_for
from sarekc.passes.widen.accesses import all_accesses
from sarekc.passes.widen.interior import Versions
from sarekc.passes.widen.neighbours import Neighbours, Offsets
from sarekc.passes.widen.stretches import Stretch
from sarekc.passes.widen.windows import Window

_UNROLLED, _ROLLED = 0, 1


class Jam:
    """The jammed `body`, and what it gained and lost.

    `wide` has the windows that move a whole chunk. `narrow` has the accesses in the interior that were left as they
    were, although their neighbours are nearby or may be. `has_divergent_loop` says whether the members of a group in
    the interior take turns to run some loop. `held_bytes` is the size of the arrays that variables have become.
    """

    def __init__(self, kernel: ir.Kernel, versions: Versions, neighbours: Neighbours) -> None:
        self.wide: list[Window] = []
        self.narrow: list[ir.Load | ir.Store] = []
        self.has_narrow_loop = self.has_divergent_loop = False
        self._neighbours, self._choices = neighbours, versions.choices
        self._written = {vector for vector, access in access_sets(kernel).items() if access.writes}
        self._visible: set[ir.Parameter] = set(neighbours.parameters)
        self._members: set[ir.Var] = set()
        self._loop_depth = self.held_bytes = 0
        self.body = self._with_arrays(self._block(versions.body, frozenset()))

    def _block(self, block: ir.Block, inside: Set[ir.Memory]) -> ir.Block:
        neighbours, outer = self._neighbours, set(self._visible)
        out: list[ir.Stmt] = []
        stretch = Stretch(neighbours, self._written, inside, self._visible)

        def end_stretch() -> None:
            nonlocal stretch
            out.extend(self._statements_of(stretch))
            stretch = Stretch(neighbours, self._written, inside, self._visible)

        for statement in block:
            if isinstance(statement, (ir.Break, ir.Return)) or (
                statement.nests and neighbours.runs_together(statement)
            ):
                end_stretch()
                out.append(self._together(statement, inside))
                continue
            is_once = isinstance(statement, (ir.Let, ir.Assign)) and neighbours.offsets_of(statement.var) is not None
            add = Stretch.add_once if is_once else Stretch.add_each
            if not add(stretch, statement):
                end_stretch()
                add(stretch, statement)
            if is_once:
                self._visible.update(declared_by(statement))
        end_stretch()
        self._visible &= outer
        return tuple(out)

    def _together(self, statement: ir.Stmt, inside: Set[ir.Memory]) -> ir.Stmt:
        if statement in self._choices:
            assert isinstance(statement, ir.If)
            note = ir.Comment("At an edge, the neighbours take turns.", statement.span)
            edge = self._member_loop(statement.otherwise, None)
            return replace(
                statement, then=self._block(statement.then, self._choices[statement]), otherwise=(note, edge)
            )
        is_loop = isinstance(statement, (ir.For, ir.While))
        self._loop_depth += is_loop
        self._visible.update(declared_by(statement))
        jammed = walk.map_blocks(statement, lambda inner: self._block(inner, inside))
        self._visible.difference_update(declared_by(statement))
        self._loop_depth -= is_loop
        return jammed

    def _statements_of(self, stretch: Stretch) -> list[ir.Stmt]:
        if all(isinstance(statement, ir.Comment) for statement in stretch.each):
            return [*stretch.each, *stretch.once]
        before: list[ir.Stmt] = []
        after: list[ir.Stmt] = []
        for window in stretch.windows:
            loads, stores = window.moves(window.memory not in self._written)
            before, after = before + loads, after + stores
            if any(isinstance(move, ir.Copy) for move in loads + stores):
                self.wide.append(window)
        for statement in stretch.each:
            self._note_losses(statement, stretch)
        loop = self._member_loop(tuple(stretch.each), stretch)
        return [*stretch.once, *before, loop, *after]

    def _note_losses(self, statement: ir.Stmt, stretch: Stretch) -> None:
        """An index that comes from each member's own data is taken to be scattered already, and so to lose nothing."""
        neighbours = self._neighbours
        self.has_divergent_loop |= any(isinstance(each, (ir.For, ir.While)) for each in walk.statements((statement,)))
        for node, _ in all_accesses(statement):
            if placement := stretch.placements.get(id(node)):
                is_narrow = placement.window not in self.wide
            else:
                is_narrow = not neighbours.is_shared(node.index) and not self._comes_from_data(node.index)
            self.narrow += [node] * is_narrow
            self.has_narrow_loop |= is_narrow and self._loop_depth > 0

    def _comes_from_data(self, index: ir.Expr) -> bool:
        pending, seen = [index], set()
        while pending:
            for part in walk.subexpressions(pending.pop()):
                if isinstance(part, ir.Load) and not self._neighbours.is_shared(part):
                    return True
                if isinstance(part, ir.Read) and part.var not in seen:
                    seen.add(part.var)
                    pending += filter(None, [self._neighbours.definitions.values.get(part.var)])
        return False

    def _member_loop(self, block: ir.Block, stretch: Stretch | None) -> ir.For:
        span = block[0].span if block else next(iter(self._choices)).span
        member = ir.Var("member", Scalar.INT32, span)
        self._members.add(member)
        body = _MemberCode(self._neighbours, member, self._visible, stretch, self._written).block(block, True)
        first, last = build.int32(0, span), build.int32(self._neighbours.width - 1, span)
        return ir.For(member, first, last, False, body, span, _ROLLED if stretch is None else _UNROLLED, plain=True)

    def _with_arrays(self, body: ir.Block) -> ir.Block:
        """Gives each member its own part of an array for each symbol that outlives the loop that declares it."""
        loops = [each for each in walk.statements(body) if isinstance(each, ir.For) and each.var in self._members]
        homes = {symbol: loop for loop in loops for statement in loop.body for symbol in declared_by(statement)}
        arrays = {
            symbol: _array_for(symbol, self._neighbours.width)
            for loop in loops
            for statement in walk.statements(loop.body)
            for symbol in symbols_in(statement)
            if homes.get(symbol, loop) is not loop
        }

        self.held_bytes = sum(map(size_of, arrays.values()))

        def expanded(loop: ir.Stmt) -> ir.Block:
            if not isinstance(loop, ir.For) or loop.var not in self._members:
                return (loop,)
            own = [arrays[symbol] for statement in loop.body for symbol in declared_by(statement) if symbol in arrays]
            inner = _in_arrays(loop.body, arrays, build.read(loop.var, loop.span))
            return (*(ir.Declare(array, loop.span) for array in own), *([replace(loop, body=inner)] if inner else []))

        return walk.expand_statements(body, expanded)


class _MemberCode:
    """Rewrites statements as those of one member. `once` has the variables that hold the first member's value."""

    def __init__(
        self,
        neighbours: Neighbours,
        member: ir.Var,
        once: Set[ir.Parameter],
        stretch: Stretch | None,
        written: Set[ir.Memory],
    ) -> None:
        self._neighbours, self._member, self._once = neighbours, member, once
        self._stretch, self._written = stretch, written
        self._placements = stretch.placements if stretch else {}
        self._named: dict[ir.Expr, ir.Var] = {}

    def block(self, block: ir.Block, is_certain: bool = False) -> ir.Block:
        return tuple([self._statement(statement, is_certain) for statement in block])

    def _statement(self, statement: ir.Stmt, is_certain: bool) -> ir.Stmt:
        is_certain = is_certain and not isinstance(statement, ir.While)
        if isinstance(statement, ir.Store) and id(statement) in self._placements:
            array, index = self._slot(statement)
            return replace(statement, memory=array, index=index, value=self._expression(statement.value, is_certain))
        own = walk.map_expressions(statement, lambda expr: self._expression(expr, is_certain))
        return walk.map_blocks(own, self.block)

    def _expression(self, expr: ir.Expr, is_certain: bool) -> ir.Expr:
        """`is_certain` says that every member evaluates it."""
        neighbours, span = self._neighbours, expr.span
        if isinstance(expr, ir.Load) and id(expr) in self._placements:
            return build.load(*self._slot(expr), span)
        if isinstance(expr, ir.Assume):
            return expr
        if isinstance(expr, ir.Position) or (isinstance(expr, ir.Read) and expr.var in self._once):
            offsets = neighbours.offsets(expr)
            if not offsets or not any(offsets):
                return expr
            # As an unsigned number, a negative offset is one that makes the sum wrap.
            type_ = build.scalar_type(expr)
            step = build.convert(self._offset(offsets, span), type_, span)
            return build.binary(BinaryOp.ADD, expr, step, span, plain=type_.is_signed and neighbours.is_natural(expr))
        if is_certain and self._stretch and (name := self._name_if_shared(expr)):
            var = ir.Var(name, expr.type, span)
            self._stretch.once.append(ir.Let(var, expr, span))
            return build.read(var, span)
        certain = iter([is_certain, *[is_certain and not walk.short_circuits(expr)] * len(walk.operands(expr))])
        return walk.map_operands(expr, lambda operand: self._expression(operand, next(certain)))

    def _name_if_shared(self, expr: ir.Expr) -> str | None:
        """A name for a load, a division or a call that can be done once, ahead of the members."""
        name = f"{expr.memory.name}_value" if isinstance(expr, ir.Load) else name_for(expr)
        if name is None or not self._neighbours.is_shared(expr):
            return None
        parts = walk.subexpressions(expr)
        return None if any(isinstance(part, ir.Load) and part.memory in self._written for part in parts) else name

    def _slot(self, access: ir.Load | ir.Store) -> tuple[ir.Memory, ir.Expr]:
        window, distance = self._placements[id(access)]
        return window.array, advanced(self._offset(window.offsets, access.span), window.slot(distance))

    def _offset(self, offsets: Offsets, span: Span) -> ir.Expr:
        """This member's item of `offsets`, by the simplest formula that gives them all."""
        member, width = build.read(self._member, span), len(offsets)
        for power in (1 << bits for bits in range(width.bit_length())):
            for op in BinaryOp.DIVIDE, BinaryOp.REMAINDER:
                steps = [int(arithmetic.binary(op, number, power, Scalar.INT32)) for number in range(width)]
                scale = offsets[steps.index(1)] if 1 in steps else 0
                if offsets == tuple([step * scale for step in steps]):
                    step = build.binary(op, member, build.int32(power, span), span, plain=True)
                    return build.binary(BinaryOp.MULTIPLY, build.int32(scale, span), step, span, plain=True)
        chosen: ir.Expr = build.int32(offsets[-1], span)
        for number in reversed(range(width - 1)):
            is_this = build.binary(BinaryOp.EQUAL, member, build.int32(number, span), span)
            chosen = build.select(is_this, build.int32(offsets[number], span), chosen, span)
        return chosen


def _array_for(symbol: ir.Symbol, width: int) -> ir.Memory:
    if isinstance(symbol, ir.Memory):
        return replace(symbol, length=width * (symbol.length or 0))
    return ir.Memory(symbol.name, Space.PRIVATE, symbol.type, symbol.span, width)


def _in_arrays(block: ir.Block, arrays: dict[ir.Symbol, ir.Memory], member: ir.Expr) -> ir.Block:
    def own(array: ir.Memory, index: ir.Expr) -> ir.Expr:
        span = index.span
        start = build.binary(BinaryOp.MULTIPLY, build.int32(array.length or 0, span), member, span, plain=True)
        return advanced(start, build.convert(index, Scalar.INT32, span))

    def expression(expr: ir.Expr) -> ir.Expr:
        if isinstance(expr, ir.Read) and expr.var in arrays:
            return build.load(arrays[expr.var], member, expr.span)
        if isinstance(expr, ir.Load) and expr.memory in arrays:
            return build.load(arrays[expr.memory], own(expr.memory, expr.index), expr.span)
        return expr

    def statement(old: ir.Stmt) -> ir.Block:
        match old:
            case ir.Let() | ir.Assign() if old.var in arrays:
                path = old.path if isinstance(old, ir.Assign) else ()
                return () if old.value is None else (ir.Store(arrays[old.var], member, path, old.value, old.span),)
            case ir.Declare() if old.memory in arrays:
                return ()
            case ir.Store() if old.memory in arrays:
                return (replace(old, memory=arrays[old.memory], index=own(old.memory, old.index)),)
        return (old,)

    return walk.expand_statements(walk.rewrite_block(block, expression), statement)

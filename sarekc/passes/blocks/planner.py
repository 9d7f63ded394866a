"""Cuts a kernel's body into phases, and leaves around them the code that runs once for a block or a warp.

The language makes every condition around a barrier the same in the whole block, and every one around a warp operation
the same in the whole warp. Where that cannot be seen here, the first thread evaluates the condition for all of them.
Between two barriers, the warps run one after another, from the first warp operation to the last.
"""

from collections.abc import Callable, Set
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from sarekc.analysis.access import symbols_in
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import THREAD_PLACES, BinaryOp, Scope, Space
from sarekc.ir.types import INTEGERS, Scalar
from sarekc.passes.blocks.edges import Edges, least
from sarekc.passes.blocks.loops import Loops, Stride
from sarekc.passes.blocks.threads import BlockShape, Gang, Threads
from sarekc.passes.blocks.uniforms import Uniforms
from sarekc.passes.blocks.warps import exchange_for
from sarekc.passes.exits import only_if, without_breaks
from sarekc.passes.rewriting import counted_loop, index_operation, named

# With fewer lanes a masked loop waits on its own results, and with more it runs on for a few of them.
_GANG = 64
_NARROWEST_VECTOR = 4
_MOST_ATTEMPTS = 4


class Phase(NamedTuple):
    """Code that each of some threads runs in turn. One that `keeps` symbols only declares their storage."""

    threads: Threads
    body: ir.Block
    keeps: tuple[ir.Symbol, ...] = ()


class Plan(NamedTuple):
    """The code of a block. In `body`, each key of `phases` stands for that phase."""

    body: ir.Block
    phases: dict[ir.Stmt, Phase]
    uniforms: Uniforms


def plan(kernel: ir.Kernel, shape: BlockShape, loops: Loops) -> Plan:
    """The integers that steer a kernel's barriers start out as scalars, and each attempt drops those that vary."""
    may_cut = bool(kernel.inventory.synchronising) and not loops.may_wait
    hopes = {var for var in kernel.inventory.assigned if may_cut and var.type in (*INTEGERS, Scalar.BOOL)}
    scopes = _scopes(kernel.body)
    for attempts_left in reversed(range(_MOST_ATTEMPTS)):
        planner = _Planner(Uniforms(kernel), shape, loops, scopes, hopes if attempts_left else set())
        body = planner.spread(kernel.body, shape.whole)
        if not planner.varying:
            break
        hopes -= planner.varying
    return Plan(body, planner.phases, planner.uniforms)


def _scopes(body: ir.Block) -> dict[ir.Stmt, Scope]:
    """The widest set of threads that each statement synchronises, at any depth."""
    scopes: dict[ir.Stmt, Scope] = {}
    for statement in reversed(list(walk.statements(body))):
        found = {scopes.get(inner) for block in walk.blocks(statement) for inner in block}
        found.add(statement.effects().synchronises)
        if not found.isdisjoint((Scope.BLOCK, Scope.WARP)):
            scopes[statement] = Scope.BLOCK if Scope.BLOCK in found else Scope.WARP
    return scopes


class _Sequence:
    """One block of a plan as it is written: what is done, and the statements of the phase that is still open."""

    def __init__(self, threads: Threads, phases: dict[ir.Stmt, Phase], escaping: Set[ir.Symbol] = frozenset()) -> None:
        self.threads, self.escaping = threads, escaping
        self.done: list[ir.Stmt] = []
        self.open: list[ir.Stmt] = []
        self._phases = phases
        self._written: set[ir.Memory] = set()
        self._is_observable = False

    @property
    def is_idle(self) -> bool:
        return all(isinstance(each, ir.Comment) for each in self.open)

    def add(self, statement: ir.Stmt) -> None:
        self.open.append(statement)
        for effects in (each.effects() for each in walk.statements((statement,))):
            self._written.update(effects.writes)
            self._is_observable |= effects.is_observable

    def may_change(self, value: ir.Expr) -> bool:
        """Whether the open phase may change a value that reads no variable of its own."""
        loads = (part for part in walk.subexpressions(value) if isinstance(part, ir.Load))
        return any(
            load.memory in self._written or (self._is_observable and load.memory.space is not Space.TABLE)
            for load in loads
        )

    def phase(self, phase: Phase) -> ir.Stmt:
        marker = ir.Comment("phase", phase.threads.axes[0].size.span)
        self._phases[marker] = phase
        return marker

    def close(self, *following: ir.Stmt) -> None:
        self.done += self.open if self.is_idle else [self.phase(Phase(self.threads, tuple(self.open)))]
        self.done += following
        self.open, self._written, self._is_observable = [], set(), False


class _Planner:
    """One attempt at a plan. It is good if none of the `hopes`, which are mutable variables, has proved `varying`."""

    def __init__(
        self, uniforms: Uniforms, shape: BlockShape, loops: Loops, scopes: dict[ir.Stmt, Scope], hopes: Set[ir.Var]
    ) -> None:
        self.uniforms = uniforms
        self.phases: dict[ir.Stmt, Phase] = {}
        self.varying: set[ir.Var] = set()
        self._shape, self._loops, self._scopes, self._hopes = shape, loops, scopes, hopes
        self._confined: set[ir.Var] = set()
        """The scalars and recomputed variables that are out of scope after their loop over warps."""
        self._moved = 0
        self._holders = set(loops.holders)
        """Those that have not been tried in vain. To try one again would double the work for each level of nesting."""

    def spread(self, body: ir.Block, threads: Threads, escaping: Set[ir.Symbol] = frozenset()) -> ir.Block:
        """The code that runs `body` for some threads. The `escaping` symbols that it declares are used after it."""
        out = _Sequence(threads, self.phases, escaping)
        scopes = [self._scope_of(statement, threads) for statement in body]
        stretches = self._warp_stretches(scopes) if threads.gang is None else {}
        last_uses = _last_uses(body) if stretches else {}
        position = 0
        while position < len(body):
            statement, end = body[position], stretches.get(position, position + 1)
            if position in stretches:
                declared = (each.effects().defines for each in body[position:end])
                used_later = [each for each in declared if each is not None and last_uses.get(each, 0) >= end]
                self._by_warps(body[position:end], used_later, out)
            elif scopes[position] is not None:
                self._collective(statement, out)
            else:
                self._ordinary(statement, out, ends_phase=end == len(body) or scopes[end] is not None)
            position = end
        out.close()
        return tuple(out.done)

    def _scope_of(self, statement: ir.Stmt, threads: Threads) -> Scope | None:
        """A loop that is being spread is left by all its threads at once."""
        if walk.breaks_out((statement,)):
            return Scope.WARP if threads.gang else Scope.BLOCK
        return self._scopes.get(statement)

    def _warp_stretches(self, scopes: list[Scope | None]) -> dict[int, int]:
        """The end of each stretch that runs warp by warp, by its start.

        If a thread may wait, a warp runs all the way from barrier to barrier, so that a later one can wait for it.
        """
        stretches = {}
        for _, group in groupby(enumerate(scopes), lambda pair: pair[1] is Scope.BLOCK):
            between = dict(group)
            if operations := [position for position, scope in between.items() if scope is Scope.WARP]:
                covered = between.keys() if self._loops.may_wait else operations
                stretches[min(covered)] = max(covered) + 1
        return stretches

    def _by_warps(self, body: ir.Block, escaping: list[ir.Symbol], out: _Sequence) -> None:
        span, width = body[0].span, self._shape.warp_size
        warp = build.read(ir.Var("warp", Scalar.INT32, span), span)
        lanes = self._shape.lanes(Gang(index_operation(warp, "*", width, span), width, warp), build.int32(width, span))
        self.uniforms.scalars[warp.var] = out.threads
        inner = self.spread(body, lanes, frozenset(escaping))
        storage = out.phase(Phase(out.threads, (), tuple(escaping)))
        out.close(storage, counted_loop(warp.var, index_operation(self._shape.count, "/", width, span), inner))

    def _collective(self, statement: ir.Stmt, out: _Sequence) -> None:
        """A statement that all the threads reach together."""
        threads = out.threads
        match statement:
            case ir.Barrier(scope, span):
                out.close(ir.Comment("barrier" if scope is Scope.BLOCK else "warp barrier", span))
            case ir.Break():
                out.close(statement)
            case ir.Shuffle() | ir.Vote():
                declaration, before, after = exchange_for(statement, self._shape.warp_size)
                out.done.append(declaration)
                out.add(before)
                out.close()
                if isinstance(declaration, ir.Let):
                    self.uniforms.scalars[declaration.var] = threads
                    self._confined.add(declaration.var)
                for each in self.uniforms.adopted(after):
                    self._ordinary(each, out)
            case ir.While() if self.uniforms.uniform(statement.condition, threads) is None:
                tested = (build.break_unless(statement.condition, statement.span), *statement.body)
                self._collective(replace(statement, condition=build.boolean(True, statement.span), body=tested), out)
            case _:
                assert isinstance(statement, (ir.If, ir.For, ir.While)), f"{type(statement).__name__} must be lowered"
                out.close()
                out.close(self._outside(walk.map_expressions(statement, lambda expr: self._agreed(expr, out)), threads))

    def _agreed(self, value: ir.Expr, out: _Sequence) -> ir.Expr:
        """A value that the language says is uniform."""
        if (uniform := self.uniforms.uniform(value, out.threads)) is not None:
            return uniform
        agreed = named(build.zero(value.type, value.span), "agreed", out.done)
        self.uniforms.scalars[agreed.var] = out.threads
        out.close(out.phase(Phase(out.threads.only_first(), (ir.Assign(agreed.var, (), value, value.span),))))
        return agreed

    def _outside(self, statement: ir.Stmt, threads: Threads) -> ir.Stmt:
        """Spreads the blocks of a branch or a loop whose own expressions are uniform."""
        self.uniforms.scalars.update(dict.fromkeys(statement.effects().binds, threads))
        spread = walk.map_blocks(statement, lambda inner: self.spread(inner, threads))
        return replace(spread, unroll=None) if isinstance(spread, (ir.For, ir.While)) else spread

    def _ordinary(self, statement: ir.Stmt, out: _Sequence, ends_phase: bool = False) -> None:
        if isinstance(statement, ir.Let) and self._keep_once(statement, out):
            return
        changed = {var for each in walk.statements((statement,)) for var in walk.overwritten(each)}
        scalars = {var for var in changed if var in self.uniforms.scalars}
        if scalars and self._change_scalars(statement, scalars, out):
            return
        if not scalars and statement in self._holders:
            if self._move_loops(statement, out):
                return
            self._holders.remove(statement)
        is_alone = ends_phase and out.is_idle and not scalars
        if is_alone and isinstance(statement, ir.If) and (narrowed := self._narrowed(statement, out.threads)):
            out.close(*narrowed)
            return
        self.varying |= scalars
        out.add(statement)

    def _keep_once(self, definition: ir.Let, out: _Sequence) -> bool:
        """Makes a variable a scalar, or a recomputed one, if it can be either."""
        var, escapes = definition.var, definition.var in out.escaping
        value = self.uniforms.uniform(definition.value or build.zero(var.type, var.span), out.threads)
        is_steady = var in self._hopes if var in self.uniforms.mutable else definition.value is not None
        if value is not None and is_steady and not escapes and not out.may_change(value):
            self.uniforms.scalars[var] = out.threads
            out.done.append(replace(definition, value=value))
        elif not self.uniforms.try_recomputing(definition, self._confined if escapes else frozenset()):
            return False
        if out.threads.gang and not escapes:
            self._confined.add(var)
        return True

    def _change_scalars(self, statement: ir.Stmt, scalars: Set[ir.Var], out: _Sequence) -> bool:
        """Runs once what assigns some scalars, if it is uniform and all their threads are here."""
        is_everyone = all(self.uniforms.scalars[var] is out.threads for var in scalars)
        if not is_everyone or not isinstance(statement, (ir.Assign, ir.If, ir.For)):
            return False
        if (uniform := self._with_uniform_operands(statement, out.threads)) is not None:
            out.close(self._outside(uniform, out.threads))
        return uniform is not None

    def _with_uniform_operands(self, statement: ir.Stmt, threads: Threads) -> ir.Stmt | None:
        values = [self.uniforms.uniform(expr, threads) for expr in walk.expressions(statement)]
        found = iter(filter(None, values))
        return None if None in values else walk.map_expressions(statement, lambda _: next(found))

    def _move_loops(self, statement: ir.Stmt, out: _Sequence) -> bool:
        """Spreads a statement if that puts some loop outside the threads' loop."""
        threads, loops = out.threads, self._loops
        if (threads.axes[0].count or _NARROWEST_VECTOR) < _NARROWEST_VECTOR:
            return False
        if isinstance(statement, ir.While):
            if statement in loops.strided:
                return self._by_strides(statement, loops.strided[statement], out)
            return statement in loops.masked and self._under_mask(statement, out)
        if (uniform := self._with_uniform_operands(statement, threads)) is not None:
            return self._attempt(lambda: (self._outside(uniform, threads),), out, statement in loops.counted)
        if not isinstance(statement, ir.If) or statement.otherwise:
            return False
        if loops.masked.isdisjoint(walk.statements(statement.then)):
            return self._attempt(lambda: self._narrowed(statement, threads), out)
        return self._attempt(lambda: self._where_all_agree(statement, out), out)

    def _attempt(self, spread: Callable[[], ir.Block], out: _Sequence, is_moved: bool = False) -> bool:
        """Keeps what `spread` gives only if a loop has moved."""
        before = self._moved
        with self.uniforms.trial() as is_kept:
            code = spread()
            self._moved += is_moved
            if self._moved > before:
                is_kept.append(True)
                out.close(*code)
        return self._moved > before

    def _narrowed(self, branch: ir.If, threads: Threads) -> ir.Block:
        """The branch as a loop over fewer threads, or nothing if no part of its condition says which."""
        if branch.otherwise:
            return ()
        span = branch.span
        fewer, definitions, tests, left = Edges(self.uniforms, self._shape, threads).narrowed(branch.condition)
        if fewer.axes == threads.axes and not tests:
            return ()
        self.uniforms.scalars.update(dict.fromkeys(filter(None, map(walk.declared, definitions)), threads))
        body = (ir.If(build.all_of(left, span), branch.then, (), span),) if left else branch.then
        inner = self.spread(body, fewer)
        if not all(isinstance(each, ir.Comment) for each in inner) or any(axis.count for axis in fewer.axes):
            # What runs once for them all must not run if there are none.
            changed = (new for old, new in zip(threads.axes, fewer.axes, strict=True) if old != new)
            tests += [build.binary(BinaryOp.LESS, axis.start, axis.end, span) for axis in changed]
        return (*definitions, *only_if(build.all_of(tests, span), inner, span))

    def _where_all_agree(self, branch: ir.If, out: _Sequence) -> ir.Block:
        """A masked loop needs whole gangs, so a block that is not wholly inside the branch runs it as it is."""
        test = Edges(self.uniforms, self._shape, out.threads).for_all(branch.condition)
        if test is None:
            return ()
        at_edge = out.phase(Phase(out.threads, self.uniforms.copied((branch,), {})))
        return (ir.If(test, self.spread(branch.then, out.threads), (at_edge,), branch.span),)

    def _by_strides(self, loop: ir.While, stride: Stride, out: _Sequence) -> bool:
        """Runs the rounds that all threads have, and then leaves each to finish the loop by itself."""
        span, threads, wide = loop.span, out.threads, Scalar.INT64
        edges, first = Edges(self.uniforms, self._shape, threads), stride.first
        first = first.operand if isinstance(first, ir.Convert) and first.operand.type is Scalar.INT32 else first
        is_steady = first.type is Scalar.INT32 and self.uniforms.mutable.isdisjoint(walk.reads([first]))
        start, stop, step = (
            edges.sum_of(first) if is_steady else None,
            edges.ahead(stride.stop),
            edges.ahead(stride.step),
        )
        if start is None or start.axis != 0 or stop is None or step is None or threads.gang:
            return False
        out.close()
        base = named(edges.value(start, wide, span), "base", out.done)
        round_start, own = ir.Var("start", Scalar.INT32, span), ir.Var(stride.counter.name, Scalar.INT32, span)
        self.uniforms.scalars[base.var] = threads
        self.uniforms.scalars[round_start] = threads
        thread = build.position(*self._shape.innermost, span)
        place = index_operation(build.read(round_start, span), "+", thread, span)
        counter = build.convert(build.read(own, span), build.scalar_type(stride.step), span)
        one_round = (ir.Let(own, place, span), *self.uniforms.copied(loop.body[:-1], {stride.counter: counter}))
        limit = least(build.convert(stop, wide, span), ir.Const(Scalar.INT32.highest, wide, span))
        end = build.binary(BinaryOp.ADD, base, build.convert(threads.axes[0].end, wide, span), span, plain=True)
        is_whole_round = build.all_of(
            [
                build.binary(BinaryOp.GREATER_EQUAL, base, build.zero(wide, span), span),
                build.binary(BinaryOp.LESS_EQUAL, end, limit, span),
            ],
            span,
        )
        onward = build.binary(BinaryOp.ADD, base, build.convert(step, wide, span), span, plain=True)
        body = (
            ir.Let(round_start, build.convert(base, Scalar.INT32, span), span),
            *self.spread(one_round, threads),
            ir.Assign(base.var, (), onward, span),
        )
        out.close(ir.While(is_whole_round, body, span))
        rest = build.binary(BinaryOp.ADD, base, build.convert(thread, wide, span), span, plain=True)
        out.add(ir.Assign(stride.counter, (), build.convert(rest, build.scalar_type(stride.step), span), span))
        out.add(loop)
        self._moved += 1
        return True

    def _under_mask(self, loop: ir.While, out: _Sequence) -> bool:
        """Runs the loop for one gang of threads after another, each time until none of them is left in it."""
        if not out.threads.is_whole:
            return False
        span, shape, lanes = loop.span, self._shape, out.threads
        loop = self._with_positions_kept(loop, out)
        gang = build.read(ir.Var("gang", Scalar.INT32, span), span)
        if lanes.gang is None:
            first = index_operation(gang, "*", _GANG, span)
            is_even = isinstance(shape.count, ir.Const) and shape.count.value % _GANG == 0
            count: ir.Expr = build.int32(_GANG, span)
            lanes = shape.lanes(
                Gang(first, _GANG), count if is_even else least(index_operation(shape.count, "-", first, span), count)
            )
        live, left = ir.Var("live", Scalar.BOOL, span), ir.Var("left", Scalar.INT32, span)
        is_live, any_left, zero = build.read(live, span), build.read(left, span), build.int32(0, span)
        self.uniforms.scalars.update(dict.fromkeys((gang.var, left), lanes))
        one_round = (
            ir.Assign(live, (), build.binary(BinaryOp.AND, is_live, loop.condition, span), span),
            ir.If(is_live, without_breaks(loop.body, live), (), span),
            ir.Assign(
                left,
                (),
                index_operation(any_left, "lor", build.select(is_live, build.int32(1, span), zero, span), span),
                span,
            ),
        )
        rounds = (ir.Assign(left, (), zero, span), out.phase(Phase(lanes, one_round)))
        code = (
            out.phase(Phase(lanes, (ir.Let(live, build.boolean(True, span), span),))),
            ir.Let(left, build.int32(1, span), span),
            ir.While(build.binary(BinaryOp.NOT_EQUAL, any_left, zero, span), rounds, span),
        )
        gangs = index_operation(index_operation(shape.count, "+", _GANG - 1, span), "/", _GANG, span)
        out.close(*code if out.threads.gang else (counted_loop(gang.var, gangs, code),))
        self._moved += 1
        return True

    def _with_positions_kept(self, loop: ir.While, out: _Sequence) -> ir.While:
        """A gang has to divide to find its threads' positions, so they are worked out before the loop."""
        kept: dict[ir.Expr, ir.Expr] = {}

        def from_storage(expr: ir.Expr) -> ir.Expr:
            is_position = isinstance(expr, ir.Position) and expr.place in THREAD_PLACES
            if not is_position and not (isinstance(expr, ir.Read) and expr.var in self.uniforms.recomputed):
                return expr
            if expr not in kept:
                kept[expr] = named(expr, expr.var.name if isinstance(expr, ir.Read) else "position", out.open)
            return kept[expr]

        (changed,) = walk.rewrite_block((loop,), from_storage)
        assert isinstance(changed, ir.While)
        return changed


def _last_uses(body: ir.Block) -> dict[ir.Symbol, int]:
    """For each symbol, the position of the last statement of a block that mentions it, at any depth."""
    return {
        symbol: position
        for position, statement in enumerate(body)
        for inner in walk.statements((statement,))
        for symbol in symbols_in(inner)
    }

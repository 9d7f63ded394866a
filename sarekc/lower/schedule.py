"""Collects a pipeline as it is lowered: its steps, its temporaries, and what a launcher must test first."""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from itertools import takewhile

from sarekc.diagnostics import limits
from sarekc.diagnostics.diagnostic import CompileError, Note, error
from sarekc.diagnostics.span import LibraryCall, Round, Span
from sarekc.frozen import frozen
from sarekc.ir import build, paths, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import DIVISIONS, BinaryOp
from sarekc.lower import budget
from sarekc.lower.context import Context
from sarekc.lower.emitter import NeedsRunTime
from sarekc.lower.requirements import Requirements
from sarekc.lower.values import Site

_LONGEST_WITH_OWN_KERNELS = 16
"""The most rounds of an unrolled loop that makes kernels on the spot, since each round may make new ones."""


class _Rounds(Enum):
    """What a constant loop's rounds are like, if the host runs it. Only if they are alike do a few predict the rest.

    A wrong prediction would not change a result, but a host that reads version 1 of the manifest cannot run a loop.
    """

    ALIKE = auto()
    UNEQUAL = auto()
    ONLY_UNROLLED = auto()


@frozen
class _Mark:
    """How much of each part of a schedule there was at some point."""

    steps: int
    launches: int
    temporaries: int
    checks: int
    requirements: int
    own_launches: int
    steps_left: int
    budget_left: int
    births: int
    changes: int


class Schedule:
    """The pipeline so far. Its steps are in the emitter, which keeps those of each branch and loop apart.

    `launches` counts them in source order, and `own_launches` counts those of kernels that were made on the spot.
    """

    def __init__(self, cx: Context) -> None:
        self._cx = cx
        self.requirements = Requirements(cx)
        self.launches = 0
        self.own_launches = 0
        self._refundable = cx.budget.allowance
        # Each of these stands with the counter of the loop that it belongs to, or None.
        self._temporaries: list[tuple[ir.Var | None, ir.Temporary]] = []
        self._checks: list[tuple[ir.Var | None, ir.SizeCheck]] = []

    @property
    def temporaries(self) -> tuple[ir.Temporary, ...]:
        return tuple(temporary for _, temporary in self._temporaries)

    def add_launch(self, launch: ir.Launch) -> None:
        self._cx.out.steps.append(launch)
        self.launches += 1

    def add_branch(self, condition: ir.Expr, then: Sequence[ir.Step], otherwise: Sequence[ir.Step], span: Span) -> None:
        self._limit_depth(span)
        if not then:
            condition, then, otherwise = build.negation(condition), otherwise, then
        condition = self._cx.host_expr(condition, span)
        self._cx.out.steps.append(ir.Branch(condition, tuple(then), tuple(otherwise), span))

    def _limit_depth(self, span: Span) -> None:
        if len(self._cx.out.path) >= limits.MAX_PIPELINE_DEPTH:
            message = f"a pipeline's loops and branches can be nested at most {limits.MAX_PIPELINE_DEPTH} deep"
            raise error("limit", message, span, "each `else if` and each case of a `match` is a level")

    def add_temporary(self, vector: ir.Memory, length: ir.Expr, is_zeroed: bool) -> None:
        """The host sizes all temporaries before it runs any loop, so a length cannot wait for a counter."""
        cx, path, span = self._cx, self._cx.out.path, vector.span
        counters = {gate.counter for gate in path}
        for counter in counters.intersection(walk.reads([length])):
            assert counter is not None
            message = f"the length of a temporary cannot depend on `{counter.name}`, which changes at run time"
            hint = "make it as long as any round needs, and take a `Vector.sub` of it"
            if isinstance(span, LibraryCall):
                message = f"the length of this `{span.callee}` cannot depend on `{counter.name}`, a run-time counter"
                hint = "it decides the size of the call's workspace; use the longest length, and pad the elements"
            raise error("not-on-host", message, span, hint, [Note("the loop is here", counter.span)])
        cx.temporaries[vector] = length
        conditions = [cx.host_expr(gate.condition, span) for gate in path]
        known = list(takewhile(lambda condition: counters.isdisjoint(walk.reads([condition])), conditions))
        if len(known) < len(conditions):
            # Only the rounds can tell whether it is made, so they test the length, and the host's own never fails.
            loop, inner = paths.hoisted(length, path)
            check = ir.SizeCheck("length", vector.name, cx.host_expr(paths.if_reached(inner, length), span))
            self._checks.append((loop, check))
            length = _never_refused(length)
        length = cx.host_expr(paths.if_reached(known, length), span)
        self._temporaries.append((paths.innermost_counter(path), ir.Temporary(vector, length, is_zeroed)))

    def add_loop(
        self, first: ir.Expr, last: ir.Expr, body: Callable[[ir.Expr], None], site: Site, descending: bool
    ) -> None:
        """A loop between constants is unrolled, unless it turns out to be too long for that."""

        def keep() -> None:
            self._add_run_time_loop(first, last, body, site, descending)

        if not (isinstance(first, ir.Const) and isinstance(last, ir.Const)):
            keep()
            return
        cx, start, step = self._cx, self._mark(), -1 if descending else 1
        rounds, verdict = (int(last.value) - int(first.value)) * step + 1, None
        for done in range(1, rounds + 1):
            cx.spend(site.span)
            value = int(first.value) + step * (done - 1)
            with cx.out.inside(Round(site.span, _counter_name(site), done, value)):
                body(ir.Const(value, first.type, site.span))
            makes_kernels = rounds > _LONGEST_WITH_OWN_KERNELS and self.own_launches > start.own_launches
            allowances = ((start.budget_left, cx.budget.left), (start.steps_left, cx.out.steps_left))
            is_spent = done < rounds and any(16 * left < was for was, left in allowances)
            if not (makes_kernels or is_spent or any(_will_run_out(*each, done, rounds) for each in allowances)):
                continue
            verdict = verdict or self._trial(keep)
            if verdict is _Rounds.ALIKE or (verdict is _Rounds.UNEQUAL and (makes_kernels or is_spent)):
                # The rounds so far are discarded, which cannot undo what they did to the variables outside the loop.
                if min(cx.out.changed[start.changes :], default=start.births + 1) > start.births:
                    self._refund(start.budget_left - cx.budget.left)
                    self._go_back_to(start)
                    keep()
                    return
                verdict = _Rounds.ONLY_UNROLLED

    def _trial(self, keep: Callable[[], None]) -> _Rounds:
        """Lowers a loop as one that the host runs, and discards that."""
        cx = self._cx
        mark, diagnostics = self._mark(), dict(cx.diagnostics)
        try:
            keep()
            loops = [step for step in cx.out.steps[mark.steps :] if isinstance(step, ir.Loop)]
            return _Rounds.UNEQUAL if any(map(_counter_decides_steps, loops)) else _Rounds.ALIKE
        except budget.OutOfStepsError:
            raise
        except (NeedsRunTime, CompileError):
            return _Rounds.ONLY_UNROLLED
        finally:
            self._go_back_to(mark)
            cx.diagnostics.clear()
            cx.diagnostics.update(diagnostics)

    def _refund(self, steps: int) -> None:
        """Gives back the steps of discarded rounds. The total is limited, so that lowering takes a bounded time."""
        steps = min(steps, self._refundable)
        self._refundable -= steps
        self._cx.budget.left += steps

    def _add_run_time_loop(
        self, first: ir.Expr, last: ir.Expr, body: Callable[[ir.Expr], None], site: Site, descending: bool
    ) -> None:
        cx, span, start = self._cx, site.span, self._mark()
        self._limit_depth(span)
        cx.budget.charge(budget.LAUNCH, span)
        first, last = cx.host_expr(first, span), cx.host_expr(last, span)
        counter = ir.Var(_counter_name(site) or "round", first.type, span)
        gate = paths.loop_gate(counter, first, last, descending, span)
        with cx.out.behind(gate) as steps, cx.out.block(), cx.out.inside(Round(span, _counter_name(site))):
            body(build.read(counter, span))
        fresh = tuple(each.memory for loop, each in self._temporaries[start.temporaries :] if loop is counter)
        checks = tuple(check for loop, check in self._checks[start.checks :] if loop is counter)
        requires = self.requirements.in_order(counter, start.requirements)
        if steps or requires or checks:
            cx.out.steps.append(ir.Loop(counter, first, last, descending, tuple(steps), span, fresh, requires, checks))

    def _mark(self) -> _Mark:
        out, sizes = self._cx.out, (len(self._temporaries), len(self._checks), len(self.requirements))
        left, variables = (out.steps_left, self._cx.budget.left), (out.births, len(out.changed))
        return _Mark(len(out.steps), self.launches, *sizes, self.own_launches, *left, *variables)

    def _go_back_to(self, mark: _Mark) -> None:
        for _, temporary in self._temporaries[mark.temporaries :]:
            del self._cx.temporaries[temporary.memory]
        del self._cx.out.steps[mark.steps :], self._temporaries[mark.temporaries :], self._checks[mark.checks :]
        self.launches, self.own_launches, self._cx.out.steps_left = mark.launches, mark.own_launches, mark.steps_left
        self.requirements.keep_first(mark.requirements)


def _counter_name(site: Site) -> str | None:
    return None if site.name == "_" else site.name


def _will_run_out(allowance: int, left: int, done: int, rounds: int) -> bool:
    """The first rounds may pay for copies of kernels that the others share, so a quarter must have been spent."""
    spent = allowance - left
    return 4 * spent > allowance and spent * (rounds - done) > left * done


def _counter_decides_steps(loop: ir.Loop) -> bool:
    conditions = (step.condition for step in ir.every_step(loop.body) if isinstance(step, ir.Branch))
    ends = (end for step in ir.every_step(loop.body) if isinstance(step, ir.Loop) for end in (step.first, step.last))
    return loop.counter in walk.reads([*conditions, *ends])


def _never_refused(length: ir.Expr) -> ir.Expr:
    """A formula that equals `length` wherever that is valid, and that never divides by zero and is never negative."""

    def total(part: ir.Expr) -> ir.Expr:
        if not (isinstance(part, ir.Binary) and part.op in DIVISIONS and part.type.is_integer):
            return part
        span, zero, one = part.span, build.zero(part.type, part.span), ir.Const(1, part.type, part.span)
        divisor = build.select(build.binary(BinaryOp.EQUAL, part.right, zero, span), one, part.right, span)
        return build.binary(part.op, part.left, divisor, span)

    safe, span = walk.rewrite(length, total), length.span
    if isinstance(safe, (ir.Length, ir.Measure)):
        return safe
    return paths.if_reached([build.binary(BinaryOp.GREATER, safe, build.int32(0, span), span)], safe)

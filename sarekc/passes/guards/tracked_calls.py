"""Follows missing values through pure functions, so that a call means what its body would mean in its place.

Most functions need all of their arguments, and are simply not called if one is missing. One that may do without some,
such as `let pick c a b = if c then a else b`, gets a copy that takes a flag for each test, and returns flags with
its result.
"""

from collections.abc import Sequence
from typing import NamedTuple

from sarekc.diagnostics import limits
from sarekc.diagnostics.diagnostic import error
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.types import Member, Record, Scalar
from sarekc.passes.guards.tracked_statements import FlagPlan, StatementTracker
from sarekc.passes.guards.tracked_values import Tracked
from sarekc.passes.guards.validity import OWN_BOUND_HINT, Tests, Validity, all_tests, map_tests


class _Summary(NamedTuple):
    """What a function returns for arguments of given validities, whose tests are numbered from 0.

    `result` may also mention tests with higher numbers, which are listed in `own_tests`. `flagged` is the copy of the
    function that returns the outcome of each of those after its value.
    """

    result: Validity
    own_tests: list[int]
    flagged: ir.Function


Summaries = dict[tuple[ir.Function, tuple[Validity, ...]], _Summary]


class CallTracker(StatementTracker):
    """A tracker that also follows missing values into the functions that a body calls."""

    def __init__(self, plan: FlagPlan, summaries: Summaries, traps_nan: bool) -> None:
        super().__init__(plan, traps_nan)
        self._summaries, self._traps_nan = summaries, traps_nan

    def call(self, call: ir.Call, arguments: Sequence[Tracked]) -> Tracked:
        span, needed = call.span, all_tests(argument.validity for argument in arguments)
        given = sorted(needed)
        numbers = {test: number for number, test in enumerate(given)}
        renumbered = (map_tests(argument.validity, lambda tests: _renumbered(tests, numbers)) for argument in arguments)
        summary = self._summary(call, tuple(renumbered))
        outside = dict(enumerate(given))
        if not summary.own_tests:
            validity = map_tests(summary.result, lambda tests: _renumbered(tests, outside))
            if validity == needed or not self.speculation.is_unsafe_function(call.function):
                return self.rebuilt(call, arguments, validity)
        passed = (*map(self.safe, arguments), *(self.holds(frozenset({test}), span) for test in given))
        result = ir.Var("result", summary.flagged.result, span)
        self.out.append(ir.Let(result, ir.Call(summary.flagged, passed, result.type, span), span))
        for position, number in enumerate(summary.own_tests, 1):
            [outside[number]] = self.test_of(build.field(build.read(result, span), position, span))
        value = build.field(build.read(result, span), 0, span)
        return Tracked(value, map_tests(summary.result, lambda tests: _renumbered(tests, outside)))

    def _summary(self, call: ir.Call, arguments: tuple[Validity, ...]) -> _Summary:
        key = (call.function, arguments)
        if key not in self._summaries:
            if len(self._summaries) >= limits.MAX_GUARDED_CALLS:
                message = f"values that may be past an end reach helpers in more than {limits.MAX_GUARDED_CALLS:,} ways"
                raise error("limit", message, call.span, OWN_BOUND_HINT)
            plan = FlagPlan()
            self._summaries[key] = plan.repeat_until_stable(
                lambda: CallTracker(plan, self._summaries, self._traps_nan).summarise(*key)
            )
        return self._summaries[key]

    def summarise(self, function: ir.Function, arguments: tuple[Validity, ...]) -> _Summary:
        span = function.span
        flags = [ir.Var("has_argument", Scalar.BOOL, span) for _ in all_tests(arguments)]
        for flag in flags:
            self.test_of(build.read(flag, span))
        for parameter, validity in zip(function.parameters, arguments, strict=True):
            self.variables.set(parameter, validity)
        value = ir.Var("value", function.result, span, is_temporary=True)
        body, changes = self.nested((ir.Let(value, None, span), *_assigning(function.body, value)))
        own_tests = sorted(test for test in all_tests([changes[value]]) if test >= len(flags))
        names = ["has_value"] if len(own_tests) == 1 else [f"has_part_{number}" for number in range(len(own_tests))]
        members = [Member("value", function.result), *(Member(name, Scalar.BOOL) for name in names)]
        record = Record(f"{function.name}_result", f"the result of {function.name}", tuple(members))
        parts = (build.read(value, span), *(self.holds(frozenset({test}), span) for test in own_tests))
        body.append(ir.Return(ir.MakeRecord(parts, record, span), span))
        parameters = (*function.parameters, *flags)
        flagged = ir.Function(f"{function.name}_at_edge", parameters, record, tuple(body), function.modes, span)
        return _Summary(changes[value], own_tests, flagged)


def _renumbered(tests: Tests, numbers: dict[int, int]) -> Tests:
    return frozenset(numbers[test] for test in tests)


def _assigning(body: ir.Block, result: ir.Var) -> ir.Block:
    """Turns each `Return` into an assignment. One can only end a body, or a branch of its last statement."""
    *steps, last = body
    if isinstance(last, ir.Return) and last.value is not None:
        return (*steps, ir.Assign(result, (), last.value, last.span))
    return (*steps, walk.map_blocks(last, lambda branch: _assigning(branch, result)))

"""Follows a pipeline's loops for the values that `--generate` tries, so that its call is valid and short."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from sarekc.host.evaluation import evaluate
from sarekc.ir import nodes as ir
from sarekc.ir.program import every_step
from sarekc.ir.target import DEFAULT_BLOCK

# This allows a round for each row of a generated matrix.
_MOST_ROUNDS = 300


class LoopTest:
    """A test of one of a pipeline's outermost steps, which has loops.

    `separated` puts a formula in terms of the values that are tried. `bounds` are those of the loops, and `formulas`
    has all that the test may evaluate. `rounds` counts the rounds that the last test followed.
    """

    def __init__(self, step: ir.Step, separated: Callable[[ir.Expr], ir.Expr], warp_size: int) -> None:
        self._step, self._warp_size, self.rounds = step, warp_size, 0
        loops = [each for each in every_step([step]) if isinstance(each, ir.Loop)]
        bounds = [bound for loop in loops for bound in (loop.first, loop.last)]
        conditions = [each.condition for each in every_step([step]) if isinstance(each, ir.Branch)]
        conditions += [each.condition for loop in loops for each in loop.requires]
        self._separated = {id(formula): separated(formula) for formula in (*bounds, *conditions)}
        self.bounds, self.formulas = [self._separated[id(each)] for each in bounds], list(self._separated.values())

    def obstacle(self, values: Mapping[ir.Parameter, Any]) -> ir.Requirement | ir.Step | None:
        """The first requirement that a round breaks, or the step that divides by zero or has too many rounds."""
        self.rounds = 0
        try:
            return self._first_obstacle([self._step], dict(values))
        except ZeroDivisionError:
            return self._step

    def _first_obstacle(
        self, steps: Iterable[ir.Step], values: dict[ir.Parameter, Any]
    ) -> ir.Requirement | ir.Step | None:
        def value_of(formula: ir.Expr) -> int:
            return int(evaluate(self._separated[id(formula)], values, DEFAULT_BLOCK, self._warp_size))

        for step in steps:
            if isinstance(step, ir.Branch):
                if found := self._first_obstacle(step.then if value_of(step.condition) else step.otherwise, values):
                    return found
            elif isinstance(step, ir.Loop):
                low, high = map(value_of, (step.last, step.first) if step.descending else (step.first, step.last))
                if self.rounds + high - low >= _MOST_ROUNDS:
                    return step
                for counter in range(low, high + 1):
                    values[step.counter] = counter
                    self.rounds += 1
                    broken = next((each for each in step.requires if not value_of(each.condition)), None)
                    if found := broken or self._first_obstacle(step.body, values):
                        return found
        return None

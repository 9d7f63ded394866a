"""Limits the work of lowering each kernel, pipeline and constant, so that compile time stays bounded.

Counting emitted expressions is not enough, because it misses speculative work that lowering discards. All work is
therefore also charged here, in steps. A step is roughly the time to evaluate one expression. Work that takes longer, or
that grows with the size of a value or of the source, costs more. Where an item costs less than a step, the caller
divides the number of items.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from sarekc.diagnostics import limits
from sarekc.diagnostics.diagnostic import CompileError, Diagnostic
from sarekc.diagnostics.span import Span

CALL = 2
TRIAL = 5
"""The cost of testing whether a call can be evaluated at compile time, or kept as a function."""
UNFOLDING = 8
"""The extra cost of a call of a recursive function."""
BRANCH = 14
CHOICE = 18
"""The extra cost of a branch between functions chosen at run time, each arm of which holds a whole call."""
PART = 4
"""The cost of one part of a pattern, of a comparison, or of an explicit record, tuple or variant."""
HOISTED = 3
"""The cost of each statement in a branch from which a closure or an array escapes."""
SHUFFLE = 60
"""The cost of one part of a shuffled value. Every case of a variant counts, since another lane may hold any of them."""
VIEW = 40
"""The cost of making a view, with the test that it lies inside its source."""
TILE = 500
"""The cost of a call of `Tile` that becomes one loop on every target."""
TILE_EXCHANGE = 5_000
"""The cost of a load, a store, a reduction or a product of tiles, each of which becomes some fifty lines."""
REDUCED_STATEMENT = 600
"""The cost of each statement of a reduction's function, which is written out once for each stage."""
NEW_TYPE = 60
CONDITION_PART = 30
"""The cost of one node of a condition that a launch adds to its pipeline. Every launcher writes those out as trees."""
LAUNCH = 150
"""The cost of a launch or a temporary in a pipeline."""
OWN_KERNEL = 3_000
"""The extra cost of a kernel that a pipeline makes on the spot, which every target then prints and every host binds."""


class OutOfStepsError(CompileError):
    """A step limit was exceeded. Reaching one takes seconds, so lowering stops after it reports the first."""

    def __init__(self, message: str, span: Span, hint: str) -> None:
        super().__init__([Diagnostic("limit", message, span, hint)])


class Budget:
    """The steps that remain for the current definition. Once they have run out, every further charge fails."""

    def __init__(self, source_characters: int) -> None:
        # Work proportional to the source is not a blow-up, so a long file gets a larger allowance.
        self.allowance = limits.MAX_DEFINITION_STEPS + limits.STEPS_PER_CHARACTER * source_characters
        self.left = self.allowance

    @contextmanager
    def definition(self) -> Iterator[None]:
        """Gives a definition its own allowance, so that a file may have many large definitions.

        A definition that fails is charged to the enclosing one. Otherwise the time of many failures, or of retries of
        one, would not be counted.
        """
        outer, self.left = self.left, self.allowance
        try:
            yield
        except BaseException:
            self.left -= self.allowance - outer
            raise
        self.left = outer

    def charge(self, steps: int, span: Span) -> None:
        self.left -= steps
        if self.left < 0:
            message = f"expanding this at compile time takes more than {self.allowance:,} steps"
            hint = "something here multiplies, such as helpers that each use the last twice; use a loop or a vector"
            raise OutOfStepsError(message, span, hint)

"""Counts the work of lowering each kernel, pipeline and constant, so that none can keep the compiler busy for long.

A count of expressions is not enough, because it misses the trials that lowering makes and throws away. So everything is
also charged here, in steps. A step is about the time that one expression takes to evaluate, and whatever takes longer,
or grows with the size of a value or of the text, costs more. Where a part costs less than a step, its count is divided.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from sarekc.diagnostics import limits
from sarekc.diagnostics.diagnostic import CompileError, Diagnostic
from sarekc.diagnostics.span import Span

CALL = 2
TRIAL = 5
"""To see whether a call can be computed now, or kept as a function."""
UNFOLDING = 8
"""What a call of a recursive function costs besides."""
BRANCH = 14
CHOICE = 18
"""What a branch between functions chosen at run time costs besides, since each holds a whole call."""
PART = 4
"""One part of a pattern, of a comparison, or of a record, tuple or variant that is written out."""
HOISTED = 3
"""One statement of a branch that a closure or an array leaves."""
SHUFFLE = 60
"""One part of a shuffled value. Every case of a variant counts, since another lane may hold any of them."""
NEW_TYPE = 60
HOST_PART = 30
"""One part of a formula, which fusion, the manifest and the header each go through."""
LAUNCH = 150
"""A launch or a temporary."""


class OutOfStepsError(CompileError):
    """A limit on steps is passed. To find that took seconds, so lowering ends with the first that it reports."""

    def __init__(self, message: str, span: Span, hint: str) -> None:
        super().__init__([Diagnostic("limit", message, span, hint)])


class Budget:
    """The steps that are left for the current definition. Once they have run out, every further charge fails."""

    def __init__(self, source_characters: int) -> None:
        # Work in proportion to the text is no multiplication, so a long file gets more.
        self.allowance = limits.MAX_DEFINITION_STEPS + limits.STEPS_PER_CHARACTER * source_characters
        self.left = self.allowance

    @contextmanager
    def definition(self) -> Iterator[None]:
        """Gives a definition an allowance of its own, so that a file may have many large ones.

        One that fails is charged to what is around it. Otherwise many failures, or retries of one, would add up unseen.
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

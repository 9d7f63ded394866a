"""Where HIP's printer differs from the C family's: a warp of 32 lanes may be one half of a wavefront."""

import re

from sarekc.backends.printer.expressions import Expressions
from sarekc.backends.printer.names import Namer
from sarekc.backends.printer.precedence import Code, call, infix, prefix
from sarekc.backends.printer.statements import Statements
from sarekc.ir import nodes as ir
from sarekc.ir.operators import VoteOp
from sarekc.ir.types import Type

# The runtime has thousands of such names, and each release adds more.
RUNTIME_PREFIX = re.compile(r"(make_|i)?hip(rtc)?[A-Z]")


class HipNamer(Namer):
    def stem(self, name: str, at_file_scope: bool) -> str:
        stem = super().stem(name, at_file_scope)
        return f"my_{stem}" if RUNTIME_PREFIX.match(stem) else stem


class HipExpressions(Expressions):
    def aliasing_type(self, chunk: Type) -> str:
        """HIP's short vectors are ordinary structs, to which clang applies C++'s rules of aliasing."""
        return self.scalars.support("memory", "aliasing_type", f"aliasing_{chunk}", type=self.types.name(chunk))


class HipStatements(Statements):
    @property
    def _is_in_halves(self) -> bool:
        return isinstance(self.routine.code, ir.Kernel) and self.routine.code.warp == 32

    def warp_barrier(self, vectors: bool) -> None:
        self.perform(call(self.scalars.support("warps", "warp_barrier", "warp_barrier")))

    def shuffle(self, shuffle: ir.Shuffle) -> Code:
        if not self._is_in_halves:
            return super().shuffle(shuffle)
        return call("__shfl", self.code(shuffle.value), self.code(shuffle.operand), Code("32"))

    def vote(self, vote: ir.Vote) -> Code:
        if not self._is_in_halves and vote.op is not VoteOp.MATCH_BYTE:
            return super().vote(vote)
        ballot, condition = self.scalars.support("warps", "ballot_of_32", "ballot_of_32"), self.code(vote.condition)
        if vote.op is VoteOp.MATCH_BYTE:
            return call(self.scalars.support("warps", "match_byte", "match_byte", ballot=ballot), condition)
        if vote.op is VoteOp.ALL:
            return infix(call(ballot, prefix("!", condition)), "==", Code("0"))
        return infix(call(ballot, condition), "!=", Code("0")) if vote.op is VoteOp.ANY else call(ballot, condition)

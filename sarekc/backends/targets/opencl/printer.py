"""Where OpenCL's printer differs from the C family's: each warp operation is a support function.

Such a function uses the device's own warps where the preprocessor finds some, and else emulates them in local memory.
"""

from sarekc.analysis.facts import uses_warps
from sarekc.backends.output import Feature
from sarekc.backends.printer.kernels import KernelPrinter
from sarekc.backends.printer.lines import file_name
from sarekc.backends.printer.precedence import Code, call, prefix
from sarekc.backends.printer.statements import Statements
from sarekc.backends.targets.opencl.phases import may_loop_in_a_phase
from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.operators import VoteOp
from sarekc.ir.types import Scalar

_EXCHANGE = "exchange"


class OpenClStatements(Statements):
    @property
    def _kernel(self) -> ir.Kernel:
        return self.routine.facts.kernel

    @property
    def _may_emulate_rows(self) -> bool:
        """Drivers may cut each row of a block into warps of its own. Rows that are not whole warps then emulate."""
        kernel = self._kernel
        may_have_rows = kernel.block is None or kernel.block[1:] != (1, 1)
        return may_have_rows and kernel.divergent_warp_operation is None and kernel.warp is None

    def warp_barrier(self, vectors: bool) -> None:
        self.perform(call(self._function("warp_barrier")))

    def shuffle(self, shuffle: ir.Shuffle) -> Code:
        type_, function = build.scalar_type(shuffle.value), self._function("shuffle")
        if type_ is not Scalar.UINT32:
            stem = f"shuffle_{type_}{self._suffix()}"
            function = self.scalars.support("warps", "shuffle_words", stem, type=type_, word=function)
        return call(function, self.code(shuffle.value), self.code(shuffle.operand), self._exchange())

    def vote(self, vote: ir.Vote) -> Code:
        function = self._function({VoteOp.BALLOT: "ballot", VoteOp.MATCH_BYTE: "match_byte"}.get(vote.op, "vote_any"))
        if vote.op is VoteOp.ALL:
            return prefix("!", call(function, self.code(build.negation(vote.condition)), self._exchange()))
        return call(function, self.code(vote.condition), self._exchange())

    def _suffix(self) -> str:
        """Tells apart the versions of a support function that the kernels of one file may need."""
        if self._may_emulate_rows:
            return "_any_block"
        return f"_{self._kernel.warp}_wide" if self._kernel.warp else ""

    def _function(self, macro: str) -> str:
        support = self.scalars.support
        thread = support("warps", "thread_index", "thread_index")
        any_width = support("warps", "warp_size", "warp_size") if self._may_emulate_rows else None
        if self._may_emulate_rows:
            self.file.needs.add("row_test")
        values = {"width": self._kernel.warp, "any_width": any_width, "thread": thread}
        if macro in ("shuffle", "match_byte"):
            values["wait"] = support("warps", "exchange_barrier", "exchange_barrier")
        return support("warps", macro, macro + self._suffix(), **values)

    def _exchange(self) -> Code:
        return Code(self.file.once(_EXCHANGE, lambda: self.file.namer.generated(_EXCHANGE)))


class OpenClKernelPrinter(KernelPrinter):
    def template_values(self, entry: str) -> dict[str, object]:
        """`exchange` names the local array, with a word for each thread, through which warps are emulated."""
        kernel, file = self.kernel, self.file
        divergent = kernel.divergent_warp_operation if uses_warps(kernel) else None
        if divergent is not None:
            file.features.add(Feature.NATIVE_WARPS)
        exchange = kernel.inventory.has(ir.Shuffle, ir.Vote) and file.once(_EXCHANGE, str)
        place = divergent and f"{file_name(divergent)}:{divergent.line}"
        if plain_loops := may_loop_in_a_phase(kernel):
            file.needs.add("plain_loops")
        return super().template_values(entry) | {"exchange": exchange, "divergent": place, "plain_loops": plain_loops}

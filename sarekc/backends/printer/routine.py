"""What the printer knows about the function or kernel that it is in."""

from collections import Counter
from functools import cached_property

from sarekc.analysis.access import accesses
from sarekc.analysis.kernel_facts import KernelFacts
from sarekc.backends.printer.names import Scope
from sarekc.host.abi import Size
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.operators import Place


class Routine:
    """One function or kernel, with the names that its symbols have been given.

    `stored` are the parameters that arrive as memory holds them, so that a bool is an int32. `places` are the positions
    that have been read.
    """

    def __init__(self, code: ir.Kernel | ir.Function, scope: Scope) -> None:
        self.code = code
        self.mode = code.modes.fp
        self.scope = scope
        self.names: dict[ir.Symbol, str] = {}
        self.sizes: dict[Size, str] = {}
        self.stored: set[ir.Var] = set()
        self.places: set[Place] = set()

    @cached_property
    def facts(self) -> KernelFacts:
        assert isinstance(self.code, ir.Kernel), "a function touches no vector or shared array"
        return KernelFacts(self.code)

    @cached_property
    def reads(self) -> Counter[ir.Var]:
        return Counter(read.var for read in self.code.inventory.of(ir.Read))

    @cached_property
    def unread(self) -> frozenset[ir.Symbol]:
        """The symbols that a compiler would warn about, which are those that the simplifier cannot remove.

        A variable that is read only to update itself counts as unread, as it does for clang.
        """
        inventory = self.code.inventory
        results = {each.result for each in inventory.of(ir.Native, ir.Instruction) if each.result is not None}
        candidates = results | {each.element for each in inventory.of(ir.MmaMap)}
        updates = Counter(
            var
            for assignment in inventory.of(ir.Assign)
            if assignment.var in candidates
            for var in walk.reads([assignment.value])
            if var is assignment.var
        )
        arrays = [memory for memory, access in accesses(self.code).items() if memory.length and not access.reads]
        return frozenset([*(var for var in candidates if self.reads[var] == updates[var]), *arrays])

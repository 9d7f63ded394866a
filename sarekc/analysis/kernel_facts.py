"""What a target must know about a kernel's memory in order to declare it."""

from functools import cached_property

from sarekc.analysis.access import access_sets, direct_accesses
from sarekc.analysis.shared_layout import SharedLayout
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.operators import Scope, Space


class KernelFacts:
    """The facts about one kernel, each worked out once. A view counts as its vector."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self.kernel = kernel
        self.access = access_sets(kernel)
        self.shared = SharedLayout(kernel)
        self.has_device_fence = any(fence.scope is Scope.DEVICE for fence in kernel.inventory.of(ir.Fence))

    @cached_property
    def exchanged(self) -> frozenset[ir.Memory]:
        """The vectors through which one thread may see, or overwrite, what another wrote."""
        inventory = self.kernel.inventory
        written = frozenset(vector for vector, access in self.access.items() if access.writes)
        if inventory.has(ir.Fence) or any(not native.primitive.is_builtin for native in inventory.of(ir.Native)):
            return written
        return written & _Phases(self.kernel.body).straddling if inventory.has(ir.Barrier) else frozenset()

    def is_read_only(self, memory: ir.Memory) -> bool:
        return memory.space is Space.VECTOR and not self.access[memory.storage].writes


class _Phases:
    """Finds the memories that are touched on both sides of a barrier, or in a loop that has one."""

    def __init__(self, body: ir.Block) -> None:
        self.touched: dict[ir.Memory, int] = {}
        self.straddling: set[ir.Memory] = set()
        self._barriers = 0
        self._block(body)

    def _block(self, block: ir.Block) -> set[ir.Memory]:
        found: set[ir.Memory] = set()
        for statement in block:
            before = self._barriers
            self._barriers += isinstance(statement, ir.Barrier)
            own = {memory.storage for memory, _ in direct_accesses(statement)}
            for expr in walk.expressions(statement):
                own.update(part.memory.storage for part in walk.subexpressions(expr) if isinstance(part, ir.Load))
            self.straddling.update(memory for memory in own if self.touched.setdefault(memory, before) != before)
            if isinstance(statement, ir.If) and statement.otherwise:
                own |= self._either(statement)
            else:
                for inner in walk.blocks(statement):
                    own |= self._block(inner)
            if isinstance(statement, (ir.For, ir.While)) and self._barriers != before:
                self.straddling |= own
            found |= own
        return found

    def _either(self, branch: ir.If) -> set[ir.Memory]:
        """A barrier in one side does not stand between that side and the other."""
        start = dict(self.touched), self._barriers
        found = self._block(branch.then)
        touched, barriers = self.touched, self._barriers
        self.touched, self._barriers = start
        found |= self._block(branch.otherwise)
        self.touched |= {memory: min(first, self.touched.get(memory, first)) for memory, first in touched.items()}
        self._barriers = max(self._barriers, barriers)
        return found

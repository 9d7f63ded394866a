"""What a target must know about a kernel's memory in order to declare it."""

from collections.abc import Iterator
from functools import cached_property

from sarekc.analysis.access import access_sets, symbols_in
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
        has_barrier = any(map(_is_barrier, inventory.synchronising))
        return written & _Phases(self.kernel.body).straddling if has_barrier else frozenset()

    @cached_property
    def confusable(self) -> frozenset[ir.Memory]:
        """The vectors whose loads a driver may merge with those of another, and so must not be told are distinct.

        NVIDIA's CUDA 13.0 and OpenCL 580 turn `c ? o[i] : a[i]`, and any branch or loop that comes to the same, into
        one load through a chosen pointer. If either is `restrict`, they take the load for one of `a` alone, and drop or
        move the stores to `o`. See `tests/traps/test_merged_loads.py`.
        """
        inventory = self.kernel.inventory
        loaded = {load.memory.storage for load in inventory.of(ir.Load)}
        loaded.update(copy.source.storage for copy in inventory.of(ir.Copy))
        vectors = frozenset(loaded & self.access.keys())
        if not any(self.access[vector].writes for vector in vectors):
            return frozenset()
        has_other = len(vectors) > 1 or inventory.has(ir.Call) or any(each.space is Space.TABLE for each in loaded)
        return vectors if has_other and _may_choose(self.kernel) else frozenset()

    def is_read_only(self, memory: ir.Memory) -> bool:
        return memory.space is Space.VECTOR and not self.access[memory.storage].writes


def _is_barrier(statement: ir.Stmt) -> bool:
    return isinstance(statement, ir.Barrier) or statement.effects().synchronises is Scope.BLOCK


def _may_choose(kernel: ir.Kernel) -> bool:
    """Whether the path that a thread takes can decide which of two values is in a variable or a memory cell."""
    inventory = kernel.inventory
    if inventory.has(ir.Select, ir.Call) or inventory.assigned:
        return True
    if any(not each.primitive.is_builtin for each in inventory.of(ir.Intrinsic)):
        return True
    lazy = (each.right for each in inventory.of(ir.Binary) if walk.short_circuits(each))
    if any(isinstance(part, ir.Load) for operand in lazy for part in walk.subexpressions(operand)):
        return True
    written_in: dict[ir.Memory, int] = {}
    for number, run in enumerate(_straight_runs(kernel.body)):
        for statement in run:
            if walk.blocks(statement) and not (isinstance(statement, ir.If) and not statement.otherwise):
                return True
            if any(written_in.get(memory, number) != number for memory in _touched_by(statement)):
                return True
            written_in.update((memory.storage, number) for memory in statement.effects().writes)
    return False


def _straight_runs(block: ir.Block) -> Iterator[ir.Block]:
    """Its basic blocks, in the order of the text. A statement that has blocks is the last of its run."""
    start = 0
    for end, statement in enumerate(block, 1):
        if walk.blocks(statement):
            yield block[start:end]
            start = end
            for inner in walk.blocks(statement):
                yield from _straight_runs(inner)
    yield block[start:]


def _touched_by(statement: ir.Stmt) -> set[ir.Memory]:
    """The memories that the statement itself reads or writes."""
    return {symbol.storage for symbol in symbols_in(statement) if isinstance(symbol, ir.Memory)}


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
            # What both waits and touches memory is ordered as if a barrier stood on each side of it.
            self._barriers += _is_barrier(statement)
            before = self._barriers
            self._barriers += _is_barrier(statement)
            own = _touched_by(statement)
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

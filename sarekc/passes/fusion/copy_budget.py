"""Bounds the amount of code that fusion copies.

Fusion copies a kernel's body for each launch that it merges, a temporary's length for each use of it, and a launch's
arguments for each use in its grid. A loop in a pipeline multiplies all three. Fusion is never needed for the right
result, so once the budget of a file is spent, the rest of its launches stay as they were written.
"""

from collections.abc import Iterable

from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.passes.fusion.limits import MOST_COPIED_NODES

# Printing even an empty kernel, or the parameters of one member, takes as long as this many nodes.
_NODES_OF_A_KERNEL = 40
_NODES_OF_A_MEMBER = 20


class CopyBudget:
    """The number of IR nodes that fusion may still copy in one file."""

    def __init__(self) -> None:
        self.left = MOST_COPIED_NODES
        self._sizes: dict[ir.Kernel, int] = {}

    def take(self, nodes: int) -> bool:
        """Spends that many nodes if the budget has them all, and says whether it did."""
        if nodes > self.left:
            return False
        self.left -= nodes
        return True

    def take_formula(self, expr: ir.Expr) -> bool:
        """Spends the size of a formula. One that does not fit spends all the rest, since it took that long to count."""
        self.left -= walk.nodes_in(expr, max(self.left, 0))
        return self.left >= 0

    def take_bodies(self, kernels: Iterable[ir.Kernel]) -> bool:
        """Pays for one fused kernel. The first copy of each body is free, because it at most doubles the program."""
        nodes = 0
        for kernel in kernels:
            if kernel in self._sizes:
                nodes += self._sizes[kernel]
            else:
                self._sizes[kernel] = _NODES_OF_A_MEMBER + sum(1 for _ in walk.all_expressions(kernel.body))
        return nodes == 0 or self.take(nodes + _NODES_OF_A_KERNEL)

"""Makes `warp_size` a constant for a target whose warps have one width."""

from dataclasses import replace

from sarekc.analysis.facts import uses_warps
from sarekc.ir import nodes as ir
from sarekc.passes.rewriting import FunctionCache


def fix_warp_size(kernel: ir.Kernel, cache: FunctionCache | None = None, *, width: int) -> ir.Kernel:
    """The simplifier then folds `warp_size`, and all that follows from it."""
    return replace(kernel, warp=width) if kernel.warp is None and uses_warps(kernel) else kernel

"""Makes `warp_size` a constant where a target's warps, or a kernel's block, leave only one width."""

import math
from collections.abc import Sequence
from dataclasses import replace

from sarekc.analysis.facts import uses_warps
from sarekc.ir import nodes as ir
from sarekc.passes.rewriting import FunctionCache


def fix_warp_size(kernel: ir.Kernel, cache: FunctionCache | None = None, *, width: int) -> ir.Kernel:
    """The simplifier then folds `warp_size`, and all that follows from it."""
    return replace(kernel, warp=width) if kernel.warp is None and uses_warps(kernel) else kernel


def fit_warp_size(kernel: ir.Kernel, cache: FunctionCache | None = None, *, widths: Sequence[int]) -> ir.Kernel:
    """For a target that can run the narrowest of its `widths` on every device, as a part of a wider warp.

    A kernel whose fixed block is not whole warps of the widest gets the narrowest, and so is refused by no device.
    """
    suits_all = kernel.block is None or math.prod(kernel.block) % max(widths) == 0
    return kernel if suits_all and len(widths) > 1 else fix_warp_size(kernel, width=min(widths))

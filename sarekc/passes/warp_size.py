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

    A kernel whose fixed block suits only the narrowest gets that, and so is refused by no device. This goes by the
    block alone, since a host checks it for whole warps even if the simplifier has removed every warp operation.
    """
    if kernel.warp is None and suits_only_the_narrowest(kernel.block, widths):
        return replace(kernel, warp=min(widths))
    return kernel


def suits_only_the_narrowest(block: ir.Shape | None, widths: Sequence[int]) -> bool:
    return block is not None and math.prod(block) % min(widths) == 0 and math.prod(block) % max(widths) != 0

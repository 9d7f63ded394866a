"""Makes `warp_size` a constant where a target's warps, or a kernel's block, leave only one width."""

import math
from collections.abc import Sequence
from dataclasses import replace

from sarekc.analysis.facts import reads_place, uses_warps
from sarekc.ir import nodes as ir
from sarekc.ir.operators import Place
from sarekc.passes.rewriting import FunctionCache


def note_warps(kernel: ir.Kernel, cache: FunctionCache | None = None) -> ir.Kernel:
    """Runs first, since a host goes by the kernel as it was written, and the simplifier may remove a warp operation."""
    formulas = (*(kernel.grid or ()), *(each.condition for each in kernel.requires))
    if kernel.host_needs_warp_size or not (uses_warps(kernel) or reads_place(formulas, Place.WARP_SIZE)):
        return kernel
    return replace(kernel, host_needs_warp_size=True)


def fix_warp_size(kernel: ir.Kernel, cache: FunctionCache | None = None, *, width: int) -> ir.Kernel:
    """The simplifier then folds `warp_size`, and all that follows from it."""
    return replace(kernel, warp=width) if kernel.warp is None and uses_warps(kernel) else kernel


def fit_warp_size(kernel: ir.Kernel, cache: FunctionCache | None = None, *, widths: Sequence[int]) -> ir.Kernel:
    """For a target that can run the narrowest of its `widths` on every device, as a part of a wider warp.

    A kernel whose fixed block suits only the narrowest gets that, and so is refused by no device. One to which the
    width means nothing is left alone, so that no host takes the width for a requirement.
    """
    has_width = kernel.host_needs_warp_size or uses_warps(kernel)
    if has_width and kernel.warp is None and suits_only_the_narrowest(kernel.block, widths):
        return replace(kernel, warp=min(widths))
    return kernel


def suits_only_the_narrowest(block: ir.Shape | None, widths: Sequence[int]) -> bool:
    return block is not None and math.prod(block) % min(widths) == 0 and math.prod(block) % max(widths) != 0

"""Adds the guards that a kernel's bounds mode asks for. The rules are in docs/language.md, under "Bounds"."""

from dataclasses import replace

from sarekc.analysis import facts
from sarekc.ir import nodes as ir
from sarekc.ir.origins import Origins
from sarekc.ir.target import BoundsMode
from sarekc.passes.guards.every_access import guard_every_access
from sarekc.passes.guards.independent_threads import guard_independent_threads
from sarekc.passes.guards.pieces import split_copies
from sarekc.passes.rewriting import FunctionCache, transform


def add_guards(kernel: ir.Kernel, cache: FunctionCache | None = None, traps_nan: bool = False) -> ir.Kernel:
    """Takes a kernel straight from lowering. Raises `CompileError` for an access that cannot be guarded.

    A kernel that `is_one_thread` has no global id, and so no edge access. If the kernel is for an interpreter
    that `traps_nan`, float arithmetic may fault too, and is not done on a missing value, or by a statement before
    which the thread exits.
    """
    bounds, body = kernel.modes.bounds, kernel.body
    if bounds is not BoundsMode.NONE and not kernel.is_one_thread and not facts.is_cooperative(kernel):
        body = guard_independent_threads(kernel, traps_nan)
    elif bounds is BoundsMode.EDGE and not kernel.is_one_thread:
        from sarekc.passes.guards.cooperating_threads import guard_cooperating_threads

        body = guard_cooperating_threads(kernel, traps_nan)

    def finished(body: ir.Block, owner: ir.Kernel | ir.Function) -> ir.Block:
        body = split_copies(body) if owner.inventory.has(ir.Copy) else body
        return guard_every_access(body, owner) if bounds is BoundsMode.ALL else body

    return transform(replace(kernel, body=body, origins=Origins()), finished, cache)

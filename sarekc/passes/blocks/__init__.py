"""Turns the code of one thread into the code of a whole block, for a processor that runs a block on one core.

    let sum = 0.0                                   for thread = 0 to 255
    cells[thread_idx_x] <- v[global_idx_x]            each_sum[thread] <- 0.0
    barrier                                 =>        cells[thread] <- v[first_x + thread]
    for k = 0 to n - 1                              for k = 0 to n - 1
      sum := sum + cells[k]                           for thread = 0 to 255
                                                        each_sum[thread] <- each_sum[thread] + cells[k]

The body is cut into *phases*, each of which is a loop over threads. It must be cut at each barrier and warp operation.
It may be cut anywhere else, because a program has no races, and that gives the shapes that C compilers vectorise. The
exception is a kernel in which a thread may wait for another, as for a lock: that is cut only where it must be.

    threads     the sets of threads that a phase runs for       loops       which loops go outside the threads' loop
    uniforms    which values need not be kept for each thread   inlining    brings such loops out of functions
    planner     cuts the body                                   warps       shuffles and votes
    edges       guards as loop ends, and interior copies        phases      writes each phase, and keeps its state

This module loads none of them until a target runs the pass.
"""

from collections.abc import Set
from dataclasses import replace

from sarekc.analysis.facts import is_cooperative, routines_of
from sarekc.ir import nodes as ir
from sarekc.passes.exits import without_returns
from sarekc.passes.rewriting import FunctionCache, rounds_of

# Each early end nests the rest of the body one level deeper.
_MOST_RETURNS = 24


def serialise_blocks(kernel: ir.Kernel, cache: FunctionCache | None = None, *, vector_built_ins: Set[str]) -> ir.Kernel:
    """`vector_built_ins` names those that do not keep a loop from being vectorised.

    The kernel's warp size must be fixed, and its shuffles must be by an index that is within the warp. A kernel whose
    threads share nothing is left as it is if it has very many early ends, or native code, which may hold a `return`.
    """
    from sarekc.passes.blocks.inlining import with_loops_inlined
    from sarekc.passes.blocks.loops import Loops
    from sarekc.passes.blocks.phases import written_out
    from sarekc.passes.blocks.planner import plan
    from sarekc.passes.blocks.threads import BlockShape

    inventory = kernel.inventory
    has_native_code = any(not each.primitive.is_builtin for each in inventory.of(ir.Native))
    is_apart = not is_cooperative(kernel) and not kernel.shared
    if is_apart and (has_native_code or len(inventory.of(ir.Return)) > _MOST_RETURNS):
        return kernel
    shape = BlockShape(kernel)
    body = with_loops_inlined(kernel, vector_built_ins)
    prepared = replace(kernel, body=shape.with_plain_positions(without_returns(body)))
    planned = plan(prepared, shape, Loops(prepared, vector_built_ins))
    loops = (loop for routine in routines_of([kernel]) for loop in routine.inventory.of(ir.For, ir.While))
    is_even = all(isinstance(loop, ir.For) and rounds_of(loop) is not None for loop in loops)
    return replace(kernel, body=written_out(planned, shape), is_serial=True, has_even_blocks=is_even)

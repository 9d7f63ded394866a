"""Makes IR plainer to read, and cheaper for a target to compute. A program that has no fault gives the same results.

The simplifier may remove a load or a division whose value does not matter, and so a fault with it. The interpreter,
which reports faults, therefore runs IR that has not been simplified.
"""

import re
from dataclasses import replace

from sarekc.analysis.access import accesses
from sarekc.analysis.facts import has_tiles
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.passes.rewriting import FunctionCache, transform
from sarekc.passes.simplify.coalesce import coalesce
from sarekc.passes.simplify.copy_propagation import remove_copies
from sarekc.passes.simplify.dead_code import remove_dead_code
from sarekc.passes.simplify.propagation import Propagation
from sarekc.passes.simplify.temporaries import fold_temporaries
from sarekc.passes.simplify.tidy import tidy
from sarekc.passes.simplify.unrolling import limit_unrolling

# Each round is linear in the body. Real kernels need two or three, and stopping early is always correct.
_MOST_ROUNDS = 5
_JUMP = re.compile(r"\b(?:break|continue)\b")


def simplify(kernel: ir.Kernel, cache: FunctionCache | None = None) -> ir.Kernel:
    """The same object if there is nothing to do. Tiles must be lowered first, so a kernel that has any is left."""
    if has_tiles(kernel):
        return kernel
    kernel = transform(kernel, _simplify_body, cache)
    if kernel.shared and not (used := accesses(kernel)).keys() >= set(kernel.shared):
        kernel = replace(kernel, shared=tuple([memory for memory in kernel.shared if memory in used]))
    return kernel


def _has_native_jump(owner: ir.Kernel | ir.Function) -> bool:
    """Whether the user's code may jump out of a round of a loop around it. The rules here cannot see such a jump.

    The keyword may be in a macro that other native code defines.
    """
    natives = {each for each in owner.inventory.of(ir.Native) if not each.primitive.is_builtin}
    if not any(_JUMP.search(text) for each in natives for text in each.primitive.implementations.values()):
        return False
    return any(not natives.isdisjoint(walk.statements(loop.body)) for loop in owner.inventory.of(ir.For, ir.While))


def _simplify_body(body: ir.Block, owner: ir.Kernel | ir.Function) -> ir.Block:
    if _has_native_jump(owner):
        return limit_unrolling(body)
    for rounds_left in reversed(range(_MOST_ROUNDS)):
        # Folding shows the shapes that tidying looks for, and tidying makes temporaries that can be folded.
        folded = fold_temporaries(remove_copies(remove_dead_code(body)))
        tidied = tidy(folded)
        body = coalesce(tidied if tidied == folded else fold_temporaries(tidied))
        if not rounds_left:
            break
        propagation = Propagation(body, owner)
        is_settled = body == folded and not propagation.has_simplified
        body = propagation.body
        if is_settled:
            break
    return limit_unrolling(body)

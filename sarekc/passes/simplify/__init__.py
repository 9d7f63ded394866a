"""Makes IR that has run its checks plainer to read, and cheaper for a target to compute. No result changes."""

from dataclasses import replace

from sarekc.analysis.access import accesses
from sarekc.analysis.ranges import Ranges
from sarekc.ir import nodes as ir
from sarekc.passes.rewriting import FunctionCache, mark_plain, transform
from sarekc.passes.simplify.coalesce import coalesce
from sarekc.passes.simplify.copy_propagation import remove_copies
from sarekc.passes.simplify.dead_code import remove_dead_code
from sarekc.passes.simplify.temporaries import fold_temporaries
from sarekc.passes.simplify.tidy import tidy
from sarekc.passes.simplify.unrolling import limit_unrolling


def simplify(kernel: ir.Kernel, cache: FunctionCache | None = None) -> ir.Kernel:
    """The same object if there is nothing to do."""
    kernel = transform(kernel, _simplify_body, cache)
    if kernel.shared:
        used = set(accesses(kernel))
        if not used.issuperset(kernel.shared):
            kernel = replace(kernel, shared=tuple([memory for memory in kernel.shared if memory in used]))
    return kernel


def _simplify_body(body: ir.Block, owner: ir.Kernel | ir.Function) -> ir.Block:
    # Folding shows the shapes that tidying looks for, and tidying makes temporaries that can be folded.
    folded = fold_temporaries(remove_copies(remove_dead_code(body)))
    body = tidy(folded)
    if body != folded:
        body = fold_temporaries(body)
    body = limit_unrolling(coalesce(body))
    # Last, because a proof holds only where the expression now stands.
    return mark_plain(body, Ranges(body, owner).plain)

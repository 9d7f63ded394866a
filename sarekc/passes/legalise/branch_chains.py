"""Cuts a long `else if` chain into short ones in a row, since a compiler sees each link as nested in the one before.

if a then A                    let pending = true
else if b then B       =>      if pending then (pending := false; if a then A else pending := true)
else C                         if pending then (pending := false; if b then B else C)

Where every branch but the last ends in a jump, no flag is needed, and a compiler still sees that all paths return.
"""

from dataclasses import replace

from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.types import Scalar
from sarekc.passes.rewriting import FunctionCache, transform


def cut_branch_chains(kernel: ir.Kernel, cache: FunctionCache | None = None, *, longest: int = 100) -> ir.Kernel:
    def cut(block: ir.Block) -> ir.Block:
        runs = (run for each in block for run in (isinstance(each, ir.If) and _cut_chain(each, longest)) or (each,))
        return tuple([walk.map_blocks(run, cut) for run in runs])

    def change(body: ir.Block, owner: ir.Routine) -> ir.Block:
        links = sum(walk.else_if(branch) is not None for branch in owner.inventory.of(ir.If))
        return cut(body) if links >= longest else body

    return transform(kernel, change, cache)


def _cut_chain(first: ir.If, longest: int) -> ir.Block:
    """No statements for a chain that is short enough."""
    links = [first]
    while following := walk.else_if(links[-1]):
        links.append(following)
    if len(links) <= longest:
        return ()
    span, runs = first.span, [links[start : start + longest] for start in range(0, len(links), longest)]
    if all(walk.always_jumps(link.then) for link in links):
        return (*(each for run in runs[:-1] for each in _chained(run, ())), *_chained(runs[-1], links[-1].otherwise))
    pending = ir.Var("pending", Scalar.BOOL, span)
    settle, reopen = (ir.Assign(pending, (), build.boolean(value, span), span) for value in (False, True))
    chains = [*(_chained(run, (reopen,)) for run in runs[:-1]), _chained(runs[-1], links[-1].otherwise)]
    tested = (ir.If(build.read(pending, span), (settle, *chain), (), span) for chain in chains)
    return (ir.Let(pending, build.boolean(True, span), span), *tested)


def _chained(links: list[ir.If], rest: ir.Block) -> ir.Block:
    for link in reversed(links):
        rest = (replace(link, otherwise=rest),)
    return rest

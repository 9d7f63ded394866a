"""Cuts a long `else if` chain into short ones in a row, since a compiler sees each link as nested in the one before.

if a then A                    let pending = true
else if b then B       =>      if pending then (pending := false; if a then A else pending := true)
else C                         if pending then (pending := false; if b then B else C)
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
    span = first.span
    pending = ir.Var("pending", Scalar.BOOL, span)
    settle, reopen = (ir.Assign(pending, (), build.boolean(value, span), span) for value in (False, True))
    runs: list[ir.Stmt] = [ir.Let(pending, build.boolean(True, span), span)]
    for start in range(0, len(links), longest):
        run = links[start : start + longest]
        rest = run[-1].otherwise if run[-1] is links[-1] else (reopen,)
        for link in reversed(run):
            rest = (replace(link, otherwise=rest),)
        runs.append(ir.If(build.read(pending, span), (settle, *rest), (), span))
    return tuple(runs)

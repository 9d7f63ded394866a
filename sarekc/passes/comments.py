"""Puts the name of a library function, as a comment, before the code that it was inlined as.

Only a call that became loops or collective operations gets one. A shorter one reads as it stands.
"""

from dataclasses import replace

from sarekc.diagnostics.span import LibraryCall
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.passes.rewriting import FunctionCache


def comment_library_calls(kernel: ir.Kernel, cache: FunctionCache | None = None) -> ir.Kernel:
    inventory = kernel.inventory
    long_statements = (*inventory.synchronising, *inventory.of(ir.For), *inventory.of(ir.While))
    # By `id`, since a helper that is inlined twice makes two calls at one place.
    waiting = {id(each.span) for each in long_statements if isinstance(each.span, LibraryCall)}

    def commented(block: ir.Block) -> ir.Block:
        out: list[ir.Stmt] = []
        for statement in block:
            if isinstance(call := statement.span, LibraryCall) and id(call) in waiting:
                waiting.remove(id(call))
                out.append(ir.Comment(call.callee, call))
            out.append(walk.map_blocks(statement, commented))
        return tuple(out)

    return replace(kernel, body=commented(kernel.body)) if waiting else kernel

"""Adds the guards that a kernel's bounds mode asks for."""

from dataclasses import replace

from sarekc.analysis import facts
from sarekc.ir import nodes as ir
from sarekc.ir.target import BoundsMode
from sarekc.passes.bounds import guard_every_access
from sarekc.passes.edges import end_overhanging_threads, skip_overhanging_accesses
from sarekc.passes.rewriting import FunctionCache


def add_guards(kernel: ir.Kernel, cache: FunctionCache | None = None) -> ir.Kernel:
    """Raises `CompileError` for an access that `--bounds all` has no way to guard."""
    if kernel.modes.bounds is BoundsMode.NONE:
        return kernel
    guards_all = kernel.modes.bounds is BoundsMode.ALL
    if not facts.is_cooperative(kernel):
        body = end_overhanging_threads(kernel)
    else:
        body = kernel.body if guards_all else skip_overhanging_accesses(kernel)
    if body != kernel.body:
        kernel = replace(kernel, body=body)
    return guard_every_access(kernel, cache) if guards_all else kernel

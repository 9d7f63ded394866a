"""Checks that each launch of a pipeline has a grid, and passes no written vector twice, nor two views of one."""

from collections.abc import Iterator, Mapping

from sarekc.analysis.access import Access, access_sets
from sarekc.diagnostics.diagnostic import Diagnostic, Note
from sarekc.ir import nodes as ir
from sarekc.ir.grids import default_grid, why_no_default_grid


def check_launches(pipeline: ir.Pipeline) -> Iterator[Diagnostic]:
    kernels = {launch.kernel for launch in pipeline.launches}
    without_a_grid = {kernel for kernel in kernels if default_grid(kernel) is None}
    accesses = {kernel: access_sets(kernel) for kernel in kernels}
    for launch in pipeline.launches:
        kernel = launch.kernel
        name = kernel.original or kernel.name
        if kernel in without_a_grid:
            message = f"`{name}` {why_no_default_grid(kernel)}, so it has no default grid to be launched on"
            notes = (Note("the kernel is here", kernel.span),)
            yield Diagnostic("no-grid", message, launch.span, "give the kernel a `[@@grid x, y]` attribute", notes)
        yield from _overlaps(launch, name, accesses[kernel])


def _overlaps(launch: ir.Launch, name: str, accesses: Mapping[ir.Memory, Access]) -> Iterator[Diagnostic]:
    takers: dict[ir.Memory, list[ir.Memory]] = {}
    for parameter, source in launch.sources.items():
        takers.setdefault(source, []).append(parameter)
    for vector, parameters in takers.items():
        written = [parameter for parameter in parameters if accesses[parameter].writes]
        if written and len(parameters) > 1:
            names = " and ".join(f"`{parameter.name}`" for parameter in parameters)
            message = f"`{vector.name}` is passed as {names}, but `{name}` writes `{written[0].name}`"
            hint = "to work in place, write a kernel that reads and writes one parameter"
            if launch.kernel.original or any(parameter.rank > 1 for parameter in parameters):
                hint = f"all views of `{vector.name}` count as the whole of it, so take them inside the kernel"
            yield Diagnostic("overlap", message, launch.span, hint)

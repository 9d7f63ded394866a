"""Works out the data of `STEM_cpu_launcher.h`. `templates/host/cpu/` has its C.

The launcher calls the function of each step that the cursors of `STEM.h` give, and knows nothing else of a call.
"""

from collections.abc import Sequence

from sarekc.backends.output import OutputFile
from sarekc.diagnostics.limits import MAX_BLOCK_THREADS
from sarekc.host.header.routines import Kernel
from sarekc.host.header.text import Header
from sarekc.host.interface import entry_points, fast_entry_points, held_types
from sarekc.host.launchers.rendering import render_launcher
from sarekc.ir import nodes as ir
from sarekc.ir.types import Opaque, Type


def launcher_text(header: Header, files: Sequence[OutputFile], warp_size: int) -> str:
    assert not any(fast_entry_points(files).values()), "the launcher calls only portable entries"
    portable = entry_points(files)
    entries = {
        kernel: portable[kernel.source.name][1].name for kernel in header.kernels if not _takes_device_value(kernel)
    }
    pipelines = [pipeline for pipeline in header.pipelines if entries.keys() >= set(pipeline.kernels)]
    public = [kernel for kernel in header.kernels if not kernel.source.is_anonymous]
    kernels = [kernel for kernel in public if kernel in entries]
    routines = [*(each.routine for each in pipelines), *(each.routine for each in kernels)]
    named = [*(each.routine for each in header.pipelines), *(each.routine for each in public)]
    return render_launcher(
        header,
        "cpu",
        entries=entries,
        kernels=kernels,
        pipelines=pipelines,
        left_out=[routine.title for routine in named if routine not in routines],
        run={routine: header.names.claim(routine.title, "run") for routine in routines},
        run_on={kernel: header.names.claim(kernel.routine.title, "run_on") for kernel in kernels},
        launch=header.names.internal(header.stem, "cpu", "launch"),
        warp_size=warp_size,
        most_threads=MAX_BLOCK_THREADS,
    )


def _takes_device_value(kernel: Kernel) -> bool:
    """The header declares a device type as bytes, and C may pass those in other registers than the type itself."""
    pending = [parameter.type for parameter in kernel.source.parameters if isinstance(parameter, ir.Var)]
    seen: set[Type] = set()
    while pending:
        if (type_ := pending.pop()) not in seen:
            seen.add(type_)
            pending += held_types(type_)
    return any(isinstance(type_, Opaque) for type_ in seen)

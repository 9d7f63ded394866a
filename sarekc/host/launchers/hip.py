"""Works out the data of `STEM_hip_launcher.h`. Its C is mostly CUDA's, from `templates/host/streams.jinja`."""

import math
from collections.abc import Sequence

from sarekc.backends.output import OutputFile
from sarekc.backends.target import target_named
from sarekc.host.header.routines import Kernel
from sarekc.host.header.text import Header
from sarekc.host.interface import entry_points
from sarekc.host.launchers.rendering import render_launcher
from sarekc.passes.warp_size import suits_only_the_narrowest


def launcher_text(header: Header, files: Sequence[OutputFile]) -> str:
    warp_sizes = {each.routine: _warp_size_for([each], takes_block=True) for each in header.kernels}
    warp_sizes |= {each.routine: _warp_size_for(each.kernels, takes_block=False) for each in header.pipelines}
    return render_launcher(
        header,
        "hip",
        entries=entry_points(files),
        own={word: header.names.internal(header.stem, "hip", word) for word in ("slot", "call", "prepare", "run")},
        warp_sizes=warp_sizes,
    )


def _warp_size_for(kernels: Sequence[Kernel], takes_block: bool) -> int | None:
    """The width to tell a cursor, or None for the device's own. A cursor has one width for all of a call's kernels.

    A kernel whose fixed block is not whole wavefronts of 64 has warps of 32 on every device. If another kernel of the
    call needs the device's width, the cursor gets that, and refuses the call where it is 64.
    """
    narrowest, widest = widths = target_named("hip").architecture.warp_sizes

    def needs_the_devices(kernel: Kernel) -> bool:
        source = kernel.source
        if kernel.whole_warps and source.block is None and source.warp is None:
            return takes_block or kernel.grid_needs_warp_size or math.prod(source.default_block) % widest != 0
        return kernel.grid_needs_warp_size and not suits_only_the_narrowest(source.block, widths)

    return None if any(map(needs_the_devices, kernels)) else narrowest

"""The entries of a kernel on a device, and the limits that the kernel and the device put on a grid and a block."""

from collections.abc import Sequence
from functools import cached_property
from math import prod

from sarekc.analysis.access import alignments
from sarekc.analysis.facts import default_grid, uses_warps
from sarekc.backends.output import OutputFile
from sarekc.ir import nodes as ir
from sarekc.runtime.device import INT32_MAX, Device, Function, Linker
from sarekc.runtime.errors import LaunchError, UnsupportedError
from sarekc.runtime.shapes import show


class Entry:
    """A portable or fast entry, which is compiled when `function` is first read. `alignments` are by parameter."""

    def __init__(self, kernel: ir.Kernel, device: Device, link: Linker, conditions: Sequence[ir.Expr] = ()) -> None:
        self.kernel, self.conditions = kernel, conditions
        self.grid = default_grid(kernel)
        needs = alignments(kernel)
        self.alignments = [needs[each] if isinstance(each, ir.Memory) else 1 for each in kernel.parameters]
        self._device, self._link = device, link
        self._uses_warps = uses_warps(kernel)

    @cached_property
    def function(self) -> Function:
        return self._link(self.kernel)

    @cached_property
    def own_block(self) -> ir.Shape:
        return self.checked_block(self.kernel.block or self.kernel.default_block)

    @cached_property
    def is_supported(self) -> bool:
        """Whether the device can run this entry with its own block."""
        try:
            return bool(self.own_block)
        except (UnsupportedError, LaunchError):
            return False

    def checked_block(self, block: ir.Shape) -> ir.Shape:
        kernel, limits, warp_size = self.kernel, self._device.limits, self.function.warp_size
        threads, most = prod(block), min(limits.threads, self.function.max_threads)
        if kernel.block not in (None, block):
            problem = f"it is compiled for blocks of {show(kernel.block)}"
        elif threads == 0:
            problem = "a block has at least one thread"
        elif kernel.max_threads is not None and threads > kernel.max_threads:
            problem = f"it allows at most {kernel.max_threads} threads"
        elif threads > most:
            problem = f"{self._device.name} runs it with at most {most} threads"
        elif not _is_within(block, limits.block):
            problem = f"the largest sides that {self._device.name} allows are {show(limits.block)}"
        elif self._uses_warps and threads % warp_size:
            problem = f"it uses warps, so a block must be a whole number of warps of {warp_size} lanes"
        else:
            return block
        raise LaunchError(f"`{kernel.name}` cannot run with a block of {show(block)}: {problem}")

    def fits_device(self, grid: ir.Shape) -> bool:
        return _is_within(grid, self._device.limits.grid)

    def grid_refusal(self, grid: ir.Shape, block: ir.Shape) -> LaunchError:
        """The error for a grid that fails `is_launchable` without being empty, or that fails `fits_device`."""
        if min(grid) < 0:
            problem = "a size is negative"
        elif not is_launchable(grid, block):
            problem = f"with blocks of {show(block)} an axis has more threads than an int32 counts"
        else:
            problem = f"the largest that {self._device.name} allows is {show(self._device.limits.grid)}"
        return LaunchError(f"`{self.kernel.name}` cannot run on a grid of {show(grid)}: {problem}")


def is_launchable(grid: ir.Shape, block: ir.Shape) -> bool:
    """Whether each axis has some threads, and no more than an int32 counts."""
    (x, y, z), (width, height, depth) = grid, block
    return 0 < x * width <= INT32_MAX and 0 < y * height <= INT32_MAX and 0 < z * depth <= INT32_MAX


def _is_within(shape: ir.Shape, limit: ir.Shape) -> bool:
    return shape[0] <= limit[0] and shape[1] <= limit[1] and shape[2] <= limit[2]


class Entries:
    """A kernel's portable entry, and its fast ones in the order in which a launch tries them."""

    def __init__(self, kernel: ir.Kernel, files: Sequence[OutputFile], device: Device, link: Linker) -> None:
        self.portable = Entry(kernel, device, link)
        self.fast: list[Entry] = []
        self._beside_portable: list[Entry] = []
        for file in files:
            has_portable = any(each.kernel.name == kernel.name for each in file.entry_points)
            for fast in (each.fast for each in file.entry_points):
                if fast is not None and fast.portable == kernel.name:
                    self.fast.append(Entry(fast.kernel, device, link, fast.conditions))
                    self._beside_portable += self.fast[-1:] * has_portable

    @cached_property
    def warp_size(self) -> int:
        """That of the portable entry, which this compiles.

        It also loads the other entries of that file, since CUDA may synchronise when it loads one. So one call is
        enough to warm up for the capture of a graph, whichever entry it takes.
        """
        warp_size = self.portable.function.warp_size
        for entry in self._beside_portable:
            _ = entry.is_supported
        return warp_size

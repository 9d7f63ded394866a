"""The entries of a kernel on a device, and the limits that the kernel and the device put on a grid and a block."""

from collections.abc import Sequence
from functools import cache, partial
from math import prod
from typing import NoReturn

from sarekc.analysis.access import alignments
from sarekc.analysis.facts import uses_warps
from sarekc.backends.output import EntryPoint, OutputFile
from sarekc.ir import nodes as ir
from sarekc.ir.grids import default_grid, why_no_default_grid
from sarekc.runtime.device import INT32_MAX, Device, Linker
from sarekc.runtime.errors import LaunchError, UnsupportedError
from sarekc.runtime.shapes import show


class Entry:
    """A portable or fast entry, which is compiled when it is first needed. `alignments` are by parameter.

    Threads share it without a lock, since at worst two of them look up the same function.
    """

    def __init__(self, kernel: ir.Kernel, point: EntryPoint | None, device: Device, link: Linker) -> None:
        self.kernel, self.conditions = kernel, point.fast.conditions if point and point.fast else ()
        self._launched = launched = device.launched(kernel, point)
        self.grid, self.block = default_grid(kernel), launched.block or launched.default_block
        needs = alignments(kernel)
        self.alignments = [needs[each] if isinstance(each, ir.Memory) else 1 for each in kernel.parameters]
        self.function = cache(partial(link, kernel))
        self._device, self._uses_warps = device, uses_warps(launched)
        self._is_supported: bool | None = None

    def is_supported(self) -> bool:
        """Whether the device can run this entry with its own block."""
        if self._is_supported is None:
            try:
                self.check_block(self.block)
                self._is_supported = True
            except (UnsupportedError, LaunchError):
                self._is_supported = False
        return self._is_supported

    def check_block(self, block: ir.Shape) -> None:
        kernel, limits, warp_size = self._launched, self._device.limits, self.function().warp_size
        threads, most = prod(block), min(limits.threads, self.function().max_threads)
        if kernel.block not in (None, block):
            problem = f"it is compiled for blocks of {show(kernel.block)}"
        elif threads == 0:
            problem = "a block has at least one thread"
        elif kernel.max_threads is not None and threads > kernel.max_threads:
            problem = f"it allows at most {kernel.max_threads} threads"
        elif threads > most:
            problem = f"{self._device.name} runs it with at most {most} threads"
        elif any(size > limit for size, limit in zip(block, limits.block, strict=True)):
            problem = f"the largest sides that {self._device.name} allows are {show(limits.block)}"
        elif self._uses_warps and threads % warp_size:
            problem = f"it uses warps, so a block must be a whole number of warps of {warp_size} lanes"
        else:
            return
        raise LaunchError(f"`{kernel.name}` cannot run with a block of {show(block)}: {problem}")

    def largest_grid(self, block: ir.Shape) -> ir.Shape:
        """The largest sides that the device allows, and whose threads an int32 counts."""
        x, y, z = (min(most, INT32_MAX // side) for most, side in zip(self._device.limits.grid, block, strict=True))
        return x, y, z

    def has_work(self, grid: ir.Shape, block: ir.Shape) -> bool:
        """Whether a portable grid is not empty. One that is wrong on any device is refused."""
        if min(grid) < 0:
            raise self._grid_refusal(grid, "a size is negative")
        if min(grid) > 0 and any(blocks * threads > INT32_MAX for blocks, threads in zip(grid, block, strict=True)):
            raise self._grid_refusal(
                grid, f"with blocks of {show(block)} an axis has more threads than an int32 counts"
            )
        return 0 not in grid

    def refuse_default_grid(self) -> NoReturn:
        raise LaunchError(
            f"`{self.kernel.name}` {why_no_default_grid(self.kernel)}, so it has no default grid: "
            "give one with the launch, or write a [@@grid] attribute"
        )

    def device_refusal(self, grid: ir.Shape) -> LaunchError:
        return self._grid_refusal(
            grid, f"the largest that {self._device.name} allows is {show(self._device.limits.grid)}"
        )

    def _grid_refusal(self, grid: ir.Shape, problem: str) -> LaunchError:
        return LaunchError(f"`{self.kernel.name}` cannot run on a grid of {show(grid)}: {problem}")


class Entries:
    """A kernel's portable entry, and its fast ones in the order in which a launch tries them."""

    def __init__(
        self, kernel: ir.Kernel, files: Sequence[OutputFile], device: Device, link: Linker, optimise: bool
    ) -> None:
        points = {point: file for file in files for point in file.entry_points}
        own = next((point for point in points if point.kernel.name == kernel.name), None)
        self.portable, self.multiprocessors = Entry(kernel, own, device, link), device.multiprocessors
        self.fast: list[Entry] = []
        self._beside_portable: list[Entry] = []
        self._limits: dict[ir.Shape, tuple[int, int, int, int]] = {}
        for point, file in points.items():
            if optimise and point.fast is not None and point.fast.portable == kernel.name:
                self.fast.append(Entry(point.fast.kernel, point, device, link))
                self._beside_portable += self.fast[-1:] * (own in file.entry_points)

    def limits_for(self, block: ir.Shape) -> tuple[int, int, int, int]:
        """Compiles the portable entry, checks a block, and returns the warp size and the sides of the largest grid.

        This also loads the other entries of its file, since CUDA may synchronise when it loads one. So one call is
        enough to warm up for the capture of a graph, whichever entry it takes.
        """
        if (limits := self._limits.get(block)) is None:
            function = self.portable.function()
            for entry in self._beside_portable:
                entry.is_supported()
            self.portable.check_block(block)
            limits = self._limits[block] = function.warp_size, *self.portable.largest_grid(block)
        return limits

"""Plans the launches of one call, and rejects a grid or block that the kernel or the device does not support."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

from sarekc.analysis.facts import default_grid, uses_warps
from sarekc.frozen import frozen
from sarekc.host import evaluation
from sarekc.ir import nodes as ir
from sarekc.ir.target import DEFAULT_BLOCK
from sarekc.runtime.device import INT32_MAX, Device, Function
from sarekc.runtime.errors import LaunchError
from sarekc.runtime.shapes import show
from sarekc.runtime.values import decode, encode

Values = Mapping[ir.Parameter, Any]


@frozen
class PlannedLaunch:
    """One launch of a plan. An argument is a value's bytes, or an index into the call's arguments and temporaries."""

    function: Function
    grid: ir.Shape
    block: ir.Shape
    arguments: tuple[int | bytes, ...]


@frozen
class Plan:
    """The temporaries and launches of one call. Launches with an empty grid are omitted."""

    temporary_lengths: tuple[int, ...]
    launches: tuple[PlannedLaunch, ...]


class LinkedKernel:
    """A kernel with its compiled function on one device. It chooses and checks the shape of each launch."""

    def __init__(self, kernel: ir.Kernel, function: Function, device: Device) -> None:
        self.function = function
        self._kernel, self._device = kernel, device
        self._grid = default_grid(kernel)
        self._uses_warps = uses_warps(kernel)

    def block(self, wanted: ir.Shape | None) -> ir.Shape:
        kernel, limits, warp_size = self._kernel, self._device.limits, self.function.warp_size
        block = wanted or kernel.block or kernel.default_block
        threads, most = prod(block), min(limits.threads, self.function.max_threads)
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
            return block
        raise LaunchError(f"`{kernel.name}` cannot run with a block of {show(block)}: {problem}")

    def grid(self, wanted: ir.Shape | None, block: ir.Shape, values: Values) -> ir.Shape:
        grid, limits = wanted or self._own_grid(block, values), self._device.limits
        if min(grid) < 0:
            problem = "a size is negative"
        elif min(grid) == 0:
            return grid
        elif any(blocks * threads > INT32_MAX for blocks, threads in zip(grid, block, strict=True)):
            problem = f"with blocks of {show(block)} an axis has more threads than an int32 counts"
        elif any(blocks > limit for blocks, limit in zip(grid, limits.grid, strict=True)):
            problem = f"the largest that {self._device.name} allows is {show(limits.grid)}"
        else:
            return grid
        raise LaunchError(f"`{self._kernel.name}` cannot run on a grid of {show(grid)}: {problem}")

    def _own_grid(self, block: ir.Shape, values: Values) -> ir.Shape:
        if self._grid is None:
            raise LaunchError(
                f"`{self._kernel.name}` reads a y or z position, so it has no default grid: "
                "give one with the launch, or write a [@@grid] attribute"
            )
        x, y, z, *_ = (
            *(int(evaluation.evaluate(size, values, block, self.function.warp_size)) for size in self._grid),
            1,
            1,
        )
        return x, y, z


def plan(
    pipeline: ir.Pipeline,
    kernels: Sequence[LinkedKernel],
    arguments: Sequence[int | bytes],
    grid: ir.Shape | None,
    block: ir.Shape | None,
    warp_size: int,
) -> Plan:
    """Plans a call. `kernels` has one item for each launch, and `arguments` has vector lengths and value bytes."""
    values: dict[ir.Parameter, Any] = {
        parameter: decode(given, parameter.type)
        if isinstance(parameter, ir.Var) and isinstance(given, bytes)
        else given
        for parameter, given in zip(pipeline.parameters, arguments, strict=True)
    }

    def size(check: ir.SizeCheck) -> int:
        number = int(evaluation.evaluate(check.size, values, DEFAULT_BLOCK, warp_size))
        if number >= 0:
            return number
        if check.kind == "grid":
            raise LaunchError(f"`{check.name}` cannot run on a grid of {show((number, 1, 1))}: a size is negative")
        raise LaunchError(f"the temporary `{check.name}` of `{pipeline.name}` would have length {number}")

    for temporary in pipeline.temporaries:
        values[temporary.memory] = size(ir.SizeCheck("length", temporary.memory.name, temporary.length))
    for check in pipeline.checks:
        size(check)
    indices = {parameter: index for index, parameter in enumerate(values)}

    def resolve(argument: ir.Expr | ir.Memory) -> tuple[Any, int | bytes]:
        if isinstance(argument, (ir.Memory, ir.Read)):
            parameter = argument if isinstance(argument, ir.Memory) else argument.var
            return values[parameter], indices[parameter]
        value = evaluation.evaluate_value(argument, values, DEFAULT_BLOCK, warp_size)
        return value, encode(value, argument.type, argument.span.text)

    launches = []
    for launch, kernel in zip(pipeline.launches, kernels, strict=True):
        resolved = [resolve(argument) for argument in launch.arguments]
        own_values = {
            parameter: value for parameter, (value, _) in zip(launch.kernel.parameters, resolved, strict=True)
        }
        own_block = kernel.block(block)
        own_grid = kernel.grid(grid, own_block, own_values)
        if prod(own_grid):
            launches.append(
                PlannedLaunch(kernel.function, own_grid, own_block, tuple(source for _, source in resolved))
            )
    return Plan(tuple(values[temporary.memory] for temporary in pipeline.temporaries), tuple(launches))

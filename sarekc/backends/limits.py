"""Refuses a kernel that is beyond every device of a target. The runners check what differs from device to device."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

from sarekc.analysis.facts import is_warp_operation, uses_warps
from sarekc.analysis.shared_layout import size_of
from sarekc.diagnostics.diagnostic import Note, error
from sarekc.host.abi import abi_of, sizes_of
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.layout import TENSOR_MAP_BYTES, Layout, layout_of, struct_layout

if TYPE_CHECKING:
    from sarekc.backends.target import Target

_POINTER, _TENSOR_MAP = Layout(8, 8), Layout(TENSOR_MAP_BYTES, 64)


def check_signature(kernel: ir.Kernel, target: Target) -> None:
    name, title, abi = f"`{kernel.name}`", target.title, abi_of(kernel.parameters)
    limits = target.architecture
    if kernel.warp is not None and kernel.warp not in limits.warp_sizes:
        sizes = limits.warp_sizes
        given = " or ".join(map(str, sizes)) if len(sizes) <= 2 else f"a power of two up to {sizes[-1]}"
        place = title if sizes == target.default_architecture.warp_sizes else limits.name
        message = f"{name} needs warps of {kernel.warp} lanes, and a warp on {place} has {given}"
        raise error("unsupported", message, kernel.span, "drop [@@warp], and read `warp_size` instead")
    _check_whole_warps(kernel, target)
    block = kernel.block or kernel.default_block
    if math.prod(block) > limits.max_threads:
        message = f"{name} has {math.prod(block)} threads in a block, and {title} allows {limits.max_threads}"
        raise error("limit", message, kernel.span)
    for axis, size, most in zip("xyz", block, limits.max_block, strict=True):
        if size > most:
            raise error("limit", f"the block of {name} is {size} along {axis}, and {title} allows {most}", kernel.span)
    if limits.max_buffers and len(abi.vectors) >= limits.max_buffers:
        message = f"{name} has {len(abi.vectors)} vectors, and {title} has buffer slots for {limits.max_buffers - 1}"
        span = abi.vectors[limits.max_buffers - 1].span
        raise error("limit", message, span, "gather vectors of one length into a vector of records")
    size = struct_layout(_argument_layouts(kernel, target)).size
    if limits.max_parameter_bytes and size > limits.max_parameter_bytes:
        message = f"the parameters of {name} take {size} bytes, and {title} allows {limits.max_parameter_bytes}"
        raise error("limit", message, kernel.span, "pass the large values in a vector")


def _argument_layouts(kernel: ir.Kernel, target: Target) -> Iterator[Layout]:
    for parameter in kernel.parameters:
        if isinstance(parameter, ir.Memory):
            yield _POINTER
            yield from (layout_of(size.type) for size in sizes_of(parameter, is_buffer=target.takes_buffers))
        else:
            yield layout_of(parameter.type)
    yield from [_TENSOR_MAP] * len(kernel.tensor_maps)


def _check_whole_warps(kernel: ir.Kernel, target: Target) -> None:
    """Widths are powers of two, so a block that the narrowest does not divide suits no device of the target.

    A kernel whose `warp_size` has been folded away still has its `warp` to show for it.
    """
    if kernel.block is None or not (kernel.warp or uses_warps(kernel)):
        return
    threads, width = math.prod(kernel.block), kernel.warp or target.architecture.warp_sizes[0]
    if threads % width:
        has = "1 thread" if threads == 1 else f"{threads} threads"
        message = f"`{kernel.name}` needs whole warps, of {width} lanes on {target.title}, but its block has {has}"
        hint = f"give the block a multiple of {width} threads"
        operations = filter(is_warp_operation, walk.statements(kernel.body))
        notes = [Note("this needs a whole warp", operation.span) for operation in islice(operations, 1)]
        raise error("unsupported", message, kernel.span, hint, notes)


def check_shared(kernel: ir.Kernel, size: int, target: Target) -> None:
    if size > target.architecture.max_shared_bytes:
        allowed = f"{target.title} allows {target.architecture.max_shared_bytes}"
        message = f"`{kernel.name}` needs {size} bytes of shared memory, and {allowed}"
        raise error("limit", message, max(kernel.shared, key=size_of).span, "make its shared arrays shorter")

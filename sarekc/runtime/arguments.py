"""Packs a launch's arguments according to the kernel ABI."""

import struct
from collections.abc import Sequence

from sarekc.host.abi import Abi
from sarekc.ir import nodes as ir
from sarekc.ir.layout import round_up
from sarekc.runtime.device import Argument

LENGTH = struct.Struct("<i")


def argument_block(abi: Abi, parameters: Sequence[ir.Parameter], arguments: Sequence[Argument]) -> bytes:
    """Packs the argument block of the ABI. Its size is a multiple of 4 bytes, as Vulkan's push constants require."""
    members = {
        parameter: iter([argument]) if isinstance(argument, bytes) else map(LENGTH.pack, argument.sizes)
        for parameter, argument in zip(parameters, arguments, strict=True)
    }
    block = bytearray(round_up(abi.block_bytes, 4))
    for slot in abi.slots:
        data = next(members[slot.parameter])
        block[slot.offset : slot.offset + len(data)] = data
    return bytes(block)

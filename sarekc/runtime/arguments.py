"""Packs a launch's arguments according to the kernel ABI."""

import struct
from collections.abc import Sequence

from sarekc.host.abi import Abi
from sarekc.ir import nodes as ir
from sarekc.ir.layout import round_up
from sarekc.runtime.device import Vector

LENGTH = struct.Struct("<i")


def argument_block(abi: Abi, parameters: Sequence[ir.Parameter], arguments: Sequence[Vector | bytes]) -> bytes:
    """Packs the argument block for Vulkan and Metal. Its size is a multiple of 4 bytes, as push constants require."""
    given = dict(zip(parameters, arguments, strict=True))
    block = bytearray(round_up(abi.block_bytes, 4))
    for slot in abi.slots:
        argument = given[slot.parameter]
        data = argument if isinstance(argument, bytes) else LENGTH.pack(argument.length)
        block[slot.offset : slot.offset + len(data)] = data
    return bytes(block)

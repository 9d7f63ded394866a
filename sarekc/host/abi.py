"""How a host passes arguments. All of it follows from the signature alone."""

from collections.abc import Sequence

from sarekc.frozen import frozen
from sarekc.ir import nodes as ir
from sarekc.ir.layout import layout_of, struct_layout
from sarekc.ir.types import Scalar, Type

PUSH_CONSTANT_BYTES = 128


@frozen
class Slot:
    """A member of the argument block: a vector's length, or a parameter's value."""

    parameter: ir.Parameter
    type: Type
    offset: int


@frozen
class Abi:
    """A vector's Vulkan binding and Metal buffer index is its position in `vectors`; the argument block's is next."""

    vectors: tuple[ir.Memory, ...]
    slots: tuple[Slot, ...]
    block_bytes: int

    @property
    def uses_push_constants(self) -> bool:
        return self.block_bytes <= PUSH_CONSTANT_BYTES

    @property
    def bindings(self) -> int:
        """The number of buffers that a Vulkan host must bind."""
        return len(self.vectors) + (not self.uses_push_constants)


def abi_of(parameters: Sequence[ir.Parameter]) -> Abi:
    vectors = [parameter for parameter in parameters if isinstance(parameter, ir.Memory)]
    members: list[tuple[ir.Parameter, Type]] = [(vector, Scalar.INT32) for vector in vectors]
    members += [(parameter, parameter.type) for parameter in parameters if isinstance(parameter, ir.Var)]
    layout = struct_layout(layout_of(type_) for _, type_ in members)
    slots = (Slot(*member, offset) for member, offset in zip(members, layout.offsets, strict=True))
    return Abi(tuple(vectors), tuple(slots), layout.size)

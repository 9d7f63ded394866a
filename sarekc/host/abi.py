"""How a host passes arguments. All of it follows from the signature alone."""

from collections.abc import Sequence

from sarekc.frozen import frozen
from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.layout import layout_of, struct_layout
from sarekc.ir.operators import Quantity
from sarekc.ir.types import Scalar, Type

PUSH_CONSTANT_BYTES = 128

Size = ir.Length | ir.Measure
"""An int32 that a host passes along with a vector or a tensor. It is the expression that reads it, and can be a key."""


def sizes_of(memory: ir.Memory, *, is_buffer: bool) -> tuple[Size, ...]:
    """A vector's length, or a tensor's dimensions and then its strides but the last, all counted in elements.

    A tensor that `is_buffer`, as it is where a host cannot pass pointers, has its offset in that buffer after them.
    """
    if memory.rank == 1:
        return (ir.Length(memory, Scalar.INT32, memory.span),)
    counts = {Quantity.DIMENSION: memory.rank, Quantity.STRIDE: memory.rank - 1, Quantity.OFFSET: int(is_buffer)}
    return tuple(
        build.measure(memory, quantity, axis, memory.span) for quantity in counts for axis in range(counts[quantity])
    )


def size_suffix(size: Size) -> str:
    """What follows the memory's name and an underscore, in the name of a size: `len`, `rows` or `stride0`."""
    if isinstance(size, ir.Length):
        return "len"
    is_matrix = size.memory.rank == 2
    if size.quantity is Quantity.DIMENSION:
        return ("rows", "cols")[size.axis] if is_matrix else f"dim{size.axis}"
    return f"stride{size.axis}" if size.quantity is Quantity.STRIDE and not is_matrix else size.quantity.value


@frozen
class Slot:
    """A member of the argument block: a `size` of a vector or a tensor, or else a parameter's value."""

    parameter: ir.Parameter
    type: Type
    size: Size | None
    offset: int


@frozen
class Abi:
    """A vector's Vulkan binding and Metal buffer index is its position in `vectors`; the argument block's is next.

    Tensors count as `vectors`.
    """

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
    members: list[tuple[ir.Parameter, Type, Size | None]] = [
        (vector, Scalar.INT32, size) for vector in vectors for size in sizes_of(vector, is_buffer=True)
    ]
    members += [(parameter, parameter.type, None) for parameter in parameters if isinstance(parameter, ir.Var)]
    layout = struct_layout(layout_of(type_) for _, type_, _ in members)
    slots = (Slot(*member, offset) for member, offset in zip(members, layout.offsets, strict=True))
    return Abi(tuple(vectors), tuple(slots), layout.size)

"""OpenCL C 1.2, without half arithmetic."""

from collections.abc import Set

from sarekc.backends.output import Feature
from sarekc.backends.target import Dialect
from sarekc.ir.operators import AtomicOp, BinaryOp, Place, Space
from sarekc.ir.target import FloatMode
from sarekc.ir.types import FLOATS, INTEGERS, NUMBERS, Scalar

EXACT_DIVISION = "-cl-fp32-correctly-rounded-divide-sqrt"
SCALARS = {
    Scalar.BOOL: "bool",
    Scalar.INT8: "char",
    Scalar.UINT8: "uchar",
    Scalar.INT16: "short",
    Scalar.UINT16: "ushort",
    Scalar.INT32: "int",
    Scalar.UINT32: "uint",
    Scalar.INT64: "long",
    Scalar.UINT64: "ulong",
    Scalar.FLOAT16: "ushort",
    Scalar.BFLOAT16: "ushort",
    Scalar.FLOAT32: "float",
    Scalar.FLOAT64: "double",
}


class OpenCl(Dialect):
    target = "opencl"
    title = "OpenCL"
    extension = "cl"

    scalars = SCALARS
    literal_suffixes = {Scalar.UINT32: "u", Scalar.INT64: "L", Scalar.UINT64: "UL", Scalar.FLOAT32: "f"}
    vector_stems = {number: SCALARS[number] for number in NUMBERS}

    record_form = "({type}){{{items}}}"
    vector_form = "({type})({items})"
    function_prefix = "static inline "
    address_spaces = {Space.VECTOR: "__global ", Space.SHARED: "__local "}

    bitcasts = {
        pair: f"as_{SCALARS[pair[1]]}"
        for real in FLOATS
        for integer in INTEGERS
        if real.bits == integer.bits
        for pair in ((real, integer), (integer, real))
    }
    conversions = {(Scalar.FLOAT32, Scalar.INT32): "convert_int_sat"}
    float_operators = {(FloatMode.FAST, BinaryOp.DIVIDE, Scalar.FLOAT32): "native_divide"}
    places = {
        Place.THREAD: "get_local_id({number})",
        Place.BLOCK: "get_group_id({number})",
        Place.BLOCK_DIM: "get_local_size({number})",
        Place.GRID_DIM: "get_num_groups({number})",
        Place.GLOBAL: "get_global_id({number})",
        Place.GLOBAL_SIZE: "get_global_size({number})",
    }
    atomics = {
        AtomicOp.ADD: "atomic_add",
        AtomicOp.SUBTRACT: "atomic_sub",
        AtomicOp.MIN: "atomic_min",
        AtomicOp.MAX: "atomic_max",
        AtomicOp.AND: "atomic_and",
        AtomicOp.OR: "atomic_or",
        AtomicOp.XOR: "atomic_xor",
        AtomicOp.EXCHANGE: "atomic_xchg",
        AtomicOp.COMPARE_EXCHANGE: "atomic_cmpxchg",
    }

    has_strict_aliasing = True
    has_tiles = False
    has_wide_positions = True
    masks_shift_counts = True
    emulates_warps = True
    hides_wrapped_indices = True
    marks_phases = True
    guards_wrapping_counters = True

    warp_sizes = tuple(1 << power for power in range(11))
    max_shared_bytes = 64 * 1024
    max_parameter_bytes = 4096

    def atomic_carrier(self, op: AtomicOp, type_: Scalar) -> Scalar:
        """A load or a store may be a bare access, which has to have the element's type to stay in order with others."""
        return type_ if op in (AtomicOp.LOAD, AtomicOp.STORE) else super().atomic_carrier(op, type_)

    def atomic_spelling(self, op: AtomicOp, carrier: Scalar) -> str | None:
        spelling = self.atomics.get(op)
        return spelling.replace("atomic_", "atom_") if spelling and carrier.bits == 64 else spelling

    def options(self, features: frozenset[Feature], needs: Set[str]) -> tuple[str, ...]:
        return (EXACT_DIVISION,)

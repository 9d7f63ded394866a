"""The Metal Shading Language."""

from collections.abc import Set

from sarekc.backends.output import Feature
from sarekc.backends.target import Dialect
from sarekc.backends.targets import opencl
from sarekc.ir.operators import AtomicOp, BinaryOp, Place, ShuffleOp, Space, VoteOp
from sarekc.ir.target import FloatMode
from sarekc.ir.types import NUMBERS, Scalar

_SCALARS: dict[Scalar, str] = {
    **{scalar: name for scalar, name in opencl.SCALARS.items() if scalar is not Scalar.FLOAT64},
    Scalar.FLOAT16: "half",
}
_SAME_WIDTH = ((Scalar.FLOAT32, Scalar.INT32), (Scalar.FLOAT32, Scalar.UINT32), (Scalar.FLOAT16, Scalar.UINT16))


class Metal(Dialect):
    target = "metal"
    title = "Metal"
    extension = "metal"

    scalars = _SCALARS
    literal_suffixes = opencl.OpenCl.literal_suffixes
    vector_stems = {scalar: name for scalar, name in _SCALARS.items() if scalar in NUMBERS}
    constant_half = "({type}){value}"

    function_prefix = "static inline "
    address_spaces = {Space.VECTOR: "device ", Space.SHARED: "threadgroup "}
    coherent_qualifier = "coherent(device) "
    arguments_prefix = "args."

    bitcasts = {pair: f"as_type<{_SCALARS[pair[1]]}>" for both in _SAME_WIDTH for pair in (both, (both[1], both[0]))}
    conversions = {(Scalar.FLOAT32, Scalar.FLOAT16): "(half)%s", (Scalar.FLOAT16, Scalar.FLOAT32): "(float)%s"}
    float_operators = {(FloatMode.FAST, BinaryOp.DIVIDE, Scalar.FLOAT32): "fast::divide"}
    places = {
        Place.THREAD: "thread_idx.{letter}",
        Place.BLOCK: "block_idx.{letter}",
        Place.BLOCK_DIM: "block_dim.{letter}",
        Place.GRID_DIM: "grid_dim.{letter}",
        Place.GLOBAL: "global_idx.{letter}",
        Place.GLOBAL_SIZE: "global_size.{letter}",
        Place.WARP_SIZE: "simd_width",
        Place.LANE: "simd_lane",
        Place.WARP: "simd_group",
    }
    atomics = {
        AtomicOp.ADD: "atomic_fetch_add_explicit(%s, %s, memory_order_relaxed)",
        AtomicOp.SUBTRACT: "atomic_fetch_sub_explicit(%s, %s, memory_order_relaxed)",
        AtomicOp.MIN: "atomic_fetch_min_explicit(%s, %s, memory_order_relaxed)",
        AtomicOp.MAX: "atomic_fetch_max_explicit(%s, %s, memory_order_relaxed)",
        AtomicOp.AND: "atomic_fetch_and_explicit(%s, %s, memory_order_relaxed)",
        AtomicOp.OR: "atomic_fetch_or_explicit(%s, %s, memory_order_relaxed)",
        AtomicOp.XOR: "atomic_fetch_xor_explicit(%s, %s, memory_order_relaxed)",
        AtomicOp.EXCHANGE: "atomic_exchange_explicit(%s, %s, memory_order_relaxed)",
        AtomicOp.LOAD: "atomic_load_explicit(%s, memory_order_relaxed)",
        AtomicOp.STORE: "atomic_store_explicit(%s, %s, memory_order_relaxed)",
    }
    shuffles = {ShuffleOp.INDEX: "simd_shuffle"}
    shuffled_types = frozenset({Scalar.INT32, Scalar.UINT32, Scalar.FLOAT32})
    votes = {VoteOp.ALL: "simd_all", VoteOp.ANY: "simd_any"}

    separates_address_spaces = True
    has_strict_aliasing = True
    splits_tiles = True
    has_printf = False
    has_64_bit_atomics = False

    warp_sizes = (32,)
    max_shared_bytes = 32 * 1024
    max_buffers = 31

    def atomic_cell_type(self, name: str) -> str:
        return f"atomic_{name}"

    def options(self, features: frozenset[Feature], needs: Set[str]) -> tuple[str, ...]:
        if "fences" in needs:
            return ("-fno-fast-math", "-std=metal3.2")
        return ("-fno-fast-math", "-std=metal3.1") if Feature.BFLOAT16_MATRIX_UNITS in features else ("-fno-fast-math",)

"""The Metal Shading Language."""

from collections.abc import Sequence, Set

from sarekc.backends.output import Feature
from sarekc.backends.target import C_VECTOR_TYPES, INTEGER_BUILT_INS, Architecture, Target
from sarekc.backends.targets.metal.built_ins import BUILT_INS, FAST_BUILT_INS
from sarekc.backends.targets.metal.printer import MetalExpressions, MetalKernelPrinter, MetalNamer, MetalStatements
from sarekc.ir.operators import AtomicOp, BinaryOp, Place, ShuffleOp, Space, VoteOp
from sarekc.ir.target import FloatMode
from sarekc.ir.types import NUMBERS, Scalar
from sarekc.passes.checks import drop_checks
from sarekc.passes.manager import Pass
from sarekc.passes.tiles import TileDevice

_SCALARS = {
    Scalar.BOOL: "bool",
    Scalar.INT8: "char",
    Scalar.UINT8: "uchar",
    Scalar.INT16: "short",
    Scalar.UINT16: "ushort",
    Scalar.INT32: "int",
    Scalar.UINT32: "uint",
    Scalar.INT64: "long",
    Scalar.UINT64: "ulong",
    Scalar.FLOAT16: "half",
    Scalar.BFLOAT16: "ushort",
    Scalar.FLOAT32: "float",
}
_SAME_WIDTH = ((Scalar.FLOAT32, Scalar.INT32), (Scalar.FLOAT32, Scalar.UINT32), (Scalar.FLOAT16, Scalar.UINT16))


class Metal(Target):
    name = "metal"
    title = "Metal"
    extension = "metal"
    default_architecture = Architecture("any", warp_sizes=(32,), max_shared_bytes=32 * 1024, max_buffers=31)
    compiler = "Metal"
    highlights = (
        rf"(?P<keyword>kernel|device|constant|threadgroup|thread)|(?P<type>{C_VECTOR_TYPES})"
        r"|(?P<builtin>\w+_(?:in|per)_(?:grid|threadgroup|simdgroup)|threadgroup_barrier)"
    )

    scalars = _SCALARS
    literal_suffixes = {Scalar.UINT32: "u", Scalar.INT64: "L", Scalar.UINT64: "UL", Scalar.FLOAT32: "f"}
    vector_stems = {scalar: name for scalar, name in _SCALARS.items() if scalar in NUMBERS}
    fragment_elements = frozenset({Scalar.FLOAT16, Scalar.BFLOAT16, Scalar.FLOAT32})
    constant_half = "({type}){value}"

    function_prefix = "static inline "
    address_spaces = {Space.VECTOR: "device ", Space.SHARED: "threadgroup "}
    arguments_prefix = "args."
    takes_buffers = True

    built_ins = {**INTEGER_BUILT_INS, **BUILT_INS}
    fast_built_ins = FAST_BUILT_INS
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
    atomic_types = frozenset({Scalar.INT32, Scalar.UINT32})
    shuffles = {ShuffleOp.INDEX: "simd_shuffle"}
    votes = {VoteOp.ALL: "simd_all", VoteOp.ANY: "simd_any"}

    namer = MetalNamer
    expression_printer = MetalExpressions
    statement_printer = MetalStatements
    kernel_printer = MetalKernelPrinter

    def passes(self) -> Sequence[Pass]:
        # Metal has no printf, so even the checks of a `--debug` build go.
        return [drop_checks, *super().passes()]

    def tile_device(self) -> TileDevice:
        from sarekc.passes.tiles.fragments import fragment_unit

        limits = self.architecture
        most = limits.max_shared_bytes
        return TileDevice(self.title, most, most, lanes=limits.warp_sizes[0], units=(fragment_unit,))

    def compiler_options(self, features: Set[Feature], needs: Set[str]) -> tuple[str, ...]:
        if "fences" in needs:
            return ("-fno-fast-math", "-std=metal3.2")
        return ("-fno-fast-math", "-std=metal3.1") if Feature.BFLOAT16_MATRIX_UNITS in features else ("-fno-fast-math",)


TARGET = Metal

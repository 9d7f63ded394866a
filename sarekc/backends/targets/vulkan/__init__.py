"""GLSL 4.50 compute shaders for Vulkan 1.1."""

from collections.abc import Set

from sarekc.backends.output import Feature
from sarekc.backends.target import Dialect
from sarekc.ir.operators import AtomicOp, Place, ShuffleOp, VoteOp
from sarekc.ir.types import NUMBERS, Scalar

_RELAXED = "gl_ScopeDevice, gl_StorageSemanticsNone, gl_SemanticsRelaxed"


class Vulkan(Dialect):
    target = "vulkan"
    title = "Vulkan"
    extension = "comp"

    # Vulkan leaves the rounding of a conversion to float16_t to the driver, so a half is held as its bits.
    scalars = {
        Scalar.BOOL: "bool",
        Scalar.INT8: "int8_t",
        Scalar.UINT8: "uint8_t",
        Scalar.INT16: "int16_t",
        Scalar.UINT16: "uint16_t",
        Scalar.INT32: "int",
        Scalar.UINT32: "uint",
        Scalar.INT64: "int64_t",
        Scalar.UINT64: "uint64_t",
        Scalar.FLOAT16: "uint16_t",
        Scalar.BFLOAT16: "uint16_t",
        Scalar.FLOAT32: "float",
        Scalar.FLOAT64: "double",
    }
    literal_suffixes = {Scalar.UINT32: "u", Scalar.INT64: "L", Scalar.UINT64: "UL", Scalar.FLOAT64: "LF"}
    vector_stems = dict(zip(NUMBERS, ("ivec", "uvec", "i64vec", "u64vec", "vec", "dvec"), strict=True))

    record_form = "{type}({items})"
    function_prefix = ""
    unused_attribute = ""

    bitcasts = {
        (Scalar.FLOAT32, Scalar.INT32): "floatBitsToInt",
        (Scalar.FLOAT32, Scalar.UINT32): "floatBitsToUint",
        (Scalar.INT32, Scalar.FLOAT32): "intBitsToFloat",
        (Scalar.UINT32, Scalar.FLOAT32): "uintBitsToFloat",
        (Scalar.FLOAT64, Scalar.INT64): "doubleBitsToInt64",
        (Scalar.FLOAT64, Scalar.UINT64): "doubleBitsToUint64",
        (Scalar.INT64, Scalar.FLOAT64): "int64BitsToDouble",
        (Scalar.UINT64, Scalar.FLOAT64): "uint64BitsToDouble",
    }
    conversions = {(Scalar.FLOAT16, Scalar.FLOAT32): "unpackHalf2x16(uint(%s)).x"}
    guarded_conversions = {
        (Scalar.INT32, Scalar.INT64): "sign_extend",
        (Scalar.INT32, Scalar.UINT64): "sign_extend",
        (Scalar.FLOAT32, Scalar.FLOAT64): "widen_float32",
        (Scalar.FLOAT64, Scalar.FLOAT32): "narrow_float32",
    }
    places = {
        Place.THREAD: "gl_LocalInvocationID.{letter}",
        Place.BLOCK: "gl_WorkGroupID.{letter}",
        Place.BLOCK_DIM: "gl_WorkGroupSize.{letter}",
        Place.GRID_DIM: "gl_NumWorkGroups.{letter}",
        Place.GLOBAL: "gl_GlobalInvocationID.{letter}",
        Place.WARP_SIZE: "gl_SubgroupSize",
        Place.LANE: "gl_SubgroupInvocationID",
    }
    atomics = {
        AtomicOp.ADD: "atomicAdd",
        AtomicOp.MIN: "atomicMin",
        AtomicOp.MAX: "atomicMax",
        AtomicOp.AND: "atomicAnd",
        AtomicOp.OR: "atomicOr",
        AtomicOp.XOR: "atomicXor",
        AtomicOp.EXCHANGE: "atomicExchange",
        AtomicOp.COMPARE_EXCHANGE: "atomicCompSwap",
        AtomicOp.LOAD: f"atomicLoad(%s, {_RELAXED})",
        AtomicOp.STORE: f"atomicStore(%s, %s, {_RELAXED})",
    }
    shuffles = {ShuffleOp.INDEX: "subgroupShuffle"}
    shuffled_types = frozenset({Scalar.INT32, Scalar.UINT32, Scalar.FLOAT32})
    votes = {VoteOp.ALL: "subgroupAll", VoteOp.ANY: "subgroupAny", VoteOp.BALLOT: "packUint2x32(subgroupBallot(%s).xy)"}

    has_pointers = False
    signed_overflow_wraps = True
    has_signed_remainder = False
    needs_precise = True
    flattens_warp_blocks = True
    copies_private_indices = True
    kernel_per_file = True

    warp_sizes = tuple(1 << power for power in range(8))
    # Lavapipe silently ignores a condition that is more than 80 deep.
    longest_chain = 24
    max_shared_bytes = 64 * 1024

    def options(self, features: frozenset[Feature], needs: Set[str]) -> tuple[str, ...]:
        return ("-fshader-stage=compute", "--target-env=vulkan1.1")

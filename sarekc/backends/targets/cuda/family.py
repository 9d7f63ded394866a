"""What CUDA and HIP have in common: the names of types, positions, atomics and built-ins, and the shape of a kernel.

Nothing here, or in `templates/cuda_family/`, may be PTX or work round a fault of one vendor's compiler.
"""

from sarekc.backends.target import C_VECTOR_TYPES, INTEGER_BUILT_INS, BuiltIns, Target, by_name, each_type
from sarekc.ir.operators import AtomicOp, Place
from sarekc.ir.types import FLOATS, INTEGERS, NUMBERS, Scalar

_F32, _F64 = FLOATS
_LIBRARY = (
    "sin cos tan asin acos atan atan2 sinh cosh tanh exp exp2 expm1 log log10 log1p pow sqrt rsqrt cbrt hypot erf "
    "floor ceil round trunc fabs copysign fmod fma"
)


def _floats(type_: Scalar, suffix: str) -> BuiltIns:
    clamp = f"fmin{suffix}(fmax{suffix}(%s, %s), %s)"
    choices = {"min": f"fmin{suffix}", "max": f"fmax{suffix}", "clamp": clamp, "raw_clamp": clamp}
    others = {"abs": f"fabs{suffix}", "is_nan": "isnan", "is_finite": "isfinite"}
    return each_type([type_], {**by_name(_LIBRARY, "{}" + suffix), **choices, **others})


def _integers(type_: Scalar) -> BuiltIns:
    wide, sign = "ll" * (type_.bits == 64), "u" * (not type_.is_signed)
    counts = {"popcount": f"__popc{wide}", "clz": f"__clz{wide}", "ctz": f"__clz{wide}(__brev{wide}(%s))"}
    return each_type([type_], {**counts, "mul_hi": f"__{sign}mul{'64' if wide else ''}hi"})


class CudaFamily(Target):
    """The parent of two targets. It is not one itself, and its name is only that of its folder of templates."""

    name = "cuda_family"
    highlights = (
        rf"(?P<keyword>__\w+__)|(?P<type>{C_VECTOR_TYPES}|__half|_Float16)"
        r"|(?P<builtin>threadIdx|blockIdx|blockDim|gridDim|__\w+)"
    )

    scalars = {
        Scalar.BOOL: "bool",
        Scalar.INT8: "signed char",
        Scalar.UINT8: "unsigned char",
        Scalar.INT16: "short",
        Scalar.UINT16: "unsigned short",
        Scalar.INT32: "int",
        Scalar.UINT32: "unsigned",
        Scalar.INT64: "long long",
        Scalar.UINT64: "unsigned long long",
        Scalar.FLOAT32: "float",
        Scalar.FLOAT64: "double",
    }
    literal_suffixes = {Scalar.UINT32: "u", Scalar.INT64: "LL", Scalar.UINT64: "ULL", Scalar.FLOAT32: "f"}
    vector_stems = dict(zip(NUMBERS, ("int", "uint", "longlong", "ulonglong", "float", "double"), strict=True))

    vector_form = "make_{type}({items})"
    function_prefix = "static __device__ inline "
    long_format = "ll"

    built_ins = {
        **INTEGER_BUILT_INS,
        **_floats(_F32, "f"),
        **_floats(_F64, ""),
        **{key: code for type_ in INTEGERS for key, code in _integers(type_).items()},
        # The log2 of a double misses at a power of two.
        ("log2", _F32): "log2f",
        ("raw_exp2", _F32): "exp2f",
        ("raw_high_word", _F64): "(unsigned)__double2hiint(%s)",
        ("raw_low_word", _F64): "(unsigned)__double2loint(%s)",
        ("raw_of_words", Scalar.UINT32): "__hiloint2double",
    }
    fast_built_ins = each_type([_F32], by_name("sin cos tan log log2 log10", "__{}f"))
    bitcasts = {
        (Scalar.FLOAT32, Scalar.INT32): "__float_as_int",
        (Scalar.FLOAT32, Scalar.UINT32): "__float_as_uint",
        (Scalar.INT32, Scalar.FLOAT32): "__int_as_float",
        (Scalar.UINT32, Scalar.FLOAT32): "__uint_as_float",
        (Scalar.FLOAT64, Scalar.INT64): "__double_as_longlong",
        (Scalar.INT64, Scalar.FLOAT64): "__longlong_as_double",
    }
    places = {
        Place.THREAD: "threadIdx.{letter}",
        Place.BLOCK: "blockIdx.{letter}",
        Place.BLOCK_DIM: "blockDim.{letter}",
        Place.GRID_DIM: "gridDim.{letter}",
    }
    atomics = {
        AtomicOp.ADD: "atomicAdd",
        AtomicOp.MIN: "atomicMin",
        AtomicOp.MAX: "atomicMax",
        AtomicOp.AND: "atomicAnd",
        AtomicOp.OR: "atomicOr",
        AtomicOp.XOR: "atomicXor",
        AtomicOp.EXCHANGE: "atomicExch",
        AtomicOp.COMPARE_EXCHANGE: "atomicCAS",
    }
    shuffled_types = frozenset(NUMBERS)


def atomic_carrier(op: AtomicOp, type_: Scalar) -> Scalar:
    if op in (AtomicOp.LOAD, AtomicOp.STORE):
        return type_
    if type_.is_float:
        return type_ if op is AtomicOp.ADD else type_.unsigned
    return Scalar.UINT64 if type_.bits == 64 and op not in (AtomicOp.MIN, AtomicOp.MAX) else type_

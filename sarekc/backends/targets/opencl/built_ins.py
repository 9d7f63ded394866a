"""OpenCL's implementations of the built-ins. One that is not here runs its default, which is written in Sarek."""

from sarekc.backends.printer.source_file import Support
from sarekc.backends.target import BuiltIns, by_name, each_type
from sarekc.ir.types import FLOATS, INTEGERS, Scalar
from sarekc.passes.legalise.absolute_values import HIDDEN_OPERATIONS
from sarekc.passes.legalise.clamp_tests import DIFFERING_BITS

_F32, _F64 = FLOATS
_LIBRARY = (
    "sin cos tan asin acos atan atan2 sinh cosh exp exp2 expm1 log log10 log1p pow sqrt rsqrt cbrt hypot erf "
    "floor ceil round trunc fabs copysign fmod fma"
)
_CLAMP = "fmin(fmax(%s, %s), %s)"

BUILT_INS: BuiltIns = {
    **each_type(FLOATS, by_name(_LIBRARY)),
    **each_type(FLOATS, {"min": "fmin", "max": "fmax", "abs": "fabs", "clamp": _CLAMP, "raw_clamp": _CLAMP}),
    **each_type(FLOATS, {"is_nan": "isnan", "is_finite": "isfinite"}),
    # OpenCL C 1.2 has no ctz.
    **each_type(INTEGERS, {"popcount": "(int)popcount(%s)", "clz": "(int)clz(%s)", "mul_hi": "mul_hi"}),
    # PoCL's tanh of a float never reaches 1, and NVIDIA's log2 of a double misses at a power of two.
    ("tanh", _F64): "tanh",
    ("log2", _F32): "log2",
    ("raw_exp2", _F32): "exp2",
    ("raw_high_word", _F64): "(uint)(as_ulong(%s) >> 32)",
    ("raw_low_word", _F64): "(uint)as_ulong(%s)",
    ("raw_of_words", Scalar.UINT32): "as_double(upsample(%s, %s))",
    # These are for the passes that work round drivers.
    ("sign_extend", Scalar.INT64): Support("numbers", "sign_extend"),
    **{key: Support("numbers", macro) for key, macro in HIDDEN_OPERATIONS.items()},
    **dict.fromkeys(DIFFERING_BITS, Support("numbers", "differing_bits")),
    ("index", Scalar.INT32): Support("numbers", "wrapped_index"),
    ("index64", Scalar.INT64): Support("numbers", "wrapped_index"),
    ("begin_phase", None): "SAREK_BEGIN_PHASE",
    ("end_phase", None): "SAREK_END_PHASE",
}

FAST_BUILT_INS = each_type([_F32], by_name("sin cos tan exp exp2 log log2 log10", "native_{}"))

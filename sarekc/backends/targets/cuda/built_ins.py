"""CUDA's implementations of the built-ins. One that is not here runs its default, which is written in Sarek."""

from sarekc.backends.printer.source_file import Support
from sarekc.backends.target import BuiltIns, by_name, each_type
from sarekc.ir.types import FLOATS, INTEGERS, Scalar
from sarekc.passes.legalise.absolute_values import HIDDEN_OPERATIONS
from sarekc.passes.legalise.clamp_tests import DIFFERING_BITS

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


BUILT_INS: BuiltIns = {
    **_floats(_F32, "f"),
    **_floats(_F64, ""),
    **{key: code for type_ in INTEGERS for key, code in _integers(type_).items()},
    ("sign_extend", Scalar.INT64): Support("numbers", "sign_extend"),
    **{key: Support("numbers", macro) for key, macro in HIDDEN_OPERATIONS.items()},
    **dict.fromkeys(DIFFERING_BITS, Support("numbers", "differing_bits")),
    # The log2 of a double misses at a power of two.
    ("log2", _F32): "log2f",
    ("raw_exp2", _F32): "exp2f",
    ("raw_high_word", _F64): "(unsigned)__double2hiint(%s)",
    ("raw_low_word", _F64): "(unsigned)__double2loint(%s)",
    ("raw_of_words", Scalar.UINT32): "__hiloint2double",
}

FAST_BUILT_INS = each_type(
    [_F32],
    {
        **by_name("sin cos tan log log2 log10", "__{}f"),
        "exp": Support("numbers", "fast_exp"),
        "exp2": Support("numbers", "fast_exp2"),
    },
)

"""Metal's implementations of the built-ins. One that is not here runs its default, which is written in Sarek.

Metal may assume that no float is NaN or infinite, so `is_nan` and `is_finite` are left to defaults that test the bits.
"""

from sarekc.backends.target import BuiltIns, by_name, each_type
from sarekc.ir.types import INTEGERS, Scalar

_FLOAT = [Scalar.FLOAT32]
_PRECISE = "sin cos tan asin acos atan sinh cosh exp exp2 log log2 log10 pow sqrt rsqrt fmod"
_CLAMP = "precise::fmin(precise::fmax(%s, %s), %s)"

BUILT_INS: BuiltIns = {
    **each_type(_FLOAT, by_name(_PRECISE, "precise::{}")),
    **each_type(_FLOAT, by_name("floor ceil round trunc fabs copysign fma")),
    **each_type(_FLOAT, {"min": "precise::fmin", "max": "precise::fmax", "abs": "fabs", "raw_exp2": "precise::exp2"}),
    **each_type(_FLOAT, {"clamp": _CLAMP, "raw_clamp": _CLAMP}),
    **each_type(INTEGERS, {**by_name("popcount clz ctz", "int({}(%s))"), "mul_hi": "mulhi"}),
}

FAST_BUILT_INS = each_type(_FLOAT, by_name("sin cos tan exp exp2 log log2 log10", "fast::{}"))

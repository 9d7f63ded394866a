"""The CPU's implementations of the built-ins. One that is not here runs its default, which is written in Sarek.

`fmin`, `fmax` and `round` are left to their defaults: libm's are calls, which would keep a loop from being vectorised.
"""

from sarekc.backends.printer.source_file import Support
from sarekc.backends.target import BuiltIns, by_name, each_type
from sarekc.ir.types import FLOATS, INTEGERS, Scalar

_F32, _F64 = FLOATS
_INSTRUCTIONS = "sqrt floor ceil trunc fabs copysign fma"
_LIBRARY = (
    "sin cos tan asin acos atan atan2 sinh cosh tanh exp exp2 expm1 log log2 log10 log1p pow hypot erf fmod "
    + _INSTRUCTIONS
)
_OWN = "min max clamp popcount clz"


def _floats(type_: Scalar, suffix: str) -> BuiltIns:
    supported = {name: Support("numbers", name.removeprefix("raw_")) for name in ("rsqrt", "raw_clamp", "is_nan")}
    return each_type([type_], {**by_name(_LIBRARY, "{}" + suffix), "abs": f"fabs{suffix}", **supported})


BUILT_INS: BuiltIns = {
    **_floats(_F32, "f"),
    **_floats(_F64, ""),
    **each_type(INTEGERS, {name: Support("numbers", name) for name in _OWN.split()}),
    **each_type([Scalar.UINT32, Scalar.UINT64], {"abs": "%s"}),
    **each_type([Scalar.INT32, Scalar.UINT32], {"mul_hi": Support("numbers", "mul_hi")}),
    ("cbrt", _F32): "cbrtf",
    ("exp", _F32): Support("numbers", "exp"),
    ("exp2", _F32): Support("numbers", "exp2"),
    ("raw_exp2", _F32): Support("numbers", "exp2"),
    ("raw_high_word", _F64): Support("numbers", "high_word"),
    ("raw_low_word", _F64): Support("numbers", "low_word"),
    ("raw_of_words", Scalar.UINT32): Support("numbers", "of_words"),
}

VECTOR_BUILT_INS = frozenset(f"{_INSTRUCTIONS} min max clamp raw_clamp abs rsqrt is_nan mul_hi".split())

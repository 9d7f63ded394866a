"""The built-ins that a host may call in a grid, a length or a pipeline's argument.

Lowering refuses any other, the manifest's `call` names only these, and the C header implements each. A test holds the
manual and the registry to this list.
"""

from types import MappingProxyType

C_LIBRARY_CALLS = MappingProxyType(
    {
        **dict.fromkeys(["sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"], 1),
        **dict.fromkeys(["exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "cbrt", "erf"], 1),
        **dict.fromkeys(["floor", "ceil", "round", "trunc", "fabs"], 1),
        **dict.fromkeys(["atan2", "pow", "hypot", "copysign", "fmod"], 2),
    }
)
"""Each is C's function of that name on doubles, rounded to the type. The value is its number of arguments."""

HOST_CALLS = frozenset(
    {"min", "max", "abs", "clamp", "popcount", "clz", "ctz", "mul_hi", "powint", "rsqrt", "fma", "is_nan", "is_finite"}
    | C_LIBRARY_CALLS.keys()
)

"""The functions and constants of float32 and float64: one row a function, with a cell for every target."""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial

from sarekc.frozen import unique
from sarekc.ir.arithmetic import round_float
from sarekc.ir.types import FLOATS, Scalar
from sarekc.registry import scalar_maths
from sarekc.registry.entry import Constant, Entry, Overload, Overloads

F32, F64 = FLOATS


@unique
class _Row:
    """`c` is the name in C's library. CUDA and OpenCL have them all; `metal` and `glsl` are None where they do not.

    `portable` is the standard library's stand-in, in which `{}` is 32 or 64. `fast` marks a function with a hardware
    approximation for float32, and is GLSL's spelling of it.
    """

    c: str
    summary: str
    evaluate: Callable[..., float]
    ufunc: str | None
    metal: str | None
    glsl: str | None = None
    portable: str | None = None
    fast: str | None = None
    arity: int = 1


_total, _logarithm, _whole = scalar_maths.total, scalar_maths.logarithm, scalar_maths.whole

# fmt: off
_ROWS = (
    _Row("sin", "Sine, in radians.", _total(math.sin), "sin", "precise::sin", None, "Portable_trig.sine", "sin"),
    _Row("cos", "Cosine, in radians.", _total(math.cos), "cos", "precise::cos", None, "Portable_trig.cosine", "cos"),
    _Row("tan", "Tangent, in radians.", _total(math.tan), "tan", "precise::tan", None, "Portable_trig.tangent", "tan"),
    _Row("asin", "Inverse sine.", _total(math.asin), "arcsin", "precise::asin", None, "Portable_atan.arcsine"),
    _Row("acos", "Inverse cosine.", _total(math.acos), "arccos", "precise::acos", None, "Portable_atan.arccosine"),
    _Row("atan", "Inverse tangent.", math.atan, "arctan", "precise::atan", None, "Portable_atan.arctangent"),
    _Row("atan2", "`atan2 y x` is the angle of the point (x, y).", math.atan2, "arctan2", None, None,
         "Portable_atan.angle", arity=2),
    _Row("sinh", "Hyperbolic sine.", scalar_maths.sinh, "sinh", "precise::sinh", None, "Portable_exp.hyperbolic_sine"),
    _Row("cosh", "Hyperbolic cosine.", _total(math.cosh), "cosh", "precise::cosh", None,
         "Portable_exp.hyperbolic_cosine"),
    _Row("tanh", "Hyperbolic tangent.", math.tanh, "tanh", None, None, "Portable_exp.hyperbolic_tangent"),
    _Row("exp", "e to the power x.", _total(math.exp), "exp", "precise::exp", None, "Portable_exp.exp{}", "exp"),
    _Row("exp2", "2 to the power x.", _total(math.exp2), "exp2", "precise::exp2", None, "Portable_exp.exp2_{}",
         "exp2"),
    _Row("expm1", "`exp x - 1`, accurate near 0.", _total(math.expm1), "expm1", None, None,
         "Portable_exp.exp_minus_one"),
    _Row("log", "Natural logarithm.", _logarithm(math.log), "log", "precise::log", None,
         "Portable_log.natural_log", "log"),
    _Row("log2", "Logarithm to base 2.", _logarithm(math.log2), "log2", "precise::log2", None,
         "Portable_log.binary_log",
         "log2"),
    _Row("log10", "Logarithm to base 10.", _logarithm(math.log10), "log10", "precise::log10", None,
         "Portable_log.decimal_log", "log2(%s) * 0.30103f"),
    _Row("log1p", "`log (1 + x)`, accurate near 0.", _logarithm(math.log1p, -1.0), "log1p", None, None,
         "Portable_log.log_one_plus"),
    # NumPy's `power` takes a square root for an exponent of 0.5, which is wrong for -0 and -infinity.
    _Row("pow", "x to the power y, as in C.", scalar_maths.power, "float_power", "precise::pow", None,
         "Portable_pow.power", arity=2),
    _Row("sqrt", "Square root.", _total(math.sqrt), "sqrt", "precise::sqrt", "sqrt"),
    _Row("rsqrt", "`1 / sqrt x`.", scalar_maths.rsqrt, None, "precise::rsqrt", "inversesqrt"),
    _Row("cbrt", "Cube root.", math.cbrt, "cbrt", None, None, "Portable_roots.cube_root"),
    _Row("hypot", "`sqrt (x * x + y * y)` without overflow on the way.", _total(math.hypot), "hypot", None, None,
         "Portable_roots.hypotenuse", arity=2),
    _Row("erf", "The error function.", math.erf, None, None, None, "Portable_erf.error_function"),
    _Row("floor", "Rounds down.", _whole(math.floor), "floor", "floor", "floor"),
    _Row("ceil", "Rounds up.", _whole(math.ceil), "ceil", "ceil", "ceil"),
    _Row("round", "Rounds to the nearest, halves away from zero.", _whole(scalar_maths.half_away), None, "round", None,
         "Portable_float.round_away"),
    _Row("trunc", "Rounds toward zero.", _whole(math.trunc), "trunc", "trunc", "trunc",
         "Portable_float.round_toward_zero"),
    _Row("fabs", "Absolute value.", math.fabs, "fabs", "fabs", "abs"),
    _Row("copysign", "The magnitude of x with the sign of y.", math.copysign, "copysign", "copysign", None,
         "Portable_float.copysign{}", arity=2),
    _Row("fmod", "The exact remainder of x / y, with the sign of x.", _total(math.fmod), "fmod", "precise::fmod", None,
         "Portable_fmod.remainder", arity=2),
)
# fmt: on
_MINIMUM = _Row("fmin", "", scalar_maths.minimum, "fmin", "precise::fmin", None, "Portable_float.min_number")
_MAXIMUM = _Row("fmax", "", scalar_maths.maximum, "fmax", "precise::fmax", None, "Portable_float.max_number")

# PoCL's tanh never reaches 1, lavapipe's trunc keeps the fraction of a large double, and NVIDIA's log2 of a double
# misses at a power of two.
_DISTRUSTED = frozenset(
    {
        ("tanh", F32, "opencl"),
        ("trunc", F64, "vulkan"),
        ("log2", F64, "cuda"),
        ("log2", F64, "opencl"),
    }
)

# CUDA's own exp2f is already the hardware instruction.
_CUDA_FAST = frozenset({"sin", "cos", "tan", "exp", "log", "log2", "log10"})


def _spellings(type_: Scalar, cuda: str, opencl: str, glsl: str | None, metal: str | None) -> dict[str, str]:
    cells = {
        "cuda": cuda,
        "opencl": opencl,
        "vulkan": glsl,
        "metal": metal if type_ is F32 else None,
    }
    return {target: spelling for target, spelling in cells.items() if spelling is not None}


def _cuda_name(name: str, type_: Scalar) -> str:
    return f"{name}f" if type_ is F32 else name


def _overload(row: _Row, type_: Scalar) -> Overload:
    fast = None
    if row.fast is not None and type_ is F32:
        cuda = f"__{row.c}f" if row.c in _CUDA_FAST else f"{row.c}f"
        fast = _spellings(type_, cuda, f"native_{row.c}", row.fast, f"fast::{row.c}")
    spellings = _spellings(type_, _cuda_name(row.c, type_), row.c, row.glsl, row.metal)
    return Overload(
        {target: text for target, text in spellings.items() if (row.c, type_, target) not in _DISTRUSTED},
        lambda *arguments: round_float(row.evaluate(*arguments), type_),
        row.portable and row.portable.format(type_.bits),
        fast,
        row.ufunc,
    )


def _fma(type_: Scalar) -> Overload:
    return Overload(_spellings(type_, _cuda_name("fma", type_), "fma", "fma", "fma"), partial(scalar_maths.fma, type_))


def _class_test(name: str, c: str, evaluate: Callable[[float], bool], type_: Scalar) -> Overload:
    # Vulkan and Metal may assume that no float is NaN or infinite, so there the bits are tested.
    return Overload(_spellings(type_, c, c, None, None), evaluate, f"Portable_float.{name}{type_.bits}", ufunc=c)


def _choice(row: _Row, glsl: str, type_: Scalar) -> Overload:
    exact = _overload(row, type_)
    return Overload(exact.spellings, exact.evaluate, exact.default, {"vulkan": glsl}, exact.ufunc)


def minimum(type_: Scalar) -> Overload:
    return _choice(_MINIMUM, "min", type_)


def maximum(type_: Scalar) -> Overload:
    return _choice(_MAXIMUM, "max", type_)


def absolute(type_: Scalar) -> Overload:
    return _overload(next(row for row in _ROWS if row.c == "fabs"), type_)


def clamp(type_: Scalar) -> Overload:
    least, greatest = minimum(type_).spellings, maximum(type_).spellings
    return Overload(
        {target: f"{least[target]}({greatest[target]}(%s, %s), %s)" for target in least},
        lambda x, low, high: scalar_maths.minimum(scalar_maths.maximum(x, low), high),
        "Portable_float.clamp_number",
        {"vulkan": "min(max(%s, %s), %s)"},
    )


def overloads(name: str, at: Callable[[Scalar], Overload]) -> Overloads:
    """A built-in whose overloads are made when first asked for, and once."""

    @cache
    def overload(type_: Scalar | None) -> Overload:
        if type_ is None:
            raise ValueError(f"{name} takes only numbers")
        return at(type_)

    return Overloads(name, overload)


def _constant(name: str, summary: str, single: float, double: float) -> Entry:
    return Entry(name, "'float", Constant({F32: round_float(single, F32), F64: double}), summary)


def entries() -> Iterator[Entry]:
    """Each is generic in `'float`."""
    for row in _ROWS:
        signature = " -> ".join(["'float"] * (row.arity + 1))
        meaning = overloads(row.c, partial(_overload, row))
        yield Entry(row.c, signature, meaning, row.summary)
        if row.c == "fabs":
            yield Entry("abs_float", signature, meaning, row.summary)
    yield Entry("fma", "'float -> 'float -> 'float -> 'float", overloads("fma", _fma), "`x * y + z`, rounded once.")
    for name, c, evaluate, summary in (
        ("is_nan", "isnan", math.isnan, "Whether x is not a number."),
        ("is_finite", "isfinite", math.isfinite, "Whether x is neither NaN nor infinite."),
    ):
        yield Entry(name, "'float -> bool", overloads(name, partial(_class_test, name, c, evaluate)), summary)
    yield _constant("infinity", "Positive infinity.", math.inf, math.inf)
    yield _constant("neg_infinity", "Negative infinity.", -math.inf, -math.inf)
    yield _constant("nan", "Not a number.", math.nan, math.nan)
    yield _constant("pi", "The float nearest to pi.", math.pi, math.pi)
    yield _constant("max_float", "The greatest finite value.", (2 - 2.0**-23) * 2.0**127, (2 - 2.0**-52) * 2.0**1023)
    yield _constant("epsilon", "The gap between 1 and the next float.", 2.0**-23, 2.0**-52)

"""The functions and constants of float32 and float64. Each target's `built_ins.py` has its implementations of them."""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial

from sarekc.frozen import unique
from sarekc.ir.arithmetic import round_float
from sarekc.ir.types import FLOATS, Scalar
from sarekc.registry import scalar_maths as maths
from sarekc.registry.entry import Constant, Entry, InLibrary, Overload, Overloads

F32, F64 = FLOATS


@unique
class _Row:
    """A function that has its name in C's library.

    `portable` is the default in the standard library, in which `{}` is 32 or 64. Every target implements the others.
    """

    name: str
    summary: str
    evaluate: Callable[..., float]
    ufunc: str | None
    portable: str | None = None
    arity: int = 1


_total, _logarithm, _whole = maths.total, maths.logarithm, maths.whole

# fmt: off
_ROWS = (
    _Row("sin", "Sine, in radians.", _total(math.sin), "sin", "Portable_trig.sine"),
    _Row("cos", "Cosine, in radians.", _total(math.cos), "cos", "Portable_trig.cosine"),
    _Row("tan", "Tangent, in radians.", _total(math.tan), "tan", "Portable_trig.tangent"),
    _Row("asin", "Inverse sine.", _total(math.asin), "arcsin", "Portable_atan.arcsine"),
    _Row("acos", "Inverse cosine.", _total(math.acos), "arccos", "Portable_atan.arccosine"),
    _Row("atan", "Inverse tangent.", math.atan, "arctan", "Portable_atan.arctangent"),
    _Row("atan2", "`atan2 y x` is the angle of the point (x, y).", math.atan2, "arctan2", "Portable_atan.angle", 2),
    _Row("sinh", "Hyperbolic sine.", maths.sinh, "sinh", "Portable_exp.hyperbolic_sine"),
    _Row("cosh", "Hyperbolic cosine.", _total(math.cosh), "cosh", "Portable_exp.hyperbolic_cosine"),
    _Row("tanh", "Hyperbolic tangent.", math.tanh, "tanh", "Portable_exp.hyperbolic_tangent"),
    _Row("exp", "e to the power x.", _total(math.exp), "exp", "Portable_exp.exp{}"),
    _Row("exp2", "2 to the power x.", _total(math.exp2), "exp2", "Portable_exp.exp2_{}"),
    _Row("expm1", "`exp x - 1`, accurate near 0.", _total(math.expm1), "expm1", "Portable_exp.exp_minus_one"),
    _Row("log", "Natural logarithm.", _logarithm(math.log), "log", "Portable_log.natural_log"),
    _Row("log2", "Logarithm to base 2.", _logarithm(math.log2), "log2", "Portable_log.binary_log"),
    _Row("log10", "Logarithm to base 10.", _logarithm(math.log10), "log10", "Portable_log.decimal_log"),
    _Row("log1p", "`log (1 + x)`, accurate near 0.", _logarithm(math.log1p, -1.0), "log1p",
         "Portable_log.log_one_plus"),
    # NumPy's `power` takes a square root for an exponent of 0.5, which is wrong for -0 and -infinity.
    _Row("pow", "x to the power y, as in C.", maths.power, "float_power", "Portable_pow.power", 2),
    _Row("sqrt", "Square root.", _total(math.sqrt), "sqrt"),
    _Row("rsqrt", "`1 / sqrt x`.", maths.rsqrt, None),
    _Row("cbrt", "Cube root.", math.cbrt, "cbrt", "Portable_roots.cube_root"),
    _Row("hypot", "`sqrt (x * x + y * y)` without overflow on the way.", _total(math.hypot), "hypot",
         "Portable_roots.hypotenuse", 2),
    _Row("erf", "The error function.", math.erf, None, "Portable_erf.error_function"),
    _Row("floor", "Rounds down.", _whole(math.floor), "floor"),
    _Row("ceil", "Rounds up.", _whole(math.ceil), "ceil"),
    _Row("round", "Rounds to the nearest, halves away from zero.", _whole(maths.half_away), None,
         "Portable_float.round_away"),
    _Row("trunc", "Rounds toward zero.", _whole(math.trunc), "trunc", "Portable_float.round_toward_zero"),
    _Row("fabs", "Absolute value.", math.fabs, "fabs"),
    _Row("copysign", "The magnitude of x with the sign of y.", math.copysign, "copysign",
         "Portable_float.copysign{}", 2),
    _Row("fmod", "The exact remainder of x / y, with the sign of x.", _total(math.fmod), "fmod",
         "Portable_fmod.remainder", 2),
)
# fmt: on


def _overload(row: _Row, type_: Scalar) -> Overload:
    default = row.portable and row.portable.format(type_.bits)
    return Overload(lambda *arguments: round_float(row.evaluate(*arguments), type_), default, row.ufunc)


def _fma(type_: Scalar) -> Overload:
    return Overload(partial(maths.fma, type_))


def _class_test(name: str, ufunc: str, evaluate: Callable[[float], bool], type_: Scalar) -> Overload:
    return Overload(evaluate, f"Portable_float.{name}{type_.bits}", ufunc)


minimum = partial(_overload, _Row("fmin", "", maths.minimum, "fmin", "Portable_float.min_number"))
maximum = partial(_overload, _Row("fmax", "", maths.maximum, "fmax", "Portable_float.max_number"))
absolute = partial(_overload, next(row for row in _ROWS if row.name == "fabs"))


def clamp(type_: Scalar) -> Overload:
    return Overload(lambda x, low, high: maths.minimum(maths.maximum(x, low), high), "Portable_float.clamp_number")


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
        meaning = overloads(row.name, partial(_overload, row))
        yield Entry(row.name, signature, meaning, row.summary)
        if row.name == "fabs":
            yield Entry("abs_float", signature, meaning, row.summary)
    yield Entry("fma", "'float -> 'float -> 'float -> 'float", overloads("fma", _fma), "`x * y + z`, rounded once.")
    for name, definition, arity, summary in (
        ("lerp", "interpolate", 3, "`lerp a b t` is `a + (b - a) * t`, and is exactly a at 0 and b at 1."),
        ("sigmoid", "sigmoid", 1, "`1 / (1 + exp (-x))`, accurate for any x."),
    ):
        signature = " -> ".join(["'float"] * (arity + 1))
        yield Entry(name, signature, InLibrary(f"Portable_curves.{definition}"), summary, gives_way=True)
    for name, ufunc, evaluate, summary in (
        ("is_nan", "isnan", math.isnan, "Whether x is not a number."),
        ("is_finite", "isfinite", math.isfinite, "Whether x is neither NaN nor infinite."),
    ):
        yield Entry(name, "'float -> bool", overloads(name, partial(_class_test, name, ufunc, evaluate)), summary)
    yield _constant("infinity", "Positive infinity.", math.inf, math.inf)
    yield _constant("neg_infinity", "Negative infinity.", -math.inf, -math.inf)
    yield _constant("nan", "Not a number.", math.nan, math.nan)
    yield _constant("pi", "The float nearest to pi.", math.pi, math.pi)
    yield _constant("max_float", "The greatest finite value.", (2 - 2.0**-23) * 2.0**127, (2 - 2.0**-52) * 2.0**1023)
    yield _constant("epsilon", "The gap between 1 and the next float.", 2.0**-23, 2.0**-52)

"""What each built-in should give, from its name alone, in exact or 200-bit arithmetic that shares nothing with it."""

import math
import operator
import re
import struct
from fractions import Fraction

import mpmath
import numpy as np

from sarekc.ir.types import Scalar

mp = mpmath.mp.clone()
mp.prec = 200

# Bits of significand, the exponent of the least subnormal, and that of the first power of two that overflows.
FORMATS = {
    Scalar.FLOAT16: (11, -24, 16),
    Scalar.BFLOAT16: (8, -133, 128),
    Scalar.FLOAT32: (24, -149, 128),
    Scalar.FLOAT64: (53, -1074, 1024),
}

_SYNONYMS = {
    "add": "+", "sub": "-", "minus": "-", "mul": "*", "div": "/", "rem": "mod", "neg": "~-", "!=": "<>",
    "logand": "land", "logor": "lor", "logxor": "lxor", "lognot": "lnot", "logical_and": "land", "xor": "lxor",
    "shift_left": "lsl", "shift_right": "asr", "shift_right_logical": "lsr",
    "**": "pow", "spoc_powint": "pow", "abs_float": "abs", "fabs": "abs", "~+": "convert", "cast": "convert",
}  # fmt: skip


def function_of(case):
    """The plain name of what a case computes: `sqrt` for `Float64.sqrt` and `sqrt_f64`."""
    name = re.sub(r"^([A-Z]\w*\.)+", "", case.entry.name)
    if "bits" in name:
        return "bitcast"
    if re.search(r"^(of|to)_|_of_|^float(64)?$", name):
        return "convert"
    name = re.sub(r"_(f64|int32|int64|float32|float64)$|\.$", "", name)
    return _SYNONYMS.get(name, name)


def ulp(exact, type_):
    precision, least, _ = FORMATS[type_]
    return mp.ldexp(1, max(mp.frexp(exact)[1] - precision, least) if exact else least)


def rounded(exact, type_):
    if isinstance(exact, float) and (exact == 0 or not math.isfinite(exact)):
        return exact
    exact = mp.mpf(exact)
    step = ulp(exact, type_)
    nearest = mp.nint(abs(exact) / step) * step
    return (math.inf if nearest >= mp.ldexp(1, FORMATS[type_][2]) else float(nearest)) * (-1 if exact < 0 else 1)


def _unsigned(x, type_):
    return x % 2**type_.bits


def _signed(x, type_):
    return _unsigned(x, type_) - (_unsigned(x, type_) >> (type_.bits - 1) << type_.bits)


def _wrapped(x, type_):
    return _signed(x, type_) if type_.is_signed else _unsigned(x, type_)


def _quotient(x, y):
    return int(mp.mpf(x) / y)


def _binary(x, type_):
    return f"{_unsigned(x, type_):0{type_.bits}b}"


_INTEGERS = {
    "ceil_div": lambda _, x, y: max(math.ceil(Fraction(x, y)), 0),
    "+": lambda _, x, y: x + y,
    "-": lambda _, x, y: x - y,
    "*": lambda _, x, y: x * y,
    "/": lambda _, x, y: _quotient(x, y),
    "mod": lambda _, x, y: x - y * _quotient(x, y),
    "~-": lambda _, x: -x,
    "land": lambda _, x, y: x & y,
    "lor": lambda _, x, y: x | y,
    "lxor": lambda _, x, y: x ^ y,
    "lnot": lambda _, x: ~x,
    "lsl": lambda t, x, n: x << (n % t.bits),
    "lsr": lambda t, x, n: _unsigned(x, t) >> (n % t.bits),
    "asr": lambda t, x, n: _signed(x, t) >> (n % t.bits),
    "popcount": lambda t, x: _binary(x, t).count("1"),
    "clz": lambda t, x: t.bits - len(_binary(x, t).lstrip("0")),
    "ctz": lambda t, x: t.bits - len(_binary(x, t).rstrip("0")),
    "mul_hi": lambda t, x, y: x * y // 2**t.bits,
    "min": lambda _, x, y: min(x, y),
    "max": lambda _, x, y: max(x, y),
    "abs": lambda _, x: abs(x),
    "clamp": lambda _, x, low, high: min(max(x, low), high),
    "pow": lambda t, x, n: pow(x, n, 2**t.bits) if n >= 0 else {1: 1, -1: -1 if n % 2 else 1}.get(x, 0),
    "max_int": lambda t: 2 ** (t.bits - t.is_signed) - 1,
    "min_int": lambda t: -(2 ** (t.bits - 1)) * t.is_signed,
    "zero": lambda _: 0,
    "one": lambda _: 1,
}

_PREDICATES = {
    "=": operator.eq,
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "&&": operator.and_,
    "||": operator.or_,
    "not": operator.not_,
    "is_nan": lambda x: x != x,
    "is_finite": lambda x: abs(x) < math.inf,
}

# The result is itself a float, so NumPy's is exact.
_EXACT = {
    "~-": np.negative,
    "abs": np.abs,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "round": lambda x: np.copysign(float(mp.floor(abs(mp.mpf(x)) + 0.5)), x),
    "copysign": np.copysign,
    "fmod": np.fmod,
    "min": np.fmin,
    "max": np.fmax,
    "clamp": lambda x, low, high: np.fmin(np.fmax(x, low), high),
    "infinity": lambda: math.inf,
    "neg_infinity": lambda: -math.inf,
    "nan": lambda: math.nan,
    "zero": lambda: 0.0,
    "one": lambda: 1.0,
}

# NumPy's, for C's rules on zeros, infinities and domains; and the precise one, for everything else.
_ROUNDED = {
    "+": (np.add, operator.add),
    "-": (np.subtract, operator.sub),
    "*": (np.multiply, operator.mul),
    "/": (np.divide, operator.truediv),
    "fma": (lambda x, y, z: np.longdouble(x) * y + z, lambda x, y, z: x * y + z),
    **{name: (getattr(np, name), getattr(mp, name)) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{name: (getattr(np, name), getattr(mp, name)) for name in ("exp", "expm1", "log", "log1p", "sqrt", "hypot")},
    **{name: (getattr(np, f"arc{name[1:]}"), getattr(mp, name)) for name in ("asin", "acos", "atan", "atan2")},
    "exp2": (np.exp2, lambda x: 2**x),
    "log2": (np.log2, lambda x: mp.log(x, 2)),
    "log10": (np.log10, mp.log10),
    "pow": (np.float_power, operator.pow),
    "rsqrt": (lambda x: 1 / np.sqrt(x), lambda x: 1 / mp.sqrt(x)),
    "cbrt": (np.cbrt, lambda x: mp.sign(x) * mp.cbrt(abs(x))),
    "sigmoid": (lambda x: np.exp(-np.logaddexp(0, -x)), lambda x: 1 / (1 + mp.exp(-x))),
    "erf": (math.erf, lambda x: mp.erf(x) if abs(x) < 20 else mp.sign(x)),
}


def _float(name, type_, arguments):
    precision, _, limit = FORMATS[type_]
    constants = {
        "pi": +mp.pi,
        "epsilon": 2.0 ** (1 - precision),
        "max_float": mp.ldexp(1 - mp.ldexp(1, -precision), limit),
    }
    if name in constants:
        return constants[name]
    with np.errstate(all="ignore"):
        if name in _EXACT:
            return float(_EXACT[name](*arguments))
        rough, precise = _ROUNDED[name]
        estimate = float(rough(*map(np.float64, arguments)))
    if name == "fma" and all(map(math.isfinite, arguments)):
        return precise(*map(mp.mpf, arguments)) or estimate
    if not all(value != 0 and math.isfinite(value) for value in (estimate, *arguments)):
        return estimate
    return precise(*map(mp.mpf, arguments))


def _converted(x, type_):
    if type_.is_float:
        return x if isinstance(x, float) else mp.mpf(x)
    if isinstance(x, float):
        lowest, highest = _INTEGERS["min_int"](type_), _INTEGERS["max_int"](type_)
        return 0 if x != x else lowest if x < lowest else highest if x > highest else int(x)
    return _wrapped(x, type_)


def _reinterpreted(x, source, result):
    float_ = source if source.is_float else result
    code = {Scalar.FLOAT16: "<e", Scalar.FLOAT64: "<d"}.get(float_, "<f")
    padding = 16 if float_ is Scalar.BFLOAT16 else 0
    if source.is_float:
        return _wrapped(int.from_bytes(struct.pack(code, x), "little") >> padding, result)
    return struct.unpack(code, (_unsigned(x, source) << padding).to_bytes(struct.calcsize(code), "little"))[0]


def reference(case, arguments):
    """A float result is not yet rounded to its type."""
    name, type_ = function_of(case), (*case.parameters, case.result)[0]
    if name == "convert":
        return _converted(*arguments, case.result)
    if name == "bitcast":
        return _reinterpreted(*arguments, type_, case.result)
    if name in _PREDICATES:
        return _PREDICATES[name](*arguments)
    if type_.is_float:
        return _float(name, type_, arguments)
    return _wrapped(_INTEGERS[name](type_, *arguments), case.result)

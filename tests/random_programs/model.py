"""The types and the arithmetic of random programs. It shares no code with the compiler, so that it can judge it.

A record or a tuple is a Python tuple, a variant is a tag and a payload, and a variable or an array is a list.
"""

import math
import operator
import struct
from dataclasses import dataclass

import numpy as np

INTEGERS = ("int32", "uint32", "int64", "uint64")
NARROW = ("int8", "uint8", "int16", "uint16", "float16", "bfloat16")
GENERIC = "'a"
_SUFFIXES = {"int32": "l", "uint32": "u", "int64": "L", "uint64": "U"}
_BITS = {f"{sign}int{bits}": bits for sign in ("", "u") for bits in (8, 16, 32, 64)}
_NORMAL_RANGES = {
    "float16": (2.0**-14, 65504.0),
    "bfloat16": (2.0**-126, 2.0**127),
    "float32": (2.0**-126, 2.0**127),
    "float64": (2.0**-1022, 2.0**1023),
}


class Unportable(Exception):
    """The program leaves what every target promises, or runs for too long."""


def first_portable(attempt, *arguments):
    """Calls a random generator until it does not raise `Unportable`."""
    while True:
        try:
            return attempt(*arguments)
        except Unportable:
            continue


@dataclass(frozen=True)
class Product:
    """A record if it has `labels`, else a tuple."""

    members: tuple
    name: str = ""
    labels: tuple = ()

    def __str__(self):
        return self.name or f"({' * '.join(map(str, self.members))})"

    def written(self, parts):
        if not self.labels:
            return f"({', '.join(parts)})"
        return "{ " + "; ".join(f"{label} = {part}" for label, part in zip(self.labels, parts, strict=True)) + " }"

    def declaration(self):
        fields = (f"{label} : {member}" for label, member in zip(self.labels, self.members, strict=True))
        return f"type {self.name} = {{ {'; '.join(fields)} }}"


@dataclass(frozen=True)
class Variant:
    """Each case is a constructor and its payload's type, or None."""

    name: str
    cases: tuple

    def __str__(self):
        return self.name

    def declaration(self):
        cases = (name if payload is None else f"{name} of {payload}" for name, payload in self.cases)
        return f"type {self.name} = {' | '.join(cases)}"


@dataclass(frozen=True)
class Function:
    parameter: object
    result: object

    def __str__(self):
        return f"({self.parameter} -> {self.result})"


@dataclass(frozen=True)
class Reference:
    contents: object

    def __str__(self):
        return f"{self.contents} ref"


@dataclass(frozen=True)
class Array:
    """`length` is a power of two, so that a mask keeps any index in range."""

    element: object
    length: int

    def __str__(self):
        return f"{self.element} array"


def option(type_):
    return Variant(f"({type_} option)", (("None", None), ("Some", type_)))


def is_float(type_):
    return type_ in _NORMAL_RANGES


def is_data(type_):
    return isinstance(type_, (str, Product, Variant))


def width(type_):
    return _BITS[type_]


def limits(type_):
    lowest = 0 if type_[0] == "u" else -(1 << (_BITS[type_] - 1))
    return lowest, lowest + (1 << _BITS[type_]) - 1


def wrap(value, type_):
    bits = _BITS[type_]
    value &= (1 << bits) - 1
    return value - (1 << bits) if type_[0] == "i" and value >> (bits - 1) else value


def float_bits(value, type_="float32"):
    return int.from_bytes(struct.pack("<f" if type_ == "float32" else "<d", value), "little", signed=True)


def fit(value, type_):
    """Wraps an integer, or rounds a float, which must then be zero or normal."""
    if type_ in _BITS:
        return wrap(value, type_)
    least, most = _NORMAL_RANGES[type_]
    if value != 0 and not least <= abs(value) <= most:
        raise Unportable
    if type_ == "bfloat16":
        fraction, exponent = math.frexp(value)
        return math.ldexp(round(fraction * 256), exponent - 8)
    code = {"float16": "e", "float32": "f", "float64": "d"}[type_]
    return struct.unpack(code, struct.pack(code, value))[0]


def convert(value, type_):
    if isinstance(value, float):
        return fit(value, type_) if is_float(type_) else min(max(int(value), limits(type_)[0]), limits(type_)[1])
    if type_ == "float32":
        return float(np.array(value, np.int64 if value < 0 else np.uint64).astype(np.float32))
    return fit(float(value) if is_float(type_) else value, type_)


def quotient(left, right):
    return abs(left) // abs(right) * (-1 if (left < 0) != (right < 0) else 1)


def remainder(left, right):
    return left - quotient(left, right) * right


def shift(name, value, count, type_):
    bits = _BITS[type_]
    count %= bits
    if name == "lsl":
        return wrap(value << count, type_)
    return wrap(wrap(value, f"{'u' if name == 'lsr' else ''}int{bits}") >> count, type_)


def count_bits(name, value, type_):
    digits = format(value % (1 << _BITS[type_]), f"0{_BITS[type_]}b")
    if name == "popcount":
        return digits.count("1")
    return len(digits) - len(digits.lstrip("0") if name == "clz" else digits.rstrip("0"))


def round_half_away(value):
    whole = math.trunc(value)
    return whole + math.copysign(abs(value - whole) >= 0.5, value)


RING = {"+": operator.add, "-": operator.sub, "*": operator.mul}
BITWISE = {"land": operator.and_, "lor": operator.or_, "lxor": operator.xor}
DIVISIONS = {"/": quotient, "mod": remainder}
ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
EQUALITIES = {"=": operator.eq, "<>": operator.ne}
ROUNDINGS = {"floor": math.floor, "ceil": math.ceil, "trunc": math.trunc, "round": round_half_away}


def zero(type_):
    """The value whose bytes are all zero."""
    if isinstance(type_, Product):
        return tuple(map(zero, type_.members))
    if isinstance(type_, Variant):
        payload = type_.cases[0][1]
        return (0, () if payload is None else zero(payload))
    return {"unit": (), "bool": False}.get(type_, 0.0 if is_float(type_) else 0)


def literal(value, type_):
    """Sarek for a value of a data type."""
    if isinstance(type_, Product):
        return type_.written([literal(*pair) for pair in zip(value, type_.members, strict=True)])
    if isinstance(type_, Variant):
        name, payload = type_.cases[value[0]]
        return f"({name} {'' if payload is None else literal(value[1], payload)} : {type_})"
    if type_ in NARROW:
        wide = "float32" if is_float(type_) else "int32"
        return f"({type_.capitalize()}.of_{wide} {literal(value, wide)})"
    if type_ in _SUFFIXES:
        return f"({value}{_SUFFIXES[type_]})" if value < 0 else f"{value}{_SUFFIXES[type_]}"
    return f"({value!r} : {type_})" if is_float(type_) else str(value).lower()


def random_value(random, type_):
    """Often one at an edge of its type."""
    if isinstance(type_, Product):
        return tuple(random_value(random, member) for member in type_.members)
    if isinstance(type_, Variant):
        tag = random.randrange(len(type_.cases))
        payload = type_.cases[tag][1]
        return (tag, () if payload is None else random_value(random, payload))
    if type_ in ("unit", "bool"):
        return () if type_ == "unit" else random.randrange(2) == 1
    kind = random.randrange(8)
    if is_float(type_):
        if kind < 7 or type_ in NARROW:
            return fit(random.randint(-40, 40) / 2 if kind < 4 else random.randint(-9999, 9999) / 100, type_)
        return fit(random.choice((0.49999997, 2.0**24, 2.0**31, -(2.0**31), 2.0**32, 2.0**63, -3e9)), type_)
    lowest, highest = limits(type_)
    if kind < 4:
        return wrap(random.choice((0, 1, 2, 3, -1, 4, 7, -2, 8, 31, 32, -7, 33, 63, 64, 255)), type_)
    if kind < 6:
        return random.choice((highest, lowest, highest - 1, lowest + 1, highest // 2 + 1))
    return random.randint(lowest, highest)

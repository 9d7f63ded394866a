"""The functions and constants of the four integer types, and the functions of any number."""

from collections.abc import Callable, Iterator
from functools import partial

from sarekc.ir.arithmetic import wrap
from sarekc.ir.types import INTEGERS, Scalar
from sarekc.registry import floats, scalar_maths
from sarekc.registry.entry import Constant, Entry, Form, Overload
from sarekc.registry.floats import overloads


def _popcount(type_: Scalar) -> Overload:
    """Every target counts the bits of 32-bit values, and the default for 64 is built on that. So it is for `clz`."""
    return Overload(
        partial(scalar_maths.popcount, type_), f"Portable_integer.popcount_{type_}" if type_.bits == 64 else None
    )


def _clz(type_: Scalar) -> Overload:
    return Overload(partial(scalar_maths.clz, type_), f"Portable_integer.clz_{type_}" if type_.bits == 64 else None)


def _ctz(type_: Scalar) -> Overload:
    return Overload(partial(scalar_maths.ctz, type_), "Portable_integer.trailing_zeros")


def _mul_hi(type_: Scalar) -> Overload:
    return Overload(partial(scalar_maths.mul_hi, type_), f"Portable_integer.mul_hi_{type_}")


def _absolute(type_: Scalar) -> Overload:
    return Overload(lambda x: wrap(abs(x), type_), "Portable_integer.magnitude" if type_.is_signed else None)


def entries() -> Iterator[Entry]:
    """Each is generic in `'int`."""
    yield Entry("popcount", "'int -> int32", overloads("popcount", _popcount), "How many bits are set.")
    yield Entry("clz", "'int -> int32", overloads("clz", _clz), "Leading zero bits; the width for 0.")
    yield Entry("ctz", "'int -> int32", overloads("ctz", _ctz), "Trailing zero bits; the width for 0.")
    yield Entry("mul_hi", "'int -> 'int -> 'int", overloads("mul_hi", _mul_hi), "The upper half of the full product.")
    summary = "`a / b` rounded up, for `b > 0`; 0 if `a < 0`."
    yield Entry("ceil_div", "'int -> 'int -> 'int", Form.CEIL_DIV, summary, gives_way=True)
    yield Entry("max_int", "'int", Constant({type_: type_.highest for type_ in INTEGERS}), "The greatest value.")
    yield Entry("min_int", "'int", Constant({type_: type_.lowest for type_ in INTEGERS}), "The least value.")


def number_entries() -> Iterator[Entry]:
    """Each is generic in `'number`."""

    def entry(
        name: str, arity: int, float_: Callable[[Scalar], Overload], integer: Callable[[Scalar], Overload], summary: str
    ) -> Entry:
        meaning = overloads(name, lambda type_: float_(type_) if type_.is_float else integer(type_))
        return Entry(name, " -> ".join(["'number"] * (arity + 1)), meaning, summary)

    clamp = Overload(lambda x, low, high: min(max(x, low), high))
    yield entry("min", 2, floats.minimum, lambda _: Overload(min), "The lesser; a NaN is ignored.")
    yield entry("max", 2, floats.maximum, lambda _: Overload(max), "The greater; a NaN is ignored.")
    yield entry("abs", 1, floats.absolute, _absolute, "Absolute value; `abs min_int` is `min_int`.")
    yield entry("clamp", 3, floats.clamp, lambda _: clamp, "`clamp x low high` is `min (max x low) high`.")


def power_entry(name: str) -> Entry:
    overload = Overload(scalar_maths.integer_power, "Portable_integer.power")
    summary = "An integer power, wrapping. A negative exponent gives 0 unless the base is 1 or -1."
    return Entry(name, "int32 -> int32 -> int32", overloads("powint", lambda _: overload), summary)

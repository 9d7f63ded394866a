"""The functions and constants of the four integer types, and the functions of any number."""

from collections.abc import Callable, Iterator
from functools import partial

from sarekc.ir.arithmetic import wrap
from sarekc.ir.target import target_names
from sarekc.ir.types import INTEGERS, Scalar
from sarekc.registry import floats, scalar_maths
from sarekc.registry.entry import Constant, Entry, Overload
from sarekc.registry.floats import overloads

CUDA, OPENCL, VULKAN, METAL = target_names()


def _bit_count(type_: Scalar, name: str, spellings: dict[str, str], evaluate: Callable[..., int]) -> Overload:
    # Vulkan counts the bits of 32-bit values only.
    if type_.bits == 64:
        del spellings[VULKAN]
    is_complete = len(spellings) == len(target_names())
    return Overload(spellings, partial(evaluate, type_), None if is_complete else f"Portable_integer.{name}")


def _wide(type_: Scalar) -> str:
    return "ll" if type_.bits == 64 else ""


def _popcount(type_: Scalar) -> Overload:
    spellings = {
        CUDA: f"__popc{_wide(type_)}",
        OPENCL: "(int)popcount(%s)",
        VULKAN: "bitCount",
        METAL: "int(popcount(%s))",
    }
    return _bit_count(type_, f"popcount_{type_}", spellings, scalar_maths.popcount)


def _clz(type_: Scalar) -> Overload:
    spellings = {
        CUDA: f"__clz{_wide(type_)}",
        OPENCL: "(int)clz(%s)",
        VULKAN: "31 - findMSB(uint(%s))",
        METAL: "int(clz(%s))",
    }
    return _bit_count(type_, f"clz_{type_}", spellings, scalar_maths.clz)


def _ctz(type_: Scalar) -> Overload:
    # OpenCL C 1.2 has no ctz.
    spellings = {
        CUDA: f"__clz{_wide(type_)}(__brev{_wide(type_)}(%s))",
        VULKAN: "int(min(uint(findLSB(%s)), 32u))",
        METAL: "int(ctz(%s))",
    }
    return _bit_count(type_, "trailing_zeros", spellings, scalar_maths.ctz)


def _mul_hi(type_: Scalar) -> Overload:
    cuda = f"__{'' if type_.is_signed else 'u'}mul{'64' if type_.bits == 64 else ''}hi"
    spellings = {CUDA: cuda, OPENCL: "mul_hi", METAL: "mulhi"}
    return Overload(spellings, partial(scalar_maths.mul_hi, type_), f"Portable_integer.mul_hi_{type_}")


def _everywhere(spelling: str, evaluate: Callable[..., int]) -> Overload:
    return Overload(dict.fromkeys(target_names(), spelling), evaluate)


def _absolute(type_: Scalar) -> Overload:
    if not type_.is_signed:
        return _everywhere("%s", abs)
    # The C-like targets leave `abs min_int` undefined, and OpenCL's `abs` is unsigned.
    return Overload({VULKAN: "abs"}, lambda x: wrap(abs(x), type_), "Portable_integer.magnitude")


def entries() -> Iterator[Entry]:
    """Each is generic in `'int`."""
    yield Entry("popcount", "'int -> int32", overloads("popcount", _popcount), "How many bits are set.")
    yield Entry("clz", "'int -> int32", overloads("clz", _clz), "Leading zero bits; the width for 0.")
    yield Entry("ctz", "'int -> int32", overloads("ctz", _ctz), "Trailing zero bits; the width for 0.")
    yield Entry("mul_hi", "'int -> 'int -> 'int", overloads("mul_hi", _mul_hi), "The upper half of the full product.")
    yield Entry("max_int", "'int", Constant({type_: type_.highest for type_ in INTEGERS}), "The greatest value.")
    yield Entry("min_int", "'int", Constant({type_: type_.lowest for type_ in INTEGERS}), "The least value.")


def number_entries() -> Iterator[Entry]:
    """Each is generic in `'number`."""

    def entry(
        name: str, arity: int, float_: Callable[[Scalar], Overload], integer: Callable[[Scalar], Overload], summary: str
    ) -> Entry:
        meaning = overloads(name, lambda type_: float_(type_) if type_.is_float else integer(type_))
        return Entry(name, " -> ".join(["'number"] * (arity + 1)), meaning, summary)

    clamp = _everywhere("min(max(%s, %s), %s)", lambda x, low, high: min(max(x, low), high))
    yield entry("min", 2, floats.minimum, lambda _: _everywhere("min", min), "The lesser; a NaN is ignored.")
    yield entry("max", 2, floats.maximum, lambda _: _everywhere("max", max), "The greater; a NaN is ignored.")
    yield entry("abs", 1, floats.absolute, _absolute, "Absolute value; `abs min_int` is `min_int`.")
    yield entry("clamp", 3, floats.clamp, lambda _: clamp, "`clamp x low high` is `min (max x low) high`.")


def power_entry(name: str) -> Entry:
    overload = Overload({}, scalar_maths.integer_power, "Portable_integer.power")
    summary = "An integer power, wrapping. A negative exponent gives 0 unless the base is 1 or -1."
    return Entry(name, "int32 -> int32 -> int32", overloads("powint", lambda _: overload), summary)

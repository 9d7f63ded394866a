"""The module `Sarek_raw`: what the standard library's maths is built on. Edge cases are its caller's business."""

import math
from collections.abc import Callable, Iterator

from sarekc.ir.arithmetic import from_bits, round_float, to_bits
from sarekc.ir.target import target_names
from sarekc.ir.types import Number, Scalar
from sarekc.registry import floats, scalar_maths
from sarekc.registry.entry import Entry, Form, Overload


def _spelled(name: str, signature: str, evaluate: Callable[..., Number], *cells: str) -> Entry:
    overload = Overload(dict(zip(target_names(), cells, strict=False)), evaluate)
    return Entry(name, signature, floats.overloads(f"raw_{name}", lambda _: overload))


def _by_width(name: str, signature: str) -> Entry:
    """Lets generic Sarek code reach a function that is written once for each width."""
    meaning = floats.overloads(name, lambda type_: Overload({}, None, f"Portable_float.{name}{type_.bits}"))
    return Entry(name, signature, meaning)


def _clamp(type_: Scalar) -> Overload:
    exact = floats.clamp(type_)
    return Overload({**exact.spellings, "vulkan": "clamp"}, exact.evaluate)


def entries() -> Iterator[Entry]:
    yield Entry("of_int", "int32 -> 'float", Form.CONVERT)
    yield Entry("to_int", "'float -> int32", Form.CONVERT)
    # The floor of log2 |x|, for a finite x other than 0.
    yield _by_width("exponent", "'float -> int32")
    # x times 2^k, for k up to twice the range of exponents.
    yield _by_width("scale", "'float -> int32 -> 'float")
    # Any result for NaN.
    yield Entry("clamp", "'float -> 'float -> 'float -> 'float", floats.overloads("raw_clamp", _clamp))
    yield _spelled(
        "exp2",
        "float32 -> float32",
        lambda x: round_float(scalar_maths.total(math.exp2)(x), Scalar.FLOAT32),
        *("exp2f", "exp2", "exp2", "precise::exp2"),
    )
    # Reaching a double's bits by halves spares Vulkan the need for 64-bit integers.
    yield _spelled(
        "high_word",
        "float64 -> uint32",
        lambda x: to_bits(x, Scalar.FLOAT64) >> 32,
        *("(unsigned)__double2hiint(%s)", "(uint)(as_ulong(%s) >> 32)", "unpackDouble2x32(%s).y"),
    )
    yield _spelled(
        "low_word",
        "float64 -> uint32",
        lambda x: to_bits(x, Scalar.FLOAT64) & 0xFFFFFFFF,
        *("(unsigned)__double2loint(%s)", "(uint)as_ulong(%s)", "unpackDouble2x32(%s).x"),
    )
    yield _spelled(
        "of_words",
        "uint32 -> uint32 -> float64",
        lambda high, low: from_bits(high << 32 | low, Scalar.FLOAT64),
        *("__hiloint2double", "as_double(upsample(%s, %s))", "packDouble2x32(uvec2(%s, %s).yx)"),
    )

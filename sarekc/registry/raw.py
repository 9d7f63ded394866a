"""The module `Sarek_raw`: what the standard library is built on. Edge cases are its caller's business."""

import math
from collections.abc import Callable, Iterator

from sarekc.ir.arithmetic import from_bits, round_float, to_bits
from sarekc.ir.operators import VoteOp
from sarekc.ir.types import NUMBERS, Number, Scalar
from sarekc.registry import floats, scalar_maths
from sarekc.registry.entry import Constant, Entry, Form, Overload


def _primitive(name: str, signature: str, evaluate: Callable[..., Number]) -> Entry:
    return Entry(name, signature, floats.overloads(f"raw_{name}", lambda _: Overload(evaluate)))


def _by_width(name: str, signature: str) -> Entry:
    """Lets generic Sarek code reach a function that is written once for each width."""
    meaning = floats.overloads(name, lambda type_: Overload(None, f"Portable_float.{name}{type_.bits}"))
    return Entry(name, signature, meaning)


def _clamp(type_: Scalar) -> Overload:
    return Overload(floats.clamp(type_).evaluate)


def _by_type(name: str, value: Callable[[Scalar], Number]) -> Entry:
    return Entry(name, "'number", Constant({type_: value(type_) for type_ in NUMBERS}), gives_way=True)


def entries() -> Iterator[Entry]:
    # No literal is both an integer and a float.
    zeros = Constant({type_: 0.0 if type_.is_float else 0 for type_ in NUMBERS})
    yield Entry("zero", "'number", zeros, gives_way=True)
    yield Entry("of_int", "int32 -> 'float", Form.CONVERT)
    yield Entry("to_int", "'float -> int32", Form.CONVERT)
    # A value of any data type, with all its bits zero.
    yield Entry("blank", "unit -> 'value", Form.BLANK, gives_way=True)
    # Any data as a private array of words, and back again.
    yield Entry("pack", "'value -> uint32 array", Form.PACK, gives_way=True)
    yield Entry("unpack", "uint32 memory -> 'value", Form.UNPACK, gives_way=True)
    # `Device.launch` under `--fp strict`, so that a function gives the same floats wherever it is inlined.
    yield Entry("strict_launch", "int32 -> int32 -> (unit -> unit) -> unit", Form.STRICT_LAUNCH, gives_way=True)
    # Runs nothing. It refuses a function that has an effect, and warns of one that reads the vector.
    yield Entry("only_reads", "'value memory -> (unit -> unit) -> unit", Form.ONLY_READS, gives_way=True)
    # The floor of log2 |x|, for a finite x other than 0.
    yield _by_width("exponent", "'float -> int32")
    # x times 2^k, for k up to twice the range of exponents.
    yield _by_width("scale", "'float -> int32 -> 'float")
    # Any result for NaN.
    yield Entry("clamp", "'float -> 'float -> 'float -> 'float", floats.overloads("raw_clamp", _clamp))
    yield _primitive(
        "exp2", "float32 -> float32", lambda x: round_float(scalar_maths.total(math.exp2)(x), Scalar.FLOAT32)
    )
    # Reaching a double's bits by halves spares Vulkan the need for 64-bit integers.
    yield _primitive("high_word", "float64 -> uint32", lambda x: to_bits(x, Scalar.FLOAT64) >> 32)
    yield _primitive("low_word", "float64 -> uint32", lambda x: to_bits(x, Scalar.FLOAT64) & 0xFFFFFFFF)
    yield _primitive(
        "of_words", "uint32 -> uint32 -> float64", lambda high, low: from_bits(high << 32 | low, Scalar.FLOAT64)
    )
    # The lanes that have the same value, from 0 to 255. A warp of more than 32 lanes is taken in parts of 32.
    yield Entry("match_byte", "int32 -> uint32", VoteOp.MATCH_BYTE, gives_way=True)
    # By these, generic code can tell the numeric types apart at compile time.
    yield _by_type("bits", lambda type_: float(type_.bits) if type_.is_float else type_.bits)
    yield _by_type("least", lambda type_: -math.inf if type_.is_float else type_.lowest)

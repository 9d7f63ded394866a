"""Which built-in lies in which module. A module's table is made when it is first looked into."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from types import MappingProxyType

from sarekc.ir.operators import BinaryOp, UnaryOp
from sarekc.ir.types import NUMBERS, STORAGE, Scalar
from sarekc.registry import core, floats, integers, pipelines, raw, tensors
from sarekc.registry.entry import Constant, Entry, Form, is_yielding_module

SCALARS: Mapping[str, Scalar] = MappingProxyType(
    {scalar.value: scalar for scalar in Scalar} | {"int": Scalar.INT32, "float": Scalar.FLOAT32}
)
_CONVERTIBLE = {name: scalar for name, scalar in SCALARS.items() if scalar is not Scalar.BOOL}

WRAPPERS = ("Sarek", "Spoc", "Sarek_stdlib", "Sarek_float64")
"""Modules with no values, inside which every other module appears again."""

INTERNAL = "Sarek_raw"
"""The module that only the standard library needs."""

ALIASES: Mapping[str, str] = MappingProxyType(
    {
        "Stdlib": "",
        "Std": "Gpu",
        "Sarek_vector": "Vector",
        "Int": "Int32",
        "Float": "Float32",
        "Math.Float32": "Float32",
        "Math.Float64": "Float64",
    }
)

_ARITHMETIC = {"add": "+", "sub": "-", "mul": "*", "div": "/"}
_BITWISE = {"rem": "mod", "logand": "land", "logor": "lor", "logxor": "lxor"}
_SHIFTS = {"shift_left": "lsl", "shift_right": "asr", "shift_right_logical": "lsr"}


@cache
def _generic() -> tuple[tuple[Entry, ...], tuple[Entry, ...]]:
    """The maths of floats and of integers. Typed names share these meanings, and so their overloads."""
    numbers = tuple(integers.number_entries())
    return (*floats.entries(), *numbers), (*integers.entries(), *numbers)


def _at(entry: Entry, name: str, type_: Scalar) -> Entry:
    signature = re.sub(r"'\w+", type_.value, entry.signature)
    return Entry(name, signature, entry.meaning, f"`{entry.name}`.", entry.gives_way)


def _operator(name: str, symbol: str, type_: Scalar) -> Entry:
    return Entry(name, f"{type_} -> {type_} -> {type_}", BinaryOp(symbol), f"`{symbol}`.")


def _conversion(name: str, source: Scalar, result: Scalar) -> Entry:
    return Entry(name, f"{source} -> {result}", Form.IDENTITY if source is result else Form.CONVERT, "Converts.")


def _bitcasts(to_bits: str, of_bits: str, float_: Scalar, integer: Scalar) -> Iterator[Entry]:
    yield Entry(to_bits, f"{float_} -> {integer}", Form.BITCAST, "The bits of a float.")
    yield Entry(of_bits, f"{integer} -> {float_}", Form.BITCAST, "The float that has these bits.")


def _scalar_module(type_: Scalar) -> Iterator[Entry]:
    for name, other in _CONVERTIBLE.items():
        yield _conversion(f"of_{name}", other, type_)
        yield _conversion(f"to_{name}", type_, other)
    yield Entry("cast", f"'scalar -> {type_}", Form.CAST, "Converts from any numeric or storage type.", gives_way=True)
    if type_.is_storage:
        if type_.is_float:
            yield from _bitcasts("to_bits", "of_bits", type_, Scalar.UINT16)
        return
    yield from (_at(entry, entry.name, type_) for entry in _generic()[type_.is_integer])
    yield from (_operator(name, symbol, type_) for name, symbol in _ARITHMETIC.items())
    yield from (replace(entry, gives_way=True) for entry in _suffixed(type_))
    yield Entry("neg", f"{type_} -> {type_}", UnaryOp.NEGATE, "Negation.")
    for value, name in enumerate(("zero", "one")):
        yield Entry(name, type_.value, Constant({type_: float(value) if type_.is_float else value}), f"{value}.")
    if type_.is_float:
        yield _operator("minus", "-", type_)
        return
    yield from (_operator(name, symbol, type_) for name, symbol in _BITWISE.items())
    yield Entry("lognot", f"{type_} -> {type_}", UnaryOp.BIT_NOT, "`lnot`.")
    for name, symbol in _SHIFTS.items():
        yield Entry(name, f"{type_} -> 'int -> {type_}", BinaryOp(symbol), f"`{symbol}`.")
    yield from _bitcasts("bits_of_float", "float_of_bits", SCALARS[f"float{type_.bits}"], type_)


def _suffixed(type_: Scalar) -> Iterator[Entry]:
    """Names such as `sqrt_f64` and `add_int32`, which carry their type. The unsigned types have none."""
    if not (type_.is_float or type_.is_signed):
        return
    yield from (_operator(f"{name}_{type_}", symbol, type_) for name, symbol in _ARITHMETIC.items())
    if type_.is_integer:
        yield _operator(f"mod_{type_}", "mod", type_)
    for entry in _generic()[type_.is_integer]:
        if type_ is Scalar.FLOAT64 and not isinstance(entry.meaning, Constant):
            yield _at(entry, f"{entry.name}_f64", type_)
        elif type_.is_integer and entry.name in ("abs", "min", "max", "clz", "ctz", "popcount"):
            yield _at(entry, f"{entry.name}_{type_}", type_)


def _gpu() -> Iterator[Entry]:
    yield from chain(core.positions(), core.synchronisation(), core.warps(), core.typed_atomics())
    for result in (Scalar.FLOAT32, Scalar.FLOAT64):
        yield _conversion("float" if result is Scalar.FLOAT32 else "float64", Scalar.INT32, result)
    yield Entry("int_of_float", "'float -> int32", Form.CONVERT, "Converts; the float is a float32 by default.")
    for name in (
        "float_of_int",
        "float64_of_int",
        "int_of_float64",
        "float64_of_float",
        "float_of_float64",
        "float16_of_float32",
        "float32_of_float16",
    ):
        result_name, source_name = name.split("_of_")
        yield _conversion(name, SCALARS[source_name], SCALARS[result_name])
    yield integers.power_entry("spoc_powint")
    yield from chain.from_iterable(map(_suffixed, NUMBERS))


def _top() -> Iterator[Entry]:
    yield from core.operators()
    power = next(entry for entry in _generic()[0] if entry.name == "pow")
    yield Entry("**", power.signature, power.meaning, "`pow`.")
    yield Entry(
        "cast", "'scalar1 -> 'scalar2", Form.CAST, "Converts to the type that its context needs.", gives_way=True
    )
    yield from chain(*_generic(), table("Gpu").values())


def _math() -> Iterator[Entry]:
    yield integers.power_entry("pow")
    yield _operator("xor", "lxor", Scalar.INT32)
    yield _operator("logical_and", "land", Scalar.INT32)


_BUILDERS: Mapping[str, Callable[[], Iterable[Entry]]] = {
    "": _top,
    "Gpu": _gpu,
    "Array": core.arrays,
    "Vector": lambda: chain(core.vectors(), tensors.vector_views(), pipelines.temporaries()),
    "Device": pipelines.launches,
    "Matrix": tensors.matrices,
    "Tensor": tensors.tensors,
    "Tile": tensors.tiles,
    "Atomic": core.atomics,
    "Mma": core.fragments,
    "Math": _math,
    **{scalar.value.capitalize(): partial(_scalar_module, scalar) for scalar in NUMBERS + STORAGE},
    INTERNAL: raw.entries,
    **dict.fromkeys(WRAPPERS, tuple),
}
MODULES = tuple(_BUILDERS)
"""Every built-in module but the aliases; the top level is the empty path."""


def canonical(module: str) -> str:
    """The one path of a module that has several."""
    head, dot, rest = module.partition(".")
    while dot and head in WRAPPERS:
        module = rest
        head, dot, rest = module.partition(".")
    return ALIASES.get(module, module)


@cache
def table(module: str) -> Mapping[str, Entry]:
    """The entries of one of `MODULES`, by bare name. An entry's own name is its whole path."""
    entries = _BUILDERS[module]()
    if module in ("", "Gpu"):
        return MappingProxyType({entry.name: entry for entry in entries})
    yields = is_yielding_module(module)
    return MappingProxyType(
        {
            entry.name: Entry(
                f"{module}.{entry.name}", entry.signature, entry.meaning, entry.summary, yields or entry.gives_way
            )
            for entry in entries
        }
    )

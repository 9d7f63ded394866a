"""Parses the `NAME=VALUE` arguments of a command line into kernel arguments. Invalid input raises `LaunchError`."""

import json
import math
import sys
import warnings
import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sarekc.diagnostics.suggest import did_you_mean
from sarekc.files import accessing
from sarekc.interpreter.dtypes import Array, dtype_of
from sarekc.ir import nodes as ir
from sarekc.ir.types import Opaque, Record, Scalar, Type, Variant
from sarekc.runtime import elements
from sarekc.runtime.device import INT32_MAX
from sarekc.runtime.errors import LaunchError
from sarekc.runtime.values import encode, has_layout
from sarekc.verification import fills

_NOT_FINITE = ("nan", "inf", "-inf", "+inf", "infinity", "-infinity", "+infinity")
_VECTOR_FORMS = "a JSON list such as [1,2,3], zeros:N, iota:N, random:N or a .npy file"
_PATTERNS = ("zeros", "iota", "random")

Item = ir.Kernel | ir.Pipeline
Words = Sequence[tuple[str, str]]


def read_arguments(routine: Item, words: Words, seed: int, *, may_omit: bool = False) -> list[Any]:
    """Returns an argument for each parameter, in order. A vector or tensor is a new array, and one left out is None."""
    names = [parameter.name for parameter in routine.parameters]
    texts: dict[str, str] = {}
    for name, text in words:
        if name not in names:
            near = did_you_mean(name, names)
            advice = f"did you mean `{near}`?" if near else f"it takes {', '.join(names) or 'none'}"
            raise LaunchError(f"`{routine.name}` has no parameter `{name}`; {advice}")
        if name in texts:
            raise LaunchError(f"`{name}` is given twice")
        texts[name] = text
    missing = [parameter for parameter in routine.parameters if parameter.name not in texts]
    if missing and not may_omit:
        wanted = ", ".join(f"{each.name} ({type_text(each)})" for each in missing)
        raise LaunchError(f"`{routine.name}` needs a value for {wanted}; for example {_example(missing[0])}")
    return [_argument(each, texts[each.name], seed) if each.name in texts else None for each in routine.parameters]


def is_array_file(text: str) -> bool:
    return text.lower().endswith(".npy")


def _argument(parameter: ir.Parameter, text: str, seed: int) -> Any:
    if isinstance(parameter, ir.Memory):
        return _array(parameter, text, seed)
    return _value(parameter.name, parameter.type, text)


def type_text(parameter: ir.Parameter) -> str:
    if isinstance(parameter, ir.Var):
        return str(parameter.type)
    element = str(parameter.element)
    is_bare_tuple = isinstance(parameter.element, Record) and parameter.element.is_tuple and element[-1] != ")"
    return f"({element}) {parameter.kind}" if is_bare_tuple else f"{element} {parameter.kind}"


def size_text(shape: Sequence[int]) -> str:
    """A shape as it is written after `zeros:`."""
    return "x".join(map(str, shape))


def _example_size(memory: ir.Memory) -> str:
    return size_text(range(2, 2 + memory.rank))


def _example(parameter: ir.Parameter) -> str:
    if isinstance(parameter, ir.Memory):
        return f"{parameter.name}=zeros:{1024 if parameter.rank == 1 else _example_size(parameter)}"
    (zero,) = elements.to_json(np.zeros(1, dtype_of(parameter.type)), parameter.type)
    text = json.dumps(zero)
    return f"{parameter.name}={text if isinstance(parameter.type, Scalar) else repr(text)}"


def _array(memory: ir.Memory, text: str, seed: int) -> Array:
    name, element = memory.name, memory.element
    if is_array_file(text):
        array = _load(name, element, text)
        if memory.rank > 1 and array.ndim != memory.rank:
            raise LaunchError(
                f"`{name}` is a {memory.kind}, with {memory.rank} axes, but {text} has the shape {array.shape}"
            )
        return array if memory.rank > 1 else array.reshape(-1)
    pattern, _, size = text.partition(":")
    if pattern not in _PATTERNS:
        return _listed(memory, text)
    shape = _shape(memory, pattern, size)
    if pattern == "zeros":
        return np.zeros(shape, dtype_of(element))
    if pattern == "iota":
        return fills.iota(element, math.prod(shape), name).reshape(shape)
    # Each vector has its own random stream, so its contents do not depend on the other arguments.
    generator = np.random.default_rng([seed, zlib.crc32(name.encode())])
    return fills.random(element, math.prod(shape), generator).reshape(shape)


def _shape(memory: ir.Memory, pattern: str, size: str) -> list[int]:
    sides, word = size.split("x"), f"{memory.name}={pattern}:{size}"
    if len(sides) != memory.rank or not all(
        side.isdecimal() and len(side) <= 10 and int(side) <= INT32_MAX for side in sides
    ):
        if memory.rank == 1:
            raise LaunchError(f"{word}: the length must be a whole number from 0 to {INT32_MAX}, as in {pattern}:8")
        raise LaunchError(
            f"{word}: the size of a {memory.kind} is {memory.rank} whole numbers from 0 to {INT32_MAX}, "
            f"as in {pattern}:{_example_size(memory)}"
        )
    shape = list(map(int, sides))
    # NumPy refuses such a shape even if the array is empty. Random numbers are drawn as 8 bytes each.
    if math.prod(filter(None, shape)) * max(dtype_of(memory.element).itemsize, 8) > sys.maxsize:
        raise LaunchError(f"{word}: no memory can hold an array of that size")
    return shape


def _listed(memory: ir.Memory, text: str) -> Array:
    """Reads lists that nest as deeply as the rank. Any that nest further are the elements' own."""
    name, element, whole = memory.name, memory.element, _parse(memory.name, text)
    if not isinstance(whole, list):
        example = "[" * memory.rank + "1,2],[3,4" + "]" * memory.rank
        forms = f"nested JSON lists such as {example}, zeros, iota or random with a size such as "
        forms = _VECTOR_FORMS if memory.rank == 1 else f"{forms}random:{_example_size(memory)}, or a .npy file"
        raise LaunchError(f"`{name}` is a {memory.kind}, so it takes {forms}, not `{text[:60]}`")
    shape, parts = [], {name: whole}
    for _ in range(memory.rank):
        for label, part in parts.items():
            if not isinstance(part, list):
                raise LaunchError(f"`{name}` is a {memory.kind}, so `{label}` must be a list")
        first, length = next(((label, len(part)) for label, part in parts.items()), ("", 0))
        for label, part in parts.items():
            if len(part) != length:
                raise LaunchError(f"`{label}` has a length of {len(part)}, but `{first}` has one of {length}")
        shape.append(length)
        parts = {f"{label}[{index}]": item for label, part in parts.items() for index, item in enumerate(part)}
    data = b"".join(encode(_adapt(item, element), element, label) for label, item in parts.items())
    return np.frombuffer(bytearray(data), dtype_of(element)).reshape(shape)


def _value(name: str, type_: Type, text: str) -> Any:
    if is_array_file(text):
        array = _load(name, type_, text).reshape(-1)
        if array.size != 1:
            raise LaunchError(f"`{name}` is one {type_}, but {text} holds {array.size}")
        return elements.numbers(array, type_)[0] if isinstance(type_, Scalar) else array[0]
    value = _adapt(_parse(name, text), type_)
    encode(value, type_, name)
    return value


def _parse(name: str, text: str) -> Any:
    """Parses a value as JSON, as a number such as `.5` or `0xFF`, or as a string whose quotes the shell removed."""

    def finite(digits: str) -> float:
        if math.isinf(number := float(digits)):
            raise OverflowError
        return number

    if text.lower() in _NOT_FINITE:
        return text
    readers: list[Callable[[str], Any]] = [partial(json.loads, parse_float=finite), int, partial(int, base=0), finite]
    try:
        for read in readers:
            try:
                return read(text)
            except ValueError as problem:
                if text[0] in '[{"':
                    raise LaunchError(f"`{name}` is not valid JSON: {problem}; quote it for the shell") from None
    except OverflowError:
        raise LaunchError(f'`{name}` has a number too large for any float type; for infinity write "inf"') from None
    except RecursionError:
        raise LaunchError(f"`{name}` is nested too deeply") from None
    return text


def _adapt(value: Any, type_: Type) -> Any:
    """Decodes the values that JSON cannot express: non-finite floats from strings, and opaque bytes from lists."""
    match type_, value:
        case Scalar(is_float=True), str() if value.lower() in _NOT_FINITE:
            return float(value)
        case Opaque(), list() if all(isinstance(item, int) and 0 <= item < 256 for item in value):
            return bytes(value)
        case Record(members=members), list() if len(value) == len(members):
            return [_adapt(item, member.type) for item, member in zip(value, members, strict=True)]
        case Record(members=members), dict():
            return _adapt_named(value, {member.name: member.type for member in members})
        case Variant(cases=cases), dict():
            return _adapt_named(value, {case.name: case.payload for case in cases if case.payload is not None})
    return value


def _adapt_named(value: Mapping[str, Any], types: Mapping[str, Type]) -> dict[str, Any]:
    return {key: _adapt(item, types[key]) if key in types else item for key, item in value.items()}


def _load(name: str, type_: Type, path: str) -> Array:
    """Loads a .npy file as a row-major array in native byte order.

    Numbers are never converted to another type.
    """
    array, wanted = _read_npy(path), dtype_of(type_)
    if type_ is Scalar.BOOL and array.dtype == np.bool_:
        return array.astype(wanted, order="C")
    native = array.dtype.newbyteorder("=")
    if not has_layout(native, type_):
        in_numpy = "" if isinstance(type_, Scalar) and wanted.name == type_.value else f", which in NumPy is {wanted}"
        raise LaunchError(f"`{name}` takes {type_}{in_numpy}, but {path} holds {native}; save it with that type")
    if native != array.dtype:
        if elements.has_raw_bytes(native):
            raise LaunchError(f"{path} is big-endian and has raw bytes, which cannot be swapped; save it little-endian")
        array = array.astype(native)
    flat = np.frombuffer(bytearray(array.tobytes()), wanted)
    if problem := elements.invalid_tag(flat, type_):
        raise LaunchError(f"in {path}, {problem}")
    return flat.reshape(array.shape)


def _read_npy(path: str) -> Array:
    with accessing("read", path), Path(path).open("rb") as file, warnings.catch_warnings():
        if not file.peek(len(np.lib.format.MAGIC_PREFIX)).startswith(np.lib.format.MAGIC_PREFIX):
            raise LaunchError(f"{path} is {'not a .npy file' if file.peek(1) else 'empty'}; write it with numpy.save")
        warnings.simplefilter("ignore")
        try:
            return np.lib.format.read_array(file, allow_pickle=False)
        except Exception as problem:  # A damaged header can raise any exception of Python's own parser.
            if "allow_pickle" in str(problem) and "Object" in str(problem):
                raise LaunchError(f"{path} holds pickled Python objects, which are never loaded") from None
            raise LaunchError(f"{path} is damaged: {str(problem).splitlines()[0] if str(problem) else '?'}") from None

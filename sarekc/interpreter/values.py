"""Represents the value of an expression in many threads at once.

A record is a tuple of values. Any other value is an array with one item for each running thread, or with a single item
if it is the same in all of them. Its dtype is that of `dtype_of`, with two exceptions: a bool is a NumPy bool, and a
fragment is an object, so that the threads of a warp all refer to one matrix. A value is never modified after it has
been passed on.
"""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from sarekc.interpreter.dtypes import Array, decode_floats, dtype_of, payload_view
from sarekc.ir import arithmetic
from sarekc.ir.types import FRAGMENT_SIDE, Fragment, Number, Record, Scalar, Type, Variant

Value: TypeAlias = "Array | tuple[Value, ...]"


def as_array(value: Value) -> Array:
    assert not isinstance(value, tuple)
    return value


def map_leaves(value: Value, change: Callable[[Array], Array]) -> Value:
    if isinstance(value, tuple):
        return tuple([map_leaves(member, change) for member in value])
    return change(value)


def zip_leaves(left: Value, right: Value, combine: Callable[[Array, Array], Array]) -> Value:
    if isinstance(left, tuple):
        return tuple([zip_leaves(a, b, combine) for a, b in zip(left, right, strict=True)])
    return combine(left, as_array(right))


def leaves(value: Value) -> Iterator[Array]:
    if isinstance(value, tuple):
        for member in value:
            yield from leaves(member)
    else:
        yield value


def with_member(record: Value, path: tuple[int, ...], member: Value) -> Value:
    if not path:
        return member
    assert isinstance(record, tuple)
    index = path[0]
    return (*record[:index], with_member(record[index], path[1:], member), *record[index + 1 :])


def widen(array: Array, count: int) -> Array:
    """Broadcasts a value to one item for each of `count` threads."""
    return array if len(array) == count else array.repeat(count, axis=0)


def item_at(array: Array, position: int) -> Array:
    """Returns one thread's value, as an array of one item."""
    return array if len(array) == 1 else array[position : position + 1]


def first_true(mask: Array) -> int:
    return int(mask.argmax())


def bits_of(array: Array) -> Array:
    """Returns a view of an array on which `==` compares bit patterns."""
    return array.view(f"u{array.itemsize}") if array.dtype.kind == "f" else array


def from_numbers(numbers: list[Number], type_: Scalar) -> Array:
    if type_ is Scalar.BOOL:
        return np.array(numbers, np.bool_)
    if type_ is Scalar.BFLOAT16:
        return np.array([arithmetic.to_bits(number, type_) for number in numbers], np.uint16)
    return np.array(numbers, dtype_of(type_))


def to_numbers(array: Array, type_: Type) -> list[Any]:
    return list((decode_floats(array) if type_ is Scalar.BFLOAT16 else array).tolist())


def from_matrices(matrices: Array) -> Array:
    fragments = np.empty(len(matrices), object)
    for index, matrix in enumerate(matrices):
        fragments[index] = matrix
    return fragments


def zero(type_: Type) -> Value:
    if isinstance(type_, Record):
        return tuple([zero(member.type) for member in type_.members])
    if isinstance(type_, Fragment):
        return from_matrices(np.zeros((1, FRAGMENT_SIDE, FRAGMENT_SIDE), dtype_of(type_.element)))
    return np.zeros(1, np.bool_ if type_ is Scalar.BOOL else dtype_of(type_))


def unpack(stored: Array, type_: Type) -> Value:
    """Reads a value from an array that has the layout of `dtype_of`. The result may share memory with the array."""
    if isinstance(type_, Record):
        fields = zip(stored.dtype.names or (), type_.members, strict=True)
        return tuple([unpack(stored[name], member.type) for name, member in fields])
    return stored != 0 if type_ is Scalar.BOOL else stored


def pack(value: Value, stored: Array) -> None:
    """Writes a value to an array that has the layout of `dtype_of`."""
    if isinstance(value, tuple):
        for name, member in zip(stored.dtype.names or (), value, strict=True):
            pack(member, stored[name])
    else:
        stored[...] = value


def make_variant(type_: Variant, tag: int, payload: "Value | None") -> Array:
    variants = np.zeros(1 if payload is None else max(map(len, leaves(payload))), dtype_of(type_))
    variants["tag"] = tag
    if payload is not None:
        pack(payload, payload_view(variants, type_, tag))
    return variants


def show(value: Value, type_: Type, position: int) -> str:
    """Formats one thread's value in Sarek syntax."""
    if isinstance(type_, Record):
        shown = [show(part, member.type, position) for part, member in zip(value, type_.members, strict=True)]
        if type_.is_tuple:
            return f"({', '.join(shown)})"
        return "{ " + "; ".join(f"{m.name} = {text}" for m, text in zip(type_.members, shown, strict=True)) + " }"
    item = item_at(as_array(value), position)
    if isinstance(type_, Variant) and 0 <= (tag := int(item["tag"][0])) < len(type_.cases):
        case = type_.cases[tag]
        if case.payload is None:
            return case.name
        return f"{case.name} {show(unpack(payload_view(item, type_, tag), case.payload), case.payload, 0)}"
    if type_ is Scalar.BOOL:
        return "true" if item[0] else "false"
    if isinstance(type_, Scalar):
        return str((decode_floats(item) if type_ is Scalar.BFLOAT16 else item)[0])
    return f"<{type_}>"

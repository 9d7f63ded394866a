"""Interprets a NumPy array as Sarek values, ignoring padding and unused payload bytes."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from sarekc.interpreter.dtypes import Array, decode_floats, payload_view
from sarekc.ir.types import Member, Record, Scalar, Type, Variant


def numbers(array: Array, type_: Scalar) -> Array:
    if type_ is Scalar.BOOL:
        return array.astype(np.bool_)
    return decode_floats(array) if type_ is Scalar.BFLOAT16 else array


def members(array: Array, record: Record) -> Iterator[tuple[Array, Member]]:
    """Returns a view of each field of an array of records, with the field's declaration."""
    return zip((array[name] for name in array.dtype.names or ()), record.members, strict=True)


def _payloads(array: Array, variant: Variant) -> Iterator[tuple[Array, str, Type, Array]]:
    """Yields, for each constructor with a payload, a mask of its elements, its name, its payload type and the payloads.

    Constructors that no element uses are skipped, because nested variants can have exponentially many paths.
    """
    for tag, case in enumerate(variant.cases):
        if case.payload is not None and (chosen := array["tag"] == tag).any():
            yield chosen, case.name, case.payload, payload_view(array, variant, tag)[chosen]


def to_json(array: Array, type_: Type) -> list[Any]:
    """Converts elements to the JSON forms of the command line.

    Non-finite floats become `"nan"`, `"inf"` and `"-inf"`.
    """
    items: list[Any]
    match type_:
        case Scalar(is_float=True):
            # Convert through text, which gives the shortest digits that round-trip in the value's own type.
            texts = numbers(array, type_).astype(str).tolist()
            items = [number if math.isfinite(number := float(text)) else text for text in texts]
        case Scalar():
            items = numbers(array, type_).tolist()
        case Record():
            names = [member.name for member in type_.members]
            rows = zip(*(to_json(field, member.type) for field, member in members(array, type_)), strict=True)
            items = [list(row) if type_.is_tuple else dict(zip(names, row, strict=True)) for row in rows]
        case Variant():
            names = [case.name for case in type_.cases]
            items = [names[tag] if 0 <= tag < len(names) else f"<tag {tag}>" for tag in array["tag"].tolist()]
            for chosen, name, payload_type, payloads in _payloads(array, type_):
                for index, payload in zip(np.flatnonzero(chosen), to_json(payloads, payload_type), strict=True):
                    items[index] = {name: payload}
        case _:
            items = [list(item.tobytes()) for item in array]
    return items


def to_nested_json(array: Array, type_: Type) -> list[Any]:
    """Like `to_json`, for an array with any number of axes."""
    items = to_json(array.reshape(-1), type_)
    for axis in reversed(range(1, array.ndim)):
        size = array.shape[axis]
        items = [items[size * index : size * (index + 1)] for index in range(math.prod(array.shape[:axis]))]
    return items


def columns(array: Array, type_: Type) -> Iterator[tuple[Scalar, Array]]:
    """Flattens the elements into one column for each scalar in them.

    A payload's column is zero for other constructors.
    """
    match type_:
        case Scalar():
            yield type_, numbers(array, type_)
        case Record():
            for field, member in members(array, type_):
                yield from columns(field, member.type)
        case Variant():
            yield Scalar.INT32, array["tag"]
            for chosen, _, payload_type, payloads in _payloads(array, type_):
                for scalar, some in columns(payloads, payload_type):
                    column = np.zeros(len(array), some.dtype)
                    column[chosen] = some
                    yield scalar, column
        case _:
            data = np.frombuffer(array.tobytes(), np.uint8).reshape(len(array), array.dtype.itemsize)
            yield from ((Scalar.UINT8, column) for column in data.T)


def invalid_tag(array: Array, type_: Type) -> str | None:
    """Returns an error message if any variant in the array has an invalid tag, and None otherwise."""
    parts: list[tuple[Array, Type]] = []
    if isinstance(type_, Record):
        parts = [(field, member.type) for field, member in members(array, type_)]
    elif isinstance(type_, Variant):
        tags = array["tag"]
        if len(wrong := tags[(tags < 0) | (tags >= len(type_.cases))]):
            return f"{wrong[0]} is not a tag of {type_}, whose tags are 0 to {len(type_.cases) - 1}"
        parts = [(payloads, payload_type) for _, _, payload_type, payloads in _payloads(array, type_)]
    return next(filter(None, (invalid_tag(*part) for part in parts)), None)


def has_raw_bytes(dtype: np.dtype[Any]) -> bool:
    if dtype.fields is not None:
        return any(has_raw_bytes(field[0]) for field in dtype.fields.values())
    if dtype.subdtype is not None:
        return dtype.base.itemsize == 1 or has_raw_bytes(dtype.base)
    return dtype.kind == "V"

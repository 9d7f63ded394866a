"""Encodes Python values in Sarek's memory layout, and decodes those bytes for expressions that the host evaluates."""

import math
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from numbers import Integral, Real
from typing import Any, TypeGuard, assert_never

import numpy as np

from sarekc.host.evaluation import Script, Tagged, Value
from sarekc.interpreter.dtypes import dtype_of
from sarekc.ir import arithmetic
from sarekc.ir.layout import layout_of
from sarekc.ir.types import Fragment, Number, Opaque, Record, Scalar, ShortVector, Tile, Type, Variant
from sarekc.runtime import torch_arrays
from sarekc.runtime.errors import LaunchError

_FORMATS = {
    scalar: struct.Struct("<" + letter) for scalar, letter in zip(Scalar, "ibBhHiIqQeHfd", strict=True)
}  # fmt: skip
_TAG = _FORMATS[Scalar.INT32]
RANGE_ERRORS = (struct.error, OverflowError)


def encode(value: Any, type_: Type, name: str) -> bytes:
    """Encodes a Python value as the bytes of `type_`. `name` identifies the value in error messages.

    A record is given as a mapping, a sequence or a NumPy record. A variant is given as `"None"`, `{"Some": 3}` or a
    NumPy record.
    """
    if isinstance(type_, Scalar):
        return _encode_scalar(value, type_, name)
    if _is_numpy_record(value):
        if not has_layout(value.dtype, type_):
            raise LaunchError(f"`{name}` is a {type_}, laid out as {dtype_of(type_)}, not as {value.dtype}")
        # Decoding refuses a tag that names no constructor.
        decode(value.tobytes(), type_)
        return value.tobytes()
    match type_:
        case Record():
            return _encode_record(value, type_, name)
        case Variant():
            return _encode_variant(value, type_, name)
        case Opaque() | Fragment() | ShortVector() | Tile():
            if isinstance(value, bytes) and len(value) == layout_of(type_).size:
                return value
            raise _mismatch(value, f"a {type_}, given as {layout_of(type_).size} bytes", name)
        case _:
            assert_never(type_)


def _is_numpy_record(value: Any) -> TypeGuard[np.void | np.ndarray[Any, Any]]:
    return isinstance(value, (np.void, np.ndarray)) and value.size == 1 and value.dtype.kind == "V"


def leaves(value: Any, type_: Type) -> Iterator[tuple[Any, Type]]:
    """Yields the numbers in a value, and the parts that are already bytes, each with its type.

    A value of the wrong shape raises `LaunchError`, as it does in `encode`.
    """
    if not isinstance(type_, (Record, Variant)) or _is_numpy_record(value):
        yield value, type_
    elif isinstance(type_, Record):
        items = _members(value, type_, dtype_of(type_).names or (), "")
        # The elements of an array keep its dtype, which the Python numbers in `items` have lost.
        is_typed = torch_arrays.is_tensor(value) or (isinstance(value, np.ndarray) and value.dtype.kind != "V")
        for member, item in zip(type_.members, value if is_typed else items, strict=True):
            yield from leaves(item, member.type)
    else:
        tag, payload = _case(value, type_, "")
        if (payload_type := type_.cases[tag].payload) is not None:
            yield from leaves(payload, payload_type)


def encoder(class_: type, type_: Type, name: str) -> Callable[[Any], bytes]:
    """Returns `encode` for values of exactly this class.

    Where only packing is left to do, a number that is out of range raises one of `RANGE_ERRORS` instead.
    """
    if isinstance(type_, Scalar) and type_ is not Scalar.BFLOAT16 and class_ is number_class(type_):
        return _FORMATS[type_].pack
    return partial(encode, type_=type_, name=name)


def number_class(type_: Type) -> type:
    """The class of Python's own values of a scalar type, and `object` for any other type."""
    if not isinstance(type_, Scalar):
        return object
    return float if type_.is_float else int if type_.is_integer else bool


def _encode_scalar(value: Any, scalar: Scalar, name: str) -> bytes:
    if type(value) is not number_class(scalar):
        value = _number(value, scalar, name)
    try:
        if scalar is Scalar.BFLOAT16:
            rounded = arithmetic.round_float(float(value), scalar)
            if math.isinf(rounded) and not math.isinf(value):
                raise OverflowError
            value = arithmetic.to_bits(rounded, scalar)
        return _FORMATS[scalar].pack(value)
    except RANGE_ERRORS:
        raise LaunchError(f"`{name}` has the type {scalar}, which cannot hold {value}") from None


def is_typed_number(value: Any) -> bool:
    """Tests for a NumPy scalar, or an array or CPU tensor with no axes. Reading a GPU's would wait for its stream."""
    if isinstance(value, (np.generic, np.ndarray)):
        return value.ndim == 0
    return torch_arrays.is_tensor(value) and value.ndim == 0 and value.is_cpu


def _number(value: Any, scalar: Scalar, name: str) -> Any:
    if is_typed_number(value):
        value = value.item()
    if type(value) is int and scalar.is_float:
        return value
    if scalar is Scalar.BOOL:
        if isinstance(value, Integral) and int(value) in (0, 1):
            return int(value)
    elif isinstance(value, Real if scalar.is_float else Integral) and not isinstance(value, bool):
        return value
    raise _mismatch(value, f"{'an' if scalar.is_signed else 'a'} {scalar}", name)


def _members(value: Any, record: Record, names: Sequence[str], name: str) -> Sequence[Any]:
    if hasattr(value, "_asdict") and not record.is_tuple:
        value = value._asdict()
    if isinstance(value, Mapping):
        if set(value) != set(names):
            given = ", ".join(map(str, value)) or "none"
            raise LaunchError(f"`{name}` is a {record}, with the fields {', '.join(names)}, but was given {given}")
        value = [value[field] for field in names]
    if isinstance(value, np.ndarray) or (torch_arrays.is_tensor(value) and value.is_cpu):
        value = value.tolist()
    if not isinstance(value, Sequence) or isinstance(value, (str, bytes)) or len(value) != len(names):
        raise _mismatch(value, f"a {record}, with {len(names)} members", name)
    return value


def _encode_record(value: Any, record: Record, name: str) -> bytes:
    names, layout = dtype_of(record).names or (), layout_of(record)
    data, items = bytearray(layout.size), _members(value, record, names, name)
    for field, member, offset, item in zip(names, record.members, layout.offsets, items, strict=True):
        encoded = encode(item, member.type, f"{name}.{field}")
        data[offset : offset + len(encoded)] = encoded
    return bytes(data)


def _case(value: Any, variant: Variant, name: str) -> tuple[int, Any]:
    """Returns a variant's tag and payload."""
    names = [case.name for case in variant.cases]
    if isinstance(value, Tagged):
        constructor, payload = names[value.tag], value.payload
    elif isinstance(value, Mapping) and len(value) == 1:
        ((constructor, payload),) = value.items()
    else:
        constructor, payload = value, None
    if not isinstance(constructor, str) or constructor not in names:
        forms = (f'"{case.name}"' if case.payload is None else f'{{"{case.name}": ...}}' for case in variant.cases)
        raise _mismatch(value, f"a {variant} ({' or '.join(forms)})", name)
    tag = names.index(constructor)
    payload_type = variant.cases[tag].payload
    if (payload is None) != (payload_type is None):
        raise LaunchError(f"in `{name}`, {constructor} takes {payload_type or 'no argument'}")
    return tag, payload


def _encode_variant(value: Any, variant: Variant, name: str) -> bytes:
    tag, payload = _case(value, variant, name)
    data, case, layout = _TAG.pack(tag), variant.cases[tag], layout_of(variant)
    if case.payload is not None:
        data = data.ljust(layout.offsets[0], b"\0") + encode(payload, case.payload, f"{name}.{case.name}")
    return data.ljust(layout.size, b"\0")


def _mismatch(value: Any, wanted: str, name: str) -> LaunchError:
    shown = repr(value)
    if len(shown) > 60 or "\n" in shown:
        shown = f"a value of the type {type(value).__name__}"
    return LaunchError(f"`{name}` must be {wanted}, but it is {shown}")


def decoding(script: Script, data: str, type_: Type) -> str:
    """Returns the text that decodes the bytes in the script's variable `data`."""
    if isinstance(type_, Scalar) and type_ not in (Scalar.BOOL, Scalar.BFLOAT16):
        return script.call(_FORMATS[type_].unpack, data) + "[0]"
    return script.call(decode, data, script.name(type_))


def decode(data: bytes, type_: Type, offset: int = 0) -> Value:
    """Decodes the bytes that `encode` produces. An opaque value becomes a tuple of its bytes."""
    layout = layout_of(type_)
    match type_:
        case Scalar():
            number: Number = _FORMATS[type_].unpack_from(data, offset)[0]
            if type_ is Scalar.BFLOAT16:
                return arithmetic.from_bits(int(number), type_)
            return bool(number) if type_ is Scalar.BOOL else number
        case Record():
            members = zip(type_.members, layout.offsets, strict=True)
            return tuple(decode(data, member.type, offset + start) for member, start in members)
        case Variant():
            (tag,) = _TAG.unpack_from(data, offset)
            if not 0 <= tag < len(type_.cases):
                raise LaunchError(f"{tag} is not a tag of {type_}, which has {len(type_.cases)} constructors")
            payload = type_.cases[tag].payload
            return Tagged(tag, None if payload is None else decode(data, payload, offset + layout.offsets[0]))
        case Opaque() | Fragment() | ShortVector() | Tile():
            return tuple(data[offset : offset + layout.size])
        case _:
            assert_never(type_)


@lru_cache(maxsize=1024)
def has_layout(dtype: np.dtype[Any], type_: Type) -> bool:
    """Tests whether `dtype` has each scalar of `type_` at its offset. Padding and payloads may have any description."""
    wanted = dtype_of(type_)
    if isinstance(type_, Scalar):
        return dtype == wanted or (type_ is Scalar.BFLOAT16 and dtype.name == "bfloat16")
    if dtype.itemsize != wanted.itemsize or dtype.hasobject:
        return False
    return _numbers(wanted, 0) <= _numbers(dtype, 0) and not _is_reordered(dtype, wanted)


def _numbers(dtype: np.dtype[Any], offset: int) -> set[tuple[int, np.dtype[Any]]]:
    if dtype.fields is not None:
        return set().union(*(_numbers(field[0], offset + field[1]) for field in dtype.fields.values()))
    if dtype.subdtype is not None:
        item = dtype.subdtype[0]
        return set().union(*(_numbers(item, offset + start) for start in range(0, dtype.itemsize, item.itemsize)))
    return set() if dtype.kind == "V" else {(offset, dtype)}


def _is_reordered(dtype: np.dtype[Any], wanted: np.dtype[Any]) -> bool:
    """Tests whether a field has one of the record's names but a different offset. Other names need not match."""
    given, own = dtype.fields, wanted.fields
    if given is None or own is None:
        return False
    return any(
        given[name][1] != own[name][1] or _is_reordered(given[name][0], own[name][0])
        for name in own
        if name in given and name != "payload"
    )

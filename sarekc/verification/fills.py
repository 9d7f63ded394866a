"""Generates `iota:N` and `random:N` inputs for vectors of any element type."""

import numpy as np

from sarekc.interpreter.dtypes import Array, dtype_of, encode_floats, payload_view
from sarekc.ir.types import Record, Scalar, Type, Variant
from sarekc.runtime.elements import members
from sarekc.runtime.errors import LaunchError

RANDOM_INTEGERS = 100
_SIGNIFICANT_BITS = {Scalar.BFLOAT16: 8, Scalar.FLOAT16: 11, Scalar.FLOAT32: 24, Scalar.FLOAT64: 53}
_LARGEST_FLOAT16 = 65504


def iota(type_: Type, length: int, name: str) -> Array:
    """Returns the vector 0, 1, 2 and so on. In a vector of records, every field counts in this way."""
    if isinstance(type_, Record):
        array = np.zeros(length, dtype_of(type_))
        for field, member in members(array, type_):
            field[...] = iota(member.type, length, name)
        return array
    if not isinstance(type_, Scalar):
        raise LaunchError(f"iota cannot count in the {type_} of `{name}`; use zeros, random or a list")
    largest = (
        type_.highest if type_.is_integer else {Scalar.BOOL: 1, Scalar.FLOAT16: _LARGEST_FLOAT16}.get(type_, length)
    )
    if length - 1 > largest:
        raise LaunchError(f"{name}=iota:{length} counts past {largest}, the largest {type_}; use random or a .npy file")
    return _stored(np.arange(length), type_)


def random(type_: Type, length: int, generator: np.random.Generator) -> Array:
    """Returns random elements: floats in [0, 1), integers from 0 to 99, and uniformly chosen constructors."""
    array = np.zeros(length, dtype_of(type_))
    match type_:
        case Scalar(is_float=True):
            steps = 1 << _SIGNIFICANT_BITS[type_]
            return _stored(generator.integers(steps, size=length) / steps, type_)
        case Scalar():
            return _stored(generator.integers(2 if type_ is Scalar.BOOL else RANDOM_INTEGERS, size=length), type_)
        case Record():
            for field, member in members(array, type_):
                field[...] = random(member.type, length, generator)
        case Variant():
            array["tag"] = generator.integers(len(type_.cases), size=length)
            for tag, case in enumerate(type_.cases):
                if case.payload is not None and (chosen := array["tag"] == tag).any():
                    payload_view(array, type_, tag)[chosen] = random(case.payload, int(chosen.sum()), generator)
        case _:
            array.view(np.uint8)[...] = generator.integers(256, size=array.nbytes)
    return array


def _stored(numbers: Array, type_: Scalar) -> Array:
    return encode_floats(numbers) if type_ is Scalar.BFLOAT16 else numbers.astype(dtype_of(type_))

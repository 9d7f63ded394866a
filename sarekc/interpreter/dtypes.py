"""Maps Sarek types to NumPy dtypes with the same layout, for the buffers and arguments that a host passes."""

from functools import lru_cache
from typing import Any, assert_never

import numpy as np
from numpy.typing import NDArray

from sarekc.ir.layout import layout_of
from sarekc.ir.types import FRAGMENT_SIDE, Fragment, Opaque, Record, Scalar, ShortVector, Tile, Type, Variant

Array = NDArray[Any]

_STORED_AS = {Scalar.BOOL: "int32", Scalar.BFLOAT16: "uint16"}


@lru_cache(maxsize=4096)
def dtype_of(type_: Type) -> np.dtype[Any]:
    """Returns the NumPy dtype with the same layout as a Sarek type.

    A bool is an int32, a bfloat16 is a uint16, and a tuple's fields are `f0`, `f1` and so on. A variant has a `tag`
    field. If any case has a payload, it also has a `payload` field of raw bytes, which `payload_view` reads.
    """
    layout = layout_of(type_)
    match type_:
        case Scalar():
            return np.dtype(_STORED_AS.get(type_, type_.value))
        case Record():
            names = [f"f{i}" if type_.is_tuple else member.name for i, member in enumerate(type_.members)]
            return _structure(names, [dtype_of(member.type) for member in type_.members], layout.offsets, layout.size)
        case Variant():
            tag, start = np.dtype(np.int32), layout.offsets[0]
            if start == layout.size:
                return _structure(["tag"], [tag], (0,), layout.size)
            return _structure(["tag", "payload"], [tag, np.dtype(f"V{layout.size - start}")], (0, start), layout.size)
        case Opaque():
            return np.dtype(f"V{type_.size}")
        case Fragment():
            return np.dtype((dtype_of(type_.element), (FRAGMENT_SIDE, FRAGMENT_SIDE)))
        case Tile():
            return np.dtype((dtype_of(type_.element), (type_.rows, type_.cols)))
        case ShortVector():
            return np.dtype([(f"f{lane}", dtype_of(type_.lane)) for lane in range(type_.lanes)])
        case _:
            assert_never(type_)


def _structure(names: list[str], formats: list[np.dtype[Any]], offsets: tuple[int, ...], size: int) -> np.dtype[Any]:
    return np.dtype({"names": names, "formats": formats, "offsets": list(offsets), "itemsize": size})


def payload_view(variants: Array, type_: Variant, tag: int) -> Array:
    """Returns a view of the payloads of an array of variants, with the type of the case `tag`."""
    payload = type_.cases[tag].payload
    assert payload is not None, f"{type_.cases[tag].name} has no payload"
    layout = layout_of(type_)
    return variants.view(_structure(["payload"], [dtype_of(payload)], layout.offsets, layout.size))["payload"]


def decode_floats(bits: Array) -> Array:
    """Converts bfloat16 bit patterns to float32 values."""
    return (bits.astype(np.uint32) << np.uint32(16)).view(np.float32)


def encode_floats(values: Array) -> Array:
    """Rounds values to the nearest bfloat16, with ties to even, and returns the bit patterns."""
    with np.errstate(all="ignore"):
        single = values.astype(np.float32)
        bits = single.view(np.uint32)
        # Round to odd first, which avoids a double-rounding error in the second step.
        inexact = single != values
        bits = (bits - (inexact & (np.abs(single) > np.abs(values))).astype(np.uint32)) | inexact
        nearest = (bits + np.uint32(0x7FFF) + ((bits >> np.uint32(16)) & np.uint32(1))) >> np.uint32(16)
        quiet_nan: Array = (bits >> np.uint32(16)) | np.uint32(0x40)
        return np.where(np.isnan(single), quiet_nan, nearest).astype(np.uint16)

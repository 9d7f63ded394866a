"""The types of IR values. Memory is not a value: see `nodes.Memory`."""

from enum import Enum
from typing import Literal

from sarekc.frozen import frozen, unique


class Scalar(Enum):
    BOOL = "bool"
    INT8 = "int8"
    UINT8 = "uint8"
    INT16 = "int16"
    UINT16 = "uint16"
    INT32 = "int32"
    UINT32 = "uint32"
    INT64 = "int64"
    UINT64 = "uint64"
    FLOAT16 = "float16"
    BFLOAT16 = "bfloat16"
    FLOAT32 = "float32"
    FLOAT64 = "float64"

    # A member is equal only to itself, and `Enum` would hash its name in Python, several times more slowly.
    __hash__ = object.__hash__

    def __init__(self, spelling: str) -> None:
        self.is_float = "float" in spelling
        self.is_integer = "int" in spelling
        self.is_signed = spelling.startswith("int")
        self.bits = int(spelling.lstrip("bfilnoatu") or 32)
        self.is_storage = self.bits < 32
        # The range of an integer type.
        self.lowest = -(1 << (self.bits - 1)) if self.is_signed else 0
        self.highest = self.lowest + (1 << self.bits) - 1

    def __str__(self) -> str:
        return self.value

    @property
    def widened(self) -> "Scalar":
        """The 32-bit type that holds every value of a storage type."""
        return Scalar.FLOAT32 if self.is_float else Scalar.INT32

    @property
    def unsigned(self) -> "Scalar":
        """The unsigned integer type of the same width."""
        return Scalar[f"UINT{self.bits}"]

    @property
    def signed(self) -> "Scalar":
        """The signed integer type of the same width."""
        return Scalar[f"INT{self.bits}"]


INTEGERS = (Scalar.INT32, Scalar.UINT32, Scalar.INT64, Scalar.UINT64)
FLOATS = (Scalar.FLOAT32, Scalar.FLOAT64)
NUMBERS = INTEGERS + FLOATS
STORAGE = tuple(scalar for scalar in Scalar if scalar.is_storage)
MAD_SUMS = {
    Scalar.FLOAT16: Scalar.FLOAT32,
    Scalar.BFLOAT16: Scalar.FLOAT32,
    Scalar.INT8: Scalar.INT32,
    Scalar.FLOAT32: Scalar.FLOAT32,
    Scalar.FLOAT64: Scalar.FLOAT64,
}
"""The types of factors that `Tile.mad` takes, and the type of the sum for each."""


@frozen
class Member:
    name: str
    type: "Type"


@unique
class Record:
    """A record or a tuple. Lowering makes one object for each type in a program, so `is` compares them.

    `name` is a stem for an identifier (`option_float32`), and need not be unique; `spelling` is the type as
    Sarek writes it. Members without data (unit) are erased, and a record has at least one member.
    """

    name: str
    spelling: str
    members: tuple[Member, ...]
    is_tuple: bool = False

    def __str__(self) -> str:
        return self.spelling


@frozen
class Case:
    """A constructor. Several arguments make one payload, a tuple."""

    name: str
    payload: "Type | None"


@unique
class Variant:
    """A sum type. There is one object for each type, as for `Record`. A case's tag is its position."""

    name: str
    spelling: str
    cases: tuple[Case, ...]

    def __str__(self) -> str:
        return self.spelling


@frozen
class Opaque:
    """A `[@@sarek.device]` type: bytes that only intrinsics understand."""

    name: str
    size: int
    implementations: tuple[tuple[str, str], ...]

    def __str__(self) -> str:
        return self.name


FRAGMENT_SIDE = 16


@frozen
class Fragment:
    """A 16x16 matrix held by a whole warp. It lives in variables and private arrays only.

    CUDA makes the order in memory part of the type, so a `_transposed` load of `a` or `b` gives another type.
    """

    role: Literal["a", "b", "acc"]
    element: Scalar
    transposed: bool = False

    def __str__(self) -> str:
        return f"Mma.{self.role}"


@frozen
class ShortVector:
    """Two or four numbers that one instruction can move, such as `float4`. Only a target's passes make these."""

    lane: Scalar
    lanes: int

    def __str__(self) -> str:
        return f"{self.lane}x{self.lanes}"


@frozen
class Tile:
    """A matrix that a whole block holds. Its sides are powers of two.

    It is not data: it lives in variables only, and the only expression of this type is a `Read`.
    """

    element: "Type"
    rows: int
    cols: int

    def __str__(self) -> str:
        return f"{self.element} tile {self.rows}x{self.cols}"


Type = Scalar | Record | Variant | Opaque | Fragment | ShortVector | Tile


def parts_of(type_: Type) -> list[Type]:
    """The types of a record's members, or of a variant's payloads."""
    if isinstance(type_, Variant):
        return [case.payload for case in type_.cases if case.payload is not None]
    return [member.type for member in type_.members] if isinstance(type_, Record) else []


def member_at(type_: Type, path: tuple[int, ...]) -> Type:
    """The type that is reached by taking each member of a path in turn."""
    for index in path:
        assert isinstance(type_, Record)
        type_ = type_.members[index].type
    return type_


Number = bool | int | float
"""A scalar at compile time: an integer in its type's range, or a float already rounded to its type."""

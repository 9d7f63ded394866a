"""The expressions of the IR.

Expressions are pure: evaluating one changes nothing, though a load or a division may fault. They compare by structure,
without their spans. There is no unit value.
"""

from dataclasses import field
from typing import TYPE_CHECKING

from sarekc.diagnostics.span import Span
from sarekc.frozen import frozen
from sarekc.ir.operators import BinaryOp, Place, Quantity, UnaryOp, Uniformity
from sarekc.ir.symbols import Memory, Primitive, Var
from sarekc.ir.types import Number, Record, Scalar, ShortVector, Type, Variant

if TYPE_CHECKING:
    from sarekc.ir.program import Function


@frozen
class Const:
    """A scalar constant. Lowering rounds a float to its type. Beware that `==` takes 0.0 for -0.0.

    If it is a NaN that was folded from numbers, `origin` is the operation on constants that made it.
    """

    value: Number
    type: Scalar
    span: Span = field(compare=False)
    origin: "Expr | None" = field(default=None, compare=False, repr=False)


@frozen
class Read:
    var: Var
    type: Type
    span: Span = field(compare=False)


@frozen
class Position:
    """Where the thread is, as an int32. `axis` is 0, 1 or 2, and 0 for the warp places."""

    place: Place
    axis: int
    type: Scalar
    span: Span = field(compare=False)


@frozen
class Length:
    """The int32 number of elements of a vector."""

    memory: Memory
    type: Scalar
    span: Span = field(compare=False)


@frozen
class Measure:
    """An int32 that the host knows of a tensor or a vector. `axis` is 0 for a quantity that has none."""

    memory: Memory
    quantity: Quantity
    axis: int
    type: Scalar
    span: Span = field(compare=False)


@frozen
class Within:
    """An index along one axis of a tensor or a view, as an int32. It is a fault unless `0 <= index < extent`.

    `index` has any integer type. A `Within` is found only in the index of an access, where nothing but an `Address`,
    sums and products lie above it. It takes the place of that access's test against the length, for the interpreter
    and for the guards. `name` and `axis` are the user's, for the message; `axis` is None for a view that is a vector.
    """

    index: "Expr"
    extent: "Expr"
    type: Scalar
    span: Span = field(compare=False)
    name: str = field(default="", compare=False)
    axis: int | None = field(default=None, compare=False)


@frozen
class Address:
    """The int64 position of a tensor's element, from an int32 index along each axis of the parameter.

    It is only ever the whole index of an access to that tensor, until a target's pass writes out its arithmetic.
    """

    memory: Memory
    indices: tuple["Expr", ...]
    type: Scalar
    span: Span = field(compare=False)


@frozen
class Load:
    """Reads an element. `index` has any integer type, and `Field` of a `Load` touches only that field.

    A target's passes may set `chunk` to make a wide access. The memory from that element on is then taken as an array
    of `type`, which is a word or a short vector, and `chunk` is the index into that array.
    """

    memory: Memory
    index: "Expr"
    type: Type
    span: Span = field(compare=False)
    chunk: int | None = None


@frozen
class Unary:
    """An operator on one scalar. `plain` is as in `Binary`, for the negation of a signed integer."""

    op: UnaryOp
    operand: "Expr"
    type: Scalar
    span: Span = field(compare=False)
    plain: bool = False


@frozen
class Binary:
    """An operator on two scalars. It means the same on every target, edge cases included.

    `plain` says that the edge case cannot arise, so the target's own operator will do. For signed `+ - *` it says that
    overflow is impossible or a fault. For signed `/` and `mod` it says that neither operand is negative, and for a
    shift, that the count is within the width.
    """

    op: BinaryOp
    left: "Expr"
    right: "Expr"
    type: Scalar
    span: Span = field(compare=False)
    plain: bool = False


@frozen
class Select:
    """A conditional, which evaluates only the side that it chooses. The type may be a record or a variant."""

    condition: "Expr"
    then: "Expr"
    otherwise: "Expr"
    type: Type
    span: Span = field(compare=False)


@frozen
class Convert:
    """A conversion between any two different numeric or storage types."""

    operand: "Expr"
    type: Scalar
    span: Span = field(compare=False)


@frozen
class Bitcast:
    """A change of type that keeps the bits, between a float type and an integer type of the same width."""

    operand: "Expr"
    type: Scalar
    span: Span = field(compare=False)


@frozen
class MakeRecord:
    """A record from its members. It works out `is_constant` itself, once, because each read of a field asks."""

    members: tuple["Expr", ...]
    type: Record
    span: Span = field(compare=False)
    is_constant: bool = field(default=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "is_constant", all(map(is_constant, self.members)))


@frozen
class Field:
    record: "Expr"
    index: int
    type: Type
    span: Span = field(compare=False)


@frozen
class MakeVariant:
    tag: int
    payload: "Expr | None"
    type: Variant
    span: Span = field(compare=False)


@frozen
class HasTag:
    variant: "Expr"
    tag: int
    type: Scalar
    span: Span = field(compare=False)


@frozen
class Payload:
    """A constructor's argument. It is evaluated only where the variant is known to have this tag."""

    variant: "Expr"
    tag: int
    type: Type
    span: Span = field(compare=False)


@frozen
class Reinterpret:
    """A variant as the record of its tag and words, `layout.raw_record`, or such a record as the variant."""

    operand: "Expr"
    type: Record | Variant
    span: Span = field(compare=False)


@frozen
class MakeVector:
    """A short vector from its lanes."""

    lanes: tuple["Expr", ...]
    type: ShortVector
    span: Span = field(compare=False)


@frozen
class Lane:
    """One lane of a short vector. `index` is an int32 within the vector."""

    vector: "Expr"
    index: "Expr"
    type: Scalar
    span: Span = field(compare=False)


@frozen
class Zero:
    """The record, variant, opaque value or accumulator tile whose bytes are all zero."""

    type: Type
    span: Span = field(compare=False)


@frozen
class Call:
    function: "Function"
    arguments: tuple["Expr", ...]
    type: Type
    span: Span = field(compare=False)


@frozen
class Intrinsic:
    """A call of a primitive that is a pure function of values."""

    primitive: Primitive
    arguments: tuple["Expr", ...]
    type: Type
    span: Span = field(compare=False)


@frozen
class Assume:
    """The value of `operand`, with the program's claim that it is uniform. A false claim is a fault."""

    operand: "Expr"
    level: Uniformity
    type: Type
    span: Span = field(compare=False)


Expr = (
    Const | Read | Position | Length | Measure | Within | Address | Load | Unary | Binary | Select | Convert | Bitcast
    | MakeRecord | Field | MakeVariant | HasTag | Payload | Reinterpret | MakeVector | Lane
    | Zero | Call | Intrinsic | Assume
)  # fmt: skip


def is_constant(expr: Expr) -> bool:
    if isinstance(expr, Const):
        return True
    if isinstance(expr, MakeVariant):
        return expr.payload is None or is_constant(expr.payload)
    return isinstance(expr, MakeRecord) and expr.is_constant

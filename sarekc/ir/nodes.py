"""The nodes of the IR.

Expressions are pure: evaluating one changes nothing, though a load or a division may fault. Everything with an effect
is a statement. Symbols (`Var`, `Memory`, `Function`) are equal only to themselves, and their names are suggestions
that need not be unique. Each `Var` and private `Memory` is declared once, and is in scope to the end of its block.
Expressions compare by structure, without their spans. There is no unit value.
"""

from collections.abc import Callable, Mapping
from dataclasses import field
from typing import Literal

from sarekc.diagnostics.span import Span
from sarekc.frozen import frozen, unique
from sarekc.ir.operators import AtomicOp, BinaryOp, Place, Scope, ShuffleOp, Space, UnaryOp, Uniformity, VoteOp
from sarekc.ir.origins import Origins
from sarekc.ir.target import Modes
from sarekc.ir.types import Number, Record, Scalar, Type, Variant


@unique
class Var:
    """A variable. Any may be assigned, except a loop counter and a parameter.

    `is_temporary` marks one that the compiler made up, which a pass may fold into its use.
    """

    name: str
    type: Type
    span: Span
    is_temporary: bool = False


@unique
class Memory:
    """A vector parameter or pipeline temporary (no `length`), a shared or private array, or a table of `contents`.

    Shared arrays with different non-zero `overlay` numbers are never used by one block, so they may share storage.
    """

    name: str
    space: Space
    element: Type
    span: Span
    length: int | None = None
    contents: tuple["Expr", ...] = ()
    overlay: int = 0


@unique
class Primitive:
    """One registry entry at one type.

    A spelling is target code whose `%s` holes take the arguments in order, each once; with no hole it is the name of a
    function (or, with no parameters, a constant). `fast_spellings` take precedence under `--fp fast`. Where a target
    has no spelling, or the interpreter has no `evaluate`, `default` gives the Sarek function to call: it is lazy so
    that a library is loaded only for the target that needs it, and gives the same object every time. `ufunc` names a
    NumPy function that, computed in float64 and rounded, is `evaluate` over whole arrays.
    """

    name: str
    result: Type | None
    spellings: Mapping[str, str]
    fast_spellings: Mapping[str, str]
    evaluate: Callable[..., Number | None] | None
    default: "Callable[[], Function] | None"
    is_builtin: bool
    is_pure: bool = True
    ufunc: str | None = None


@frozen
class Const:
    """Lowering rounds a float to its type. Beware that `==` takes 0.0 for -0.0."""

    value: Number
    type: Scalar
    span: Span = field(compare=False)


@frozen
class Read:
    var: Var
    type: Type
    span: Span = field(compare=False)


@frozen
class Position:
    """Always int32. `axis` is 0, 1 or 2, and 0 for the warp places."""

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
class Load:
    """`index` has any integer type. `Field` of a `Load` touches only that field."""

    memory: Memory
    index: "Expr"
    type: Type
    span: Span = field(compare=False)


@frozen
class Unary:
    """`plain` is as in `Binary`, for the negation of a signed integer."""

    op: UnaryOp
    operand: "Expr"
    type: Scalar
    span: Span = field(compare=False)
    plain: bool = False


@frozen
class Binary:
    """`plain` lets the target's own operator stand, without the code that makes the edge case agree everywhere.

    For signed `+ - *` it says that overflow cannot happen or is a fault. For signed `/` and `mod` it says that the
    dividend is not negative and the divisor is not negative; for a shift, that the count is within the width.
    """

    op: BinaryOp
    left: "Expr"
    right: "Expr"
    type: Scalar
    span: Span = field(compare=False)
    plain: bool = False


@frozen
class Select:
    """Evaluates only the side that it chooses. The type may be a record or a variant."""

    condition: "Expr"
    then: "Expr"
    otherwise: "Expr"
    type: Type
    span: Span = field(compare=False)


@frozen
class Convert:
    """Between any two different numeric or storage types."""

    operand: "Expr"
    type: Scalar
    span: Span = field(compare=False)


@frozen
class Bitcast:
    """Between a float type and an integer type of the same width."""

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
    """Evaluated only where the variant is known to have this tag."""

    variant: "Expr"
    tag: int
    type: Type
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
    """A pure primitive on values."""

    primitive: Primitive
    arguments: tuple["Expr", ...]
    type: Type
    span: Span = field(compare=False)


@frozen
class Assume:
    """`operand`, with the program's claim that it is uniform. A false claim is a fault."""

    operand: "Expr"
    level: Uniformity
    type: Type
    span: Span = field(compare=False)


Expr = (
    Const | Read | Position | Length | Load | Unary | Binary | Select | Convert | Bitcast
    | MakeRecord | Field | MakeVariant | HasTag | Payload | Zero | Call | Intrinsic | Assume
)  # fmt: skip


def is_constant(expr: Expr) -> bool:
    if isinstance(expr, Const):
        return True
    if isinstance(expr, MakeVariant):
        return expr.payload is None or is_constant(expr.payload)
    return isinstance(expr, MakeRecord) and expr.is_constant


@unique
class Let:
    """Declares a variable. Without a value, every path assigns it before reading it."""

    var: Var
    value: Expr | None
    span: Span


@unique
class Assign:
    """`path` holds member indices: only that part of the variable changes."""

    var: Var
    path: tuple[int, ...]
    value: Expr
    span: Span


@unique
class Declare:
    """Declares a private array, unwritten each time that this runs."""

    memory: Memory
    span: Span


@unique
class Store:
    """`path` holds member indices: only that part of the element is written."""

    memory: Memory
    index: Expr
    path: tuple[int, ...]
    value: Expr
    span: Span


@unique
class Copy:
    """`Array.blit_aligned`: `count` is a power of two, and both int32 indices are multiples of it.

    An asynchronous copy goes from a vector to a shared array. Its destination must not be touched until an `AsyncWait`
    of the same thread has covered it; it then counts as that thread's store.
    """

    source: Memory
    source_index: Expr
    destination: Memory
    destination_index: Expr
    count: int
    span: Span
    is_async: bool = False


@unique
class AsyncCommit:
    """Closes the thread's asynchronous copies since the last commit into a group, which may be empty."""

    span: Span


@unique
class AsyncWait:
    """Waits until all but the newest `pending` groups of this thread are complete."""

    pending: int
    span: Span


@unique
class If:
    condition: Expr
    then: "Block"
    otherwise: "Block"
    span: Span


@unique
class For:
    """Both bounds are inclusive, have the counter's integer type, and keep their value while the body runs.

    `unroll` is a factor, 0 for in full, or None. `plain` says that stepping past `last` cannot overflow.
    """

    var: Var
    first: Expr
    last: Expr
    descending: bool
    body: "Block"
    span: Span
    unroll: int | None = None
    plain: bool = False


@unique
class While:
    condition: Expr
    body: "Block"
    span: Span
    unroll: int | None = None


@unique
class Break:
    """Leaves the innermost loop, which is a `While`."""

    span: Span


@unique
class Return:
    """In a function it gives the result. In a kernel it ends the thread, and only an edge guard does that."""

    value: Expr | None
    span: Span


@unique
class Atomic:
    """Declares `result`, if there is one, with the old value."""

    result: Var | None
    op: AtomicOp
    memory: Memory
    index: Expr
    operands: tuple[Expr, ...]
    span: Span


@unique
class Barrier:
    """For a warp or a block."""

    scope: Scope
    span: Span


@unique
class Fence:
    """For a block or the device."""

    scope: Scope
    span: Span


@unique
class Shuffle:
    """Declares `result`. `value` has one of the six numeric types, and `operand` is an int32."""

    result: Var
    op: ShuffleOp
    value: Expr
    operand: Expr
    span: Span


@unique
class Vote:
    """Declares `result`: a bool, or a uint64 for a ballot."""

    result: Var
    op: VoteOp
    condition: Expr
    span: Span


@unique
class TileLoad:
    """Declares `result`. Element (r, c) is at `offset + r * stride + c`; when transposed, `offset + c * stride + r`."""

    result: Var
    memory: Memory
    offset: Expr
    stride: Expr
    transposed: bool
    span: Span


@unique
class TileStore:
    memory: Memory
    offset: Expr
    stride: Expr
    transposed: bool
    value: Expr
    span: Span


@unique
class TileMad:
    """Declares `result` as `a * b + accumulator`."""

    result: Var
    a: Expr
    b: Expr
    accumulator: Expr
    span: Span


@unique
class TileMap:
    """Declares `result`: for each float32 `element` of the tile, what `value` is after `body`, which has no effects."""

    result: Var
    tile: Expr
    element: Var
    body: "Block"
    value: Expr
    span: Span


@unique
class Native:
    """A user's intrinsic that is not a pure function of values, or `[%native]`. Declares `result`, if there is one.

    Every argument is a constant, a variable or a memory. `default` is the Sarek code to run in its place, which assigns
    `result`; `primitive.default` is not used. When `is_inline`, a spelling is code to paste as it stands, in which
    `${0}`, `${1}`, ... name the arguments.
    """

    result: Var | None
    primitive: Primitive
    arguments: tuple[Expr | Memory, ...]
    default: "Block | None"
    span: Span
    is_inline: bool = False


@unique
class Check:
    """A fault unless `condition` holds. The `{}` holes of `message` show `values`.

    The interpreter runs every check. Generated code keeps those with the code `assertion`, and only under `--debug`.
    """

    condition: Expr
    code: str
    message: str
    values: tuple[Expr, ...]
    span: Span


@unique
class Print:
    """`texts` has one more item than `values`, and `formats` has, for each value, a conversion such as `%08.3f`.

    A conversion has no length modifier, since the value's type gives that, and ends in one of `d u x X o f e g E G`.
    """

    texts: tuple[str, ...]
    formats: tuple[str, ...]
    values: tuple[Expr, ...]
    span: Span


@unique
class Comment:
    text: str
    span: Span


Stmt = (
    Let | Assign | Declare | Store | Copy | AsyncCommit | AsyncWait | If | For | While | Break | Return
    | Atomic | Barrier | Fence | Shuffle | Vote | TileLoad | TileStore | TileMad | TileMap
    | Native | Check | Print | Comment
)  # fmt: skip
Block = tuple[Stmt, ...]


@unique
class Function:
    """A pure function of values, never recursive.

    It may use private arrays and tables, and `Check` anything but an assertion. It reads no position and has no other
    effect: lowering inlines every helper that does, so an analysis of threads or memory never looks inside a call.
    """

    name: str
    parameters: tuple[Var, ...]
    result: Type
    body: Block
    modes: Modes
    span: Span


Shape = tuple[int, int, int]
Symbol = Var | Memory
Parameter = Symbol


@unique
class Kernel:
    """`block` is the only shape that it runs with, if any; `default_block` is what launchers use when not told.

    `grid` is the `[@@grid]` attribute: one to three int32 expressions over parameters, lengths, block dimensions and
    the warp size. `members` names the kernels that fusion made this one from. `origins` is for the guards,
    which empty it.
    """

    name: str
    parameters: tuple[Parameter, ...]
    shared: tuple[Memory, ...]
    body: Block
    modes: Modes
    span: Span
    block: Shape | None
    default_block: Shape
    grid: tuple[Expr, ...] | None = None
    warp: int | None = None
    min_blocks: int | None = None
    max_threads: int | None = None
    members: tuple[str, ...] = ()
    origins: Origins = field(default_factory=Origins)


@frozen
class Temporary:
    """A zeroed vector that the host provides."""

    memory: Memory
    length: Expr


@frozen
class SizeCheck:
    """The length of a temporary, or the grid of a kernel, that fusion has merged away. It must not be negative."""

    kind: Literal["length", "grid"]
    name: str
    size: Expr


@unique
class Launch:
    kernel: Kernel
    arguments: tuple[Expr | Memory, ...]
    span: Span


@unique
class Pipeline:
    """Its expressions are for the host: they read only its parameters and vector lengths, and call nothing."""

    name: str
    parameters: tuple[Parameter, ...]
    temporaries: tuple[Temporary, ...]
    launches: tuple[Launch, ...]
    span: Span
    checks: tuple[SizeCheck, ...] = ()


@unique
class Program:
    """`kernels` includes every kernel that a pipeline launches. Functions, tables and types are found by walking."""

    kernels: tuple[Kernel, ...]
    pipelines: tuple[Pipeline, ...] = ()

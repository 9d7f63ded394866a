"""The statements of the IR. A statement is equal only to itself.

Each class declares three things, and every generic walk and analysis is built on them: `evaluates` names the fields
that hold expressions, `nests` names those that hold blocks, and `effects` says what the statement itself does. There
is no base class to supply a default, so a new statement cannot be mistaken for one that does nothing.
"""

from sarekc.diagnostics.span import Span
from sarekc.frozen import unique
from sarekc.ir.effects import Effects
from sarekc.ir.expressions import Expr, Read
from sarekc.ir.operators import AtomicOp, Scope, ShuffleOp, VoteOp
from sarekc.ir.symbols import Memory, Primitive, Var
from sarekc.ir.tiles import TileLoad, TileMad, TileMap, TileReduce, TileStore, TileTranspose, Yield
from sarekc.ir.types import Scalar, ShortVector, member_at


@unique
class Let:
    """Declares a variable. Without a value, every path assigns the variable before reading it."""

    var: Var
    value: Expr | None
    span: Span

    evaluates, nests = ("value",), ()

    def effects(self) -> Effects:
        return Effects(self.var)


@unique
class Assign:
    """Changes a variable. If `path` holds member indices, only that part of the variable changes."""

    var: Var
    path: tuple[int, ...]
    value: Expr
    span: Span

    evaluates, nests = ("value",), ()

    def effects(self) -> Effects:
        return Effects(assigns=self.var)


@unique
class Declare:
    """Declares a private array, which is unwritten each time that this runs, unless it has all its `values` here."""

    memory: Memory
    span: Span
    values: tuple[Expr, ...] = ()

    evaluates, nests = ("values",), ()

    def effects(self) -> Effects:
        return Effects(self.memory, writes=(self.memory,) if self.values else ())


@unique
class Store:
    """Writes an element. If `path` holds member indices, only that part of the element is written.

    A target's passes may set `chunk`, which is as in `Load`, or `lane`, to write one lane of a short vector.
    """

    memory: Memory
    index: Expr
    path: tuple[int, ...]
    value: Expr
    span: Span
    chunk: int | None = None
    lane: Expr | None = None

    evaluates, nests = ("index", "value", "lane"), ()

    def effects(self) -> Effects:
        return Effects(writes=(self.memory,))


@unique
class Copy:
    """An aligned copy, `Array.blit_aligned`. `count` is a power of two, and both indices are multiples of it.

    The indices are int32 or addresses, except that under `--bounds all` they have any integer type until the guards are
    added. A copy that `is_tested` runs only where the code has found its vector aligned, and asks nothing of hosts.
    An asynchronous copy goes from a vector to a shared array. Its destination must not be touched until an `AsyncWait`
    of the same thread has covered it; it then counts as that thread's store.

    A copy on a view has a `piece`, which is all that is known to divide its indices. The guards take such a copy as a
    whole, and then split it.
    """

    source: Memory
    source_index: Expr
    destination: Memory
    destination_index: Expr
    count: int
    span: Span
    is_async: bool = False
    is_tested: bool = False
    piece: int | None = None

    evaluates, nests = ("source_index", "destination_index"), ()

    def effects(self) -> Effects:
        return Effects(reads=(self.source,), writes=(self.destination,))


@unique
class AsyncCommit:
    """Closes the thread's asynchronous copies since the last commit into a group, which may be empty."""

    span: Span

    evaluates, nests = (), ()

    def effects(self) -> Effects:
        return Effects(is_observable=True)


@unique
class AsyncWait:
    """Waits until all but the newest `pending` groups of this thread are complete."""

    pending: int
    span: Span

    evaluates, nests = (), ()

    def effects(self) -> Effects:
        return Effects(is_observable=True)


@unique
class If:
    condition: Expr
    then: "Block"
    otherwise: "Block"
    span: Span

    evaluates, nests = ("condition",), ("then", "otherwise")

    def effects(self) -> Effects:
        return Effects()


@unique
class IfDefined:
    """A choice that the target's preprocessor makes. Both blocks do the same, and `otherwise` works on any device."""

    macro: str
    then: "Block"
    otherwise: "Block"
    span: Span

    evaluates, nests = (), ("then", "otherwise")

    def effects(self) -> Effects:
        return Effects()


@unique
class For:
    """A counted loop. Both bounds are inclusive, have the counter's integer type, and keep their value as it runs.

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

    evaluates, nests = ("first", "last"), ("body",)

    def effects(self) -> Effects:
        return Effects(binds=(self.var,))


@unique
class While:
    condition: Expr
    body: "Block"
    span: Span
    unroll: int | None = None

    evaluates, nests = ("condition",), ("body",)

    def effects(self) -> Effects:
        return Effects(may_not_continue=True)


@unique
class Break:
    """Leaves the innermost loop, which is a `While`."""

    span: Span

    evaluates, nests = (), ()

    def effects(self) -> Effects:
        return Effects(may_not_continue=True)


@unique
class Return:
    """Gives a function's result. In a kernel it ends the thread, and is a part of a guard unless it `is_explicit`.

    An explicit one is the program's `return_unit ()`. It counts as a side effect, since the program may rely on it to
    keep later code from faulting.
    """

    value: Expr | None
    span: Span
    is_explicit: bool = False

    evaluates, nests = ("value",), ()

    def effects(self) -> Effects:
        return Effects(is_observable=self.is_explicit, may_not_continue=True)


@unique
class Atomic:
    """An atomic access to one number. It declares `result`, if there is one, with the old value.

    The number is an element or, if `path` holds member indices, that part of the element. A target's passes may set
    `as_type`, to work on its bits as another type of the same width, or `lane`, to work on one lane of a short vector.
    """

    result: Var | None
    op: AtomicOp
    memory: Memory
    index: Expr
    operands: tuple[Expr, ...]
    span: Span
    as_type: Scalar | None = None
    lane: Expr | None = None
    path: tuple[int, ...] = ()

    evaluates, nests = ("index", "operands", "lane"), ()

    @property
    def cell_type(self) -> Scalar:
        """The type that the number has in memory."""
        part = member_at(self.memory.element, self.path)
        cell = part.lane if isinstance(part, ShortVector) else part
        assert isinstance(cell, Scalar)
        return cell

    def effects(self) -> Effects:
        reads = () if self.op is AtomicOp.STORE else (self.memory,)
        writes = () if self.op is AtomicOp.LOAD else (self.memory,)
        return Effects(self.result, reads=reads, writes=writes, is_observable=True)


@unique
class Barrier:
    """Waits for the rest of a warp or a block, and orders their accesses to memory."""

    scope: Scope
    span: Span

    evaluates, nests = (), ()

    def effects(self) -> Effects:
        return Effects(synchronises=self.scope, is_observable=True)


@unique
class Fence:
    """Orders the thread's accesses to memory, as a block or the whole device sees them."""

    scope: Scope
    span: Span

    evaluates, nests = (), ()

    def effects(self) -> Effects:
        return Effects(is_observable=True)


@unique
class Shuffle:
    """Declares `result` with another lane's `value`, which has one of the six numeric types.

    `operand` is an int32. `plain` says that it is not negative, and is less than the width of a warp.
    """

    result: Var
    op: ShuffleOp
    value: Expr
    operand: Expr
    span: Span
    plain: bool = False

    evaluates, nests = ("value", "operand"), ()

    def effects(self) -> Effects:
        return Effects(self.result, synchronises=Scope.WARP)


@unique
class Vote:
    """Declares `result` with the warp's vote: a bool, or a uint64 for a ballot.

    For `MATCH_BYTE`, `condition` is an int32 from 0 to 255. Each lane gets a uint32 with a bit for each lane that has
    the same value. A warp of more than 32 lanes is taken in parts of 32.
    """

    result: Var
    op: VoteOp
    condition: Expr
    span: Span

    evaluates, nests = ("condition",), ()

    def effects(self) -> Effects:
        return Effects(self.result, synchronises=Scope.WARP)


@unique
class MmaLoad:
    """Declares `result` with a fragment from memory, whose row r starts at the element `offset + r * stride`.

    In a transposed fragment it is column r that starts there.
    """

    result: Var
    memory: Memory
    offset: Expr
    stride: Expr
    transposed: bool
    span: Span

    evaluates, nests = ("offset", "stride"), ()

    def effects(self) -> Effects:
        return Effects(self.result, reads=(self.memory,), synchronises=Scope.WARP)


@unique
class MmaStore:
    """Writes a fragment to memory, in the arrangement that `MmaLoad` reads."""

    memory: Memory
    offset: Expr
    stride: Expr
    transposed: bool
    value: Expr
    span: Span

    evaluates, nests = ("offset", "stride", "value"), ()

    def effects(self) -> Effects:
        return Effects(writes=(self.memory,), synchronises=Scope.WARP)


@unique
class MmaMad:
    """Declares `result` as `a * b + accumulator`."""

    result: Var
    a: Expr
    b: Expr
    accumulator: Expr
    span: Span

    evaluates, nests = ("a", "b", "accumulator"), ()

    def effects(self) -> Effects:
        return Effects(self.result, synchronises=Scope.WARP)


@unique
class MmaMap:
    """Declares `result`: for each float32 `element` of a fragment, what the pure `body` yields."""

    result: Var
    tile: Expr
    element: Var
    body: "Block"
    span: Span

    evaluates, nests = ("tile",), ("body",)

    def effects(self) -> Effects:
        return Effects(self.result, binds=(self.element,), synchronises=Scope.WARP)


@unique
class Instruction:
    """Something that only one target can do, and that only that target's passes make. It may declare a `result`.

    It is a call of the support function `name`, which the macro `macro` of the templates `topic` writes from its
    `settings`. The call takes the address of element `indices[n]` of each memory `places[n]`, and then the `arguments`.
    It reads every place, and writes those in `writes`. A place in a shared array must be aligned to `alignment` bytes.
    """

    result: Var | None
    topic: str
    macro: str
    name: str
    settings: tuple[tuple[str, object], ...]
    places: tuple[Memory, ...]
    indices: tuple[Expr, ...]
    arguments: tuple[Expr, ...]
    span: Span
    writes: tuple[Memory, ...] = ()
    synchronises: Scope | None = None
    alignment: int = 1

    evaluates, nests = ("indices", "arguments"), ()

    def effects(self) -> Effects:
        return Effects(
            self.result, reads=self.places, writes=self.writes, synchronises=self.synchronises, is_observable=True
        )


@unique
class Native:
    """A call of an intrinsic that is not a pure function of values, or `[%native]`. It may declare a `result`.

    Every argument is a constant, a variable or a memory. `default` is the Sarek code to run in its place, which assigns
    `result`; `primitive.default` is not used. When `is_inline`, an implementation is code to paste as it stands, in
    which `${0}`, `${1}`, ... name the arguments.
    """

    result: Var | None
    primitive: Primitive
    arguments: tuple[Expr | Memory, ...]
    default: "Block | None"
    span: Span
    is_inline: bool = False

    evaluates, nests = ("arguments",), ("default",)

    def effects(self) -> Effects:
        memories = tuple([argument for argument in self.arguments if isinstance(argument, Memory)])
        named = tuple([each.var for each in self.arguments if isinstance(each, Read)]) if self.is_inline else ()
        return Effects(self.result, may_assign=named, reads=memories, writes=memories, is_observable=True)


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

    evaluates, nests = ("condition", "values"), ()

    def effects(self) -> Effects:
        return Effects(is_observable=self.code == "assertion", may_not_continue=True)


@unique
class Print:
    """Prints a line. `texts` has one more item than `values`, and `formats` has a conversion for each value.

    A conversion, such as `%08.3f`, has no length modifier, since the value's type gives that. It ends in one of
    `d u x X o f e g E G`.
    """

    texts: tuple[str, ...]
    formats: tuple[str, ...]
    values: tuple[Expr, ...]
    span: Span

    evaluates, nests = ("values",), ()

    def effects(self) -> Effects:
        return Effects(is_observable=True)


@unique
class Comment:
    text: str
    span: Span

    evaluates, nests = (), ()

    def effects(self) -> Effects:
        return Effects()


Stmt = (
    Let | Assign | Declare | Store | Copy | AsyncCommit | AsyncWait | If | IfDefined | For | While | Break | Return
    | Atomic | Barrier | Fence | Shuffle | Vote | MmaLoad | MmaStore | MmaMad | MmaMap
    | TileLoad | TileStore | TileMap | TileReduce | TileTranspose | TileMad | Yield
    | Instruction | Native | Check | Print | Comment
)  # fmt: skip
Block = tuple[Stmt, ...]

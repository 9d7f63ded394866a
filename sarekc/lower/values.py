"""Defines the values of the partial evaluator.

Data is represented by an IR expression that has not been emitted yet. All other values exist only at compile time.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from sarekc.diagnostics.span import Span
from sarekc.frozen import unique
from sarekc.ir import nodes as ir
from sarekc.ir.types import Tile
from sarekc.lower.statements import Statements
from sarekc.lower.types import Ground, Substitution
from sarekc.typecheck import typed


@unique
class Site:
    """The source location of an evaluation, and the name that the user gives to its result, if any."""

    span: Span
    name: str | None = None


class FunctionEntry(Site):
    """Where the body of a function that is kept starts. It stands for all of that function's calls."""

    __slots__ = ()


@unique
class Bundle:
    """A tuple, or a record of functions, held as separate values. It needs no struct, and may contain non-data."""

    members: tuple[Value, ...]


UNIT = Bundle(())
"""The unit value, which also represents every tuple and record that contains no data."""


@unique
class Birth:
    """Where a compile-time variable or array was made, and its number among those of its emitter."""

    block: Statements
    number: int


class Cell:
    """A `ref` or a `mut`. It is the IR variable `var`, or else a `value` in the compile-time evaluation `owner`.

    No struct can hold a tile, so a tuple with tiles in it has a cell for each of its `members` instead. Only one
    with a `value` has a `birth`.
    """

    __slots__ = ("birth", "members", "owner", "value", "var")

    def __init__(self, var: ir.Var | None, value: Value, owner: object, members: tuple[Cell, ...] = ()) -> None:
        self.var = var
        self.value = value
        self.owner = owner
        self.members = members
        self.birth: Birth | None = None


class StaticArray:
    """An array that is built at compile time. Only its `owner` may write it; elsewhere it is a read-only table."""

    __slots__ = ("birth", "elements", "owner", "site", "table")

    def __init__(self, elements: list[ir.Expr | None], site: Site, owner: object, birth: Birth) -> None:
        self.birth = birth
        self.elements = elements
        self.site = site
        self.owner = owner
        self.table: ir.Memory | None = None


@unique
class View:
    """A tensor, or a part of a tensor, a vector or an array. Its scalars are int32, and pinned.

    `start` has the index of its first element along each axis of `memory`. Its own axis n has `extents[n]` elements,
    and runs along the memory's axis `axes[n]`. A step along its first axis is `pitch` steps there, which is 1 unless
    it `is_reshaped`. `reach` is the last extent, except that under `--bounds all` it is 0 if the view leaves its
    source, so that a device that carries on after that fault touches nothing. `name` is for messages.
    """

    memory: ir.Memory | StaticArray
    start: tuple[ir.Expr, ...]
    axes: tuple[int, ...]
    extents: tuple[ir.Expr, ...]
    pitch: ir.Expr
    reach: ir.Expr
    name: str

    @property
    def is_reshaped(self) -> bool:
        """Whether it is a matrix whose rows follow each other in one vector."""
        return len(self.axes) == 2 and self.axes[0] == self.axes[1]


class Frame:
    """The environment of one function call: its variables, its type substitution and its enclosing scope.

    A compile-time loop may rebind a name on each iteration, because no closure can outlive the iteration. Inside the
    standard library, `caller` is the user's call site, where faults and errors are reported.
    """

    __slots__ = ("caller", "parent", "tail_calls", "types", "values")

    def __init__(self, parent: Frame | None, types: Substitution, caller: Span | None = None) -> None:
        self.parent = parent
        self.types = types
        self.caller = caller
        self.values: dict[typed.Binding, Value] = {}
        self.tail_calls: frozenset[typed.Apply] = frozenset()

    def find(self, binding: typed.Binding) -> Value | None:
        frame = self
        while binding not in frame.values:
            if frame.parent is None:
                return frame.beyond(binding)
            frame = frame.parent
        return frame.values[binding]

    def beyond(self, binding: typed.Binding) -> Value | None:
        """Looks for a name past an outermost frame. Only a kernel that is made inside a pipeline has any there."""
        return None


@unique
class Definition:
    """A `fun` with the environment in which it was evaluated. If it is recursive, `binding` is its own name."""

    parameters: tuple[typed.Pattern, ...]
    body: typed.Expr
    frame: Frame
    name: str | None
    binding: typed.Binding | None
    span: Span


@unique
class Closure:
    """A user's function as a value, with the types at which it is instantiated."""

    definition: Definition
    types: Substitution


@unique
class Operation:
    """A built-in or an intrinsic as a function value, instantiated at one type."""

    arity: int
    run: Callable[[Sequence[Value], Site], Outcome]


@unique
class Partial:
    function: Closure | Operation
    arguments: tuple[Value, ...]


@unique
class Choice:
    """A function that is chosen at run time. `selector` is its index in `functions`."""

    selector: ir.Expr
    functions: tuple[Value, ...]


Function = Closure | Operation | Partial | Choice
Value = ir.Expr | Bundle | Cell | StaticArray | ir.Memory | View | Function


@unique
class TailCall:
    """A pending recursive call in tail position, which will become the next iteration of a loop."""

    arguments: tuple[Value, ...]
    span: Span


@unique
class Faulted:
    """The end of a path that has faulted, where a tile or a memory is wanted. Only another arm can say which."""

    span: Span


@unique
class Arm:
    statements: Statements
    outcome: Outcome


@unique
class Fork:
    """A pending branch. It is not emitted yet, so that its consumer can decide what each arm does with its value."""

    condition: ir.Expr
    then: Arm
    otherwise: Arm
    span: Span


Outcome = Value | Fork | TailCall | Faulted


@unique
class Request:
    """A fully applied call of a built-in. Its arguments have not been pinned."""

    arguments: Sequence[Value]
    result: Ground
    site: Site

    @property
    def span(self) -> Span:
        return self.site.span


def source_of(value: Value) -> Value:
    """The memory behind a view. Any other value is its own source."""
    return value.memory if isinstance(value, View) else value


def holds_tile(value: Value) -> bool:
    if isinstance(value, Bundle):
        return any(map(holds_tile, value.members))
    return isinstance(value, ir.Read) and isinstance(value.type, Tile)


def is_same(left: Value, right: Value) -> bool:
    """Tests whether two non-data values refer to the same function or memory."""
    if isinstance(left, Closure) and isinstance(right, Closure):
        return left.definition is right.definition
    return left is right

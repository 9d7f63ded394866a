"""What an expression is while it is lowered.

Data is an IR expression that has not been emitted yet. Everything else exists at compile time only.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from sarekc.diagnostics.span import Span
from sarekc.frozen import unique
from sarekc.ir import nodes as ir
from sarekc.lower.statements import Statements
from sarekc.lower.types import Ground, Substitution
from sarekc.typecheck import typed


@unique
class Site:
    """Where something is evaluated, and the name that the user gives to its result."""

    span: Span
    name: str | None = None


@unique
class Bundle:
    """A tuple, or a record of functions, kept as separate values: it needs no struct, and need not be data."""

    members: tuple[Value, ...]


UNIT = Bundle(())
"""Also stands for every tuple and record that has no data in it."""


class Cell:
    """A `ref` or a `mut`: a variable, or else a value held by the compile-time evaluation that is its `owner`."""

    __slots__ = ("owner", "value", "var")

    def __init__(self, var: ir.Var | None, value: Value, owner: object) -> None:
        self.var = var
        self.value = value
        self.owner = owner


class StaticArray:
    """An array made at compile time. To all but its `owner` it is a read-only table."""

    __slots__ = ("elements", "owner", "site", "table")

    def __init__(self, elements: list[ir.Expr | None], site: Site, owner: object) -> None:
        self.elements = elements
        self.site = site
        self.owner = owner
        self.table: ir.Memory | None = None


class Frame:
    """One activation of a function.

    Rebinding a name on the next round of a compile-time loop is safe, because no closure can outlive the round.
    Inside the standard library, `caller` is the user's call, which is where faults and errors are to be shown.
    """

    __slots__ = ("caller", "parent", "tail_calls", "types", "values")

    def __init__(self, parent: Frame | None, types: Substitution, caller: Span | None = None) -> None:
        self.parent = parent
        self.types = types
        self.caller = caller
        self.values: dict[typed.Binding, Value] = {}
        self.tail_calls: frozenset[typed.Apply] = frozenset()

    def find(self, binding: typed.Binding) -> Value | None:
        frame: Frame | None = self
        while frame is not None:
            if binding in frame.values:
                return frame.values[binding]
            frame = frame.parent
        return None


@unique
class Definition:
    """A `fun` in the scope where it was evaluated. `binding` is its own name, if it is recursive."""

    parameters: tuple[typed.Pattern, ...]
    body: typed.Expr
    frame: Frame
    name: str | None
    binding: typed.Binding | None
    span: Span


@unique
class Closure:
    definition: Definition
    types: Substitution


@unique
class Operation:
    """A built-in or an intrinsic, at one type."""

    arity: int
    run: Callable[[Sequence[Value], Site], Outcome]


@unique
class Partial:
    function: Closure | Operation
    arguments: tuple[Value, ...]


@unique
class Choice:
    """A function chosen at run time: `selector` is its position in `functions`."""

    selector: ir.Expr
    functions: tuple[Value, ...]


Function = Closure | Operation | Partial | Choice
Value = ir.Expr | Bundle | Cell | StaticArray | ir.Memory | Function


@unique
class TailCall:
    arguments: tuple[Value, ...]
    span: Span


@unique
class Arm:
    statements: Statements
    outcome: Outcome


@unique
class Fork:
    """A branch that is not emitted yet, so that its user can choose what each end does with its value."""

    condition: ir.Expr
    then: Arm
    otherwise: Arm
    span: Span


Outcome = Value | Fork | TailCall


@unique
class Request:
    """A call of a built-in with all its arguments, which have not been pinned."""

    arguments: Sequence[Value]
    result: Ground
    site: Site

    @property
    def span(self) -> Span:
        return self.site.span


def is_same(left: Value, right: Value) -> bool:
    """Whether two values that are not data mean the same thing."""
    if isinstance(left, Closure) and isinstance(right, Closure):
        return left.definition is right.definition
    return left is right

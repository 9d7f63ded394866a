"""What expressions and statements refer to. A symbol is equal only to itself, and its name is only a suggestion."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from sarekc.diagnostics.span import Span
from sarekc.frozen import unique
from sarekc.ir.operators import Space
from sarekc.ir.types import Number, Scalar, Type

if TYPE_CHECKING:
    from sarekc.ir.expressions import Expr
    from sarekc.ir.program import Function


@unique
class Var:
    """A variable. Any variable may be assigned, except a loop counter and a parameter.

    `is_temporary` marks one that the compiler made up, which a pass may fold into its use.
    """

    name: str
    type: Type
    span: Span
    is_temporary: bool = False


@unique
class Memory:
    """An array: a vector (which has no `length`), a shared or private array, or a table of `contents`.

    Shared arrays with different non-zero `overlay` numbers are never used by one block, so they may share storage.
    A memory that is a `view_of` a vector has that vector's bytes as elements of another type. Only a target's passes
    make views.

    A vector parameter whose `rank` is 2 to 4 is a tensor. It has no length: a `Measure` gives its shape and strides,
    and every index into it is an `Address`.
    """

    name: str
    space: Space
    element: Type
    span: Span
    length: int | None = None
    contents: tuple["Expr", ...] = ()
    overlay: int = 0
    view_of: "Memory | None" = None
    rank: int = 1

    @property
    def storage(self) -> "Memory":
        """The memory that owns the bytes."""
        return self.view_of or self

    @property
    def kind(self) -> str:
        """The name of a parameter's type constructor in the source."""
        return {1: "vector", 2: "matrix"}.get(self.rank, f"tensor{self.rank}")


@unique
class Primitive:
    """A built-in or a user's intrinsic, at one type.

    An implementation is target code whose `%s` holes take the arguments in order, each once. Code with no hole is the
    name of a function or, if there are no parameters, a constant. A user's intrinsic has its `implementations` here,
    by target name. A target has those of the built-ins itself, and finds them by `name` and `overload`.

    Where a target has no implementation, or the interpreter has no `evaluate`, `default` gives the Sarek function to
    call. It is lazy so that a library is loaded only for the target that needs it, and it gives the same object every
    time. `ufunc` names a NumPy function that, computed in float64 and rounded, is `evaluate` over whole arrays.
    """

    name: str
    result: Type | None
    implementations: Mapping[str, str]
    evaluate: Callable[..., Number | None] | None
    default: "Callable[[], Function] | None"
    is_builtin: bool
    is_pure: bool = True
    ufunc: str | None = None
    overload: Scalar | None = None


Symbol = Var | Memory
Parameter = Symbol


def claim_name(wanted: str, taken: set[str]) -> str:
    """Adds to `taken` the first of `wanted`, `wanted_2` and so on that it lacks, and returns that."""
    name, number = wanted, 1
    while name in taken:
        number += 1
        name = f"{wanted}_{number}"
    taken.add(name)
    return name

"""The typed tree: what the type checker hands to lowering.

Modules, annotations and sugar are gone, and every name points at what it means. Types may still hold variables: the
`generics` of an enclosing binding, which each `Use` fills in, or ones that nothing decided, which take their default.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Literal

from sarekc.diagnostics.diagnostic import Diagnostic
from sarekc.diagnostics.span import Span
from sarekc.frozen import unique
from sarekc.ir import arithmetic
from sarekc.ir.operators import Space
from sarekc.ir.target import BoundsMode, FloatMode
from sarekc.ir.types import Scalar
from sarekc.registry.entry import Entry
from sarekc.typecheck.types import Type, TypeVar


class Binding:
    """One binder in the source.

    `is_variable` marks a `mut`, and a local whose field is stored to. A top-level binding, in any module or kernel
    prelude, has a `definition`: lowering evaluates it when first used. `is_recursive` marks a name of a `let rec`.
    """

    __slots__ = ("definition", "generics", "is_recursive", "is_variable", "name", "span", "type")

    def __init__(self, name: str, type_: Type, span: Span) -> None:
        self.name = name
        self.type = type_
        self.span = span
        self.generics: tuple[TypeVar, ...] = ()
        self.is_variable = False
        self.is_recursive = False
        self.definition: Expr | None = None


@unique
class Constant:
    """A number or a bool. A float is the exact `value / denominator`, to be rounded once; its sign is `is_negative`.

    An integer has its sign in `value`. One written in base 2, 8 or 16 `is_bit_pattern`, and may fill a signed type's
    sign bit. Lowering checks that it fits, since a generic literal has its type only then.
    """

    value: int
    type: Type
    span: Span
    denominator: int = 1
    is_negative: bool = False
    is_bit_pattern: bool = False

    def magnitude_in(self, type_: Scalar) -> float:
        return arithmetic.round_ratio(abs(self.value), self.denominator, type_)

    def is_in_range_of(self, type_: Scalar) -> bool:
        if type_.is_float:
            return math.isfinite(self.magnitude_in(type_))
        if self.is_bit_pattern:
            return abs(self.value) < 1 << type_.bits
        return type_.lowest <= self.value <= type_.highest


@unique
class Use:
    """A use of a bound name.

    `types` instantiates `binding.generics`, and is empty within the binding's own `let rec`.
    """

    binding: Binding
    types: tuple[Type, ...]
    type: Type
    span: Span


@unique
class Builtin:
    """A use of a registry entry at one type.

    Operators are built-ins too, so `a && b` is an `Apply` of one. Only indexing has nodes of its own.
    """

    entry: Entry
    type: Type
    span: Span


@unique
class Apply:
    function: Expr
    arguments: tuple[Expr, ...]
    type: Type
    span: Span


@unique
class Lambda:
    """A function. `let f x y = e` gives one with two parameters. The patterns cannot fail to match."""

    parameters: tuple[Pattern, ...]
    body: Expr
    type: Type
    span: Span


@unique
class Let:
    """A step that binds a pattern which cannot fail to match.

    `e;` is `let _ = e`. In `let x = mut e`, `value` is `e`.
    """

    pattern: Pattern
    value: Expr
    span: Span


@unique
class LetRec:
    functions: tuple[tuple[Binding, Lambda], ...]
    span: Span


@unique
class Sequence:
    """A whole chain of `let` and `;` as a flat list. A superstep is its body and then a call of `barrier`."""

    steps: tuple[Let | LetRec, ...]
    result: Expr
    type: Type
    span: Span


@unique
class If:
    condition: Expr
    then: Expr
    otherwise: Expr | None
    type: Type
    span: Span


@unique
class Arm:
    pattern: Pattern
    guard: Expr | None
    body: Expr


@unique
class Match:
    """A `match`. Its arms are exhaustive."""

    subject: Expr
    arms: tuple[Arm, ...]
    type: Type
    span: Span


@unique
class For:
    """A `for` loop. `unroll` is a constant int32 factor, where a `Constant` of 0 asks for full unrolling."""

    counter: Binding
    first: Expr
    last: Expr
    descending: bool
    body: Expr
    unroll: Expr | None
    type: Type
    span: Span


@unique
class While:
    condition: Expr
    body: Expr
    unroll: Expr | None
    type: Type
    span: Span


@unique
class Product:
    """A tuple, a record, or (with no members) unit. `members` are positions and values, in the order written.

    With a `base`, this is `{ base with ... }`, and the base is evaluated first.
    """

    members: tuple[tuple[int, Expr], ...]
    base: Expr | None
    type: Type
    span: Span


@unique
class Field:
    record: Expr
    index: int
    type: Type
    span: Span


@unique
class Construct:
    tag: int
    payload: Expr | None
    type: Type
    span: Span


@unique
class Index:
    memory: Expr
    index: Expr
    type: Type
    span: Span


@unique
class TensorIndex:
    """An element of a matrix or a tensor. There is one index for each axis, and each has any integer type."""

    tensor: Expr
    indices: tuple[Expr, ...]
    type: Type
    span: Span


@unique
class Assign:
    """An assignment: `x := e` on a `mut`, `v.(i) <- e`, `m.{i, j} <- e`, or a store to a field.

    `target` is any number of `Field` nodes round a `Use` of a variable, an `Index`, a `TensorIndex`, or an `Apply` of
    the built-in `!`. A `:=` on a reference is not an `Assign`, but an `Apply` of a `Builtin`.
    """

    target: Expr
    value: Expr
    type: Type
    span: Span


@unique
class NewMemory:
    """A new, uninitialised shared array, private array or pipeline temporary.

    Without a `length` it has one element for each thread.
    """

    space: Space
    length: Expr | None
    type: Type
    span: Span


@unique
class ArrayLiteral:
    elements: tuple[Expr, ...]
    type: Type
    span: Span


@unique
class Pragma:
    name: Literal["inline", "max_threads"]
    amount: int
    body: Expr
    type: Type
    span: Span


@unique
class Assert:
    """An assertion. Its type is unit, except that `assert false` has any type."""

    condition: Expr
    type: Type
    span: Span


@unique
class Printf:
    """A complete call of `Printf.printf`. The fields are those of `nodes.Print`, and `%b` becomes `%d` of a bool."""

    texts: tuple[str, ...]
    formats: tuple[str, ...]
    values: tuple[Expr, ...]
    type: Type
    span: Span


@unique
class UserIntrinsic:
    """The definition of a `let%sarek_intrinsic`. Its arity is the number of arrows in `type`."""

    name: str
    implementations: Mapping[str, str]
    default: Expr | None
    is_pure: bool
    type: Type
    span: Span


@unique
class Native:
    """A `[%native]` expression. In the target implementations, `${0}`, `${1}`, ... stand for `variables`."""

    implementations: Mapping[str, str]
    variables: tuple[Expr, ...]
    default: Expr | None
    type: Type
    span: Span


@unique
class Launch:
    """A kernel or a pipeline applied to all its arguments, in a pipeline or a helper.

    `kernels` are the instances that may fit. There are several while an argument's type is a variable, which a use of a
    generic helper or its own default will decide. Lowering then looks up the one that has exactly those types.
    """

    kernels: tuple[Kernel | Pipeline, ...]
    arguments: tuple[Expr, ...]
    type: Type
    span: Span


Expr = (
    Constant | Use | Builtin | Apply | Lambda | Sequence | If | Match | For | While | Product | Field | Construct
    | Index | TensorIndex | Assign | NewMemory | ArrayLiteral | Pragma | Assert | Printf | UserIntrinsic | Native
    | Launch
)  # fmt: skip


@unique
class Bind:
    """A pattern that binds a name or is a wildcard. `_` has neither field, `x` has a binding, and `p as x` has both."""

    binding: Binding | None
    inner: Pattern | None = None


@unique
class ProductPattern:
    """A tuple, record or unit pattern.

    `members` are positions and patterns, and a member that is left out matches anything.
    """

    members: tuple[tuple[int, Pattern], ...]


@unique
class ConstructPattern:
    tag: int
    payload: Pattern | None


@unique
class OrPattern:
    """A pattern with alternatives. Every alternative binds the same `Binding` objects."""

    alternatives: tuple[Pattern, ...]


Pattern = Bind | Constant | ProductPattern | ConstructPattern | OrPattern


@unique
class Requirement:
    """The condition of a `[@@requires]` attribute. `span` covers all of it, as it was written."""

    condition: Expr
    span: Span


@unique
class Family:
    """The generic kernel or pipeline that an instance was made from, and that instance's item in `[@@types]`."""

    name: str
    item: Span


@unique
class Kernel:
    """A kernel with its attributes.

    `block`, `warp` and `min_blocks` are constant int32 expressions, and the others may also use the parameters.
    """

    name: str
    parameters: tuple[Binding, ...]
    body: Expr
    span: Span
    block: tuple[Expr, ...] | None = None
    grid: tuple[Expr, ...] | None = None
    warp: Expr | None = None
    min_blocks: Expr | None = None
    fp: FloatMode | None = None
    bounds: BoundsMode | None = None
    requires: tuple[Requirement, ...] = ()
    cover: tuple[Expr, ...] | None = None
    family: Family | None = None


@unique
class Pipeline:
    name: str
    parameters: tuple[Binding, ...]
    body: Expr
    span: Span
    requires: tuple[Requirement, ...] = ()
    family: Family | None = None


def names_of(entry: Kernel | Pipeline) -> tuple[str, ...]:
    """The names that select an entry point: that of its family, if it has one, and its own."""
    return (entry.family.name, entry.name) if entry.family else (entry.name,)


@unique
class Program:
    """The kernels and pipelines of the main file, and the paths of the user's files that it imported.

    `library` finds a standard library value by path (`Portable.hypot`), loading its file on first use.
    `statements` are top-level values such as `let () = e`, which can be there only for their effects.
    """

    kernels: tuple[Kernel, ...]
    pipelines: tuple[Pipeline, ...]
    warnings: tuple[Diagnostic, ...]
    imports: tuple[str, ...]
    library: Callable[[str], Binding]
    statements: tuple[Expr, ...]

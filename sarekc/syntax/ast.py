"""The syntax tree: what the parser gives to the type checker.

Sugar that has no typing rule of its own is gone:

- `a + b` is `Apply(Name("+"), (a, b))`, and so are `&&`, `||`, `:=`, `|>`, `@@` and every user's operator. `-x`,
  `-.x`, `!r` and `mut 0` apply the names `~-`, `~-.`, `!` and `mut`. A minus before a literal is part of the literal.
- `let f x : t = e` binds `f` to `Function((x,), Annotated(e, t))`; `let x : t = e` has an `AnnotatedPattern`.
- `function cases` is a `Function` of one variable, named so that no program can spell it, around a `Match`.
- `M.(e)` and `let open M in e` are a `Block` that starts with an `Open`.
- `{ x; y }` has its values written out, in expressions and in patterns. Brackets and `begin end` leave no node.
"""

from __future__ import annotations

import typing

from sarekc.diagnostics.diagnostic import Diagnostic
from sarekc.diagnostics.span import Span
from sarekc.frozen import unique


@unique
class Name:
    """`x`, `( + )`, `M.N.x`; also the name of a field, constructor, type or module, with the modules before it."""

    modules: tuple[str, ...]
    name: str
    span: Span

    def __str__(self) -> str:
        return ".".join((*self.modules, self.name))


@unique
class Attribute:
    """`[@name a, b]` or `[@@name a, b]`: a payload that is a tuple gives several arguments, and none gives none."""

    name: str
    arguments: tuple[Expression, ...]
    span: Span


# Types


@unique
class TypeVariable:
    """`'a` has the name `a`. `_` has the name `_`, and is a fresh unknown each time."""

    name: str
    span: Span


@unique
class NamedType:
    """`int32`, `float32 vector`, `('a, 'b) M.pair`."""

    name: Name
    arguments: tuple[Type, ...]
    span: Span


@unique
class TupleType:
    elements: tuple[Type, ...]
    span: Span


@unique
class FunctionType:
    parameter: Type
    result: Type
    span: Span


Type: typing.TypeAlias = TypeVariable | NamedType | TupleType | FunctionType


# Expressions


@unique
class Literal:
    """A constant, in an expression or a pattern. Ranges are not checked here, because they depend on the type.

    | kind   | value                                                                   | suffix           |
    |--------|-------------------------------------------------------------------------|------------------|
    | int    | the signed int as written: `0xFFFFFFFFl` is 4294967295, `-7` is -7      | "", l, L, u or U |
    | float  | exact text, signed, with no underscores: `-0.`, `1e-3`, `0x1.8p3`       | "" or G          |
    | bool   | True or False                                                           |                  |
    | string | the text, with its escapes decoded                                      |                  |
    | unit   | None                                                                    |                  |

    `is_decimal` is False for 0x, 0o and 0b, which may fill the sign bit. `literals.exact_value` reads a float's text.
    """

    kind: typing.Literal["int", "float", "bool", "string", "unit"]
    value: int | str | bool | None
    span: Span
    suffix: str = ""
    is_decimal: bool = True


@unique
class Apply:
    function: Expression
    arguments: tuple[Expression, ...]
    span: Span


@unique
class Function:
    """`fun p q -> body`, with at least one parameter."""

    parameters: tuple[Pattern, ...]
    body: Expression
    span: Span


@unique
class Construct:
    """`None`, `Some x`, `M.Pair (a, b)` (a `Tuple`); also `Float32`, `Shared` and `Local` given to a built-in."""

    name: Name
    argument: Expression | None
    span: Span


@unique
class Tuple:
    elements: tuple[Expression, ...]
    span: Span


@unique
class Record:
    """`{ f = e; ... }` or `{ base with f = e; ... }`, with the fields in the order written."""

    base: Expression | None
    fields: tuple[tuple[Name, Expression], ...]
    span: Span


@unique
class ArrayLiteral:
    elements: tuple[Expression, ...]
    span: Span


@unique
class Field:
    record: Expression
    name: Name
    span: Span


@unique
class Index:
    """`v.(i)` or `v.%[i]`."""

    container: Expression
    index: Expression
    span: Span


@unique
class Store:
    """`target <- value`."""

    target: Field | Index
    value: Expression
    span: Span


@unique
class If:
    condition: Expression
    then: Expression
    otherwise: Expression | None
    span: Span


@unique
class Case:
    pattern: Pattern
    guard: Expression | None
    body: Expression


@unique
class Match:
    subject: Expression
    cases: tuple[Case, ...]
    span: Span


@unique
class For:
    """`attributes` are those of `for[@unroll] ...` and of `for ... done [@unroll]`. The variable may be named `_`."""

    variable: Variable
    first: Expression
    last: Expression
    is_downward: bool
    body: Expression
    attributes: tuple[Attribute, ...]
    span: Span


@unique
class While:
    condition: Expression
    body: Expression
    span: Span


@unique
class Block:
    """A whole chain of `let ... in` and `;`, flat. What a step binds is in scope up to the end of `result`."""

    steps: tuple[Step, ...]
    result: Expression
    span: Span


@unique
class Annotated:
    expression: Expression
    type: Type
    span: Span


@unique
class Attributed:
    """`e [@name]`, `if[@name] ...` and the like, on anything but a `for` loop."""

    expression: Expression
    attributes: tuple[Attribute, ...]
    span: Span


@unique
class Assert:
    condition: Expression
    span: Span


@unique
class Pragma:
    """`pragma ["unroll"; ...] body`. Each option is a string literal."""

    options: tuple[Literal, ...]
    body: Expression
    span: Span


@unique
class Native:
    """`[%native { cuda = "..."; default = e }]`."""

    fields: tuple[tuple[Name, Expression], ...]
    span: Span


Expression: typing.TypeAlias = (
    Name | Literal | Apply | Function | Construct | Tuple | Record | ArrayLiteral | Field | Index | Store | If | Match
    | For | While | Block | Annotated | Attributed | Assert | Pragma | Native
)  # fmt: skip


# Patterns


@unique
class Variable:
    """Binds `name`, which may be an operator. The name `_` is the wildcard, and binds nothing."""

    name: str
    span: Span


@unique
class ConstructPattern:
    name: Name
    argument: Pattern | None
    span: Span


@unique
class TuplePattern:
    elements: tuple[Pattern, ...]
    span: Span


@unique
class RecordPattern:
    """Fields that are left out match anything, with or without a closing `_`."""

    fields: tuple[tuple[Name, Pattern], ...]
    span: Span


@unique
class OrPattern:
    alternatives: tuple[Pattern, ...]
    span: Span


@unique
class AliasPattern:
    pattern: Pattern
    variable: Variable
    span: Span


@unique
class AnnotatedPattern:
    pattern: Pattern
    type: Type
    span: Span


@unique
class OpenPattern:
    """`M.(p)`: the module is open inside the pattern alone."""

    module: Name
    pattern: Pattern
    span: Span


Pattern: typing.TypeAlias = (
    Variable
    | Literal
    | ConstructPattern
    | TuplePattern
    | RecordPattern
    | OrPattern
    | AliasPattern
    | AnnotatedPattern
    | OpenPattern
)


# Definitions, in a block or at the top of a file


@unique
class Binding:
    """`attributes` are those after the keyword, on the name and after the value."""

    pattern: Pattern
    value: Expression
    attributes: tuple[Attribute, ...]
    span: Span


@unique
class Let:
    """`let [rec] a = ... and b = ...`."""

    is_recursive: bool
    bindings: tuple[Binding, ...]
    span: Span


@unique
class Shared:
    """`let%shared (s : element) = value in`. The value is a length, `()`, or `Array.create T n`."""

    variable: Variable
    element: Type | None
    value: Expression
    attributes: tuple[Attribute, ...]
    span: Span


@unique
class Superstep:
    """`let%superstep name = body in`: the body, then a barrier. The name binds nothing."""

    name: str
    body: Expression
    attributes: tuple[Attribute, ...]
    span: Span


@unique
class Open:
    """A lenient one comes from a host file: it does nothing if the module is unknown."""

    module: Name
    span: Span
    is_lenient: bool = False


@unique
class Module:
    """`module M = struct ... end` or `module M = N`. A lenient alias, from a host file, may name an unknown module."""

    name: str
    body: tuple[Item, ...] | Name
    span: Span
    is_lenient: bool = False


@unique
class FieldDeclaration:
    name: str
    type: Type
    span: Span


@unique
class ConstructorDeclaration:
    """`A of int * float` has a `TupleType` payload."""

    name: str
    payload: Type | None
    span: Span


@unique
class TypeDeclaration:
    """A record has `fields`, a variant `constructors`, an alias `alias`; a device type has only its attribute.

    `span` is the name's.
    """

    name: str
    parameters: tuple[TypeVariable, ...]
    alias: Type | None
    fields: tuple[FieldDeclaration, ...]
    constructors: tuple[ConstructorDeclaration, ...]
    attributes: tuple[Attribute, ...]
    span: Span


@unique
class Types:
    """`type a = ... and b = ...`. After `type nonrec` the names are not in scope in their own definitions."""

    declarations: tuple[TypeDeclaration, ...]
    is_recursive: bool
    span: Span


@unique
class Kernel:
    """`let%kernel`, `let name = [%kernel PRELUDE fun ...]`, or `let%pipeline`. `span` is the name's.

    The prelude holds `Let`, `Open` and `Module`; each such `Module` with a `struct` is followed by an `Open` of it.
    """

    name: str
    is_pipeline: bool
    prelude: tuple[Let | Open | Module, ...]
    parameters: tuple[Pattern, ...]
    body: Expression
    attributes: tuple[Attribute, ...]
    span: Span


@unique
class Intrinsic:
    """`let%sarek_intrinsic (name : type) = { cuda = "..."; default = e }`. `span` is the name's."""

    name: str
    type: Type
    fields: tuple[tuple[Name, Expression], ...]
    attributes: tuple[Attribute, ...]
    span: Span


@unique
class Include:
    """`let%sarek_include _ = "defs.sarek"`. `span` is the string's."""

    path: str
    span: Span


Namespace: typing.TypeAlias = typing.Literal["value", "type", "field", "constructor", "module", "kernel"]


@unique
class Skipped:
    """Text that was passed over because of a syntax error.

    It was meant to define `names`, and may have been meant to define any of `possible_names`, in any namespace.
    """

    names: tuple[tuple[Namespace, str], ...]
    possible_names: frozenset[str]
    opens_module: bool
    span: Span


Step: typing.TypeAlias = Let | Shared | Superstep | Open | Module | Expression
"""An expression here stood left of a `;`."""

Item: typing.TypeAlias = Let | Types | Module | Open | Kernel | Intrinsic | Include | Attribute | Skipped
"""An attribute here stood alone: `[@@@warning "-27"]`."""


@unique
class File:
    """A parsed file. It has `Skipped` items only if it has syntax `errors`.

    `is_host` is true for a `.ml` file, and `host_names` are the names that its own OCaml binds. `comments` are the
    outermost comments in order, each with its `(*` and `*)`.
    """

    items: tuple[Item, ...]
    is_host: bool = False
    host_names: frozenset[str] = frozenset()
    comments: tuple[Span, ...] = ()
    errors: tuple[Diagnostic, ...] = ()

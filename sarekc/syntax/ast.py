"""The syntax tree: what the parser gives to the type checker.

Sugar that has no typing rule of its own is gone:

- `a + b` is `Apply(Name("+"), (a, b))`, and so are `&&`, `||`, `:=`, `|>`, `@@` and every user's operator. `-x`,
  `-.x`, `!r` and `mut 0` apply the names `~-`, `~-.`, `!` and `mut`. A minus before a literal is part of the literal.
- `let f x : t = e` binds `f` to `Function((x,), Annotated(e, t))`; `let x : t = e` has an `AnnotatedPattern`.
- `function cases` is a `Function` of one variable, named so that no program can write it, around a `Match`.
- `M.(e)` and `let open M in e` are a `Block` that starts with an `Open`.
- `{ x; y }` has its values written out, in expressions and in patterns. Brackets and `begin end` leave no node.
"""

from __future__ import annotations

import typing
from collections.abc import Iterator

from sarekc.diagnostics.diagnostic import Diagnostic
from sarekc.diagnostics.span import Span
from sarekc.frozen import unique


@unique
class Name:
    """A name with the modules before it, such as `x`, `( + )` or `M.N.x`.

    It may also name a field, a constructor, a type or a module.
    """

    modules: tuple[str, ...]
    name: str
    span: Span

    def __str__(self) -> str:
        return ".".join((*self.modules, self.name))


@unique
class Attribute:
    """An attribute, `[@name a, b]` or `[@@name a, b]`. A payload that is a tuple gives several arguments."""

    name: str
    arguments: tuple[Expression, ...]
    span: Span
    bracketed_tuple: Tuple | None = None

    @property
    def items(self) -> tuple[Expression, ...]:
        """The payload as a list whose items may be tuples: `[@@name (a, b)]` has two arguments, but one item."""
        return (self.bracketed_tuple,) if self.bracketed_tuple else self.arguments


# Types


@unique
class TypeVariable:
    """A type variable. `'a` has the name `a`, and `_` has the name `_` and is a fresh unknown each time."""

    name: str
    span: Span


@unique
class NamedType:
    """A type constructor with its arguments, such as `int32`, `float32 vector` or `('a, 'b) M.pair`."""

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
    """A function, `fun p q -> body`. It has at least one parameter."""

    parameters: tuple[Pattern, ...]
    body: Expression
    span: Span


@unique
class Construct:
    """A use of a constructor, such as `None` or `Some x`.

    Several arguments are one `Tuple`. The words `Float32`, `Shared` and `Local` that a built-in takes are also parsed
    as constructors.
    """

    name: Name
    argument: Expression | None
    span: Span


@unique
class Tuple:
    elements: tuple[Expression, ...]
    span: Span


@unique
class Record:
    """A record, `{ f = e; ... }` or `{ base with f = e; ... }`. The fields are in the order written."""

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
    """An element of a vector or an array: `v.(i)` or `v.%[i]`."""

    container: Expression
    index: Expression
    span: Span


@unique
class TensorIndex:
    """An element of a matrix or a tensor: `m.{i, j}`."""

    container: Expression
    indices: tuple[Expression, ...]
    span: Span


@unique
class Store:
    """A store to a field or an element: `target <- value`."""

    target: Field | Index | TensorIndex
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
    """A `for` loop.

    `attributes` come from both `for[@unroll] ...` and `for ... done [@unroll]`. The variable may be named `_`.
    """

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
    """A whole chain of `let ... in` and `;` as a flat list. What a step binds is in scope to the end of `result`."""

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
    """An expression with attributes, as in `e [@name]` or `if[@name] ...`. A `for` loop holds its own instead."""

    expression: Expression
    attributes: tuple[Attribute, ...]
    span: Span


@unique
class Assert:
    condition: Expression
    span: Span


@unique
class Pragma:
    """A pragma round an expression: `pragma ["unroll"; ...] body`. Each option is a string literal."""

    options: tuple[Literal, ...]
    body: Expression
    span: Span


@unique
class Native:
    """Code that is written by hand for each target: `[%native { cuda = "..."; default = e }]`."""

    fields: tuple[tuple[Name, Expression], ...]
    span: Span


Expression: typing.TypeAlias = (
    Name | Literal | Apply | Function | Construct | Tuple | Record | ArrayLiteral | Field | Index | Store | If | Match
    | For | While | Block | Annotated | Attributed | Assert | Pragma | Native | TensorIndex
)  # fmt: skip


# Patterns


@unique
class Variable:
    """A pattern that binds a name, which may be an operator. The name `_` is the wildcard, and binds nothing."""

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
    """A record pattern. Fields that are left out match anything, with or without a closing `_`."""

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
    """A pattern `M.(p)`. The module is open only inside it."""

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
    """One `pattern = value` of a `let`. `attributes` are those after the keyword, on the name and after the value."""

    pattern: Pattern
    value: Expression
    attributes: tuple[Attribute, ...]
    span: Span


@unique
class Let:
    """A group of bindings: `let [rec] a = ... and b = ...`."""

    is_recursive: bool
    bindings: tuple[Binding, ...]
    span: Span


@unique
class Shared:
    """A shared array: `let%shared (s : element) = value in`. The value is a length, `()` or `Array.create T n`."""

    variable: Variable
    element: Type | None
    value: Expression
    attributes: tuple[Attribute, ...]
    span: Span


@unique
class Superstep:
    """A superstep, `let%superstep name = body in`, which is the body and then a barrier. The name binds nothing."""

    name: str
    body: Expression
    attributes: tuple[Attribute, ...]
    span: Span


@unique
class Open:
    """An `open M`. A lenient one comes from a host file, and does nothing if the module is unknown."""

    module: Name
    span: Span
    is_lenient: bool = False


@unique
class Module:
    """A module definition: `module M = struct ... end` or `module M = N`.

    A lenient alias comes from a host file, and may name an unknown module.
    """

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
    """One constructor of a variant type. The payload of `A of int * float` is a `TupleType`."""

    name: str
    payload: Type | None
    span: Span


@unique
class TypeDeclaration:
    """The definition of one type.

    A record has `fields`, a variant has `constructors`, an alias has `alias`, and a device type has only its attribute.
    `span` covers the name.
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
    """A group of types: `type a = ... and b = ...`.

    After `type nonrec` the names are not in scope in their own definitions.
    """

    declarations: tuple[TypeDeclaration, ...]
    is_recursive: bool
    span: Span


@unique
class Kernel:
    """A kernel or a pipeline: `let%kernel`, `let name = [%kernel PRELUDE fun ...]` or `let%pipeline`.

    `span` covers the name. In the prelude, each `Module` that has a `struct` is followed by an `Open` of it.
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
    """A user's intrinsic: `let%sarek_intrinsic (name : type) = { cuda = "..."; default = e }`.

    `span` covers the name.
    """

    name: str
    type: Type
    fields: tuple[tuple[Name, Expression], ...]
    attributes: tuple[Attribute, ...]
    span: Span


@unique
class Include:
    """An included file: `let%sarek_include _ = "defs.sarek"`. `span` covers the string."""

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
"""A step of a block. An expression is a step if a `;` follows it."""

Item: typing.TypeAlias = Let | Types | Module | Open | Kernel | Intrinsic | Include | Attribute | Skipped
"""An item of a file or a `struct`. An attribute is an item if it stands alone: `[@@@warning "-27"]`."""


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


def variable_of(pattern: Pattern) -> Variable | None:
    """The name of a pattern that is only a name, perhaps with annotations."""
    while isinstance(pattern, AnnotatedPattern):
        pattern = pattern.pattern
    return pattern if isinstance(pattern, Variable) and pattern.name != "_" else None


def is_function(value: Expression) -> bool:
    while isinstance(value, Annotated | Attributed):
        value = value.expression
    return isinstance(value, Function)


def walk(tree: object, without: tuple[type, ...] = ()) -> Iterator[object]:
    """Every node in a node or a tuple of nodes, each before its parts. Depth costs no stack.

    A node of a class in `without` is left out, with its parts.
    """
    pending = [tree]
    while pending:
        node = pending.pop()
        if type(node) is tuple:
            pending += reversed(node)
        elif type(node).__module__ == __name__ and not isinstance(node, without):
            yield node
            pending += reversed([getattr(node, name) for name in typing.cast(typing.Any, node).__match_args__])

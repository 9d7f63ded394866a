"""What the nodes of a kernel mean. Each class here is the `meaning` of a `Node`, and says what its children are.

A node whose meaning is a plain function is arithmetic: it evaluates all its children and has no effect. A node with no
type cannot be replaced by the shrinker, which is how indices and conditions stay legal. Every name is bound once.
"""

from dataclasses import dataclass

from tests.random_programs import model
from tests.random_programs.model import Product

GRID = "the grid"


class Missing:
    """The type of `MISSING`, which stands for a number, a bool or a whole variant."""


MISSING = Missing()


def missing(type_):
    return tuple(map(missing, type_.members)) if isinstance(type_, Product) else MISSING


def has_missing(value):
    return value is MISSING or (isinstance(value, tuple) and any(map(has_missing, value)))


def is_all_missing(value):
    return value is MISSING or (isinstance(value, tuple) and bool(value) and all(map(is_all_missing, value)))


@dataclass(frozen=True)
class Vector:
    """A parameter of the kernel. `role` says how threads share it without a race.

    It has at least `scale` elements for each one of `covers`, which is another vector's name, `n` or `GRID`. If that is
    None, its length is arbitrary.
    """

    name: str
    element: object
    role: str
    covers: str | None = None
    scale: int = 1


@dataclass(frozen=True)
class GlobalId:
    """The global id along x, in some spelling."""


@dataclass(frozen=True)
class Position:
    """A number that `compute` finds from the thread's place and the launch's parameters, and that is not the id."""

    compute: object


@dataclass(frozen=True)
class Length:
    vector: Vector


@dataclass(frozen=True)
class Rearrange:
    """Builds a record, a tuple, a variant or an array, or takes a part of one. Missing parts go along unchanged."""

    build: object


@dataclass(frozen=True)
class Divide:
    """Children: the dividend, and a divisor that may be zero."""

    divide: object


@dataclass(frozen=True)
class PureLoop:
    """A call of a pure helper that has a loop in it, which `compute` stands for."""

    compute: object


@dataclass(frozen=True)
class Read:
    """A variable, or with an index as its child, an element of a private array."""

    name: str


@dataclass(frozen=True)
class Assign:
    """Children: an index if `name` is a private array, and the value. `path` leads to a field, of the type `type`."""

    name: str
    path: tuple
    type: object


@dataclass(frozen=True)
class Step:
    """One step of a chain of `let` and `;`. Children: the step, and the rest of the chain."""

    pattern: object
    names: tuple = ()


@dataclass(frozen=True)
class Call:
    """Children: the arguments, then the helper's body. `parameters` pairs each name with its type.

    The helper is also passed the vectors that it uses, and those of the `references` that it uses. A closure is
    written in place instead.
    """

    parameters: tuple
    references: tuple = ()
    is_closure: bool = False


@dataclass(frozen=True)
class Branch:
    """An `if`, a `match`, `&&` or `||`. Children: the subject, then an arm for each of `patterns`.

    `names` are those that the patterns bind, and `bounded` lists the arms in which the id has an upper bound.
    """

    patterns: tuple
    result: object
    names: tuple = ()
    bounded: tuple = ()


@dataclass(frozen=True)
class Loop:
    """Children: the number of rounds, and the body. A `while` computes that number again before each round."""

    counter: str
    is_while: bool


@dataclass(frozen=True)
class Fold:
    """A tail recursion or an `Array.fold_left`. Children: the next `total`, the first one, and the number of rounds."""

    total: str


@dataclass(frozen=True)
class Load:
    """Child: the index."""

    vector: Vector


@dataclass(frozen=True)
class Store:
    """Children: the index and the value. `path` leads to the field that is stored."""

    vector: Vector
    path: tuple = ()


@dataclass(frozen=True)
class Atomic:
    """Children: the index and the operand."""

    vector: Vector
    combine: object


@dataclass(frozen=True)
class Copy:
    """Children: the first index in `source`, and the first in `vector`."""

    vector: Vector
    source: Vector
    count: int


@dataclass(frozen=True)
class Assertion:
    """An `assert` that holds whatever its child is."""


@dataclass(frozen=True)
class Collective:
    """Something that the whole block does together.

    `combine` takes a thread's number in the block and the list of every thread's operands, and gives its result.
    """

    combine: object


def vectors_of(operation):
    if isinstance(operation, Copy):
        return (operation.source, operation.vector)
    return (operation.vector,) if isinstance(operation, (Length, Load, Store, Atomic)) else ()


def fields_of(type_, path=(), text=""):
    """The type itself and each record field in it, with its path and the text that selects it."""
    yield type_, path, text
    if isinstance(type_, model.Product):
        for at, label in enumerate(type_.labels):
            yield from fields_of(type_.members[at], (*path, at), f"{text}.{label}")

"""Builds types, makes two of them equal, and generalises and instantiates them."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from sarekc.diagnostics.limits import MAX_TYPE_SIZE
from sarekc.diagnostics.span import Span
from sarekc.frozen import frozen
from sarekc.ir.types import Scalar
from sarekc.typecheck.types import DATA, Applied, Declaration, Heads, Listed, Type, TypeVar, resolve

UNIT = Applied("unit")
VECTOR = Applied("vector")
ARRAY = Applied("array")
KINDS = {1: VECTOR, 2: Applied("matrix"), 3: Applied("tensor3"), 4: Applied("tensor4")}
"""The kind of memory that has each rank."""
RANKS = {"array": 1} | {str(kind.head): rank for rank, kind in KINDS.items()}
POISON = Applied("?")
"""The type of an expression whose error has been reported. It fits anything, so one mistake gives one error."""

FRAGMENT_HEADS = ("Mma.a", "Mma.b", "Mma.acc")


class TypeTooLarge(Exception):
    """A type has more parts than the limit.

    Every walk over a type counts its steps, so that one of exponential size costs no more than the limit.
    """


@frozen
class Clash:
    """Why two types differ: the innermost parts that do. `expected` is None where `found` should have been data."""

    found: Type
    expected: Type | None
    is_circular: bool = False


def function(parameters: Sequence[Type], result: Type) -> Type:
    for parameter in reversed(parameters):
        result = Applied("->", (parameter, result))
    return result


def arguments_of(type_: Type, head: str) -> tuple[Type, ...] | None:
    """The arguments of a type that is known to have this built-in head."""
    type_ = resolve(type_)
    return type_.arguments if isinstance(type_, Applied) and type_.head == head else None


def parameters_of(type_: Type) -> list[Type]:
    parameters = []
    while arrow := arguments_of(type_, "->"):
        parameters.append(arrow[0])
        type_ = arrow[1]
    return parameters


def declaration_of(type_: Type) -> Declaration | None:
    type_ = resolve(type_)
    return type_.head if isinstance(type_, Applied) and isinstance(type_.head, Declaration) else None


def is_poison(type_: Type) -> bool:
    return resolve(type_) is POISON


def parts(type_: Type) -> Iterator[Type]:
    """A type and all that is inside it, left to right. It changes no link, so it is safe while unifying."""
    pending = [type_]
    for _ in range(MAX_TYPE_SIZE + 1):
        if not pending:
            return
        part = _follow(pending.pop())
        yield part
        if isinstance(part, Applied):
            pending += part.arguments[::-1]
    raise TypeTooLarge


def check_size(type_: Type) -> None:
    for _ in parts(type_):
        pass


def is_function_like(type_: Type) -> bool:
    """Whether a resolved type is a function, or a record that holds one."""
    if not isinstance(type_, Applied):
        return False
    return type_.head.has_functions if isinstance(type_.head, Declaration) else type_.head == "->"


def _is_among(type_: Type, heads: Heads) -> bool:
    return isinstance(type_, Applied) and ("->" if is_function_like(type_) else type_.head) in heads


def is_never_data(type_: Type) -> bool:
    """Whether a resolved type is not data, whatever its arguments are."""
    return _is_among(type_, DATA)


def has_fragment(type_: Type) -> bool:
    return any(isinstance(part, Applied) and part.head in FRAGMENT_HEADS for part in parts(type_))


@cache
def ranks_above(rank: int) -> Heads:
    """What a variable excludes to stand for the kinds of memory that have at most this rank."""
    return frozenset(head for head, own in RANKS.items() if own > rank)


def rank_of(type_: Type) -> int | None:
    """The number of axes of a memory, or None if the type is not known to be a memory of one rank."""
    memory = arguments_of(type_, "memory")
    kind = resolve(memory[1]) if memory else POISON
    if isinstance(kind, TypeVar):
        return 1 if ranks_above(1) <= kind.excluded else None
    return RANKS.get(str(kind.head)) if isinstance(kind, Applied) else None


def generics_of(types: Sequence[Type], level: int) -> tuple[TypeVar, ...]:
    """The variables of a definition's types that can be generalised, since they were made inside `level`."""
    variables = (part for type_ in types for part in parts(type_) if isinstance(part, TypeVar))
    return tuple(dict.fromkeys(variable for variable in variables if variable.level > level))


def substitute(type_: Type, replacements: Mapping[TypeVar, Type]) -> Type:
    type_ = resolve(type_)
    if isinstance(type_, TypeVar):
        return replacements.get(type_, type_)
    if isinstance(type_, Scalar) or not type_.arguments or not replacements:
        return type_
    return Applied(type_.head, tuple([substitute(argument, replacements) for argument in type_.arguments]))


def member_type(owner: Type, declared: Type) -> Type:
    """The type that a field or payload has in one instance of its record or variant."""
    owner = resolve(owner)
    assert isinstance(owner, Applied) and isinstance(owner.head, Declaration)
    return substitute(declared, dict(zip(owner.head.parameters, owner.arguments, strict=True)))


def _follow(type_: Type) -> Type:
    while isinstance(type_, TypeVar) and type_.link is not None:
        type_ = type_.link
    return type_


class Unifier:
    """The solver of equations between types. A unification that fails changes nothing.

    `literals` records which unsuffixed literal made a variable an integer, so that an error can point at it when a
    float was meant.
    """

    def __init__(self) -> None:
        self.literals: dict[TypeVar, Span] = {}
        self._trail: list[tuple[TypeVar, int, tuple[Scalar, ...] | None, Heads]] = []
        self._steps = 0

    def unify(self, found: Type, expected: Type) -> Clash | None:
        """Makes the types equal, or else changes nothing and says why it cannot."""
        self._steps = 0
        clash = self._unify(found, expected)
        if clash:
            for variable, level, choices, excluded in reversed(self._trail):
                variable.link, variable.level, variable.choices, variable.excluded = None, level, choices, excluded
        self._trail.clear()
        return clash

    def instantiate(self, generics: Sequence[TypeVar], type_: Type, level: int) -> tuple[tuple[Type, ...], Type]:
        """Fresh variables for the generic ones, and the type in terms of them."""
        if not generics:
            return (), type_
        fresh = {generic: TypeVar(level, generic.choices, generic.excluded) for generic in generics}
        for generic, variable in fresh.items():
            if generic in self.literals:
                self.literals[variable] = self.literals[generic]
        return tuple(fresh.values()), substitute(type_, fresh)

    def _unify(self, found: Type, expected: Type) -> Clash | None:
        # Shortening a chain through a link that may yet be undone would make that link permanent.
        follow = _follow if self._trail else resolve
        found, expected = follow(found), follow(expected)
        if found is expected:
            return None
        if isinstance(found, TypeVar):
            if isinstance(expected, TypeVar) and expected.rank < found.rank:
                return self._link(expected, found, Clash(found, expected))
            return self._link(found, expected, Clash(found, expected))
        if isinstance(expected, TypeVar):
            return self._link(expected, found, Clash(found, expected))
        if found is POISON or expected is POISON:
            for part in parts(expected if found is POISON else found):
                if isinstance(part, TypeVar):
                    self._remember(part)
                    part.link = POISON
            return None
        if isinstance(found, Scalar) or isinstance(expected, Scalar):
            return Clash(found, expected)
        if found.head != expected.head or len(found.arguments) != len(expected.arguments):
            return Clash(found, expected)
        self._steps += 1
        if self._steps > MAX_TYPE_SIZE:
            raise TypeTooLarge
        for pair in zip(found.arguments, expected.arguments, strict=True):
            if clash := self._unify(*pair):
                return clash
        return None

    def _link(self, variable: TypeVar, type_: Type, clash: Clash) -> Clash | None:
        if isinstance(type_, TypeVar):
            choices = variable.choices or type_.choices
            if variable.choices and type_.choices and variable.choices is not type_.choices:
                first, second = sorted((variable.choices, type_.choices), key=lambda each: not isinstance(each, Listed))
                choices = type(first)(choice for choice in first if choice in second)
                if not choices:
                    return clash
            self._remember(type_)
            type_.choices = choices
            type_.rank = max(type_.rank, variable.rank + 1)
            type_.level = min(type_.level, variable.level)
            if variable.excluded:
                type_.excluded |= variable.excluded
            if variable in self.literals:
                self.literals.setdefault(type_, self.literals[variable])
        elif variable.choices:
            if type_ is not POISON and type_ not in variable.choices:
                return clash
        elif isinstance(type_, Applied) and (type_.arguments or is_function_like(type_)):
            for part in parts(type_):
                if part is variable:
                    return Clash(variable, type_, is_circular=True)
                if isinstance(part, TypeVar):
                    self._remember(part)
                    part.level = min(part.level, variable.level)
                    if variable.excluded:
                        part.excluded |= variable.excluded
                elif variable.excluded and _is_among(part, variable.excluded):
                    return Clash(part, None)
        elif isinstance(type_, Applied) and type_.head in variable.excluded:
            return clash
        self._remember(variable)
        variable.link = type_
        return None

    def _remember(self, variable: TypeVar) -> None:
        self._trail.append((variable, variable.level, variable.choices, variable.excluded))

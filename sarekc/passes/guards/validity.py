"""The validity of a value: the run-time tests that must all hold for it not to be missing.

A value is *missing* if it comes from an edge load past the end of its vector. Each part of a record or a variant has a
validity of its own, so that a missing field does not take the others with it.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

from sarekc.diagnostics import limits
from sarekc.diagnostics.diagnostic import error
from sarekc.diagnostics.span import Span
from sarekc.ir.types import Record, Scalar, Type, Variant

Tests = frozenset[int]
"""The numbers of some run-time tests. A test keeps its outcome for as long as a validity mentions it."""

Validity = Tests | tuple["Validity", ...]
"""One set of tests for the whole value, or a validity for each of its `part_types`, which are then not all equal."""

VALID: Tests = frozenset()
NEVER = -1
MISSING: Tests = frozenset({NEVER})

Path = tuple[int, ...]
T = TypeVar("T")

OWN_BOUND_HINT = "load under a bound of your own, as in `if i < n then a.(i) else 0`"


def part_types(type_: Type) -> list[Type]:
    """The types of a record's members, or of a variant's tag and each case's payload. Bool stands for no payload."""
    if isinstance(type_, Record):
        return [member.type for member in type_.members]
    if isinstance(type_, Variant):
        return [Scalar.BOOL, *(case.payload or Scalar.BOOL for case in type_.cases)]
    return []


def type_at(type_: Type, path: Path) -> Type:
    for index in path:
        type_ = part_types(type_)[index]
    return type_


def leaf_paths(type_: Type, path: Path = ()) -> Iterator[Path]:
    """Yields the path of each part that has no parts of its own, for a value that has this type at `path`."""
    if not (parts := part_types(type_)):
        yield path
    for index, part in enumerate(parts):
        yield from leaf_paths(part, (*path, index))


def leaves_of(validity: Validity) -> Iterator[Tests]:
    pending = [validity]
    while pending:
        if isinstance(part := pending.pop(), tuple):
            pending += part
        else:
            yield part


def within_limit(parts: Iterable[T], span: Span) -> list[T]:
    """Lists some parts, or raises an error if there are too many.

    The cases of variants may share their payloads' types, so even a small value can have a huge number of parts.
    """
    listed = list(islice(parts, limits.MAX_TYPE_SIZE + 1))
    if len(listed) > limits.MAX_TYPE_SIZE:
        message = f"this has more than {limits.MAX_TYPE_SIZE:,} parts that may come from past the end of a vector"
        raise error("limit", message, span, OWN_BOUND_HINT)
    return listed


def of_parts(parts: Sequence[Validity]) -> Validity:
    is_uniform = isinstance(parts[0], frozenset) and all(part == parts[0] for part in parts)
    return parts[0] if is_uniform else tuple(parts)


def part_at(validity: Validity, path: Path) -> Validity:
    for index in path:
        validity = validity[index] if isinstance(validity, tuple) else validity
    return validity


def with_part(whole: Validity, type_: Type, path: Path, part: Validity) -> Validity:
    if not path:
        return part
    types = part_types(type_)
    parts = [part_at(whole, (index,)) for index in range(len(types))]
    parts[path[0]] = with_part(parts[path[0]], types[path[0]], path[1:], part)
    return of_parts(parts)


def all_tests(validities: Iterable[Validity]) -> Tests:
    """The validity of a result that needs every part of some values."""
    return VALID.union(*leaves_of(tuple(validities)))


def map_tests(validity: Validity, change: Callable[[Tests], Tests]) -> Validity:
    return of_parts([map_tests(part, change) for part in validity]) if isinstance(validity, tuple) else change(validity)


def requiring(validity: Validity, tests: Tests) -> Validity:
    return map_tests(validity, tests.union) if tests else validity


def combine(left: Validity, right: Validity, change: Callable[[Tests, Tests], Tests]) -> Validity:
    """Applies `change` to each pair of corresponding parts of two validities of one type."""
    if isinstance(left, frozenset) and isinstance(right, frozenset):
        return change(left, right)
    count = len(left) if isinstance(left, tuple) else len(right)
    return of_parts([combine(part_at(left, (at,)), part_at(right, (at,)), change) for at in range(count)])

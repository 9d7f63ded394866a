"""Finds a value that no pattern matches, and the patterns that no value reaches.

The values are split by one test at a time, as a decision tree would, and the rows that are left follow each branch.
Rows are sorted into the branches in one pass, so a match on a thousand constructors takes a thousand steps.
"""

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

from sarekc.diagnostics.diagnostic import error
from sarekc.diagnostics.limits import MAX_FILE_MATCH_STEPS, MAX_MATCH_STEPS
from sarekc.diagnostics.span import Span
from sarekc.ir.types import Scalar
from sarekc.typecheck import typed
from sarekc.typecheck.context import Context, Session
from sarekc.typecheck.types import Applied, Type, resolve
from sarekc.typecheck.unify import POISON, declaration_of, member_type, parts

_Path = tuple[int, ...]
"""A part of the matched value: the position of a member, or the tag of a payload, at each step."""

_Test = typed.Constant | typed.ConstructPattern | typed.OrPattern
_Key = int | tuple[int, int]
_Example = dict[_Path, _Key]

_STEPS_OF_A_SMALL_MATCH = 1_000


class _Row(NamedTuple):
    arm: int
    is_guarded: bool
    tests: dict[_Path, _Test]


def check_match(context: Context, match: typed.Match, spans: Sequence[Span]) -> None:
    """Reports a missing case and the cases that are never reached. `spans` are those of the arms' patterns."""
    if any(part is POISON for part in parts(match.subject.type)):
        return
    search = _CoverageSearch(context.session, match.subject.type, match.span)
    missing = search.run([(arm.pattern, arm.guard is not None) for arm in match.arms])
    if missing:
        hint = "add that case, or end with `| _ -> ...`"
        if any(arm.guard for arm in match.arms):
            hint += "; a case with `when` does not count, since it may not be taken"
        context.error("missing-case", f"this match has no case for `{missing}`", match.span, hint)
    for arm, span in enumerate(spans):
        if arm not in search.reached:
            context.warn("unused-case", "this case is never reached", span, "the cases above it match all that it does")


def require_irrefutable(context: Context, pattern: typed.Pattern, type_: Type, span: Span) -> None:
    if isinstance(pattern, typed.Bind) and pattern.inner is None:
        return
    if any(part is POISON for part in parts(type_)):
        return
    if missing := _CoverageSearch(context.session, type_, span).run([(pattern, False)]):
        context.error("missing-case", f"this pattern does not match `{missing}`", span, "use a `match` with every case")


class _CoverageSearch:
    def __init__(self, session: Session, type_: Type, span: Span) -> None:
        self.reached: set[int] = set()
        self._types: dict[_Path, Type] = {(): resolve(type_)}
        self._span = span
        self._session = session
        self._own_steps = 0

    def run(self, arms: Sequence[tuple[typed.Pattern, bool]]) -> str | None:
        rows = [_add_tests(_Row(arm, is_guarded, {}), (), pattern) for arm, (pattern, is_guarded) in enumerate(arms)]
        example = self._split(rows)
        return None if example is None else self._write((), example)

    def _spend(self, steps: int) -> None:
        self._own_steps += steps
        if self._own_steps > MAX_MATCH_STEPS:
            raise error("limit", "this match has too many combinations to check", self._span, "split it in two")
        # An ordinary match, whose steps are in proportion to its text, does not count against the file.
        if self._own_steps > max(self._span.end - self._span.start, _STEPS_OF_A_SMALL_MATCH):
            self._session.match_steps += steps
            if self._session.match_steps > MAX_FILE_MATCH_STEPS:
                message = "this match and those before it have too many combinations to check"
                raise error("limit", message, self._span, "split the largest ones in two")

    def _split(self, rows: list[_Row]) -> _Example | None:
        """Marks the arms that some value reaches, and gives a value that none of these rows matches."""
        self._spend(1 + sum(1 + len(row.tests) for row in rows))
        start = 0
        while start < len(rows) and not rows[start].tests:
            self.reached.add(rows[start].arm)
            if not rows[start].is_guarded:
                return None
            start += 1
        if start == len(rows):
            return {}
        rows = rows[start:]
        path = next(iter(rows[0].tests))
        if any(isinstance(row.tests.get(path), typed.OrPattern) for row in rows):
            return self._split([alternative for row in rows for alternative in _alternatives(row, path)])
        branches, others = _branches(rows, path)
        missing = None
        if (absent := self._absent(path, branches)) is not None and (rest := self._split(others)) is not None:
            missing = {**rest, path: absent}
        for key, branch in branches.items():
            rest = self._split(branch)
            if missing is None and rest is not None:
                missing = {**rest, path: key}
        return missing

    def _absent(self, path: _Path, present: dict[_Key, list[_Row]]) -> _Key | None:
        type_ = self._type_at(path)
        if declaration := declaration_of(type_):
            return next((tag for tag in range(len(declaration.constructors)) if tag not in present), None)
        values = range(2) if type_ is Scalar.BOOL else count()
        return next(((value, 1) for value in values if (value, 1) not in present), None)

    def _type_at(self, path: _Path) -> Type:
        if path not in self._types:
            owner, step = self._type_at(path[:-1]), path[-1]
            assert isinstance(owner, Applied)
            if declaration := declaration_of(owner):
                declared = (declaration.fields or declaration.constructors)[step][1]
                assert declared
                self._types[path] = resolve(member_type(owner, declared))
            else:
                self._types[path] = resolve(owner.arguments[step])
        return self._types[path]

    def _write(self, path: _Path, example: _Example) -> str:
        if not any(chosen[: len(path)] == path for chosen in example):
            return "_"
        type_, key = self._type_at(path), example.get(path)
        if isinstance(key, tuple):
            return _write_number(key, type_)
        assert isinstance(type_, Applied)
        declaration = declaration_of(type_)
        if declaration is None:
            return f"({', '.join(self._write((*path, step), example) for step in range(len(type_.arguments)))})"
        if key is None:
            values = [(name, self._write((*path, step), example)) for step, (name, _) in enumerate(declaration.fields)]
            shown = [f"{name} = {value}" for name, value in values if value != "_"]
            return f"{{ {'; '.join(shown if len(shown) == len(values) else [*shown, '_'])} }}"
        name, payload = declaration.constructors[key]
        if payload is None:
            return name
        inner = self._write((*path, key), example)
        needs_brackets = inner[0] == "-" or (" " in inner and inner[0] not in "({")
        return f"{name} ({inner})" if needs_brackets else f"{name} {inner}"


def _write_number(key: tuple[int, int], type_: Type) -> str:
    value, denominator = key
    scalar = type_ if isinstance(type_, Scalar | Applied) else (type_.choices or (Scalar.INT32,))[0]
    if scalar is Scalar.BOOL:
        return "true" if value else "false"
    if isinstance(scalar, Scalar) and scalar.is_float:
        from decimal import Decimal

        return f"{value}.0" if denominator == 1 else str(Decimal(value) / denominator).lower()
    return str(value)


def _add_tests(row: _Row, path: _Path, pattern: typed.Pattern | None) -> _Row:
    """Adds a pattern's tests to a row in place, so the row must not be shared yet."""
    if isinstance(pattern, typed.Bind):
        _add_tests(row, path, pattern.inner)
    elif isinstance(pattern, typed.ProductPattern):
        for position, member in pattern.members:
            _add_tests(row, (*path, position), member)
    elif pattern is not None:
        row.tests[path] = pattern
    return row


def _without_test(row: _Row, path: _Path) -> _Row:
    return row._replace(tests={place: test for place, test in row.tests.items() if place != path})


def _alternatives(row: _Row, path: _Path) -> list[_Row]:
    test = row.tests.get(path)
    if not isinstance(test, typed.OrPattern):
        return [row]
    return [_add_tests(_without_test(row, path), path, alternative) for alternative in test.alternatives]


def _branches(rows: list[_Row], path: _Path) -> tuple[dict[_Key, list[_Row]], list[_Row]]:
    """The rows that are left for each constructor or constant at `path`, and for any other."""
    branches: dict[_Key, list[_Row]] = {}
    others: list[_Row] = []
    for row in rows:
        test = row.tests.get(path)
        if test is None:
            for branch in (others, *branches.values()):
                branch.append(row)
            if not row.tests and not row.is_guarded:
                break
            continue
        assert not isinstance(test, typed.OrPattern)
        rest = _without_test(row, path)
        key: _Key
        if isinstance(test, typed.Constant):
            key = (-test.value if test.is_negative else test.value, test.denominator)
        else:
            key, rest = test.tag, _add_tests(rest, (*path, test.tag), test.payload)
        if key not in branches:
            branches[key] = list(others)
        branches[key].append(rest)
    return branches, others

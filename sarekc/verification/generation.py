"""Chooses the values that a command line leaves out, so that the call meets its `[@@requires]` conditions.

It is a backtracking search, through the scalars, the dimensions of tensors, and then the lengths. Each takes a ragged
size if it can, and else a number that the conditions suggest: one of their constants, another value, or a product or
quotient of those.

    requires Vector.length a = m * k          m=37 k=43 a=random:1591

In a pipeline, a number that a loop's bound reads is small, and the sizes keep the rounds few if they can.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, combinations_with_replacement, product
from math import prod
from typing import Any

import numpy as np

from sarekc.host.evaluation import evaluate
from sarekc.interpreter.dtypes import Array
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.operators import BinaryOp, Quantity
from sarekc.ir.program import every_step
from sarekc.ir.target import DEFAULT_BLOCK
from sarekc.ir.types import Record, Scalar, Type
from sarekc.runtime import elements
from sarekc.runtime.errors import LaunchError
from sarekc.runtime.values import decode, encode
from sarekc.verification import fills
from sarekc.verification.inputs import Item, Words, read_arguments, size_text
from sarekc.verification.rounds import LoopTest

_LENGTHS = (1003, 1024)
# By rank. The last two sides pass those of a large tile, and the last keeps rows aligned for the fast entries.
_SHAPES = {2: (150, 264), 3: (3, 150, 72), 4: (2, 4, 150, 72)}
_MOST_ELEMENTS = 1 << 22
_INTEGERS = (64, 3, 2, 1, 0, -1)
_FLOATS = (0.75, 1.5, 0.125, 10.0, -0.75, 1.0, 0.0)
_LARGEST = 1 << 20
_MOST_TRIES = 20_000
_MOST_HINTS = 12

_Test = Callable[[], ir.Requirement | ir.Step | None]
"""Returns what the values so far break, if anything."""


def missing_words(item: Item, words: Words, seed: int, warp_size: int) -> list[tuple[str, str]]:
    """Returns a word for each parameter that `words` lacks. Raises `LaunchError` if it finds none that will do."""
    known: dict[ir.Parameter, Any] = {}
    samples: dict[ir.Var, Array] = {}
    axes = _Axes(item)
    for parameter, given in zip(item.parameters, read_arguments(item, words, seed, may_omit=True), strict=True):
        if isinstance(parameter, ir.Memory):
            if given is not None:
                known |= zip(axes.of(parameter), given.shape, strict=True)
        elif given is not None:
            known[parameter] = _host_value(given, parameter)
        elif not isinstance(parameter.type, Scalar):
            samples[parameter] = fills.random(parameter.type, 1, np.random.default_rng(seed))
    fields = _Fields(samples)
    lengths = {each.memory: each.length for each in item.temporaries} if isinstance(item, ir.Pipeline) else {}

    def without_temporaries(expr: ir.Expr) -> ir.Expr:
        if isinstance(expr, ir.Length) and expr.memory in lengths:
            return walk.rewrite(lengths[expr.memory], without_temporaries)
        return expr

    def separated(formula: ir.Expr) -> ir.Expr:
        return axes.separated(fields.separated(walk.rewrite(formula, without_temporaries)))

    requires = [replace(each, condition=separated(each.condition)) for each in item.requires]
    loops = [LoopTest(step, separated, warp_size) for step in _steps_with_loops(item)]
    constrained = _inputs(*(each.condition for each in requires), *(each for loop in loops for each in loop.formulas))
    unknown = [part for each in item.parameters for part in axes.of(each) if part not in known and each not in samples]
    for field, view in fields.views.items():
        if not isinstance(field.type, Scalar):
            known[field] = _host_value(view[0], field)
        elif field in constrained:
            unknown.append(field)
    texts: dict[ir.Parameter, str] = {}
    solution = _Search(item, requires, loops, known, unknown, axes, warp_size).solve()
    for parameter, value in solution.items():
        if isinstance(memory := axes.tensors.get(parameter, parameter), ir.Memory):
            texts[memory] = f"random:{size_text([solution[each] for each in axes.of(memory)])}"
        elif isinstance(parameter, ir.Var) and parameter in fields.views:
            view = fields.views[parameter]
            view[...] = np.frombuffer(encode(value, parameter.type, parameter.name), view.dtype)
        else:
            texts[parameter] = str(value).lower()
    for parameter, sample in samples.items():
        texts[parameter] = json.dumps(elements.to_json(sample, parameter.type)[0], separators=(",", ":"))
    return [(parameter.name, texts[parameter]) for parameter in item.parameters if parameter in texts]


class _Axes:
    """Makes a variable of each dimension of a tensor, under the tensor's name. `tensors` has the tensor of each."""

    def __init__(self, item: Item) -> None:
        self._variables: dict[ir.Parameter, list[ir.Var]] = {
            each: [ir.Var(each.name, Scalar.INT32, each.span) for _ in range(each.rank)]
            for each in item.parameters
            if isinstance(each, ir.Memory) and each.rank > 1
        }
        self.tensors: dict[ir.Parameter, ir.Parameter] = {
            axis: tensor for tensor, axes in self._variables.items() for axis in axes
        }

    def of(self, parameter: ir.Parameter) -> Sequence[ir.Parameter]:
        """What the search chooses for a parameter: the dimensions of a tensor, or else the parameter itself."""
        return self._variables.get(parameter, [parameter])

    def separated(self, condition: ir.Expr) -> ir.Expr:
        def change(expr: ir.Expr) -> ir.Expr:
            if isinstance(expr, ir.Measure) and expr.quantity is Quantity.DIMENSION:
                return ir.Read(self._variables[expr.memory][expr.axis], expr.type, expr.span)
            return expr

        return walk.rewrite(condition, change)


class _Fields:
    """Makes a variable of each field of some parameters, under the parameter's name, so that the search can choose it.

    `views` has the part of the parameter's sample that each variable stands for.
    """

    def __init__(self, samples: Mapping[ir.Var, Array]) -> None:
        self.views: dict[ir.Var, Array] = {}
        self._rebuilt = {each: self._split(each, each.type, sample) for each, sample in samples.items()}

    def separated(self, condition: ir.Expr) -> ir.Expr:
        def change(expr: ir.Expr) -> ir.Expr:
            if isinstance(expr, ir.Field) and isinstance(expr.record, ir.MakeRecord):
                return expr.record.members[expr.index]
            return self._rebuilt.get(expr.var, expr) if isinstance(expr, ir.Read) else expr

        return walk.rewrite(condition, change)

    def _split(self, parameter: ir.Var, type_: Type, view: Array) -> ir.Expr:
        if isinstance(type_, Record):
            parts = (self._split(parameter, member.type, part) for part, member in elements.members(view, type_))
            return ir.MakeRecord(tuple(parts), type_, parameter.span)
        self.views[field := ir.Var(parameter.name, type_, parameter.span)] = view
        return ir.Read(field, type_, parameter.span)


def _host_value(value: Any, parameter: ir.Var) -> Any:
    return decode(encode(value, parameter.type, parameter.name), parameter.type)


def _inputs(*formulas: ir.Expr) -> set[ir.Parameter]:
    parts = chain.from_iterable(map(walk.subexpressions, formulas))
    return {*(part.memory for part in parts if isinstance(part, ir.Length)), *walk.reads(formulas)}


def _steps_with_loops(item: Item) -> list[ir.Step]:
    steps = item.steps if isinstance(item, ir.Pipeline) else ()
    return [step for step in steps if any(isinstance(each, ir.Loop) for each in every_step([step]))]


class _Search:
    """Each part of a conjunction is tested as soon as its last unknown has a value, and so is each loop."""

    def __init__(
        self,
        item: Item,
        requires: Iterable[ir.Requirement],
        loops: Sequence[LoopTest],
        known: dict[ir.Parameter, Any],
        unknown: list[ir.Parameter],
        axes: _Axes,
        warp_size: int,
    ) -> None:
        self._item, self._values, self._axes, self._warp_size = item, dict(known), axes, warp_size
        self._block = (item.block or item.default_block) if isinstance(item, ir.Kernel) else DEFAULT_BLOCK
        self._unknown = sorted(unknown, key=lambda each: (isinstance(each, ir.Memory), each in axes.tensors))
        self._tests: list[list[tuple[_Test, set[ir.Parameter]]]] = [[] for _ in unknown]
        self._constrained: set[ir.Parameter] = set()
        self._constants: list[int | float] = []
        for requirement in requires:
            for part in walk.chained(BinaryOp.AND, requirement.condition):
                self._add_test(partial(self._test_part, part, requirement), [part], _inputs(requirement.condition))
        for loop in loops:
            self._add_test(partial(self._test_loop, loop), loop.formulas, _inputs(*loop.formulas))
        counts = _inputs(*(bound for loop in loops for bound in loop.bounds))
        self._counts = [each for each in self._unknown if each in counts]
        self._tries, self._limits_rounds = 0, bool(loops)
        self._obstacle: tuple[int, ir.Requirement | ir.Step, set[ir.Parameter]] | None = None

    def _add_test(self, test: _Test, formulas: Sequence[ir.Expr], suspects: set[ir.Parameter]) -> None:
        """A condition on given values alone is left to the launch, which says what breaks it."""
        if own := _inputs(*formulas).intersection(self._unknown):
            self._constrained |= own
            self._tests[max(map(self._unknown.index, own))].append((test, suspects))
            parts = chain.from_iterable(map(walk.subexpressions, formulas))
            self._constants += [p.value for p in parts if isinstance(p, ir.Const) and p.type is not Scalar.BOOL]

    def solve(self) -> dict[ir.Parameter, Any]:
        if self._extend(0):
            return {parameter: self._values[parameter] for parameter in self._unknown}
        if self._limits_rounds:
            # The program, or a value that was given, may insist on a long loop.
            self._tries, self._limits_rounds, self._obstacle = 0, False, None
            return self.solve()
        assert self._obstacle is not None
        _, requirement, suspects = self._obstacle
        assert isinstance(requirement, ir.Requirement)
        names = dict.fromkeys(each.name for each in self._unknown if each in suspects)
        owner = self._item.name if requirement.call is None else requirement.call.kernel
        raise LaunchError(
            f"`{owner}` requires `{' '.join(requirement.span.text.split())}`, and --generate found no "
            f"values that meet it; pass {' '.join(f'{name}=VALUE' for name in names)} yourself"
        )

    def _extend(self, depth: int) -> bool:
        if depth == len(self._unknown):
            return True
        parameter = self._unknown[depth]
        for value in self._choices(parameter):
            self._values[parameter] = value
            self._tries += 1
            if self._passes(depth) and self._extend(depth + 1):
                return True
            if parameter not in self._constrained or (self._tries > _MOST_TRIES and self._obstacle):
                break
        self._values.pop(parameter, None)
        return False

    def _passes(self, depth: int) -> bool:
        for test, suspects in self._tests[depth]:
            if (broken := test()) is not None:
                if self._obstacle is None or depth >= self._obstacle[0]:
                    self._obstacle = depth, broken, suspects
                return False
        return True

    def _test_part(self, part: ir.Expr, requirement: ir.Requirement) -> ir.Requirement | None:
        try:
            return None if evaluate(part, self._values, self._block, self._warp_size) else requirement
        except ZeroDivisionError:
            return requirement

    def _test_loop(self, loop: LoopTest) -> ir.Requirement | ir.Step | None:
        found = loop.obstacle(self._values)
        self._tries += loop.rounds
        return found if self._limits_rounds or isinstance(found, ir.Requirement) else None

    def _choices(self, parameter: ir.Parameter) -> list[Any]:
        if isinstance(parameter, ir.Memory):
            return _distinct(chain(_LENGTHS, self._suggested(), _INTEGERS), 1, _LARGEST)
        if parameter in self._axes.tensors:
            return self._dimensions(parameter)
        type_ = parameter.type
        assert isinstance(type_, Scalar)
        if type_ is Scalar.BOOL:
            return [True, False]
        if type_.is_float:
            near = (constant * factor for constant in self._constants for factor in (0.5, 2, 1))
            return [_host_value(value, parameter) for value in (*_FLOATS, *near) if abs(value) < 65504]
        # Equal sides would hide a mistake of one for the other.
        is_count = parameter in self._counts
        own = 5 + 2 * self._counts.index(parameter) if is_count else 37 + 6 * self._unknown.index(parameter)
        lowest, highest = max(type_.lowest, -_LARGEST), min(type_.highest, _LARGEST)
        return _distinct(
            chain([own, 4 if is_count else _INTEGERS[0]], self._suggested(), _INTEGERS, _LENGTHS), lowest, highest
        )

    def _dimensions(self, axis: ir.Var) -> list[int]:
        """A tensor is shaped like the first of its rank, which may be a given one.

        That is square if no condition relates any dimensions, since nothing then says which of them must agree.
        """
        own = self._axes.of(self._axes.tensors[axis])
        place, shape = own.index(axis), list(_SHAPES[len(own)])
        if self._constrained.isdisjoint(self._axes.tensors):
            shape[-2] = shape[-1]
        others = (self._axes.of(tensor) for tensor in self._axes.tensors.values())
        like = [
            self._values[each[place]]
            for each in others
            if len(each) == len(own) and each[place] in self._values and each is not own
        ]
        room = _MOST_ELEMENTS // prod(self._values[each] or 1 for each in own[:place])
        nearest = sorted([shape[place], *self._suggested(), *_INTEGERS], key=lambda side: abs(side - shape[place]))
        return _distinct([*like[:1], *nearest], 1, min(room, _LARGEST))

    def _suggested(self) -> Iterator[int]:
        numbers = (*self._values.values(), *self._constants)
        hints = _distinct((each for each in numbers if type(each) is int), 1, _LARGEST)[:_MOST_HINTS]
        yield from hints
        for factors in (2, 3):
            yield from map(prod, combinations_with_replacement(hints, factors))
        for first, second in product(hints, repeat=2):
            yield from (first // second, -(-first // second), first + second, first - second)
        yield from (hint + step for hint in hints for step in (1, -1))


def _distinct(numbers: Iterable[int], lowest: int, highest: int) -> list[int]:
    return list(dict.fromkeys(number for number in numbers if lowest <= number <= highest))

"""Works out a pipeline's cursor: its workspace, and the steps that it gives. pipelines.h.jinja has its shape."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from typing import ClassVar

from sarekc.frozen import unique
from sarekc.host.abi import Size, sizes_of
from sarekc.host.header.expressions import Expressions, may_fail
from sarekc.host.header.names import INTEGER_TYPES, Names
from sarekc.host.header.parameters import Parameter, symbols_of
from sarekc.host.header.routines import Kernel, Routine, quoted
from sarekc.host.header.types import Types
from sarekc.host.interface import VectorUse, step_formulas
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import Quantity

MOST_SLOTS = 64
"""A cursor keeps launch `n` in slot `n % slots`. The limit keeps a long pipeline's cursor small enough for a stack."""

_Scope = ir.Pipeline | ir.Loop
"""What clears temporaries: a pipeline when it starts, and a loop when each round does."""


@unique
class Temporary:
    """A vector in a pipeline's workspace. Its length and its offset are members of the layout."""

    number: int
    type: str
    length_member: str
    offset_member: str
    length: str


@unique
class Clear:
    """Zeroes one of the `cleared_groups`. A cursor that has given a clear or a launch resumes from its `position`."""

    kind: ClassVar = "clear"
    position: int
    group: int


@unique
class Launch:
    """`values` go to the kernel's `pack`. A source is a temporary, or the number of one of the pipeline's vectors.

    `starts` has the number of elements before each view in its source's buffer, unless that is always 0. Each of
    `updates` is a member of the argument block and its value, which reads a counter but on which no test depends.
    Storing those is much quicker than planning the launch again.
    """

    kind: ClassVar = "launch"
    position: int
    number: int
    kernel: Kernel
    values: tuple[str, ...]
    sources: Mapping[Parameter, Temporary | int]
    starts: Mapping[Parameter, str]
    updates: tuple[tuple[str, str], ...]

    @property
    def may_fail(self) -> bool:
        return may_fail(*self.values, *self.starts.values())


@unique
class Loop:
    """`counter` and `end` are members of the cursor, and go from `first` and `last`.

    The rounds differ if anything in them reads the counter, apart from `updates`. `stale_slots` are those of the
    launches that so read it, and no counter of a loop inside. `requires` and `checks` are as a `Pipeline`'s.
    """

    kind: ClassVar = "loop"
    type: str
    counter: str
    end: str
    first: str
    last: str
    descending: bool
    requires: tuple[tuple[str, str], ...]
    checks: tuple[tuple[str, str], ...]
    body: tuple["Step", ...]
    rounds_differ: bool
    stale_slots: tuple[int, ...]

    @property
    def may_fail(self) -> bool:
        return may_fail(self.first, self.last)


@unique
class Branch:
    kind: ClassVar = "branch"
    condition: str
    then: tuple["Step", ...]
    otherwise: tuple["Step", ...]

    @property
    def may_fail(self) -> bool:
        return may_fail(self.condition)


Step = Clear | Launch | Loop | Branch


@unique
class Pipeline:
    """A pipeline's cursor, from which all of its formulas but the temporaries' lengths read.

    Each of `requires` is a condition and its text. Each of `checks` is a size that must not be negative, and what it is
    the size of. The workspace has the `cleared_groups` in order, and then the `unwritten` temporaries.
    """

    routine: Routine
    temporaries: tuple[Temporary, ...]
    cleared_groups: tuple[tuple[Temporary, ...], ...]
    unwritten: tuple[Temporary, ...]
    workspace_alignment: int
    requires: tuple[tuple[str, str], ...]
    checks: tuple[tuple[str, str], ...]
    steps: tuple[Step, ...]
    launches: tuple[Launch, ...]
    loops: tuple[Loop, ...]
    slots: int
    has_control_flow: bool

    @property
    def kernels(self) -> list[Kernel]:
        return list(dict.fromkeys(launch.kernel for launch in self.launches))

    @property
    def most_bindings(self) -> int:
        """At least 1, since C has no empty array."""
        return max([1, *(len(launch.sources) for launch in self.launches)])

    def has_fast_entries(self, target: str) -> bool:
        return any(kernel.has_fast_entries(target) for kernel in self.kernels)


def has_loop_requires(pipeline: ir.Pipeline) -> bool:
    return any(loop.requires for loop in pipeline.loops)


def described_pipeline(
    pipeline: ir.Pipeline,
    routine: Routine,
    uses: Mapping[ir.Memory, VectorUse],
    kernels: Mapping[ir.Kernel, Kernel],
    expressions: Expressions,
    types: Types,
    names: Names,
) -> Pipeline:
    writer = _StepWriter(pipeline, routine, kernels, expressions, types, names)
    temporaries, steps = writer.temporaries, writer.body(pipeline, pipeline.steps)
    return Pipeline(
        routine,
        tuple(temporaries.values()),
        tuple(tuple(temporaries[memory] for memory in group) for group in writer.groups.values()),
        tuple(temporaries[each.memory] for each in pipeline.temporaries if not each.is_zeroed),
        max((uses[memory].alignment for memory in temporaries), default=1),
        writer.requires(pipeline),
        writer.checks(pipeline),
        steps,
        tuple(writer.launches),
        tuple(writer.loops),
        writer.slots,
        pipeline.has_control_flow,
    )


def _cleared_groups(pipeline: ir.Pipeline) -> dict[tuple[_Scope, ...], list[ir.Memory]]:
    """The zeroed temporaries, by the scopes that clear them. A loop's own need no clearing before its first round."""
    loops: dict[ir.Memory, list[_Scope]] = {}
    for loop in pipeline.loops:
        for memory in loop.fresh:
            loops.setdefault(memory, []).append(loop)
    groups: dict[tuple[_Scope, ...], list[ir.Memory]] = {}
    for temporary in pipeline.temporaries:
        if temporary.is_zeroed:
            groups.setdefault(tuple(loops.get(temporary.memory, [pipeline])), []).append(temporary.memory)
    return groups


class _StepWriter:
    """Prints the steps of one pipeline, and collects its launches and loops on the way."""

    def __init__(
        self,
        pipeline: ir.Pipeline,
        routine: Routine,
        kernels: Mapping[ir.Kernel, Kernel],
        expressions: Expressions,
        types: Types,
        names: Names,
    ) -> None:
        self._kernels, self._expressions, self._types = kernels, expressions, types
        self._symbols = symbols_of(pipeline.parameters, routine.parameters, "state->args.")
        self._counter_names, self._positions = names.members(INTEGER_TYPES), count(1)
        self._vectors = [parameter for parameter in pipeline.parameters if isinstance(parameter, ir.Memory)]
        # The counters of the loops around the current step, outermost first, each with the slots that it makes stale.
        self._stale: dict[ir.Var, set[int]] = {}
        self._counters_read: set[ir.Var] = set()
        self.groups = _cleared_groups(pipeline)
        self.slots = min(MOST_SLOTS, len(pipeline.launches)) or 1
        self.launches: list[Launch] = []
        self.loops: list[Loop] = []
        self.temporaries: dict[ir.Memory, Temporary] = {}
        fields, layout_symbols = names.members(), routine.symbols.copy()
        for number, temporary in enumerate(pipeline.temporaries):
            memory = temporary.memory
            members = fields.fresh(f"{memory.name}_len"), fields.fresh(f"{memory.name}_offset")
            length = expressions.text(temporary.length, layout_symbols)
            self.temporaries[memory] = Temporary(number, types.element(memory.element), *members, length)
            layout_symbols[_length(memory)] = f"layout->{members[0]}"
            self._symbols[_length(memory)] = f"state->layout.{members[0]}"

    def body(self, scope: _Scope, steps: Iterable[ir.Step]) -> tuple[Step, ...]:
        clears = [Clear(next(self._positions), group) for group, scopes in enumerate(self.groups) if scope in scopes]
        return (*clears, *self._steps(steps))

    def requires(self, scope: _Scope) -> tuple[tuple[str, str], ...]:
        return tuple((self._text(each.condition), quoted(each)) for each in scope.requires)

    def checks(self, scope: _Scope) -> tuple[tuple[str, str], ...]:
        return tuple((self._text(check.size), f"The {check.kind} of {check.name}") for check in scope.checks)

    def _text(self, formula: ir.Expr) -> str:
        return self._expressions.text(formula, self._symbols)

    def _steps(self, steps: Iterable[ir.Step]) -> Iterator[Step]:
        for step in steps:
            match step:
                case ir.Launch():
                    self.launches.append(self._launch(step))
                    yield self.launches[-1]
                case ir.Loop():
                    self._counters_read.discard(step.counter)
                    self._counters_read.update(walk.reads(step_formulas(step)))
                    self.loops.append(self._loop(step))
                    yield self.loops[-1]
                case ir.Branch():
                    self._counters_read.update(walk.reads([step.condition]))
                    condition = self._text(step.condition)
                    yield Branch(condition, tuple(self._steps(step.then)), tuple(self._steps(step.otherwise)))

    def _loop(self, loop: ir.Loop) -> Loop:
        stem = loop.counter.name if loop.counter.name.strip("_") else "round"
        counter, end = self._counter_names.fresh(stem), self._counter_names.fresh(f"last_{stem}")
        self._symbols[loop.counter], self._stale[loop.counter] = f"state->counters.{counter}", set()
        body = self.body(loop, loop.body)
        return Loop(
            self._types.name(loop.counter.type),
            counter,
            end,
            self._text(loop.first),
            self._text(loop.last),
            loop.descending,
            self.requires(loop),
            self.checks(loop),
            body,
            loop.counter in self._counters_read,
            tuple(sorted(self._stale.pop(loop.counter))),
        )

    def _launch(self, launch: ir.Launch) -> Launch:
        kernel, number = self._kernels[launch.kernel], len(self.launches)
        values, starts, updates = [], {}, []
        planned_from: list[ir.Expr] = []
        for source, parameter, given in zip(
            launch.kernel.parameters, kernel.routine.parameters, launch.arguments, strict=True
        ):
            if isinstance(given, ir.Memory):
                values.append(f"(size_t){self._symbols[_length(given)]}")
            elif isinstance(given, ir.View):
                sizes = (*given.dimensions, *given.strides)
                values.append(", ".join([*(f"(size_t){self._text(each)}" for each in sizes), "0"]))
                planned_from += (*given.start, *sizes)
                if start := self._start(given):
                    starts[parameter] = start
            else:
                values.append(self._text(given))
                if source in kernel.tested or may_fail(values[-1]):
                    planned_from.append(given)
                elif self._counters_in([given]):
                    updates.append((parameter.member, values[-1]))
        if counters := self._counters_in(planned_from):
            self._counters_read.update(counters)
            self._stale[counters[-1]].add(number % self.slots)
        sources: dict[Parameter, Temporary | int] = {
            parameter: self.temporaries.get(memory) or self._vectors.index(memory)
            for parameter, memory in zip(kernel.routine.vectors, launch.sources.values(), strict=True)
        }
        return Launch(next(self._positions), number, kernel, tuple(values), sources, starts, tuple(updates))

    def _counters_in(self, formulas: Iterable[ir.Expr]) -> list[ir.Var]:
        """Those that the formulas read, outermost first."""
        read = set(walk.reads(formulas))
        return [counter for counter in self._stale if counter in read]

    def _start(self, view: ir.View) -> str:
        """The sum is unsigned, so that arguments which a precondition refuses cannot make it overflow."""
        memory, span = view.memory, view.memory.span
        products: list[list[ir.Expr]] = [[build.measure(memory, Quantity.OFFSET, 0, span)]] if memory.rank > 1 else []
        for axis, index in enumerate(view.start):
            if index != build.int32(0, span):
                products.append([index] if axis == memory.rank - 1 else [index, build.stride(memory, axis, span)])
        return " + ".join(" * ".join(f"(uint64_t){self._text(each)}" for each in factors) for factors in products)


def _length(vector: ir.Memory) -> Size:
    (length,) = sizes_of(vector, is_buffer=True)
    return length

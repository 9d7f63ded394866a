"""Fuses the pipelines of a program, and records what was done and why.

It runs after the guards, and after index arithmetic has been marked. That order matters: a value that a member stores
in a temporary must still wrap when the temporary has become a variable and the next member uses it as an index.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from enum import StrEnum
from itertools import count, groupby, pairwise

from sarekc.frozen import frozen, unique
from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.paths import Gate, Path, hoisted, if_reached, innermost_counter, loop_gate
from sarekc.passes.fusion.assemble import assemble
from sarekc.passes.fusion.copy_budget import CopyBudget
from sarekc.passes.fusion.horizontal import Group, groups_of, horizontal_obstacle, members_of
from sarekc.passes.fusion.member import (
    FusionFacts,
    Lengths,
    Member,
    facts_of,
    first_conflict,
    member_of,
    temporary_lengths,
)
from sarekc.passes.fusion.vertical import Chain, chains_of, register_temporaries, vertical_obstacle


class Merge(StrEnum):
    """The way in which launches were fused. `BOTH` is a horizontal group that contains a vertical chain."""

    NONE = "none"
    VERTICAL = "vertical"
    HORIZONTAL = "horizontal"
    BOTH = "both"


@frozen
class PlannedLaunch:
    """One launch of a fused pipeline. Each chain lists the positions of source launches that were fused vertically."""

    chains: tuple[tuple[int, ...], ...]

    @property
    def kind(self) -> Merge:
        has_chain = any(len(chain) > 1 for chain in self.chains)
        if len(self.chains) == 1:
            return Merge.VERTICAL if has_chain else Merge.NONE
        return Merge.BOTH if has_chain else Merge.HORIZONTAL


@frozen
class Neighbours:
    """How the source pipeline's launches `first` and `first + 1` were fused, and why."""

    first: int
    merge: Merge
    reason: str


@unique
class PipelinePlan:
    """A pipeline before and after fusion, with the decisions that led from one to the other.

    `launches` has one item for each launch of `fused`. `removed` has the temporaries that `fused` no longer needs.
    """

    source: ir.Pipeline
    fused: ir.Pipeline
    launches: tuple[PlannedLaunch, ...]
    neighbours: tuple[Neighbours, ...]
    removed: tuple[ir.Memory, ...]


@unique
class FusedProgram:
    """The result of fusion.

    `program` has the original kernels followed by the fused ones. `plans` has one item for each of its pipelines.
    """

    program: ir.Program
    plans: tuple[PipelinePlan, ...]


@unique
class _Run:
    """Launches that follow each other with no loop or branch between them, as they will be fused."""

    path: Path
    groups: Sequence[Group]


def fuse(program: ir.Program, enabled: bool = True) -> FusedProgram:
    if not enabled or not program.pipelines:
        return FusedProgram(program, tuple(map(_unfused, program.pipelines)))
    launched = dict.fromkeys(launch.kernel for pipeline in program.pipelines for launch in pipeline.launches)
    facts = {kernel: facts_of(kernel) for kernel in launched}
    routines: list[ir.Kernel | ir.Pipeline] = [*program.kernels, *program.pipelines]
    taken = {name for routine in routines for name in (routine.name, routine.family) if name}
    budget = CopyBudget()
    plans = tuple(_plan(each, facts, _unused_names(each.name, taken), budget) for each in program.pipelines)
    made = [launch.kernel for plan in plans for launch in plan.fused.launches if launch.kernel not in launched]
    return FusedProgram(ir.Program((*program.kernels, *made), tuple(plan.fused for plan in plans)), plans)


def _unused_names(stem: str, taken: set[str]) -> Iterator[str]:
    for number in count():
        if (name := f"{stem}_{number}") not in taken:
            taken.add(name)
            yield name


def _unfused(pipeline: ir.Pipeline) -> PipelinePlan:
    indices = range(len(pipeline.launches))
    launches = tuple(PlannedLaunch(((index,),)) for index in indices)
    neighbours = tuple(Neighbours(index, Merge.NONE, "fusion is turned off") for index in indices[:-1])
    return PipelinePlan(pipeline, pipeline, launches, neighbours, ())


def _plan(
    pipeline: ir.Pipeline, facts: Mapping[ir.Kernel, FusionFacts], names: Iterator[str], budget: CopyBudget
) -> PipelinePlan:
    lengths = temporary_lengths(pipeline, budget)
    calls, indices = Counter(launch.kernel for launch in pipeline.launches), count()
    runs: dict[ir.Launch, _Run] = {}
    for path, launches in _runs_in(pipeline.steps, ()):
        members = [
            member_of(next(indices), launch, facts[launch.kernel], lengths, calls[launch.kernel] > 1, budget)
            for launch in launches
        ]
        runs[launches[0]] = _Run(path, list(_within_budget(groups_of(chains_of(members)), budget)))
    groups = [group for run in runs.values() for group in run.groups]
    removed = _removable(pipeline, runs.values(), lengths)
    checks = _checks_for_removed_sizes({each: lengths[each] for each in lengths if each in removed}, runs.values())

    def fused(steps: Sequence[ir.Step]) -> Iterator[ir.Step]:
        for step in steps:
            match step:
                case ir.Launch():
                    for group in runs[step].groups if step in runs else ():
                        if len(members_of(group)) > 1:
                            yield assemble(next(names), group, lengths, removed)
                        else:
                            yield _with_length_formulas(group[0][0].launch, lengths)
                case ir.Branch():
                    then, otherwise = tuple(fused(step.then)), tuple(fused(step.otherwise))
                    yield ir.Branch(lengths.put_into(step.condition), then, otherwise, step.span)
                case ir.Loop():
                    own = (*step.checks, *checks.get(step.counter, ()))
                    yield replace(
                        step,
                        first=lengths.put_into(step.first),
                        last=lengths.put_into(step.last),
                        body=tuple(fused(step.body)),
                        fresh=tuple(each for each in step.fresh if each not in removed),
                        checks=_with_size_formulas(own, lengths),
                    )

    kept = tuple(
        replace(temporary, length=lengths.put_into(temporary.length))
        for temporary in pipeline.temporaries
        if temporary.memory not in removed
    )
    steps, own_checks = tuple(fused(pipeline.steps)), _with_size_formulas(checks.get(None, ()), lengths)
    return PipelinePlan(
        pipeline,
        replace(pipeline, temporaries=kept, steps=steps, checks=own_checks),
        tuple(PlannedLaunch(tuple(tuple(member.index for member in chain) for chain in group)) for group in groups),
        tuple(_neighbours(runs.values())),
        tuple(memory for memory in lengths if memory in removed),
    )


def _runs_in(steps: Sequence[ir.Step], path: Path) -> Iterator[tuple[Path, list[ir.Launch]]]:
    """Yields, in source order, each longest run of launches that has no loop or branch in it."""
    for are_launches, run in groupby(steps, lambda step: isinstance(step, ir.Launch)):
        if are_launches:
            yield path, [step for step in run if isinstance(step, ir.Launch)]
            continue
        for step in run:
            if isinstance(step, ir.Loop):
                gate = loop_gate(step.counter, step.first, step.last, step.descending, step.span)
                yield from _runs_in(step.body, (*path, gate))
            elif isinstance(step, ir.Branch):
                yield from _runs_in(step.then, (*path, Gate(step.condition)))
                yield from _runs_in(step.otherwise, (*path, Gate(build.negation(step.condition))))


def _removable(pipeline: ir.Pipeline, runs: Collection[_Run], lengths: Lengths) -> set[ir.Memory]:
    """The temporaries that need no memory. A variable starts afresh in each round, so the temporary must do so too."""
    made_in = {memory: loop.counter for loop in pipeline.loops for memory in loop.fresh}
    passed, carried = set[ir.Memory](), set[ir.Memory]()
    for run in runs:
        used = {vector for group in run.groups for member in members_of(group) for vector in member.accesses}
        passed |= used
        carried |= {vector for vector in used if made_in.get(vector) is not innermost_counter(run.path)}
    chains = [chain for run in runs for group in run.groups for chain in group]
    # A temporary stays if other formulas name its length.
    named = {length.memory for length in lengths.values() if isinstance(length, ir.Length)}
    return (register_temporaries(chains, lengths.keys() - carried) | (lengths.keys() - passed)) - named


def _within_budget(groups: Sequence[Group], budget: CopyBudget) -> Iterator[Group]:
    """Splits each group that the budget cannot pay for into its launches, in the order in which it ran them."""
    for group in groups:
        members = members_of(group)
        if len(members) == 1 or budget.take_bodies(member.kernel for member in members):
            yield group
        else:
            yield from (((replace(member, is_within_budget=False),),) for member in members)


def _checks_for_removed_sizes(
    removed: Mapping[ir.Memory, ir.Expr], runs: Iterable[_Run]
) -> dict[ir.Var | None, list[ir.SizeCheck]]:
    """Returns checks for the sizes that fusion hides from the host, which must still refuse a negative one.

    Those are the length of each removed temporary, and the grid of each chain in a group. Each is listed under the
    counter of the loop that it belongs to, or None.
    """
    checks: dict[ir.Var | None, list[ir.SizeCheck]] = defaultdict(list)
    checks[None] = [ir.SizeCheck("length", memory.name, length) for memory, length in removed.items()]
    for run in runs:
        for first in (chain[0] for group in run.groups if len(group) > 1 for chain in group):
            if first.kernel.grid and not first.kernel.cover and not _is_never_negative(first.blocks):
                counter, conditions = hoisted(first.blocks, run.path)
                checks[counter].append(ir.SizeCheck("grid", first.kernel.name, if_reached(conditions, first.blocks)))
    return checks


def _with_size_formulas(checks: Iterable[ir.SizeCheck], lengths: Lengths) -> tuple[ir.SizeCheck, ...]:
    restated = dict.fromkeys(replace(check, size=lengths.put_into(check.size)) for check in checks)
    return tuple(check for check in restated if not _is_never_negative(check.size))


def _is_never_negative(size: ir.Expr) -> bool:
    return isinstance(size, (ir.Length, ir.Measure)) or (isinstance(size, ir.Const) and size.value >= 0)


def _with_length_formulas(launch: ir.Launch, lengths: Lengths) -> ir.Launch:
    """Rewrites the arguments of an unfused launch, since they may use the length of a removed temporary."""
    return replace(launch, arguments=tuple(map(lengths.put_into_argument, launch.arguments)))


def _neighbours(runs: Iterable[_Run]) -> Iterator[Neighbours]:
    for run in runs:
        members = sorted((member for group in run.groups for member in members_of(group)), key=lambda each: each.index)
        if members[0].index > 0:
            yield Neighbours(members[0].index - 1, Merge.NONE, "a loop or a branch starts or ends between them")
        yield from _neighbours_in_run(members, run.groups)


def _neighbours_in_run(members: Sequence[Member], groups: Sequence[Group]) -> Iterator[Neighbours]:
    chain_of = {member: chain for group in groups for chain in group for member in chain}
    place_of = {member: place for place, group in enumerate(groups) for member in members_of(group)}
    for first, second in pairwise(members):
        if chain_of[first] is chain_of[second]:
            merge, reason = Merge.VERTICAL, "each thread uses only its own element of what passes along the chain"
        elif place_of[first] == place_of[second]:
            merge, reason = Merge.HORIZONTAL, "neither writes a vector that the other uses"
        else:
            earlier, later = sorted((first, second), key=place_of.__getitem__)
            span = groups[place_of[earlier] : place_of[later] + 1]
            merge, reason = Merge.NONE, _why_apart(chain_of[earlier], chain_of[later], span)
        yield Neighbours(first.index, merge, reason)


def _why_apart(earlier: Chain, later: Chain, groups: Sequence[Group]) -> str:
    """Explains why two chains were not fused. `groups` runs from the group of `earlier` to that of `later`."""
    if conflict := first_conflict(earlier, later):
        why = vertical_obstacle(earlier, later) or "another launch has to run between them"
        return f"{conflict}, and {why}"
    if obstacle := horizontal_obstacle((earlier, later)):
        return obstacle
    if conflict := first_conflict((member for group in groups[:-1] for member in members_of(group)), later):
        return f"{conflict}, so {conflict.second} has to wait"
    return horizontal_obstacle((*groups[0], later)) or "each has joined a group of its own"

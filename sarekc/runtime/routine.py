"""Calls a kernel or pipeline: plans the call, puts its vectors on the device, and runs. Every call takes this path."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from sarekc.analysis.access import access_sets
from sarekc.interpreter.fault import Fault
from sarekc.ir import nodes as ir
from sarekc.ir.layout import WIDEST_ACCESS_BYTES
from sarekc.runtime.device import Clear, Command, Device, Dispatch, Step
from sarekc.runtime.entries import Entries
from sarekc.runtime.errors import LaunchError
from sarekc.runtime.in_place import InPlaceTensor, InPlaceVector, restored
from sarekc.runtime.launch import planner, renewed_temporaries
from sarekc.runtime.loops import Steps, map_commands, unrolled
from sarekc.runtime.shapes import ShapeLike
from sarekc.runtime.staging import Staging
from sarekc.runtime.tensors import TensorParameter
from sarekc.runtime.traces import routine_note
from sarekc.runtime.vectors import ARRAY, FINISH, SPACE, VectorParameter

T = TypeVar("T")
_Action = Callable[[Sequence[Step], int | None], T]


class Launcher(ABC):
    """The ways to call a kernel or pipeline, generic or not. A subclass says which routine a call goes to."""

    def __init__(self, name: str, parameter_names: Sequence[str]) -> None:
        self.name, self._names = name, parameter_names

    @abstractmethod
    def instance_for(self, arguments: Sequence[Any]) -> "Routine":
        """Returns the routine that runs for these arguments, which are all given, in order."""

    @abstractmethod
    def routines(self) -> list["Routine"]:
        """Returns every routine that a call may run."""

    def __call__(
        self, /, *arguments: Any, grid: ShapeLike | None = None, block: ShapeLike | None = None, **named: Any
    ) -> None:
        """Runs the routine. Arrays on the host have their results on return; on a GPU's arrays it is asynchronous."""
        if named or len(arguments) != len(self._names):
            arguments, grid, block = self._bind(arguments, named, grid, block)
        routine = self.instance_for(arguments)
        routine.perform(routine.device.run, True, arguments, grid, block)

    def time(
        self,
        /,
        *arguments: Any,
        grid: ShapeLike | None = None,
        block: ShapeLike | None = None,
        repeats: int = 20,
        **named: Any,
    ) -> list[float]:
        """Returns the seconds that each of `repeats` runs takes on the device, after one warm-up run.

        Copies to and from the host are not counted, and arrays on the host are not modified.
        """
        if "repeats" in self._names[len(arguments) :]:
            raise LaunchError(f"`time` has a `repeats` of its own, so give that parameter of `{self.name}` by position")
        return self._time(repeats + 1, *self._bind(arguments, named, grid, block))[1:]

    def time_once(
        self, /, *arguments: Any, grid: ShapeLike | None = None, block: ShapeLike | None = None, **named: Any
    ) -> float:
        """Like `time`, for one run with no warm-up."""
        return self._time(1, *self._bind(arguments, named, grid, block))[0]

    def entries(
        self, /, *arguments: Any, grid: ShapeLike | None = None, block: ShapeLike | None = None, **named: Any
    ) -> list[str]:
        """Checks a call without running it, and returns the name of the entry that each of its launches would take.

        A launch in a loop is listed once for each round.
        """
        arguments, grid, block = self._bind(arguments, named, grid, block)
        *_, steps = self.instance_for(arguments).plan(arguments, grid, block)
        return [step.kernel.name for step in unrolled(steps) if isinstance(step, Dispatch)]

    def _time(
        self, runs: int, arguments: Sequence[Any], grid: ShapeLike | None, block: ShapeLike | None
    ) -> list[float]:
        routine = self.instance_for(arguments)
        return routine.perform(
            lambda steps, stream: routine.device.time(steps, runs, stream), False, arguments, grid, block
        )

    def _bind(
        self, arguments: tuple[Any, ...], named: dict[str, Any], grid: ShapeLike | None, block: ShapeLike | None
    ) -> tuple[tuple[Any, ...], ShapeLike | None, ShapeLike | None]:
        """Returns the arguments in order, the grid and the block.

        If a parameter named `grid` or `block` has no positional argument, the keyword of that name goes to the
        parameter.
        """
        names = self._names
        rest = names[len(arguments) :]
        if "grid" in rest and grid is not None:
            named["grid"], grid = grid, None
        if "block" in rest and block is not None:
            named["block"], block = block, None
        if len(arguments) > len(names):
            problem = f"was given {len(arguments)} arguments"
        elif extra := [name for name in named if name not in rest]:
            problem = f"was given `{extra[0]}`" + (" twice" if extra[0] in names else "")
        elif missing := [name for name in rest if name not in named]:
            problem = f"was not given `{missing[0]}`"
        else:
            return (*arguments, *[named[name] for name in rest]), grid, block
        raise LaunchError(f"`{self.name}` takes ({', '.join(names)}), but {problem}")


class Routine(Launcher):
    """A callable kernel or pipeline. A kernel is treated as a pipeline with one launch.

    `parameters` is its signature, and `written` names the vectors that it may write. It must be made on a deep stack.
    """

    def __init__(
        self, item: ir.Kernel | ir.Pipeline, device: Device, entries_of: Callable[[ir.Kernel], Entries]
    ) -> None:
        super().__init__(item.name, [parameter.name for parameter in item.parameters])
        self.parameters, self.is_kernel, self.device = item.parameters, isinstance(item, ir.Kernel), device
        pipeline = _as_pipeline(item) if isinstance(item, ir.Kernel) else item
        self.launches, self.temporaries, self._note = pipeline.launches, pipeline.temporaries, routine_note(item)
        fresh = {each for loop in pipeline.loops for each in loop.fresh}
        self._cleared_first = renewed_temporaries(pipeline, device) - fresh
        self._vectors = _vector_parameters(pipeline, device, entries_of)
        self._written = [place for place, vector in self._vectors.items() if vector.is_written]
        self.written = tuple(self._names[place] for place in self._written)
        self.plan = planner(item, pipeline, {each.memory: each for each in self._vectors.values()}, device, entries_of)

    def instance_for(self, arguments: Sequence[Any]) -> "Routine":
        return self

    def routines(self) -> list["Routine"]:
        return [self]

    def perform(
        self,
        action: _Action[T],
        keeps_results: bool,
        arguments: Sequence[Any],
        grid: Any,
        block: Any,
        kept: dict[ir.Memory, Any] | None = None,
    ) -> T:
        """Checks a call, and hands its steps to `action`. Arrays on the host are written only with `keeps_results`.

        The final contents of each temporary that is a key of `kept` are put there.
        """
        staging = None
        try:
            checked, stream, needs_staging, lengths, planned = self.plan(arguments, grid, block)
            staging = Staging(self.device, stream, keeps_results) if needs_staging else None
            # Without staging there are no stand-ins.
            steps: Any = self._stage(staging, checked, arguments, lengths, planned) if staging else planned
            if keeps_results:
                outcome = action(steps, stream)
            else:
                with restored([checked[place] for place in self._written]):
                    outcome = action(steps, stream)
            if staging:
                staging.copy_back()
                if kept:
                    kept.update({temporary: staging.read(temporary) for temporary in kept})
        except Fault as fault:
            if fault.diagnostic.span != self._note.span:
                fault.notes += (self._note,)
            raise
        finally:
            if staging:
                staging.release()
        for place in self._written:
            given = checked[place]
            if (finish := given[FINISH]) and (keeps_results or given[SPACE] is not None):
                finish(arguments[place])
        return outcome

    def _stage(
        self,
        staging: Staging,
        checked: list[Any],
        arguments: Sequence[Any],
        lengths: list[int],
        planned: Steps[Dispatch | ir.Memory],
    ) -> list[Step]:
        """Replaces the stand-ins of a plan, and returns its steps after those that clear the temporaries."""
        handles: dict[ir.Memory, Any] = {}
        clears: dict[ir.Memory, Clear] = {}
        steps: list[Step] = []
        for place, parameter in self._vectors.items():
            if checked[place][ARRAY] is not None:
                handles[parameter.memory] = staging.place(checked[place][ARRAY], parameter)
            elif checked[place][SPACE] is self.device:
                staging.note_library(arguments[place])
        for temporary, length in zip(self.temporaries, lengths, strict=True):
            clear = clears[temporary.memory] = staging.temporary(temporary, length)
            handles[temporary.memory] = clear.handle
            if temporary.memory in self._cleared_first:
                steps.append(clear)
        for step in planned:
            if type(step) is Dispatch:
                steps.append(_staged(handles, clears, step))
            else:
                steps += map_commands([step], partial(_staged, handles, clears))
        return steps


def _staged(handles: dict[ir.Memory, Any], clears: dict[ir.Memory, Clear], step: Dispatch | ir.Memory) -> Command:
    if isinstance(step, ir.Memory):
        return clears[step]
    step.values = [handles[value] if type(value) is ir.Memory else value for value in step.values]
    return step


def _as_pipeline(kernel: ir.Kernel) -> ir.Pipeline:
    arguments = (p if isinstance(p, ir.Memory) else ir.Read(p, p.type, p.span) for p in kernel.parameters)
    launch = ir.Launch(kernel, tuple(arguments), kernel.span)
    return ir.Pipeline(kernel.name, kernel.parameters, (), (launch,), kernel.span)


def _vector_parameters(
    pipeline: ir.Pipeline, device: Device, entries_of: Callable[[ir.Kernel], Entries]
) -> dict[int, VectorParameter]:
    """Describes each vector and tensor parameter, under its place among the parameters."""
    written: set[ir.Memory] = set()
    alignment: dict[ir.Memory, int] = {}
    fast_alignment: dict[ir.Memory, int] = {}
    for each in pipeline.launches:
        accesses, entries = access_sets(each.kernel), entries_of(each.kernel)
        for parameter, memory in each.sources.items():
            place = each.kernel.parameters.index(parameter)
            needs = [entry.alignments[place] for entry in entries.fast]
            # The conditions of a fast entry may read the misalignment too.
            needs += [WIDEST_ACCESS_BYTES] * bool(needs)
            if isinstance(each.arguments[place], ir.View):
                needs.append(entries.portable.alignments[place])
            else:
                alignment[memory] = max(alignment.get(memory, 1), entries.portable.alignments[place])
            fast_alignment[memory] = max([fast_alignment.get(memory, 1), *needs])
            if accesses[parameter].writes:
                written.add(memory)
    vector, tensor = (InPlaceVector, InPlaceTensor) if device.shares_host_memory else (VectorParameter, TensorParameter)
    return {
        place: (vector if each.rank == 1 else tensor)(
            each, device, alignment.get(each, 1), fast_alignment.get(each, 1), each in written
        )
        for place, each in enumerate(pipeline.parameters)
        if isinstance(each, ir.Memory)
    }

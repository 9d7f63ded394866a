"""Runs one call of a kernel or pipeline on any device with fresh inputs, and compares it with the interpreter."""

from collections.abc import Collection, Iterator, Sequence
from copy import copy
from dataclasses import replace
from enum import Enum
from typing import Any

import numpy as np

from sarekc import driver
from sarekc.api import load_analysed
from sarekc.diagnostics.diagnostic import CompileError
from sarekc.frozen import frozen, unique
from sarekc.interpreter.dtypes import Array
from sarekc.interpreter.fault import Fault
from sarekc.interpreter.settings import Settings
from sarekc.ir import nodes as ir
from sarekc.runtime.device import Device, bytes_of
from sarekc.runtime.errors import LaunchError, ToolchainError, UnsupportedError
from sarekc.runtime.interp import InterpreterDevice
from sarekc.runtime.program import Program
from sarekc.runtime.routine import Routine
from sarekc.runtime.traces import routine_note
from sarekc.verification.compare import Comparison, Tolerance, compare
from sarekc.verification.inputs import Item, Words, read_arguments
from sarekc.verification.selection import item_named
from sarekc.verification.temporaries import Use, uses_of


@unique
class Results:
    """The contents of every vector and tensor after a run, and which of them the kernel may write.

    `temporaries` has those that were asked for, under their positions among the pipeline's.
    """

    vectors: dict[ir.Memory, Array]
    written: tuple[ir.Memory, ...]
    temporaries: dict[int, Array]


def launch_shape(item: Item, grid: ir.Shape | None, block: ir.Shape | None) -> dict[str, Any]:
    """The keywords of a call. A pipeline's kernels received the block shape when they were compiled."""
    return {"grid": grid, "block": block if isinstance(item, ir.Kernel) else None}


class Trial:
    """One call of a kernel or pipeline. Every run starts from a fresh copy of the same arguments.

    A run takes the fast entries that apply to it, unless it is `portable`.
    """

    def __init__(
        self,
        analysed: driver.Analysed,
        item: Item,
        words: Words,
        seed: int,
        grid: ir.Shape | None,
        block: ir.Shape | None,
    ) -> None:
        if item.family is not None and analysed.options.kernel != item.name:
            # A target that refuses one instance may still run the others.
            analysed = driver.analyse(analysed.source, replace(analysed.options, kernel=item.name))
        self.analysed, self.item = analysed, item_named(analysed.program, item.name)
        self._arguments = read_arguments(self.item, words, seed)
        self._shape = launch_shape(item, grid, block)
        self._routines: dict[tuple[Device, bool], Routine] = {}

    def run(self, device: Device, *, portable: bool = False, temporaries: Collection[int] = ()) -> Results:
        """Only a trial that is `unfused` has its `temporaries` at the positions that they have in `item`."""
        return self._results(self._routine(device, portable), temporaries)

    def unfused(self, zeroed: Collection[int]) -> "Trial":
        """The same call of a pipeline with all its temporaries, of which those at the `zeroed` positions start so."""
        assert isinstance(self.item, ir.Pipeline)
        trial, old = copy(self), self.analysed
        temporaries = [
            replace(each, is_zeroed=each.is_zeroed or at in zeroed) for at, each in enumerate(self.item.temporaries)
        ]
        trial.item = pipeline = replace(self.item, temporaries=tuple(temporaries))
        program = replace(
            old.program, pipelines=tuple(pipeline if each is self.item else each for each in old.program.pipelines)
        )
        trial.analysed = driver.Analysed(
            old.source, replace(old.options, fuse=False), program, old.warnings, old.imports
        )
        trial._routines = {}
        return trial

    def uses(self, device: Device) -> dict[int, Use]:
        """Plans the call without running it, and returns what it would do with the temporaries."""
        routine = self._routine(device, False)
        try:
            *_, lengths, steps = routine.plan(self._arguments, self._shape["grid"], self._shape["block"])
        except Fault as fault:
            fault.notes += (routine_note(self.item),)
            raise
        return uses_of([each.memory for each in routine.temporaries], lengths, steps)

    def launches(self, device: Device) -> Sequence[ir.Launch]:
        """The launch plan of a run. A profile's `launch` is one of these very objects."""
        return self._routine(device, False).launches

    def shape_of(self, parameter: ir.Memory) -> tuple[int, ...]:
        return tuple(np.shape(self._arguments[self.item.parameters.index(parameter)]))

    def fast_entries(self, device: Device) -> list[str]:
        """The names of the fast entries that a run takes."""
        portable = {kernel.name for kernel in self.analysed.launched.kernels}
        taken = self._routine(device, False).entries(*self._arguments, **self._shape)
        return [name for name in dict.fromkeys(taken) if name not in portable]

    def suspected_faults(self, device: Device) -> list[str]:
        item = self.item
        return device.suspected_faults(
            [item] if isinstance(item, ir.Kernel) else [each.kernel for each in item.launches]
        )

    def define(self, settings: Settings) -> Results:
        """Computes the reference results, by running the unfused program on the interpreter."""
        analysed = driver.for_nan_trap(self.analysed) if settings.trap_nan else self.analysed
        return self._results(Program(analysed.program, (), InterpreterDevice(settings))[self.item.name])

    def time(self, device: Device, repeats: int) -> list[float]:
        return self._routine(device, False).time(*self._fresh_arguments(), repeats=repeats, **self._shape)

    def _results(self, routine: Routine, temporaries: Collection[int] = ()) -> Results:
        arguments = self._fresh_arguments()
        memories = {place: routine.temporaries[place].memory for place in temporaries}
        kept: dict[ir.Memory, Any] = dict.fromkeys(memories.values())
        routine.perform(routine.device.run, True, arguments, **self._shape, kept=kept)
        pairs = zip(self.item.parameters, arguments, strict=True)
        vectors = {parameter: array for parameter, array in pairs if isinstance(parameter, ir.Memory)}
        written = tuple(vector for vector in vectors if vector.name in routine.written)
        return Results(vectors, written, {place: kept[memory] for place, memory in memories.items()})

    def _fresh_arguments(self) -> list[Any]:
        # Copy the bytes, because NumPy's own copy leaves a record's padding undefined.
        return [
            bytes_of(each).copy().view(each.dtype).reshape(each.shape) if isinstance(each, np.ndarray) else each
            for each in self._arguments
        ]

    def _routine(self, device: Device, portable: bool) -> Routine:
        if (device, portable) not in self._routines:
            program = load_analysed(self.analysed, device, optimise=not portable)
            self._routines[device, portable] = program[self.item.name]
        return self._routines[device, portable]


class Outcome(Enum):
    """The outcome for a device is the first of these that one of its runs has."""

    DIFFERS = "differs"
    FAILED = "failed"
    AGREES = "agrees"
    SKIPPED = "skipped"


@frozen
class Verdict:
    """The outcome of one run on a device, which took the `fast_entries`, and else portable ones.

    `remark` says why nothing was compared, or qualifies the comparison.
    """

    outcome: Outcome
    remark: str = ""
    comparisons: tuple[tuple[ir.Memory, Comparison], ...] = ()
    fast_entries: tuple[str, ...] = ()


def overall(verdicts: Sequence[Verdict]) -> Outcome:
    return min((verdict.outcome for verdict in verdicts), key=list(Outcome).index)


class Verifier:
    """Compares the results of devices with a reference run on the interpreter.

    The constructor does the reference run, so it may raise a `Fault`. With `follows_warps`, a device that differs and
    has another warp size is compared again, with a reference run at its own warp size.
    """

    def __init__(
        self,
        trial: Trial,
        settings: Settings,
        tolerance: Tolerance,
        unordered: Collection[ir.Memory],
        *,
        follows_warps: bool,
    ) -> None:
        self._trial, self._settings, self._unordered = trial, settings, unordered
        self._tolerance, self._follows_warps = tolerance.for_item(trial.item), follows_warps
        self.reference = trial.define(settings)
        self._references = {settings.warp_size: self.reference}

    def judge(self, device: Device) -> list[Verdict]:
        """Returns a verdict on the portable entries, and one more if the call takes a fast entry on this device."""
        verdicts = [self._judge_run(device, portable=True)]
        try:
            fast_entries = tuple(self._trial.fast_entries(device))
        except (CompileError, LaunchError, ToolchainError):
            # Unless this is the portable run's failure again, a fast entry does not compile. The run will say why.
            has_run = verdicts[0].outcome in (Outcome.AGREES, Outcome.DIFFERS)
            return [*verdicts, self._judge_run(device, portable=False)] if has_run else verdicts
        if fast_entries:
            verdicts.append(replace(self._judge_run(device, portable=False), fast_entries=fast_entries))
        return verdicts

    def _judge_run(self, device: Device, *, portable: bool) -> Verdict:
        try:
            results = self._trial.run(device, portable=portable)
        except CompileError as refusal:
            return Verdict(Outcome.SKIPPED, refusal.diagnostics[0].message)
        except (UnsupportedError, LaunchError) as lack:
            return Verdict(Outcome.SKIPPED, str(lack))
        except ToolchainError as failure:
            return Verdict(Outcome.SKIPPED if failure.install else Outcome.FAILED, str(failure))
        verdict = self._verdict(self.reference, results, "")
        width = device.warp_size
        if verdict.outcome is Outcome.DIFFERS and self._follows_warps and width != self._settings.warp_size:
            if width not in self._references:
                settings = replace(self._settings, warp_size=width, on_print=lambda _: None)
                self._references[width] = self._trial.define(settings)
            second = self._verdict(
                self._references[width], results, f"the result depends on the warp size, here {width}"
            )
            if second.outcome is Outcome.AGREES:
                return second
        if verdict.outcome is Outcome.DIFFERS:
            return replace(verdict, remark="\n".join(self._trial.suspected_faults(device)))
        return verdict

    def _verdict(self, expected: Results, actual: Results, remark: str) -> Verdict:
        comparisons = tuple(self._comparisons(expected, actual))
        differs = any(len(comparison.differing) for _, comparison in comparisons)
        return Verdict(Outcome.DIFFERS if differs else Outcome.AGREES, remark, comparisons)

    def _comparisons(self, expected: Results, actual: Results) -> Iterator[tuple[ir.Memory, Comparison]]:
        for vector in expected.written:
            pair = expected.vectors[vector], actual.vectors[vector]
            yield vector, compare(*pair, vector.element, self._tolerance, is_ordered=vector not in self._unordered)

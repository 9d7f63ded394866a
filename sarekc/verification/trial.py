"""Runs one call of a kernel or pipeline on any device with fresh inputs, and compares it with the interpreter."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from enum import Enum
from typing import Any

import numpy as np

from sarekc import driver
from sarekc.api import load_analysed
from sarekc.diagnostics.diagnostic import CompileError
from sarekc.frozen import frozen, unique
from sarekc.interpreter.dtypes import Array
from sarekc.interpreter.settings import Settings
from sarekc.ir import nodes as ir
from sarekc.runtime.device import Device, bytes_of
from sarekc.runtime.errors import LaunchError, ToolchainError, UnsupportedError
from sarekc.runtime.interp import InterpreterDevice
from sarekc.runtime.program import Program, Routine
from sarekc.verification.compare import Comparison, Tolerance, compare
from sarekc.verification.inputs import read_arguments


@unique
class Results:
    """The contents of every vector after a run, and which of the vectors the kernel may write."""

    vectors: dict[ir.Memory, Array]
    written: tuple[ir.Memory, ...]


class Trial:
    """One call of a kernel or pipeline. Every run starts from a fresh copy of the same arguments."""

    def __init__(
        self,
        analysed: driver.Analysed,
        words: Sequence[tuple[str, str]],
        seed: int,
        grid: ir.Shape | None,
        block: ir.Shape | None,
    ) -> None:
        self.analysed = analysed
        self.item = _chosen(analysed)
        self._arguments = read_arguments(self.item, words, seed)
        # A pipeline's kernels received the block shape when they were compiled.
        self._shape = {"grid": grid, "block": block if isinstance(self.item, ir.Kernel) else None}
        self._routines: dict[Device, Routine] = {}

    def vector_named(self, name: str, option: str) -> ir.Memory:
        vectors = {each.name: each for each in self.item.parameters if isinstance(each, ir.Memory)}
        if name not in vectors:
            has = ", ".join(vectors) or "none"
            raise LaunchError(f"{option} {name}: `{self.item.name}` has no such vector; it has {has}")
        return vectors[name]

    def run(self, device: Device) -> Results:
        return self._results(self._routine(device))

    def suspected_faults(self, device: Device) -> list[str]:
        item = self.item
        return device.suspected_faults(
            [item] if isinstance(item, ir.Kernel) else [each.kernel for each in item.launches]
        )

    def define(self, settings: Settings) -> Results:
        """Computes the reference results, by running the unfused program on the interpreter."""
        return self._results(Program(self.analysed.program, (), InterpreterDevice(settings))[self.item.name])

    def time(self, device: Device, repeats: int) -> list[float]:
        return self._routine(device).time(*self._fresh_arguments(), repeats=repeats, **self._shape)

    def _results(self, routine: Routine) -> Results:
        arguments = self._fresh_arguments()
        routine(*arguments, **self._shape)
        pairs = zip(self.item.parameters, arguments, strict=True)
        vectors = {parameter: array for parameter, array in pairs if isinstance(parameter, ir.Memory)}
        return Results(vectors, tuple(vector for vector in vectors if vector.name in routine.written))

    def _fresh_arguments(self) -> list[Any]:
        # Copy the bytes, because NumPy's own copy leaves a record's padding undefined.
        return [
            bytes_of(each).copy().view(each.dtype) if isinstance(each, np.ndarray) else each for each in self._arguments
        ]

    def _routine(self, device: Device) -> Routine:
        if device not in self._routines:
            self._routines[device] = load_analysed(self.analysed, device)[self.item.name]
        return self._routines[device]


def _chosen(analysed: driver.Analysed) -> ir.Kernel | ir.Pipeline:
    """Returns the kernel or pipeline that `--kernel` names, or else the only one that no pipeline launches."""
    program, name = analysed.program, analysed.options.kernel
    items: list[ir.Kernel | ir.Pipeline] = [*program.pipelines, *program.kernels]
    launched = {launch.kernel for pipeline in program.pipelines for launch in pipeline.launches}
    candidates = [item for item in items if (item.name == name if name else item not in launched)]
    if not items:
        raise driver.OptionError(f"{analysed.source.name} has no kernel or pipeline to run")
    if len(candidates) > 1:
        raise driver.OptionError(f"choose what to run with --kernel: {', '.join(item.name for item in items)}")
    return candidates[0]


class Outcome(Enum):
    AGREES = "agrees"
    DIFFERS = "differs"
    SKIPPED = "skipped"
    FAILED = "failed"


@frozen
class Verdict:
    """The outcome of verifying one device. `remark` says why nothing was compared, or qualifies the comparison."""

    outcome: Outcome
    remark: str = ""
    comparisons: tuple[tuple[ir.Memory, Comparison], ...] = ()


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
        self._trial, self._settings, self._tolerance, self._unordered = trial, settings, tolerance, unordered
        self._follows_warps = follows_warps
        self.reference = trial.define(settings)
        self._references = {settings.warp_size: self.reference}

    def judge(self, device: Device) -> Verdict:
        try:
            results = self._trial.run(device)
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

"""Builds, checks and times candidates on one device, where the call's vectors stay."""

import hashlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from statistics import median
from typing import Any

from sarekc import driver
from sarekc.analysis.access import Access, access_sets
from sarekc.api import load_analysed
from sarekc.diagnostics.diagnostic import CompileError
from sarekc.diagnostics.span import Source
from sarekc.frozen import unique
from sarekc.interpreter.dtypes import Array
from sarekc.interpreter.fault import Fault
from sarekc.interpreter.settings import Settings
from sarekc.ir import nodes as ir
from sarekc.ir.text import program_text
from sarekc.runtime.device import Buffer, bytes_of
from sarekc.runtime.devices import open_device
from sarekc.runtime.errors import LaunchError, ToolchainError, UnsupportedError
from sarekc.runtime.interp import InterpreterDevice
from sarekc.runtime.routine import Routine
from sarekc.stack import on_deep_stack
from sarekc.tuner.search import Flaw, Skipped
from sarekc.tuner.space import Candidate, Space
from sarekc.verification.compare import Tolerance, compare
from sarekc.verification.inputs import Item, Words, read_arguments
from sarekc.verification.selection import item_named, vector_named
from sarekc.verification.trial import launch_shape

# One measurement is the median of as many runs as fit in this time.
_SECONDS_TO_MEASURE = 0.05
_MOST_RUNS = 25
_MOST_RESTORED_RUNS = 5


@unique
class Job:
    """All that a bench needs, in a form that can be sent to another process. `name` is the kernel or pipeline."""

    source: Source
    options: driver.Options
    name: str
    space: Space
    words: Words
    seed: int
    grid: ir.Shape | None
    block: ir.Shape | None
    device: str
    settings: Settings
    tolerance: Tolerance
    unordered: Sequence[str]


@unique
class _Build:
    """A candidate on the device. `updated` has the places of the arguments that it both reads and writes."""

    item: Item
    routine: Routine
    fingerprint: bytes
    updated: frozenset[int]


class Bench:
    """A `Judge` that uses the device from this process.

    The constructor runs the defaults, and raises whatever `sarekc run` would. After `is_damaged` is set, the device
    has failed, and may fail for every later candidate too.
    """

    def __init__(self, job: Job) -> None:
        self._job, self.is_damaged = job, False
        self._device = InterpreterDevice(job.settings) if job.device == "interp" else open_device(job.device)
        self.description = self._device.description
        self._builds: dict[Candidate, _Build] = {}
        self._defaults = defaults = self._load(job.space.defaults)
        self._parameters = defaults.item.parameters
        self._unordered = {vector_named(defaults.item, name, "--unordered") for name in job.unordered}
        self._shape = launch_shape(defaults.item, job.grid, job.block)
        self._tolerance = job.tolerance.for_item(defaults.item)
        self._arguments: list[Any] = read_arguments(defaults.item, job.words, job.seed)
        self._inputs: dict[int, Array] = {}
        for place, parameter in enumerate(self._parameters):
            if isinstance(parameter, ir.Memory):
                self._inputs[place] = self._arguments[place]
                self._arguments[place] = self._device.upload(self._inputs[place])
        defaults.routine(*self._arguments, **self._shape)
        self._expected = self._results(defaults)

    def build(self, candidates: Sequence[Candidate]) -> list[bytes | Skipped]:
        """The vendor's compiler works on earlier candidates in other threads while this one generates the next.

        All of them finish before anything is timed.
        """
        self._builds.clear()
        outcomes: list[bytes | Skipped] = []
        with ThreadPoolExecutor(len(candidates)) as pool:
            for candidate in candidates:
                try:
                    build = self._built(candidate)
                except Skipped as reason:
                    outcomes.append(reason)
                    continue
                if build.fingerprint not in (self._defaults.fingerprint, *outcomes):
                    # `check` meets a failure of this again, and reports it.
                    pool.submit(build.routine.entries, *self._arguments, **self._shape)
                outcomes.append(build.fingerprint)
        return outcomes

    def check(self, candidate: Candidate) -> None:
        build = self._built(candidate)
        with self._skipping(Flaw.BUILD):
            build.routine.entries(*self._arguments, **self._shape)
        with self._skipping(Flaw.FAILURE):
            # A stray store of an earlier candidate may have reached any vector.
            self._restore(frozenset(self._inputs))
            build.routine(*self._arguments, **self._shape)
            results = self._results(build)
        for place in sorted(self._expected.keys() | results.keys()):
            unchanged = self._inputs[place]
            self._compare(place, self._expected.get(place, unchanged), results.get(place, unchanged))

    def time(self, candidate: Candidate) -> float:
        build = self._built(candidate)
        with self._skipping(Flaw.FAILURE):
            first = self._time_once(build)
            most = _MOST_RESTORED_RUNS if build.updated else _MOST_RUNS
            runs = min(int(_SECONDS_TO_MEASURE / first), most) if first else most
            if runs < 2:
                return first
            if build.updated:
                return median(self._time_once(build) for _ in range(runs))
            return median(build.routine.time(*self._arguments, repeats=runs, **self._shape))

    def _time_once(self, build: _Build) -> float:
        """A kernel that ran on its own output could do other work, or count past the end of a vector."""
        self._restore(build.updated)
        return build.routine.time_once(*self._arguments, **self._shape)

    def _restore(self, places: frozenset[int]) -> None:
        for place in places:
            self._arguments[place].write(self._inputs[place])

    def _results(self, build: _Build) -> dict[int, Array]:
        buffers: dict[int, Buffer] = {place: self._arguments[place] for place in self._inputs}
        written = build.routine.written
        return {place: buffer.read() for place, buffer in buffers.items() if self._parameters[place].name in written}

    def _compare(self, place: int, expected: Array, actual: Array) -> None:
        # Most candidates give the same bits, which is far quicker to test in a large vector.
        if (bytes_of(expected) == bytes_of(actual)).all():
            return
        vector = self._parameters[place]
        assert isinstance(vector, ir.Memory)
        found = compare(expected, actual, vector.element, self._tolerance, is_ordered=vector not in self._unordered)
        if len(found.differing):
            detail = f"`{vector.name}` differs in {len(found.differing):,} of its {expected.size:,} elements"
            raise Skipped(Flaw.RESULT, detail + (f", by up to {found.largest_error:.1e}" * bool(found.largest_error)))

    def _built(self, candidate: Candidate) -> _Build:
        if candidate == self._job.space.defaults:
            return self._defaults
        if candidate not in self._builds:
            with self._skipping(Flaw.BUILD):
                self._builds[candidate] = self._load(candidate)
        return self._builds[candidate]

    def _load(self, candidate: Candidate) -> _Build:
        analysed = _analyse(self._job, candidate)
        program, item = load_analysed(analysed, self._device), item_named(analysed.launched, self._job.name)
        # The IR has the grids and the temporaries, which are not in the generated files.
        code = "".join([on_deep_stack(program_text)(analysed.launched), *program.files.values()])
        return _Build(item, program[item.name], hashlib.sha256(ascii(code).encode()).digest(), _updated(item))

    @contextmanager
    def _skipping(self, flaw: Flaw) -> Iterator[None]:
        """Turns an error into `Skipped`. `flaw` is what it means here if the compiler or the driver fails."""
        try:
            yield
        except CompileError as refusal:
            first = next(each for each in refusal.diagnostics if each.severity == "error")
            raise Skipped(Flaw.BUILD, f"{first.span!r}: {first.message}") from None
        except Fault as fault:
            raise Skipped(Flaw.FAILURE, f"{fault.diagnostic.span!r}: {fault.diagnostic.message}") from None
        except (LaunchError, UnsupportedError) as lack:
            raise Skipped(Flaw.LAUNCH, str(lack)) from None
        except (driver.OptionError, ToolchainError) as failure:
            self.is_damaged |= flaw is Flaw.FAILURE
            raise Skipped(flaw, str(failure)) from None


@on_deep_stack
def _analyse(job: Job, candidate: Candidate) -> driver.Analysed:
    defines = {**job.options.defines, **job.space.defines(candidate)}
    return driver.analyse(job.source, replace(job.options, defines=defines, kernel=job.name))


@on_deep_stack
def _updated(item: Item) -> frozenset[int]:
    if isinstance(item, ir.Kernel):
        uses = list(access_sets(item).items())
    else:
        uses = [
            (memory, access_sets(launch.kernel)[parameter])
            for launch in item.launches
            for parameter, memory in launch.sources.items()
        ]
    total: dict[ir.Parameter, Access] = {}
    for vector, access in uses:
        total[vector] = access.plus(total.get(vector, Access.NONE))
    return frozenset(place for place, each in enumerate(item.parameters) if total.get(each) is Access.READ_WRITE)

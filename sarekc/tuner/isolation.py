"""Keeps a bench in a worker process, so that a search outlives a candidate that crashes, hangs or breaks the device.

After any of those the worker is gone. The next request starts another, which first runs the defaults again.
"""

import os
import time
from collections.abc import Callable, Sequence
from functools import partial
from math import inf
from typing import Self, TypeVar

from sarekc.runtime.errors import CrashError
from sarekc.runtime.worker import TIMED_OUT, call_in_worker, retire, stop_workers, watched
from sarekc.tuner.bench import Bench, Job
from sarekc.tuner.search import Flaw, Skipped
from sarekc.tuner.space import Candidate

T = TypeVar("T")

# Unless the user sets a limit, a request may take this long, and this many times as long as the defaults took.
_LEAST_SECONDS = 30.0
_SLOWDOWN_ALLOWED = 10
# A crash of the worker is survived, so it needs no trial compilations.
_VARIABLES = (("SAREKC_REHEARSE", "0"),)

_benches: dict[bytes, Bench] = {}


class IsolatedBench:
    """A `Judge` whose bench is in a worker. Entering it runs the defaults, with no time limit."""

    def __init__(self, job: Job, timeout: float | None) -> None:
        self._job, self._timeout, self._token = job, timeout, os.urandom(16)
        self._limit, self._build_limit = inf, inf
        self.description = ""

    def __enter__(self) -> Self:
        start = time.monotonic()
        try:
            self.description = self._ask(_describe, (), inf)
        except BaseException:
            stop_workers()
            raise
        self._build_limit = _LEAST_SECONDS + _SLOWDOWN_ALLOWED * (time.monotonic() - start)
        self._limit = self._timeout or self._build_limit
        return self

    def __exit__(self, *_: object) -> None:
        stop_workers()

    def build(self, candidates: Sequence[Candidate]) -> list[bytes | Skipped]:
        """If several are lost together, each is built alone, to find the one at fault."""
        try:
            return self._survive(Bench.build, candidates, max(self._limit, self._build_limit))
        except Skipped as reason:
            return [reason] if len(candidates) == 1 else [self.build([each])[0] for each in candidates]

    def check(self, candidate: Candidate) -> None:
        self._survive(Bench.check, candidate, self._limit)

    def time(self, candidate: Candidate) -> float:
        return self._survive(Bench.time, candidate, self._limit)

    def _survive(self, request: Callable[..., T], argument: object, limit: float, *, is_retry: bool = False) -> T:
        try:
            return self._ask(request, (argument,), limit)
        except CrashError as crash:
            if crash.args[1] == TIMED_OUT:
                raise Skipped(Flaw.TIMEOUT, f"it was stopped after {limit:.3g} s") from None
            if is_retry:
                raise Skipped(Flaw.FAILURE, str(crash)) from None
        # On a CPU device, an earlier candidate's stray store may be what crashed, so a new worker tries once more.
        return self._survive(request, argument, limit, is_retry=True)

    def _ask(self, request: Callable[..., T], arguments: tuple[object, ...], limit: float) -> T:
        call = self._token, self._job, os.getpid(), limit, request, arguments
        return call_in_worker("the driver or the kernel crashed", partial(_serve, *call), variables=_VARIABLES)


def _describe(bench: Bench) -> str:
    return bench.description


def _serve(
    token: bytes, job: Job, caller: int, limit: float, request: Callable[..., T], arguments: tuple[object, ...]
) -> T:
    """Runs in the worker, which keeps the bench between requests."""
    if token not in _benches:
        _benches.clear()
        with watched(caller, inf):
            _benches[token] = Bench(job)
    bench = _benches[token]
    try:
        with watched(caller, limit):
            return request(bench, *arguments)
    finally:
        if bench.is_damaged:
            retire()

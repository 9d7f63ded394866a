"""Shares a few worker processes among the analyses, so that a slow one delays little else.

Each job has a *lane*, which is usually its file. The jobs of one lane run one at a time, so a slow file cannot occupy
every worker. A lane returns to the worker that it last used, which has its analysis cached, unless that worker has been
busy for a while. A cancelled job is dropped if it has not started. Otherwise it gets a moment to finish, since that is
cheaper than a new worker, and then its worker is killed.
"""

import asyncio
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from enum import IntEnum
from functools import partial
from typing import Any, TypeVar

from sarekc.runtime.errors import CrashError
from sarekc.runtime.worker import DedicatedWorker

T = TypeVar("T")

_MOST_WORKERS = 4
_PATIENCE_SECONDS = 0.3
_GRACE_SECONDS = 1.0
_START_SECONDS = 120.0
# A worker's own limit is for the case that the server has been killed, so it comes after the server's.
_MARGIN_SECONDS = 5.0


class Urgency(IntEnum):
    """The order in which waiting jobs start. Lowering avoids the first worker, which has the checks cached."""

    REQUEST = 0
    CHECK = 1
    LOWERING = 2


# How many workers a job must leave for more urgent ones.
_KEPT_FREE = {Urgency.CHECK: 1, Urgency.LOWERING: 2}


class TooSlow(Exception):
    """A job has passed its time limit, and its worker has been killed."""


@dataclass(eq=False)
class _Job:
    function: Callable[[], Any]
    lane: Hashable
    urgency: Urgency
    limit: float
    outcome: asyncio.Future[Any] = field(default_factory=asyncio.Future)


@dataclass(eq=False)
class _Slot:
    """A worker, with the job that it has been running since `since`."""

    worker: DedicatedWorker = field(default_factory=DedicatedWorker)
    job: _Job | None = None
    since: float = 0.0
    is_ready: bool = False


class Pool:
    """The workers of one server. `prepare` runs first in each, so that its start counts against no job's limit."""

    def __init__(self, prepare: Callable[[], None]) -> None:
        self._prepare = prepare
        self._slots: list[_Slot] = []
        self._waiting: list[_Job] = []
        self._homes: dict[Hashable, _Slot] = {}
        self._is_closed = False

    async def run(self, function: Callable[[], T], lane: Hashable, urgency: Urgency, limit: float) -> T:
        """Calls `function` in a worker. Raises what it raises, `TooSlow`, or `ToolchainError` if the worker dies."""
        try:
            result: T = await self._submit(_Job(function, lane, urgency, limit))
        except CrashError:
            # The cause may lie outside the job, as when the system is short of memory.
            result = await self._submit(_Job(function, lane, urgency, limit))
        return result

    def _submit(self, job: _Job) -> asyncio.Future[Any]:
        self._waiting.append(job)
        self._dispatch()
        return job.outcome

    def add_worker(self) -> None:
        self._slots.append(_Slot())
        self._start(_Job(self._prepare, object(), Urgency.REQUEST, _START_SECONDS), self._slots[-1])

    def close(self) -> None:
        self._is_closed = True
        for slot in self._slots:
            if slot.job:
                slot.job.outcome.cancel()
                slot.worker.kill()
            else:
                slot.worker.close()
        self._slots.clear()

    def _dispatch(self) -> None:
        if self._is_closed:
            return
        for slot in [slot for slot in self._slots if not slot.job and slot.worker.has_ended()]:
            self._remove(slot)
        self._waiting = [job for job in self._waiting if not job.outcome.done()]
        for job in sorted(self._waiting, key=lambda job: job.urgency):
            if self._may_start(job) and (chosen := self._find_slot(job)):
                self._waiting.remove(job)
                self._homes[job.lane] = chosen
                self._start(job, chosen)

    def _may_start(self, job: _Job) -> bool:
        lanes = [slot.job.lane for slot in self._slots if slot.job]
        return job.lane not in lanes and len(lanes) < _MOST_WORKERS - _KEPT_FREE.get(job.urgency, 0)

    def _find_slot(self, job: _Job) -> _Slot | None:
        """Returns an idle worker for the job, or else sees to it that there is another dispatch."""
        slots = self._slots[1:] if job.urgency is Urgency.LOWERING else self._slots
        slots = sorted(slots, key=lambda slot: slot is not self._homes.get(job.lane))
        if slots and slots[0].job and (patience := slots[0].since + _PATIENCE_SECONDS - time.monotonic()) > 0:
            asyncio.get_running_loop().call_later(patience, self._dispatch)
            return None
        idle = next((slot for slot in slots if not slot.job), None)
        if idle is None and len(self._slots) < _MOST_WORKERS and all(slot.is_ready for slot in self._slots):
            self.add_worker()
        return idle

    def _start(self, job: _Job, slot: _Slot) -> None:
        loop = asyncio.get_running_loop()
        slot.job, slot.since = job, time.monotonic()
        limit = job.limit + _MARGIN_SECONDS
        call = loop.run_in_executor(None, slot.worker.call, "the analysis crashed", limit, job.function)

        def stop() -> None:
            if slot.job is job:
                _settle(job, TooSlow())
                slot.worker.kill()

        def stop_if_cancelled(outcome: asyncio.Future[Any]) -> None:
            if outcome.cancelled():
                loop.call_later(_GRACE_SECONDS, stop)

        job.outcome.add_done_callback(stop_if_cancelled)
        call.add_done_callback(partial(self._finish, job, slot, loop.call_later(job.limit, stop)))

    def _finish(self, job: _Job, slot: _Slot, timer: asyncio.TimerHandle, call: asyncio.Future[Any]) -> None:
        timer.cancel()
        slot.job = None
        problem = call.exception()
        if problem and not slot.is_ready:
            # Another worker would fail in the same way, so the waiting jobs fail in place of starting one each.
            job.outcome.cancel()
            for waiting in self._waiting:
                _settle(waiting, problem)
        elif problem:
            _settle(job, problem)
        elif not job.outcome.done():
            job.outcome.set_result(call.result())
        slot.is_ready = slot.is_ready or problem is None
        if isinstance(problem, CrashError) or not slot.is_ready or self._is_closed:
            self._remove(slot)
        self._dispatch()

    def _remove(self, slot: _Slot) -> None:
        slot.worker.close()
        self._slots = [each for each in self._slots if each is not slot]
        self._homes = {lane: home for lane, home in self._homes.items() if home is not slot}


def _settle(job: _Job, problem: BaseException) -> None:
    if not job.outcome.done():
        job.outcome.set_exception(problem)

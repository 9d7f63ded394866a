"""Decides which threads of a batch run next.

The threads at the lowest-numbered segment run first, which gives lockstep execution. That alone would deadlock if a
loop spins on a flag that is set later in the program, so a spinning block yields until the other blocks have run as far
as they can. If that does not help, the threads within a block are also allowed to overtake each other.

With `later_blocks_first`, the blocks keep together only up to the first atomic, which lets them take tickets in order.
Each then runs to its end alone, from the last to the first, and so a block that waits for an earlier one never ends.
"""

import heapq
from typing import NamedTuple, Protocol

import numpy as np

from sarekc.interpreter.dtypes import Array
from sarekc.interpreter.flow import Flow, Loop, Segment
from sarekc.interpreter.state import State
from sarekc.interpreter.threads import Threads
from sarekc.ir import nodes as ir

_TURNS_BETWEEN_YIELDS = 64
_YIELDS_BEFORE_OVERTAKING = 8
_STEPS_OF_AN_IDLE_TURN = 100
_WIDE_LOOP_THREADS = 2048
_ATOMICS_PER_STEP = 16
_MESSAGES_PER_STEP = 2
_IDLE_TURNS_BEFORE_SUSPICION = 64
_SUSPICION_FACTOR = 16
_STEPS_OF_A_MEETING = 20
_STEPS_BETWEEN_REPORTS = 20_000


class Worker(Protocol):
    state: State

    def execute(self, statement: ir.Stmt, threads: Threads) -> None: ...

    def test(self, condition: ir.Expr, threads: Threads) -> Array: ...


class _Group(NamedTuple):
    """Threads that are about to run a segment, and the highest step count among them."""

    segment: int
    threads: Threads
    steps: int


class Scheduler:
    """Runs a set of threads through one control-flow graph."""

    def __init__(self, flow: Flow, worker: Worker, later_blocks_first: bool = False) -> None:
        self._flow = flow
        self.segment = flow[0]
        """The one that is running."""
        self._worker = worker
        self._state = worker.state
        self._batch = worker.state.batch
        self._ready: dict[int, list[_Group]] = {}
        self._ready_segments: list[int] = []
        self._yielded: list[_Group] = []
        self._postponed: list[_Group] = []
        self._parts_at_an_atomic = later_blocks_first
        self._stalled: list[list[_Group]] = []
        self._meeting: dict[int, _Group] = {}
        self._turns = 0
        self._idle_turns = 0
        self._lonely_yields = 0
        self._changes_seen = -1
        self._most_steps = 0

    def run(self, threads: Threads) -> None:
        self._advance(_Group(0, threads, self._state.steps))
        while self._ready or self._wake():
            self._advance(self._join(self._ready.pop(heapq.heappop(self._ready_segments))))
        if self._meeting:
            self._report_absence(self._meeting[min(self._meeting)])
        self._state.steps = self._most_steps

    def _advance(self, group: _Group) -> None:
        """Runs a group until it finishes, or until another group should run."""
        state, worker, waiting = self._state, self._worker, self._ready_segments
        index, threads, state.steps = group
        while True:
            segment = self.segment = self._flow[index]
            if segment.meeting is not None and threads is not self._batch.everyone:
                if (met := self._meet(segment, _Group(index, threads, state.steps))) is None:
                    return
                _, threads, state.steps = met
            if segment.meeting is not None:
                state.steps += _STEPS_OF_A_MEETING
            for statement in segment.statements:
                worker.execute(statement, threads)
            if segment.next is None:
                self._most_steps = max(self._most_steps, state.steps)
                return
            index = segment.next
            if segment.condition is not None:
                passed, failed = threads.split(worker.test(segment.condition, threads))
                if passed is None:
                    index = segment.otherwise
                elif failed is not None:
                    threads = passed
                    self._queue(_Group(segment.otherwise, failed, state.steps))
            elif segment.loop is not None and self._steps_aside(segment.loop, index, threads):
                return
            if self._parts_at_an_atomic and any(isinstance(each, ir.Atomic) for each in segment.statements):
                self._queue(_Group(index, threads, state.steps))
                self._stall_blocks()
                return
            if waiting and waiting[0] <= index:
                self._queue(_Group(index, threads, state.steps))
                return

    def _queue(self, group: _Group) -> None:
        if group.segment not in self._ready:
            self._ready[group.segment] = []
            heapq.heappush(self._ready_segments, group.segment)
        self._ready[group.segment].append(group)

    def _join(self, groups: list[_Group]) -> _Group:
        threads = self._batch.join([group.threads for group in groups])
        return _Group(groups[0].segment, threads, max(group.steps for group in groups))

    def _wake(self) -> bool:
        sleepers = self._yielded or self._postponed or (self._stalled.pop() if self._stalled else [])
        for group in sleepers:
            self._queue(group)
        sleepers.clear()
        return bool(self._ready)

    def _meet(self, segment: Segment, group: _Group) -> _Group | None:
        """Returns the warps or blocks whose threads have all reached this segment. The other threads wait here."""
        if group.segment in self._meeting:
            group = self._join([group, self._meeting.pop(group.segment)])
        assert segment.meeting is not None
        size = self._batch.geometry.size_of(segment.meeting)
        units = group.threads.ids // size
        whole, partial = group.threads.split(np.bincount(units)[units] == size)
        if partial is not None:
            self._meeting[group.segment] = group._replace(threads=partial)
            self._state.variables.is_interleaved = True
        return None if whole is None else group._replace(threads=whole)

    def _report_absence(self, group: _Group) -> None:
        segment = self.segment = self._flow[group.segment]
        assert segment.meeting is not None
        size = self._batch.geometry.size_of(segment.meeting)
        ids = group.threads.ids
        present = np.count_nonzero(ids // size == ids[0] // size)
        message = f"all {size} threads of the {segment.meeting.value} must get here, but only {present} did"
        raise self._batch.fault("divergence", message, segment.statements[0].span, ids[0])

    def _steps_aside(self, loop: Loop, start: int, threads: Threads) -> bool:
        """Decides, at the end of a loop iteration, whether the threads yield.

        If so, they have been queued to resume.
        """
        state = self._state
        state.steps += 1
        if state.steps > state.launch.settings.max_steps:
            message = f"this loop is still running after the limit of {state.launch.settings.max_steps:,} steps"
            hint = "if the kernel does end, raise the limit with --max-steps"
            raise self._batch.fault("step-limit", message, loop.span, threads.ids[0], hint)
        if state.steps > state.steps_reported + _STEPS_BETWEEN_REPORTS:
            state.steps_reported = state.steps
            state.launch.report_progress(self._batch.first_block)
        if state.steps > state.patience:
            state.patience = 4 * state.steps
            self._single_out(_Group(start, threads, state.steps))
            return True
        if not loop.may_wait:
            return False
        self._turns += 1
        is_idle, self._changes_seen = self._changes_seen == state.atomic_changes, state.atomic_changes
        self._idle_turns = self._idle_turns + 1 if is_idle else 0
        state.steps += self._price_of_waiting(threads)
        if is_idle or self._turns % _TURNS_BETWEEN_YIELDS == 0:
            self._yield(_Group(start, threads, state.steps))
            return True
        return False

    def _price_of_waiting(self, threads: Threads) -> int:
        """Returns the extra steps that an iteration of a spin loop costs.

        One block of such a loop cannot be run alone, so the cost grows with the number of threads. An infinite loop
        then reaches the step limit in a reasonable time.
        """
        steps = threads.count // (_MESSAGES_PER_STEP if self._state.launch.passes_messages else _ATOMICS_PER_STEP)
        if self._idle_turns > _IDLE_TURNS_BEFORE_SUSPICION:
            return _STEPS_OF_AN_IDLE_TURN + _SUSPICION_FACTOR * steps
        return steps

    def _yield(self, group: _Group) -> None:
        self._state.variables.is_interleaved = True
        self._yielded.append(group)
        if not self._state.threads_overtake:
            self._hold(self._batch.block_of[group.threads.ids], self._yielded)
        if self._ready:
            self._lonely_yields = self._idle_turns = 0
            return
        self._lonely_yields += 1
        self._yielded += self._postponed
        self._postponed.clear()
        if self._lonely_yields >= _YIELDS_BEFORE_OVERTAKING:
            self._state.threads_overtake = True

    def _single_out(self, group: _Group) -> None:
        """Lets the blocks that have left a long loop run ahead, in case the loop waits for them with a racy read.

        If many threads are in the loop, one block then runs it alone, which is the fastest way to find that it never
        ends.
        """
        blocks = self._batch.block_of[group.threads.ids]
        is_wide = self._batch.width_of(group.threads) > _WIDE_LOOP_THREADS
        has_company = bool(self._ready)
        self._queue(group)
        if self._batch.blocks > 1 and (is_wide or has_company):
            self._state.variables.is_interleaved = True
            if is_wide:
                self._hold(blocks[blocks != blocks[0]], self._postponed)
            self._hold(blocks, self._yielded)

    def _stall_blocks(self) -> None:
        """Suspends every block. The last one resumes first, and each other once all the later ones have finished."""
        self._parts_at_an_atomic = False
        self._state.variables.is_interleaved = True
        for block in range(self._batch.blocks):
            groups: list[_Group] = []
            self._hold(np.array([block]), groups)
            if groups:
                self._stalled.append(groups)

    def _hold(self, blocks: Array, sleepers: list[_Group]) -> None:
        """Moves the ready threads of `blocks` to the list `sleepers`."""
        is_held = np.zeros(self._batch.blocks, np.bool_)
        is_held[blocks] = True
        groups = [self._join(groups) for groups in self._ready.values()]
        self._ready.clear()
        self._ready_segments.clear()
        for group in groups:
            held, free = group.threads.split(is_held[self._batch.block_of[group.threads.ids]])
            if held is not None:
                sleepers.append(group._replace(threads=held))
            if free is not None:
                self._queue(group._replace(threads=free))

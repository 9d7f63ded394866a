"""Runs the compiler on a stack deep enough for the nesting that `diagnostics.limits` allows.

Only a new thread can be given such a stack, so each public entry point runs its job in one and waits for it. Any
number of jobs may run at once.
"""

import os
import sys
import threading
from collections.abc import Callable
from functools import wraps
from queue import SimpleQueue
from typing import Generic, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

# Only the pages that get used cost memory, but `ulimit -v` counts them all. The smaller ones are for that case.
# Python on Windows refuses a stack of 256 MiB or more.
_STACK_MEBIBYTES = (255 if sys.platform == "win32" else 512, 64, 16)
_CALLS_PER_MEBIBYTE = 800
# A job that waits in a system call or a driver cannot see an interruption, so it gets only this long to end.
_SECONDS_TO_STOP = 0.5


class _Call(Generic[T]):
    """A call that one thread makes for another. `outcome` waits for it, and returns or raises as the call did."""

    def __init__(self, function: Callable[[], T]) -> None:
        self._function = function
        self._results: list[T] = []
        self._failures: SimpleQueue[BaseException | None] = SimpleQueue()

    def make(self) -> None:
        try:
            self._results.append(self._function())
        except BaseException as failure:
            self._failures.put(failure)
        else:
            self._failures.put(None)

    def outcome(self) -> T:
        if (failure := self._failures.get()) is not None:
            raise failure
        return self._results.pop()


class _Job(threading.Thread):
    """A thread with a deep stack. `requests` are the calls that it asks its caller to make, and end with None."""

    def __init__(self, work: Callable[[], None], mebibytes: int) -> None:
        super().__init__(name="sarekc-deep-stack", daemon=True)
        self.mebibytes = mebibytes
        self.requests: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._work = work

    def run(self) -> None:
        try:
            self._work()
        finally:
            self.requests.put(None)

    def serve(self) -> None:
        """Waits for the job to end. Signals reach only the main thread, so what one raises interrupts the job."""
        try:
            for request in iter(self.requests.get, None):
                request()
            self.join()
        except BaseException:
            import ctypes

            if self.ident is not None and self.is_alive():
                interrupt = ctypes.py_object(KeyboardInterrupt)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self.ident), interrupt)
                self.join(_SECONDS_TO_STOP)
            raise


class _Jobs:
    """The running jobs, which share two settings of the process: the recursion limit and the size of new stacks.

    `lock` is held only while a job is started or removed. The recursion limit suits the smallest stack among the jobs,
    and is the program's own again when there is none.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.running: list[_Job] = []
        self._own_limit = 0

    def start(self, work: Callable[[], None]) -> _Job:
        """A running job with the deepest stack that can be had."""
        with self.lock:
            if not self.running:
                self._own_limit = sys.getrecursionlimit()
            for mebibytes in _STACK_MEBIBYTES:
                job = _Job(work, mebibytes)
                self._set_running([*self.running, job])
                size = threading.stack_size(mebibytes << 20)
                try:
                    job.start()
                except RuntimeError:
                    self._set_running(self.running[:-1])
                else:
                    return job
                finally:
                    threading.stack_size(size)
        raise MemoryError

    def remove_ended(self) -> None:
        with self.lock:
            if self.running:
                self._set_running([job for job in self.running if job.is_alive()])

    def after_fork_in_child(self) -> None:
        """The jobs of other threads do not exist in the child."""
        self.lock.release()
        self.remove_ended()

    def _set_running(self, jobs: list[_Job]) -> None:
        self.running = jobs
        mebibytes = min((job.mebibytes for job in jobs), default=0)
        sys.setrecursionlimit(max(self._own_limit, mebibytes * _CALLS_PER_MEBIBYTE))


_jobs = _Jobs()
if sys.platform != "win32":
    os.register_at_fork(
        before=_jobs.lock.acquire, after_in_parent=_jobs.lock.release, after_in_child=_jobs.after_fork_in_child
    )


def _frame_slots() -> int:
    """16 MiB, or 4 where unused pages count too: on Windows, and under `ulimit -v`."""
    if sys.platform != "win32":
        import resource

        if resource.getrlimit(resource.RLIMIT_AS)[0] == resource.RLIM_INFINITY:
            return 1 << 21
    return 1 << 19


def _in_a_large_chunk(job: Callable[[], T]) -> T:
    """Keeps a deep recursion from spending half its time in the kernel, as `benchmarks/bad_input.py` shows.

    CPython 3.11 keeps its frames in chunks of 16 KiB, and maps and unmaps one whenever a call crosses the end of one.
    A frame of just over a power of two makes it map twice that size, and the other half holds the frames above.
    """

    def call() -> T:
        return job()

    call.__code__ = call.__code__.replace(co_stacksize=_frame_slots())
    return call()


def on_deep_stack(function: Callable[P, T]) -> Callable[P, T]:
    """For a public entry point. Inside a job, the function is simply called."""

    @wraps(function)
    def run(*arguments: P.args, **named: P.kwargs) -> T:
        if isinstance(threading.current_thread(), _Job):
            return function(*arguments, **named)
        call = _Call(lambda: _in_a_large_chunk(lambda: function(*arguments, **named)))
        job = _jobs.start(call.make)
        try:
            job.serve()
        finally:
            _jobs.remove_ended()
        try:
            return call.outcome()
        except RecursionError:
            if job.mebibytes < _STACK_MEBIBYTES[0]:
                raise MemoryError from None
            raise

    return run


def on_calling_thread(function: Callable[P, T]) -> Callable[P, T]:
    """For what a job cannot do itself: only the main thread may set signal handlers."""

    @wraps(function)
    def run(*arguments: P.args, **named: P.kwargs) -> T:
        job = threading.current_thread()
        if not isinstance(job, _Job):
            return function(*arguments, **named)
        call = _Call(lambda: function(*arguments, **named))
        job.requests.put(call.make)
        return call.outcome()

    return run


def has_small_stack() -> bool:
    """Whether this job got less stack than it should, so that a `RecursionError` in it is a lack of memory."""
    job = threading.current_thread()
    return isinstance(job, _Job) and job.mebibytes < _STACK_MEBIBYTES[0]


def is_job_running() -> bool:
    return any(job.is_alive() for job in _jobs.running)

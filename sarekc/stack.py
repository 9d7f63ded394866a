"""Runs the compiler on a stack deep enough for the nesting that `diagnostics.limits` allows."""

import os
import sys
import threading
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

# Only the pages that get used cost memory, but `ulimit -v` counts them all. The smaller ones are for that case.
# Python on Windows refuses a stack of 256 MiB or more.
_STACK_MEBIBYTES = (255 if sys.platform == "win32" else 512, 64, 16)
_CALLS_PER_MEBIBYTE = 800
_THREAD_NAME = "sarekc-deep-stack"

# The recursion limit and the size of new stacks belong to the whole process, so one job at a time borrows them.
_borrowing = threading.Lock()


def _renew_lock() -> None:
    """The thread that held the lock at a `fork` does not exist in the child, and would never release it."""
    global _borrowing  # noqa: PLW0603
    _borrowing = threading.Lock()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_renew_lock)


def _start(work: Callable[[], None], limit: int) -> tuple[threading.Thread, int]:
    """A running thread with the deepest stack that can be had, and the size of that stack."""
    for mebibytes in _STACK_MEBIBYTES:
        sys.setrecursionlimit(max(limit, mebibytes * _CALLS_PER_MEBIBYTE))
        size = threading.stack_size(mebibytes << 20)
        try:
            thread = threading.Thread(target=work, name=_THREAD_NAME, daemon=True)
            thread.start()
        except RuntimeError:
            sys.setrecursionlimit(limit)
        else:
            return thread, mebibytes
        finally:
            threading.stack_size(size)
    raise MemoryError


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
    @wraps(function)
    def run(*arguments: P.args, **named: P.kwargs) -> T:
        if threading.current_thread().name == _THREAD_NAME:
            return function(*arguments, **named)
        results: list[T] = []
        failures: list[BaseException] = []

        def work() -> None:
            try:
                results.append(_in_a_large_chunk(lambda: function(*arguments, **named)))
            except BaseException as failure:
                failures.append(failure)

        with _borrowing:
            limit = sys.getrecursionlimit()
            thread, mebibytes = _start(work, limit)
            # After Ctrl-C the thread is still running, and must keep its limit.
            thread.join()
            sys.setrecursionlimit(limit)
        if failures:
            if isinstance(failures[0], RecursionError) and mebibytes < _STACK_MEBIBYTES[0]:
                raise MemoryError from None
            raise failures[0]
        return results[0]

    return run

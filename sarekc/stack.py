"""Runs the compiler on a stack deep enough for the nesting that `diagnostics.limits` allows."""

import sys
import threading
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

# Only the pages that get used cost memory.
_STACK_BYTES = 512 * 1024 * 1024
_RECURSION_LIMIT = 400_000
_THREAD_NAME = "sarekc-deep-stack"

# The recursion limit and the size of new stacks belong to the whole process, so one job at a time borrows them.
_BORROWING = threading.Lock()


def on_deep_stack(function: Callable[P, T]) -> Callable[P, T]:
    @wraps(function)
    def run(*arguments: P.args, **named: P.kwargs) -> T:
        if threading.current_thread().name == _THREAD_NAME:
            return function(*arguments, **named)
        results: list[T] = []
        failures: list[BaseException] = []

        def work() -> None:
            try:
                results.append(function(*arguments, **named))
            except BaseException as failure:
                failures.append(failure)

        with _BORROWING:
            limit = sys.getrecursionlimit()
            sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
            size = threading.stack_size(_STACK_BYTES)
            try:
                thread = threading.Thread(target=work, name=_THREAD_NAME, daemon=True)
                thread.start()
            finally:
                threading.stack_size(size)
            # After Ctrl-C the thread is still running, and must keep its limit.
            thread.join()
            sys.setrecursionlimit(limit)
        if failures:
            raise failures[0]
        return results[0]

    return run

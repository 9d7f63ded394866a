"""Calls functions in a child process, so that a compiler that crashes there cannot take this process with it.

A worker starts on first use and serves every later call. Threads that call at the same time get one each. It is a
fresh interpreter that imports only the function's module, because `multiprocessing` would either fork a process that
has drivers loaded or run the user's main module again.
"""

import atexit
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

from sarekc.runtime.errors import CrashError, ToolchainError

T = TypeVar("T")

_START = "import sys; sys.path[:] = sys.argv[1:]; from sarekc.runtime.worker import serve; serve()"
_READY = b"sarekc's worker is ready\n"
_QUOTED_LINES = 10


class _Worker:
    def __init__(self) -> None:
        # This package may have been found through a relative entry of the path, which a change of folder has spoilt.
        path = [*map(str, sys.path), str(Path(__file__).parents[2])]
        # A file cannot fill up and block the worker, as a pipe that nobody reads would.
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        command = [sys.executable, "-P", "-X", f"utf8={sys.flags.utf8_mode}", "-c", _START, *path]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log)
        assert self.process.stdin
        assert self.process.stdout
        self._requests, self._replies = self.process.stdin, self.process.stdout
        # A `sitecustomize` module may print first.
        if not any(line.endswith(_READY) for line in self._replies):
            last_words = self._last_words()
            self.stop()
            raise ToolchainError(f"{sys.executable} did not start as a worker for the compilers{last_words}")

    def ask(self, request: bytes, crash: str) -> tuple[Any, Exception | None]:
        self._log.seek(0)
        self._log.truncate()
        try:
            self._requests.write(request)
            self._requests.flush()
            return cast(tuple[Any, Exception | None], pickle.load(self._replies))
        except (OSError, EOFError, pickle.UnpicklingError):
            self.hang_up()
            raise CrashError(crash, self.process.wait(), self._last_words()) from None

    def _last_words(self) -> str:
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        return ":\n" + "\n".join(lines[:_QUOTED_LINES]) if lines else ""

    def hang_up(self) -> None:
        with suppress(OSError):
            self._requests.close()
        self._replies.close()

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self.hang_up()
        self._log.close()


# Taking a worker from this list is atomic, so there is no lock that a fork could leave held.
_idle: list[_Worker] = []


def call_in_worker(crash: str, function: Callable[..., T], *arguments: object) -> T:
    """Returns or raises what `function` does. If the worker dies, this raises a `CrashError` that starts with `crash`.

    The worker keeps the folder and environment that it started with, so the arguments must say all that matters.
    """
    if not _can_start():
        return function(*arguments)
    request = pickle.dumps((function, arguments))
    worker = _take()
    try:
        result, problem = worker.ask(request, crash)
    except BaseException:
        # After Ctrl-C, the answer to this request would be taken for the answer to the next.
        worker.stop()
        raise
    _idle.append(worker)
    if problem is not None:
        raise problem
    return cast(T, result)


def rehearse(crash: str, function: Callable[..., object], *arguments: object) -> None:
    """Tries in the worker what this process is about to do itself, and raises only if that crashes.

    This is for a driver's compiler, whose result is of no use in another process. Any other failure either happens
    again here, where it is reported, or is the worker's alone, such as a GPU that admits only one process.
    """
    if _can_start() and os.environ.get("SAREKC_REHEARSE") != "0":
        try:
            call_in_worker(crash, function, *arguments)
        except CrashError:
            raise
        except Exception:
            return


def _can_start() -> bool:
    """In a frozen application, or one that embeds Python, `sys.executable` would start the application again."""
    return Path(sys.executable or "").name.lower().startswith(("python", "pypy"))


def _take() -> _Worker:
    with suppress(IndexError):
        while (worker := _idle.pop()).process.poll() is not None:
            worker.stop()
        return worker
    try:
        return _Worker()
    except OSError as problem:
        raise ToolchainError(f"cannot start a worker for the compilers: {problem}") from problem


@atexit.register
def stop_workers() -> None:
    """To the child of a fork, its parent's workers seem to have ended, so there this only closes their pipes."""
    while _idle:
        _idle.pop().stop()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=stop_workers)


def serve() -> None:
    """The worker's side. It ends when the other process closes its pipe."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    replies = os.fdopen(os.dup(1), "wb")
    # What a compiler prints must not land among the replies.
    os.dup2(2, 1)
    reply = _READY
    with suppress(EOFError, BrokenPipeError):
        while True:
            replies.write(reply)
            replies.flush()
            function, arguments = pickle.load(sys.stdin.buffer)
            try:
                reply = pickle.dumps((function(*arguments), None))
            except Exception as problem:
                reply = pickle.dumps((None, problem))

"""Calls functions in another process, so that a compiler that crashes there cannot take this process with it.

A worker starts on first use and serves later calls until it retires. Threads that call at the same time get one each.
It is a fresh interpreter that imports only the function's module, because `multiprocessing` would either fork a process
that has drivers loaded or run the user's main module again.
"""

import atexit
import os
import pickle
import selectors
import signal
import subprocess
import sys
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar, cast

from sarekc.runtime.errors import CrashError, ToolchainError

T = TypeVar("T")

_START = "import sys; sys.path[:] = sys.argv[1:]; from sarekc.runtime.worker import serve; serve()"
# A caller that waits for all its children would wait for ever for a worker. So the worker is the child of a keeper,
# whose own parent ends at once. The keeper sends the worker's exit status as the last reply.
_KEEPER = """
import os, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
signal.signal(signal.SIGCHLD, signal.SIG_DFL)
if os.fork() == 0:
    status = os.spawnvp(os.P_WAIT, sys.argv[1], sys.argv[1:])
    import pickle
    os.write(1, pickle.dumps(status))
os._exit(0)
"""
_HAS_KEEPER = sys.platform != "win32"
_READY = b"sarekc's worker is ready\n"
_QUOTED_LINES = 10
# With a driver loaded, a worker holds hundreds of megabytes, which a program that has done compiling should get back.
_IDLE_SECONDS = 30.0

Variables = tuple[tuple[str, str], ...]
"""Additions to the environment, for a driver that reads them as it loads. Each set of them has workers of its own."""


class _Answer(NamedTuple):
    result: Any
    problem: Exception | None
    is_last: bool


def _open_log() -> IO[bytes]:
    """A file cannot fill up and block the worker, as a pipe that nobody reads would. Compiling can do without it."""
    try:
        return tempfile.TemporaryFile()
    except OSError:
        return Path(os.devnull).open("r+b")


def _is_readable(pipe: IO[bytes], seconds: float) -> bool:
    with selectors.DefaultSelector() as selector:
        selector.register(pipe, selectors.EVENT_READ)
        return bool(selector.select(seconds))


class _Worker:
    def __init__(self, variables: Variables) -> None:
        # This package may have been found through a relative entry of the path, which a change of folder has spoilt.
        path = [*map(str, sys.path), str(Path(__file__).parents[2])]
        self._log = _open_log()
        command = [sys.executable, "-P", "-X", f"utf8={sys.flags.utf8_mode}", "-c", _START, *path]
        if _HAS_KEEPER:
            command = [sys.executable, "-P", "-S", "-c", _KEEPER, *command]
        pipe, environment = subprocess.PIPE, {**os.environ, **dict(variables)}
        self._child = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=self._log, env=environment)
        assert self._child.stdin
        assert self._child.stdout
        self._requests, self._replies = self._child.stdin, self._child.stdout
        self._pipe = os.fstat(self._replies.fileno())
        if _HAS_KEEPER:
            self._child.wait()
        # A `sitecustomize` module may print first.
        if not any(line.endswith(_READY) for line in self._replies):
            last_words = self.last_words()
            self.close()
            raise ToolchainError(f"{sys.executable} did not start as a worker for the compilers{last_words}")
        self._id: int = pickle.load(self._replies)

    def ask(self, request: bytes) -> _Answer | int:
        """The answer, or else the status with which the worker has ended."""
        with suppress(OSError):
            self._log.seek(0)
            self._log.truncate()
        try:
            with suppress(OSError):
                self._requests.write(request)
                self._requests.flush()
            return cast(_Answer | int, pickle.load(self._replies))
        except (OSError, EOFError, pickle.UnpicklingError):
            self._hang_up()
            return self._child.wait()
        except BaseException:
            # After Ctrl-C, the answer to this request would be taken for the answer to the next.
            with suppress(OSError):
                os.kill(self._id, getattr(signal, "SIGKILL", signal.SIGTERM))
            self.close()
            raise

    def has_ended(self) -> bool:
        """This is for an idle worker, whose only possible reply is its exit status."""
        if not _HAS_KEEPER:
            return self._child.poll() is not None
        return self._is_cut_off() or _is_readable(self._replies, 0)

    def _is_cut_off(self) -> bool:
        """A program that becomes a daemon closes every descriptor, and may then reuse the numbers."""
        try:
            return not os.path.samestat(self._pipe, os.fstat(self._replies.fileno()))
        except OSError:
            return True

    def last_words(self) -> str:
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        return ":\n" + "\n".join(lines[:_QUOTED_LINES]) if lines else ""

    def _hang_up(self) -> None:
        with suppress(OSError):
            self._requests.close()
        self._replies.close()

    def close(self) -> None:
        """A worker that has a keeper ends when its pipe is closed."""
        if not self._replies.closed and self._is_cut_off():
            _cut_off.append(self)
            return
        self._child.kill()
        self._child.wait()
        self._hang_up()
        self._log.close()


# Taking a worker from a list is atomic, so there is no lock that a fork could leave held.
_idle: defaultdict[Variables, list[_Worker]] = defaultdict(list)
# Collecting one of these would close descriptors that are no longer its own.
_cut_off: list[_Worker] = []
_retiring = threading.Event()


def call_in_worker(crash: str, function: Callable[..., T], *arguments: object, variables: Variables = ()) -> T:
    """Returns or raises what `function` does. If the worker dies, this raises a `CrashError` that starts with `crash`.

    The worker keeps the folder and environment that it started with, so the arguments must say all that matters.
    """
    if not _can_start():
        return function(*arguments)
    request = pickle.dumps((function, arguments))
    result, problem, _ = _ask(request, crash, variables)
    if problem is not None:
        raise problem
    return cast(T, result)


def rehearse(crash: str, function: Callable[..., object], *arguments: object, variables: Variables = ()) -> None:
    """Tries in the worker what this process is about to do itself, and raises only if that crashes.

    This is for a driver's compiler, whose result is of no use in another process. Any other failure either happens
    again here, where it is reported, or is the worker's alone, such as a GPU that admits only one process.
    """
    if _can_start() and os.environ.get("SAREKC_REHEARSE") != "0":
        try:
            call_in_worker(crash, function, *arguments, variables=variables)
        except CrashError:
            raise
        except Exception:
            return


def _can_start() -> bool:
    """In a frozen application, or one that embeds Python, `sys.executable` would start the application again."""
    return Path(sys.executable or "").name.lower().startswith(("python", "pypy"))


def _ask(request: bytes, crash: str, variables: Variables) -> _Answer:
    while True:
        reused = _take_idle(_idle[variables])
        try:
            worker = reused or _Worker(variables)
        except OSError as problem:
            raise ToolchainError(f"cannot start a worker for the compilers: {problem}") from problem
        reply = worker.ask(request)
        if isinstance(reply, _Answer):
            if reply.is_last:
                worker.close()
            else:
                _idle[variables].append(worker)
            return reply
        last_words = worker.last_words()
        worker.close()
        # A worker may retire just as a request is on its way.
        if reply != 0 or not reused:
            raise CrashError(crash, reply, last_words)


def _take_idle(workers: list[_Worker]) -> _Worker | None:
    with suppress(IndexError):
        while (worker := workers.pop()).has_ended():
            worker.close()
        return worker
    return None


@atexit.register
def stop_workers() -> None:
    """In the child of a fork, this closes only the child's ends of the pipes, so the parent keeps its workers."""
    for workers in list(_idle.values()):
        while workers:
            workers.pop().close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=stop_workers)


def retire() -> None:
    """In a worker, makes this call its last. It is for a function that holds memory which it cannot give back."""
    _retiring.set()


def serve() -> None:
    """The worker's side. It ends when the other process closes its pipe, or has long asked for nothing."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    replies = os.fdopen(os.dup(1), "wb")
    # What a compiler prints must not land among the replies.
    os.dup2(2, 1)
    reply = _READY + pickle.dumps(os.getpid())
    with suppress(EOFError, BrokenPipeError):
        while True:
            replies.write(reply)
            replies.flush()
            # Windows cannot wait for a pipe with a time limit.
            if sys.platform != "win32" and not _is_readable(sys.stdin.buffer, _IDLE_SECONDS):
                break
            function, arguments = pickle.load(sys.stdin.buffer)
            try:
                reply = pickle.dumps(_Answer(function(*arguments), None, _retiring.is_set()))
            except Exception as problem:
                reply = pickle.dumps(_Answer(None, problem, _retiring.is_set()))
    # A driver's exit handlers could crash or hang, and there is nothing to save.
    os._exit(0)

"""Calls functions in a worker process, so that a crash in an external compiler cannot kill this process.

A worker starts on first use, and serves later calls until it exits. Threads that call concurrently each get their own.
It is a fresh Python interpreter that imports only the function's module. `multiprocessing` is not used, because it
would either fork a process that has drivers loaded or run the user's main module again.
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
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar, cast

from sarekc.runtime.errors import CrashError, ToolchainError

T = TypeVar("T")

_START = "import sys; sys.path[:] = sys.argv[1:]; from sarekc.runtime.worker import serve; serve()"
# A caller that waits for all its children would wait forever for a worker. The worker is therefore the child of a
# *keeper* process, which is detached by a double fork. The keeper sends the worker's exit status as the last reply.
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
# A worker with a driver loaded uses hundreds of megabytes, so it exits when it has been idle for this long.
_IDLE_SECONDS = 30.0
_WATCH_SECONDS = 0.1

TIMED_OUT = 124
"""The exit status of a worker that `watched` has ended."""

Variables = tuple[tuple[str, str], ...]
"""Extra environment variables, for a driver that reads them when it loads. Each set has its own workers."""


class _Answer(NamedTuple):
    result: Any
    problem: Exception | None
    is_last: bool


def _open_log() -> IO[bytes]:
    """Opens a log for the worker's stderr. Unlike an unread pipe, a file cannot block it. The log is optional."""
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
        # This package may have been found through a relative entry of `sys.path`, which a `chdir` has invalidated.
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
            stderr_excerpt = self.stderr_excerpt()
            self.close()
            raise ToolchainError(f"{sys.executable} did not start as a worker for the compilers{stderr_excerpt}")
        self._id: int = pickle.load(self._replies)

    def ask(self, request: bytes) -> _Answer | int:
        """Sends a request, and returns the answer, or the exit status if the worker has died."""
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
            # After Ctrl-C, the answer to this request would be mistaken for the answer to the next.
            self.kill()
            self.close()
            raise

    def kill(self) -> None:
        with suppress(OSError):
            os.kill(self._id, getattr(signal, "SIGKILL", signal.SIGTERM))

    def has_ended(self) -> bool:
        """Tests whether an idle worker has exited. The only thing that it can send is its exit status."""
        if not _HAS_KEEPER:
            return self._child.poll() is not None
        return self._is_cut_off() or _is_readable(self._replies, 0)

    def _is_cut_off(self) -> bool:
        """Tests whether the pipe is gone. A program that daemonises closes all descriptors, and may reuse them."""
        try:
            return not os.path.samestat(self._pipe, os.fstat(self._replies.fileno()))
        except OSError:
            return True

    def stderr_excerpt(self) -> str:
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        return ":\n" + "\n".join(lines[:_QUOTED_LINES]) if lines else ""

    def _hang_up(self) -> None:
        with suppress(OSError):
            self._requests.close()
        self._replies.close()

    def close(self) -> None:
        """Stops the worker. One that has a keeper exits when its pipe is closed."""
        if not self._replies.closed and self._is_cut_off():
            _cut_off.append(self)
            return
        self._child.kill()
        self._child.wait()
        self._hang_up()
        self._log.close()


# Taking a worker from a list is atomic, so there is no lock that a fork could leave held.
_idle: defaultdict[Variables, list[_Worker]] = defaultdict(list)
# Workers whose pipes are gone. Garbage-collecting one would close descriptors that now belong to something else.
_cut_off: list[_Worker] = []
_retiring = threading.Event()
_staying = threading.Event()


def call_in_worker(crash: str, function: Callable[..., T], *arguments: object, variables: Variables = ()) -> T:
    """Calls `function` in a worker, and returns its result or raises its exception.

    If the worker dies, this raises a `CrashError` whose message starts with `crash`. The worker keeps the working
    directory and environment that it started with, so the function must not depend on them.
    """
    if not _can_start():
        return function(*arguments)
    request = pickle.dumps((function, arguments))
    result, problem, _ = _ask(request, crash, variables)
    if problem is not None:
        raise problem
    return cast(T, result)


def rehearse(crash: str, function: Callable[..., object], *arguments: object, variables: Variables = ()) -> None:
    """Does a trial compilation: runs in the worker what this process is about to do, and raises only if it crashes.

    This is for a driver's compiler, whose result cannot be used in another process. Other failures are ignored. They
    either recur in this process, which reports them, or affect only the worker, as with a GPU that allows only one
    process.
    """
    if _can_start() and os.environ.get("SAREKC_REHEARSE") != "0":
        try:
            call_in_worker(crash, function, *arguments, variables=variables)
        except CrashError:
            raise
        except Exception:
            return


class DedicatedWorker:
    """One worker that keeps its state between calls, however long it is idle. It starts with the first call.

    One thread at a time may `call` or `close`, and any may `kill`. It is not replaced when it dies.
    """

    def __init__(self) -> None:
        self._worker: _Worker | None = None
        self._is_killed = False

    def call(self, crash: str, limit: float, function: Callable[[], T]) -> T:
        """As `call_in_worker`. The worker ends itself after `limit` seconds, even if this process has been killed."""
        if self._worker is None:
            self._worker = _start(())
        if self._is_killed:
            self._worker.kill()
        reply = self._worker.ask(pickle.dumps((_serve_dedicated, (os.getpid(), limit, function))))
        if not isinstance(reply, _Answer):
            raise CrashError(crash, reply, self._worker.stderr_excerpt())
        if reply.problem is not None:
            raise reply.problem
        return cast(T, reply.result)

    def has_ended(self) -> bool:
        """Tests whether it has died since its last call."""
        return self._is_killed or (self._worker is not None and self._worker.has_ended())

    def kill(self) -> None:
        """Ends the call in progress, which then raises `CrashError`."""
        self._is_killed = True
        if self._worker:
            self._worker.kill()

    def close(self) -> None:
        if self._worker:
            self._worker.close()


def _serve_dedicated(caller: int, limit: float, function: Callable[[], T]) -> T:
    _staying.set()
    with watched(caller, limit):
        return function()


def _start(variables: Variables) -> _Worker:
    try:
        return _Worker(variables)
    except OSError as problem:
        raise ToolchainError(f"cannot start a worker for the compilers: {problem}") from problem


def _can_start() -> bool:
    """Tests whether `sys.executable` is Python. In a frozen or embedding application it is the application itself."""
    return Path(sys.executable or "").name.lower().startswith(("python", "pypy"))


def _ask(request: bytes, crash: str, variables: Variables) -> _Answer:
    while True:
        reused = _take_idle(_idle[variables])
        worker = reused or _start(variables)
        reply = worker.ask(request)
        if isinstance(reply, _Answer):
            if reply.is_last:
                worker.close()
            else:
                _idle[variables].append(worker)
            return reply
        stderr_excerpt = worker.stderr_excerpt()
        worker.close()
        # An idle worker may exit just as a request is sent, in which case the request is retried.
        if reply != 0 or not reused:
            raise CrashError(crash, reply, stderr_excerpt)


def _take_idle(workers: list[_Worker]) -> _Worker | None:
    with suppress(IndexError):
        while (worker := workers.pop()).has_ended():
            worker.close()
        return worker
    return None


@atexit.register
def stop_workers() -> None:
    """Stops the idle workers. In a forked child it closes only the child's pipe ends, so the parent keeps them."""
    for workers in list(_idle.values()):
        while workers:
            workers.pop().close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=stop_workers)


def retire() -> None:
    """Makes the worker exit after the current call. This is for a function that holds memory which it cannot free."""
    _retiring.set()


@contextmanager
def watched(caller: int, limit: float) -> Iterator[None]:
    """Ends the worker after `limit` seconds, or once its caller has been killed. Nothing less stops a kernel."""
    is_done, deadline = threading.Event(), time.monotonic() + limit

    def watch() -> None:
        while not is_done.wait(_WATCH_SECONDS):
            # The caller sends nothing while it waits, so readable input means that the pipe has closed.
            is_orphan = sys.platform != "win32" and _is_readable(sys.stdin.buffer, 0)
            if is_orphan or time.monotonic() > deadline:
                os._exit(TIMED_OUT)

    watcher = threading.Thread(target=watch, daemon=True)
    # An application that embeds Python has no workers, and makes the call itself.
    if os.getpid() != caller:
        watcher.start()
    try:
        yield
    finally:
        is_done.set()
        if watcher.is_alive():
            watcher.join()


def serve() -> None:
    """Runs the worker's main loop, until the other process closes the pipe or the idle timeout passes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    replies = os.fdopen(os.dup(1), "wb")
    # Redirect stdout, so that a compiler's output does not corrupt the replies.
    os.dup2(2, 1)
    reply = _READY + pickle.dumps(os.getpid())
    with suppress(EOFError, BrokenPipeError):
        while True:
            replies.write(reply)
            replies.flush()
            # Windows cannot wait on a pipe with a timeout.
            if sys.platform != "win32" and not _staying.is_set() and not _is_readable(sys.stdin.buffer, _IDLE_SECONDS):
                break
            function, arguments = pickle.load(sys.stdin.buffer)
            try:
                reply = pickle.dumps(_Answer(function(*arguments), None, _retiring.is_set()))
            except Exception as problem:
                reply = pickle.dumps(_Answer(None, problem, _retiring.is_set()))
    # Skip the exit handlers, because a driver's could crash or hang, and there is nothing to save.
    os._exit(0)

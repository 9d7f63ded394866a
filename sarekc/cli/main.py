"""The entry point. Whatever happens below it ends in an exit status, never in a traceback."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence

from sarekc.stack import is_job_running, on_deep_stack

_INTERRUPTED = 130
_DRIVER_COMMANDS = frozenset({"run", "verify", "devices"})


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        if arguments is None:
            _read_paths_as_utf8()
            _collect_rarely()
        _prepare_streams()
        if arguments is None and sys.platform == "linux" and not _DRIVER_COMMANDS.isdisjoint(sys.argv[1:2]):
            from sarekc.cli.supervisor import supervise

            if (status := supervise(sys.argv[1:])) is not None:
                return int(status)
        return _run_command(list(sys.argv[1:] if arguments is None else arguments))
    except KeyboardInterrupt:
        if arguments is None and is_job_running():
            # The job may hold the lock of a standard stream, and then Python would abort on its way out.
            os._exit(_INTERRUPTED)
        return _INTERRUPTED
    finally:
        _abandon_broken_streams()


def _run_command(arguments: list[str]) -> int:
    # Imported here, so that Ctrl-C is also handled while the compiler is being loaded.
    from sarekc.cli.failures import report_failure
    from sarekc.cli.group import dispatch

    try:
        return int(on_deep_stack(dispatch)(arguments))
    except MemoryError as problem:
        return int(report_failure(problem))


def _read_paths_as_utf8() -> None:
    """Restarts Python in UTF-8 mode if a file name needs it.

    File names reach the output, so the locale must not decide how they are decoded, and Python fixes that as it starts.
    """
    if sys.getfilesystemencoding() != "utf-8" and not all(argument.isascii() for argument in sys.argv[1:]):
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])


def _collect_rarely() -> None:
    """Tunes the garbage collector.

    A compilation keeps nearly all that it allocates, so collecting during it, or at exit, only costs time.
    """
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)


def _prepare_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def _abandon_broken_streams() -> None:
    """Redirects a broken output stream to the null device.

    Python flushes it again at exit, and would otherwise complain and change the exit status.
    """
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())

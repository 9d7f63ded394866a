"""Runs the rest of a command in a child process, so that a crash in a driver becomes a message and exit status 3.

A driver's compiler runs in the process that owns the device, sometimes as late as the launch, so the whole command must
be isolated. This works only on Linux: Windows cannot fork, and on macOS a forked child cannot use the GPU.
"""

import ctypes
import os
import signal
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise

_PR_SET_PDEATHSIG = 1
_CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGTRAP)


def supervise(arguments: Sequence[str]) -> int | None:
    """Forks. The child gets None immediately, and the parent gets the exit status when the child has finished."""
    # A caller may have left this signal ignored, which would discard the child's status.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    is_interruptible = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if (child := os.fork()) == 0:
        # Killing the command must also stop a kernel that never ends.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        # A crash of this process is reported by its parent, so it needs no trial compilations.
        os.environ["SAREKC_REHEARSE"] = "0"
        if is_interruptible:
            signal.signal(signal.SIGINT, _interrupt_once)
        return None

    def pass_on(number: int, _frame: object) -> None:
        with suppress(ProcessLookupError):
            os.kill(child, number)

    signal.signal(signal.SIGINT, pass_on)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if -status in _CRASHES:
        return _report_crash(status, arguments)
    return status if status >= 0 else 128 - status


def _interrupt_once(_number: int, _frame: object) -> None:
    """Handles only the first Ctrl-C. From a terminal it arrives twice: directly, and through the parent."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    raise KeyboardInterrupt


def _report_crash(status: int, arguments: Sequence[str]) -> int:
    from sarekc.cli.failures import Status, report_message
    from sarekc.runtime.errors import CrashError

    as_json = "--diagnostics=json" in arguments or ("--diagnostics", "json") in pairwise(arguments)
    hint = "a kernel's stray access can also do this; `--device interp` finds those"
    report_message(
        "error", "toolchain", str(CrashError("a driver or its compiler crashed", status)), hint, as_json=as_json
    )
    return Status.TOOLCHAIN

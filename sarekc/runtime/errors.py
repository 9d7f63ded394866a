"""The exceptions for failures of compilers, devices and launches. A program's own run-time errors are `Fault`s."""

import signal
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sarekc.diagnostics.diagnostic import Note
    from sarekc.ir.nodes import Requirement


class ToolchainError(Exception):
    """A compiler or device is missing or has failed. `install` says how to install a missing one."""

    def __init__(self, message: str, install: str | None = None) -> None:
        super().__init__(message, install)
        self.message = message
        self.install = install

    def __str__(self) -> str:
        return self.message if self.install is None else f"{self.message}; install it with: {self.install}"


class CrashError(ToolchainError):
    """A process that was running an external compiler has died. `status` is negative for a signal, as in `Popen`."""

    def __init__(self, what: str, status: int, output: str = "") -> None:
        cause = signal.strsignal(-status) if status < 0 else None
        super().__init__(f"{what} ({cause or f'exit status {status}'}){output}")
        self.args = (what, status, output)


class UnsupportedError(ToolchainError):
    """The device works, but the kernel needs something that it lacks."""


class LaunchError(ValueError, TypeError):
    """The arguments or the shape of a launch are invalid. Nothing has run. `notes` may say where."""

    notes: "tuple[Note, ...]" = ()


class RequirementError(LaunchError):
    """The arguments break `requirement`, a `[@@requires]` attribute."""

    def __init__(self, message: str, requirement: "Requirement | None" = None) -> None:
        super().__init__(message)
        self.requirement = requirement

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """Only the message goes to another process, because IR cannot be pickled."""
        return type(self), self.args

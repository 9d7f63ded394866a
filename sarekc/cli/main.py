"""The entry point. Whatever happens below it ends in an exit status, never in a traceback."""

import io
import os
import sys
from collections.abc import Sequence

_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        _prepare_streams()
        # Imported here, so that Ctrl-C is also handled while the compiler is being loaded.
        from sarekc.cli.group import dispatch

        return int(dispatch(list(sys.argv[1:] if arguments is None else arguments)))
    except KeyboardInterrupt:
        return _INTERRUPTED
    finally:
        _abandon_broken_streams()


def _prepare_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def _abandon_broken_streams() -> None:
    """Python flushes them once more on its way out, and would complain and change the exit status."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())

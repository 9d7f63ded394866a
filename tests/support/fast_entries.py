"""Runs fast entries on the interpreter, which checks their accesses, alignments and races as no driver does."""

from contextlib import contextmanager
from unittest.mock import patch

from sarekc.runtime.interp import InterpreterDevice


class FastEntriesInterpreted(InterpreterDevice):
    """It is given a target's fast entries, and runs them as they are before that target's passes."""

    def __init__(self, target="cuda"):
        super().__init__()
        self.target = target


def device_for_fast_entries(executor, target="cuda"):
    """The executor's device, or in the interpreter's place one that runs the fast entries of `target`."""
    return executor.device if executor.target else FastEntriesInterpreted(target)


@contextmanager
def widening_eagerly():
    """Widens a kernel even where that would be slower, and at any size, so that small tests reach all of the pass."""
    with (
        patch("sarekc.passes.fast_entries.BUSY_GROUPS", 0),
        patch("sarekc.passes.fast_entries.SHORTEST_ROW", 0),
        patch("sarekc.passes.widen.interior.SHORTEST_ROW", 2),
        patch("sarekc.passes.widen._loss", lambda jam: None if jam.wide else "it has no wide access"),
    ):
        yield

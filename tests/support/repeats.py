"""Lets a run leave out the tests that have already passed on a machine with fewer tools.

    tests/bare-machine pytest --record-done FILE
    pytest --leave-out-done FILE

A test that found a tool missing, and passed all the same, may do more where that tool is present. So it is not
recorded. In this process, every missing tool is a `ToolchainError`. A child's errors cannot be seen, so it is judged
by its command line.
"""

import re
import subprocess
from pathlib import Path

import pytest

from sarekc.runtime.errors import ToolchainError

# The commands and scripts that use whichever devices or compilers are present.
SURVEYS = re.compile(r"\b(verify|devices|list_devices|list_compilers|demo|benchmarks)\b")


def pytest_addoption(parser):
    parser.addoption("--record-done", type=Path, metavar="FILE", help="Append the tests that need no second run.")
    parser.addoption("--leave-out-done", type=Path, metavar="FILE", help="Deselect the tests that FILE has.")


def pytest_configure(config):
    # The workers of pytest-xdist run the tests, and their controller only hears of them.
    if (path := config.getoption("record_done")) and not config.pluginmanager.has_plugin("dsession"):
        config.pluginmanager.register(Recorder(path.absolute()))


def pytest_collection_modifyitems(config, items):
    if path := config.getoption("leave_out_done"):
        done = set(path.read_text(encoding="utf-8").split("\n"))
        config.hook.pytest_deselected(items=[item for item in items if item.nodeid in done])
        items[:] = [item for item in items if item.nodeid not in done]


class Recorder:
    def __init__(self, path):
        self._path = path
        self._is_done = False

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item):
        # Syrupy would take the snapshot of a test that is left out for an unused one, and fail the run.
        self._is_done = "snapshot" not in item.fixturenames
        with pytest.MonkeyPatch.context() as patch:
            self._watch(patch, ToolchainError, lambda *_, **__: True)
            self._watch(patch, subprocess.Popen, lambda args, *_, **__: SURVEYS.search(str(args)))
            outcome = yield
        if self._is_done:
            with self._path.open("a", encoding="utf-8") as file:
                file.write(f"{item.nodeid}\n")
        return outcome

    def pytest_runtest_logreport(self, report):
        self._is_done &= report.passed

    def _watch(self, patch, class_, depends_on_machine):
        initialise = class_.__init__

        def watched(instance, *arguments, **keywords):
            self._is_done &= not depends_on_machine(*arguments, **keywords)
            initialise(instance, *arguments, **keywords)

        patch.setattr(class_, "__init__", watched)

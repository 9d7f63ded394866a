"""Implements `sarekc inspect --watch`, which makes the page again whenever a file that went into it changes."""

import gc
import signal
import time
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from stat import S_ISREG
from typing import NoReturn

import click

from sarekc.cli.console import bad, faint, good, say
from sarekc.cli.failures import explain, report_failure
from sarekc.cli.launching import Request
from sarekc.cli.program import analyse_file, with_tuning_files
from sarekc.cli.reporter import Reporter
from sarekc.diagnostics.render import harmless, render
from sarekc.driver import Analysed, OptionError
from sarekc.editing.files import EditedFiles
from sarekc.files import FileError, accessing, check_writable
from sarekc.inspector.live import LivePage
from sarekc.inspector.page import contents, no_contents
from sarekc.inspector.profile import Run
from sarekc.outputs.places import STANDARD_OUTPUT, check_apart
from sarekc.runtime.devices import require_numpy
from sarekc.runtime.errors import ToolchainError
from sarekc.stack import on_calling_thread

_SECONDS_BETWEEN_LOOKS = 0.1
# A run that takes longer than this no longer holds back the rest of the page.
_SLOW_RUN_SECONDS = 1.0


def _noted(paths: Iterable[str | Path]) -> EditedFiles:
    """Notes the state of some files. A compilation adds each path where it looks for a module, found or not."""
    files = EditedFiles({})
    for path in paths:
        files.exists(Path(path))
    return files


def _wait_for_change(inputs: EditedFiles) -> None:
    """Returns once the files have changed and then stood still, since an editor may save in several steps.

    Polling by path sees a save by renaming, and a file in a folder that does not exist yet, on any file system.
    """
    while not inputs.has_changed():
        time.sleep(_SECONDS_BETWEEN_LOOKS)
    while inputs.has_changed():
        inputs = _noted(inputs.seen)
        time.sleep(_SECONDS_BETWEEN_LOOKS)


class _Superseded(Exception):
    """A file changed during a run, whose profile is then of no use."""


class Watcher:
    """Watches until it is interrupted. It stops by itself only for what no save can mend, such as a missing package."""

    def __init__(self, request: Request, reporter: Reporter, output: Path) -> None:
        with accessing("read", request.file):
            if request.file == "-" or not S_ISREG(Path(request.file).stat().st_mode):
                raise OptionError("--watch needs FILE to be a file that can be read again")
        if output == STANDARD_OUTPUT or (output.exists() and not output.is_file()):
            raise OptionError("--watch needs OUT to be a file that a browser can open")
        check_writable(output)
        if request.words:
            require_numpy()
        self._request, self._reporter, self._page = request, reporter, LivePage(output)
        self._tuning_files = click.get_current_context().params["tuning"]
        self._contents = no_contents(request.file)
        self._has_shown = False

    def run(self) -> NoReturn:
        with closing(self._page):
            while True:
                inputs = _noted([self._request.file, *self._tuning_files, *self._request.array_files])
                self._page.set_updating(True)
                with suppress(_Superseded):
                    self._update(inputs)
                    self._page.set_updating(False)
                # The command line turns automatic collection nearly off.
                gc.collect()
                _wait_for_change(inputs)

    def _update(self, inputs: EditedFiles) -> None:
        reporter, before, failures = self._reporter.renewed(), self._contents, []
        run = None
        try:
            with suppress(click.exceptions.Exit), reporter.carrying_on():
                options = replace(with_tuning_files(self._request.options, self._tuning_files), files=inputs)
                analysed = analyse_file(self._request.file, options, reporter)
                reporter.stop_on_errors()
                run = self._run(analysed, inputs) if self._request.words else None
                self._contents = contents(analysed, run)
        except (_Superseded, ToolchainError, BrokenPipeError):
            raise
        except Exception as problem:
            report_failure(problem, as_json=reporter.as_json)
            _, _, message, hint = explain(problem)
            failures.append(harmless(message) + (f"\n  hint: {harmless(hint)}" if hint else ""))
        errors = [*(render(each) for each in reporter.reported if each.severity == "error"), *failures]
        reporter.report([run.fault] if run and run.fault else [])
        if self._show(inputs, errors, is_outdated=self._contents is before and bool(before.main)):
            outcome = bad("has errors") if errors else bad("faulted") if run and run.fault else good("is current")
            say(f"{faint(time.strftime('%H:%M:%S'))} {self._contents.name} {outcome}")

    def _run(self, analysed: Analysed, inputs: EditedFiles) -> Run:
        from sarekc.cli.profiling import profiled_run

        start = last_look = time.monotonic()

        def meanwhile(run: Run) -> None:
            nonlocal last_look
            if (now := time.monotonic()) - last_look < _SECONDS_BETWEEN_LOOKS:
                return
            if inputs.has_changed():
                raise _Superseded
            if last_look - start < _SLOW_RUN_SECONDS <= now - start:
                self._contents = contents(analysed, run)
                self._show(inputs)
            last_look = now

        return profiled_run(self._request, analysed, meanwhile)

    def _show(self, inputs: EditedFiles, errors: Sequence[str] = (), *, is_outdated: bool = False) -> bool:
        """Returns whether the page could be written."""
        check_apart([self._page.path, self._page.script], map(str, inputs.seen))
        try:
            self._page.show(self._contents, errors, is_outdated=is_outdated)
        except FileError as problem:
            report_failure(problem, as_json=self._reporter.as_json)
            return False
        if not self._has_shown:
            self._has_shown = True
            # There is now a script to delete, so a request to terminate must unwind as Ctrl-C does.
            on_calling_thread(signal.signal)(signal.SIGTERM, signal.default_int_handler)
            say(f"Open {self._page.path.absolute().as_uri()} in a browser. Ctrl-C stops watching.")
        return True

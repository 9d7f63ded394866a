"""The run that `inspect` makes when it is given values."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import PurePath

from sarekc.cli.launching import Progress, Request
from sarekc.driver import Analysed
from sarekc.inspector.profile import Run
from sarekc.interpreter.fault import Fault
from sarekc.runtime.interp import InterpreterDevice
from sarekc.verification.selection import instance_for, selected


def profiled_run(request: Request, analysed: Analysed, meanwhile: Callable[[Run], None] = lambda _: None) -> Run:
    """Runs the call as `run --profile` does. `meanwhile` is called as it goes on, and may raise to abandon it."""
    trial = request.trial(analysed, instance_for(selected(analysed), request.words))
    words = [(key, PurePath(text).name if text in request.array_files else text) for key, text in request.words]
    with Progress(prints_to_error=True).watching(replace(request.settings, profile=True)) as settings:

        def on_progress(done: int, blocks: int) -> None:
            meanwhile(run)
            if settings.on_progress is not None:
                settings.on_progress(done, blocks)

        interpreter = InterpreterDevice(replace(settings, on_progress=on_progress))
        run = Run(trial.item.name, words, trial.launches(interpreter))
        try:
            trial.run(interpreter)
        except Fault as fault:
            run = replace(run, fault=fault.diagnostic)
    return replace(run, profiles=interpreter.profiles, is_over=True)

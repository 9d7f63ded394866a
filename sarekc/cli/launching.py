"""What the commands that run a program share: their options, and reports of the interpreter's progress and faults."""

from __future__ import annotations

import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, wraps
from typing import TYPE_CHECKING, Any

import click

from sarekc.cli.console import faint, is_terminal, say
from sarekc.cli.inputs import FILE
from sarekc.cli.parameters import Assignment, Shape
from sarekc.cli.program import Command, analyse_file, program_options, warp_size_option
from sarekc.cli.reporter import Reporter
from sarekc.driver import Analysed, OptionError, Options
from sarekc.frozen import frozen
from sarekc.interpreter.fault import Fault
from sarekc.interpreter.settings import DEFAULT_MAX_STEPS, Settings
from sarekc.ir import nodes as ir
from sarekc.runtime.devices import DEVICE_NAMES, require_numpy
from sarekc.stack import on_calling_thread

if TYPE_CHECKING:
    from sarekc.verification.inputs import Item, Words
    from sarekc.verification.trial import Trial

_QUIET_SECONDS = 1.0
_BAR_WIDTH = 24


def complete_device(_context: click.Context, _option: click.Parameter, start: str) -> list[str]:
    return [name for name in DEVICE_NAMES if name.startswith(start)]


def _check_tolerance(_context: click.Context, _option: click.Parameter, value: float | None) -> float | None:
    if value is not None and not 0 <= value < float("inf"):
        raise click.BadParameter(f"a tolerance is a number from 0 up, not {value}")
    return value


def split_names(_context: click.Context, _option: click.Parameter, given: Sequence[str]) -> list[str]:
    """Merges a repeated option whose values are names with commas between."""
    return list(dict.fromkeys(name for names in given for name in names.split(",")))


trap_nan_option = click.option(
    "--trap-nan", is_flag=True, help="The interpreter stops at the first operation that makes a NaN from numbers."
)


def comparison_options(command: Command) -> Command:
    """Adds the options that say when two results agree: `rtol`, `atol` and `unordered`."""
    tolerance = partial(click.option, type=float, callback=_check_tolerance)
    options = (
        tolerance("--rtol", metavar="R", help="Relative tolerance (float32: 1e-4)."),
        tolerance("--atol", metavar="A", help="Absolute tolerance (float32: 1e-6)."),
        click.option(
            "--unordered",
            multiple=True,
            callback=split_names,
            metavar="NAME",
            help="Compare this vector in any order. Repeatable.",
        ),
    )
    for option in reversed(options):
        command = option(command)
    return command


_REQUEST_OPTIONS = (
    click.argument("file", type=FILE),
    click.argument("words", nargs=-1, type=Assignment(), metavar="[NAME=VALUE]..."),
    click.option("--grid", type=Shape(is_block=False), help="The number of blocks, in place of the kernel's own."),
    click.option("--seed", type=click.IntRange(min=0), default=0, metavar="N", help="For random:N (0)."),
    warp_size_option(help="For interp and cpu (32)."),
    click.option(
        "--max-steps",
        type=click.IntRange(min=1),
        default=DEFAULT_MAX_STEPS,
        metavar="N",
        help=f"The interpreter stops a thread after this many steps ({DEFAULT_MAX_STEPS}).",
    ),
    click.option("--no-race-check", is_flag=True, help="The interpreter does not look for races, and is faster."),
)


@frozen
class Request:
    """The parsed arguments of a command that runs a program. `warp_size` is None unless the user chose one."""

    file: str
    words: Sequence[tuple[str, str]]
    seed: int
    grid: ir.Shape | None
    block: ir.Shape | None
    warp_size: int | None
    settings: Settings
    options: Options

    @property
    def array_files(self) -> list[str]:
        """The paths among the values. If there are any values, this needs NumPy."""
        if not self.words:
            return []
        from sarekc.verification.inputs import is_array_file

        return [text for _, text in self.words if is_array_file(text)]

    def check_warp_size(self, device_name: str) -> None:
        if self.warp_size and device_name.partition(":")[0] not in ("interp", "cpu"):
            raise OptionError(f"--warp-size is for the interpreter and cpu, not for {device_name}")

    def analyse(self, reporter: Reporter) -> Analysed:
        """Also checks that NumPy is installed, so that the modules that need it can then be imported."""
        analysed = analyse_file(self.file, self.options, reporter)
        reporter.stop_on_errors()
        require_numpy()
        return analysed

    def trial(self, analysed: Analysed, item: Item, more_words: Words = ()) -> Trial:
        from sarekc.verification.trial import Trial

        return Trial(analysed, item, [*self.words, *more_words], self.seed, self.grid, self.block)


def request_options(command: Command) -> Command:
    """Adds FILE, the values and the launch options to a command, which receives `request` and `reporter`."""

    @wraps(command)
    def call(options: Options, reporter: Reporter, **given: Any) -> None:
        warp_size = given.pop("warp_size")
        settings = Settings(check_races=not given.pop("no_race_check"), max_steps=given.pop("max_steps"))
        settings = replace(settings, warp_size=warp_size or settings.warp_size)
        options = replace(options, warp_size=settings.warp_size)
        block = click.get_current_context().params["block"]
        file, words, seed, grid = (given.pop(name) for name in ("file", "words", "seed", "grid"))
        request = Request(file, words, seed, grid, block, warp_size, settings, options)
        try:
            command(request=request, reporter=reporter, **given)
        except Fault as fault:
            reporter.report([fault.diagnostic])

    decorated = program_options(call)
    for option in reversed(_REQUEST_OPTIONS):
        decorated = option(decorated)
    return decorated


def launch_options(command: Command) -> Command:
    """Is `request_options` for a command that may use a device, where a call takes fast entries by default."""

    @click.option("--no-optimise", is_flag=True, help="Use only the portable entries, and no fast ones.")
    @wraps(command)
    def call(request: Request, no_optimise: bool, **given: Any) -> None:
        command(request=replace(request, options=replace(request.options, optimise=not no_optimise)), **given)

    return request_options(call)


@contextmanager
def killed_by_ctrl_c() -> Iterator[None]:
    """Lets Ctrl-C kill the process. Python cannot handle a signal while a driver waits for a kernel that never ends."""
    handler, set_handler = signal.getsignal(signal.SIGINT), on_calling_thread(signal.signal)
    if callable(handler):
        set_handler(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        set_handler(signal.SIGINT, handler)


class Progress:
    """A progress bar for the interpreter. It is shown only on a terminal, and not for a short run."""

    def __init__(self, *, prints_to_error: bool = False) -> None:
        self._prints_to_error = prints_to_error
        self._start = time.monotonic()
        self._is_shown = False

    @contextmanager
    def watching(self, settings: Settings) -> Iterator[Settings]:
        on_progress: Callable[[int, int], None] | None = self._show if is_terminal(sys.stderr) else None
        try:
            yield replace(settings, on_print=self._print, on_progress=on_progress)
        finally:
            self.clear()

    def clear(self) -> None:
        if self._is_shown:
            self._is_shown = False
            click.echo("\r\x1b[K", nl=False, err=True, color=True)

    def _show(self, done: int, blocks: int) -> None:
        if (seconds := time.monotonic() - self._start) >= _QUIET_SECONDS:
            self.clear()
            bar = ("#" * (_BAR_WIDTH * done // max(blocks, 1))).ljust(_BAR_WIDTH, ".")
            self._is_shown = True
            say(faint(f"interpreting [{bar}] {done:,}/{blocks:,} blocks, {seconds:.0f} s"), to_error=True, end="")

    def _print(self, text: str) -> None:
        self.clear()
        say(text, to_error=self._prints_to_error, end="")

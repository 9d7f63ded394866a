"""What the commands that compile a program share: their options, and analysing FILE."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, wraps
from pathlib import Path
from typing import Any

import click

from sarekc import driver
from sarekc.cli.inputs import read_file
from sarekc.cli.parameters import Assignment, OutputPath, Shape, Words, merge_words
from sarekc.cli.reporter import Reporter, diagnostics_option, reporting
from sarekc.files import accessing
from sarekc.ir.operators import SIMULATED_WARP_SIZES, WIDEST_WARP
from sarekc.ir.target import DEFAULT_BLOCK, BoundsMode, FloatMode, target_names, target_words

Command = Callable[..., None]

PATH = OutputPath()
FOLDER = click.Path(file_okay=False, readable=False, path_type=Path)


def _check_warp_size(_context: click.Context, _option: click.Parameter, width: int | None) -> int | None:
    if width is not None and width not in SIMULATED_WARP_SIZES:
        raise click.BadParameter(f"a warp has a power of two from 1 to {WIDEST_WARP} lanes, not {width}")
    return width


target_option = click.option(
    "-t",
    "--target",
    "targets",
    type=Words(target_words()),
    multiple=True,
    callback=merge_words,
    metavar="T,...",
    help=f"{', '.join(target_names())} or all, which means the first four; glsl means vulkan. Repeatable.",
)
warp_size_option = partial(click.option, "--warp-size", type=int, callback=_check_warp_size, metavar="W")
prefix_option = click.option("--prefix", default="", help="Put TEXT before every entry name.")


def target_options(command: Command) -> Command:
    """Adds `--target` and `--warp-size`, which `program_options` puts in the options."""
    return target_option(warp_size_option("simulated_warp_size", help="The lanes of a warp on cpu (32).")(command))


_PROGRAM_OPTIONS = (
    click.option("-k", "--kernel", metavar="NAME", help="Only this kernel or pipeline."),
    click.option(
        "-D",
        "defines",
        type=Assignment(),
        multiple=True,
        help="Replace a top-level constant or type alias of FILE, or a module's, as Module.name.",
    ),
    click.option(
        "--tuning",
        type=click.Path(dir_okay=False, readable=False),
        multiple=True,
        metavar="FILE",
        help="Take -D values from a file that `sarekc tune` wrote. A later file wins, and a -D wins over all.",
    ),
    click.option("-I", "include_dirs", type=FOLDER, multiple=True, metavar="DIR", help="Also look for modules here."),
    click.option("--block", type=Shape(is_block=True), help="The block shape, where a kernel states none (256)."),
    click.option(
        "--fp",
        type=click.Choice([mode.value for mode in FloatMode]),
        default=FloatMode.CONTRACT.value,
        help="Float arithmetic: as written; fusing multiply and add (the default); or approximate.",
    ),
    click.option(
        "--bounds",
        type=click.Choice([mode.value for mode in BoundsMode]),
        default=BoundsMode.EDGE.value,
        help="Guard no access; those by a thread's global id (the default); or every one.",
    ),
    click.option("--no-fuse", is_flag=True, help="Keep every launch of a pipeline apart."),
    click.option("--debug", is_flag=True, help="Put assert and printf into generated code."),
    click.option("--werror", is_flag=True, help="Treat warnings as errors."),
    diagnostics_option,
)


def program_options(command: Command) -> Command:
    """Adds the shared options. The command gets them as `options` and `reporter`, and fails if that saw an error."""

    @wraps(command)
    def call(**given: Any) -> None:
        with reporting(given.pop("diagnostics"), werror=given.pop("werror")) as reporter:
            options = driver.Options(
                defines=dict(given.pop("defines")),
                include_dirs=given.pop("include_dirs"),
                fp=FloatMode(given.pop("fp")),
                bounds=BoundsMode(given.pop("bounds")),
                block=given.pop("block") or DEFAULT_BLOCK,
                kernel=given.pop("kernel"),
                fuse=not given.pop("no_fuse"),
                debug=given.pop("debug"),
                prefix=given.pop("prefix", ""),
                line_directives=given.pop("line_directives", False),
                optimise=given.pop("optimise", False),
                targets=given.pop("targets", ()),
            )
            options = with_warp_size(options, given.pop("simulated_warp_size", None))
            options = with_tuning_files(options, given.pop("tuning"))
            with reporter.carrying_on():
                command(options=options, reporter=reporter, **given)

    for option in reversed(_PROGRAM_OPTIONS):
        call = option(call)
    return call


def with_warp_size(options: driver.Options, width: int | None) -> driver.Options:
    """Applies `--warp-size` where nothing is run, so that it can only be meant for a target."""
    if width is None:
        return options
    from sarekc.backends.target import target_named

    if not any(target_named(target).simulates_warps for target in options.targets):
        raise driver.OptionError("--warp-size needs --target cpu; on a GPU, a kernel asks for a width with [@@warp n]")
    return replace(options, warp_size=width)


def with_tuning_files(options: driver.Options, paths: Sequence[str]) -> driver.Options:
    """Reads the files. Their values replace any that the options have from an earlier reading."""
    if not paths:
        return options
    from sarekc.tuning import read_tuning, with_tuning

    files = []
    for path in paths:
        with accessing("read", path):
            files.append((path, read_tuning(path)))
    own = {name: text for name, text in options.defines.items() if name not in options.tuned}
    return with_tuning(replace(options, defines=own), files)


def analyse_file(file: str, options: driver.Options, reporter: Reporter) -> driver.Analysed:
    """Reports the warnings, and raises the errors."""
    return reported(driver.analyse(read_file(file), options), reporter)


def reported(analysed: driver.Analysed, reporter: Reporter) -> driver.Analysed:
    """A tuning file counts as an import, so a depfile lists it and no output may overwrite it."""
    analysed.imports += tuple(dict.fromkeys(click.get_current_context().params["tuning"]))
    reporter.report(analysed.warnings)
    return analysed

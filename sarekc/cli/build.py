"""`sarekc build`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import click

from sarekc.cli.console import say_bytes, say_diff
from sarekc.cli.failures import Status, report_message
from sarekc.cli.inputs import files_argument
from sarekc.cli.parameters import Words, merge_words
from sarekc.cli.program import (
    FOLDER,
    PATH,
    analyse_file,
    prefix_option,
    program_options,
    target_options,
)
from sarekc.cli.reporter import Reporter
from sarekc.driver import Analysed, OptionError, Options
from sarekc.files import holds, write_files
from sarekc.ir.target import described_targets
from sarekc.outputs import places
from sarekc.outputs.artifacts import Compilation, Kind, targets_for


@click.command()
@files_argument
@target_options
@click.option("-o", "--output", type=PATH, help="The one output; - is standard output.")
@click.option("--out-dir", type=FOLDER, metavar="DIR", help="Write into DIR, which is made if need be.")
@click.option(
    "--emit",
    "kinds",
    type=Words({kind.value: [kind] for kind in Kind}),
    multiple=True,
    default=[Kind.SOURCE.value],
    callback=merge_words,
    metavar="KIND,...",
    help="source (the default), manifest, header, embed, launcher, spirv, ptx, ast or ir.",
)
@click.option("-O", "--optimise", is_flag=True, help="Add fast entries, which launchers take where they apply.")
@click.option("--arch", metavar="NAME", help="The GPU to build and validate for: sm_NN for CUDA, gfxNNN for HIP.")
@click.option("--validate", is_flag=True, help="Also give the code to each target's real compiler.")
@click.option("--check", "only_check", is_flag=True, help="Write nothing; print a diff and fail if a file is stale.")
@click.option("--depfile", type=PATH, help="Write the dependencies, for Make, Ninja or CMake.")
@click.option("--stamp", type=PATH, help="For GNU Make: renew this file, and only the outputs that change.")
@click.option("--list-outputs", is_flag=True, help="Write nothing; print the path of each output.")
@prefix_option
@click.option("--line-directives", is_flag=True, help="Add #line back to the source, for profilers and debuggers.")
@program_options
def build(
    files: Sequence[str],
    output: Path | None,
    out_dir: Path | None,
    kinds: Sequence[Kind],
    arch: str | None,
    validate: bool,
    only_check: bool,
    depfile: Path | None,
    stamp: Path | None,
    list_outputs: bool,
    options: Options,
    reporter: Reporter,
) -> None:
    """Generate CUDA, OpenCL, GLSL, Metal, C, HIP or WGSL.

    Writes STEM.cu, STEM.cl, STEM.comp, STEM.metal, STEM_cpu.c, STEM.hip and STEM.wgsl. For several kernels, Vulkan and
    WGSL get a file for each, such as STEM.KERNEL.comp, and with -O also one for each fast entry. A build that fails
    changes no file. FILE may be - for standard input.

    \b
    Examples:
      sarekc build add.sarek --target cuda -o -
      sarekc build add.sarek --target all,cpu,hip,wgsl
      sarekc build kernels/*.sarek -O -t all --emit source,header --out-dir gen
      sarekc build kernels/*.sarek -t all --out-dir golden --check
    """
    targets = targets_for(kinds, options.targets)
    _check_call(files, output, out_dir, depfile, stamp, only_check, list_outputs)
    if validate and not targets:
        raise OptionError("--validate needs a --target")
    options, compilations = for_architecture(options, arch), []
    for file in files:
        with reporter.carrying_on():
            compilations.append(Compilation(_analyse(file, options, reporter), targets))
    reporter.stop_on_errors()

    made = {each: [artifact for kind in kinds for artifact in each.artifacts(kind, arch)] for each in compilations}
    artifacts = [artifact for own in made.values() for artifact in own]
    if output:
        places.check_single(artifacts)
    paths = {artifact: places.place(artifact, output, out_dir) for artifact in artifacts}
    inputs = [name for each in compilations for name in places.inputs_of(each.analysed)]
    places.check_apart(filter(None, (*paths.values(), depfile, stamp)), inputs)
    if list_outputs:
        say_bytes(b"".join(os.fsencode(path.as_posix()) + b"\n" for path in paths.values()))
        return

    if validate:
        for warnings in (text for each in compilations for text in each.validate(arch)):
            reporter.report_compiler_warnings(warnings)
        reporter.stop_on_errors()
    contents = {path: artifact.content() for artifact, path in paths.items()}
    if only_check:
        # With -o or --kernel this build is only a part of what the folder may rightly hold.
        is_whole = not output and options.kernel is None
        gone = _left_over(compilations, kinds, targets, out_dir or Path(), contents) if is_whole else ()
        _compare({**contents, **dict.fromkeys(gone)}, reporter)
        return
    if stamp:
        contents = {path: data for path, data in contents.items() if not holds(path, data)}
    if depfile:
        from sarekc.outputs.depfile import depfile as rules

        builds = [(each.analysed, [paths[artifact] for artifact in own]) for each, own in made.items()]
        contents[depfile] = rules(builds, stamp)
    if stamp:
        # The stamp vouches for the other files, so it is put in place last.
        contents[stamp] = b""
    if places.STANDARD_OUTPUT in contents:
        say_bytes(contents.pop(places.STANDARD_OUTPUT))
    write_files(contents, out_dir)


def _analyse(file: str, options: Options, reporter: Reporter) -> Analysed:
    analysed = analyse_file(file, options, reporter)
    if file.endswith(".ml") and not (analysed.program.kernels or analysed.program.pipelines):
        from sarekc.lint.skipped_kernels import no_kernel_note

        reporter.report([no_kernel_note(analysed.source)])
    return analysed


def for_architecture(options: Options, arch: str | None) -> Options:
    """Adds `--arch` to the options, or raises `OptionError` if no target knows that name."""
    if arch is not None:
        from sarekc.backends.target import target_named

        targets = (target_named(target, arch) for target in described_targets(options.targets))
        if all(target.architecture is target.default_architecture for target in targets):
            known = "an NVIDIA architecture such as sm_90, or with --target hip an AMD one such as gfx942"
            raise OptionError(f"--arch takes {known}, not `{arch}`")
    return replace(options, arch=arch)


def _check_call(
    files: Sequence[str],
    output: Path | None,
    out_dir: Path | None,
    depfile: Path | None,
    stamp: Path | None,
    only_check: bool,
    list_outputs: bool,
) -> None:
    if output and out_dir:
        raise OptionError("give either -o or --out-dir, not both")
    if only_check and list_outputs:
        raise OptionError("give either --check or --list-outputs, not both")
    for option, given in {"--check": only_check, "--depfile": depfile, "--stamp": stamp}.items():
        if given and output == places.STANDARD_OUTPUT:
            raise OptionError(f"{option} needs an output that is a file, not -o -")
    if stamp == places.STANDARD_OUTPUT:
        raise OptionError("--stamp needs a file, not -")
    stems: dict[str, str] = {}
    for file in files:
        stem = "stdin" if file == "-" else Path(file).stem
        if stem in stems:
            raise OptionError(f"{stems[stem]} and {file} would both write {stem}.*; build them into different folders")
        stems[stem] = file


def _left_over(
    compilations: Sequence[Compilation],
    kinds: Sequence[Kind],
    targets: Sequence[str],
    folder: Path,
    current: Mapping[Path, bytes],
) -> Iterator[Path]:
    from sarekc.backends.target import target_named
    from sarekc.outputs.stale import left_over

    by_kernel = [target for target in map(target_named, targets) if target.kernel_per_file]
    suffixes = [f".{target.extension}" for target in by_kernel if Kind.SOURCE in kinds] + [".spv"] * (
        Kind.SPIRV in kinds
    )
    for analysed in (each.analysed for each in compilations):
        for suffix in suffixes:
            yield from left_over(folder, Path(analysed.source.name), analysed.stem, suffix, current)


def _compare(wanted: Mapping[Path, bytes | None], reporter: Reporter) -> None:
    """None stands for a file that should not be there."""
    from sarekc.outputs.stale import difference

    stale = {path: lines for path, content in wanted.items() if (lines := difference(path, content))}
    say_diff(line for lines in stale.values() for line in lines)
    for path in stale:
        if wanted[path] is None:
            state = "is left over from an earlier build; delete it"
        else:
            state = f"is {'out of date' if path.exists() else 'missing'}; build again without --check"
        report_message("error", "stale", f"{path} {state}", as_json=reporter.as_json)
    if stale:
        raise click.exceptions.Exit(Status.WRONG_PROGRAM)

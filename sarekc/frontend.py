"""From source text to checked IR: parsing, type checking, lowering, and the checks of uniformity and launches."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import field
from pathlib import Path

from sarekc.analysis.convergence import check_convergence
from sarekc.analysis.launches import check_launches
from sarekc.diagnostics.diagnostic import CompileError, Diagnostic
from sarekc.diagnostics.instances import FamilyReports, InstanceReport
from sarekc.diagnostics.span import Source
from sarekc.diagnostics.suggest import did_you_mean
from sarekc.diagnostics.trace import with_calls
from sarekc.frozen import unique
from sarekc.ir import nodes as ir
from sarekc.ir.target import DEFAULT_BLOCK, BoundsMode, FloatMode, Modes
from sarekc.lower.context import LowerOptions
from sarekc.lower.program import lower_program
from sarekc.passes.manager import report
from sarekc.registry.registry import Registry
from sarekc.typecheck import typed
from sarekc.typecheck.defines import Tunable as Tunable
from sarekc.typecheck.observer import Observer
from sarekc.typecheck.program import BadDefine, PartialProgram, check_partial_program, in_order
from sarekc.typecheck.sources import DISK, SourceFiles


class OptionError(ValueError):
    """An option that does not fit the program. This is an error in the call, and not in the program.

    If the option is one of `defines`, `define` is its name.
    """

    def __init__(self, message: str, define: str | None = None) -> None:
        super().__init__(message)
        self.define = define


@unique
class Options:
    """The options of one compilation.

    `kernel` names the only kernel or pipeline to compile, with all its instances if it is generic. `warp_size` is that
    of the interpreter and the CPU. `optimise` adds fast entries. `tuned` has the file of each of `defines` that came
    from one. `targets` are those that were asked for, which the manifest and the header describe besides the released
    ones. `files` is where imported files come from.
    """

    defines: Mapping[str, str] = field(default_factory=dict)
    include_dirs: Sequence[Path] = ()
    fp: FloatMode = FloatMode.CONTRACT
    bounds: BoundsMode = BoundsMode.EDGE
    block: ir.Shape = DEFAULT_BLOCK
    kernel: str | None = None
    fuse: bool = True
    debug: bool = False
    prefix: str = ""
    line_directives: bool = False
    registry: Registry | None = None
    warp_size: int = 32
    arch: str | None = None
    optimise: bool = False
    tuned: Mapping[str, str] = field(default_factory=dict)
    targets: Sequence[str] = ()
    files: SourceFiles = DISK


@unique
class Lowered:
    """A correct program after lowering. `imports` are the paths of the user's files that it needed."""

    program: ir.Program
    warnings: tuple[Diagnostic, ...]
    imports: tuple[str, ...]
    tunables: tuple[Tunable, ...] = ()


def check_source(source: Source, options: Options, observer: Observer | None = None) -> PartialProgram:
    """Raises only `OptionError`. The errors of the program are in the result."""
    if not re.fullmatch(r"([A-Za-z_][A-Za-z0-9_]*)?", options.prefix):
        raise OptionError(
            f"the prefix `{options.prefix}` cannot start a C name: use letters, digits and _, no digit first"
        )
    try:
        return check_partial_program(
            source,
            registry=options.registry or Registry(),
            include_dirs=options.include_dirs,
            defines=options.defines,
            files=options.files,
            observer=observer,
        )
    except BadDefine as problem:
        tuning_file = options.tuned.get(problem.name)
        raise OptionError(f"{tuning_file}: {problem.detail}" if tuning_file else str(problem), problem.name) from None


def lowering_options(options: Options) -> LowerOptions:
    return LowerOptions(Modes(options.fp, options.bounds), options.block, options.kernel, min(options.warp_size, 4))


def lower_checked(source: Source, checked: PartialProgram, options: Options) -> Lowered:
    """Raises `CompileError` with every independent error, or `OptionError`.

    Syntax and type errors do not stop the later checks, which still run on the kernels that those errors do not touch.
    """
    if not checked.has_errors:
        _check_selection(checked.program, options.kernel, source)
    program, diagnostics = lower_program(checked.program, lowering_options(options))
    report(program, "lowering")
    diagnostics += _check_lowered(program, checked.entry_points)
    # Of the calls that lead to one error, the first is enough.
    diagnostics = [with_calls(found) for found in dict.fromkeys(diagnostics)]
    if checked.has_errors:
        raise CompileError(in_order([*checked.diagnostics, *diagnostics]))
    warnings = _only_warnings([*checked.diagnostics, *diagnostics])
    return Lowered(program, warnings, checked.program.imports, checked.tunables)


def _check_lowered(program: ir.Program, entry_points: Iterable[typed.Kernel | typed.Pipeline]) -> Iterator[Diagnostic]:
    items = {(entry.span, entry.name): entry.family.item for entry in entry_points if entry.family}
    families = FamilyReports()
    routines: list[ir.Kernel | ir.Pipeline] = [*program.kernels, *program.pipelines]
    for routine in routines:
        found = check_convergence(routine) if isinstance(routine, ir.Kernel) else check_launches(routine)
        if routine.family is None:
            yield from found
        else:
            item = items.get((routine.span, routine.name), routine.span)
            families.add(routine.span, InstanceReport(routine.name, item, found))
    yield from families


def _check_selection(program: typed.Program, name: str | None, source: Source) -> None:
    entries: list[typed.Kernel | typed.Pipeline] = [*program.kernels, *program.pipelines]
    names = [each for entry in entries for each in typed.names_of(entry)]
    if name is not None and name not in names:
        near = did_you_mean(name, names)
        advice = f"did you mean `{near}`?" if near else f"it has {', '.join(dict.fromkeys(names)) or 'none'}"
        raise OptionError(f"{source.name} has no kernel or pipeline `{name}`; {advice}")


def _only_warnings(diagnostics: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
    ordered = tuple(sorted(dict.fromkeys(diagnostics), key=lambda found: (found.span.source.name, found.span.start)))
    if any(found.severity == "error" for found in ordered):
        raise CompileError(ordered)
    return ordered

"""The order of the stages. The command line and the Python API both sit on this."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import field, replace
from functools import cached_property
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

from sarekc.analysis.convergence import check_convergence
from sarekc.analysis.launches import check_launches
from sarekc.diagnostics.diagnostic import CompileError, Diagnostic
from sarekc.diagnostics.span import Source
from sarekc.diagnostics.suggest import did_you_mean
from sarekc.frozen import unique
from sarekc.ir import nodes as ir
from sarekc.ir.target import DEFAULT_BLOCK, BoundsMode, FloatMode, Modes, Target
from sarekc.lower.context import LowerOptions
from sarekc.lower.program import lower_program
from sarekc.registry.registry import Registry
from sarekc.stack import on_deep_stack
from sarekc.typecheck import typed
from sarekc.typecheck.program import BadDefine, check_program

if TYPE_CHECKING:
    from sarekc.backends.output import OutputFile
    from sarekc.passes.fusion.plan import FusedProgram
    from sarekc.passes.rewriting import FunctionCache

STANDARD_INPUT = "<stdin>"


class OptionError(ValueError):
    """An option does not fit the program: a wrong call, not a wrong program."""


@unique
class Options:
    """`kernel` names the one kernel or pipeline to compile. `warp_size` is that of the interpreter."""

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


class Analysed:
    """A correct program. `program` is its IR after guards, which is what the interpreter defines.

    `imports` are the paths of the user's files that it needed. `outputs` keeps what `generate_all` has made.
    """

    def __init__(
        self,
        source: Source,
        options: Options,
        program: ir.Program,
        warnings: tuple[Diagnostic, ...],
        imports: tuple[str, ...],
    ) -> None:
        self.source = source
        self.options = options
        self.program = program
        self.warnings = warnings
        self.imports = imports
        self.outputs: dict[Target, tuple[OutputFile, ...] | CompileError] = {}

    @property
    def stem(self) -> str:
        """What output files are named after."""
        return "stdin" if self.source.name == STANDARD_INPUT else PurePath(self.source.name).stem

    @cached_property
    @on_deep_stack
    def fused(self) -> FusedProgram:
        from sarekc.passes.fusion.plan import fuse

        fused = fuse(self.program, self.options.fuse)
        _verified(fused.program, "fusion")
        return fused

    @property
    def launched(self) -> ir.Program:
        """The program as it is launched. One without pipelines never loads the fusion passes."""
        return self.fused.program if self.program.pipelines else self.program

    @cached_property
    @on_deep_stack
    def optimised(self) -> ir.Program:
        """What every target shares."""
        from sarekc.passes.optimise import optimise

        return _run_pass(self.launched, optimise)


@on_deep_stack
def analyse(source: Source, options: Options) -> Analysed:
    """Raises `CompileError` with every independent error, or `OptionError`."""
    from sarekc.passes.guards import add_guards
    from sarekc.passes.overflow import mark_index_arithmetic

    if not re.fullmatch(r"([A-Za-z_][A-Za-z0-9_]*)?", options.prefix):
        raise OptionError(
            f"the prefix `{options.prefix}` cannot start a C name: use letters, digits and _, no digit first"
        )
    try:
        checked = check_program(
            source, registry=options.registry or Registry(), include_dirs=options.include_dirs, defines=options.defines
        )
    except BadDefine as problem:
        raise OptionError(str(problem)) from None
    _check_selection(checked, options.kernel, source)
    lowering = LowerOptions(Modes(options.fp, options.bounds), options.block, options.kernel, min(options.warp_size, 4))
    program, diagnostics = lower_program(checked, lowering)
    for kernel in _verified(program, "lowering").kernels:
        diagnostics += check_convergence(kernel)
    for pipeline in program.pipelines:
        diagnostics += check_launches(pipeline)
    warnings = _only_warnings([*checked.warnings, *diagnostics])
    program = _run_pass(_run_pass(program, add_guards), mark_index_arithmetic)
    return Analysed(source, options, program, warnings, checked.imports)


@on_deep_stack
def generate(analysed: Analysed, target: Target) -> tuple[OutputFile, ...]:
    """Raises `CompileError` where the target refuses the program."""
    from sarekc.backends.generate import DIALECTS, BackendOptions
    from sarekc.backends.generate import generate as print_program
    from sarekc.passes.optimise import optimise
    from sarekc.passes.specialise import specialise
    from sarekc.passes.warp_size import fix_warp_size

    options, width = analysed.options, DIALECTS[target].warp_size

    def specialisation(kernel: ir.Kernel, functions: FunctionCache) -> ir.Kernel:
        return specialise(fix_warp_size(kernel, width) if width else kernel, target, options.debug, functions)

    program = _run_pass(analysed.optimised, specialisation)
    if program.kernels != analysed.optimised.kernels:
        program = _run_pass(program, optimise)
    settings = BackendOptions(analysed.stem, options.prefix, options.line_directives)
    return print_program(program, target, settings)


def generate_all(
    analysed: Analysed, targets: Iterable[Target] = Target
) -> dict[Target, tuple[OutputFile, ...] | CompileError]:
    """Each target's files, or its refusal. No target is generated twice for one program."""
    return {target: _outcome(analysed, target) for target in targets}


def _outcome(analysed: Analysed, target: Target) -> tuple[OutputFile, ...] | CompileError:
    if target not in analysed.outputs:
        try:
            analysed.outputs[target] = generate(analysed, target)
        except CompileError as refusal:
            analysed.outputs[target] = refusal
    return analysed.outputs[target]


@on_deep_stack
def manifest(analysed: Analysed) -> dict[str, Any]:
    """`backends.manifest.manifest_text` makes `STEM.json` of it."""
    from sarekc.host.manifest import manifest as describe

    return describe(analysed.fused, generate_all(analysed), analysed.options.prefix)


@on_deep_stack
def header(analysed: Analysed) -> str:
    """The text of `STEM.h`."""
    from sarekc.host.header.text import header_text

    outputs = generate_all(analysed, (Target.CUDA, Target.OPENCL))
    return header_text(analysed.launched, outputs, analysed.stem, analysed.options.prefix)


def _check_selection(program: typed.Program, name: str | None, source: Source) -> None:
    names = [kernel.name for kernel in program.kernels] + [pipeline.name for pipeline in program.pipelines]
    if name is not None and name not in names:
        near = did_you_mean(name, names)
        advice = f"did you mean `{near}`?" if near else f"it has {', '.join(names) or 'none'}"
        raise OptionError(f"{source.name} has no kernel or pipeline `{name}`; {advice}")


def _only_warnings(diagnostics: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
    ordered = tuple(sorted(dict.fromkeys(diagnostics), key=lambda found: (found.span.source.name, found.span.start)))
    if any(found.severity == "error" for found in ordered):
        raise CompileError(ordered)
    return ordered


def _verified(program: ir.Program, after: str) -> ir.Program:
    if os.environ.get("SAREKC_VERIFY") == "1":
        from sarekc.ir.verify import verify

        verify(program, after)
    return program


def _run_pass(program: ir.Program, change: Callable[[ir.Kernel, FunctionCache], ir.Kernel]) -> ir.Program:
    """Applies a pass to each kernel, keeping launches in step, and gathers the errors of all of them."""
    changed: dict[ir.Kernel, ir.Kernel] = {}
    functions: FunctionCache = {}
    errors: list[Diagnostic] = []
    for kernel in program.kernels:
        try:
            changed[kernel] = change(kernel, functions)
        except CompileError as problem:
            errors += problem.diagnostics
        except RecursionError:
            # Python 3.12 and 3.13 have a fixed limit on calls that pass through C, however large the stack is.
            message = f"`{kernel.name}` is nested too deeply for Python's stack"
            errors.append(Diagnostic("limit", message, kernel.span, "name parts of its longest expression with `let`"))
    _only_warnings(errors)
    pipelines = (
        replace(pipeline, launches=tuple(replace(step, kernel=changed[step.kernel]) for step in pipeline.launches))
        for pipeline in program.pipelines
    )
    return _verified(ir.Program(tuple(changed.values()), tuple(pipelines)), change.__name__)

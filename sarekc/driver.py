"""The order of the stages. The command line and the Python API both sit on this."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from sarekc.diagnostics.diagnostic import CompileError, Diagnostic
from sarekc.diagnostics.span import Source
from sarekc.frontend import OptionError as OptionError
from sarekc.frontend import Options as Options
from sarekc.frontend import lower_source, only_warnings, verified
from sarekc.ir import nodes as ir
from sarekc.ir.target import target_names

if TYPE_CHECKING:
    from sarekc.backends.output import OutputFile
    from sarekc.passes.fusion.plan import FusedProgram
    from sarekc.passes.rewriting import FunctionCache

STANDARD_INPUT = "<stdin>"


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
        self.outputs: dict[str, tuple[OutputFile, ...] | CompileError] = {}

    @property
    def stem(self) -> str:
        """What output files are named after."""
        return "stdin" if self.source.name == STANDARD_INPUT else PurePath(self.source.name).stem

    @cached_property
    def fused(self) -> FusedProgram:
        from sarekc.passes.fusion.plan import fuse

        fused = fuse(self.program, self.options.fuse)
        verified(fused.program, "fusion")
        return fused

    @property
    def launched(self) -> ir.Program:
        """The program as it is launched. One without pipelines never loads the fusion passes."""
        return self.fused.program if self.program.pipelines else self.program

    @cached_property
    def simplified(self) -> ir.Program:
        """What every target shares."""
        from sarekc.passes.simplify import simplify

        return _run_pass(self.launched, simplify)


def analyse(source: Source, options: Options) -> Analysed:
    """Raises `CompileError` with every independent error, or `OptionError`."""
    from sarekc.passes.guards import add_guards
    from sarekc.passes.overflow import mark_index_arithmetic

    lowered = lower_source(source, options)
    program = _run_pass(_run_pass(lowered.program, add_guards), mark_index_arithmetic)
    return Analysed(source, options, program, lowered.warnings, lowered.imports)


def generate(analysed: Analysed, target: str) -> tuple[OutputFile, ...]:
    """Raises `CompileError` where the target refuses the program."""
    from sarekc.backends.generate import DIALECTS, BackendOptions
    from sarekc.backends.generate import generate as print_program
    from sarekc.passes.simplify import simplify
    from sarekc.passes.specialise import specialise
    from sarekc.passes.warp_size import fix_warp_size

    options, width = analysed.options, DIALECTS[target].warp_size

    def specialisation(kernel: ir.Kernel, functions: FunctionCache) -> ir.Kernel:
        return specialise(fix_warp_size(kernel, width=width) if width else kernel, target, options.debug, functions)

    program = _run_pass(analysed.simplified, specialisation)
    if program.kernels != analysed.simplified.kernels:
        program = _run_pass(program, simplify)
    settings = BackendOptions(analysed.stem, options.prefix, options.line_directives)
    return print_program(program, target, settings)


def generate_all(
    analysed: Analysed, targets: Iterable[str] = target_names()
) -> dict[str, tuple[OutputFile, ...] | CompileError]:
    """Each target's files, or its refusal. No target is generated twice for one program."""
    return {target: _outcome(analysed, target) for target in targets}


def _outcome(analysed: Analysed, target: str) -> tuple[OutputFile, ...] | CompileError:
    if target not in analysed.outputs:
        try:
            analysed.outputs[target] = generate(analysed, target)
        except CompileError as refusal:
            analysed.outputs[target] = refusal
    return analysed.outputs[target]


def manifest(analysed: Analysed) -> dict[str, Any]:
    """`backends.manifest.manifest_text` makes `STEM.json` of it."""
    from sarekc.host.manifest import manifest as describe

    return describe(analysed.fused, generate_all(analysed), analysed.options.prefix)


def header(analysed: Analysed) -> str:
    """The text of `STEM.h`."""
    from sarekc.host.header.text import header_text

    outputs = generate_all(analysed, ("cuda", "opencl"))
    return header_text(analysed.launched, outputs, analysed.stem, analysed.options.prefix)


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
    only_warnings(errors)
    pipelines = (
        replace(pipeline, launches=tuple(replace(step, kernel=changed[step.kernel]) for step in pipeline.launches))
        for pipeline in program.pipelines
    )
    return verified(ir.Program(tuple(changed.values()), tuple(pipelines)), change.__name__)

"""The order of the stages. The command line and the Python API both sit on this."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from sarekc.diagnostics.diagnostic import CompileError, Diagnostic
from sarekc.diagnostics.span import Source
from sarekc.frontend import OptionError as OptionError
from sarekc.frontend import Options as Options
from sarekc.frontend import Tunable, check_source, lower_checked
from sarekc.ir import nodes as ir
from sarekc.ir.target import described_targets
from sarekc.passes.manager import PassManager, report
from sarekc.syntax.decode import STANDARD_INPUT

if TYPE_CHECKING:
    from sarekc.backends.output import OutputFile
    from sarekc.host.header.text import Header
    from sarekc.passes.fast_entries import FastEntries
    from sarekc.passes.fusion.plan import FusedProgram
    from sarekc.typecheck.program import PartialProgram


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
        tunables: tuple[Tunable, ...] = (),
    ) -> None:
        self.source = source
        self.options = options
        self.program = program
        self.warnings = warnings
        self.imports = imports
        self.tunables = tunables
        self.outputs: dict[str, tuple[OutputFile, ...] | CompileError] = {}
        self.passes = PassManager()
        # `cached_property` would do, but on Python 3.11 it holds one lock for all threads.
        self._fused: FusedProgram | None = None
        self._simplified: ir.Program | None = None
        self._fast_entries: FastEntries | None = None

    @property
    def stem(self) -> str:
        """What output files are named after."""
        return "stdin" if self.source.name == STANDARD_INPUT else PurePath(self.source.name).stem

    @property
    def targets(self) -> tuple[str, ...]:
        """Those that its manifest and its header describe."""
        return described_targets(self.options.targets)

    @property
    def fused(self) -> FusedProgram:
        from sarekc.passes.fusion.plan import fuse

        if self._fused is None:
            self._fused = fuse(self.program, self.options.fuse)
            report(self._fused.program, "fusion")
        return self._fused

    @property
    def launched(self) -> ir.Program:
        """The program as it is launched. One without pipelines never loads the fusion passes."""
        return self.fused.program if self.program.pipelines else self.program

    @property
    def simplified(self) -> ir.Program:
        """What every target starts from."""
        from sarekc.passes.checks import drop_checks
        from sarekc.passes.simplify import simplify
        from sarekc.passes.warp_size import note_warps

        if self._simplified is None:
            self._simplified = self.passes.run(
                self.launched, [note_warps, partial(drop_checks, debug=self.options.debug), simplify]
            )
        return self._simplified

    @property
    def fast_entries(self) -> FastEntries:
        from sarekc.backends.entry_names import identifier
        from sarekc.passes.fast_entries import FastEntries

        if self._fast_entries is None:
            self._fast_entries = FastEntries(self.simplified, identifier)
        return self._fast_entries

    @property
    def not_widened(self) -> Mapping[str, str]:
        """For each kernel that `-O` does not widen, a clause that says why."""
        return self.fast_entries.not_widened


def analyse(source: Source, options: Options) -> Analysed:
    """Raises `CompileError` with every independent error, or `OptionError`."""
    return analyse_checked(source, check_source(source, options), options)


def analyse_checked(source: Source, checked: PartialProgram, options: Options, traps_nan: bool = False) -> Analysed:
    """The rest of `analyse`, for a caller that has run the type check itself."""
    from sarekc.passes.guards import add_guards
    from sarekc.passes.overflow import mark_index_arithmetic

    lowered = lower_checked(source, checked, options)
    guards = partial(add_guards, traps_nan=True) if traps_nan else add_guards
    program = PassManager().run(lowered.program, [guards, mark_index_arithmetic])
    return Analysed(source, options, program, lowered.warnings, lowered.imports, lowered.tunables)


def for_nan_trap(analysed: Analysed) -> Analysed:
    """The same program, with guards that keep an interpreter from trapping a NaN in a thread past an edge."""
    source, options = analysed.source, analysed.options
    return analyse_checked(source, check_source(source, options), options, traps_nan=True)


def generate(analysed: Analysed, target: str, arch: str | None = None) -> tuple[OutputFile, ...]:
    """Raises `CompileError` where the target refuses the program. `arch` is for a program whose options name none."""
    from sarekc.backends.generate import BackendOptions
    from sarekc.backends.generate import generate as print_program
    from sarekc.backends.target import target_named

    options = analysed.options
    settings = BackendOptions(analysed.stem, options.prefix, options.line_directives)
    chosen = target_named(target, options.arch or arch, options.warp_size)
    # A fast entry nests a little deeper than its kernel. If the target refuses that, the kernels are still good.
    with suppress(CompileError):
        limits = chosen.architecture.sure_grid
        is_optimised = options.optimise and chosen.has_fast_entries
        if is_optimised and (entries := analysed.fast_entries.within(limits, chosen.tile_entries)):
            report(ir.Program(tuple([entry.kernel for entry in entries])), "fast_entries", target)
            return print_program(analysed.simplified, chosen, settings, analysed.passes, entries)
    return print_program(analysed.simplified, chosen, settings, analysed.passes)


def generate_all(
    analysed: Analysed, targets: Iterable[str] | None = None
) -> dict[str, tuple[OutputFile, ...] | CompileError]:
    """Each target's files, or its refusal: by default, for `analysed.targets`. None is generated twice."""
    return {target: _outcome(analysed, target) for target in (analysed.targets if targets is None else targets)}


def _outcome(analysed: Analysed, target: str) -> tuple[OutputFile, ...] | CompileError:
    if target not in analysed.outputs:
        try:
            analysed.outputs[target] = generate(analysed, target)
        except CompileError as refusal:
            analysed.outputs[target] = refusal
    return analysed.outputs[target]


def manifest(analysed: Analysed) -> dict[str, Any]:
    """`host.manifest.manifest_text` makes `STEM.json` of it."""
    from sarekc.host.manifest import manifest as describe

    not_widened = analysed.not_widened if analysed.options.optimise else None
    return describe(analysed.fused, generate_all(analysed), analysed.options.prefix, not_widened)


def header(analysed: Analysed) -> str:
    """The text of `STEM.h`."""
    return described_header(analysed).text()


def described_header(analysed: Analysed) -> Header:
    """What `STEM.h` declares, for the files that build on it."""
    from sarekc.host.header.text import described_header as describe

    options = analysed.options
    differs_by_target = options.optimise or any(kernel.is_one_thread for kernel in analysed.launched.kernels)
    outputs = generate_all(analysed, analysed.targets if differs_by_target else ("cuda", "opencl"))
    return describe(analysed.launched, outputs, analysed.stem, options.prefix, options.optimise, analysed.targets)

"""From a simplified program to one target's files: runs the target's passes, and prints what they leave."""

import re
from collections.abc import Sequence
from dataclasses import replace

from sarekc.analysis.facts import routines_of
from sarekc.backends import limits
from sarekc.backends.entry_names import host_stub_name, identifier
from sarekc.backends.output import OutputFile
from sarekc.backends.printer.lines import Piece, with_line_directives
from sarekc.backends.printer.source_file import Section, SourceFile
from sarekc.backends.target import Target
from sarekc.backends.templates import environment
from sarekc.diagnostics.diagnostic import CompileError, Diagnostic, Note
from sarekc.diagnostics.span import Source, Span
from sarekc.frozen import frozen
from sarekc.ir import nodes as ir
from sarekc.passes.manager import PassManager


@frozen
class BackendOptions:
    """What a build chooses about its files, which are named after `stem`."""

    stem: str
    prefix: str = ""
    line_directives: bool = False


def generate(
    program: ir.Program,
    target: Target,
    options: BackendOptions,
    passes: PassManager,
    fast_entries: Sequence[ir.FastEntry] = (),
) -> tuple[OutputFile, ...]:
    """Raises `CompileError` with the first refusal of each kernel. Fast entries change no other kernel's file name."""
    kernels = (*program.kernels, *(entry.kernel for entry in fast_entries))
    lowered = passes.run(replace(program, kernels=kernels), target.checked_passes(), target.name).kernels
    origins: list[ir.Kernel | ir.FastEntry] = [*program.kernels, *fast_entries]
    sources = dict(zip(lowered, origins, strict=True))
    errors = _clashes(lowered, target, options.prefix)
    stem = options.stem + target.stem_suffix
    if target.kernel_per_file:
        files = [(f"{stem}.{identifier(kernel.name)}", [kernel]) for kernel in lowered]
        if len(program.kernels) == 1:
            files[0] = (stem, files[0][1])
    else:
        files = [(stem, list(lowered))]
    outputs = tuple(
        _file(f"{name}.{target.extension}", {kernel: sources[kernel] for kernel in held}, target, options, errors)
        for name, held in files
    )
    if errors:
        raise CompileError(dict.fromkeys(errors))
    return outputs


def _clashes(kernels: Sequence[ir.Kernel], target: Target, prefix: str) -> list[Diagnostic]:
    first: dict[str, ir.Kernel] = {}
    errors = []
    for kernel in kernels:
        entry = target.entry_name(kernel.name, prefix)
        if (other := first.setdefault(entry, kernel)) is not kernel:
            message = f"the entry point of `{kernel.name}` would be `{entry}`, which another kernel has"
            errors.append(Diagnostic("duplicate", message, kernel.span, "rename one", (Note("this one", other.span),)))
    return errors


def _file(
    name: str,
    kernels: dict[ir.Kernel, ir.Kernel | ir.FastEntry],
    target: Target,
    options: BackendOptions,
    errors: list[Diagnostic],
) -> OutputFile:
    """`kernels` has, for each lowered kernel, the kernel or the fast entry that it came from."""
    entries = [target.entry_name(kernel.name, options.prefix) for kernel in kernels]
    words = _implementation_words(list(kernels), target)
    declared = [entry for entry in entries if target.launched_entry(entry) == entry]
    namer = target.namer(target.reserved_words, declared, words)
    file = SourceFile(target, namer, Span(Source(name, ""), 0, 0))
    file.needs |= target.needs_of(" ".join(words))
    types = target.type_printer(target.scalar_printer(file))
    points = []
    for (kernel, origin), entry in zip(kernels.items(), entries, strict=True):
        source, fast = (origin.kernel, origin) if isinstance(origin, ir.FastEntry) else (origin, None)
        # A pass may declare the block in another shape, but a host still launches the one that the source has.
        launched = (
            kernel if kernel.block == source.block or source.is_one_thread else replace(kernel, block=source.block)
        )
        try:
            limits.check_signature(launched, target)
            points.append(replace(target.kernel_printer(types, kernel).print(entry), kernel=launched, fast=fast))
        except CompileError as refusal:
            errors += refusal.diagnostics
    features = frozenset(feature for point in points for feature in point.features)
    template = environment().select_template([f"{folder}/file.jinja" for folder in target.template_folders])
    text = template.render(
        title=target.title,
        needs=file.needs,
        features=features,
        renamed_stubs={entry: stub for entry in entries if (stub := host_stub_name(entry)) != entry},
        line_directives=options.line_directives,
        definitions=[definition for section in Section for definition in file.sections[section]],
    )
    lines = file.bodies.lines(Piece(text.rstrip("\n"), None))
    if options.line_directives and target.has_line_directives:
        lines = list(with_line_directives(lines))
    text = "".join([f"{line.text}\n" for line in lines])
    compiler_options = target.compiler_options(features, file.needs)
    return OutputFile(name, target.name, text, tuple(points), compiler_options, tuple(line.origin for line in lines))


def _implementation_words(kernels: Sequence[ir.Kernel], target: Target) -> set[str]:
    """The identifiers in the implementations of the primitives that the kernels reach, less the names of members."""
    codes = set()
    for routine in routines_of(kernels):
        calls: list[ir.Intrinsic | ir.Native] = routine.inventory.of(ir.Intrinsic, ir.Native)
        codes |= {
            target.implementation(primitive, routine.modes.fp) for primitive in {each.primitive for each in calls}
        }
    return {word for code in codes if isinstance(code, str) for word in re.findall(r"(?<![\w.%])[A-Za-z_]\w*", code)}

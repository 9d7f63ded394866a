"""From a program that is ready for one target, to that target's files."""

import re
from collections.abc import Sequence

from sarekc.backends.output import OutputFile
from sarekc.backends.printer.kernels import KernelPrinter
from sarekc.backends.printer.lines import Piece, with_line_directives
from sarekc.backends.printer.names import Namer, entry_name, host_stub_name, identifier
from sarekc.backends.printer.scalars import Scalars
from sarekc.backends.printer.source_file import Section, Unit
from sarekc.backends.printer.types import Structs
from sarekc.backends.target import Dialect
from sarekc.backends.targets.cuda import Cuda
from sarekc.backends.targets.metal import Metal
from sarekc.backends.targets.opencl import OpenCl
from sarekc.backends.targets.vulkan import Vulkan
from sarekc.backends.templates import environment
from sarekc.diagnostics.diagnostic import CompileError, Diagnostic, Note
from sarekc.diagnostics.span import Source, Span
from sarekc.frozen import frozen
from sarekc.ir import nodes as ir
from sarekc.ir import walk

DIALECTS = {dialect.target: dialect for dialect in (Cuda(), OpenCl(), Vulkan(), Metal())}


@frozen
class BackendOptions:
    """`stem` names the files."""

    stem: str
    prefix: str = ""
    line_directives: bool = False


def generate(program: ir.Program, target: str, options: BackendOptions) -> tuple[OutputFile, ...]:
    """The kernels must have been through `passes.specialise`. The error has each kernel's first refusal."""
    dialect, kernels = DIALECTS[target], program.kernels
    errors = _clashes(kernels, options.prefix)
    if not dialect.kernel_per_file or len(kernels) == 1:
        files = [(options.stem, kernels)]
    else:
        files = [(f"{options.stem}.{identifier(kernel.name)}", (kernel,)) for kernel in kernels]
    outputs = tuple(_file(f"{stem}.{dialect.extension}", held, dialect, options, errors) for stem, held in files)
    if errors:
        raise CompileError(dict.fromkeys(errors))
    return outputs


def _clashes(kernels: Sequence[ir.Kernel], prefix: str) -> list[Diagnostic]:
    first: dict[str, ir.Kernel] = {}
    errors = []
    for kernel in kernels:
        entry = entry_name(kernel.name, prefix)
        if (other := first.setdefault(entry, kernel)) is not kernel:
            message = f"the entry point of `{kernel.name}` would be `{entry}`, which another kernel has"
            errors.append(Diagnostic("duplicate", message, kernel.span, "rename one", (Note("this one", other.span),)))
    return errors


def _file(
    name: str, kernels: Sequence[ir.Kernel], dialect: Dialect, options: BackendOptions, errors: list[Diagnostic]
) -> OutputFile:
    entries = [entry_name(kernel.name, options.prefix) for kernel in kernels]
    words = _spelled_words(kernels, dialect.target)
    namer = Namer([dialect.target], () if dialect.kernel_per_file else entries, words)
    unit = Unit(dialect, namer, Span(Source(name, ""), 0, 0))
    unit.needs |= dialect.needs_of(" ".join(words))
    structs = Structs(Scalars(unit))
    points = []
    for kernel, entry in zip(kernels, entries, strict=True):
        try:
            points.append(KernelPrinter(structs, kernel).print(entry))
        except CompileError as refusal:
            errors += refusal.diagnostics
    features = frozenset(feature for point in points for feature in point.features)
    text = (
        environment()
        .get_template(f"{dialect.target}/file.jinja")
        .render(
            title=dialect.title,
            needs=unit.needs,
            features=features,
            renamed_stubs={entry: stub for entry in entries if (stub := host_stub_name(entry)) != entry},
            line_directives=options.line_directives,
            definitions=[definition for section in Section for definition in unit.sections[section]],
        )
    )
    lines = unit.bodies.lines(Piece(text.rstrip("\n"), None))
    if options.line_directives:
        lines = list(with_line_directives(lines))
    text = "".join([f"{line.text}\n" for line in lines])
    compiler_options = dialect.options(features, unit.needs)
    return OutputFile(name, dialect.target, text, tuple(points), compiler_options, tuple(line.origin for line in lines))


def _primitives(kernels: tuple[ir.Kernel, ...]) -> frozenset[ir.Primitive]:
    primitives: set[ir.Primitive] = set()
    seen: set[ir.Function] = set()
    bodies = [kernel.body for kernel in kernels]
    while bodies:
        body = bodies.pop()
        primitives.update(each.primitive for each in walk.statements(body) if isinstance(each, ir.Native))
        for expr in walk.all_expressions(body):
            if isinstance(expr, ir.Intrinsic):
                primitives.add(expr.primitive)
            elif isinstance(expr, ir.Call) and expr.function not in seen:
                seen.add(expr.function)
                bodies.append(expr.function.body)
    return frozenset(primitives)


def _spelled_words(kernels: Sequence[ir.Kernel], target: str) -> set[str]:
    """The identifiers in the spellings of the intrinsics that the kernels reach, less the names of members."""
    primitives = _primitives(tuple(kernels))
    spellings = (table.get(target, "") for each in primitives for table in (each.spellings, each.fast_spellings))
    return {word for spelling in spellings for word in re.findall(r"(?<![\w.%])[A-Za-z_]\w*", spelling)}

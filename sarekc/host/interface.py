"""What a host sees of a program: the types that cross the boundary, and what each vector must satisfy."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from sarekc.analysis.access import Access, access_sets, alignments, vectors_of
from sarekc.analysis.facts import reads_place
from sarekc.backends.output import EntryPoint, Feature, OutputFile
from sarekc.diagnostics import limits
from sarekc.diagnostics.diagnostic import CompileError, error
from sarekc.frozen import frozen
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.grids import default_grid
from sarekc.ir.layout import layout_of
from sarekc.ir.operators import Place
from sarekc.ir.types import Record, Type, Variant

# Each target's files, or why it has none.
Outputs = Mapping[str, Sequence[OutputFile] | CompileError]


@frozen
class VectorUse:
    access: Access
    alignment: int


class FastPoint(NamedTuple):
    """A fast entry, and where a target has put it."""

    file: OutputFile
    point: EntryPoint
    fast: ir.FastEntry

    @property
    def formulas(self) -> tuple[ir.Expr, ...]:
        return (*self.fast.conditions, *(self.fast.kernel.grid or ()))

    @property
    def reads_multiprocessors(self) -> bool:
        return reads_place(self.formulas, Place.MULTIPROCESSORS)

    def added_features(self, portable: EntryPoint) -> list[Feature]:
        """What a device may lack, although it runs the portable entry."""
        return sorted(self.point.features - portable.features)

    def added_shared_bytes(self, portable: EntryPoint) -> int | None:
        """All the shared memory that it uses, if that is more than the portable entry does."""
        return self.point.shared_bytes if self.point.shared_bytes > portable.shared_bytes else None

    def added_warp_size(self, portable: EntryPoint) -> int | None:
        """The only warp size that it runs with, if the portable entry takes others too."""
        return None if self.point.kernel.warp == portable.kernel.warp else self.point.kernel.warp


def compute_capability(architecture: str) -> tuple[int, int]:
    """That of the only devices that run code for an architecture such as `sm_90a`."""
    return divmod(int("".join(filter(str.isdigit, architecture))), 10)


def kernel_uses(kernel: ir.Kernel) -> dict[ir.Memory, VectorUse]:
    accesses, needed = access_sets(kernel), alignments(kernel)
    return {vector: VectorUse(accesses[vector], needed[vector]) for vector in vectors_of(kernel)}


def pipeline_uses(
    pipeline: ir.Pipeline, uses: Mapping[ir.Kernel, Mapping[ir.Memory, VectorUse]]
) -> dict[ir.Memory, VectorUse]:
    """For each vector, tensor and temporary, over all the launches.

    A view that may start inside a parameter says nothing of how that is aligned, so a host must test the view itself.
    """
    vectors = [parameter for parameter in pipeline.parameters if isinstance(parameter, ir.Memory)]
    vectors += [temporary.memory for temporary in pipeline.temporaries]
    found = {vector: VectorUse(Access.NONE, layout_of(vector.element).alignment) for vector in vectors}
    for launch in pipeline.launches:
        arguments = dict(zip(launch.kernel.parameters, launch.arguments, strict=True))
        for parameter, vector in launch.sources.items():
            before, use, given = found[vector], uses[launch.kernel][parameter], arguments[parameter]
            is_inside = isinstance(given, ir.View) and vector in pipeline.parameters and not starts_at_zero(given)
            alignment = max(before.alignment, 1 if is_inside else use.alignment)
            found[vector] = VectorUse(before.access.plus(use.access), alignment)
    return found


def starts_at_zero(view: ir.View) -> bool:
    return all(isinstance(index, ir.Const) and index.value == 0 for index in view.start)


def entry_points(files: Iterable[OutputFile]) -> dict[str, tuple[OutputFile, EntryPoint]]:
    """The portable entries, by the kernel's name, since each target has its own specialised copy of a kernel."""
    return {entry.kernel.name: (file, entry) for file in files for entry in file.entry_points if entry.fast is None}


def fast_entry_points(files: Iterable[OutputFile]) -> dict[str, list[FastPoint]]:
    """The fast entries of each kernel that has any, by its name, in the order in which a host tries them."""
    found: dict[str, list[FastPoint]] = {}
    for file in files:
        for point in file.entry_points:
            if point.fast is not None:
                found.setdefault(point.fast.portable, []).append(FastPoint(file, point, point.fast))
    return found


def added_alignments(portable: ir.Kernel, fast: ir.FastEntry) -> dict[ir.Memory, int]:
    """The vectors of `portable` that the fast entry needs to be more aligned than it does, and to how many bytes."""
    before, after = alignments(portable), alignments(fast.kernel)
    pairs = zip(vectors_of(portable), vectors_of(fast.kernel), strict=True)
    return {vector: after[own] for vector, own in pairs if after[own] > before[vector]}


def host_types(program: ir.Program, outputs: Outputs) -> list[Type]:
    """Every type that a host stores, passes or computes with, each after those that it holds.

    The public ones come first, and those that only fast entries need come last, so that they change no other's name.
    """
    stored = [each.memory for pipeline in program.pipelines for each in pipeline.temporaries]
    passed = [parameter for kernel in program.kernels for parameter in kernel.parameters]
    return _with_parts([*public_types(program), *map(_type_of, (*passed, *stored)), *computed_types(program, outputs)])


def public_types(program: ir.Program) -> list[Type]:
    """Those that a host's own code may name: the types in the signatures of what it can call.

    Release 0.1.0 also named the types of temporaries and formulas, so a pipeline that it could have built keeps those.
    """
    kernels = [kernel for kernel in program.kernels if not kernel.is_anonymous]
    routines: list[ir.Kernel | ir.Pipeline] = [*kernels, *program.pipelines]
    plain = [each for each in program.pipelines if not any(launch.kernel.is_anonymous for launch in each.launches)]
    passed = [parameter for routine in routines for parameter in routine.parameters]
    stored = [each.memory for pipeline in plain for each in pipeline.temporaries]
    return _with_parts([*map(_type_of, (*passed, *stored)), *_types_in(_launch_formulas(kernels, plain))])


def computed_types(program: ir.Program, outputs: Outputs) -> list[Type]:
    """Those of which a host has values. Of a type that is only in vectors, it needs no more than the size."""
    values = [each.type for kernel in program.kernels for each in kernel.parameters if isinstance(each, ir.Var)]
    return _with_parts([*values, *_types_in(_host_expressions(program, outputs))])


def held_types(type_: Type) -> list[Type]:
    if isinstance(type_, Record):
        return [member.type for member in type_.members]
    return [case.payload for case in type_.cases if case.payload is not None] if isinstance(type_, Variant) else []


def _with_parts(types: Iterable[Type]) -> list[Type]:
    found: dict[Type, None] = {}

    def visit(type_: Type) -> None:
        if type_ not in found:
            for part in held_types(type_):
                visit(part)
            found[type_] = None

    for type_ in types:
        visit(type_)
    return list(found)


def _type_of(parameter: ir.Parameter) -> Type:
    return parameter.element if isinstance(parameter, ir.Memory) else parameter.type


def _types_in(formulas: Iterable[ir.Expr]) -> Iterator[Type]:
    return (part.type for formula in formulas for part in walk.subexpressions(formula))


def pipeline_formulas(pipeline: ir.Pipeline) -> Iterator[ir.Expr]:
    """All that a host computes for a pipeline, apart from the pipeline's own `requires`."""
    yield from (temporary.length for temporary in pipeline.temporaries)
    yield from (check.size for check in pipeline.checks)
    for step in ir.every_step(pipeline.steps):
        yield from step_formulas(step)


def step_formulas(step: ir.Step) -> Iterator[ir.Expr]:
    """Those of the step itself, and not of the steps inside it."""
    match step:
        case ir.Loop():
            yield from (step.first, step.last)
            yield from (each.condition for each in step.requires)
            yield from (check.size for check in step.checks)
        case ir.Branch():
            yield step.condition
        case ir.Launch():
            for argument in step.arguments:
                if isinstance(argument, ir.View):
                    yield from (*argument.start, *argument.dimensions, *argument.strides)
                elif not isinstance(argument, ir.Memory):
                    yield argument


def limit_written_formulas(program: ir.Program) -> None:
    """Refuses a pipeline whose formulas, which share their nodes, are too large to write out as trees."""
    for pipeline in program.pipelines:
        left = most = limits.MAX_WRITTEN_NODES + len(pipeline.span.source.text) // limits.CHARACTERS_PER_WRITTEN_NODE
        for formula in (*pipeline_formulas(pipeline), *(each.condition for each in pipeline.requires)):
            left -= walk.nodes_in(formula, left)
            if left < 0:
                message = f"in a manifest or a header, the formulas of `{pipeline.name}` have more than {most:,} parts"
                hint = "each launch repeats the whole formula of its argument; use a shorter one, or split the pipeline"
                raise error("limit", message, pipeline.span, hint)


def _launch_formulas(kernels: Iterable[ir.Kernel], pipelines: Iterable[ir.Pipeline]) -> Iterator[ir.Expr]:
    for kernel in kernels:
        yield from default_grid(kernel) or ()
    for pipeline in pipelines:
        yield from pipeline_formulas(pipeline)


def _host_expressions(program: ir.Program, outputs: Outputs) -> Iterator[ir.Expr]:
    yield from _launch_formulas(program.kernels, program.pipelines)
    routines: list[ir.Kernel | ir.Pipeline] = [*program.kernels, *program.pipelines]
    yield from (requirement.condition for routine in routines for requirement in routine.requires)
    files = (file for output in outputs.values() if not isinstance(output, CompileError) for file in output)
    for points in fast_entry_points(files).values():
        for point in points:
            yield from point.formulas

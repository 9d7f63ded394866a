"""Works out what `STEM.h` declares for each kernel and pipeline. `templates/host/` has its shape."""

from collections.abc import Mapping, Sequence

from sarekc.analysis.facts import default_grid, uses_warps
from sarekc.backends.entry_names import entry_name, host_stub_name, identifier
from sarekc.backends.output import Feature
from sarekc.backends.printer.names import Namer
from sarekc.backends.templates import environment
from sarekc.diagnostics.diagnostic import CompileError
from sarekc.frozen import unique
from sarekc.host.abi import abi_of
from sarekc.host.header.expressions import Expressions
from sarekc.host.header.names import Names
from sarekc.host.header.types import Member, Types
from sarekc.host.interface import Outputs, VectorUse, entry_points, host_types, kernel_uses, pipeline_uses
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.host_language import C_LIBRARY_CALLS
from sarekc.ir.operators import Place

# The launchers come first, so that they have the first claim on their names.
_KERNEL_NAMES = (
    "launch launch_on enqueue enqueue_on args pack block grid grid_for accepts symbol ENTRY ARGS_SIZE ARGS_BINDING "
    "ARGS_ARE_PUSH_CONSTANTS"
)
_PIPELINE_NAMES = "launch enqueue workspace_size args pack plan make_plan"
_OPENCL_NAMES = "kernels create release OPTIONS build"


@unique
class Parameter:
    """A parameter of a launcher.

    `member` holds its value, or its length, in the argument block. Only a vector has a `length` and a `use`.
    """

    name: str
    type: str
    member: str
    length: str | None
    use: VectorUse | None


@unique
class Routine:
    """What kernels and pipelines have in common. `names` has the identifier for each thing that it declares."""

    title: str
    names: Mapping[str, str]
    parameters: tuple[Parameter, ...]
    members: tuple[Member, ...]
    size: int

    @property
    def vectors(self) -> list[Parameter]:
        return [parameter for parameter in self.parameters if parameter.use is not None]


@unique
class Kernel:
    """A kernel's launchers. `grid` is None if it has no default. `field` names it in the struct of OpenCL kernels."""

    routine: Routine
    source: ir.Kernel
    entry: str
    field: str
    bindings: tuple[str, ...]
    push_constants: bool
    grid: tuple[str, ...] | None
    grid_needs_warp_size: bool
    whole_warps: bool


@unique
class Temporary:
    """A vector in a pipeline's workspace. Its length and its offset are members of the plan."""

    type: str
    length_member: str
    offset_member: str
    length: str


@unique
class Step:
    """One launch of a pipeline.

    `values` go to the kernel's `pack`. `vectors` gives each of its vectors a parameter or a temporary's index.
    """

    kernel: Kernel
    values: tuple[str, ...]
    vectors: Mapping[Parameter, Parameter | int]


@unique
class Pipeline:
    """A pipeline's launchers. Each of `checks` is a size that must not be negative, and what it is the size of."""

    routine: Routine
    temporaries: tuple[Temporary, ...]
    checks: tuple[tuple[str, str], ...]
    steps: tuple[Step, ...]
    workspace_alignment: int


def header_text(program: ir.Program, outputs: Outputs, stem: str, prefix: str = "") -> str:
    """`program` is the fused one, and `outputs` has CUDA and OpenCL whichever targets a build asked for."""
    return _Header(program, stem, prefix).render(outputs)


def comment_text(text: str) -> str:
    """Safe inside `/* */`, and free of trigraphs."""
    return ascii(text)[1:-1].replace("\\'", "'").replace("*/", "* /").replace("/*", "/ *").replace("??", "? ?")


class _Header:
    def __init__(self, program: ir.Program, stem: str, prefix: str) -> None:
        self._program, self._stem, self._prefix = program, stem, prefix
        self._names = names = Names(prefix, (entry_name(kernel.name, prefix) for kernel in program.kernels))
        self._declared: dict[ir.Kernel | ir.Pipeline, dict[str, str]] = {}
        for pipeline in program.pipelines:
            self._declared[pipeline] = {word: names.claim(pipeline.name, word) for word in _PIPELINE_NAMES.split()}
        for kernel in program.kernels:
            self._declared[kernel] = {word: names.claim(kernel.name, word) for word in _KERNEL_NAMES.split()}
        self._uses = {kernel: kernel_uses(kernel) for kernel in program.kernels}
        self._bindings = {
            kernel: tuple(names.claim(kernel.name, vector.name, "BINDING") for vector in uses)
            for kernel, uses in self._uses.items()
        }
        self._opencl = {word: names.claim(stem, "opencl", word) for word in _OPENCL_NAMES.split()}
        self._types = Types(host_types(program), stem, names)
        self._expressions = Expressions(self._types)
        self._parameter_names: Namer = names.parameters()
        self._fields = names.members()

    def render(self, outputs: Outputs) -> str:
        kernels = {kernel: self._kernel(kernel) for kernel in self._program.kernels}
        pipelines = [self._pipeline(pipeline, kernels) for pipeline in self._program.pipelines]
        cuda, opencl = outputs["cuda"], outputs["opencl"]
        built = {} if isinstance(opencl, CompileError) else entry_points(opencl)
        return environment().get_template("host/header.h.jinja").render(
            stem=self._stem,
            guard=f"SAREK_{self._prefix}{identifier(self._stem).rstrip('_')}_H",
            comment=comment_text,
            types=list(self._types.declarations.values()),
            type_name=self._types.name,
            helpers=list(self._expressions.helpers),
            c_library=C_LIBRARY_CALLS,
            uses_maths=self._expressions.uses_maths,
            kernels=list(kernels.values()),
            pipelines=pipelines,
            host_stub_name=host_stub_name,
            cuda_refusal=_refusal(cuda),
            cuda_entries={} if isinstance(cuda, CompileError) else entry_points(cuda),
            opencl_refusal=_refusal(opencl),
            opencl_options="" if isinstance(opencl, CompileError) else " ".join(o for f in opencl for o in f.options),
            opencl_real_warps=[name for name, (_, entry) in built.items() if Feature.NATIVE_WARPS in entry.features],
            opencl=self._opencl,
        )  # fmt: skip

    def _routine(self, source: ir.Kernel | ir.Pipeline, uses: Mapping[ir.Memory, VectorUse]) -> Routine:
        abi, type_name = abi_of(source.parameters), self._types.name
        scope, fields = self._parameter_names.scope(), self._names.members()
        # The user's own names go first, so that it is a length that gives way on a clash.
        names = {parameter: scope.fresh(parameter.name) for parameter in source.parameters}
        members: dict[ir.Parameter, str] = {p: fields.fresh(p.name) for p in source.parameters if isinstance(p, ir.Var)}
        members |= {vector: fields.fresh(f"{vector.name}_len") for vector in abi.vectors}
        parameters = (
            Parameter(names[p], type_name(p.element), members[p], scope.fresh(f"{p.name}_len"), uses[p])
            if isinstance(p, ir.Memory)
            else Parameter(names[p], type_name(p.type), members[p], None, None)
            for p in source.parameters
        )
        block = tuple(Member(members[slot.parameter], type_name(slot.type), slot.offset) for slot in abi.slots)
        return Routine(source.name, self._declared[source], tuple(parameters), block, abi.block_bytes)

    def _kernel(self, kernel: ir.Kernel) -> Kernel:
        routine, grid = self._routine(kernel, self._uses[kernel]), default_grid(kernel)
        symbols = _symbols(kernel.parameters, routine)
        parts = (part for size in grid or () for part in walk.subexpressions(size))
        return Kernel(
            routine,
            kernel,
            entry_name(kernel.name, self._prefix),
            self._fields.fresh(kernel.name),
            self._bindings[kernel],
            abi_of(kernel.parameters).uses_push_constants,
            None if grid is None else (*(self._expressions.text(size, symbols) for size in grid), "1", "1")[:3],
            any(isinstance(part, ir.Position) and part.place is Place.WARP_SIZE for part in parts),
            uses_warps(kernel),
        )

    def _pipeline(self, pipeline: ir.Pipeline, kernels: Mapping[ir.Kernel, Kernel]) -> Pipeline:
        uses = pipeline_uses(pipeline, self._uses)
        routine, fields = self._routine(pipeline, uses), self._names.members()
        symbols = _symbols(pipeline.parameters, routine)
        places: dict[ir.Parameter, Parameter | int] = dict(zip(pipeline.parameters, routine.parameters, strict=True))
        temporaries = []
        for index, temporary in enumerate(pipeline.temporaries):
            memory = temporary.memory
            members = fields.fresh(f"{memory.name}_len"), fields.fresh(f"{memory.name}_offset")
            length = self._expressions.text(temporary.length, symbols)
            temporaries.append(Temporary(self._types.name(memory.element), *members, length))
            symbols[memory], places[memory] = f"plan->{members[0]}", index
        checks = tuple(
            (self._expressions.text(check.size, symbols), f"The {check.kind} of {check.name}")
            for check in pipeline.checks
        )
        steps = []
        for launch in pipeline.launches:
            kernel = kernels[launch.kernel]
            values = (
                f"(size_t){symbols[item]}" if isinstance(item, ir.Memory) else self._expressions.text(item, symbols)
                for item in launch.arguments
            )
            given = zip(kernel.routine.parameters, launch.arguments, strict=True)
            vectors = {parameter: places[item] for parameter, item in given if isinstance(item, ir.Memory)}
            steps.append(Step(kernel, tuple(values), vectors))
        alignment = max((uses[temporary.memory].alignment for temporary in pipeline.temporaries), default=1)
        return Pipeline(routine, tuple(temporaries), checks, tuple(steps), alignment)


def _symbols(parameters: Sequence[ir.Parameter], routine: Routine) -> dict[ir.Parameter, str]:
    return {source: f"args->{own.member}" for source, own in zip(parameters, routine.parameters, strict=True)}


def _refusal(output: object) -> str | None:
    if not isinstance(output, CompileError):
        return None
    return next(diagnostic.message for diagnostic in output.diagnostics if diagnostic.severity == "error")

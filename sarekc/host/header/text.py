"""Works out what `STEM.h` declares for each kernel and pipeline. `templates/host/` has its shape."""

from collections.abc import Mapping

from sarekc.analysis.facts import uses_warps
from sarekc.backends.entry_names import entry_name, host_stub_name, identifier
from sarekc.backends.output import Feature
from sarekc.backends.printer.names import Namer, Scope
from sarekc.backends.templates import environment
from sarekc.diagnostics.diagnostic import CompileError
from sarekc.frozen import unique
from sarekc.host.abi import Size, abi_of, sizes_of
from sarekc.host.header.entries import Chooser, chooser, chooser_names
from sarekc.host.header.expressions import Expressions, Symbols
from sarekc.host.header.names import Names
from sarekc.host.header.parameters import Parameter, members_of, named_parameters, symbols_of
from sarekc.host.header.quoting import comment_text, string_literal
from sarekc.host.header.types import Member, Types
from sarekc.host.interface import (
    Outputs,
    VectorUse,
    entry_points,
    fast_entry_points,
    host_types,
    kernel_uses,
    limit_written_formulas,
    pipeline_uses,
    reads_place,
)
from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.grids import default_grid
from sarekc.ir.host_language import C_LIBRARY_CALLS
from sarekc.ir.operators import Place, Quantity

# The launchers come first, so that they have the first claim on their names.
_KERNEL_NAMES = (
    "launch launch_on enqueue enqueue_on args pack block grid grid_for accepts symbol ENTRY ARGS_SIZE ARGS_BINDING "
    "ARGS_ARE_PUSH_CONSTANTS"
)
_PIPELINE_NAMES = "launch enqueue workspace_size args pack plan make_plan"
_OPENCL_NAMES = "kernels create release OPTIONS build"


@unique
class Routine:
    """What kernels and pipelines have in common. `names` has the identifier for each thing that it declares.

    Each of `requires` is a precondition in C, and as it was written. `vectors` includes the tensors.
    """

    title: str
    names: Mapping[str, str]
    parameters: tuple[Parameter, ...]
    members: tuple[Member, ...]
    size: int
    symbols: Symbols
    requires: tuple[tuple[str, str], ...]

    @property
    def vectors(self) -> list[Parameter]:
        return [parameter for parameter in self.parameters if parameter.use is not None]

    @property
    def tensors(self) -> list[Parameter]:
        return [parameter for parameter in self.parameters if parameter.rank > 1]


@unique
class Kernel:
    """A kernel's launchers. `grid` is None if it has no default. `field` names it in the struct of OpenCL kernels.

    Under `-O`, one with a default grid has a chooser for each target that takes the program. If the compiler chose its
    block, `chosen_blocks` has the function that gives it, and its shape, for each such target.
    """

    routine: Routine
    source: ir.Kernel
    entry: str
    field: str
    bindings: tuple[str, ...]
    push_constants: bool
    grid: tuple[str, ...] | None
    grid_needs_warp_size: bool
    requires_need_warp_size: bool
    whole_warps: bool
    choosers: Mapping[str, Chooser]
    chosen_blocks: Mapping[str, tuple[str, ir.Shape | None]]

    def block(self, target: str | None = None) -> str:
        """The default block in C. A chosen block is one thread wherever the target is not known."""
        if not self.source.is_one_thread:
            return f"{self.routine.names['block']}()"
        return f"{self.chosen_blocks[target][0]}()" if target else "sarek_make_shape(1, 1, 1)"

    def has_fast_entries(self, target: str) -> bool:
        return target in self.choosers and bool(self.choosers[target].fast)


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

    `values` go to the kernel's `pack`. `vectors` gives each of its vectors and tensors a source, which is a parameter
    or a temporary's index. `starts` has, for each tensor, a member of the plan and its value: the number of elements
    before the view in its source's buffer.
    """

    kernel: Kernel
    values: tuple[str, ...]
    vectors: Mapping[Parameter, Parameter | int]
    starts: Mapping[Parameter, tuple[str, str]]


@unique
class Pipeline:
    """A pipeline's launchers. Each of `checks` is a size that must not be negative, and what it is the size of."""

    routine: Routine
    temporaries: tuple[Temporary, ...]
    checks: tuple[tuple[str, str], ...]
    steps: tuple[Step, ...]
    workspace_alignment: int

    @property
    def has_views(self) -> bool:
        return any(step.starts for step in self.steps)


def header_text(program: ir.Program, outputs: Outputs, stem: str, prefix: str = "", optimise: bool = False) -> str:
    """`program` is the fused one.

    Whatever a build asked for, `outputs` has CUDA and OpenCL. It has all under `-O`, or if the compiler chose a block.
    """
    limit_written_formulas(program)
    return _Header(program, outputs, stem, prefix, optimise).render()


def _quoted(requirement: ir.Requirement) -> str:
    """The text of a launch's condition is about its kernel's parameters, which a pipeline's may be mistaken for."""
    call, text = requirement.call, requirement.span.text
    return f"{call.kernel} (call {call.index + 1}) requires {text}" if call else text


class _Header:
    def __init__(self, program: ir.Program, outputs: Outputs, stem: str, prefix: str, optimise: bool) -> None:
        self._program, self._outputs, self._stem, self._prefix = program, outputs, stem, prefix
        built = {target: files for target, files in outputs.items() if not isinstance(files, CompileError)}
        self._portable = {target: entry_points(files) for target, files in built.items()}
        self._fast = {target: fast_entry_points(files) for target, files in built.items() if optimise}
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
        self._types = Types(host_types(program, outputs), stem, names)
        # What only some headers have is named last, so that it takes no name that a host already uses.
        for routine, declared in self._declared.items():
            if routine.requires:
                declared |= {word: names.claim(routine.name, word) for word in ("unmet", "unmet_for")}
        for pipeline in program.pipelines:
            if any(isinstance(each, ir.View) for launch in pipeline.launches for each in launch.arguments):
                self._declared[pipeline]["make_plan_for"] = names.claim(pipeline.name, "make_plan_for")
        self._block_names = {
            kernel: {target: names.claim(kernel.name, target, "block") for target in built if kernel.is_one_thread}
            for kernel in program.kernels
        }
        names.avoid(each.point.name for found in self._fast.values() for points in found.values() for each in points)
        self._chooser_names = {
            kernel: {
                target: chooser_names(kernel, target, found.get(kernel.name, ()), names)
                for target, found in self._fast.items()
                if default_grid(kernel) is not None
            }
            for kernel in program.kernels
        }
        self._expressions = Expressions(self._types)
        self._parameter_names: Namer = names.parameters(chooses=optimise)
        self._fields = names.members()

    def render(self) -> str:
        kernels = {kernel: self._kernel(kernel) for kernel in self._program.kernels}
        pipelines = [self._pipeline(pipeline, kernels) for pipeline in self._program.pipelines]
        routines: list[Kernel | Pipeline] = [*kernels.values(), *pipelines]
        cuda, opencl, built = self._outputs["cuda"], self._outputs["opencl"], self._portable.get("opencl", {})
        return environment().get_template("host/header.h.jinja").render(
            stem=self._stem,
            guard=f"SAREK_{self._prefix}{identifier(self._stem).rstrip('_')}_H",
            comment=comment_text,
            string=string_literal,
            types=list(self._types.declarations.values()),
            type_name=self._types.name,
            helpers=list(self._expressions.helpers),
            c_library=C_LIBRARY_CALLS,
            uses_maths=self._expressions.uses_maths,
            kernels=list(kernels.values()),
            pipelines=pipelines,
            has_tensors=any(each.routine.tensors for each in routines),
            features=list(Feature),
            host_stub_name=host_stub_name,
            cuda_refusal=_refusal(cuda),
            cuda_needs_device=any(k.choosers["cuda"].needs_device for k in kernels.values() if "cuda" in k.choosers),
            cuda_entries=self._portable.get("cuda", {}),
            opencl_refusal=_refusal(opencl),
            opencl_options="" if isinstance(opencl, CompileError) else " ".join(o for f in opencl for o in f.options),
            opencl_real_warps=[name for name, (_, entry) in built.items() if Feature.NATIVE_WARPS in entry.features],
            opencl_has_warps=any(Feature.WARPS in entry.features for _, entry in built.values()),
            opencl=self._opencl,
        )  # fmt: skip

    def _routine(self, source: ir.Kernel | ir.Pipeline, uses: Mapping[ir.Memory, VectorUse]) -> Routine:
        abi, scope, fields = abi_of(source.parameters), self._parameter_names.scope(), self._names.members()
        parameters = named_parameters(source.parameters, uses, self._types, scope, fields)
        members, symbols = members_of(source.parameters, parameters), symbols_of(source.parameters, parameters)
        block = tuple(
            Member(members[slot.size or slot.parameter], self._types.name(slot.type), slot.offset) for slot in abi.slots
        )
        requires = tuple((self._expressions.text(each.condition, symbols), _quoted(each)) for each in source.requires)
        return Routine(source.name, self._declared[source], parameters, block, abi.block_bytes, symbols, requires)

    def _kernel(self, kernel: ir.Kernel) -> Kernel:
        routine, grid = self._routine(kernel, self._uses[kernel]), default_grid(kernel)
        symbols, conditions = routine.symbols, [each.condition for each in kernel.requires]
        return Kernel(
            routine,
            kernel,
            entry_name(kernel.name, self._prefix),
            self._fields.fresh(kernel.name),
            self._bindings[kernel],
            abi_of(kernel.parameters).uses_push_constants,
            None if grid is None else self._expressions.shape(grid, symbols),
            reads_place([*(grid or ()), *conditions], Place.WARP_SIZE),
            reads_place(conditions, Place.WARP_SIZE),
            uses_warps(kernel),
            {target: self._chooser(kernel, target, routine) for target in self._chooser_names[kernel]},
            {
                target: (name, self._portable[target][kernel.name][1].kernel.block)
                for target, name in self._block_names[kernel].items()
            },
        )

    def _chooser(self, kernel: ir.Kernel, target: str, routine: Routine) -> Chooser:
        portable, fast = self._portable[target][kernel.name], self._fast[target].get(kernel.name, ())
        names = self._chooser_names[kernel][target]
        return chooser(kernel, portable, fast, names, self._expressions, routine.parameters)

    def _pipeline(self, pipeline: ir.Pipeline, kernels: Mapping[ir.Kernel, Kernel]) -> Pipeline:
        uses = pipeline_uses(pipeline, self._uses)
        routine, fields = self._routine(pipeline, uses), self._names.members()
        symbols = routine.symbols.copy()
        places: dict[ir.Parameter, Parameter | int] = dict(zip(pipeline.parameters, routine.parameters, strict=True))
        temporaries = []
        for index, temporary in enumerate(pipeline.temporaries):
            memory = temporary.memory
            members = fields.fresh(f"{memory.name}_len"), fields.fresh(f"{memory.name}_offset")
            length = self._expressions.text(temporary.length, symbols)
            temporaries.append(Temporary(self._types.name(memory.element), *members, length))
            symbols[_length(memory)], places[memory] = f"plan->{members[0]}", index
        checks = tuple(
            (self._expressions.text(check.size, symbols), f"The {check.kind} of {check.name}")
            for check in pipeline.checks
        )
        steps = [
            self._step(kernels[launch.kernel], launch, number, places, symbols, fields)
            for number, launch in enumerate(pipeline.launches)
        ]
        alignment = max((uses[temporary.memory].alignment for temporary in pipeline.temporaries), default=1)
        return Pipeline(routine, tuple(temporaries), checks, tuple(steps), alignment)

    def _step(
        self,
        kernel: Kernel,
        launch: ir.Launch,
        number: int,
        places: Mapping[ir.Parameter, Parameter | int],
        symbols: Symbols,
        fields: Scope,
    ) -> Step:
        values, vectors, starts = [], {}, {}
        for parameter, given in zip(kernel.routine.parameters, launch.arguments, strict=True):
            if isinstance(given, ir.Memory):
                vectors[parameter] = places[given]
                values.append(f"(size_t){symbols[_length(given)]}")
            elif isinstance(given, ir.View):
                vectors[parameter], member = places[given.memory], fields.fresh(f"{parameter.name}_start_{number}")
                starts[parameter] = member, self._start(given, symbols)
                sizes = (*given.dimensions, *given.strides)
                values.append(", ".join([*(f"(size_t){self._expressions.text(each, symbols)}" for each in sizes), "0"]))
            else:
                values.append(self._expressions.text(given, symbols))
        return Step(kernel, tuple(values), vectors, starts)

    def _start(self, view: ir.View, symbols: Symbols) -> str:
        """The sum is unsigned, so that arguments which a precondition refuses cannot make it overflow."""
        memory, span = view.memory, view.memory.span
        products: list[list[ir.Expr]] = [[build.measure(memory, Quantity.OFFSET, 0, span)]] if memory.rank > 1 else []
        for axis, index in enumerate(view.start):
            if index != build.int32(0, span):
                products.append([index] if axis == memory.rank - 1 else [index, build.stride(memory, axis, span)])
        terms = (" * ".join(f"(uint64_t){self._expressions.text(each, symbols)}" for each in own) for own in products)
        return " + ".join(terms) or "0"


def _length(vector: ir.Memory) -> Size:
    (length,) = sizes_of(vector, is_buffer=True)
    return length


def _refusal(output: object) -> str | None:
    if not isinstance(output, CompileError):
        return None
    return next(diagnostic.message for diagnostic in output.diagnostics if diagnostic.severity == "error")

"""Works out what `STEM.h` declares for each kernel and pipeline. `templates/host/` has its shape."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from hashlib import sha256

from sarekc.analysis.facts import reads_place, uses_warps
from sarekc.backends.entry_names import entry_name, host_stub_name, identifier
from sarekc.backends.output import Feature
from sarekc.backends.printer.names import Namer
from sarekc.backends.templates import environment
from sarekc.diagnostics.diagnostic import CompileError
from sarekc.host.abi import abi_of
from sarekc.host.header.entries import Chooser, chooser, chooser_names
from sarekc.host.header.expressions import Expressions, unbracketed
from sarekc.host.header.names import Names
from sarekc.host.header.parameters import members_of, named_parameters, symbols_of
from sarekc.host.header.pipelines import MOST_SLOTS, Pipeline, described_pipeline, has_loop_requires
from sarekc.host.header.quoting import comment_text, string_literal
from sarekc.host.header.routines import Kernel, Routine, quoted
from sarekc.host.header.types import Member, Types
from sarekc.host.interface import (
    Outputs,
    VectorUse,
    computed_types,
    entry_points,
    fast_entry_points,
    kernel_uses,
    limit_written_formulas,
    pipeline_uses,
    public_types,
)
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.grids import default_grid
from sarekc.ir.host_language import C_LIBRARY_CALLS
from sarekc.ir.layout import TENSOR_MAP_BYTES
from sarekc.ir.operators import Place
from sarekc.ir.target import RELEASED_TARGETS, target_names

# The launchers come first, so that they have the first claim on their names.
_KERNEL_NAMES = (
    "launch launch_on enqueue enqueue_on args pack block grid grid_for accepts symbol ENTRY ARGS_SIZE ARGS_BINDING "
    "ARGS_ARE_PUSH_CONSTANTS"
)
_PIPELINE_NAMES = "launch enqueue workspace_size args pack plan make_plan"
_OPENCL_NAMES = "kernels create release OPTIONS build"
# Each pair has the names that the manual gives, and those that are internal.
_KERNEL_STEP_NAMES = "begin begin_on cursor INDEX", "plan_step"
_PIPELINE_STEP_NAMES = "begin cursor", "layout lay_out plan_step resume start"
_FILE_NAMES = (
    "KERNELS vulkan_kernels",
    "cuda_slot cuda_call cuda_prepare cuda_run opencl_call opencl_prepare opencl_launch opencl_run",
)
_FINGERPRINT_MARK = "\0"


def described_header(
    program: ir.Program, outputs: Outputs, stem: str, prefix: str, optimise: bool, targets: Sequence[str]
) -> "Header":
    """`program` is the fused one.

    `outputs` always has CUDA and OpenCL. It has all of `targets` under `-O`, or if the compiler chose a block.
    """
    limit_written_formulas(program)
    return Header(program, outputs, stem, prefix, optimise, targets)


class Header:
    """All that one header declares. A file that builds on it claims its own identifiers from `names`."""

    def __init__(
        self, program: ir.Program, outputs: Outputs, stem: str, prefix: str, optimise: bool, targets: Sequence[str]
    ) -> None:
        self._outputs, self.stem, self._prefix, self._targets = outputs, stem, prefix, targets
        self.guard = f"SAREK_{prefix}{identifier(stem).rstrip('_')}_H"
        built = {target: files for target, files in outputs.items() if not isinstance(files, CompileError)}
        self._portable = {target: entry_points(files) for target, files in built.items()}
        self._fast = {target: fast_entry_points(files) for target, files in built.items() if optimise}
        self.names = names = Names(prefix, (entry_name(kernel.name, prefix) for kernel in program.kernels))
        self._declared: dict[ir.Kernel | ir.Pipeline, dict[str, str]] = {}
        for pipeline in program.pipelines:
            self._declared[pipeline] = {word: names.claim(pipeline.name, word) for word in _PIPELINE_NAMES.split()}
        for kernel in program.kernels:
            self._declared[kernel] = {word: names.claim(kernel.name, word) for word in _KERNEL_NAMES.split()}
            if kernel.is_anonymous:
                self._declared[kernel]["symbol"] = names.internal(kernel.name, "symbol")
        self._uses = {kernel: kernel_uses(kernel) for kernel in program.kernels}
        self._bindings = {
            kernel: tuple(names.claim(kernel.name, vector.name, "BINDING") for vector in uses)
            for kernel, uses in self._uses.items()
        }
        self._opencl = {word: names.claim(stem, "opencl", word) for word in _OPENCL_NAMES.split()}
        self._types = Types(public_types(program), computed_types(program, outputs), stem, names)
        # What only some headers have is named last, so that it takes no name that a host already uses.
        for routine, declared in self._declared.items():
            if routine.requires or (isinstance(routine, ir.Pipeline) and has_loop_requires(routine)):
                declared |= {word: names.claim(routine.name, word) for word in ("unmet", "unmet_for")}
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
        for routine, declared in self._declared.items():
            words = _KERNEL_STEP_NAMES if isinstance(routine, ir.Kernel) else _PIPELINE_STEP_NAMES
            declared |= self._named(routine.name, *words)
        self.file_names = self._named(stem, *_FILE_NAMES)
        self._expressions = Expressions(self._types)
        self._parameter_names: Namer = names.parameters()
        self._fields = names.members()
        kernels = {kernel: self._kernel(kernel) for kernel in program.kernels}
        self.kernels = list(kernels.values())
        self.pipelines = [self._pipeline(pipeline, kernels) for pipeline in program.pipelines]

    def text(self) -> str:
        return self._unmarked_text.replace(_FINGERPRINT_MARK, self.fingerprint)

    @cached_property
    def fingerprint(self) -> str:
        """A C constant by which a file that builds on this header knows it.

        It is a hash of all the rest, which is the program's interface and has nothing else of a kernel's body.
        """
        return f"0x{sha256(self._unmarked_text.encode()).hexdigest()[:16]}ull"

    @cached_property
    def _unmarked_text(self) -> str:
        routines: list[Kernel | Pipeline] = [*self.kernels, *self.pipelines]
        launched = list(dict.fromkeys(kernel for pipeline in self.pipelines for kernel in pipeline.kernels))
        signatures = [kernel.routine for kernel in launched]
        cuda, opencl, built = self._outputs["cuda"], self._outputs["opencl"], self._portable.get("opencl", {})
        return environment().get_template("host/header.h.jinja").render(
            stem=self.stem,
            guard=self.guard,
            fingerprint=_FINGERPRINT_MARK,
            comment=comment_text,
            string=string_literal,
            types=list(self._types.declarations.values()),
            type_name=self._types.name,
            helpers=list(self._expressions.helpers),
            c_library=C_LIBRARY_CALLS,
            uses_maths=self._expressions.uses_maths,
            unbracketed=unbracketed,
            kernels=self.kernels,
            pipelines=self.pipelines,
            file_names=self.file_names,
            launched=launched,
            most_slots=MOST_SLOTS,
            most_bindings=max([1, *(len(each.vectors) for each in signatures)]),
            tensor_map_bytes=TENSOR_MAP_BYTES,
            released_targets=RELEASED_TARGETS,
            later_targets={each: target_names().index(each) + 1 for each in self._targets[len(RELEASED_TARGETS) :]},
            has_tensors=any(each.routine.tensors for each in routines),
            features=list(Feature),
            host_stub_name=host_stub_name,
            cuda_refusal=_refusal(cuda),
            cuda_needs_device=any(kernel.needs_cuda_device for kernel in self.kernels),
            cuda_entries=self._portable.get("cuda", {}),
            opencl_refusal=_refusal(opencl),
            opencl_options="" if isinstance(opencl, CompileError) else " ".join(o for f in opencl for o in f.options),
            opencl_real_warps=[name for name, (_, entry) in built.items() if Feature.NATIVE_WARPS in entry.features],
            opencl_has_warps=any(Feature.WARPS in entry.features for _, entry in built.values()),
            opencl=self._opencl,
        )  # fmt: skip

    def _named(self, owner: str, public: str, internal: str) -> dict[str, str]:
        named = {word: self.names.claim(owner, word) for word in public.split()}
        return named | {word: self.names.internal(owner, word) for word in internal.split()}

    def _routine(self, source: ir.Kernel | ir.Pipeline, uses: Mapping[ir.Memory, VectorUse]) -> Routine:
        abi, scope = abi_of(source.parameters), self._parameter_names.scope()
        fields = self.names.members(self._types.name(slot.type) for slot in abi.slots)
        parameters = named_parameters(source.parameters, uses, self._types, scope, fields)
        members, symbols = members_of(source.parameters, parameters), symbols_of(source.parameters, parameters)
        block = tuple(
            Member(members[slot.size or slot.parameter], self._types.name(slot.type), slot.offset) for slot in abi.slots
        )
        requires = tuple((self._expressions.text(each.condition, symbols), quoted(each)) for each in source.requires)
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
            frozenset({*walk.reads([*(grid or ()), *conditions]), *self._read_by_fast_entries(kernel)}),
        )

    def _read_by_fast_entries(self, kernel: ir.Kernel) -> Iterator[ir.Parameter]:
        for point in (point for found in self._fast.values() for point in found.get(kernel.name, ())):
            read = set(walk.reads(point.formulas))
            pairs = zip(kernel.parameters, point.fast.kernel.parameters, strict=True)
            yield from (parameter for parameter, own in pairs if parameter in read or own in read)

    def _chooser(self, kernel: ir.Kernel, target: str, routine: Routine) -> Chooser:
        portable, fast = self._portable[target][kernel.name], self._fast[target].get(kernel.name, ())
        names = self._chooser_names[kernel][target]
        return chooser(kernel, portable, fast, names, self._expressions, routine.parameters)

    def _pipeline(self, pipeline: ir.Pipeline, kernels: Mapping[ir.Kernel, Kernel]) -> Pipeline:
        uses = pipeline_uses(pipeline, self._uses)
        routine = self._routine(pipeline, uses)
        return described_pipeline(pipeline, routine, uses, kernels, self._expressions, self._types, self.names)


def _refusal(output: object) -> str | None:
    if not isinstance(output, CompileError):
        return None
    return next(diagnostic.message for diagnostic in output.diagnostics if diagnostic.severity == "error")

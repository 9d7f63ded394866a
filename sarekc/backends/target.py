"""The description of a target. Each package in `targets/` subclasses `Target`, and exports its class as `TARGET`."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence, Set
from functools import cache, cached_property, partial
from importlib import import_module
from pathlib import Path
from typing import ClassVar, final

from sarekc.analysis.facts import routines_of
from sarekc.backends.entry_names import GENERATED_PREFIX, entry_name, words_in
from sarekc.backends.output import Feature
from sarekc.backends.printer.expressions import Expressions
from sarekc.backends.printer.kernels import KernelPrinter
from sarekc.backends.printer.names import Namer
from sarekc.backends.printer.scalars import Scalars
from sarekc.backends.printer.source_file import Support
from sarekc.backends.printer.statements import Statements
from sarekc.backends.printer.types import Types
from sarekc.frozen import frozen
from sarekc.ir import nodes as ir
from sarekc.ir.operators import AtomicOp, BinaryOp, Place, ShuffleOp, Space, VoteOp, check_warp_size
from sarekc.ir.target import FloatMode
from sarekc.ir.types import INTEGERS, NUMBERS, Scalar
from sarekc.passes.checks import drop_assumptions
from sarekc.passes.comments import comment_library_calls
from sarekc.passes.legalise.addresses import write_addresses
from sarekc.passes.legalise.atomics import lower_atomics
from sarekc.passes.legalise.branch_chains import cut_branch_chains
from sarekc.passes.legalise.initialisers import initialise_arrays, write_out_zeros
from sarekc.passes.legalise.operands import limit_expression_depth
from sarekc.passes.legalise.positions import lower_positions
from sarekc.passes.legalise.shuffles import lower_shuffles
from sarekc.passes.legalise.wide_copies import make_copies_synchronous, widen_copies
from sarekc.passes.legalise.wrapping import cast_shift_operands, mask_shift_counts, wrap_signed_arithmetic
from sarekc.passes.manager import Pass, name_of
from sarekc.passes.simplify import simplify
from sarekc.passes.specialise import specialise
from sarekc.passes.tiles import TileDevice, lower_tiles

Implementation = str | Support
"""Target code with `%s` holes, as `ir.Primitive` describes it, or a function that the target's templates define."""
BuiltIns = Mapping[tuple[str, Scalar | None], Implementation]
"""By the name and the overload of a primitive."""
# Vulkan promises no more, and the other APIs' devices have at least as much.
_SURE_SHARED_BYTES = 16 * 1024
_ESSENTIAL_PASSES: Sequence[Pass] = (
    lower_atomics,
    lower_shuffles,
    wrap_signed_arithmetic,
    cast_shift_operands,
    mask_shift_counts,
)


@frozen
class Architecture:
    """The devices that code is generated for. A kernel that passes one of these limits suits none, and is refused.

    `sure_grid` is no such limit: it is the most blocks along each axis that every one of the devices can launch.
    """

    name: str
    warp_sizes: tuple[int, ...]
    max_shared_bytes: int
    max_static_shared_bytes: int | None = None
    max_block: ir.Shape = (1024, 1024, 1024)
    max_threads: int = 1024
    sure_grid: ir.Shape = (Scalar.INT32.highest,) * 3
    max_parameter_bytes: int | None = None
    max_buffers: int | None = None
    has_async_copies: bool = False


class Target:
    """A language to generate, for one architecture: its passes, its printer, and the tables that the printer reads.

    The defaults are those of the C family. Its macros come from `templates/NAME/`, then from the folders of the targets
    that it inherits from, and last from `templates/base/`. Its reserved words are in `reserved.txt` beside each class.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    extension: ClassVar[str]
    stem_suffix: ClassVar[str] = ""
    """It goes before the extension, where a user's own `STEM.EXTENSION` is likely: `_cpu` gives `STEM_cpu.c`."""
    default_architecture: ClassVar[Architecture]
    kernel_per_file: ClassVar[bool] = False
    compiler: ClassVar[str | None] = None
    """What `--validate` runs: a key of `runtime.compilers.COMPILERS`."""
    compiled_form: ClassVar[str | None] = None
    """The kind of `--emit` that its compiler makes."""
    hosts_load_source: ClassVar[bool] = True
    """Whether `--emit embed` holds the source, and not its compiled form."""
    simulates_warps: ClassVar[bool] = False
    has_line_directives: ClassVar[bool] = True
    has_fast_entries: ClassVar[bool] = True
    needless_passes: ClassVar[Sequence[Pass]] = ()
    """Those whose work the language's own operators already do."""
    lexer: ClassVar[str] = "cpp"
    highlights: ClassVar[str] = ""
    """For the Inspector: a Pygments lexer, and a pattern whose groups `keyword`, `type` and `builtin` add to it."""

    scalars: ClassVar[Mapping[Scalar, str]]
    """A 16-bit float that has the name of uint16 is held as its bits."""
    literal_suffixes: ClassVar[Mapping[Scalar, str]]
    vector_stems: ClassVar[Mapping[Scalar, str]]
    """With a count of lanes after it, the name of a short vector."""
    fragment_elements: ClassVar[Set[Scalar]] = frozenset()
    constant_half: ClassVar[str | None] = None
    """In a table, a 16-bit float that has a type of its own: from its `{type}` and its `{bits}` or `{value}`."""
    record_form: ClassVar[str] = "{type}{{{items}}}"
    vector_form: ClassVar[str] = "{type}({items})"
    function_prefix: ClassVar[str]
    unused_attribute: ClassVar[str] = "__attribute__((unused)) "
    address_spaces: ClassVar[Mapping[Space, str]] = {}
    arguments_prefix: ClassVar[str] = ""
    takes_buffers: ClassVar[bool] = False
    """Whether a host passes buffers and not pointers, so that a tensor comes with its offset."""
    long_format: ClassVar[str] = "l"

    built_ins: ClassVar[BuiltIns]
    fast_built_ins: ClassVar[BuiltIns] = {}
    """These take precedence under `--fp fast`."""
    inexact: ClassVar[Set[str]] = frozenset()
    """The built-ins that a driver may round more often than the language says."""
    bitcasts: ClassVar[Mapping[tuple[Scalar, Scalar], str]]
    conversions: ClassVar[Mapping[tuple[Scalar, Scalar], Implementation]] = {}
    """By the operand's type and the result's. Each has this language's rounding and saturation."""
    float_operators: ClassVar[Mapping[tuple[FloatMode, BinaryOp, Scalar], str]] = {}
    places: ClassVar[Mapping[Place, Implementation]]
    """Code has the type `position_type`, and `{letter}` or `{number}` for the axis. A function gives an int32."""
    position_type: ClassVar[Scalar] = Scalar.UINT32
    atomics: ClassVar[Mapping[AtomicOp, str]] = {}
    """The first hole takes the cell. An atomic that is not here has a macro in `atomics.jinja`."""
    atomic_types: ClassVar[Set[Scalar]] = frozenset(NUMBERS)
    shuffles: ClassVar[Mapping[ShuffleOp, str]] = {}
    shuffled_types: ClassVar[Set[Scalar]] = frozenset({Scalar.INT32, Scalar.UINT32, Scalar.FLOAT32})
    """A value of any other type is shuffled as uint32 words."""
    votes: ClassVar[Mapping[VoteOp, str]] = {}

    namer: ClassVar[type[Namer]] = Namer
    scalar_printer: ClassVar[type[Scalars]] = Scalars
    type_printer: ClassVar[type[Types]] = Types
    expression_printer: ClassVar[type[Expressions]] = Expressions
    statement_printer: ClassVar[type[Statements]] = Statements
    kernel_printer: ClassVar[type[KernelPrinter]] = KernelPrinter

    def __init__(self, architecture: str | None = None, simulated_warp_size: int = 32) -> None:
        """`simulated_warp_size` matters only to a target whose devices have no warps of their own."""
        check_warp_size(simulated_warp_size)
        self.simulated_warp_size = simulated_warp_size
        self.architecture = self.default_architecture if architecture is None else self.architecture_named(architecture)
        self._lineage = [each for each in type(self).__mro__ if "name" in vars(each) and issubclass(each, Target)]
        self.template_folders = (*(each.name for each in self._lineage), "base")

    def architecture_named(self, name: str) -> Architecture:
        """One `--arch` is given to every target of a build, so a name that is not this target's is no error."""
        return self.default_architecture

    def passes(self) -> Sequence[Pass]:
        """What turns simplified IR into IR that the printer can write node by node. These suit a language like C."""
        return [
            partial(lower_tiles, device=self.tile_device),
            write_addresses,
            partial(specialise, target=self),
            drop_assumptions,
            simplify,
            make_copies_synchronous,
            widen_copies,
            lower_atomics,
            lower_shuffles,
            write_out_zeros,
            simplify,
            comment_library_calls,
            cut_branch_chains,
            limit_expression_depth,
            initialise_arrays,
            wrap_signed_arithmetic,
            cast_shift_operands,
            mask_shift_counts,
            partial(lower_positions, provided=frozenset(self.places)),
        ]

    def tile_device(self) -> TileDevice:
        """What the portable entry of a kernel with tiles may use."""
        most = self.architecture.max_shared_bytes
        return TileDevice(self.title, min(_SURE_SHARED_BYTES, most), most)

    def tile_entries(self, kernel: ir.Kernel, name: Callable[[str], str]) -> Sequence[ir.FastEntry]:
        """The fast entries of a kernel with tiles and a grid, the best first. `name` names an entry from a suffix."""
        return self.streamed_entry(kernel, self.tile_device(), partial(name, "streamed"))

    @final
    def streamed_entry(
        self, kernel: ir.Kernel, device: TileDevice, name: Callable[[], str], needs_units: bool = False
    ) -> Sequence[ir.FastEntry]:
        from sarekc.passes.tiles.lowering import streamed_entry

        return streamed_entry(kernel, device, name, self.architecture.sure_grid, needs_units)

    @final
    def checked_passes(self) -> Sequence[Pass]:
        """`passes`, unless it has forgotten one without which the printer would write wrong code."""
        passes = self.passes()
        listed = {*map(name_of, passes), *map(name_of, self.needless_passes)}
        if missing := [name for name in map(name_of, _ESSENTIAL_PASSES) if name not in listed]:
            raise NotImplementedError(f"the target {self.name} needs the passes {', '.join(missing)}")
        return passes

    @property
    def language(self) -> str:
        """What its source is written in."""
        return self.title

    @cached_property
    def reserved_words(self) -> frozenset[str]:
        """Its keywords, and the macros, types and functions that its headers declare."""
        lists = (Path(inspect.getfile(each)).with_name("reserved.txt") for each in self._lineage)
        return frozenset(word for path in lists if path.exists() for word in words_in(path))

    def entry_name(self, kernel: str, prefix: str) -> str:
        name = entry_name(kernel, prefix)
        return GENERATED_PREFIX + name if name in self.reserved_words else name

    def launched_entry(self, entry: str) -> str:
        """The name by which a host finds the entry point in the compiled code."""
        return entry

    def has_scalar(self, type_: Scalar) -> bool:
        return type_ in self.scalars

    def implementation(self, primitive: ir.Primitive, mode: FloatMode) -> Implementation | None:
        if not primitive.is_builtin:
            return primitive.implementations.get(self.name)
        key = (primitive.name, primitive.overload)
        return (self.fast_built_ins.get(key) if mode is FloatMode.FAST else None) or self.built_ins.get(key)

    def atomic(self, op: AtomicOp, type_: Scalar) -> str | None:
        return self.atomics.get(op)

    def needs_of(self, code: str) -> set[str]:
        """What a file must declare before some implementation can mean anything: see `SourceFile.needs`."""
        return set()

    def compiler_options(self, features: Set[Feature], needs: Set[str]) -> tuple[str, ...]:
        return ()

    def inexact_built_ins(self, kernel: ir.Kernel) -> list[str]:
        """Those that the kernel calls, and that a driver may round otherwise than the language says."""
        routines = routines_of([kernel]) if self.inexact else []
        primitives = (call.primitive for routine in routines for call in routine.inventory.of(ir.Intrinsic))
        return sorted({primitive.name for primitive in primitives if primitive.is_builtin} & self.inexact)


@cache
def target_named(name: str, architecture: str | None = None, simulated_warp_size: int = 32) -> Target:
    """`name` is one of `ir.target.target_names`."""
    target: type[Target] = import_module(f"sarekc.backends.targets.{name}").TARGET
    return target(architecture, simulated_warp_size)


def each_type(types: Sequence[Scalar], implementations: Mapping[str, Implementation]) -> BuiltIns:
    """Rows of a table of built-ins, for functions that are written the same way at several types."""
    return {(name, type_): code for name, code in implementations.items() for type_ in types}


def by_name(names: str, pattern: str = "{}") -> dict[str, Implementation]:
    """For built-ins that the target calls by their own names, or by a pattern of them."""
    return {name: pattern.format(name) for name in re.findall(r"\w+", names)}


INTEGER_BUILT_INS: BuiltIns = {
    **each_type(INTEGERS, {**by_name("min max"), "clamp": "min(max(%s, %s), %s)"}),
    # C leaves `abs min_int` undefined, so only the unsigned types are here.
    **each_type([Scalar.UINT32, Scalar.UINT64], {"abs": "%s"}),
}
"""What every shading language has."""
C_VECTOR_TYPES = r"(?:u?(?:char|short|int|long)|half|float|double|bfloat)(?:[2348]|16)?"
"""For `Target.highlights`."""

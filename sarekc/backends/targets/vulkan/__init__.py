"""GLSL 4.50 compute shaders for Vulkan 1.1."""

from collections.abc import Callable, Sequence, Set
from dataclasses import replace
from functools import partial

from sarekc.backends.output import Feature
from sarekc.backends.printer.source_file import Support
from sarekc.backends.target import INTEGER_BUILT_INS, Architecture, Target
from sarekc.backends.targets.vulkan.block_shapes import flatten_blocks, thread_number
from sarekc.backends.targets.vulkan.built_ins import BUILT_INS, FAST_BUILT_INS
from sarekc.backends.targets.vulkan.native_integers import hide_native_widenings
from sarekc.backends.targets.vulkan.precise import name_float_arithmetic
from sarekc.backends.targets.vulkan.printer import (
    GlslExpressions,
    GlslKernelPrinter,
    GlslScalars,
    GlslStatements,
    GlslTypes,
)
from sarekc.ir import nodes as ir
from sarekc.ir.operators import AtomicOp, Place, ShuffleOp, VoteOp
from sarekc.ir.types import NUMBERS, Scalar
from sarekc.passes.checks import drop_assumptions
from sarekc.passes.comments import comment_library_calls
from sarekc.passes.legalise.absolute_values import hide_absolute_values
from sarekc.passes.legalise.addresses import write_buffer_addresses
from sarekc.passes.legalise.atomics import lower_atomics
from sarekc.passes.legalise.branch_chains import cut_branch_chains
from sarekc.passes.legalise.field_bits import hold_fields_as_bits
from sarekc.passes.legalise.fma import fuse_multiply_adds
from sarekc.passes.legalise.indices import narrow_indices
from sarekc.passes.legalise.initialisers import initialise_arrays, write_out_zeros
from sarekc.passes.legalise.operands import limit_expression_depth
from sarekc.passes.legalise.packed_storage import pack_storage, packable_arrays
from sarekc.passes.legalise.positions import lower_positions
from sarekc.passes.legalise.private_indices import copy_private_indices
from sarekc.passes.legalise.shuffles import lower_shuffles
from sarekc.passes.legalise.variants import pack_variants
from sarekc.passes.legalise.wide_copies import make_copies_synchronous, widen_copies
from sarekc.passes.legalise.wrapping import (
    cast_shift_operands,
    mask_shift_counts,
    unsign_remainders,
    wrap_signed_arithmetic,
)
from sarekc.passes.manager import Pass
from sarekc.passes.simplify import simplify
from sarekc.passes.specialise import specialise
from sarekc.passes.tiles import lower_tiles

_USUAL_SHARED_BYTES = 48 * 1024
_RELAXED = "gl_ScopeDevice, gl_StorageSemanticsNone, gl_SemanticsRelaxed"
# Lavapipe silently ignores a condition that is more than 80 deep.
_cut_branch_chains = partial(cut_branch_chains, longest=24)

NESTING_PASSES: Sequence[Pass] = (_cut_branch_chains, limit_expression_depth, name_float_arithmetic)
"""The passes that decide how deeply conditions nest."""


class Vulkan(Target):
    name = "vulkan"
    title = "Vulkan"
    extension = "comp"
    default_architecture = Architecture(
        "any",
        warp_sizes=tuple(1 << power for power in range(8)),
        max_shared_bytes=64 * 1024,
        sure_grid=(65535, 65535, 65535),
    )
    kernel_per_file = True
    compiler = "shaderc"
    compiled_form = "spirv"
    hosts_load_source = False
    takes_buffers = True
    needless_passes = (wrap_signed_arithmetic,)
    lexer = "glsl"
    highlights = (
        r"(?P<keyword>buffer|shared|readonly|writeonly|restrict|precise)"
        r"|(?P<type>(?:u?int|float)\d+_t)|(?P<builtin>gl_\w+|barrier)"
    )

    # Vulkan leaves the rounding of a conversion to float16_t to the driver, so a half is held as its bits.
    scalars = {
        Scalar.BOOL: "bool",
        Scalar.INT8: "int8_t",
        Scalar.UINT8: "uint8_t",
        Scalar.INT16: "int16_t",
        Scalar.UINT16: "uint16_t",
        Scalar.INT32: "int",
        Scalar.UINT32: "uint",
        Scalar.INT64: "int64_t",
        Scalar.UINT64: "uint64_t",
        Scalar.FLOAT16: "uint16_t",
        Scalar.BFLOAT16: "uint16_t",
        Scalar.FLOAT32: "float",
        Scalar.FLOAT64: "double",
    }
    literal_suffixes = {Scalar.UINT32: "u", Scalar.INT64: "L", Scalar.UINT64: "UL", Scalar.FLOAT64: "LF"}
    vector_stems = dict(zip(NUMBERS, ("ivec", "uvec", "i64vec", "u64vec", "vec", "dvec"), strict=True))
    fragment_elements = frozenset({Scalar.FLOAT16, Scalar.BFLOAT16, Scalar.FLOAT32})

    record_form = "{type}({items})"
    function_prefix = ""

    built_ins = {**INTEGER_BUILT_INS, **BUILT_INS}
    fast_built_ins = FAST_BUILT_INS
    inexact = frozenset({"fma"})
    bitcasts = {
        (Scalar.FLOAT32, Scalar.INT32): "floatBitsToInt",
        (Scalar.FLOAT32, Scalar.UINT32): "floatBitsToUint",
        (Scalar.INT32, Scalar.FLOAT32): "intBitsToFloat",
        (Scalar.UINT32, Scalar.FLOAT32): "uintBitsToFloat",
        (Scalar.FLOAT64, Scalar.INT64): "doubleBitsToInt64",
        (Scalar.FLOAT64, Scalar.UINT64): "doubleBitsToUint64",
        (Scalar.INT64, Scalar.FLOAT64): "int64BitsToDouble",
        (Scalar.UINT64, Scalar.FLOAT64): "uint64BitsToDouble",
    }
    conversions = {
        (Scalar.FLOAT16, Scalar.FLOAT32): "unpackHalf2x16(uint(%s)).x",
        # Lavapipe miscompiles the casts for these.
        (Scalar.INT32, Scalar.INT64): Support("numbers", "sign_extend"),
        (Scalar.INT32, Scalar.UINT64): Support("numbers", "sign_extend"),
        (Scalar.FLOAT32, Scalar.FLOAT64): Support("numbers", "widen_float32"),
        (Scalar.FLOAT64, Scalar.FLOAT32): Support("numbers", "narrow_float32"),
    }
    places = {
        Place.THREAD: "gl_LocalInvocationID.{letter}",
        Place.BLOCK: "gl_WorkGroupID.{letter}",
        Place.BLOCK_DIM: "gl_WorkGroupSize.{letter}",
        Place.GRID_DIM: "gl_NumWorkGroups.{letter}",
        Place.GLOBAL: "gl_GlobalInvocationID.{letter}",
        Place.WARP_SIZE: "gl_SubgroupSize",
        Place.LANE: "gl_SubgroupInvocationID",
    }
    atomics = {
        AtomicOp.ADD: "atomicAdd",
        AtomicOp.MIN: "atomicMin",
        AtomicOp.MAX: "atomicMax",
        AtomicOp.AND: "atomicAnd",
        AtomicOp.OR: "atomicOr",
        AtomicOp.XOR: "atomicXor",
        AtomicOp.EXCHANGE: "atomicExchange",
        AtomicOp.COMPARE_EXCHANGE: "atomicCompSwap",
        AtomicOp.LOAD: f"atomicLoad(%s, {_RELAXED})",
        AtomicOp.STORE: f"atomicStore(%s, %s, {_RELAXED})",
    }
    shuffles = {ShuffleOp.INDEX: "subgroupShuffle"}
    votes = {VoteOp.ALL: "subgroupAll", VoteOp.ANY: "subgroupAny", VoteOp.BALLOT: "packUint2x32(subgroupBallot(%s).xy)"}

    scalar_printer = GlslScalars
    type_printer = GlslTypes
    expression_printer = GlslExpressions
    statement_printer = GlslStatements
    kernel_printer = GlslKernelPrinter

    @property
    def language(self) -> str:
        return "GLSL"

    def passes(self) -> Sequence[Pass]:
        return [
            partial(lower_tiles, device=self.tile_device),
            write_buffer_addresses,
            partial(specialise, target=self),
            drop_assumptions,
            simplify,
            hide_absolute_values,
            make_copies_synchronous,
            partial(widen_copies, wide_arrays=packable_arrays),
            partial(lower_atomics, can_subtract=False, float_add_macro="SAREK_FLOAT32_ATOMIC_ADD"),
            # Packing may put a definition before a condition, after which its chain could no longer be cut.
            _cut_branch_chains,
            hold_fields_as_bits,
            pack_storage,
            lower_shuffles,
            write_out_zeros,
            partial(pack_variants, title=self.title),
            simplify,
            comment_library_calls,
            *NESTING_PASSES,
            fuse_multiply_adds,
            hide_native_widenings,
            copy_private_indices,
            narrow_indices,
            initialise_arrays,
            cast_shift_operands,
            mask_shift_counts,
            unsign_remainders,
            flatten_blocks,
            partial(lower_positions, provided=frozenset(self.places), thread_id=thread_number),
        ]

    def tile_entries(self, kernel: ir.Kernel, name: Callable[[str], str]) -> Sequence[ir.FastEntry]:
        """Most devices have more shared memory than Vulkan promises. A launcher skips an entry that does not fit."""
        from sarekc.passes.tiles.fragments import fragment_unit

        roomy = replace(self.tile_device(), shared_bytes=_USUAL_SHARED_BYTES)
        with_units = replace(roomy, units=(fragment_unit,))
        return (
            *self.streamed_entry(kernel, with_units, partial(name, "cooperative"), needs_units=True),
            *self.streamed_entry(kernel, replace(roomy, needs_overlap=True), partial(name, "streamed")),
        )

    def launched_entry(self, entry: str) -> str:
        return "main"

    def compiler_options(self, features: Set[Feature], needs: Set[str]) -> tuple[str, ...]:
        return ("-fshader-stage=compute", "--target-env=vulkan1.1")


TARGET = Vulkan

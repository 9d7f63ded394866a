"""C11 for the host's processor. A block is a function of loops over its threads, and OpenMP shares out the blocks."""

from collections.abc import Sequence, Set
from functools import cached_property, partial

from sarekc.backends.entry_names import GENERATED_PREFIX, c_library_words, entry_name, released_words
from sarekc.backends.output import Feature
from sarekc.backends.target import Architecture, Target
from sarekc.backends.targets.cpu.built_ins import BUILT_INS, VECTOR_BUILT_INS
from sarekc.backends.targets.cpu.printer import CpuExpressions, CpuKernelPrinter, CpuScalars, CpuStatements
from sarekc.ir.operators import SIMULATED_WARP_SIZES, Place
from sarekc.ir.types import Scalar
from sarekc.passes.blocks import serialise_blocks
from sarekc.passes.checks import drop_assumptions
from sarekc.passes.comments import comment_library_calls
from sarekc.passes.legalise.addresses import write_addresses
from sarekc.passes.legalise.atomics import lower_atomics, own_type
from sarekc.passes.legalise.branch_chains import cut_branch_chains
from sarekc.passes.legalise.fragments import lower_fragments
from sarekc.passes.legalise.initialisers import initialise_arrays, write_out_zeros
from sarekc.passes.legalise.operands import limit_expression_depth
from sarekc.passes.legalise.positions import lower_positions
from sarekc.passes.legalise.shuffles import lower_shuffles
from sarekc.passes.legalise.wide_copies import copy_by_elements, make_copies_synchronous
from sarekc.passes.legalise.wrapping import cast_shift_operands, mask_shift_counts, wrap_signed_arithmetic
from sarekc.passes.manager import Pass
from sarekc.passes.simplify import simplify
from sarekc.passes.specialise import specialise
from sarekc.passes.tiles import TileDevice, lower_tiles
from sarekc.passes.warp_size import fix_warp_size

# What a core's second-level cache holds with room to spare.
_TILE_BYTES = 128 * 1024


class Cpu(Target):
    name = "cpu"
    title = "the CPU"
    stem_suffix = "_cpu"
    extension = "c"
    default_architecture = Architecture(
        "any",
        warp_sizes=SIMULATED_WARP_SIZES,
        max_shared_bytes=Scalar.INT32.highest,
    )
    compiler = "cc"
    simulates_warps = True
    has_fast_entries = False
    lexer = "c"
    highlights = r"(?P<type>sarek_shape)|(?P<builtin>block_idx|block_dim|grid_dim|thread_idx)"

    scalars = {
        **{scalar: f"{scalar}_t" for scalar in Scalar if scalar.is_integer},
        Scalar.BOOL: "bool",
        Scalar.FLOAT16: "uint16_t",
        Scalar.BFLOAT16: "uint16_t",
        Scalar.FLOAT32: "float",
        Scalar.FLOAT64: "double",
    }
    literal_suffixes = {Scalar.UINT32: "u", Scalar.INT64: "LL", Scalar.UINT64: "ULL", Scalar.FLOAT32: "f"}
    record_form = "({type}){{{items}}}"
    function_prefix = "static inline "
    unused_attribute = "SAREK_UNUSED "
    long_format = "ll"

    built_ins = BUILT_INS
    bitcasts = {}
    places = {
        place: f"{place.value}.{{letter}}" for place in (Place.THREAD, Place.BLOCK, Place.BLOCK_DIM, Place.GRID_DIM)
    }
    position_type = Scalar.INT32

    scalar_printer = CpuScalars
    expression_printer = CpuExpressions
    statement_printer = CpuStatements
    kernel_printer = CpuKernelPrinter

    def passes(self) -> Sequence[Pass]:
        return [
            partial(lower_tiles, device=self.tile_device),
            make_copies_synchronous,
            copy_by_elements,
            write_addresses,
            partial(fix_warp_size, width=self.simulated_warp_size),
            partial(specialise, target=self),
            drop_assumptions,
            lower_fragments,
            simplify,
            lower_shuffles,
            partial(lower_atomics, carrier=own_type),
            partial(serialise_blocks, vector_built_ins=VECTOR_BUILT_INS),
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
        from sarekc.passes.tiles.one_thread import patch_unit

        most = self.architecture.max_shared_bytes
        return TileDevice(self.title, _TILE_BYTES, most, most_threads=1, units=(patch_unit,), is_serial=True)

    @property
    def language(self) -> str:
        return "C"

    @cached_property
    def reserved_words(self) -> frozenset[str]:
        return super().reserved_words | released_words("cuda") | c_library_words()

    def entry_name(self, kernel: str, prefix: str) -> str:
        return f"{GENERATED_PREFIX}cpu_{entry_name(kernel, prefix)}"

    def compiler_options(self, features: Set[Feature], needs: Set[str]) -> tuple[str, ...]:
        """The file turns contraction off by itself where it must, but clang's `fast` would override that."""
        return ("-fno-math-errno", "-fno-trapping-math", f"-ffp-contract={'off' if 'strict' in needs else 'fast'}")


TARGET = Cpu

"""WGSL compute shaders for WebGPU, which use no optional feature but subgroups.

In a variable, a narrow number has a word to itself, and a 64-bit integer is a `vec2u` with its low word first. In
memory every type has C's layout, for which `hold_as_words` packs the narrow ones.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from sarekc.backends.printer.source_file import Support
from sarekc.backends.target import INTEGER_BUILT_INS, Architecture, BuiltIns, Target, by_name, each_type
from sarekc.backends.targets.wgsl.interface import WgslKernelPrinter
from sarekc.backends.targets.wgsl.limits import count_wide_loops, name_operands, unsign_shift_counts
from sarekc.backends.targets.wgsl.printer import WgslExpressions, WgslNamer, WgslStatements, WgslTypes
from sarekc.backends.targets.wgsl.scalars import WgslScalars
from sarekc.ir import nodes as ir
from sarekc.ir.layout import word_type
from sarekc.ir.operators import AtomicOp, Place
from sarekc.ir.types import Scalar, Type
from sarekc.passes.checks import drop_assumptions, drop_checks
from sarekc.passes.comments import comment_library_calls
from sarekc.passes.legalise.absolute_values import HIDDEN_OPERATIONS, hide_absolute_values
from sarekc.passes.legalise.addresses import write_buffer_addresses
from sarekc.passes.legalise.atomics import lower_atomics
from sarekc.passes.legalise.branch_chains import cut_branch_chains
from sarekc.passes.legalise.indices import narrow_indices
from sarekc.passes.legalise.initialisers import initialise_arrays, initialise_variables, write_out_zeros
from sarekc.passes.legalise.positions import given_thread_id, lower_positions
from sarekc.passes.legalise.private_indices import copy_private_indices
from sarekc.passes.legalise.roundings import keep_roundings
from sarekc.passes.legalise.shuffles import find_divergent_warps, lower_shuffles
from sarekc.passes.legalise.uniform_control import claim_uniform_control, order_by_barriers
from sarekc.passes.legalise.variants import pack_variants
from sarekc.passes.legalise.wide_copies import make_copies_synchronous, widen_copies
from sarekc.passes.legalise.word_memory import hold_as_words, is_packed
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

_F32, _WORDS, _PAIRS = Scalar.FLOAT32, (Scalar.INT32, Scalar.UINT32), (Scalar.INT64, Scalar.UINT64)
_BIT_COUNTS = {"popcount": "countOneBits", "clz": "countLeadingZeros", "ctz": "countTrailingZeros"}

# WGSL promises as little accuracy as Vulkan does, so most of the maths is in Sarek.
_BUILT_INS: BuiltIns = {
    **INTEGER_BUILT_INS,
    **each_type([_F32], by_name("sqrt floor ceil trunc abs fma")),
    **each_type([_F32], {"rsqrt": "inverseSqrt", "fabs": "abs", "raw_clamp": "clamp"}),
    ("raw_exp2", _F32): Support("numbers", "exp2"),
    **each_type([Scalar.INT32], _BIT_COUNTS),
    **each_type([Scalar.UINT32], {name: f"i32({function}(%s))" for name, function in _BIT_COUNTS.items()}),
    **{(name, pair): Support("pairs", name) for name in ("min", "max", "clamp") for pair in _PAIRS},
    # These are for the passes.
    **{key: Support("numbers", macro) for key, macro in HIDDEN_OPERATIONS.items()},
    ("rounded", _F32): "sarek_rounded",
    ("own_index", Scalar.UINT32): Support("memory", "own_index"),
    ("thread_number", None): "thread_number",
}


class Wgsl(Target):
    name = "wgsl"
    title = "WGSL"
    extension = "wgsl"
    default_architecture = Architecture(
        "any",
        warp_sizes=tuple(1 << power for power in range(8)),
        max_shared_bytes=64 * 1024,
        sure_grid=(65535, 65535, 65535),
    )
    kernel_per_file = True
    compiler = "Tint"
    takes_buffers = True
    has_line_directives = False
    needless_passes = (wrap_signed_arithmetic,)
    lexer = "wgsl"
    highlights = r"(?P<type>[fiu]32|bool|vec[234][fiu]?|array|atomic)"

    scalars = {
        **{scalar: scalar.value for scalar in Scalar if scalar is not Scalar.FLOAT64},
        Scalar.INT32: "i32",
        Scalar.UINT32: "u32",
        Scalar.FLOAT32: "f32",
    }
    literal_suffixes = {Scalar.UINT32: "u"}
    record_form = "{type}({items})"
    function_prefix = unused_attribute = ""
    arguments_prefix = "args."

    built_ins = _BUILT_INS
    fast_built_ins = each_type(
        [_F32],
        {
            **by_name("sin cos tan exp exp2 log log2 min max"),
            "log10": "log2(%s) * 0.30103",
            "clamp": "min(max(%s, %s), %s)",
        },
    )
    inexact = frozenset({"fma"})
    bitcasts = {
        **{(_F32, word): f"bitcast<{'i' if word.is_signed else 'u'}32>" for word in _WORDS},
        **{(word, _F32): "bitcast<f32>" for word in _WORDS},
    }
    conversions = {(Scalar.FLOAT16, _F32): "unpack2x16float(%s).x"}
    places = {
        **{
            place: f"{place.value}.{{letter}}"
            for place in (Place.THREAD, Place.BLOCK, Place.BLOCK_DIM, Place.GRID_DIM, Place.GLOBAL)
        },
        Place.WARP_SIZE: "sarek_warp_size",
    }
    atomics = {
        AtomicOp.ADD: "atomicAdd",
        AtomicOp.SUBTRACT: "atomicSub",
        AtomicOp.MIN: "atomicMin",
        AtomicOp.MAX: "atomicMax",
        AtomicOp.AND: "atomicAnd",
        AtomicOp.OR: "atomicOr",
        AtomicOp.XOR: "atomicXor",
        AtomicOp.EXCHANGE: "atomicExchange",
        AtomicOp.LOAD: "atomicLoad",
        AtomicOp.STORE: "atomicStore",
    }
    atomic_types = frozenset(_WORDS)

    namer = WgslNamer
    scalar_printer = WgslScalars
    type_printer = WgslTypes
    expression_printer = WgslExpressions
    statement_printer = WgslStatements
    kernel_printer = WgslKernelPrinter

    def passes(self) -> Sequence[Pass]:
        return [
            partial(lower_tiles, device=self.tile_device),
            write_buffer_addresses,
            partial(specialise, target=self),
            drop_checks,
            simplify,
            partial(order_by_barriers, title=self.title),
            find_divergent_warps,
            drop_assumptions,
            simplify,
            hide_absolute_values,
            make_copies_synchronous,
            partial(widen_copies, is_wide=_moves_as_words),
            lower_atomics,
            write_out_zeros,
            hold_as_words,
            lower_shuffles,
            partial(pack_variants, title=self.title),
            simplify,
            comment_library_calls,
            count_wide_loops,
            keep_roundings,
            copy_private_indices,
            narrow_indices,
            initialise_arrays,
            cast_shift_operands,
            mask_shift_counts,
            unsign_shift_counts,
            unsign_remainders,
            partial(lower_positions, provided=frozenset(self.places), thread_id=given_thread_id),
            name_operands,
            initialise_variables,
            partial(cut_branch_chains, longest=24),
            claim_uniform_control,
        ]

    def tile_entries(self, kernel: ir.Kernel, name: Callable[[str], str]) -> Sequence[ir.FastEntry]:
        return self.streamed_entry(kernel, replace(self.tile_device(), needs_overlap=True), partial(name, "streamed"))

    def needs_of(self, code: str) -> set[str]:
        return {word for word in ("sarek_rounded", "thread_number") if word in code}


def _moves_as_words(element: Type) -> bool:
    """A buffer has one type, so a wide access gains something only by storing whole words in place of their parts."""
    return is_packed(element) and word_type(element) is Scalar.UINT32


TARGET = Wgsl

"""OpenCL C 1.2, without half arithmetic."""

from collections.abc import Callable, Sequence, Set
from dataclasses import replace
from functools import partial

from sarekc.backends.output import Feature
from sarekc.backends.printer.source_file import Support
from sarekc.backends.target import C_VECTOR_TYPES, INTEGER_BUILT_INS, Architecture, Target
from sarekc.backends.targets.opencl.built_ins import BUILT_INS, FAST_BUILT_INS
from sarekc.backends.targets.opencl.padding import OpenClTypes
from sarekc.backends.targets.opencl.phases import mark_phases
from sarekc.backends.targets.opencl.printer import OpenClKernelPrinter, OpenClStatements
from sarekc.backends.targets.opencl.strides import hide_wrapped_indices
from sarekc.ir import nodes as ir
from sarekc.ir.operators import AtomicOp, BinaryOp, Place, Space
from sarekc.ir.target import FloatMode
from sarekc.ir.types import FLOATS, INTEGERS, NUMBERS, Scalar
from sarekc.passes.checks import drop_assumptions
from sarekc.passes.comments import comment_library_calls
from sarekc.passes.legalise.absolute_values import hide_absolute_values
from sarekc.passes.legalise.addresses import write_addresses
from sarekc.passes.legalise.atomics import floats_as_bits, lower_atomics
from sarekc.passes.legalise.branch_chains import cut_branch_chains
from sarekc.passes.legalise.clamp_tests import hide_clamp_tests
from sarekc.passes.legalise.initialisers import initialise_arrays, write_out_zeros
from sarekc.passes.legalise.operands import limit_expression_depth
from sarekc.passes.legalise.positions import lower_positions
from sarekc.passes.legalise.shuffles import find_divergent_warps, lower_shuffles
from sarekc.passes.legalise.wide_copies import make_copies_synchronous, widen_copies
from sarekc.passes.legalise.wrapping import (
    cast_shift_operands,
    mask_shift_counts,
    wrap_signed_arithmetic,
)
from sarekc.passes.legalise.wrapping_counters import guard_wrapping_counters, wrap_final_steps
from sarekc.passes.manager import Pass
from sarekc.passes.simplify import simplify
from sarekc.passes.specialise import specialise
from sarekc.passes.tiles import TileDevice, lower_tiles

EXACT_DIVISION = "-cl-fp32-correctly-rounded-divide-sqrt"
_SCALARS = {
    Scalar.BOOL: "bool",
    Scalar.INT8: "char",
    Scalar.UINT8: "uchar",
    Scalar.INT16: "short",
    Scalar.UINT16: "ushort",
    Scalar.INT32: "int",
    Scalar.UINT32: "uint",
    Scalar.INT64: "long",
    Scalar.UINT64: "ulong",
    Scalar.FLOAT16: "ushort",
    Scalar.BFLOAT16: "ushort",
    Scalar.FLOAT32: "float",
    Scalar.FLOAT64: "double",
}


class OpenCl(Target):
    name = "opencl"
    title = "OpenCL"
    extension = "cl"
    default_architecture = Architecture(
        "any", warp_sizes=tuple(1 << power for power in range(11)), max_shared_bytes=64 * 1024, max_parameter_bytes=4096
    )
    compiler = "clang for OpenCL"
    takes_buffers = True
    needless_passes = (mask_shift_counts,)
    highlights = (
        r"(?P<keyword>__(?:kernel|global|local|constant|private|attribute__)|restrict)"
        rf"|(?P<type>{C_VECTOR_TYPES})|(?P<builtin>get_\w+_(?:id|size)|get_num_groups|barrier)"
    )

    scalars = _SCALARS
    literal_suffixes = {Scalar.UINT32: "u", Scalar.INT64: "L", Scalar.UINT64: "UL", Scalar.FLOAT32: "f"}
    vector_stems = {number: _SCALARS[number] for number in NUMBERS}

    record_form = "({type}){{{items}}}"
    vector_form = "({type})({items})"
    function_prefix = "static inline "
    address_spaces = {Space.VECTOR: "__global ", Space.SHARED: "__local "}

    built_ins = {**INTEGER_BUILT_INS, **BUILT_INS}
    fast_built_ins = FAST_BUILT_INS
    bitcasts = {
        pair: f"as_{_SCALARS[pair[1]]}"
        for real in FLOATS
        for integer in INTEGERS
        if real.bits == integer.bits
        for pair in ((real, integer), (integer, real))
    }
    conversions = {(Scalar.FLOAT32, Scalar.INT32): "convert_int_sat"}
    float_operators = {(FloatMode.FAST, BinaryOp.DIVIDE, Scalar.FLOAT32): "native_divide"}
    places = {
        Place.THREAD: "get_local_id({number})",
        Place.BLOCK: "get_group_id({number})",
        Place.BLOCK_DIM: "get_local_size({number})",
        Place.GRID_DIM: "get_num_groups({number})",
        Place.GLOBAL: "get_global_id({number})",
        Place.GLOBAL_SIZE: "get_global_size({number})",
        Place.WARP_SIZE: Support("warps", "warp_size"),
    }
    position_type = Scalar.UINT64
    atomics = {
        AtomicOp.ADD: "atomic_add",
        AtomicOp.SUBTRACT: "atomic_sub",
        AtomicOp.MIN: "atomic_min",
        AtomicOp.MAX: "atomic_max",
        AtomicOp.AND: "atomic_and",
        AtomicOp.OR: "atomic_or",
        AtomicOp.XOR: "atomic_xor",
        AtomicOp.EXCHANGE: "atomic_xchg",
        AtomicOp.COMPARE_EXCHANGE: "atomic_cmpxchg",
    }

    type_printer = OpenClTypes
    statement_printer = OpenClStatements
    kernel_printer = OpenClKernelPrinter

    def passes(self) -> Sequence[Pass]:
        return [
            partial(lower_tiles, device=self.tile_device),
            write_addresses,
            partial(specialise, target=self),
            simplify,
            find_divergent_warps,
            drop_assumptions,
            simplify,
            hide_absolute_values,
            make_copies_synchronous,
            widen_copies,
            partial(lower_atomics, carrier=_atomic_carrier, float_add_macro="__NV_CL_C_VERSION"),
            lower_shuffles,
            write_out_zeros,
            simplify,
            hide_clamp_tests,
            comment_library_calls,
            cut_branch_chains,
            limit_expression_depth,
            guard_wrapping_counters,
            wrap_final_steps,
            hide_wrapped_indices,
            initialise_arrays,
            mark_phases,
            wrap_signed_arithmetic,
            cast_shift_operands,
            partial(lower_positions, provided=frozenset(self.places)),
        ]

    def tile_device(self) -> TileDevice:
        """OpenCL 1.2 promises 32 KiB of local memory."""
        return replace(super().tile_device(), shared_bytes=32 * 1024)

    def tile_entries(self, kernel: ir.Kernel, name: Callable[[str], str]) -> Sequence[ir.FastEntry]:
        return self.streamed_entry(kernel, replace(self.tile_device(), needs_overlap=True), partial(name, "streamed"))

    def atomic(self, op: AtomicOp, type_: Scalar) -> str | None:
        function = None if type_.is_float else self.atomics.get(op)
        return function.replace("atomic_", "atom_") if function and type_.bits == 64 else function

    def needs_of(self, code: str) -> set[str]:
        return {"phases"} if "SAREK_BEGIN_PHASE" in code else set()

    def compiler_options(self, features: Set[Feature], needs: Set[str]) -> tuple[str, ...]:
        return (EXACT_DIVISION,)


def _atomic_carrier(op: AtomicOp, type_: Scalar) -> Scalar:
    """A load or a store may be a bare access, which has to have the element's type to stay in order with others."""
    return type_ if op in (AtomicOp.LOAD, AtomicOp.STORE) else floats_as_bits(op, type_)


TARGET = OpenCl

"""CUDA C++, for nvcc and for NVRTC."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from sarekc.backends.target import Architecture
from sarekc.backends.targets.cuda import hopper
from sarekc.backends.targets.cuda.built_ins import BUILT_INS, FAST_BUILT_INS
from sarekc.backends.targets.cuda.family import CudaFamily, atomic_carrier
from sarekc.backends.targets.cuda.printer import CudaExpressions
from sarekc.backends.targets.cuda.struct_choices import name_struct_choices
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp, ShuffleOp, VoteOp
from sarekc.ir.target import FloatMode
from sarekc.ir.types import Scalar
from sarekc.passes.checks import drop_assumptions
from sarekc.passes.comments import comment_library_calls
from sarekc.passes.legalise.absolute_values import hide_absolute_values
from sarekc.passes.legalise.addresses import write_addresses
from sarekc.passes.legalise.atomics import lower_atomics
from sarekc.passes.legalise.branch_chains import cut_branch_chains
from sarekc.passes.legalise.clamp_tests import hide_clamp_tests
from sarekc.passes.legalise.indices import widen_shared_offsets
from sarekc.passes.legalise.initialisers import initialise_arrays, write_out_zeros
from sarekc.passes.legalise.operands import limit_expression_depth
from sarekc.passes.legalise.positions import lower_positions
from sarekc.passes.legalise.shuffles import lower_shuffles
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
from sarekc.passes.warp_size import fix_warp_size

_FIRST_WITH_ASYNC_COPIES = 80
_SURE_SHARED_BYTES_FROM_SM_80 = 99 * 1024
# Each function of these headers either has its type in its name, or takes a value whose type has been spelt out.
_HEADER_WORDS = {"float16": r"\b(__\w*half|(make_)?half2?\b)", "bfloat16": r"\b(__\w*|nv_|make_)bfloat16"}


class Cuda(CudaFamily):
    name = "cuda"
    title = "CUDA"
    extension = "cu"
    default_architecture = Architecture(
        "any",
        warp_sizes=(32,),
        max_shared_bytes=227 * 1024,
        max_static_shared_bytes=48 * 1024,
        max_block=(1024, 1024, 64),
        sure_grid=(Scalar.INT32.highest, 65535, 65535),
        max_parameter_bytes=4096,
        has_async_copies=True,
    )
    compiler = "nvrtc"
    compiled_form = "ptx"

    scalars = {**CudaFamily.scalars, Scalar.FLOAT16: "__half", Scalar.BFLOAT16: "__nv_bfloat16"}
    fragment_elements = frozenset({Scalar.FLOAT16, Scalar.BFLOAT16, Scalar.FLOAT32})
    constant_half = "{type}_raw{{{bits}}}"

    built_ins = {**CudaFamily.built_ins, **BUILT_INS}
    fast_built_ins = {**CudaFamily.fast_built_ins, **FAST_BUILT_INS}
    bitcasts = {
        **CudaFamily.bitcasts,
        (Scalar.FLOAT16, Scalar.UINT16): "__half_as_ushort",
        (Scalar.UINT16, Scalar.FLOAT16): "__ushort_as_half",
        (Scalar.BFLOAT16, Scalar.UINT16): "__bfloat16_as_ushort",
        (Scalar.UINT16, Scalar.BFLOAT16): "__ushort_as_bfloat16",
    }
    # The other conversions to an integer turn NaN into the sign bit.
    conversions = {
        (Scalar.FLOAT32, Scalar.INT32): "__float2int_rz",
        (Scalar.FLOAT32, Scalar.UINT32): "__float2uint_rz",
        (Scalar.FLOAT32, Scalar.FLOAT16): "__float2half_rn",
        (Scalar.FLOAT16, Scalar.FLOAT32): "__half2float",
        (Scalar.FLOAT32, Scalar.BFLOAT16): "__float2bfloat16_rn",
        (Scalar.BFLOAT16, Scalar.FLOAT32): "__bfloat162float",
    }
    float_operators = {
        (FloatMode.STRICT, BinaryOp.ADD, Scalar.FLOAT32): "__fadd_rn",
        (FloatMode.STRICT, BinaryOp.SUBTRACT, Scalar.FLOAT32): "__fsub_rn",
        (FloatMode.STRICT, BinaryOp.MULTIPLY, Scalar.FLOAT32): "__fmul_rn",
        (FloatMode.STRICT, BinaryOp.ADD, Scalar.FLOAT64): "__dadd_rn",
        (FloatMode.STRICT, BinaryOp.SUBTRACT, Scalar.FLOAT64): "__dsub_rn",
        (FloatMode.STRICT, BinaryOp.MULTIPLY, Scalar.FLOAT64): "__dmul_rn",
        (FloatMode.FAST, BinaryOp.DIVIDE, Scalar.FLOAT32): "__fdividef",
    }
    shuffles = {
        ShuffleOp.INDEX: "__shfl_sync(0xFFFFFFFFu, %s, %s)",
        ShuffleOp.DOWN: "__shfl_down_sync(0xFFFFFFFFu, %s, %s)",
        ShuffleOp.UP: "__shfl_up_sync(0xFFFFFFFFu, %s, %s)",
        ShuffleOp.XOR: "__shfl_xor_sync(0xFFFFFFFFu, %s, %s)",
    }
    votes = {
        VoteOp.ALL: "__all_sync(0xFFFFFFFFu, %s)",
        VoteOp.ANY: "__any_sync(0xFFFFFFFFu, %s)",
        VoteOp.BALLOT: "__ballot_sync(0xFFFFFFFFu, %s)",
    }

    expression_printer = CudaExpressions

    def architecture_named(self, name: str) -> Architecture:
        """PTX for an older GPU runs on a newer one, so an older architecture has no lower limits."""
        number = re.fullmatch(r"(?:sm_|compute_)?([0-9]{2,3})[af]?", name)
        if number is None:
            return self.default_architecture
        return replace(
            self.default_architecture, name=name, has_async_copies=int(number[1]) >= _FIRST_WITH_ASYNC_COPIES
        )

    def passes(self) -> Sequence[Pass]:
        (warp_size,) = self.architecture.warp_sizes
        return [
            partial(lower_tiles, device=self.tile_device),
            write_addresses,
            partial(fix_warp_size, width=warp_size),
            partial(specialise, target=self),
            drop_assumptions,
            simplify,
            hide_absolute_values,
            *([] if self.architecture.has_async_copies else [make_copies_synchronous]),
            widen_copies,
            # CUDA 13.0's atomicSub negates its operand as a signed int, and drops the call if that must overflow.
            partial(lower_atomics, carrier=atomic_carrier, can_subtract=False),
            partial(lower_shuffles, direct=frozenset(self.shuffles)),
            write_out_zeros,
            simplify,
            hide_clamp_tests,
            comment_library_calls,
            cut_branch_chains,
            limit_expression_depth,
            widen_shared_offsets,
            guard_wrapping_counters,
            wrap_final_steps,
            initialise_arrays,
            name_struct_choices,
            wrap_signed_arithmetic,
            cast_shift_operands,
            mask_shift_counts,
            partial(lower_positions, provided=frozenset(self.places)),
        ]

    def tile_device(self) -> TileDevice:
        from sarekc.backends.targets.cuda.cache_hints import hinted_load
        from sarekc.backends.targets.cuda.warp_units import warp_unit

        limits = self.architecture
        assert limits.max_static_shared_bytes is not None
        units = (warp_unit,) if limits.has_async_copies else ()
        sizes = (limits.max_static_shared_bytes, limits.max_shared_bytes, limits.max_threads)
        return TileDevice(self.title, *sizes, lanes=limits.warp_sizes[0], units=units, stream=hinted_load)

    def tile_entries(self, kernel: ir.Kernel, name: Callable[[str], str]) -> Sequence[ir.FastEntry]:
        remark = ""
        if self.architecture.name == hopper.ARCHITECTURE:
            entries = hopper.hopper_entries(kernel, name, self.architecture.max_shared_bytes)
            if not isinstance(entries, str):
                return entries
            remark = f"; no warp groups, because {entries}"
        device = self.tile_device()
        if self.architecture is not self.default_architecture and self.architecture.has_async_copies:
            device = replace(device, shared_bytes=_SURE_SHARED_BYTES_FROM_SM_80)
        streamed = self.streamed_entry(kernel, device, partial(name, "streamed"))
        return [replace(entry, summary=entry.summary + remark) for entry in streamed]

    def needs_of(self, code: str) -> set[str]:
        return {need for need, words in _HEADER_WORDS.items() if re.search(words, code)}


TARGET = Cuda

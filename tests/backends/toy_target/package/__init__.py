"""A toy target: C++ in which a kernel is a function of one thread's position. The caller loops over the threads."""

from functools import partial

from sarekc.analysis.facts import uses_warps
from sarekc.backends.target import INTEGER_BUILT_INS, Architecture, Target, by_name, each_type
from sarekc.diagnostics.diagnostic import error
from sarekc.ir import nodes as ir
from sarekc.ir.operators import Place
from sarekc.ir.types import Scalar
from sarekc.passes.checks import drop_assumptions, drop_checks
from sarekc.passes.legalise.initialisers import write_out_zeros
from sarekc.passes.legalise.positions import lower_positions
from sarekc.passes.legalise.wrapping import cast_shift_operands, mask_shift_counts, wrap_signed_arithmetic
from sarekc.passes.simplify import simplify
from sarekc.passes.specialise import specialise

_SCALARS = {Scalar.BOOL: "bool", Scalar.INT32: "int", Scalar.UINT32: "unsigned", Scalar.FLOAT32: "float"}
_PLACES = (Place.THREAD, Place.BLOCK, Place.BLOCK_DIM, Place.GRID_DIM)


def refuse_cooperation(kernel, cache):
    if kernel.shared or uses_warps(kernel) or kernel.inventory.has(ir.Barrier, ir.Atomic, ir.Fence, ir.Copy):
        raise error("unsupported", "Toy runs one thread at a time", kernel.span)
    return kernel


class Toy(Target):
    name = "toy"
    title = "Toy"
    extension = "toy"
    default_architecture = Architecture("any", warp_sizes=(1,), max_shared_bytes=0)

    scalars = _SCALARS
    literal_suffixes = {Scalar.UINT32: "u", Scalar.FLOAT32: "f"}
    function_prefix = "static inline "
    built_ins = {**INTEGER_BUILT_INS, **each_type([Scalar.FLOAT32], by_name("sqrt floor ceil fabs fma", "std::{}"))}
    bitcasts = {
        (source, result): f"__builtin_bit_cast({_SCALARS[result]}, %s)"
        for word in (Scalar.INT32, Scalar.UINT32)
        for source, result in ((Scalar.FLOAT32, word), (word, Scalar.FLOAT32))
    }
    places = {place: f"at[{number}][{{number}}]" for number, place in enumerate(_PLACES)}

    def passes(self):
        return [
            refuse_cooperation,
            drop_checks,
            partial(specialise, target=self),
            drop_assumptions,
            write_out_zeros,
            simplify,
            wrap_signed_arithmetic,
            cast_shift_operands,
            mask_shift_counts,
            partial(lower_positions, provided=frozenset(self.places)),
        ]


TARGET = Toy

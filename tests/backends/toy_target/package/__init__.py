"""A toy target: C++ in which a kernel is a function of one thread's position. The caller loops over the threads."""

from sarekc.backends.target import INTEGER_BUILT_INS, Architecture, Target, by_name, each_type
from sarekc.ir.operators import Place
from sarekc.ir.types import Scalar
from sarekc.passes.checks import drop_checks

_SCALARS = {Scalar.BOOL: "bool", Scalar.INT32: "int", Scalar.UINT32: "unsigned", Scalar.FLOAT32: "float"}
_SCALARS |= {Scalar.INT64: "long long", Scalar.UINT64: "unsigned long long"}
_PLACES = (Place.THREAD, Place.BLOCK, Place.BLOCK_DIM, Place.GRID_DIM)


class Toy(Target):
    name = "toy"
    title = "Toy"
    extension = "toy"
    default_architecture = Architecture("any", warp_sizes=(1,), max_shared_bytes=0)

    scalars = _SCALARS
    literal_suffixes = {Scalar.UINT32: "u", Scalar.INT64: "LL", Scalar.UINT64: "ULL", Scalar.FLOAT32: "f"}
    function_prefix = "static inline "
    built_ins = {**INTEGER_BUILT_INS, **each_type([Scalar.FLOAT32], by_name("sqrt floor ceil fabs fma", "std::{}"))}
    bitcasts = {
        (source, result): f"__builtin_bit_cast({_SCALARS[result]}, %s)"
        for word in (Scalar.INT32, Scalar.UINT32)
        for source, result in ((Scalar.FLOAT32, word), (word, Scalar.FLOAT32))
    }
    places = {place: f"at[{number}][{{number}}]" for number, place in enumerate(_PLACES)}

    def passes(self):
        return [drop_checks, *super().passes()]


TARGET = Toy
